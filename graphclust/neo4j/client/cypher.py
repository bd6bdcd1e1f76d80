"""Identifiers in Cypher text. Values never enter the text: they are passed as parameters."""

import re
from collections.abc import Iterable
from typing import Any

from graphclust.core.errors import InputError

# collect() drops nulls, which would misalign columns. No property can hold a map, so an empty one replaces them.
MISSING: dict[str, Any] = {}

_MAX_IDENTIFIER_LENGTH = 16_000  # Neo4j's limit is 16,383, and a run's name gets suffixes
_UNSAFE_PATTERN = re.compile(r"\x00|[\ud800-\udfff]|\\u[0-9a-fA-F]{4}")


def validate_identifier(description: str, name: Any) -> str:
    """Return ``name`` if it can be a label, a type or a property. Otherwise raise an error about ``description``."""
    if not isinstance(name, str) or not 0 < len(name) <= _MAX_IDENTIFIER_LENGTH:
        raise InputError(
            f"The {description} must be text of 1 to {_MAX_IDENTIFIER_LENGTH:,} characters, not {name!r:.80}."
        )
    if match := _UNSAFE_PATTERN.search(name):
        raise InputError(
            f"The {description} {name!r} contains {match[0]!r}, which Cypher does not allow in a name. Use another."
        )
    return name


def quote_identifier(name: str) -> str:
    """Quote a name as a Cypher identifier. The parser decodes unicode escapes in backticks, so backslashes are encoded.

    >>> print(quote_identifier("it`s"))
    `it``s`
    """
    return "`" + validate_identifier("name", name).replace("\\", "\\u005C").replace("`", "``") + "`"


def format_label_expression(names: Iterable[str]) -> str:
    """Return the expression that requires one of these labels or types, or an empty text for no names.

    >>> format_label_expression(["A", "B"])
    ':`A`|`B`'
    """
    alternatives = "|".join(map(quote_identifier, names))
    return f":{alternatives}" if alternatives else ""


def format_collect_clause(expressions: Iterable[str]) -> str:
    """Return the projection that collects one aligned list for each expression, with ``MISSING`` for null."""
    return ", ".join(f"collect(coalesce({expression}, {{}})) AS c{i}" for i, expression in enumerate(expressions))


def restore_nulls(column: list[Any]) -> list[Any]:
    """Replace ``MISSING`` by None in a collected column."""
    return [None if type(value) is dict else value for value in column]
