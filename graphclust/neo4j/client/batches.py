"""Bulk reads as a few large records, which decode far faster than one record for each row."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from graphclust.core.typing import Array, BoolArray, IntArray
from graphclust.graph.keys import NOT_FOUND
from graphclust.neo4j.client.cypher import MISSING, format_collect_clause, quote_identifier, restore_nulls
from graphclust.neo4j.client.element_ids import format_id, format_ids_seek, run_statement
from graphclust.neo4j.client.store import BulkOperations, Row, Store, TransactionTooLarge
from graphclust.runtime import parallel

BATCH_SIZE = 10_000  # rows of a statement: a tenth of a second of work, so that Ctrl-C and progress stay responsive
MATCH_BY_ID = f"MATCH (n) WHERE {format_ids_seek('n')}"

_MAX_COLLECTED_VALUES = 10_000_000  # in one record: about 300 MB of the server's memory
_N_CONNECTIONS = 2  # keeps the server busy while the client decodes, with little load for its other users


def read_rows(store: Store, text: str, /, **parameters: Any) -> list[Row]:
    """Run one read-only statement in a transaction of its own, and return all its rows."""
    return store.read(lambda transaction: run_statement(transaction, text, parameters))


def read_columns(
    store: Store, match: str, expressions: Sequence[str], parameters: Mapping[str, Any]
) -> list[list[Any]]:
    """Evaluate expressions over the rows of a ``MATCH`` clause.

    Parameters
    ----------
    store : Store
        The database.
    match : str
        The clauses that produce the rows.
    expressions : sequence of str
        Cypher expressions over the variables of ``match``.
    parameters : mapping
        The statement's parameters.

    Returns
    -------
    list of list
        One column for each expression, with ``MISSING`` for null.
    """
    max_rows = _MAX_COLLECTED_VALUES // len(expressions)
    try:
        text = f"{match} WITH * LIMIT {max_rows} RETURN {format_collect_clause(expressions)}"
        (columns,) = read_rows(store, text, **parameters)
        if len(columns[0]) < max_rows:
            return list(columns)
    except TransactionTooLarge:
        if store.is_one_transaction:
            raise
    projection = ", ".join(f"{expression} AS c{i}" for i, expression in enumerate(expressions))
    rows = read_rows(store, f"{match} RETURN {projection}", **parameters)
    return [[MISSING if row[i] is None else row[i] for row in rows] for i in range(len(expressions))]


def read_in_batches[Value](
    store: Store,
    ids: IntArray,
    match: str,
    expressions: Sequence[str],
    convert: Callable[[list[list[Any]]], Value],
    stage: str = "",
    **parameters: Any,
) -> Iterator[Value]:
    """Yield ``convert(read_columns(...))`` for each batch of ``ids``, which ``match`` receives as ``$ids``."""

    def fetch_batch(span: slice) -> Value:
        return convert(read_columns(store, match, expressions, {**parameters, "ids": ids[span]}))

    return fetch_ranges(store, len(ids), BATCH_SIZE, fetch_batch, stage)


def fetch_ranges[Value](
    store: Store, n_rows: int, batch_size: int, fetch: Callable[[slice], Value], stage: str
) -> Iterator[Value]:
    """Yield ``fetch(span)`` for each span of ``range(n_rows)`` in order, on several connections if the store can."""
    spans = parallel.split_range(n_rows, batch_size)
    results = parallel.iter_task_results(lambda span: fetch(slice(*span)), spans, stage)
    with parallel.threads(1 if store.is_one_transaction else _N_CONNECTIONS):
        first = list(islice(results, 1))  # this fixes the number of threads, which must not apply to the caller
    return chain(first, results)


def read_node_columns(
    store: Store, ids: IntArray, expressions: Sequence[str], stage: str = "", where: str = "true"
) -> tuple[IntArray, list[list[Any]]]:
    """Evaluate expressions of ``n`` on the nodes ``ids`` that exist and satisfy ``where``.

    Returns
    -------
    indices : ndarray of shape (n_matches,)
        The index in ``ids`` of each matching node.
    columns : list of list
        One column for each expression, with ``MISSING`` for null.
    """
    batches = read_in_batches(store, ids, f"{MATCH_BY_ID} AND {where}", [format_id("n"), *expressions], list, stage)
    return _join_batches(ids, list(batches), len(expressions))


def read_node_properties(
    store: Store, ids: IntArray, names: Sequence[str], stage: str
) -> tuple[IntArray, list[list[Any]]]:
    """Read properties of the distinct nodes ``ids``.

    Returns
    -------
    indices : ndarray of shape (n_matches,)
        The index in ``ids`` of each node that has any of the properties.
    columns : list of list
        The values of each property on these nodes, with None where it is absent.
    """
    if not names:
        return ids[:0], []
    if not isinstance(store, BulkOperations):
        expressions = [f"n.{quote_identifier(name)}" for name in names]
        has_any = f"coalesce({', '.join(expressions)}) IS NOT NULL"
        indices, columns = read_node_columns(store, ids, expressions, stage, has_any)
        return indices, list(map(restore_nulls, columns))
    batches = fetch_ranges(store, len(ids), BATCH_SIZE, lambda span: store.read_properties(ids[span], names), stage)
    return _join_batches(ids, list(batches), len(names))


def _join_batches(ids: IntArray, batches: list[list[list[Any]]], n_columns: int) -> tuple[IntArray, list[list[Any]]]:
    """Join batches of node ids and ``n_columns`` further columns, and replace the ids by their indices in ``ids``."""
    matched_ids, *columns = (list(chain.from_iterable(batch[i] for batch in batches)) for i in range(1 + n_columns))
    return find_id_indices(ids, to_id_array(matched_ids)), columns


def to_id_array(values: Sequence[int]) -> IntArray:
    """Convert ids to an int64 array."""
    return values if isinstance(values, np.ndarray) else np.fromiter(values, np.int64, len(values))


def as_objects(values: Sequence[Any]) -> Array:
    """Convert values of any type, lists included, to a one-dimensional array that can be indexed and compared."""
    return np.fromiter(values, object, len(values))


def find_id_indices(ids: IntArray, query_ids: IntArray) -> IntArray:
    """Return the index in ``ids`` of each of ``query_ids``, or ``NOT_FOUND``. The id ``NOT_FOUND`` is never found.

    >>> find_id_indices(np.array([7, -1, 3]), np.array([3, -1, 5])).tolist()
    [2, -1, -1]
    """
    if not len(ids) or not len(query_ids):
        return np.full(len(query_ids), NOT_FOUND)
    if (max_id := int(ids.max())) <= 8 * (len(ids) + len(query_ids)):  # for dense ids, a table is faster than a search
        table = np.full(max_id + 3, NOT_FOUND)
        table[ids] = np.arange(len(ids))
        table[NOT_FOUND] = NOT_FOUND
        return table[np.minimum(query_ids, max_id + 1)]
    order = np.argsort(ids)
    indices = order[np.searchsorted(ids, query_ids, sorter=order).clip(max=len(ids) - 1)]
    return np.where((ids[indices] == query_ids) & (query_ids != NOT_FOUND), indices, NOT_FOUND)


def is_among(query_ids: IntArray, ids: IntArray) -> BoolArray:
    """Return whether each of ``query_ids`` is in ``ids``. The id ``NOT_FOUND`` never is."""
    return find_id_indices(ids, query_ids) != NOT_FOUND
