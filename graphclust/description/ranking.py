"""Select the first few members of each cluster without sorting the others."""

from collections.abc import Sequence

import numpy as np

from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.runtime.jit import nonallocating_kernel

CONFIDENCE_DIGITS = 2  # confidences that agree to this many digits tie, and centrality decides


def select_top_members(labels: IntArray, scores: Sequence[Array], count: int) -> IntArray:
    """Select the members of each cluster that have the highest scores.

    Parameters
    ----------
    labels : ndarray of shape (n_nodes,)
        A node with a negative label is skipped.
    scores : sequence of ndarray of shape (n_nodes,)
        Each breaks the ties of those before it, and the lower index breaks the rest. NaN is the lowest score.
    count : int
        The number of members to select.

    Returns
    -------
    ndarray of shape (labels.max() + 1, count)
        Node indices in descending order of score, padded with -1.

    Examples
    --------
    >>> select_top_members(np.array([0, 0, 0, 1]), [np.array([1.0, 3.0, 2.0, 0.0])], 2).tolist()
    [[1, 2], [3, -1]]
    """
    members = np.full((labels.max(initial=-1) + 1, count), -1)
    score_rows = np.fmax(np.stack(scores, axis=1, dtype=float), -np.inf)
    _insert_members(np.array(labels, np.int64), score_rows, members)
    return members


@nonallocating_kernel
def _insert_members(labels: IntArray, scores: FloatArray, members: IntArray) -> None:
    """Insert each node into its label's sorted row of ``members``, by the rows of ``scores``. O(n_nodes * count)."""
    count, last_score = members.shape[1], scores.shape[1] - 1
    for node, label in enumerate(labels):
        for rank in range(count - 1 if label >= 0 else -1, -1, -1):
            other, column = members[label, rank], 0
            if other >= 0:
                while column < last_score and scores[node, column] == scores[other, column]:
                    column += 1
                if scores[node, column] <= scores[other, column]:
                    break
            if rank + 1 < count:
                members[label, rank + 1] = other
            members[label, rank] = node
