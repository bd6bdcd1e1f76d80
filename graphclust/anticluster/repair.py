"""Repair labels that violate constraints, by the breakout method (Morris, 1993).

Pick a violated count and apply the best move or swap that reduces it, unless that increases the weighted sum of all
violations. Each such failure increases the count's penalty weight, until the move is accepted.
"""

import numpy as np

from graphclust.anticluster.constraint_counts import (
    SIZE_CONSTRAINT,
    ConstraintCounts,
    compute_violation,
    contains_unit,
    relabel_unit,
)
from graphclust.core.typing import Array, BoolArray, FloatArray, IntArray
from graphclust.runtime.jit import inline_kernel, nonallocating_kernel
from graphclust.runtime.random_streams import draw_integer, draw_uniform

_MAX_SWAP_CANDIDATES = 24  # usually enough to find a partner with the same categories
_WORK_PER_ROUND = 8_000_000  # bounds the duration of a kernel call, so that Ctrl-C is handled
_RANDOM_ACCEPT_PROBABILITY = 0.01  # of a worsening move: penalties alone cannot escape dead ends in bin packing


def repair_labels(state: ConstraintCounts, is_free: BoolArray, max_work: float, rng_state: Array) -> bool:
    """Move units with ``is_free`` (n_units,) until all counts are within bounds. Return whether that succeeded."""
    n_groups = state.counts.shape[1]
    penalties = np.ones(len(state.rows) + state.counts.size, np.int32)
    row_constraints = np.flatnonzero(state.rows >= 0)
    scratch = np.empty(len(penalties) + 1, np.int64), np.empty(len(penalties), bool), np.empty(n_groups)
    movable = np.flatnonzero(is_free)
    while True:
        group_units = movable[np.argsort(state.labels[movable], kind="stable")]
        group_indptr = np.searchsorted(state.labels[group_units], np.arange(n_groups + 1))
        # group_units becomes stale as units move, so small problems use short rounds.
        round_work = int(min(max_work, _WORK_PER_ROUND, 100_000 + 200 * len(state.constraints)))
        n_violated, work = _run_breakout(
            state, is_free, group_units, group_indptr, penalties, row_constraints, scratch, round_work, rng_state
        )
        max_work -= work
        if not n_violated or max_work <= 0 or not len(movable):
            return not n_violated


@inline_kernel
def _get_cell(state: ConstraintCounts, constraint: int, group: int) -> int:
    """Return the index of a count's penalty weight. A constraint without a row has one for all groups."""
    row = state.rows[constraint]
    return constraint if row < 0 else len(state.rows) + row * state.counts.shape[1] + group


@nonallocating_kernel
def _compute_penalty_delta(
    state: ConstraintCounts, penalties: IntArray, constraint: int, group: int, delta: int
) -> int:
    """Return the change of one weighted violation if its count changes by ``delta``."""
    increase = abs(compute_violation(state, constraint, group, delta)) - abs(
        compute_violation(state, constraint, group, 0)
    )
    return increase * penalties[_get_cell(state, constraint, group)]


@nonallocating_kernel
def _compute_move_delta(state: ConstraintCounts, penalties: IntArray, unit: int, target: int) -> int:
    """Return the change of the sum of weighted violations if ``unit`` moves to ``target``."""
    total = 0
    for entry in range(state.indptr[unit], state.indptr[unit + 1]):
        constraint, amount = state.constraints[entry], state.amounts[entry]
        total += _compute_penalty_delta(
            state, penalties, constraint, state.labels[unit], -amount
        ) + _compute_penalty_delta(state, penalties, constraint, target, amount)
    return total


@nonallocating_kernel
def _find_argmin(cost: FloatArray) -> int:
    """Return the first index of the minimum of ``cost`` (n_groups,)."""
    best = 0
    for group in range(len(cost)):
        best = group if cost[group] < cost[best] else best
    return best


@nonallocating_kernel
def _get_violation(state: ConstraintCounts, constraint: int, group: int) -> int:
    """Return a count's current violation. Not inlined, which reduces the compile time."""
    return compute_violation(state, constraint, group, 0)


@nonallocating_kernel
def _find_overfull_group(state: ConstraintCounts, constraint: int) -> int:
    """Return a group that exceeds the bound of a constraint without a row, or -1."""
    for entry in range(state.member_indptr[constraint], state.member_indptr[constraint + 1]):
        if _get_violation(state, constraint, state.labels[state.members[entry]]):
            return state.labels[state.members[entry]]
    return -1


@nonallocating_kernel
def _sample_member(
    state: ConstraintCounts, is_free: BoolArray, group_units: IntArray, constraint: int, group: int, rng_state: Array
) -> int:
    """Return a random free unit of ``constraint`` in ``group``, or -1. ``group_units`` may be stale."""
    start = state.member_indptr[constraint]
    n_members = state.member_indptr[constraint + 1] - start
    offset = draw_integer(rng_state, n_members)
    for step in range(len(group_units) if len(group_units) < n_members else 0):
        unit = group_units[(offset + step) % len(group_units)]
        if state.labels[unit] == group and contains_unit(state, constraint, unit):
            return unit
    for step in range(n_members):
        unit = state.members[start + (offset + step) % n_members]
        if state.labels[unit] == group and is_free[unit]:
            return unit
    return -1


@nonallocating_kernel
def _add_destination_costs(
    state: ConstraintCounts, penalties: IntArray, unit: int, violated_constraint: int, cost: FloatArray
) -> None:
    """Add the unit's penalty in each group to ``cost``. Sizes count only if violated, since swaps keep them."""
    for entry in range(state.indptr[unit], state.indptr[unit + 1]):
        constraint = state.constraints[entry]
        if state.rows[constraint] < 0:
            for other in range(state.member_indptr[constraint], state.member_indptr[constraint + 1]):
                cost[state.labels[state.members[other]]] += penalties[constraint]
        elif constraint != SIZE_CONSTRAINT or violated_constraint == SIZE_CONSTRAINT:
            for group in range(len(cost)):
                cost[group] += _compute_penalty_delta(state, penalties, constraint, group, state.amounts[entry])


@nonallocating_kernel
def _find_swap_partner(
    state: ConstraintCounts,
    penalties: IntArray,
    is_free: BoolArray,
    group_units: IntArray,
    unit: int,
    source: int,
    move_delta: int,
    rng_state: Array,
) -> tuple[int, int, int]:
    """Find the best unit to move to ``source`` in exchange for ``unit``, which has just moved.

    Returns that unit (-1 if no swap is better than the move alone), its penalty change and the work done. Candidates
    are members of the unit's violated constraints, then random units of the group.
    """
    target, chosen, best_delta, work = state.labels[unit], -1, 0, 0
    entry = state.indptr[unit + 1] - 1
    for _ in range(_MAX_SWAP_CANDIDATES):
        if move_delta + best_delta < 0:
            break
        while entry > state.indptr[unit] and _get_violation(state, state.constraints[entry], target) <= 0:
            entry -= 1
        if entry > state.indptr[unit]:
            other = _sample_member(state, is_free, group_units, state.constraints[entry], target, rng_state)
            entry -= 1
        elif len(group_units):
            other = group_units[draw_integer(rng_state, len(group_units))]
        else:
            break
        if other >= 0 and other != unit and state.labels[other] == target:
            work += 8 * (state.indptr[other + 1] - state.indptr[other])
            cost = _compute_move_delta(state, penalties, other, source)
            if cost < best_delta:
                chosen, best_delta = other, cost
    return chosen, best_delta, work


@nonallocating_kernel
def _run_breakout(
    state: ConstraintCounts,
    is_free: BoolArray,
    group_units: IntArray,
    group_indptr: IntArray,
    penalties: IntArray,
    row_constraints: IntArray,
    scratch: tuple[IntArray, BoolArray, FloatArray],
    max_work: int,
    rng_state: Array,
) -> tuple[int, int]:
    """Reduce the violations for up to ``max_work``. Return an upper bound on their number, and the work done.

    ``group_units`` and ``group_indptr`` are the CSR of each group's free units at the start. Invariant:
    ``violated[:n_listed]`` lists every violated cell once, and possibly cells that are no longer violated.
    """
    n_constraints, n_groups = len(state.rows), state.counts.shape[1]
    violated, is_listed, cost = scratch
    n_listed = work = 0
    for cell in range(len(penalties)):
        if cell < n_constraints:
            is_listed[cell] = state.rows[cell] < 0 and _find_overfull_group(state, cell) >= 0
        else:
            is_listed[cell] = (
                _get_violation(
                    state, row_constraints[(cell - n_constraints) // n_groups], (cell - n_constraints) % n_groups
                )
                != 0
            )
        violated[n_listed] = cell
        n_listed += is_listed[cell]
    while n_listed and work < max_work:
        index = draw_integer(rng_state, n_listed)
        cell = violated[index]
        constraint, group = (
            (cell, _find_overfull_group(state, cell))
            if cell < n_constraints
            else (row_constraints[(cell - n_constraints) // n_groups], (cell - n_constraints) % n_groups)
        )
        violation = _get_violation(state, constraint, group) if group >= 0 else 0
        if not violation:
            n_listed -= 1
            violated[index], is_listed[cell] = violated[n_listed], False
            continue
        work += 50 + 4 * n_groups
        for other in range(n_groups):
            cost[other] = 1.5 * draw_uniform(rng_state)
            if violation < 0:
                cost[other] += _compute_penalty_delta(state, penalties, constraint, other, max(violation, -1))
        cost[group] = np.inf
        source = group if violation > 0 else _find_argmin(cost)
        unit = _sample_member(
            state, is_free, group_units[group_indptr[source] : group_indptr[source + 1]], constraint, source, rng_state
        )
        if unit < 0:  # all are preassigned, so another group must be the source
            source = draw_integer(rng_state, n_groups)
            unit = _sample_member(
                state,
                is_free,
                group_units[group_indptr[source] : group_indptr[source + 1]],
                constraint,
                source,
                rng_state,
            )
            if unit < 0 or violation > 0 or source == group:
                continue
        if violation > 0:
            _add_destination_costs(state, penalties, unit, constraint, cost)
        target = _find_argmin(cost) if violation > 0 else group
        move_delta = _compute_move_delta(state, penalties, unit, target)
        relabel_unit(state, unit, target)
        partner, partner_delta, partner_work = _find_swap_partner(
            state,
            penalties,
            is_free,
            group_units[group_indptr[target] : group_indptr[target + 1]],
            unit,
            source,
            move_delta,
            rng_state,
        )
        work += partner_work + 20 * (state.indptr[unit + 1] - state.indptr[unit])
        penalties[cell] += move_delta + partner_delta >= 0
        if move_delta + partner_delta > 0 and draw_uniform(rng_state) > _RANDOM_ACCEPT_PROBABILITY:
            relabel_unit(state, unit, source)
            continue
        if partner >= 0:
            relabel_unit(state, partner, source)
        for moved in (unit, partner if partner >= 0 else unit):
            for entry in range(state.indptr[moved], state.indptr[moved + 1]):
                for changed in (source, target):
                    cell = _get_cell(state, state.constraints[entry], changed)
                    if not is_listed[cell] and _get_violation(state, state.constraints[entry], changed):
                        violated[n_listed], is_listed[cell] = cell, True
                        n_listed += 1
    return n_listed, work + len(penalties)
