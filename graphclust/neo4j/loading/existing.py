"""Find the nodes and relationships of a load that the database already has."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from graphclust.core.errors import DatabaseError
from graphclust.core.typing import IntArray
from graphclust.graph.keys import NOT_FOUND
from graphclust.neo4j.client.batches import BATCH_SIZE, read_columns, read_rows
from graphclust.neo4j.client.cypher import quote_identifier
from graphclust.neo4j.client.element_ids import format_id, format_id_seek
from graphclust.neo4j.client.store import Column, Row, Store
from graphclust.neo4j.loading.records import GraphRecords, RecordSequence
from graphclust.runtime.parallel import split_range


class LoadTarget(NamedTuple):
    """The label of the nodes, the type of the relationships (None for none), and the property of the keys."""

    label: str
    relationship: str | None
    key: str


def find_nodes(store: Store, target: LoadTarget, keys: list[Any]) -> IntArray:
    """Return the id of the node with each of ``keys``, or ``NOT_FOUND``."""
    key = f"n.{quote_identifier(target.key)}"
    match = f"MATCH (n:{quote_identifier(target.label)}) WHERE {key}"
    for (stored,) in read_rows(store, f"{match} IS NOT NULL RETURN {key} LIMIT 1"):
        if {isinstance(value, str) for value in keys} == {not isinstance(stored, str)}:
            raise DatabaseError(
                f"Nodes with the label {target.label!r} have keys such as {target.key} = {stored!r}, which cannot "
                f"match keys such as {keys[0]!r}. Convert the keys to that type, or choose another label."
            )
    stored_keys, ids = read_columns(store, f"{match} IN $keys", [key, format_id("n")], {"keys": keys})
    if len(id_by_key := dict(zip(stored_keys, ids, strict=True))) < len(ids):
        raise DatabaseError(
            f"Several nodes with the label {target.label!r} have {target.key} = "
            f"{Counter(stored_keys).most_common(1)[0][0]!r}, so nothing was loaded. Choose a unique key."
        )
    return np.array([id_by_key.get(value, NOT_FOUND) for value in keys], np.int64)


def find_incomplete_nodes(store: Store, records: GraphRecords, target: LoadTarget, ids: IntArray) -> IntArray:
    """Return the indices of the stored nodes that lack a property of ``records``. A different value is an error."""
    indices = np.flatnonzero(ids != NOT_FOUND)
    text = (
        f"MATCH (n) WHERE {format_id_seek('n', '$ids[i]')} UNWIND keys($rows[i]) AS name "
        "WITH i, name, n[name] AS stored, $rows[i][name] AS new "
        "WHERE new IS NOT NULL AND (stored IS NULL OR stored <> new) RETURN $start + i, name, stored"
    )
    columns: dict[str, Column] = {"ids": ids[indices], "rows": RecordSequence(records.node_columns, indices)}
    incomplete = set()
    for row, name, stored in _iter_batched_rows(store, text, columns):
        index = int(indices[row])
        if stored is not None:
            raise DatabaseError(
                f"The node with {target.key} = {records.node_columns[target.key][index]!r} already has {name!r} = "
                f"{stored!r:.60}, and the data has {records.node_columns[name][index]!r:.60}. A load never overwrites, "
                "so nothing was loaded. Omit that attribute, or choose another label."
            )
        incomplete.add(index)
    return np.array(sorted(incomplete), np.int64)


def find_new_edges(store: Store, records: GraphRecords, relationship: str, ids: IntArray) -> IntArray:
    """Return the indices of the edges that are not stored. Of k equal edges with m stored copies, k - m are new."""
    source, target = ids[records.source], ids[records.target]
    indices = np.flatnonzero((source != NOT_FOUND) & (target != NOT_FOUND))
    text = (
        f"MATCH (a) WHERE {format_id_seek('a', '$a[i]')} MATCH (b) WHERE {format_id_seek('b', '$b[i]')} "
        f"MATCH (a)-[r:{quote_identifier(relationship)}]-{'>' if records.directed else ''}(b) "
        "WHERE all(name IN keys($rows[i]) WHERE $rows[i][name] IS NULL OR r[name] = $rows[i][name]) "
        "RETURN $start + i, collect(DISTINCT elementId(r)), size([name IN keys($rows[i]) WHERE $rows[i][name] IS NULL])"
    )
    columns = {"a": source[indices], "b": target[indices], "rows": RecordSequence(records.edge_columns, indices)}
    is_new, matched = np.ones(len(source), bool), set()
    # A row with fewer missing values matches fewer relationships, so it is matched first.
    for row, element_ids, _ in sorted(_iter_batched_rows(store, text, columns), key=lambda row: row[2]):
        if match := next((element_id for element_id in element_ids if element_id not in matched), None):
            matched.add(match)
            is_new[indices[row]] = False
    return np.flatnonzero(is_new)


def _iter_batched_rows(store: Store, text: str, columns: Mapping[str, Any]) -> Iterator[Row]:
    """Run ``text`` for each row ``i`` of ``columns``. ``$start + i`` is the row's index."""
    for start, stop in split_range(len(columns["rows"]), BATCH_SIZE // 10):  # a row may hold an embedding
        batch = {name: column[start:stop] for name, column in columns.items()}
        yield from read_rows(store, f"UNWIND range(0, size($rows) - 1) AS i {text}", start=start, **batch)
