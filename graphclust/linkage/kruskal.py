"""Kruskal's algorithm: the minimum spanning forest of an edge list."""

import numpy as np

from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.components import unite_endpoints
from graphclust.graph.edge_list import EdgeList
from graphclust.runtime.jit import inline_kernel
from graphclust.runtime.parallel import split_range

_EDGES_PER_CALL = 1 << 22  # well under a second, so that Ctrl-C is handled


def run_kruskal(n_nodes: int, edges: EdgeList, *, largest: bool = False) -> EdgeList:
    """Return the minimum spanning forest, sorted from the best edge. Of equal edges, the earlier one is better.

    Parameters
    ----------
    n_nodes : int
    edges : EdgeList
    largest : bool, default=False
        Whether to return the maximum spanning forest instead.
    """
    order = argsort_weights(edges.weight, largest)
    return edges.take(order[mark_acyclic_edges(n_nodes, edges.source[order], edges.target[order])])


def find_spanning_forest(graph: Graph) -> EdgeList:
    """Return the minimum spanning forest of ``graph`` (the maximum one for similarities), strongest edge first."""
    edges = EdgeList(graph.source, graph.target, graph.weight)
    return run_kruskal(graph.n_nodes, edges, largest=graph.weight_type == "similarity")


def mark_acyclic_edges(n_nodes: int, source: IntArray, target: IntArray) -> BoolArray:
    """Return a mask of the edges (``source``, ``target``) that close no cycle with the edges before them."""
    parent, is_acyclic = np.arange(n_nodes, dtype=np.int32), np.empty(len(source), bool)
    for start, stop in split_range(len(source), _EDGES_PER_CALL):
        is_acyclic[start:stop] = unite_endpoints(parent, source[start:stop], target[start:stop])
    return is_acyclic


def argsort_weights(weight: FloatArray, descending: bool = False) -> IntArray:
    """Return a stable argsort of finite ``weight``, several times as fast as numpy's.

    Floats sort as their bits do, once those of negative numbers are inverted. The index replaces the lowest bits, so a
    plain sort does nearly all the work.
    """
    mask = (1 << len(weight).bit_length()) - 1
    keys = np.abs(weight).view(np.int64)
    np.invert(keys, out=keys, where=weight < 0)
    if descending:
        np.invert(keys, out=keys)
    keys &= ~mask
    keys |= np.arange(len(weight))
    keys.sort()
    keys &= mask
    partly_sorted = -weight[keys] if descending else weight[keys]
    return keys if (partly_sorted[:-1] <= partly_sorted[1:]).all() else keys[np.argsort(partly_sorted, kind="stable")]


@inline_kernel
def get_edge_rank(a: int, b: int) -> int:
    """Return the key that orders edges of equal weight."""
    return (min(a, b) << 32) + max(a, b)
