"""Maximum-weight one-to-one matching between the clusters of two partitions."""

import heapq

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from graphclust.core.typing import IntArray
from graphclust.partition.contingency import Contingency
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import split_range

UNMATCHED = -1
_MAX_DENSE_CELLS = 1_000_000  # up to this size, scipy's dense solver takes less time than compiling the kernel
_ROWS_PER_CALL = 256  # bounds the duration of a kernel call, so that Ctrl-C is handled
_INFINITE_COST = 1 << 62


def match_clusters(table: Contingency) -> IntArray:
    """Match rows to columns so that the matched cells contain the most items.

    Large tables use a local augmenting-path search: scipy's sparse solver is quadratic in the number of clusters.

    Parameters
    ----------
    table : Contingency
        The overlap counts.

    Returns
    -------
    matched_column : ndarray of shape (n_rows,)
        The column of each row, or ``UNMATCHED``. Matched clusters share at least one item.

    Examples
    --------
    >>> from graphclust.partition.contingency import build_contingency_table
    >>> match_clusters(build_contingency_table(np.array([0, 0, 1, 2, 2]), np.array([1, 1, 1, 0, 0]))).tolist()
    [1, -1, 0]
    """
    n_rows, n_columns = len(table.row_sizes), len(table.column_sizes)
    matched_column = np.full(n_rows, UNMATCHED)
    if n_rows * n_columns <= _MAX_DENSE_CELLS:
        dense = np.zeros((n_rows, n_columns))
        dense[table.row, table.column] = table.count
        rows, columns = linear_sum_assignment(dense, maximize=True)
        matched_column[rows] = np.where(dense[rows, columns] > 0, columns, UNMATCHED)
        return matched_column
    indptr = np.searchsorted(table.row, np.arange(n_rows + 1))
    row_duals = np.zeros(n_rows, np.int64)
    column_state = np.repeat(np.array([[UNMATCHED], [0], [_INFINITE_COST], [0]]), n_columns, axis=1)
    order = np.argsort(-table.row_sizes, kind="stable")  # largest first, so that few rows are rematched later
    for start, stop in split_range(n_rows, _ROWS_PER_CALL):
        _augment_matching(order[start:stop], indptr, table.column, table.count, matched_column, row_duals, column_state)
    return matched_column


@kernel
def _augment_matching(
    rows: IntArray,
    indptr: IntArray,
    indices: IntArray,
    counts: IntArray,
    matched_column: IntArray,
    row_duals: IntArray,
    column_state: IntArray,
) -> None:
    """Add ``rows`` of a CSR table to a maximum-weight matching, each by one shortest augmenting path.

    ``column_state`` (4, n_columns) holds each column's matched row, its dual variable and two scratch rows. Invariant:
    the sum of the row and column duals is at least the count in every cell and equal in matched cells, and the duals of
    unmatched rows and columns are 0. A search stops at the first unmatched column or the first row that is cheaper to
    unmatch, so it is usually local. O(n_cells log n_cells) per row in the worst case.
    """
    matched_row, column_duals, slack, predecessor = column_state[0], column_state[1], column_state[2], column_state[3]
    for source_row in rows:
        heap = [(0, 0, 0) for _ in range(0)]
        visited = [0 for _ in range(0)]
        row, path_cost, best_cost, last_row, last_column = source_row, 0, 0, source_row, UNMATCHED
        while row != UNMATCHED:
            if path_cost < best_cost:
                best_cost, last_row, last_column = path_cost, row, UNMATCHED
            for cell in range(indptr[row], indptr[row + 1]):
                column = indices[cell]
                cost = path_cost + column_duals[column] - counts[cell]
                if cost < best_cost and matched_row[column] == UNMATCHED:
                    best_cost, last_row, last_column = cost, row, column
                elif cost < best_cost and cost < slack[column]:
                    slack[column], predecessor[column] = cost, row
                    visited.append(column)
                    heapq.heappush(heap, (cost, len(visited), column))
            row = UNMATCHED
            while row == UNMATCHED and len(heap) and heap[0][0] < best_cost:
                cost, _, column = heapq.heappop(heap)
                if cost == slack[column]:
                    row = matched_row[column]
                    path_cost = cost + row_duals[row]
        for column in visited:
            if slack[column] < best_cost:
                column_duals[column] += best_cost - slack[column]
                row_duals[matched_row[column]] -= best_cost - slack[column]
            slack[column] = _INFINITE_COST
        row_duals[source_row] = -best_cost
        while True:
            matched_column[last_row], freed_column = last_column, matched_column[last_row]
            if last_column != UNMATCHED:
                matched_row[last_column] = last_row
            if last_row == source_row:
                break
            last_row, last_column = predecessor[freed_column], freed_column
