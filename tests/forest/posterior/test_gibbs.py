from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import graphclust
from graphclust import InputError, forest_posterior
from graphclust.forest.posterior.gibbs import CandidateEdges, GibbsChain, TreeCountPrior
from graphclust.forest.posterior.scale_updates import draw_gig
from graphclust.forest.sampling import multilevel
from graphclust.forest.sampling.diagnostics import compute_r_hat_and_ess
from graphclust.forest.sampling.samplers import ChainState
from graphclust.runtime.random_streams import create_rng_states
from tests.support.forest_oracles import enumerate_forest_distribution, find_roots

N_POINTS, DIMENSION, LAMBDA, VARIANCE = 4, 2, 0.5, 1.5
PRIOR_SCALE = np.array([0.5, 1.0, 2.0, 1.0])  # frozen, as is the center at 0
FIRST, SECOND = np.triu_indices(N_POINTS, 1)


@pytest.mark.parametrize(
    ("order", "inverse_rate"), [(0.5, 0), (0, 1e-12), (-0.5, 1e-6), (-3.5, 2), (-400, 1e3), (0.25, 1e5)]
)
def test_draw_gig_matches_density(order, inverse_rate):
    logs = np.log(draw_gig(np.full(5000, float(order)), np.full(5000, float(inverse_rate)), create_rng_states(0, 1)[0]))
    grid = np.linspace(logs.min() - 3, logs.max() + 3, 200_000)
    density = order * grid - np.exp(grid) - inverse_rate * np.exp(-grid)
    mass = np.exp(density - density.max()).cumsum()
    assert stats.kstest(logs, lambda x: np.interp(x, grid, mass / mass[-1])).pvalue > 1e-3


def simulate_distances(parents, scales, variance, rng):
    """Data from the model: (n, n) squared distances, and (n_nodes,) from the center. Offsets keep short edges exact."""
    steps, paths = rng.normal(size=(N_POINTS, DIMENSION)), np.zeros((N_POINTS, N_POINTS))
    for node in range(N_POINTS):
        parent = parents[node]
        steps[node] *= np.sqrt(scales[node] * scales[parent] if parent >= 0 else variance / rng.chisquare(1))
        ancestor = node
        while ancestor >= 0:
            paths[node, ancestor], ancestor = 1, parents[ancestor]
    return (((paths[FIRST] - paths[SECOND]) @ steps) ** 2).sum(axis=1), ((paths @ steps) ** 2).sum(axis=1)


def compute_test_statistics(parents, scales, variance, squared, from_center):
    roots, logs = find_roots(list(parents)), np.log(scales)
    shape = [len(set(roots)), roots[0] == roots[1], parents[2] < 0, (np.array(parents) == 0).sum()]
    data = [np.log(squared[0]), np.log(from_center[3])]
    return [*shape, *logs, logs[0] * logs[1], np.log(variance), np.log(variance) ** 2, *data, data[0] * logs[0]]


@pytest.mark.parametrize("prior", [None, {2: 1, 3: 4}])
def test_gibbs_chain_passes_geweke_test(monkeypatch, prior):
    """Alternating sweeps with data simulated from the model must preserve the joint prior (Geweke, 2004)."""
    monkeypatch.setattr(multilevel, "MAX_COARSEST_NODES", 2)
    rng, count = np.random.default_rng(0), 4000
    expected_distribution = enumerate_forest_distribution(np.ones((N_POINTS, N_POINTS)), [LAMBDA] * N_POINTS, prior)
    direct = []
    for parents in rng.choice(list(expected_distribution), count, p=list(map(float, expected_distribution.values()))):
        scales, variance = rng.gamma(0.5, PRIOR_SCALE), VARIANCE / rng.gamma(2)
        direct.append(
            compute_test_statistics(parents, scales, variance, *simulate_distances(parents, scales, variance, rng))
        )
    ends = np.r_[range(N_POINTS), FIRST].astype(np.int32), np.r_[[N_POINTS] * N_POINTS, SECOND].astype(np.int32)
    factors = np.log([LAMBDA] * N_POINTS + [1, 1, 2, 2, 4, 4])
    edges = CandidateEdges(*ends, np.ones(10), factors, np.array([0, 6, 8, 10]))
    condition = prior and TreeCountPrior(np.array([-np.inf, -np.inf, 0, np.log(4), -np.inf]), 1.0, 1)
    chain = GibbsChain(edges, PRIOR_SCALE, VARIANCE, float(DIMENSION), condition)
    state, successive = ChainState(create_rng_states(0, 1)[0]), []
    for _ in range(count):
        chain.run_sweep(state)
        unknowns = state.parents, state.learned["scales"], float(state.learned["root_variance"])
        squared, from_center = simulate_distances(*unknowns, rng)
        chain = replace(chain, edges=edges._replace(squared_distances=np.r_[from_center, squared]))
        successive.append(compute_test_statistics(*unknowns, squared, from_center))
    for one, other in zip(np.array(direct, float).T, np.array(successive, float).T, strict=True):
        ess = compute_r_hat_and_ess(other[None])[1]
        assert ess > 40
        assert abs(one.mean() - other.mean()) < 4 * np.sqrt(one.var() / count + other.var() / ess)


def make_blobs(n, seed=0):
    truth = np.arange(n) % 2
    return np.random.default_rng(seed).normal(size=(n, 2)) + 30 * truth[:, None], truth


def test_learned_scales_separate_blobs_at_any_scale():
    points, truth = make_blobs(60)
    draws = forest_posterior(points, n_draws=60, warm_up=50, thin=1)
    assert (draws.sampler, draws.independent, draws.support) == ("gibbs", False, "all pairs")
    assert graphclust.metrics.refines(draws.point_estimate(), truth)
    assert draws.co_clustering(0, 1) < 0.05
    small = forest_posterior(points * 2.0**-600, n_draws=60, warm_up=50, thin=1)
    assert np.array_equal(small.labels, draws.labels)
    np.testing.assert_allclose(small.scales, draws.scales * 2.0**-600)
    with pytest.raises(InputError, match="no exact"):
        _ = draws.exact


def test_learned_scales_with_n_trees_recover_blobs():
    points, truth = make_blobs(400)
    draws = forest_posterior(points, n_trees=2, n_neighbors=15, n_draws=20, n_chains=2, warm_up=20)
    assert "15 nearest" in draws.support
    assert (draws.n_trees == 2).all()
    assert np.array_equal(draws.point_estimate().labels, truth)


@pytest.mark.parametrize("count", [1, 2, 20, 90])
def test_learned_scales_satisfy_any_n_trees(count):
    points = np.random.default_rng(0).normal(size=(90, 2)) + 10 * (np.arange(90) % 3)[:, None]
    assert (forest_posterior(points, n_trees=count, n_draws=8, warm_up=20, thin=1).n_trees == count).all()


def test_learned_scales_treat_duplicates_as_one_point():
    points = make_blobs(20)[0]
    options = {"n_draws": 12, "warm_up": 5, "n_chains": 1}
    plain = forest_posterior(points, **options)
    draws = forest_posterior(np.r_[points, points[[3, 3, 8]]], pairs=[(20, 8)], **options)
    assert np.array_equal(draws.parents[:, :20], plain.parents)
    assert (draws.parents[:, 20:] == [3, 3, 8]).all()
    assert draws.co_clustering(8, 20) == plain.co_clustering(3, 8)
    assert forest_posterior(np.ones((5, 2)), **options).labels.max() == 0
