"""The connected components of the radius graph of points, without listing its edges or building a spanning tree."""

from functools import partial
from typing import Any

import numpy as np

from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.graph.components import find_root, label_components, unite_endpoints
from graphclust.linkage.boruvka import build_boruvka_tree
from graphclust.neighbors.brute_force import BLOCK_COLUMNS, BruteForceSearcher, DistanceBounds
from graphclust.neighbors.distances import compute_reduced_distance
from graphclust.neighbors.exact import SearchIndex
from graphclust.neighbors.kd_tree import KDTree, create_workspace, label_tree_nodes, query_radius
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import iter_task_results, split_range
from graphclust.runtime.simd import MASK_WIDTH, VECTOR_WIDTH, compare_row, count_trailing_zeros

_MAX_EDGES_PER_ROUND = 12  # per point; most further edges would close cycles
_STAGE = "Joining near points"


def label_radius_components(search_index: SearchIndex, reduced_radius: float) -> IntArray:
    """Label the unique points by their component in the graph of all pairs within ``reduced_radius``."""
    parent = np.arange(len(search_index.space), dtype=np.int32)
    if not search_index.tree:
        chunks = split_range(len(parent), search_index.brute_force.rows_per_task)
        for endpoints in iter_task_results(
            partial(_find_chunk_forest, search_index.brute_force, reduced_radius), chunks, _STAGE, portable=True
        ):
            unite_endpoints(parent, *endpoints)
    elif (
        search_index.is_high_dimensional
    ):  # the spanning tree handles tight clusters, beyond which a k-d tree prunes poorly
        edges = build_boruvka_tree(search_index)
        unite_endpoints(parent, *edges.take(edges.weight <= reduced_radius)[:2])
    else:
        _unite_in_rounds(search_index, search_index.tree, reduced_radius, parent)
    return _label_sets(parent)


def _label_sets(parent: IntArray) -> IntArray:
    return label_components(len(parent), np.arange(len(parent), dtype=np.int32), parent).astype(np.int32)


def _unite_in_rounds(search_index: SearchIndex, tree: KDTree, reduced_radius: float, parent: IntArray) -> None:
    """Join each active point to a few points of other components, in rounds. It stays active if there may be more.

    A pair within the radius is joined once either point is inactive, so the largest active component need not search.
    """
    labels, is_active = parent.copy(), np.ones(len(parent), bool)
    queries = labels
    while len(queries):
        search_batch = partial(
            _find_outgoing_edges,
            tree,
            search_index.space.coordinates,
            reduced_radius,
            labels,
            label_tree_nodes(tree, labels),
        )
        batches = [queries[slice(*rows)] for rows in search_index.split_queries(len(queries))]
        for batch, found in zip(batches, iter_task_results(search_batch, batches, _STAGE, portable=True), strict=True):
            source, target, is_active[batch] = found
            unite_endpoints(parent, source, target)
        labels = _label_sets(parent)
        largest = np.bincount(labels[is_active], minlength=1).argmax()
        queries = np.flatnonzero(is_active & (labels != largest)).astype(np.int32)


@kernel
def _find_outgoing_edges(
    tree: KDTree,
    coordinates: FloatArray,
    reduced_radius: float,
    labels: IntArray,
    node_labels: IntArray,
    queries: IntArray,
) -> tuple[IntArray, IntArray, BoolArray]:
    """Return edges from ``queries`` to other components, and a mask of those that may have more. O(log n) each."""
    capacity, workspace = _MAX_EDGES_PER_ROUND + VECTOR_WIDTH, create_workspace()
    source, target = np.empty(len(queries) * capacity, np.int32), np.empty(len(queries) * capacity, np.int32)
    neighbors, reduced_distances, is_truncated, n_edges = (
        np.empty(capacity, np.int32),
        np.empty(capacity),
        np.empty(len(queries), np.bool_),
        0,
    )
    for index in range(len(queries)):
        point: Any = np.int64(queries[index])
        n_found = query_radius(
            tree,
            coordinates,
            point,
            reduced_radius,
            node_labels,
            labels[point],
            workspace,
            neighbors,
            reduced_distances,
        )
        is_truncated[index] = n_found >= _MAX_EDGES_PER_ROUND
        for entry in range(n_found):
            source[n_edges], target[n_edges] = point, neighbors[entry]
            n_edges += 1
    return source[:n_edges], target[:n_edges], is_truncated


def _find_chunk_forest(
    searcher: BruteForceSearcher, reduced_radius: float, rows: tuple[int, int]
) -> tuple[IntArray, IntArray]:
    """Return a forest that joins each point of ``rows`` with all later points within the radius."""
    space, parent = searcher.space, np.arange(len(searcher.space), dtype=np.int32)
    for start in range(rows[0], len(space), BLOCK_COLUMNS):
        for bounds in searcher.iter_bounds(
            space.get_coordinates(slice(*rows)), start, min(start + BLOCK_COLUMNS, len(space))
        ):
            if _unite_block(bounds, space.dense_coordinates, space.kind, reduced_radius, rows[0], start, parent):
                break
    linked = np.flatnonzero(parent != np.arange(len(parent))).astype(np.int32)
    return linked, parent[linked]


@kernel
def _unite_block(
    bounds: DistanceBounds,
    coordinates: FloatArray,
    kind: int,
    reduced_radius: float,
    row_offset: int,
    column_offset: int,
    parent: IntArray,
) -> bool:
    """Unite a block's pairs within the radius. Return False if the recheck budget ran out. O(block size)."""
    lower, row_slack, column_slack, scale, budget = bounds
    bound = reduced_radius * scale
    for row in range(len(lower)):
        a = find_root(parent, row_offset + row)
        for base in range(0, lower.shape[1], MASK_WIDTH):
            mask = compare_row(lower, row, base, bound)
            while mask:
                column, mask = base + count_trailing_zeros(mask), mask & (mask - 1)
                b = find_root(parent, column_offset + column)
                if a != b:
                    is_near = lower[row, column] + row_slack[row] + column_slack[column] <= bound
                    if not is_near:
                        is_near = (
                            compute_reduced_distance(
                                coordinates, row_offset + row, coordinates, column_offset + column, kind
                            )
                            <= reduced_radius
                        )
                        budget -= 1
                    if is_near:
                        parent[max(a, b)] = min(a, b)
                        a = min(a, b)
        if budget < 0:
            return False
    return True
