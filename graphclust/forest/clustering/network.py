"""The weighted graph that every stage works on."""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.graph.adjacency import Adjacency
from graphclust.graph.components import find_root
from graphclust.graph.contraction import compact_labels, compute_strengths, contract_graph, sum_by_label
from graphclust.runtime.jit import kernel


class Network(NamedTuple):
    """Similarities between nodes, each of which stands for one or more input nodes."""

    adjacency: Adjacency
    volumes: FloatArray  # (n_nodes,) total weight of a node's edges, those between its input nodes included
    sizes: FloatArray  # (n_nodes,) number of input nodes

    @property
    def n_nodes(self) -> int:
        return len(self.volumes)

    @property
    def n_edges(self) -> int:
        return len(self.adjacency.weights) // 2

    @property
    def degrees(self) -> IntArray:
        """The number (n_nodes,) of each node's edges."""
        return np.diff(self.adjacency.indptr)

    def compute_mean_weight(self) -> float:
        return float(self.adjacency.weights.mean())

    def sum_neighbors(self, values: FloatArray, *, weighted: bool = True) -> FloatArray:
        """Return the sum (n_nodes,) of the neighbors' ``values``, times the edges' weights if ``weighted``."""
        return _sum_neighbors(self.adjacency, values, weighted)

    def contract(self, labels: IntArray) -> Network:
        """Return the network with one node for each label. ``labels`` (n_nodes,) are consecutive from 0."""
        volumes, sizes = sum_by_label(labels, self.volumes), sum_by_label(labels, self.sizes)
        return Network(contract_graph(self.adjacency, labels), volumes, sizes)

    def select_components(self, mask: BoolArray) -> Network:
        """Return the subnetwork of the nodes in ``mask`` (n_nodes,), which must be whole components."""
        return self if mask.all() else self.take_nodes(np.flatnonzero(mask))

    def take_nodes(self, nodes: IntArray) -> Network:
        """Return the subnetwork whose node i is ``nodes[i]``. They must be whole components."""
        indptr, new_indices = np.append(0, self.degrees[nodes].cumsum()), np.empty(self.n_nodes, np.int32)
        new_indices[nodes] = np.arange(len(nodes))
        adjacency = Adjacency(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1]))
        _copy_rows(self.adjacency, nodes.astype(np.int32), new_indices, adjacency)
        return Network(adjacency, self.volumes[nodes], self.sizes[nodes])

    def remove_cut_edges(self, labels: IntArray) -> Network:
        """Return the same nodes and volumes, without the edges between different ``labels`` (n_nodes,)."""
        arrays = _select_internal_edges(*self.adjacency, np.ascontiguousarray(labels, np.int32))
        return self._replace(adjacency=Adjacency(*arrays))

    def label_connected_parts(self, partitions: IntArray, min_ratio: float = 0.0) -> IntArray:
        """Label (n_nodes,) the connected sets that no column of ``partitions`` (n_nodes, n_partitions) separates.

        An edge does not connect if its weight is below ``min_ratio`` times the highest weight at each of its ends.
        """
        return compact_labels(_find_part_roots(self.adjacency, np.ascontiguousarray(partitions, np.int32), min_ratio))

    def compute_internal_weights(self) -> FloatArray:
        """Return the part (n_nodes,) of each node's volume that lies between its own input nodes."""
        return (self.volumes - compute_strengths(self.adjacency)).clip(min=0)

    def compute_modularity(self, labels: IntArray) -> float:
        """Return the modularity of the partition ``labels`` (n_nodes,)."""
        total = self.volumes.sum()
        cut = _sum_cut_weights(self.adjacency, np.ascontiguousarray(labels, np.int32))
        return float(1 - cut / total - np.square(sum_by_label(labels, self.volumes) / total).sum())

    def compute_compression(self, n_edges: float) -> float:
        """Return the nats that the partition behind this contracted network saves in describing ``n_edges`` edges.

        This is the log likelihood ratio of a planted partition with one rate for each cluster, against the
        configuration model, minus the cost of the labels and the rates.
        """
        total = self.volumes.sum()
        observed, expected = self.compute_internal_weights() / total, np.square(self.volumes / total)
        observed, expected = (np.append(shares, max(1 - shares.sum(), 0)) for shares in (observed, expected))
        likelihood = n_edges * xlogy(observed, observed / expected.clip(min=1e-15)).sum()
        label_cost = -xlogy(self.sizes, self.sizes / self.sizes.sum()).sum()
        return float(likelihood - label_cost - self.n_nodes * np.log1p(n_edges) / 2)

    def count_effective_edges(self) -> float:
        """Return the number of equal weights that would be as informative as these (Kish's effective sample size)."""
        weights = self.adjacency.weights
        return float(weights.sum() ** 2 / np.square(weights).sum() / 2)


@kernel
def _copy_rows(adjacency: Adjacency, nodes: IntArray, new_indices: IntArray, result: Adjacency) -> None:
    """Fill ``result`` with the rows of ``nodes``, whose neighbors become their ``new_indices``. O(n_edges)."""
    (indptr, indices, weights), entry = adjacency, np.uint64(0)
    for node in nodes:
        for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            result.indices[entry], result.weights[entry] = new_indices[np.uint32(indices[edge])], weights[edge]
            entry += np.uint64(1)


@kernel
def _sum_neighbors(adjacency: Adjacency, values: FloatArray, weighted: bool) -> FloatArray:
    """Return the product (n_rows,) of the matrix, or else of its pattern, with ``values``. O(n_edges)."""
    indptr, indices, weights = adjacency
    sums = np.empty(len(indptr) - 1)
    for row in range(len(sums)):
        total = 0.0
        for edge in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            total += (weights[edge] if weighted else 1.0) * values[np.uint32(indices[edge])]
        sums[row] = total
    return sums


@kernel
def _select_internal_edges(
    indptr: IntArray, indices: IntArray, weights: FloatArray, labels: IntArray
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the CSR arrays of the edges between equal labels. O(n_edges)."""
    new_indptr, end = np.zeros(len(indptr), np.int64), np.uint64(0)
    new_indices, new_weights = np.empty(len(indices), np.int32), np.empty(len(indices))
    for node in range(len(labels)):
        for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            new_indices[end], new_weights[end] = indices[edge], weights[edge]
            end += np.uint64(labels[np.uint32(indices[edge])] == labels[node])
        new_indptr[node + 1] = end
    return new_indptr, new_indices[:end], new_weights[:end]


@kernel
def _sum_cut_weights(adjacency: Adjacency, labels: IntArray) -> float:
    """Return the weight of the edges between different labels, counted from both ends. O(n_edges)."""
    indptr, indices, weights = adjacency
    total = 0.0
    for node in range(len(labels)):
        for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            total += weights[edge] * (labels[np.uint32(indices[edge])] != labels[node])
    return total


@kernel
def _find_part_roots(adjacency: Adjacency, partitions: IntArray, min_ratio: float) -> IntArray:
    """Union-find over the edges whose ends have equal rows in ``partitions``. O(n_edges * n_partitions)."""
    indptr, indices, weights = adjacency
    parents, min_weights = np.arange(len(partitions)), np.zeros(len(partitions))
    for node in range(len(partitions)):
        for edge in range(indptr[node], indptr[node + 1]):
            min_weights[node] = max(min_weights[node], min_ratio * weights[edge])
        for edge in range(indptr[node], indptr[node + 1]):
            neighbor = indices[edge]
            column = 0 if neighbor < node else partitions.shape[1] + 1
            while column < partitions.shape[1] and partitions[node, column] == partitions[neighbor, column]:
                column += 1
            if column == partitions.shape[1] and weights[edge] >= min(min_weights[node], min_weights[neighbor]):
                first, second = find_root(parents, node), find_root(parents, neighbor)
                parents[max(first, second)] = min(first, second)
    for node in range(len(parents)):
        parents[node] = parents[parents[node]]
    return parents
