"""Label the nodes that joined a stored run's selection, without clustering again."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import BoolArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.keys import NOT_FOUND
from graphclust.graph.subset import select_nodes
from graphclust.neo4j.client.batches import find_id_indices, is_among
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading import nodes, reader, selection
from graphclust.neo4j.reading.selection import NO_LIMITS, JobLimits
from graphclust.neo4j.runs.continuity import get_first_unused_label
from graphclust.neo4j.runs.method_inputs import read_method_inputs
from graphclust.neo4j.runs.ownership import read_ownership
from graphclust.neo4j.runs.stored_run import read_stored_run, select_result_rows
from graphclust.neo4j.runs.write_plan import WriteOptions
from graphclust.neo4j.runs.writer import Extension, WriteRequest, write_run
from graphclust.partition.coclustering import Memberships
from graphclust.partition.result import Result
from graphclust.prediction.api import predict_labels
from graphclust.prediction.propagation import UNASSIGNED, Prediction
from graphclust.registry import Method, get_method
lazy from graphclust.entities.assignment import assign_records


def assign_nodes(store: Store, name: str, limits: JobLimits = NO_LIMITS, assign_all: bool = False) -> dict[str, Any]:
    """Extend a run, and return its summary with the counts ``assigned`` and ``unassigned``. See ``Database.assign``."""
    start_time, assign_all = time.perf_counter(), validation.validate_boolean("assign_all", assign_all)
    run = read_stored_run(store, name)
    stored, method = run.result, get_method(run.result.method)
    if method.assign_refusal:
        raise InputError(f"A run with method={method.name!r} cannot assign: {method.assign_refusal.format(name=name)}.")
    if not selection.is_repeatable(run.summary["selection"]):
        raise InputError(
            f"The run {name!r} was made from lists of nodes, or with query parameters other than numbers and text, "
            "so its selection cannot be read again. Run it again instead."
        )
    data = reader.read_selection(store, stored.keys.origin.selection, limits, domain=method.weight_domain)
    ids = data.keys.origin.ids
    indices = find_id_indices(stored.keys.origin.ids, ids)
    ownership = read_ownership(store, name, run.record, ids, is_brief=True)
    is_new = (indices == NOT_FOUND) & ~is_among(ids, ownership.get_foreign_ids(name))
    if not is_new.any() or (indices == NOT_FOUND).all():
        return {**run.summary, "assigned": 0, "unassigned": int(is_new.sum())}
    first_unused_label = get_first_unused_label(ownership)
    if method.prediction_rule == "constrained":
        assert isinstance(data, Graph)
        prediction = _predict_entities(store, method, stored, data, indices, is_new, first_unused_label)
    else:
        prediction = predict_labels(
            stored,
            data,
            rule=method.prediction_rule,
            result_indices=indices,
            is_new=is_new,
            first_unused_label=first_unused_label,
            assign_all=assign_all,
        )
    kept = np.flatnonzero(prediction.labels != UNASSIGNED)
    n_assigned, n_new, summary = int(is_new[kept].sum()), int(is_new.sum()), run.summary
    if n_assigned:
        prediction, indices, is_new = (
            Prediction._make(column[kept] for column in prediction),
            indices[kept],
            is_new[kept],
        )
        result = select_result_rows(stored, prediction.source_indices, nodes.select_keys(data.keys, kept), is_new)
        original, original_indices = run.read_original()
        extension = Extension(
            original,
            np.where(is_new, NOT_FOUND, original_indices[indices]),
            np.where(is_new, prediction.confidence, np.nan if run.confidence is None else run.confidence[indices]),
            np.where(is_new, -np.inf, run.centrality[indices]),
        )
        result = _apply_prediction(result, prediction, is_new, original)
        seconds = {"assign": time.perf_counter() - start_time}
        request = WriteRequest(result, WriteOptions(name), seconds, run.record.snapshot_token, extension)
        summary = write_run(store, request).summary
    return {**summary, "assigned": n_assigned, "unassigned": n_new - n_assigned}


def _predict_entities(
    store: Store,
    method: Method,
    stored: Result,
    graph: Graph,
    indices: IntArray,
    is_new: BoolArray,
    first_unused_label: int,
) -> Prediction:
    """Resolve the new records under the run's constraints. A record that was corrected by hand takes no part."""
    is_old = indices != NOT_FOUND
    labels = np.where(is_old, stored.labels[indices], UNASSIGNED)
    confidence = np.where(is_old, 1.0 if stored.confidence is None else stored.confidence[indices], 0.0)
    active = np.flatnonzero(is_old | is_new)
    graph = replace(select_nodes(graph, active), keys=nodes.select_keys(graph.keys, active))
    labels[active], active_confidence = assign_records(
        graph,
        labels[active],
        first_unused_label=first_unused_label,
        threshold=stored.parameters.get("threshold"),
        **read_method_inputs(store, method, graph.keys, stored.parameters),
    )
    confidence[is_new] = active_confidence[is_new[active]]
    return Prediction(labels, confidence, indices.clip(min=0))


def _apply_prediction(result: Result, prediction: Prediction, is_new: BoolArray, original: Result) -> Result:
    """Give the new nodes their labels, and scale the memberships that they copied to their own confidence."""
    if result.confidence is None:
        return replace(result, labels=prediction.labels)
    labels, confidence, coclustering = prediction.labels, prediction.confidence, result.coclustering
    if original.coclustering is None and coclustering is not None:
        coclustering = Memberships(labels[:, None].astype(np.int32), confidence[:, None])
    elif isinstance(coclustering, Memberships):
        scales = np.where(is_new, confidence / np.maximum(result.confidence, confidence).clip(min=1e-12), 1)
        coclustering = Memberships(coclustering.cluster, coclustering.probability * scales[:, None])
    return replace(result, labels=labels, confidence=confidence, coclustering=coclustering)
