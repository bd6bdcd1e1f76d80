"""Store a result under a name, or remove one.

A write in many transactions stages the snapshot, marks the run as being written, changes the nodes and relationships,
discards the earlier snapshot, and marks the run complete. After an interruption the status is accurate and every value
of graphclust's is in a snapshot, so the next write or drop finishes the job. A write in one transaction needs no
staging, so its snapshot is packed while the server changes the nodes.
"""

import contextvars
import json
import time
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphclust.core.errors import DatabaseError
from graphclust.core.json_values import to_json_value
from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.core.version import __version__
from graphclust.graph.adjacency import Graph
from graphclust.graph.keys import NOT_FOUND
from graphclust.neo4j.client.batches import to_id_array
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading.identity import locate_nodes
from graphclust.neo4j.runs import node_statements, object_statements, preconditions
from graphclust.neo4j.runs.cluster_nodes import ClusterUpdate, iter_clusters
from graphclust.neo4j.runs.continuity import continue_run
from graphclust.neo4j.runs.node_values import NodeValues, encode_consensus, get_coclustering_type
from graphclust.neo4j.runs.object_statements import build_run_update, execute_removals
from graphclust.neo4j.runs.ownership import NO_IDS, read_ownership
from graphclust.neo4j.runs.run_objects import read_run_objects
from graphclust.neo4j.runs.snapshot import Snapshot, pack_snapshot
from graphclust.neo4j.runs.write_plan import ResultShape, WriteOptions, WritePlan, count_features, plan_write
from graphclust.neo4j.schema import run_record
from graphclust.neo4j.schema.run_record import Run
from graphclust.neo4j.transactions import ChangeSet, Execute, Statement, apply_run_change
from graphclust.partition.coclustering import Partitions
from graphclust.partition.representatives import compute_scaled_centrality
from graphclust.partition.result import Result
from graphclust.registry import METHODS


class Extension(NamedTuple):
    """What ``assign`` adds to a write.

    Attributes
    ----------
    original : Result
        The result as its method computed it.
    original_indices : ndarray of shape (n_nodes,)
        Each node's index in it, and ``NOT_FOUND`` for an assigned node.
    confidence : ndarray of shape (n_nodes,)
        The values to set, NaN for none.
    centrality : ndarray of shape (n_nodes,)
    """

    original: Result
    original_indices: IntArray
    confidence: FloatArray
    centrality: FloatArray


@dataclass(frozen=True, eq=False)
class WriteRequest:
    """A result, and how to store it.

    Attributes
    ----------
    result : Result
        With a ``DataOrigin`` in its keys.
    options : WriteOptions
    seconds : mapping
        The duration of each earlier stage of the job.
    base_token : str, optional
        The snapshot from which the result was derived. If it is still the run's, the labels are final.
    extension : Extension, optional
    """

    result: Result
    options: WriteOptions
    seconds: Mapping[str, float] = field(default_factory=dict)
    base_token: str | None = None
    extension: Extension | None = None


class WriteOutcome(NamedTuple):
    """The result with its stored labels, the run's summary, and the plan that was applied."""

    result: Result
    summary: dict[str, Any]
    plan: WritePlan


def write_run(store: Store, request: WriteRequest) -> WriteOutcome:
    """Store a result in place of the run of the same name, if there is one."""
    return apply_run_change(store, request.options.name, lambda run: _Write(store, request, run).get_change_set())


def drop_run(store: Store, name: str) -> dict[str, Any]:
    """Remove all that the run ``name`` wrote, and return the counts. What the user changed or added stays."""

    def plan_drop(run: Run | None) -> ChangeSet[dict[str, Any]]:
        if not run:
            raise run_record.build_unknown_run_error(store, name)
        labels = (run.summary["selection"] or {}).get("label", ())
        preconditions.check_privileges(store, run_record.get_node_property_names(name), labels)
        ownership, objects = read_ownership(store, name, run), read_run_objects(store, name, run)
        clearing = node_statements.build_departed_removal(ownership, NO_IDS)
        removals = [
            object_statements.build_relationship_removal(name, objects.pairs.element_ids, "probability"),
            object_statements.build_relationship_removal(name, objects.links.element_ids, "generated"),
            object_statements.build_cluster_removal(name, [node.element_id for node in objects.clusters]),
        ]
        last_removals = [
            object_statements.build_chunk_removal(name, objects.chunk_ids),
            object_statements.build_run_removal(name),
        ]
        earlier_corrections = (run.summary["counts"] or {}).get("corrected", 0)

        def apply_drop(execute: Execute) -> dict[str, Any]:
            execute(build_run_update(name, {"status": run_record.DROPPING}))
            n_archived = execute_removals(execute, removals)
            execute(clearing)
            execute(build_run_update(name, {}, ledger=None, pending=None))
            return {
                "name": name,
                "nodes": len(ownership.get_owned_ids(name)),
                "relationships": len(objects.pairs.element_ids),
                "clusters": len(objects.clusters),
                "kept": len(ownership.get_foreign_ids(name)) + earlier_corrections,
                "archived": n_archived + execute_removals(execute, last_removals),
            }

        return ChangeSet(sum(map(len, [clearing, *removals, *last_removals])), apply_drop)

    return apply_run_change(store, name, plan_drop)


def summarize_result(result: Result, selection: Mapping[str, Any]) -> dict[str, Any]:
    """Return the part of a run's summary that does not depend on a write, as JSON values."""
    counts: dict[str, Any] = {"nodes": len(result.labels), "clusters": result.n_clusters}
    counts["strays"] = int(result.strays.sum())
    if result.confidence is not None:
        counts["mean_confidence"] = float(result.confidence.mean())
    return {
        "method": result.method,
        "parameters": to_json_value(result.parameters),
        "seed": result.parameters.get("seed"),
        "probability": result.probability_kind,
        "selection": selection,
        "counts": counts,
    }


class _ObjectUpdate(NamedTuple):
    pair_removal: Statement
    pair_updates: list[Statement]
    n_pairs: int
    clusters: ClusterUpdate


class _Write:
    """One write, planned against one revision of the run. Creating it changes nothing."""

    def __init__(self, store: Store, request: WriteRequest, run: Run | None) -> None:
        self._start_time, self._request, self._run = time.perf_counter(), request, run
        result, extension, self._name = request.result, request.extension, request.options.name
        is_update = bool(run and request.base_token and run.snapshot_token == request.base_token)
        if extension and not (run and is_update and run.status == run_record.COMPLETE):
            raise DatabaseError(f"The run {self._name!r} changed meanwhile, so nothing was assigned. Try again.")
        original = extension.original if extension else result
        confidence = extension.confidence if extension else result.confidence
        shape = ResultShape(
            confidence is not None,
            result.levels is not None,
            get_coclustering_type(original),
            count_features(result.data),
        )
        self._plan = plan = plan_write(store, request.options, run, result.keys, _locate_result(store, result), shape)
        is_fixed = bool(extension) or (result.method in METHODS and METHODS[result.method].has_fixed_labels)
        self._continuation = continue_run(result, plan.ids, run, plan.ownership, is_update=is_update, is_fixed=is_fixed)
        result = self._continuation.result
        self._centrality = extension.centrality if extension else compute_scaled_centrality(result.data, result.labels)
        self._markers = plan.ownership.allocate_markers(plan.ids)
        self._pairs: IntArray = np.empty((0, 2), np.int64)
        self._probabilities: FloatArray = np.empty(0)
        if result.consensus_pairs is not None and (plan.has_relationships or shape.coclustering_type == "pairs"):
            self._pairs = result.consensus_pairs
            indices = extension.original_indices[self._pairs] if extension else self._pairs
            self._probabilities = original.pair_probabilities(*indices.T)
        consensus = encode_consensus(result, shape.coclustering_type, self._markers, self._pairs, self._probabilities)
        origin, first_unused = result.keys.origin, self._continuation.first_unused_labels
        self._snapshot = Snapshot(
            origin.selection.to_record(),
            plan.ids,
            origin.fingerprints if origin.selection.key else None,
            NodeValues(result.labels, confidence, result.levels, self._markers, consensus),
            first_unused[self._continuation.levels.primary],
            first_unused,
            extension.original_indices if extension else None,
        )
        self._new_values = self._snapshot.values.to_columns(self._name)
        self._old_values = plan.ownership.get_owned_values(plan.ids)
        self._node_update, self._updated_indices = node_statements.build_node_update(
            origin, plan.ids, self._new_values, self._old_values
        )
        self._departed_removal = node_statements.build_departed_removal(plan.ownership, plan.ids)
        self._object_update = self._plan_objects(plan.ids != NOT_FOUND)
        self._token = uuid.uuid4().hex

    def get_change_set(self) -> ChangeSet[WriteOutcome]:
        pair_removal, pair_updates, _, clusters = self._object_update
        n_nodes = len(self._node_update) + len(self._departed_removal)
        n_objects = len(clusters) + sum(map(len, [pair_removal, *pair_updates]))
        return ChangeSet(self._plan.count_changes(n_nodes, n_objects), self._apply)

    def _plan_objects(self, is_written: BoolArray) -> _ObjectUpdate:
        """Plan the relationships and cluster nodes for the nodes that have their values."""
        plan, changes = self._plan, self._continuation.changes
        is_stored = is_written[self._pairs].all(axis=1) & plan.has_relationships
        pairs, probabilities = self._pairs[is_stored], self._probabilities[is_stored]
        is_updating = not self._request.extension
        removal, updates = object_statements.build_pair_statements(
            self._name, plan.objects.pairs, plan.ids, self._markers, pairs, probabilities, is_updating
        )
        clusters = ClusterUpdate(
            self._name,
            plan.objects,
            list(iter_clusters(self._continuation, plan.ids, self._markers, is_written, self._centrality)),
            is_continued=not changes or changes["joined"] < np.count_nonzero(plan.ids != NOT_FOUND),
            has_relationships=plan.has_relationships,
        )
        return _ObjectUpdate(removal, updates, len(pairs), clusters)

    def _apply(self, execute: Execute) -> WriteOutcome:
        name, plan, result, extension = self._name, self._plan, self._continuation.result, self._request.extension
        original = extension.original if extension else None
        parts = _run_in_background(partial(pack_snapshot, self._snapshot, result, self._centrality, original))
        if execute.is_atomic:
            is_written = self._update_nodes(execute)
            self._stage_snapshot(execute, parts.result())
        else:
            self._stage_snapshot(execute, parts.result())
            is_written = self._update_nodes(execute)
        is_as_planned = np.array_equal(is_written, plan.ids != NOT_FOUND)
        pair_removal, pair_updates, n_pairs, clusters = (
            self._object_update if is_as_planned else self._plan_objects(is_written)
        )
        n_archived = execute_removals(execute, [pair_removal])
        for statement in pair_updates:
            execute(statement)
        n_archived += clusters.apply(execute)
        if plan.objects.chunk_ids:
            execute(build_run_update(name, {}, ledger=self._token, pending=None))
            n_archived += execute_removals(
                execute, [object_statements.build_chunk_removal(name, plan.objects.chunk_ids)]
            )
        summary = self._summarize(int(is_written.sum()), n_pairs, n_archived)
        weights = result.coclustering.weights.tolist() if isinstance(result.coclustering, Partitions) else None
        execute(build_run_update(name, summary, ledger=self._token, pending=None, partitionWeights=weights))
        return WriteOutcome(result, summary, plan)

    def _stage_snapshot(self, execute: Execute, parts: Mapping[str, list[str]]) -> None:
        """Store the snapshot, and then mark the run as being written from it."""
        for part, chunks in parts.items():
            execute(object_statements.build_chunk_creation(self._name, self._token, part, chunks))
        fields = {"status": run_record.WRITING, "selection": self._snapshot.selection, "format": run_record.FORMAT}
        state = {
            "pending": [*(self._run.pending_tokens if self._run else []), self._token],
            "links": self._plan.has_relationships,
            "describedBy": json.dumps(self._plan.described_by),
        }
        execute(build_run_update(self._name, fields | {"version": __version__}, **state))

    def _update_nodes(self, execute: Execute) -> BoolArray:
        """Set and remove node properties, and return which nodes have their values."""
        ids, marker_name = self._plan.ids, self._plan.ownership.names.marker
        is_rejected = np.zeros(len(ids), bool)
        is_rejected[self._updated_indices] = True
        for (rows,) in execute(self._node_update):
            is_rejected[self._updated_indices[to_id_array(rows)]] = False
        execute(self._departed_removal)
        if len(rejected := np.flatnonzero(is_rejected)):  # the user changed them after the plan: they keep no value
            new, old = (
                {name: column[rejected] for name, column in values.items() if name != marker_name}
                for values in (self._new_values, self._old_values)
            )
            for values in (new, old | {marker_name: self._markers[rejected]}):
                execute(node_statements.build_node_removal(ids[rejected], values, marker_name, self._markers[rejected]))
        return (ids != NOT_FOUND) & ~is_rejected

    def _summarize(self, n_written: int, n_pairs: int, n_archived: int) -> dict[str, Any]:
        plan = self._plan
        summary = summarize_result(self._continuation.result, self._snapshot.selection)
        summary["counts"] |= {
            "nodes": n_written,
            "skipped": len(plan.ids) - n_written - plan.n_corrected,
            "corrected": plan.n_corrected,
            "relationships": n_pairs,
            "archived": n_archived,
        }
        timestamp = datetime.now(UTC).isoformat(timespec="milliseconds")
        seconds = {**self._request.seconds, "write": time.perf_counter() - self._start_time}
        return {
            "name": self._name,
            "status": run_record.COMPLETE,
            **summary,
            "properties": plan.property_names,
            "format": run_record.FORMAT,
            "version": __version__,
            "changes": self._continuation.changes,
            "times": {"written": timestamp} | {stage: round(value, 3) for stage, value in seconds.items()},
        }


def _run_in_background[Value](function: Callable[[], Value]) -> Future[Value]:
    """Start ``function`` on another thread, with the caller's thread count. An error of the caller does not wait."""
    pool = ThreadPoolExecutor(1)
    future = pool.submit(contextvars.copy_context().run, function)
    pool.shutdown(wait=False)
    return future


def _locate_result(store: Store, result: Result) -> IntArray:
    origin = result.keys.origin
    if store.is_one_transaction:  # the nodes were read in this transaction, in which no id is reused
        return origin.ids
    ids = locate_nodes(store, origin, result.data if isinstance(result.data, Graph) else None)
    if (ids == NOT_FOUND).all():
        raise DatabaseError(
            "None of the result's nodes is in this database as it was read, so nothing was written. "
            "Read again, with key= if their properties change."
        )
    return ids
