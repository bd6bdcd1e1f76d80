"""Shortest paths in a graph of distances. Without weights, every edge has length 1."""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, Index, IntArray
from graphclust.graph.adjacency import Adjacency, Graph
from graphclust.graph.components import label_components
from graphclust.runtime import progress
from graphclust.runtime.jit import inline_kernel, nonallocating_kernel

_ROUNDING_FACTOR = 1 + 1e-9  # so that no node is missed from which a rounded edge ends at the limit


class SearchState(NamedTuple):
    """The result of the last search and the buffers for the next, so that a search costs only what it reaches."""

    adjacency: Adjacency
    distance: FloatArray  # (n_nodes,) from the last source; infinite beyond its limit
    reached: IntArray  # (n_nodes + 2,) in order of distance, except for the frontier; the last entry is their number
    heap: IntArray  # (n_nodes,)
    heap_index: IntArray  # (n_nodes,) the index in the heap of a queued node, else -1
    limit: FloatArray  # (1,) of the last search
    min_weight: float  # the length of the shortest edge
    is_uniform: bool  # whether all edges have that length


def create_search_state(adjacency: Adjacency) -> SearchState:
    """Allocate the buffers for shortest-path searches in the graph ``adjacency``."""
    n_nodes = len(adjacency.indptr) - 1
    reached, heap, heap_index = (
        np.zeros(n_nodes + 2, np.int32),
        np.zeros(n_nodes, np.int32),
        np.full(n_nodes, -1, np.int32),
    )
    weights = adjacency.weights
    min_weight = float(weights.min()) if len(weights) else 0.0
    is_uniform = bool(min_weight and min_weight == weights.max())
    return SearchState(
        adjacency, np.full(n_nodes, np.inf), reached, heap, heap_index, np.full(1, np.nan), min_weight, is_uniform
    )


@nonallocating_kernel
def run_dijkstra(state: SearchState, source: int, limit: float) -> int:
    """Fill ``state.distance`` from ``source`` up to the distance ``limit``. Return how many nodes it reached.

    O(e log e) in the edges e of the nodes reached.
    """
    distance, reached = state.distance, state.reached
    if reached[0] != source or state.limit[0] != limit:
        for entry in range(reached[-1]):
            distance[reached[entry]] = np.inf
        distance[source], state.limit[0] = 0.0, limit
        reached[-1] = (
            _search_breadth_first(state, source, limit) if state.is_uniform else _search_weighted(state, source, limit)
        )
    return reached[-1]


@nonallocating_kernel
def fill_target_distances(state: SearchState, source: int, targets: IntArray, limit: float, out: FloatArray) -> None:
    """Fill ``out`` with the distances from ``source`` to ``targets``. Above ``limit``, a value is only an upper bound.

    In a small-world graph the last step of a search costs the most, so it is taken backwards from the targets.
    """
    (indptr, indices, weights), distance = state.adjacency, state.distance
    is_truncated = state.reached[0] != source or state.limit[0] != limit
    if is_truncated:
        edges_saved = 0
        for entry in range(run_dijkstra(state, source, limit * _ROUNDING_FACTOR - state.min_weight)):
            edges_saved += indptr[state.reached[entry] + 1] - indptr[state.reached[entry]]
        for target in targets:
            edges_saved -= indptr[target + 1] - indptr[target]
        if edges_saved < 0:
            is_truncated = False
            run_dijkstra(state, source, limit)
    for index, target in enumerate(targets):
        shortest = distance[target]
        if is_truncated and shortest == np.inf:
            for entry in range(indptr[target], indptr[target + 1]):
                shortest = min(shortest, distance[indices[entry]] + weights[entry])
        out[index] = shortest


@inline_kernel
def _search_breadth_first(state: SearchState, source: int, limit: float) -> int:
    (indptr, indices, _), distance, reached = state.adjacency, state.distance, state.reached
    reached[0], n_expanded, n_reached = source, 0, 1
    while n_expanded < n_reached < len(distance) and distance[reached[n_expanded]] + state.min_weight <= limit:
        node, length = reached[n_expanded], distance[reached[n_expanded]] + state.min_weight
        for entry in range(indptr[node], indptr[node + 1]):
            neighbor = indices[entry]
            reached[n_reached] = neighbor  # overwritten unless it is new, which avoids a branch
            n_reached += distance[neighbor] == np.inf
            distance[neighbor] = min(distance[neighbor], length)
        n_expanded += 1
    return n_reached


@inline_kernel
def _search_weighted(state: SearchState, source: int, limit: float) -> int:
    heap, reached = state.heap, state.reached
    heap[0], heap_size, n_reached = source, 1, 0
    while heap_size and state.distance[heap[0]] + state.min_weight <= limit:
        reached[n_reached] = pop_nearest(state, heap_size)
        heap_size, n_reached = relax_edges(state, reached[n_reached], limit, heap_size - 1), n_reached + 1
    for index in range(heap_size):  # the frontier, whose edges all exceed the limit
        reached[n_reached + index], state.heap_index[heap[index]] = heap[index], -1
    return n_reached + heap_size


@inline_kernel
def pop_nearest(state: SearchState, heap_size: int) -> int:
    """Remove and return the nearest node of the heap. O(log heap_size)."""
    heap, heap_index, distance = state.heap, state.heap_index, state.distance
    nearest, node, index, child = heap[0], heap[heap_size - 1], 0, 1
    while child < heap_size - 1:
        child += distance[heap[child + 1]] < distance[heap[child]]
        if distance[heap[child]] >= distance[node]:
            break
        heap[index] = heap[child]
        heap_index[heap[index]] = index
        index, child = child, 2 * child + 1
    heap[index], heap_index[node], heap_index[nearest] = node, index, -1
    return nearest


@inline_kernel
def relax_edges(state: SearchState, node: int, limit: float, heap_size: int) -> int:
    """Relax the edges of ``node`` up to the distance ``limit``, and return the new size of the heap."""
    (indptr, indices, weights), distance, node_distance = state.adjacency, state.distance, state.distance[node]
    for entry in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
        neighbor, length = np.uint32(indices[entry]), node_distance + weights[entry]
        if (length <= limit) & (length < distance[neighbor]):
            if state.heap_index[neighbor] < 0:
                state.heap_index[neighbor] = heap_size
                heap_size += 1
            distance[neighbor] = length
            _sift_up(state.heap, state.heap_index, distance, neighbor)
    return heap_size


@inline_kernel
def _sift_up(heap: IntArray, heap_index: IntArray, distance: FloatArray, node: Index) -> None:
    index = heap_index[node]
    while index and distance[heap[(index - 1) // 2]] > distance[node]:
        heap[index] = heap[(index - 1) // 2]
        heap_index[heap[index]] = index
        index = (index - 1) // 2
    heap[index], heap_index[node] = node, index


def compute_graph_diameter(graph: Graph) -> float:
    """Return the length of the longest shortest path between connected nodes of ``graph``.

    Each search bounds every node's eccentricity from both sides (Takes and Kosters, 2011), so most graphs need few.
    The worst case is one search per node.
    """
    state, diameter = create_search_state(graph.adjacency), 0.0
    component = label_components(graph.n_nodes, graph.source, graph.target)
    total_weight = np.bincount(component[graph.source], graph.weight)
    # A search from a central node gives the tightest upper bounds, so each component starts at its highest degree.
    by_degree = np.argsort(-np.diff(graph.adjacency.indptr), kind="stable")
    first_nodes = by_degree[np.unique(component[by_degree], return_index=True)[1]]
    for label in np.argsort(-total_weight):
        if total_weight[label] > diameter:
            diameter = _compute_component_diameter(state, int(first_nodes[label]), diameter)
    return diameter


def _compute_component_diameter(state: SearchState, source: int, diameter: float) -> float:
    """Return the diameter of the component of ``source``, or ``diameter`` if that is larger."""
    nodes = state.reached[: run_dijkstra(state, source, np.inf)].copy()
    lower, upper, from_center = np.zeros(len(nodes)), np.full(len(nodes), np.inf), state.distance[nodes]
    is_peripheral_turn, n_nodes = True, len(nodes)
    while True:
        distance, eccentricity = state.distance[nodes], float(state.distance[state.reached[n_nodes - 1]])
        diameter = max(diameter, eccentricity)
        lower = np.maximum(lower, np.maximum(distance, eccentricity - distance))
        from_center = distance if distance.mean() < from_center.mean() else from_center
        # Both endpoints of a longer path are among the remaining candidates.
        upper = np.minimum(upper, np.minimum(distance + distance.max(), from_center + from_center.max()))
        is_candidate = upper > diameter
        nodes, lower, upper, from_center = (
            nodes[is_candidate],
            lower[is_candidate],
            upper[is_candidate],
            from_center[is_candidate],
        )
        progress.report_progress("Measuring the diameter", n_nodes - len(nodes), n_nodes)
        if not len(nodes):
            return diameter
        run_dijkstra(state, int(nodes[from_center.argmax() if is_peripheral_turn else lower.argmin()]), np.inf)
        is_peripheral_turn = not is_peripheral_turn
