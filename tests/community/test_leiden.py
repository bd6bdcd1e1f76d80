"""Leiden against igraph's implementation and the definition of a local optimum."""

import igraph
import numpy as np
import pytest

from graphclust.community.leiden import move_nodes, run_leiden
from graphclust.graph.conversion import convert_data
from tests.support.planted_clusters import make_planted_graph


@pytest.mark.parametrize("resolution", [0.5, 1, 4])
def test_run_leiden_matches_igraph_modularity_with_connected_communities(resolution):
    graph = make_planted_graph(12, 50, 7, 2)[0]
    labels = run_leiden(convert_data(graph).adjacency, np.random.default_rng(0), resolution)
    expected = graph.community_leiden("modularity", resolution=resolution).membership
    assert graph.modularity(labels, resolution=resolution) > graph.modularity(expected, resolution=resolution) - 0.015
    assert all(graph.subgraph(np.flatnonzero(labels == label)).is_connected() for label in range(labels.max() + 1))


def test_run_leiden_graph_without_edges_gives_singletons():
    assert run_leiden(convert_data(igraph.Graph(3)).adjacency, np.random.default_rng(0)).tolist() == [0, 1, 2]


def test_move_nodes_perturbed_cliques_are_restored():
    graph = igraph.disjoint_union([igraph.Graph.Full(6)] * 3)
    start = np.arange(18) // 6
    start[[0, 7]] = 2
    labels = move_nodes(convert_data(graph).adjacency, np.full(18, 5.0), 1.0, start, np.random.default_rng(0))
    assert len(set(zip(labels, np.arange(18) // 6, strict=True))) == labels.max() + 1 == 3


@pytest.mark.parametrize("seed", range(5))
def test_move_nodes_repeated_until_stable_leaves_no_improving_move(seed):
    rng, graph = np.random.default_rng(seed), make_planted_graph(3, 12, 4, 2)[0]
    graph.es["similarity"] = weights = rng.lognormal(size=graph.ecount()).tolist()
    adjacency, volumes = (
        convert_data(graph, similarity="similarity").adjacency,
        np.array(graph.strength(weights=weights)),
    )
    labels, previous = rng.integers(3, size=36), None
    while not np.array_equal(labels, previous):
        labels, previous = move_nodes(adjacency, volumes, 1.5, labels, rng), labels
    modularities = [
        graph.modularity(np.where(np.arange(36) == node, label, labels), weights, resolution=1.5)
        for node in range(36)
        for label in range(labels.max() + 2)
    ]
    assert max(modularities) == pytest.approx(graph.modularity(labels, weights, resolution=1.5), abs=1e-7)
