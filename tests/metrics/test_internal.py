import pickle
import tracemalloc

import igraph as ig
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics as sk

import graphclust
from graphclust import InputError, metrics
from graphclust.graph.conversion import convert_data
from graphclust.metrics import cluster_distances


def make_blobs(seed, n_items=150, n_features=3, n_clusters=6):
    rng = np.random.default_rng(seed)
    labels = np.r_[rng.integers(n_clusters - 1, size=n_items - 1), n_clusters - 1]  # the last cluster has one member
    return 3 * rng.normal(size=(n_clusters, n_features))[labels] + rng.normal(size=(n_items, n_features)), labels


def compute_reference_scores(matrix, labels):
    """Return (overall, per cluster) for every score, by its definition."""
    members = [labels == label for label in np.unique(labels)]
    sizes = np.array([is_member.sum() for is_member in members])
    sums = np.array([matrix[is_member][:, is_member].sum() / 2 for is_member in members])
    diameters = np.array([matrix[is_member][:, is_member].max() for is_member in members])
    nearest = [matrix[is_member][:, ~is_member].min(axis=1) for is_member in members]
    separations, n_pairs = np.array([each.min() for each in nearest]), sizes * (sizes - 1) / 2
    widths = sk.silhouette_samples(matrix, labels, metric="precomputed")
    with np.errstate(divide="ignore"):
        dunn = separations.min() / diameters.max(), separations / diameters
    return {
        "dunn": dunn,
        "silhouette": (widths.mean(), [widths[is_member].mean() for is_member in members]),
        "intra_distance": (sums.sum() / n_pairs.sum(), sums / np.maximum(n_pairs, 1)),
        "intra_distance_per_member": (sums.sum() / len(labels), sums / sizes),
        "nearest_cluster_distance": (np.concatenate(nearest).mean(), [each.mean() for each in nearest]),
    }


def assert_scores(data, labels, matrix, **options):
    np.fill_diagonal(matrix, 0)
    for name, (overall, per_cluster) in compute_reference_scores(matrix, labels).items():
        score = getattr(metrics, name)(data, labels, **options)
        assert score == pytest.approx(overall, rel=1e-9), name
        assert score.per_cluster.tolist() == pytest.approx(list(per_cluster), rel=1e-9), name
        assert score.error == 0


@pytest.mark.parametrize("uses_search", [False, True])
@pytest.mark.parametrize("n_features", [1, 3, 40])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_scores_of_points_match_definitions(monkeypatch, metric, n_features, uses_search):
    monkeypatch.setattr(cluster_distances, "_MAX_BRUTE_FORCE_POINTS", 0 if uses_search else 10_000)
    monkeypatch.setattr(cluster_distances, "_BLOCK_CELLS", 2_000)  # clusters span several blocks
    monkeypatch.setattr(cluster_distances, "_STRIP_ROWS", 37)
    points, labels = make_blobs(n_features, n_features=n_features + (metric == "cosine"))
    assert_scores(points, labels, cdist(points, points, metric.replace("manhattan", "cityblock")), metric=metric)


@pytest.mark.parametrize("uses_search", [False, True])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_scores_of_sparse_points_match_definitions(monkeypatch, metric, uses_search):
    monkeypatch.setattr(cluster_distances, "_MAX_BRUTE_FORCE_POINTS", 0 if uses_search else 10_000)
    points, labels = make_blobs(0, n_features=8)
    matrix = sparse.hstack([sparse.csr_array(points), sparse.csr_array((150, 2**20))], format="csr")
    assert convert_data(matrix, metric=metric).is_sparse
    assert_scores(matrix, labels, cdist(points, points, metric.replace("manhattan", "cityblock")), metric=metric)
    expected = metrics.variance_split(points, labels, metric=metric).explained
    assert metrics.evaluate(matrix, labels, metric=metric)["internal"]["explained_variance"] == pytest.approx(expected)


def test_scores_haversine_and_precomputed_match_definitions():
    points, labels = make_blobs(0, n_features=2)
    matrix = sk.pairwise.haversine_distances(np.radians(points)) * 6371.0088
    assert_scores(points, labels, matrix, metric="haversine")
    assert_scores(matrix, labels, matrix, metric="precomputed")


def test_scores_distant_tight_clusters_avoid_cancellation():
    points, labels = make_blobs(2, n_features=64, n_clusters=20)
    points += 1e7 * np.random.default_rng(0).normal(size=(20, 64))[labels]
    assert_scores(points, labels, cdist(points, points))


@pytest.mark.parametrize("weighted", [False, True])
def test_scores_of_graph_use_shortest_paths(weighted):
    graph = nx.connected_watts_strogatz_graph(60, 4, 0.2, seed=1)
    rng, labels = np.random.default_rng(1), np.arange(60) // 13
    for a, b in graph.edges if weighted else ():
        graph[a][b]["km"] = rng.random() if labels[a] != labels[b] or a % 7 else 0.0
    assert_scores(graph, labels, nx.floyd_warshall_numpy(graph, weight="km"), distance="km" if weighted else None)


def test_scores_treat_components_as_infinitely_distant():
    graph = ig.Graph([(0, 1), (2, 3), (4, 5)])
    assert metrics.dunn(graph, [0, 0, 1, 1, 2, 2]) == np.inf
    assert metrics.silhouette(graph, [0, 0, 1, 1, 2, 2]) == 1
    assert metrics.dunn(graph, [0, 0, 0, 0, 1, 1]) == 0
    assert metrics.intra_distance(graph, [0, 0, 0, 0, 1, 1]).per_cluster.tolist() == [np.inf, 1]


def test_dunn_matches_known_value_after_pickling():
    score = metrics.dunn([0, 1, 3, 10, 11], ["a", "a", "a", "b", "b"])
    assert score == 7 / 3
    assert pickle.loads(pickle.dumps(score)).per_cluster.to_dict() == {"a": 7 / 3, "b": 7}


@pytest.mark.parametrize("max_brute_force_points", [0, 100])
def test_dunn_duplicate_points_gives_zero_or_infinity(monkeypatch, max_brute_force_points):
    monkeypatch.setattr(cluster_distances, "_MAX_BRUTE_FORCE_POINTS", max_brute_force_points)
    assert metrics.dunn([2, 2, 7], [0, 0, 1]) == np.inf
    assert metrics.dunn([2, 2, 7], [0, 1, 1]) == 0
    assert metrics.dunn([2, 2], [0, 1]) == 0


@pytest.mark.parametrize("n_features", [2, 40])
@pytest.mark.parametrize(("factor", "offset"), [(1e-12, 0), (1e40, 0), (1e-200, 0), (1e200, 0), (1, 2.0**44)])
def test_dimensionless_scores_are_invariant_to_scale_and_offset(factor, offset, n_features):
    points, labels = make_blobs(3, n_features=n_features)
    points = np.round(points * 256) / 256  # exactly representable at the offset too
    transformed = points * factor + offset
    for score in (metrics.dunn, metrics.silhouette, lambda *args: metrics.variance_split(*args).explained):
        assert score(transformed, labels) == pytest.approx(score(points, labels), rel=1e-10)


def test_variance_split_matches_sklearn():
    points, labels = make_blobs(4)
    split = metrics.variance_split(points, labels)
    assert split.total == pytest.approx(points.var(axis=0).sum() * 150)
    assert (split.between / 5) / (split.within / 144) == pytest.approx(sk.calinski_harabasz_score(points, labels))
    assert split.within.per_cluster[2] == pytest.approx(points[labels == 2].var(axis=0).sum() * (labels == 2).sum())


def test_modularity_and_conductance_match_igraph_and_networkx():
    graph, labels = nx.karate_club_graph(), (np.arange(34) > 5).astype(int) + (np.arange(34) > 8)
    for resolution in (1, 0.3):
        expected = ig.Graph.from_networkx(graph).modularity(labels.tolist(), "weight", resolution)
        assert metrics.modularity(graph, labels, resolution=resolution, similarity="weight") == pytest.approx(expected)
    each = [nx.conductance(graph, set(np.flatnonzero(labels == label)), weight="weight") for label in range(3)]
    score = metrics.conductance(graph, labels, similarity="weight")
    assert score.per_cluster.tolist() == pytest.approx(each)
    assert score == pytest.approx(np.mean(each))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_modularity_and_conductance_of_multigraph_match_igraph(seed, is_weighted):
    rng = np.random.default_rng(seed)
    edges, labels = rng.integers(9, size=(60, 2)), rng.permutation(9) % 3
    weights = rng.random(60) if is_weighted else np.ones(60)
    graph = ig.Graph(9, edges.tolist(), edge_attrs={"w": weights} if is_weighted else {})
    options = {"similarity": "w"} if is_weighted else {}
    expected = graph.modularity(labels.tolist(), weights.tolist())
    multigraph = nx.empty_graph(9, nx.MultiGraph)
    multigraph.add_edges_from((*edge.tuple, edge.attributes()) for edge in graph.es)
    for data in (graph, multigraph):
        assert metrics.modularity(data, labels, **options) == pytest.approx(expected)
    assert metrics.evaluate(graph, labels, **options)["internal"]["modularity"] == pytest.approx(expected)
    volumes = np.bincount(labels, graph.strength(weights=weights.tolist()))
    cuts = [weights[(labels[edges] == label).sum(axis=1) == 1].sum() for label in range(3)]
    conductances = cuts / np.minimum(volumes, volumes.sum() - volumes)
    assert metrics.conductance(graph, labels, **options).per_cluster.tolist() == pytest.approx(conductances.tolist())
    subgraph = graph.subgraph(np.flatnonzero(labels > 0).tolist())
    expected = subgraph.modularity(labels[labels > 0].tolist(), "w" if is_weighted else None)
    assert metrics.modularity(graph, labels, noise=0, **options) == pytest.approx(expected)


def test_modularity_only_self_loops_matches_igraph():
    graph = ig.Graph([(0, 0), (1, 1), (1, 1)])
    assert metrics.modularity(graph, [0, 1]) == pytest.approx(graph.modularity([0, 1]))


def test_silhouette_aligns_labels_by_key_and_excludes_noise():
    points, labels = make_blobs(5)
    frame = pd.DataFrame(points, index=[f"p{i}" for i in range(150)])
    shuffled = pd.Series(labels - 1, index=frame.index).sample(frac=1, random_state=0)
    assert metrics.silhouette(frame, shuffled) == pytest.approx(sk.silhouette_score(points, labels))
    expected = pytest.approx(sk.silhouette_score(points[labels > 0], labels[labels > 0]))
    assert metrics.silhouette(frame, shuffled, noise=-1) == expected
    assert metrics.silhouette(frame, shuffled[shuffled >= 0], skip_missing=True) == expected


@pytest.mark.parametrize("n_clusters", [4, 60])
@pytest.mark.parametrize("name", ["silhouette", "intra_distance", "intra_distance_per_member"])
def test_sampled_score_is_unbiased_with_calibrated_error(name, n_clusters):
    points, labels = make_blobs(6, n_items=600, n_clusters=n_clusters)
    exact = getattr(metrics, name)(points, labels)
    estimates = [getattr(metrics, name)(points, labels, sample=100, seed=seed) for seed in range(100)]
    deviations = np.array([(estimate - exact) / estimate.error for estimate in estimates])
    assert abs(deviations.mean()) < 0.4
    assert 0.75 < deviations.std() < 1.3


def test_silhouette_has_bounded_memory_and_ignores_thread_count():
    points, labels = make_blobs(7, n_items=6_000, n_features=2)
    with graphclust.threads(1):
        single_threaded = metrics.silhouette(points, labels)
    tracemalloc.start()
    with graphclust.threads(3):
        assert metrics.silhouette(points, labels) == single_threaded
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6  # the matrix would take 288 MB


@pytest.mark.parametrize(
    ("score", "data", "labels", "options", "message"),
    [
        ("dunn", [0, 1], [0, 0], {}, "at least two clusters"),
        ("silhouette", [0, 1], [0, 0, 1], {}, "3 labels, but there are 2 items"),
        ("silhouette", [0, 1, 2], [0, None, 1], {}, "no label for 1 of 3"),
        ("silhouette", [0, 1, 2], [0, 0, 1], {"sample": 0.5}, "sample=0.5 must be an integer"),
        ("dunn", nx.karate_club_graph(), [0, 1] * 17, {}, "say what they mean"),
        ("dunn", nx.karate_club_graph(), [0, 1] * 17, {"similarity": "weight"}, "needs distances"),
        ("dunn", [[0, 1], [1, 0]], [0, 1], {}, "looks like a distance matrix"),
        ("silhouette", [0, 1e308, 1.5e308], [0, 1, 1], {}, "Scale the data down"),
        ("modularity", [0, 1], [0, 1], {}, "needs a graph"),
        ("modularity", ig.Graph(2), [0, 1], {}, "needs edges"),
        ("variance_split", ig.Graph(2), [0, 1], {}, "needs points"),
    ],
)
def test_scores_invalid_input_raises(score, data, labels, options, message):
    with pytest.raises(InputError, match=message):
        getattr(metrics, score)(data, labels, **options)
