import numpy as np
import pytest
from scipy.spatial.distance import cdist

from graphclust.neighbors.all_pairs import query_all_pairs
from graphclust.neighbors.candidate_lists import create_empty_lists, update_from_range
from graphclust.neighbors.distances import MetricSpace
from graphclust.neighbors.quantization import compute_distance_floor, quantize_space
from graphclust.runtime.parallel import threads


@pytest.mark.parametrize("quantize", [True, False])
@pytest.mark.parametrize(("n_points", "n_features", "length"), [(5, 3, 7), (131, 17, 16), (301, 50, 35)])
def test_update_from_range_keeps_nearest_points_in_order(n_points, n_features, length, quantize):
    points = np.random.default_rng(0).normal(size=(n_points, n_features))
    lists, n_found = create_empty_lists(n_points, length), min(length, n_points)
    quantized = quantize_space(MetricSpace(points, "euclidean"), quantize=quantize)
    update_from_range(quantized, np.arange(n_points, dtype=np.int32), (0, n_points), lists)
    indices, distances = lists.get_indices(), cdist(points, points)
    assert (indices[:, n_found:] == -1).all()
    actual = np.take_along_axis(distances, indices[:, :n_found], 1)
    np.testing.assert_allclose(actual, np.sort(distances)[:, :n_found], rtol=1e-4)


@pytest.mark.parametrize("spread", [1, 1e-2, 1e-4])
def test_compute_distance_floor_is_below_true_distance(spread):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(4, 40)).repeat(50, axis=0) + spread * rng.normal(size=(200, 40))
    points[0] *= 1e9
    quantized = quantize_space(MetricSpace(points, "euclidean"), quantize=True)
    decoded = quantized.codes * quantized.step[:, None]
    floor = compute_distance_floor(quantized, np.arange(200)[:, None], cdist(decoded, decoded, "sqeuclidean"))
    assert (floor <= cdist(points, points, "sqeuclidean")).all()


@pytest.mark.parametrize("n_threads", [1, 2, 7])
def test_query_all_pairs_verifies_nearly_all_lists_of_noise(n_threads):
    points = np.random.default_rng(0).normal(size=(700, 200))
    with threads(n_threads):
        indices, _, unverified = query_all_pairs(MetricSpace(points, "euclidean"), 13)
    assert len(unverified) <= 7
    expected = np.argsort(cdist(points, points))[:, :13]
    assert np.array_equal(np.delete(indices, unverified, 0), np.delete(expected, unverified, 0))
