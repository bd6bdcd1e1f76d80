"""The stages of forest_clusters against independent implementations."""

import itertools

import igraph
import networkx as nx
import numpy as np
import pytest
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score, pairwise_distances_argmin

from graphclust.forest.clustering import constants
from graphclust.forest.clustering.consensus import build_consensus
from graphclust.forest.clustering.criterion import measure_levels
from graphclust.forest.clustering.dendrogram import build_dendrogram, connect_clusters
from graphclust.forest.clustering.draws import compute_support, draw_partitions
from graphclust.forest.clustering.embedding import average_over_roots, embed_draws
from graphclust.forest.clustering.kmeans import run_kmeans
from graphclust.forest.clustering.null_models import _swap_edges
from graphclust.forest.clustering.preparation import prepare_data
from graphclust.graph.conversion import convert_data
from tests.support.planted_clusters import make_planted_graph

GRAPH = make_planted_graph(4, 25, 8, 2)[0]
NETWORK = prepare_data(convert_data(GRAPH)).build_networks()[0]
GRAPH_VOLUMES = np.array(GRAPH.degree())


def list_cut_sizes(labels):
    return [(label, nx.cut_size(GRAPH.to_networkx(), np.flatnonzero(labels == label))) for label in np.unique(labels)]


def test_constants_number_at_most_30():
    assert sum(name.isupper() for name in vars(constants)) <= 30


def test_build_dendrogram_complete_graph_matches_ward_linkage():
    network = prepare_data(convert_data(igraph.Graph.Full(15))).build_networks()[0]
    vectors = np.pad(100 * np.random.default_rng(0).normal(size=(15, 3)).astype(np.float32), ((0, 0), (0, 29)))
    dendrogram = build_dendrogram(network, vectors, cut_exponent=0.0)
    for n_clusters in range(2, 15):
        expected = hierarchy.fcluster(hierarchy.ward(vectors), n_clusters, "maxclust")
        assert adjusted_rand_score(expected, dendrogram.cut(n_clusters)) == 1


def test_measure_levels_matches_direct_computation():
    draws = draw_partitions(NETWORK, seed=0, n_draws=3)
    vectors = embed_draws(NETWORK, draws, seed=0)
    dendrogram = build_dendrogram(NETWORK, vectors)
    statistics = measure_levels(NETWORK, vectors, dendrogram)
    for n_clusters in (1, 2, 4, 9, 50):
        labels = dendrogram.cut(n_clusters)
        residuals = [vectors[labels == label] - vectors[labels == label].mean(axis=0) for label in range(n_clusters)]
        assert statistics.modularity[n_clusters - 1] == pytest.approx(GRAPH.modularity(labels), abs=1e-9)
        assert statistics.residual_variance[n_clusters - 1] == pytest.approx(
            np.square(np.vstack(residuals)).sum() / 100, abs=1e-5
        )
        conductances = [cut_size / GRAPH_VOLUMES[labels == label].sum() for label, cut_size in list_cut_sizes(labels)]
        assert statistics.log_conductance[n_clusters - 1] == pytest.approx(
            np.log(np.add(conductances, 0.01))[labels].mean()
        )


@pytest.mark.parametrize("seed", range(3))
def test_run_kmeans_complete_graph_ends_at_nearest_centroids(seed):
    network, rng = prepare_data(convert_data(igraph.Graph.Full(120))).build_networks()[0], np.random.default_rng(seed)
    vectors = (rng.normal(size=(120, 32)) + 2 * rng.normal(size=(3, 32))[np.arange(120) % 3]).astype(np.float32)
    labels = run_kmeans(network, vectors, rng.permutation(120) % 3)
    centroids = [vectors[labels == label].mean(axis=0) for label in range(3)]
    assert np.array_equal(labels, pairwise_distances_argmin(vectors, centroids))


@pytest.mark.parametrize("n_clusters", [None, 6])
def test_build_consensus_candidates_match_their_statistics(n_clusters):
    draws = draw_partitions(NETWORK, seed=0, n_draws=3)
    consensus = build_consensus(NETWORK, draws, embed_draws(NETWORK, draws, seed=0), n_clusters)
    for candidate, (count, modularity) in enumerate(zip(*consensus.levels[:2], strict=True)):
        labels = consensus.cut(candidate)
        assert (len(set(labels)), GRAPH.modularity(labels)) == pytest.approx((count, modularity))


def test_compute_support_matches_jaccard_index_of_sets():
    draws, labels = draw_partitions(NETWORK, seed=0, n_draws=3), np.arange(100) // 20

    expected = np.zeros(100)
    for draw, start in itertools.product(draws, range(0, 100, 20)):
        nodes, clusters, ancestors = set(range(start, start + 20)), [], draw.labels
        while ancestors.min() >= 0:
            clusters += [set(np.flatnonzero(ancestors == label)) for label in dict.fromkeys(ancestors[start:])]
            ancestors = draw.parents[ancestors]
        match = max(clusters, key=lambda cluster: len(nodes & cluster) / len(nodes | cluster))
        expected[list(nodes & match)] += len(nodes & match) / len(nodes | match) / 3
    assert compute_support(draws, labels, NETWORK.sizes) == pytest.approx(expected)


def test_average_over_roots_long_walk_matches_forest_root_distribution():
    vectors, stop = np.random.default_rng(0).normal(size=(100, 32)).astype(np.float32), 0.05
    root_weights = np.diag(GRAPH.degree()) * stop / (0.75 * (1 - stop))
    expected = np.linalg.solve(np.array(GRAPH.laplacian()) + root_weights, root_weights @ vectors)
    assert average_over_roots(NETWORK, vectors, stop, 400) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_connect_clusters_random_labels_become_connected(seed):
    labels = connect_clusters(NETWORK, np.random.default_rng(seed).integers(8, size=100, dtype=np.int32))
    assert all(GRAPH.subgraph(np.flatnonzero(labels == label)).is_connected() for label in range(8))


def test_swap_edges_keeps_degrees_and_graph_simple():
    edges = _swap_edges(np.array(GRAPH.get_edgelist()), np.random.default_rng(0))
    swapped = igraph.Graph(100, edges.tolist())
    assert swapped.is_simple()
    assert swapped.degree() == GRAPH.degree()
    assert len(nx.intersection(swapped.to_networkx(), GRAPH.to_networkx()).edges) < GRAPH.ecount() / 2
