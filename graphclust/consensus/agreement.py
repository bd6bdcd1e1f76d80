"""Agreement between the runs and a partition."""

from collections.abc import Sequence

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.grouping import group_by_label
from graphclust.partition.coclustering import Partitions
from graphclust.runtime import progress
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import run_tasks, split_range

# The conventional bounds of the proportion of ambiguous clustering, with a rounding margin.
AMBIGUOUS_RANGE = (0.1 + 1e-12, 0.9 - 1e-12)
_N_SAMPLED_PAIRS = 60_000  # gives a standard error of at most 0.002
_RUNS_PER_STEP = 16  # more would reduce cache misses, but need memory proportional to the number of labels
_N_VOTING_RUNS = 24  # enough to propose an item's rival cluster, which is then checked against all runs
_MIN_VOTE_RATIO = 0.8  # a rival with a smaller fraction of the own cluster's votes is not checked
_MAX_ROUNDS, _CONVERGED_FRACTION = 3, 0.05  # moving a smaller fraction of the items hardly changes the clusters
_EMPTY = np.empty(0, np.int64)


def compute_confidences(runs: Partitions, labels: IntArray) -> FloatArray:
    """Compute each item's weighted co-clustering frequency with the other members of its cluster.

    Parameters
    ----------
    runs : Partitions
        Only the runs that contain both items of a pair count.
    labels : ndarray of shape (n_items,)
        The partition.

    Returns
    -------
    confidences : ndarray of shape (n_items,)
        For a singleton, the fraction of its runs in which it is a singleton.
    """
    return _count_agreement(runs, labels)[0]


def refine_labels(runs: Partitions, labels: IntArray) -> IntArray:
    """Return ``labels`` with each item moved to a rival cluster if it co-clusters with that one more often.

    No cluster is emptied, and items with the same label row and cluster move together.
    """
    voters = np.argsort(-runs.weights, kind="stable")[:_N_VOTING_RUNS]
    for _ in range(_MAX_ROUNDS):
        rival = _find_rival_clusters(
            runs.labels, voters, int(runs.labels.max()) + 1, labels, *group_by_label(labels, int(labels.max()) + 1)
        )
        if not len(candidates := np.flatnonzero(rival >= 0)):
            break
        own_frequency, rival_frequency = np.split(
            _count_agreement(runs, labels, candidates, rival[candidates])[0], [len(labels)]
        )
        moved = candidates[rival_frequency > own_frequency[candidates]]
        sizes = np.bincount(labels)
        moved = moved[(np.bincount(labels[moved], minlength=len(sizes)) < sizes)[labels[moved]]]
        labels = labels.copy()
        labels[moved] = rival[moved]
        if len(moved) <= _CONVERGED_FRACTION * len(labels):
            break
    return labels


def compute_mean_adjusted_rand(runs: Partitions, partitions: Sequence[IntArray]) -> FloatArray:
    """Return each partition's mean adjusted Rand index with the runs, weighted by run weight and size."""
    n_items = len(runs.labels)
    counts = run_tasks(lambda labels: _count_agreement(runs, labels)[1], [np.zeros(n_items, np.int64), *partitions])
    (in_run, n_pairs), (in_both, in_partition) = counts[0], np.stack(counts[1:], axis=1)
    expected = in_run * in_partition / np.maximum(n_pairs, 1)
    max_excess = (in_run + in_partition) / 2 - expected
    scores = np.divide(in_both - expected, max_excess, out=np.ones(max_excess.shape), where=max_excess > 0)
    return np.average(scores, axis=1, weights=runs.weights * (runs.labels >= 0).sum(axis=0).clip(min=1))


def estimate_ambiguous_share(runs: Partitions, rng: np.random.Generator) -> tuple[float, float]:
    """Return the fraction of random pairs with a frequency in ``AMBIGUOUS_RANGE``, and its standard error."""
    n_items = len(runs.labels)
    first, second = (rng.integers(upper, size=_N_SAMPLED_PAIRS, dtype=np.int32) for upper in (n_items, n_items - 1))
    frequencies = runs.compute_pair_probabilities(first, second + (second >= first))
    share = float(np.mean((frequencies > AMBIGUOUS_RANGE[0]) & (frequencies < AMBIGUOUS_RANGE[1])))
    return share, (share * (1 - share) / _N_SAMPLED_PAIRS) ** 0.5


@kernel
def _find_rival_clusters(
    label_matrix: IntArray, voters: IntArray, n_labels: int, labels: IntArray, members: IntArray, indptr: IntArray
) -> IntArray:
    """Return each item's best other cluster by the votes of the runs ``voters``, or -1. O(n_items * n_voters).

    A run votes for the cluster with the most items that have the item's label, weighted by their fraction of that
    cluster. Voting for the largest fraction instead would let small, tight fragments grow at the cost of real clusters.
    """
    shape = len(voters), n_labels + 1
    counts, max_counts, best_clusters = np.zeros(shape, np.int32), np.zeros(shape, np.int32), np.zeros(shape, np.int32)
    vote_weights = np.zeros(shape, np.float32)
    for cluster in range(len(indptr) - 1):
        start, stop = indptr[cluster], indptr[cluster + 1]
        for item in members[start:stop]:
            for i, run in enumerate(voters):
                counts[i, label_matrix[item, run]] += 1
        for item in members[start:stop]:
            for i, run in enumerate(voters):
                label = label_matrix[item, run]
                if label >= 0 and counts[i, label] > max_counts[i, label]:
                    best_clusters[i, label], max_counts[i, label] = cluster, counts[i, label]
                    vote_weights[i, label] = (counts[i, label] - 1) / (stop - start)  # excludes the item itself
                counts[i, label] = 0
    rival, votes = np.full(len(labels), -1), np.zeros(len(indptr), np.float32)
    for item, own in enumerate(labels):
        for i, run in enumerate(voters):
            votes[best_clusters[i, label_matrix[item, run]]] += vote_weights[i, label_matrix[item, run]]
        max_votes, votes[own] = _MIN_VOTE_RATIO * votes[own], 0
        for i, run in enumerate(voters):
            other = best_clusters[i, label_matrix[item, run]]
            if votes[other] > max_votes:
                rival[item], max_votes = other, votes[other]
            votes[other] = 0
    return rival


def _count_agreement(
    runs: Partitions, labels: IntArray, candidates: IntArray = _EMPTY, targets: IntArray = _EMPTY
) -> tuple[FloatArray, FloatArray]:
    """Return the frequency of each item with its cluster, followed by that of each candidate with its target.

    Also returns, per run (2, n_runs), the ordered within-cluster pairs that it co-clusters and that it contains.
    """
    order, indptr = group_by_label(np.concatenate([2 * labels, 2 * targets + 1]), 2 * int(labels.max()) + 2)
    items = np.concatenate([np.arange(len(labels)), candidates])[order]
    n_runs, n_labels = len(runs.weights), int(runs.labels.max()) + 1
    by_item, by_run = np.zeros((2, len(items))), np.zeros((2, n_runs))
    # Single-threaded, since each thread would need its own sums.
    for start_run, stop_run in split_range(n_runs, _RUNS_PER_STEP):
        _accumulate_runs(runs.labels, runs.weights, start_run, stop_run, n_labels, items, indptr, by_item, by_run)
        progress.report_progress("Measuring agreement", stop_run, n_runs)
    frequencies = np.empty(len(items))
    frequencies[order] = by_item[0] / np.where(by_item[1] > 0, by_item[1], 1)
    return frequencies, by_run


@kernel
def _accumulate_runs(
    labels: IntArray,
    weights: FloatArray,
    start_run: int,
    stop_run: int,
    n_labels: int,
    items: IntArray,
    indptr: IntArray,
    by_item: FloatArray,
    by_run: FloatArray,
) -> None:
    """Count, for each entry of ``items``, the cluster members that runs co-cluster with it and that they contain.

    Cluster c has the members ``items[indptr[2c]:indptr[2c + 1]]``, followed by its candidates. Weighted sums are added
    to ``by_item`` (2, n_entries), and unweighted ones to ``by_run`` (2, n_runs). The absent label -1 is counted in the
    last column. O(n_entries * n_runs).
    """
    n_runs = stop_run - start_run
    counts, totals = np.zeros((n_runs, n_labels + 1), np.int32), np.zeros((n_runs, n_labels + 1), np.int32)
    has_totals = False
    for section in range(0, len(indptr) - 2, 2):
        start, end = indptr[section], indptr[section + 1]
        if end - start == 1 and not has_totals:
            has_totals = True
            for item in range(len(labels)):
                for run, label in enumerate(labels[item, start_run:stop_run]):
                    totals[run, label] += 1
        for entry in range(start, end):
            for run, label in enumerate(labels[items[entry], start_run:stop_run]):
                counts[run, label] += 1
        for entry in range(start, indptr[section + 2]):
            is_member, weighted_together, weighted_present = entry < end, 0.0, 0.0
            for run, label in enumerate(labels[items[entry], start_run:stop_run]):
                if label >= 0:
                    n_together = counts[run, label] - is_member
                    n_present = end - start - counts[run, n_labels] - is_member
                    by_run[0, start_run + run] += n_together
                    by_run[1, start_run + run] += n_present
                    if is_member and end - start == 1:
                        n_together, n_present = totals[run, label] == 1, 1
                    weighted_together += weights[start_run + run] * n_together
                    weighted_present += weights[start_run + run] * n_present
            by_item[0, entry] += weighted_together
            by_item[1, entry] += weighted_present
        for entry in range(start, end):
            for run, label in enumerate(labels[items[entry], start_run:stop_run]):
                counts[run, label] = 0
