"""The neighbor graph of points: the k-nearest-neighbor graph, plus a spanning tree so that it is connected."""

from dataclasses import replace
from typing import Any

import numpy as np
lazy import igraph

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.components import label_components
from graphclust.graph.conversion import convert_data, is_graph
from graphclust.graph.edge_list import EdgeList, concatenate_edges
from graphclust.graph.edge_weights import build_simple_graph
from graphclust.graph.points import Points
from graphclust.graph.similarity import N_NEIGHBORS, convert_to_similarities
from graphclust.linkage.boruvka import run_boruvka, to_input_edges
from graphclust.linkage.component_edges import select_connecting_edges
from graphclust.linkage.kruskal import run_kruskal
from graphclust.neighbors.approximate import find_approximate_neighbors, should_approximate
from graphclust.neighbors.distances import PRECOMPUTED, MetricSpace, build_metric_space
from graphclust.neighbors.exact import SearchIndex, build_search_index, estimate_pair_seconds, require_search_memory
from graphclust.neighbors.inverted_index import sample_indices
from graphclust.runtime import memory
from graphclust.runtime.intrinsics import prefetch
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import run_tasks, split_range, use_dask_client

_CONNECTION_SAMPLE_SIZE = 2048  # points, besides one per component, among which components are connected
_POINTS_PER_SAMPLE = 16  # and at most one point in this many, so that connecting costs little beside the search
_MAX_EXACT_TREE_SECONDS = 4.0  # estimated on one core; above it, short edges replace the exact tree
_MUTUAL_RANKS = 32  # searched for the reverse of an edge; further ones are cheaper to merge later
_ROWS_PER_TASK = 1 << 15
_IGRAPH_BYTES_PER_EDGE = 150  # its own arrays, and two attributes as Python floats


def neighbor_graph(
    points: Any, metric: str | None = None, n_neighbors: int = N_NEIGHBORS, *, exact: bool = False, client: Any = None
) -> igraph.Graph:
    """Join each point to its nearest neighbors, and add the minimum spanning tree so that the graph is connected.

    Parameters
    ----------
    points : array-like, sparse matrix or data frame
        One row per point. A sparse matrix needs a ``metric``.
    metric : {"euclidean", "cosine", "manhattan", "haversine", "precomputed"}, default="euclidean"
        The distance between points.
    n_neighbors : int, default=12
        The number of nearest neighbors of each point.
    exact : bool, default=False
        Whether to search exactly even among many points in high dimensions.
    client : dask.distributed.Client, optional
        The cluster on which the search runs.

    Returns
    -------
    igraph.Graph
        Its edges have the attributes ``distance`` and ``similarity``, and methods read it without options.
        ``graph["graphclustRecall"]`` is the fraction of the true neighbors that were found.

    Raises
    ------
    InputError
        If ``points`` is invalid or is a graph.
    LimitError
        If the graph does not fit in memory.

    Examples
    --------
    >>> graph = neighbor_graph([0, 1, 5, 7], n_neighbors=1)
    >>> graph.get_edgelist(), graph.es["distance"]
    ([(0, 1), (1, 2), (2, 3)], [1.0, 4.0, 2.0])
    """
    data = convert_data(points, metric=metric) if metric or not is_graph(points) else None
    if not isinstance(data, Points):
        raise InputError(
            "neighbor_graph takes points, but this is a graph already: pass it straight to a method. "
            "If the rows of a sparse matrix are points, pass a metric."
        )
    with use_dask_client(client):
        graph = build_neighbor_graph(data, n_neighbors, exact=exact)
    memory.require_memory(
        graph.n_edges * _IGRAPH_BYTES_PER_EDGE, "An igraph graph", "Pass the points straight to a method."
    )
    result = graph.to_igraph()
    result.es["similarity"] = convert_to_similarities(graph).weight.tolist()
    return result


def build_neighbor_graph(
    points: Points,
    n_neighbors: int = N_NEIGHBORS,
    *,
    exact: bool = False,
    max_tree_seconds: float = _MAX_EXACT_TREE_SECONDS,
) -> Graph:
    """Return the graph of ``neighbor_graph``, which documents the parameters, as a ``Graph`` of distances.

    If the exact spanning tree may take longer than ``max_tree_seconds``, edges from a sample connect the components.
    """
    n_neighbors = min(validation.validate_integer("n_neighbors", n_neighbors, 1), points.n_nodes - 1)
    require_search_memory(points, n_neighbors + 1)
    search_index = build_search_index(build_metric_space(points))
    indices, reduced_distances, links, recall = _find_neighbors_and_links(
        search_index, n_neighbors + 1, exact, max_tree_seconds
    )
    if search_index.has_duplicates:
        edges = concatenate_edges(
            [
                _to_edge_list(*search_index.expand_duplicates(indices, reduced_distances, n_neighbors)),
                to_input_edges(search_index, links),
            ]
        )
    else:
        edges = to_input_edges(search_index, concatenate_edges([_to_edge_list(indices, reduced_distances), links]))
    del search_index, indices, reduced_distances, links  # the largest arrays, before the graph takes its own
    return replace(build_simple_graph(points.keys, *edges, "distance"), n_neighbors=max(n_neighbors, 1), recall=recall)


def _find_neighbors_and_links(
    search_index: SearchIndex, n_neighbors: int, exact: bool, max_tree_seconds: float = _MAX_EXACT_TREE_SECONDS
) -> tuple[IntArray, FloatArray, EdgeList, float | None]:
    """Return the neighbor lists of the unique points, edges that connect them all, and the recall (None if exact)."""
    recall = None
    if not exact and should_approximate(search_index, n_neighbors):
        indices, reduced_distances, recall = find_approximate_neighbors(search_index, n_neighbors)
    else:
        indices, reduced_distances = search_index.query_self(n_neighbors)
        if exact or not _is_exact_tree_slow(search_index, max_tree_seconds):
            return indices, reduced_distances, run_boruvka(search_index, indices, reduced_distances), None
    owners = np.repeat(np.arange(len(indices), dtype=np.int32), indices.shape[1])
    links = _connect_components(search_index.space, label_components(len(indices), owners, indices.ravel()))
    if search_index.has_duplicates:  # duplicates displace other points from the lists, so these need a forest too
        links = concatenate_edges([run_kruskal(len(indices), _to_edge_list(indices, reduced_distances)), links])
    return indices, reduced_distances, links, recall


def _is_exact_tree_slow(search_index: SearchIndex, max_seconds: float) -> bool:
    """Return whether the spanning tree may need a pass over all pairs, and that pass would be slow."""
    seconds = len(search_index.space) ** 2 / 2 * estimate_pair_seconds(search_index.space)
    return search_index.is_high_dimensional and search_index.space.kind != PRECOMPUTED and seconds > max_seconds


def _connect_components(space: MetricSpace, labels: IntArray) -> EdgeList:
    """Return short edges that connect the components ``labels``, from the neighbor graph of a sample of each."""
    if not labels.any():
        return concatenate_edges([])
    sample_size = min(_CONNECTION_SAMPLE_SIZE, len(labels) // _POINTS_PER_SAMPLE)
    sample = np.union1d(np.unique(labels, return_index=True)[1], sample_indices(len(labels), sample_size))
    search_index = build_search_index(space.take(sample))
    indices, reduced_distances, links, _ = _find_neighbors_and_links(
        search_index, N_NEIGHBORS + 1, exact=2 * len(sample) > len(labels)
    )
    source, target, weight = concatenate_edges([_to_edge_list(indices, reduced_distances), links])
    original = sample[search_index.first_indices].astype(np.int32)
    return select_connecting_edges(EdgeList(original[source], original[target], weight), labels)


def _to_edge_list(indices: IntArray, weight: FloatArray) -> EdgeList:
    parts = run_tasks(
        lambda bounds: EdgeList(*_list_unique_pairs(indices, weight, *bounds)),
        split_range(len(indices), _ROWS_PER_TASK),
    )
    return concatenate_edges(parts)


@kernel
def _list_unique_pairs(
    indices: IntArray, weight: FloatArray, start: int, stop: int
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the edges of the lists ``start:stop``, without self-loops and repeats. O(n_neighbors^2) per list."""
    capacity, n_edges = (stop - start) * indices.shape[1], 0
    source, target, out_weight = np.empty(capacity, np.int32), np.empty(capacity, np.int32), np.empty(capacity)
    for row in range(start, stop):
        for rank in range(indices.shape[1]):
            prefetch(indices, indices[min(row + 2, stop - 1), rank] * indices.shape[1])
            neighbor, is_mutual = np.uint32(indices[row, rank]), False
            for reverse_rank in range(min(indices.shape[1], _MUTUAL_RANKS)):
                is_mutual |= indices[neighbor, reverse_rank] == row
            source[n_edges], target[n_edges], out_weight[n_edges] = row, neighbor, weight[row, rank]
            n_edges += 1 if (neighbor > row) | ((neighbor < row) & ~is_mutual) else 0
    return source[:n_edges], target[:n_edges], out_weight[:n_edges]
