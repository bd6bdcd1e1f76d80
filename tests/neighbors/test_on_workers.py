import numpy as np
import pytest
from distributed import Client, get_task_stream

import graphclust
from graphclust.construction import neighbor_graph
from tests.support.point_sets import make_points


@pytest.fixture(scope="module")
def client():
    with Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None) as client:
        yield client


@pytest.mark.parametrize(("n_features", "approximate"), [(2, False), (60, False), (60, True)])
def test_neighbor_graph_on_workers_matches_local(client, n_features, approximate, monkeypatch):
    monkeypatch.setattr(
        neighbor_graph,
        "should_approximate",
        lambda search_index, n_neighbors: approximate and len(search_index.space) > 2500,
    )
    points = make_points("normal", 3000, n_features)
    with get_task_stream(client) as stream:
        remote = graphclust.neighbor_graph(points, client=client)
    local = graphclust.neighbor_graph(points)
    assert len(stream.data) > 1
    assert (remote.get_edgelist(), remote.es["distance"]) == (local.get_edgelist(), local.es["distance"])


def test_mst_clusters_on_workers_matches_local(client):
    points = make_points("islands", 1000, 100)
    remote, local = graphclust.mst_clusters(points, 7, client=client), graphclust.mst_clusters(points, 7)
    assert np.array_equal(remote.tree.to_linkage(), local.tree.to_linkage())


@pytest.mark.parametrize(("n_features", "r"), [(2, 0.1), (100, 12)])
def test_threshold_clusters_on_workers_matches_local(client, n_features, r):
    points = make_points("normal", 1000, n_features)
    with get_task_stream(client) as stream:
        remote = graphclust.threshold_clusters(points, r, client=client)
    assert stream.data
    assert np.array_equal(remote.labels, graphclust.threshold_clusters(points, r).labels)
