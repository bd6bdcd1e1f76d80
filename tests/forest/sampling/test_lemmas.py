"""The determinant lemmas behind the model's consistency, with the determinants from our elimination."""

import numpy as np
import pytest

from graphclust import sample_forests
from graphclust.forest.sampling.laplacian_inverse import LaplacianInverse

pytestmark = pytest.mark.parametrize("seed", range(10))


def make_case(seed):
    """Weights on all pairs, and a partition into at least two clusters."""
    rng = np.random.default_rng(seed)
    n = rng.integers(4, 12)
    weights = np.triu(rng.lognormal(0, rng.uniform(0.1, 2), (n, n)), 1)
    labels = rng.permutation(np.arange(n) % rng.integers(2, 5))
    return weights + weights.T, labels, [np.flatnonzero(labels == k) for k in range(labels.max() + 1)]


def build_laplacian(weights):
    return np.diag(weights.sum(axis=1)) - weights


def compute_determinant(weights, roots):
    """det(L + Q)."""
    return np.exp(LaplacianInverse(sample_forests(weights, roots, 0, similarity=True).distribution).log_total)


def count_spanning_trees(weights, members=slice(None)):
    block = weights[members][:, members]
    return compute_determinant(block, np.eye(len(block))[0])


def test_shifted_laplacian_eigenvalues_match_formula(seed):
    weights = make_case(seed)[0]
    n, values = len(weights), np.linalg.eigvalsh(build_laplacian(weights))
    a, b = np.random.default_rng(seed).uniform(0.1, 2, 2)
    shifted = np.linalg.eigvalsh(build_laplacian(weights) + a * np.eye(n) + b)
    np.testing.assert_allclose(shifted, np.sort([a + n * b, *(values[1:] + a)]))
    assert compute_determinant(weights, a) == pytest.approx(np.prod(values + a))
    assert n * count_spanning_trees(weights) == pytest.approx(np.linalg.det(build_laplacian(weights) + 1 / n))


def test_log_posterior_equals_product_of_determinants(seed):
    weights, labels, clusters = make_case(seed)
    blocks = [0.3 * np.linalg.det(build_laplacian(weights[np.ix_(c, c)]) + 1 / len(c)) for c in clusters]
    expected = np.prod(blocks) / np.linalg.det(build_laplacian(weights) + 0.3 * np.eye(len(weights)))
    assert sample_forests(weights, 0.3, 0, similarity=True).exact.log_posterior(labels) == pytest.approx(
        np.log(expected)
    )


def test_determinant_edge_update_matches_resistance_formula(seed):
    weights, heavier = make_case(seed)[0], make_case(seed)[0]
    heavier[0, 1] = heavier[1, 0] = weights[0, 1] + 2
    green = np.linalg.inv(build_laplacian(weights) + np.eye(len(weights)))
    growth = 1 + 2 * (green[0, 0] + green[1, 1] - 2 * green[0, 1])
    assert compute_determinant(heavier, 1) == pytest.approx(growth * compute_determinant(weights, 1))


def test_determinant_is_monotone_in_edges(seed):
    weights, labels, _ = make_case(seed)
    assert compute_determinant(weights, 0.1) >= compute_determinant(weights * (labels[:, None] == labels), 0.1)


def test_weak_cut_edges_bound_merge_ratio(seed):
    weights, labels, clusters = make_case(seed)
    n, is_cut = len(weights), labels[:, None] != labels
    weights = np.where(is_cut, weights * 1e-3, weights)
    epsilon, bound = weights[is_cut].max(), 1.0
    for members in clusters:
        values = np.linalg.eigvalsh(build_laplacian(weights[np.ix_(members, members)]))[1:]
        bound *= np.prod(1 + (n - len(members)) * epsilon / values)
    ratio = n * count_spanning_trees(weights) / np.prod([len(c) * count_spanning_trees(weights, c) for c in clusters])
    assert ratio <= (n * epsilon) ** (len(clusters) - 1) * bound * (1 + 1e-9)


def test_product_of_tree_counts_is_lower_bound(seed):
    weights, labels, clusters = make_case(seed)
    member = np.eye(len(clusters))[labels]
    links = np.triu(member.T @ weights @ member, 1)
    pair_counts = count_spanning_trees(links + links.T) * np.prod([count_spanning_trees(weights, c) for c in clusters])
    assert pair_counts <= count_spanning_trees(weights) * (1 + 1e-9)


def test_strong_edges_bound_split_ratio(seed):
    weights, _, clusters = make_case(seed)
    n, gamma = len(weights), weights[weights > 0].min()
    ratio = np.prod([len(c) * count_spanning_trees(weights, c) for c in clusters]) / (n * count_spanning_trees(weights))
    assert ratio <= (n * gamma) ** (1 - len(clusters)) * (1 + 1e-9)
