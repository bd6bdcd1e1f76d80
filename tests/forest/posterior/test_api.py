import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import linalg
from scipy.spatial.distance import pdist, squareform

import graphclust
from graphclust import InputError, LimitError, forest_posterior
from tests.support.forest_oracles import assert_distribution, enumerate_forest_distribution

RNG = np.random.default_rng(0)
FACTORS = RNG.normal(size=(6, 3, 5))
MATRICES = FACTORS @ FACTORS.transpose(0, 2, 1)
GRAPHS = [nx.gnp_random_graph(6, 0.5, seed) for seed in range(5)]
LAPLACIANS = [nx.laplacian_matrix(graph).toarray() for graph in GRAPHS]
SHIFTED = [matrix + 0.01 * np.eye(6) for matrix in LAPLACIANS]
DIRECTIONS = RNG.normal(size=(6, 3))


def compute_affine_distance(a, b):
    return np.linalg.norm(np.log(linalg.eigvalsh(a, b)))


def compute_log_euclidean_distance(a, b):
    return np.linalg.norm(linalg.funm(a, np.log) - linalg.funm(b, np.log))


def compute_frobenius_distance(a, b):
    return np.linalg.norm(a - b)


def compute_angle(a, b):
    return np.arccos(a @ b / np.linalg.norm(a) / np.linalg.norm(b))


def test_forest_posterior_fixed_sigma_matches_enumeration():
    points = np.random.default_rng(1).normal(size=(5, 2))
    weights = np.exp(-squareform(pdist(points, "sqeuclidean")) / (2 * 0.8**2))
    draws = forest_posterior(points, sigma=0.8, root_weight=0.2, n_draws=5000)
    assert (draws.support, draws.independent) == ("all pairs", True)
    assert_distribution(draws.parents, enumerate_forest_distribution(weights, [0.2] * 5))


@pytest.mark.parametrize(
    ("data", "metric", "objects", "distance"),
    [
        (MATRICES, "affine_invariant", MATRICES, compute_affine_distance),
        (list(MATRICES), "log_euclidean", MATRICES, compute_log_euclidean_distance),
        (MATRICES, "frobenius", MATRICES, compute_frobenius_distance),
        (GRAPHS, "affine_invariant", SHIFTED, compute_affine_distance),
        (GRAPHS, "frobenius", LAPLACIANS, compute_frobenius_distance),
        (DIRECTIONS, "sphere", DIRECTIONS, compute_angle),
        (MATRICES, compute_affine_distance, MATRICES, compute_affine_distance),
    ],
)
def test_object_metrics_match_reference_distances(data, metric, objects, distance):
    distribution = forest_posterior(data, 2.0, 1.0, 0, metric=metric).distribution
    pairs = zip(distribution.graph.source, distribution.graph.target, strict=True)
    expected = np.array([distance(objects[i], objects[j]) for i, j in pairs])
    assert len(expected) == len(data) * (len(data) - 1) // 2
    np.testing.assert_allclose(distribution.log_weight, -(expected**2) / 8, rtol=1e-7)


def test_graph_objects_are_aligned_by_node_key():
    first, second = nx.Graph([("a", "b"), ("b", "c")]), nx.Graph([("c", "b"), ("b", "a")])
    assert forest_posterior([first, second], 1, 1, 0, metric="frobenius").distribution.log_weight.tolist() == [0]


def test_objects_support_keys_learned_scales_and_neighbors():
    words = pd.Series(["aaaa", "aaab", "zzzzzzzzzzzz", "zzzzzzzzzzzy"], list("pqrs"))
    draws = forest_posterior(words, 1, 0.001, 50, metric=lambda a, b: abs(len(a) - len(b)) + (a != b))
    assert draws.point_estimate().to_sets() == [{"p", "q"}, {"r", "s"}]
    factors = np.random.default_rng(0).normal(size=(40, 2, 30)) * np.repeat([1, 100], 20)[:, None, None]
    matrices = factors @ factors.transpose(0, 2, 1)
    draws = forest_posterior(matrices, metric="affine_invariant", n_neighbors=5, n_draws=20, warm_up=20, n_chains=1)
    assert draws.support == "a graph of 5 nearest neighbors"
    assert graphclust.metrics.refines(draws.point_estimate(), np.arange(40) // 20)


def test_forest_posterior_distance_graph_uses_its_edges():
    graph = nx.Graph([(0, 1, {"km": 1.0}), (1, 2, {"km": 0.0}), (2, 3, {"km": 2.0})])
    draws = forest_posterior(graph, 1.0, 0.3, 3000, distance="km")
    assert draws.support == "the given graph"
    assert_distribution(
        draws.parents,
        enumerate_forest_distribution(
            np.exp(-(nx.to_numpy_array(graph, weight="km", nonedge=np.inf) ** 2) / 2), [0.3] * 4
        ),
    )


def test_forest_posterior_tiny_sigma_is_exact_or_raises():
    points = [0.0, 1.0, 3.0, 7.0, 7.5]
    assert forest_posterior(points, 1e-4, n_trees=2, n_draws=5).labels.tolist() == [[0, 0, 0, 1, 1]] * 5
    assert (forest_posterior(points, 1e-300, 1e-300, 5).n_trees == 5).all()
    with pytest.raises(LimitError, match="Increase sigma"):
        forest_posterior(points, 1e-300, n_trees=2)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([0, 1], {"sigma": 0}, "sigma=0 must be"),
        ([0, 1], {"sigma": 1}, "Pass root_weight"),
        ([0, 1], {"n_neighbors": "every"}, "'all'"),
        ([0, 1], {"metric": "affine"}, "affine_invariant"),
        ([0, 1], {"metric": lambda a, b: -1}, r"metric\(0, 1\)=-1 must be"),
        ([0, 1], {"metric": lambda a, b: 1}, "dimension"),
        ([0, 1], {"metric": "frobenius"}, "one matrix for each"),
        ([], {"metric": "frobenius"}, "one or more"),
        ([np.eye(2), np.eye(3)], {"metric": "frobenius"}, "one shape"),
        ([np.eye(2), np.ones((2, 2))], {"metric": "log_euclidean"}, "Matrix 1 is not"),
        ([np.eye(2), np.full((2, 2), np.nan)], {"metric": "log_euclidean"}, "Matrix 1 has"),
        ([nx.path_graph(3), nx.path_graph(4)], {"metric": "frobenius"}, "other nodes"),
        (nx.path_graph(3), {"sigma": 1, "root_weight": 1}, "use sample_forests"),
    ],
)
def test_forest_posterior_invalid_input_raises(data, options, message):
    with pytest.raises(InputError, match=message):
        forest_posterior(data, **options)
