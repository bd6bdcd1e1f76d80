"""The shortest edges that connect components of points, in one pass over the pairs in different components."""

from functools import partial

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.edge_list import EdgeList, concatenate_edges
from graphclust.linkage.kruskal import argsort_weights, get_edge_rank, mark_acyclic_edges
from graphclust.neighbors.brute_force import BLOCK_COLUMNS, BruteForceSearcher, DistanceBounds, build_searcher
from graphclust.neighbors.distances import MetricSpace, compute_reduced_distance
from graphclust.runtime.jit import inline_kernel, kernel
from graphclust.runtime.parallel import iter_task_results, split_range

_MAX_PENDING_EDGES = 1 << 19  # candidates that are held before they are reduced to a forest


def find_component_edges(space: MetricSpace, labels: IntArray, tie_ranks: IntArray) -> EdgeList:
    """Return the minimum spanning tree over the components ``labels``, as edges between points with reduced distances.

    Of equal edges, the one between lower ``tie_ranks`` is chosen.
    """
    by_rank = np.argsort(tie_ranks).astype(np.int32)
    labels, sizes = labels[by_rank], np.bincount(labels)
    # With the largest component last, its internal pairs are never computed.
    order = np.lexsort((labels, sizes[labels])).astype(np.int32)
    searcher = build_searcher(space.take(by_rank[order]))
    chunks = split_range(len(labels) - int(sizes.max()), searcher.rows_per_task)
    search_chunk = partial(_find_chunk_edges, searcher, labels[order].astype(np.int32), order)
    pending: list[EdgeList] = []
    n_pending = 0
    for edges in iter_task_results(search_chunk, chunks, "Connecting components", portable=True):
        pending.append(edges)
        n_pending += len(edges.source)
        if n_pending > _MAX_PENDING_EDGES:
            pending, n_pending = [select_connecting_edges(concatenate_edges(pending), labels)], 0
    source, target, reduced_distances = select_connecting_edges(concatenate_edges(pending), labels)
    return EdgeList(by_rank[source], by_rank[target], reduced_distances)


def select_connecting_edges(edges: EdgeList, labels: IntArray) -> EdgeList:
    """Return those of ``edges`` that form the minimum spanning forest over the components ``labels`` (n_points,)."""
    edges = edges.take(np.argsort(edges.source.astype(np.int64) << 32 | edges.target))
    edges = edges.take(argsort_weights(edges.weight))
    return edges.take(mark_acyclic_edges(int(labels.max()) + 1, labels[edges.source], labels[edges.target]))


def _find_chunk_edges(
    searcher: BruteForceSearcher, labels: IntArray, tie_ranks: IntArray, rows: tuple[int, int]
) -> EdgeList:
    """Return the closest pair between each component in ``rows`` and each later component."""
    space, parts, use_product = searcher.space, [], True
    first_column = rows[0] + int((labels[rows[0] :] != labels[rows[0]]).argmax())
    for start in range(first_column, len(space), BLOCK_COLUMNS):
        for bounds in searcher.iter_bounds(
            space.get_coordinates(slice(*rows)), start, min(start + BLOCK_COLUMNS, len(space)), use_product
        ):
            is_complete, source, target, reduced_distances = _find_closest_pairs(
                bounds, space.dense_coordinates, space.kind, rows[0], start, labels, tie_ranks
            )
            if is_complete:
                parts.append(EdgeList(source, target, reduced_distances))
                break
            use_product = False
    return concatenate_edges(parts)


@inline_kernel
def _count_runs(labels: IntArray, start: int, length: int) -> int:
    n_runs = 1
    for index in range(start + 1, start + length):
        n_runs += labels[index] != labels[index - 1]
    return n_runs


@inline_kernel
def _find_run_end(labels: IntArray, offset: int, start: int, stop: int) -> int:
    end = start + 1
    while end < stop and labels[offset + end] == labels[offset + start]:
        end += 1
    return end


@kernel
def _find_closest_pairs(
    bounds: DistanceBounds,
    coordinates: FloatArray,
    kind: int,
    row_offset: int,
    column_offset: int,
    labels: IntArray,
    tie_ranks: IntArray,
) -> tuple[bool, IntArray, IntArray, FloatArray]:
    """Find the closest pair between each run of equal labels in a block's rows and each later run in its columns.

    Returns whether the recheck budget sufficed, the endpoints' tie ranks, and the reduced distances. O(block size).
    """
    lower, row_slack, column_slack, scale, budget = bounds
    n_rows, n_columns = lower.shape
    capacity = _count_runs(labels, row_offset, n_rows) * _count_runs(labels, column_offset, n_columns)
    source, target, reduced_distances = np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity)
    column_minimum = np.empty(n_columns, lower.dtype)
    n_pairs = first_row = 0
    while first_row < n_rows and budget >= 0:
        end_row, slack = _find_run_end(labels, row_offset, first_row, n_rows), 0.0
        column_minimum.fill(np.inf)
        for row in range(first_row, end_row):
            slack = max(slack, row_slack[row])
            for column in range(n_columns):
                column_minimum[column] = min(column_minimum[column], lower[row, column])
        end = max(0, row_offset + end_row - column_offset)
        while end < n_columns and budget >= 0:
            start, end = end, _find_run_end(labels, column_offset, end, n_columns)
            if labels[column_offset + start] == labels[row_offset + first_row]:
                continue
            upper, best, rank = np.inf, np.inf, 0
            for column in range(start, end):
                upper = min(upper, column_minimum[column] + slack + column_slack[column])
            for column in range(start, end):
                for row in range(first_row, end_row if column_minimum[column] <= upper and budget >= 0 else first_row):
                    if lower[row, column] <= upper:
                        a, b = row_offset + row, column_offset + column
                        reduced = (
                            compute_reduced_distance(coordinates, a, coordinates, b, kind)
                            if slack
                            else lower[row, column]
                        )
                        if reduced < best or (reduced == best and get_edge_rank(tie_ranks[a], tie_ranks[b]) < rank):
                            best, rank, upper = (
                                reduced,
                                get_edge_rank(tie_ranks[a], tie_ranks[b]),
                                min(upper, reduced * scale),
                            )
                        budget -= 1
            source[n_pairs], target[n_pairs], reduced_distances[n_pairs] = rank >> 32, rank & 0xFFFFFFFF, best
            n_pairs += 1
        first_row = end_row
    return budget >= 0, source[:n_pairs], target[:n_pairs], reduced_distances[:n_pairs]
