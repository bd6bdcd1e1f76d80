"""The sparse contingency table of two partitions."""

from dataclasses import dataclass

import numpy as np

from graphclust.core.typing import IntArray


@dataclass(frozen=True, eq=False)
class Contingency:
    """The nonzero cells, sorted by (row, column), and the margins. All arrays are int64."""

    row: IntArray  # (n_cells,) the label in the first partition
    column: IntArray  # (n_cells,) the label in the second partition
    count: IntArray  # (n_cells,) the number of items with both labels
    row_sizes: IntArray  # (largest first label + 1,)
    column_sizes: IntArray  # (largest second label + 1,)


def compute_cell_indices(first: IntArray, second: IntArray) -> tuple[IntArray, int]:
    """Compute each item's index in the flattened contingency table.

    Parameters
    ----------
    first, second : ndarray of shape (n_items,)
        Non-negative integer labels.

    Returns
    -------
    cells : ndarray of shape (n_items,)
    n_columns : int
    """
    n_columns = int(second.max(initial=-1)) + 1
    cells = np.multiply(first, n_columns, dtype=np.int64)
    cells += second
    return cells, n_columns


def build_contingency_table(first: IntArray, second: IntArray) -> Contingency:
    """Count the items for each pair of labels, in O(n_items) memory.

    Parameters
    ----------
    first, second : ndarray of shape (n_items,)
        Non-negative integer labels, for the rows and the columns.

    Returns
    -------
    table : Contingency

    Examples
    --------
    >>> build_contingency_table(np.array([0, 0, 1]), np.array([1, 1, 0])).count.tolist()
    [2, 1]
    """
    cells, n_columns = compute_cell_indices(first, second)
    if cells.max(initial=0) <= len(cells):
        counts = np.bincount(cells)
        nonzero = np.flatnonzero(counts)
        counts = counts[nonzero]
    else:
        nonzero, counts = np.unique(cells, return_counts=True)
    row, column = np.divmod(nonzero, max(n_columns, 1))
    return Contingency(row, column, counts, _sum_counts(row, counts), _sum_counts(column, counts))


def _sum_counts(labels: IntArray, counts: IntArray) -> IntArray:
    return np.bincount(labels, counts).astype(np.int64)  # exact, since counts are far below 2**53
