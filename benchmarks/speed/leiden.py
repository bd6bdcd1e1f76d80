"""One run of our Leiden beside NetworKit's and graspologic-native's, on the real graphs of over 100,000 edges.

python -m benchmarks.speed.leiden DATA_DIRECTORY

Each library starts from its own graph structure. Ours runs the fewest iterations, up to three, that come within 0.001
of the faster peer's modularity.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import graspologic_native
import igraph
import networkit
import numpy as np

from benchmarks.support.real_data import iter_real_datasets
from benchmarks.support.timing import measure_best_time, print_ratio
from graphclust.community.leiden import run_leiden
from graphclust.graph.adjacency import Graph
from graphclust.graph.conversion import convert_data


def build_peers(graph: Graph) -> dict[str, Callable[[], Any]]:
    """Return a function for each peer that runs it with its defaults and returns its labels."""
    converted = networkit.GraphFromCoo((graph.source.astype(np.uint64), graph.target.astype(np.uint64)), graph.n_nodes)
    return {
        "NetworKit": lambda: networkit.community.ParallelLeiden(converted).run().getPartition().getVector(),
        "graspologic-native": lambda: graspologic_native.leiden_csr(*graph.adjacency, graph.n_nodes, seed=0)[1],
    }


def compare_leiden(name: str, source: igraph.Graph) -> float:
    """Print and return the faster peer's time divided by ours."""
    graph = convert_data(source, weighted=False)
    assert isinstance(graph, Graph)

    def compute_modularity(labels: Any) -> float:
        return float(source.modularity(np.unique([labels[i] for i in range(graph.n_nodes)], return_inverse=True)[1]))

    runs = {peer: measure_best_time(job) for peer, job in build_peers(graph).items()}
    peer = min(runs, key=lambda peer: runs[peer][0])
    peer_seconds, peer_modularity = runs[peer][0], compute_modularity(runs[peer][1])
    for iterations in (1, 2, 3):
        job = partial(run_leiden, graph.adjacency, iterations=iterations)
        seconds, labels = measure_best_time(lambda job=job: job(np.random.default_rng(0)))  # type: ignore[misc]
        if (modularity := compute_modularity(labels)) >= peer_modularity - 0.001:
            break
    note = f"modularity {modularity:.4f} against {peer_modularity:.4f}, {graph.n_edges / seconds / 1e6:.1f}M edges/s"
    print_ratio(f"{name}, {iterations} iterations", seconds, peer, peer_seconds, note=note)
    return float(peer_seconds / seconds)


def main() -> None:
    datasets = iter_real_datasets(Path(sys.argv[1]), "real-graphs")
    ratios = [compare_leiden(each.name, each.data) for each in datasets if each.data.ecount() > 100_000]
    print(f"geometric mean: {geometric_mean(ratios):.2f}x the faster peer")


if __name__ == "__main__":
    main()
