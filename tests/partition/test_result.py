import igraph
import networkx as nx
import numpy as np
import pandas as pd
import pytest

from graphclust import InputError, forest_clusters, mst_clusters
from graphclust.partition.coclustering import Memberships, Partitions
from graphclust.partition.consensus_edges import select_consensus_edges


@pytest.fixture(scope="module")
def les_miserables():
    graph = nx.les_miserables_graph()
    return graph, forest_clusters(graph, 4, similarity="weight")


def test_conversions_keep_keys_and_agree_on_modularity(les_miserables):
    graph, result = les_miserables
    clustering = result.to_igraph()
    assert clustering.graph.vs["name"] == list(graph) == result.to_frame().index.tolist() == result.nodes
    assert clustering.modularity == pytest.approx(nx.community.modularity(graph, result.to_sets()))


def test_to_frame_restores_input_index():
    frame = pd.DataFrame({"x": [0, 1, 9]}, index=pd.Index(["007", "a", "b"], name="id"))
    result = mst_clusters(frame, 2)
    pd.testing.assert_index_equal(result.to_frame().index, frame.index)
    assert (result.same_cluster("007", "a"), result.same_cluster("a", "b")) == (1, 0)
    assert result.confidence is None
    assert result.consensus_edges().empty
    with pytest.raises(InputError, match="No node has the key 0"):
        result.same_cluster(0, 1)


def test_annotate_matches_by_key_and_refuses_overwrite(les_miserables):
    graph, result = les_miserables
    other = igraph.Graph(3, vertex_attrs={"name": ["Javert", "Myriel", "Marius"]})
    assert result.annotate(other).vs["cluster"] == result.to_frame().cluster[other.vs["name"]].tolist()
    with pytest.raises(InputError, match="already have 'cluster'"):
        result.annotate(other)
    annotated = result.annotate(graph.copy(), "part")
    assert [value for _, value in annotated.nodes(data="partConfidence")] == result.confidence.tolist()


def test_pair_probabilities_equal_the_dense_formulas():
    rng = np.random.default_rng(0)
    first, second = np.triu_indices(20, 1)
    dense = rng.dirichlet(np.ones(3), 20)
    order = np.argsort(-dense, axis=1).astype(np.int32)
    memberships = Memberships(order, np.take_along_axis(dense, order, axis=1))
    assert np.allclose(memberships.compute_pair_probabilities(first, second), (dense @ dense.T)[first, second])
    labels, weights = rng.integers(-1, 3, (20, 6)), rng.random(6)
    both = (labels[first] >= 0) & (labels[second] >= 0)
    expected = (both & (labels[first] == labels[second])) @ weights / (both @ weights).clip(min=1e-300)
    assert np.allclose(Partitions(labels, weights).compute_pair_probabilities(first, second), expected)


def test_pair_probabilities_count_shared_doubt_once():
    rng = np.random.default_rng(0)
    first, second = np.triu_indices(20, 1)
    posteriors, factors = rng.dirichlet(np.ones(3), 20), np.r_[0, 0, rng.random(18)]
    memberships = Memberships(np.tile(np.arange(3, dtype=np.int32), (20, 1)), posteriors * factors[:, None])
    expected = (posteriors @ posteriors.T * np.minimum.outer(factors, factors))[first, second]
    assert np.allclose(memberships.compute_pair_probabilities(first, second), expected)


def test_select_consensus_edges_keeps_two_likeliest_pairs_of_each_kind():
    rng = np.random.default_rng(0)
    source, target = np.triu_indices(30, 1)
    labels, probability = rng.integers(3, size=30), rng.uniform(0.1, 1, len(source))
    is_across, expected = labels[source] != labels[target], set()
    for node in range(30):
        for kind in (False, True):
            incident = np.flatnonzero(((source == node) | (target == node)) & (is_across == kind))
            expected |= {(source[e], target[e]) for e in incident[np.argsort(-probability[incident])[:2]]}
    assert set(map(tuple, select_consensus_edges(labels, source, target, probability))) == expected
