"""Subsets of points, and subgraphs."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from graphclust.core.typing import Array, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.features import NodeFeatures
from graphclust.graph.keys import Keys
from graphclust.graph.points import Points


def select_nodes[Data: Graph | Points](data: Data, indices: IntArray) -> Data:
    """Return some of the points, or the subgraph that some nodes induce.

    Parameters
    ----------
    data : Graph or Points
        Returned unchanged if all nodes are selected.
    indices : ndarray of shape (n_selected,)
        Node indices in ascending order.

    Returns
    -------
    Graph or Points
        Its keys are its new node indices. Its ``features`` are None if no selected node has any.
    """
    if len(indices) == data.n_nodes:
        return data
    if isinstance(data, Points):
        return cast(Data, select_points(data, indices))
    assert isinstance(data, Graph)
    new_index = np.full(data.n_nodes, -1, np.int32)
    new_index[indices] = np.arange(len(indices))
    renumbered = replace(
        data,
        keys=Keys(range(len(indices))),
        source=new_index.take(data.source),
        target=new_index.take(data.target),
        features=data.features and _select_features(data.features, indices),
        self_loop_weights=None if data.self_loop_weights is None else data.self_loop_weights[indices],
    )
    return cast(Data, select_edges(renumbered, np.flatnonzero((renumbered.source | renumbered.target) >= 0)))


def select_edges(graph: Graph, edges: Array) -> Graph:
    """Return ``graph`` with all its nodes and the given ``edges``, a mask or ascending edge indices."""
    multiplicity = None if graph.edge_multiplicity is None else graph.edge_multiplicity[edges]
    source, target, weight = graph.source[edges], graph.target[edges], graph.weight[edges]
    return replace(graph, source=source, target=target, weight=weight, edge_multiplicity=multiplicity)


def select_points(points: Points, indices: IntArray) -> Points:
    """Return a copy of the ``points`` at ``indices``, in that order. Its keys are its new row indices."""
    rows: Any = np.ix_(indices, indices) if points.metric == "precomputed" else indices
    columns = None if points.metric == "precomputed" else points.columns
    return replace(points, keys=Keys(range(len(indices))), values=points.values[rows], columns=columns)


def _select_features(features: NodeFeatures, indices: IntArray) -> NodeFeatures | None:
    if not (mask := features.mask[indices]).any():
        return None
    return NodeFeatures(select_points(features.points, (np.cumsum(features.mask) - 1)[indices[mask]]), mask)
