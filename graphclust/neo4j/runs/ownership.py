"""Which values of a run's node properties are graphclust's, and which are the user's.

A value is graphclust's if its node is identified as a node of a snapshot, and the snapshot has this value for it. A
node is identified by its marker, or else by its key. An id only says where to look first.
"""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from graphclust.core.typing import Array, BoolArray, IntArray
from graphclust.graph.keys import NOT_FOUND
from graphclust.neo4j.client.batches import (
    as_objects,
    find_id_indices,
    is_among,
    read_columns,
    read_node_columns,
    read_node_properties,
    to_id_array,
)
from graphclust.neo4j.client.cypher import quote_identifier
from graphclust.neo4j.client.element_ids import format_id
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading import catalog
from graphclust.neo4j.reading.identity import DataOrigin, locate_nodes
from graphclust.neo4j.reading.selection import restore_selection
from graphclust.neo4j.runs.snapshot import Snapshot, read_snapshot
from graphclust.neo4j.schema.run_record import NodePropertyNames, Run, get_node_property_names
from graphclust.runtime.garbage_collection import suspend_garbage_collection

NO_IDS = np.empty(0, np.int64)

_FIRST_MARKER = 1_000_000_000  # unlike a user's own numbers, and small enough for one block of a property record


class LocatedSnapshot(NamedTuple):
    """A snapshot, and the present id of each of its nodes, or ``NOT_FOUND``."""

    snapshot: Snapshot
    ids: IntArray


@dataclass(frozen=True, eq=False)
class PropertyOwnership:
    """The inspected nodes that have any property of a run.

    Attributes
    ----------
    names : NodePropertyNames
    ids : ndarray of shape (n_holders,)
    owned, foreign : dict of ndarray of shape (n_holders,)
        For each property in which any value is graphclust's, or the user's: those values, and None elsewhere.
    has_owned_value : ndarray of shape (n_holders,)
    snapshots : list of LocatedSnapshot
        The run's snapshots, the oldest first.
    """

    names: NodePropertyNames
    ids: IntArray
    owned: dict[str, Array]
    foreign: dict[str, Array]
    has_owned_value: BoolArray
    snapshots: list[LocatedSnapshot]

    def get_owned_ids(self, property_name: str) -> IntArray:
        """Return the ids of the nodes that have graphclust's value in a property."""
        return self.ids[_is_set(self.owned[property_name])] if property_name in self.owned else NO_IDS

    def get_foreign_ids(self, property_name: str) -> IntArray:
        """Return the ids of the nodes that have the user's value in a property."""
        return self.ids[_is_set(self.foreign[property_name])] if property_name in self.foreign else NO_IDS

    def get_owned_values(self, ids: IntArray) -> dict[str, Array]:
        """Return ``owned`` for the nodes ``ids``, in their order."""
        indices = find_id_indices(self.ids, ids)
        return {name: np.append(column, np.array(None))[indices] for name, column in self.owned.items()}

    def allocate_markers(self, ids: IntArray) -> IntArray:
        """Return a distinct marker for each of the nodes ``ids``. A node of a snapshot keeps its own."""
        markers, first_unused = np.full(len(ids), NOT_FOUND), _FIRST_MARKER
        for snapshot, located_ids in self.snapshots:
            if (stored := snapshot.values.markers) is not None:
                indices = find_id_indices(located_ids, ids)
                markers = np.where((markers == NOT_FOUND) & (indices != NOT_FOUND), stored[indices], markers)
                first_unused = max(first_unused, int(stored.max()) + 1)
        is_new = markers == NOT_FOUND
        markers[is_new] = first_unused + np.arange(is_new.sum())
        return markers


@suspend_garbage_collection()
def read_ownership(
    store: Store, name: str, run: Run | None, ids: IntArray = NO_IDS, *, is_brief: bool = False
) -> PropertyOwnership:
    """Inspect some nodes, and all nodes that a run has written to.

    Parameters
    ----------
    store : Store
    name : str
        The run's name.
    run : Run or None
        The run, if it exists.
    ids : ndarray of shape (n_nodes,), optional
        The further nodes to inspect.
    is_brief : bool, default=False
        Whether to leave out the list properties, which are slow to read.

    Returns
    -------
    PropertyOwnership
    """
    names = get_node_property_names(name)
    snapshots = [read_snapshot(store, name, token) for token in (run.snapshot_tokens if run else [])]
    is_brief &= all(snapshot.values.markers is not None for snapshot in snapshots)
    property_names = catalog.filter_existing_properties(store, (name, names.marker) if is_brief else names)
    inspected_ids = np.concatenate([ids, *(snapshot.ids for snapshot in snapshots)])
    holder_ids, values = _read_values(store, inspected_ids, property_names)
    located = [LocatedSnapshot(each, _locate_snapshot(store, names, each, holder_ids, values)) for each in snapshots]
    moved_ids = np.concatenate([NO_IDS, *(each.ids[~is_among(each.ids, inspected_ids)] for each in located)])
    moved_ids, moved_values = _read_values(store, moved_ids, property_names)
    holder_ids = np.concatenate([holder_ids, moved_ids])
    values = {key: np.concatenate([column, moved_values[key]]) for key, column in values.items()}

    is_owned = {key: np.zeros(len(holder_ids), bool) for key in values}
    for snapshot, located_ids in located:
        rows = find_id_indices(located_ids, holder_ids)
        if snapshot.values.markers is not None:  # a copy of a node has copies of graphclust's values
            copied_rows = find_id_indices(snapshot.values.markers, _get_markers(values, names, len(holder_ids)))
            rows = np.where((rows == NOT_FOUND) & (snapshot.ids[copied_rows] != NOT_FOUND), copied_rows, rows)
        expected = replace(snapshot.values, consensus={}) if is_brief else snapshot.values
        for key, column in expected.to_columns(name).items():
            if key in values:
                is_owned[key] |= (rows != NOT_FOUND) & (np.asarray(column[rows]) == values[key])
    is_set = {key: _is_set(column) for key, column in values.items()}
    is_owned = {key: mask & is_set[key] for key, mask in is_owned.items()}
    owned = _mask_columns(values, is_owned)
    foreign = _mask_columns(values, {key: ~mask & is_set[key] for key, mask in is_owned.items()})
    has_owned_value = np.any([np.zeros(len(holder_ids), bool), *is_owned.values()], axis=0)
    return PropertyOwnership(names, holder_ids, owned, foreign, has_owned_value, located)


def _read_values(store: Store, ids: IntArray, property_names: Sequence[str]) -> tuple[IntArray, dict[str, Array]]:
    """Return the ids of the nodes that have any of the properties, and each property's values with None."""
    ids = np.sort(ids)
    ids = ids[np.diff(ids, prepend=NOT_FOUND) > 0]
    indices, columns = read_node_properties(store, ids, property_names, "Checking properties")
    return ids[indices], dict(zip(property_names, map(as_objects, columns), strict=True))


def _locate_snapshot(
    store: Store, names: NodePropertyNames, snapshot: Snapshot, holder_ids: IntArray, values: Mapping[str, Array]
) -> IntArray:
    """Return the present id of each node of ``snapshot``. ``values`` are those of the nodes ``holder_ids``."""
    origin = DataOrigin(restore_selection(snapshot.selection), snapshot.ids, snapshot.keys or [])
    indices, markers = find_id_indices(holder_ids, snapshot.ids), snapshot.values.markers
    if markers is None:
        is_in_place = _identify_format_1_nodes(store, names, snapshot, origin, indices, values)
    else:
        is_in_place = np.append(_get_markers(values, names, len(holder_ids)), NOT_FOUND)[indices] == markers
    ids = np.where(is_in_place, snapshot.ids, NOT_FOUND)
    missing = np.flatnonzero(ids != snapshot.ids)
    if len(missing) and markers is not None:  # an export and import changes ids
        marker = f"n.{quote_identifier(names.marker)}"
        match = f"MATCH (n) WHERE {origin.label_condition} AND {marker} IN $markers"
        columns = read_columns(store, match, [format_id("n"), marker], {"markers": markers[missing]})
        found_ids, found_markers = map(to_id_array, columns)
        ids[missing] = np.append(found_ids, NOT_FOUND)[find_id_indices(found_markers, markers[missing])]
        missing = np.flatnonzero((ids == NOT_FOUND) & (snapshot.ids != NOT_FOUND))
    if len(missing) and snapshot.keys is not None:
        found_ids = locate_nodes(store, origin.take(missing))
        ids[missing] = np.where(is_among(found_ids, ids), NOT_FOUND, found_ids)
    return ids


def _identify_format_1_nodes(
    store: Store,
    names: NodePropertyNames,
    snapshot: Snapshot,
    origin: DataOrigin,
    indices: IntArray,
    values: Mapping[str, Array],
) -> BoolArray:
    """Return which nodes of a snapshot without markers are still at their ids.

    A node must have its key. Without a key it must have the snapshot's confidence and levels, and also the selected
    label unless that confidence is a fraction that no other node would have.
    """
    is_in_place = np.zeros(len(indices), bool)
    if snapshot.keys is not None:
        rows, (keys,) = read_node_columns(store, snapshot.ids, [origin.fingerprint_expression])
        is_in_place[rows] = as_objects(snapshot.keys)[rows] == as_objects(keys)
        return is_in_place
    is_in_place[read_node_columns(store, snapshot.ids, [], where=origin.label_condition)[0]] = True
    if (confidence := snapshot.values.confidence) is not None:
        is_in_place |= (confidence > 0) & (confidence < 1) & (confidence != confidence.round(6))
    for key, column in snapshot.values.to_columns(names.cluster).items():
        if key != names.cluster:
            stored = np.append(values[key], np.array(None))[indices] if key in values else None
            is_in_place &= stored is not None and stored == np.asarray(column)
    return is_in_place & (indices != NOT_FOUND)


def _get_markers(values: Mapping[str, Array], names: NodePropertyNames, n_holders: int) -> IntArray:
    markers = values[names.marker].tolist() if names.marker in values else [None] * n_holders
    return to_id_array([marker if type(marker) is int and marker >= 0 else NOT_FOUND for marker in markers])


def _mask_columns(values: Mapping[str, Array], masks: Mapping[str, BoolArray]) -> dict[str, Array]:
    return {key: np.where(mask, values[key], np.array(None)) for key, mask in masks.items() if mask.any()}


def _is_set(values: Array) -> BoolArray:
    return np.fromiter(map(operator.is_not_none, values.tolist()), bool, len(values))
