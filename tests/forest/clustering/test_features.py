"""forest_clusters on links and node features together."""

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from graphclust import InputError, forest_clusters
from tests.support.planted_clusters import make_planted_graph


def make_features(true_labels, separation, seed=0):
    return separation * np.eye(40)[true_labels] + np.random.default_rng(seed).normal(size=(len(true_labels), 40))


def score(true_labels, *arguments, **options):
    return adjusted_rand_score(true_labels, forest_clusters(*arguments, **options).labels)


@pytest.mark.parametrize("n_clusters", [4, None])
@pytest.mark.parametrize("metric", ["cosine", "euclidean"])
def test_forest_clusters_weak_links_and_weak_features_beat_each_alone(metric, n_clusters):
    graph, true_labels = make_planted_graph(4, 200, 5, 4)
    features = make_features(true_labels, 2.2)
    best_alone = max(score(true_labels, graph, n_clusters), score(true_labels, features, n_clusters, metric=metric))
    assert score(true_labels, graph, n_clusters, features=features, metric=metric) > best_alone + 0.1


@pytest.mark.parametrize("n_clusters", [4, None])
def test_forest_clusters_unrelated_features_do_not_hurt(n_clusters):
    graph, true_labels = make_planted_graph(4, 150, 8, 2)
    features = make_features(np.random.default_rng(1).permutation(true_labels), 6)
    assert score(true_labels, graph, n_clusters, features=features) > score(true_labels, graph, n_clusters) - 0.02


@pytest.mark.parametrize("n_clusters", [4, None])
def test_forest_clusters_random_links_do_not_hurt(n_clusters):
    graph, true_labels = make_planted_graph(1, 600, 8, 0)[0], np.arange(600) // 150
    features = make_features(true_labels, 5)
    assert score(true_labels, graph, n_clusters, features=features) > score(true_labels, features, n_clusters) - 0.02


def test_forest_clusters_nodes_without_edges_or_features_use_what_they_have():
    graph, true_labels = make_planted_graph(3, 100, 10, 1)
    features = make_features(true_labels, 8)
    graph.delete_edges(graph.es.select(_incident=range(0, 300, 10)))
    features[5::10] = np.nan
    result = forest_clusters(graph, 3, features=features)
    assert not result.strays.any()
    assert adjusted_rand_score(true_labels, result.labels) > 0.97
    assert score(true_labels[::10], igraph.Graph(30), 3, features=features[::10]) == 1


def test_forest_clusters_features_are_matched_by_key_and_may_be_sparse():
    graph, true_labels = make_planted_graph(3, 50, 6, 2)
    features = make_features(true_labels, 5).clip(min=0)
    expected = forest_clusters(graph, 3, features=features).labels
    shuffled = pd.DataFrame(features).sample(frac=1, random_state=0)
    assert np.array_equal(forest_clusters(graph, 3, features=shuffled).labels, expected)
    assert score(expected, graph, 3, features=sparse.csr_array(features)) == 1


def test_forest_clusters_features_with_size_cap_respect_cap():
    graph, true_labels = make_planted_graph(3, 50, 6, 2)
    result = forest_clusters(graph, features=make_features(true_labels, 5), max_cluster_size=10)
    assert np.bincount(result.labels).max() <= 10


@pytest.mark.parametrize("features", [np.ones((5, 3)), np.arange(5.0), np.eye(5), [[1.0], None, None, None, None]])
def test_forest_clusters_degenerate_features_give_n_clusters(features):
    assert forest_clusters(nx.path_graph(5), 2, features=features).n_clusters == 2


def test_forest_clusters_invalid_features_raise():
    with pytest.raises(InputError, match="features has 3 rows, but the graph has 5 nodes"):
        forest_clusters(nx.path_graph(5), features=np.ones((3, 2)))
    with pytest.raises(InputError, match="features needs a graph"):
        forest_clusters(np.arange(8.0), features=np.ones((8, 2)))


def test_forest_clusters_isolated_node_at_feature_mean_joins_its_cluster():
    graph = igraph.disjoint_union([igraph.Graph.Full(6)] * 3 + [igraph.Graph(1)])
    result = forest_clusters(graph, 3, features=np.append(np.arange(18) // 6 * 8 + np.arange(18) % 2, 8.5))
    assert result.labels[18] == result.labels[6]
