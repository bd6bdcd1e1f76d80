"""Split oversized communities, level by level, until every one is within the cap."""

from functools import partial

import numpy as np

from graphclust.community.leiden import run_leiden
from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.graph.adjacency import Adjacency
from graphclust.graph.contraction import compact_labels, compute_strengths, sum_by_label
from graphclust.hierarchy.local_search import FROZEN, Nodes, label_connected_parts, optimize_partition, select_edges
from graphclust.runtime.jit import kernel

RESOLUTION = 0.8  # of the modularity within a parent; below 1, each level keeps more edges inside its communities
_N_SPLIT_ITERATIONS = 2
_MAX_SPLIT_LEVELS = 12
_MIN_SPLIT_SHARE = 0.1  # of the oversized nodes; a level that separates fewer from their community is not worth having


def split_levels(adjacency: Adjacency, top_labels: IntArray, max_size: int, rng: np.random.Generator) -> list[IntArray]:
    """Return nested partitions from ``top_labels`` down to one whose communities have at most ``max_size`` nodes.

    Each level optimizes modularity within each oversized community. What has no such structure, as a star or a clique,
    is divided at the last level.

    Parameters
    ----------
    adjacency : Adjacency
    top_labels : ndarray of shape (n_nodes,)
    max_size : int
    rng : numpy.random.Generator

    Returns
    -------
    levels : list of ndarray of shape (n_nodes,)
    """
    levels, n_nodes = [compact_labels(top_labels)], len(top_labels)
    strengths, singletons = compute_strengths(adjacency), np.arange(n_nodes, dtype=np.int32)
    penalties = np.full(n_nodes, 1 / (strengths.sum() or 1))
    while (is_oversized := np.bincount(parents := levels[-1])[parents] > max_size).any():
        adjacency, groups = select_edges(adjacency, parents, is_oversized), parents.astype(int)
        labels = _optimize_within_parents(adjacency, parents, rng)
        sizes = np.bincount(labels)[labels]
        largest_sizes = np.zeros(n_nodes, np.int64)
        np.maximum.at(largest_sizes, parents, sizes)
        n_separated = (np.bincount(parents, minlength=n_nodes) - largest_sizes)[np.unique(parents[is_oversized])].sum()
        is_last = n_separated < _MIN_SPLIT_SHARE * is_oversized.sum() or len(levels) == _MAX_SPLIT_LEVELS
        if is_last:
            labels = np.where(sizes > max_size, singletons + n_nodes, labels)
        is_leaf = is_oversized & ((sizes <= max_size) | is_last)
        nodes = Nodes(
            strengths, penalties, np.ones(n_nodes, np.int64), np.zeros(n_nodes), np.where(is_leaf, groups, FROZEN)
        )
        # Splitting leaves the finest communities far below the cap, so they merge again where they are linked.
        fill = partial(optimize_partition, adjacency, nodes, rng=rng, is_queued=is_leaf, max_size=max_size)
        labels = fill(labels, is_refined=is_leaf & is_last, is_merged=is_leaf)
        if is_last:
            labels = fill(labels, is_refined=is_leaf)
        labels = label_connected_parts(adjacency, labels)
        if is_last:
            labels = pack_singletons(adjacency, labels, is_leaf, max_size)
        levels.append(compact_labels(np.where(is_oversized, labels, parents + n_nodes)))
    return levels


def compute_parent_penalties(strengths: FloatArray, parents: IntArray) -> FloatArray:
    """Return the reciprocal (n_nodes,) of the total of ``strengths`` in each node's parent, or 0 if it has no edge."""
    totals = sum_by_label(parents, strengths)
    return np.divide(1, totals, out=np.zeros_like(totals), where=totals > 0)[parents]


def _optimize_within_parents(adjacency: Adjacency, parents: IntArray, rng: np.random.Generator) -> IntArray:
    """Run Leiden on all parents at once: once each has total strength 1, they share one penalty."""
    scales = compute_parent_penalties(compute_strengths(adjacency), parents)
    weights = adjacency.weights * np.repeat(scales, np.diff(adjacency.indptr))
    return run_leiden(
        adjacency._replace(weights=weights), rng, RESOLUTION * float(weights.sum()), None, _N_SPLIT_ITERATIONS
    )


def pack_singletons(adjacency: Adjacency, labels: IntArray, is_eligible: BoolArray, max_size: int) -> IntArray:
    """Group the single nodes that share their strongest neighbor, as the leaves of a star do, up to ``max_size``.

    Labels (n_nodes,) are node indices, before and after. ``adjacency`` has only the edges within a parent.
    """
    singles = np.flatnonzero(is_eligible & (np.bincount(labels)[labels] == 1) & (np.diff(adjacency.indptr) > 0))
    hubs = _find_strongest_neighbors(adjacency, singles)
    order = np.argsort(hubs, kind="stable")
    singles, hubs, labels = singles[order], hubs[order], labels.copy()
    starts = np.searchsorted(hubs, hubs)
    labels[singles] = labels[singles[starts + (np.arange(len(hubs)) - starts) // max_size * max_size]]
    return labels


@kernel
def _find_strongest_neighbors(adjacency: Adjacency, nodes: IntArray) -> IntArray:
    """Return the neighbor along the heaviest edge of each of ``nodes``, none of which is isolated. O(their edges)."""
    indptr, indices, weights = adjacency
    neighbors = np.empty_like(nodes)
    for index, node in enumerate(nodes):
        neighbors[index] = indices[indptr[node] + weights[indptr[node] : indptr[node + 1]].argmax()]
    return neighbors
