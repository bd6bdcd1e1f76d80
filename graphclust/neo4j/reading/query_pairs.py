"""Read the pairs that the user's query returns, counting each relationship of an undirected pattern once."""

import numpy as np

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import Array, IntArray
from graphclust.graph.adjacency import WeightType
from graphclust.neo4j.client.cypher import quote_identifier
from graphclust.neo4j.client.element_ids import format_id
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading import query_text
from graphclust.neo4j.reading.identity import format_label_condition
from graphclust.neo4j.reading.relationships import (
    RelationshipGroup,
    Relationships,
    build_undeclared_weights_error,
    concatenate_batches,
    convert_columns,
    iter_groups,
)
from graphclust.neo4j.reading.selection import Selection
from graphclust.neo4j.reading.user_query import UserQuery
from graphclust.runtime import progress

_WEIGHT_TYPES: tuple[WeightType, ...] = ("similarity", "distance")
_COLUMN = "graphclustRelationship"
_USER_NODES = (
    f"WITH * WHERE {format_label_condition('source')} AND (target IS NULL OR {format_label_condition('target')})"
)


def read_query_pairs(store: Store, selection: Selection, query: UserQuery) -> Relationships:
    """Run a query that returns ``source`` and ``target``. A null target gives a self-loop, which keeps the source."""
    progress.report_progress("Running the query")
    group = _resolve_weight_column(selection, query)
    endpoints = [format_id("source"), format_id("coalesce(target, source)")]
    weights = []
    if group.weight_name:
        weights = [f"CASE WHEN target IS NULL THEN 0 ELSE {quote_identifier(group.weight_name)} END"]
    pairs = concatenate_batches([convert_columns(query.read_columns(store, _USER_NODES, endpoints + weights))], group)
    undirected = [pattern for pattern in query_text.find_relationship_patterns(query.body) if not pattern.is_directed]
    is_summed = selection.combine == "sum" or (selection.combine is None and group.weight_type == "similarity")
    if not undirected or not is_summed:
        return pairs
    edges = pairs.select(pairs.source != pairs.target)
    forward, backward = np.split(_encode_rows(np.r_[edges.source, edges.target], np.r_[edges.target, edges.source]), 2)
    if len(np.unique(forward)) < len(forward):
        # Two rows for one pair are parallel relationships or opposite ones, and only the relationships can tell.
        for pattern in undirected:
            if pattern.is_single_hop and (pattern.variable or len(undirected) == 1):
                traced = _read_stored_directions(store, query, pattern, endpoints + weights, pairs)
                if traced is not None:
                    return traced
    if selection.combine == "sum" and np.array_equal(np.sort(forward), np.sort(backward)):
        return pairs.select(pairs.source <= pairs.target)
    return pairs


def _resolve_weight_column(selection: Selection, query: UserQuery) -> RelationshipGroup:
    (group,) = iter_groups(selection)
    columns = [column for column in query.columns if column not in ("source", "target")]
    if (name := group.weight_name) and name not in columns:
        raise InputError(f"The query returns no column {name!r}. {validation.format_suggestion(name, columns)}")
    if not name and columns and selection.weighted:
        if len(weight_types := [weight_type for weight_type in _WEIGHT_TYPES if weight_type in columns]) != 1:
            raise build_undeclared_weights_error(columns)
        group = RelationshipGroup((), weight_types[0], weight_types[0])
    return group._replace(is_query_column=True)


def _read_stored_directions(
    store: Store,
    query: UserQuery,
    pattern: query_text.RelationshipPattern,
    expressions: list[str],
    pairs: Relationships,
) -> Relationships | None:
    """Return each relationship of ``pattern`` once, in its stored direction, or None if the rows are not those."""
    traced = query._replace(body=query_text.add_relationship_column(query.body, pattern, _COLUMN))
    joins_pair = f"[startNode({_COLUMN}), endNode({_COLUMN})] IN [[source, target], [target, source]]"
    details = [f"coalesce(elementId({_COLUMN}), elementId(source))", f"target IS NULL OR {joins_pair}"]
    details.append(f"coalesce(startNode({_COLUMN}) = source, true)")
    try:
        *columns, element_ids, is_pair, is_forward = traced.read_columns(store, _USER_NODES, expressions + details)
    except InputError as error:
        raise InputError(
            f"The pattern {pattern.text!r} is undirected, and the query returns some pairs more than once, so their "
            "weights could be counted twice. Give the pattern a direction, or return one row for each pair."
        ) from error
    if len(element_ids) != len(pairs.source) or not all(flag is True for flag in is_pair):
        return None
    rows = concatenate_batches([convert_columns(columns)], pairs.group)
    source, target = np.where(is_forward, (rows.source, rows.target), (rows.target, rows.source))
    # A weight that is computed from the endpoints may differ between the two rows. The larger one counts.
    order = np.arange(len(source))
    if rows.values is not None and rows.values.dtype != object:
        order = np.argsort(rows.values, kind="stable")[::-1]
    first = order[np.unique(np.array(element_ids)[order], return_index=True)[1]]
    return rows._replace(source=source, target=target).select(np.sort(first))


def _encode_rows(source: IntArray, target: IntArray) -> Array:
    """Return one integer for each ordered pair of node ids."""
    ids, indices = np.unique(np.r_[source, target], return_inverse=True)
    return indices[: len(source)] * len(ids) + indices[len(source) :]
