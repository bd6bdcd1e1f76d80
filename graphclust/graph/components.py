"""Union-find and connected components."""

import numpy as np

from graphclust.core.typing import BoolArray, IntArray
from graphclust.runtime.intrinsics import prefetch
from graphclust.runtime.jit import inline_kernel, kernel

_PREFETCH_DISTANCE = 16  # edges between the prefetch of a parent and its use


@inline_kernel
def find_root(parent: IntArray, node: int) -> int:
    """Return the root of the set of ``node`` in the union-find array ``parent`` (n_nodes,), with path halving."""
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@kernel
def unite_endpoints(parent: IntArray, source: IntArray, target: IntArray) -> BoolArray:
    """Merge the sets of the endpoints of each edge in ``parent`` (n_nodes,). Near-linear time.

    Returns a mask (n_edges,) of the edges that merged two sets. A root is always the lowest index of its set.
    """
    is_merged = np.empty(len(source), np.bool_)
    for edge in range(len(source)):
        prefetch(parent, target[min(edge + _PREFETCH_DISTANCE, len(source) - 1)])
        a, b = find_root(parent, source[edge]), find_root(parent, target[edge])
        is_merged[edge] = a != b
        parent[max(a, b)] = min(a, b)
    return is_merged


@kernel
def label_components(n_nodes: int, source: IntArray, target: IntArray) -> IntArray:
    """Label the connected components of a graph, in near-linear time.

    Parameters
    ----------
    n_nodes : int
    source, target : ndarray of shape (n_edges,)
        The endpoints of the edges.

    Returns
    -------
    labels : ndarray of shape (n_nodes,)
        Components are numbered in order of their first node.
    """
    parent = np.arange(n_nodes)
    unite_endpoints(parent, source, target)
    n_components = 0
    for node in range(n_nodes):  # a parent precedes its child, so it already holds its label
        if parent[node] == node:
            parent[node] = n_components
            n_components += 1
        else:
            parent[node] = parent[parent[node]]
    return parent
