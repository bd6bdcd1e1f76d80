"""Descent and simulated annealing on one block of units."""

import math

import numpy as np

from graphclust.anticluster.annealing_kernels import MAX_CHAIN_LENGTH, Block, move_unit, run_sweeps
from graphclust.anticluster.constraint_counts import SIZE_CONSTRAINT, ConstraintCounts
from graphclust.anticluster.membership import GroupMembership
from graphclust.anticluster.objectives import Objective
from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.runtime.jit import kernel

WORK_PER_CALL = 20_000_000  # bounds the duration of a kernel call, so that Ctrl-C is handled
_N_NEIGHBORS = 20  # near the optimum, only swaps of similar units are accepted
_N_RANDOM = 4  # random candidates keep every swap reachable
_CHAIN_PROBABILITY = 0.25  # a chain costs as much as all of a unit's swaps, and is accepted less often
_UPHILL_RATES = (0.1, 0.005)  # the fraction of units that move uphill per sweep, initially and finally
_MIN_UPHILL_MOVES, _MAX_UPHILL_RATE = (10, 0.6), 0.35  # per sweep, so that small blocks leave local optima
_MIN_COOLING_STEPS = 24  # fewer would change the temperature abruptly
_RELATIVE_TOLERANCE = 1e-13  # the rounding error of a cost change, relative to the largest term


class BlockAnnealer:
    """Moves sorted ``units`` among sorted ``groups``. Each move updates ``state``, but not the objective's sums."""

    def __init__(
        self,
        objective: Objective,
        state: ConstraintCounts,
        membership: GroupMembership,
        units: IntArray,
        groups: IntArray,
        rng_state: Array,
    ) -> None:
        self.objective, self.state, self.rng_state, constraints = objective, state, rng_state, objective.constraints
        gram, group_sums, group_costs = objective.build_tables(units, groups, membership, state.labels)
        self.initial_labels = np.searchsorted(groups, state.labels[units])
        group_sizes = state.counts[SIZE_CONSTRAINT, groups]
        cost_scales = 1 / group_sizes if objective.is_averaged else np.ones(len(groups))
        diagonal = gram.diagonal().copy()
        neighbors = _find_neighbors(
            gram,
            diagonal,
            constraints.unit_types[units],
            min(_N_NEIGHBORS, len(units) // 4) * objective.prefers_near_swaps,
        )
        self.block = Block(
            units=units,
            groups=groups,
            labels=self.initial_labels.copy(),
            best_labels=self.initial_labels.copy(),
            unit_sizes=constraints.unit_sizes[units],
            neighbors=neighbors,
            gram=gram,
            diagonal=diagonal,
            group_sums=group_sums,
            group_costs=group_costs,
            group_sizes=group_sizes,
            cost_scales=cost_scales,
            is_averaged=objective.is_averaged,
            chain=np.empty(MAX_CHAIN_LENGTH, np.int64),
        )
        self.n_random = min(len(units), _N_NEIGHBORS + _N_RANDOM) - neighbors.shape[1]
        self.tolerance = _RELATIVE_TOLERANCE * max(np.abs(group_sums).max(), np.abs(diagonal).max()) * cost_scales.max()

    @property
    def cost(self) -> float:
        return float((self.block.group_costs * self.block.cost_scales).sum())

    def descend(self, n_random: int | None = None) -> int:
        """Apply improving swaps with neighbors and ``n_random`` other units until none is found. Return the work."""
        return self._run_sweeps(np.zeros(3), 0.0, self.n_random if n_random is None else n_random, WORK_PER_CALL)

    def anneal(self, work: float) -> int:
        """Anneal for about ``work``, restore the best labels seen, and descend. Return the work done."""
        block, schedule, total_work = self.block, np.array([_estimate_initial_temperature(self.block), 0, 0]), 0
        block.best_labels[:] = block.labels
        n_steps = max(_MIN_COOLING_STEPS, math.ceil(work / WORK_PER_CALL))
        initial_rate, final_rate = np.clip(
            np.divide(_MIN_UPHILL_MOVES, len(block.units)), _UPHILL_RATES, _MAX_UPHILL_RATE
        )
        for uphill_rate in initial_rate * (final_rate / initial_rate) ** (np.arange(n_steps) / (n_steps - 1)):
            total_work += self._run_sweeps(schedule, uphill_rate, self.n_random, math.ceil(work / n_steps))
        self.set_labels(block.best_labels)
        return total_work + self.descend()

    def set_labels(self, labels: IntArray) -> None:
        """Move the units to ``labels`` (n_units,), which are indices into the block's groups."""
        for i in np.flatnonzero(self.block.labels != labels).tolist():
            move_unit(self.block, self.state, i, labels[i])

    def update_objective(self) -> None:
        """Apply the moves to the objective's per-group sums."""
        self.objective.update_sums(self.block, self.initial_labels)

    def _run_sweeps(self, schedule: FloatArray, uphill_rate: float, n_random: int, work: int) -> int:
        chain_probability = _CHAIN_PROBABILITY if self.objective.constraints.needs_chains else 0.0
        return run_sweeps(
            self.block,
            self.state,
            schedule,
            uphill_rate,
            n_random,
            chain_probability,
            self.tolerance,
            work,
            self.rng_state,
        )


@kernel
def _find_neighbors(gram: FloatArray, diagonal: FloatArray, unit_types: IntArray, n_neighbors: int) -> IntArray:
    """Return each unit's nearest other units (n_units, n_neighbors), those of its type first. O(n_units^2).

    Duplicates come last, since swapping them does not change the cost.
    """
    n_units, penalty = len(gram), 0.0
    for j in range(n_units):
        penalty = max(penalty, 8 * abs(diagonal[j]), 16 * abs(gram[0, j]))
    neighbors, nearest, distances = np.zeros((n_units, n_neighbors), np.int64), np.empty(n_neighbors), np.empty(n_units)
    for i in range(n_units if n_neighbors else 0):
        for j in range(n_units):
            distance = diagonal[i] + diagonal[j] - 2 * gram[i, j]
            distances[j] = (
                distance + penalty * (unit_types[i] != unit_types[j])
                if distance > penalty * _RELATIVE_TOLERANCE
                else 2 * penalty
            )
        nearest[:] = np.inf
        for j in range(n_units):
            if distances[j] < nearest[n_neighbors - 1]:
                index = n_neighbors - 1
                while index and nearest[index - 1] > distances[j]:
                    nearest[index], neighbors[i, index] = nearest[index - 1], neighbors[i, index - 1]
                    index -= 1
                nearest[index], neighbors[i, index] = distances[j], j
    return neighbors


def _estimate_initial_temperature(block: Block) -> float:
    """Return about the cost of a swap between nearest neighbors. The kernel adapts the temperature from there."""
    distances = block.diagonal[:64, None] + block.diagonal - 2 * block.gram[:64]
    nearest = np.where(distances != 0, np.abs(distances), np.inf).min(axis=1)
    return float(np.median(nearest[nearest < np.inf]) * block.cost_scales.mean() / 4) if nearest.min() < np.inf else 0.0
