"""Consensus at size, and the Leiden ensemble beside ECG.

``python -m benchmarks.speed.consensus [PARTS] --data DIRECTORY``.
"""

import argparse
import random
import resource
import sys
from pathlib import Path

import igraph as ig
import numpy as np

import graphclust
from benchmarks.support import datasets
from benchmarks.support.timing import measure_best_time, print_ratio
from graphclust.metrics import compare


def measure_memory(n_clusters: int) -> None:
    """100 partitions of 1M items, each with a fifth of its labels random. The peak is that of the whole process."""
    rng, n_items = np.random.default_rng(0), 1_000_000
    truth = rng.integers(n_clusters, size=n_items)
    partitions = [
        np.where(rng.random(n_items) < 0.2, rng.integers(n_clusters, size=n_items), truth) for _ in range(100)
    ]
    seconds, result = measure_best_time(lambda: graphclust.consensus_clusters(partitions), 1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    print(
        f"100 partitions of 1M items, {n_clusters:,} clusters: {seconds:.3g} s; peak {peak:.2f} GB "
        f"with the 0.8 GB of input (floor 2 GB: {'met' if peak <= 2 else 'MISSED'}); "
        f"ARI {compare(truth, result).adjusted_rand:.4f}"
    )


def run_ecg(graph: ig.Graph) -> list[int]:
    from partition_igraph import community_ecg

    random.seed(0)
    np.random.seed(0)  # noqa: NPY002 - the peer draws from the global generator
    return community_ecg(graph).membership


def compare_graph_accuracy(directory: Path) -> None:
    rows = []
    for name, graph, truth in datasets.iter_small_graphs(directory):
        labelings = graphclust.ensemble_clusters(graph).labels, run_ecg(graph)
        rows.append([compare(truth, labels).adjusted_mutual_information for labels in labelings])
        print(f"{name}: AMI {rows[-1][0]:.3f}; ECG {rows[-1][1]:.3f}", flush=True)
    score, peer_score = np.mean(rows, axis=0)
    verdict = "met" if score >= peer_score else "MISSED"
    print(f"mean AMI of {len(rows)} graphs: {score:.3f}; ECG {peer_score:.3f} (floor: {verdict})")


def measure_point_accuracy(directory: Path) -> None:
    """The default ensemble on the point sets: with the k of each one's first labeling, and with k unknown."""
    rows = []
    for _, values, references in datasets.iter_point_sets(directory):
        given, chosen = (
            graphclust.ensemble_clusters(values, n_clusters).labels for n_clusters in (references[0].max(), None)
        )
        rows.append(
            [datasets.score_points(references[0], given), max(datasets.score_points(y, chosen) for y in references)]
        )
    print(
        "mean ARI of {} point sets: {:.3f} with k given, {:.3f} with k unknown".format(
            len(rows), *np.mean(rows, axis=0)
        )
    )


def compare_speed() -> None:
    graph, truth = datasets.make_planted_graph(100_000, 100, 20, 0.3)
    graphclust.ensemble_clusters(ig.Graph.Famous("Zachary"))
    seconds, result = measure_best_time(lambda: graphclust.ensemble_clusters(graph), 1)
    peer_seconds, labels = measure_best_time(lambda: run_ecg(graph), 1)
    note = f"ARI {compare(truth, result).adjusted_rand:.4f} against {compare(truth, labels).adjusted_rand:.4f}"
    print_ratio(f"Leiden ensemble, {graph.ecount():,} edges", seconds, "ECG", peer_seconds, 3, note)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="from memory, accuracy, points, speed; the default is all")
    parser.add_argument("--data", type=Path, help="the directory that contains graphs/ and points/")
    parser.add_argument("--clusters", type=int, default=50, help="the number of clusters in the memory benchmark")
    arguments = parser.parse_args()
    benchmarks = {"memory": lambda: measure_memory(arguments.clusters), "speed": compare_speed}
    benchmarks |= (
        {
            "accuracy": lambda: compare_graph_accuracy(arguments.data),
            "points": lambda: measure_point_accuracy(arguments.data),
        }
        if arguments.data
        else {}
    )
    if unknown := set(arguments.parts) - set(benchmarks):
        parser.error(f"{unknown.pop()} is no part, or needs --data")
    for name in arguments.parts or benchmarks:
        benchmarks[name]()


if __name__ == "__main__":
    main()
