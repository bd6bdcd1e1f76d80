"""Canonical cluster labels: from 0, the largest cluster first."""

import numpy as np

from graphclust.core.typing import BoolArray, IntArray


def relabel_by_size(labels: IntArray) -> IntArray:
    """Relabel clusters from 0 in descending order of size, breaking ties by lowest node index.

    Parameters
    ----------
    labels : ndarray of shape (n_nodes,)
        Non-negative cluster label of each node.

    Returns
    -------
    new_labels : ndarray of shape (n_nodes,)

    Examples
    --------
    >>> relabel_by_size(np.array([7, 3, 3, 5])).tolist()
    [1, 0, 0, 2]
    """
    sizes = np.bincount(labels)
    first_index = np.full(len(sizes), len(labels))
    first_index[labels[::-1]] = np.arange(len(labels) - 1, -1, -1)
    ranks = np.empty(len(sizes), np.int64)
    ranks[np.lexsort((first_index, -sizes))] = np.arange(len(sizes))
    return ranks[labels]


def relabel_with_strays(labels: IntArray, is_stray: BoolArray) -> IntArray:
    """Relabel as ``relabel_by_size``, with the clusters of strays after all others.

    Parameters
    ----------
    labels : ndarray of shape (n_nodes,)
        Non-negative cluster label of each node.
    is_stray : ndarray of shape (n_nodes,)
        Whether each node is a stray. At least one node is not.

    Returns
    -------
    new_labels : ndarray of shape (n_nodes,)
    """
    new_labels = np.empty(len(labels), np.int64)
    new_labels[~is_stray] = relabel_by_size(labels[~is_stray])
    new_labels[is_stray] = new_labels[~is_stray].max() + 1 + relabel_by_size(labels[is_stray])
    return new_labels
