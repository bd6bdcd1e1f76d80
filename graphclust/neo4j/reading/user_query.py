"""The user's own Cypher as the source of nodes or pairs. It may only read, and must not match what runs wrote."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

from graphclust.core import validation
from graphclust.core.errors import DatabaseError, InputError
from graphclust.neo4j.client import batches
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading import catalog, query_text
from graphclust.neo4j.reading.selection import Selection
from graphclust.neo4j.schema.run_record import PAIR_TYPE, TYPICAL_MEMBER_TYPE

_ATTACHED_TYPES = (PAIR_TYPE, TYPICAL_MEMBER_TYPE)  # the types that a run may attach to the user's nodes


class UserQuery(NamedTuple):
    """A validated query. ``options`` is its ``CYPHER`` prefix, and ``body`` the rest."""

    options: str
    body: str
    columns: list[str]
    parameters: Mapping[str, Any]

    @property
    def returns_pairs(self) -> bool:
        """Whether it returns pairs of nodes, and not single nodes."""
        return {"source", "target"} <= set(self.columns)

    @property
    def subquery(self) -> str:
        """The clause that puts ``columns`` in scope."""
        return f"{self.options} CALL () {{\n{self.body}\n}}"

    def read_columns(self, store: Store, clauses: str, expressions: list[str]) -> list[list[Any]]:
        """Run the query followed by ``clauses``, and return a column for each of ``expressions``."""
        with _report_as_input_error("The query failed. Check that its source and target, or its node, are nodes."):
            return batches.read_columns(store, f"{self.subquery} {clauses}", expressions, self.parameters)


def prepare_query(store: Store, selection: Selection) -> UserQuery | None:
    """Validate the query of ``selection`` without running it. Return None if it has none."""
    if not selection.query:
        return None
    query = UserQuery(*query_text.split_options(selection.query), [], selection.query_parameters)
    for text in (
        selection.query,
        f"{query.subquery} RETURN *",
    ):  # alone first, so that errors point into the user's text
        with _report_as_input_error("The query is not valid."):
            plan = store.read(lambda transaction: transaction.describe(text, selection.query_parameters))  # noqa: B023
        if not plan.is_read_only:
            raise InputError("The query writes, and a selection may only read. Nothing was run.")
        query = query._replace(columns=plan.columns)
        if not query.returns_pairs and "node" not in query.columns:
            raise InputError(
                "The query must return nodes as source and target, optionally with a similarity or a distance, "
                f"or as node. It returns: {validation.format_values(query.columns)}."
            )
    if query.returns_pairs and (selection.relationship or selection.through):
        raise InputError("The query returns the pairs itself. To select only nodes with it, return them as node.")
    _check_own_types_excluded(store, query)
    return query


@contextmanager
def _report_as_input_error(message: str) -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        if "Neo.ClientError.Statement" not in str(error):
            raise
        raise InputError(f"{message} {error}") from error


def _check_own_types_excluded(store: Store, query: UserQuery) -> None:
    """Refuse a pattern that matches stored relationships of graphclust's, unless the query tests for their type."""
    patterns = query_text.find_relationship_patterns(query.body)
    if not patterns or not catalog.has_relationships(store, _ATTACHED_TYPES):
        return
    # A single hop from a cluster node gives no pair, because graphclust's nodes are dropped from the rows.
    is_single_hop = query.returns_pairs and len(patterns) == 1 and patterns[0].is_single_hop
    for own_type in (PAIR_TYPE,) if is_single_hop and PAIR_TYPE in query.body else _ATTACHED_TYPES:
        is_in_predicate = query.body.count(own_type) > sum(pattern.types.count(own_type) for pattern in patterns)
        for pattern in patterns:
            if own_type in pattern.types or (pattern.variable and is_in_predicate):
                continue
            types = pattern.types.replace("|:", "|") or "%"
            text = f"MATCH ()-[r:{own_type}]->() WITH r LIMIT 1 MATCH ()-[r:{types}\n]->() RETURN 1"
            with _report_as_input_error(f"The types of the pattern {pattern.text!r} must not depend on variables."):
                is_matched = batches.read_rows(store, text, **query.parameters)
            if is_matched:
                raise InputError(
                    f"The pattern {pattern.text!r} has no relationship type that excludes {own_type}, so it would "
                    f"match what graphclust wrote. Name the types, or write [:!{PAIR_TYPE}&!{TYPICAL_MEMBER_TYPE}]."
                )
