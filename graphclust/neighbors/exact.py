"""Exact nearest neighbors: by a k-d tree where it prunes well, and by brute force elsewhere."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.duplicates import find_unique_rows
from graphclust.graph.grouping import group_by_label
from graphclust.graph.points import Points, align_points
from graphclust.neighbors.all_pairs import N_EXTRA_CANDIDATES, query_all_pairs
from graphclust.neighbors.brute_force import BruteForceSearcher, build_searcher, query_brute_force
from graphclust.neighbors.distances import (
    MANHATTAN,
    PRECOMPUTED,
    SQUARED,
    MetricSpace,
    build_common_spaces,
    build_metric_space,
)
from graphclust.neighbors.kd_tree import KDTree, build_kd_tree, compute_tree_order, label_tree_nodes, query_tree
from graphclust.runtime import memory
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import get_thread_count, has_dask_client, iter_task_results, run_tasks, split_range
from graphclust.runtime.simd import VECTOR_WIDTH

_MAX_LOW_DIMENSIONS = 8  # up to this many dimensions a tree wins on any data
_PROBE_CELLS = 1 << 21  # coordinates in the sample tree that decides between the two searches
_PROBE_QUERIES = 32
_MIN_PROBE_POINTS = 1024  # for fewer points, the sample tree costs more than a tree can save
_MAX_PROBED_FEATURES = 256  # with more, a tree on most of the points costs a quarter of brute force, and seldom wins
_FLOAT32_RESOLUTION = 2e-6  # per dimension, the fraction of the variance that float32 bounds cannot resolve
_MIN_QUERIES_PER_TASK = 96  # even where each query may be slow
_MIN_TASK_SECONDS = 0.001  # less work is not worth a thread
_BYTES_PER_NEIGHBOR = 45  # at the peak: the lists, the edges made from them, and their sorted copy
_TREE_TASK_SECONDS = 0.03  # short, since queries in sparse regions can cost many times the mean


class Neighbors(NamedTuple):
    """Row i holds the points nearest to point or query i, nearest first."""

    indices: IntArray  # (n_queries, n_neighbors) int32
    distances: FloatArray  # (n_queries, n_neighbors)


@dataclass(frozen=True, eq=False)
class SearchIndex:
    """The unique points of a space, arranged for search. Its methods return indices of these unique points."""

    space: MetricSpace  # the unique points, in tree order if there is a tree and else in input order
    first_indices: IntArray  # (n_unique,) int32: the input index of each unique point's first occurrence
    inverse: IntArray  # (n_points,) int32: the unique point of each input point
    tree: KDTree | None
    query_seconds: float  # the estimated time of one query, from operation counts and never from a clock

    @cached_property
    def brute_force(self) -> BruteForceSearcher:
        return build_searcher(self.space)

    @property
    def has_duplicates(self) -> bool:
        return len(self.first_indices) < len(self.inverse)

    @property
    def is_high_dimensional(self) -> bool:
        """Whether a tree may prune poorly at long range, even if it finds the nearest neighbors quickly."""
        return self.space.n_features > _MAX_LOW_DIMENSIONS

    def split_queries(self, n_queries: int) -> list[tuple[int, int]]:
        """Split ``n_queries`` into (start, stop) pairs that make short tasks, enough for every thread."""
        if not self.tree:
            max_size = self.brute_force.rows_per_task
        elif self.is_high_dimensional:  # a query far from all points can visit every leaf
            max_size = max(
                _MIN_QUERIES_PER_TASK,
                int(10 * _TREE_TASK_SECONDS / (len(self.tree.tiles) * estimate_visit_seconds(self.space))),
            )
        else:
            max_size = 1 + int(_TREE_TASK_SECONDS / self.query_seconds)
        min_size = 1 + int(_MIN_TASK_SECONDS / self.query_seconds)
        return split_range(n_queries, min(max_size, max(min_size, -(-n_queries // get_thread_count()))))

    def query(self, queries: FloatArray, n_neighbors: int) -> tuple[IntArray, FloatArray]:
        """Return up to ``n_neighbors`` nearest unique points of ``queries``, and their reduced distances."""
        n_queries, n_neighbors = queries.shape[0], min(n_neighbors, len(self.space))
        indices, reduced_distances = np.empty((n_queries, n_neighbors), np.int32), np.empty((n_queries, n_neighbors))
        chunks = self.split_queries(n_queries)
        query_chunk = partial(_query_chunk, self.tree or self.brute_force, queries, n_neighbors)
        for bounds, found in zip(
            chunks, iter_task_results(query_chunk, chunks, "Finding neighbors", portable=True), strict=True
        ):
            indices[slice(*bounds)], reduced_distances[slice(*bounds)] = found
        return indices, reduced_distances

    def query_self(self, n_neighbors: int) -> tuple[IntArray, FloatArray]:
        """Return the result of ``query`` for the unique points themselves."""
        is_large = len(self.space) > _MIN_PROBE_POINTS + n_neighbors + N_EXTRA_CANDIDATES
        is_quantizable = self.space.kind == SQUARED and not self.space.is_sparse
        if self.tree or has_dask_client() or not is_large or not is_quantizable:
            return self.query(self.space.coordinates, n_neighbors)
        indices, reduced_distances, unverified = query_all_pairs(self.space, n_neighbors)
        if len(unverified):
            queries = self.space.get_coordinates(unverified)
            indices[unverified], reduced_distances[unverified] = self.query(queries, n_neighbors)
        return indices, reduced_distances

    def expand_duplicates(
        self, indices: IntArray, reduced_distances: FloatArray, n_neighbors: int, rows: IntArray | None = None
    ) -> Neighbors:
        """Convert the result of ``query`` to lists of ``n_neighbors`` input points, duplicates included.

        Output row i comes from the list ``rows[i]``. Without ``rows`` it belongs to input point i, which it excludes.
        """
        members, indptr = group_by_label(self.inverse, len(self.first_indices))
        list_rows = self.inverse if rows is None else rows
        out_indices, out_distances = _expand_duplicates(
            indices, reduced_distances, list_rows, rows is None, indptr, members, n_neighbors
        )
        return Neighbors(out_indices, self.space.to_distances(out_distances))


def find_nearest_neighbors(points: Points, n_neighbors: int, queries: Points | None = None) -> Neighbors:
    """Find exact nearest neighbors. Ties go to the point whose coordinates occur first.

    Parameters
    ----------
    points : Points
    n_neighbors : int
        Fewer are returned if there are no more points.
    queries : Points, optional
        The default is each of ``points``, excluding itself. For "precomputed", the distances to ``points``.

    Returns
    -------
    Neighbors

    Raises
    ------
    InputError
        If ``queries`` and ``points`` have different numbers of columns.

    Examples
    --------
    >>> from graphclust.graph.points import convert_points
    >>> find_nearest_neighbors(convert_points([0, 1, 5]), 1).indices.tolist()
    [[1], [0], [1]]
    """
    n_neighbors = validation.validate_integer("n_neighbors", n_neighbors, 1)
    if queries is None:
        n_neighbors = min(n_neighbors, points.n_nodes - 1)
        require_search_memory(points, n_neighbors)
        search_index = build_search_index(build_metric_space(points))
        return search_index.expand_duplicates(*search_index.query_self(n_neighbors + 1), n_neighbors)
    if queries.values.shape[1] != points.values.shape[1]:
        raise InputError(
            f"The new points have {queries.values.shape[1]} columns, but the known ones have {points.values.shape[1]}."
        )
    space, query_space = build_common_spaces(points.metric, points.values, align_points(queries, points).values)
    search_index, n_neighbors = build_search_index(space), min(n_neighbors, points.n_nodes)
    rows = np.arange(len(query_space), dtype=np.int32)
    return search_index.expand_duplicates(*search_index.query(query_space.coordinates, n_neighbors), n_neighbors, rows)


def find_nearest_other_cluster(space: MetricSpace, labels: IntArray) -> FloatArray:
    """Return the distance from each point of ``space`` to the nearest with other ``labels`` (from 0)."""
    search_index = build_search_index(space)
    unique_labels = labels[search_index.first_indices].astype(np.int32)
    shared = search_index.inverse[labels != unique_labels[search_index.inverse]]
    unique_labels[shared] = labels.max() + 1  # a point with several labels differs from every label
    node_labels = label_tree_nodes(search_index.tree, unique_labels) if search_index.tree else None

    def query_chunk(bounds: tuple[int, int]) -> FloatArray:
        queries, query_labels = search_index.space.get_coordinates(slice(*bounds)), unique_labels[slice(*bounds)]
        if search_index.tree and node_labels is not None:
            return query_tree(search_index.tree, queries, 1, query_labels, node_labels, np.empty(0))[1]
        return query_brute_force(search_index.brute_force, queries, 1, (query_labels, unique_labels))[1]

    reduced_distances = np.concatenate(
        run_tasks(query_chunk, search_index.split_queries(len(unique_labels)), "Finding neighbors")
    )[:, 0]
    reduced_distances[shared] = 0
    return space.to_distances(reduced_distances)[search_index.inverse]


def compute_locality_order(points: Points) -> IntArray:
    """Return a permutation that puts near ``points`` near in memory. Precomputed and sparse points keep their order."""
    if points.metric == "precomputed" or points.is_sparse:
        return np.arange(points.n_nodes, dtype=np.int32)
    return compute_tree_order(points.values)


def require_search_memory(points: Points, n_neighbors: int) -> None:
    """Raise a LimitError if a search for ``n_neighbors``, with the graph built from it, does not fit in memory."""
    copy_bytes = (
        0 if points.metric == "precomputed" else 8 * points.values.size * (2 if points.metric == "cosine" else 1)
    )
    memory.require_memory(
        copy_bytes + points.n_nodes * (n_neighbors + 2) * _BYTES_PER_NEIGHBOR,
        f"Finding {n_neighbors} neighbors for each of {points.n_nodes:,} points",
        "Use fewer points, columns or neighbors.",
    )


def build_search_index(space: MetricSpace) -> SearchIndex:
    """Remove the duplicates of ``space``, and choose the faster of tree and brute force. Both give the same results."""
    if space.kind == PRECOMPUTED:
        all_indices = np.arange(len(space), dtype=np.int32)
        return SearchIndex(space, all_indices, all_indices, None, 1e-9 * len(space))
    first_indices, inverse = find_unique_rows(space.coordinates)
    unique_space = space if len(first_indices) == len(space) else space.take(first_indices)
    tree_seconds, brute_force_seconds = _estimate_query_seconds(unique_space)
    if brute_force_seconds < tree_seconds:
        return SearchIndex(unique_space, first_indices, inverse, None, brute_force_seconds)
    order = compute_tree_order(unique_space.coordinates)
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order), dtype=np.int32)
    unique_space, first_indices = unique_space.take(order), first_indices[order]
    tree = build_kd_tree(unique_space.coordinates, first_indices, space.kind == MANHATTAN)
    return SearchIndex(unique_space, first_indices, rank[inverse], tree, tree_seconds)


def _estimate_query_seconds(space: MetricSpace) -> tuple[float, float]:
    """Estimate the time of a query by tree and by brute force, from a tree on a sample and rates measured on AVX2."""
    n_points, n_features = space.coordinates.shape
    if n_features <= _MAX_LOW_DIMENSIONS and not space.is_sparse:
        return 1e-6 * 2 ** (n_features / 2), np.inf
    is_probe_slow = n_features > _MAX_PROBED_FEATURES and n_points * n_features <= 2 * _PROBE_CELLS
    if n_points <= _MIN_PROBE_POINTS or space.is_sparse or is_probe_slow:
        return np.inf, 3e-6 + n_points * estimate_pair_seconds(space)
    sample = space.get_coordinates(slice(None, None, 1 + n_points * n_features // _PROBE_CELLS))
    order = compute_tree_order(sample)
    tree = build_kd_tree(sample[order], order, space.kind == MANHATTAN)
    queries = np.ascontiguousarray(sample[:: 1 + len(sample) // _PROBE_QUERIES])
    _, reduced_distances, n_visits = _query_tree_unlabeled(tree, queries, min(VECTOR_WIDTH, len(sample)))
    visited_fraction = n_visits / len(queries) / len(tree.tiles)
    growth = min(1.0, 0.4 + 0.6 * visited_fraction)  # the better a tree prunes, the slower its cost grows
    tree_seconds = n_visits / len(queries) * (n_points / len(sample)) ** growth * estimate_visit_seconds(space)
    # Where float32 cannot resolve the neighbors, whole blocks are computed in float64.
    needs_float64 = np.median(reduced_distances[:, -1]) < n_features * _FLOAT32_RESOLUTION * queries.var(axis=0).sum()
    return tree_seconds, 3e-6 + n_points * estimate_pair_seconds(space, needs_float64)


def estimate_visit_seconds(space: MetricSpace) -> float:
    """Estimate the time to visit one tree node."""
    return (25 + 2.5 * space.n_features) * 1e-9


def estimate_pair_seconds(space: MetricSpace, in_float64: bool = False) -> float:
    """Estimate the time of one pair in a brute-force search."""
    if space.is_sparse:
        return (2 + 0.1 * space.coordinates.size / len(space)) * 1e-9
    return (1 + space.n_features * (0.1 if in_float64 or space.kind == MANHATTAN else 0.02)) * 1e-9


def _query_tree_unlabeled(tree: KDTree, queries: FloatArray, n_neighbors: int) -> tuple[IntArray, FloatArray, int]:
    return query_tree(
        tree, queries, n_neighbors, np.empty(0, np.int32), np.empty((0, VECTOR_WIDTH), np.int32), np.empty(0)
    )


def _query_chunk(
    searcher: KDTree | BruteForceSearcher, queries: FloatArray, n_neighbors: int, bounds: tuple[int, int]
) -> tuple[IntArray, FloatArray]:
    if isinstance(searcher, BruteForceSearcher):
        return query_brute_force(searcher, queries[slice(*bounds)], n_neighbors)
    return _query_tree_unlabeled(searcher, queries[slice(*bounds)], n_neighbors)[:2]


@kernel
def _expand_duplicates(
    indices: IntArray,
    reduced_distances: FloatArray,
    list_rows: IntArray,
    skip_self: bool,
    indptr: IntArray,
    members: IntArray,
    n_neighbors: int,
) -> tuple[IntArray, FloatArray]:
    """Replace each unique point in the lists by its ``members``, up to ``n_neighbors``. Linear in the output."""
    out_indices, out_distances = (
        np.empty((len(list_rows), n_neighbors), np.int32),
        np.empty((len(list_rows), n_neighbors)),
    )
    for row in range(len(list_rows)):
        n_filled = 0
        for rank in range(indices.shape[1]):
            point = indices[list_rows[row], rank]
            for entry in range(indptr[point], indptr[point + 1]):
                if n_filled == n_neighbors:
                    break
                if not (skip_self and members[entry] == row):
                    out_indices[row, n_filled], out_distances[row, n_filled] = (
                        members[entry],
                        reduced_distances[list_rows[row], rank],
                    )
                    n_filled += 1
    return out_indices, out_distances
