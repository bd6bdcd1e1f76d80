"""The objectives, each expressed as the quadratic cost that ``annealing_kernels`` minimizes."""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse
lazy from scipy.sparse.csgraph import reverse_cuthill_mckee

from graphclust.anticluster.annealing_kernels import MAX_SINGLE_BLOCK_UNITS, UNITS_PER_BLOCK, Block
from graphclust.anticluster.assignment import (
    ExchangeOrder,
    assign_greedily,
    balance_group_sums,
    build_exchange_order,
    interleave_labels,
    sum_by_group,
    sum_centered_rows,
)
from graphclust.anticluster.constraints import ConstraintSet, build_sets_from_codes
from graphclust.anticluster.initialization import create_rng_state
from graphclust.anticluster.membership import GroupMembership
from graphclust.anticluster.pairwise import (
    compute_inner_products,
    estimate_pair_work,
    sum_segment_distances,
    sum_within_groups,
)
from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.neighbors.distances import MetricSpace
from graphclust.neighbors.kd_tree import compute_tree_order
from graphclust.runtime import progress
from graphclust.runtime.jit import kernel

Tables = tuple[FloatArray, FloatArray, FloatArray]

_MAX_GREEDY_GROUPS = 16  # with more, few edges are within a random group, and swaps suffice
# The next five are fractions of the gap between a random partition and the bound.
_MIN_DISTANCE_GAIN = 0.005  # a smaller gain does not justify multiplying the work
_MIN_MOMENT_GAIN = 0.02  # shifts a mean by a seventh of its random deviation at most
_MAX_STRATIFIED_COST = 0.15  # beyond it, as in many dimensions, a greedy pass gains more than several random ones
_SKIP_SEARCH_COST = 0.0025  # with means 20 times closer than random in every column, the swap search is skipped
_CONVERGED_COST = 1e-5  # with means 300 times closer, the assignments stop too
_MIN_RELATIVE_GAIN = 0.2  # a gain of this fraction of the remaining cost continues a cheap search
_N_ORDER_COLUMNS = 16  # of the highest variance: a k-d tree has too few levels to split on many more
_MAX_PASSES = 32  # by then, the assignments have tried most pairs of similar units


class Objective(ABC):
    """A cost over unit labels, with incrementally updated per-group sums."""

    is_averaged = True  # each group's cost is divided by its size
    prefers_near_swaps = True  # swaps of similar units change the cost least
    order: IntArray | None = None  # (n_units,) a locality order, if good groups are evenly spaced along it
    first_run_fraction = 1 / 64  # of the longest annealing run: enough to predict the gain of a longer one
    min_cost = -math.inf  # at or below this cost, the labels are optimal

    def __init__(self, constraints: ConstraintSet) -> None:
        self.constraints = constraints
        self.group_costs: FloatArray = np.zeros(constraints.n_groups)

    @abstractmethod
    def initialize_labels(self, labels: IntArray, budget: float, rng: np.random.Generator) -> tuple[IntArray, bool]:
        """Return better labels with the same constraint counts, and whether the swap search can be skipped."""

    @abstractmethod
    def compute_min_gain(self, cost: float) -> float:
        """Return the smallest decrease of ``cost`` that justifies multiplying the work."""

    @abstractmethod
    def initialize_sums(self, labels: IntArray) -> None:
        """Compute the per-group sums for ``labels`` (n_units,)."""

    @abstractmethod
    def build_tables(self, units: IntArray, groups: IntArray, membership: GroupMembership, labels: IntArray) -> Tables:
        """Return ``gram``, ``group_sums`` and ``group_costs`` of a ``Block``."""

    @abstractmethod
    def estimate_table_work(self, block: Block) -> int:
        """Return the work of ``build_tables`` for ``block``."""

    def update_sums(self, block: Block, previous_labels: IntArray) -> None:
        """Update the sums of the block's groups, whose labels were ``previous_labels``."""
        self.group_costs[block.groups] = block.group_costs


class MomentObjective(Objective):
    """The between-group sum of squares of centered columns: the sum over groups of |group sum|^2 / size."""

    def __init__(self, constraints: ConstraintSet, columns: FloatArray, center: FloatArray) -> None:
        super().__init__(constraints)
        n_units = len(constraints.unit_sizes)
        self.columns, self.center = columns, center  # a unit's coordinates are its row less the center
        if n_units < len(columns):
            self.columns = sum_centered_rows(columns, center, constraints.unit_indices, n_units)
            self.center = np.zeros_like(center)
        variances = np.einsum("ij,ij->j", columns, columns) / len(columns) - center**2
        self.random_column_costs = (constraints.n_groups - 1) * variances  # expected for a random partition
        self.random_cost = float(self.random_column_costs.sum())
        self.min_cost = 1e-20 * self.random_cost

    def initialize_labels(self, labels: IntArray, budget: float, rng: np.random.Generator) -> tuple[IntArray, bool]:
        """Run linear assignments until they converge or doubling them gains too little, except on small inputs."""
        constraints = self.constraints
        if len(labels) <= UNITS_PER_BLOCK:
            return labels, False
        exchange_order = build_exchange_order(constraints, self._compute_locality_order())
        rng_state, scales = create_rng_state(rng), 1 / np.bincount(labels, constraints.unit_sizes)
        labels, sums = self._construct_labels(exchange_order, labels, scales, rng_state)
        previous_cost, passes_per_step = math.inf, min(budget, 1)
        target_costs = _CONVERGED_COST / budget * self.random_column_costs
        skip_costs = _SKIP_SEARCH_COST / budget * self.random_column_costs
        # On large inputs, block search adds nothing, unless constraints or small groups limit the assignments.
        # On smaller ones it takes ten times as long as they do, which a low budget does not allow.
        size_ratios = constraints.spec.size_ratios
        is_sufficient = (
            len(labels) > min(budget, 1) * MAX_SINGLE_BLOCK_UNITS
            and not constraints.needs_chains
            and size_ratios.max() <= 2 * size_ratios.min()
        )
        for n_steps in range(1, math.ceil(budget * _MAX_PASSES / passes_per_step) + 1):
            progress.report_progress("Balancing the group means")
            balance_group_sums(exchange_order, self.columns, scales, sums, labels, passes_per_step, rng_state)
            if ((between := scales @ np.square(sums)) <= target_costs).all():
                return labels, True
            if n_steps.bit_count() == 1:  # the work has doubled
                cost = float(between.sum())
                min_gain = min(_MIN_RELATIVE_GAIN * cost, self.compute_min_gain(cost))
                # With only some columns above the limit, further passes are cheaper than the swap search.
                is_nearly_skipped = cost <= skip_costs.sum() and (between > skip_costs).any()
                if budget * (previous_cost - cost) <= min_gain and (is_sufficient or not is_nearly_skipped):
                    break
                previous_cost = cost
        return labels, bool(is_sufficient or (between <= skip_costs).all())

    def _compute_locality_order(self) -> IntArray:
        columns = self.columns
        if columns.shape[1] > 2 * _N_ORDER_COLUMNS:
            columns = columns.take(np.sort(np.argsort(-self.random_column_costs, kind="stable")[:_N_ORDER_COLUMNS]), 1)
        return compute_tree_order(columns)

    def _construct_labels(
        self, exchange_order: ExchangeOrder, labels: IntArray, scales: FloatArray, rng_state: Array
    ) -> tuple[IntArray, FloatArray]:
        """Return labels that are stratified along ``exchange_order`` or else assigned greedily, and their sums."""
        n_groups = self.constraints.n_groups
        labels = interleave_labels(exchange_order, labels, n_groups, rng_state)  # saves about one pass
        sums = sum_centered_rows(self.columns, self.center, labels, n_groups)
        if (scales @ np.square(sums)).sum() <= _MAX_STRATIFIED_COST * self.random_cost:
            return labels, sums
        norms = np.einsum("ij,ij->i", self.columns, self.columns) - 2 * (self.columns @ self.center)
        norm_order = build_exchange_order(self.constraints, np.argsort(-norms, kind="stable"))
        labels = interleave_labels(norm_order, labels, n_groups, rng_state)
        return labels, assign_greedily(norm_order, self.columns, self.center, scales, labels, rng_state)

    def compute_min_gain(self, cost: float) -> float:
        return _MIN_MOMENT_GAIN * self.random_cost

    def initialize_sums(self, labels: IntArray) -> None:
        self.sums = sum_centered_rows(self.columns, self.center, labels, self.constraints.n_groups)
        self.group_costs = (self.sums**2).sum(axis=1)

    def build_tables(self, units: IntArray, groups: IntArray, membership: GroupMembership, labels: IntArray) -> Tables:
        rows = self.columns[units]
        rows -= self.center
        return (
            compute_inner_products(rows, rows),
            compute_inner_products(self.sums[groups], rows),
            self.group_costs[groups],
        )

    def estimate_table_work(self, block: Block) -> int:
        return block.gram.size * self.columns.shape[1] // 64

    def update_sums(self, block: Block, previous_labels: IntArray) -> None:
        is_moved = block.labels != previous_labels
        rows, n_groups = self.columns[block.units[is_moved]], len(block.groups)
        rows -= self.center
        self.sums[block.groups] += sum_by_group(rows, block.labels[is_moved], n_groups) - sum_by_group(
            rows, previous_labels[is_moved], n_groups
        )
        self.group_costs[block.groups] = (self.sums[block.groups] ** 2).sum(axis=1)


class DistanceObjective(Objective):
    """The negative sum of the distances within each group, divided by its size."""

    order: IntArray
    first_run_fraction = 1.0  # only slow cooling gains, so a short run predicts nothing

    def __init__(self, constraints: ConstraintSet, space: MetricSpace, order: IntArray) -> None:
        super().__init__(constraints)
        self.space = space
        self.items = build_sets_from_codes(constraints.unit_indices, len(constraints.unit_sizes))
        self.order = constraints.unit_indices[
            order[np.sort(np.unique(constraints.unit_indices[order], return_index=True)[1])]
        ]

    def initialize_labels(self, labels: IntArray, budget: float, rng: np.random.Generator) -> tuple[IntArray, bool]:
        exchange_order = build_exchange_order(self.constraints, self.order)
        return interleave_labels(exchange_order, labels, self.constraints.n_groups, create_rng_state(rng)), False

    def compute_min_gain(self, cost: float) -> float:
        """The cost is about n_items - n_groups mean distances, and a random partition loses n_groups - 1."""
        return (
            _MIN_DISTANCE_GAIN
            * -cost
            * (self.constraints.n_groups - 1)
            / max(len(self.constraints.unit_indices) - self.constraints.n_groups, 1)
        )

    def initialize_sums(self, labels: IntArray) -> None:
        self.group_costs = -2 * sum_within_groups(
            self.space, labels[self.constraints.unit_indices], self.constraints.n_groups
        )

    def build_tables(self, units: IntArray, groups: IntArray, membership: GroupMembership, labels: IntArray) -> Tables:
        movable = self._expand_units(units, np.arange(len(units) + 1))
        members = [membership.get_members(group) for group in groups]
        all_members = self._expand_units(np.concatenate(members), np.cumsum([0, *map(len, members)]))
        gram = sum_segment_distances(self.space, movable, movable)
        field = sum_segment_distances(self.space, movable, all_members)
        return np.negative(gram, out=gram), np.ascontiguousarray(-field.T), self.group_costs[groups]

    def estimate_table_work(self, block: Block) -> int:
        return int(
            block.unit_sizes.sum()
            * (block.unit_sizes.sum() + block.group_sizes.sum())
            * estimate_pair_work(self.space)
            / 2
        )

    def _expand_units(self, units: IntArray, indptr: IntArray) -> tuple[IntArray, IntArray]:
        """Convert segments of units to segments of their items."""
        if len(self.constraints.unit_sizes) == len(self.constraints.unit_indices):
            return units, indptr
        chosen = self.items[:, units]
        return chosen.indices, chosen.indptr[indptr]


class NeighborObjective(Objective):
    """The weight of the edges within groups."""

    is_averaged = prefers_near_swaps = False
    first_run_fraction = 1 / 4  # with many ties, short runs rarely gain

    def __init__(self, constraints: ConstraintSet, source: IntArray, target: IntArray, weight: FloatArray) -> None:
        super().__init__(constraints)
        first = constraints.unit_indices[source]
        second = constraints.unit_indices[target]
        n_units = len(constraints.unit_sizes)
        is_between = first != second
        upper = sparse.csr_array(
            (weight[is_between], (first[is_between], second[is_between])), shape=(n_units, n_units)
        )
        self.edges = sparse.csr_array(upper + upper.T)
        self.min_cost = 1e-12 * float(weight.sum())

    def initialize_labels(self, labels: IntArray, budget: float, rng: np.random.Generator) -> tuple[IntArray, bool]:
        unit_types, n_groups, edges = self.constraints.unit_types, self.constraints.n_groups, self.edges
        if n_groups > _MAX_GREEDY_GROUPS:
            return labels, False
        capacity = (
            np.bincount(unit_types * n_groups + labels, minlength=(unit_types.max() + 1) * n_groups).reshape(
                -1, n_groups
            )
            * 1.0
        )
        order = reverse_cuthill_mckee(edges, symmetric_mode=True)[::-1]
        indptr, indices, order = (np.array(part, np.int64) for part in (edges.indptr, edges.indices, order))
        return _color_greedily(
            indptr, indices, order, unit_types, edges.data, capacity, rng.random(len(labels) + n_groups)
        ), False

    def compute_min_gain(self, cost: float) -> float:
        """A fraction of the remaining cost, since the target is 0."""
        return _MIN_RELATIVE_GAIN / 2 * cost

    def initialize_sums(self, labels: IntArray) -> None:
        edges = self.edges.tocoo()
        is_internal = labels[edges.row] == labels[edges.col]
        self.group_costs = np.bincount(
            labels[edges.row[is_internal]], edges.data[is_internal], self.constraints.n_groups
        ).astype(float)

    def build_tables(self, units: IntArray, groups: IntArray, membership: GroupMembership, labels: IntArray) -> Tables:
        edges = self.edges[units].tocoo()

        def sum_weights(targets: IntArray, ends: IntArray) -> FloatArray:
            index = np.searchsorted(targets, ends).clip(max=len(targets) - 1)
            is_known = targets[index] == ends
            sums = np.bincount(
                index[is_known] * len(units) + edges.row[is_known], edges.data[is_known], len(targets) * len(units)
            )
            return sums.reshape(len(targets), -1).astype(float, copy=False)

        return sum_weights(units, edges.col), sum_weights(groups, labels[edges.col]), self.group_costs[groups]

    def estimate_table_work(self, block: Block) -> int:
        return 30 * int((self.edges.indptr[block.units + 1] - self.edges.indptr[block.units]).sum())


@kernel
def _color_greedily(
    indptr: IntArray,
    indices: IntArray,
    order: IntArray,
    unit_types: IntArray,
    weight: FloatArray,
    capacity: FloatArray,
    tie_breakers: FloatArray,
) -> IntArray:
    """Assign each unit in ``order`` to the group with the least neighbor weight and ``capacity`` for its type.

    In breadth-first order this 2-colors a bipartite graph, which swaps do not. O(n_edges + n_units * n_groups).
    """
    n_groups = capacity.shape[1]
    labels, neighbor_weights = np.full(len(order), -1), np.zeros(n_groups)
    for unit in order:
        for entry in range(indptr[unit], indptr[unit + 1]):
            if labels[indices[entry]] >= 0:
                neighbor_weights[labels[indices[entry]]] += weight[entry]
        best = (np.inf, 0.0)
        for group in range(n_groups):
            rank = (neighbor_weights[group], -capacity[unit_types[unit], group] - tie_breakers[unit + group])
            if capacity[unit_types[unit], group] and rank < best:
                best, labels[unit] = rank, group
            neighbor_weights[group] = 0
        capacity[unit_types[unit], labels[unit]] -= 1
    return labels
