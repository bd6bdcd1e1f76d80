"""The constraints as the user specifies them, and the same as bounds on per-group counts of units."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from graphclust.anticluster.constraint_counts import CANNOT_LINK_TOTAL, SIZE_CONSTRAINT, ConstraintCounts
from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import IntArray
from graphclust.graph.components import label_components
from graphclust.graph.grouping import group_by_label
from graphclust.graph.keys import Keys
from graphclust.runtime import memory

UNASSIGNED = -1
_MAX_ON_DEMAND_UNITS = 4  # a constraint with at most this many units is faster to count than to look up
_MAX_CELLS_PER_UNIT = 8  # bounds the size of a row of counts, relative to the constraint's units


@dataclass(frozen=True, eq=False)
class Category:
    """A categorical column whose values are to be distributed proportionally over the groups."""

    name: str
    codes: IntArray  # (n_items,) indices into ``values``
    values: list[str]


@dataclass(frozen=True, eq=False)
class ConstraintSpec:
    """The user's constraints. Sets of items are the columns of a 0/1 matrix (n_items, n_sets)."""

    keys: Keys
    size_ratios: IntArray  # (n_groups,) the sizes, or all ones for equal groups
    slack: int = 0
    categories: tuple[Category, ...] = ()
    must_link: sparse.csc_array | None = None
    cannot_link: sparse.csc_array | None = None
    assigned: IntArray | None = None  # (n_items,) a group or UNASSIGNED
    group_names: list[str] = field(default_factory=list)

    def format_items(self, items: IntArray) -> str:
        """Format the keys of ``items`` for an error message."""
        return validation.format_values([self.keys.as_list[item] for item in items], 8)

    def format_group(self, group: int) -> str:
        return f"group {self.group_names[group]!r}" if self.group_names else f"group {group}"


def build_sets_from_codes(codes: IntArray, n_sets: int) -> sparse.csc_array:
    """Return the 0/1 matrix (n_items, n_sets) with one set per code. Items with a negative code are in no set."""
    items, indptr = group_by_label(codes, n_sets)
    return sparse.csc_array((np.ones(len(items), np.int32), items, indptr), shape=(len(codes), n_sets))


def build_sets_from_pairs(pairs: IntArray, n_items: int) -> sparse.csc_array:
    """Return the 0/1 matrix (n_items, n_pairs) with one set per pair of distinct items."""
    return sparse.csc_array(
        (np.ones(pairs.size, np.int32), pairs.ravel(), 2 * np.arange(len(pairs) + 1)), (n_items, len(pairs))
    )


class ConstraintSet:
    """A specification as count constraints on units: the sizes, each category value, then each cannot-link set.

    The first ``n_proportional`` constraints require each group's proportional share of their ``totals``.
    """

    def __init__(self, spec: ConstraintSpec) -> None:
        self.spec, n_items = spec, len(spec.keys)
        self.n_groups = len(spec.size_ratios)
        self.unit_indices = _label_units(n_items, spec.must_link)
        self.unit_sizes = np.bincount(self.unit_indices)
        counts = [np.bincount(category.codes, minlength=len(category.values)) for category in spec.categories]
        self.n_proportional = 1 + sum(map(len, counts))
        n_cannot_link = 0 if spec.cannot_link is None else spec.cannot_link.shape[1]
        self.totals = np.concatenate([[n_items], *counts, np.full(n_cannot_link, CANNOT_LINK_TOTAL)])
        self.fixed_labels = self._compute_fixed_labels()

    @property
    def has_only_sizes(self) -> bool:
        """Whether nothing but the group sizes is constrained, so that all items are exchangeable."""
        return len(self.totals) == 1 and self.spec.must_link is None and self.spec.assigned is None

    @cached_property
    def items(self) -> sparse.csc_array:
        """The 0/1 matrix (n_items, n_constraints) of the items that each constraint counts."""
        sets = [build_sets_from_codes(np.zeros(len(self.unit_indices), np.int32), 1)]
        sets += [build_sets_from_codes(category.codes, len(category.values)) for category in self.spec.categories]
        sets += [] if self.spec.cannot_link is None else [self.spec.cannot_link]
        return sparse.hstack(sets, format="csc") if sets[1:] else sets[0]

    @cached_property
    def members(self) -> sparse.csc_array:
        """The number of each unit's items in each constraint (n_units, n_constraints)."""
        if self.spec.must_link is None:
            return self.items
        unit_sets = build_sets_from_codes(self.unit_indices, len(self.unit_sizes))
        return sparse.csc_array(unit_sets.T @ self.items).sorted_indices()

    @cached_property
    def entries(self) -> sparse.csr_array:
        """``members`` by rows."""
        return self.members.tocsr()

    @cached_property
    def size_bounds(self) -> tuple[IntArray, IntArray]:
        """The lower and upper bounds (1, n_groups) of the group sizes."""
        return self.compute_bounds(np.array([SIZE_CONSTRAINT]))

    def compute_bounds(self, indices: IntArray, size_ratios: IntArray | None = None) -> tuple[IntArray, IntArray]:
        """Return the lower and upper bounds (len(indices), n_groups): each group's share, rounded down and up."""
        spec, totals = self.spec, self.totals[indices, None]
        quotient, remainder = np.divmod(
            totals * (spec.size_ratios if size_ratios is None else size_ratios), spec.size_ratios.sum()
        )
        lower = np.maximum(quotient - spec.slack, indices[:, None] == SIZE_CONSTRAINT)
        return lower, np.where(totals == CANNOT_LINK_TOTAL, 1, quotient + (remainder > 0) + spec.slack)

    @cached_property
    def largest_group_bounds(self) -> tuple[IntArray, IntArray]:
        """The lower and upper bounds (n_constraints,) in the largest group."""
        lower, upper = self.compute_bounds(np.arange(len(self.totals)), self.spec.size_ratios.max(keepdims=True))
        return lower[:, 0], upper[:, 0]

    @cached_property
    def unit_types(self) -> IntArray:
        """The type (n_units,) of each unit: equal for equal constraint entries and equal preassignment."""
        if self.has_only_sizes:
            return np.zeros(len(self.unit_sizes), np.int64)
        random_keys = np.random.default_rng(0).integers(
            2**64, size=len(self.totals) + self.n_groups + 1, dtype=np.uint64
        )
        entry_keys = random_keys[self.entries.indices] * self.entries.data.astype(np.uint64)
        signature = (
            np.add.reduceat(entry_keys, self.entries.indptr[:-1])
            + random_keys[len(self.totals) + 1 + self.fixed_labels]
        )
        return np.unique(signature, return_inverse=True)[1]

    @cached_property
    def needs_chains(self) -> bool:
        """Whether some feasible partitions are unreachable by swaps of two units."""
        has_fixed_remainder = (
            len(self.unit_indices) % self.spec.size_ratios.sum() and (self.fixed_labels != UNASSIGNED).any()
        )
        return bool(has_fixed_remainder or self.spec.slack or len(self.totals) > 1 or self.unit_sizes.max() > 1)

    def count_cells(self, labels: IntArray) -> tuple[IntArray, IntArray, IntArray]:
        """Return the constraint, group and count (n_cells,) of each nonzero count. Labels may be ``UNASSIGNED``."""
        group = labels[self.unit_indices[self.items.indices]]
        cells = np.repeat(np.arange(len(self.totals)) * self.n_groups, np.diff(self.items.indptr)) + group
        cells, counts = np.unique(cells[group != UNASSIGNED], return_counts=True)
        return *np.divmod(cells, self.n_groups), counts

    def compute_cell_bounds(self, indices: IntArray, groups: IntArray) -> tuple[IntArray, IntArray]:
        """Return the lower and upper bounds (n_cells,) of each constraint in ``indices`` in its entry of ``groups``."""
        lower, upper = self.compute_bounds(indices, self.spec.size_ratios[groups, None])
        return lower[:, 0], upper[:, 0]

    def create_counts(self, labels: IntArray) -> ConstraintCounts:
        """Return the incremental counts for a copy of ``labels`` (n_units,)."""
        lengths = np.diff(self.members.indptr)
        lower, upper = self.largest_group_bounds
        # A constraint without a row has one upper bound for all groups, which suffices if each share rounds up to 1.
        needs_row = (lower > 0) | (self.totals * self.spec.size_ratios.max() > self.spec.size_ratios.sum())
        stored = np.flatnonzero(
            needs_row | ((lengths > _MAX_ON_DEMAND_UNITS) & (lengths * _MAX_CELLS_PER_UNIT >= self.n_groups))
        )
        memory.require_memory(
            60 * len(stored) * self.n_groups, "Counting the categories", "Use fewer groups or coarser categories."
        )
        rows = np.full(len(lengths), -1)
        rows[stored] = np.arange(len(stored))
        csr_arrays = [
            part for matrix in (self.entries, self.members) for part in (matrix.indptr, matrix.indices, matrix.data)
        ]
        (constraint, group, count) = self.count_cells(labels)
        counts = np.zeros((len(stored) + 1, self.n_groups), np.int64)
        counts[rows[constraint], group] = count  # constraints without a row write to the extra last row
        fields = [*csr_arrays, rows, counts[:-1], *self.compute_bounds(stored), upper, labels]
        return ConstraintCounts(*(np.array(values, np.int64, order="C") for values in fields))

    def is_satisfied(self, labels: IntArray) -> bool:
        """Return whether ``labels`` (n_units,) satisfy all constraints, by counting from scratch."""
        sizes, (lower, upper) = np.bincount(labels, self.unit_sizes, self.n_groups), self.size_bounds
        if ((sizes < lower) | (sizes > upper)).any():
            return False
        if self.spec.assigned is not None and ((self.fixed_labels != UNASSIGNED) & (self.fixed_labels != labels)).any():
            return False
        if len(self.totals) == 1:
            return True
        constraint, group, count = self.count_cells(labels)
        lower, upper = self.compute_cell_bounds(constraint, group)
        required = self.compute_bounds(np.flatnonzero(self.largest_group_bounds[0]))[0]
        has_required_cells = np.count_nonzero(lower) == np.count_nonzero(required)
        return bool(has_required_cells and ((lower <= count) & (count <= upper)).all())

    def format_unit(self, unit: int) -> str:
        return self.spec.format_items(np.flatnonzero(self.unit_indices == unit))

    def get_items(self, constraint: int) -> IntArray:
        return self.items.indices[self.items.indptr[constraint] : self.items.indptr[constraint + 1]]

    def format_constraint(self, constraint: int) -> str:
        """Describe the items that a constraint counts, as a plural noun phrase."""
        if constraint >= self.n_proportional:
            return f"of the cannot_link items {self.spec.format_items(self.get_items(constraint))}"
        names = [
            f"items with {category.name} = {value}" for category in self.spec.categories for value in category.values
        ]
        return ["items", *names][constraint]

    def _compute_fixed_labels(self) -> IntArray:
        fixed_labels, assigned = np.full(len(self.unit_sizes), UNASSIGNED), self.spec.assigned
        if assigned is not None:
            np.maximum.at(fixed_labels, self.unit_indices, assigned)
            if (is_conflict := (assigned != UNASSIGNED) & (assigned != fixed_labels[self.unit_indices])).any():
                item = is_conflict.argmax()
                unit = self.unit_indices[item]
                groups = " and ".join(map(self.spec.format_group, (assigned[item], fixed_labels[unit])))
                raise InputError(
                    f"must_link and assigned conflict: {self.format_unit(unit)} must share a group, but are assigned "
                    f"to {groups}. Drop the link or an assignment."
                )
        return fixed_labels


def _label_units(n_items: int, must_link: sparse.csc_array | None) -> IntArray:
    if must_link is None:
        return np.arange(n_items)
    lengths = np.diff(must_link.indptr)
    first_items = must_link.indices[np.repeat(must_link.indptr[:-1], lengths)]
    return label_components(n_items, first_items.astype(np.int32), must_link.indices.astype(np.int32))
