"""Brute-force reference implementations of the anticlustering objectives and constraints."""

import math
from functools import cache
from itertools import combinations, product

import numpy as np
from scipy.spatial.distance import pdist


def compute_objective(objective, points, labels):
    groups = [points[labels == group] for group in np.unique(labels)]
    if objective == "kplus":
        columns = np.hstack([points, (points - points.mean(axis=0)) ** 2])
        return compute_objective("variance", columns / columns.std(axis=0), labels)
    if objective == "variance":
        return sum(((group - group.mean(axis=0)) ** 2).sum() for group in groups)
    if objective == "dispersion":
        return min(pdist(group).min(initial=np.inf) for group in groups)
    has_equal_sizes = len(set(map(len, groups))) == 1
    return sum(pdist(group).sum() / (1 if has_equal_sizes else len(group)) for group in groups)


@cache
def enumerate_labelings(n_items, n_groups):
    return np.array(list(product(range(n_groups), repeat=n_items)), np.int8)


def mask_feasible(
    partitions, n_groups, sizes=None, categories=None, must_link=(), cannot_link=(), assigned=None, slack=0
):
    """Return the mask of the rows of ``partitions`` that satisfy constraints given as for ``anticlusters``."""
    partitions = np.atleast_2d(partitions)
    n_items = partitions.shape[1]
    columns = [] if categories is None else np.asarray(categories).reshape(n_items, -1).T
    proportional_sets = [
        np.ones(n_items, bool),
        *(column == value for column in columns for value in np.unique(column)),
    ]
    is_feasible = np.ones(len(partitions), bool)
    for group in range(n_groups):
        is_member = partitions == group
        is_feasible &= is_member.any(axis=1)
        for members in proportional_sets:
            share = members.sum() / n_groups if sizes is None else members.sum() * sizes[group] / n_items
            count = is_member[:, members].sum(axis=1)
            is_feasible &= (math.floor(share) - slack <= count) & (count <= math.ceil(share) + slack)
    for links, is_same_group in ((must_link, True), (cannot_link, False)):
        for i, j in (pair for link in links for pair in combinations(link, 2)):
            is_feasible &= (partitions[:, i] == partitions[:, j]) == is_same_group
    for item, group in (assigned or {}).items():
        is_feasible &= partitions[:, item] == group
    return is_feasible


def compute_optimum(objective, points, partitions):
    """Return the objective's maximum over the rows of ``partitions``."""
    if objective == "kplus":
        columns = np.hstack([points, (points - points.mean(axis=0)) ** 2])
        return compute_optimum("variance", columns / columns.std(axis=0), partitions)
    first, second = np.triu_indices(len(points), 1)
    is_same_group = partitions[:, first] == partitions[:, second]
    if objective == "dispersion":
        return np.where(is_same_group, pdist(points), np.inf).min(axis=1).max()
    size = (partitions[:, :, None] == partitions[:, None, :]).sum(axis=2)
    if objective == "diversity" and size.min() == size.max():
        return (is_same_group @ pdist(points)).max()
    return ((is_same_group / size[:, first]) @ pdist(points) ** (2 if objective == "variance" else 1)).max()


def make_random_constraints(rng, n_items, n_groups):
    """Return a random combination of constraints, which may be infeasible."""

    def sample_pairs(max_pairs):
        return [tuple(rng.choice(n_items, 2, replace=False).tolist()) for _ in range(rng.integers(1, max_pairs + 1))]

    cuts = np.sort(rng.choice(np.arange(1, n_items), n_groups - 1, replace=False))
    options = {
        "sizes": np.diff([0, *cuts, n_items]).tolist(),
        "categories": rng.integers(rng.integers(2, 4), size=n_items),
        "must_link": sample_pairs(4),
        "cannot_link": sample_pairs(8),
        "assigned": {
            int(item): int(rng.integers(n_groups)) for item in rng.choice(n_items, rng.integers(1, 4), replace=False)
        },
    }
    return {name: value for name, value in options.items() if rng.random() < 0.5}
