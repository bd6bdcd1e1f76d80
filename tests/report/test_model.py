"""The data that the page holds."""

import json
import re
from dataclasses import replace

import networkx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import silhouette_samples

import graphclust
from graphclust.graph.keys import Keys
from graphclust.partition.coclustering import Memberships
from graphclust.report.model import ModelBuilder
from graphclust.report.sections import format_python_call

CLASSES = np.repeat([0, 1, 2], 30)
BLOBS = np.random.default_rng(0).normal(size=(90, 8)) + 15 * np.eye(8)[CLASSES]


def build_model(result, max_nodes=1000, **options):
    return ModelBuilder(result, max_nodes, **options).build_model()


@pytest.mark.parametrize(
    "run_method",
    [
        lambda: graphclust.mst_clusters([3], 1),
        lambda: graphclust.mst_clusters([[1, 2, 3]], 1),
        lambda: graphclust.mst_clusters(np.zeros((5, 4)), 2),
        lambda: graphclust.mst_clusters(BLOBS[:, :2] * 1e150, 2),
        lambda: graphclust.mst_clusters(sparse.random_array((40, 900), density=0.02, rng=0), 2, metric="cosine"),
        lambda: graphclust.threshold_clusters([[52, 13], [48, 2]], 5, metric="haversine"),
        lambda: graphclust.diameter_clusters(
            pd.Series([1, 2, 9], ["a\ud800", ("b", 1), None], name="x", dtype=float), 2
        ),
        lambda: graphclust.mst_clusters(np.corrcoef(BLOBS), 3, similarity=True),
        lambda: graphclust.forest_clusters(networkx.empty_graph(3)),
        lambda: graphclust.ensemble_clusters(BLOBS, 3, n_runs=3),
        lambda: graphclust.consensus_clusters([[0, 0, 1], [0, None, 1]]),
        lambda: graphclust.anticlusters(BLOBS, 3, budget=0.05),
        lambda: graphclust.anticlusters(networkx.path_graph(6), 2, budget=0.05),
        lambda: graphclust.resolve_entities(networkx.empty_graph(2)),
        lambda: replace(graphclust.mst_clusters(BLOBS, 3), data=None),
    ],
)
def test_report_with_small_or_degenerate_result_holds_its_labels(run_method, tmp_path):
    result = run_method()
    result.report(path := tmp_path / "report.html")
    model = json.loads(re.search('id="model"[^>]*>([^<]*)', path.read_text(encoding="utf-8"))[1])
    level = model["levels"][model["mainLevel"]]
    assert level["labels"] == np.where(result.strays, -1, result.labels).tolist()
    assert len(level["clusters"]) == result.n_clusters


def test_build_model_silhouettes_equal_scikit_learn():
    [level] = build_model(replace(graphclust.mst_clusters(BLOBS, 3), labels=np.array([0, 3, 7])[CLASSES]))["levels"]
    expected = silhouette_samples(BLOBS, CLASSES).reshape(3, -1).mean(axis=1)
    assert [cluster["measures"][0] for cluster in level["clusters"]] == pytest.approx(expected, abs=1e-4)


def test_build_model_link_weights_equal_networkx_cut_sizes():
    graph = networkx.les_miserables_graph()
    result = graphclust.forest_clusters(graph, 5, similarity="weight")
    members = result.to_sets()
    for cluster in build_model(result)["levels"][0]["clusters"]:
        cuts = {
            label: networkx.cut_size(graph, members[cluster["label"]], other, "weight")
            for label, other in enumerate(members)
        }
        assert dict(cluster["links"]) == {
            label: cut for label, cut in cuts.items() if cut and label != cluster["label"]
        }


def test_build_model_with_renumbered_labels_maps_memberships_to_labels():
    memberships = Memberships(np.array([[0, -1], [0, 1], [1, -1]], np.int32), np.array([[1, 0], [0.6, 0.4], [1, 0]]))
    fields = {
        "confidence": np.array([1, 0.6, 1]),
        "coclustering": memberships,
        "levels": np.array([[0, 0, 0], [0, 0, 1]]),
    }
    model = build_model(
        graphclust.Result(labels=np.array([8, 8, 5]), keys=Keys(range(3)), method="forest", parameters={}, **fields)
    )
    assert model["nodes"]["alternatives"] == {"lengths": [0, 1, 0], "targets": [5], "values": [0.4]}
    assert [level["labels"] for level in model["levels"]] == [[0, 0, 0], [8, 8, 5]]


def test_build_model_embeds_only_attributes_with_findings():
    attributes = {
        "team": np.array(["red", "green", "blue"])[CLASSES],
        "token": [f"secret{index}" for index in range(90)],
    }
    model = build_model(graphclust.mst_clusters(BLOBS, 3), attributes=attributes)
    assert [column["name"] for column in model["nodes"]["columns"]] == ["team"]
    assert "secret" not in json.dumps(model)
    assert "Officer" not in json.dumps(
        build_model(graphclust.forest_clusters(networkx.karate_club_graph(), weighted=False), attributes={})
    )


def test_build_model_beyond_max_nodes_keeps_true_sizes_and_valid_indices():
    model = build_model(graphclust.mst_clusters(BLOBS, 3), max_nodes=20)
    assert [cluster["size"] for cluster in model["levels"][0]["clusters"]] == [30] * 3
    nodes = model["nodes"]
    points, partners = BLOBS[list(map(int, nodes["names"]))], nodes["partners"]
    assert len(points) == 20
    distances = np.linalg.norm(points.repeat(partners["lengths"], axis=0) - points[partners["targets"]], axis=1)
    assert partners["values"] == pytest.approx(distances, rel=1e-4)


def test_format_python_call_reproduces_result():
    data = [[0, 0, -1, -1]] * 2
    call = format_python_call(graphclust.consensus_clusters(data, noise=-1))
    assert eval(call, {"graphclust": graphclust, "data": data}).labels.tolist() == [0, 0, 1, 2]
