"""Compute the rows of each procedure. The adapter does the work, so that both store the same."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.json_values import to_json_value
from graphclust.graph.keys import Keys
from graphclust.metrics.options import EVALUATION_OPTIONS
from graphclust.neo4j import job
from graphclust.neo4j.client.element_ids import format_element_ids
from graphclust.neo4j.client.store import Store
from graphclust.neo4j.database import Database
from graphclust.neo4j.plugin.case_conversion import convert_config, convert_keys, convert_message, to_camel_case
from graphclust.neo4j.plugin.procedures import Procedure
from graphclust.neo4j.reading.selection import SELECTION_OPTION_NAMES, JobLimits
from graphclust.neo4j.runs.write_plan import validate_attribute_names
from graphclust.partition.result import Result
from graphclust.registry import METHODS
lazy from graphclust.neo4j.runs.descriptions import describe_run, summarize_levels

type Row = Mapping[str, Any]

_JOB_MODES = {"describe": "stats", "dryRun": "dry-run"}
_COUNT_NAMES = (
    *("nodes", "clusters", "strays", "relationships", "edges", "columns"),
    *("skipped", "kept", "corrected", "archived"),
)


def handle_call(procedure: Procedure, store: Store, limits: JobLimits, *arguments: Any) -> Mapping[str, Any]:
    """Run ``procedure`` on its ``arguments``, and return a list or an array for each of its columns."""
    if not procedure.method:
        rows = _compute_rows(Database(store, limits), procedure, *arguments)
        return _transpose(procedure, rows)
    mode = _JOB_MODES.get(procedure.action, procedure.action)
    names = job.list_option_names(procedure.method, mode) + (["attributes"] if procedure.action == "describe" else [])
    aliases = {option.alias: option.name for option in METHODS[procedure.method].options if option.alias}
    options = convert_config(arguments[0] or {}, names, aliases)
    attributes = validate_attribute_names(options.pop("attributes", None)) if procedure.action == "describe" else None
    outcome = job.run_job(store, procedure.method, mode, options, limits)
    match procedure.action, outcome.result:
        case "stream", Result() as result:
            return {
                "node": format_element_ids(store, result.keys.origin.ids),
                "cluster": result.labels,
                "confidence": [] if result.confidence is None else result.confidence,  # an empty column is all null
                "stray": result.strays,
                "levels": [] if result.levels is None else result.levels.T,
            }
        case "stats", Result() as result:
            rows = [outcome.summary | {"cluster_sizes": _summarize_sizes(result)}]
        case "describe", Result() as result:
            rows = _resolve_nodes(store, procedure, result.keys, summarize_levels(store, result, attributes))
        case _:
            rows = [outcome.summary]
    return _transpose(procedure, rows)


def _compute_rows(database: Database, procedure: Procedure, first: Any = None, second: Any = None) -> Sequence[Row]:
    """Run a procedure that belongs to no method, on its ``first`` and ``second`` argument."""
    match procedure.action:
        case "evaluate":
            return [_evaluate(database, first or {})]
        case "runs":
            return database.runs()
        case "hierarchy":
            rows = to_json_value(database.show(first).get_hierarchy().to_dict("records"))
            return [row | {"parent": row["parent"] if row["level"] else None} for row in rows]
        case "review":
            run = database.show(first)
            rows = run.select_review_pairs(validation.validate_integer("limit", second, 0)).to_dict("records")
            return _resolve_nodes(database.store, procedure, run.result.keys, rows)
        case "describe":
            attributes = validate_attribute_names(convert_config(second or {}, ["attributes"], {}).get("attributes"))
            run = database.show(first)
            return _resolve_nodes(database.store, procedure, run.result.keys, describe_run(run, attributes))
        case "assign":
            return [database.assign(first, **convert_config(second or {}, ["assign_all"], {}))]
        case _:
            return [{"name": first, "counts": database.drop(first)}]


def _transpose(procedure: Procedure, rows: Sequence[Row]) -> dict[str, list[Any]]:
    """Return the procedure's columns. Each entry of ``counts`` becomes one: ``nodes`` gives ``nodeCount``."""
    flat_rows = []
    for row in rows:
        counts = (row.get("counts") or {}).items()
        columns = {f"{name.removesuffix('s')}_count" if name in _COUNT_NAMES else name: n for name, n in counts}
        flat_rows.append(convert_keys({**row, **columns}))
    return {column: [row.get(column) for row in flat_rows] for column in procedure.columns}


def _resolve_nodes(store: Store, procedure: Procedure, keys: Keys, rows: Sequence[Row]) -> list[Row]:
    """Replace the keys in the procedure's columns of nodes by element ids."""
    element_ids = dict(zip(keys.as_list, format_element_ids(store, keys.origin.ids), strict=True))

    def resolve_value(name: str, value: Any) -> Any:
        cypher_type = procedure.columns.get(to_camel_case(name))
        if cypher_type == "LIST<NODE>":
            return [element_ids[key] for key in value]
        return element_ids[value] if cypher_type == "NODE" else value

    return [{name: resolve_value(name, value) for name, value in row.items()} for row in rows]


def _summarize_sizes(result: Result) -> dict[str, Any]:
    if not len(sizes := np.unique(result.labels[~result.strays], return_counts=True)[1]):
        return {}
    return {"min": sizes.min(), "median": np.median(sizes), "mean": sizes.mean(), "max": sizes.max()}


def _evaluate(database: Database, config: Mapping[str, Any]) -> Row:
    names = [*SELECTION_OPTION_NAMES, "clusters", "truth", *(option.name for option in EVALUATION_OPTIONS)]
    options = convert_config(config, names, {"name": "clusters"})
    if "clusters" not in options:
        raise InputError("Name the property that holds each node's cluster, as in clusters='community'.")
    scores = database.evaluate(**options)
    counts = {"nodes": scores["n_items"], "clusters": scores["n_clusters"], "skipped": scores["n_skipped"]}
    omitted = {name: convert_message(reason) for name, reason in scores["omitted"].items()}
    return scores | {"counts": counts, "omitted": omitted}
