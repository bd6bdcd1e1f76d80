"""Read the ids and keys of the selected nodes, in a reproducible order."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from graphclust.core.errors import InputError
from graphclust.core.typing import IntArray
from graphclust.graph.keys import Keys
from graphclust.neo4j.client.batches import (
    MATCH_BY_ID,
    as_objects,
    read_columns,
    read_node_columns,
    read_rows,
    to_id_array,
)
from graphclust.neo4j.client.cypher import MISSING, format_label_expression, restore_nulls
from graphclust.neo4j.client.element_ids import format_element_ids, format_id
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading import catalog, identity
from graphclust.neo4j.reading.identity import DataOrigin, format_key, format_label_condition
from graphclust.neo4j.reading.selection import Selection
from graphclust.neo4j.reading.user_query import UserQuery
from graphclust.neo4j.schema import run_record
from graphclust.runtime import progress

_STAGE = "Reading nodes"


def read_selected_keys(store: Store, selection: Selection, query: UserQuery | None, endpoints: IntArray | None) -> Keys:
    """Read the nodes of ``selection``. ``endpoints`` are the node ids of the pairs that a query or a list gave."""
    _check_no_unfinished_load(store, selection)
    progress.report_progress(_STAGE)
    condition, expressions = format_label_condition("n", selection.label), [format_id("n"), *_list_key(selection)]
    if selection.node_ids is not None:
        match = f"MATCH (n) WHERE elementId(n) IN $listed AND {condition}"
    elif query and not query.returns_pairs:
        columns = query.read_columns(store, f"WITH node AS n WHERE {condition}", expressions)
        return _build_keys(store, selection, *columns)
    elif endpoints is not None and not selection.label:
        return read_keys(store, selection, np.unique(endpoints))
    elif selection.relationship and not selection.label:
        types = format_label_expression(selection.relationship_types)
        match = f"MATCH ()-[{types}]-(n) WHERE {condition} WITH DISTINCT n"
    elif selection.is_points and not selection.label:
        raise InputError("The selection names no nodes. Pass label= or query=.")
    else:
        match = f"MATCH (n) WHERE {condition}"
    columns = read_columns(store, match, expressions, {"listed": list(selection.node_ids or ())})
    return _build_keys(store, selection, *columns)


def read_keys(store: Store, selection: Selection, ids: IntArray) -> Keys:
    """Read the keys that ``selection`` gives to those of the nodes ``ids`` that exist."""
    indices, columns = read_node_columns(store, ids, _list_key(selection), _STAGE)
    return _build_keys(store, selection, ids[indices], *columns)


def _list_key(selection: Selection) -> list[str]:
    """Return the expression for the key, or none: element ids are faster to format than to read."""
    return [format_key(selection.key)] if selection.key else []


def _build_keys(store: Store, selection: Selection, node_ids: Any, values: list[Any] | None = None) -> Keys:
    """Order the nodes by key or, without a key, by id."""
    if not len(ids := to_id_array(node_ids)):
        raise InputError("The selection is empty: no node matches it, so there is nothing to cluster.")
    values = format_element_ids(store, ids) if values is None else values
    keys = Keys(values, DataOrigin(selection, ids, values if selection.key else [""] * len(ids)))
    if (np.diff(ids) <= 0).any():  # a query, or a scan beside other writers, may also repeat a node
        keys = select_keys(keys, np.unique(ids, return_index=True)[1])
    if selection.key:
        if MISSING in keys.as_list:
            has_key = [value != MISSING for value in keys.as_list]
            check_complete(store, keys, selection.key, has_key)
            keys = select_keys(keys, np.flatnonzero(has_key))
        return select_keys(keys, argsort_keys(selection.key, keys.as_list))
    if store.is_one_transaction:  # no id is reused within a transaction, so no fingerprint is needed
        return keys
    ids, names = keys.origin.ids, identity.choose_fingerprint_properties(store, selection, keys.origin.ids)
    (fingerprints,) = read_aligned_columns(store, ids, [identity.format_fingerprint(None, names)], _STAGE)
    return Keys(keys.values, DataOrigin(selection, ids, [value or "" for value in fingerprints], names))


def select_keys(keys: Keys, indices: IntArray) -> Keys:
    """Return the nodes at ``indices``, with their origin."""
    if not len(indices):
        raise InputError("The selection is empty: every node was deleted or lacks a value.")
    origin = keys.origin.take(indices)
    return Keys(
        origin.fingerprints if origin.selection.key else [keys.as_list[index] for index in indices.tolist()], origin
    )


def check_complete(store: Store, keys: Keys, name: object, has_value: Any, *, allow_missing: bool = False) -> None:
    """Raise ``InputError`` if no node has the property ``name``, or if one lacks it and may not be skipped."""
    if not (n_present := np.count_nonzero(has_value)):
        raise catalog.build_missing_property_error(store, keys.origin.ids, name)
    if n_present < len(keys) and not (allow_missing or keys.origin.selection.skip_incomplete):
        index = int(np.argmin(has_value))
        key = read_node_key(store, keys.origin.ids[index]) if keys.as_list[index] == MISSING else keys.as_list[index]
        raise InputError(
            f"{len(keys) - n_present:,} of {len(keys):,} nodes have no {name!r}, such as {key!r}. "
            "Set the property, or pass skip_incomplete=True to omit them."
        )


def read_node_key(store: Store, node_id: int, selection: Selection | None = None) -> Any:
    """Return the key of one node for a message: the one that ``selection`` gives it, or its element id."""
    key = format_key(selection.key if selection else None)
    rows = read_rows(store, f"{MATCH_BY_ID} RETURN coalesce({key}, elementId(n))", ids=[int(node_id)])
    return rows[0][0] if rows else None


def read_aligned_columns(store: Store, ids: IntArray, expressions: Sequence[str], stage: str) -> list[list[Any]]:
    """Evaluate ``expressions`` on each node ``n`` of ``ids``, in order. A missing node or value gives None."""
    indices, columns = read_node_columns(store, ids, expressions, stage)
    return align_columns(len(ids), indices, map(restore_nulls, columns))


def align_columns(n_nodes: int, indices: IntArray, columns: Iterable[list[Any]]) -> list[list[Any]]:
    """Move the values of each column to ``indices`` in a list of length ``n_nodes``, with None elsewhere."""
    aligned = []
    for column in columns:
        values = np.full(n_nodes, None)
        values[indices] = as_objects(column)
        aligned.append(values.tolist())
    return aligned


def argsort_keys(key: object, values: list[Any]) -> IntArray:
    """Return the indices that sort the ``values`` of the property ``key``, which must be distinct numbers or texts."""
    if not (types := set(map(type, values))) <= {int, str}:
        for value in values:
            if type(value) not in (int, str, float) or value != value:
                raise InputError(f"key={key!r} must be a number or text, but one node has {value!r:.80}.")
    if len(set(values)) < len(values):
        value, count = Counter(values).most_common(1)[0]
        raise InputError(f"key={key!r} is not unique: {count} nodes have {value!r}. Choose another, or omit it.")
    if types == {int}:
        return np.argsort(to_id_array(values))
    sortable = values if len(types) == 1 else [(isinstance(value, str), value) for value in values]
    return to_id_array(sorted(range(len(values)), key=sortable.__getitem__))


def _check_no_unfinished_load(store: Store, selection: Selection) -> None:
    text = f"MATCH (n:{run_record.LOADING_LABEL}) WHERE n.graphclustLabel IN $labels RETURN n.graphclustLabel LIMIT 1"
    for (label,) in read_rows(store, text, labels=list(selection.label)):
        raise InputError(f"A load of the label {label!r} is running or was cut short. Wait for it, or run it again.")
