"""The linear assignment stage and its stopping rules."""

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment

from graphclust import anticlusters
from graphclust.anticluster import local_search, pairwise
from graphclust.anticluster.assignment import (
    assign_greedily,
    balance_group_sums,
    build_exchange_order,
    interleave_labels,
)
from graphclust.anticluster.constraints import UNASSIGNED, Category, ConstraintSet, ConstraintSpec
from graphclust.anticluster.small_assignment import SCRATCH_SHAPE, solve_assignment
from graphclust.graph.keys import Keys
from graphclust.runtime.random_streams import create_rng_states
from tests.support.anticluster_oracles import mask_feasible


def compute_between_ratios(points, labels):
    """Return each column's between-group sum of squares relative to that of a random partition."""
    groups = [points[labels == group] - points.mean(axis=0) for group in np.unique(labels)]
    return sum(group.sum(axis=0) ** 2 / len(group) for group in groups) / ((len(groups) - 1) * points.var(axis=0))


def test_solve_assignment_matches_scipy():
    rng, scratch = np.random.default_rng(0), np.zeros(SCRATCH_SHAPE, np.int64)
    for size in rng.integers(1, 25, 300).tolist():
        cost = rng.random((24, 27)).round(rng.integers(0, 5)) * 10.0 ** rng.integers(-200, 200)
        matched_row = np.empty(24, np.int64)
        solve_assignment(cost, size, matched_row, scratch)
        assert sorted(matched_row[:size]) == list(range(size))
        assert cost[matched_row[:size], range(size)].sum() == pytest.approx(
            cost[linear_sum_assignment(cost[:size, :size])].sum(), rel=1e-12, abs=0
        )


@pytest.mark.parametrize("seed", range(5))
def test_interleave_labels_preserves_counts_and_spreads_groups(seed):
    rng = np.random.default_rng(seed)
    labels, codes, order = rng.choice(4, 600, p=[0.6, 0.2, 0.15, 0.05]), rng.integers(3, size=600), rng.permutation(600)
    spec = ConstraintSpec(Keys(range(600)), np.ones(4, int), 0, (Category("c", codes, list("abc")),))
    exchange_order = build_exchange_order(ConstraintSet(spec), order)
    new_labels = interleave_labels(exchange_order, labels, 4, create_rng_states(seed, 1)[0])
    for code in range(3):
        prefix_counts = np.eye(4)[new_labels[order[codes[order] == code]]].cumsum(axis=0)
        assert prefix_counts[-1].tolist() == np.bincount(labels[codes == code], minlength=4).tolist()
        expected = np.outer(np.arange(1, len(prefix_counts) + 1) / len(prefix_counts), prefix_counts[-1])
        assert np.abs(prefix_counts - expected).max() < 3


@pytest.mark.parametrize("n_groups", [2, 7, 40])
def test_balance_group_sums_preserves_counts_and_never_increases_cost(n_groups):
    rng, n_items = np.random.default_rng(n_groups), 500
    points = rng.normal(size=(n_items, 3))
    labels = rng.permutation(n_items) % n_groups
    codes = rng.integers(3, size=n_items)
    points -= points.mean(axis=0)
    assigned, rng_state = np.where(np.arange(n_items) < 50, labels, UNASSIGNED), create_rng_states(0, 1)[0]
    constraints = ConstraintSet(
        ConstraintSpec(
            Keys(range(n_items)), np.ones(n_groups, int), 0, (Category("c", codes, list("abc")),), assigned=assigned
        )
    )
    cells, scales = np.bincount(codes * n_groups + labels), rng.uniform(0.5, 2, n_groups)
    sums = np.eye(n_groups)[labels].T @ points
    costs = [scales @ (sums**2).sum(axis=1)]
    for _ in range(20):
        balance_group_sums(
            build_exchange_order(constraints, rng.permutation(n_items)), points, scales, sums, labels, 0.2, rng_state
        )
        costs.append(scales @ (sums**2).sum(axis=1))
    assert np.diff(costs).max() < 1e-9
    assert costs[-1] < costs[0] / 10
    np.testing.assert_allclose(sums, np.eye(n_groups)[labels].T @ points, atol=1e-9)
    assert np.array_equal(np.bincount(codes * n_groups + labels), cells)
    assert np.array_equal(labels[:50], assigned[:50])


@pytest.mark.parametrize(("n_items", "n_groups"), [(1_001, 20), (20_000, 3), (20_000, 70)])
def test_anticlusters_converged_assignments_skip_swap_search(monkeypatch, n_items, n_groups):
    monkeypatch.delattr(local_search, "BlockAnnealer")
    points, categories = np.random.default_rng(n_items).normal(size=(n_items, 2)), np.arange(n_items) % 2
    labels = anticlusters(points, n_groups, "variance", categories=categories).labels
    assert mask_feasible(labels, n_groups, categories=categories).all()
    assert compute_between_ratios(points, labels).max() < 1e-4


@pytest.mark.parametrize("offset", [0, 10, 1e9])
def test_anticlusters_variance_is_scored_correctly_at_any_offset(offset):
    points = np.random.default_rng(0).normal(size=(500, 30)) + offset
    result, centered = anticlusters(points, 5, "variance"), points - offset
    centered -= centered.mean(axis=0)
    between = ((np.eye(5)[result.labels].T @ centered) ** 2).sum() / 100
    assert (result.gap, result.bound) == pytest.approx((between, (centered**2).sum()), rel=1e-9)
    assert between < 0.03 * 4 * 30


def test_anticlusters_balances_small_scale_column():
    points = np.random.default_rng(0).normal(size=(5_000, 2)) * [1, 1e3]
    assert compute_between_ratios(points, anticlusters(points, 5, "variance").labels)[0] < 0.01


def test_anticlusters_balances_very_unequal_sizes():
    points = np.random.default_rng(0).normal(size=(6_000, 4))
    assert (
        compute_between_ratios(points, anticlusters(points, sizes=[12, 5_988], objective="variance").labels).max()
        < 0.01
    )


def test_anticlusters_high_dimension_reaches_swap_local_optimum():
    points = np.random.default_rng(0).normal(size=(420, 60))
    labels = anticlusters(points, 7, "variance").labels
    sums = (np.eye(7)[labels].T @ points)[labels]
    step = points[None] - points[:, None]
    deltas = (step * (sums[:, None] - sums[None] + step)).sum(axis=2)
    assert deltas[labels[:, None] != labels].min() > -1e-9


@pytest.mark.parametrize("n_groups", [2, 7, 40])
def test_assign_greedily_preserves_counts_and_returns_sums(n_groups):
    rng, n_items = np.random.default_rng(n_groups), 500
    points, labels = rng.normal(size=(n_items, 20)), rng.permutation(n_items) % n_groups
    points -= points.mean(axis=0)
    codes, assigned = rng.integers(3, size=n_items), np.where(np.arange(n_items) < 50, labels, UNASSIGNED)
    categories = (Category("c", codes, list("abc")),)
    spec = ConstraintSpec(Keys(range(n_items)), np.ones(n_groups, int), 0, categories, assigned=assigned)
    order = build_exchange_order(ConstraintSet(spec), np.argsort(-(points**2).sum(axis=1)))
    rng_state = create_rng_states(0, 1)[0]
    new_labels = interleave_labels(order, labels, n_groups, rng_state)
    sums = assign_greedily(order, points + 3, np.full(20, 3.0), 1 / np.bincount(labels), new_labels, rng_state)
    np.testing.assert_allclose(sums, np.eye(n_groups)[new_labels].T @ points, atol=1e-9)
    assert np.array_equal(np.bincount(codes * n_groups + new_labels), np.bincount(codes * n_groups + labels))
    assert np.array_equal(new_labels[:50], labels[:50])
    assert compute_between_ratios(points, new_labels).sum() < 0.6 * compute_between_ratios(points, labels).sum()


def test_compute_inner_products_of_one_matrix_matches_matmul(monkeypatch):
    monkeypatch.setattr(pairwise, "_TASK_WORK", 100)
    rows = np.random.default_rng(0).normal(size=(50, 4))
    np.testing.assert_allclose(pairwise.compute_inner_products(rows, rows), rows @ rows.T, atol=1e-12)
