"""Simulated annealing of a quadratic cost over a block of units, by exchanges that preserve feasibility.

All objectives have the same cost: the sum over groups of ``group_costs``, which is the sum of ``gram`` over the group's
ordered pairs, divided by the group size if ``is_averaged``. With ``group_sums``, an exchange is evaluated in O(1) and
applied in O(n_units).
"""

import math
from typing import NamedTuple

import numpy as np

from graphclust.anticluster.constraint_counts import (
    SIZE_CONSTRAINT,
    ConstraintCounts,
    compute_violation,
    contains_unit,
    relabel_unit,
)
from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.runtime.jit import nonallocating_kernel
from graphclust.runtime.random_streams import draw_integer, draw_uniform

MAX_SINGLE_BLOCK_UNITS = 3_000  # up to this many units form one block, whose Gram matrix takes 72 MB
UNITS_PER_BLOCK = 384  # the block size for more units, at which the Gram matrix fits in the CPU cache
MAX_CHAIN_LENGTH = 24  # longer exchanges are almost never accepted
_MAX_LOG_TEMPERATURE_STEP = 0.05  # per sweep: smooth, yet converged within 100 sweeps
_WORK_PER_CHAIN_STEP = 30  # a step of an exchange chain takes about as long as this many swap evaluations
_UPDATES_PER_WORK = 6  # this many table updates take about as long as one swap evaluation


class Block(NamedTuple):
    """The movable units of some groups. Their other members count only in ``group_sums`` and ``group_costs``."""

    units: IntArray  # (n_units,) sorted
    groups: IntArray  # (n_groups,)
    labels: IntArray  # (n_units,) each unit's index into ``groups``
    best_labels: IntArray  # (n_units,) the ``labels`` with the lowest cost so far
    unit_sizes: IntArray  # (n_units,) items in each unit
    neighbors: IntArray  # (n_units, n_neighbors) the nearest units, which are the first swap candidates
    gram: FloatArray  # (n_units, n_units)
    diagonal: FloatArray  # (n_units,) its diagonal
    group_sums: FloatArray  # (n_groups, n_units) the sum of ``gram`` between a unit and all members of a group
    group_costs: FloatArray  # (n_groups,)
    group_sizes: IntArray  # (n_groups,) items in each group
    cost_scales: FloatArray  # (n_groups,) the factor of ``group_costs`` in the cost
    is_averaged: bool
    chain: IntArray  # (MAX_CHAIN_LENGTH,) scratch space for the units of one exchange


@nonallocating_kernel
def move_unit(block: Block, state: ConstraintCounts, i: int, target: int) -> None:
    """Move the block's unit ``i`` to the block's group ``target``, and update all sums. O(n_units)."""
    source, row = block.labels[i], block.gram[i]
    source_sums, target_sums = block.group_sums[source], block.group_sums[target]
    block.group_costs[source] += block.diagonal[i] - 2 * source_sums[i]
    block.group_costs[target] += block.diagonal[i] + 2 * target_sums[i]
    for j in range(len(row)):
        source_sums[j] -= row[j]
    for j in range(len(row)):
        target_sums[j] += row[j]
    block.group_sizes[source] -= block.unit_sizes[i]
    block.group_sizes[target] += block.unit_sizes[i]
    if block.is_averaged:
        block.cost_scales[source] = 1 / max(block.group_sizes[source], 1)
        block.cost_scales[target] = 1 / block.group_sizes[target]
    block.labels[i] = target
    relabel_unit(state, block.units[i], block.groups[target])


@nonallocating_kernel
def _find_violation(state: ConstraintCounts, unit: int, first: int, second: int) -> tuple[int, int]:
    """Return the unit's last constraint that is violated in either group and the donor group, or (-1, -1)."""
    for entry in range(state.indptr[unit + 1] - 1, state.indptr[unit] - 1, -1):
        constraint = state.constraints[entry]
        for group, other in ((first, second), (second, first)):
            violation = compute_violation(state, constraint, group, 0)
            if violation:
                return constraint, group if violation > 0 else other
    return -1, -1


@nonallocating_kernel
def _sample_unit(block: Block, state: ConstraintCounts, constraint: int, group: int, rng_state: Array) -> int:
    """Return a random unit of the block that is in ``constraint`` and has not left ``group``, or -1."""
    start, n_units = state.member_indptr[constraint], len(block.units)
    n_members = state.member_indptr[constraint + 1] - start
    offset = draw_integer(rng_state, n_units)
    for step in range(min(n_members, n_units)):
        i = (offset + step) % n_units
        if n_members < n_units:
            unit = state.members[start + (offset + step) % n_members]
            if state.labels[unit] != group:
                continue
            i, high = 0, n_units - 1
            while i < high:
                middle = (i + high) // 2
                i, high = (middle + 1, high) if block.units[middle] < unit else (i, middle)
        unit = block.units[i]
        if state.labels[unit] == group == block.groups[block.labels[i]] and contains_unit(state, constraint, unit):
            return i
    return -1


@nonallocating_kernel
def _try_exchange(
    block: Block, state: ConstraintCounts, chain: IntArray, b: int, threshold: float, rng_state: Array
) -> tuple[float, int]:
    """Exchange ``chain[:2]`` (-1 is none) between the first unit's group and ``b``, extending it until feasible.

    The exchange is applied if its cost change is below ``threshold``. Returns that change, or infinity if it is
    rejected, and the work done. O(length^2) to evaluate and O(length * n_units) to apply.
    """
    a, length = block.labels[chain[0]], 1 if chain[1] < 0 else 2
    first, second = block.groups[a], block.groups[b]
    n_moved, work, constraint = 0, 0, SIZE_CONSTRAINT
    while n_moved < length:
        unit = block.units[chain[n_moved]]
        relabel_unit(state, unit, first + second - state.labels[unit])
        n_moved += 1
        if n_moved < length:
            continue
        for index in range(length - 1, -1, -1):
            unit = block.units[chain[index]]
            work += _WORK_PER_CHAIN_STEP + 4 * (state.indptr[unit + 1] - state.indptr[unit])
            constraint, donor = _find_violation(state, unit, first, second)
            if constraint >= 0:
                if length < MAX_CHAIN_LENGTH:
                    chain[length] = _sample_unit(block, state, constraint, donor, rng_state)
                    length += chain[length] >= 0
                break
    delta_a = delta_b = 0.0
    size_delta = 0
    for i in chain[:length]:
        relabel_unit(state, block.units[i], block.groups[block.labels[i]])
        sign = 1 if block.labels[i] == b else -1
        pair_term = 0.0
        for j in chain[:length]:
            pair_term += block.gram[i, j] if block.labels[i] == block.labels[j] else -block.gram[i, j]
        delta_a += pair_term + 2 * sign * block.group_sums[a, i]
        delta_b += pair_term - 2 * sign * block.group_sums[b, i]
        size_delta += sign * block.unit_sizes[i]
    if constraint >= 0:
        return math.inf, work
    delta = delta_a * block.cost_scales[a] + delta_b * block.cost_scales[b]
    if size_delta and block.is_averaged:
        delta = (delta_a - size_delta * block.group_costs[a] * block.cost_scales[a]) / (
            block.group_sizes[a] + size_delta
        )
        delta += (delta_b + size_delta * block.group_costs[b] * block.cost_scales[b]) / (
            block.group_sizes[b] - size_delta
        )
    if not delta < threshold:
        return math.inf, work
    for i in chain[:length]:
        move_unit(block, state, i, a + b - block.labels[i])
    return delta, work + length * len(block.units) // _UPDATES_PER_WORK


@nonallocating_kernel
def run_sweeps(
    block: Block,
    state: ConstraintCounts,
    schedule: FloatArray,
    uphill_rate: float,
    n_random: int,
    chain_probability: float,
    tolerance: float,
    max_work: int,
    rng_state: Array,
) -> int:
    """Run Metropolis sweeps over the block's units until ``max_work`` is spent, and return the work done.

    Each unit tries a chain exchange with ``chain_probability``, then swaps with its neighbors and ``n_random`` other
    units. ``schedule`` (3,) holds the temperature, the cost and the lowest cost, whose labels are kept in
    ``block.best_labels``. The temperature adapts so that the fraction ``uphill_rate`` of the units moves uphill per
    sweep. With ``uphill_rate=0`` this is a descent, which ends after a sweep without a move. Cost changes below
    ``tolerance`` count as 0.
    """
    labels = block.labels
    group_sums = block.group_sums
    scales = block.cost_scales
    diagonal = block.diagonal
    neighbors = block.neighbors
    gram, unit_sizes, (n_units, n_neighbors) = block.gram, block.unit_sizes, neighbors.shape
    chain, work = block.chain, 0
    while work < max_work:
        n_moves = n_uphill = 0
        for i in range(n_units):
            threshold = tolerance - schedule[0] * math.log(1 - draw_uniform(rng_state)) if uphill_rate else -tolerance
            a, delta, step = labels[i], math.inf, 0
            chain[0], random_start = i, draw_integer(rng_state, n_units)
            if chain_probability and draw_uniform(rng_state) < chain_probability:
                chain[1] = -1
                b = (a + 1 + draw_integer(rng_state, len(scales) - 1)) % len(scales)
                delta, exchange_work = _try_exchange(block, state, chain, b, threshold, rng_state)
                work += exchange_work
            while step < n_neighbors + n_random and delta == math.inf:
                j = -1
                while j < 0 and step < n_neighbors + n_random:
                    j = neighbors[i, step] if step < n_neighbors else random_start + step - n_neighbors
                    j -= n_units * (j >= n_units)
                    step += 1
                    # Unsigned indices avoid numba's check for negative indices.
                    u, v, x, y = np.uint64(i), np.uint64(j), np.uint64(a), np.uint64(labels[np.uint64(j)])
                    pair_term = diagonal[u] + diagonal[v] - 2 * gram[u, v]
                    swap_delta = scales[x] * (pair_term + 2 * (group_sums[x, v] - group_sums[x, u]))
                    swap_delta += scales[y] * (pair_term + 2 * (group_sums[y, u] - group_sums[y, v]))
                    if not ((swap_delta < threshold) & (x != y) & (unit_sizes[u] == unit_sizes[v])):
                        j = -1
                if j >= 0:
                    chain[1] = j
                    delta, exchange_work = _try_exchange(block, state, chain, labels[j], threshold, rng_state)
                    work += exchange_work
            work += step + _WORK_PER_CHAIN_STEP // 3
            if delta < math.inf:
                schedule[1] += delta
                n_moves += 1
                n_uphill += delta > tolerance
                if schedule[1] < schedule[2] - tolerance:
                    schedule[2] = schedule[1]
                    for j in range(n_units):
                        block.best_labels[j] = labels[j]
        if not uphill_rate and not n_moves:
            break
        if uphill_rate:
            schedule[0] *= math.exp(
                _MAX_LOG_TEMPERATURE_STEP
                * max(1 - n_uphill / (uphill_rate * n_units), -1 - 1 / (uphill_rate * n_units))
            )
    return work
