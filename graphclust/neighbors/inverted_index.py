"""The k-means cells of the approximate search. A hierarchy of centroids keeps the cost per point nearly constant."""

from functools import partial
from typing import NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.grouping import LabelGroups, group_by_label
from graphclust.neighbors.candidate_lists import create_empty_lists, update_from_cells
from graphclust.neighbors.quantization import QuantizedPoints
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import run_tasks, split_range

_TRAINING_POINTS_PER_CELL = 32  # more would take time that is better spent on the search
_TRAINING_ROUNDS = 3
_TRAINING_CANDIDATES = 64  # centroids per training point: a near miss does no harm
_GROUP_SIZE = 30  # a large set of centroids is itself clustered into groups of this size
_BRANCHING_FACTOR = 8  # of the hierarchy that orders the centroids
_POINTS_PER_TASK = 2048  # enough that many of them share each group of centroids


class _Routes(NamedTuple):
    """Groups of centroids, and those that each point is compared with."""

    groups: LabelGroups
    probes: IntArray  # (n_points, n_probes) nearest first, padded with -1
    order: IntArray  # (n_points,) the points sorted by their nearest group, so that a task visits few groups


def sample_indices(n_points: int, n_samples: int) -> IntArray:
    """Return up to ``n_samples`` distinct random indices below ``n_points``, the same on every call."""
    return np.random.default_rng(0).choice(n_points, min(n_samples, n_points), replace=False).astype(np.int32)


def train_centroids(quantized: QuantizedPoints, coordinates: FloatArray, n_centroids: int) -> FloatArray:
    """Return ``n_centroids`` centroids, from a few rounds of k-means on a sample."""
    training = sample_indices(len(coordinates), n_centroids * _TRAINING_POINTS_PER_CELL)
    centroids = coordinates[training[:n_centroids]]
    routes = _find_routes(quantized, training, centroids, _TRAINING_CANDIDATES)  # a centroid stays in its group
    for _ in range(_TRAINING_ROUNDS):
        cells = group_by_label(_rank_centroids(quantized, training, centroids, routes, 1), n_centroids)
        update = partial(_update_centroids, centroids, coordinates, LabelGroups(training[cells.members], cells.indptr))
        run_tasks(update, split_range(n_centroids, _POINTS_PER_TASK // _TRAINING_POINTS_PER_CELL))
    return centroids


def order_centroids(quantized: QuantizedPoints, centroids: FloatArray) -> FloatArray:
    """Return the centroids with near ones adjacent, so that successive cells find their points in the cache."""
    if len(centroids) <= _BRANCHING_FACTOR:
        return centroids
    targets, all_indices = quantized.quantize_like(centroids), np.arange(len(centroids), dtype=np.int32)
    coarse_centroids = order_centroids(
        quantized, train_centroids(targets, centroids, 1 + len(centroids) // _BRANCHING_FACTOR)
    )
    return centroids[
        group_by_label(
            find_nearest_centroids(targets, all_indices, coarse_centroids, 1, _TRAINING_CANDIDATES),
            len(coarse_centroids),
        ).members
    ]


def find_nearest_centroids(
    quantized: QuantizedPoints,
    points: IntArray,
    centroids: FloatArray,
    n_nearest: int,
    n_candidates: int,
    stage: str = "",
) -> IntArray:
    """Return the nearest (n_points, n_nearest) of about ``n_candidates`` centroids for each point, padded with -1."""
    routes = _find_routes(quantized, points, centroids, n_candidates)
    return _rank_centroids(quantized, points, centroids, routes, n_nearest, stage)


def count_preceding_members(cells: LabelGroups, probes: IntArray) -> IntArray:
    """Return, for each cell in ``probes`` (n_points, n_probes), the total size of the cells before it in its row."""
    sizes = cells.sizes.astype(np.int32)[probes]
    return np.cumsum(sizes, axis=1, dtype=np.int32) - sizes


def _find_routes(quantized: QuantizedPoints, points: IntArray, centroids: FloatArray, n_candidates: int) -> _Routes:
    """Return the groups that hold about ``n_candidates`` of the nearest centroids of each point."""
    all_indices = np.arange(len(centroids), dtype=np.int32)
    if len(centroids) <= 2 * n_candidates:
        probes = np.zeros((len(points), 1), np.int32)
        return _Routes(group_by_label(np.zeros_like(all_indices), 1), probes, np.argsort(points))
    targets = quantized.quantize_like(centroids)
    coarse_centroids = train_centroids(targets, centroids, len(centroids) // _GROUP_SIZE)
    used, group = np.unique(
        find_nearest_centroids(targets, all_indices, coarse_centroids, 1, n_candidates)[:, 0], return_inverse=True
    )
    groups, n_probes = group_by_label(group, len(used)), 1 + n_candidates // _GROUP_SIZE
    probes = find_nearest_centroids(quantized, points, coarse_centroids[used], n_probes, n_candidates)
    probes[count_preceding_members(groups, probes) >= n_candidates] = -1
    return _Routes(groups, probes, group_by_label(probes[:, 0], len(used)).members)


def _rank_centroids(
    quantized: QuantizedPoints,
    points: IntArray,
    centroids: FloatArray,
    routes: _Routes,
    n_nearest: int,
    stage: str = "",
) -> IntArray:
    """Return the ``n_nearest`` centroids of each point among the groups that it probes."""
    targets, visited = quantized.quantize_like(centroids), np.arange(len(routes.groups.sizes), dtype=np.int32)
    nearest = np.empty((len(points), n_nearest), np.int32)

    def rank_chunk(bounds: tuple[int, int]) -> None:
        rows = routes.order[slice(*bounds)]
        lists, probes = create_empty_lists(len(rows), n_nearest), routes.probes[rows]
        # The nearest group comes first: it fills the lists with centroids that later ones seldom displace.
        for columns in (probes[:, :1], probes[:, 1:]):
            queries = group_by_label(columns, len(visited))
            update_from_cells(quantized, points[rows], queries, targets, routes.groups, visited, lists)
        nearest[rows] = lists.get_indices()

    run_tasks(rank_chunk, split_range(len(points), _POINTS_PER_TASK), stage)
    return nearest


@kernel
def _update_centroids(
    centroids: FloatArray, coordinates: FloatArray, cells: LabelGroups, bounds: tuple[int, int]
) -> None:
    """Move each centroid in the range ``bounds`` to the mean of the points in its cell, if any. Linear time."""
    for cell in range(bounds[0], bounds[1]):
        for count, point in enumerate(cells.members[cells.indptr[cell] : cells.indptr[cell + 1]]):
            centroid, values, fraction = centroids[cell], coordinates[point], 1 / (count + 1)
            for axis in range(len(values)):
                centroid[axis] += (values[axis] - centroid[axis]) * fraction
