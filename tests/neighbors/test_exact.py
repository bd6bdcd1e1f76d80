import numpy as np
import pytest

from graphclust import InputError, threads
from graphclust.graph.points import convert_points
from graphclust.neighbors import exact
from graphclust.neighbors.distances import build_metric_space
from graphclust.neighbors.exact import (
    build_search_index,
    compute_locality_order,
    find_nearest_neighbors,
    find_nearest_other_cluster,
)
from tests.support.point_sets import SHAPES, compute_distance_matrix, make_points


@pytest.fixture(autouse=True)
def _probe_small_inputs(monkeypatch):
    """Small inputs get the probe too, so that trees are tested in many dimensions."""
    monkeypatch.setattr(exact, "_MIN_PROBE_POINTS", 0)


def sort_neighbors(points, distances, n_neighbors):
    """Ties go to the point whose coordinates occur first, then to the earlier point."""
    _, first, inverse = np.unique(points, axis=0, return_index=True, return_inverse=True)
    return np.lexsort((np.broadcast_to(first[inverse], distances.shape), distances))[:, :n_neighbors]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("metric", "n_features"), [("euclidean", 2), ("manhattan", 6), ("euclidean", 50), ("manhattan", 50)]
)
def test_find_nearest_neighbors_matches_brute_force(shape, metric, n_features):
    points, queries = np.split(make_points(shape, 700, n_features), [600])
    distances = compute_distance_matrix(points, metric)
    np.fill_diagonal(distances, np.inf)
    for query_points, matrix in (
        (None, distances),
        (convert_points(queries, metric), compute_distance_matrix(queries, metric, points)),
    ):
        actual = find_nearest_neighbors(convert_points(points, metric), 20, query_points)
        assert np.array_equal(actual.indices, sort_neighbors(points, matrix, 20))
        np.testing.assert_allclose(actual.distances, np.sort(matrix)[:, :20], rtol=1e-14)


@pytest.mark.parametrize("shape", ["normal", "specks"])
def test_find_nearest_neighbors_several_blocks_match_brute_force(shape):
    points, queries = np.split(make_points(shape, 9050, 40), [9000])
    assert shape == "specks" or build_search_index(build_metric_space(convert_points(points))).tree is None
    actual = find_nearest_neighbors(convert_points(points), 5, convert_points(queries))
    assert np.array_equal(actual.indices, np.argsort(compute_distance_matrix(queries, others=points))[:, :5])


@pytest.mark.parametrize("n_features", [2, 60])
@pytest.mark.parametrize("far", [1e12, 1e200])
def test_find_nearest_neighbors_distant_query_is_accurate(n_features, far):
    points = make_points("normal", 300, n_features)
    actual = find_nearest_neighbors(convert_points(points), 1, convert_points(np.full((1, n_features), far)))
    assert actual.distances[0, 0] == pytest.approx(far * n_features**0.5)


def test_find_nearest_neighbors_many_duplicates_come_in_index_order():
    actual = find_nearest_neighbors(convert_points(np.arange(200_000) % 2), 3)
    assert actual.indices[[0, 199_999]].tolist() == [[2, 4, 6], [1, 3, 5]]
    assert not actual.distances.any()


def test_find_nearest_neighbors_few_points_give_short_lists():
    assert find_nearest_neighbors(convert_points([0, 1, 5]), 9).indices.tolist() == [[1, 2], [0, 2], [1, 0]]
    assert find_nearest_neighbors(convert_points([4]), 9).indices.shape == (1, 0)
    assert find_nearest_neighbors(convert_points([0, 1]), 9, convert_points([3])).indices.tolist() == [[1, 0]]


def test_find_nearest_neighbors_column_mismatch_raises():
    with pytest.raises(InputError, match="2 columns, but the known ones have 1"):
        find_nearest_neighbors(convert_points([0, 1]), 1, convert_points([[1, 2]]))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("n_features", "is_precomputed"), [(2, False), (50, False), (3, True)])
@pytest.mark.parametrize("n_labels", [2, 40])
def test_find_nearest_other_cluster_matches_brute_force(shape, n_features, is_precomputed, n_labels):
    points = make_points(shape, 500, n_features)
    labels = np.argsort(np.argsort(points[:, 0])) * n_labels // 500
    distances = compute_distance_matrix(points)
    space = build_metric_space(convert_points(distances, "precomputed") if is_precomputed else convert_points(points))
    expected = np.where(labels[:, None] == labels, np.inf, distances).min(axis=1)
    np.testing.assert_allclose(find_nearest_other_cluster(space, labels), expected, rtol=1e-14)


def test_compute_locality_order_keeps_near_points_adjacent():
    points = make_points("normal", 5000, 2)
    order = compute_locality_order(convert_points(points))
    assert sorted(order) == list(range(5000))
    assert np.abs(np.diff(points[order], axis=0)).mean() < np.abs(np.diff(points, axis=0)).mean() / 5


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n_threads", [1, 3])
def test_query_self_matches_query(shape, n_threads, monkeypatch):
    monkeypatch.setattr(exact, "_estimate_query_seconds", lambda space: (np.inf, 1e-5))
    search_index = build_search_index(build_metric_space(convert_points(make_points(shape, 1700, 12))))
    with threads(n_threads):
        actual = search_index.query_self(9)
    assert all(map(np.array_equal, actual, search_index.query(search_index.space.coordinates, 9), strict=True))
