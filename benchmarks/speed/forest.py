"""The speed of ``forest_clusters`` beside other libraries, and its growth with the input.

python -m benchmarks.speed.forest [CASE ...] [--data DATA_DIRECTORY]
"""

import argparse
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.cluster import SpectralClustering
from sklearn.metrics import adjusted_rand_score
lazy from evoc import EVoC

import graphclust
from benchmarks.support import datasets
from benchmarks.support.embeddings import make_embeddings
from benchmarks.support.real_data import iter_real_datasets
from benchmarks.support.timing import measure_best_time, print_ratio
from graphclust.core.typing import IntArray

type InputFactory = Callable[[int], tuple[Any, IntArray]]

REAL_CASES = ("real-graphs", "small-real-graphs", "vectors")


def compare_real(directory: Path, suite: str) -> None:
    """Time the vectors beside EVoC, or graphs beside one igraph Leiden run.

    "real-graphs" are those of over 100,000 edges, and "small-real-graphs" those of up to 10,000 nodes.
    """
    ratios, peer = [], "EVoC" if suite == "vectors" else "igraph Leiden"
    for name, data, options, _ in iter_real_datasets(directory, suite.removeprefix("small-")):
        if suite == "vectors":
            run_peer: Callable[[], Any] = partial(EVoC().fit_predict, data)
        elif data.ecount() > 100_000 if suite == "real-graphs" else data.vcount() <= 10_000:
            run_peer = partial(datasets.run_igraph_leiden, data, options.get("similarity"))
        else:
            continue
        seconds = measure_best_time(partial(graphclust.forest_clusters, data, **options), 2)[0]
        peer_seconds = measure_best_time(run_peer, 2)[0]
        print_ratio(name, seconds, peer, peer_seconds)
        ratios.append(peer_seconds / seconds)
    print(f"{suite}, geometric mean: {geometric_mean(ratios):.2f}x {peer}")


def compare_synthetic(
    job: str, data: Any, true_labels: IntArray, peer: str, run_peer: Callable[[Any], IntArray]
) -> None:
    peer_seconds, labels = measure_best_time(partial(run_peer, data), 1)
    for n_clusters in (int(true_labels.max()) + 1, None):
        seconds, result = measure_best_time(partial(graphclust.forest_clusters, data, n_clusters), 1)
        scores = [adjusted_rand_score(true_labels, found) for found in (result.labels, labels)]
        note = "ARI {:.3f} against {:.3f}".format(*scores)
        print_ratio(f"{job}, k {'given' if n_clusters else 'unknown'}", seconds, peer, peer_seconds, note=note)


def benchmark_points() -> None:
    spectral = SpectralClustering(10, affinity="nearest_neighbors", n_jobs=-1, random_state=0)
    compare_synthetic(
        "100,000 x 2", *datasets.make_blobs(100_000, 10, 2, 6), "SpectralClustering", spectral.fit_predict
    )


def benchmark_graph() -> None:
    graph, true_labels = datasets.make_planted_graph(100_000, 50, 20, 0.45)
    compare_synthetic("1M edges, 50 blocks", graph, true_labels, "igraph Leiden", datasets.run_igraph_leiden)


def benchmark_embeddings() -> None:
    vectors, true_labels = make_embeddings("topics", 100_000)
    graphclust.forest_clusters(vectors[:25_000])
    EVoC().fit_predict(vectors[:3000])
    compare_synthetic("100,000 x 384", vectors, true_labels, "EVoC", EVoC().fit_predict)


def benchmark_features() -> None:
    """Time links and features together, beside the two clustered separately."""
    graph, true_labels = datasets.make_planted_graph(100_000, 50, 20, 0.45)
    rng = np.random.default_rng(0)
    features = rng.normal(size=(50, 384))[true_labels] / 2 + rng.normal(size=(len(true_labels), 384))
    graphclust.forest_clusters(graph.subgraph(range(25_000)), features=features[:25_000], metric="cosine")
    jobs = (
        partial(graphclust.forest_clusters, graph, features=features, metric="cosine"),
        partial(graphclust.forest_clusters, graph),
        partial(graphclust.forest_clusters, features, metric="cosine"),
    )
    together, *separate = (measure_best_time(job, 1)[0] for job in jobs)
    print_ratio("1M edges and 100,000 x 384 features", together, "the two separately", sum(separate), 0.5)


def make_planted_matrix(n_nodes: int) -> tuple[Any, IntArray]:
    edges, true_labels = datasets.make_planted_edges(n_nodes, n_nodes // 1000, 10, 0.15)
    return sparse.coo_array((np.ones(len(edges), bool), edges.T), shape=(n_nodes, n_nodes)), true_labels


def measure_size(job: str, make_input: InputFactory, n_nodes: int) -> float:
    for size in (30_000, n_nodes):  # the first run loads the kernels
        data, true_labels = make_input(size)
        seconds, result = measure_best_time(partial(graphclust.forest_clusters, data, int(true_labels.max()) + 1), 1)
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    score = graphclust.metrics.compare(true_labels, result.labels).adjusted_rand
    print(f"{job.format(n_nodes)}: {seconds:.3g} s, ARI {score:.3f}, peak memory {peak_gigabytes:.2g} GB", flush=True)
    return seconds


def benchmark_growth() -> None:
    """Time each size in its own process, so that none inherits the memory of another."""
    for job, make_input in (
        ("{:,} x 2", partial(datasets.make_blobs, n_clusters=10, n_features=2, separation=6)),
        ("{:,} x 384", partial(make_embeddings, "topics")),
        ("{:,} nodes of degree 10", make_planted_matrix),
    ):
        times = []
        for n_nodes in (100_000, 1_000_000):
            with ProcessPoolExecutor(1, get_context("spawn")) as executor:
                times.append(executor.submit(measure_size, job, make_input, n_nodes).result())
        print("  time per tenfold size:", *(f"{large / small:.1f}x" for small, large in pairwise(times)))


def main() -> None:
    cases = {
        "points": benchmark_points,
        "graph": benchmark_graph,
        "embeddings": benchmark_embeddings,
        "features": benchmark_features,
        "growth": benchmark_growth,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=[*cases, *REAL_CASES], metavar="CASE")
    parser.add_argument("--data", type=Path, help="the directory of the real data")
    arguments = parser.parse_args()
    if not arguments.data and set(arguments.cases) - set(cases):
        parser.error("the cases " + ", ".join(REAL_CASES) + " need --data")
    graphclust.forest_clusters(datasets.make_blobs(20_000, 4, 2, 4)[0])
    graphclust.forest_clusters(datasets.make_planted_graph(300, 3, 10, 0.3)[0], 2)
    for name in arguments.cases or (REAL_CASES if arguments.data else ("points", "graph", "embeddings")):
        if name in cases:
            cases[name]()
        else:
            compare_real(arguments.data, name)


if __name__ == "__main__":
    main()
