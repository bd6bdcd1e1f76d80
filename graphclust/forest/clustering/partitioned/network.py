"""A weighted graph in shards, each with all edges of some nodes. The caller holds only arrays over the nodes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphclust.core.typing import Array, BoolArray, FloatArray, IntArray
from graphclust.forest.clustering import constants
from graphclust.forest.clustering.network import Network
from graphclust.forest.clustering.partitioned.contraction import contract_shards
from graphclust.forest.clustering.partitioned.rows import Rows
from graphclust.graph.contraction import sum_by_label
from graphclust.graph.edge_list import EdgeList, concatenate_edges
from graphclust.graph.edge_shards import find_spanning_forest, hash_nodes, label_shard_components, sample_edges
from graphclust.graph.grouping import group_by_label
from graphclust.graph.partitioned_table import PartitionedEdgeTable, WeightRules
from graphclust.runtime.jit import kernel
from graphclust.runtime.shards import Shards

N_BATCHES = 4  # sets of nodes that are updated in turn; if all were updated at once, neighbors would swap labels

_MAX_SAMPLE_EDGES = 1 << 16  # from which the cap on the weights is estimated
_MIN_WEIGHT = 1e-30  # relative to the largest, so that it stays positive as a float32


class PartitionedNetwork(NamedTuple):
    """A ``Network`` without ``adjacency``. Its methods are documented there, and take about one pass each."""

    shards: Shards[Rows]  # persisted; their number is a multiple of N_BATCHES
    volumes: FloatArray
    sizes: FloatArray
    degrees: IntArray
    squares: FloatArray  # (n_nodes,) the sum of a node's squared weights
    max_edges: int  # of a contracted network

    @property
    def n_nodes(self) -> int:
        return len(self.volumes)

    @property
    def n_edges(self) -> int:
        return int(self.degrees.sum()) // 2

    @property
    def batches(self) -> list[Shards[Rows]]:
        """The shards of each batch of nodes."""
        return [self.shards.take(indices) for indices in np.arange(len(self.shards)).reshape(N_BATCHES, -1)]

    def compute_mean_weight(self) -> float:
        return float(self.volumes.sum() / self.degrees.sum())

    def sum_neighbors(self, values: FloatArray, *, weighted: bool = True) -> FloatArray:
        return compute_node_values(self.shards, _sum_neighbors, values=values, weighted=weighted)

    def contract(self, labels: IntArray, rng: np.random.Generator | None = None) -> Network:
        """Return the contracted network in memory: exact if it has at most ``max_edges`` edges, or else a sample."""
        labels, rng = labels.astype(np.int32), rng or np.random.default_rng(0)
        return contract_shards(self.shards, labels, self.volumes, self.sizes, self.max_edges, rng)

    def sample(self, rng: np.random.Generator) -> Network:
        """Return the same nodes in memory, with all edges or a sample of about ``max_edges``."""
        labels = None if self.n_edges > self.max_edges else np.arange(self.n_nodes, dtype=np.int32)
        return contract_shards(self.shards, labels, self.volumes, self.sizes, self.max_edges, rng)

    def is_sampled(self, contracted: Network) -> bool:
        """Return whether the result ``contracted`` of ``contract`` may lack edges."""
        return contracted.n_edges >= self.max_edges

    def select_components(self, mask: BoolArray) -> PartitionedNetwork:
        if mask.all():
            return self
        new_indices = np.where(mask, np.cumsum(mask) - 1, -1).astype(np.int32)
        shards = self.shards.map(_select_nodes, new_indices=new_indices).persist()
        return _create_network(shards, self.max_edges)

    def remove_cut_edges(self, labels: IntArray) -> PartitionedNetwork:
        shards = self.shards.map(Rows.select_entries, labels=labels).persist()
        return _create_network(shards, self.max_edges)._replace(volumes=self.volumes)

    def label_connected_parts(self, partitions: IntArray, min_ratio: float = 0.0) -> IntArray:
        labels = np.zeros(self.n_nodes, np.int32)
        for column in partitions.T:
            labels = np.unique(labels.astype(np.int64) << 32 | column, return_inverse=True)[1].astype(np.int32)
        min_weights = min_ratio * compute_node_values(self.shards, _find_max_weights) if min_ratio else None
        edges = self.shards.map(_list_connecting_edges, labels=labels, min_weights=min_weights)
        return label_shard_components(edges, self.n_nodes).astype(np.int32)

    def find_spanning_forest(self) -> tuple[IntArray, IntArray]:
        """Return the endpoints of the edges of some spanning forest."""
        edges = self.shards.map(_list_connecting_edges, labels=np.zeros(self.n_nodes, np.int32), min_weights=None)
        return find_spanning_forest(edges, self.n_nodes)

    def compute_internal_weights(self) -> FloatArray:
        return np.zeros(self.n_nodes)

    def compute_modularity(self, labels: IntArray) -> float:
        total, internal = self.volumes.sum(), sum(self.shards.map(_sum_internal_weights, labels=labels).compute())
        return float(internal / total - np.square(sum_by_label(labels, self.volumes) / total).sum())

    def count_effective_edges(self) -> float:
        return float(self.volumes.sum() ** 2 / self.squares.sum() / 2)


def compute_node_values(shards: Shards[Rows], function: Callable[..., Array], **shared: Any) -> Array:
    """Return one value or row for each node, where ``function(rows, **shared)`` returns those of one shard."""
    results = shards.map(lambda rows, **shared: (rows.nodes, function(rows, **shared)), **shared).compute()
    first = results[0][1]
    ordered = np.empty((sum(len(nodes) for nodes, _ in results), *first.shape[1:]), first.dtype)
    for nodes, values in results:
        ordered[nodes] = values
    return ordered


def read_network(table: PartitionedEdgeTable, rules: WeightRules, client: Any, max_edges: int) -> PartitionedNetwork:
    """Shuffle ``table`` by node, and scale its similarities to at most 1.

    As on one machine, they are first capped at ``constants.MAX_WEIGHT_RATIO`` times a high quantile.
    """
    n_nodes, n_shards = table.n_nodes, N_BATCHES * math.ceil(table.frame.npartitions / N_BATCHES)
    edges = table.build_shards(rules, client, partial(_assign_endpoints, n_shards), n_shards)
    shards = edges.map(_build_rows, range(n_shards), n_nodes=n_nodes, n_shards=n_shards).persist()
    stride = 1 + table.n_edges // _MAX_SAMPLE_EDGES
    sample = concatenate_edges(shards.map(lambda rows: sample_edges(rows.list_edges(), stride)).compute()).weight
    rank = min(len(sample) // 10, n_nodes // (2 * stride))  # each edge has two entries
    cap = constants.MAX_WEIGHT_RATIO * float(np.sort(sample)[-1 - rank]) if len(sample) else 1.0
    return _create_network(shards.map(_scale_weights, cap=cap).persist(), max_edges)


def _create_network(shards: Shards[Rows], max_edges: int) -> PartitionedNetwork:
    volumes, degrees, squares = np.ascontiguousarray(compute_node_values(shards, _describe_rows).T)
    return PartitionedNetwork(shards, volumes, np.ones(len(volumes)), degrees.astype(np.int64), squares, max_edges)


def _assign_endpoints(n_shards: int, source: IntArray, target: IntArray) -> IntArray:
    first, second = hash_nodes(source, n_shards), hash_nodes(target, n_shards)
    return np.column_stack([first, np.where(first == second, -1, second)])


def _build_rows(edges: EdgeList, shard: int, n_nodes: int, n_shards: int) -> Rows:
    nodes = np.flatnonzero(hash_nodes(np.arange(n_nodes, dtype=np.int32), n_shards) == shard).astype(np.int32)
    row_of_node = np.full(n_nodes, -1, np.int32)
    row_of_node[nodes] = np.arange(len(nodes))
    entries, indptr = group_by_label(row_of_node[np.append(edges.target, edges.source)], len(nodes))
    return Rows(nodes, indptr, np.append(edges.source, edges.target)[entries], edges.weight.take(entries, mode="wrap"))


def _scale_weights(rows: Rows, cap: float) -> Rows:
    return rows._replace(weights=(rows.weights / cap).clip(_MIN_WEIGHT, 1).astype(np.float32))


@kernel
def _describe_rows(rows: Rows) -> FloatArray:
    """Return the sum, the number and the sum of squares (n_rows, 3) of each row's weights. O(n_entries)."""
    statistics = np.empty((len(rows.nodes), 3))
    for row in range(len(rows.nodes)):
        weights, total, squares = rows.weights[rows.indptr[row] : rows.indptr[row + 1]], 0.0, 0.0
        for weight in weights:
            total, squares = total + weight, squares + np.float64(weight) ** 2
        statistics[row, 0], statistics[row, 1], statistics[row, 2] = total, len(weights), squares
    return statistics


def _sum_neighbors(rows: Rows, values: FloatArray, weighted: bool) -> FloatArray:
    return rows.to_network().sum_neighbors(values, weighted=weighted)


def _select_nodes(rows: Rows, new_indices: IntArray) -> Rows:
    is_selected, degrees = new_indices[rows.nodes] >= 0, np.diff(rows.indptr)
    nodes, entries = new_indices[rows.nodes[is_selected]], np.repeat(is_selected, degrees)
    indptr = np.append(0, degrees[is_selected].cumsum())
    return Rows(nodes, indptr, new_indices[rows.indices[entries]], rows.weights[entries])


def _find_max_weights(rows: Rows) -> FloatArray:
    return np.maximum.reduceat(np.append(rows.weights, np.float32(0)), rows.indptr[:-1])


def _list_connecting_edges(rows: Rows, labels: IntArray, min_weights: FloatArray | None) -> EdgeList:
    edges = rows.select_entries(labels, forward_only=True).list_edges()
    if min_weights is None:
        return edges
    return edges.take(edges.weight >= np.minimum(min_weights[edges.source], min_weights[edges.target]))


def _sum_internal_weights(rows: Rows, labels: IntArray) -> float:
    return float(rows.select_entries(labels).weights.sum(dtype=float))
