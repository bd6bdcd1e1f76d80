import tracemalloc

import numpy as np
import pytest
from scipy import sparse

import graphclust
from graphclust.graph import points as points_module
from graphclust.graph.points import convert_points, reduce_dimensions, to_dense
from graphclust.neighbors.diameter import compute_cluster_diameters
from graphclust.neighbors.distances import build_metric_space
from graphclust.neighbors.exact import find_nearest_neighbors, find_nearest_other_cluster
from tests.support.point_sets import compute_distance_matrix

METRICS = ["euclidean", "manhattan", "cosine"]


@pytest.fixture(autouse=True)
def _keep_small_matrices_sparse(monkeypatch):
    monkeypatch.setattr(points_module, "_MAX_DENSIFIED_CELLS", 0)


def make_sparse_points(n_points=300, n_features=500):
    """Return rows with one shared column, so that no distances tie, and with duplicates and near-duplicates."""
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(n_points, n_features)) * (rng.random((n_points, n_features)) < 0.03)
    dense[:, 7] = rng.normal(size=n_points)
    dense[10], dense[20] = dense[1], dense[2] * (1 + 1e-3 * rng.random(n_features))
    return sparse.csr_array(dense), dense


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("scale", [1, 1e-250, 1e250])
def test_metric_space_sparse_distances_match_scipy(metric, scale):
    matrix, dense = make_sparse_points()
    space = build_metric_space(convert_points(matrix * scale, metric))
    assert space.is_sparse
    block = space.compute_distance_block(slice(None), slice(None))
    expected = compute_distance_matrix(dense, metric)
    np.testing.assert_allclose(block / (1 if metric == "cosine" else scale), expected, rtol=1e-12, atol=1e-15)
    assert np.array_equal(space.compute_pair_distances(*np.indices(block.shape).reshape(2, -1)), block.ravel())
    assert np.array_equal(block, block.T)
    assert block[1, 10] == 0


@pytest.mark.parametrize("metric", METRICS)
def test_methods_sparse_points_match_dense_points(metric):
    matrix, dense = make_sparse_points()
    radius = np.quantile(compute_distance_matrix(dense, metric), 0.02)

    def iter_results(data):
        points, labels = convert_points(data, metric), np.arange(300) % 7
        yield graphclust.neighbor_graph(data, metric, 5).es["distance"]
        yield graphclust.spanning_tree(data, metric=metric).weight
        yield graphclust.threshold_clusters(data, radius, metric=metric).labels
        yield graphclust.threshold_clusters(data, fraction=0.4, metric=metric).labels
        yield graphclust.diameter_clusters(data, fraction=0.6, metric=metric).labels
        yield find_nearest_neighbors(points, 3, convert_points(dense[:20] * 1.5, metric)).distances[:, 2]
        yield find_nearest_other_cluster(build_metric_space(points), labels)
        yield compute_cluster_diameters(build_metric_space(points), labels)

    for actual, expected in zip(iter_results(matrix), iter_results(dense), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-11, atol=1e-15)


def test_convert_points_sparse_input_is_canonical_and_unmodified():
    matrix = sparse.csr_array(([1.0, 2, 0, 5], [9, 9, 3, 1], [0, 3, 4, 4]), shape=(3, 1000))
    points = convert_points(matrix, "euclidean")
    assert (points.values.indices.tolist(), points.values.data.tolist()) == ([9, 1], [3, 5])
    assert matrix.data.tolist() == [1, 2, 0, 5]
    assert to_dense(points).values.tolist() == [[0, 3], [5, 0], [0, 0]]
    with pytest.raises(graphclust.InputError, match="Point 2 is all zeros"):
        convert_points(matrix, "cosine")
    with pytest.raises(graphclust.InputError, match="Point 0 has nan in column 3"):
        convert_points(matrix * np.nan, "euclidean")


def test_reduce_dimensions_low_rank_points_keep_their_distances():
    rng = np.random.default_rng(0)
    dense = rng.random((50, 3)) @ (rng.random((3, 2000)) < 0.02)
    reduced = reduce_dimensions(convert_points(sparse.csr_array(dense), "euclidean"), 4)
    assert reduced.values.shape == (50, 4)
    np.testing.assert_allclose(compute_distance_matrix(reduced.values), compute_distance_matrix(dense), atol=1e-10)


def test_neighbor_graph_memory_is_independent_of_the_column_count():
    matrix, _ = make_sparse_points()
    expected = graphclust.neighbor_graph(matrix, "cosine").get_edgelist()
    wide = sparse.csr_array((matrix.data, matrix.indices.astype(np.int64) << 24, matrix.indptr), shape=(300, 2**33))
    tracemalloc.start()
    actual = graphclust.neighbor_graph(wide, "cosine").get_edgelist()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert actual == expected
    assert peak_bytes < 20e6
