"""Labels for new points and new graph nodes."""

from dataclasses import replace

import networkx
import numpy as np
import pytest
from scipy.spatial.distance import cdist

import graphclust
from graphclust import InputError, Result
from graphclust.estimators import ForestClustering, MSTClustering
from graphclust.graph.conversion import convert_data
from graphclust.graph.features import convert_features
from graphclust.prediction.api import predict_labels


def make_result(values, labels, **options):
    data = convert_data(values, **options)
    return Result(labels=np.asarray(labels), keys=data.keys, method="forest", parameters={}, data=data)


def make_topics(topics, seed):
    centers = np.random.default_rng(0).normal(size=(5, 64))
    return centers[topics] + 0.6 * np.random.default_rng(seed).normal(size=(len(topics), 64))


def predict_both_ways(result, queries, **options):
    """Predict as the estimators do and as Neo4j's assign does, and check that they agree."""
    direct = predict_labels(result, convert_data(queries), **options)
    indices = np.r_[np.full(len(queries), -1), : len(result.labels)]
    joint = predict_labels(result, convert_data(np.r_[queries, result.data.values]), result_indices=indices, **options)
    for column, joint_column in zip(direct, joint, strict=True):
        assert np.array_equal(column, joint_column[: len(queries)])
    assert np.array_equal(joint.labels[len(queries) :], result.labels)
    return direct


@pytest.mark.parametrize("seed", range(3))
def test_predict_labels_by_vote_equals_inverse_squared_vote_of_15_neighbors(seed):
    rng = np.random.default_rng(seed)
    values, labels, queries = rng.normal(size=(80, 3)), rng.integers(4, size=80), rng.normal(size=(200, 3))
    distances = cdist(queries, values)
    weights = (distances <= np.sort(distances)[:, 14:15]) / distances**2
    prediction = predict_both_ways(make_result(values, labels), queries, rule="vote", assign_all=True)
    assert np.array_equal(prediction.labels, (weights @ np.eye(4)[labels]).argmax(axis=1))
    assert np.array_equal(labels[prediction.source_indices], prediction.labels)


def test_predict_labels_with_one_near_and_four_far_neighbors_follows_near_one():
    result = make_result([[1, 0], [-3, 0], [0, 3], [0, -3], [-1.8, 2.4]], [0, 1, 1, 1, 1])
    assert predict_both_ways(result, np.zeros((1, 2)), rule="vote").labels.tolist() == [0]


@pytest.mark.parametrize("estimator", [ForestClustering(4, metric="cosine"), MSTClustering(4)])
@pytest.mark.parametrize("n_copies", [1, 4])
def test_predict_with_noise_or_unseen_topic_returns_minus_one(estimator, n_copies):
    topics = np.arange(400) % 4
    model = estimator.fit(np.tile(make_topics(topics, 1), (n_copies, 1)))
    novel = np.r_[make_topics(np.full(30, 4), 2), np.random.default_rng(3).normal(size=(30, 64))]
    assert (model.predict(novel) == -1).all()
    assert (model.predict_confidence(novel) == 0).all()
    assert (model.predict(novel, assign_all=True) >= 0).all()
    assert model.predict_confidence(novel, assign_all=True).max() < 0.5
    familiar = make_topics(topics, 4)
    assert (model.predict(familiar) == model.labels_[:400]).mean() > 0.95
    assert model.predict_confidence(familiar).mean() > 0.85


def test_predict_labels_with_cosine_and_widely_varying_distances_rejects_noise():
    rng = np.random.default_rng(0)
    labels = np.arange(600) % 6
    values = rng.normal(size=(6, 200))[labels] + rng.lognormal(-1.2, 0.5, (600, 1)) * rng.normal(size=(600, 200))
    result, noise = make_result(values, labels, metric="cosine"), rng.normal(size=(50, 200))
    assert (predict_labels(result, convert_data(noise, metric="cosine"), rule="vote").labels == -1).all()


@pytest.mark.parametrize("n_features", [1, 2, 32])
def test_predict_labels_with_unequal_densities_accepts_sparse_cluster(n_features):
    rng = np.random.default_rng(0)
    labels = np.tile(np.arange(1000) >= 950, 2).astype(int)
    values = rng.normal(size=(2000, n_features)) * (1 + 9 * labels[:, None]) + 200 * labels[:, None]
    predicted = predict_both_ways(make_result(values[:1000], labels[:1000]), values[1000:], rule="vote").labels
    assert (predicted[:950] == 0).mean() > 0.95
    assert (predicted[950:] == 1).mean() > 0.75


def test_predict_labels_with_identical_members_accepts_any_point():
    assert predict_both_ways(make_result(np.ones((4, 2)), [0] * 4), np.zeros((1, 2)), rule="vote").labels == [0]


def test_predict_labels_on_graph_follows_long_chains_and_skips_unreachable_nodes():
    graph = networkx.path_graph(40)
    graph.add_edge(40, 41)
    result = make_result(networkx.path_graph(2), [5, 7])
    indices = np.r_[0, 1, np.full(40, -1)]
    prediction = predict_labels(result, convert_data(graph), rule="vote", result_indices=indices)
    assert prediction.labels.tolist() == [5] + [7] * 39 + [-1, -1]
    assert prediction.source_indices.tolist() == [0] + [1] * 39 + [-1, -1]


def test_predict_labels_on_graph_with_features_labels_isolated_nodes_by_features():
    graph = convert_data(networkx.union(networkx.path_graph(5), networkx.empty_graph([5, 6, 7])))
    features = convert_features([[0], [1], [20], [21], [0], [0.5], [1e4], None], graph.keys)
    result, indices = make_result(networkx.path_graph(4), [0, 0, 1, 1]), np.r_[:4, [-1] * 4]
    prediction = predict_labels(result, replace(graph, features=features), rule="vote", result_indices=indices)
    assert prediction.labels[4:].tolist() == [1, 0, -1, -1]


def test_predict_labels_by_threshold_with_unused_label_equals_clustering_again():
    values = [0, 1, 10, 11, 2.4, 3.8, 5.3, 20, 21]
    result, indices = graphclust.threshold_clusters(values[:4], 1.5), np.r_[:4, [-1] * 5]
    options = {"rule": "threshold", "result_indices": indices, "first_unused_label": 9}
    assert predict_labels(result, convert_data(values), **options).labels.tolist() == [0, 0, 1, 1, 0, 0, 9, 10, 10]


def test_predict_labels_without_rule_raises():
    with pytest.raises(InputError, match="method='forest' cannot label"):
        predict_labels(make_result([0, 1], [0, 1]), convert_data([2]), rule=None)
