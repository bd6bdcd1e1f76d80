"""Project a bipartite graph onto one side, such as customers through products, in near-linear space."""

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.edge_weights import build_simple_graph
from graphclust.graph.keys import Keys
from graphclust.runtime import memory
from graphclust.runtime.random_streams import mix_bits

_MAX_EXACT_PAIRS = 2_000_000  # up to here every pair is listed, which takes a fraction of a second
_PAIRS_PER_EDGE = 8  # beyond that, the projection grows linearly with the input
_BYTES_PER_PAIR = 100

_hash_array = mix_bits.py_func  # type: ignore[attr-defined]  # uncompiled, it hashes whole arrays


def project_bipartite_graph(keys: Keys, nodes: IntArray, neighbors: IntArray, weights: FloatArray) -> Graph:
    """Link the nodes that share a neighbor, with the weights of Newman (2001), doi:10.1103/PhysRevE.64.016132.

    A neighbor of degree d adds w w' / (d - 1) to each pair of its nodes, so hubs count for little. If there are too
    many pairs, the neighbors of highest degree link each node only to its next few in a shuffled cyclic order.

    Parameters
    ----------
    keys : Keys
        The nodes of the projection.
    nodes : ndarray of shape (n_edges,)
        The node index of each bipartite edge.
    neighbors : ndarray of shape (n_edges,)
        Any integer that identifies its other end.
    weights : ndarray of shape (n_edges,)
        Non-negative. Those of parallel edges add up.

    Returns
    -------
    Graph
        With similarities.

    Examples
    --------
    >>> nodes, neighbors = np.array([0, 1, 0, 1, 2]), np.array([7, 7, 9, 9, 9])
    >>> project_bipartite_graph(Keys(range(3)), nodes, neighbors, np.ones(5)).weight.tolist()
    [1.5, 0.5, 0.5]
    """
    codes, inverse = np.unique(np.unique(neighbors, return_inverse=True)[1] * len(keys) + nodes, return_inverse=True)
    (neighbors, nodes), weights = np.divmod(codes, len(keys)), np.bincount(inverse, weights).astype(float)
    degrees = np.bincount(neighbors)
    # The shuffle depends on node indices alone, so that a copy of the database gives the same graph.
    salt = np.bincount(neighbors, np.sqrt(nodes + 1.0)).view(np.uint64)
    order = np.lexsort((_hash_array(_hash_array(salt)[neighbors] + nodes.astype(np.uint64)), neighbors))
    nodes, weights = nodes[order], weights[order]
    window = _find_window_size(degrees, max(_MAX_EXACT_PAIRS, _PAIRS_PER_EDGE * len(nodes)))
    rank, degree = np.arange(len(nodes)) - (np.cumsum(degrees) - degrees)[neighbors], degrees[neighbors]
    # In a cycle of even length, only one of two opposite nodes may list their pair.
    n_pairs = np.minimum(window, (degree - 1) // 2 + ((degree % 2 == 0) & (rank < degree // 2)))
    memory.require_memory(_BYTES_PER_PAIR * n_pairs.sum(), "Linking nodes by shared neighbors", "Select fewer nodes.")
    first = np.repeat(np.arange(len(nodes)), n_pairs)
    step = np.arange(len(first)) - np.repeat(np.cumsum(n_pairs) - n_pairs, n_pairs) + 1
    second = first - rank[first] + (rank[first] + step) % degree[first]
    similarity = weights[first] * weights[second] / (degree[first] - 1)
    order = np.argsort(similarity, kind="stable")  # sums then do not depend on the order of storage
    return build_simple_graph(keys, nodes[first[order]], nodes[second[order]], similarity[order], "similarity")


def _find_window_size(degrees: IntArray, max_pairs: int) -> int:
    """Return the largest number of successors in the cyclic order that gives at most ``max_pairs`` pairs."""
    low, high = 1, max(1, int(degrees.max(initial=0)))
    while low < high:
        middle = (low + high + 1) // 2
        fits = degrees @ np.minimum(middle, (degrees - 1) / 2) <= max_pairs
        low, high = (middle, high) if fits else (low, middle - 1)
    return low
