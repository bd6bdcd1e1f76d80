"""Exact brute-force search. A float32 matrix product bounds all distances, and only the candidates are recomputed."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.points import split_rows
from graphclust.neighbors.distances import SQUARED, MetricSpace, compute_reduced_distance
from graphclust.neighbors.kd_tree import MAX_DISTANCE, insert_neighbor
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import run_tasks, split_range
from graphclust.runtime.simd import MASK_WIDTH, compare_row, count_trailing_zeros

BLOCK_COLUMNS = 4096  # long enough to amortize the rechecks, short enough to stay in the cache

_MAX_RECHECK_FRACTION = 1 / 16  # rechecking more of a block is slower than computing all of it
_EPSILON = float(np.finfo(np.float32).eps)
_MAX_SLACK = 1e20  # beyond this, a query could overflow float32
_UNDERFLOW = 1e-30  # the absolute error of float32 near zero, when the largest coordinate is about 1
_OPERATIONS_PER_TASK = 1 << 34  # well under a second of matrix products


class DistanceBounds(NamedTuple):
    """``lower[i, j] <= reduced_distance * scale <= lower[i, j] + row_slack[i] + column_slack[j]`` for a block."""

    lower: FloatArray  # (n_rows, n_columns)
    row_slack: FloatArray  # (n_rows,)
    column_slack: FloatArray  # (n_columns,)
    scale: float
    budget: float  # rechecks, after which a kernel stops so that exact bounds are used


@dataclass(frozen=True, eq=False)
class BruteForceSearcher:
    """A space with a centered float32 copy, augmented so that one matrix product gives lower bounds on distances."""

    space: MetricSpace
    center: FloatArray  # (n_features,)
    factor: float  # a power of two that scales the centered coordinates to at most 1
    augmented: FloatArray  # (n_points, n_features + 2) float32: coordinates, a lower bound on the squared norm, 1
    slack: FloatArray  # (n_points,)

    @property
    def rows_per_task(self) -> int:
        """The number of queries that makes a short task and an efficient product."""
        max_rows = 512 if self.space.n_features > 64 else 128  # a cheap product is bound by the cache instead
        return int(np.clip(_OPERATIONS_PER_TASK // max(1, self.space.coordinates.size), 64, max_rows))

    def augment(self, values: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the coordinates ``values`` in the form of ``augmented``, and the slack of each row."""
        augmented, slack = np.empty((len(values), values.shape[1] + 2), np.float32), np.empty(len(values))
        chunks = split_rows(values)
        run_tasks(
            lambda chunk: _fill_augmented(values[chunk], self.center, self.factor, augmented[chunk], slack[chunk]),
            chunks,
        )
        return augmented, slack

    def iter_bounds(
        self, queries: FloatArray, start: int, stop: int, use_product: bool = True
    ) -> Iterator[DistanceBounds]:
        """Yield bounds from ``queries`` to the points ``start:stop``: by the product if possible, then exact ones."""
        if use_product and len(self.augmented):
            rows, slack = self.augment(queries)
            if slack.max() < _MAX_SLACK:
                lower = to_query_rows(rows) @ self.augmented[start:stop].T
                yield DistanceBounds(
                    lower, slack, self.slack[start:stop], self.factor**2, lower.size * _MAX_RECHECK_FRACTION
                )
        reduced_distances = self.space.compute_reduced_distances(queries, slice(start, stop))
        yield DistanceBounds(reduced_distances, np.zeros(queries.shape[0]), np.zeros(stop - start), 1.0, np.inf)


def build_searcher(space: MetricSpace) -> BruteForceSearcher:
    """Prepare ``space``. Manhattan, precomputed and sparse distances are always computed exactly."""
    searcher = BruteForceSearcher(space, np.empty(0), 1.0, np.empty((0, 0), np.float32), np.empty(0))
    if space.kind != SQUARED or space.is_sparse:
        return searcher
    center = space.center()
    max_offset = max(
        run_tasks(lambda chunk: _compute_max_offset(space.coordinates[chunk], center), split_rows(space.coordinates))
    )
    searcher = replace(searcher, center=center, factor=2.0 ** -max(int(np.frexp(max_offset)[1]), -500))
    augmented, slack = searcher.augment(space.coordinates)
    return replace(searcher, augmented=augmented, slack=slack)


def _compute_max_offset(values: FloatArray, center: FloatArray) -> float:
    return max((values.max(axis=0) - center).max(), (center - values.min(axis=0)).max())


@kernel
def _fill_augmented(
    values: FloatArray, center: FloatArray, factor: float, augmented: FloatArray, slack: FloatArray
) -> None:
    """Fill augmented rows and their slack. The error bound holds for any BLAS. Linear time."""
    n_features = values.shape[1]
    for row in range(len(values)):
        norm = 0.0
        for axis in range(n_features):
            centered = (values[row, axis] - center[axis]) * factor
            augmented[row, axis] = centered
            norm += centered * centered
        error = (n_features + 8) * _EPSILON * norm + _UNDERFLOW
        augmented[row, n_features], augmented[row, n_features + 1], slack[row] = norm - error, 1, 2 * error


def to_query_rows(augmented: FloatArray) -> FloatArray:
    """Return augmented rows as the left factor of the product |q|^2 + |x|^2 - 2 q.x."""
    queries = augmented * np.float32(-2)
    queries[:, -2], queries[:, -1] = 1, augmented[:, -2]
    return queries


def query_brute_force(
    searcher: BruteForceSearcher, queries: FloatArray, n_neighbors: int, labels: tuple[IntArray, IntArray] | None = None
) -> tuple[IntArray, FloatArray]:
    """Return the nearest points (n_queries, n_neighbors) and their reduced distances. Ties go to the lower index.

    Given the ``labels`` of the queries and of the points, a query skips the points with its own label.
    """
    space = searcher.space
    dense_queries = space.dense_coordinates if space.is_sparse else queries
    best = (
        np.full((queries.shape[0], n_neighbors), -1, np.int32),
        np.full((queries.shape[0], n_neighbors), MAX_DISTANCE),
    )
    tie_ranks = np.arange(len(space), dtype=np.int32)
    use_product = True
    for start, stop in split_range(len(space), BLOCK_COLUMNS):
        for bounds in searcher.iter_bounds(queries, start, stop, use_product):
            if labels:
                np.putmask(
                    bounds.lower, labels[0][:, None] == labels[1][start:stop], np.nan
                )  # NaN passes no comparison
            indices, reduced_distances = best[0].copy(), best[1].copy()
            if _update_neighbors(
                bounds, dense_queries, space.dense_coordinates, space.kind, start, tie_ranks, indices, reduced_distances
            ):
                best = indices, reduced_distances
                break
            use_product = False
    return best


@kernel
def _update_neighbors(
    bounds: DistanceBounds,
    queries: FloatArray,
    coordinates: FloatArray,
    kind: int,
    start: int,
    tie_ranks: IntArray,
    indices: IntArray,
    reduced_distances: FloatArray,
) -> bool:
    """Update the neighbor lists with the block of points from ``start``. Return False if the recheck budget ran out.

    One pass over a row finds the n_neighbors-th smallest upper bound, so that few pairs are recomputed. O(block size).
    """
    lower, row_slack, column_slack, scale, budget = bounds
    last = indices.shape[1] - 1
    upper, candidates = np.empty(last + 1), np.empty(lower.shape[1], np.int64)
    for row in range(len(lower)):
        for rank in range(last + 1):
            upper[rank] = (
                min(reduced_distances[row, rank] * scale, MAX_DISTANCE) if indices[row, rank] >= 0 else MAX_DISTANCE
            )
        n_candidates = 0
        for base in range(0, lower.shape[1], MASK_WIDTH):
            mask = compare_row(lower, row, base, upper[last])
            while mask:
                column, mask = base + count_trailing_zeros(mask), mask & (mask - 1)
                value = lower[row, column] + row_slack[row] + column_slack[column]
                candidates[n_candidates], n_candidates = column, n_candidates + 1
                for rank in range(last, 0, -1):  # an insertion without branches
                    upper[rank] = min(upper[rank], max(upper[rank - 1], value))
                upper[0] = min(upper[0], value)
        budget += 2 * (last + 1)
        for entry in range(n_candidates):
            column = candidates[entry]
            reduced = lower[row, column]
            if reduced <= upper[last]:
                if row_slack[row]:
                    reduced = compute_reduced_distance(queries, row, coordinates, start + column, kind)
                insert_neighbor(indices, reduced_distances, row, start + column, reduced, tie_ranks)
                budget -= 1
        if budget < 0:
            break
    return budget >= 0
