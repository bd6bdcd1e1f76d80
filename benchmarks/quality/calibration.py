"""The calibration of the node confidences and pair probabilities of ``forest_clusters``, with n_clusters given.

python -m benchmarks.quality.calibration [DATA_DIRECTORY]
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import graphclust
from benchmarks.quality.accuracy import SUITES, iter_suite
from benchmarks.support import datasets
from graphclust.core.typing import BoolArray, FloatArray, IntArray

N_SEEDS = 4  # for the real data, on which the mean error of a suite varies by 0.01 between seeds


def compute_calibration_error(probabilities: FloatArray, outcomes: BoolArray) -> float:
    """Return the expected calibration error over ten equal bins."""
    bins = np.minimum((probabilities * 10).astype(int), 9)
    return float(np.abs(np.bincount(bins, probabilities - outcomes)).sum() / len(bins))


def measure_calibration(data: Any, true_labels: IntArray, **options: Any) -> FloatArray:
    """Return the ARI, the calibration errors of nodes and of consensus edges, and the AUROC for correct nodes."""
    is_scored = true_labels >= 0
    result = graphclust.forest_clusters(data, len(np.unique(true_labels[is_scored])), **options)
    assert result.confidence is not None and result.coclustering and result.consensus_pairs is not None
    is_scored &= ~result.strays
    is_correct = datasets.mark_correct_nodes(true_labels[is_scored], result.labels[is_scored])
    first, second = result.consensus_pairs[is_scored[result.consensus_pairs].all(axis=1)].T
    probabilities = result.coclustering.compute_pair_probabilities(first, second)
    return np.array(
        [
            adjusted_rand_score(true_labels[is_scored], result.labels[is_scored]),
            compute_calibration_error(result.confidence[is_scored], is_correct),
            compute_calibration_error(probabilities, true_labels[first] == true_labels[second])
            if len(first)
            else np.nan,
            np.nan if is_correct.all() else roc_auc_score(is_correct, result.confidence[is_scored]),
        ]
    )


def iter_synthetic_inputs() -> Iterator[tuple[str, Any, IntArray]]:
    """Yield the name, data and true labels of inputs whose clusters overlap."""
    for n_points, n_clusters, n_features, separation in (
        (2000, 2, 2, 3),
        (3000, 9, 2, 3.5),
        (3000, 5, 10, 4),
        (3000, 4, 50, 5),
    ):
        points, true_labels = datasets.make_blobs(n_points, n_clusters, n_features, separation)
        yield f"{n_clusters} Gaussians in {n_features}-d", points, true_labels
        if n_features <= 10:
            yield "  their neighbor graph alone", graphclust.neighbor_graph(points), true_labels
    for n_blocks, degree, mixing in ((2, 6, 0.4), (4, 14, 0.6), (10, 8, 0.4), (20, 16, 0.6)):
        yield (
            f"{n_blocks} planted blocks, degree {degree}",
            *datasets.make_planted_graph(3000, n_blocks, degree, mixing),
        )
    for mixing in (0.6, 0.68):
        yield f"LFR, mixing {mixing}", *datasets.make_lfr_graph(5000, mixing)


def print_row(name: str, values: FloatArray) -> None:
    print(f"{name:32}", *(f"{value:10.3f}" for value in values), flush=True)


def main() -> None:
    print(" " * 32, *(f"{name:>10}" for name in ("ARI", "node ECE", "edge ECE", "AUROC")))
    for name, data, true_labels in iter_synthetic_inputs():
        print_row(name, measure_calibration(data, true_labels))
    for directory in map(Path, sys.argv[1:]):
        for suite in SUITES:
            sets = iter_suite(suite, directory)
            rows = [
                measure_calibration(data, references[0], seed=seed, **options)
                for _, data, options, references in sets
                for seed in range(N_SEEDS)
            ]
            print_row(f"{suite}, mean", np.nanmean(rows, axis=0))


if __name__ == "__main__":
    main()
