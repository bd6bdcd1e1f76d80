"""Select the nodes and clusters that a view shows."""

import numpy as np

from graphclust.core.typing import IntArray
from graphclust.partition.result import Result

STRAY_LABEL = -1


def sample_nodes(labels: IntArray, n_samples: int, candidates: IntArray | None = None) -> IntArray:
    """Return at most ``n_samples`` sorted node indices. A cluster's share follows the square root of its size.

    >>> labels = np.repeat([0, 1], [900, 9])
    >>> set(labels[sample_nodes(labels, 20)].tolist())
    {0, 1}
    """
    candidates = np.arange(len(labels)) if candidates is None else candidates
    if len(candidates) <= n_samples:
        return candidates
    priorities = np.random.default_rng(0).exponential(size=len(candidates))
    priorities *= np.sqrt(np.bincount(labels)[labels[candidates]])
    return np.sort(candidates[np.argpartition(priorities, n_samples)[:n_samples]])


def get_least_confident(result: Result, n_nodes: int) -> IntArray:
    """Return node indices in ascending order of confidence, without strays and nodes that would print as 1.00."""
    if result.confidence is None:
        return np.empty(0, np.int64)
    indices = np.flatnonzero(~result.strays & (result.confidence < 0.995))
    return indices[np.argsort(result.confidence[indices], kind="stable")[:n_nodes]]


def get_largest_clusters(result: Result, n_clusters: int) -> IntArray:
    """Return cluster labels in descending order of size, without strays."""
    sizes = np.bincount(result.labels[~result.strays])
    return np.argsort(-sizes, kind="stable")[: min(n_clusters, int(np.count_nonzero(sizes)))]


def get_node_names(result: Result, indices: IntArray) -> list[str]:
    """Return the caption, or else the key, of the nodes at ``indices``."""
    keys, captions = result.keys.as_list, result.details.get("captions")
    names = ((captions and captions[index]) or keys[index] for index in indices.tolist())
    return [str(name).encode(errors="replace").decode() for name in names]


def get_first_per_group(groups: IntArray, order: IntArray, n_per_group: int) -> IntArray:
    """Return the first ``n_per_group`` entries of ``order`` for each group, given that it sorts ``groups``."""
    sorted_groups = groups[order]
    return order[np.arange(len(order)) - np.searchsorted(sorted_groups, sorted_groups) < n_per_group]
