"""The internal graph and its CSR adjacency arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
lazy import igraph

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.features import NodeFeatures
from graphclust.graph.keys import Keys
from graphclust.runtime.intrinsics import prefetch
from graphclust.runtime.jit import kernel

WeightType = Literal["distance", "similarity"]

# The graph attributes in which an exported igraph graph keeps the fields of a Graph.
WEIGHT_TYPE_ATTRIBUTE = "graphclustMeaning"
NEIGHBORS_ATTRIBUTE = "graphclustNeighbors"
RECALL_ATTRIBUTE = "graphclustRecall"

_PREFETCH_DISTANCE = 16  # edges between the prefetch of a row and its use


class Adjacency(NamedTuple):
    """Both directions of every edge in CSR form. Node i has the entries ``indptr[i]:indptr[i + 1]``, sorted."""

    indptr: IntArray  # (n_nodes + 1,) int64
    indices: IntArray  # (2 * n_edges,) int32
    weights: FloatArray  # (2 * n_edges,) float64


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """A simple undirected graph. Build one with ``build_simple_graph``, which applies the weight rules.

    Attributes
    ----------
    keys : Keys
        The key of each node.
    source, target : ndarray of shape (n_edges,), int32
        The endpoints. Edges are sorted by (source, target), and source < target.
    weight : ndarray of shape (n_edges,)
        All 1 if ``weight_type`` is None.
    weight_type : {"distance", "similarity"} or None
        What the weights measure.
    n_neighbors : int, optional
        Set on a neighbor graph that was built from points.
    recall : float, optional
        After an approximate search, the fraction of the true neighbors that were found, measured on a sample.
    features : NodeFeatures, optional
        Feature vectors of the nodes.
    self_loop_weights : ndarray of shape (n_nodes,), optional
        The total similarity, or the number, of the self-loops of the input, if it had any. For modularity.
    edge_multiplicity : ndarray of shape (n_edges,), optional
        The number of parallel edges in an unweighted input, if it had any. For modularity.
    """

    keys: Keys
    source: IntArray
    target: IntArray
    weight: FloatArray
    weight_type: WeightType | None
    n_neighbors: int | None = None
    recall: float | None = None
    features: NodeFeatures | None = None
    self_loop_weights: FloatArray | None = None
    edge_multiplicity: FloatArray | None = None

    @property
    def n_nodes(self) -> int:
        return len(self.keys)

    @property
    def n_edges(self) -> int:
        return len(self.source)

    @cached_property
    def adjacency(self) -> Adjacency:
        return Adjacency(*_build_adjacency(self.n_nodes, self.source, self.target, self.weight))

    def to_igraph(self) -> igraph.Graph:
        """Return a new igraph graph. Keys other than the node indices become the vertex attribute ``name``."""
        graph = build_igraph(self.keys, self.source, self.target)
        if self.weight_type:
            graph.es[self.weight_type] = self.weight.tolist()
            graph[WEIGHT_TYPE_ATTRIBUTE] = self.weight_type
        if self.n_neighbors:
            graph[NEIGHBORS_ATTRIBUTE] = self.n_neighbors
            graph[RECALL_ATTRIBUTE] = 1.0 if self.recall is None else self.recall
        return graph

    def __repr__(self) -> str:
        return f"<Graph: {self.n_nodes} nodes, {self.n_edges} edges, {self.weight_type or 'unweighted'}>"


def build_igraph(keys: Keys, source: IntArray, target: IntArray, *, directed: bool = False) -> igraph.Graph:
    """Build an igraph graph without weights.

    Parameters
    ----------
    keys : Keys
        They become the vertex attribute ``name``, unless they are the node indices.
    source, target : ndarray of shape (n_edges,)
        The node indices of the endpoints.
    directed : bool, default=False
        Whether the igraph graph is directed.
    """
    endpoints = iter(np.column_stack([source, target]).ravel().data)
    graph = igraph.Graph(len(keys), zip(endpoints, endpoints, strict=True), directed)
    if not keys.equals(Keys(range(len(keys)))):
        graph.vs["name"] = keys.as_list
    return graph


@kernel
def _build_adjacency(
    n_nodes: int, source: IntArray, target: IntArray, weight: FloatArray
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the CSR arrays of edges (n_edges,), by a counting sort. Sorted edges give sorted rows. Linear time."""
    indptr = np.zeros(n_nodes + 2, np.int64)
    last = len(source) - 1
    for edge in range(len(source)):
        prefetch(indptr, target[min(edge + 2 * _PREFETCH_DISTANCE, last)] + 2)
        indptr[source[edge] + 2] += 1
        indptr[target[edge] + 2] += 1
    for node in range(n_nodes):
        indptr[node + 2] += indptr[node + 1]
    indices = np.empty(2 * len(source), np.int32)
    weights = np.empty(2 * len(source), np.float64)
    for edge in range(len(source)):
        prefetch(indptr, target[min(edge + 2 * _PREFETCH_DISTANCE, last)] + 1)
        upcoming = indptr[target[min(edge + _PREFETCH_DISTANCE, last)] + 1]
        prefetch(indices, upcoming)
        prefetch(weights, upcoming)
        for node, neighbor in ((source[edge], target[edge]), (target[edge], source[edge])):
            indices[indptr[node + 1]] = neighbor
            weights[indptr[node + 1]] = weight[edge]
            indptr[node + 1] += 1
    return indptr[: n_nodes + 1], indices, weights
