"""Dispersion as graph coloring: the minimum within-group distance exceeds r if all pairs within r are cannot-link."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from graphclust.anticluster.constraints import UNASSIGNED, ConstraintSet, build_sets_from_pairs
from graphclust.anticluster.infeasibility import find_counting_conflict
from graphclust.anticluster.initialization import create_rng_state
from graphclust.anticluster.integer_program import UndecidedError, solve_integer_program
from graphclust.anticluster.pairwise import compute_dispersion_bound, find_close_pairs
from graphclust.anticluster.repair import repair_labels
from graphclust.core.typing import IntArray
from graphclust.neighbors.distances import MetricSpace
from graphclust.runtime import progress

MAX_CLOSE_PAIRS = 1_500_000  # about 500 MB as constraints
_BISECTION_TOLERANCE, _MAX_EXACT_BISECTION_PAIRS = 0.01, 10_000  # beyond, the last steps cost much and gain little
_MAX_EXACT_VARIABLES = 200  # n_units * n_groups up to which the integer program decides the last steps quickly
_WORK_PER_VARIABLE, _MAX_WORK, _WORK_PER_ENTRY = 20_000, 20_000_000, 30  # per attempt; half of them fail


def maximize_dispersion(
    constraints: ConstraintSet,
    space: MetricSpace,
    order: IntArray,
    labels: IntArray,
    budget: float,
    rng: np.random.Generator,
) -> tuple[ConstraintSet, IntArray, float]:
    """Separate the longest possible prefix of the closest pairs, by bisection.

    Returns constraints that keep those pairs separated, unit labels, and an upper bound on the dispersion.
    """
    bound = compute_dispersion_bound(space, constraints.n_groups)
    pairs, distance = find_close_pairs(space, order, bound, MAX_CLOSE_PAIRS)
    unit_pairs = constraints.unit_indices[pairs]
    # Only prefixes that end where the distance increases are candidates.
    prefix_lengths = np.flatnonzero(np.diff(distance, prepend=-1, append=np.inf))

    def find_separated_index(labels: IntArray) -> int:
        is_same_group = np.append(labels[unit_pairs[:, 0]] == labels[unit_pairs[:, 1]], True)
        return int(np.searchsorted(prefix_lengths, is_same_group.argmax(), side="right")) - 1

    low, high = find_separated_index(labels), len(prefix_lengths)
    while high - low > max(1, _BISECTION_TOLERANCE * low * (low > _MAX_EXACT_BISECTION_PAIRS)):
        progress.report_progress("Separating the closest pairs")
        middle = (low + high) // 2
        tighter = _add_cannot_links(constraints, pairs[: prefix_lengths[middle]])
        if find_counting_conflict(tighter):
            high, bound = middle, distance[prefix_lengths[middle] - 1]
        elif (new_labels := _try_repair(tighter, labels, budget, rng)) is None:
            high = middle
        else:
            labels, low = new_labels, find_separated_index(new_labels)
    while (
        len(labels) * constraints.n_groups <= _MAX_EXACT_VARIABLES
        and low + 1 < len(prefix_lengths)
        and distance[prefix_lengths[low]] < bound
    ):
        try:
            new_labels = solve_integer_program(
                _add_cannot_links(constraints, pairs[: prefix_lengths[low + 1]]), budget / 10
            )
        except UndecidedError:
            break
        if new_labels is None:
            bound = distance[prefix_lengths[low]]
        else:
            labels, low = new_labels, find_separated_index(new_labels)
    return _add_cannot_links(constraints, pairs[: prefix_lengths[low]]), labels, float(bound)


def _add_cannot_links(constraints: ConstraintSet, pairs: IntArray) -> ConstraintSet:
    spec = constraints.spec
    sets = [build_sets_from_pairs(pairs, len(spec.keys)), *([] if spec.cannot_link is None else [spec.cannot_link])]
    return ConstraintSet(replace(spec, cannot_link=sparse.hstack(sets, format="csc")))


def _try_repair(
    constraints: ConstraintSet, labels: IntArray, budget: float, rng: np.random.Generator
) -> IntArray | None:
    state = constraints.create_counts(labels)
    work = min(_WORK_PER_VARIABLE * len(labels) * constraints.n_groups, _MAX_WORK) + _WORK_PER_ENTRY * len(
        state.constraints
    )
    return (
        state.labels
        if repair_labels(state, constraints.fixed_labels == UNASSIGNED, budget * work, create_rng_state(rng))
        else None
    )
