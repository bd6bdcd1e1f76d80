"""The decomposition of the total sum of squares into its within-cluster and between-cluster parts."""

from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from graphclust.graph.points import Points, to_dense
from graphclust.metrics.inputs import ClusteredData, NotApplicableError, Score, ScoreOptions, read_clustered_data
from graphclust.neighbors.distances import build_metric_space
from graphclust.runtime.parallel import split_into_slices

_CELLS_PER_CHUNK = 1 << 20  # bounds the temporary copies of rows


@dataclass(frozen=True)
class VarianceSplit:
    """Sums of squared Euclidean distances.

    Attributes
    ----------
    within : Score
        From each point to its cluster's mean.
    between : Score
        From each cluster's mean to the overall mean, weighted by the cluster size.
    total : float
        ``within + between``.
    explained : float
        ``between / total``, or 0 if all points are equal.
    """

    within: Score
    between: Score
    total: float
    explained: float


def variance_split(data: Any, labels: Any, **options: Unpack[ScoreOptions]) -> VarianceSplit:
    """Decompose the total sum of squares of points into within-cluster and between-cluster parts.

    Parameters
    ----------
    data : array-like of shape (n_items, n_features)
        With ``metric="cosine"``, the rows are normalized to unit length.
    labels : partition
        The cluster of each item, in any form that ``compare`` accepts.
    **options
        ``metric``, ``distance``, ``similarity``, ``weighted`` and ``combine`` as for the clustering methods. ``noise``
        is a label whose items are excluded, and ``skip_missing=True`` excludes items without a label.

    Returns
    -------
    split : VarianceSplit

    Raises
    ------
    InputError
        If ``labels`` does not match ``data``, or ``data`` has no Cartesian coordinates.

    Examples
    --------
    >>> variance_split([0, 2, 10, 12], [0, 0, 1, 1])
    VarianceSplit(within=4.0, between=100.0, total=104.0, explained=0.9615384615384616)
    """
    return compute_variance_split(read_clustered_data(data, labels, **options))


def compute_variance_split(clustered: ClusteredData) -> VarianceSplit:
    """Compute the split in two passes, relative to one member of each cluster to avoid cancellation."""
    points, codes, sizes = clustered.data, clustered.codes, clustered.sizes
    if not isinstance(points, Points) or points.metric in ("haversine", "precomputed"):
        raise NotApplicableError("The variance decomposition needs points with Cartesian coordinates.")
    space = build_metric_space(to_dense(points))
    values, n_features = space.coordinates, space.n_features
    chunks = split_into_slices(len(values), 1 + _CELLS_PER_CHUNK // n_features)
    anchor_indices = np.empty(len(sizes), np.int64)
    anchor_indices[codes] = np.arange(len(codes))
    anchors, means, squares = values[anchor_indices], np.zeros((len(sizes), n_features)), np.empty(len(values))
    for chunk in chunks:
        cells = (codes[chunk, None] * n_features + np.arange(n_features)).ravel()
        np.add.at(means.reshape(-1), cells, (values[chunk] - anchors[codes[chunk]]).ravel())
    means /= sizes[:, None]
    for chunk in chunks:
        squares[chunk] = ((values[chunk] - anchors[codes[chunk]] - means[codes[chunk]]) ** 2).sum(axis=1)
    centers = anchors - anchors[0] + means
    within = clustered.sum_by_cluster(squares)
    between = sizes * ((centers - np.average(centers, axis=0, weights=sizes)) ** 2).sum(axis=1)
    explained = float(between.sum() / (within.sum() + between.sum() or 1.0))
    with np.errstate(over="ignore"):
        within, between = np.ldexp(within, 2 * space.exponent), np.ldexp(between, 2 * space.exponent)
    within_score, between_score = (
        Score(per_cluster.sum(), clustered.names, per_cluster) for per_cluster in (within, between)
    )
    return VarianceSplit(within_score, between_score, within_score + between_score, explained)
