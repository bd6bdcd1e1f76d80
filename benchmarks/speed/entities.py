"""Time and memory of ``resolve_entities``. Run ``python -m benchmarks.speed.entities``."""

import resource
from functools import partial

import numpy as np

from benchmarks.quality.entities import compute_pair_f1
from benchmarks.quality.entity_simulation import LabeledPairs, deduplicate_edges
from benchmarks.support.timing import measure_best_time
from graphclust.entities.resolution import resolve_entities


def make_pairs(n_records: int, n_pairs: int) -> LabeledPairs:
    """Entities of about three records in random order, and random false pairs whose scores overlap the true ones."""
    rng = np.random.default_rng(0)
    sorted_labels, order = np.sort(rng.integers(n_records // 3, size=n_records)), rng.permutation(n_records)
    starts = {offset: np.flatnonzero(sorted_labels[offset:] == sorted_labels[:-offset]) for offset in range(1, 16)}
    true_pairs = np.hstack([order[np.array([start, start + offset])] for offset, start in starts.items()])
    edges = deduplicate_edges(
        *np.hstack([true_pairs, rng.integers(n_records, size=(2, n_pairs - true_pairs.shape[1]))])
    )
    labels = sorted_labels[np.argsort(order)]
    scores = rng.normal(np.where(np.equal(*labels[edges].T), 0.82, 0.45), 0.1).clip(0.01, 1)
    return LabeledPairs(edges, scores, labels, None)


def time_review_round() -> None:
    dataset = make_pairs(50_000, 320_000)
    graph, labels = dataset.to_graph(), dataset.labels
    questions = resolve_entities(graph).select_review_pairs(200)
    decisions = questions.assign(decision=labels[questions.source] == labels[questions.target])
    seconds = measure_best_time(lambda: resolve_entities(graph, decisions=decisions).select_review_pairs(40))[0]
    print(f"review round, 50,000 records, {graph.n_edges:,} pairs: {seconds:.2f} s (limit 2)")


def time_ten_million_pairs() -> None:
    dataset = make_pairs(2_000_000, 10_000_000)
    seconds, result = measure_best_time(partial(resolve_entities, dataset.to_graph()), 1)
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"2,000,000 records, 10M pairs: {seconds:.1f} s (limit 30), peak of the process {gigabytes:.2f} GB (limit 4), "
        f"pair F1 {compute_pair_f1(dataset.labels, result.labels):.3f}"
    )


if __name__ == "__main__":
    time_review_round()
    time_ten_million_pairs()
