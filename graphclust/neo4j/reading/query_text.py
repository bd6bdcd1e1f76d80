"""Find the parts of a Cypher query that decide how it is read: its options, relationship patterns and RETURN."""

import re
from typing import NamedTuple

_FLAGS = re.IGNORECASE | re.DOTALL
_LITERAL = re.compile(r"""//[^\n]*|/\*.*?\*/|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|`[^`]*`""", _FLAGS)
_OPTIONS = re.compile(r"(?:\s*CYPHER\b(?:\s+[\d.]+)?(?:\s+\w+\s*=\s*\w+)*)*", _FLAGS)
_BRACKETED = r"(?:[^\[\]]|\[(?:[^\[\]]|\[[^\[\]]*\])*\])*+"
_RELATIONSHIP = re.compile(
    rf"\)\s*(?P<left><)?\s*-(?P<gap>)\s*(?:\[(?P<body>{_BRACKETED})\]\s*)?-\s*(?P<right>>)?\s*(?=(?P<next>[({{+*]))"
)
_BODY = re.compile(
    r"\s*(?P<variable>(?!WHERE\b|IS\b)\w+)?\s*(?:(?::|IS\b)(?P<types>.*?))?\s*(?P<end>\*|\{|\bWHERE\b|\Z)", _FLAGS
)
_RETURN = re.compile(r"(?<![.$:])\bRETURN\b(?:\s+DISTINCT\b)?(?:\s*\*\s*,?)?", _FLAGS)


class RelationshipPattern(NamedTuple):
    """One relationship in a graph pattern. ``variable`` and ``types`` are Cypher text, and empty if it has none."""

    text: str
    variable: str
    types: str
    is_directed: bool
    is_single_hop: bool
    variable_offset: int  # where a variable would be inserted in the query
    has_brackets: bool


def split_options(query: str) -> tuple[str, str]:
    """Split a query into its ``CYPHER`` options, which cannot stand inside a subquery, and the rest.

    >>> split_options("CYPHER 25 runtime=slotted RETURN 1")
    ('CYPHER 25 runtime=slotted', ' RETURN 1')
    """
    match = _OPTIONS.match(_mask_literals(query))
    end = match.end() if match else 0
    return query[:end], query[end:]


def find_relationship_patterns(query: str) -> list[RelationshipPattern]:
    """Return the relationship patterns of ``query``, ignoring comments and strings.

    >>> [pattern[1:4] for pattern in find_relationship_patterns("MATCH (a)-[r:!B {c: ':'}]-(d)-->(e) // (f)--(g)")]
    [('r', '!B', False), ('', '', True)]
    """
    masked, patterns, offset = _mask_literals(query), [], 0
    while match := _RELATIONSHIP.search(masked, offset):
        has_brackets = match["body"] is not None
        offset, end = match.span("body" if has_brackets else "gap")  # a predicate in the body may hold patterns too
        body = _BODY.match(masked, offset, end)
        variable, types = (query[slice(*body.span(name))] if body else "" for name in ("variable", "types"))
        is_single_hop = match["next"] == "(" and not (body and body["end"] == "*")
        text, is_directed = query[match.start() + 1 : match.end()].strip(), bool(match["left"]) != bool(match["right"])
        patterns.append(RelationshipPattern(text, variable, types, is_directed, is_single_hop, offset, has_brackets))
    return patterns


def add_relationship_column(query: str, pattern: RelationshipPattern, column: str) -> str:
    """Return ``query`` with the relationship of ``pattern`` as a further ``column`` of its last RETURN.

    >>> query = "MATCH (a)--(b) RETURN a, b"
    >>> add_relationship_column(query, find_relationship_patterns(query)[0], "r")
    'MATCH (a)-[r]-(b) RETURN r AS r, a, b'
    """
    if not pattern.variable:
        offset = pattern.variable_offset
        query = query[:offset] + (f"{column} " if pattern.has_brackets else f"[{column}]") + query[offset:]
    for match in reversed(list(_RETURN.finditer(_mask_literals(query)))):
        item = f"{pattern.variable or column} AS {column}"
        item = f", {item} " if match[0].rstrip().endswith("*") else f" {item},"
        return query[: match.end()] + item + query[match.end() :]
    return query


def _mask_literals(query: str) -> str:
    """Replace comments by spaces, and strings and quoted names by underscores, keeping all offsets."""
    return _LITERAL.sub(lambda match: (" " if match[0][0] == "/" else "_") * len(match[0]), query)
