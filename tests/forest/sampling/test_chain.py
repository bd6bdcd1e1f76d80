import igraph
import numpy as np
import pytest
import scipy.sparse
from scipy import signal

import graphclust
from graphclust import forest_posterior, sample_forests
from graphclust.forest.sampling import configuration, execution, multilevel
from graphclust.forest.sampling.diagnostics import compute_r_hat_and_ess
from graphclust.forest.sampling.samplers import MultilevelChain
from tests.support.forest_oracles import (
    assert_distribution,
    build_symmetric_matrix,
    enumerate_forest_distribution,
    make_extreme_weights,
    make_random_weights,
)


@pytest.fixture
def force_chain(monkeypatch):
    """Use the chain on graphs that are small enough for an oracle."""
    monkeypatch.setattr(
        configuration,
        "select_sampler",
        lambda distribution, rng_state: MultilevelChain(
            multilevel.build_level(distribution.to_grounded_graph(), rng_state)
        ),
    )


@pytest.mark.parametrize(
    ("case", "count"),
    [(make_random_weights(0, 4), None), (make_random_weights(1, 3), 2), (make_extreme_weights(1), None)],
)
def test_multilevel_chain_matches_enumerated_distribution(force_chain, monkeypatch, case, count):
    monkeypatch.setattr(multilevel, "MAX_COARSEST_NODES", 2)
    monkeypatch.setattr(multilevel, "_ACTIVE_EDGES", 0)
    with graphclust.threads(1):
        draws = sample_forests(*case, 800, n_trees=count, thin=2, similarity=True)
    assert draws.sampler == "chain"
    assert_distribution(draws.parents, enumerate_forest_distribution(*case, count and {count: 1}))


@pytest.mark.parametrize(("sigma", "log_roots", "neighbors"), [(1.0, -5, 40), (0.02, -12, 6), (0.002, -900, 6)])
def test_multilevel_chain_matches_exact_edge_probabilities(force_chain, monkeypatch, sigma, log_roots, neighbors):
    monkeypatch.setattr(multilevel, "_ACTIVE_EDGES", 0)
    points = np.random.default_rng(0).random((200, 2))
    with graphclust.threads(1):
        draws = forest_posterior(points, sigma, log_root_weight=log_roots, n_neighbors=neighbors, n_draws=800)
    i, j, exact = (column.to_numpy() for _, column in draws.exact.edge_probabilities().items())
    frequencies = ((draws.parents[:, i] == j) | (draws.parents[:, j] == i)).mean(axis=0)
    errors = (frequencies - exact) / np.sqrt((exact * (1 - exact) + 0.005) / 800)
    assert np.abs(errors).max() < 6
    assert (errors**2).mean() < 2
    np.testing.assert_allclose((draws.parents < 0).mean(axis=0), draws.exact.root_probabilities(), atol=0.08)
    assert draws.r_hat < 1.05
    assert draws.ess > 200


def make_grid_chain(count, side, bridges):
    """Return the matrix of grids connected in a path by edges with the weights ``bridges``, and their endpoints."""
    size = side**2
    grid = igraph.Graph.Lattice([side, side], circular=False).get_adjacency_sparse()
    matrix = scipy.sparse.block_diag([grid] * count, format="lil", dtype=float)
    first = size * np.arange(count - 1)[:, None] + np.linspace(0, size - 1, len(bridges)).astype(int)
    matrix[first, first + size] = np.tile(bridges, (count - 1, 1))
    return matrix.tocsr(), first, first + size


@pytest.mark.parametrize("bridge_weight", [1e-6, 1e-200])
def test_multilevel_chain_mixes_over_bridges_and_cuts(bridge_weight):
    matrix, first, second = make_grid_chain(6, 20, [bridge_weight, 3 * bridge_weight])
    draws = sample_forests(matrix, n_trees=2, n_draws=200, similarity=True)
    assert (draws.sampler, draws.independent) == ("chain", False)
    assert (draws.n_trees == 2).all()
    assert draws.r_hat < 1.05
    assert "Markov chains" in repr(draws)
    used = (draws.parents[:, first] == second) | (draws.parents[:, second] == first)
    assert used[:, :, 1].sum() / used.sum() == pytest.approx(0.75, abs=0.05)
    cuts = np.array([1 * 5, 2 * 4, 3 * 3, 4 * 2, 5 * 1]) / 35  # the ways to place a root on each side
    np.testing.assert_allclose(1 - used.any(axis=2).mean(axis=0), cuts, atol=0.11)


def test_multilevel_chain_mixes_cycles_on_root_path():
    count, cell = 800, build_symmetric_matrix(3, {(0, 1): 1, (0, 2): 2, (1, 2): 3})
    matrix = scipy.sparse.block_diag([scipy.sparse.coo_array(cell)] * count, format="lil")
    matrix[np.arange(2, 3 * count - 1, 3), np.arange(3, 3 * count, 3)] = 1e-40
    draws = sample_forests(matrix, n_trees=1, n_draws=100, n_chains=1, similarity=True)
    first = np.arange(0, 3 * count, 3)
    omitted = (draws.parents[:, first] != first + 1) & (draws.parents[:, first + 1] != first)
    assert omitted.mean() == pytest.approx(6 / 11, abs=0.015)
    assert omitted.mean(axis=0).std() < 0.11  # 0.05 if independent, and 0.5 if frozen


def test_chains_are_independent_of_threads_and_rounds(monkeypatch):
    matrix = make_grid_chain(6, 20, [1e-9])[0]
    with graphclust.threads(1):
        single_threaded = sample_forests(matrix, 1e-12, 21, similarity=True)
    monkeypatch.setattr(execution, "_EDGES_PER_ROUND", 50_000)
    with graphclust.threads(3):
        multi_threaded = sample_forests(matrix, 1e-12, 21, similarity=True)
    assert np.array_equal(single_threaded.parents, multi_threaded.parents)
    assert single_threaded.traces().equals(multi_threaded.traces())
    assert single_threaded.traces()["chain"].value_counts().tolist() == [6, 5, 5, 5]
    assert single_threaded.diagnostics()["r_hat"].max() == single_threaded.r_hat


def test_compute_r_hat_and_ess_matches_known_processes():
    noise = np.random.default_rng(0).normal(size=(4, 5000))
    r_hat, ess = compute_r_hat_and_ess(signal.lfilter([1], [1, -0.8], noise))
    assert r_hat < 1.01
    assert ess == pytest.approx(20_000 * 0.2 / 1.8, rel=0.15)
    assert compute_r_hat_and_ess(noise + np.array([[0], [0], [0], [2]]))[0] > 1.2
    assert compute_r_hat_and_ess(noise * np.array([[1], [1], [1], [5]]))[0] > 1.1
    assert compute_r_hat_and_ess(np.repeat([[1.0], [2.0]], 50, axis=1))[0] == np.inf
    assert compute_r_hat_and_ess(np.ones((2, 50))) == (1, 100)
    assert np.isnan(compute_r_hat_and_ess(noise[:, :3])).all()


def test_warn_unless_mixed_high_r_hat_warns():
    with pytest.warns(RuntimeWarning, match="not mixed"):
        configuration.warn_unless_mixed(1.2, 1000)
