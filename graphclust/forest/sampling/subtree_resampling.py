"""Redraw part of a spanning tree by Wilson's algorithm, given the rest. A tree is an array of edge indices."""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import Array, BoolArray, FloatArray, IntArray
from graphclust.forest.sampling.distribution import MIN_LOG_RATIO, GroundedGraph
from graphclust.runtime.intrinsics import prefetch
from graphclust.runtime.jit import kernel
from graphclust.runtime.random_streams import draw_uniform

_ANCHOR_JITTER = 2.0  # noise on the log weights, so that the anchors vary
_LOG_SCALE_STEP = 512.0  # the spacing of the rows' log scales: so wide that both ends of an edge usually share one
_FRESH, _USED, _DONE = range(3)


class CumulativeAdjacency(NamedTuple):
    """A CSR adjacency with the cumulative weights of each row."""

    indptr: IntArray  # (n_nodes + 1,)
    indices: IntArray  # (2 * n_edges,) int32
    edges: IntArray  # (2 * n_edges,) int32
    cumulative: FloatArray  # (2 * n_edges,) scaled by about the row's maximum weight
    max_log_weights: FloatArray  # (n_nodes,) the logarithm of that maximum; infinite for the ground


@kernel
def build_cumulative_adjacency(graph: GroundedGraph) -> CumulativeAdjacency:
    """Build the tables for one sweep, which is faster than building alias tables. O(n_nodes + n_edges)."""
    n_nodes, ground, source, target, log_weight = graph
    n_edges = len(source)
    indptr, max_log_weights = np.zeros(n_nodes + 2, np.int64), np.full(n_nodes, -np.inf)
    for edge in range(n_edges):
        for node in (source[edge], target[edge]):
            indptr[np.uint64(node + 2)] += 1
            max_log_weights[np.uint32(node)] = max(max_log_weights[np.uint32(node)], log_weight[edge])
    log_scales = np.empty(n_nodes)
    for node in range(n_nodes):
        indptr[node + 2] += indptr[node + 1]
        log_scales[node] = np.rint(max_log_weights[node] / _LOG_SCALE_STEP) * _LOG_SCALE_STEP
    indices, edges, cumulative = np.empty(2 * n_edges, np.int32), np.empty(2 * n_edges, np.int32), np.empty(2 * n_edges)
    for edge in range(n_edges):
        a, b = np.uint32(source[edge]), np.uint32(target[edge])
        weight_a = np.exp(max(log_weight[edge] - log_scales[a], MIN_LOG_RATIO))
        weight_b = (
            weight_a if log_scales[a] == log_scales[b] else np.exp(max(log_weight[edge] - log_scales[b], MIN_LOG_RATIO))
        )
        for node, other, weight in ((a, b, weight_a), (b, a, weight_b)):
            entry = np.uint64(indptr[node + np.uint32(1)])
            indices[entry], edges[entry], cumulative[entry] = other, edge, weight
            indptr[node + np.uint32(1)] += 1
    for node in range(n_nodes):
        total = 0.0
        for index in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            total += cumulative[index]
            cumulative[index] = total
    max_log_weights[ground] = np.inf
    return CumulativeAdjacency(indptr[: n_nodes + 1], indices, edges, cumulative, max_log_weights)


@kernel
def select_anchors(max_log_weights: FloatArray, group: IntArray, rng_state: Array) -> BoolArray:
    """Return a mask (n_nodes,) of one node per ``group``, with nearly the highest maximum weight. O(n_nodes)."""
    best, choice = np.full(len(group), -np.inf), np.full(len(group), -1)
    for node in range(len(group)):
        key, label = max_log_weights[node] + _ANCHOR_JITTER * draw_uniform(rng_state), np.uint64(group[node])
        choice[label] += (node - choice[label]) * (key > best[label])  # branch-free
        best[label] = max(best[label], key)
    is_anchor = np.empty(len(group), np.bool_)
    for node in range(len(group)):
        is_anchor[node] = choice[np.uint64(group[node])] == node
    return is_anchor


@kernel
def find_parent_edges(graph: GroundedGraph, tree: IntArray) -> IntArray:
    """Return each node's edge (n_nodes,) towards the ground, or -1 for the ground. O(n_nodes).

    Leaves are removed in turn: the XOR of a leaf's remaining edges is its one edge.
    """
    n_nodes, ground, source, target, _ = graph
    degree = np.zeros(n_nodes, np.int32)
    parent_edges = np.zeros(n_nodes, np.int32)
    neighbor_xor = np.zeros(n_nodes, np.uint32)
    for edge in tree:
        a, b = np.uint32(source[np.uint64(edge)]), np.uint32(target[np.uint64(edge)])
        for end, other in ((a, b), (b, a)):
            degree[end] += 1
            parent_edges[end] ^= edge
            neighbor_xor[end] ^= other
    degree[ground] = -1
    for leaf in range(n_nodes):
        node = np.uint32(leaf)
        while degree[node] == 1:
            parent, degree[node] = neighbor_xor[node], 0
            degree[parent] -= 1
            parent_edges[parent] ^= parent_edges[node]
            neighbor_xor[parent] ^= node
            node = parent
    parent_edges[ground] = -1
    return parent_edges


@kernel
def split_trunk(
    graph: GroundedGraph, parent_edges: IntArray, is_anchor: BoolArray, anchor_probability: float, rng_state: Array
) -> tuple[IntArray, int, BoolArray]:
    """Return the tree with its trunk edges first, their number, and the mask of trunk nodes. O(n_nodes).

    The trunk is the union of the paths to the ground from the anchors, and from other nodes with
    ``anchor_probability``.
    """
    on_trunk, tree, n_written = np.zeros(graph.n_nodes, np.bool_), np.empty(graph.n_nodes, np.int64), 0
    on_trunk[graph.ground] = True
    for start in range(graph.n_nodes):
        node = start if is_anchor[start] or draw_uniform(rng_state) < anchor_probability else graph.ground
        while not on_trunk[node]:
            on_trunk[node], tree[n_written], n_written = True, parent_edges[node], n_written + 1
            node ^= graph.source[parent_edges[node]] ^ graph.target[parent_edges[node]]
    n_trunk_edges = n_written
    for node in range(graph.n_nodes):
        tree[n_written] = parent_edges[node]
        n_written += not on_trunk[node]
    return tree[:n_written], n_trunk_edges, on_trunk


@kernel
def resample_subtrees(
    adjacency: CumulativeAdjacency,
    source: IntArray,
    piece: IntArray,
    is_fixed: BoolArray,
    tree: IntArray,
    step_limits: IntArray,
    rng_state: Array,
) -> None:
    """Redraw the edges ``tree`` in place, by walks within their ``piece`` that end at an ``is_fixed`` node.

    ``source`` (n_edges,) has one end of each edge. ``step_limits`` is decremented in place, and a piece whose limit is
    or becomes negative keeps its edges. The number of steps is independent of the old and the new edges, so the move is
    reversible. O(n_nodes + steps).
    """
    indptr, indices, edges, cumulative, _ = adjacency
    n_nodes = len(piece)
    state, parent, entry = np.empty(n_nodes, np.uint8), np.empty(n_nodes, np.uint32), np.full(n_nodes, -1)
    for vertex in range(n_nodes):  # draws the first successors in one sequential pass
        state[vertex] = _DONE if is_fixed[vertex] or step_limits[np.uint64(piece[vertex])] < 0 else _FRESH
        if state[vertex] == _FRESH:
            low, high = np.uint64(indptr[vertex]), np.uint64(indptr[vertex + 1] - 1)
            threshold, offset = draw_uniform(rng_state) * cumulative[high], 0
            for index in range(low, high):
                offset += cumulative[index] <= threshold
            entry[vertex], parent[vertex] = indptr[vertex] + offset, indices[indptr[vertex] + offset]
    for start in range(n_nodes):
        node, walk_piece = np.uint32(start), piece[start]
        remaining_steps = step_limits[walk_piece]
        while state[node] != _DONE and remaining_steps >= 0:
            if state[node] == _USED:
                low, high = np.uint64(indptr[node]), np.uint64(indptr[node + np.uint32(1)] - 1)
                prefetch(indices, low)
                prefetch(cumulative, low)
                threshold = draw_uniform(rng_state) * cumulative[high]
                while low < high:  # branch-free binary search
                    middle = (low + high) >> np.uint64(1)
                    is_above = np.uint64(cumulative[middle] <= threshold)
                    low, high = low + is_above * (middle + np.uint64(1) - low), middle + is_above * (high - middle)
                entry[node], parent[node], remaining_steps = low, indices[low], remaining_steps - 1
            state[node] = _USED
            node = parent[node] if piece[parent[node]] == walk_piece else node
        node, step_limits[walk_piece] = np.uint32(start), remaining_steps
        while state[node] != _DONE and remaining_steps >= 0:
            state[node] = _DONE
            node = parent[node]
    n_written = 0
    for edge in tree:
        if step_limits[np.uint64(piece[np.uint32(source[edge])])] < 0:
            tree[n_written], n_written = edge, n_written + 1
    for vertex in range(n_nodes):
        if entry[vertex] >= 0 and step_limits[np.uint64(piece[vertex])] >= 0:
            tree[n_written], n_written = edges[entry[vertex]], n_written + 1
