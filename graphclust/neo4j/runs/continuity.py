"""Continue a run: keep the labels of clusters that persist at every level, and give a method its previous result."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from graphclust.core.typing import BoolArray, IntArray
from graphclust.graph.keys import NOT_FOUND, Keys
from graphclust.neo4j.client.batches import find_id_indices
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.runs.ownership import PropertyOwnership, read_ownership
from graphclust.neo4j.runs.snapshot import read_original
from graphclust.neo4j.schema.run_record import Run
from graphclust.partition.contingency import build_contingency_table
from graphclust.partition.label_matching import match_labels, summarize_changes
from graphclust.partition.levels import encode_communities
from graphclust.partition.result import Result

# The details of a hierarchy that are indexed by label, and so are void after relabeling.
_LABELED_DETAILS = ("community_ids", "community_digests", "changed_communities", "first_unused_labels")


class ClusterLevels(NamedTuple):
    """The partitions that get cluster nodes.

    Attributes
    ----------
    labels : ndarray of shape (n_levels, n_nodes)
        From coarse to fine.
    primary : int
        The level that holds the result's ``labels``.
    """

    labels: IntArray
    primary: int


class Continuation(NamedTuple):
    """A result under the labels of the run that it replaces.

    Attributes
    ----------
    result : Result
    levels : ClusterLevels
    is_changed : ndarray of shape (n_levels, n_nodes)
        Whether each node's cluster is new, has other members, or was changed by the method's update.
    first_unused_labels : list of int
        For each level.
    changes : dict or None
        The output of ``summarize_changes``, or None for a first result.
    """

    result: Result
    levels: ClusterLevels
    is_changed: BoolArray
    first_unused_labels: list[int]
    changes: dict[str, Any] | None


def get_cluster_levels(labels: IntArray, levels: IntArray | None) -> ClusterLevels:
    """Return ``levels`` with ``labels`` in the level of the same partition, or ``labels`` alone if there is none."""
    if levels is None:
        return ClusterLevels(labels[None], 0)
    matches = [level for level, row in enumerate(levels) if np.array_equal(row, labels)] or [
        level for level, row in enumerate(levels) if _is_same_partition(row, labels)
    ]
    if not matches:
        return ClusterLevels(labels[None], 0)
    levels = levels.astype(np.int64)
    levels[matches[-1]] = labels
    return ClusterLevels(levels, matches[-1])


def continue_run(
    result: Result, ids: IntArray, run: Run | None, ownership: PropertyOwnership, *, is_update: bool, is_fixed: bool
) -> Continuation:
    """Relabel a result after the last complete snapshot of a run.

    The two primary levels correspond to each other, and the other levels correspond by index.

    Parameters
    ----------
    result : Result
    ids : ndarray of shape (n_nodes,)
        The nodes that get values, and ``NOT_FOUND`` for the others.
    run : Run or None
    ownership : PropertyOwnership
    is_update : bool
        Whether the method computed the result from the run. Its labels then stay, unless the levels have shifted.
    is_fixed : bool
        Whether the labels must stay as they are.

    Returns
    -------
    Continuation
    """
    levels, primary = get_cluster_levels(result.labels, result.levels)
    levels, is_present = levels.astype(np.int64), ids != NOT_FOUND
    is_changed, first_unused, changes = np.ones(levels.shape, bool), [0] * len(levels), None
    if run and run.snapshot_token:
        snapshot, located_ids = ownership.snapshots[0]
        old_levels, old_primary = get_cluster_levels(snapshot.values.labels, snapshot.values.levels)
        old_first_unused, was_present = _get_first_unused_labels(ownership), snapshot.ids != NOT_FOUND
        rows = find_id_indices(located_ids, ids)
        old_rows = np.where(rows == NOT_FOUND, NOT_FOUND, old_levels[:, rows])
        shared = range(min(len(levels), len(old_levels)))
        pairs = {level: level for level in shared if level not in (primary, old_primary)} | {primary: old_primary}
        is_fixed |= is_update and (len(levels), primary) == (len(old_levels), old_primary)
        for level, old_level in pairs.items():
            first_unused[level] = old_first_unused[old_level]
            if not is_fixed:
                levels[level] = match_labels(levels[level], old_rows[old_level], first_unused[level])
            old_sizes = np.bincount(old_levels[old_level, was_present], minlength=levels[level].max() + 1)
            is_changed[level] = _flag_changed(levels[level], old_rows[old_level], is_present, old_sizes)
        changes = summarize_changes(
            old_rows[old_primary, is_present], levels[primary, is_present], int(was_present.sum())
        )
    result = _replace_labels(result, levels, primary)
    if (updated := result.details.get("changed_communities")) is not None and is_update:
        is_changed |= np.isin([encode_communities(labels, level) for level, labels in enumerate(levels)], updated)
    first_unused = np.maximum(first_unused, levels.max(axis=1) + 1).tolist()
    return Continuation(result, ClusterLevels(levels, primary), is_changed, first_unused, changes)


def read_previous_result(store: Store, run: Run, keys: Keys) -> Result | None:
    """Read a run's last result as the ``previous`` of a method that is about to cluster the nodes ``keys``.

    Returns None for a run in format 1, whose levels are not stable, and for one that shares no node with ``keys``.
    """
    ownership = read_ownership(store, run.name, run, is_brief=True)
    snapshot, located_ids = ownership.snapshots[0]
    if snapshot.values.markers is None:
        return None
    assert run.snapshot_token
    indices = find_id_indices(keys.origin.ids, located_ids)
    if snapshot.keys is not None and keys.origin.selection.key:  # a node that was corrected by hand has no marker
        by_key = keys.find_indices(snapshot.keys)
        indices = np.where((indices == NOT_FOUND) & (find_id_indices(indices, by_key) == NOT_FOUND), by_key, indices)
    previous, original_indices = read_original(store, run.name, run.snapshot_token, snapshot)
    rows = find_id_indices(original_indices, np.arange(len(previous.labels)))
    indices = np.append(indices, NOT_FOUND)[rows]
    if (indices == NOT_FOUND).all():
        return None
    # No node's key is a tuple, so a tuple stands for a node that is gone.
    values = [(row,) if index == NOT_FOUND else keys.as_list[index] for row, index in enumerate(indices.tolist())]
    details = {**previous.details, "first_unused_labels": _get_first_unused_labels(ownership)}
    return replace(previous, keys=Keys(values), details=details)


def get_first_unused_label(ownership: PropertyOwnership) -> int:
    """Return the label of the run's next new cluster. It skips the nearby numbers that the user has set by hand."""
    snapshot = ownership.snapshots[0].snapshot
    limit = snapshot.first_unused_label + len(snapshot.ids)
    corrections = ownership.foreign.get(ownership.names.cluster, ())
    return max([snapshot.first_unused_label, *(x + 1 for x in corrections if type(x) is int and x < limit)])


def _get_first_unused_labels(ownership: PropertyOwnership) -> list[int]:
    snapshot = ownership.snapshots[0].snapshot
    levels, primary = get_cluster_levels(snapshot.values.labels, snapshot.values.levels)
    first_unused = list(snapshot.first_unused_level_labels or (levels.max(axis=1) + 1).tolist())
    first_unused[primary] = get_first_unused_label(ownership)
    return first_unused


def _flag_changed(labels: IntArray, old_labels: IntArray, is_present: BoolArray, old_sizes: IntArray) -> BoolArray:
    sizes = np.bincount(labels[is_present], minlength=labels.max() + 1)
    n_kept = np.bincount(labels[is_present & (labels == old_labels)], minlength=len(sizes))
    return ((n_kept != sizes) | (n_kept != old_sizes[: len(sizes)]))[labels]


def _replace_labels(result: Result, levels: IntArray, primary: int) -> Result:
    labels, old_levels = levels[primary], result.levels
    has_own_levels = old_levels is not None and (len(levels) > 1 or _is_same_partition(old_levels[-1], labels))
    new_levels = levels if has_own_levels else old_levels
    if np.array_equal(labels, result.labels) and np.array_equal(np.asarray(new_levels), np.asarray(old_levels)):
        return result
    details = {name: value for name, value in result.details.items() if name not in _LABELED_DETAILS}
    return replace(result, labels=labels, levels=new_levels, details=details)


def _is_same_partition(first: IntArray, second: IntArray) -> bool:
    table = build_contingency_table(first, second)
    return len(table.count) == np.count_nonzero(table.row_sizes) == np.count_nonzero(table.column_sizes)
