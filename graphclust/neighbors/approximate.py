"""Approximate nearest neighbors for many points in high dimensions: an inverted file, then a round of NN-descent.

k-means divides the points into cells. Each point is compared with the cells whose centroids are nearest, and then with
its neighbors' neighbors. A comparison updates the lists of both points. The number of threads changes no result.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.grouping import LabelGroups, group_by_label
from graphclust.neighbors.all_pairs import NeighborLists, rerank_exactly
from graphclust.neighbors.candidate_lists import (
    CandidateLists,
    apply_updates,
    create_empty_lists,
    find_list_updates,
    update_from_cells,
    update_from_range,
)
from graphclust.neighbors.distances import PRECOMPUTED, MetricSpace
from graphclust.neighbors.exact import SearchIndex, estimate_pair_seconds
from graphclust.neighbors.inverted_index import (
    count_preceding_members,
    find_nearest_centroids,
    order_centroids,
    sample_indices,
    train_centroids,
)
from graphclust.neighbors.quantization import QuantizedPoints, quantize_space
from graphclust.runtime.parallel import iter_task_results, run_tasks, split_range

_MIN_EXACT_SECONDS = 1.0  # of estimated work on one core, below which exact search is kept
_MIN_SPEEDUP = 3  # and it is kept for a smaller speedup than this
_MAX_NEIGHBORS = 160  # longer lists cost more to keep sorted than the exact search does
_MIN_CANDIDATES, _MAX_CANDIDATES = 300, 1200  # cell members that a point is compared with
_CANDIDATES_PER_NEIGHBOR = 16  # and at least this many per entry of its list
_TARGET_RECALL = 0.92  # within those bounds, as many as give the sample this recall
_CELL_SIZE = 80  # smaller cells fit the neighborhoods better, but there are more centroids to rank
_MAX_CELL_SIZE = 1000  # further members, as of a region that k-means cannot split, are only queries
_N_PROBES = 16  # cells ranked for each point
_CENTROID_CANDIDATES = 300  # centroids compared to find the probes
_N_REFINED_NEIGHBORS = 16  # their own lists are searched, at a quadratic cost
_SAMPLE_SIZE = 192  # points with exact lists: half tune the number of candidates, half measure the recall
_MIN_QUANTIZATION_STEPS = 100  # that a distance must span for the codes to rank it
_MAX_UNRESOLVED_FRACTION = 0.05  # of the sample, whose neighbors may be nearer than that
_WORK_PER_TASK = 1 << 30  # pairs times dimensions: some tens of milliseconds
_PAIR_WORK = 200  # the fixed cost of a pair, in dimensions; it also bounds the updates of a task


class ApproximateNeighbors(NamedTuple):
    """Lists as from ``SearchIndex.query``, with exact reduced distances, and their recall on a sample."""

    indices: IntArray
    reduced_distances: FloatArray
    recall: float


def should_approximate(search_index: SearchIndex, n_neighbors: int) -> bool:
    """Return whether exact search is slow and the approximate one much faster. It depends on the data alone."""
    space = search_index.space
    if space.kind == PRECOMPUTED or space.is_sparse:
        return False
    if len(space) * search_index.query_seconds < _MIN_EXACT_SECONDS or n_neighbors > _MAX_NEIGHBORS:
        return False
    return search_index.query_seconds > _MIN_SPEEDUP * (
        8e-6 + (_MAX_CANDIDATES + 2 * _CENTROID_CANDIDATES) * estimate_pair_seconds(space)
    )


def find_approximate_neighbors(search_index: SearchIndex, n_neighbors: int) -> ApproximateNeighbors:
    """Return the approximate ``n_neighbors`` nearest unique points of each unique point, itself included."""
    space, sample = search_index.space, sample_indices(len(search_index.space), _SAMPLE_SIZE)
    quantized = quantize_space(space, quantize=True)
    truth = _find_true_neighbors(space, quantized, sample, n_neighbors)
    if (
        len(quantized.codes)
        and (truth.reduced_distances[:, -1] < (_MIN_QUANTIZATION_STEPS * quantized.step[sample]) ** 2).mean()
        > _MAX_UNRESOLVED_FRACTION
    ):
        quantized = quantize_space(space, quantize=False)
        truth = _find_true_neighbors(space, quantized, sample, n_neighbors)
    probes, order = _choose_probes(space, quantized, sample[::2], truth.indices[::2])
    indices = _search_cells(quantized, probes, order, n_neighbors).get_indices()
    reduced_distances = np.empty(indices.shape)
    if len(incomplete := np.flatnonzero(indices[:, -1] < 0)):
        indices[incomplete] = search_index.query(space.get_coordinates(incomplete), n_neighbors)[0]

    def rerank_chunk(bounds: tuple[int, int]) -> None:
        points = order[slice(*bounds)]
        indices[points], reduced_distances[points] = rerank_exactly(space, points, indices[points])

    run_tasks(rerank_chunk, split_range(len(order), _get_task_size(quantized, 16 * n_neighbors)), "Measuring neighbors")
    return ApproximateNeighbors(
        indices,
        reduced_distances,
        float((reduced_distances[sample[1::2], 1:] <= truth.reduced_distances[1::2, -1:]).mean()),
    )


def _get_task_size(quantized: QuantizedPoints, n_pairs: int) -> int:
    """Return how many steps of ``n_pairs`` comparisons make one task."""
    return 1 + _WORK_PER_TASK // (n_pairs * (quantized.n_features + _PAIR_WORK))


def _find_true_neighbors(
    space: MetricSpace, quantized: QuantizedPoints, sample: IntArray, n_neighbors: int
) -> NeighborLists:
    """Return the true lists of ``sample``: twice ``n_neighbors`` by quantized distance, reranked exactly."""

    def search_chunk(bounds: tuple[int, int]) -> FloatArray:
        lists = create_empty_lists(len(sample), 2 * n_neighbors)
        update_from_range(quantized, sample, bounds, lists)
        return lists.entries[:, : lists.length]

    parts = run_tasks(search_chunk, split_range(len(space), 4 * _get_task_size(quantized, len(sample))))
    candidates = CandidateLists(np.sort(np.hstack(parts)), 2 * n_neighbors)
    indices, reduced_distances = rerank_exactly(space, sample, candidates.get_indices())
    return NeighborLists(indices[:, :n_neighbors], reduced_distances[:, :n_neighbors])


def _choose_probes(
    space: MetricSpace, quantized: QuantizedPoints, sample: IntArray, truth: IntArray
) -> tuple[IntArray, IntArray]:
    """Return the cells that each point probes (its own first, padded with -1), and the points sorted by cell."""
    n_points, n_neighbors = len(space), truth.shape[1]
    # A point's own cell should fill its list well, or else every later pair is an update.
    centroids = order_centroids(
        quantized, train_centroids(quantized, space.coordinates, 1 + n_points // max(_CELL_SIZE, 3 * n_neighbors))
    )
    all_indices = np.arange(n_points, dtype=np.int32)
    probes = find_nearest_centroids(
        quantized, all_indices, centroids, _N_PROBES, _CENTROID_CANDIDATES, "Assigning points to cells"
    )
    cells = group_by_label(probes[:, 0], len(centroids))
    n_preceding, pairs = count_preceding_members(cells, probes), (sample[:, None], truth[:, 1:])
    # Two points are compared as soon as either probes the other's cell.
    n_until_compared = [np.where(probes[a] == probes[b, :1], n_preceding[a], n_points) for a, b in (pairs, pairs[::-1])]
    n_candidates = 1 + np.quantile(np.min(n_until_compared, axis=(0, 3)), _TARGET_RECALL)
    probes[
        n_preceding
        >= max(np.clip(n_candidates, _MIN_CANDIDATES, _MAX_CANDIDATES), _CANDIDATES_PER_NEIGHBOR * n_neighbors)
    ] = -1
    return probes, cells.members


def _search_cells(quantized: QuantizedPoints, probes: IntArray, order: IntArray, n_neighbors: int) -> CandidateLists:
    """Return lists by quantized distance, from each point's own cell, its other probes and its neighbors' lists."""
    n_points, n_cells = len(probes), int(probes.max()) + 1
    lists, all_indices = create_empty_lists(n_points, n_neighbors), np.arange(n_points, dtype=np.int32)
    all_cells = np.arange(n_cells, dtype=np.int32)
    cell_points, cells = group_by_label(probes[:, 0], n_cells), group_by_label(probes[:, 0], n_cells, _MAX_CELL_SIZE)
    search_own_cells = partial(update_from_cells, quantized, all_indices, cell_points, quantized, cells, lists=lists)
    run_tasks(search_own_cells, _split_cells(quantized, cell_points, cells, all_cells))

    def compare_cells(queries: LabelGroups, cells: LabelGroups, visited: IntArray, stage: str, portable: bool) -> None:
        compare = partial(find_list_updates, quantized, queries, cells, lists)
        for updates in iter_task_results(
            compare, _split_cells(quantized, queries, cells, visited), stage, portable=portable
        ):
            apply_updates(lists, updates)

    compare_cells(group_by_label(probes[:, 1:], n_cells), cells, all_cells, "Finding neighbors", portable=True)
    # Each list now acts as a cell, probed by the points that list its owner. It is not worth sending to dask.
    nearest = lists.get_indices()[:, 1 : 1 + _N_REFINED_NEIGHBORS]
    neighbor_cells = LabelGroups(nearest[nearest >= 0], np.append(0, (nearest >= 0).sum(axis=1).cumsum()))
    compare_cells(group_by_label(nearest, n_points), neighbor_cells, order, "Refining neighbors", portable=False)
    return lists


def _split_cells(
    quantized: QuantizedPoints, queries: LabelGroups, cells: LabelGroups, visited: IntArray
) -> list[IntArray]:
    """Split the ``visited`` cells into runs of about one task's work."""
    pairs = np.cumsum((queries.sizes * cells.sizes)[visited])
    return np.split(visited, 1 + np.flatnonzero(np.diff(pairs // _get_task_size(quantized, 1))))
