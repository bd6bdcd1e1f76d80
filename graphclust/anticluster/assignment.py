"""Balance the group sums by linear assignment: remove one unit from each of several groups and reassign optimally.

Units of one type are exchangeable under the constraints. Dissimilar units make coarse corrections and similar units
fine ones, so a few passes reach about the quality of a full swap search without a pairwise matrix.
"""

import math
from typing import NamedTuple

import numpy as np

from graphclust.anticluster.constraints import UNASSIGNED, ConstraintSet
from graphclust.anticluster.small_assignment import MAX_GROUPS_PER_ASSIGNMENT, SCRATCH_SHAPE, solve_assignment
from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.graph.grouping import group_by_label
from graphclust.runtime.jit import kernel, nonallocating_kernel, vector_kernel
from graphclust.runtime.parallel import iter_cancellable_ranges, raise_if_cancelled
from graphclust.runtime.random_streams import draw_integer, draw_uniform

_PROBES_PER_GROUP = 2  # enough to find a unit of most groups
_PRODUCTS_PER_CALL = 1 << 29  # bounds the duration of a kernel call, so that Ctrl-C is handled
_RANDOM_UNITS = -1
_ADJACENT_FRACTION = 0.5  # of the assignments, this fraction uses stride 1, and the rest log-uniform strides


class ExchangeOrder(NamedTuple):
    """The free units grouped by type. Within a type, similar units are adjacent."""

    units: IntArray  # (n_free,)
    unit_types: IntArray  # (n_free,)
    indptr: IntArray  # (n_types + 1,)


def build_exchange_order(constraints: ConstraintSet, order: IntArray) -> ExchangeOrder:
    """Group the free units whose type is not unique by type, preserving the locality ``order`` (n_units,)."""
    if constraints.has_only_sizes:
        return ExchangeOrder(order.astype(np.int32, copy=False), constraints.unit_types, np.array([0, len(order)]))
    sizes = np.bincount(constraints.unit_types)
    unit_types = np.where(
        (constraints.fixed_labels == UNASSIGNED) & (sizes[constraints.unit_types] > 1), constraints.unit_types, -1
    )[order]
    members, indptr = group_by_label(unit_types, len(sizes))
    return ExchangeOrder(order[members].astype(np.int32, copy=False), unit_types[members], indptr)


@kernel
def interleave_labels(exchange_order: ExchangeOrder, labels: IntArray, n_groups: int, rng_state: Array) -> IntArray:
    """Return ``labels`` permuted within each type, so that every group is evenly spaced along ``exchange_order``.

    The j-th of a group's c units gets a random key from j / c to (j + 1) / c, and a counting sort orders the keys. No
    constraint count changes. O(n_units + n_groups).
    """
    units, _, indptr = exchange_order
    new_labels, counts, ranks = labels.copy(), np.zeros(n_groups), np.zeros(n_groups)
    buckets, cursors = np.empty(len(units), np.int32), np.zeros(len(units) + 1, np.int32)
    for unit_type in range(len(indptr) - 1):
        start, stop = indptr[unit_type], indptr[unit_type + 1]
        for unit in units[start:stop]:
            counts[labels[unit]] += 1
        for index in range(start, stop):
            group = labels[units[index]]
            key = (ranks[group] + draw_uniform(rng_state)) / counts[group]
            buckets[index] = min(start + int(key * (stop - start)), stop - 1)
            cursors[buckets[index] + 1] += 1
            ranks[group] += 1
        for unit in units[start:stop]:
            counts[labels[unit]] = ranks[labels[unit]] = 0
    for index in range(len(units)):
        cursors[index + 1] += cursors[index]
    for index in range(len(units)):
        new_labels[units[cursors[buckets[index]]]] = labels[units[index]]
        cursors[buckets[index]] += 1
    return new_labels


def balance_group_sums(
    exchange_order: ExchangeOrder,
    columns: FloatArray,
    scales: FloatArray,
    sums: FloatArray,
    labels: IntArray,
    n_passes: float,
    rng_state: Array,
) -> None:
    """Minimize the sum of ``scales`` (n_groups,) times the squared norms of ``sums`` (n_groups, n_features).

    ``sums`` are the sums of the centered ``columns`` (n_units, n_features) by ``labels`` (n_units,), and both are
    updated in place. Each unit takes part in about ``n_passes`` assignments.
    """
    max_size = min(len(scales), MAX_GROUPS_PER_ASSIGNMENT)
    n_assignments = math.ceil(n_passes * len(exchange_order.units) / max_size)
    for start, stop in iter_cancellable_ranges(n_assignments, _count_assignments_per_call(sums)):
        _run_assignments(
            exchange_order, columns, np.empty(0), scales, sums, labels, stop - start, _RANDOM_UNITS, rng_state
        )


def assign_greedily(
    exchange_order: ExchangeOrder,
    columns: FloatArray,
    center: FloatArray,
    scales: FloatArray,
    labels: IntArray,
    rng_state: Array,
) -> FloatArray:
    """Fill the groups along ``exchange_order``, with one assignment for each run of units in distinct groups.

    Each assignment corrects the sums of the earlier ones, so the units should be in descending order of norm (Baumann
    et al., assignment-based anticlustering). ``labels`` is updated in place. The arguments are as for
    ``balance_group_sums``, and the result is its ``sums``, of ``columns`` less their mean ``center``.
    """
    is_fixed = np.ones(len(labels), bool)
    is_fixed[exchange_order.units] = False
    sums, start = sum_centered_rows(columns[is_fixed], center, labels[is_fixed], len(scales)), 0
    while start < len(exchange_order.units):
        raise_if_cancelled()
        n_assignments = _count_assignments_per_call(sums)
        start = _run_assignments(exchange_order, columns, center, scales, sums, labels, n_assignments, start, rng_state)
    return sums


def _count_assignments_per_call(sums: FloatArray) -> int:
    return 1 + _PRODUCTS_PER_CALL // (min(len(sums), MAX_GROUPS_PER_ASSIGNMENT) ** 2 * (sums.shape[1] + 50))


def sum_centered_rows(columns: FloatArray, center: FloatArray, labels: IntArray, n_groups: int) -> FloatArray:
    """Return ``sum_by_group`` of ``columns - center``, without that copy."""
    return sum_by_group(columns, labels, n_groups) - np.bincount(labels, minlength=n_groups)[:, None] * center


@kernel
def sum_by_group(columns: FloatArray, labels: IntArray, n_groups: int) -> FloatArray:
    """Return the sums (n_groups, n_features) of the rows of ``columns`` by label. O(n_rows * n_features)."""
    sums = np.zeros((n_groups, columns.shape[1]))
    for row in range(len(columns)):
        group_sums, values = sums[labels[row]], columns[row]
        for axis in range(len(values)):
            group_sums[axis] += values[axis]
    return sums


@vector_kernel
def _run_assignments(
    exchange_order: ExchangeOrder,
    columns: FloatArray,
    center: FloatArray,
    scales: FloatArray,
    sums: FloatArray,
    labels: IntArray,
    n_assignments: int,
    next_index: int,
    rng_state: Array,
) -> int:
    """Solve up to ``n_assignments`` assignments, none of which raises the cost. O(n_features * max_size^2) each.

    Unless ``next_index`` is ``_RANDOM_UNITS``, each takes the next units of the order and adds them, less ``center``,
    to ``sums``, and the index after the last is returned.
    """
    max_size, n_features = min(len(scales), MAX_GROUPS_PER_ASSIGNMENT), columns.shape[1]
    units = np.empty(max_size, np.int64)
    groups = np.empty(max_size, np.int64)
    is_taken = np.zeros(len(scales), np.bool_)
    offsets, partial_sums = np.zeros((max_size, n_features)), np.zeros((max_size, n_features))
    offset_norms, partial_norms, cost = np.empty(max_size), np.empty(max_size), np.empty((max_size, max_size))
    matched_row, group_scales = np.empty(max_size, np.int64), np.empty(max_size)
    scratch = np.zeros(SCRATCH_SHAPE, np.int64)
    for _ in range(n_assignments):
        if next_index == _RANDOM_UNITS:
            size = _sample_units(exchange_order, labels, is_taken, units, groups, rng_state)
        elif next_index < len(exchange_order.units):
            size = _take_next_units(exchange_order, labels, is_taken, units, groups, next_index)
            next_index += size
            for g in range(size):
                unit, group = np.uint64(units[g]), np.uint64(groups[g])
                for axis in range(n_features):
                    sums[group, axis] += columns[unit, axis] - center[axis]
        else:
            break
        origin = np.uint64(units[0])  # offsets from one unit limit the cancellation in the expanded squares below
        for g in range(size):
            unit, group, offset_norm, partial_norm = np.uint64(units[g]), np.uint64(groups[g]), 0.0, 0.0
            for axis in range(n_features):
                offset = columns[unit, axis] - columns[origin, axis]
                partial_sum = sums[group, axis] - offset
                offsets[g, axis], partial_sums[g, axis] = offset, partial_sum
                offset_norm += offset * offset
                partial_norm += partial_sum * partial_sum
            offset_norms[g], partial_norms[g], group_scales[g] = offset_norm, partial_norm, scales[group]
        np.dot(offsets[:size], partial_sums.T, cost[:size])
        for i in range(size):
            for g in range(size):
                cost[i, g] = group_scales[g] * (offset_norms[i] + 2 * cost[i, g] + partial_norms[g])
        solve_assignment(cost, size, matched_row, scratch)
        for g in range(size):
            row, group = np.uint64(matched_row[g]), np.uint64(groups[g])
            labels[units[row]] = group
            for axis in range(n_features if matched_row[g] != g else 0):
                sums[group, axis] = partial_sums[g, axis] + offsets[row, axis]
    return next_index


@nonallocating_kernel
def _take_next_units(
    exchange_order: ExchangeOrder, labels: IntArray, is_taken: Array, units: IntArray, groups: IntArray, start: int
) -> int:
    """Fill ``units`` from the index ``start`` on, while the type stays and ``groups`` differ. Return their number."""
    size, stop = 0, exchange_order.indptr[exchange_order.unit_types[start] + 1]
    for unit in exchange_order.units[start : min(stop, start + len(units))]:
        if is_taken[labels[unit]]:
            break
        units[size], groups[size], is_taken[labels[unit]], size = unit, labels[unit], True, size + 1
    for cursor in range(size):
        is_taken[groups[cursor]] = False
    return size


@nonallocating_kernel
def _sample_units(
    exchange_order: ExchangeOrder,
    labels: IntArray,
    is_taken: Array,
    units: IntArray,
    groups: IntArray,
    rng_state: Array,
) -> int:
    """Fill ``units`` with units of one type and distinct ``groups``, at a random stride. Return their number."""
    index, n_probes, size = draw_integer(rng_state, len(exchange_order.units)), _PROBES_PER_GROUP * len(units), 0
    start = exchange_order.indptr[exchange_order.unit_types[index]]
    stop = exchange_order.indptr[exchange_order.unit_types[index] + 1]
    stride = int(
        max(1.0, (stop - start) / len(units))
        ** max(0.0, (draw_uniform(rng_state) - _ADJACENT_FRACTION) / (1 - _ADJACENT_FRACTION))
    )
    for _ in range(min(n_probes, stop - start)):
        unit = exchange_order.units[index]
        if size < len(units) and not is_taken[labels[unit]]:
            units[size], groups[size], is_taken[labels[unit]], size = unit, labels[unit], True, size + 1
        index += stride if index + stride < stop else stride - (stop - start)
    for cursor in range(size):
        is_taken[groups[cursor]] = False
    return size
