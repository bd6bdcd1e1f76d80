"""Check the labels, relationship types and properties of a selection against the database."""

from collections.abc import Mapping, Sequence

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import IntArray
from graphclust.neo4j.client.batches import BATCH_SIZE, MATCH_BY_ID, read_rows
from graphclust.neo4j.client.cypher import format_label_expression, quote_identifier
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading.selection import Selection
from graphclust.neo4j.schema import run_record


def check_names(store: Store, selection: Selection) -> None:
    """Raise ``InputError`` for a label, relationship type or key property of ``selection`` that matches nothing."""
    for label in (*selection.label, *selection.through):
        match = f"MATCH (n{format_label_expression([label])})"
        if not has_rows(store, match):
            known = sorted({name for (name,) in read_rows(store, "CALL db.labels()")} - {label, *run_record.OWN_LABELS})
            raise InputError(f"No node has the label {label!r}. {validation.format_suggestion(label, known)}")
        key = selection.key.get(label) if isinstance(selection.key, Mapping) else None
        if key and not has_rows(store, f"{match} WHERE n.{quote_identifier(key)} IS NOT NULL"):
            suggestion = validation.format_suggestion(key, read_property_names(store, match, "n"))
            raise InputError(f"No node with the label {label!r} has the property {key!r}. {suggestion}")
    for name in selection.relationship:
        if not has_relationships(store, [name]):
            suggestion = validation.format_suggestion(name, sorted(read_relationship_types(store) - {name}))
            raise InputError(f"No relationship has the type {name!r}. {suggestion}")


def check_connections(store: Store, selection: Selection) -> None:
    """Raise ``InputError`` for a relationship type or a label in ``through`` that the selected labels cannot use."""
    node, types = f"(n{format_label_expression(selection.label)})", format_label_expression(selection.relationship)
    for label in selection.through:
        if not has_rows(store, f"MATCH {node}-[{types}]-({format_label_expression([label])})"):
            raise InputError(
                f"No selected relationship joins the nodes to {label!r}. Check through= and relationship=."
            )
    other_node = f"({format_label_expression(selection.label + selection.through)})"
    for name in selection.relationship if selection.label else ():
        match = f"MATCH {node}-[{format_label_expression([name])}]-{other_node}"
        if selection.type_weights.get(name, 1) and not has_rows(store, match):
            raise InputError(
                f"No {name!r} relationship joins two selected nodes. Add the label of its other end to label=, "
                "or to through= to link nodes by their shared neighbors."
            )


def has_rows(store: Store, match: str) -> bool:
    """Return whether the Cypher clauses ``match`` produce a row."""
    return bool(read_rows(store, f"{match} RETURN 1 LIMIT 1"))


def has_relationships(store: Store, types: Sequence[str]) -> bool:
    """Return whether a relationship of one of ``types`` exists."""
    return has_rows(store, f"MATCH ()-[{format_label_expression(types)}]->()")


def read_relationship_types(store: Store) -> set[str]:
    """Return the relationship types in use, without graphclust's own."""
    return {name for (name,) in read_rows(store, "CALL db.relationshipTypes()")} - set(run_record.OWN_TYPES)


def read_property_names(store: Store, match: str, variable: str, **parameters: object) -> list[str]:
    """Return the sorted property names of ``variable`` in the first rows of ``match``."""
    text = f"{match} WITH {variable} LIMIT {BATCH_SIZE} UNWIND keys({variable}) AS key RETURN DISTINCT key ORDER BY key"
    return [name for (name,) in read_rows(store, text, **parameters)]


def read_run_property_names(store: Store) -> set[str]:
    """Return the node properties that stored runs may have written."""
    return {name for run in run_record.read_runs(store) for name in run_record.get_node_property_names(run.name)}


def filter_existing_properties(store: Store, names: Sequence[str]) -> list[str]:
    """Return those of ``names`` that were ever a property in this database. No node can have the others."""
    text = "CALL db.propertyKeys() YIELD propertyKey WHERE propertyKey IN $names RETURN propertyKey"
    existing = {name for (name,) in read_rows(store, text, names=list(names))}
    return [name for name in names if name in existing]


def build_missing_property_error(store: Store, ids: IntArray, name: object) -> InputError:
    """Return the error for the property ``name``, which none of the nodes ``ids`` has."""
    known = read_property_names(store, MATCH_BY_ID, "n", ids=ids[:BATCH_SIZE])
    return InputError(f"No selected node has the property {name!r}. {validation.format_suggestion(name, known)}")
