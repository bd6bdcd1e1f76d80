import numpy as np
import pytest

from graphclust import InputError
from graphclust.graph.duplicates import find_unique_rows
from graphclust.graph.points import convert_points
from graphclust.neighbors.diameter import compute_cluster_diameters, compute_diameter
from graphclust.neighbors.distances import build_metric_space
from tests.support.point_sets import SHAPES, compute_distance_matrix, make_points


@pytest.mark.parametrize(
    ("metric", "n_features"),
    [("euclidean", 1), ("euclidean", 300), ("manhattan", 7), ("cosine", 5), ("haversine", 2), ("precomputed", 3)],
)
def test_metric_space_pairs_and_blocks_match_scipy(metric, n_features):
    rng = np.random.default_rng(0)
    points = rng.uniform(-90, 90, (301, n_features))
    expected = compute_distance_matrix(points, "euclidean" if metric == "precomputed" else metric)
    space = build_metric_space(convert_points(expected if metric == "precomputed" else points, metric))
    rows, columns = rng.integers(301, size=(2, 45))
    block = space.compute_distance_block(slice(None), slice(None))
    np.testing.assert_allclose(block, expected, rtol=1e-9, atol=1e-12)
    assert np.array_equal(space.compute_pair_distances(rows, columns), block[rows, columns])
    assert np.array_equal(space.compute_distance_block(rows, columns), block[np.ix_(rows, columns)])
    assert np.array_equal(space.take(rows).compute_distance_block(slice(None), slice(None)), block[np.ix_(rows, rows)])


@pytest.mark.parametrize("scale", [1e-300, 1e-12, 1e40, 1e300])
def test_compute_pair_distances_extreme_scales_are_accurate(scale):
    points = np.array([[0, 1], [3, 5], [1, 0]]) * scale
    for metric, expected in {"euclidean": 5 * scale, "manhattan": 7 * scale, "cosine": 1 - 5 / 34**0.5}.items():
        distance = build_metric_space(convert_points(points, metric)).compute_pair_distances(
            np.array([0]), np.array([1])
        )[0]
        assert distance == pytest.approx(expected, rel=1e-13, abs=0)


def test_compute_diameter_tiny_angle_is_resolved():
    assert compute_diameter(build_metric_space(convert_points([[1, 0], [1, 1e-10]], "cosine"))) == pytest.approx(
        5e-21, rel=1e-9, abs=0
    )


def test_haversine_equivalent_coordinates_are_at_distance_zero():
    space = build_metric_space(
        convert_points([[90, 10], [90, -70], [5, 180], [5, -180], [5, 350], [5, -10]], "haversine")
    )
    assert space.compute_pair_distances(np.array([0, 2, 4]), np.array([1, 3, 5])).tolist() == [0, 0, 0]


def test_compute_diameter_overflow_raises():
    with pytest.raises(InputError, match="Scale them down"):
        compute_diameter(build_metric_space(convert_points([-1.5e308, 1.5e308])))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("metric", "n_features"), [("euclidean", 1), ("euclidean", 3), ("cosine", 3), ("manhattan", 20)]
)
def test_compute_diameter_matches_brute_force(shape, metric, n_features):
    points = make_points(shape, 1500, n_features)
    space, distances = build_metric_space(convert_points(points, metric)), compute_distance_matrix(points, metric)
    assert compute_diameter(space) == pytest.approx(distances.max(), rel=1e-12)
    labels = np.r_[np.zeros(1100, int), 1, np.arange(399) % 50 + 2]
    expected = [distances[np.ix_(labels == label, labels == label)].max() for label in range(52)]
    np.testing.assert_allclose(compute_cluster_diameters(space, labels), expected, rtol=1e-9, atol=1e-14)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
def test_compute_diameter_points_on_hull_match_brute_force(metric):
    angle = np.random.default_rng(0).uniform(0, 2 * np.pi, 2000)
    points = np.c_[np.cos(angle), np.sin(angle)] + 1e9
    expected = compute_distance_matrix(points, metric).max()
    assert compute_diameter(build_metric_space(convert_points(points, metric))) == pytest.approx(expected, rel=1e-14)


def test_find_unique_rows_matches_numpy():
    points = np.random.default_rng(0).normal(size=(5000, 3)).round()  # holds both 0.0 and -0.0
    first, inverse = find_unique_rows(points)
    assert first.tolist() == sorted(np.unique(points + 0.0, axis=0, return_index=True)[1])
    assert np.array_equal(points[first][inverse], points)
