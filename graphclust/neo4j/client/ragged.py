"""A column of number lists in two arrays, which reaches the plugin without a Python object for each row."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from graphclust.core.typing import Array, IntArray
from graphclust.runtime.garbage_collection import suspend_garbage_collection


@dataclass(frozen=True, eq=False)
class RaggedColumn:
    """One list of numbers for each row. A row of size 0 stands for null.

    Attributes
    ----------
    sizes : ndarray of shape (n_rows,)
    values : ndarray of shape (sizes.sum(),)

    Examples
    --------
    >>> column = RaggedColumn(np.array([2, 0, 1]), np.array([7, 8, 9]))
    >>> column[1:].tolist(), column[np.array([2, 0])].tolist()
    ([None, [9]], [[9], [7, 8]])
    """

    sizes: IntArray
    values: Array

    @classmethod
    def from_matrix(cls, matrix: Array) -> RaggedColumn:
        """Return the rows of ``matrix`` as lists."""
        return cls(np.full(len(matrix), matrix.shape[1]), matrix.ravel())

    @cached_property
    def _offsets(self) -> IntArray:
        return np.concatenate([[0], self.sizes.cumsum()])

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, rows: slice | IntArray) -> RaggedColumn:
        sizes = self.sizes[rows]
        shifts = np.repeat(self._offsets[:-1][rows] - (sizes.cumsum() - sizes), sizes)
        return RaggedColumn(sizes, self.values[shifts + np.arange(len(shifts))])

    @suspend_garbage_collection()
    def tolist(self) -> list[list[Any] | None]:
        """Return a list or None for each row."""
        values = self.values.tolist()
        return [values[start:stop] or None for start, stop in pairwise(self._offsets.tolist())]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.fromiter(self.tolist(), object, len(self))
