import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import graphclust
from graphclust.construction import neighbor_graph
from graphclust.graph.conversion import convert_data
from graphclust.neighbors import approximate
from tests.support.point_sets import compute_distance_matrix, make_points, run_reference_kruskal


@pytest.fixture
def always_approximate(monkeypatch):
    """Real inputs are approximated only at sizes that are too slow for a test."""
    monkeypatch.setattr(
        neighbor_graph, "should_approximate", lambda search_index, n_neighbors: len(search_index.space) > 1000
    )


@pytest.mark.parametrize(
    ("metric", "n_features"), [("euclidean", 2), ("euclidean", 60), ("cosine", 5), ("manhattan", 3), ("haversine", 2)]
)
def test_neighbor_graph_has_neighbors_and_tree_edges(metric, n_features):
    points = make_points("islands", 300, n_features)
    distances = compute_distance_matrix(points, metric)
    nearest = np.argsort(distances)[:, 1:5]
    expected = {tuple(sorted((i, j))) for i in range(300) for j in nearest[i].tolist()}
    expected = sorted(expected | set(run_reference_kruskal(distances)))
    graph = graphclust.neighbor_graph(points, metric, 4)
    assert graph.get_edgelist() == expected
    np.testing.assert_allclose(graph.es["distance"], [distances[edge] for edge in expected], rtol=1e-7, atol=1e-14)
    assert min(graph.es["similarity"]) > 0
    assert graph["graphclustRecall"] == 1
    precomputed = graphclust.neighbor_graph((distances + distances.T) / 2, "precomputed", 4)
    assert precomputed.get_edgelist() == expected


def test_neighbor_graph_keeps_weight_type_and_keys():
    frame = pd.DataFrame({"x": [0, 1, 5, 6]}, index=list("abcd"))
    graph = graphclust.neighbor_graph(frame)
    assert graphclust.mst_clusters(graph, 2).to_sets() == [{"a", "b"}, {"c", "d"}]
    assert (convert_data(graph).weight_type, convert_data(graph).n_neighbors) == ("distance", 3)
    assert convert_data(graph, similarity="similarity").weight_type == "similarity"


@pytest.mark.parametrize("points", [[7], [7, 7], [7] * 100, [0] * 50 + [1] * 50])
def test_neighbor_graph_degenerate_points_are_connected(points):
    assert graphclust.neighbor_graph(points).is_connected()


@pytest.mark.parametrize("data", [nx.path_graph(3), sparse.eye_array(3) * 2])
def test_neighbor_graph_graph_input_raises(data):
    with pytest.raises(graphclust.InputError, match="a graph already"):
        graphclust.neighbor_graph(data)


def test_neighbor_graph_over_memory_limit_raises():
    with pytest.raises(graphclust.LimitError, match="neighbors"):
        graphclust.neighbor_graph(np.arange(1_000_000), n_neighbors=999_999)


@pytest.mark.usefixtures("always_approximate")
@pytest.mark.parametrize(
    ("shape", "metric", "n_points"),
    [
        ("normal", "cosine", 7000),
        ("specks", "euclidean", 3000),
        ("islands", "manhattan", 3000),
        ("duplicates", "euclidean", 8000),
    ],
)
def test_neighbor_graph_approximate_is_connected_and_reports_recall(shape, metric, n_points):
    points = make_points(shape, n_points, 24)
    with graphclust.threads(1):
        graph = graphclust.neighbor_graph(points, metric, 10)
    with graphclust.threads(3):
        assert graphclust.neighbor_graph(points, metric, 10).get_edgelist() == graph.get_edgelist()
    assert graph.is_connected()
    distances = compute_distance_matrix(points[:300], metric, points)
    radius = np.partition(distances, 10)[:, 10]
    recall = np.mean([min(10, (distances[i, graph.neighbors(i)] <= radius[i]).sum()) / 10 for i in range(300)])
    assert 0.8 < graph["graphclustRecall"] <= recall + 0.04
    edges = [edge for edge in graph.es if edge.source < 300]
    np.testing.assert_allclose([e["distance"] for e in edges], [distances[e.tuple] for e in edges], rtol=1e-9)


@pytest.mark.usefixtures("always_approximate")
def test_neighbor_graph_approximate_tight_clusters_are_connected():
    rng = np.random.default_rng(0)
    points = np.repeat(rng.normal(size=(1500, 12)), 6, axis=0) + 0.01 * rng.normal(size=(9000, 12))
    assert graphclust.neighbor_graph(points, n_neighbors=3).is_connected()


@pytest.mark.usefixtures("always_approximate")
def test_neighbor_graph_centroid_hierarchy_keeps_recall(monkeypatch):
    monkeypatch.setattr(approximate, "_CELL_SIZE", 4)
    points = make_points("islands", 5000, 12)
    actual, expected = (set(graphclust.neighbor_graph(points, exact=exact).get_edgelist()) for exact in (False, True))
    assert len(actual & expected) > 0.85 * len(expected)


@pytest.mark.usefixtures("always_approximate")
@pytest.mark.parametrize(("scale", "n_neighbors"), [(1e-200, 5), (1e200, 5), (1, 120)])
def test_neighbor_graph_approximate_keeps_recall_at_any_scale(scale, n_neighbors):
    points = make_points("islands", 2500, 17)
    points[0] *= 1e6  # one outlier must not coarsen the others' codes
    actual = graphclust.neighbor_graph(points * scale, n_neighbors=n_neighbors).get_edgelist()
    expected = graphclust.neighbor_graph(points, n_neighbors=n_neighbors, exact=True).get_edgelist()
    assert len(set(actual) & set(expected)) > 0.9 * len(expected)


@pytest.mark.usefixtures("always_approximate")
def test_neighbor_graph_oversized_cells_are_connected(monkeypatch):
    monkeypatch.setattr(approximate, "_MAX_CELL_SIZE", 4)
    graph = graphclust.neighbor_graph(make_points("normal", 1500, 12), n_neighbors=70)
    assert graph.is_connected()
    assert min(graph.degree()) >= 70


@pytest.mark.usefixtures("always_approximate")
def test_neighbor_graph_exact_overrides_approximation():
    points = make_points("normal", 1100, 30)
    graph = graphclust.neighbor_graph(points, n_neighbors=2, exact=True)
    assert convert_data(graph).recall is None
    assert set(run_reference_kruskal(compute_distance_matrix(points))) <= set(graph.get_edgelist())
