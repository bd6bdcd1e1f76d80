"""Average linkage on co-clustering frequencies, and the choice of the cut."""

from dataclasses import dataclass

import numpy as np

from graphclust.consensus.agreement import AMBIGUOUS_RANGE, compute_mean_adjusted_rand
from graphclust.consensus.coarsening import Merges, RowGroups, coarsen_rows
from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.graph.components import label_components
from graphclust.partition.coclustering import Partitions
from graphclust.runtime.jit import inline_kernel, kernel
from graphclust.runtime.parallel import run_tasks, split_range

MAX_EXACT_ROWS = 5_000  # their pairs take 100 MB
_PAIRS_PER_ROW = 8  # beyond that limit, exact linkage starts once the groups have this many pairs per row
_COMPARISONS_PER_TASK = 1 << 22  # a few milliseconds
_CUT_FREQUENCIES = np.arange(10, 0, -1) / 20  # frequencies above 0.5 always merge; noisy runs may need a lower cut
_ROUNDING = 1e-12  # the rounding margin of a frequency
_MIN_FLOAT = 5e-324  # gives the frequency 0, without a branch, to a pair that no run contains
_MAX_SCORED_ITEMS = 50_000  # enough to rank a few cuts, even if clusters are tiny


@dataclass(frozen=True, eq=False)
class Dendrogram:
    """A spanning tree of a subset of the items, sorted by distance. Each prefix of its edges is a partition."""

    n_items: int
    merges: Merges
    n_ambiguous: int | None  # the pairs of items with an ambiguous frequency; None if the linkage was approximate

    @property
    def approximate(self) -> bool:
        return self.n_ambiguous is None

    def cut(self, n_merges: int) -> IntArray:
        """Return the labels (n_items,) after ``n_merges`` merges."""
        return label_components(self.n_items, self.merges.first[:n_merges], self.merges.second[:n_merges])


def run_average_linkage(
    runs: Partitions, items: IntArray, first_equal_row: IntArray, rng: np.random.Generator, *, ties_as_scipy: bool
) -> Dendrogram:
    """Return the dendrogram of ``items``. ``first_equal_row`` (n_items,) maps each item to its first duplicate."""
    # Collapsing equal rows changes no height, but may break ties differently from scipy.
    representative = items if ties_as_scipy and len(items) <= MAX_EXACT_ROWS else first_equal_row[items]
    is_duplicate = representative != items
    merges = [Merges(representative[is_duplicate][::-1], items[is_duplicate][::-1], np.zeros(is_duplicate.sum()))]
    rows = items[~is_duplicate]
    sizes = np.bincount(representative)[rows]
    if approximate := len(rows) > MAX_EXACT_ROWS:
        groups, coarse_merges = coarsen_rows(runs, rows, sizes, int((2 * _PAIRS_PER_ROW * len(rows)) ** 0.5), rng)
        merges += coarse_merges
    else:
        groups = RowGroups(Partitions(runs.labels[rows], runs.weights), sizes, rows)
    distance, n_ambiguous = _compute_condensed_distances(groups)
    first, second, distance = _run_nn_chain(distance, groups.sizes)
    merges.append(Merges(groups.representatives[first], groups.representatives[second], distance))
    first, second, distance = (np.concatenate(parts) for parts in zip(*merges, strict=True))
    order = np.argsort(distance, kind="stable")
    merged = Merges(first[order].astype(np.int32), second[order].astype(np.int32), distance[order])
    return Dendrogram(len(runs.labels), merged, None if approximate else n_ambiguous)


def select_n_merges(tree: Dendrogram, runs: Partitions, rng: np.random.Generator) -> int:
    """Return the candidate number of merges with the highest mean adjusted Rand index against the runs."""
    candidates = np.unique(np.searchsorted(tree.merges.distance, 1 - _CUT_FREQUENCIES - _ROUNDING)).tolist()
    if len(candidates) == 1:
        return candidates[0]
    sample = np.sort(rng.choice(tree.n_items, min(tree.n_items, _MAX_SCORED_ITEMS), replace=False))
    cuts = [tree.cut(n_merges)[sample] for n_merges in candidates]
    return candidates[
        int(compute_mean_adjusted_rand(Partitions(runs.labels[sample], runs.weights), cuts).round(9).argmax())
    ]


def _compute_condensed_distances(groups: RowGroups) -> tuple[FloatArray, int]:
    """Return 1 - frequency for all pairs of groups in scipy's order, and the number of ambiguous item pairs."""
    n_groups, columns = len(groups.sizes), np.ascontiguousarray(groups.rows.labels.T)
    distance, has_missing = np.empty(n_groups * (n_groups - 1) // 2), columns.min(axis=1) < 0
    ambiguous_counts = run_tasks(
        lambda bounds: _fill_distance_rows(columns, has_missing, groups.rows.weights, groups.sizes, *bounds, distance),
        split_range(n_groups, 1 + 2 * _COMPARISONS_PER_TASK // columns.size),
        "Counting co-clusterings",
    )
    return distance, sum(ambiguous_counts)


@kernel
def _fill_distance_rows(
    columns: IntArray,
    has_missing: BoolArray,
    weights: FloatArray,
    sizes: IntArray,
    start: int,
    stop: int,
    distance: FloatArray,
) -> int:
    """Fill the rows ``start:stop`` of ``distance`` and count the ambiguous pairs. O(rows * n_runs * n_groups)."""
    n_groups, n_ambiguous = len(sizes), 0
    for row in range(start, stop):
        later_sizes = sizes[row + 1 :]
        together, present, always_present = np.zeros(len(later_sizes)), np.zeros(len(later_sizes)), 0.0
        for run in range(len(weights)):
            own, others, weight = columns[run, row], columns[run, row + 1 :], weights[run]
            if own < 0:
                continue
            for i in range(len(later_sizes)):
                together[i] += weight if others[i] == own else 0.0
            for i in range(len(later_sizes) if has_missing[run] else 0):
                present[i] += weight if others[i] >= 0 else 0.0
            always_present += 0.0 if has_missing[run] else weight
        out, n_ambiguous_partners = distance[n_groups * row - row * (row + 1) // 2 :], 0
        for i in range(len(later_sizes)):
            frequency = together[i] / max(present[i] + always_present, _MIN_FLOAT)
            out[i] = max(1 - frequency, 0.0)
            n_ambiguous_partners += later_sizes[i] * (
                (frequency > AMBIGUOUS_RANGE[0]) & (frequency < AMBIGUOUS_RANGE[1])
            )
        n_ambiguous += sizes[row] * n_ambiguous_partners
    return n_ambiguous


@kernel
def _run_nn_chain(distance: FloatArray, sizes: IntArray) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the merges (n_groups - 1,) of average linkage, by the nearest-neighbor chain. O(n_groups^2).

    Ties and rounding follow scipy's ``linkage``. Both arguments are overwritten.
    """
    n_groups = len(sizes)
    first, second, height = np.empty(n_groups - 1, np.int64), np.empty(n_groups - 1, np.int64), np.empty(n_groups - 1)
    row_offsets, chain, active = np.empty(n_groups, np.int64), np.empty(n_groups, np.int64), np.arange(n_groups)
    for i in range(n_groups):  # the pair i < j is at row_offsets[i] + j
        row_offsets[i] = n_groups * i - i * (i + 1) // 2 - i - 1
    length = 0
    for merge in range(n_groups - 1):
        if length == 0:
            chain[0], length = active[0], 1
        while True:
            x, y, min_distance = chain[length - 1], -1, np.inf
            if length > 1:
                y = chain[length - 2]
                min_distance = distance[_get_pair_index(row_offsets, x, y)]
            for index in range(n_groups - merge):
                i = active[index]
                if i != x and distance[_get_pair_index(row_offsets, x, i)] < min_distance:
                    y, min_distance = i, distance[_get_pair_index(row_offsets, x, i)]
            if length > 1 and y == chain[length - 2]:
                break
            chain[length] = y
            length += 1
        length -= 2
        x, y = min(x, y), max(x, y)
        first[merge], second[merge], height[merge] = x, y, min_distance
        size_x, size_y, n_kept = sizes[x], sizes[y], 0
        for index in range(n_groups - merge):
            i = active[n_kept] = active[index]
            n_kept += i != x
            if i != x and i != y:
                to_x, to_y = _get_pair_index(row_offsets, x, i), _get_pair_index(row_offsets, y, i)
                distance[to_y] = (size_x * distance[to_x] + size_y * distance[to_y]) / (size_x + size_y)
        sizes[y] += size_x
    return first, second, height


@inline_kernel
def _get_pair_index(row_offsets: IntArray, i: int, j: int) -> np.uint64:
    """Return the condensed index of a pair. It is unsigned, which avoids numba's check for negative indices."""
    return np.uint64(row_offsets[np.uint64(min(i, j))] + max(i, j))
