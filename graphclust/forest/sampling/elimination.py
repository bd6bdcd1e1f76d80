"""Exact spanning trees of small graphs with any weights, by subtraction-free Gaussian elimination.

Eliminating node v adds w_vi w_vj / d_v to the weight between its neighbors i and j, where d_v is the sum of its
remaining row, so there is no cancellation. The product of the d_v is the weighted number of spanning trees. A draw
reinserts the nodes in reverse order.
"""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.forest.sampling.distribution import GroundedGraph, find_roots
from graphclust.runtime import memory
from graphclust.runtime.jit import inline_kernel, kernel
from graphclust.runtime.parallel import split_range
from graphclust.runtime.random_streams import draw_uniform

# A column is rescaled when a log weight exceeds its scale by this: rarely, and long before overflow.
_MAX_LOG_GROWTH = 100.0
_PRODUCTS_PER_CALL = 1 << 29  # bounds the duration of a kernel call, so that Ctrl-C is handled


class EliminationFactor(NamedTuple):
    """The factorization of a Laplacian. The matrices are indexed in elimination order, with the ground last."""

    order: IntArray  # (n_nodes,) the nodes in elimination order
    log_weights: FloatArray  # (n_nodes, n_nodes) the graph's log weights
    reduced: FloatArray  # (n_nodes, n_nodes) upper triangle: each node's log weights when it is eliminated
    log_degree: FloatArray  # (n_nodes - 1,) the log of the sum of each such row


def factorize_laplacian(graph: GroundedGraph) -> EliminationFactor:
    """Factorize a connected graph in O(n_nodes^3) time and O(n_nodes^2) memory."""
    n_nodes = graph.n_nodes
    memory.require_memory(40 * n_nodes * n_nodes, f"Exact elimination on {n_nodes - 1:,} nodes", "Use fewer nodes.")
    order, log_weights = _reorder_by_prim(graph)
    factor = EliminationFactor(order, log_weights, np.full((n_nodes, n_nodes), -np.inf), np.empty(n_nodes - 1))
    scaled = np.zeros((n_nodes, n_nodes))
    transitions = np.zeros((n_nodes, n_nodes))
    log_scales = np.full(n_nodes, np.finfo(float).min)
    for start, stop in split_range(n_nodes - 1, 1 + _PRODUCTS_PER_CALL // (n_nodes * n_nodes)):
        _eliminate_nodes(factor, scaled, transitions, log_scales, start, stop)
    return factor


@kernel
def _reorder_by_prim(graph: GroundedGraph) -> tuple[IntArray, FloatArray]:
    """Return the reverse of Prim's maximum-weight order from the ground, and the log weights in it. O(n_nodes^2)."""
    n_nodes = graph.n_nodes
    logs = np.full((n_nodes, n_nodes), -np.inf)
    for edge in range(len(graph.source)):
        a, b = graph.source[edge], graph.target[edge]
        logs[a, b] = logs[b, a] = graph.log_weight[edge]
    order = np.empty(n_nodes, np.int64)
    rank = np.full(n_nodes, -1)
    best_weights = np.full(n_nodes, -np.inf)
    node = graph.ground
    for step in range(n_nodes - 1, -1, -1):
        order[step], rank[node], best = node, step, -1
        for other in range(n_nodes):
            if rank[other] < 0:
                best_weights[other] = max(best_weights[other], logs[node, other])
                best = other if best < 0 or best_weights[other] > best_weights[best] else best
        node = best
    logs[:] = -np.inf
    for edge in range(len(graph.source)):
        i, j = rank[graph.source[edge]], rank[graph.target[edge]]
        logs[i, j] = logs[j, i] = graph.log_weight[edge]
    return order, logs


@kernel
def _eliminate_nodes(
    factor: EliminationFactor,
    scaled: FloatArray,
    transitions: FloatArray,
    log_scales: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Fill the rows of ``factor`` from ``start`` to ``stop``. O(n_nodes^2) each.

    Column j of ``scaled`` is divided by exp(log_scales[j]), about its largest weight so far. In this order, i and j are
    connected by a path at least that heavy, so a weight that underflows has negligible probability.
    """
    _, log_weights, reduced, log_degree = factor
    n_nodes = len(log_weights)
    for i in range(start, stop):
        for j in range(i + 1, n_nodes):
            if log_weights[i, j] > log_scales[j] + _MAX_LOG_GROWTH:
                shrink, log_scales[j] = np.exp(log_scales[j] - log_weights[i, j]), log_weights[i, j]
                for v in range(i):
                    scaled[v, j] *= shrink
            scaled[i, j] = np.exp(log_weights[i, j] - log_scales[j])
        row = scaled[i, i + 1 :]
        for v in range(i):
            probability = transitions[v, i]
            if probability > 0:
                earlier = scaled[v, i + 1 :]
                for k in range(len(row)):
                    row[k] += probability * earlier[k]
        largest, total = -np.inf, 0.0
        for j in range(i + 1, n_nodes):
            reduced[i, j] = np.log(scaled[i, j]) + log_scales[j]
            largest = max(largest, reduced[i, j])
        for j in range(i + 1, n_nodes):
            transitions[i, j] = np.exp(reduced[i, j] - largest)
            total += transitions[i, j]
        for j in range(i + 1, n_nodes):
            transitions[i, j] /= total
        log_degree[i] = largest + np.log(total)


@inline_kernel
def _draw_fill_origin(
    log_weights: FloatArray, reduced: FloatArray, log_degree: FloatArray, i: int, j: int, rng_state: Array
) -> int:
    """Draw the origin of the edge i < j: the node whose elimination added it, or -1 for the input graph."""
    remaining, origin = draw_uniform(rng_state) - np.exp(log_weights[i, j] - reduced[i, j]), -1
    for v in range(i - 1, -1, -1):
        if remaining < 0:
            break
        probability = np.exp((reduced[v, i] - log_degree[v]) + (reduced[v, j] - reduced[i, j]))
        if probability > 0:
            remaining, origin = remaining - probability, v
    return origin


@kernel
def draw_tree(factor: EliminationFactor, rng_state: Array) -> IntArray:
    """Draw a spanning tree as each node's parent (n_nodes,) towards the ground, which has -1. O(n_nodes^2).

    Reinserting node v removes the edges that its elimination added, and connects v once to each remaining piece.
    """
    order, log_weights, reduced, log_degree = factor
    n_nodes = len(order)
    parent, origin, roots = np.full(n_nodes, -1, np.int32), np.full(n_nodes, -1), np.empty(n_nodes, np.int32)
    largest, total, chosen = np.empty(n_nodes), np.empty(n_nodes), np.empty(n_nodes, np.int64)
    for v in range(n_nodes - 2, -1, -1):
        for j in range(v + 1, n_nodes):
            if origin[j] == v:
                parent[j] = -1
            largest[j], total[j] = -np.inf, 0.0
        find_roots(parent, roots)
        for j in range(v + 1, n_nodes):
            largest[roots[j]] = max(largest[roots[j]], reduced[v, j])
        for j in range(v + 1, n_nodes):
            weight = np.exp(reduced[v, j] - largest[roots[j]])
            total[roots[j]] += weight
            if draw_uniform(rng_state) * total[roots[j]] < weight:
                chosen[roots[j]] = j
        for piece in range(v + 1, n_nodes):
            if roots[piece] == piece:
                node, new_parent = chosen[piece], v
                new_origin = _draw_fill_origin(log_weights, reduced, log_degree, v, node, rng_state)
                if piece == n_nodes - 1:
                    node, new_parent = v, node
                while node >= 0:  # reroot the piece at the new edge
                    next_node, next_origin = parent[node], origin[node]
                    parent[node], origin[node] = new_parent, new_origin
                    new_parent, node, new_origin = node, next_node, next_origin
    for rank in range(n_nodes):
        roots[order[rank]] = order[parent[rank]] if rank < n_nodes - 1 else -1
    return roots
