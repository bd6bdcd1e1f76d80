"""Sums and minima of pairwise distances, computed in tiles of bounded memory."""

import numpy as np

from graphclust.core.errors import LimitError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.neighbors.diameter import compute_diameter
from graphclust.neighbors.distances import PRECOMPUTED, SQUARED, MetricSpace
from graphclust.runtime import progress
from graphclust.runtime.parallel import run_tasks, split_into_slices, split_range

MAX_WITHIN_GROUP_PAIRS = 50_000_000_000  # over all groups, for few features: minutes on two cores
_MAX_BOUND_WORK = 10_000_000_000  # pairs, for few features: about 140,000 items, in seconds
_TILE_ROWS, _TILE_COLUMNS = 128, 1024  # a tile fits in the CPU cache
_MAX_PRODUCT_ROWS = 128  # per task, so that few products below the diagonal are computed
_TASK_WORK = 1 << 24
_MAX_SMALL_GROUP_SIZE = 24  # up to this size, enumerating the pairs is faster than a tile
_MIN_PROBES, _PROBE_WORK = 32, 30_000_000  # items whose neighborhoods bound the dispersion; more if cheap

Segments = tuple[IntArray, IntArray]  # item indices, and the indptr of their segments


def estimate_pair_work(space: MetricSpace) -> float:
    """Return the work of one distance, which is about 1 for few features."""
    return 1.0 if space.kind == PRECOMPUTED else (10 + space.n_features) / 16


def require_pair_limit(space: MetricSpace, size_ratios: IntArray) -> None:
    """Raise ``LimitError`` if the groups are so large that scoring them would take many minutes."""
    n_pairs = ((size_ratios * (len(space) / size_ratios.sum())) ** 2).sum() / 2
    if n_pairs > (max_pairs := MAX_WITHIN_GROUP_PAIRS / estimate_pair_work(space)):
        raise LimitError(
            f"The groups contain {n_pairs:,.0f} pairs, and the limit for this number of columns is {max_pairs:,.0f}. "
            "Use more groups, or the kplus or variance objective, which have no such limit."
        )


def compute_inner_products(first: FloatArray, second: FloatArray) -> FloatArray:
    """Return ``first @ second.T``, in single-threaded chunks so that the thread count changes no rounding."""
    out = np.empty((len(first), len(second)))
    chunks = split_into_slices(len(first), min(1 + 16 * _TASK_WORK // second.size, _MAX_PRODUCT_ROWS))

    def multiply_rows(rows: slice) -> None:
        if first is second:  # the upper triangle is half the work
            np.matmul(first[rows], second[rows.start :].T, out=out[rows, rows.start :])
            out[rows.stop :, rows] = out[rows, rows.stop :].T
        else:
            np.matmul(first[rows], second.T, out=out[rows])

    run_tasks(multiply_rows, chunks)
    return out


def sum_segment_distances(space: MetricSpace, rows: Segments, columns: Segments) -> FloatArray:
    """Return the sum of distances between each non-empty segment of ``rows`` and each one of ``columns``."""
    row_segments, column_segments = (
        np.repeat(np.arange(len(indptr) - 1), np.diff(indptr)) for _, indptr in (rows, columns)
    )
    out = np.zeros((row_segments[-1] + 1, column_segments[-1] + 1))

    def sum_rows(bounds: tuple[int, int]) -> tuple[int, FloatArray]:
        part, segments = slice(*bounds), row_segments[slice(*bounds)]
        sums = np.zeros((len(segments), out.shape[1]))
        for start, stop in split_range(len(column_segments), _TILE_COLUMNS):
            tile = _sum_segments(
                space.compute_distance_block(rows[0][part], columns[0][start:stop]), column_segments[start:stop], axis=1
            )
            sums[:, column_segments[start] : column_segments[stop - 1] + 1] += tile
        return segments[0], _sum_segments(sums, segments, axis=0)

    n_rows = int(np.clip(_TASK_WORK / (len(column_segments) * estimate_pair_work(space)), 16, _TILE_ROWS))
    for first, sums in run_tasks(sum_rows, split_range(len(row_segments), n_rows)):
        out[first : first + len(sums)] += sums
    return out


def _sum_segments(values: FloatArray, segments: IntArray, axis: int) -> FloatArray:
    if segments[-1] - segments[0] + 1 == len(segments):
        return values
    return np.add.reduceat(values, np.flatnonzero(np.diff(segments, prepend=-1)), axis=axis)


def sum_within_groups(space: MetricSpace, labels: IntArray, n_groups: int) -> FloatArray:
    """Return the sum (n_groups,) of the distances of each group's unordered pairs."""
    return _reduce_within_groups(space, labels, np.add, np.zeros(n_groups), 0.0)


def find_within_group_minima(space: MetricSpace, labels: IntArray, n_groups: int) -> FloatArray:
    """Return the minimum distance (n_groups,) in each group, which is infinite for a singleton."""
    return _reduce_within_groups(space, labels, np.minimum, np.full(n_groups, np.inf), np.inf)


def _reduce_within_groups(
    space: MetricSpace, labels: IntArray, reduction: np.ufunc, out: FloatArray, identity: float
) -> FloatArray:
    order, sizes = np.argsort(labels, kind="stable"), np.bincount(labels)
    small = order[sizes[labels[order]] <= _MAX_SMALL_GROUP_SIZE]
    for shift in range(1, sizes[sizes <= _MAX_SMALL_GROUP_SIZE].max(initial=0)):
        is_same_group = np.flatnonzero(labels[small[shift:]] == labels[small[:-shift]])
        reduction.at(
            out,
            labels[small[is_same_group]],
            space.compute_pair_distances(small[is_same_group], small[is_same_group + shift]),
        )

    def reduce_strip(task: tuple[int, int, int]) -> float:
        start, stop, end = task
        rows = order[start:stop]
        total = reduction.reduce(
            space.compute_distance_block(rows, rows)[~np.tri(len(rows), dtype=bool)], initial=identity
        )
        for first in range(stop, end, _TILE_COLUMNS):
            total = reduction(
                total,
                reduction.reduce(
                    space.compute_distance_block(rows, order[first : min(first + _TILE_COLUMNS, end)]), None
                ),
            )
        return total

    ends = sizes.cumsum()
    large = zip(
        (ends - sizes)[sizes > _MAX_SMALL_GROUP_SIZE].tolist(),
        ends[sizes > _MAX_SMALL_GROUP_SIZE].tolist(),
        strict=True,
    )
    tasks = [
        (start, min(start + _TILE_ROWS, end), end) for first, end in large for start in range(first, end, _TILE_ROWS)
    ]
    totals = run_tasks(reduce_strip, tasks, "Measuring distances" if (sizes**2).sum() > 10 * _TASK_WORK else "")
    reduction.at(out, labels[order[[task[0] for task in tasks]]], totals)
    return out


def compute_diversity_bound(space: MetricSpace, sizes: IntArray) -> float | None:
    """Return an upper bound on the sum over groups of distance sum / size, or None if it is too slow.

    The built-in metrics are of negative type, so, as with variance, one group of all items maximizes the sum. For a
    precomputed matrix, the bound pairs each item with its farthest items.
    """
    n_items = len(space)
    if space.kind == PRECOMPUTED:
        unique_sizes = np.unique(sizes)

        def bound_rows(bounds: tuple[int, int]) -> float:
            farthest = np.sort(space.compute_distance_block(slice(*bounds), slice(None)), axis=1)[:, ::-1]
            return ((farthest.cumsum(axis=1) - farthest)[:, unique_sizes - 1] / unique_sizes).max(axis=1).sum() / 2

        return sum(run_tasks(bound_rows, split_range(n_items, _TILE_ROWS)))
    if n_items * n_items / 2 * estimate_pair_work(space) > _MAX_BOUND_WORK:
        return None
    return sum_within_groups(space, np.zeros(n_items, np.int64), 1)[0] / n_items


def compute_dispersion_bound(space: MetricSpace, n_groups: int) -> float:
    """Return the smallest diameter found of ``n_groups + 1`` items, two of which must share a group."""
    n_items = len(space)
    if n_groups >= n_items:
        return np.inf
    probes = np.unique(
        np.linspace(0, n_items - 1, max(_MIN_PROBES, int(_PROBE_WORK / n_items / estimate_pair_work(space)))).astype(
            int
        )
    )

    def compute_distances(probe: int) -> FloatArray:
        return space.compute_distance_block(slice(probe, probe + 1), slice(None))[0]

    radii = run_tasks(lambda probe: np.partition(compute_distances(probe), n_groups)[n_groups], probes.tolist())
    tightest = probes[np.argsort(radii, kind="stable")[: 1 + min(_MIN_PROBES, _TASK_WORK // n_groups**2)]]
    neighborhoods = [np.argsort(compute_distances(probe), kind="stable")[: n_groups + 1] for probe in tightest]
    return min(compute_diameter(space, neighborhood) for neighborhood in neighborhoods)


def find_close_pairs(space: MetricSpace, order: IntArray, radius: float, max_pairs: int) -> tuple[IntArray, FloatArray]:
    """Return the pairs (n_pairs, 2) closer than ``radius`` and their distances, in ascending order.

    The radius shrinks until there are at most ``max_pairs``. ``order`` is a locality order, so that tiles with distant
    bounding boxes are skipped.
    """
    tile_starts = np.arange(0, len(space), _TILE_ROWS)
    coordinates = np.zeros((len(space), 1)) if space.kind == PRECOMPUTED else space.get_coordinates(order)
    low, high = np.minimum.reduceat(coordinates, tile_starts), np.maximum.reduceat(coordinates, tile_starts)
    chunks: list[tuple[IntArray, FloatArray]] = []
    n_pairs = 0
    for tile, start in enumerate(tile_starts):
        progress.report_progress("Finding close pairs", tile, len(tile_starts))
        box_gaps = np.maximum(low[tile:] - high[tile], low[tile] - high[tile:]).clip(min=0)
        box_distances = space.to_distances((box_gaps**2 if space.kind == SQUARED else box_gaps).sum(axis=1))
        candidates = (tile_starts[tile:][box_distances * (1 - 1e-9) < radius, None] + np.arange(_TILE_ROWS)).ravel()
        candidates = candidates[candidates < len(space)]
        for first, stop in split_range(len(candidates), _TILE_COLUMNS):
            distance = space.compute_distance_block(order[start : start + _TILE_ROWS], order[candidates[first:stop]])
            row, column = np.divmod(np.flatnonzero(distance < radius), stop - first)
            row, column = (index[start + row < candidates[first + column]] for index in (row, column))
            chunks.append((order[np.column_stack([start + row, candidates[first + column]])], distance[row, column]))
            if (n_pairs := n_pairs + len(row)) > 2 * max_pairs:
                radius, chunks = _keep_closest(chunks, max_pairs)
                n_pairs = len(chunks[0][1])
    pairs, distance = _keep_closest(chunks, max_pairs)[1][0]
    rank = np.argsort(distance, kind="stable")
    return pairs[rank], distance[rank]


def _keep_closest(
    chunks: list[tuple[IntArray, FloatArray]], max_pairs: int
) -> tuple[float, list[tuple[IntArray, FloatArray]]]:
    pairs = np.concatenate([np.empty((0, 2), np.int32), *(part[0] for part in chunks)])
    distance = np.concatenate([np.empty(0), *(part[1] for part in chunks)])
    radius = np.partition(distance, max_pairs)[max_pairs] if len(distance) > max_pairs else np.inf
    return radius, [(pairs[distance < radius], distance[distance < radius])]
