"""Keep cluster labels from one run to the next, and summarize what changed."""

from typing import Any

import numpy as np

from graphclust.core.typing import BoolArray, IntArray
from graphclust.graph.keys import NOT_FOUND
from graphclust.partition.contingency import build_contingency_table
from graphclust.partition.matching import UNMATCHED, match_clusters

_MAX_LISTED_CHANGES = 100  # splits and merges that a summary lists; all of them are counted


def match_labels(labels: IntArray, previous_labels: IntArray, first_unused_label: int) -> IntArray:
    """Relabel clusters so that as many nodes as possible keep their previous label.

    Parameters
    ----------
    labels : ndarray of shape (n_nodes,)
        The new partition.
    previous_labels : ndarray of shape (n_nodes,)
        The previous label of each node, or ``NOT_FOUND`` for a new node.
    first_unused_label : int
        Unmatched clusters are numbered from here, so that no label returns with another meaning.

    Returns
    -------
    ndarray of shape (n_nodes,)
        ``labels`` itself if no node has a previous label.

    Examples
    --------
    >>> match_labels(np.array([0, 0, 1, 2]), np.array([5, 5, 3, -1]), 6).tolist()
    [5, 5, 3, 6]
    """
    is_old = previous_labels != NOT_FOUND
    if not is_old.any():
        return labels
    mapping = np.full(labels.max() + 1, UNMATCHED)
    matches = match_clusters(build_contingency_table(labels[is_old], previous_labels[is_old]))
    mapping[: len(matches)] = matches
    is_unmatched = (mapping == UNMATCHED) & (np.bincount(labels) > 0)
    mapping[is_unmatched] = first_unused_label + np.arange(is_unmatched.sum())
    return mapping[labels]


def summarize_changes(
    previous_labels: IntArray, labels: IntArray, n_previous_nodes: int, matched_labels: IntArray | None = None
) -> dict[str, Any]:
    """Count and list the splits, merges and moves between two partitions.

    A cluster split if most members of several new clusters came from it, and a merge is the reverse. A node moved if
    its label changed for another reason.

    Parameters
    ----------
    previous_labels : ndarray of shape (n_nodes,)
        The previous label of each node, or ``NOT_FOUND`` for a new node.
    labels : ndarray of shape (n_nodes,)
        The new partition.
    n_previous_nodes : int
        The number of nodes in the previous partition, including those that are gone.
    matched_labels : ndarray of shape (n_nodes,), optional
        The output of ``match_labels``, if ``labels`` are those of an unrelated run.

    Returns
    -------
    dict
        The counts ``kept``, ``moved``, ``joined``, ``left``, ``n_splits`` and ``n_merges``, and the lists ``splits``
        and ``merges``.

    Examples
    --------
    >>> changes = summarize_changes(np.array([0, 0, 0, 0, 1]), np.array([0, 0, 2, 2, 1]), 5)
    >>> changes["splits"], changes["moved"]
    ([{'from': 0, 'into': [0, 2]}], 0)
    """
    is_old = previous_labels != NOT_FOUND
    table = build_contingency_table(previous_labels[is_old], labels[is_old])
    is_split = _flag_repeated_majorities(table.row, 2 * table.count > table.column_sizes[table.column])
    is_merge = _flag_repeated_majorities(table.column, 2 * table.count > table.row_sizes[table.row])
    mapping = np.arange(labels.max(initial=0) + 1)
    mapping[labels] = labels if matched_labels is None else matched_labels
    is_kept = table.row == mapping[table.column]
    splits, n_splits = _group_parts(table.row[is_split], table.column[is_split])
    merges, n_merges = _group_parts(table.column[is_merge], table.row[is_merge])
    return {
        "kept": int(table.count[is_kept].sum()),
        "moved": int(table.count[~is_kept & ~is_split & ~is_merge].sum()),
        "joined": int((~is_old).sum()),
        "left": n_previous_nodes - int(is_old.sum()),
        "n_splits": n_splits,
        "n_merges": n_merges,
        "splits": [{"from": cluster, "into": parts} for cluster, parts in splits.items()],
        "merges": [{"from": parts, "into": cluster} for cluster, parts in merges.items()],
    }


def _flag_repeated_majorities(clusters: IntArray, is_majority: BoolArray) -> BoolArray:
    """Flag the majority cells of the contingency table whose cluster has more than one."""
    return is_majority & (np.bincount(clusters, is_majority)[clusters] > 1)


def _group_parts(clusters: IntArray, parts: IntArray) -> tuple[dict[int, list[int]], int]:
    distinct = np.unique(clusters)
    listed = distinct[:_MAX_LISTED_CHANGES].tolist()
    return {cluster: parts[clusters == cluster].tolist() for cluster in listed}, len(distinct)
