import igraph
import networkx as nx
import numpy as np
import pytest
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn.metrics import adjusted_rand_score

import graphclust
from graphclust.linkage import hub_labeling
from graphclust.runtime import progress
from tests.support.point_sets import SHAPES, compute_distance_matrix, make_points


def assert_bounded_and_maximal(labels, distances, max_diameter):
    order = np.argsort(labels, kind="stable")
    starts = np.searchsorted(labels[order], np.arange(labels.max() + 1))
    max_distances = np.maximum.reduceat(np.maximum.reduceat(distances[np.ix_(order, order)], starts), starts, axis=1)
    assert max_distances.diagonal().max() <= max_diameter
    assert (max_distances[~np.eye(len(max_distances), dtype=bool)] > max_diameter).all()


@pytest.mark.usefixtures("both_size_paths")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n_features", [1, 2, 5, 60])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_diameter_clusters_points_are_bounded_and_maximal(shape, n_features, metric):
    points = make_points(shape, 400, n_features)
    distances = compute_distance_matrix(points, metric)
    # Limits that are exactly a distance of the data put pairs on the boundary.
    for max_diameter in np.quantile(distances, [0, 0.01, 0.1, 0.5, 0.95, 1], method="lower"):
        assert_bounded_and_maximal(
            graphclust.diameter_clusters(points, max_diameter, metric=metric).labels, distances, max_diameter
        )


@pytest.mark.parametrize(("metric", "n_features"), [("cosine", 3), ("cosine", 40), ("haversine", 2)])
@pytest.mark.parametrize("fraction", [0.05, 0.4, 0.9])
def test_diameter_clusters_fraction_on_sphere_is_bounded(metric, n_features, fraction):
    points = np.random.default_rng(0).uniform(-90, 90, (500, n_features))
    distances = compute_distance_matrix(points, metric)
    result = graphclust.diameter_clusters(points, fraction=fraction, metric=metric)
    assert result.details["max_diameter"] == pytest.approx(fraction * distances.max())
    assert_bounded_and_maximal(result.labels, distances, fraction * distances.max())


@pytest.mark.parametrize("max_diameter", [0, 0.3, 0.8, 0.99])
def test_diameter_clusters_nonmetric_distances_are_bounded(max_diameter):
    distances = squareform(np.random.default_rng(0).random(150 * 149 // 2).round(2) ** 3)
    assert_bounded_and_maximal(
        graphclust.diameter_clusters(distances, max_diameter, metric="precomputed").labels, distances, max_diameter
    )


@pytest.mark.parametrize("weights", ["none", "integer", "real", "narrow"])
@pytest.mark.parametrize(
    "graph",
    [nx.grid_2d_graph(15, 17), nx.gnm_random_graph(250, 260, seed=1), nx.barabasi_albert_graph(250, 2, seed=1)],
    ids=["grid", "disconnected", "hubs"],
)
@pytest.mark.parametrize("labels_per_node", [0, 3, 100])
def test_diameter_clusters_graph_uses_shortest_paths(graph, weights, labels_per_node, monkeypatch):
    for name, value in {"_MIN_HUB_DEGREE": 4, "_MIN_DEGREE_RATIO": 1.5, "_ENTRIES_PER_NODE": labels_per_node}.items():
        monkeypatch.setattr(hub_labeling, name, value)
    monkeypatch.setattr(hub_labeling, "_MAX_SCANNED_PER_LEADER", 1)
    graph, rng = igraph.Graph.from_networkx(graph), np.random.default_rng(0)
    name = None if weights == "none" else "km"
    if name:
        n_edges = graph.ecount()
        lengths = {
            "integer": rng.integers(0, 5, n_edges),
            "real": rng.random(n_edges),
            "narrow": rng.integers(4, 9, n_edges) / 4,
        }
        graph.es[name] = lengths[weights].tolist()
    distances = np.array(graph.distances(weights=name))
    diameter = distances[np.isfinite(distances)].max()
    for fraction in (0, 0.1, 0.25, 0.5, 0.9):
        result = graphclust.diameter_clusters(graph, fraction=fraction, distance=name)
        assert result.details["max_diameter"] == pytest.approx(fraction * diameter)
        assert_bounded_and_maximal(result.labels, distances, fraction * diameter)
    assert graphclust.diameter_clusters(graph, fraction=1, distance=name).n_clusters == len(graph.components())


def test_diameter_clusters_path_graph_gives_pairs():
    assert graphclust.diameter_clusters(nx.path_graph(4), 1.5).labels.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("max_diameter", [1.0, 1.5, 1.9])
def test_diameter_clusters_separated_discs_are_recovered(max_diameter):
    rng = np.random.default_rng(0)
    true_labels = rng.integers(5, size=1500)
    points = np.sqrt(rng.random(1500)) / 2 * np.exp(2j * np.pi * rng.random(1500)) + 1.5 * true_labels
    labels = graphclust.diameter_clusters(np.c_[points.real, points.imag], max_diameter).labels
    assert adjusted_rand_score(true_labels, labels) == 1


@pytest.mark.parametrize(("n_features", "max_diameter"), [(2, 0.5), (2, 2), (10, 4)])
def test_diameter_clusters_count_is_near_complete_linkage(n_features, max_diameter):
    points = make_points("normal", 1500, n_features)
    expected = hierarchy.fcluster(hierarchy.linkage(points, "complete"), max_diameter, "distance").max()
    assert graphclust.diameter_clusters(points, max_diameter).n_clusters <= 1.15 * expected


def test_diameter_clusters_degenerate_inputs_give_singletons():
    assert graphclust.diameter_clusters([3.0], fraction=0.5).labels.tolist() == [0]
    assert graphclust.diameter_clusters(nx.empty_graph(3), fraction=0.5).labels.tolist() == [0, 1, 2]
    assert graphclust.diameter_clusters([0, 1, 5], 1e308).n_clusters == 1


def test_diameter_clusters_interrupt_propagates():
    def interrupt(stage, done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress.listen_to_progress(interrupt):
        graphclust.diameter_clusters(make_points("normal", 2000, 2), 0.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either max_diameter"),
        ({"max_diameter": 1, "fraction": 0.5}, "not both"),
        ({"max_diameter": -1}, "at least 0"),
        ({"fraction": 1.5}, "at most 1"),
        ({"max_diameter": 1, "similarity": "w"}, "needs distances"),
    ],
)
def test_diameter_clusters_invalid_parameters_raise(options, message):
    with pytest.raises(graphclust.InputError, match=message):
        graphclust.diameter_clusters(nx.Graph([(0, 1, {"w": 2})]), **options)


@pytest.mark.parametrize("order", ["random", "ascending", "descending", "rounded"])
@pytest.mark.parametrize("max_diameter", [0.3, 1.0, 1.7])
def test_diameter_clusters_weighted_star_is_bounded_and_maximal(order, max_diameter):
    lengths = np.random.default_rng(0).random(600)
    lengths = {"ascending": np.sort(lengths), "descending": -np.sort(-lengths), "rounded": lengths.round(1)}.get(
        order, lengths
    )
    graph = igraph.Graph.Star(601, center=300)
    graph.es["km"] = lengths.tolist()
    labels = graphclust.diameter_clusters(graph, max_diameter, distance="km").labels
    assert_bounded_and_maximal(labels, np.array(graph.distances(weights="km")), max_diameter)
