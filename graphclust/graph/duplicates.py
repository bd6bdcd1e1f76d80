"""Duplicate rows. Searches run on the unique rows, so that many duplicates add no cost."""

from itertools import pairwise
from typing import Any

import numpy as np

from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.graph.points import split_rows
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import run_tasks
from graphclust.runtime.random_streams import mix_bits


def find_unique_rows(values: Array) -> tuple[IntArray, IntArray]:
    """Find the unique rows of a matrix.

    Parameters
    ----------
    values : ndarray or csr_array of shape (n_rows, n_columns)
        A sparse matrix must be in canonical form.

    Returns
    -------
    first_indices : ndarray of shape (n_unique,)
        The index of the first occurrence of each unique row, ascending.
    inverse : ndarray of shape (n_rows,)
        The index in ``first_indices`` of each row.

    Examples
    --------
    >>> [part.tolist() for part in find_unique_rows(np.array([[5.0], [2.0], [5.0]]))]
    [[0, 1], [0, 1, 0]]
    """
    if not isinstance(values, np.ndarray):
        return _find_unique_sparse_rows(values)
    hashes = np.concatenate(run_tasks(lambda rows: _hash_rows(values[rows]), split_rows(values)))
    inverse, sorted_hashes = np.arange(len(values), dtype=np.int32), np.sort(hashes)
    if (sorted_hashes[1:] != sorted_hashes[:-1]).all():
        return inverse, inverse.copy()
    table = np.full(1 << (2 * len(values)).bit_length(), -1, np.int32)
    for rows in split_rows(values):
        _find_first_occurrences(values, hashes, table, rows.start, rows.stop, inverse)
    is_first = inverse == np.arange(len(values))
    return np.flatnonzero(is_first).astype(np.int32), (np.cumsum(is_first, dtype=np.int32) - 1)[inverse]


def _find_unique_sparse_rows(matrix: Any) -> tuple[IntArray, IntArray]:
    unique_index: dict[bytes, int] = {}
    rows = (matrix.indices[a:b].tobytes() + matrix.data[a:b].tobytes() for a, b in pairwise(matrix.indptr.tolist()))
    inverse = np.array([unique_index.setdefault(row, len(unique_index)) for row in rows], np.int32)
    return np.unique(inverse, return_index=True)[1].astype(np.int32), inverse


@kernel
def _hash_rows(values: FloatArray) -> Array:
    """Return a 64-bit hash of each row of ``values`` (n_rows, n_columns). Linear time."""
    hashes, factors = np.empty(len(values), np.uint64), np.empty(values.shape[1], np.uint64)
    for axis in range(len(factors)):
        factors[axis] = mix_bits(np.uint64(axis + 1)) | np.uint64(1)
    for row in range(len(values)):
        total = np.uint64(0)
        for axis in range(len(factors)):
            bits = np.float64(values[row, axis] + 0.0).view(np.uint64)  # the sum turns -0.0 into 0.0
            total += (bits ^ (bits >> np.uint64(32))) * factors[axis]
        hashes[row] = mix_bits(total)
    return hashes


@kernel
def _find_first_occurrences(
    values: FloatArray, hashes: Array, table: IntArray, start: int, stop: int, first_occurrence: IntArray
) -> None:
    """Set ``first_occurrence[start:stop]`` to the first equal row, by an open-addressing hash table. Linear time."""
    for row in range(start, stop):
        slot = np.int64(hashes[row]) & (len(table) - 1)
        while table[slot] >= 0:
            is_equal = hashes[table[slot]] == hashes[row]
            for axis in range(values.shape[1] if is_equal else 0):
                is_equal &= values[table[slot], axis] == values[row, axis]
            if is_equal:
                break
            slot = (slot + 1) & (len(table) - 1)
        if table[slot] < 0:
            table[slot] = row
        first_occurrence[row] = table[slot]
