from fractions import Fraction
from math import log

import igraph
import networkx as nx
import numpy as np
import pytest

from graphclust import InputError, LimitError, sample_forests
from tests.support.forest_oracles import (
    compute_marginal,
    enumerate_forest_distribution,
    find_roots,
    make_extreme_weights,
    make_random_weights,
    to_partition,
)


def build_exact(weights, roots, prior=None):
    return sample_forests(weights, roots, 0, tree_prior=prior, similarity=True).exact


@pytest.mark.parametrize("prior", [None, {1: 1}, {3: 1}, {1: 1e-9, 2: 1, 5: 1e200}])
@pytest.mark.parametrize("case", [make_random_weights(0), *map(make_extreme_weights, range(3))])
def test_exact_probabilities_match_enumeration(case, prior):
    expected_distribution, exact = enumerate_forest_distribution(*case, prior), build_exact(*case, prior)
    counts = compute_marginal(expected_distribution, lambda parents: parents.count(-1))
    np.testing.assert_allclose(exact.n_trees_distribution(), [counts[k] for k in range(1, 6)], atol=1e-8)
    roots = [compute_marginal(expected_distribution, lambda parents, i=i: parents[i] < 0)[True] for i in range(5)]
    np.testing.assert_allclose(exact.root_probabilities(), roots, atol=1e-8)
    for i, j, probability in exact.edge_probabilities().itertuples(index=False):
        assert probability == pytest.approx(
            compute_marginal(expected_distribution, lambda p, i=i, j=j: p[i] == j or p[j] == i)[True], abs=1e-6
        )
    for partition in [(0, 0, 0, 0, 0), (0, 1, 0, 1, 4), (0, 0, 2, 2, 2), (0, 1, 2, 3, 4)]:
        mass = sum(
            (value for parents, value in expected_distribution.items() if to_partition(parents) == partition),
            Fraction(0),
        )
        expected = log(mass.numerator) - log(mass.denominator) if mass else -np.inf
        assert exact.log_posterior(partition) == pytest.approx(expected, abs=1e-7)
    if prior is None:
        root_distribution = compute_marginal(expected_distribution, lambda parents: find_roots(parents)[3])
        np.testing.assert_allclose(exact.root_probabilities(3), [root_distribution[j] for j in range(5)], atol=1e-10)


def test_exact_probabilities_match_matrix_inverse():
    graph = nx.disjoint_union(nx.grid_2d_graph(12, 12), nx.path_graph(6))
    root_weights = np.random.default_rng(0).random(150) * (np.arange(150) % 3 > 0)
    green = np.linalg.inv(nx.laplacian_matrix(graph).toarray() + np.diag(root_weights))
    exact = sample_forests(graph, root_weights, 0).exact
    i, j, probability = exact.edge_probabilities().to_numpy().T
    i, j = i.astype(int), j.astype(int)
    np.testing.assert_allclose(probability, green[i, i] + green[j, j] - 2 * green[i, j], atol=1e-12)
    np.testing.assert_allclose(exact.root_probabilities(), green.diagonal() * root_weights, atol=1e-12)
    counts = exact.n_trees_distribution()
    assert (counts.index[0], counts.index[-1]) == (2, 100)
    assert counts @ counts.index == pytest.approx(green.diagonal() @ root_weights)
    assert exact.log_posterior([0] * 150) == -np.inf
    conditioned = sample_forests(graph, root_weights, 0, n_trees=7).exact
    assert conditioned.root_probabilities().sum() == pytest.approx(7)
    assert conditioned.edge_probabilities()["probability"].sum() == pytest.approx(143)


def test_exact_invalid_request_raises():
    with pytest.raises(LimitError, match="5,000"):
        _ = sample_forests(igraph.Graph.Ring(5001), 1, 0).exact
    exact = sample_forests(nx.path_graph("abc"), n_trees=2, n_draws=0).exact
    assert exact.log_posterior([{"b", "a"}, {"c"}]) == pytest.approx(log(0.5))
    with pytest.raises(InputError, match="no label for node 'b'"):
        exact.log_posterior([0, None, 1])
    with pytest.raises(InputError, match="without n_trees"):
        exact.root_probabilities("a")
