"""Label new nodes from a result, without clustering again."""

from weakref import WeakKeyDictionary

import numpy as np

from graphclust.core.errors import InputError
from graphclust.core.options import PredictionRule
from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.components import label_components
from graphclust.graph.conversion import Data
from graphclust.graph.features import NodeFeatures
from graphclust.graph.grouping import group_by_label
from graphclust.graph.points import Points, align_points
from graphclust.graph.similarity import convert_to_similarities
from graphclust.graph.subset import select_points
from graphclust.neighbors.distances import build_common_spaces
from graphclust.neighbors.exact import find_nearest_neighbors
from graphclust.partition.result import Result
from graphclust.prediction.novelty import DistanceLimits, compute_novelty, estimate_distance_limits
from graphclust.prediction.propagation import UNASSIGNED, Prediction, VoteEdges, propagate_labels
from graphclust.runtime.parallel import split_into_slices
lazy from graphclust.construction.neighbor_graph import build_neighbor_graph

N_VOTERS = 15  # the nearest members that vote on a new point
_DISTANCES_PER_BLOCK = 1 << 22

# The limits cost a neighbor search, which repeated predictions from one result must not repeat.
_limits_by_result: WeakKeyDictionary[Result, DistanceLimits] = WeakKeyDictionary()


def predict_labels(
    result: Result,
    data: Data,
    *,
    rule: PredictionRule | None,
    result_indices: IntArray | None = None,
    is_new: BoolArray | None = None,
    first_unused_label: int | None = None,
    assign_all: bool = False,
) -> Prediction:
    """Label new nodes by their neighbors among the nodes of a result.

    A point's neighbors are its 15 nearest members, weighted by inverse squared distance. A graph node's neighbors are
    weighted by similarity, and labels propagate along chains of new nodes. A graph node that no label reaches is
    treated as a point, if it has features.

    Parameters
    ----------
    result : Result
        The clusters.
    data : Graph or Points
        With ``result_indices``, old and new nodes. Without, new points only, which are compared with ``result.data``.
    rule : {"vote", "nearest", "threshold", "diameter"}
        The ``prediction_rule`` of the result's method.
    result_indices : ndarray of shape (n_nodes,), optional
        The index in ``result`` of each node of ``data``, or -1.
    is_new : ndarray of shape (n_nodes,), optional
        The nodes to label. By default, all that are not in ``result``.
    first_unused_label : int, optional
        Under the rule "threshold", new nodes also join each other, and form new clusters that are numbered from this
        label. Without it, each point is labeled independently of the other new ones.
    assign_all : bool, default False
        Under the rules "vote" and "nearest", also label the points that fit no cluster.

    Returns
    -------
    Prediction
        ``labels``, ``confidence`` and ``source_indices`` (into ``result``) of shape (n_nodes,). Old nodes keep their
        values. A node that fits no cluster has the label -1.

    Raises
    ------
    InputError
        If the method has no prediction rule.
    """
    if rule is None:
        raise InputError(f"A result with method={result.method!r} cannot label new nodes. Run the method again.")
    n_hidden = len(result.labels) if result_indices is None else 0  # the members, prepended to the new points
    indices = np.r_[:n_hidden, np.full(data.n_nodes, -1)] if result_indices is None else result_indices
    is_member = indices >= 0
    is_new = ~is_member if is_new is None else is_new
    prediction = Prediction(
        np.where(is_member, result.labels[indices].astype(np.int64), UNASSIGNED),
        np.where(is_member, 1.0 if result.confidence is None else result.confidence[indices], 0.0),
        indices.copy(),
    )
    old, new = np.flatnonzero(is_member), np.flatnonzero(is_new)
    if not len(old) or not len(new):
        return prediction
    if isinstance(data, Graph):
        _follow_edges(prediction, _get_graph_edges(data, is_new), new, result, rule, first_unused_label, data)
        if data.features is not None:
            _predict_from_features(prediction, result, data.features, indices, is_new, rule, assign_all)
        return prediction

    members, queries = (result.data, data) if n_hidden else (select_points(data, old), select_points(data, new))
    assert isinstance(members, Points)
    queries = align_points(queries, members)
    neighbors, distances = find_nearest_neighbors(members, N_VOTERS, queries)
    edges = VoteEdges(
        new.repeat(neighbors.shape[1]), old[neighbors].ravel(), _compute_vote_weights(distances), distances.ravel()
    )
    if rule == "threshold" and first_unused_label is not None and len(new) > 1:
        inner = _get_graph_edges(build_neighbor_graph(queries), np.ones(len(new), bool))
        inner = inner._replace(nodes=new[inner.nodes], neighbors=new[inner.neighbors])
        edges = VoteEdges._make(map(np.concatenate, zip(edges, inner, strict=True)))
        edges = edges.select(np.argsort(edges.distances, kind="stable"))
    _follow_edges(prediction, edges, new, result, rule, first_unused_label, data)

    member_labels, is_rejected = prediction.labels[old], np.zeros(len(new), bool)
    if rule == "diameter":
        farthest = _compute_farthest_distances(members, member_labels, queries, prediction.labels[new])
        is_rejected = farthest > result.details["max_diameter"]
    elif rule != "threshold":
        limits = _limits_by_result.get(result) if n_hidden else None
        limits = limits or estimate_distance_limits(members, member_labels)
        if n_hidden:
            _limits_by_result[result] = limits
        novelty = compute_novelty(limits, member_labels[neighbors[:, 0]], distances[:, 0])
        prediction.confidence[new] /= 1 + np.minimum(novelty, 1e6) ** 8  # halved at the limit
        is_rejected = (novelty > 1) & (not assign_all)
    for column, fill_value in zip(prediction, (UNASSIGNED, 0, -1), strict=True):
        column[new[is_rejected]] = fill_value
    return Prediction._make(column[n_hidden:] for column in prediction)


def _predict_from_features(
    prediction: Prediction,
    result: Result,
    features: NodeFeatures,
    result_indices: IntArray,
    is_new: BoolArray,
    rule: PredictionRule,
    assign_all: bool,
) -> None:
    """Label, in place, the new graph nodes that have features but no path to a member."""
    nodes = np.flatnonzero(features.mask)
    is_pending = is_new[nodes] & (prediction.labels[nodes] == UNASSIGNED)
    by_features = predict_labels(
        result,
        features.points,
        rule=rule,
        result_indices=result_indices[nodes],
        is_new=is_pending,
        assign_all=assign_all,
    )
    for column, values in zip(prediction, by_features, strict=True):
        column[nodes[is_pending]] = values[is_pending]


def _compute_vote_weights(distances: FloatArray) -> FloatArray:
    """Return flat inverse squared distances relative to each row's nearest. Exact matches outvote all others."""
    ratios = np.divide(distances[:, :1], distances, out=np.ones(distances.shape), where=distances > distances[:, :1])
    return np.maximum(ratios**2, np.finfo(float).tiny).ravel()


def _get_graph_edges(graph: Graph, is_new: BoolArray) -> VoteEdges:
    """Return both directions of the edges that start at a new node, in ascending order of distance."""
    distances = graph.weight if graph.weight_type == "distance" else -graph.weight
    weights = np.maximum(convert_to_similarities(graph).weight, np.finfo(float).tiny)
    nodes, neighbors = np.r_[graph.source, graph.target], np.r_[graph.target, graph.source]
    edges = VoteEdges(nodes, neighbors, np.tile(weights, 2), np.tile(distances, 2)).select(is_new[nodes])
    return edges.select(np.argsort(edges.distances, kind="stable"))


def _follow_edges(
    prediction: Prediction,
    edges: VoteEdges,
    new: IntArray,
    result: Result,
    rule: PredictionRule,
    first_unused_label: int | None,
    data: Data,
) -> None:
    """Propagate labels to the nodes ``new`` along the edges that ``rule`` admits."""
    if rule == "threshold":
        sign = -1 if isinstance(data, Graph) and data.weight_type != "distance" else 1
        is_within = np.less_equal if result.parameters.get("inclusive") else np.less
        edges = edges.select(is_within(edges.distances, sign * result.details["threshold"]))
    propagate_labels(prediction, edges, by_vote=rule == "vote")
    labels = prediction.labels
    if rule == "threshold" and first_unused_label is not None:
        remaining = new[labels[new] == UNASSIGNED]
        edges = edges.select(np.isin(edges.nodes, remaining) & np.isin(edges.neighbors, remaining))
        components = label_components(len(labels), edges.nodes.astype(np.int32), edges.neighbors.astype(np.int32))
        labels[remaining] = first_unused_label + np.unique(components[remaining], return_inverse=True)[1]
        prediction.confidence[remaining], prediction.source_indices[remaining] = 1.0, 0


def _compute_farthest_distances(
    members: Points, member_labels: IntArray, queries: Points, query_labels: IntArray
) -> FloatArray:
    """Return the distance from each query to the farthest member with the same label."""
    member_space, query_space = build_common_spaces(members.metric, members.values, queries.values)
    groups = [group_by_label(labels, int(member_labels.max()) + 1) for labels in (member_labels, query_labels)]
    farthest = np.empty(len(query_labels))
    for label in np.unique(query_labels):
        columns, rows = (indices[indptr[label] : indptr[label + 1]] for indices, indptr in groups)
        for block in split_into_slices(len(rows), 1 + _DISTANCES_PER_BLOCK // len(columns)):
            coordinates = query_space.get_coordinates(rows[block])
            farthest[rows[block]] = member_space.compute_reduced_distances(coordinates, columns).max(axis=1)
    return member_space.to_distances(farthest)
