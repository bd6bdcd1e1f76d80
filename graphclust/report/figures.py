"""The views of a result, as plotly figures."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from html import escape
from typing import Any

import numpy as np
import plotly.graph_objects as go

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.linkage.spanning_tree import SpanningTree, TreeResult
from graphclust.partition.result import Result
from graphclust.report.discs import compute_member_coordinates, pack_discs
from graphclust.report.layout import Layout, compute_layout
from graphclust.report.links import compute_cluster_links, get_node_links
from graphclust.report.sampling import (
    STRAY_LABEL,
    get_largest_clusters,
    get_least_confident,
    get_node_names,
    sample_nodes,
)

PALETTE = (
    *("#2f6fdb", "#f08a24", "#21a179", "#d9435f", "#8a5cd6", "#14a8c7", "#b8a014", "#e06cb8", "#8c5a3c", "#63b22f"),
    *("#1b3f8f", "#b3490b", "#0b5f48", "#8f1638", "#4f2a94", "#0a6478", "#6f6410", "#99337a", "#4d5866", "#38691a"),
)
STRAY_COLOR = "#9aa3af"

_TEXT_COLOR, _GRID_COLOR = "#1f2937", "#e8ebf0"
_MAX_MARKERS = 6000  # plotly's SVG markers stay responsive up to this many
_MAX_ANNOTATED_CLUSTERS = 20
_MIN_ANNOTATION_DISTANCE = 0.05  # as a share of the map's width or height
_MAX_HEATMAP_NODES = 150  # cells stay large enough to hover over
_MAX_BARS = 30


def plot(result: Result, view: str = "map") -> go.Figure:
    """Draw one view of a result.

    Parameters
    ----------
    result : Result
    view : {"map", "sizes", "heatmap", "k", "doubt"}, default="map"

    Returns
    -------
    plotly.graph_objects.Figure

    Raises
    ------
    InputError
        If ``view`` is unknown, or the result has nothing to show in it.

    Examples
    --------
    >>> import graphclust
    >>> plot(graphclust.mst_clusters([0, 1, 5], 2), "sizes").data[0].y
    (2, 1)
    """
    return VIEWS[validation.validate_choice("view", view, VIEWS)](result)


def _get_color(cluster: int) -> str:
    return PALETTE[cluster % len(PALETTE)]


def _format_names(result: Result, indices: IntArray, max_length: int = 80) -> list[str]:
    """Return names that plotly shows literally: it interprets tags, entities and dollar signs."""
    names = (
        name if len(name) <= max_length else name[: max_length - 1] + "…" for name in get_node_names(result, indices)
    )
    return [_escape_text(name) for name in names]


def _escape_text(text: str) -> str:
    return escape(text, quote=False).replace("$", "&#36;")


def _get_confidence(result: Result, indices: IntArray) -> FloatArray:
    return np.ones(len(indices)) if result.confidence is None else result.confidence[indices]


def _build_figure(traces: list[Any], height: int, **layout: Any) -> go.Figure:
    axis = {"gridcolor": _GRID_COLOR, "zeroline": False, "automargin": True, "title": {"standoff": 8}}
    template = {
        "font": {"family": "system-ui, -apple-system, 'Segoe UI', sans-serif", "size": 12, "color": _TEXT_COLOR},
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "xaxis": axis,
        "yaxis": axis,
        "hoverlabel": {"bgcolor": "white", "bordercolor": "#c7cdd6", "font": {"color": _TEXT_COLOR}, "align": "left"},
    }
    margin = {"l": 8, "r": 8, "t": 8, "b": 8}
    return go.Figure(
        traces, {"template": {"layout": template}, "height": height, "showlegend": False, "margin": margin} | layout
    )


def plot_map(result: Result) -> go.Figure:
    """Draw a sample of the nodes, colored by cluster, with an opacity that follows the confidence."""
    links = get_node_links(result)
    layout = compute_layout(result, links)
    if layout is None:
        labels = np.where(result.strays, STRAY_LABEL, result.labels)
        discs = pack_discs(labels, compute_cluster_links(labels, links))
        layout = Layout(compute_member_coordinates(discs, labels, result.confidence), "", is_to_scale=True)
    indices = np.union1d(sample_nodes(result.labels, _MAX_MARKERS), get_least_confident(result, _MAX_BARS))
    coordinates, confidence = layout.coordinates[indices], _get_confidence(result, indices)
    segments = np.pad(layout.coordinates[layout.edges], ((0, 0), (0, 1), (0, 0)), constant_values=np.nan).reshape(-1, 2)
    edge_opacity = np.clip(12 / np.sqrt(len(segments) + 1), 0.12, 0.4)
    edges = go.Scatter(x=segments[:, 0], y=segments[:, 1], mode="lines", hoverinfo="skip")
    edges.line = {"color": f"rgba(120,130,148,{edge_opacity:.2f})", "width": 0.8}
    confidence_line = "" if result.confidence is None else "<br>confidence %{customdata[1]:.2f}"
    size = float(np.clip(190 / np.sqrt(len(indices)), 4.5, 15))
    markers = go.Scatter(
        x=coordinates[:, 0],
        y=coordinates[:, 1],
        mode="markers",
        text=_format_names(result, indices),
        customdata=np.column_stack([result.labels[indices], confidence]),
        hovertemplate="<b>%{text}</b><br>cluster %{customdata[0]}" + confidence_line + "<extra></extra>",
        marker={"size": size, "opacity": 0.2 + 0.75 * confidence**2, "line": {"color": "white", "width": size / 12}},
    )
    markers.marker.update(  # numbers on a color scale, since plotly validates thousands of color names slowly
        color=np.where(result.strays[indices], 0, 1 + result.labels[indices] % len(PALETTE)),
        colorscale=[[index / len(PALETTE), color] for index, color in enumerate([STRAY_COLOR, *PALETTE])],
        cmin=0,
        cmax=len(PALETTE),
    )
    axes: list[dict[str, Any]] = [{"title": {"text": _escape_text(title)}} for title in layout.axis_titles or ()]
    x_axis, y_axis = axes or [{"visible": False}, {"visible": False}]
    y_axis |= {"scaleanchor": "x"} if layout.is_to_scale else {}
    annotations = _build_cluster_annotations(result, layout.coordinates)
    return _build_figure(
        [edges, markers], 560, xaxis=x_axis, yaxis=y_axis, annotations=annotations, hovermode="closest"
    )


def _build_cluster_annotations(result: Result, coordinates: FloatArray) -> list[dict[str, Any]]:
    """Label the largest clusters at the member nearest to their median, unless another label is there."""
    annotations, min_offsets = list[dict[str, Any]](), _MIN_ANNOTATION_DISTANCE * np.ptp(coordinates, axis=0)
    for cluster in get_largest_clusters(result, _MAX_ANNOTATED_CLUSTERS).tolist():
        members = coordinates[result.labels == cluster]
        x, y = members[np.abs(members - np.median(members, axis=0)).sum(axis=1).argmin()]
        is_occupied = any((np.abs([x - other["x"], y - other["y"]]) <= min_offsets).all() for other in annotations)
        if len(members) > 2 and not is_occupied:
            style = {"bgcolor": "rgba(255,255,255,0.88)", "bordercolor": _get_color(cluster), "borderpad": 2}
            annotations.append({"x": x, "y": y, "text": f"<b>{cluster}</b>", "showarrow": False, "yshift": 16} | style)
    return annotations


def plot_sizes(result: Result) -> go.Figure:
    """Draw the sizes of the largest clusters."""
    clusters = get_largest_clusters(result, 2 * _MAX_BARS).tolist()
    bars = go.Bar(x=clusters, y=np.bincount(result.labels)[clusters].tolist())
    bars.update(marker_color=list(map(_get_color, clusters)), hovertemplate="cluster %{x}: %{y:,} nodes<extra></extra>")
    is_partial = len(clusters) < result.n_clusters
    title = f"Cluster (the {len(clusters)} largest of {result.n_clusters:,})" if is_partial else "Cluster"
    x_axis = {"title": {"text": title}, "type": "category"}
    return _build_figure([bars], 340, xaxis=x_axis, yaxis={"title": {"text": "Nodes"}})


def plot_heatmap(result: Result) -> go.Figure:
    """Draw the co-clustering probabilities of a sample of nodes, ordered by cluster and descending confidence."""
    labels = result.labels
    candidates = np.flatnonzero(np.isin(labels, get_largest_clusters(result, _MAX_ANNOTATED_CLUSTERS)))
    indices = sample_nodes(labels, _MAX_HEATMAP_NODES, candidates if len(candidates) else None)
    indices = indices[np.lexsort((-_get_confidence(result, indices), labels[indices]))]
    probabilities = result.pair_probabilities(indices.repeat(len(indices)), np.tile(indices, len(indices)))
    # Equal names would share a row, so each repeat gets one more zero-width space.
    names, n_repeats = [], Counter[str]()
    for name in _format_names(result, indices, 40):
        names.append(name + "\u200b" * n_repeats[name])
        n_repeats[name] += 1
    heatmap = go.Heatmap(
        z=probabilities.reshape(len(indices), -1).astype(np.float32),
        x=names,
        y=names,
        zmin=0,
        zmax=1,
        colorscale=[[0, "#f6f8fb"], [0.25, "#c3d7f5"], [0.6, "#6b9be6"], [1, "#17409a"]],
        colorbar={"thickness": 10, "outlinewidth": 0},
        hovertemplate="%{y}<br>%{x}<br>same cluster: %{z:.2f}<extra></extra>",
    )
    clusters, starts, counts = np.unique(labels[indices], return_index=True, return_counts=True)
    axis = {"type": "category", "showgrid": False, "constrain": "domain", "title": {"text": "Nodes, by cluster"}}
    axis |= {"tickvals": [names[index] for index in starts + counts // 2], "ticktext": list(map(str, clusters))}
    return _build_figure([heatmap], 400, xaxis=axis, yaxis=axis | {"autorange": "reversed"})


def plot_cluster_count(result: Result) -> go.Figure:
    """Draw the score of each candidate number of clusters, or the weakest edges of a tree, or else the sizes."""
    rows = np.asarray(result.details.get("k_scores", ()), float).reshape(-1, 2)
    if not len(rows):
        tree = get_spanning_tree(result)
        return _plot_tree_edges(result, tree) if tree else plot_sizes(result)
    counts, scores = rows[np.argsort(rows[:, 0], kind="stable")].T
    curve = go.Scatter(x=counts, y=scores, mode="lines+markers", line={"color": PALETTE[0], "width": 2})
    curve.hovertemplate = "%{x} clusters: %{y:.4g}<extra></extra>"
    x_axis: dict[str, Any] = {"title": {"text": f"Number of clusters<br>(dashed: this result, {result.n_clusters:,})"}}
    x_axis |= {"type": "log"} if counts.max() > 100 else {"dtick": 1} if counts.max() <= 12 else {}
    y_title = result.details.get("k_score_name", "Score")
    y_axis = {"title": {"text": f"{y_title[:1].upper()}{y_title[1:]}<br>(larger is better)"}}
    line = {"color": PALETTE[1], "dash": "dash", "width": 2}
    marker = {"type": "line", "x0": result.n_clusters, "x1": result.n_clusters, "y0": 0, "y1": 1, "yref": "paper"}
    return _build_figure([curve], 340, xaxis=x_axis, yaxis=y_axis, shapes=[marker | {"line": line}])


def get_spanning_tree(result: Result) -> SpanningTree | None:
    """Return the tree that ``result`` is a cut of, if it is available and has edges."""
    with suppress(InputError):  # a stored run has no data to build the tree from
        if isinstance(result, TreeResult) and len(result.tree.weight):
            return result.tree
    return None


def _plot_tree_edges(result: Result, tree: SpanningTree) -> go.Figure:
    """Draw the tree's edges around the cut, weakest first."""
    source, target, weights = tree.source[::-1], tree.target[::-1], tree.weight[::-1]
    is_cut = result.labels[source] != result.labels[target]
    start = max(0, int(len(is_cut) if is_cut.all() else is_cut.argmin()) - 2 * _MAX_BARS)
    stop = max(start + _MAX_BARS, min(int(is_cut.sum()), start + 2 * _MAX_BARS) + 10)
    ranks = np.arange(start, min(len(weights), stop))
    endpoints = zip(_format_names(result, source[ranks]), _format_names(result, target[ranks]), strict=True)
    bars = go.Bar(
        x=ranks + 1,
        y=weights[ranks],
        marker_color=np.where(is_cut[ranks], PALETTE[1], "#b9c3d3").tolist(),
        customdata=["<br>".join(names) for names in endpoints],
        hovertemplate="%{customdata}<br>%{y:.5g}<extra></extra>",
    )
    x_axis = {"title": {"text": "Tree edges, weakest first (orange: cut)"}, "dtick": 1 + len(ranks) // 10}
    return _build_figure([bars], 340, xaxis=x_axis, yaxis={"title": {"text": tree.weight_type.capitalize()}})


def plot_least_confident(result: Result) -> go.Figure:
    """Draw the confidence of the least confident nodes."""
    if result.confidence is None:
        raise InputError(f"view='doubt' has nothing to show, since method={result.method!r} gives no confidences.")
    indices = get_least_confident(result, _MAX_BARS)
    rows, labels = list(range(len(indices))), result.labels[indices]
    bars = go.Bar(x=result.confidence[indices], y=rows, orientation="h", customdata=labels)
    bars.marker.color = list(map(_get_color, labels.tolist()))
    bars.hovertemplate = "cluster %{customdata}: %{x:.2f}<extra></extra>"
    x_axis = {"title": {"text": "Confidence"}, "range": [0, 1]}
    y_axis = {"tickvals": rows, "ticktext": _format_names(result, indices, 30), "autorange": "reversed"}
    return _build_figure([bars], 120 + 20 * len(indices), xaxis=x_axis, yaxis=y_axis)


VIEWS: dict[str, Callable[[Result], go.Figure]] = {
    "map": plot_map,
    "sizes": plot_sizes,
    "heatmap": plot_heatmap,
    "k": plot_cluster_count,
    "doubt": plot_least_confident,
}
