"""Store nodes and relationships. A load overwrites no value, and a repeated load duplicates nothing.

New nodes are created under a temporary label, and get the user's label once all relationships exist. So readers never
see half of a new graph, and the next load of that label discards what an interrupted one left. Loads of one label are
serialized.
"""

from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from graphclust.core.errors import DatabaseError, InputError
from graphclust.core.typing import IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.conversion import Data, DataOptions
from graphclust.graph.edge_table import find_numeric_attributes
from graphclust.graph.keys import NOT_FOUND
from graphclust.neo4j import transactions
from graphclust.neo4j.client.batches import read_columns
from graphclust.neo4j.client.cypher import quote_identifier, validate_identifier
from graphclust.neo4j.client.element_ids import format_id, format_id_seek
from graphclust.neo4j.client.store import Column, Store
from graphclust.neo4j.loading import existing
from graphclust.neo4j.loading.existing import LoadTarget
from graphclust.neo4j.loading.records import GraphRecords, RecordSequence, add_properties, build_records
from graphclust.neo4j.loading.values import convert_column
from graphclust.neo4j.reading.identity import DataOrigin
from graphclust.neo4j.reading.nodes import argsort_keys
from graphclust.neo4j.reading.selection import build_selection
from graphclust.neo4j.schema.run_record import LOADING_LABEL, OWN_LABELS, OWN_TYPES
from graphclust.neo4j.transactions import ChangeSet, Execute, Statement

_DETACH_WEIGHT = 20  # the changes that deleting a node with its relationships counts as
_MATCH_NODE = f"MATCH (n) WHERE {format_id_seek('n', '$ids[i]')}"


class LoadResult(NamedTuple):
    """The outcome of a load.

    Attributes
    ----------
    summary : dict
        The return value of ``Database.load``.
    origin : DataOrigin
        The stored nodes, in the order of the data.
    forms : tuple of Graph or Points
        The data as methods see it.
    weight_names : list of str
        The numeric edge attributes, if no option said which one is the weight.
    """

    summary: dict[str, Any]
    origin: DataOrigin
    forms: tuple[Data, ...]
    weight_names: list[str]


def load_data(
    store: Store,
    data: Any,
    label: str,
    relationship: str | None,
    *,
    key: str,
    vector: str,
    weight: str | None,
    properties: Any,
    **options: Unpack[DataOptions],
) -> LoadResult:
    """Validate and store ``data``. The parameters and errors are those of ``Database.load``."""
    for name, value in (("label", label), ("key", key), ("vector", vector), ("relationship", relationship)):
        if value in (*OWN_LABELS, *OWN_TYPES):
            raise InputError(f"{name}={value!r} is graphclust's own. Use another.")
        if name != "relationship" or value is not None:
            validate_identifier(name, value)
    records = build_records(data, key, vector, weight, relationship is not None, **options)
    records = records if properties is None else add_properties(records, properties)
    form = records.forms[0]
    keys = records.node_columns.get(key, form.keys.as_list)
    if isinstance(keys, np.ndarray):
        raise InputError(f"key={key!r} and vector={vector!r} are the same property. Give them different names.")
    argsort_keys(key, keys := convert_column(key, keys, "node"))
    # Row numbers say nothing about identity, and the neighbors of points are found only within one load.
    is_mergeable = isinstance(form, Graph) and (key in records.node_columns or not hasattr(form.keys.values, "step"))
    records = replace(records, node_columns={key: keys, **records.node_columns})
    read_type = None if "vector" in records.read_options else relationship
    selection = build_selection({"label": label, "relationship": read_type, "key": key, **records.read_options})
    target = LoadTarget(label, relationship, key)
    ids, counts = transactions.apply_label_change(
        store, label, lambda: _plan_load(store, records, target, is_mergeable)
    )
    summary = counts | {
        "node_properties": list(records.node_columns),
        "relationship_properties": list(records.edge_columns) if relationship else [],
        "selection": selection.to_record(),
    }
    weight_names = [] if records.read_options else find_numeric_attributes(records.edge_columns)
    return LoadResult(summary, DataOrigin(selection, ids, keys), records.forms, weight_names)


def _plan_load(
    store: Store, records: GraphRecords, target: LoadTarget, is_mergeable: bool
) -> ChangeSet[tuple[IntArray, dict[str, Any]]]:
    keys = records.node_columns[target.key]
    stored_ids = existing.find_nodes(store, target, keys)
    new_nodes, n_stored = np.flatnonzero(stored_ids == NOT_FOUND), int(np.count_nonzero(stored_ids != NOT_FOUND))
    match = f"MATCH (n:{LOADING_LABEL} {{graphclustLabel: $label}})"
    expressions = [format_id("n"), f"n.{quote_identifier(target.key)}"]
    leftover_ids, leftover_keys = read_columns(store, match, expressions, {"label": target.label})
    # An interrupted load may have labeled a part of its nodes.
    is_resumed = bool(leftover_ids) and sorted(map(repr, leftover_keys)) == sorted(repr(keys[i]) for i in new_nodes)
    if n_stored and not (is_mergeable or is_resumed):
        raise _build_duplicate_error(target, keys, stored_ids, "Points, and nodes keyed by row number, must be new")
    incomplete_nodes = existing.find_incomplete_nodes(store, records, target, stored_ids)
    new_edges = np.empty(0, np.int64)
    if target.relationship:
        new_edges = existing.find_new_edges(store, records, target.relationship, stored_ids)
    if not (len(new_nodes) or len(incomplete_nodes) or len(new_edges) or leftover_ids):
        raise _build_duplicate_error(target, keys, stored_ids, "The data adds no node, property or relationship")
    counts = {"nodes": len(new_nodes), "relationships": len(new_edges), "existing_nodes": n_stored}
    counts["existing_relationships"] = len(records.source) - len(new_edges) if target.relationship else 0
    first_row = [np.size(column[0]) for column in records.node_columns.values()]
    node_weight = 1 + sum(first_row) // transactions.NUMBERS_PER_CHANGE

    def apply(execute: Execute) -> tuple[IntArray, dict[str, Any]]:
        text = f"{_MATCH_NODE} AND n:{LOADING_LABEL} DETACH DELETE n"
        execute(Statement("Removing an unfinished load", text, {"ids": leftover_ids}, weight=_DETACH_WEIGHT))
        ids = stored_ids.copy()
        ids[new_nodes] = _create_nodes(execute, records, target, new_nodes, node_weight)
        _complete_nodes(execute, records, target, ids, incomplete_nodes, node_weight)
        if target.relationship:
            _create_relationships(execute, records, target, ids, new_edges, verify_keys=n_stored > 0)
        text = (
            f"{_MATCH_NODE} AND n:{LOADING_LABEL} SET n:{quote_identifier(target.label)} "
            f"REMOVE n:{LOADING_LABEL}, n.graphclustLabel RETURN count(*)"
        )
        _execute_all_rows(execute, Statement("Labeling nodes", text, {"ids": ids[new_nodes]}), target)
        return ids, counts

    n_node_changes = (len(new_nodes) + len(incomplete_nodes)) * node_weight + len(leftover_ids) * _DETACH_WEIGHT
    return ChangeSet(n_node_changes + len(new_edges), apply)


def _build_duplicate_error(target: LoadTarget, keys: list[Any], stored_ids: IntArray, reason: str) -> DatabaseError:
    is_stored = stored_ids != NOT_FOUND
    return DatabaseError(
        f"{is_stored.sum():,} nodes with the label {target.label!r} already have these keys, such as {target.key} = "
        f"{keys[is_stored.argmax()]!r}. {reason}, so nothing was loaded. Choose another label or other keys."
    )


def _create_nodes(
    execute: Execute, records: GraphRecords, target: LoadTarget, indices: IntArray, weight: int
) -> IntArray:
    text = (
        f"CREATE (n:{LOADING_LABEL}) SET n = $rows[i], n.graphclustLabel = $label "
        f"RETURN collect($start + i), collect({format_id('n')})"
    )
    columns = {"rows": RecordSequence(records.node_columns, indices)}
    ids = np.empty(len(indices), np.int64)
    for rows, created_ids in execute(Statement("Creating nodes", text, columns, {"label": target.label}, weight)):
        ids[rows] = created_ids
    return ids


def _complete_nodes(
    execute: Execute, records: GraphRecords, target: LoadTarget, ids: IntArray, indices: IntArray, weight: int
) -> None:
    """Add the absent properties to stored nodes. The first SET takes the lock under which the others are read."""
    key = quote_identifier(target.key)
    names = map(quote_identifier, records.node_columns)
    assignments = ", ".join(f"n.{name} = coalesce(n.{name}, $rows[i].{name})" for name in names)
    text = f"{_MATCH_NODE} AND n.{key} = $rows[i].{key} SET n.{key} = n.{key} SET {assignments} RETURN count(*)"
    columns: dict[str, Column] = {"ids": ids[indices], "rows": RecordSequence(records.node_columns, indices)}
    _execute_all_rows(execute, Statement("Adding properties", text, columns, weight=weight), target)


def _create_relationships(
    execute: Execute, records: GraphRecords, target: LoadTarget, ids: IntArray, indices: IntArray, verify_keys: bool
) -> None:
    assert target.relationship
    columns: dict[str, Column] = {"rows": RecordSequence(records.edge_columns, indices)}
    text, keys = "", records.node_columns[target.key]
    for end, nodes in (("a", records.source[indices]), ("b", records.target[indices])):
        columns[end], condition = ids[nodes], f"{end}:{LOADING_LABEL}"
        if verify_keys:  # the id of a stored node may have been reused since the plan
            columns[f"{end}Keys"] = [keys[index] for index in nodes.tolist()]
            condition = f"{end}.{quote_identifier(target.key)} = ${end}Keys[i]"
        text += f"MATCH ({end}) WHERE {format_id_seek(end, f'${end}[i]')} AND {condition} "
    text += f"CREATE (a)-[r:{quote_identifier(target.relationship)}]->(b) SET r = $rows[i] RETURN count(*)"
    _execute_all_rows(execute, Statement("Creating relationships", text, columns), target)


def _execute_all_rows(execute: Execute, statement: Statement, target: LoadTarget) -> None:
    """Run a statement that returns the number of its matched rows, and require that all matched."""
    if sum(count for (count,) in execute(statement)) < len(statement):
        raise DatabaseError(f"Nodes with the label {target.label!r} were deleted during the load. Run it again.")
