"""Point estimates and credible balls of partitions, without an n x n matrix.

Both losses are sums of a function f over sizes: of the estimate's clusters, plus of the draw's clusters, minus twice of
their intersections. For Binder's loss f(x) = x (x - 1) / 2, and for the variation of information f(x) = x log x.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from graphclust.consensus.agreement import compute_confidences
from graphclust.consensus.candidates import sample_candidate_pairs
from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.conversion import Data
from graphclust.graph.keys import Keys
from graphclust.partition.alignment import align_codes
from graphclust.partition.coclustering import Partitions
from graphclust.partition.consensus_edges import select_consensus_edges
from graphclust.partition.contingency import build_contingency_table
from graphclust.partition.label_encoding import read_labeling
from graphclust.partition.relabeling import relabel_by_size
from graphclust.partition.result import Result
from graphclust.runtime import memory
from graphclust.runtime.jit import inline_kernel, kernel
from graphclust.runtime.parallel import run_tasks, split_into_slices

LOSSES = ("vi", "binder")
_SEARCH_CELLS = 1 << 28  # n_draws * n_nodes over all scored candidates: a few seconds
_N_STARTS_RANGE = (2, 8)  # of searches from a draw; as many more start without labels
_MAX_PASSES = 20
_CELLS_PER_CALL = 1 << 21


@dataclass(frozen=True, eq=False)
class CredibleBall:
    """The draws within ``radius`` of ``center``, represented by three boundary draws (n_nodes,)."""

    center: IntArray
    level: float
    loss: str
    radius: float
    farthest: IntArray
    coarsest: IntArray  # the farthest draw among those with the fewest clusters
    finest: IntArray  # the farthest of those with the most


class _ContingencyTables(NamedTuple):
    """The contingency table of every draw with an estimate. A tree's row lists the clusters that it overlaps."""

    indptr: IntArray  # (n_trees + 1,) a row's capacity is the size of its tree
    lengths: IntArray  # (n_trees,)
    clusters: IntArray  # (n_draws * n_nodes,) int32
    counts: IntArray  # (n_draws * n_nodes,) int32
    sizes: IntArray  # (n_nodes,) of the estimate's clusters


def _tabulate_size_costs(loss: str, n_nodes: int) -> FloatArray:
    """Return f (n_nodes + 2,) for each size, in the unit of ``loss``."""
    sizes = np.arange(n_nodes + 2.0)
    if validation.validate_choice("loss", loss, LOSSES) == "vi":
        return sizes * np.log(sizes.clip(min=1)) / n_nodes
    return sizes * (sizes - 1) / max(n_nodes * (n_nodes - 1), 1)


def read_complete_labels(partition: Any, keys: Keys) -> IntArray:
    """Return consecutive labels (n_nodes,) from any form of partition that covers all nodes."""
    labels = align_codes(read_labeling(partition, "partition"), keys).astype(np.int64)
    if labels.min() < 0:
        raise InputError(f"The partition has no label for node {keys.as_list[labels.argmin()]!r}. Label every node.")
    return relabel_by_size(labels)


def compute_losses(draws: IntArray, partition: Any, loss: str, keys: Keys) -> FloatArray:
    """Return the loss (n_draws,) between ``partition`` and each row of ``draws``."""
    labels, costs = read_complete_labels(partition, keys), _tabulate_size_costs(loss, len(keys))

    def compute_loss(draw: IntArray) -> float:
        table = build_contingency_table(labels, draw)
        if len(table.count) == len(table.row_sizes) == len(table.column_sizes):
            return 0.0  # exactly, whatever the order of the sums
        return float(costs[table.row_sizes].sum() + costs[table.column_sizes].sum() - 2 * costs[table.count].sum())

    return np.array([compute_loss(draw) for draw in draws])


def compute_credible_ball(draws: IntArray, center: Any, level: float, loss: str, keys: Keys) -> CredibleBall:
    """Return the credible ball of Wade and Ghahramani (2018) around ``center``."""
    level = validation.validate_float("level", level, 0, 1, above=True)
    losses = compute_losses(draws, center, loss, keys)
    radius = float(np.quantile(losses, level, method="inverted_cdf"))
    inside, counts = np.flatnonzero(losses <= radius * (1 + 1e-9)), draws.max(axis=1)
    boundary = [draws[inside[np.lexsort((losses[inside], sign * counts[inside]))[-1]]] for sign in (0, -1, 1)]
    return CredibleBall(read_complete_labels(center, keys), level, loss, radius, *boundary)


def compute_point_estimate(
    draws: IntArray, loss: str, keys: Keys, parameters: Mapping[str, Any], data: Data | None
) -> Result:
    """Return the best local optimum under single-node moves, from the best draws, one cluster and no labels."""
    costs, rng = _tabulate_size_costs(loss, len(keys)), np.random.default_rng(parameters["seed"])
    memory.require_memory(48 * draws.size, f"A point estimate from {len(draws):,} draws", "Keep fewer draws.")
    partitions = Partitions(np.ascontiguousarray(draws.T), np.ones(len(draws)))
    labels = relabel_by_size(_minimize_expected_loss(partitions.labels, costs, rng))
    first, second = sample_candidate_pairs(partitions, rng)
    return Result(
        labels=labels,
        keys=keys,
        method="posterior",
        parameters={**parameters, "loss": loss},
        confidence=compute_confidences(partitions, labels),
        coclustering=partitions,
        consensus_pairs=select_consensus_edges(
            labels, first, second, partitions.compute_pair_probabilities(first, second)
        ),
        details={"expected_loss": float(compute_losses(draws, labels, loss, keys).mean())},
        data=data,
    )


def _minimize_expected_loss(labels: IntArray, costs: FloatArray, rng: np.random.Generator) -> IntArray:
    """Return the labels (n_nodes,) with the lowest mean loss found, for the draws ``labels`` (n_nodes, n_draws)."""
    (n_nodes, n_draws), n_trees = labels.shape, labels.max(axis=0) + np.int64(1)
    trees = labels + (n_trees.cumsum() - n_trees)
    indptr = np.concatenate([[0], np.bincount(trees.ravel()).cumsum()])
    max_candidates = max(_SEARCH_CELLS // labels.size, _N_STARTS_RANGE[0])

    def search_from(task: tuple[IntArray, int, IntArray]) -> tuple[float, IntArray]:
        return _run_local_search(trees, indptr, costs, task[0].astype(np.int64), *task[1:])

    candidates = {labels[:, draw].tobytes(): labels[:, draw] for draw in rng.permutation(n_draws)[:max_candidates]}
    scored = run_tasks(search_from, [(draw, 0, np.empty(0, int)) for draw in candidates.values()], "Scoring the draws")
    n_starts = int(np.clip(max_candidates // 32, *_N_STARTS_RANGE))
    initial_labelings = [found for _, found in sorted(scored, key=lambda outcome: outcome[0])[:n_starts]]
    initial_labelings += [np.zeros(n_nodes, int), *[np.full(n_nodes, -1)] * n_starts]
    found = run_tasks(
        search_from, [(initial, _MAX_PASSES, rng.permutation(n_nodes)) for initial in initial_labelings], "Moving nodes"
    )
    return min(found, key=lambda outcome: outcome[0])[1]


def _run_local_search(
    trees: IntArray, indptr: IntArray, costs: FloatArray, labels: IntArray, max_passes: int, order: IntArray
) -> tuple[float, IntArray]:
    """Return the mean loss up to a constant, and the labels, after at most ``max_passes``. -1 is unlabeled."""
    n_nodes, n_draws = trees.shape
    cells = np.zeros((2, n_nodes * n_draws), np.int32)
    tables = _ContingencyTables(
        indptr, np.zeros(len(indptr) - 1, np.int32), cells[0], cells[1], np.zeros(n_nodes, np.int64)
    )
    chunks = split_into_slices(n_nodes, 1 + _CELLS_PER_CALL // n_draws)
    for chunk in chunks:
        _insert_nodes(tables, trees[chunk], labels[chunk])
    for _ in range(max_passes):
        if not sum(_move_nodes(tables, trees, costs, labels, order[chunk]) for chunk in chunks):
            break
    count_frequencies = np.bincount(tables.counts)
    return float(
        costs[tables.sizes].sum() - 2 * (count_frequencies * costs[: len(count_frequencies)]).sum() / n_draws
    ), labels


@inline_kernel
def _update_cell(
    indptr: IntArray, lengths: IntArray, clusters: IntArray, counts: IntArray, tree: int, label: int, delta: int
) -> None:
    cell, end = indptr[tree], indptr[tree] + lengths[tree]
    while cell < end and clusters[cell] != label:
        cell += 1
    clusters[cell] = label
    counts[cell] += delta
    lengths[tree] += cell == end
    if counts[cell] == 0:
        clusters[cell], counts[cell] = clusters[end - 1], counts[end - 1]
        counts[end - 1] = 0
        lengths[tree] -= 1


@kernel
def _insert_nodes(tables: _ContingencyTables, trees: IntArray, labels: IntArray) -> None:
    """Add nodes with their ``trees`` (n_rows, n_draws) and ``labels`` (n_rows,) to the tables."""
    indptr, lengths, clusters, counts, sizes = tables
    for node in range(len(labels)):
        if labels[node] >= 0:
            sizes[labels[node]] += 1
            for draw in range(trees.shape[1]):
                _update_cell(indptr, lengths, clusters, counts, trees[node, draw], labels[node], 1)


@kernel
def _move_nodes(
    tables: _ContingencyTables, trees: IntArray, costs: FloatArray, labels: IntArray, nodes: IntArray
) -> int:
    """Move each node to the cluster, possibly new, of lowest mean loss. Return the number moved. O(cells read)."""
    indptr, lengths, clusters, counts, sizes = tables
    n_nodes, n_draws = trees.shape
    gain, touched, n_moved, unused = np.zeros(n_nodes), np.empty(n_nodes, np.int64), 0, 0
    for node in nodes:
        old, n_touched = labels[node], 0
        for draw in range(n_draws):
            tree = trees[node, draw]
            for cell in range(indptr[tree], indptr[tree] + lengths[tree]):
                label = clusters[cell]
                n_others = counts[cell] - (label == old)
                if n_others and gain[label] == 0:
                    touched[n_touched], n_touched = label, n_touched + 1
                gain[label] += costs[n_others + 1] - costs[n_others]
        new, best_delta = old if old >= 0 and sizes[old] == 1 else -1, 0.0
        for label in touched[:n_touched]:
            n_others = sizes[label] - (label == old)
            delta = costs[n_others + 1] - costs[n_others] - 2 * gain[label] / n_draws
            delta -= 1e-9 * costs[2] * (label == old)  # a node stays on a tie
            if delta < best_delta:
                new, best_delta = label, delta
            gain[label] = 0
        while new < 0:
            new, unused = unused if sizes[unused] == 0 else -1, (unused + 1) % n_nodes
        if new != old:
            labels[node], n_moved = new, n_moved + 1
            for label, step in ((old, -1), (new, 1)):
                if label >= 0:
                    sizes[label] += step
                    for draw in range(n_draws):
                        _update_cell(indptr, lengths, clusters, counts, trees[node, draw], label, step)
    return n_moved
