import igraph
import networkx as nx
import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import pdist

import graphclust
from tests.support.point_sets import SHAPES, compute_distance_matrix, make_points, run_reference_kruskal

pytestmark = pytest.mark.usefixtures("both_size_paths")


def list_edges(tree):
    return list(zip(tree.source.tolist(), tree.target.tolist(), strict=True))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n_features", [1, 2, 5, 12, 70])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_spanning_tree_points_match_reference_kruskal(shape, n_features, metric):
    points = make_points(shape, 600, n_features)
    distances = compute_distance_matrix(points, metric)
    tree = graphclust.spanning_tree(points, metric=metric)
    assert list_edges(tree) == run_reference_kruskal(distances)
    np.testing.assert_allclose(tree.weight, distances[tree.source, tree.target], rtol=1e-14)


@pytest.mark.parametrize("shape", SHAPES)
def test_spanning_tree_precomputed_matches_points(shape):
    points = make_points(shape, 400, 3)
    precomputed = graphclust.spanning_tree(compute_distance_matrix(points), metric="precomputed")
    assert list_edges(precomputed) == list_edges(graphclust.spanning_tree(points))


@pytest.mark.parametrize(("metric", "n_features"), [("cosine", 3), ("cosine", 50), ("haversine", 2)])
def test_spanning_tree_spherical_metrics_match_reference(metric, n_features):
    points = np.random.default_rng(1).uniform(-90, 90, (400, n_features)) * np.r_[1, [2] * (n_features - 1)]
    distances = compute_distance_matrix(points, metric)
    tree = graphclust.spanning_tree(points, metric=metric)
    assert list_edges(tree) == run_reference_kruskal(distances)
    np.testing.assert_allclose(tree.weight, distances[tree.source, tree.target], rtol=1e-7)


@pytest.mark.parametrize("n_points", [1, 2, 3, 15, 16, 17, 33, 256, 257, 4097])
def test_spanning_tree_sizes_near_tile_width_match_scipy(n_points):
    points = make_points("islands", n_points, 2, seed=n_points)
    expected = hierarchy.linkage(pdist(points), "single")[:, 2] if n_points > 1 else []
    np.testing.assert_allclose(graphclust.spanning_tree(points, metric="euclidean").weight, expected)


def test_spanning_tree_zero_distances_are_edges():
    assert graphclust.spanning_tree([2, 2, 7]).weight.tolist() == [0, 5]


@pytest.mark.parametrize(("shape", "n_points", "n_features"), [("lattice", 70_000, 2), ("islands", 4500, 40)])
def test_spanning_tree_thread_count_changes_nothing(shape, n_points, n_features):
    points = make_points(shape, n_points, n_features)
    with graphclust.threads(1):
        single_threaded = graphclust.spanning_tree(points)
    with graphclust.threads(3):
        assert list_edges(graphclust.spanning_tree(points)) == list_edges(single_threaded)


@pytest.mark.parametrize("weight_type", ["distance", "similarity"])
@pytest.mark.parametrize("step", [1.0, 1e-15])
def test_spanning_tree_graph_matches_networkx(weight_type, step):
    graph = nx.gnm_random_graph(300, 420, seed=2)
    weights = 1 + step * np.random.default_rng(2).integers(0, 40, 420)
    nx.set_edge_attributes(graph, dict(zip(graph.edges, weights.tolist(), strict=True)), "weight")
    oracle = nx.minimum_spanning_tree(graph) if weight_type == "distance" else nx.maximum_spanning_tree(graph)
    tree = graphclust.spanning_tree(graph, **{weight_type: "weight"})
    assert tree.weight.tolist() == sorted(
        (w for *_, w in oracle.edges(data="weight")), reverse=weight_type != "distance"
    )
    assert tree.n_components == nx.number_connected_components(graph)


def test_to_linkage_matches_scipy():
    points = make_points("islands", 200, 3)
    np.testing.assert_allclose(graphclust.spanning_tree(points).to_linkage(), hierarchy.linkage(points, "single"))


def test_to_linkage_disconnected_similarities_merge_at_infinity():
    graph = igraph.Graph(5, [(0, 1), (1, 2), (3, 4)], edge_attrs={"count": [5, 1, 3]})
    rows = graphclust.spanning_tree(graph, similarity="count").to_linkage()
    assert hierarchy.is_valid_linkage(rows)
    assert rows[:, 2].tolist() == [0, 2, 4, np.inf]
    assert len(set(hierarchy.fcluster(rows, 2, "maxclust")[:3])) == 1


def test_chain_matches_networkx_path():
    points = make_points("normal", 120, 2)
    result = graphclust.mst_clusters(points, 4)
    table = result.tree.to_frame()
    oracle = nx.from_pandas_edgelist(table, edge_attr="distance")
    for i, j in np.random.default_rng(0).integers(120, size=(60, 2)).tolist():
        chain = result.chain(i, j)
        assert chain.nodes == nx.shortest_path(oracle, i, j)
        assert chain.weights == [oracle.edges[step]["distance"] for step in nx.utils.pairwise(chain.nodes)]
        if i != j:
            assert oracle.edges[chain.weakest[:2]]["distance"] == chain.weakest.weight == max(chain.weights)


def test_chain_keys_give_least_similar_link():
    graph = nx.Graph([("a", "b", {"w": 3}), ("b", "c", {"w": 2}), ("a", "c", {"w": 1}), ("x", "y", {"w": 1})])
    result = graphclust.threshold_clusters(graph, 0.5, similarity="w")
    assert result.chain("c", "a").nodes == ["c", "b", "a"]
    assert result.chain("c", "a").weakest == ("c", "b", 2)
    assert result.chain("a", "a").weakest is None
    with pytest.raises(graphclust.InputError, match="different components"):
        result.chain("a", "x")
