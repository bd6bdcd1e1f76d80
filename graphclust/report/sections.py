"""The data of the report's sections below the map: scores, charts, groups, the review queue and the command."""

import json
from collections.abc import Mapping
from inspect import signature
from typing import Any

import numpy as np
lazy import pandas as pd

from graphclust.core.typing import IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.points import Points
from graphclust.partition.result import Result
from graphclust.registry import METHODS
from graphclust.report import figures
from graphclust.report.scores import SCORE_DEFINITIONS

_N_REVIEW_PAIRS = 200
_MAX_CELL_LENGTH = 500
_MAX_GROUP_COLUMNS = 100
_HEATMAP_CAPTIONS = {
    "calibrated": "The probability that two nodes share a cluster",
    "share": "The share of the runs that put two nodes in one cluster",
    None: "Whether two nodes share a cluster (this method gives no probabilities)",
}


def build_score_rows(result: Result, scores: Mapping[str, float]) -> list[dict[str, Any]]:
    """Return the ``name``, ``value`` and, where they apply, ``error`` and ``definition`` of each score."""
    rows: list[dict[str, Any]] = [{"name": name, "value": text} for name, text in getattr(result, "summary", list)()]
    for name, score in scores.items():
        error = float(getattr(score, "error", 0))
        rows.append({"name": name, "value": float(score), "error": error, "definition": SCORE_DEFINITIONS[name]})
    if "ambiguous_share" in result.details:
        definition = "The share of all pairs of nodes on which the runs disagree."
        rows.append({"name": "Ambiguous pairs", "value": result.details["ambiguous_share"], "definition": definition})
        rows.append({"name": "Linkage", "value": "approximate" if result.details.get("approximate") else "exact"})
    return rows


def build_charts(result: Result, *, is_balanced: bool) -> list[dict[str, Any]]:
    """Return the ``id``, ``title``, ``caption`` and plotly ``figure`` of each chart."""
    if is_balanced:
        figure = result.plot("balance")
        caption = f"{figure.layout.title.text}: one dot for each group. The closer to zero, the more similar they are."
        figure.update_layout(title=None, margin={"t": 30, "l": 8, "r": 8, "b": 8})
        charts = [
            (
                "balance",
                "Balance",
                caption,
                figure.update_xaxes(title="Group minus all items,<br>in standard deviations"),
            )
        ]
    else:
        heatmap = figures.plot_heatmap(result)
        n_shown, n_nodes = len(heatmap.data[0].x), len(result.labels)
        sample = f", for {n_shown:,} of {n_nodes:,} nodes, from the largest clusters." if n_shown < n_nodes else "."
        charts = [
            ("heatmap", "Co-clustering", _HEATMAP_CAPTIONS[result.probability_kind] + sample, heatmap),
            ("k", "Number of clusters", _explain_cluster_count(result), figures.plot_cluster_count(result)),
        ]
    return [
        {"id": name, "title": title, "caption": caption, "figure": json.loads(figure.to_json())}
        for name, title, caption, figure in charts
    ]


def _explain_cluster_count(result: Result) -> str:
    parameters = result.parameters
    limit = next((name for name in ("r", "max_diameter", "fraction") if parameters.get(name) is not None), None)
    reason = f"It follows from {limit}={parameters[limit]:g}." if limit else "It was chosen from the data."
    reason = "It was given as n_clusters." if parameters.get("n_clusters") else result.details.get("k_reason", reason)
    if max_cluster_size := parameters.get("max_cluster_size"):
        reason = f"Clusters were divided until none exceeded max_cluster_size={max_cluster_size}."
    if figures.get_spanning_tree(result):
        reason += " Look for a step: the edges to its left lie between well-separated clusters."
    return reason


def build_group_table(result: Any) -> dict[str, Any]:
    """Return the ``columns`` and, by group, the ``rows`` of means and category counts of balanced groups."""
    details, labels = result.details, result.labels
    groups = labels[details["group_members"]]
    columns, values = [], []
    for feature, statistic, row in zip(
        details["features"], details["statistics"], details["by_group"][:, 0], strict=True
    ):
        if statistic != "sd":
            columns.append(f"{feature} ({'count' if statistic == 'share' else statistic})")
            values.append(np.rint(row * np.bincount(labels)[groups]) if statistic == "share" else row)
    rows = np.array(values[:_MAX_GROUP_COLUMNS]).reshape(-1, len(groups)).T
    return {
        "columns": columns[:_MAX_GROUP_COLUMNS],
        "nColumns": len(columns),
        "rows": dict(zip(groups.tolist(), np.where(np.isfinite(rows), rows, None).tolist(), strict=True)),  # type: ignore[call-overload]
    }


def select_review_indices(result: Any) -> tuple[pd.DataFrame, IntArray]:
    """Return the review queue of an entity resolution, and the node indices (n_pairs, 2) of its records."""
    queue = result.select_review_pairs(_N_REVIEW_PAIRS)
    return queue, np.column_stack([result.keys.get_indices(queue[end]) for end in ("source", "target")])


def format_columns(attributes: pd.DataFrame) -> list[dict[str, Any]]:
    """Return ``name``, ``isNumber`` and the ``values`` of each column, as text. Long text ends in an ellipsis."""

    def format_cell(value: Any) -> str:
        if isinstance(value, list | tuple | set | np.ndarray):
            value = ", ".join(map(format_cell, value))
        elif isinstance(value, float):
            value = f"{value:.15g}"
        text = str(value)
        return text if len(text) <= _MAX_CELL_LENGTH else text[: _MAX_CELL_LENGTH - 1] + "…"

    return [
        {
            "name": str(name),
            "isNumber": column.dtype.kind in "iuf",
            "values": list(map(format_cell, column.astype(object).where(column.notna(), "").tolist())),
        }
        for name, column in attributes.items()
    ]


def format_python_call(result: Result) -> str:
    """Return the call that gives ``result`` again from the same data."""
    method = METHODS.get(result.method)
    column_options = {option.name for option in method.options if "column" in option.kind} if method else set()
    keywords = signature(method.function).parameters if method else result.parameters
    arguments = ["data"]
    for name, value in result.parameters.items():
        if value is not None and name in keywords:
            arguments.append(f"{name}={name if name in column_options else repr(value)}")
    data = result.data
    if isinstance(data, Graph):
        arguments += [f"{data.weight_type}=..."] if data.weight_type else []
        arguments += [f"features=..., metric={data.features.points.metric!r}"] if data.features else []
    elif isinstance(data, Points) and data.metric != "euclidean":
        arguments.append(f"metric={data.metric!r}")
    return f"graphclust.{method.function_name if method else result.method}({', '.join(arguments)})"
