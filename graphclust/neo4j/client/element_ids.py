"""Node ids: the compact form of element ids, in which nodes are read and addressed.

An element id is a prefix that names the database, followed by an integer. Only the integers are transferred and kept,
in int64 arrays, which is several times faster than text. This module alone depends on that layout, and verifies it
before each seek. An id is an address and no identity, since Neo4j reuses it after a delete: whoever keeps an id beyond
one transaction also checks a key or a marker.
"""

import re
from collections.abc import Mapping
from typing import Any

from graphclust.core.errors import DatabaseError
from graphclust.core.typing import IntArray
from graphclust.neo4j.client.store import Row, Store, Transaction

_PREFIX_PARAMETER = "graphclustIdPrefix"
_PREFIX_LENGTH = 39  # the entity type, the database's UUID and two colons
_ELEMENT_ID = re.compile(rf".{{{_PREFIX_LENGTH - 1}}}:\d+")


def format_id(variable: str) -> str:
    """Return the Cypher expression for the id of the node ``variable``.

    >>> format_id("n")
    'toInteger(substring(elementId(n), 39))'
    """
    return f"toInteger(substring(elementId({variable}), {_PREFIX_LENGTH}))"


def format_id_seek(variable: str, id_expression: str) -> str:
    """Return the Cypher condition that the node ``variable`` has the id ``id_expression``. It is planned as a seek."""
    return f"elementId({variable}) = ${_PREFIX_PARAMETER} + toString({id_expression})"


def format_ids_seek(variable: str, ids_expression: str = "$ids") -> str:
    """Return the Cypher condition that the node ``variable`` has one of a list of ids. It is planned as a seek."""
    return f"elementId({variable}) IN [nodeId IN {ids_expression} | ${_PREFIX_PARAMETER} + toString(nodeId)]"


def run_statement(transaction: Transaction, text: str, parameters: Mapping[str, Any]) -> list[Row]:
    """Run a statement that may contain id seeks, and return all its rows."""
    if f"${_PREFIX_PARAMETER}" in text:
        parameters = {**parameters, _PREFIX_PARAMETER: read_id_prefix(transaction)}
    return list(transaction.run(text, parameters))


def format_element_ids(store: Store, ids: IntArray) -> list[str]:
    """Return the element id of each of the nodes ``ids``."""
    prefix = store.read(read_id_prefix)
    return [f"{prefix}{node_id}" for node_id in ids.tolist()]


def read_id_prefix(transaction: Transaction) -> str | None:
    """Return the prefix of the database's node element ids, or None if it has no node.

    The prefix is not cached: it changes when a database is replaced under an open connection.

    Raises
    ------
    DatabaseError
        If the server's element ids have an unknown layout.
    """
    for (element_id,) in list(transaction.run("MATCH (n) RETURN elementId(n) LIMIT 1", {})):
        if not _ELEMENT_ID.fullmatch(element_id):
            raise DatabaseError(f"The element id {element_id!r} has an unknown layout. Upgrade graphclust.")
        return element_id[:_PREFIX_LENGTH]
    return None
