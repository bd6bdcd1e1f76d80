"""The exact forest distribution, by enumerating all rooted forests in rational arithmetic."""

from collections import Counter
from fractions import Fraction
from itertools import product
from math import prod

import numpy as np
from scipy import stats


def enumerate_forest_distribution(weights, root_weights, prior=None):
    """The probability of each tuple of parents. ``prior`` maps a number of trees to a weight."""
    n_nodes = len(weights)
    options = [
        [(j, Fraction(w)) for j, w in [(-1, root_weights[i]), *enumerate(weights[i])] if w > 0 and j != i]
        for i in range(n_nodes)
    ]
    expected_distribution = {}
    for choice in product(*options):
        parents = tuple(j for j, _ in choice)
        factor = 1 if prior is None else Fraction(prior.get(parents.count(-1), 0))
        if factor and find_roots(parents):
            expected_distribution[parents] = factor * prod(w for _, w in choice)
    total = sum(expected_distribution.values())
    return {parents: weight / total for parents, weight in expected_distribution.items()}


def find_roots(parents):
    """Each node's root, or None if there is a cycle."""
    roots = list(range(len(parents)))
    for _ in parents:
        roots = [node if parents[node] < 0 else parents[node] for node in roots]
    return tuple(roots) if all(parents[node] < 0 for node in roots) else None


def to_partition(parents):
    roots = find_roots(parents)
    return tuple(roots.index(root) for root in roots)


def compute_marginal(expected_distribution, feature):
    probabilities = Counter()
    for parents, probability in expected_distribution.items():
        probabilities[feature(parents)] += float(probability)
    return probabilities


def assert_distribution(parents, expected_distribution):
    """A chi-squared test, with the rare forests pooled."""
    frequencies = Counter(map(tuple, np.asarray(parents).tolist()))
    assert all(expected_distribution.get(forest, 0) > 1e-9 for forest in frequencies)
    expected = np.array([float(probability) for probability in expected_distribution.values()]) * len(parents)
    observed, is_common = np.array([frequencies[forest] for forest in expected_distribution]), expected >= 5
    rare = stats.poisson(expected[~is_common].sum() + 1e-9)
    assert rare.ppf(1e-5) <= observed[~is_common].sum() <= rare.isf(1e-5)
    statistic = ((observed - expected)[is_common] ** 2 / expected[is_common]).sum()
    assert stats.chi2.sf(statistic, is_common.sum()) > 1e-4


def build_symmetric_matrix(n_nodes, edges):
    weights = np.zeros((n_nodes, n_nodes))
    for (i, j), weight in edges.items():
        weights[i, j] = weights[j, i] = weight
    return weights


def make_random_weights(seed, n_nodes=5):
    rng = np.random.default_rng(seed)
    weights = np.triu(rng.uniform(0.1, 2, (n_nodes, n_nodes)), 1)
    return weights + weights.T, rng.uniform(0.1, 1, n_nodes)


def make_extreme_weights(seed, n_nodes=5):
    """Weights on a few scales from 1e-300 to 1e300, so that several forests are likely."""
    rng = np.random.default_rng(seed)
    scales = 10.0 ** np.array([-300, *rng.integers(-300, 300, 1), 300])
    weights = np.triu(
        rng.uniform(0.5, 2, (n_nodes, n_nodes)) * rng.choice(scales, (n_nodes, n_nodes), p=[0.5, 0.3, 0.2]), 1
    )
    return weights + weights.T, rng.uniform(0.5, 2, n_nodes) * rng.choice(scales, n_nodes, p=[0.75, 0.2, 0.05])
