"""Reduce many distinct label rows to a few groups, by merges that approximate average linkage."""

from typing import NamedTuple

import numpy as np

from graphclust.consensus.candidates import MAX_SORT_DEPTH, sort_by_labels
from graphclust.core.typing import FloatArray, IntArray
from graphclust.partition.coclustering import Partitions
from graphclust.runtime import progress
from graphclust.runtime.intrinsics import prefetch
from graphclust.runtime.jit import kernel, vector_kernel
from graphclust.runtime.parallel import run_tasks, split_range

_MIN_ROW_LENGTH = 64  # bounds the error of a mean frequency by 0.07, in two cache lines
_N_SORTS = 3  # a pair of frequency 0.5 is missed with probability 1/8 per round
# A merge needs this fraction of the best frequency at both ends; also the threshold's decay per round.
_MERGE_TOLERANCE = 0.85
_MIN_MERGED_FRACTION = 0.02  # the threshold is halved after a round that merges fewer groups
_MIN_THRESHOLD = 0.01  # below this frequency, the order of merges is irrelevant
_PAIRS_PER_TASK, _PREFETCH_DISTANCE = 1 << 16, 8  # about a millisecond; in rows
_ROWS_PER_STEP = 1 << 14  # bounds the temporary copies of rows


class Merges(NamedTuple):
    """Edges (n_merges,) between items. Each merges the clusters of its ends, at 1 minus their mean frequency."""

    first: IntArray
    second: IntArray
    distance: FloatArray


class RowGroups(NamedTuple):
    """Disjoint groups of items, each with one label row whose entries are sampled from its members.

    The frequency of two rows estimates the mean frequency between the groups, and is exact for groups of equal rows.
    """

    rows: Partitions
    sizes: IntArray  # (n_groups,) the number of items
    representatives: IntArray  # (n_groups,) one member of each


def coarsen_rows(
    runs: Partitions, items: IntArray, sizes: IntArray, max_groups: int, rng: np.random.Generator
) -> tuple[RowGroups, list[Merges]]:
    """Merge ``items``, which have the multiplicities ``sizes``, in rounds until at most ``max_groups`` remain.

    Average linkage gives the same tree for any order of merging mutual nearest neighbors. Each round merges the
    approximately mutual ones above a decreasing threshold. O(n_rows * n_runs) in total.
    """
    merges: list[Merges] = []
    groups, threshold, n_rows = RowGroups(_build_rows(runs, items, rng), sizes, items), 1.0, len(items)
    while (n_groups := len(groups.sizes)) > max_groups:
        progress.report_progress("Merging similar items", n_rows - n_groups, n_rows - max_groups)
        (rows, sizes, representatives), orders = groups, sort_by_labels(groups.rows, [MAX_SORT_DEPTH] * _N_SORTS, rng)
        frequencies = _compute_adjacent_frequencies(rows, orders)
        threshold = _MERGE_TOLERANCE * min(threshold, float(frequencies.max()))
        targets, frequency = _select_merges(
            orders, frequencies, sizes, *((threshold, _MERGE_TOLERANCE) if threshold > _MIN_THRESHOLD else (0.0, 0.0))
        )
        sources, kept = np.flatnonzero(targets >= 0), np.flatnonzero(targets < 0)
        merges.append(Merges(representatives[targets[sources]], representatives[sources], 1 - frequency[sources]))
        _merge_rows(rows.labels, sizes, sources, targets, rng.random(n_groups + len(rows.weights), np.float32))
        groups = RowGroups(
            Partitions(_compact_rows(rows.labels, kept), rows.weights), sizes[kept], representatives[kept]
        )
        threshold *= 0.5 / _MERGE_TOLERANCE if len(sources) < _MIN_MERGED_FRACTION * n_groups else 1.0
    return groups, merges


def _build_rows(runs: Partitions, items: IntArray, rng: np.random.Generator) -> Partitions:
    """Return the items' rows, tiled to a multiple of ``_MIN_ROW_LENGTH``. Wide labels are hashed to 15 bits."""
    columns = np.arange(-(-len(runs.weights) // _MIN_ROW_LENGTH) * _MIN_ROW_LENGTH) % len(runs.weights)
    rows, repeats = np.empty((len(items), len(columns)), np.int16), -(-len(columns) // len(runs.weights))
    multipliers = rng.integers(2**32, size=len(columns), dtype=np.uint32)
    for start, stop in split_range(len(items), _ROWS_PER_STEP):
        block = np.tile(runs.labels.take(items[start:stop], axis=0), repeats)[:, : len(columns)]
        is_wide = block.dtype != rows.dtype
        rows[start:stop] = np.where(block < 0, block, block.astype(np.uint32) * multipliers >> 17) if is_wide else block
    return Partitions(rows, (runs.weights / np.bincount(columns))[columns])


def _compact_rows(labels: IntArray, kept: IntArray) -> IntArray:
    """Move the ascending rows ``kept`` to the front in place, since a copy would set the peak memory."""
    for start, stop in split_range(len(kept), _ROWS_PER_STEP):
        labels[start:stop] = labels.take(kept[start:stop], axis=0)
    return labels[: len(kept)]


def _compute_adjacent_frequencies(rows: Partitions, orders: IntArray) -> FloatArray:
    """Return the frequency (n_sorts, n_groups) of each group with the next in ``orders``, or 0 for the last."""
    frequencies, weights = np.zeros(orders.size, np.float32), rows.weights.astype(np.float32)
    chunks = split_range(orders.size - 1, _PAIRS_PER_TASK)
    run_tasks(lambda bounds: _compare_with_next(rows.labels, weights, orders.ravel(), *bounds, frequencies), chunks)
    frequencies[orders.shape[1] - 1 :: orders.shape[1]] = 0
    return frequencies.reshape(orders.shape)


@vector_kernel
def _compare_with_next(
    labels: IntArray, weights: FloatArray, order: IntArray, start: int, stop: int, frequencies: FloatArray
) -> None:
    """Fill ``frequencies[start:stop]`` with the pair probabilities of adjacent rows, in float32. O(rows * width)."""
    for index in range(start, stop):
        prefetch_offset = np.int64(order[min(index + _PREFETCH_DISTANCE, stop)]) * len(weights)
        for i in range(0, len(weights) + 1, _MIN_ROW_LENGTH // 2):
            prefetch(labels, prefetch_offset + i)
        row, next_row = labels[order[index]], labels[order[index + 1]]
        together_weight = present_weight = zero = np.float32(0)
        for i in range(len(weights)):
            weight = weights[i] if (row[i] | next_row[i]) >= 0 else zero
            present_weight += weight
            together_weight += weight if row[i] == next_row[i] else zero
        frequencies[index] = together_weight / present_weight if present_weight > 0 else zero


@kernel
def _select_merges(
    orders: IntArray, frequencies: FloatArray, sizes: IntArray, threshold: float, tolerance: float
) -> tuple[IntArray, FloatArray]:
    """Return each group's merge target, or -1, and the frequency. At least one merges. O(n_sorts * n_groups).

    A group merges with its best neighbor in ``orders`` if their frequency reaches ``threshold`` and ``tolerance`` times
    that neighbor's best. No target is also a source.
    """
    n_groups = len(sizes)
    best, partner = np.full(n_groups, -1.0), np.empty(n_groups, np.int32)
    for sort_index in range(len(orders)):
        for index in range(n_groups - 1):
            a, b, frequency = orders[sort_index, index], orders[sort_index, index + 1], frequencies[sort_index, index]
            partner[a], best[a] = b if frequency > best[a] else partner[a], max(frequency, best[a])
            partner[b], best[b] = a if frequency > best[b] else partner[b], max(frequency, best[b])
    targets = np.full(n_groups, -1, np.int32)
    merge_frequencies = np.empty(n_groups)
    is_target = np.zeros(n_groups, np.bool_)
    for group in range(n_groups):
        other = partner[group]
        if (
            best[group] < max(threshold, tolerance * best[other])
            or is_target[group]
            or targets[group] >= 0
            or targets[other] >= 0
        ):
            continue
        source, target = (other, group) if sizes[group] > sizes[other] and not is_target[other] else (group, other)
        targets[source], merge_frequencies[source], is_target[target] = target, best[group], True
    return targets, merge_frequencies


@kernel
def _merge_rows(labels: IntArray, sizes: IntArray, sources: IntArray, targets: IntArray, uniforms: FloatArray) -> None:
    """Merge each source into its target, sampling labels by size and filling absent ones. O(n_sources * width).

    ``uniforms`` (n_groups + width,) is uniform in [0, 1).
    """
    for source in sources:
        sizes[targets[source]] += sizes[source]
        probability = np.float32(sizes[source] / sizes[targets[source]])
        target_row, source_row, draws = labels[targets[source]], labels[source], uniforms[source:]
        for i in range(len(target_row)):
            target_row[i] = (
                source_row[i]
                if (target_row[i] < 0) | ((draws[i] < probability) & (source_row[i] >= 0))
                else target_row[i]
            )
