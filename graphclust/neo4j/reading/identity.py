"""Recognize nodes across transactions. Neo4j reuses ids, so each id is kept with a fingerprint that must match."""

import operator
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from graphclust.core.typing import BoolArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.keys import NOT_FOUND
from graphclust.neo4j.client.batches import (
    MATCH_BY_ID,
    find_id_indices,
    read_columns,
    read_in_batches,
    read_node_columns,
    read_rows,
    to_id_array,
)
from graphclust.neo4j.client.cypher import format_label_expression, quote_identifier
from graphclust.neo4j.client.element_ids import format_id, format_ids_seek
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading import catalog
from graphclust.neo4j.reading.selection import Selection
from graphclust.neo4j.schema import run_record

_SAMPLE_SIZE = 200  # nodes that show which properties distinguish nodes
_IDENTIFIER_NAME = re.compile(r"(^|[\W_])(?i:id|uu?id|guid|key|code|name|title|e?mail|ur[il])$|[a-z](Id|ID|Key|Code)$")

# A short text for the value v. Eight entries represent a list, so that embeddings stay cheap. Stored runs depend on it.
_VALUE_DIGEST = (
    "coalesce(CASE WHEN v IS :: LIST<ANY> NOT NULL "
    "THEN reduce(s = '', j IN range(1, 8) | s + ',' + coalesce(toStringOrNull(v[j * size(v) / 9]), '')) "
    "ELSE left(toStringOrNull(v), 200) END, '')"
)


@dataclass(frozen=True, eq=False)
class DataOrigin:
    """The stored nodes that data was read from. It is carried in ``Keys.origin``, through a method to the write.

    Attributes
    ----------
    selection : Selection
    ids : ndarray of shape (n_nodes,)
        The node ids at the time of reading.
    fingerprints : list of length n_nodes
        The fingerprint of each node: its key or, without a key, a digest of some of its properties.
    fingerprint_properties : tuple of str
        The properties in that digest.
    """

    selection: Selection
    ids: IntArray
    fingerprints: list[Any]
    fingerprint_properties: tuple[str, ...] = ()

    @property
    def fingerprint_expression(self) -> str:
        """The Cypher expression for the fingerprint of the node ``n``."""
        return format_fingerprint(self.selection.key, self.fingerprint_properties)

    @property
    def label_condition(self) -> str:
        """The Cypher condition that the node ``n`` still has a selected label."""
        return format_label_condition("n", self.selection.label)

    def take(self, indices: IntArray) -> DataOrigin:
        """Return the origin of the nodes at ``indices``."""
        return replace(
            self, ids=self.ids[indices], fingerprints=[self.fingerprints[index] for index in indices.tolist()]
        )


def format_label_condition(variable: str, labels: Sequence[str] = ()) -> str:
    """Return the condition that a node has one of ``labels`` or, without any, that it is not graphclust's own."""
    return f"{'' if labels else 'NOT '}{variable}{format_label_expression(labels or run_record.OWN_LABELS)}"


def format_type_condition(selection: Selection) -> str:
    """Return the condition that the relationship ``r`` is of a type that is read when ``relationship`` is not given."""
    return f"NOT r{format_label_expression((*run_record.OWN_TYPES, *selection.decision_types))}"


def format_key(key: str | Mapping[str, str] | None) -> str:
    r"""Return the Cypher expression for the key of the node ``n``: a property, "Label:value", or its element id.

    >>> print(format_key({"A": "id"}))
    coalesce(CASE WHEN n:`A` THEN 'A:' + toStringOrNull(n.`id`) END)
    """
    if not isinstance(key, Mapping):
        return f"n.{quote_identifier(key)}" if key else "elementId(n)"
    cases = (
        f"CASE WHEN n:{quote_identifier(label)} "
        f"THEN {_quote_text(f'{label}:')} + toStringOrNull({format_key(name)}) END"
        for label, name in key.items()
    )
    return f"coalesce({', '.join(cases)})"


def _quote_text(text: str) -> str:
    """The parser decodes unicode escapes before string escapes, so a backslash is written as its code point."""
    return "'" + re.sub(r"[\\']", lambda match: r"\u005C" + match[0].replace("\\", r"\u005C"), text) + "'"


def format_fingerprint(key: str | Mapping[str, str] | None, fingerprint_properties: Sequence[str]) -> str:
    """Return the Cypher expression for the fingerprint of the node ``n``. See ``DataOrigin``."""
    if key:
        return format_key(key)
    values = ", ".join(map(format_key, fingerprint_properties))
    return f"reduce(text = '', v IN [{values}] | text + '|' + {_VALUE_DIGEST})"


def sample_ids(ids: IntArray) -> list[int]:
    """Return a few hundred evenly spaced ``ids``."""
    return ids[:: max(1, len(ids) // _SAMPLE_SIZE)].tolist()


def choose_fingerprint_properties(store: Store, selection: Selection, ids: IntArray) -> tuple[str, ...]:
    """Return, for each label, the properties that are named like identifiers and unique in a sample, or else all."""
    run_properties = catalog.read_run_property_names(store)
    chosen: set[str] = set()
    for match in [f"MATCH (n{format_label_expression([label])})" for label in selection.label] or [MATCH_BY_ID]:
        digests = f"[k IN keys(n) | [k, [v IN [n[k]] | {_VALUE_DIGEST}][0]]]"
        rows = read_rows(store, f"{match} WITH n LIMIT {2 * _SAMPLE_SIZE} RETURN {digests}", ids=sample_ids(ids))
        sample = [dict(pairs) for (pairs,) in rows]
        names = {name for node in sample for name in node if name not in run_properties and "\\u" not in name}
        unique = {name for name in names if len({node[name] for node in sample if name in node}) == len(sample)}
        chosen |= set(filter(_IDENTIFIER_NAME.search, unique)) or names
    return tuple(sorted(chosen))


def locate_nodes(store: Store, origin: DataOrigin, graph: Graph | None = None) -> IntArray:
    """Find the current ids of nodes that were read earlier.

    Parameters
    ----------
    store : Store
    origin : DataOrigin
    graph : Graph, optional
        The graph that was read. Without a key, its edges distinguish nodes whose fingerprints are equal.

    Returns
    -------
    ids : ndarray of shape (n_nodes,)
        ``NOT_FOUND`` for a node that was deleted, has lost its label, or cannot be told from another.
    """
    selection = origin.selection
    indices, (actual,) = read_node_columns(
        store, origin.ids, [origin.fingerprint_expression], "Checking nodes", origin.label_condition
    )
    is_same = np.zeros(len(origin.ids), bool)
    expected = list(map(origin.fingerprints.__getitem__, indices.tolist()))
    is_same[indices] = expected == actual or list(map(operator.eq, expected, actual, strict=True))
    ids = np.where(is_same, origin.ids, NOT_FOUND)
    if selection.key and not is_same.all():
        _find_by_key(store, origin, ids)
    elif graph and not (selection.key or selection.query or selection.through or selection.is_points):
        ids[_find_unverified(store, origin, graph)] = NOT_FOUND
    return ids


def _find_by_key(store: Store, origin: DataOrigin, ids: IntArray) -> None:
    """Fill in each ``NOT_FOUND`` of ``ids`` whose key is on exactly one node, as after an export and import."""
    index_by_key = {origin.fingerprints[index]: index for index in np.flatnonzero(ids == NOT_FOUND).tolist()}
    match = f"MATCH (n) WHERE {origin.label_condition} AND {origin.fingerprint_expression} IN $keys"
    node_ids, keys = read_columns(
        store, match, [format_id("n"), origin.fingerprint_expression], {"keys": list(index_by_key)}
    )
    counts = Counter(keys)
    for node_id, key in zip(node_ids, keys, strict=True):
        if counts[key] == 1:
            ids[index_by_key[key]] = node_id


def _find_unverified(store: Store, origin: DataOrigin, graph: Graph) -> BoolArray:
    """Return a mask of the nodes that have no unique fingerprint and none of their former neighbors."""
    counts = Counter(origin.fingerprints)
    mask = np.array([counts[fingerprint] > 1 or not fingerprint.strip("|") for fingerprint in origin.fingerprints])
    mask &= np.bincount(np.concatenate([graph.source, graph.target]), minlength=graph.n_nodes) > 0
    edge_codes = graph.source.astype(np.int64) * graph.n_nodes + graph.target  # sorted
    types = origin.selection.relationship
    match = f"MATCH (n)-[r{format_label_expression(types)}]-(m) WHERE {format_ids_seek('n')}"
    match += "" if types else f" AND {format_type_condition(origin.selection)}"
    expressions = [format_id("n"), format_id("m")]
    for endpoints in read_in_batches(store, origin.ids[mask], match, expressions, list, "Checking neighbors"):
        node, neighbor = (find_id_indices(origin.ids, to_id_array(column)) for column in endpoints)
        codes = np.minimum(node, neighbor) * graph.n_nodes + np.maximum(node, neighbor)
        mask[node[edge_codes[np.searchsorted(edge_codes, codes).clip(max=len(edge_codes) - 1)] == codes]] = False
    return mask
