"""Convert distances to similarities with a locally scaled Gaussian kernel."""

from dataclasses import replace

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import run_tasks, split_into_slices

N_NEIGHBORS = 12  # enough to connect a cluster, few enough to stay inside it
_NON_MUTUAL_FACTOR = 0.04  # for an edge that is among the nearest of only one endpoint: such edges make hubs
_TAIL_EXPONENT = 9.0  # beyond this the kernel decays as a power law
_NODES_PER_NEIGHBOR = 5  # in a small data set, a node's scale must not span all of it
_MIN_SCALE = 1e-6  # relative to the median, so that near-duplicates do not take all the weight
_EDGES_PER_TASK = 1 << 18


def convert_to_similarities(graph: Graph) -> Graph:
    """Convert the distances of a graph to similarities in (0, 1].

    With s the root mean square distance from a node to its nearest neighbors, an edge has the weight
    ``exp(-d^2 / (s_i s_j)) / (s_i s_j)``, so edges in dense regions are stronger than those in sparse ones.

    Parameters
    ----------
    graph : Graph
        Returned unchanged unless its weights are distances.

    Returns
    -------
    Graph
    """
    if graph.weight_type != "distance":
        return graph
    n_neighbors = min(graph.n_neighbors or N_NEIGHBORS, max(2, graph.n_nodes // _NODES_PER_NEIGHBOR))
    scale, radius = compute_local_scales(graph, n_neighbors, np.arange(graph.n_nodes))
    median_scale = float(np.median(scale[scale > 0])) if scale.any() else 1.0
    scale = np.where(scale > 0, scale / median_scale, 1.0).clip(_MIN_SCALE, 1 / _MIN_SCALE)
    weight = np.empty(graph.n_edges)

    def fill_chunk(chunk: slice) -> None:
        endpoints, distance = (graph.source[chunk], graph.target[chunk]), graph.weight[chunk]
        _fill_similarities(*endpoints, distance, median_scale, scale, radius, weight[chunk])

    run_tasks(fill_chunk, split_into_slices(graph.n_edges, _EDGES_PER_TASK))
    weight /= weight.max(initial=0) or 1.0
    return replace(graph, weight=weight, weight_type="similarity")


def compute_local_scales(graph: Graph, n_neighbors: int, nodes: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return the root mean square and the maximum of the ``n_neighbors`` shortest positive distances of ``nodes``."""
    indptr, _, distance = graph.adjacency
    scale, radius = np.zeros((2, len(nodes)))
    chunks = split_into_slices(len(nodes), _EDGES_PER_TASK // n_neighbors)
    run_tasks(
        lambda chunk: _fill_local_scales(indptr, distance, n_neighbors, nodes[chunk], scale[chunk], radius[chunk]),
        chunks,
    )
    return scale, radius


@kernel
def _fill_local_scales(
    indptr: IntArray, distance: FloatArray, n_neighbors: int, nodes: IntArray, scale: FloatArray, radius: FloatArray
) -> None:
    """Fill ``scale`` and ``radius`` for each of ``nodes``, by insertion sort. O(n_edges * n_neighbors)."""
    nearest = np.empty(n_neighbors + 1)
    for row, node in enumerate(nodes):
        n_kept = 0
        for value in distance[indptr[node] : indptr[node + 1]]:
            if value > 0:
                index = n_kept
                while index > 0 and nearest[index - 1] > value:
                    nearest[index] = nearest[index - 1]
                    index -= 1
                nearest[index] = value
                n_kept = min(n_kept + 1, n_neighbors)
        if n_kept:
            radius[row], total = nearest[n_kept - 1], 0.0
            for i in range(n_kept):
                total += (nearest[i] / radius[row]) ** 2  # as a ratio, so that no scale of data overflows
            scale[row] = radius[row] * np.sqrt(total / n_kept)


@kernel
def _fill_similarities(
    source: IntArray,
    target: IntArray,
    distance: FloatArray,
    median_scale: float,
    scale: FloatArray,
    radius: FloatArray,
    weight: FloatArray,
) -> None:
    """Fill ``weight`` (n_edges,). The Gaussian has a power-law tail, so long edges keep their order. O(n_edges)."""
    for edge in range(len(source)):
        a, b = source[edge], target[edge]
        scale_product = scale[a] * scale[b]
        exponent = min((distance[edge] / median_scale) ** 2 / scale_product, 1e30)
        weight[edge] = (
            np.exp(-exponent)
            if exponent < _TAIL_EXPONENT
            else np.exp(-_TAIL_EXPONENT) * (_TAIL_EXPONENT / exponent) ** 2
        ) / scale_product
        if distance[edge] > min(radius[a], radius[b]) * (1 + 1e-9):  # ties survive rounding
            weight[edge] *= _NON_MUTUAL_FACTOR
