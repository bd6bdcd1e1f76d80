"""One shard of a network: all edges of some nodes."""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import Array, FloatArray, Index, IntArray
from graphclust.forest.clustering.network import Network
from graphclust.graph.adjacency import Adjacency
from graphclust.graph.edge_list import EdgeList
from graphclust.runtime.intrinsics import prefetch
from graphclust.runtime.jit import inline_kernel, kernel

_PREFETCH_DISTANCE = 32  # entries


class Rows(NamedTuple):
    """The CSR rows of some nodes."""

    nodes: IntArray  # (n_rows,) int32
    indptr: IntArray  # (n_rows + 1,)
    indices: IntArray  # int32, the neighbors among all nodes
    weights: FloatArray  # float32

    @property
    def adjacency(self) -> Adjacency:
        return Adjacency(self.indptr, self.indices, self.weights)

    def to_network(self, volumes: FloatArray | None = None) -> Network:
        """Return the rows for the kernels of a ``Network``, given the ``volumes`` (n_nodes,) if those read them."""
        ones = np.ones(len(self.nodes))
        return Network(self.adjacency, ones if volumes is None else volumes[self.nodes], ones)

    def list_edges(self) -> EdgeList:
        """Return one edge for each entry, from the node of its row."""
        return EdgeList(np.repeat(self.nodes, np.diff(self.indptr)), self.indices, self.weights)

    def select_entries(self, labels: IntArray, *, internal: bool = True, forward_only: bool = False) -> Rows:
        """Return the same nodes with the entries inside the clusters ``labels`` (n_nodes,), or else those between them.

        ``forward_only`` keeps only entries that lead to a higher index, so that each edge is in one shard.
        """
        indices, weights = np.empty(len(self.indices), np.int32), np.empty(len(self.indices), np.float32)
        indptr = _copy_entries(self, labels.astype(np.int32, copy=False), internal, forward_only, indices, weights)
        for array in (indices, weights):
            array.resize(indptr[-1], refcheck=False)
        return Rows(self.nodes, indptr, indices, weights)


@inline_kernel
def prefetch_neighbor(values: Array, indices: IntArray, entry: Index) -> None:
    """Prefetch the item of ``values`` (n_nodes,) for a neighbor that follows ``indices[entry]``."""
    prefetch(values, indices[min(np.uint64(entry) + np.uint64(_PREFETCH_DISTANCE), np.uint64(len(indices) - 1))])


@kernel
def _copy_entries(
    rows: Rows, labels: IntArray, internal: bool, forward_only: bool, new_indices: IntArray, new_weights: FloatArray
) -> IntArray:
    """Fill the last two arrays with the entries of ``select_entries``, and return their indptr. O(n_entries)."""
    nodes, indptr, indices, weights = rows
    new_indptr, end = np.zeros_like(indptr), np.uint64(0)
    for row, node in enumerate(nodes):
        label, min_index = labels[node], node * forward_only
        for edge in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            prefetch_neighbor(labels, indices, edge)
            neighbor = indices[edge]
            new_indices[end], new_weights[end] = neighbor, weights[edge]
            end += np.uint64(((labels[np.uint32(neighbor)] == label) == internal) & (neighbor >= min_index))
        new_indptr[row + 1] = end
    return new_indptr
