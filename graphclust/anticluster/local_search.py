"""Local search: all units in one block if their Gram matrix fits, otherwise many small blocks in parallel."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from graphclust.anticluster.annealing import WORK_PER_CALL, BlockAnnealer
from graphclust.anticluster.annealing_kernels import MAX_SINGLE_BLOCK_UNITS, UNITS_PER_BLOCK
from graphclust.anticluster.constraint_counts import SIZE_CONSTRAINT, ConstraintCounts
from graphclust.anticluster.constraints import UNASSIGNED, ConstraintSet
from graphclust.anticluster.initialization import create_rng_state, try_repaired_labels
from graphclust.anticluster.membership import GroupMembership
from graphclust.anticluster.objectives import Objective
from graphclust.core.typing import IntArray
from graphclust.runtime import progress
from graphclust.runtime.parallel import run_tasks

_WORK_GROWTH = 4  # the factor between consecutive annealing runs, so that the last run dominates
_MAX_RUN_WORK_PER_UNIT = 100_000  # doubling it gains under 1% of a random partition's gap
_MAX_WORK, _MAX_WORK_PER_UNIT = 720_000_000, 7_200  # over all blocks, if they keep gaining
_INITIAL_ANNEALING_WORK = 2_500_000  # per block: about three times the cost of its tables
_MIN_GROUPS_PER_BLOCK = 6  # with fewer, too many candidate pairs are in the same group
_GROUP_OVERHEAD = 2_000  # the interpreter's work per group of a block; the block itself costs as much as 80 groups
_NEARBY_FRACTION = 0.75  # of the blocks, sampled from one range of the order; the rest make coarse corrections
_RESTART_UNITS, _MAX_RESTARTS = 144, 12  # below this many units, several short runs beat one long run
_STAGE = "Balancing the groups"


def improve_labels(objective: Objective, labels: IntArray, budget: float, rng: np.random.Generator) -> IntArray:
    """Return feasible unit labels with a lower cost, searching until the gain no longer justifies the work."""
    constraints, is_free = objective.constraints, objective.constraints.fixed_labels == UNASSIGNED
    if constraints.n_groups == 1 or not is_free.any():
        return labels
    labels, is_converged = objective.initialize_labels(labels, budget, rng)
    if is_converged:
        return labels
    state = constraints.create_counts(labels)
    objective.initialize_sums(state.labels)
    order = _order_by_exchangeability(
        constraints, np.arange(len(labels)) if objective.order is None else objective.order
    )
    search = _LocalSearch(objective, state, GroupMembership(state.labels, constraints.n_groups, is_free, order))
    if max(is_free.sum(), constraints.n_groups) <= MAX_SINGLE_BLOCK_UNITS:
        search.search_single_block(np.flatnonzero(is_free), budget, rng)
    else:
        search.search_blocks(budget, rng)
    return state.labels


def _order_by_exchangeability(constraints: ConstraintSet, order: IntArray) -> IntArray:
    """Group ``order`` by unit type, or by cannot-link set if most units are in a large one."""
    last_constraints = constraints.entries.indices[constraints.entries.indptr[1:] - 1]
    is_tight = (last_constraints >= constraints.n_proportional) & (
        2 * np.diff(constraints.members.indptr)[last_constraints] > constraints.n_groups
    )
    key = last_constraints if is_tight.mean() > 0.5 else constraints.unit_types
    return order[np.argsort(key[order], kind="stable")]


@dataclass(frozen=True)
class _LocalSearch:
    objective: Objective
    state: ConstraintCounts
    membership: GroupMembership

    def search_single_block(self, free: IntArray, budget: float, rng: np.random.Generator) -> None:
        """Anneal in runs of increasing length until the gain is too small. Small inputs get several restarts."""
        objective, constraints, n_free = self.objective, self.objective.constraints, len(free)
        annealer = BlockAnnealer(
            objective, self.state, self.membership, free, np.arange(constraints.n_groups), create_rng_state(rng)
        )
        annealer.descend()
        best_labels, best_cost = annealer.block.labels.copy(), annealer.cost
        n_starts = max(1, round(budget * min(_RESTART_UNITS / n_free, _MAX_RESTARTS))) if n_free < _RESTART_UNITS else 1
        work = budget * _MAX_RUN_WORK_PER_UNIT * n_free * objective.first_run_fraction
        max_run_work = budget * _MAX_RUN_WORK_PER_UNIT * n_free / n_starts
        should_anneal = n_free <= UNITS_PER_BLOCK or budget * abs(best_cost) > objective.compute_min_gain(best_cost)
        for start in range(n_starts if should_anneal else 0):
            # Constraints can disconnect the feasible set, so each restart has new labels.
            if (
                start
                and best_cost > objective.min_cost
                and (restart_labels := try_repaired_labels(constraints, 0.1, rng)) is not None
            ):
                annealer.set_labels(restart_labels[free])
                annealer.descend()
            while best_cost > objective.min_cost:
                progress.report_progress(_STAGE)
                annealer.anneal(min(work, max_run_work))
                if (gain := best_cost - annealer.cost) > 0:
                    best_labels, best_cost = annealer.block.labels.copy(), annealer.cost
                if work >= max_run_work or budget * gain <= objective.compute_min_gain(best_cost):
                    break
                work *= _WORK_GROWTH
        annealer.set_labels(best_labels)
        annealer.descend(n_free)
        annealer.update_objective()

    def search_blocks(self, budget: float, rng: np.random.Generator) -> None:
        """Descend, then anneal, each until doubling the work gains too little."""
        objective, free_counts = self.objective, np.array([len(units) for units in self.membership.free])
        groups, n_free = np.flatnonzero(free_counts), int(free_counts.sum())
        n_blocks = max(1, len(groups) // max(_MIN_GROUPS_PER_BLOCK, UNITS_PER_BLOCK * len(groups) // n_free))
        max_work, cost = budget * (_MAX_WORK + _MAX_WORK_PER_UNIT * n_free), self._compute_cost()
        total_work = annealing_work = n_rounds = next_check = 0
        while total_work < max_work and len(groups) > 1 and self._compute_cost() > objective.min_cost:
            tasks = list(zip(np.array_split(rng.permutation(groups), n_blocks), rng.spawn(n_blocks), strict=True))
            total_work = total_work + sum(run_tasks(partial(self._improve_block, annealing_work), tasks))
            n_rounds = n_rounds + 1
            if total_work >= next_check and n_rounds * n_blocks * UNITS_PER_BLOCK >= n_free:
                gain, cost, next_check = cost - self._compute_cost(), self._compute_cost(), 2 * total_work
                min_gain = objective.compute_min_gain(cost) / budget
                if abs(cost) <= min_gain or (annealing_work and gain <= min_gain):
                    break
                if annealing_work or gain <= min_gain:
                    annealing_work = min(2 * annealing_work or _INITIAL_ANNEALING_WORK, WORK_PER_CALL)
            progress.report_progress(_STAGE)

    def _compute_cost(self) -> float:
        return float(
            (
                self.objective.group_costs / (self.state.counts[SIZE_CONSTRAINT] if self.objective.is_averaged else 1)
            ).sum()
        )

    def _improve_block(self, annealing_work: int, task: tuple[IntArray, np.random.Generator]) -> int:
        """Optimize a sample of the units of some groups, and return the work done.

        The blocks of one round have disjoint groups and read no other group, so the thread count changes no result.
        """
        groups, rng = np.sort(task[0]), task[1]
        nearby = (
            self.objective.order is not None or self.objective.constraints.needs_chains
        ) and rng.random() < _NEARBY_FRACTION
        units, slots = self.membership.sample_units(groups, UNITS_PER_BLOCK, rng, nearby=nearby)
        if not len(units):
            return _GROUP_OVERHEAD
        annealer = BlockAnnealer(self.objective, self.state, self.membership, units, groups, create_rng_state(rng))
        work = (
            annealer.descend()
            + (annealer.anneal(annealing_work) if annealing_work else 0)
            + annealer.descend(len(units) // 4)
        )
        annealer.update_objective()
        self.membership.replace_units(groups, slots, units, annealer.block.labels)
        return (
            work
            + _GROUP_OVERHEAD * (80 + len(groups))
            + 3 * len(units) ** 2
            + self.objective.estimate_table_work(annealer.block)
        )
