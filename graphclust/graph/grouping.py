"""Indices grouped by label."""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import IntArray
from graphclust.runtime.jit import kernel


class LabelGroups(NamedTuple):
    """Label i has the indices ``members[indptr[i] : indptr[i + 1]]``, ascending."""

    members: IntArray  # int32
    indptr: IntArray  # (n_labels + 1,) int64

    @property
    def sizes(self) -> IntArray:
        return np.diff(self.indptr)


def group_by_label(labels: IntArray, n_labels: int, max_size: int | None = None) -> LabelGroups:
    """Group indices by label, in linear time.

    Parameters
    ----------
    labels : ndarray of shape (n_items,) or (n_items, n_labels_per_item)
        Labels below ``n_labels``. The label -1 is skipped.
    n_labels : int
    max_size : int, optional
        Only this many of the first indices of each label are kept.

    Returns
    -------
    LabelGroups

    Examples
    --------
    >>> [part.tolist() for part in group_by_label(np.array([1, -1, 0, 1]), 2)]
    [[2, 0, 3], [0, 1, 3]]
    """
    table = np.ascontiguousarray(labels if labels.ndim == 2 else labels[:, None], np.int32)
    return LabelGroups(*sort_by_label(table, n_labels, max_size or table.size))


@kernel
def sort_by_label(labels: IntArray, n_labels: int, max_size: int) -> tuple[IntArray, IntArray]:
    """Return the arrays of ``LabelGroups`` for two-dimensional int32 ``labels``. Linear time."""
    indptr = np.zeros(n_labels + 1, np.int64)
    for label in labels.ravel():
        indptr[label + 1] += label >= 0
    for group in range(n_labels):
        indptr[group + 1] = indptr[group] + min(indptr[group + 1], max_size)
    members, cursor = np.empty(indptr[n_labels], np.int32), indptr.copy()
    for row in range(len(labels)):
        for column in range(labels.shape[1]):
            label = labels[row, column]
            if label >= 0 and cursor[label] < indptr[label + 1]:
                members[cursor[label]] = row
                cursor[label] += 1
    return members, indptr
