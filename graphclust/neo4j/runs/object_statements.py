"""The statements on the nodes and relationships that a run creates. Only differences are written.

An obsolete object to which the user has added anything is archived instead of deleted. That is decided under its lock.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.keys import NOT_FOUND
from graphclust.neo4j.client.batches import find_id_indices
from graphclust.neo4j.client.cypher import quote_identifier
from graphclust.neo4j.client.element_ids import format_id_seek
from graphclust.neo4j.client.store import BulkOperations, Column, Row
from graphclust.neo4j.runs.run_objects import IS_FORMAT_1, Relationships
from graphclust.neo4j.schema import run_record
from graphclust.neo4j.schema.run_record import ARCHIVE_LABEL, CLUSTER_LABEL, PAIR_TYPE, RUN_LABEL, SNAPSHOT_LABEL
from graphclust.neo4j.transactions import Execute, Statement

CLUSTER_WEIGHT = 4  # a node with ten properties takes as much transaction memory as this many node updates
_CHUNK_WEIGHT = 200
_MATCH_RELATIONSHIP = "MATCH ()-[r]->() WHERE elementId(r) = $ids[i] AND r.run = $name"


def format_node_match(label: str) -> str:
    """Return the clause that matches the run's node ``c`` with ``label`` and the element id ``$ids[i]``."""
    return f"MATCH (c) WHERE elementId(c) = $ids[i] AND c:{label} AND c.run = $name"


def format_member_match(variable: str, name: str) -> str:
    """Return the clause that matches a user's node by id and marker, from the column ``variable`` and its markers."""
    marker = quote_identifier(run_record.get_node_property_names(name).marker)
    seek = format_id_seek(variable, f"${variable}[i]")
    return f"MATCH ({variable}) WHERE {seek} AND {variable}.{marker} = ${variable}Markers[i]"


def execute_removals(execute: Execute, statements: Sequence[Statement]) -> int:
    """Run statements of the ``build_..._removal`` functions, and return the number of archived objects."""
    return sum(n_archived for statement in statements for (n_archived,) in execute(statement))


def build_run_update(name: str, summary: Mapping[str, Any], **state: Any) -> Statement:
    """Build the statement that sets fields of the summary, and other properties, on the run's node."""
    text = f"MATCH (run:{RUN_LABEL} {{name: $name}}) SET run += $fields"
    fields = run_record.encode_summary(summary) | state
    return Statement("Recording the run", text, constants={"name": name, "fields": fields})


def build_run_removal(name: str) -> Statement:
    """Build the statement that removes the run's node."""
    text = f"MATCH (c:{RUN_LABEL} {{name: $name}}) {_format_node_removal(RUN_LABEL, '$own')}"
    return Statement("Removing the run", text, constants={"name": name, "own": list(run_record.RUN_PROPERTIES)})


def build_chunk_creation(name: str, token: str, part: str, chunks: list[str]) -> Statement:
    """Build the statement that stores one part of a snapshot."""
    text = f"CREATE (:{SNAPSHOT_LABEL} {{run: $name, ledger: $token, part: $part, index: $start + i, data: $data[i]}})"
    constants = {"name": name, "token": token, "part": part}
    return Statement("Staging the result", text, {"data": chunks}, constants, _CHUNK_WEIGHT)


def build_chunk_removal(name: str, element_ids: Column) -> Statement:
    """Build the statement that removes nodes of earlier snapshots."""
    text = f"{format_node_match(SNAPSHOT_LABEL)} SET c.run = c.run {_format_node_removal(SNAPSHOT_LABEL, '$own')}"
    constants = {"name": name, "own": list(run_record.SNAPSHOT_PROPERTIES)}
    return Statement("Removing the earlier result", text, {"ids": element_ids}, constants, _CHUNK_WEIGHT)


def build_cluster_removal(name: str, element_ids: Column) -> Statement:
    """Build the statement that removes cluster nodes. The run's own relationships must be removed first."""
    own = (
        f"$own + CASE WHEN {IS_FORMAT_1} THEN [] ELSE $ownSinceFormat2 END "
        "+ CASE WHEN c.title = c.generatedTitle THEN ['title'] ELSE [] END"
    )
    text = f"{format_node_match(CLUSTER_LABEL)} SET c.run = c.run {_format_node_removal(CLUSTER_LABEL, own)}"
    constants = {
        "name": name,
        "own": list(run_record.FORMAT_1_CLUSTER_PROPERTIES),
        "ownSinceFormat2": list(run_record.FORMAT_2_CLUSTER_PROPERTIES),
    }
    return Statement("Removing cluster nodes", text, {"ids": element_ids}, constants, CLUSTER_WEIGHT)


def build_relationship_removal(name: str, element_ids: Column, own_property: str) -> Statement:
    """Build the statement that removes relationships whose own properties are ``run`` and ``own_property``."""
    is_kept = f"any(key IN keys(r) WHERE NOT key IN ['run', '{own_property}'])"
    removal = _format_removal("r", is_kept, "SET r.archivedRun = r.run REMOVE r.run")
    text = f"{_MATCH_RELATIONSHIP} SET r.run = r.run {removal}"
    return Statement("Removing earlier relationships", text, {"ids": element_ids}, {"name": name})


def build_pair_statements(
    name: str,
    stored: Relationships,
    ids: IntArray,
    markers: IntArray,
    pairs: IntArray,
    probabilities: FloatArray,
    is_updating: bool,
) -> tuple[Statement, list[Statement]]:
    """Build the statements that turn the stored consensus edges into new ones.

    Parameters
    ----------
    name : str
        The run.
    stored : Relationships
    ids, markers : ndarray of shape (n_nodes,)
    pairs : ndarray of shape (n_pairs, 2)
        Node indices.
    probabilities : ndarray of shape (n_pairs,)
    is_updating : bool
        Whether the relationships that persist get the new probability.

    Returns
    -------
    removal : Statement
    updates : list of Statement
    """
    sources, targets = find_id_indices(ids, stored.sources), find_id_indices(ids, stored.targets)
    stored_codes = np.where((sources == NOT_FOUND) | (targets == NOT_FOUND), NOT_FOUND, sources * len(ids) + targets)
    matches = find_id_indices(stored_codes, pairs[:, 0].astype(np.int64) * len(ids) + pairs[:, 1])
    kept, new = np.flatnonzero(matches != NOT_FOUND), np.flatnonzero(matches == NOT_FOUND)
    changed = kept[(stored.values[matches[kept]] != probabilities[kept]) & is_updating]
    new = new[np.argsort(ids[pairs[new, 0]], kind="stable")]  # the store is traversed once

    def create_in_bulk(bulk: BulkOperations, batch: Mapping[str, Any]) -> list[Row]:
        properties = {"run": [name] * batch["count"], "probability": batch["p"]}
        bulk.create_relationships(batch["a"], batch["b"], PAIR_TYPE, properties)
        return []

    update = f"{_MATCH_RELATIONSHIP} SET r.probability = $p[i]"
    updated = {"ids": stored.element_ids[matches[changed]], "p": probabilities[changed]}
    create = " ".join(format_member_match(end, name) for end in "ab")
    create += f" CREATE (a)-[:{PAIR_TYPE} {{run: $name, probability: $p[i]}}]->(b)"
    created: dict[str, Column] = {"p": probabilities[new]}
    for end, indices in zip("ab", pairs[new].T, strict=True):
        created |= {end: ids[indices], f"{end}Markers": markers[indices]}
    return build_relationship_removal(name, np.delete(stored.element_ids, matches[kept]), "probability"), [
        Statement("Updating relationships", update, updated, {"name": name}),
        Statement("Writing relationships", create, created, {"name": name}, shortcut=create_in_bulk),
    ]


def _format_node_removal(label: str, own_properties: str) -> str:
    is_kept = f"size(labels(c)) > 1 OR EXISTS {{ (c)--() }} OR any(key IN keys(c) WHERE NOT key IN {own_properties})"
    return _format_removal("c", is_kept, f"SET c:{ARCHIVE_LABEL} REMOVE c:{label}")


def _format_removal(variable: str, is_kept: str, archive: str) -> str:
    return (
        f"WITH {variable}, {is_kept} AS kept FOREACH (once IN CASE WHEN kept THEN [1] ELSE [] END | {archive}) "
        f"FOREACH (once IN CASE WHEN kept THEN [] ELSE [1] END | DELETE {variable}) "
        "RETURN count(CASE WHEN kept THEN 1 END)"
    )
