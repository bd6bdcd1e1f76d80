"""Brute-force neighbors of the indexed points themselves. By symmetry, each pair is computed once and not twice."""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.neighbors.candidate_lists import (
    CandidateLists,
    create_empty_lists,
    update_both_ranges,
    update_from_range,
)
from graphclust.neighbors.distances import MetricSpace
from graphclust.neighbors.quantization import QuantizedPoints, compute_distance_floor, quantize_space
from graphclust.runtime import progress
from graphclust.runtime.jit import nonallocating_kernel
from graphclust.runtime.parallel import get_thread_count, run_tasks, split_into_slices, split_range
from graphclust.runtime.simd import VECTOR_WIDTH

N_EXTRA_CANDIDATES = 3  # per point, so that quantization errors rarely leave a list unverified
_RETRY_FACTOR = 3  # an unverified list is searched again at this many times its length
_MAX_RETRY_FRACTION = 0.25  # with more lists unverified, the codes are too coarse for a retry to pay
_MAX_TILE_SIZE = 2048  # points per side: a task of some tens of milliseconds
_RETRIES_PER_TASK = 128


class NeighborLists(NamedTuple):
    """Neighbor lists (n_rows, n_neighbors), sorted by exact reduced distance and then by index."""

    indices: IntArray
    reduced_distances: FloatArray


def query_all_pairs(space: MetricSpace, n_neighbors: int) -> tuple[IntArray, FloatArray, IntArray]:
    """Find the nearest points of each point, itself included, among candidates from the quantized points.

    Parameters
    ----------
    space : MetricSpace
        At least ``n_neighbors + N_EXTRA_CANDIDATES`` dense points, with a squared reduced distance.
    n_neighbors : int

    Returns
    -------
    indices, reduced_distances : ndarray of shape (n_points, n_neighbors)
        As from ``query_brute_force``, except in the unverified rows.
    unverified : ndarray of shape (n_unverified,)
        The rows in which a point outside the candidates might be as near as the last neighbor.
    """
    n_points, quantized = len(space), quantize_space(space, quantize=True)
    candidates = create_empty_lists(n_points, n_neighbors + N_EXTRA_CANDIDATES)
    _compare_all_pairs(quantized, candidates)
    indices, reduced_distances = np.empty((n_points, n_neighbors), np.int32), np.empty((n_points, n_neighbors))

    def store_lists(points: IntArray, lists: CandidateLists) -> IntArray:
        """Store the nearest of the candidates of ``points``, and return the unverified points."""
        found = rerank_exactly(space, points, lists.get_indices())
        indices[points], reduced_distances[points] = (part[:, :n_neighbors] for part in found)
        floor = compute_distance_floor(quantized, points, lists.get_distance_floor())
        return points[~(reduced_distances[points, -1] < floor)]

    def retry_lists(chunk: slice) -> IntArray:
        lists = create_empty_lists(len(unverified[chunk]), min(_RETRY_FACTOR * candidates.length, n_points))
        update_from_range(quantized, unverified[chunk], (0, n_points), lists)
        return store_lists(unverified[chunk], lists)

    unverified = store_lists(np.arange(n_points, dtype=np.int32), candidates)
    if 0 < len(unverified) <= _MAX_RETRY_FRACTION * n_points:
        unverified = np.concatenate(run_tasks(retry_lists, split_into_slices(len(unverified), _RETRIES_PER_TASK)))
    return indices, reduced_distances, unverified


def rerank_exactly(space: MetricSpace, points: IntArray, indices: IntArray) -> NeighborLists:
    """Return the neighbor lists ``indices`` of ``points`` with exact reduced distances. They are sorted in place."""
    pairs = np.repeat(points, indices.shape[1]), indices.ravel()
    reduced_distances = space.compute_reduced_pair_distances(*pairs).reshape(indices.shape)
    _sort_lists(indices, reduced_distances)
    return NeighborLists(indices, reduced_distances)


def _compare_all_pairs(quantized: QuantizedPoints, lists: CandidateLists) -> None:
    """Compare each pair of tiles once. As in a round-robin tournament, no two tasks of a round share a tile."""
    n_points, n_players = len(lists.entries), 2 * get_thread_count()
    n_tiles = n_players * -(-n_points // (n_players * _MAX_TILE_SIZE))  # so that every round fills every thread
    tiles = split_range(n_points, VECTOR_WIDTH * -(-n_points // (n_tiles * VECTOR_WIDTH)))
    last = n_tiles - 1
    for round_index in range(n_tiles):
        if round_index == 0:
            pairs = [(i, i) for i in range(n_tiles)]
        else:
            pairs = [((round_index + i) % last, (round_index - i) % last if i else last) for i in range(n_tiles // 2)]
        tasks = [(tiles[i], tiles[j]) for i, j in pairs if max(i, j) < len(tiles)]
        run_tasks(lambda task: update_both_ranges(quantized, task[0], task[1], lists), tasks)
        progress.report_progress("Finding neighbors", round_index + 1, n_tiles)


@nonallocating_kernel
def _sort_lists(indices: IntArray, reduced_distances: FloatArray) -> None:
    """Sort each row by (distance, index), by insertion. Linear time for nearly sorted rows."""
    for row in range(len(indices)):
        for rank in range(1, indices.shape[1]):
            reduced, neighbor = reduced_distances[row, rank], indices[row, rank]
            while rank and (
                reduced < reduced_distances[row, rank - 1]
                or (reduced == reduced_distances[row, rank - 1] and neighbor < indices[row, rank - 1])
            ):
                indices[row, rank], reduced_distances[row, rank] = (
                    indices[row, rank - 1],
                    reduced_distances[row, rank - 1],
                )
                rank -= 1
            indices[row, rank], reduced_distances[row, rank] = neighbor, reduced
