"""A k-d tree with 16 children per node, so that one SIMD step computes the distances to a whole node."""

from functools import partial
from typing import NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, Index, IntArray
from graphclust.runtime.jit import inline_kernel, kernel, nonallocating_kernel
from graphclust.runtime.parallel import run_tasks, split_range
from graphclust.runtime.simd import (
    VECTOR_WIDTH,
    compare_tile,
    compute_box_distances,
    compute_tile_distances,
    count_trailing_zeros,
    mask_equal_labels,
    pop_minimum,
)

MAX_DISTANCE = float(np.finfo(np.float64).max)  # above every reduced distance, below the inf that marks an empty lane
_MIXED_LABELS = -1

_POINTS_PER_TASK = 1 << 15  # these fit the cache, so one task sorts them completely
_SPLIT_SAMPLE_SIZE = 32  # points that choose the axis of a split
_MAX_DEPTH = 9  # levels of a tree on 2 ** 31 points, and one to spare


class KDTree(NamedTuple):
    """Nodes are numbered level by level: leaf i holds points ``16 i`` to ``16 i + 15``, and the root is last."""

    tiles: FloatArray  # (n_leaves, n_features, 16) coordinates; infinite past the last point
    boxes: FloatArray  # (n_inner, n_features, 32) the lower, then the upper bounds of each child
    first_child: IntArray  # (n_inner,) the other children follow it
    tie_ranks: IntArray  # (n_points,) int32; of two points at the same distance, the lower rank is the nearer
    is_manhattan: bool


def compute_tree_order(coordinates: FloatArray) -> IntArray:
    """Return a permutation of the rows of ``coordinates`` in which each aligned run of 16, 32, ... is a k-d tree cell.

    O(n_points log n_points).
    """
    order, keys = np.arange(len(coordinates), dtype=np.int32), np.empty(len(coordinates))

    def split_chunk(size: int, final_size: int, bounds: tuple[int, int]) -> None:
        _split_cells(coordinates, order[slice(*bounds)], keys[slice(*bounds)], size, final_size)

    size = 1 << (len(order) - 1).bit_length()
    while size > VECTOR_WIDTH:
        final_size = size // 2 if size > _POINTS_PER_TASK else VECTOR_WIDTH
        run_tasks(partial(split_chunk, size, final_size), split_range(len(order), size))
        size = final_size
    return order


def build_kd_tree(coordinates: FloatArray, tie_ranks: IntArray, is_manhattan: bool) -> KDTree:
    """Build the tree of ``coordinates`` (n_points, n_features) that are already in ``compute_tree_order``."""
    tiles = _to_tiles(coordinates, np.inf)
    low, high = _compute_bounding_boxes(tiles, 0, len(coordinates))
    boxes: list[FloatArray] = []
    first_child, start = [], 0
    while len(low) > 1 or not boxes:
        boxes.append(np.concatenate([_to_tiles(low, np.inf), _to_tiles(high, -np.inf)], axis=2))
        first_child.append(start + np.arange(0, len(low), VECTOR_WIDTH))
        start += len(low)
        low, high = _compute_bounding_boxes(boxes[-1], VECTOR_WIDTH, len(low))
    return KDTree(tiles, np.concatenate(boxes), np.concatenate(first_child), tie_ranks, is_manhattan)


@kernel
def _to_tiles(rows: FloatArray, padding: float) -> FloatArray:
    """Return ``rows`` (n_rows, n_features) as padded tiles (n_rows / 16, n_features, 16). Linear time."""
    tiles = np.empty((-(-len(rows) // VECTOR_WIDTH), rows.shape[1], VECTOR_WIDTH))
    for row in range(len(tiles) * VECTOR_WIDTH):
        for axis in range(rows.shape[1]):
            tiles[row // VECTOR_WIDTH, axis, row % VECTOR_WIDTH] = rows[row, axis] if row < len(rows) else padding
    return tiles


@kernel
def _compute_bounding_boxes(tiles: FloatArray, high_offset: int, n_entries: int) -> tuple[FloatArray, FloatArray]:
    """Return the two corners of each tile. The upper bounds start at the lane ``high_offset``. Linear time."""
    low, high = np.empty(tiles.shape[:2]), np.empty(tiles.shape[:2])
    for tile in range(len(tiles)):
        for axis in range(tiles.shape[1]):
            minimum, maximum = np.inf, -np.inf
            for lane in range(min(VECTOR_WIDTH, n_entries - tile * VECTOR_WIDTH)):
                minimum, maximum = (
                    min(minimum, tiles[tile, axis, lane]),
                    max(maximum, tiles[tile, axis, high_offset + lane]),
                )
            low[tile, axis], high[tile, axis] = minimum, maximum
    return low, high


@kernel
def _split_cells(coordinates: FloatArray, order: IntArray, keys: FloatArray, size: int, final_size: int) -> None:
    """Halve the runs of ``size`` in ``order`` at the median of an axis, down to runs of ``final_size``."""
    sums = np.empty((2, coordinates.shape[1]))
    while size > final_size:
        for start in range(0, len(order) - size // 2, size):
            stop = min(start + size, len(order))
            axis = _find_split_axis(coordinates, order, start, stop, sums)
            for index in range(start, stop):
                keys[index] = coordinates[order[index], axis]
            _select_median(keys, order, start, stop, start + size // 2)
        size //= 2


@inline_kernel
def _find_split_axis(coordinates: FloatArray, order: IntArray, start: int, stop: int, sums: FloatArray) -> int:
    """Return the axis with the largest variance in a sample of ``order[start:stop]``."""
    n_samples = min(_SPLIT_SAMPLE_SIZE, stop - start)
    for axis in range(coordinates.shape[1]):
        sums[0, axis] = sums[1, axis] = 0.0
    for draw in range(n_samples):
        point = order[
            start + (stop - start - 1) * (draw + 1) // _SPLIT_SAMPLE_SIZE
            if n_samples == _SPLIT_SAMPLE_SIZE
            else start + draw
        ]
        for axis in range(coordinates.shape[1]):
            offset = coordinates[point, axis] - coordinates[order[start], axis]
            sums[0, axis] += offset
            sums[1, axis] += offset * offset
    best_axis, maximum = 0, -np.inf
    for axis in range(coordinates.shape[1]):
        variance = n_samples * sums[1, axis] - sums[0, axis] * sums[0, axis]
        if variance > maximum:
            best_axis, maximum = axis, variance
    return best_axis


@inline_kernel
def _select_median(keys: FloatArray, order: IntArray, start: int, stop: int, middle: int) -> None:
    """Permute a run of both arrays so that no key before ``middle`` exceeds one after it. Linear expected time."""
    rng_state = 1
    while start < middle < stop:
        rng_state = (rng_state * 48271) & 0x7FFFFFFF  # fixed pivots would be quadratic on some regular inputs
        step = (stop - start) // 3
        first = start + (rng_state * max(step, 1) >> 31)
        a, b, c = keys[first], keys[first + step], keys[first + 2 * step]
        pivot = max(min(a, b), min(max(a, b), c))
        boundary = _partition_keys(keys, order, start, stop, pivot, False)
        if boundary == start:
            start = _partition_keys(keys, order, start, stop, pivot, True)
        elif boundary <= middle:
            start = boundary
        else:
            stop = boundary


@inline_kernel
def _partition_keys(keys: FloatArray, order: IntArray, start: int, stop: int, pivot: float, inclusive: bool) -> int:
    """Move the keys below ``pivot`` to the front of a run, without branches. Return the index after the last."""
    boundary = np.uint64(start)
    for index in range(np.uint64(start), np.uint64(stop)):
        key, point = keys[index], order[index]
        keys[index], order[index] = keys[boundary], order[boundary]
        keys[boundary], order[boundary] = key, point
        boundary += np.uint64(key <= pivot if inclusive else key < pivot)
    return int(np.int64(boundary))


@kernel
def label_tree_nodes(tree: KDTree, labels: IntArray) -> IntArray:
    """Return the label (n_tree_nodes, 16) that all points under each child share, or ``_MIXED_LABELS``. Linear time."""
    n_leaves, n_inner = len(tree.tiles), len(tree.boxes)
    node_labels = np.empty((n_leaves + n_inner, VECTOR_WIDTH), np.int32)
    for index in range(n_leaves * VECTOR_WIDTH):
        node_labels[index // VECTOR_WIDTH, index % VECTOR_WIDTH] = labels[min(index, len(labels) - 1)]
    for node in range(n_inner):
        end = tree.first_child[node + 1] if node + 1 < n_inner else n_leaves + node
        for lane in range(VECTOR_WIDTH):
            child = min(tree.first_child[node] + lane, end - 1)
            differences = 0
            for other in range(VECTOR_WIDTH):
                differences |= node_labels[child, other] ^ node_labels[child, 0]
            node_labels[n_leaves + node, lane] = _MIXED_LABELS if differences else node_labels[child, 0]
    return node_labels


@inline_kernel
def insert_neighbor(
    indices: IntArray, reduced_distances: FloatArray, row: int, point: int, reduced: float, tie_ranks: IntArray
) -> None:
    """Insert ``point`` into the sorted neighbor list ``row`` if it is nearer than the last entry. O(n_neighbors)."""
    rank = last = indices.shape[1] - 1
    if reduced < reduced_distances[row, last] or (
        reduced == reduced_distances[row, last] and tie_ranks[point] < tie_ranks[indices[row, last]]
    ):
        while rank and (
            reduced < reduced_distances[row, rank - 1]
            or (reduced == reduced_distances[row, rank - 1] and tie_ranks[point] < tie_ranks[indices[row, rank - 1]])
        ):
            indices[row, rank], reduced_distances[row, rank] = indices[row, rank - 1], reduced_distances[row, rank - 1]
            rank -= 1
        indices[row, rank], reduced_distances[row, rank] = point, reduced


@kernel
def query_tree(
    tree: KDTree,
    queries: FloatArray,
    n_neighbors: int,
    query_labels: IntArray,
    node_labels: IntArray,
    limits: FloatArray,
) -> tuple[IntArray, FloatArray, int]:
    """Return the nearest points (n_queries, n_neighbors), their reduced distances and the number of nodes visited.

    If ``query_labels`` (n_queries,) is not empty, ``n_neighbors`` is 1 and a query skips the points with its label,
    by ``node_labels`` from ``label_tree_nodes``. If ``limits`` (n_labels,) is not empty either, a query searches up to
    its label's limit and lowers that to its result. If it finds nothing, it returns the index -1 and a lower bound.
    Threads may share ``limits``: a stale value costs time only.
    """
    tiles, boxes, first_child, tie_ranks, is_manhattan = tree
    indices, reduced_distances = (
        np.full((len(queries), n_neighbors), -1, np.int32),
        np.full((len(queries), n_neighbors), MAX_DISTANCE),
    )
    lanes, path = np.empty((_MAX_DEPTH, VECTOR_WIDTH)), np.empty(_MAX_DEPTH, np.int64)
    n_leaves, has_labels, has_limits, n_visits = len(tiles), len(query_labels) > 0, len(limits) > 0, 0
    for row in range(len(queries)):
        bound, min_pruned = min(limits[query_labels[row]], MAX_DISTANCE) if has_limits else MAX_DISTANCE, MAX_DISTANCE
        node, depth = n_leaves + len(boxes) - 1, -1
        while node >= 0:
            n_visits += 1
            if node < n_leaves:
                reduced = compute_tile_distances(tiles, node, queries, row, is_manhattan, lanes, depth + 1, 0)
            else:
                reduced = compute_box_distances(boxes, node - n_leaves, queries, row, is_manhattan, lanes, depth + 1, 0)
            if reduced > bound:
                min_pruned = min(min_pruned, reduced)
            else:
                depth += 1
                path[depth] = node
                if has_labels:
                    mask_equal_labels(lanes, depth, node_labels, node, query_labels[row])
            node = -1
            while depth >= 0 and node < 0:
                lane, reduced = pop_minimum(lanes, depth)
                if reduced > bound:
                    min_pruned = min(min_pruned, reduced)
                    depth -= 1
                elif path[depth] >= n_leaves:
                    node = first_child[path[depth] - n_leaves] + lane
                else:
                    insert_neighbor(
                        indices, reduced_distances, row, path[depth] * VECTOR_WIDTH + lane, reduced, tie_ranks
                    )
                    bound = min(bound, reduced_distances[row, n_neighbors - 1])
        if has_labels and indices[row, 0] < 0:
            reduced_distances[row, 0] = min_pruned
        elif has_limits and bound < limits[query_labels[row]]:
            limits[query_labels[row]] = bound
    return indices, reduced_distances, n_visits


@inline_kernel
def create_workspace() -> tuple[FloatArray, IntArray]:
    """Allocate the buffers of ``query_radius``."""
    return np.empty((1, VECTOR_WIDTH)), np.empty(_MAX_DEPTH * VECTOR_WIDTH, np.int64)


@nonallocating_kernel
def query_radius(
    tree: KDTree,
    queries: FloatArray,
    row: int,
    bound: float,
    node_labels: IntArray,
    query_label: Index,
    workspace: tuple[FloatArray, IntArray],
    indices: IntArray,
    reduced_distances: FloatArray,
) -> int:
    """Write the points within the reduced distance ``bound`` of ``queries[row]`` to the outputs. Return their number.

    It skips ``query_label`` unless ``node_labels`` is empty, and stops when ``indices`` has no space for another leaf.
    """
    (tiles, boxes, first_child, _, is_manhattan), (lanes, stack) = tree, workspace
    n_leaves, stack_size, n_found = len(tiles), 1, 0
    stack[0] = n_leaves + len(boxes) - 1
    while stack_size and n_found + VECTOR_WIDTH < len(indices):
        stack_size -= 1
        node = stack[stack_size]
        if node < n_leaves:
            compute_tile_distances(tiles, node, queries, row, is_manhattan, lanes, 0, 0)
        else:
            compute_box_distances(boxes, node - n_leaves, queries, row, is_manhattan, lanes, 0, 0)
        if len(node_labels):
            mask_equal_labels(lanes, 0, node_labels, node, query_label)
        mask = compare_tile(lanes, 0, bound)
        while mask:
            lane, mask = count_trailing_zeros(mask), mask & (mask - 1)
            if node < n_leaves:
                indices[n_found], reduced_distances[n_found] = node * VECTOR_WIDTH + lane, lanes[0, lane]
                n_found += 1
            else:
                stack[stack_size] = first_child[node - n_leaves] + lane
                stack_size += 1
    return n_found
