"""Novelty detection: how far a new point may lie from the nearest member of a cluster and still belong to it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.duplicates import find_unique_rows
from graphclust.graph.keys import Keys
from graphclust.graph.points import Points
from graphclust.graph.subset import select_points
from graphclust.neighbors.distances import build_metric_space
from graphclust.neighbors.exact import find_nearest_neighbors

_SAMPLE_SIZE = 4000  # members whose nearest neighbor is measured, divided evenly among the clusters
_MIN_CLUSTER_SAMPLE = 10  # a cluster with fewer sampled members takes the statistics of all members
_LIMIT_QUANTILE = 0.93  # with the margins below, about 5% of familiar embeddings exceed the limit
_FLOOR_QUANTILE = 0.8  # of a cluster's own distances, so that denser clusters do not set a sparse one's limit
_MIN_LOG_RATIO = 0.1  # limit over median: in high dimensions the distances of members are almost equal
_NARROW_TAIL = 0.25  # embeddings have a shorter tail of log distances, and data in 1 to 4 dimensions a longer one
_TAIL_MARGIN = 3.0  # in few dimensions a novel point is many times further away, so a wide margin costs little
_MAX_PAIR_DISTANCE_SHARE = 0.5  # caps that margin, since noise is about as far away as a random member


class DistanceLimits(NamedTuple):
    """The median and the largest accepted distance to the nearest member, as logarithms indexed by cluster label."""

    log_median: FloatArray
    log_limit: FloatArray


def estimate_distance_limits(members: Points, labels: IntArray) -> DistanceLimits:
    """Estimate each cluster's limit from the distances between members and their nearest distinct neighbors.

    The limit is the geometric mean of a high quantile of the cluster's distances and of the same quantile of all
    distances, plus margins for a small sample and for a long tail.

    Parameters
    ----------
    members : Points
        The clustered points.
    labels : ndarray of shape (n_members,)
        Their non-negative cluster labels.

    Returns
    -------
    DistanceLimits
        Infinite limits if all members are equal, since they then define no scale.
    """
    n_labels = int(labels.max()) + 1
    sample = _sample_log_distances(members, labels)
    if sample.empty:
        return DistanceLimits(np.zeros(n_labels), np.full(n_labels, np.inf))
    by_cluster = sample.groupby("label")["log_distance"]
    is_measured = by_cluster.size() >= _MIN_CLUSTER_SAMPLE

    def get_overall_quantile(values: pd.Series, quantile: float) -> float:
        return float(np.quantile(values, quantile, weights=sample["weight"], method="inverted_cdf"))

    def get_cluster_quantiles(quantile: float) -> FloatArray:
        overall = get_overall_quantile(sample["log_distance"], quantile)
        return by_cluster.quantile(quantile)[is_measured].reindex(range(n_labels), fill_value=overall).to_numpy()

    log_median = get_cluster_quantiles(0.5)
    residuals = sample["log_distance"] - log_median[sample["label"]]
    tail = get_overall_quantile(residuals, 0.95) - get_overall_quantile(residuals, 0.75)
    pooled = (
        get_cluster_quantiles(_LIMIT_QUANTILE) + get_overall_quantile(sample["log_distance"], _LIMIT_QUANTILE)
    ) / 2
    log_limit = np.maximum(pooled, get_cluster_quantiles(_FLOOR_QUANTILE))
    degree = 2 if members.metric == "cosine" else 1  # a cosine distance is a squared Euclidean one
    widened = log_limit + _TAIL_MARGIN * max(tail - degree * _NARROW_TAIL, 0)
    ceiling = _estimate_log_pair_distance(members) + degree * np.log(_MAX_PAIR_DISTANCE_SHARE)
    log_limit = np.maximum(log_limit, np.minimum(widened, ceiling)) + degree * (len(sample) ** -0.5 + 4 / len(sample))
    return DistanceLimits(log_median, np.maximum(log_limit, log_median + degree * _MIN_LOG_RATIO))


def compute_novelty(limits: DistanceLimits, labels: IntArray, distances: FloatArray) -> FloatArray:
    """Scale distances to the nearest member, so that up to 0 is typical of the cluster and above 1 is novel.

    Parameters
    ----------
    limits : DistanceLimits
    labels, distances : ndarray of shape (n_queries,)
        The cluster of each query's nearest member, and the distance to that member.

    Returns
    -------
    ndarray of shape (n_queries,)
        Non-negative scores.
    """
    log_distances = np.log(np.maximum(distances, np.finfo(float).smallest_subnormal))
    log_median, log_limit = limits.log_median[labels], limits.log_limit[labels]
    return np.maximum((log_distances - log_median) / (log_limit - log_median), 0)


def _estimate_log_pair_distance(members: Points) -> float:
    """Return the median log distance between two random members that differ."""
    first, second = np.random.default_rng(0).integers(members.n_nodes, size=(2, _SAMPLE_SIZE))
    distances = build_metric_space(members).compute_pair_distances(first, second)
    return float(np.median(np.log(distances[distances > 0]))) if distances.any() else np.inf


def _sample_log_distances(members: Points, labels: IntArray) -> pd.DataFrame:
    """Return ``label``, ``log_distance`` and the sampling ``weight`` for a stratified sample of distinct members."""
    distinct = find_unique_rows(members.values)[0]
    if len(distinct) < members.n_nodes:
        members, labels = select_points(members, distinct), labels[distinct]
    sizes = np.bincount(labels)
    sample_sizes = np.minimum(sizes, max(_SAMPLE_SIZE // int(np.count_nonzero(sizes)), 2 * _MIN_CLUSTER_SAMPLE))
    shuffled = pd.Series(labels).sample(frac=1, random_state=0)
    indices = np.sort(shuffled.groupby(shuffled).head(sample_sizes.max()).index)
    queries = replace(members, keys=Keys(range(len(indices))), values=members.values[indices])
    distances = find_nearest_neighbors(members, 2, queries).distances[:, -1]  # the nearest is the member itself
    sampled_labels = labels[indices[distances > 0]]
    return pd.DataFrame(
        {
            "label": sampled_labels,
            "log_distance": np.log(distances[distances > 0]),
            "weight": sizes[sampled_labels] / sample_sizes[sampled_labels],
        }
    )
