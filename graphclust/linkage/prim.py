"""Prim's algorithm for a few points, where computing all distances costs less than building a search index."""

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.edge_list import EdgeList
from graphclust.linkage.kruskal import get_edge_rank
from graphclust.neighbors.distances import MANHATTAN, PRECOMPUTED, MetricSpace
from graphclust.runtime.jit import kernel

_MAX_WORK = 5e7  # n_points^2 * (n_features + 10): the few milliseconds that any indexed search takes


def should_use_prim(space: MetricSpace) -> bool:
    """Return whether ``build_prim_tree`` is the fastest algorithm for ``space``."""
    is_dense = space.kind != PRECOMPUTED and not space.is_sparse
    return is_dense and len(space) ** 2 * (space.n_features + 10) <= _MAX_WORK


def build_prim_tree(space: MetricSpace) -> EdgeList:
    """Return the same tree as ``build_boruvka_tree``, between input indices and with distances as weights."""
    source, target, reduced_distances = _run_prim(space.coordinates.T.copy(), space.kind == MANHATTAN)
    return EdgeList(source, target, space.to_distances(reduced_distances))


@kernel
def _run_prim(columns: FloatArray, is_manhattan: bool) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the tree's edges for ``columns`` (n_features, n_points), which it permutes. O(n_points^2 * n_features).

    The points before ``last`` are outside the tree, and each holds its shortest edge into it.
    """
    n_points = columns.shape[1]
    point, nearest, best, reduced_distances = (
        np.arange(n_points, dtype=np.int32),
        np.zeros(n_points, np.int32),
        np.full(n_points, np.inf),
        np.empty(n_points),
    )
    for last in range(n_points - 1, 0, -1):
        reduced_distances[:last] = 0.0
        for axis in range(len(columns)):
            values, value = columns[axis], columns[axis, last]
            for j in range(last):
                reduced_distances[j] += (
                    abs(values[j] - value) if is_manhattan else (values[j] - value) * (values[j] - value)
                )
        newest = point[last]
        for j in range(last):
            is_better = (reduced_distances[j] < best[j]) | ((reduced_distances[j] == best[j]) & (newest < nearest[j]))
            best[j], nearest[j] = min(reduced_distances[j], best[j]), newest if is_better else nearest[j]
        minimum, rank, chosen = np.inf, 0, 0
        for j in range(last):
            if best[j] <= minimum and (best[j] < minimum or get_edge_rank(point[j], nearest[j]) < rank):
                minimum, rank, chosen = best[j], get_edge_rank(point[j], nearest[j]), j
        end = last - 1
        point[chosen], point[end], nearest[chosen], nearest[end] = (
            point[end],
            point[chosen],
            nearest[end],
            nearest[chosen],
        )
        best[chosen], best[end] = best[end], best[chosen]
        for axis in range(len(columns)):
            columns[axis, chosen], columns[axis, end] = columns[axis, end], columns[axis, chosen]
    return point[:-1], nearest[:-1], best[:-1]
