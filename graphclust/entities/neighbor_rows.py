"""The best-scored neighbors of each record, for the records of each shard of a grid."""

from itertools import batched
from typing import NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.edge_list import EdgeList
from graphclust.graph.edge_shards import Grid, hash_nodes
from graphclust.runtime.intrinsics import prefetch
from graphclust.runtime.jit import nonallocating_kernel
from graphclust.runtime.shards import Shards

MAX_NEIGHBORS = 32  # best-scored neighbors of a record that the features use, which bounds the cost of hubs

_SHARDS_PER_TASK = 3  # each task copies the rows of its group
_PREFETCH_DISTANCE = 8  # pairs


class NeighborRows(NamedTuple):
    """CSR rows of the best neighbors of some records. The rows of the other records are empty."""

    indptr: IntArray  # (n_records + 1,) int64
    indices: IntArray  # int32
    scores: FloatArray


def select_neighbors(pairs: Shards[EdgeList], grid: Grid, degrees: IntArray) -> Shards[NeighborRows]:
    """Return, for each shard of ``pairs``, the rows of the records in its two groups, with float32 scores.

    A row has the ``MAX_NEIGHBORS`` best pairs of its record in all shards, sorted by index. Of equal scores, the one
    with the lower index is better.

    Parameters
    ----------
    pairs : Shards of EdgeList
        The pairs, whose weights are at least 0.
    grid : Grid
        The layout of ``pairs``.
    degrees : ndarray of shape (n_records,)
        The number of pairs of each record.
    """
    groups = pairs.take(grid.shard_indices[0]).map(
        _create_rows, range(grid.n_groups), lengths=degrees.clip(max=MAX_NEIGHBORS), n_groups=grid.n_groups
    )
    for columns in batched(grid.shard_indices[1:], _SHARDS_PER_TASK, strict=False):
        groups = groups.map(_extend_rows, *map(pairs.take, columns))
    groups = groups.map(_sort_rows).persist()
    first, second = grid.shard_groups
    return groups.take(first).map(_join_rows, groups.take(second), (first == second).tolist())


def _create_rows(pairs: EdgeList, group: int, lengths: IntArray, n_groups: int) -> NeighborRows:
    is_member = hash_nodes(np.arange(len(lengths), dtype=np.int32), n_groups) == group
    indptr = np.append(0, np.cumsum(lengths * is_member))
    rows = NeighborRows(indptr, np.zeros(indptr[-1], np.int32), np.full(indptr[-1], -1.0))
    _insert_pairs(*pairs, *rows)
    return rows


def _extend_rows(rows: NeighborRows, *shards: EdgeList) -> NeighborRows:
    rows = NeighborRows(rows.indptr, rows.indices.copy(), rows.scores.copy())
    for pairs in shards:
        _insert_pairs(*pairs, *rows)
    return rows


def _sort_rows(rows: NeighborRows) -> NeighborRows:
    rows = NeighborRows(rows.indptr, rows.indices.copy(), rows.scores.astype(np.float32))
    _sort_by_index(*rows)
    return rows


def _join_rows(first: NeighborRows, second: NeighborRows, is_same_group: bool) -> NeighborRows:
    if is_same_group:
        return first
    indptr = first.indptr + second.indptr
    is_first = np.repeat(np.diff(first.indptr) > 0, np.diff(indptr))
    indices, scores = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
    for rows, mask in ((first, is_first), (second, ~is_first)):
        indices[mask], scores[mask] = rows.indices, rows.scores
    return NeighborRows(indptr, indices, scores)


@nonallocating_kernel
def _insert_pairs(
    source: IntArray, target: IntArray, weight: FloatArray, indptr: IntArray, indices: IntArray, scores: FloatArray
) -> None:
    """Insert each pair into the rows of its records, which stay sorted from the best. O(n_pairs * MAX_NEIGHBORS)."""
    last = len(source) - 1
    for pair in range(len(source)):
        prefetch(indptr, target[min(pair + 2 * _PREFETCH_DISTANCE, last)])
        upcoming = indptr[target[min(pair + _PREFETCH_DISTANCE, last)] + 1] - 1
        prefetch(scores, upcoming)
        prefetch(indices, upcoming)
        score = weight[pair]
        for record, neighbor in ((source[pair], target[pair]), (target[pair], source[pair])):
            start, stop = indptr[record], indptr[record + 1]
            entry = stop
            while entry > start and (score, -neighbor) > (scores[entry - 1], -indices[entry - 1]):
                entry -= 1
                if entry + 1 < stop:
                    indices[entry + 1], scores[entry + 1] = indices[entry], scores[entry]
            if entry < stop:
                indices[entry], scores[entry] = neighbor, score


@nonallocating_kernel
def _sort_by_index(indptr: IntArray, indices: IntArray, scores: FloatArray) -> None:
    """Sort each row by insertion, in place. O(n_entries * MAX_NEIGHBORS)."""
    for record in range(len(indptr) - 1):
        for unsorted in range(indptr[record] + 1, indptr[record + 1]):
            entry, neighbor, score = unsorted, indices[unsorted], scores[unsorted]
            while entry > indptr[record] and indices[entry - 1] > neighbor:
                indices[entry], scores[entry] = indices[entry - 1], scores[entry - 1]
                entry -= 1
            indices[entry], scores[entry] = neighbor, score
