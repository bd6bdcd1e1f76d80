"""Lists of the nearest candidates by quantized distance, and the kernel that compares blocks of points to fill them.

An entry is one float64: a reduced distance whose low bits are replaced by the neighbor's index. A list keeps its
smallest entries, so the order of the updates changes nothing.
"""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.graph.grouping import LabelGroups
from graphclust.neighbors.distances import compute_reduced_distance
from graphclust.neighbors.quantization import CODES_PER_CACHE_LINE, QuantizedPoints, create_aligned_array
from graphclust.runtime.intrinsics import prefetch
from graphclust.runtime.jit import inline_kernel, kernel, nonallocating_kernel, vector_kernel
from graphclust.runtime.panels import (
    TILE_ROWS,
    compare_lanes,
    compute_panel_distances,
    contains_value,
    insert_value,
    pack_panel,
)
from graphclust.runtime.simd import VECTOR_WIDTH, compare_tile, count_trailing_zeros

_INDEX_MASK = (1 << 31) - 1  # which leaves the distance 21 bits of mantissa
_BOUND_FACTOR = 1 + 2.0**-20  # an entry times this exceeds every distance that is truncated to the same value
_MIN_DISTANCE = 1e-305  # entries are positive and normal, so that they are ordered by index where distances tie
_N_PANELS = 8  # per block of columns, which stays in the L2 cache
_BLOCK_COLUMNS = _N_PANELS * VECTOR_WIDTH
_BLOCK_ROWS = 256  # bounds the updates of one block
_INSERT_ROWS, _INSERT_BOTH, _COLLECT_BOTH = range(3)  # whose lists a pair goes to, and whether at once


class CandidateLists(NamedTuple):
    """Ascending entries (n_rows, 16 t), padded with infinity. Only the first ``length`` of a row are valid."""

    entries: FloatArray
    length: int

    def get_indices(self) -> IntArray:
        """Return the neighbors (n_rows, length), padded with -1."""
        entries = self.entries[:, : self.length]
        indices = entries.view(np.int64).astype(np.int32)
        indices &= _INDEX_MASK
        np.putmask(indices, entries == np.inf, -1)
        return indices

    def get_distance_floor(self) -> FloatArray:
        """Return a lower bound (n_rows,) on the quantized reduced distance of the points that each list rejected."""
        return self.entries[:, self.length - 1] / _BOUND_FACTOR


class ListUpdates(NamedTuple):
    """Entries for the lists of some points."""

    points: IntArray  # (n_updates,)
    entries: FloatArray  # (n_updates,)


class _Workspace(NamedTuple):
    panels: IntArray  # (n_panels, n_codes / 2, 32) int16, the codes of a block of columns
    terms: FloatArray  # (n_panels, 2, 16) their steps and squared norms
    bounds: FloatArray  # (n_panels, 16) the distances up to which their lists admit entries
    tile: FloatArray  # (4, 16) the distances from four rows to one panel


def create_empty_lists(n_rows: int, length: int) -> CandidateLists:
    """Return ``n_rows`` lists with room for ``length`` entries."""
    entries = create_aligned_array((n_rows, -(-length // VECTOR_WIDTH) * VECTOR_WIDTH), np.float64)
    entries.fill(np.inf)
    return CandidateLists(entries, length)


def update_from_cells(
    left: QuantizedPoints,
    points: IntArray,
    queries: LabelGroups,
    right: QuantizedPoints,
    cells: LabelGroups,
    visited: IntArray,
    lists: CandidateLists,
) -> None:
    """Update the lists of each visited cell's ``queries`` with its members. List i belongs to ``points[i]``.

    No list may be given a member twice.
    """
    _compare_cells(left, points, queries, right, cells, visited, lists, _INSERT_ROWS, _create_workspace(right))


def update_from_range(
    quantized: QuantizedPoints, points: IntArray, columns: tuple[int, int], lists: CandidateLists
) -> None:
    """Update list i, which belongs to ``points[i]``, with the points in the range ``columns``."""
    queries, cells = _create_single_cell(0, len(points)), _create_single_cell(*columns)
    update_from_cells(quantized, points, queries, quantized, cells, np.zeros(1, np.int32), lists)


def update_both_ranges(
    quantized: QuantizedPoints, rows: tuple[int, int], columns: tuple[int, int], lists: CandidateLists
) -> None:
    """Update the lists of two equal or disjoint ranges of points with each other's points."""
    queries, cells, visited = _create_single_cell(*rows), _create_single_cell(*columns), np.zeros(1, np.int32)
    mode, workspace = _INSERT_ROWS if rows == columns else _INSERT_BOTH, _create_workspace(quantized)
    _compare_cells(quantized, visited[:0], queries, quantized, cells, visited, lists, mode, workspace)


def find_list_updates(
    quantized: QuantizedPoints, queries: LabelGroups, cells: LabelGroups, lists: CandidateLists, visited: IntArray
) -> ListUpdates:
    """Return the entries that each visited cell's ``queries`` and members could add to each other's lists.

    Another thread may run ``apply_updates`` meanwhile: a stale list only admits more.
    """
    workspace = _create_workspace(quantized)
    return _compare_cells(quantized, visited[:0], queries, quantized, cells, visited, lists, _COLLECT_BOTH, workspace)


@nonallocating_kernel
def apply_updates(lists: CandidateLists, updates: ListUpdates) -> None:
    """Insert the updates into the lists that lack them. O(n_updates * length)."""
    entries, points = lists.entries, updates.points
    for update, entry in enumerate(updates.entries):
        prefetch(entries, points[min(update + 8, len(points) - 1)] * entries.shape[1])
        prefetch(entries, points[min(update + 8, len(points) - 1)] * entries.shape[1] + 8)
        if not contains_value(entries, points[update], entry):
            insert_value(entries, points[update], entry)


def _create_single_cell(start: int, stop: int) -> LabelGroups:
    return LabelGroups(np.arange(start, stop, dtype=np.int32), np.array([0, stop - start]))


def _create_workspace(points: QuantizedPoints) -> _Workspace:
    return _Workspace(
        create_aligned_array((_N_PANELS, points.codes.shape[1] // 2, 2 * VECTOR_WIDTH), np.int16),
        np.zeros((_N_PANELS, 2, VECTOR_WIDTH)),
        np.zeros((_N_PANELS, VECTOR_WIDTH)),
        np.zeros((TILE_ROWS, VECTOR_WIDTH)),
    )


@kernel
def _compare_cells(
    left: QuantizedPoints,
    points: IntArray,
    queries: LabelGroups,
    right: QuantizedPoints,
    cells: LabelGroups,
    visited: IntArray,
    lists: CandidateLists,
    mode: int,
    workspace: _Workspace,
) -> ListUpdates:
    """Compare the ``queries`` of each visited cell with its members, and return the updates that ``mode`` collects.

    List i belongs to ``points[i]``, or to point i if ``points`` is empty. O(n_features) per pair.
    """
    max_block_updates = 2 * _BLOCK_ROWS * _BLOCK_COLUMNS if mode == _COLLECT_BOTH else 0
    targets, entries, n_updates = np.empty(2 * max_block_updates, np.int32), np.empty(2 * max_block_updates), 0
    rows = np.empty(_BLOCK_ROWS + TILE_ROWS, np.int32)
    for cell in visited:
        for first in range(cells.indptr[cell], cells.indptr[cell + 1], _BLOCK_COLUMNS):
            columns = cells.members[first : min(first + _BLOCK_COLUMNS, cells.indptr[cell + 1])]
            for top in range(queries.indptr[cell], queries.indptr[cell + 1], _BLOCK_ROWS):
                list_rows = queries.members[top : min(top + _BLOCK_ROWS, queries.indptr[cell + 1])]
                for i in range(len(list_rows) + TILE_ROWS):
                    list_row = list_rows[min(i, len(list_rows) - 1)]
                    rows[i] = points[list_row] if len(points) else list_row
                if top == queries.indptr[cell]:
                    _prefetch_points(left, rows[:TILE_ROWS])
                    _load_columns(right, columns, lists, mode, workspace)
                if n_updates + max_block_updates > len(entries):
                    targets, entries = _double_capacity(targets), _double_capacity(entries)
                n_updates = _compare_block(
                    left, rows, list_rows, right, columns, lists, mode, workspace, targets, entries, n_updates
                )
    return ListUpdates(targets[:n_updates], entries[:n_updates])


@inline_kernel
def _double_capacity(values: Array) -> Array:
    doubled = np.empty(2 * len(values), values.dtype)
    for index in range(len(values)):
        doubled[index] = values[index]
    return doubled


@nonallocating_kernel
def _load_columns(
    points: QuantizedPoints, columns: IntArray, lists: CandidateLists, mode: int, workspace: _Workspace
) -> None:
    """Copy a block of ``columns`` into ``workspace``. Linear time."""
    panels, terms, bounds, _ = workspace
    _prefetch_points(points, columns[:VECTOR_WIDTH])
    for j, column in enumerate(columns):
        panel, lane = j // VECTOR_WIDTH, j % VECTOR_WIDTH
        bounds[panel, lane] = -np.inf if mode == _INSERT_ROWS else _get_bound(lists, column)
        if len(points.codes):
            terms[panel, 0, lane], terms[panel, 1, lane] = points.step[column], points.squared_norm[column]
    for start in range(0, len(columns) if len(points.codes) else 0, VECTOR_WIDTH):
        pack_panel(points.codes, columns, start, panels, start // VECTOR_WIDTH)


@nonallocating_kernel
def _compare_block(
    left: QuantizedPoints,
    rows: IntArray,
    list_rows: IntArray,
    right: QuantizedPoints,
    columns: IntArray,
    lists: CandidateLists,
    mode: int,
    workspace: _Workspace,
    targets: IntArray,
    entries: FloatArray,
    n_updates: int,
) -> int:
    """Compare the padded ``rows`` with the loaded ``columns``. Return the new number of ``targets`` and ``entries``."""
    (panels, terms, bounds, tile), n_panels = workspace, (len(columns) + VECTOR_WIDTH - 1) // VECTOR_WIDTH
    rows_per_panel = (TILE_ROWS + n_panels - 1) // n_panels
    for top in range(0, len(list_rows), TILE_ROWS):
        tile_rows, n_rows = (
            (rows[top], rows[top + 1], rows[top + 2], rows[top + 3]),
            min(TILE_ROWS, len(list_rows) - top),
        )
        for list_row in list_rows[top + TILE_ROWS : top + 2 * TILE_ROWS]:
            prefetch(lists.entries, list_row * lists.entries.shape[1])
            prefetch(lists.entries, list_row * lists.entries.shape[1] + lists.length - 1)
        for panel in range(n_panels):
            start = panel * VECTOR_WIDTH
            n_lanes = min(VECTOR_WIDTH, len(columns) - start)
            if len(left.codes):
                first = top + TILE_ROWS + panel * rows_per_panel  # the next tile's loads are spread over the panels
                _prefetch_points(left, rows[first : min(first + rows_per_panel, top + 2 * TILE_ROWS, len(list_rows))])
                compute_panel_distances(left.codes, left.step, left.squared_norm, tile_rows, panels, terms, panel, tile)
            else:
                for i in range(n_rows):
                    for lane in range(n_lanes):
                        tile[i, lane] = _compute_unquantized_distance(
                            left.coordinates, rows[top + i], right.coordinates, columns[start + lane], left.kind
                        )
            row_mask = column_mask = valid_mask = 0
            for i in range(TILE_ROWS):
                bound = _get_bound(lists, list_rows[top + min(i, n_rows - 1)])
                row_mask |= compare_tile(tile, i, bound) << i * VECTOR_WIDTH
                column_mask |= compare_lanes(tile, i, bounds, panel) << i * VECTOR_WIDTH
                valid_mask |= ((1 << n_lanes) - 1 if i < n_rows else 0) << i * VECTOR_WIDTH
            for is_column in range(2):
                mask = valid_mask & (column_mask if is_column else row_mask)
                while mask:
                    bit, mask = count_trailing_zeros(mask), mask & (mask - 1)
                    i, lane = bit // VECTOR_WIDTH, bit % VECTOR_WIDTH
                    row, column = list_rows[top + i], columns[start + lane]
                    target, neighbor = (column, row) if is_column else (row, column)
                    bits = np.float64(max(tile[i, lane], _MIN_DISTANCE)).view(np.int64)
                    entry = np.int64(bits & ~_INDEX_MASK | neighbor).view(np.float64)
                    if mode == _COLLECT_BOTH:
                        targets[n_updates], entries[n_updates] = target, entry
                        n_updates += not contains_value(lists.entries, target, entry)
                    else:
                        insert_value(lists.entries, target, entry)
                        if is_column:
                            bounds[panel, lane] = _get_bound(lists, column)
    return n_updates


@inline_kernel
def _get_bound(lists: CandidateLists, row: int) -> float:
    return lists.entries[np.uint32(row), np.uint32(lists.length - 1)] * _BOUND_FACTOR


@nonallocating_kernel
def _prefetch_points(points: QuantizedPoints, rows: IntArray) -> None:
    for row in rows:
        for axis in range(0, points.codes.shape[1], CODES_PER_CACHE_LINE):
            prefetch(points.codes, row * points.codes.shape[1] + axis)
        prefetch(points.step, row)
        prefetch(points.squared_norm, row)


@vector_kernel
def _compute_unquantized_distance(left: FloatArray, row: int, right: FloatArray, column: int, kind: int) -> float:
    return compute_reduced_distance(left, row, right, column, kind)
