import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from scipy import stats

import graphclust
from graphclust import InputError, LimitError, sample_forests
from graphclust.forest.sampling import wilson
from graphclust.forest.sampling.interleaved import draw_interleaved
from graphclust.forest.sampling.wilson import build_alias_tables, draw_forest
from graphclust.graph.conversion import convert_data
from graphclust.partition.relabeling import relabel_by_size
from graphclust.runtime.random_streams import create_rng_states
from tests.support.forest_oracles import (
    assert_distribution,
    build_symmetric_matrix,
    enumerate_forest_distribution,
    find_roots,
    make_extreme_weights,
    make_random_weights,
)

TRIANGLES = {(0, 1): 1, (0, 2): 2, (1, 2): 3, (3, 4): 1, (3, 5): 1, (4, 5): 2}


def build_tables(weights, roots):
    return build_alias_tables(convert_data(weights, similarity=True).adjacency, roots)


def draw_separately(tables, count):
    return np.array([draw_forest(tables, row) for row in create_rng_states(0, count)]).transpose(1, 0, 2)


def test_sample_forests_matches_enumerated_distribution():
    weights, roots = make_random_weights(0)
    expected_distribution = enumerate_forest_distribution(weights, roots)
    draws = sample_forests(weights, roots, 20_000, similarity=True)
    assert (len(expected_distribution), draws.sampler, draws.independent, draws.r_hat, draws.ess) == (
        1296,
        "wilson",
        True,
        None,
        20_000,
    )
    assert_distribution(draws.parents, expected_distribution)
    for parents, labels in zip(draws.parents[:200].tolist(), draws.labels, strict=False):
        assert labels.tolist() == relabel_by_size(np.array(find_roots(parents))).tolist()


def test_draw_forest_matches_enumerated_distribution():
    weights, root_weights = make_random_weights(1)
    parents, roots = draw_separately(build_tables(weights, root_weights), 20_000)
    assert_distribution(parents, enumerate_forest_distribution(weights, root_weights))
    assert [find_roots(row) for row in parents[:200].tolist()] == list(map(tuple, roots[:200].tolist()))


@pytest.mark.parametrize("steps", [1, 7, 50])
def test_draw_forest_is_independent_of_step_chunking(monkeypatch, steps):
    tables, pauses = build_tables(nx.to_numpy_array(nx.karate_club_graph()), np.full(34, 0.05)), []
    uninterrupted = draw_separately(tables, 20)
    monkeypatch.setattr(wilson, "STEPS_PER_CALL", steps)
    monkeypatch.setattr(wilson, "raise_if_cancelled", lambda: pauses.append(None))
    assert np.array_equal(draw_separately(tables, 20), uninterrupted)
    assert len(pauses) > 20 * 34 / steps


def test_draw_interleaved_step_limit_adds_no_bias():
    weights, root_weights = make_random_weights(2, 4)
    parents, _, is_complete = draw_interleaved(build_tables(weights, root_weights / 4), create_rng_states(1, 40_000), 7)
    assert 0.1 < is_complete.mean() < 0.5
    assert_distribution(parents[is_complete], enumerate_forest_distribution(weights, root_weights / 4))


def test_draw_interleaved_mean_steps_match_formula():
    weights, root_weights = make_random_weights(1)
    tables, degree = build_tables(weights, root_weights), np.diag(weights.sum(axis=1) + root_weights)
    mean = sum(
        1 - draw_interleaved(tables, create_rng_states(0, 4000), max_steps)[2].mean() for max_steps in range(150)
    )
    assert mean == pytest.approx(np.trace(np.linalg.solve(degree - weights, degree)), rel=0.03)


def test_build_alias_tables_preserves_tiny_probabilities():
    weights = build_symmetric_matrix(4, {(0, 1): 1.0, (0, 2): 1e-30, (0, 3): 0.3})
    indptr, slots, remainder, bits = build_tables(weights, np.full(4, 1e-20))
    probabilities = np.zeros(5)
    for packed, rest in zip(slots[: indptr[1]].tolist(), remainder.tolist(), strict=False):
        primary = ((packed >> 2 * bits) + rest) / 2 ** (64 - 2 * bits)
        probabilities[packed >> bits & 2**bits - 1] += primary / 4
        probabilities[packed & 2**bits - 1] += (1 - primary) / 4
    np.testing.assert_allclose(probabilities, np.array([0, 1, 1e-30, 0.3, 1e-20]) / 1.3, rtol=1e-6)


def test_alias_threshold_ties_use_remainder():
    weights, root_weights = make_random_weights(3, 4)
    indptr, slots, remainder, bits = build_tables(weights, root_weights)
    # The same tables as a graph of 2**31 nodes would have them, with two bits for the threshold.
    level = ((slots >> np.uint64(2 * bits)) + remainder.astype(float)) / 2.0 ** (62 - 2 * bits)
    primary, alias = slots >> np.uint64(bits) & np.uint64(7), slots & np.uint64(7)
    packed = level.astype(np.uint64) << np.uint64(62) | primary << np.uint64(31) | alias
    tables = build_tables(weights, root_weights)._replace(
        indptr=indptr, slots=packed, remainder=(level % 1).astype("f4"), node_bits=31
    )
    assert_distribution(draw_separately(tables, 10_000)[0], enumerate_forest_distribution(weights, root_weights))
    assert_distribution(
        draw_interleaved(tables, create_rng_states(0, 10_000), 10**9)[0],
        enumerate_forest_distribution(weights, root_weights),
    )


def test_sample_forests_matches_green_function():
    graph = nx.karate_club_graph()
    weights, root_weights = nx.to_numpy_array(graph), np.linspace(0, 1, 34)
    green = np.linalg.inv(np.diag(weights.sum(axis=1) + root_weights) - weights)
    draws = sample_forests(graph, root_weights, 10_000, similarity="weight")
    parents, is_root, kernel = draws.parents, draws.parents < 0, green * root_weights
    for node in (0, 16, 33):
        probabilities = (is_root & (draws.labels == draws.labels[:, [node]])).mean(axis=0)
        np.testing.assert_allclose(probabilities, kernel[node], atol=0.015)
    for subset in ([32, 33], [26, 29], [16, 24, 25]):
        expected = np.linalg.det(kernel[np.ix_(subset, subset)])
        assert stats.binomtest(int(is_root[:, subset].all(axis=1).sum()), 10_000, expected).pvalue > 1e-4
    for i, j in graph.edges:
        expected = weights[i, j] * (green[i, i] + green[j, j] - 2 * green[i, j])
        assert ((parents[:, i] == j) | (parents[:, j] == i)).mean() == pytest.approx(expected, abs=0.02)
    counts = stats.poisson_binom(np.linalg.eigvals(kernel).real.clip(0, 1)).pmf(np.arange(35))
    np.testing.assert_allclose(np.bincount(draws.n_trees, minlength=35) / 10_000, counts, atol=0.015)


def test_sample_forests_triangle_matches_edge_probabilities():
    draws = sample_forests([[0, 1, 2], [1, 0, 3], [2, 3, 0]], n_trees=1, n_draws=8000, similarity=True)
    used = [(draws.parents[:, i] == j) | (draws.parents[:, j] == i) for i, j in [(0, 1), (0, 2), (1, 2)]]
    np.testing.assert_allclose(1 - np.mean(used, axis=1), [6 / 11, 3 / 11, 2 / 11], atol=0.02)


def test_sample_forests_bottleneck_uses_elimination():
    weights = build_symmetric_matrix(6, {**TRIANGLES, (2, 3): 1e-30})
    draws = sample_forests(weights, n_trees=1, n_draws=3000, similarity=True)
    assert draws.sampler == "elimination"
    assert_distribution(draws.parents, enumerate_forest_distribution(weights, [1] * 6, {1: 1}))


@pytest.mark.parametrize("roots", [[1e-200] * 6, [1e-9, 0, 3e-9, 1, 2, 0], [0.1, 0.1, 0.1, 0.05, 0.1, 0]])
def test_sample_forests_tiny_root_weights_use_wilson(roots):
    weights = build_symmetric_matrix(6, TRIANGLES)
    draws = sample_forests(weights, roots, 3000, similarity=True)
    assert draws.sampler == "wilson"
    assert_distribution(draws.parents, enumerate_forest_distribution(weights, roots))


@pytest.mark.parametrize("seed", range(6))
def test_sample_forests_extreme_weights_match_distribution(seed):
    weights, roots = make_extreme_weights(seed)
    assert_distribution(
        sample_forests(weights, roots, 1000, similarity=True).parents, enumerate_forest_distribution(weights, roots)
    )
    count = 1 + seed % 5
    draws = sample_forests(weights, roots, 1000, n_trees=count, similarity=True)
    assert_distribution(draws.parents, enumerate_forest_distribution(weights, roots, {count: 1}))


@pytest.mark.parametrize(
    ("tree_prior", "prior"),
    [
        ({2: 1}, None),
        ({1: 1, 4: 30}, None),
        ({1: 5, 2: 1, 3: 5}, None),
        (lambda k: 3.0**-k, {k: 3.0**-k for k in range(6)}),
        (stats.poisson(3), {k: stats.poisson(3).pmf(k) for k in range(6)}),
    ],
)
def test_tree_prior_matches_enumerated_distribution(tree_prior, prior):
    weights, roots = make_random_weights(4, 4)
    draws = sample_forests(weights, roots, 3000, tree_prior=tree_prior, similarity=True)
    assert draws.independent
    assert_distribution(draws.parents, enumerate_forest_distribution(weights, roots, prior or tree_prior))


@pytest.mark.parametrize("prior", [lambda k: k <= 30, lambda k: k**-2.0, stats.poisson(200), lambda k: 1])
def test_tree_prior_large_graph_matches_spectrum(prior):
    side, root_weights = 46, 0.1
    sines = 4 * np.sin(np.pi * np.arange(side) / side) ** 2
    logs = np.r_[0.0, np.full(side**2, -np.inf)]
    for value in (sines[:, None] + sines).ravel():  # the torus's spectrum
        logs = np.logaddexp(logs + np.log(value + 1e-300), np.r_[-np.inf, logs[:-1]] + np.log(root_weights))
    counts = np.arange(1, side**2 + 1)
    weights = prior.pmf(counts) if hasattr(prior, "pmf") else np.array([prior(k) for k in counts], float)
    exact = stats.rv_discrete(values=(counts, (p := weights * np.exp(logs[1:] - logs.max())) / p.sum()))
    tree_prior = prior if hasattr(prior, "pmf") else lambda k: float(prior(k))
    draws = sample_forests(igraph.Graph.Lattice([side, side]), root_weights, 40, tree_prior=tree_prior)
    assert draws.independent
    assert draws.n_trees.mean() == pytest.approx(exact.mean(), abs=0.6 * exact.std())


def test_log_similarity_all_input_forms_match_distribution():
    weights, roots = make_random_weights(5, 4)
    weights[0, 1] = weights[1, 0] = 0
    with np.errstate(divide="ignore"):
        logs = np.log(weights) - 5000
    graph = nx.Graph([(i, j, {"lw": logs[i, j]}) for i, j in [(0, 1), (1, 2), (2, 3), (0, 2), (0, 3), (1, 3)]])
    halves = nx.MultiGraph([(i, j, {"lw": lw - np.log(2)}) for i, j, lw in graph.edges(data="lw")] * 2)
    forms = [(logs, True), (scipy.sparse.csr_array(logs), True), (graph, "lw"), (halves, "lw")]
    forms.append((pd.DataFrame(graph.edges(data="lw"), columns=["source", "target", "lw"]), "lw"))
    for data, name in [*forms, (igraph.Graph.from_networkx(graph), "lw")]:
        draws = sample_forests(data, log_root_weight=np.log(roots) - 5000, log_similarity=name, n_draws=2000)
        assert_distribution(draws.parents, enumerate_forest_distribution(weights, roots))


@pytest.mark.parametrize("options", [{"root_weight": 0.3}, {"n_trees": 4}, {"root_weight": 1e-9}])
def test_sample_forests_is_independent_of_threads_and_n_draws(options):
    graph = igraph.Graph.Lattice([20, 20])
    with graphclust.threads(1):
        single_threaded = sample_forests(graph, n_draws=40, seed=3, **options)
    with graphclust.threads(3):
        multi_threaded = sample_forests(graph, n_draws=50, seed=3, **options)
    assert np.array_equal(single_threaded.parents, multi_threaded.parents[:40])
    assert not np.array_equal(single_threaded.parents, sample_forests(graph, n_draws=40, seed=4, **options).parents)


def test_keep_thins_draws_and_pairs_count_all():
    graph = nx.relabel_nodes(nx.path_graph(4), dict(enumerate("dcba")))
    roots = {"a": 1.0, "b": 0.0, "c": 0.0, "d": 2.0}
    all_draws = sample_forests(graph, roots, 100)
    thinned = sample_forests(graph, pd.Series(roots), 100, keep=10, pairs=[("a", "c")])
    assert all_draws.nodes == list("dcba")
    assert (all_draws.parents[:, 1:3] >= 0).all()
    assert np.array_equal(thinned.parents, all_draws.parents[::10])
    assert np.array_equal(thinned.n_trees, (all_draws.parents < 0).sum(axis=1))
    assert thinned.co_clustering("c", "a") == (all_draws.labels[:, 1] == all_draws.labels[:, 3]).mean()
    assert thinned.co_clustering("d", "a") == (all_draws.labels[::10, 0] == all_draws.labels[::10, 3]).mean()
    assert all_draws.n_trees_distribution()[2] == (all_draws.n_trees == 2).mean()


def test_sample_forests_degenerate_input_gives_valid_forests():
    assert sample_forests(nx.empty_graph(1), 1, 3).parents.tolist() == [[-1]] * 3
    assert sample_forests(nx.empty_graph(3), n_trees=3, n_draws=1).labels.tolist() == [[0, 1, 2]]
    assert sample_forests([4.0], 1e-300, 1).labels.tolist() == [[0]]
    points = np.random.default_rng(0).normal(size=(60, 2)) + np.repeat([0, 50], 30)[:, None]
    draws = sample_forests(points, n_trees=2, n_draws=20)
    assert draws.co_clustering(0, 29) > 0.8 > 0.2 > draws.co_clustering(0, 30)
    assert "neighbors" in draws.support


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Pass root_weight"),
        ({"root_weight": -1}, "root_weight=.* must be"),
        ({"root_weight": np.nan}, "root_weight=.* must be"),
        ({"root_weight": "1"}, "must be a number"),
        ({"root_weight": [1, 2]}, "each of the 6"),
        ({"root_weight": {0: 1}}, "each of the 6"),
        ({"root_weight": [1, 1, 1, 1, 0, 0]}, "component of node 4"),
        ({"root_weight": 1, "log_root_weight": 0}, "not both"),
        ({"log_root_weight": np.inf}, "-inf for no weight"),
        ({"n_trees": 2}, "3 components"),
        ({"n_trees": 0}, "from 3 to 6"),
        ({"n_trees": 7}, "from 3 to 6"),
        ({"n_trees": 3.5}, "from 3 to 6"),
        ({"root_weight": 1, "tree_prior": {1: 1}}, "3 to 6"),
        ({"root_weight": 1, "tree_prior": {3: -1}}, "tree_prior weight=-1 must be"),
        ({"root_weight": 1, "tree_prior": 3}, "must be a dict"),
        ({"root_weight": 1, "pairs": [0, 1]}, "list of pairs"),
        ({"root_weight": 1, "log_similarity": "missing"}, "needs a number"),
        ({"root_weight": 1, "n_draws": -1}, "n_draws"),
    ],
)
def test_sample_forests_invalid_option_raises(options, message):
    with pytest.raises(InputError, match=message):
        sample_forests(nx.Graph([(0, 1), (2, 3), (4, 5)]), **options)


def test_sample_forests_too_many_draws_raises_limit_error():
    with pytest.raises(LimitError, match="keep="):
        sample_forests(igraph.Graph.Ring(100_000), 1, n_draws=10**8)
