"""Accuracy, null models and calibration of forest_clusters on inputs with known clusters."""

import itertools

import igraph
import networkx as nx
import numpy as np
import pytest
from sklearn.datasets import load_digits, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score, roc_auc_score

from graphclust import forest_clusters, neighbor_graph
from tests.support.planted_clusters import make_blobs, make_planted_graph


def make_blocks_with_hubs():
    graph, true_labels = make_planted_graph(8, 150, 7, 1.4)
    graph.add_vertices(4)
    graph.add_edges(np.argwhere(np.random.default_rng(0).random((4, 1200)) < 0.7) + np.array([1200, 0]))
    return graph, true_labels


def make_chained_records():
    rng = np.random.default_rng(0)
    true_labels = np.repeat(np.arange(600), rng.integers(2, 9, 600))
    step = np.arange(len(true_labels))
    same = np.argwhere(np.triu(true_labels[:, None] == true_labels, 1))
    same = same[(np.diff(same).ravel() == 1) | (rng.random(len(same)) < 0.7)]
    boundaries = step[1:][np.diff(true_labels) > 0][:200]
    return igraph.Graph(
        len(true_labels), [*same.tolist(), *[(i - 1, i) for i in boundaries if true_labels[i] % 8]]
    ), true_labels


def make_unequal_topics():
    rng = np.random.default_rng(0)
    true_labels = np.repeat(np.arange(20), 300 // np.arange(1, 21))
    points = 0.8 * rng.normal(size=(20, 200))[true_labels] + rng.normal(size=(len(true_labels), 200))
    return points / np.linalg.norm(points, axis=1, keepdims=True), true_labels


def make_rounded_blobs():
    points, true_labels = make_blobs(2000, 4, 2, 7)
    return points.round(), true_labels


def make_distant_unequal_groups():
    rng, true_labels = np.random.default_rng(0), np.repeat(np.arange(5), [300, 100, 30, 10, 4])
    return 30 * rng.normal(size=(5, 5))[true_labels] + rng.normal(size=(len(true_labels), 5)), true_labels


CASES = {
    "distant unequal groups": (make_distant_unequal_groups, 0.99),
    "moons": (lambda: make_moons(600, noise=0.08, random_state=0), 0.98),
    "rings": (lambda: make_circles(600, noise=0.05, factor=0.5, random_state=0), 0.98),
    "touching Gaussians": (lambda: make_blobs(1600, 16, 2, 5), 0.92),
    "Gaussians in 50 dimensions": (lambda: make_blobs(1200, 4, 50, 6), 0.93),
    "duplicates": (make_rounded_blobs, 0.97),
    "unequal topics": (make_unequal_topics, 0.97),
    "hubs": (make_blocks_with_hubs, 0.93),
    "hundreds of blocks": (lambda: make_planted_graph(200, 30, 9, 7), 0.95),
    "chained records": (make_chained_records, 0.95),
}


@pytest.mark.parametrize("is_given", [True, False])
@pytest.mark.parametrize("name", CASES)
def test_forest_clusters_planted_clusters_are_recovered(name, is_given):
    make_input, min_score = CASES[name]
    data, true_labels = make_input()
    result = forest_clusters(data, true_labels.max() + 1 if is_given else None)
    assert adjusted_rand_score(true_labels, result.labels[: len(true_labels)]) >= min_score


def test_forest_clusters_blocks_near_detectability_threshold_are_recovered():
    graph, true_labels = make_planted_graph(4, 400, 8, 6.5)
    assert adjusted_rand_score(true_labels, forest_clusters(graph, 4).labels) > 0.6


@pytest.mark.parametrize(
    ("n_blocks", "size", "internal_degree", "external_degree"), [(2, 1500, 7, 2.5), (4, 1000, 8, 6.5)]
)
def test_forest_clusters_weak_blocks_are_counted(n_blocks, size, internal_degree, external_degree):
    graph, true_labels = make_planted_graph(n_blocks, size, internal_degree, external_degree)
    result = forest_clusters(graph)
    assert result.n_clusters == n_blocks
    assert adjusted_rand_score(true_labels, result.labels) > 0.5
    larger = forest_clusters(graph, min_cluster_size=size + 200)
    assert np.bincount(larger.labels[~larger.strays]).min() >= size + 200


@pytest.mark.parametrize("n_clusters", [8, None])
@pytest.mark.parametrize("seed", range(2))
def test_forest_clusters_unequal_blocks_are_recovered(seed, n_clusters):
    rng, sizes = np.random.default_rng(seed), 1200 // np.arange(1, 9)
    true_labels = np.repeat(np.arange(8), sizes)
    edge_probability = np.where(true_labels[:, None] == true_labels, 9 / sizes[true_labels], 3 / len(true_labels))
    graph = igraph.Graph(
        len(true_labels), np.argwhere(np.triu(rng.random(edge_probability.shape) < edge_probability, 1)).tolist()
    )
    assert adjusted_rand_score(true_labels, forest_clusters(graph, n_clusters).labels) > 0.95


def test_forest_clusters_many_weak_blocks_are_counted():
    graph, true_labels = make_planted_graph(30, 100, 4.6, 3.4)
    result = forest_clusters(graph)
    assert abs(result.n_clusters - 30) <= 1
    assert adjusted_rand_score(true_labels, result.labels) > 0.8


def test_forest_clusters_digits_and_karate_match_reference_classes():
    digits = load_digits()
    assert adjusted_rand_score(digits.target, forest_clusters(digits.data, 10).labels) > 0.78
    assert adjusted_rand_score(digits.target, forest_clusters(digits.data).labels) > 0.7
    karate = nx.karate_club_graph()
    clubs = [club for _, club in karate.nodes(data="club")]
    assert adjusted_rand_score(clubs, forest_clusters(karate, 2, similarity="weight").labels) > 0.85


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", [(400, 1), (150, 2), (1000, 2), (600, 8), (500, 60)])
def test_forest_clusters_one_gaussian_gives_one_cluster(shape, seed):
    assert forest_clusters(np.random.default_rng(seed).normal(size=shape)).n_clusters == 1


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("n_nodes", "degree"), [(60, 6), (600, 3), (600, 12)])
def test_forest_clusters_random_graph_gives_one_cluster(n_nodes, degree, seed):
    assert forest_clusters(make_planted_graph(1, n_nodes, degree, 0, seed)[0]).n_clusters == 1


def make_neighbor_graph_of_blobs():
    points, true_labels = make_blobs(2000, 4, 2, 3.5)
    return neighbor_graph(points), true_labels


@pytest.mark.parametrize(
    ("make_input", "max_error", "min_auroc"),
    [
        (lambda: make_blobs(2000, 4, 2, 3.5), 0.05, 0.85),
        (make_neighbor_graph_of_blobs, 0.05, 0.85),
        (lambda: make_planted_graph(4, 500, 7, 4), 0.05, 0.85),
    ],
)
def test_forest_clusters_overlapping_clusters_give_calibrated_probabilities(make_input, max_error, min_auroc):
    def compute_calibration_error(probability, outcomes):
        return np.abs(np.bincount((probability * 9.99).astype(int), probability - outcomes)).sum() / len(outcomes)

    data, true_labels = make_input()
    result = forest_clusters(data, 4)
    is_scored = ~result.strays
    cluster_classes = np.array([np.bincount(true_labels[result.labels == c]).argmax() for c in range(4)])
    is_correct = cluster_classes[result.labels[is_scored]] == true_labels[is_scored]
    assert compute_calibration_error(result.confidence[is_scored], is_correct) < max_error
    assert roc_auc_score(is_correct, result.confidence[is_scored]) > min_auroc
    edges = result.consensus_edges()
    assert (
        compute_calibration_error(edges.probability.to_numpy(), true_labels[edges.source] == true_labels[edges.target])
        < 1.6 * max_error
    )
    assert (result.labels[edges.source] != result.labels[edges.target]).any()


@pytest.mark.parametrize(
    "make_input",
    [
        lambda: make_blobs(2000, 4, 2, 3.5),
        lambda: make_planted_graph(4, 500, 7, 4),
    ],
)
def test_forest_clusters_overlapping_clusters_agree_between_seeds(make_input):
    data = make_input()[0]
    assert adjusted_rand_score(forest_clusters(data, 4).labels, forest_clusters(data, 4, seed=1).labels) > 0.95


def test_forest_clusters_neighbor_graph_with_equal_cuts_mostly_agrees_between_seeds():
    graph = make_neighbor_graph_of_blobs()[0]
    runs = [forest_clusters(graph, 4, seed).labels for seed in range(4)]
    assert np.mean([adjusted_rand_score(*pair) for pair in itertools.combinations(runs, 2)]) > 0.88


@pytest.mark.parametrize("n_clusters", [6, None])
def test_forest_clusters_blocks_with_random_distances_are_recovered(n_clusters):
    graph, true_labels = make_planted_graph(6, 1000, 6, 2.5)
    graph.es["km"] = np.random.default_rng(0).uniform(1, 2.5, graph.ecount())
    assert adjusted_rand_score(true_labels, forest_clusters(graph, n_clusters, distance="km").labels) > 0.9


def test_forest_clusters_near_duplicates_do_not_fragment_clusters():
    points, true_labels = make_blobs(120, 4, 2, 10)
    copies = np.repeat(points, 5, axis=0) + 1e-6 * np.random.default_rng(0).normal(size=(600, 2))
    assert adjusted_rand_score(np.repeat(true_labels, 5), forest_clusters(copies).labels) == 1


@pytest.mark.parametrize("n_clusters", [None, 4])
def test_forest_clusters_distant_identical_rows_form_own_cluster(n_clusters):
    labels = forest_clusters(np.r_[np.zeros((300, 2)), 50 + make_blobs(600, 3, 2, 12)[0]], n_clusters).labels
    assert labels[0] not in labels[300:]


def test_forest_clusters_far_outlier_is_separate_or_uncertain():
    result = forest_clusters(np.r_[np.random.default_rng(0).normal(size=(30, 4)), np.full((1, 4), 250.0)])
    assert result.same_cluster(0, 30) < 0.1


def test_forest_clusters_arbitrary_cuts_get_low_confidence():
    assert forest_clusters(igraph.Graph.Lattice([40, 40], circular=True)).confidence.mean() < 0.8
    points = np.random.default_rng(0).random((1500, 2))
    assert np.mean([forest_clusters(points, seed=seed).confidence for seed in range(5)]) < 0.7
    assert forest_clusters(make_planted_graph(1, 600, 8, 0)[0], 4).confidence.mean() < 0.6
    assert forest_clusters(np.random.default_rng(0).normal(size=(600, 40)), 4).confidence.mean() < 0.7


def test_forest_clusters_stars_around_hub_are_separate():
    graph = nx.Graph([("hub", document) for document in range(100)])
    graph.add_edges_from((document, (document, leaf)) for document in range(100) for leaf in range(4))
    assert nx.community.modularity(graph, forest_clusters(graph).to_sets()) > 0.7


def test_forest_clusters_weak_link_between_two_pairs_is_cut():
    graph = igraph.Graph([(0, 1), (2, 3), (1, 2)], edge_attrs={"weight": [0.9, 0.9, 0.01]})
    assert forest_clusters(graph, similarity="weight").labels.tolist() == [0, 0, 1, 1]


def test_forest_clusters_two_distant_groups_of_seven_points_give_two_clusters():
    for seed in range(20):
        points = 100 * np.eye(2)[np.arange(14) % 2] + np.random.default_rng(seed).normal(size=(14, 2))
        assert forest_clusters(points).n_clusters == 2


def test_forest_clusters_small_graph_is_split_only_if_draws_agree():
    assert forest_clusters(nx.florentine_families_graph()).n_clusters > 1
    assert forest_clusters(nx.complete_graph(20)).n_clusters == forest_clusters(nx.star_graph(20)).n_clusters == 1


@pytest.mark.parametrize("n_clusters", [100, None])
def test_forest_clusters_many_weak_blocks_are_separated(n_clusters):
    graph, true_labels = make_planted_graph(100, 30, 6, 8)
    assert adjusted_rand_score(true_labels, forest_clusters(graph, n_clusters).labels) > 0.93


@pytest.mark.parametrize("seed", range(3))
def test_forest_clusters_weak_structure_never_gives_single_nodes(seed):
    graph, true_labels = make_planted_graph(4, 200, 5, 4, seed)
    features = 2.2 * np.eye(40)[true_labels] + np.random.default_rng(seed).normal(size=(800, 40))
    assert forest_clusters(graph, features=features, metric="euclidean").n_clusters <= 8
