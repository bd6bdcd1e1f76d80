"""The positions of nodes and discs."""

import random

import networkx
import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from graphclust import Result
from graphclust.graph.conversion import convert_data
from graphclust.report.discs import compute_member_coordinates, pack_discs
from graphclust.report.layout import compute_layout
from graphclust.report.links import NodeLinks, WeightedPairs, compute_cluster_links, get_node_links

CLASSES = np.repeat([0, 1, 2], 30)
BLOBS = np.random.default_rng(0).normal(size=(90, 8)) + 15 * np.eye(8)[CLASSES]


@pytest.mark.parametrize(
    "data", [convert_data(BLOBS), convert_data(BLOBS * 1e150), convert_data(cdist(BLOBS, BLOBS), distance=True)]
)
def test_compute_layout_keeps_neighbors_whatever_the_labels(data):
    result = Result(labels=np.arange(90) % 2, keys=data.keys, method="test", parameters={}, data=data)
    rng_state, links = random.getstate(), get_node_links(result)
    coordinates = compute_layout(result, links).coordinates
    assert (CLASSES[np.argsort(cdist(coordinates, coordinates))[:, 1]] == CLASSES).mean() > 0.95
    assert random.getstate() == rng_state
    assert np.array_equal(compute_layout(result, links).coordinates, coordinates)


def test_compute_layout_gathers_cluster_members_without_edges():
    data = convert_data(networkx.union(networkx.path_graph(2), networkx.empty_graph(range(2, 90))))
    result = Result(labels=CLASSES, keys=data.keys, method="test", parameters={}, data=data)
    coordinates = compute_layout(result, get_node_links(result)).coordinates
    assert (CLASSES[np.argsort(cdist(coordinates, coordinates))[:, 1]] == CLASSES).mean() > 0.95


@pytest.mark.parametrize("n_clusters", [1, 2, 40, 900])
def test_pack_discs_gives_compact_disjoint_discs_with_area_of_size(n_clusters):
    rng = np.random.default_rng(n_clusters)
    labels = np.repeat(np.arange(n_clusters) - 1, 1 + (10 * rng.pareto(1.2, n_clusters)).astype(int))
    links = NodeLinks(WeightedPairs(*rng.integers(len(labels), size=(2, 500)), np.ones(500)), None, "Edges")
    discs = pack_discs(labels, compute_cluster_links(labels, links))
    assert discs.radii**2 == pytest.approx(np.bincount(labels + 1)[discs.labels + 1])
    assert (pdist(discs.centers) >= np.add.outer(discs.radii, discs.radii)[np.triu_indices(n_clusters, 1)]).all()
    assert np.ptp(discs.centers, axis=0).prod() < 16 * len(labels)
    indices = discs.get_indices(labels)
    offsets = compute_member_coordinates(discs, labels, None) - discs.centers[indices]
    assert (np.linalg.norm(offsets, axis=1) < discs.radii[indices]).all()
