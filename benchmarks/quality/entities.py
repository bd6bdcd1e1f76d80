"""Accuracy and calibration of ``resolve_entities``, beside Splink's two clustering methods.

Run ``python -m benchmarks.quality.entities DIRECTORY [--holdout] [--no-splink]``. The distributed model was trained on
variants of the public data sets, among others. With ``--holdout``, each data set is scored by a model that is trained
without it, which takes about a minute for each.
"""

import argparse
import logging
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
lazy import splink

from benchmarks.quality.calibration import compute_calibration_error
from benchmarks.quality.entity_simulation import LabeledPairs, load_labeled_pairs
from benchmarks.quality.entity_training import create_examples, train_model
from benchmarks.support.datasets import mark_correct_nodes
from graphclust.core.typing import IntArray
from graphclust.entities.model import load_model
from graphclust.entities.resolution import resolve_entities
from graphclust.entities.result import EntityResult

N_ROUNDS, N_QUESTIONS = 5, 40
THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9)


def compute_pair_f1(true_labels: IntArray, labels: IntArray) -> float:
    def count_pairs(codes: IntArray) -> int:
        sizes = np.unique_counts(codes).counts
        return int((sizes * (sizes - 1) // 2).sum())

    n_correct = count_pairs(true_labels.astype(np.int64) << 32 | labels)
    return 2 * n_correct / (count_pairs(true_labels) + count_pairs(labels))


def compute_pair_calibration_error(dataset: LabeledPairs, result: EntityResult) -> float:
    return compute_calibration_error(
        result.pair_probabilities(*dataset.edges.T), np.equal(*dataset.labels[dataset.edges].T)
    )


def score_graphclust(dataset: LabeledPairs) -> dict[str, float]:
    """Answer each round of questions from the labels."""
    graph, labels, sources = dataset.to_graph(), dataset.labels, dataset.get_record_sources()
    alone, with_sources = resolve_entities(graph), resolve_entities(graph, record_sources=sources)
    reviewed, rounds = with_sources, []
    for _ in range(N_ROUNDS):
        questions = reviewed.select_review_pairs(N_QUESTIONS)
        rounds.append(questions.assign(decision=labels[questions.source] == labels[questions.target]))
        reviewed = resolve_entities(graph, record_sources=sources, decisions=pd.concat(rounds))
    return {
        "f1": compute_pair_f1(labels, alone.labels),
        "f1_sources": compute_pair_f1(labels, with_sources.labels),
        "f1_reviewed": compute_pair_f1(labels, reviewed.labels),
        "pair_ece": compute_pair_calibration_error(dataset, alone),
        "pair_ece_reviewed": compute_pair_calibration_error(dataset, reviewed),
        "record_ece": compute_calibration_error(alone.confidence, mark_correct_nodes(labels, alone.labels)),
        "record_ece_reviewed": compute_calibration_error(
            reviewed.confidence, mark_correct_nodes(labels, reviewed.labels)
        ),
    }


def score_splink(dataset: LabeledPairs) -> dict[str, float]:
    """Splink needs a threshold: report 0.7, and the best one, chosen with the labels. Best links need sources."""
    sources = np.zeros(len(dataset.labels), int) if dataset.sources is None else dataset.sources
    records = pd.DataFrame({"unique_id": range(len(sources)), "source_dataset": sources.astype(str)})
    pairs = pd.DataFrame({"match_probability": dataset.scores})
    for suffix, ends in zip("lr", dataset.edges.T, strict=True):
        pairs[[f"{column}_{suffix}" for column in records]] = records.iloc[ends].reset_index(drop=True)
    database = splink.DuckDBAPI()
    linker = splink.Linker(database.register(records), splink.SettingsCreator(link_type="link_and_dedupe"))
    logging.getLogger("splink").setLevel(logging.ERROR)
    predictions = linker.table_management.register_table_predict(database.register(pairs))

    def score_clusters(clusters: splink.SplinkDataFrame) -> float:
        cluster_ids = clusters.as_pandas_dataframe().sort_values("unique_id").cluster_id
        return compute_pair_f1(dataset.labels, pd.factorize(cluster_ids)[0])

    components = best_links = {
        threshold: score_clusters(linker.clustering.cluster_pairwise_predictions_at_threshold(predictions, threshold))
        for threshold in THRESHOLDS
    }
    if dataset.sources is not None:
        cluster, names = linker.clustering.cluster_using_single_best_links, records.source_dataset.unique().tolist()
        best_links = {threshold: score_clusters(cluster(predictions, names, threshold)) for threshold in THRESHOLDS}
    return {
        "splink_0.7": components[0.7],
        "splink_tuned": max(components.values()),
        "best_links_0.7": best_links[0.7],
        "best_links_tuned": max(best_links.values()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--holdout", action="store_true")
    parser.add_argument("--no-splink", action="store_true")
    arguments = parser.parse_args()
    datasets, scores = load_labeled_pairs(arguments.directory), {}
    examples = create_examples(datasets) if arguments.holdout else []
    for name, dataset in datasets.items():
        model = train_model([example for example in examples if example.origin != name]) if examples else load_model()
        with mock.patch("graphclust.entities.resolution.load_model", return_value=model):
            scores[name] = score_graphclust(dataset) | ({} if arguments.no_splink else score_splink(dataset))
    table = pd.DataFrame(scores).T
    table.loc["mean"] = table.mean()
    print(table.round(3).to_string())


if __name__ == "__main__":
    main()
