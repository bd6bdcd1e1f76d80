"""Incremental per-group counts of the constraints, for kernels.

A constraint is a set of items whose count in each group is bounded: all items (the group sizes), the items with one
category value, or a cannot-link set.
"""

from typing import NamedTuple

from graphclust.core.typing import IntArray
from graphclust.runtime.jit import inline_kernel, nonallocating_kernel

SIZE_CONSTRAINT = 0  # the index of the constraint that contains every item
CANNOT_LINK_TOTAL = 0  # the entry of ``totals`` that marks a cannot-link set: at most one item per group


class ConstraintCounts(NamedTuple):
    """Unit labels and their constraint counts. Kernels modify only ``labels`` and ``counts``."""

    indptr: IntArray  # (n_units + 1,) CSR of each unit's constraints, in ascending order
    constraints: IntArray  # (n_entries,)
    amounts: IntArray  # (n_entries,) the number of the unit's items in the constraint
    member_indptr: IntArray  # (n_constraints + 1,) CSR of the same entries by constraint
    members: IntArray  # (n_entries,)
    member_amounts: IntArray  # (n_entries,)
    rows: IntArray  # (n_constraints,) row in the next three, or -1: small, without lower bound, and counted on demand
    counts: IntArray  # (n_rows, n_groups)
    lower: IntArray  # (n_rows, n_groups)
    upper: IntArray  # (n_rows, n_groups)
    max_counts: IntArray  # (n_constraints,) the upper bound of a constraint without a row
    labels: IntArray  # (n_units,)


@inline_kernel
def compute_violation(state: ConstraintCounts, constraint: int, group: int, delta: int) -> int:
    """Return the excess of count + ``delta`` over its upper bound, its negative deficit, or 0 within the bounds."""
    row = state.rows[constraint]
    if row >= 0:
        count = state.counts[row, group] + delta
        return max(count - state.upper[row, group], 0) + min(count - state.lower[row, group], 0)
    count = delta
    for entry in range(state.member_indptr[constraint], state.member_indptr[constraint + 1]):
        if state.labels[state.members[entry]] == group:
            count += state.member_amounts[entry]
    return max(count - state.max_counts[constraint], 0)


@nonallocating_kernel
def relabel_unit(state: ConstraintCounts, unit: int, group: int) -> None:
    """Move ``unit`` to ``group`` and update the counts of the two groups involved. O(the unit's constraints)."""
    for entry in range(state.indptr[unit], state.indptr[unit + 1]):
        row = state.rows[state.constraints[entry]]
        if row >= 0:
            state.counts[row, state.labels[unit]] -= state.amounts[entry]
            state.counts[row, group] += state.amounts[entry]
    state.labels[unit] = group


@inline_kernel
def contains_unit(state: ConstraintCounts, constraint: int, unit: int) -> bool:
    """Return whether ``constraint`` contains an item of ``unit``."""
    entry, stop = state.indptr[unit], state.indptr[unit + 1]
    while entry < stop and state.constraints[entry] < constraint:
        entry += 1
    return entry < stop and state.constraints[entry] == constraint
