"""scikit-learn's own checks, and agreement with the functions."""

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN, KMeans
from sklearn.datasets import make_blobs
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import graphclust
from graphclust import estimators
from graphclust.registry import METHODS

X, Y = make_blobs(160, centers=[[0, 0], [12, 0], [0, 12]], random_state=0)
CLUSTERERS = [
    estimators.ForestClustering(3),
    estimators.MSTClustering(3),
    estimators.ThresholdClustering(0.5),
    estimators.DiameterClustering(fraction=0.5),
    estimators.EnsembleClustering(3, n_runs=4),
    estimators.ConsensusClustering(3, estimators=[KMeans(3, n_init=2), DBSCAN()]),
]
ESTIMATORS = [*CLUSTERERS, estimators.Anticlustering(budget=0.01)]


def get_class_name(estimator):
    return type(estimator).__name__


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=get_class_name)
def test_check_estimator_passes(estimator):
    outcomes = check_estimator(estimator, on_fail=None)
    assert [(check["check_name"], check["exception"]) for check in outcomes if check["status"] == "failed"] == []


def test_get_params_covers_registry_options():
    for method in METHODS.values():
        if method.input_types == ("graph",):  # estimators take points
            continue
        [estimator] = [model for model in ESTIMATORS if get_class_name(model).lower().startswith(method.name)]
        expected = {option.name for option in method.options if "column" not in option.kind} - {"seed", "previous"}
        assert expected <= set(estimator.get_params())


@pytest.mark.parametrize("estimator", CLUSTERERS, ids=get_class_name)
def test_predict_in_pipeline_recovers_blobs(estimator):
    table = pd.DataFrame(X * [1, 1000], index=[f"row {i}" for i in range(len(X))], columns=["a", "b"])
    model = make_pipeline(StandardScaler().set_output(transform="pandas"), estimator).fit(table[:130])
    assert adjusted_rand_score(Y[:130], estimator.labels_) == 1
    assert np.array_equal(model.predict(table[:130]), estimator.labels_)
    assert adjusted_rand_score(Y, model.predict(table)) > 0.95
    assert estimator.result_.nodes == list(table.index[:130])


def test_fit_equals_function():
    forest = estimators.ForestClustering(random_state=4).fit(X)
    assert np.array_equal(forest.confidence_, graphclust.forest_clusters(X, seed=4).confidence)
    groups = estimators.Anticlustering(sizes=[100, 60], budget=0.1).fit_predict(X, categories=Y)
    assert np.array_equal(groups, graphclust.anticlusters(X, sizes=[100, 60], budget=0.1, categories=Y).labels)


@pytest.mark.parametrize("metric", ["euclidean", "precomputed"])
def test_predict_applies_threshold_and_diameter(metric):
    new = np.random.default_rng(0).uniform(-4, 15, (300, 2))
    distances = cdist(new, X)
    fitted, queries = (cdist(X, X), distances) if metric == "precomputed" else (X, new)
    nearest = distances.argmin(axis=1)
    model = estimators.ThresholdClustering(1, metric=metric).fit(fitted)
    assert np.array_equal(model.predict(queries), np.where(distances.min(axis=1) < 1, model.labels_[nearest], -1))
    model = estimators.DiameterClustering(4, metric=metric).fit(fitted)
    farthest = (distances * (model.labels_[nearest, None] == model.labels_)).max(axis=1)
    assert np.array_equal(model.predict(queries), np.where(farthest <= 4, model.labels_[nearest], -1))


def test_fit_with_cap_and_previous_keeps_sizes_and_labels():
    table = pd.DataFrame(X, columns=["width", "height"])
    model = estimators.ForestClustering(max_cluster_size=20).fit(table[:155])
    labels, previous = model.labels_, model.result_
    assert np.bincount(labels).max() <= 20
    assert (model.fit(table, previous=previous).labels_[:155] == labels).mean() > 0.9
    assert model.result_.plot().layout.xaxis.title.text == "width"


def test_predict_with_sparse_text_features_finds_topic():
    texts = ["red apple pie", "green apple pie", "apple tart pie", "fast car engine", "old car engine"]
    model = make_pipeline(TfidfVectorizer(), estimators.MSTClustering(2, metric="cosine")).fit(texts)
    assert model.predict(["apple pie", "car engine"]).tolist() == [0, 1]
