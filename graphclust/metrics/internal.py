"""Distance-based internal scores. In a graph, distances are shortest paths, and infinite between components."""

from functools import cached_property
from typing import Any, Unpack

import numpy as np

from graphclust.core.typing import FloatArray
from graphclust.metrics.cluster_distances import build_cluster_distances
from graphclust.metrics.inputs import ClusteredData, Score, ScoreOptions, read_clustered_data
from graphclust.metrics.sampling import draw_sample


class DistanceScores:
    """The scores of one clustering, one method per score, which share cached distances."""

    def __init__(self, clustered: ClusteredData, sample: int | None = None, seed: int = 0) -> None:
        self.clustered, self.sample = clustered, draw_sample(clustered, sample, seed)
        self.distances = build_cluster_distances(clustered)

    def silhouette(self) -> Score:
        self.clustered.require_two_clusters()
        n_others = self.clustered.sizes[self.clustered.codes[self.sample.indices]] - 1
        a, b = self._silhouette_terms[0] / np.maximum(n_others, 1), self._silhouette_terms[1]
        with np.errstate(invalid="ignore", divide="ignore"):
            widths = np.where((n_others == 0) | (a == b), 0.0, np.where(a < b, 1 - a / b, b / a - 1))
        return self.sample.estimate_score(widths, np.ones(len(self.clustered.names)), len(self.clustered.codes))

    def intra_distance(self) -> Score:
        sizes = self.clustered.sizes
        return self.sample.estimate_score(
            self._own_sums, 1 / np.maximum(sizes - 1, 1), max((sizes * (sizes - 1)).sum(), 1)
        )

    def intra_distance_per_member(self) -> Score:
        return self.sample.estimate_score(
            self._own_sums, np.full(len(self.clustered.names), 0.5), 2 * len(self.clustered.codes)
        )

    def nearest_cluster_distance(self) -> Score:
        means = self.clustered.sum_by_cluster(self._nearest) / self.clustered.sizes
        return Score(self._nearest.mean(), self.clustered.names, means)

    def separation(self) -> Score:
        return Score(self._separations.min(), self.clustered.names, self._separations)

    def diameter(self) -> Score:
        return Score(self._diameters.max(), self.clustered.names, self._diameters)

    def dunn(self) -> Score:
        overall = _compute_dunn_ratio(self._separations.min(keepdims=True), self._diameters.max(keepdims=True))[0]
        return Score(overall, self.clustered.names, _compute_dunn_ratio(self._separations, self._diameters))

    @cached_property
    def _silhouette_terms(self) -> tuple[FloatArray, FloatArray]:
        if self.sample.is_complete:
            return self.distances.compute_silhouette_terms()
        profile = self.distances.compute_profile(self.sample.indices)
        return profile.own_sum, profile.other_mean

    @cached_property
    def _own_sums(self) -> FloatArray:
        is_cached = "_silhouette_terms" in vars(self)
        return (
            self._silhouette_terms[0]
            if is_cached
            else self.distances.compute_profile(self.sample.indices, own_only=True).own_sum
        )

    @cached_property
    def _nearest(self) -> FloatArray:
        self.clustered.require_two_clusters()
        return self.distances.compute_nearest_other()

    @cached_property
    def _separations(self) -> FloatArray:
        return self.clustered.reduce_by_cluster(np.minimum, self._nearest)

    @cached_property
    def _diameters(self) -> FloatArray:
        return self.distances.compute_diameters()


def _compute_dunn_ratio(separation: FloatArray, diameter: FloatArray) -> FloatArray:
    """Return ``separation / diameter``, or 0 if the separation is 0 or the diameter is infinite."""
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        return np.where((separation == 0) | np.isinf(diameter), 0.0, separation / diameter)


def dunn(data: Any, labels: Any, **options: Unpack[ScoreOptions]) -> Score:
    """Compute the minimum distance between two clusters divided by the maximum cluster diameter.

    Higher is better. A single outlier can determine the score.

    Parameters
    ----------
    data : array-like or graph
        Points, or a graph in any form that the clustering methods accept.
    labels : partition
        The cluster of each item, in any form that ``compare`` accepts.
    **options
        ``metric``, ``distance``, ``similarity``, ``weighted`` and ``combine`` as for the clustering methods. ``noise``
        is a label whose items are excluded, and ``skip_missing=True`` excludes items without a label.

    Returns
    -------
    score : Score
        Per cluster, its distance to the other items divided by its own diameter.

    Raises
    ------
    InputError
        If ``labels`` does not match ``data`` or has one cluster, or the graph's weights are similarities.

    Examples
    --------
    >>> dunn([0, 1, 3, 10, 11], [0, 0, 0, 1, 1]) == 7 / 3
    True
    """
    return DistanceScores(read_clustered_data(data, labels, **options)).dunn()


def silhouette(
    data: Any, labels: Any, *, sample: int | None = None, seed: int = 0, **options: Unpack[ScoreOptions]
) -> Score:
    """Compute the mean of (b - a) / max(a, b) over the items, from -1 to 1. Higher is better.

    a is an item's mean distance to the rest of its cluster, and b its mean distance to the nearest other cluster. A
    singleton scores 0. The time is quadratic unless ``sample`` is set.

    Parameters
    ----------
    data : array-like or graph
        Points, or a graph in any form that the clustering methods accept.
    labels : partition
        The cluster of each item, in any form that ``compare`` accepts.
    sample : int, optional
        Estimate the score from about this many items.
    seed : int, default=0
        The seed of the sample.
    **options
        ``metric``, ``distance``, ``similarity``, ``weighted`` and ``combine`` as for the clustering methods. ``noise``
        is a label whose items are excluded, and ``skip_missing=True`` excludes items without a label.

    Returns
    -------
    score : Score
        Per cluster, the mean over its members.

    Raises
    ------
    InputError
        If ``labels`` does not match ``data`` or has one cluster, or the graph's weights are similarities.

    Examples
    --------
    >>> round(silhouette([0, 1, 10, 11], ["a", "a", "b", "b"]), 4)
    0.8997
    """
    return DistanceScores(read_clustered_data(data, labels, **options), sample, seed).silhouette()


def intra_distance(
    data: Any, labels: Any, *, sample: int | None = None, seed: int = 0, **options: Unpack[ScoreOptions]
) -> Score:
    """Compute the mean distance over the pairs in the same cluster, or 0 if there is none. Lower is better.

    Parameters
    ----------
    data : array-like or graph
        Points, or a graph in any form that the clustering methods accept.
    labels : partition
        The cluster of each item, in any form that ``compare`` accepts.
    sample : int, optional
        Estimate the score from about this many items.
    seed : int, default=0
        The seed of the sample.
    **options
        ``metric``, ``distance``, ``similarity``, ``weighted`` and ``combine`` as for the clustering methods. ``noise``
        is a label whose items are excluded, and ``skip_missing=True`` excludes items without a label.

    Returns
    -------
    score : Score
        Per cluster, the mean over its pairs.

    Raises
    ------
    InputError
        If ``labels`` does not match ``data``, or the graph's weights are similarities.

    Examples
    --------
    >>> intra_distance([0, 1, 5, 10, 11], [0, 0, 0, 1, 1]).per_cluster.round(2).tolist()
    [3.33, 1.0]
    """
    return DistanceScores(read_clustered_data(data, labels, **options), sample, seed).intra_distance()


def intra_distance_per_member(
    data: Any, labels: Any, *, sample: int | None = None, seed: int = 0, **options: Unpack[ScoreOptions]
) -> Score:
    """Compute the sum of the distances of unordered same-cluster pairs, divided by the number of items.

    Unlike ``intra_distance``, it grows with the cluster size.

    Parameters
    ----------
    data : array-like or graph
        Points, or a graph in any form that the clustering methods accept.
    labels : partition
        The cluster of each item, in any form that ``compare`` accepts.
    sample : int, optional
        Estimate the score from about this many items.
    seed : int, default=0
        The seed of the sample.
    **options
        ``metric``, ``distance``, ``similarity``, ``weighted`` and ``combine`` as for the clustering methods. ``noise``
        is a label whose items are excluded, and ``skip_missing=True`` excludes items without a label.

    Returns
    -------
    score : Score
        Per cluster, the sum over its pairs divided by its size.

    Raises
    ------
    InputError
        If ``labels`` does not match ``data``, or the graph's weights are similarities.

    Examples
    --------
    >>> intra_distance_per_member([0, 1, 5, 10, 11], [0, 0, 0, 1, 1]).per_cluster.round(2).tolist()
    [3.33, 0.5]
    """
    return DistanceScores(read_clustered_data(data, labels, **options), sample, seed).intra_distance_per_member()


def nearest_cluster_distance(data: Any, labels: Any, **options: Unpack[ScoreOptions]) -> Score:
    """Compute the mean distance from an item to the nearest item of another cluster. Higher is better.

    Parameters
    ----------
    data : array-like or graph
        Points, or a graph in any form that the clustering methods accept.
    labels : partition
        The cluster of each item, in any form that ``compare`` accepts.
    **options
        ``metric``, ``distance``, ``similarity``, ``weighted`` and ``combine`` as for the clustering methods. ``noise``
        is a label whose items are excluded, and ``skip_missing=True`` excludes items without a label.

    Returns
    -------
    score : Score
        Per cluster, the mean over its members.

    Raises
    ------
    InputError
        If ``labels`` does not match ``data`` or has one cluster, or the graph's weights are similarities.

    Examples
    --------
    >>> nearest_cluster_distance([0, 1, 10, 12], [0, 0, 1, 1]).per_cluster.tolist()
    [9.5, 10.0]
    """
    return DistanceScores(read_clustered_data(data, labels, **options)).nearest_cluster_distance()
