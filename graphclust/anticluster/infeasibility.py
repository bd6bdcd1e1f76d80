"""Explain why the constraints are infeasible. Every reported conflict is proved."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import sparse

from graphclust.anticluster.constraint_counts import SIZE_CONSTRAINT
from graphclust.anticluster.constraints import UNASSIGNED, ConstraintSet, ConstraintSpec
from graphclust.core import validation

_N_CLIQUE_STARTS = 20  # an oversized clique almost always contains a unit of highest degree
_MAX_FILTERED_SETS = 40  # each cannot-link set tested costs one feasibility decision


def find_counting_conflict(constraints: ConstraintSet) -> str | None:
    """Return the message for a conflict that a counting argument proves, or None."""
    return _find_oversized_unit(constraints) or _find_overfull_group(constraints) or _find_oversized_clique(constraints)


def _format_remedy(constraints: ConstraintSet, constraint: int) -> str:
    if constraint >= constraints.n_proportional:
        return "Drop one of the two."
    if constraint == SIZE_CONSTRAINT:
        return "Pass other sizes, or allow some slack."
    return "Allow some slack, or leave that column in the data instead of categories, to balance it as far as possible."


def _get_option_name(constraints: ConstraintSet, constraint: int) -> str:
    return (
        "the group sizes"
        if constraint == SIZE_CONSTRAINT
        else "categories"
        if constraint < constraints.n_proportional
        else "cannot_link"
    )


def _find_oversized_unit(constraints: ConstraintSet) -> str | None:
    if constraints.spec.must_link is None:
        return None
    entries, upper = constraints.entries.tocoo(), constraints.largest_group_bounds[1]
    if not (is_exceeded := entries.data > upper[entries.col]).any():
        return None
    index = np.flatnonzero(is_exceeded)[np.argmax(entries.col[is_exceeded] >= constraints.n_proportional)]
    constraint = entries.col[index]
    return (
        f"must_link and {_get_option_name(constraints, constraint)} conflict: "
        f"{constraints.format_unit(entries.row[index])} must share a group, which would then have "
        f"{entries.data[index]} {constraints.format_constraint(constraint)}, "
        f"and may have at most {upper[constraint]}. {_format_remedy(constraints, constraint)}"
    )


def _find_overfull_group(constraints: ConstraintSet) -> str | None:
    if (constraints.fixed_labels == UNASSIGNED).all():
        return None
    indices, groups, counts = constraints.count_cells(constraints.fixed_labels)
    upper = constraints.compute_cell_bounds(indices, groups)[1]
    if not (is_exceeded := counts > upper).any():
        return None
    index = is_exceeded.argmax()
    constraint, linked = indices[index], "" if constraints.spec.must_link is None else ", with must_link,"
    return (
        f"assigned{linked} and {_get_option_name(constraints, constraint)} conflict: "
        f"{constraints.spec.format_group(groups[index])} already "
        f"has {counts[index]} {constraints.format_constraint(constraint)}, and may have at most {upper[index]}. "
        f"{_format_remedy(constraints, constraint)}"
    )


def _find_oversized_clique(constraints: ConstraintSet) -> str | None:
    """Report a cannot-link set, or a greedily found clique of them, with more than ``n_groups`` members."""
    if len(constraints.totals) == constraints.n_proportional:
        return None
    sets = constraints.members[:, constraints.n_proportional :]
    lengths = np.diff(sets.indptr)
    clique = sets[:, [lengths.argmax()]].indices
    by_unit = sets.tocsr()
    degree = by_unit @ (lengths - 1)
    for seed_unit in np.argsort(-degree, kind="stable")[:_N_CLIQUE_STARTS]:
        if len(clique) <= constraints.n_groups <= degree[seed_unit] and degree[seed_unit] >= lengths.max():
            clique = max(clique, _grow_clique(sets, by_unit, degree, seed_unit, constraints.n_groups + 1), key=len)
    if len(clique) <= constraints.n_groups:
        return None
    items = np.unique(constraints.unit_indices, return_index=True)[1][clique]
    linked = "" if constraints.spec.must_link is None else ", with must_link,"
    return (
        f"cannot_link{linked} keeps {len(items)} items apart from each other ({constraints.spec.format_items(items)}), "
        f"but n_groups={constraints.n_groups}. Use more groups, or drop one of these links."
    )


def _grow_clique(
    sets: sparse.csc_array, by_unit: sparse.csr_array, degree: np.ndarray, unit: int, target_size: int
) -> list:
    clique, candidates = [unit], None
    while len(clique) < target_size:
        linked = np.unique(sets[:, by_unit.indices[by_unit.indptr[unit] : by_unit.indptr[unit + 1]]].indices)
        candidates = linked if candidates is None else np.intersect1d(candidates, linked, assume_unique=True)
        candidates = candidates[candidates != unit]
        if len(clique) + len(candidates) < target_size:
            break
        clique.append(unit := candidates[degree[candidates].argmax()])
    return clique


def describe_joint_conflict(spec: ConstraintSpec, is_infeasible: Callable[[ConstraintSpec], bool]) -> str:
    """Return the message for an infeasible ``spec``, after a deletion filter drops irrelevant constraints."""

    def try_dropping(spec: ConstraintSpec, **dropped: object) -> ConstraintSpec:
        subset = replace(spec, **dropped)  # type: ignore[arg-type]
        return subset if is_infeasible(subset) else spec

    for category in spec.categories:
        spec = try_dropping(spec, categories=tuple(kept for kept in spec.categories if kept is not category))
    for name in ("assigned", "must_link", "cannot_link"):
        if getattr(spec, name) is not None:
            spec = try_dropping(spec, **{name: None})
    if (sets := spec.cannot_link) is not None and sets.shape[1] <= _MAX_FILTERED_SETS:
        for dropped in reversed(range(sets.shape[1])):
            spec = try_dropping(spec, cannot_link=sets[:, np.delete(np.arange(sets.shape[1]), dropped)])
            sets = sets if spec.cannot_link is None else spec.cannot_link
    return (
        f"No split into {_format_sizes(spec)} meets {' and '.join(_format_constraints(spec))}. "
        "Drop or relax one of these, change the number of groups, or allow some slack in the sizes and categories."
    )


def _format_sizes(spec: ConstraintSpec) -> str:
    n_groups, n_items = len(spec.size_ratios), len(spec.keys)
    if spec.size_ratios.sum() == n_items:
        return f"groups of {validation.format_values(spec.size_ratios.tolist(), 8)} items"
    size, remainder = divmod(n_items, n_groups)
    return f"{n_groups} groups of {size}{f' or {size + 1}' if remainder else ''} items"


def _format_constraints(spec: ConstraintSpec) -> list[str]:
    names = [f"an even spread of {category.name!r} (categories)" for category in spec.categories]
    for name in ("must_link", "cannot_link"):
        if (sets := getattr(spec, name)) is not None:
            names.append(f"{name} (among {spec.format_items(np.unique(sets.indices))})")
    return names if spec.assigned is None else [*names, "assigned"]
