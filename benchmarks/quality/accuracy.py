"""The accuracy of ``forest_clusters`` on the public suites, beside the peers' recorded scores, and its ablation.

python -m benchmarks.quality.accuracy DATA_DIRECTORY [--suites SUITE ...] [--seeds 6] [--each] [--ablate]
"""

import argparse
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import graphclust
from benchmarks.support import datasets, real_data
from graphclust.core.typing import IntArray
from graphclust.forest.clustering import consensus, constants, draws, stages
from graphclust.partition.coclustering import Memberships

# Suite: the directory of its peers.csv, and the floors with n_clusters given and unknown.
SUITES = {
    "real-graphs": ("real/graphs", 0.41, 0.395),
    "vectors": ("real/vectors", 0.74, 0.725),
    "features": ("real/graphs", 0.61, 0.51),
    "points": ("points", 0.84, 0.765),
    "small-graphs": ("graphs", 0.57, 0.54),
}

# Removed stage: the object, its attribute, and the replacement that removes the stage.
ABLATIONS: dict[str, tuple[Any, str, Any]] = {
    "forests (start from single nodes)": (draws, "draw_roots", lambda tables, _: np.arange(len(tables.indptr) - 1)),
    "all draws but two": (constants, "N_DRAWS", 2),
    "smoothing": (constants, "N_SMOOTHING_ROUNDS", 0),
    "the dendrogram with k-means": (consensus, "_build_refined_trees", lambda *_: []),
    "the mean gap in the criterion": (constants, "GAP_WEIGHT", 0.0),
    "block model": (stages, "propagate_beliefs", lambda _, labels, **__: Memberships.from_labels(labels)),
    "Gaussian mixture": (stages, "supports_mixture", lambda _: False),
}


def iter_suite(suite: str, directory: Path) -> Iterator[tuple[str, Any, dict[str, Any], list[IntArray]]]:
    """Yield the name, data, options and reference labelings of each set. A negative label is not scored."""
    if suite == "points":
        for name, points, references in datasets.iter_point_sets(directory):
            yield name, points, {}, [labels - 1 for labels in references]
    elif suite == "small-graphs":
        for name, graph, labels in datasets.iter_small_graphs(directory):
            yield name, graph, {}, [labels]
    else:
        for dataset in real_data.iter_real_datasets(directory, suite):
            yield dataset.name, dataset.data, dataset.options, [dataset.labels]


def score_suite(suite: str, directory: Path, n_seeds: int) -> pd.DataFrame:
    """Return each set's mean score with n_clusters given and unknown, and the ARI of successive seeds."""

    def score(reference: IntArray, labels: IntArray) -> float:
        comparison = graphclust.metrics.compare(reference[reference >= 0], labels[reference >= 0])
        return comparison.adjusted_rand if suite == "points" else comparison.adjusted_mutual_information

    rows = {}
    for name, data, options, references in iter_suite(suite, directory):
        counts = [len(np.unique(reference[reference >= 0])) for reference in references]
        runs = [
            {count: graphclust.forest_clusters(data, count, seed, **options).labels for count in {None, *counts}}
            for seed in range(n_seeds)
        ]
        rows[name] = {
            "given": np.mean(
                [max(map(score, references, [run[count] for count in counts], strict=True)) for run in runs]
            ),
            "unknown": np.mean([max(score(reference, run[None]) for reference in references) for run in runs]),
        }
        if agreement := [graphclust.metrics.compare(a[None], b[None]).adjusted_rand for a, b in pairwise(runs)]:
            rows[name]["two seeds"] = np.mean(agreement)
    return pd.DataFrame.from_dict(rows, orient="index")


def print_summary(suite: str, scores: pd.DataFrame, directory: Path) -> None:
    """Print the means beside the best peer's, and the set on which that peer leads most."""
    peers = pd.read_csv(directory / SUITES[suite][0] / "peers.csv", index_col=0).reindex(scores.index)
    peers = peers.loc[:, ~peers.columns.str.match("prototype|trial|release")]
    peers = peers.loc[:, peers.columns.str.match("features|two_hop") == (suite == "features")]
    for task, floor in zip(("given", "unknown"), SUITES[suite][1:], strict=True):
        rivals = peers.loc[:, peers.columns.str.endswith("_k") == (task == "given")]
        best = (rivals if len(rivals.columns) else peers).mean().idxmax()
        margins = scores[task] - peers[best]
        print(
            f"{suite}, k {task}: {scores[task].mean():.3f} (floor {floor}); {best} {peers[best].mean():.3f}; "
            f"worst margin {margins.min():+.3f} on {margins.idxmin()}"
        )
    if "two seeds" in scores:
        print(f"{suite}, ARI of two seeds: {scores['two seeds'].mean():.3f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--each", action="store_true", help="print the score of every data set")
    parser.add_argument("--ablate", action="store_true", help="score again without each stage")
    arguments = parser.parse_args()
    for suite in arguments.suites:
        scores = score_suite(suite, arguments.directory, arguments.seeds)
        if arguments.each:
            print(scores.round(3).to_string())
        print_summary(suite, scores, arguments.directory)
        for stage, replacement in ABLATIONS.items() if arguments.ablate else ():
            with patch.object(*replacement):
                means = score_suite(suite, arguments.directory, arguments.seeds).mean()
            print(f"  without {stage}: k given {means['given']:.3f}, unknown {means['unknown']:.3f}", flush=True)


if __name__ == "__main__":
    main()
