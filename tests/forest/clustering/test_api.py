"""forest_clusters through its public interface: invariants, edge cases and errors."""

import tracemalloc
from itertools import pairwise

import igraph
import networkx as nx
import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

import graphclust
from graphclust import InputError, forest_clusters
from tests.support.planted_clusters import make_blobs, make_planted_graph


def assert_valid_result(result):
    cluster_labels = result.labels[~result.strays]
    sizes = np.bincount(cluster_labels)
    assert len(sizes) == result.n_clusters
    assert (np.diff(sizes) <= 0).all()
    assert (result.labels[result.strays] >= result.n_clusters).all()
    assert np.bincount(result.labels).all()
    assert ((result.confidence > 0) & (result.confidence <= 1)).all()
    if result.parameters["n_clusters"] is None:
        scores = result.details["k_scores"]
        assert scores[scores[:, 1].argmax(), 0] == result.n_clusters
        assert result.details["k_reason"]
    for coarse, fine in pairwise([] if result.levels is None else result.levels):
        assert len(set(zip(coarse, fine, strict=True))) == fine.max() + 1 > coarse.max() + 1
    edges = result.consensus_edges()
    assert len(edges) <= 4 * len(result.labels)
    assert edges.probability.between(0, 1).all()
    assert len({frozenset(pair) for pair in zip(edges.source, edges.target, strict=True)}) == len(edges)


@pytest.mark.parametrize("seed", range(24))
def test_forest_clusters_random_small_graph_gives_n_connected_clusters(seed):
    rng = np.random.default_rng(seed)
    n_nodes = int(rng.integers(2, 40))
    graph = nx.compose(
        nx.gnp_random_graph(n_nodes, rng.random() ** 2, seed=seed), nx.random_labeled_tree(n_nodes, seed=seed)
    )
    for edge in graph.edges:
        graph.edges[edge]["w"] = float(10 ** rng.normal(scale=rng.choice([0.1, 1, 30])))
    options = [{"weighted": False}, {"similarity": "w"}, {"distance": "w"}][seed % 3]
    for n_clusters in (None, 1, int(rng.integers(1, n_nodes + 1)), n_nodes):
        result = forest_clusters(graph, n_clusters, seed, hierarchy=True, **options)
        assert_valid_result(result)
        assert all(nx.is_connected(graph.subgraph(nodes)) for nodes in result.to_sets())
        assert n_clusters in (None, result.n_clusters)


@pytest.mark.parametrize("seed", range(16))
def test_forest_clusters_random_small_point_set_gives_n_clusters(seed):
    rng = np.random.default_rng(seed)
    points = rng.standard_t(2, size=(rng.integers(1, 90), rng.choice([1, 2, 3, 20]))).round(rng.integers(0, 4))
    n_distinct = len(np.unique(points + 0.0, axis=0))
    for n_clusters in (None, int(rng.integers(1, n_distinct + 1)), n_distinct):
        result = forest_clusters(points, n_clusters, seed, hierarchy=True, metric=["euclidean", "manhattan"][seed % 2])
        assert_valid_result(result)
        assert n_clusters in (None, result.n_clusters)


@pytest.mark.parametrize("n_clusters", [0, 5, 2.5, "2", True])
def test_forest_clusters_invalid_n_clusters_states_range(n_clusters):
    with pytest.raises(InputError, match="from 1 to 4"):
        forest_clusters([0, 1, 2, 3], n_clusters)


def test_forest_clusters_n_clusters_above_distinct_count_raises():
    with pytest.raises(InputError, match="from 1 to 2, the number of distinct points"):
        forest_clusters([1, 1, 5, 5], 3)
    graph = igraph.Graph(12, [(0, i) for i in range(1, 8)], edge_attrs={"km": [0] * 7})
    with pytest.raises(InputError, match="from 1 to 1, the number of distinct nodes outside strays"):
        forest_clusters(graph, 2, distance="km", min_cluster_size=2)


def test_forest_clusters_degenerate_input_gives_trivial_partition():
    with pytest.raises(InputError, match="no nodes"):
        forest_clusters(nx.Graph())
    assert forest_clusters(nx.empty_graph(1)).labels.tolist() == [0]
    assert forest_clusters(nx.empty_graph(4)).labels.tolist() == [0, 1, 2, 3]
    assert forest_clusters(nx.empty_graph(4), 4).n_clusters == 4
    assert forest_clusters([3, 3, 3, 8, 8]).labels.tolist() == [0, 0, 0, 1, 1]
    assert forest_clusters([3.0] * 5).labels.tolist() == [0] * 5


def test_forest_clusters_n_clusters_below_component_count_raises():
    graph = nx.disjoint_union_all([nx.complete_graph(6)] * 3)
    with pytest.raises(InputError, match="3 components"):
        forest_clusters(graph, 2)
    assert forest_clusters(graph).n_clusters == 3


@pytest.mark.parametrize("n_clusters", [4, None])
def test_forest_clusters_strays_do_not_count_toward_n_clusters(n_clusters):
    graph, true_labels = make_planted_graph(4, 100, 10, 1)
    graph.add_vertices(30)
    graph.add_edges([(i, i + 1) for i in range(420, 430, 2)])
    result = forest_clusters(graph, n_clusters)
    assert_valid_result(result)
    assert result.n_clusters == 4
    assert np.flatnonzero(result.strays).tolist() == list(range(400, 430))
    assert adjusted_rand_score(true_labels, result.labels[:400]) > 0.97
    assert (result.same_cluster(420, 421), result.same_cluster(420, 422), result.same_cluster(0, 400)) == (1, 0, 0)


def test_forest_clusters_disconnected_graph_keeps_components_apart():
    graph = nx.disjoint_union(nx.karate_club_graph(), nx.les_miserables_graph())
    labels = forest_clusters(graph, 5, weighted=False).labels
    assert not set(labels[:34]) & set(labels[34:])


@pytest.mark.parametrize("n_clusters", [2, None])
@pytest.mark.parametrize("n_ties", [1, 2, 5])
def test_forest_clusters_node_between_two_cliques_gets_confidence_half(n_clusters, n_ties):
    graph = nx.disjoint_union(nx.complete_graph(5), nx.complete_graph(5))
    graph.add_edges_from(("bridge", clique + i) for clique in (0, 5) for i in range(n_ties))
    result = forest_clusters(graph, n_clusters)
    assert result.n_clusters == 2
    assert result.confidence[-1] == pytest.approx(0.5, abs=0.1)
    assert result.confidence[:10].min() > 0.95
    assert result.same_cluster("bridge", 3) == pytest.approx(0.5, abs=0.1)
    assert set(result.consensus_edges().query("target == 'bridge'").source // 5) == {0, 1}


@pytest.mark.parametrize("n_clusters", [2, None])
def test_forest_clusters_negligible_bridge_is_cut(n_clusters):
    graph = igraph.Graph([(0, 1), (1, 2), (0, 2), (3, 4), (4, 5), (3, 5), (2, 3)], edge_attrs={"w": [1] * 6 + [1e-30]})
    assert forest_clusters(graph, n_clusters, similarity="w").labels.tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    "transform", [lambda x: x * 1e-12, lambda x: x * 1e40, lambda x: x * 1e-200, lambda x: x + 1e9]
)
def test_forest_clusters_scaled_or_shifted_points_give_same_result(transform):
    for points in (make_moons(300, noise=0.1, random_state=0)[0], make_blobs(300, 3, 2, 4)[0]):
        expected, actual = forest_clusters(points), forest_clusters(transform(points))
        assert np.array_equal(expected.labels, actual.labels)
        assert np.allclose(expected.confidence, actual.confidence, atol=1e-3)


def test_forest_clusters_scaled_similarities_give_same_result():
    graph = nx.les_miserables_graph()
    for *_, values in graph.edges(data=True):
        values["tiny"] = values["weight"] * 2.0**-900
    expected, tiny = (forest_clusters(graph, similarity=name) for name in ("weight", "tiny"))
    assert np.array_equal(expected.labels, tiny.labels)
    assert expected.confidence[expected.nodes.index("Myriel")] > 0.9


@pytest.mark.parametrize(
    "data", [make_blobs(1500, 4, 2, 3)[0], make_blobs(600, 3, 40, 5)[0], make_planted_graph(3, 200, 6, 3)[0]]
)
def test_forest_clusters_thread_count_gives_same_result(data):
    with graphclust.threads(1):
        one = forest_clusters(data)
    with graphclust.threads(3):
        three = forest_clusters(data)
    assert np.array_equal(one.labels, three.labels)
    assert np.array_equal(one.confidence, three.confidence)


@pytest.mark.parametrize("data", [make_blobs(400, 5, 2, 5)[0], nx.Graph(nx.les_miserables_graph().edges)])
@pytest.mark.parametrize("n_clusters", [None, 3])
def test_forest_clusters_min_cluster_size_holds(data, n_clusters):
    min_cluster_size = len(data) // 6
    result = forest_clusters(data, n_clusters, min_cluster_size=min_cluster_size)
    assert np.bincount(result.labels).min() >= min_cluster_size
    assert n_clusters in (None, result.n_clusters)


def test_forest_clusters_hierarchy_is_nested_and_includes_both_scales():
    points, family = make_blobs(1200, 3, 2, 0)
    group = np.arange(1200) % 4
    points += 200 * np.eye(3)[family, :2] + 12 * np.column_stack(np.divmod(group, 2))
    result = forest_clusters(points, 12, hierarchy=True)
    assert any(np.array_equal(level, result.labels) for level in result.levels)
    assert any(adjusted_rand_score(family, level) == 1 for level in result.levels)
    assert_valid_result(result)


def test_forest_clusters_insufficient_memory_raises_with_estimate(monkeypatch):
    monkeypatch.setattr("graphclust.runtime.memory.get_available_memory", lambda: 10**8)
    with pytest.raises(graphclust.LimitError, match=r"needs about \d\.\d\d GB, and 0.10 GB is free"):
        forest_clusters(np.arange(500_000.0))


@pytest.mark.parametrize(("n_nodes", "n_clusters"), [(4, 2), (6, 3), (9, 2), (20, 4), (60, 5)])
def test_forest_clusters_evenly_spaced_points_give_intervals(n_nodes, n_clusters):
    for seed in range(4):
        assert np.count_nonzero(np.diff(forest_clusters(range(n_nodes), n_clusters, seed).labels)) == n_clusters - 1


def test_forest_clusters_higher_min_cluster_size_merges_only_undersized_clusters():
    graph = nx.Graph(nx.les_miserables_graph().edges)
    before = forest_clusters(graph)
    smallest = min(before.to_sets(), key=len)
    assert np.array_equal(forest_clusters(graph, min_cluster_size=len(smallest)).labels, before.labels)
    after = forest_clusters(graph, min_cluster_size=len(smallest) + 1).to_sets()
    large = [nodes for nodes in before.to_sets() if len(nodes) > len(smallest)]
    assert all(sum(nodes <= merged for nodes in large) <= 1 for merged in after)
    assert all(any(nodes <= merged for merged in after) for nodes in before.to_sets())


def test_forest_clusters_many_clusters_on_weighted_star_use_linear_memory():
    star = igraph.Graph.Star(20_000)
    star.es["weight"] = np.random.default_rng(0).uniform(1, 2, star.ecount())
    forest_clusters(star.subgraph(range(300)), 40, similarity="weight")  # compiles the kernels
    tracemalloc.start()
    result = forest_clusters(star, 4000, similarity="weight")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.bincount(result.labels).tolist() == [16_001] + [1] * 3999
    assert peak_bytes < 8 * 4000**2 / 2
