"""Coordinates in the plane for the nodes of a result."""

from dataclasses import dataclass, field

import numpy as np
lazy import pandas as pd

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.points import Points
from graphclust.neighbors.distances import build_metric_space
from graphclust.partition.result import Result
from graphclust.report.forces import GOLDEN_ANGLE, compute_force_layout, convert_from_polar
from graphclust.report.links import NodeLinks

MAX_FORCE_LAYOUT_NODES = 2000  # a force layout takes about a second at this size

_MAX_LAYOUT_EDGES = 40_000
_MAX_DRAWN_EDGES = 5000  # more would hide the nodes
_N_NEIGHBORS = 8  # enough to keep a cluster together
_INTRA_CLUSTER_WEIGHT = 4.0  # separates the clusters of a dense graph
_HUB_WEIGHTS = (2.0, 0.1)  # the attraction to the center of a cluster, and of its coarsest ancestor
_MAX_ASPECT_RATIO = 10  # beyond this, equal scales on both axes would flatten the points to a line


@dataclass(frozen=True)
class Layout:
    """The coordinates of all nodes.

    Attributes
    ----------
    coordinates : ndarray of shape (n_nodes, 2)
    caption : str
        How to read the map.
    edges : ndarray of shape (n_edges, 2)
        The node indices of the edges to draw.
    axis_titles : tuple of str, optional
        Set if the coordinates are values of the data.
    is_to_scale : bool
        Whether both axes must have the same scale.
    """

    coordinates: FloatArray
    caption: str
    edges: IntArray = field(default_factory=lambda: np.empty((0, 2), np.int64))
    axis_titles: tuple[str, str] | None = None
    is_to_scale: bool = False


def compute_layout(result: Result, links: NodeLinks, axis_columns: pd.DataFrame | None = None) -> Layout | None:
    """Lay out the nodes one by one, or return None if there are too many, so that clusters are drawn as discs.

    Parameters
    ----------
    result : Result
    links : NodeLinks
    axis_columns : DataFrame, optional
        One or two numeric columns to draw in place of the data.

    Returns
    -------
    Layout or None
    """
    data = result.data
    if axis_columns is not None:
        return _get_column_layout(axis_columns.to_numpy(float), list(axis_columns), result.labels, is_to_scale=False)
    if isinstance(data, Points) and data.metric == "haversine":
        titles = ("Longitude", "Latitude")
        return Layout(data.values[:, ::-1], "The locations.", axis_titles=titles, is_to_scale=True)
    if isinstance(data, Points) and data.metric != "precomputed" and data.values.shape[1] <= 2 and not data.is_sparse:
        values = data.values if data.offset is None else data.values + data.offset.astype(float)
        names = data.columns or (["Value"] if values.shape[1] == 1 else ["First column", "Second column"])
        return _get_column_layout(values, list(names), result.labels, is_to_scale=True)
    if len(result.labels) > MAX_FORCE_LAYOUT_NODES:
        return None
    if isinstance(data, Points):
        return _compute_neighbor_layout(data, result.labels)
    return _compute_graph_layout(result, links) if len(links.pairs.source) else None


def _get_column_layout(values: FloatArray, names: list[object], labels: IntArray, *, is_to_scale: bool) -> Layout:
    if len(names) == 1:
        caption = "The values, with one row for each cluster."
        return Layout(np.column_stack([values, labels]), caption, axis_titles=(str(names[0]), "Cluster"))
    spans = np.ptp(values, axis=0)
    is_to_scale = is_to_scale and bool(spans.max() < _MAX_ASPECT_RATIO * spans.min())
    return Layout(values, "The points.", axis_titles=(str(names[0]), str(names[1])), is_to_scale=is_to_scale)


def _compute_neighbor_layout(points: Points, labels: IntArray) -> Layout:
    distances = build_metric_space(points).compute_distance_block(slice(None), slice(None))
    distances = distances / (distances.max() or 1)
    n_neighbors = min(_N_NEIGHBORS + 1, points.n_nodes)
    neighbors = np.argpartition(distances, n_neighbors - 1, axis=1)[:, :n_neighbors]
    edges = np.column_stack([np.arange(points.n_nodes).repeat(n_neighbors), neighbors.ravel()])
    initial, labels = _compute_classical_scaling(distances), np.unique(labels, return_inverse=True)[1]
    centroids = np.column_stack([np.bincount(labels, axis) / np.bincount(labels) for axis in initial.T])
    # Forces cannot pull one cluster through another, so each starts near its centroid.
    coordinates = compute_force_layout(centroids[labels] + 0.1 * initial, edges[edges[:, 0] != edges[:, 1]])
    return Layout(coordinates, "Each point lies near its nearest neighbors. Distances between clusters mean little.")


def _compute_classical_scaling(distances: FloatArray) -> FloatArray:
    """Return coordinates (n_nodes, 2) on the two principal axes of a distance matrix, by subspace iteration."""
    squares = distances**2
    coordinates = np.random.default_rng(0).normal(size=(len(distances), 2))
    for _ in range(10 if len(distances) > 2 else 0):
        coordinates = squares @ (coordinates - coordinates.mean(axis=0))
        coordinates = np.linalg.qr(coordinates - coordinates.mean(axis=0))[0]
    return coordinates


def _compute_graph_layout(result: Result, links: NodeLinks) -> Layout:
    labels, rng = result.labels, np.random.default_rng(0)
    edges = rng.permutation(np.column_stack(links.pairs[:2]))[:_MAX_LAYOUT_EDGES]
    initial = convert_from_polar(1.0, labels * GOLDEN_ANGLE) + rng.normal(scale=0.2, size=(len(labels), 2))
    weights = np.where(labels[edges[:, 0]] == labels[edges[:, 1]], _INTRA_CLUSTER_WEIGHT, 1.0)
    # An invisible node for each cluster attracts its members, which may have joined it by features and not by edges.
    all_edges, all_weights, all_initial = edges, weights, initial
    for level, weight in zip(
        [labels, *([] if result.levels is None else result.levels[:1])], _HUB_WEIGHTS, strict=False
    ):
        members = np.flatnonzero(np.bincount(level)[level] > 1)
        _, first, hubs = np.unique(level[members], return_index=True, return_inverse=True)
        all_edges = np.r_[all_edges, np.column_stack([members, len(all_initial) + hubs])]
        all_weights = np.r_[all_weights, np.full(len(members), weight)]
        all_initial = np.r_[all_initial, initial[members[first]]]
    coordinates = compute_force_layout(all_initial, all_edges, all_weights)[: len(labels)]
    subject = "The graph" if isinstance(result.data, Graph) else "The consensus edges"
    caption = f"{subject}, in a force layout that also draws each cluster together."
    if len(edges) > _MAX_DRAWN_EDGES:
        caption += f" {_MAX_DRAWN_EDGES:,} of {len(links.pairs.source):,} edges are drawn."
    return Layout(coordinates, caption, edges[:_MAX_DRAWN_EDGES])
