"""Convert the input into one similarity graph of distinct nodes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from graphclust.construction.neighbor_graph import build_neighbor_graph
from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.forest.clustering import constants
from graphclust.forest.clustering.network import Network
from graphclust.graph.adjacency import Adjacency, Graph
from graphclust.graph.components import label_components
from graphclust.graph.contraction import compute_strengths
from graphclust.graph.conversion import Data
from graphclust.graph.duplicates import find_unique_rows
from graphclust.graph.edge_weights import build_simple_graph
from graphclust.graph.keys import Keys
from graphclust.graph.points import Points
from graphclust.graph.similarity import N_NEIGHBORS, convert_to_similarities
from graphclust.graph.subset import select_points
from graphclust.neighbors.exact import compute_locality_order
from graphclust.runtime.jit import kernel

_MIN_SORTED_POINTS, _MAX_SORTED_FEATURES = 10_000, 16  # where sorting by location pays, through fewer cache misses
_MAX_TREE_SECONDS = 0.01  # estimated: clustering needs the components connected, but not by the shortest edges
_MIN_WEIGHT = 1e-100  # relative to the largest, so that products of weights stay positive


class PreparedData(NamedTuple):
    """The similarity graph of the distinct nodes, and its relation to the input."""

    graph: Graph  # similarities with their extremes tempered, on which the forests are drawn
    raw_weights: FloatArray  # (n_edges,) the untempered kernel weights of distances, or else ``graph.weight``
    distances: FloatArray | None  # (n_edges,) if the input holds distances
    node_indices: IntArray  # (n_input_nodes,) the distinct node of each input node
    sizes: FloatArray  # (n_nodes,) the number of input nodes of each distinct node
    points: Points | None  # the distinct points, if the input is points
    is_spatial: bool  # whether the similarities come from distances
    geometry: float = 0.0  # 1 for distances in few dimensions, falling toward 0 in many
    features: FloatArray | None = None  # (n_nodes, n_dimensions) node features, averaged over the links
    network: Network | None = None  # in shards, if the edges do not fit in memory; ``graph`` is then a spanning forest

    def build_networks(self, mask: BoolArray | None = None) -> tuple[Network, Network]:
        """Return the networks of the tempered and of the raw weights, restricted to the components in ``mask``."""
        tempered = self.network or _build_network(self.graph, self.sizes)
        tempered = tempered if mask is None else tempered.select_components(mask)
        if self.raw_weights is self.graph.weight:
            return tempered, tempered
        raw = _build_network(replace(self.graph, weight=self.raw_weights), self.sizes)
        return tempered, raw if mask is None else raw.select_components(mask)

    def build_input_graph(self, keys: Keys) -> Graph:
        """Return the similarities between the input nodes, where a duplicate has the highest one to its original."""
        source, target = self.list_input_edges()
        weights = np.append(
            self.graph.weight, np.full(len(source) - self.graph.n_edges, self.graph.weight.max(initial=1))
        )
        return build_simple_graph(keys, source, target, weights, "similarity")

    def list_input_edges(self) -> tuple[IntArray, IntArray]:
        """Return the input indices of the ends of each edge, and of each duplicate and its first occurrence."""
        inputs = np.arange(len(self.node_indices), dtype=np.int32)
        originals = np.empty(self.graph.n_nodes, np.int32)
        originals[self.node_indices[::-1]] = inputs[::-1]
        copies = inputs[originals[self.node_indices] != inputs]
        first = np.append(originals[self.graph.source], originals[self.node_indices[copies]])
        second = np.append(originals[self.graph.target], copies)
        return np.minimum(first, second), np.maximum(first, second)


def prepare_data(data: Data, min_nodes: int = 1) -> PreparedData:
    """Merge duplicates, link points to their nearest neighbors, and convert the weights to similarities.

    Parameters
    ----------
    data : Graph or Points
        The input.
    min_nodes : int
        Near duplicates stay separate if merging them would leave fewer nodes.

    Returns
    -------
    PreparedData
    """
    points, node_indices = None, np.arange(data.n_nodes)
    if isinstance(data, Points):
        points, graph, node_indices = _link_distinct_points(data, min_nodes)
    else:
        graph = data
    is_spatial = graph.weight_type == "distance" or graph.n_neighbors is not None
    if graph.weight_type == "distance" and not graph.weight.all():
        groups = _group_duplicates(graph, 0.0)
        ends = groups[graph.source], groups[graph.target]
        merged = build_simple_graph(Keys(range(groups.max() + 1)), *ends, graph.weight, "distance")
        graph = replace(merged, n_neighbors=graph.n_neighbors, recall=graph.recall)
        points = points and select_points(points, np.unique(groups, return_index=True)[1])
        node_indices = groups[node_indices]
    distances = graph.weight if graph.weight_type == "distance" else None
    sizes, raw_weights = np.bincount(node_indices).astype(float), graph.weight
    geometry = float(is_spatial)
    if graph.weight_type and graph.n_edges:
        copies = np.sqrt(sizes[graph.source] * sizes[graph.target])
        variants, geometry = (
            ([_temper_similarities(graph)], geometry) if distances is None else _convert_distances(graph)
        )
        weights = [copies * (variant / variant.max()).clip(min=_MIN_WEIGHT) for variant in variants]
        graph, raw_weights = replace(graph, weight=weights[0], weight_type="similarity"), weights[-1]
    return PreparedData(graph, raw_weights, distances, node_indices, sizes, points, is_spatial, geometry)


def select_subgraph(prepared: PreparedData, nodes: IntArray, graph: Graph) -> PreparedData:
    """Restrict prepared data to some of its nodes.

    Parameters
    ----------
    prepared : PreparedData
        The whole data.
    nodes : ndarray of shape (n_selected,)
        Ascending indices of distinct nodes.
    graph : Graph
        The similarities between ``nodes``.

    Returns
    -------
    PreparedData
    """
    points = prepared.points and select_points(prepared.points, nodes)
    indices = np.arange(len(nodes))
    return PreparedData(
        graph, graph.weight, None, indices, prepared.sizes[nodes], points, prepared.is_spatial, prepared.geometry
    )


def _build_network(graph: Graph, sizes: FloatArray) -> Network:
    """Add the weight between a node's duplicates to its volume, so that isolated duplicates form a cluster."""
    duplicate_weight = np.median(graph.weight) if graph.n_edges and sizes.max() > 1 else 0.0
    return Network(graph.adjacency, compute_strengths(graph.adjacency) + (sizes - 1) * duplicate_weight, sizes)


def _link_distinct_points(points: Points, min_nodes: int) -> tuple[Points, Graph, IntArray]:
    """Return the distinct points, their neighbor graph, and the distinct point of each input point."""
    originals, node_indices = find_unique_rows(points.values)
    if len(originals) < points.n_nodes:
        points = select_points(points, originals)
    if points.n_nodes >= _MIN_SORTED_POINTS and points.values.shape[1] <= _MAX_SORTED_FEATURES:
        order = compute_locality_order(points)
        points, node_indices = select_points(points, order), np.argsort(order)[node_indices]
    graph = build_neighbor_graph(points, max_tree_seconds=_MAX_TREE_SECONDS)
    if graph.n_edges:
        groups = _group_duplicates(graph, constants.NEGLIGIBLE_RATIO * float(np.quantile(graph.weight, 0.9)))
        if max(min_nodes, 2 * N_NEIGHBORS) <= groups.max() + 1 < points.n_nodes:
            points, node_indices = select_points(points, np.unique(groups, return_index=True)[1]), groups[node_indices]
            graph = build_neighbor_graph(points, max_tree_seconds=_MAX_TREE_SECONDS)
    return points, graph, node_indices


def _group_duplicates(graph: Graph, max_distance: float) -> IntArray:
    is_short = graph.weight <= max_distance
    return label_components(graph.n_nodes, graph.source[is_short], graph.target[is_short])


def _temper_similarities(graph: Graph) -> FloatArray:
    """Cap the highest similarities. In a full matrix, also subtract the background that most pairs share."""
    weights = graph.weight / graph.weight.max()
    if graph.n_edges == graph.n_nodes * (graph.n_nodes - 1) // 2:
        background = min(np.median(weights), (weights.min() + 1) / 2)
        weights = np.maximum(weights - background, constants.NEGLIGIBLE_RATIO * weights)
    rank = min(graph.n_edges // 10, graph.n_nodes // 4)
    return weights.clip(max=max(constants.MAX_WEIGHT_RATIO * -np.partition(-weights, rank)[rank], _MIN_WEIGHT))


def _convert_distances(graph: Graph) -> tuple[list[FloatArray], float]:
    """Return the tempered and the raw similarities of a graph of positive distances, and its ``geometry``.

    Where the density is locally constant in d dimensions, ``d * j * log(r[j + 1] / r[j])`` has a standard exponential
    distribution for the sorted neighbor distances r. Its median gives d, and an outlier marks the end of a group that
    is smaller than the neighbor list.
    """
    radii = sort_neighbor_distances(graph.adjacency, graph.n_neighbors or N_NEIGHBORS)
    ranks = np.arange(1, radii.shape[1])
    with np.errstate(invalid="ignore"):
        jumps = np.diff(np.log(radii), axis=1) * ranks
    jumps[~np.isfinite(jumps)] = 0
    dimension = np.log(2) / np.median(jumps[jumps > 1e-9]) if (jumps > 1e-9).any() else 1.0
    log_ratios = np.where(dimension * jumps > constants.JUMP_SIGNIFICANCE, jumps / ranks, 0)
    ends = np.column_stack([np.zeros(graph.n_nodes), log_ratios]).argmax(axis=1)
    group_radii = np.where(ends > 0, radii[np.arange(graph.n_nodes), ends - 1], np.inf)
    is_beyond = graph.weight > np.minimum(group_radii[graph.source], group_radii[graph.target])
    discounts, weights = np.where(is_beyond, constants.JUMP_DISCOUNT, 1.0), convert_to_similarities(graph).weight
    weights = weights ** min(1, np.sqrt(graph.n_nodes / (5 * N_NEIGHBORS)))  # local scales are noisy in a small set
    power = geometry = float(np.clip(constants.KERNEL_DIMENSION / dimension, constants.MIN_KERNEL_POWER, 1))
    if graph.n_neighbors is None and graph.n_edges < N_NEIGHBORS * graph.n_nodes:  # the user chose these few edges
        power = constants.MIN_KERNEL_POWER
    return [discounts * weights**power, discounts * weights], geometry


@kernel
def sort_neighbor_distances(adjacency: Adjacency, n_neighbors: int) -> FloatArray:
    """Return each node's lowest weights (n_nodes, n_neighbors) in order, padded with inf. O(n_edges * n_neighbors)."""
    indptr, _, weights = adjacency
    radii = np.full((len(indptr) - 1, n_neighbors), np.inf)
    for node in range(len(radii)):
        for distance in weights[indptr[node] : indptr[node + 1]]:
            if distance < radii[node, -1]:
                rank = n_neighbors - 1
                while rank and radii[node, rank - 1] > distance:
                    radii[node, rank], rank = radii[node, rank - 1], rank - 1
                radii[node, rank] = distance
    return radii
