"""Reduced distances between the rows of sparse matrices.

A reduced distance is the sum of the two norms minus the overlap of the rows, which an inverted index yields for many
pairs at once. Where that difference would cancel, the distance is summed directly. Both kernels apply the same rule in
the same order, so a pair has one value.
"""

from typing import Any, NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.runtime.jit import inline_kernel, kernel, nonallocating_kernel

_MIN_RELATIVE_DISTANCE = 1 / 16  # of the sum of the norms; below it the subtraction would lose over four bits


class SparseRows(NamedTuple):
    """The arrays of a canonical CSR matrix, and the reduced distance of each row from the origin."""

    indptr: IntArray  # (n_rows + 1,) int64
    indices: IntArray  # (n_entries,) int64
    data: FloatArray  # (n_entries,)
    norms: FloatArray  # (n_rows,)
    is_manhattan: bool


NO_SPARSE_ROWS = SparseRows(np.zeros(1, np.int64), np.empty(0, np.int64), np.empty(0), np.empty(0), False)


def to_sparse_rows(matrix: Any, metric: str) -> SparseRows:
    """Return the rows of a canonical CSR ``matrix``. For ``metric="cosine"`` they must have unit length."""
    indptr, indices = matrix.indptr.astype(np.int64, copy=False), matrix.indices.astype(np.int64, copy=False)
    rows = SparseRows(
        indptr, indices, np.ascontiguousarray(matrix.data), np.ones(len(indptr) - 1), metric == "manhattan"
    )
    if metric != "cosine":  # a norm of exactly 1 puts all rows without a common column at the same distance
        _fill_norms(rows)
    return rows


@inline_kernel
def _to_term(difference: float, is_manhattan: bool) -> float:
    return abs(difference) if is_manhattan else difference * difference


@inline_kernel
def _compute_overlap(a: float, b: float, is_manhattan: bool) -> float:
    """Return how much less a column adds to the distance of two rows than to their norms."""
    return abs(a) + abs(b) - abs(a - b) if is_manhattan else 2 * (a * b)


@nonallocating_kernel
def _fill_norms(rows: SparseRows) -> None:
    for row in range(len(rows.norms)):
        total = 0.0
        for entry in range(rows.indptr[row], rows.indptr[row + 1]):
            total += _to_term(rows.data[entry], rows.is_manhattan)
        rows.norms[row] = total


@nonallocating_kernel
def compute_sparse_distance(left: SparseRows, row: int, right: SparseRows, column: int) -> float:
    """Return the reduced distance of ``left[row]`` and ``right[column]``. Linear in their entries."""
    i, i_stop, j, j_stop = left.indptr[row], left.indptr[row + 1], right.indptr[column], right.indptr[column + 1]
    direct = overlap = 0.0
    while i < i_stop or j < j_stop:
        in_left = j == j_stop or (i < i_stop and left.indices[i] <= right.indices[j])
        in_right = i == i_stop or (j < j_stop and right.indices[j] <= left.indices[i])
        a, b = left.data[i] if in_left else 0.0, right.data[j] if in_right else 0.0
        direct += _to_term(a - b, left.is_manhattan)
        overlap += _compute_overlap(a, b, left.is_manhattan)
        i, j = i + in_left, j + in_right
    total = left.norms[row] + right.norms[column]
    return direct if total - overlap < _MIN_RELATIVE_DISTANCE * total else total - overlap


@nonallocating_kernel
def fill_sparse_pair_distances(rows: SparseRows, first: IntArray, second: IntArray, out: FloatArray) -> None:
    """Fill ``out`` (n_pairs,) with the reduced distances of the pairs of rows ``first`` and ``second``."""
    for pair in range(len(first)):
        out[pair] = compute_sparse_distance(rows, first[pair], rows, second[pair])


@kernel
def compute_sparse_block(left: SparseRows, right: SparseRows) -> FloatArray:
    """Return the reduced distances (n_left, n_right). O(n_left * n_right + pairs of entries in the same column).

    The inverted index of ``right`` is a hash table by column, so the number of columns adds no cost.
    """
    mask = 1
    while mask < len(right.indices):
        mask = 2 * mask + 1
    bucket_indptr = np.zeros(mask + 3, np.int64)
    for feature in right.indices:
        bucket_indptr[_hash_feature(feature, mask) + 2] += 1
    bucket_indptr = np.cumsum(bucket_indptr)
    owners, features = np.empty(len(right.indices), np.uint32), np.empty(len(right.indices), np.int64)
    values = np.empty(len(right.indices))
    for column in range(len(right.norms)):
        for entry in range(right.indptr[column], right.indptr[column + 1]):
            bucket = _hash_feature(right.indices[entry], mask) + 1
            index = bucket_indptr[bucket]
            owners[index], features[index], values[index] = column, right.indices[entry], right.data[entry]
            bucket_indptr[bucket] += 1
    out = np.zeros((len(left.norms), len(right.norms)))
    for row in range(len(left.norms)):
        distances = out[row]  # holds the overlaps first
        for entry in range(left.indptr[row], left.indptr[row + 1]):
            feature, value = left.indices[entry], left.data[entry]
            bucket = _hash_feature(feature, mask)
            for posting in range(np.uint64(bucket_indptr[bucket]), np.uint64(bucket_indptr[bucket + 1])):
                if features[posting] == feature:
                    distances[owners[posting]] += _compute_overlap(value, values[posting], left.is_manhattan)
        for column in range(len(distances)):
            total = left.norms[row] + right.norms[column]
            distances[column] = total - distances[column]
            if distances[column] < _MIN_RELATIVE_DISTANCE * total:
                distances[column] = compute_sparse_distance(left, row, right, column)
    return out


@inline_kernel
def _hash_feature(feature: int, mask: int) -> int:
    return (feature + (feature >> 11) * 40503) & mask
