"""Time the scores beside scikit-learn and genieclust.

``python -m benchmarks.speed.metrics [pairs] [dunn] [silhouette]``.
"""

import argparse
from functools import partial

import numpy as np

from benchmarks.support.genieclust_peer import time_dunn_index
from benchmarks.support.timing import measure_best_time, print_ratio
from graphclust import metrics
from graphclust.core.typing import FloatArray, IntArray
from graphclust.metrics.external import SCORES

PAIR_SCORES = [name for name in SCORES if not name.endswith(("information", "rate"))]


def make_noisy_labels(n_items: int, n_clusters: int) -> tuple[IntArray, IntArray]:
    rng = np.random.default_rng(0)
    truth = rng.integers(n_clusters, size=n_items)
    return truth, np.where(rng.random(n_items) < 0.3, rng.integers(n_clusters, size=n_items), truth)


def make_blobs(n_items: int, n_features: int) -> tuple[FloatArray, IntArray]:
    """Ten Gaussian clusters, some of which overlap."""
    rng = np.random.default_rng(0)
    labels = rng.integers(10, size=n_items)
    return 6 * rng.normal(size=(10, n_features))[labels] + rng.normal(size=(n_items, n_features)), labels


def compute_pair_scores(truth: IntArray, labels: IntArray) -> float:
    scores = metrics.compare(truth, labels)
    return {name: getattr(scores, name) for name in PAIR_SCORES}["adjusted_rand"]


def time_pair_scores() -> None:
    from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

    for n_clusters in (100, 100_000):
        partitions = make_noisy_labels(10_000_000, n_clusters)
        seconds, value = measure_best_time(partial(compute_pair_scores, *partitions), 2)
        peer_seconds, expected = measure_best_time(partial(adjusted_rand_score, *partitions), 1)
        np.testing.assert_allclose(value, expected)
        print_ratio(
            f"all pair scores, 10M labels, {n_clusters:,} clusters", seconds, "adjusted_rand_score", peer_seconds, 3
        )
    partitions = make_noisy_labels(100_000, 300)
    seconds, value = measure_best_time(lambda: metrics.compare(*partitions).adjusted_mutual_information)
    peer_seconds, expected = measure_best_time(partial(adjusted_mutual_info_score, *partitions), 1)
    np.testing.assert_allclose(value, expected)
    print_ratio("adjusted mutual information, 100,000 labels, 300 clusters", seconds, "scikit-learn", peer_seconds)


def time_dunn() -> None:
    data = make_blobs(20_000, 2)
    seconds, value = measure_best_time(partial(metrics.dunn, *data))
    peer_seconds, expected = time_dunn_index(*data)
    np.testing.assert_allclose(value, expected)
    print_ratio("Dunn, 20,000 x 2", seconds, "genieclust", peer_seconds, 10)
    print(f"Dunn, 1M x 2: {measure_best_time(partial(metrics.dunn, *make_blobs(1_000_000, 2)), 1)[0]:.3g} s")


def time_silhouette() -> None:
    from sklearn.metrics import silhouette_score

    for n_items, n_features in ((20_000, 2), (10_000, 384)):
        data = make_blobs(n_items, n_features)
        seconds, value = measure_best_time(partial(metrics.silhouette, *data), 2)
        peer_seconds, expected = measure_best_time(partial(silhouette_score, *data), 1)
        np.testing.assert_allclose(value, expected)
        print_ratio(f"silhouette, {n_items:,} x {n_features}", seconds, "scikit-learn", peer_seconds)


def main() -> None:
    benchmarks = {"pairs": time_pair_scores, "dunn": time_dunn, "silhouette": time_silhouette}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"from {', '.join(benchmarks)}; the default is all")
    for name in parser.parse_args().parts or benchmarks:
        benchmarks[name]()


if __name__ == "__main__":
    main()
