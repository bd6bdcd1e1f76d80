"""Find feasible labels: round-robin assignment, then repair, then integer programming."""

import heapq
from dataclasses import replace

import numpy as np

from graphclust.anticluster import infeasibility
from graphclust.anticluster.constraints import UNASSIGNED, Category, ConstraintSet, ConstraintSpec
from graphclust.anticluster.integer_program import UndecidedError, solve_integer_program
from graphclust.anticluster.repair import repair_labels
from graphclust.core.errors import InputError, LimitError
from graphclust.core.typing import Array, IntArray
from graphclust.runtime import progress

_REPAIR_WORK_PER_ENTRY = 3_000  # about 20 attempts per constraint entry
_REPAIR_WORK_PER_VARIABLE = 20_000  # small, tightly constrained problems need many attempts per unit and group
_MAX_BASE_REPAIR_WORK = 100_000_000  # about half a second


def find_feasible_labels(
    spec: ConstraintSpec, budget: float, rng: np.random.Generator
) -> tuple[ConstraintSet, IntArray]:
    """Return the constraints and unit labels that satisfy them, or raise an error that names the conflict.

    With several categories, their cross-classification is added as a constraint if labels are found for it.
    """
    constraints = ConstraintSet(spec)
    if reason := infeasibility.find_counting_conflict(constraints):
        raise InputError(reason)
    if len(spec.categories) > 1:
        # Always feasible for two columns, but often not for more.
        crossed_budget = 1 if len(spec.categories) == 2 else 0.2
        crossed = ConstraintSet(replace(spec, categories=(*spec.categories, _cross_categories(spec.categories))))
        if (
            not infeasibility.find_counting_conflict(crossed)
            and (labels := try_repaired_labels(crossed, crossed_budget, rng)) is not None
        ):
            return crossed, labels
    try:
        labels = decide_feasibility(constraints, max(budget, 1), rng)
    except UndecidedError as error:
        raise LimitError(
            "No split that meets all constraints was found, and none was ruled out. "
            "Raise budget, allow some slack, or drop a constraint."
        ) from error
    if labels is None:
        raise InputError(infeasibility.describe_joint_conflict(spec, lambda subset: _is_infeasible(subset, rng)))
    return constraints, labels


def decide_feasibility(constraints: ConstraintSet, budget: float, rng: np.random.Generator) -> IntArray | None:
    """Return feasible unit labels, or None if provably none exist. Otherwise raise ``UndecidedError``."""
    labels = try_repaired_labels(constraints, budget, rng)
    if labels is None:
        progress.report_progress("Checking the constraints")
        return solve_integer_program(constraints, budget)
    return labels


def try_repaired_labels(constraints: ConstraintSet, budget: float, rng: np.random.Generator) -> IntArray | None:
    """Return feasible unit labels from a new round-robin assignment, or None if its repair fails."""
    labels = _assign_round_robin(constraints, rng)
    if constraints.is_satisfied(labels):
        return labels
    state = constraints.create_counts(labels)
    base_work = min(
        _REPAIR_WORK_PER_VARIABLE * len(constraints.unit_sizes) * constraints.n_groups, _MAX_BASE_REPAIR_WORK
    )
    work = budget * (base_work + (_REPAIR_WORK_PER_ENTRY + 10 * constraints.n_groups) * len(state.constraints))
    return (
        state.labels
        if repair_labels(state, constraints.fixed_labels == UNASSIGNED, work, create_rng_state(rng))
        else None
    )


def create_rng_state(rng: np.random.Generator) -> Array:
    """Return a random state for one kernel call."""
    return rng.bit_generator.random_raw(1)


def _space_groups_evenly(counts: IntArray) -> IntArray:
    """Return a sequence in which each group occurs ``counts`` (n_groups,) times, at even intervals."""
    groups = np.arange(len(counts))
    ranks = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    return groups.repeat(counts)[np.argsort((ranks + 0.5) / counts.repeat(counts), kind="stable")]


def _assign_round_robin(constraints: ConstraintSet, rng: np.random.Generator) -> IntArray:
    """Return nearly feasible labels: linked units go to the emptiest group, the rest round-robin by category."""
    labels, size_ratios = constraints.fixed_labels.copy(), constraints.spec.size_ratios
    if constraints.has_only_sizes and size_ratios.max() == 1:
        return rng.permutation(len(labels)) % constraints.n_groups
    # UNASSIGNED counts in bin 0.
    n_assigned = np.bincount(labels + 1, constraints.unit_sizes, constraints.n_groups + 1)[1:].astype(np.int64)
    capacity = size_ratios * len(constraints.unit_indices) // size_ratios.sum() - n_assigned
    capacity[np.argsort(capacity, kind="stable")[: len(constraints.unit_indices) % size_ratios.sum()]] += 1
    free = rng.permutation(np.flatnonzero(labels == UNASSIGNED))
    is_linked = constraints.unit_sizes[free] > 1
    single_units = free[~is_linked]
    if len(linked_units := free[is_linked]):
        heap = sorted((-remaining, group) for group, remaining in enumerate(capacity.tolist()))
        for unit in linked_units[np.argsort(-constraints.unit_sizes[linked_units], kind="stable")].tolist():
            labels[unit] = group = heap[0][1]
            capacity[group] -= constraints.unit_sizes[unit]
            heapq.heapreplace(heap, (-int(capacity[group]), group))
    if categories := constraints.spec.categories:
        unit_items = np.empty(len(labels), np.int64)
        unit_items[constraints.unit_indices] = np.arange(len(constraints.unit_indices))
        single_units = single_units[
            np.lexsort([category.codes[unit_items[single_units]] for category in reversed(categories)])
        ]
    labels[single_units] = _space_groups_evenly(np.maximum(capacity, 0))[: len(single_units)]
    return labels


def _cross_categories(categories: tuple[Category, ...]) -> Category:
    codes = np.zeros(len(categories[0].codes), np.int64)
    for category in categories:
        codes = np.unique(codes * len(category.values) + category.codes, return_inverse=True)[1]
    return Category("combination", codes, [str(code) for code in range(codes.max() + 1)])


def _is_infeasible(spec: ConstraintSpec, rng: np.random.Generator) -> bool:
    constraints = ConstraintSet(spec)
    try:
        return (
            bool(infeasibility.find_counting_conflict(constraints)) or decide_feasibility(constraints, 0.2, rng) is None
        )
    except UndecidedError:
        return False
