"""The scores in a report, computed within a few seconds at any size."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from graphclust import metrics
from graphclust.core.errors import InputError
from graphclust.graph.adjacency import Graph
from graphclust.graph.conversion import Data
from graphclust.partition.result import Result

SCORE_DEFINITIONS = {
    "Modularity": "The share of the edge weight inside clusters, minus that share in a random graph. Higher is better.",
    "Conductance": "The share of a cluster's edge weight that leaves it. Lower is better.",
    "Silhouette": "How much closer points are to their own cluster than to the next, from -1 to 1. Higher is better.",
    "Dunn index": "The smallest distance between clusters over the largest within one. Higher is better.",
    "Mean distance within clusters": "Between two members of one cluster. Lower is better.",
    "Mean distance to the nearest cluster": "From a point to the closest other cluster. Higher is better.",
    "Explained variance": "The share of the total variance that lies between clusters. Higher is better.",
}

_MAX_OPERATIONS = 2e9  # pairs times columns: about a second
_PAIR_OVERHEAD = 16  # the cost of a pair beside its columns
_MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE = 50, 2000


def compute_scores(result: Result) -> dict[str, float]:
    """Return the scores that apply to ``result``, by name. A ``metrics.Score`` also has an error and cluster values."""
    scores = {}
    for name, compute_score in _select_score_functions(result.data).items():
        with suppress(InputError):  # the score does not apply, as to a single cluster
            scores[name] = compute_score(result.data, result.labels)
    return {name: score for name, score in scores.items() if np.isfinite(score)}


def _select_score_functions(data: Data | None) -> dict[str, Callable[..., float]]:
    if data is None:
        return {}
    if isinstance(data, Graph):
        return {"Modularity": metrics.modularity, "Conductance": metrics.conductance}
    row_cost = data.n_nodes * (_PAIR_OVERHEAD + (0 if data.metric == "precomputed" else data.values.shape[1]))
    variance = {"Explained variance": lambda *arguments: metrics.variance_split(*arguments).explained}
    if row_cost * data.n_nodes > _MAX_OPERATIONS:
        sample_size = int(np.clip(_MAX_OPERATIONS / row_cost, _MIN_SAMPLE_SIZE, _MAX_SAMPLE_SIZE))
        return {"Silhouette": partial(metrics.silhouette, sample=sample_size), **variance}
    return {
        "Silhouette": metrics.silhouette,
        "Dunn index": metrics.dunn,
        "Mean distance within clusters": metrics.intra_distance,
        "Mean distance to the nearest cluster": metrics.nearest_cluster_distance,
        **variance,
    }
