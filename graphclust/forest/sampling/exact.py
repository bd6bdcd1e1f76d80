"""Exact probabilities under the forest distribution, with an optional prior on the number of trees, K."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from graphclust.core.errors import InputError, LimitError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.forest.sampling.distribution import ForestDistribution, logsumexp_by_group
from graphclust.forest.sampling.elimination import factorize_laplacian
from graphclust.forest.sampling.laplacian_inverse import LaplacianInverse
from graphclust.forest.sampling.tree_count import find_tilt
from graphclust.graph.components import label_components
from graphclust.runtime.parallel import single_threaded_blas
lazy from graphclust.forest.sampling.point_estimates import read_complete_labels

MAX_EXACT_NODES = 5_000  # about a minute and 2 GB
_MAX_EDGE_WORK = 2e12  # n_edges * n_nodes^2, for edge probabilities under a prior: about a minute
_TOLERANCE = 1e-8  # the posterior mass that may depend on rounding errors of the eigenvalues


class _TiltedCounts(NamedTuple):
    """Arrays (n_nodes + 1,) by K, computed under one tilt."""

    log_probability: FloatArray  # under the tilt
    log_weight: FloatArray  # the total untilted weight of the forests with K trees
    log_bound: FloatArray  # an upper bound on it, given rounding errors


@dataclass(frozen=True, eq=False, repr=False)
class ExactDistribution:
    """Exact probabilities by linear algebra, each computed on first use.

    Examples
    --------
    >>> import graphclust
    >>> triangle = [[0, 1, 2], [1, 0, 3], [2, 3, 0]]
    >>> exact = graphclust.sample_forests(triangle, n_trees=1, n_draws=0, similarity=True).exact
    >>> (11 * exact.edge_probabilities()["probability"]).round(6).tolist()
    [5.0, 8.0, 9.0]
    """

    distribution: ForestDistribution
    log_prior: FloatArray | None
    _spectra: dict[float, _TiltedCounts] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.distribution.n_nodes > MAX_EXACT_NODES:
            raise LimitError(
                f"Exact probabilities take cubic time, so they are limited to {MAX_EXACT_NODES:,} nodes, and there are "
                f"{self.distribution.n_nodes:,}. Estimate them from the draws instead."
            )

    def log_posterior(self, partition: Any) -> float:
        """Compute the log probability of a partition.

        Parameters
        ----------
        partition : array-like, dict, list of sets or Result
            A label for every node.

        Returns
        -------
        log_probability : float
            -inf if no forest has these trees.
        """
        labels = read_complete_labels(partition, self.distribution.graph.keys)
        log_weight = (
            _compute_log_tree_counts(self.distribution, labels)
            + logsumexp_by_group(labels, self.distribution.log_roots).sum()
        )
        if self.log_prior is None:
            return min(0.0, float(log_weight - self._unconditioned.log_total))
        return min(0.0, float(log_weight + self.log_prior[labels.max() + 1] - np.logaddexp.reduce(self._log_masses)))

    def n_trees_distribution(self) -> pd.Series:
        """Return the probability of each possible number of trees."""
        min_trees, max_trees = self.distribution.tree_range
        index = pd.RangeIndex(min_trees, max_trees + 1, name="n_trees")
        return pd.Series(self.count_probabilities[min_trees : max_trees + 1], index, name="probability")

    def root_probabilities(self, node: Any = None) -> pd.Series:
        """Compute each node's probability of being a root.

        Parameters
        ----------
        node : key, optional
            If given, the probability of being the root of this node's tree.

        Returns
        -------
        probabilities : Series
            Indexed by node key.

        Raises
        ------
        InputError
            If ``node`` is given together with ``n_trees`` or ``tree_prior``.
        """
        keys = self.distribution.graph.keys
        if node is None:
            values = self._average_over_counts(LaplacianInverse.compute_root_probabilities)
        elif self.log_prior is None:
            values = self._unconditioned.compute_root_distribution(keys.get_indices([node])[0])
        else:
            raise InputError(
                "One node's root has an exact distribution only without n_trees and tree_prior. Use the draws."
            )
        return pd.Series(values.clip(0, 1), keys.to_index(), name="probability")

    def edge_probabilities(self) -> pd.DataFrame:
        """Return a table of ``source``, ``target`` and the ``probability`` that the edge is in the forest."""
        graph = self.distribution.graph
        if self.log_prior is not None and graph.n_edges * graph.n_nodes**2 > _MAX_EDGE_WORK:
            raise LimitError(
                f"With n_trees or tree_prior, exact edge probabilities require n_edges * n_nodes**2 of at most "
                f"{_MAX_EDGE_WORK:g}. Use a neighbor graph, or estimate them from the draws."
            )
        index = graph.keys.to_index().to_flat_index()
        values = self._average_over_counts(LaplacianInverse.compute_edge_probabilities).clip(0, 1)
        return pd.DataFrame({"source": index[graph.source], "target": index[graph.target], "probability": values})

    @cached_property
    def count_probabilities(self) -> FloatArray:
        """The probability (n_nodes + 1,) of each number of trees, from 0."""
        logs = self._unconditioned.compute_log_count_probabilities() if self.log_prior is None else self._log_masses
        probabilities = np.exp(logs - logs.max())
        return probabilities / probabilities.sum()

    def find_tilt_for_count(self, n_trees: int) -> tuple[float, float]:
        """Return a log tilt under which ``n_trees`` is likely, and its probability under that tilt."""
        if self._find_best_tilt(n_trees)[1] < 0.05 / n_trees**0.5:  # the best tilt gives about 0.4 / sqrt(count)
            self._evaluate_near(n_trees)
        return self._find_best_tilt(n_trees)

    @cached_property
    def _unconditioned(self) -> LaplacianInverse:
        return LaplacianInverse(self.distribution)

    @cached_property
    def _log_masses(self) -> FloatArray:
        """The log of the prior times the total forest weight, for each K (n_nodes + 1,).

        A tilt is accurate only for the K that are likely under it, so a tilt is added for the K with the largest error
        bound until the total error is negligible.
        """
        assert self.log_prior is not None
        n_trees, visited = int(self.log_prior.argmax()), set()
        while n_trees not in visited:
            visited.add(n_trees)
            self._evaluate_near(n_trees)
            log_probabilities, weights, bounds = np.array(list(self._spectra.values())).transpose(1, 0, 2)
            masses = weights[log_probabilities.argmax(axis=0), np.arange(weights.shape[1])] + self.log_prior
            bounds = bounds.min(axis=0) + self.log_prior
            log_scale = max(bounds.max(), masses.max())
            errors = np.abs(np.exp(bounds - log_scale) - np.exp(masses - log_scale))
            n_trees = int(errors.argmax()) if errors.sum() > _TOLERANCE else n_trees
        return masses

    def _evaluate_near(self, n_trees: int) -> None:
        log_indicator = np.where(np.arange(self.distribution.n_nodes + 1) == n_trees, 0, -np.inf)
        tilt = find_tilt(self.distribution, log_indicator, self._evaluate_tilt).log_tilt
        if tilt not in self._spectra:
            self._evaluate_tilt(tilt)

    def _evaluate_tilt(self, tilt: float) -> tuple[float, float]:
        """Store the counts under ``tilt``, and return the mean and standard deviation of K."""
        inverse = LaplacianInverse(self.distribution.apply_tilt(tilt))
        with single_threaded_blas:  # the tilt determines the draws, so it must not depend on the thread count
            logs, eigenvalues = inverse.compute_log_count_probabilities(), inverse.eigenvalues
        shift = inverse.log_total - tilt * np.arange(len(logs))
        self._spectra[tilt] = _TiltedCounts(
            logs, logs + shift, inverse.compute_log_count_probabilities(inverse.rounding_error) + shift
        )
        return float(eigenvalues.sum()), float(np.sqrt(eigenvalues @ (1 - eigenvalues)))

    def _find_best_tilt(self, n_trees: int) -> tuple[float, float]:
        tilt = max(self._spectra, key=lambda tilt: self._spectra[tilt].log_probability[n_trees])
        return tilt, float(np.exp(self._spectra[tilt].log_probability[n_trees]))

    def _average_over_counts(self, measure: Callable[[LaplacianInverse, FloatArray | None], FloatArray]) -> FloatArray:
        """Average ``measure`` over K, using for each K the tilt under which it is most likely."""
        if self.log_prior is None:
            return measure(self._unconditioned, None)
        by_tilt: dict[float, FloatArray] = {}
        for n_trees in np.flatnonzero(self.count_probabilities > _TOLERANCE**1.5).tolist():
            tilt, probability = self._find_best_tilt(n_trees)
            ratios = by_tilt.setdefault(tilt, np.zeros(len(self.log_prior)))
            ratios[n_trees] = self.count_probabilities[n_trees] / probability
        return np.sum(
            [measure(LaplacianInverse(self.distribution.apply_tilt(tilt)), ratios) for tilt, ratios in by_tilt.items()],
            0,
        )


def _compute_log_tree_counts(distribution: ForestDistribution, labels: IntArray) -> float:
    """Return the log of the product of the clusters' weighted numbers of spanning trees."""
    graph, n_nodes = distribution.graph, distribution.n_nodes
    is_internal = labels[graph.source] == labels[graph.target]
    source, target = graph.source[is_internal], graph.target[is_internal]
    if label_components(n_nodes, source, target).max() > labels.max():
        return -np.inf
    # With one root of weight 1 per cluster, the determinant is that product.
    log_roots = np.full(n_nodes, -np.inf)
    log_roots[np.unique(labels, return_index=True)[1]] = 0
    subgraph = replace(graph, source=source, target=target, weight=distribution.log_weight[is_internal])
    return float(
        factorize_laplacian(ForestDistribution(subgraph, log_roots, is_log=True).to_grounded_graph()).log_degree.sum()
    )
