"""Estimate sums over all items from a random sample of them, with standard errors."""

from dataclasses import dataclass

import numpy as np

from graphclust.core import validation
from graphclust.core.typing import FloatArray, IntArray
from graphclust.metrics.inputs import ClusteredData, Score

_MIN_SAMPLES_PER_CLUSTER = 10  # fewer give unreliable estimates of a cluster's mean and its error


@dataclass(frozen=True, eq=False)
class Sample:
    """Items sampled without replacement: within each cluster if ``is_stratified``, otherwise uniformly."""

    clustered: ClusteredData
    indices: IntArray  # (n_sampled,) in ascending order
    is_stratified: bool

    @property
    def is_complete(self) -> bool:
        return len(self.indices) == len(self.clustered.codes)

    def estimate_score(self, values: FloatArray, factors: FloatArray, divisor: float) -> Score:
        """Estimate a score without bias from the ``values`` (n_sampled,) of the sampled items.

        The overall score is the sum over all items divided by ``divisor``. A cluster's score is its mean multiplied by
        its entry of ``factors`` (n_clusters,).
        """
        codes, sizes = self.clustered.codes[self.indices], self.clustered.sizes
        means, errors = _estimate_means(values, codes, sizes)
        strata, weights = (codes, sizes) if self.is_stratified else (np.zeros_like(codes), sizes.sum(keepdims=True))
        stratum_means, stratum_errors = _estimate_means(values, strata, weights)
        scales = weights / divisor
        error = np.hypot.reduce(stratum_errors * scales)
        return Score((stratum_means * scales).sum(), self.clustered.names, means * factors, error, errors * factors)


def draw_sample(clustered: ClusteredData, sample_size: int | None, seed: int) -> Sample:
    """Sample about ``sample_size`` items, or all for None. Small clusters are oversampled if the size allows."""
    n_items, sizes, rng = len(clustered.codes), clustered.sizes, np.random.default_rng(validation.validate_seed(seed))
    if sample_size is None or (sample_size := validation.validate_integer("sample", sample_size, 2)) >= n_items:
        return Sample(clustered, np.arange(n_items), True)
    shuffled = rng.permutation(n_items)
    if len(sizes) * _MIN_SAMPLES_PER_CLUSTER > sample_size:
        return Sample(clustered, np.sort(shuffled[:sample_size]), False)
    cluster_sample_sizes = np.maximum(sizes * sample_size // n_items, _MIN_SAMPLES_PER_CLUSTER)
    by_cluster = shuffled[np.argsort(clustered.codes[shuffled], kind="stable")]
    is_sampled = np.arange(n_items) < np.repeat(sizes.cumsum() - sizes + cluster_sample_sizes, sizes)
    return Sample(clustered, np.sort(by_cluster[is_sampled]), True)


def _estimate_means(values: FloatArray, strata: IntArray, sizes: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return each stratum's sample mean and its standard error, with the finite population correction."""
    n_sampled = np.bincount(strata, minlength=len(sizes))
    with np.errstate(invalid="ignore", divide="ignore"):
        means = np.bincount(strata, values, len(sizes)) / n_sampled
        scale = np.abs(values[np.isfinite(values)]).max(initial=0) or 1.0  # prevents overflow of the squares
        variances = np.bincount(strata, ((values - means[strata]) / scale) ** 2, len(sizes)) / (n_sampled - 1)
        return means, np.where(
            n_sampled == sizes, 0.0, scale * np.sqrt(variances / n_sampled * (1 - n_sampled / sizes))
        )
