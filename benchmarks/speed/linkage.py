"""Spanning-tree cuts and diameter clusters beside their peers.

Run ``python -m benchmarks.speed.linkage [CASE ...]``.
"""

import sys
import tracemalloc
from collections.abc import Callable
from functools import partial

import igraph
import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

import graphclust
from benchmarks.support.embeddings import make_embeddings
from benchmarks.support.genieclust_peer import time_single_linkage
from benchmarks.support.timing import measure_best_time, print_ratio
from graphclust.core.typing import FloatArray, IntArray

N_CLUSTERS = 10


def compare_with_genieclust(points: FloatArray, floor: float) -> None:
    graphclust.mst_clusters(points[:2000], N_CLUSTERS)
    seconds, result = measure_best_time(partial(graphclust.mst_clusters, points, N_CLUSTERS), 2)
    peer_seconds, labels = time_single_linkage(points, N_CLUSTERS)
    note = f"adjusted Rand between them {graphclust.metrics.compare(labels, result.labels).adjusted_rand:.3f}"
    print_ratio(f"mst_clusters, {len(points):,} x {points.shape[1]}", seconds, "genieclust", peer_seconds, floor, note)


def make_normal_points(n_nodes: int, n_features: int) -> FloatArray:
    return np.random.default_rng(0).normal(size=(n_nodes, n_features))


def make_distance_graph(n_nodes: int, n_edges: int) -> sparse.csr_array:
    """Return a connected graph of about n_edges edges, each stored once."""
    rng = np.random.default_rng(0)
    endpoints = np.sort(
        np.r_[
            rng.integers(n_nodes, size=(n_edges - n_nodes + 1, 2)), np.c_[np.arange(n_nodes - 1), np.arange(1, n_nodes)]
        ]
    ).T
    return sparse.csr_array((rng.random(n_edges) + 0.01, tuple(endpoints.astype(np.int32))), shape=(n_nodes, n_nodes))


def cut_by_scipy(matrix: sparse.csr_array) -> IntArray:
    tree = csgraph.minimum_spanning_tree(matrix)
    tree.data[np.argpartition(tree.data, 1 - N_CLUSTERS)[1 - N_CLUSTERS :]] = 0
    tree.eliminate_zeros()
    return csgraph.connected_components(tree, directed=False)[1]


def cut_by_igraph(graph: igraph.Graph) -> list[int]:
    tree = graph.spanning_tree(weights="km")
    tree.delete_edges(np.argpartition(tree.es["km"], 1 - N_CLUSTERS)[1 - N_CLUSTERS :].tolist())
    return tree.connected_components().membership


def benchmark_graphs() -> None:
    matrix = make_distance_graph(200_000, 1_000_000)
    entries = matrix.tocoo()
    edges = np.c_[entries.row, entries.col].tolist()
    graph = igraph.Graph(matrix.shape[0], edges, edge_attrs={"km": entries.data.tolist()})
    del edges
    for name, data, distance, peer, floor in (
        ("scipy, each edge stored once", matrix, True, cut_by_scipy, 2),
        ("scipy, symmetric", matrix + matrix.T, True, cut_by_scipy, 2),
        ("igraph", graph, "km", cut_by_igraph, 1.5),
    ):
        seconds = measure_best_time(partial(graphclust.mst_clusters, data, N_CLUSTERS, distance=distance))[0]
        print_ratio("mst_clusters, 1M edges", seconds, name, measure_best_time(partial(peer, data))[0], floor)


def benchmark_diameters() -> None:
    points = make_normal_points(100_000, 2)
    graphclust.diameter_clusters(points[:1000], fraction=0.1)
    for fraction in (0.002, 0.05, 0.7):
        tracemalloc.start()
        seconds, result = measure_best_time(partial(graphclust.diameter_clusters, points, fraction=fraction), 1)
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        print(
            f"diameter_clusters, 100,000 x 2, fraction {fraction}: {seconds:.3g} s, {result.n_clusters} clusters, "
            f"{megabytes:.0f} MB allocated at the peak (limit 1,000)"
        )


def benchmark_star() -> None:
    """Time ``diameter_clusters`` on weighted stars. Ten times the nodes should take about ten times as long."""
    for n_nodes in (10_000, 100_000):
        weights = np.random.default_rng(0).random(n_nodes - 1)
        star = sparse.coo_array((weights, (np.zeros(n_nodes - 1, int), np.arange(1, n_nodes))), (n_nodes, n_nodes))
        seconds = measure_best_time(partial(graphclust.diameter_clusters, star, fraction=0.5, distance=True))[0]
        print(f"diameter_clusters, weighted star of {n_nodes:,} nodes: {seconds:.3g} s")


CASES: dict[str, Callable[[], None]] = {
    "2d": lambda: compare_with_genieclust(make_normal_points(1_000_000, 2), 2),
    "8d": lambda: compare_with_genieclust(make_normal_points(200_000, 8), 2),
    "384d": lambda: compare_with_genieclust(make_embeddings("topics", 20_000)[0], 8),
    "graphs": benchmark_graphs,
    "diameters": benchmark_diameters,
    "star": benchmark_star,
}


def main(names: list[str] | None = None) -> None:
    for name in names or CASES:
        CASES[name]()


if __name__ == "__main__":
    main(sys.argv[1:])
