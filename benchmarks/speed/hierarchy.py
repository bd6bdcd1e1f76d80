"""Time a size-capped hierarchy and its update. Run ``python -m benchmarks.speed.hierarchy [FILE.npz ...]``."""

import sys
from functools import partial
from pathlib import Path

import graphclust
from benchmarks.quality.hierarchy import (
    MAX_CLUSTER_SIZE,
    list_edges,
    load_graph,
    run_hierarchical_leiden,
    take_first_nodes,
)
from benchmarks.support.datasets import make_planted_edges
from benchmarks.support.timing import measure_best_time, print_ratio
from graphclust.graph.adjacency import Graph
from graphclust.graph.edge_weights import build_simple_graph
from graphclust.graph.keys import Keys


def time_hierarchy(name: str, graph: Graph) -> None:
    """Each call gets a new Graph object, so that none reuses a cached adjacency."""

    def cluster(share: float, **options: object) -> graphclust.Result:
        return graphclust.forest_clusters(
            take_first_nodes(graph, share), hierarchy=True, max_cluster_size=MAX_CLUSTER_SIZE, **options
        )

    before = cluster(0.99)
    full_seconds = measure_best_time(partial(cluster, 1), 2)[0]
    update_seconds = measure_best_time(partial(cluster, 1, previous=before), 2)[0]
    peer_seconds = measure_best_time(partial(run_hierarchical_leiden, list_edges(graph)), 1)[0]
    print_ratio(f"{name}, hierarchy", full_seconds, "hierarchical_leiden", peer_seconds, 1)
    print_ratio(f"{name}, update by 1%", update_seconds, "full run", full_seconds, 5)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        time_hierarchy(path.stem, load_graph(path)[0])
    if not sys.argv[1:]:
        edges = make_planted_edges(100_000, 1000, 10, 0.2)[0]
        time_hierarchy("100,000 nodes", build_simple_graph(Keys(range(100_000)), *edges.T))
