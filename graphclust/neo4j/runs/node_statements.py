"""The statements that set and remove a run's properties on the user's nodes. Only differences are written.

Each statement checks again that its node is the one that the plan saw, and replaces only a value that is absent or
graphclust's, since others may write between the plan and a batch.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from graphclust.core.typing import IntArray
from graphclust.graph.keys import NOT_FOUND
from graphclust.neo4j.client.batches import as_objects, is_among
from graphclust.neo4j.client.cypher import quote_identifier
from graphclust.neo4j.client.element_ids import format_id_seek
from graphclust.neo4j.client.store import ArrayColumn, BulkOperations, Column, Row
from graphclust.neo4j.reading.identity import DataOrigin
from graphclust.neo4j.runs.ownership import PropertyOwnership
from graphclust.neo4j.transactions import Statement


def build_node_update(
    origin: DataOrigin, ids: IntArray, new: Mapping[str, ArrayColumn], old: Mapping[str, ArrayColumn]
) -> tuple[Statement, IntArray]:
    """Build the statement that gives nodes their new values, and removes the run's other properties from them.

    Parameters
    ----------
    origin : DataOrigin
        The fingerprints of the nodes.
    ids : ndarray of shape (n_nodes,)
        ``NOT_FOUND`` for a node to skip.
    new, old : mapping of columns of length n_nodes
        The values to set, the cluster first, and the values that graphclust owns now.

    Returns
    -------
    statement : Statement
        It returns lists of the rows whose node has its cluster afterwards.
    indices : ndarray of shape (n_rows,)
        The node index of each row.
    """
    is_different = np.full(len(ids), not old)
    for name in {*new, *old} if old else ():
        is_different |= np.asarray(new.get(name)) != np.asarray(old.get(name))
    indices = np.flatnonzero(is_different & (ids != NOT_FOUND))
    indices = indices[np.argsort(ids[indices])]  # all writers lock in one order, and the store is traversed once
    new, old = ({name: column[indices] for name, column in columns.items()} for columns in (new, old))
    guard = f"{origin.fingerprint_expression} = $guards[i]", as_objects(origin.fingerprints)[indices]
    suffix = f"WITH i WHERE n.{quote_identifier(next(iter(new)))} = $new0[i] RETURN collect($start + i)"
    return _build_swap("Writing clusters", ids[indices], new, old, guard, suffix), indices


def build_node_removal(
    ids: IntArray, values: Mapping[str, ArrayColumn], marker_name: str, markers: Column
) -> Statement:
    """Build the statement that removes ``values`` from the nodes ``ids`` that have ``markers``. None matches any."""
    guard = f"($guards[i] IS NULL OR n.{quote_identifier(marker_name)} = $guards[i])", markers
    return _build_swap("Removing earlier clusters", ids, {}, values, guard)


def build_departed_removal(ownership: PropertyOwnership, remaining_ids: IntArray) -> Statement:
    """Build the statement that removes graphclust's values from all nodes other than ``remaining_ids``."""
    ids = np.sort(ownership.ids[ownership.has_owned_value & ~is_among(ownership.ids, remaining_ids)])
    values, marker_name = ownership.get_owned_values(ids), ownership.names.marker
    return build_node_removal(ids, values, marker_name, values.get(marker_name, []))


def _build_swap(
    stage: str,
    ids: IntArray,
    new: Mapping[str, ArrayColumn],
    old: Mapping[str, ArrayColumn],
    guard: tuple[str, Column],
    suffix: str = "",
) -> Statement:
    """Set each property to ``new`` where it is absent or equals ``old``. An empty column stands for nulls."""
    names = list(dict.fromkeys([*new, *old]))
    columns: dict[str, Column] = {"ids": ids, "guards": guard[1]}
    entries = []
    for i, name in enumerate(names):
        columns |= {f"new{i}": new.get(name, []), f"old{i}": old.get(name, [])}
        key = quote_identifier(name)
        entries.append(f"{key}: coalesce(nullIf(n.{key}, $old{i}[i]), $new{i}[i])")
    # Cypher locks the node before it evaluates a literal map whose entries read the properties that they set.
    update = f"SET n += {{{', '.join(entries)}}}"
    text = f"MATCH (n) WHERE {format_id_seek('n', '$ids[i]')} AND {guard[0]} {update} {suffix}"
    return Statement(stage, text, columns, shortcut=partial(_swap_in_bulk, names))


def _swap_in_bulk(names: list[str], bulk: BulkOperations, batch: Mapping[str, Any]) -> list[Row]:
    new, old = ({name: batch[f"{prefix}{i}"] for i, name in enumerate(names)} for prefix in ("new", "old"))
    return [[bulk.swap_properties(batch["ids"], new, old) + batch["start"]]]
