"""Read relationships with their weights. A weight is never guessed, and a missing one takes no default."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import Array, IntArray
from graphclust.graph.adjacency import WeightType
from graphclust.graph.column_names import is_id_name
from graphclust.graph.keys import NOT_FOUND
from graphclust.neo4j.client.batches import (
    BATCH_SIZE,
    find_id_indices,
    read_columns,
    read_in_batches,
    read_rows,
    to_id_array,
)
from graphclust.neo4j.client.cypher import format_label_expression, quote_identifier
from graphclust.neo4j.client.element_ids import format_id, format_ids_seek
from graphclust.neo4j.client.store import BulkOperations, Store
from graphclust.neo4j.reading import catalog, nodes
from graphclust.neo4j.reading.identity import format_type_condition
from graphclust.neo4j.reading.selection import JobLimits, Selection
from graphclust.neo4j.schema.run_record import OWN_TYPES

_MATCH_LISTED = "MATCH (n)-[r]->(m) WHERE elementId(r) IN $listed"
_NUMERIC_PROPERTIES = "[key IN keys(r) WHERE toFloatOrNull(r[key]) IS NOT NULL]"  # with text, which LOAD CSV stores


class RelationshipGroup(NamedTuple):
    """Relationship types that are weighted alike."""

    types: tuple[str, ...]  # empty for all types
    weight_name: str | None
    weight_type: WeightType | None
    factor: float | None = None  # None unless the selection weights each type
    is_query_column: bool = False  # whether weight_name is a column of the user's query


class Relationships(NamedTuple):
    """Stored relationships, with parallel ones and self-loops. All arrays have shape (n_relationships,)."""

    source: IntArray  # node ids
    target: IntArray
    # With a weight: float64, or objects if one is missing or not a number.
    # Without: each relationship's numeric property names, or None if they were not read.
    values: Array | None
    group: RelationshipGroup

    def select(self, mask: Array) -> Self:
        """Return the relationships that ``mask``, or an array of indices, selects."""
        values = None if self.values is None else self.values[mask]
        return self._replace(source=self.source[mask], target=self.target[mask], values=values)


def iter_groups(selection: Selection) -> Iterator[RelationshipGroup]:
    """Yield one group of all selected types or, if the selection weights each type, one for each that is not 0."""
    names = selection.similarity or selection.distance
    weight_type: WeightType = "distance" if selection.distance else "similarity"
    if not selection.type_weights and not isinstance(names, Mapping):
        yield RelationshipGroup(selection.relationship, names, weight_type if names else None)
        return
    for type_name in selection.relationship:
        name = names.get(type_name) if isinstance(names, Mapping) else names
        if factor := selection.type_weights.get(type_name, 1.0):
            yield RelationshipGroup((type_name,), name, weight_type if name else None, factor)


def read_listed_relationships(store: Store, selection: Selection) -> Relationships:
    """Read the relationships of ``selection.relationship_ids``."""
    (group,), parameters = iter_groups(selection), {"listed": list(selection.relationship_ids or ())}
    types = {name for (name,) in read_rows(store, f"{_MATCH_LISTED} RETURN DISTINCT type(r)", **parameters)}
    if (own_types := types & set(OWN_TYPES)) and own_types != types:
        raise InputError(
            f"The listed relationships include {min(own_types)}, which graphclust wrote. Name the types that you match."
        )
    columns = read_columns(store, _MATCH_LISTED, _list_expressions(selection, group), parameters)
    return concatenate_batches([convert_columns(columns)], group)


def read_direct_relationships(
    store: Store, selection: Selection, group: RelationshipGroup, ids: IntArray, limits: JobLimits
) -> Relationships:
    """Read at least those relationships of ``group`` that start at the nodes ``ids`` and touch no shared neighbor."""
    if group.types and not selection.through and isinstance(store, BulkOperations):
        source, target, weights, numeric_names = store.read_relationships(
            ids, group.types, group.weight_name, finds_numeric_names=_must_declare_weights(selection, group)
        )
        limits.check("values", int((find_id_indices(ids, source) != NOT_FOUND).sum()), "relationships")
        is_valid = not np.isnan(weights).any() if group.weight_name else all(map(is_id_name, numeric_names))
        if is_valid:  # otherwise Cypher reads the actual values
            return Relationships(source, target, weights if group.weight_name else None, group)
    match = _format_match(selection, group, "->(m)")
    if labels := format_label_expression(selection.through):
        match += f" AND NOT (n{labels} OR m{labels})"
    return _read_batches(store, selection, group, match, ids, limits)


def read_incidence(
    store: Store, selection: Selection, group: RelationshipGroup, ids: IntArray, limits: JobLimits
) -> Relationships:
    """Read the relationships of ``group`` between the nodes ``ids``, as sources, and the labels in ``through``."""
    match = _format_match(selection, group, f"-(m{format_label_expression(selection.through)})")
    return _read_batches(store, selection, group, match, ids, limits)


def resolve_weights(store: Store, selection: Selection, relationships: Relationships) -> Relationships:
    """Check that every relationship has its weight.

    Returns
    -------
    Relationships
        ``values`` holds the weights, or is None. Under ``skip_incomplete``, those without a weight are dropped.

    Raises
    ------
    InputError
        If a weight is missing, or there are numeric properties and the selection does not say what they measure.
    """
    source, target, values, group = relationships
    if not group.weight_name:
        if values is not None and (names := sorted(name for name in set().union(*values) if not is_id_name(name))):
            raise build_undeclared_weights_error(names)
        return relationships._replace(values=None)
    assert values is not None
    if values.dtype != object or (is_present := np.array([type(value) is not dict for value in values])).all():
        return relationships
    remedy = "To mix weighted and unweighted types, give each type a weight, as in relationship={'A': 1, 'B': 0.5}."
    remedy = f" {remedy}" if len(group.types) > 1 else ""
    if not is_present.any() and not group.is_query_column:
        raise build_missing_weight_error(store, selection, relationships, remedy)
    if selection.skip_incomplete:
        return relationships.select(is_present)
    first, second = (nodes.read_node_key(store, ids[is_present.argmin()], selection) for ids in (source, target))
    raise InputError(
        f"{(~is_present).sum():,} of {len(is_present):,} relationships have no {group.weight_name!r}, such as the one "
        f"between {first!r} and {second!r}. Set the property, or pass skip_incomplete=True to omit them.{remedy}"
    )


def has_any_weight(relationships: Relationships) -> bool:
    """Return whether at least one relationship has the weight property of its group."""
    values = relationships.values
    return bool(relationships.group.weight_name) and values is not None and any(type(v) is not dict for v in values)


def build_missing_weight_error(
    store: Store, selection: Selection, relationships: Relationships, remedy: str = ""
) -> InputError:
    """Return the error for a weight property that none of ``relationships`` has."""
    name, is_listed = relationships.group.weight_name, selection.relationship_ids is not None
    match = _MATCH_LISTED if is_listed else _format_match(selection, relationships.group, "-(m)")
    parameters = {"ids": np.unique(relationships.source[:BATCH_SIZE]), "listed": list(selection.relationship_ids or ())}
    suggestion = validation.format_suggestion(name, catalog.read_property_names(store, match, "r", **parameters))
    return InputError(f"No selected relationship has the property {name!r}. {suggestion}{remedy}")


def build_undeclared_weights_error(names: list[str]) -> InputError:
    """Return the error for numeric properties or columns ``names`` whose meaning is not given."""
    return InputError(
        f"The relationships carry numbers ({validation.format_values(names)}). Pass similarity={names[-1]!r} if larger "
        f"is closer, distance={names[0]!r} if larger is further apart, or weighted=False to ignore them."
    )


def convert_columns(columns: list[list[Any]]) -> list[Array]:
    """Convert two columns of node ids to int64, and any further one to float64 or, failing that, to objects."""
    source, target, *others = columns
    dtypes = [np.float64 if set(map(type, values)) <= {int, float} else object for values in others]
    return [to_id_array(source), to_id_array(target), *map(np.fromiter, others, dtypes, strict=True)]


def concatenate_batches(batches: Iterable[list[Array]], group: RelationshipGroup) -> Relationships:
    """Join results of ``convert_columns``."""
    source, target, *others = map(np.concatenate, zip(*batches, strict=True))
    return Relationships(source, target, others[0] if others else None, group)


def _format_match(selection: Selection, group: RelationshipGroup, other_end: str) -> str:
    match = f"MATCH (n)-[r{format_label_expression(group.types)}]{other_end} WHERE {format_ids_seek('n')}"
    return match if group.types else f"{match} AND {format_type_condition(selection)}"


def _must_declare_weights(selection: Selection, group: RelationshipGroup) -> bool:
    return selection.weighted and not group.weight_name and group.factor is None


def _list_expressions(selection: Selection, group: RelationshipGroup) -> list[str]:
    endpoints = [format_id("n"), format_id("m")]
    if group.weight_name:
        return [*endpoints, f"r.{quote_identifier(group.weight_name)}"]
    return [*endpoints, _NUMERIC_PROPERTIES] if _must_declare_weights(selection, group) else endpoints


def _read_batches(
    store: Store, selection: Selection, group: RelationshipGroup, match: str, ids: IntArray, limits: JobLimits
) -> Relationships:
    batches, count, expressions = [], 0, _list_expressions(selection, group)
    for batch in read_in_batches(store, np.sort(ids), match, expressions, convert_columns, "Reading relationships"):
        batches.append(batch)
        limits.check("values", count := count + len(batch[0]), "relationships")
    return concatenate_batches(batches, group)
