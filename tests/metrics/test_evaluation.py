import json

import igraph as ig
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from graphclust import InputError, metrics
from graphclust.metrics import evaluation


def evaluate(*args, **options):
    output = metrics.evaluate(*args, **options)
    assert json.loads(json.dumps(output, allow_nan=False)) == output
    return output


def test_evaluate_points_returns_overall_and_per_cluster_scores():
    points, labels, truth = np.array([[10.0], [11], [0], [1], [3]]), list("aabbb"), [0, 0, 0, 1, 1]
    output = evaluate(points, labels, truth)
    assert (output["n_items"], output["n_clusters"], output["omitted"], output["errors"]) == (5, 2, {}, {})
    assert output["external"]["adjusted_rand"] == pytest.approx(sk.adjusted_rand_score(truth, labels))
    assert output["internal"]["silhouette"] == pytest.approx(sk.silhouette_score(points, labels))
    assert output["internal"]["dunn"] == 7 / 3
    rows = [(row["cluster"], row["size"], row["diameter"], row["intra_distance"]) for row in output["clusters"]]
    assert rows == [("b", 3, 3, 2), ("a", 2, 1, 1)]


def test_evaluate_inapplicable_score_is_omitted_with_reason():
    graph = nx.karate_club_graph()
    clubs = dict(graph.nodes(data="club"))
    output = evaluate(graph, clubs, similarity="weight")
    assert set(output["internal"]) == {"modularity", "conductance"}
    assert "needs distances" in output["omitted"]["dunn"]
    assert "two clusters" in evaluate([0, 1], [0, 0])["omitted"]["silhouette"]
    assert evaluate(ig.Graph(2), [0, 1])["internal"]["dunn"] is None


def test_evaluate_slow_score_requires_exact_or_sample(monkeypatch):
    monkeypatch.setattr(evaluation, "MAX_ESTIMATED_SECONDS", 0)
    points, labels = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) % 2
    assert "exact=True" in evaluate(points, labels)["omitted"]["silhouette"]
    exact, sampled = evaluate(points, labels, exact=True), evaluate(points, labels, sample=50)
    assert not exact["omitted"] and not exact["errors"]
    assert (
        abs(sampled["internal"]["silhouette"] - exact["internal"]["silhouette"]) < 4 * sampled["errors"]["silhouette"]
    )
    assert sampled["clusters"][0]["silhouette_error"] > 0


def test_evaluate_unkeyed_truth_follows_data_order():
    frame = pd.DataFrame({"x": [0, 1, 9, 10]}, index=list("abcd"))
    labels = pd.Series([0, 1, 0, 1], index=list("acbd"))
    assert evaluate(frame, labels, [5, 5, 6, 6])["external"]["rand"] == 1


def test_evaluate_excludes_noise_and_missing_labels():
    output = evaluate([0, 1, 9, 10, 5, 6], [0, 0, 1, 1, -1, np.nan], noise="-1", skip_missing=True)
    assert (output["n_items"], output["n_clusters"], output["n_skipped"], output["internal"]["dunn"]) == (6, 2, 1, 8)
    assert evaluate([0, 1], [-1, -1], noise=-1)["n_clusters"] == 0
    with pytest.raises(InputError, match="no label for 1 of 2"):
        evaluate([0, 1], [0, None])
    with pytest.raises(InputError, match="Pass the data, the truth, or both"):
        evaluate(None, [0, 1])
