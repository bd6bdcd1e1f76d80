"""Objectives against exhaustive search and their plain definitions."""

import igraph
import networkx as nx
import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

import graphclust
from graphclust import anticlusters
from graphclust.anticluster import dispersion, local_search, optimization
from graphclust.anticluster.objectives import DistanceObjective, MomentObjective
from graphclust.anticluster.pairwise import find_close_pairs
from graphclust.graph.points import convert_points
from graphclust.neighbors.distances import build_metric_space
from graphclust.neighbors.exact import compute_locality_order
from tests.support.anticluster_oracles import compute_objective, compute_optimum, enumerate_labelings, mask_feasible

OBJECTIVES = ("kplus", "variance", "diversity", "dispersion")


def make_points(n_items, n_features):
    return np.random.default_rng(n_items).normal(size=(n_items, n_features))


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(
    ("n_items", "n_groups", "sizes"), [(12, 2, None), (12, 3, None), (11, 3, None), (9, 3, [2, 4, 3])]
)
def test_anticlusters_small_input_finds_exhaustive_optimum(objective, n_items, n_groups, sizes):
    points, partitions = make_points(n_items, 3), enumerate_labelings(n_items, n_groups)
    result = anticlusters(points, n_groups, objective, sizes=sizes)
    best = compute_optimum(objective, points, partitions[mask_feasible(partitions, n_groups, sizes)])
    assert result.value == pytest.approx(best) == compute_objective(objective, points, result.labels)
    assert result.bound >= best - 1e-9
    assert mask_feasible(result.labels, n_groups, sizes).all()
    if objective == "dispersion":
        assert result.gap == 0


@pytest.mark.parametrize(
    ("n_items", "n_features", "n_groups", "objective", "reference"),
    [(480, 5, 10, "diversity", 34206.290), (100_000, 10, 100, "variance", 0.317)],
)
def test_anticlusters_beats_recorded_anticlust_results(n_items, n_features, n_groups, objective, reference):
    points = make_points(n_items, n_features)
    result = anticlusters(points, n_groups, objective)
    value = compute_objective(objective, points, result.labels)
    assert (
        value >= reference
        if objective == "diversity"
        else compute_objective(objective, points, np.zeros(n_items)) - value <= reference
    )


@pytest.mark.parametrize("max_single_block_units", [3_000, 0], ids=["one block", "many blocks"])
@pytest.mark.parametrize("case", ["variance", "diversity", "graph"])
def test_improve_labels_incremental_sums_match_recomputed(monkeypatch, case, max_single_block_units):
    def improve_and_verify(objective, *arguments):
        labels = local_search.improve_labels(objective, *arguments)
        items = labels[objective.constraints.unit_indices]
        for group, running in enumerate(objective.group_costs):
            is_member = items == group
            if isinstance(objective, MomentObjective):
                assert running == pytest.approx((objective.columns[labels == group].sum(axis=0) ** 2).sum(), abs=1e-10)
            elif isinstance(objective, DistanceObjective):
                assert running == pytest.approx(-2 * pdist(points[is_member]).sum())
            else:
                is_other_unit = objective.constraints.unit_indices[:, None] != objective.constraints.unit_indices
                assert running == pytest.approx(
                    (nx.to_numpy_array(graph) * is_other_unit)[is_member][:, is_member].sum()
                )
        calls.append(labels)
        return labels

    points, graph, calls = make_points(701, 3), nx.gnm_random_graph(701, 9_000, seed=1), []
    monkeypatch.setattr(optimization, "improve_labels", improve_and_verify)
    monkeypatch.setattr(local_search, "MAX_SINGLE_BLOCK_UNITS", max_single_block_units)
    monkeypatch.setattr("graphclust.anticluster.objectives._SKIP_SEARCH_COST", 0)
    monkeypatch.setattr("graphclust.anticluster.objectives._CONVERGED_COST", 0)
    options = {"must_link": [(i, i + 1, i + 2) for i in range(0, 90, 3)], "assigned": {100: 0, 101: 1}, "slack": 2}
    data, objective = (graph, "kplus") if case == "graph" else (points, case)
    result = anticlusters(data, 7, objective, budget=0.03, **options)
    assert len(calls) == 1
    assert result.value > result.random_value
    assert mask_feasible(result.labels, 7, **options).all()


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_anticlusters_depends_on_seed_but_not_thread_count(objective):
    points = make_points(3_200, 2)
    options = {"objective": objective, "categories": np.arange(3_200) % 3, "budget": 0.03}
    with graphclust.threads(1):
        first = anticlusters(points, 16, **options)
    with graphclust.threads(3):
        second = anticlusters(points, 16, **options)
    other = anticlusters(points, 16, seed=1, **options)
    assert np.array_equal(first.labels, second.labels)
    assert graphclust.metrics.compare(first, other).adjusted_rand < 0.05
    assert other.value == pytest.approx(first.value, rel=0.2 if objective == "dispersion" else 1e-3)
    assert np.array_equal(points, make_points(3_200, 2))


def test_anticlusters_larger_budget_improves_value():
    values = [anticlusters(make_points(300, 5), 6, "diversity", budget=budget).value for budget in (0.002, 1)]
    assert values[0] < values[1]


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(("factor", "offset"), [(1e-200, 0), (1e-12, 0), (1e40, 0), (1, 1e9)])
def test_anticlusters_is_invariant_to_scale_and_offset(objective, factor, offset):
    points = make_points(12, 2)
    labels_after_transform = anticlusters(points * factor + offset, 2, objective).labels
    assert compute_objective(objective, points, labels_after_transform) == pytest.approx(
        anticlusters(points, 2, objective).value
    )


@pytest.mark.parametrize("metric", ["cosine", "manhattan", "precomputed"])
@pytest.mark.parametrize("objective", ["diversity", "dispersion"])
def test_anticlusters_other_metrics_reach_optimum_below_bound(metric, objective):
    points, partitions = make_points(10, 3), enumerate_labelings(10, 2)
    distances = (
        np.random.default_rng(0).random(45)
        if metric == "precomputed"
        else pdist(points, metric.replace("manhattan", "cityblock"))
    )
    result = anticlusters(squareform(distances) if metric == "precomputed" else points, 2, objective, metric=metric)
    first, second = np.triu_indices(10, 1)
    together = (partitions[:, first] == partitions[:, second])[mask_feasible(partitions, 2)]
    values = together @ distances if objective == "diversity" else np.where(together, distances, np.inf).min(axis=1)
    assert result.value == pytest.approx(values.max())
    assert result.bound >= result.value


def test_find_close_pairs_matches_brute_force():
    points = convert_points(make_points(700, 2))
    all_distances = np.sort(pdist(points.values))
    for max_pairs in (100_000, 50):
        pairs, distance = find_close_pairs(build_metric_space(points), compute_locality_order(points), 0.3, max_pairs)
        assert np.array_equal(distance, all_distances[all_distances < 0.3][:max_pairs])
        assert np.allclose(np.linalg.norm(np.subtract(*points.values[pairs.T]), axis=1), distance)


def test_dispersion_truncated_pairs_keep_value_and_bound_valid(monkeypatch):
    points = make_points(200, 2)
    full = anticlusters(points, 10, "dispersion", budget=0.2)
    monkeypatch.setattr(dispersion, "MAX_CLOSE_PAIRS", 30)
    truncated = anticlusters(points, 10, "dispersion", budget=0.2)
    assert np.sort(pdist(points))[30] <= truncated.value == compute_objective("dispersion", points, truncated.labels)
    assert truncated.bound >= full.value


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_anticlusters_degenerate_input_gives_valid_groups(objective):
    assert anticlusters([5.0], 1, objective).labels.tolist() == [0]
    assert sorted(anticlusters(make_points(5, 2), 5, objective).labels) == [0, 1, 2, 3, 4]
    assert np.bincount(anticlusters(np.ones((9, 2)), 3, objective).labels).tolist() == [3, 3, 3]
    duplicates = anticlusters(np.repeat([0.0, 1.0, 10.0], 3), 3, objective)
    assert all(len(set(row)) == 3 for row in duplicates.labels.reshape(3, 3))


def test_anticlusters_graph_maximizes_cut():
    grid = anticlusters(igraph.Graph.Lattice([30, 30], circular=False), 2, budget=0.05)
    assert (grid.objective, grid.value, grid.gap) == ("neighbors", 2 * 30 * 29, 0)
    graph, partitions = nx.gnm_random_graph(11, 35, seed=2), enumerate_labelings(11, 3)
    weights = np.random.default_rng(0).random(35)
    nx.set_edge_attributes(graph, dict(zip(graph.edges, weights, strict=True)), "w")
    source, target = np.array(graph.edges).T
    cuts = (partitions[:, source] != partitions[:, target])[mask_feasible(partitions, 3)] @ weights
    assert anticlusters(graph, 3, similarity="w").value == pytest.approx(cuts.max())
    assert np.bincount(anticlusters(nx.empty_graph(6), 3).labels).tolist() == [2, 2, 2]


def test_anticlusters_distance_graph_cuts_short_edges_first():
    graph = nx.complete_graph(4)
    nx.set_edge_attributes(graph, 10, "km")
    nx.set_edge_attributes(graph, {(0, 1): 1, (0, 2): 1}, "km")
    labels = anticlusters(graph, 2, distance="km").labels
    assert labels[0] == labels[3]


def test_diversity_too_many_pairs_raises_limit_error():
    with pytest.raises(graphclust.LimitError, match="kplus or variance"):
        anticlusters(np.arange(700_000.0), 2, "diversity")
