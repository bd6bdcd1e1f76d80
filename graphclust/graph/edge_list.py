"""Edges as a named tuple of arrays, whose first two are ``source`` and ``target``."""

from typing import Any, NamedTuple

import numpy as np

from graphclust.core.typing import BoolArray, FloatArray, IntArray


class EdgeList(NamedTuple):
    """Edges as three arrays of shape (n_edges,)."""

    source: IntArray  # int32
    target: IntArray  # int32
    weight: FloatArray

    def take(self, selection: IntArray | BoolArray) -> EdgeList:
        return take_rows(self, selection)


def take_rows[T: tuple[Any, ...]](columns: T, selection: IntArray | BoolArray) -> T:
    """Return the rows ``selection`` (indices or a mask) of a named tuple of ``columns``."""
    indices = np.flatnonzero(selection) if selection.dtype == bool else selection
    return type(columns)(*(column[indices] for column in columns))


def concatenate_edges(parts: list[EdgeList]) -> EdgeList:
    """Return the edges of all ``parts``, in order."""
    empty = EdgeList(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))
    return EdgeList(*map(np.concatenate, zip(empty, *parts, strict=True)))


def merge_sorted_edges[T: tuple[Any, ...]](parts: list[T]) -> T:
    """Merge named tuples of columns, each sorted by (source, target), into one that is sorted likewise."""
    return parts[0] if len(parts) == 1 else sort_edges(type(parts[0])(*map(np.concatenate, zip(*parts, strict=True))))


def sort_edges[T: tuple[Any, ...]](columns: T) -> T:
    """Sort a named tuple of ``columns`` by (source, target)."""
    return take_rows(columns, np.argsort(columns[0].astype(np.int64) << 32 | columns[1], kind="stable"))
