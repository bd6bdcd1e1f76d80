"""Solve small linear assignment problems, with an inner loop that compiles to vector instructions.

The costs are rounded to 50-bit integers, whose minimum vectorizes, and shifted so that their low bits can carry an
index: one minimum then gives both a distance and where it came from.
"""

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.runtime.jit import nonallocating_kernel

MAX_GROUPS_PER_ASSIGNMENT = 24  # the cost is quadratic in this, and the gain grows little faster
SCRATCH_SHAPE = (MAX_GROUPS_PER_ASSIGNMENT + 6, MAX_GROUPS_PER_ASSIGNMENT)  # the integer costs, then six vectors

_INDEX_BITS = 5
_INDEX_MASK = (1 << _INDEX_BITS) - 1
_MAX_INTEGER_COST = 2.0**50  # leaves room for the index and for the sums along a path
_MIN_COST_RANGE = 1e-290  # keeps the factor from costs to integers finite
_INFINITY = (1 << 62) - 1


@nonallocating_kernel
def solve_assignment(cost: FloatArray, size: int, matched_row: IntArray, scratch: IntArray) -> None:
    """Fill ``matched_row`` with each column's row in a minimum-cost matching of ``cost[:size, :size]``.

    The search starts from the identity, and augments only the rows with a negative reduced cost. ``scratch`` has
    ``SCRATCH_SHAPE``. O(size^3).
    """
    row_duals, column_duals, matched_column = scratch[-1], scratch[-2], scratch[-3]
    distances, visited_masks, unmatched = scratch[-4], scratch[-5], scratch[-6]
    cost_range, n_unmatched = _MIN_COST_RANGE, 0
    for i in range(size):
        for j in range(size):
            cost_range = max(cost_range, abs(cost[i, j] - cost[j, j]))
    factor = _MAX_INTEGER_COST / cost_range
    for i in range(size):
        min_cost = 0
        for j in range(size):
            scratch[i, j] = np.int64((cost[i, j] - cost[j, j]) * factor) << _INDEX_BITS
            min_cost = min(min_cost, scratch[i, j])
        row_duals[i], column_duals[i] = min_cost, 0
        matched_row[i], matched_column[i], unmatched[n_unmatched] = -1 if min_cost < 0 else i, i, i
        n_unmatched += min_cost < 0
    for source_row in unmatched[:n_unmatched]:
        for j in range(MAX_GROUPS_PER_ASSIGNMENT):
            distances[j], visited_masks[j] = _INFINITY, 0 if j < size else _INFINITY
        row, column, length = source_row, 0, 0
        while row >= 0:  # Dijkstra's algorithm. A distance carries the row that precedes its column.
            offset, row_costs, nearest = length - row_duals[row] + row, scratch[row], _INFINITY
            for j in range(MAX_GROUPS_PER_ASSIGNMENT):
                distance = min(distances[j], (offset + row_costs[j] - column_duals[j]) & _INFINITY | visited_masks[j])
                distances[j] = distance
                nearest = min(nearest, distance & ~_INDEX_MASK | j | visited_masks[j])
            column, length = nearest & _INDEX_MASK, nearest & ~_INDEX_MASK
            visited_masks[column], row = _INFINITY, matched_row[column]
        row_duals[source_row] += length
        for j in range(size):
            if visited_masks[j] and j != column:
                row_duals[matched_row[j]] += length - (distances[j] & ~_INDEX_MASK)
                column_duals[j] -= length - (distances[j] & ~_INDEX_MASK)
        while row != source_row:
            row = matched_row[column] = distances[column] & _INDEX_MASK
            column, matched_column[row] = matched_column[row], column
