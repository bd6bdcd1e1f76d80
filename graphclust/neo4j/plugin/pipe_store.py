"""The database as the worker sees it: the caller's transaction, reached through the plugin."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from graphclust.core.errors import DatabaseError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.neo4j.client.batches import BATCH_SIZE
from graphclust.neo4j.client.cypher import format_label_expression
from graphclust.neo4j.client.element_ids import run_statement
from graphclust.neo4j.client.store import Column, QueryDescription, Row, Transaction
from graphclust.neo4j.plugin.codec import Channel
from graphclust.neo4j.reading.selection import JobLimits
from graphclust.runtime import memory
from graphclust.runtime.parallel import split_into_slices

_SCANNED_PER_NODE = 20  # a scan reads about this many relationships in the time of one node's expansion
_MIN_SCAN_SHARE = 0.25  # of all nodes: expanding more is slower than a scan, whatever their degrees
_BYTES_PER_RELATIONSHIP = 48  # three numbers, held twice while the blocks are concatenated


class PipeStore:
    """A ``Store``, ``Transaction`` and ``BulkOperations`` in one. Those protocols document its methods.

    An error ends the caller's query, and so rolls everything back. Neo4j itself stops a read procedure from writing.
    """

    is_one_transaction = True

    def __init__(self, channel: Channel, limits: JobLimits, *, as_arrays: bool = False) -> None:
        self._channel = channel
        self._limits = limits
        self._as_arrays = as_arrays

    def read[Value](self, work: Callable[[Transaction], Value]) -> Value:
        return work(self)

    write = read

    def run(self, text: str, parameters: Mapping[str, Any]) -> list[Row]:
        return self._send_request("run", text, parameters, as_arrays=self._as_arrays)

    def describe(self, text: str, parameters: Mapping[str, Any]) -> QueryDescription:
        return QueryDescription(*self._send_request("describe", text, parameters, as_arrays=False)[0])

    def run_arrays(self, text: str, parameters: Mapping[str, Any]) -> list[Row]:
        return run_statement(PipeStore(self._channel, self._limits, as_arrays=True), text, parameters)

    def read_relationships(
        self, ids: IntArray, types: Sequence[str], name: str | None, *, finds_numeric_names: bool
    ) -> tuple[IntArray, IntArray, FloatArray, set[str]]:
        n_nodes, n_relationships, n_selected = (
            self.run(f"MATCH {pattern} RETURN count(*)", {})[0][0]
            for pattern in ("()", "()-[]->()", f"()-[{format_label_expression(types)}]->()")
        )
        is_scan_faster = n_relationships <= _SCANNED_PER_NODE * len(ids) or _MIN_SCAN_SHARE * n_nodes <= len(ids)
        if is_scan_faster and n_selected <= (self._limits.values or n_selected):
            task = f"Reading {n_selected:,} relationships"
            memory.require_memory(_BYTES_PER_RELATIONSHIP * n_selected, task, "Select fewer.")
            batches: list[IntArray | None] = [None]
        else:
            batches = [ids[span] for span in split_into_slices(len(ids), BATCH_SIZE)]
        blocks, numeric_names, count = [], set[str](), 0
        for batch in batches:
            *new_blocks, names = self._send_request("relationships", batch, types, name, finds_numeric_names)
            blocks += new_blocks
            numeric_names.update(names)
            self._limits.check("values", count := count + sum(len(block[0]) for block in new_blocks), "relationships")
        source, target, values = map(np.concatenate, zip(*blocks, strict=True))
        return source, target, values, numeric_names

    def read_properties(self, ids: IntArray, names: Sequence[str]) -> list[list[Any]]:
        return list(self._send_request("properties", ids, names, as_arrays=False)[0])

    def swap_properties(self, ids: IntArray, new: Mapping[str, Column], old: Mapping[str, Column]) -> IntArray:
        columns = ([values[name] for name in new] for values in (new, old))
        return self._send_request("swap", ids, list(new), *columns)[0][0]

    def create_nodes(self, n_nodes: int, label: str, columns: Mapping[str, Column]) -> IntArray:
        return self._send_request("nodes", n_nodes, label, columns)[0][0]

    def create_relationships(self, first: IntArray, second: IntArray, kind: str, columns: Mapping[str, Column]) -> None:
        self._send_request("create", first, second, kind, columns)

    def lock_name(self, name: str) -> None:
        self._send_request("lock", name)

    def read_unique_constraints(self) -> list[Row]:
        return self._send_request("constraints")

    def _send_request(self, *request: Any, as_arrays: bool = True) -> list[Row]:
        """Java responds with rows, followed by True or by the text of an error."""
        self._channel.send(request)
        rows = []
        try:
            while (row := self._channel.receive(as_arrays=as_arrays)) is not True and not isinstance(row, str):
                rows.append(row)
        except MemoryError:
            raise SystemExit("The worker ran out of memory.") from None  # within a row, so the pipe cannot be used
        if isinstance(row, str):
            raise DatabaseError(row)
        return rows
