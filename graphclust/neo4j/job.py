"""One job from flat options: read, cluster and write. The adapter and the procedures both run it."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from graphclust.core import validation
from graphclust.core.errors import GraphclustError, InputError
from graphclust.graph.adjacency import Graph
from graphclust.graph.keys import Keys
from graphclust.neo4j import transactions
from graphclust.neo4j.client.batches import is_among
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.reading import reader, selection
from graphclust.neo4j.reading.selection import NO_LIMITS, JobLimits, Selection
from graphclust.neo4j.runs import preconditions, write_plan, writer
from graphclust.neo4j.runs.continuity import read_previous_result
from graphclust.neo4j.runs.method_inputs import read_method_inputs, select_column_options
from graphclust.neo4j.runs.write_plan import ResultShape, WriteOptions
from graphclust.neo4j.schema import run_record
from graphclust.neo4j.schema.options import WRITE_OPTIONS
from graphclust.neo4j.schema.run_record import Run
from graphclust.partition.consensus_edges import PAIRS_PER_KIND
from graphclust.partition.result import Result
from graphclust.registry import Method, get_method
lazy from graphclust.neo4j.runs.descriptions import store_titles, summarize_levels

MODES = ("stream", "stats", "write", "dry-run")

_WRITE_OPTION_NAMES = tuple(option.name for option in WRITE_OPTIONS)
_FILE_OPTION_KINDS = ("result", "decisions")
# Approximate peaks of this process while it reads and writes, most of which are Python objects.
_BASE_BYTES, _BYTES_PER_NODE, _BYTES_PER_EDGE, _BYTES_PER_VALUE = 300_000_000, 1500, 200, 24


@dataclass(frozen=True, eq=False)
class JobResult:
    """The outcome of a job.

    Attributes
    ----------
    result : Result or None
        None for a dry run.
    summary : dict
        JSON values.
    """

    result: Result | None
    summary: dict[str, Any]


def list_option_names(method: str, mode: str) -> list[str]:
    """Return all option names that ``run_job`` accepts for ``method`` and ``mode``."""
    options = [option for option in get_method(method).options if option.kind not in _FILE_OPTION_KINDS]
    method_names = [name for option in options for name in (option.name, option.alias) if name]
    write_names = _WRITE_OPTION_NAMES if mode in ("write", "dry-run") else ()
    return list(dict.fromkeys([*selection.SELECTION_OPTION_NAMES, *method_names, *write_names]))


def run_job(
    store: Store, method_name: str, mode: str, options: Mapping[str, Any], limits: JobLimits = NO_LIMITS
) -> JobResult:
    """Run a method on a selection.

    Parameters
    ----------
    store : Store
    method_name : str
        A name in the registry.
    mode : {"stream", "stats", "write", "dry-run"}
    options : mapping
        The options of the selection, of the method and of the write. None means that one is not given.
    limits : JobLimits, optional

    Returns
    -------
    JobResult

    Raises
    ------
    InputError
        If an option or the data is invalid.
    DatabaseError
        If the write is refused or fails. See ``write_result``.
    """
    method = get_method(method_name)
    node_selection, method_options, write_options = _split_options(method, mode, options)
    start_time = time.perf_counter()
    if write_options:
        preconditions.check_writable(store)
        write_plan.check_selection(
            run_record.find_run(store, write_options.name), node_selection.to_record(), write_options
        )
    keys, data = _read_data(store, method, node_selection, limits)
    arguments = method_options | read_method_inputs(store, method, keys, method_options)
    base_token = None
    if write_options:
        has_levels = bool(method_options.get("hierarchy") or method_options.get("max_cluster_size"))
        shape = ResultShape(
            method.has_probabilities, has_levels, method.coclustering_type, write_plan.count_features(data)
        )
        if mode == "dry-run":
            return JobResult(None, _run_dry(store, method, keys, data, write_options, shape))
        base_token, previous = _prepare_write(store, method, keys, write_options, shape, method_options.get("seed"))
        arguments |= {"previous": previous} if previous else {}
    seconds = {"read": time.perf_counter() - start_time}
    result = method.function(data, **arguments)
    result = replace(
        result, keys=keys, parameters={**result.parameters, **select_column_options(method, method_options)}
    )
    seconds["cluster"] = time.perf_counter() - start_time - seconds["read"]
    if write_options:
        is_update = "previous" in arguments and arguments["previous"].parameters == result.parameters
        request = writer.WriteRequest(result, write_options, seconds, base_token if is_update else None)
        return write_result(store, request)
    times = {stage: round(value, 3) for stage, value in seconds.items()}
    return JobResult(result, writer.summarize_result(result, node_selection.to_record()) | {"times": times})


def write_result(store: Store, request: writer.WriteRequest) -> JobResult:
    """Store a result, and then its titles if the run has them.

    Raises
    ------
    GraphclustError
        If the write is refused or fails. The error's attribute ``result`` holds the result.
    """
    try:
        result, summary, plan = writer.write_run(store, request)
        if (attributes := plan.described_by) is not None:
            summaries, replaces_all = summarize_levels(store, result, attributes), plan.has_new_attributes
            store_titles(store, request.options.name, result, summary, summaries, attributes, replaces_all=replaces_all)
    except GraphclustError as error:
        error.result = request.result  # type: ignore[attr-defined]
        error.add_note("The computed result is this error's attribute `result`, which db.write accepts.")
        raise
    return JobResult(result, summary)


def _split_options(
    method: Method, mode: str, options: Mapping[str, Any]
) -> tuple[Selection, dict[str, Any], WriteOptions | None]:
    known_names = list_option_names(method.name, validation.validate_choice("mode", mode, MODES))
    given = {
        validation.validate_choice("option", name, known_names): value
        for name, value in options.items()
        if value is not None
    }
    pair_names = [option.name for option in method.options if option.kind == "pairs"]  # types of relationships
    selection_options = {
        name: given.pop(name) for name in (*selection.SELECTION_OPTION_NAMES, *pair_names) if name in given
    }
    write_options = {name: given.pop(name) for name in _WRITE_OPTION_NAMES if name in given}
    node_selection, method_options = selection.build_selection(selection_options), method.validate_options(given)
    if mode not in ("write", "dry-run"):
        return node_selection, method_options, None
    if "name" not in write_options:
        raise InputError("Give the run a name, with name=. It becomes the property that holds each node's cluster.")
    return node_selection, method_options, WriteOptions(**write_options)


def _read_data(store: Store, method: Method, node_selection: Selection, limits: JobLimits) -> tuple[Keys, Any]:
    if node_selection.has_features and not node_selection.is_points and not method.accepts_features:
        raise InputError(
            f"method={method.name!r} clusters either relationships or node values, and the selection names both. "
            "Pass only one of them, or use the method 'forest'."
        )
    if "table" in method.input_types and node_selection.properties and not node_selection.metric:
        return reader.read_table(store, node_selection, node_selection.properties, limits)
    if method.input_types == ("table",):
        raise InputError(f"The {method.name} method takes properties=, the node properties to combine, and no metric.")
    if node_selection.is_points and "points" not in method.input_types:
        raise InputError(f"method={method.name!r} takes relationships, not node values. Pass relationship=.")
    data = reader.read_selection(store, node_selection, limits, domain=method.weight_domain)
    return data.keys, data


def _prepare_write(
    store: Store, method: Method, keys: Keys, options: WriteOptions, shape: ResultShape, seed: int | None
) -> tuple[str | None, Result | None]:
    """Check a first write before the clustering, or read the result that a rerun updates, with its snapshot's token."""
    is_incremental = options.incremental and method.supports_previous

    def prepare(run: Run | None) -> tuple[str | None, Result | None]:
        if not write_plan.is_rerun(run, keys.origin.selection.to_record()):
            write_plan.plan_write(store, options, run, keys, keys.origin.ids, shape)
        elif is_incremental and run and run.snapshot_token:
            is_same_job = run.summary["method"] == method.name and seed in (None, run.summary["seed"])
            return run.snapshot_token, read_previous_result(store, run, keys) if is_same_job else None
        return None, None

    return transactions.read_with_run(store, options.name, prepare)


def _run_dry(
    store: Store, method: Method, keys: Keys, data: Any, options: WriteOptions, shape: ResultShape
) -> dict[str, Any]:
    """Plan the write from upper bounds, and summarize what the job would need and change."""
    run = run_record.find_run(store, options.name)
    plan = write_plan.plan_write(store, options, run, keys, keys.origin.ids, shape)
    n_nodes, n_edges = len(keys), data.n_edges if isinstance(data, Graph) else 0
    max_pairs = 2 * PAIRS_PER_KIND * n_nodes if method.has_probabilities and plan.has_relationships else 0
    max_pairs = min(max_pairs, n_edges) if isinstance(data, Graph) and data.features is None else max_pairs
    n_departed = len(plan.ownership.ids) - int(is_among(plan.ownership.ids, plan.ids).sum())
    max_objects = max_pairs + n_nodes + len(plan.objects.pairs.element_ids) + len(plan.objects.clusters)
    node_bytes = _BYTES_PER_NODE + _BYTES_PER_VALUE * shape.n_features
    return {
        "name": options.name,
        "status": "dry-run",
        "method": method.name,
        "selection": keys.origin.selection.to_record(),
        "counts": {"nodes": n_nodes, "edges": n_edges, "columns": shape.n_features},
        "memory_bytes": int(
            _BASE_BYTES + node_bytes * n_nodes + _BYTES_PER_EDGE * n_edges + method.estimate_memory(data)
        ),
        "properties": plan.property_names,
        "most_relationships": max_pairs,
        "replaces": run.summary if run else None,
        "one_transaction": transactions.fits_one_transaction(
            store, plan.count_changes(n_nodes + n_departed, max_objects)
        ),
    }
