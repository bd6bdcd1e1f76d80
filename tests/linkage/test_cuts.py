import networkx as nx
import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.sparse.csgraph import connected_components

import graphclust
from graphclust import InputError
from graphclust.partition.relabeling import relabel_by_size
from tests.support.point_sets import SHAPES, compute_distance_matrix, make_points


def build_weighted_graph(*edges, graph_type=nx.Graph):
    return graph_type([(a, b, {"w": weight}) for a, b, weight in edges])


@pytest.mark.parametrize("n_clusters", [1, 2, 7, 60, 300])
def test_mst_clusters_matches_scipy_single_linkage(n_clusters):
    points = make_points("islands", 300, 3)
    expected = hierarchy.fcluster(hierarchy.linkage(points, "single"), n_clusters, "maxclust")
    assert np.array_equal(graphclust.mst_clusters(points, n_clusters).labels, relabel_by_size(expected))


@pytest.mark.usefixtures("both_size_paths")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("inclusive", [False, True])
@pytest.mark.parametrize(
    ("metric", "n_features"), [("euclidean", 2), ("manhattan", 5), ("euclidean", 12), ("euclidean", 60)]
)
def test_threshold_clusters_match_radius_graph_components(shape, inclusive, metric, n_features):
    points = make_points(shape, 400, n_features)
    distances, tree = compute_distance_matrix(points, metric), graphclust.spanning_tree(points, metric=metric)
    limits = [({"r": r}, r) for r in (0, *tree.weight[[20, 250, 390, 396]], 1e300)]
    for options, r in [*limits, *(({"fraction": fraction}, fraction * distances.max()) for fraction in (0, 0.05, 1))]:
        expected = relabel_by_size(connected_components(distances <= r if inclusive else distances < r)[1])
        options["inclusive"] = inclusive
        assert np.array_equal(tree.threshold(**options).labels, expected)
        assert np.array_equal(graphclust.threshold_clusters(points, metric=metric, **options).labels, expected)
        assert np.array_equal(graphclust.threshold_clusters(distances, distance=True, **options).labels, expected)


@pytest.mark.parametrize(("n_points", "n_features"), [(30_000, 2), (4500, 40)])
def test_threshold_clusters_many_tasks_match_tree_cut(n_points, n_features):
    points = make_points("normal", n_points, n_features)
    tree = graphclust.spanning_tree(points)
    for r in np.quantile(tree.weight, [0.3, 0.99]):
        result = graphclust.threshold_clusters(points, r)
        assert np.array_equal(result.labels, tree.threshold(r).labels)
    assert np.array_equal(result.tree.to_linkage(), tree.to_linkage())


def test_threshold_clusters_orthogonal_vectors_are_at_distance_one():
    counts = np.kron(np.eye(30), np.ones(40)) * np.random.default_rng(0).integers(1, 9, 1200)
    assert graphclust.threshold_clusters(counts, 1, metric="cosine").n_clusters == 30
    assert graphclust.diameter_clusters(counts, 1, metric="cosine").n_clusters == 1


def cut_greedily(tree, n_clusters, min_cluster_size):
    forest = nx.empty_graph(len(tree.keys))
    edges = list(zip(tree.source.tolist(), tree.target.tolist(), strict=True))
    forest.add_edges_from(edges)
    n_missing = n_clusters - sum(len(component) >= min_cluster_size for component in nx.connected_components(forest))
    for edge in reversed(edges):
        forest.remove_edge(*edge)
        if n_missing and min(len(nx.node_connected_component(forest, end)) for end in edge) >= min_cluster_size:
            n_missing -= 1
        else:
            forest.add_edge(*edge)
    return None if n_missing else set(map(frozenset, nx.connected_components(forest)))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("n_clusters", "min_cluster_size"), [(2, 30), (5, 8), (20, 3), (30, 4)])
def test_cut_min_cluster_size_matches_greedy_reference(seed, n_clusters, min_cluster_size):
    tree = graphclust.spanning_tree(make_points(SHAPES[seed], 121, 2, seed))
    if (expected := cut_greedily(tree, n_clusters, min_cluster_size)) is None:
        with pytest.raises(InputError, match=f"gives only .* of at least {min_cluster_size} nodes"):
            tree.cut(n_clusters, min_cluster_size)
    else:
        assert set(map(frozenset, tree.cut(n_clusters, min_cluster_size).to_sets())) == expected


def test_mst_clusters_small_components_are_strays():
    graph = build_weighted_graph((0, 1, 1), (1, 2, 1), (2, 3, 5), (3, 4, 1), (4, 5, 1), (6, 7, 9))
    graph.add_node(8)
    result = graphclust.mst_clusters(graph, 2, min_cluster_size=3, distance="w")
    assert result.labels.tolist() == [0, 0, 0, 1, 1, 1, 2, 2, 3]
    assert (result.n_clusters, np.flatnonzero(result.strays).tolist()) == (2, [6, 7, 8])


def test_mst_clusters_tied_weights_give_n_clusters():
    assert graphclust.mst_clusters([0, 1, 2, 3], 2).labels.tolist() == [0, 0, 0, 1]
    assert graphclust.mst_clusters([5, 5, 5], 3).n_clusters == 3


@pytest.mark.parametrize("n_clusters", [0, 5, 2.5, None, "2", True])
def test_mst_clusters_invalid_n_clusters_raises(n_clusters):
    with pytest.raises(InputError, match="from 1 to 4"):
        graphclust.mst_clusters([0, 1, 2, 3], n_clusters)


def test_mst_clusters_disconnected_graph_needs_one_cluster_per_component():
    graph = build_weighted_graph((0, 1, 1), (2, 3, 2), (4, 5, 3))
    assert graphclust.mst_clusters(graph, 4, distance="w").labels.tolist() == [0, 0, 1, 1, 2, 3]
    assert graphclust.mst_clusters(graph, 4, similarity="w").labels.tolist() == [2, 3, 0, 0, 1, 1]
    with pytest.raises(InputError, match="3 components"):
        graphclust.mst_clusters(graph, 2, distance="w")


def test_threshold_clusters_similarities_join_above_r():
    graph = build_weighted_graph(("a", "b", 0.6), ("b", "a", 0.6), graph_type=nx.DiGraph)
    counts = [graphclust.threshold_clusters(graph, r, similarity="w").n_clusters for r in (0.9, 0.6, 0.5)]
    assert counts == [2, 2, 1]
    assert graphclust.threshold_clusters(graph, 0.6, inclusive=True, similarity="w").n_clusters == 1


def test_threshold_clusters_graph_fraction_uses_largest_weight():
    triangle = build_weighted_graph((0, 1, 1), (1, 2, 4), (0, 2, 10))
    result = graphclust.threshold_clusters(triangle, fraction=0.3, distance="w")
    assert (result.details["threshold"], result.labels.tolist()) == (3, [0, 0, 1])


def test_cuts_degenerate_graphs_give_singletons_or_raise():
    assert graphclust.mst_clusters(nx.empty_graph(1), 1).labels.tolist() == [0]
    assert graphclust.threshold_clusters(nx.empty_graph(3), fraction=0.5).labels.tolist() == [0, 1, 2]
    with pytest.raises(InputError, match="no weights"):
        graphclust.mst_clusters(nx.path_graph(3), 2)
    with pytest.raises(InputError, match="no weights"):
        graphclust.threshold_clusters(nx.path_graph(3), 2)


@pytest.mark.usefixtures("both_size_paths")
@pytest.mark.parametrize("n_features", [2, 60])
@pytest.mark.parametrize(("scale", "offset"), [(2.0**-1000, 0), (1e-12, 0), (1e40, 0), (1e290, 0), (1, 2.0**42)])
def test_cuts_scale_and_offset_change_no_label(n_features, scale, offset):
    points = np.round(make_points("islands", 300, n_features) * 1024) / 1024  # so that the offset rounds nothing away
    transformed, r = points * scale + offset, 1.4 * n_features**0.5

    def iter_labels(data, unit):
        yield graphclust.mst_clusters(data, 12).labels
        yield graphclust.threshold_clusters(data, 0.7 * r * unit).labels
        yield graphclust.threshold_clusters(data, fraction=0.01).labels
        yield graphclust.diameter_clusters(data, r * unit).labels
        yield graphclust.diameter_clusters(data, fraction=0.04).labels

    assert all(map(np.array_equal, iter_labels(points, 1), iter_labels(transformed, scale), strict=False))


def test_threshold_clusters_does_not_modify_input():
    points = make_points("duplicates", 100, 2)
    before = points.copy()
    for metric in ("euclidean", "cosine", "haversine"):
        graphclust.threshold_clusters(points, fraction=0.1, metric=metric)
    assert np.array_equal(points, before)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either r"),
        ({"r": 1, "fraction": 0.5}, "not both"),
        ({"r": -1}, "at least 0"),
        ({"r": float("nan")}, "finite"),
        ({"r": 1, "inclusive": "no"}, "True or False"),
    ],
)
def test_threshold_clusters_invalid_parameters_raise(options, message):
    with pytest.raises(InputError, match=message):
        graphclust.threshold_clusters([0, 1, 5], **options)


@pytest.mark.parametrize("seed", range(3))
def test_cuts_correlation_matrix_matches_shifted_distances(seed):
    correlations = np.corrcoef(np.random.default_rng(seed).normal(size=(12, 4))).round(1)
    distances = (1 - correlations).round(1)
    for n_clusters in (1, 2, 5):
        actual = graphclust.mst_clusters(correlations, n_clusters, similarity=True)
        assert np.array_equal(actual.labels, graphclust.mst_clusters(distances, n_clusters, distance=True).labels)
    assert graphclust.threshold_clusters(correlations - 2, -1.25, similarity=True).to_sets() == (
        graphclust.threshold_clusters(distances, 0.25, distance=True).to_sets()
    )


def test_cuts_infinite_distance_is_no_edge():
    distances = np.array([[0, 0, np.inf], [0, 0, np.inf], [np.inf, np.inf, 0]])
    for data, options in (
        (distances, {"metric": "precomputed"}),
        (build_weighted_graph((0, 1, 0), (1, 2, np.inf)), {"distance": "w"}),
    ):
        assert graphclust.threshold_clusters(data, 1e300, **options).labels.tolist() == [0, 0, 1]
        assert graphclust.spanning_tree(data, **options).n_components == 2


def test_threshold_clusters_fraction_joins_identical_points():
    result = graphclust.threshold_clusters(np.ones((200, 3)), fraction=0.1)
    assert (result.n_clusters, result.tree.threshold(fraction=0.1).n_clusters) == (1, 1)
