import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.sparse import csgraph
from sklearn.metrics import adjusted_mutual_info_score

import graphclust
from graphclust.forest.clustering import stages
from graphclust.forest.clustering.criterion import measure_levels
from graphclust.forest.clustering.dendrogram import build_dendrogram
from graphclust.forest.clustering.partitioned.network import read_network
from graphclust.graph.partitioned_table import PartitionedEdgeTable, WeightRules
from graphclust.partition.consensus_edges import select_consensus_edges
from graphclust.runtime import memory
from graphclust.runtime.row_vectors import WIDTH
from tests.support.dask_cluster import close_worker_before, create_client
from tests.support.planted_clusters import make_planted_graph

N_NODES = 1203  # six blocks, a pair and an isolated node
COMPONENTS, GROUPS = np.arange(120) % 3, np.arange(120) % 30


@pytest.fixture(autouse=True)
def use_synchronous_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def planted():
    graph, blocks = make_planted_graph(6, 200, 16, 3)
    edges = pd.DataFrame([*graph.get_edgelist(), (1200, 1201)], columns=["source", "target"])
    return edges.assign(weight=np.random.default_rng(0).uniform(1, 2, len(edges))), blocks


def build_table(edges, n_partitions=2, n_nodes=N_NODES):
    return graphclust.build_graph(dd.from_pandas(edges, npartitions=n_partitions), nodes=range(n_nodes))


def read_dense_network(max_edges):
    """Return a network of three components in shards, and its matrix."""
    rng = np.random.default_rng(0)
    matrix = np.triu(rng.uniform(1, 2, (120, 120)) * (rng.random((120, 120)) < 0.5), 1) * (
        COMPONENTS[:, None] == COMPONENTS
    )
    source, target = matrix.nonzero()
    table = build_table(pd.DataFrame({"source": source, "target": target, "weight": matrix[source, target]}), 1, 120)
    network = read_network(table, WeightRules("weight", "similarity", None, "positive"), None, max_edges)
    return network, (matrix + matrix.T) * network.volumes.sum() / (2 * matrix.sum())


def to_matrix(network):
    indptr, indices, weights = network.adjacency
    return sparse.csr_array((weights, indices, indptr)).toarray() + np.diag(network.compute_internal_weights())


def contract_matrix(matrix, labels):
    indicator = np.eye(labels.max() + 1)[labels]
    return indicator.T @ matrix @ indicator


def test_forest_clusters_reduced_table_agrees_with_single_machine(planted, monkeypatch):
    edges, blocks = planted
    expected = graphclust.forest_clusters(build_table(edges), similarity="weight")
    monkeypatch.delattr(PartitionedEdgeTable, "load_edges")
    result = graphclust.forest_clusters(build_table(edges), similarity="weight", max_edges=3000)
    assert adjusted_mutual_info_score(expected.labels, result.labels) > 0.98
    assert adjusted_mutual_info_score(blocks, result.labels[:1200]) > 0.98
    assert result.stray_indices.tolist() == [1200, 1201, 1202]
    assert result.confidence.mean() == pytest.approx(expected.confidence.mean(), abs=0.05)
    ends = edges.source.to_numpy(), edges.target.to_numpy()
    expected_pairs = select_consensus_edges(result.labels, *ends, result.pair_probabilities(*ends))
    assert np.array_equal(result.consensus_pairs, expected_pairs)


def test_forest_clusters_reduced_random_graph_is_one_cluster():
    edges = pd.DataFrame(np.random.default_rng(0).integers(150, size=(1500, 2)), columns=["source", "target"])
    assert graphclust.forest_clusters(build_table(edges, 1, 150), max_edges=700).n_clusters == 1


def test_forest_clusters_lost_worker_changes_nothing(planted, monkeypatch):
    table, options = build_table(planted[0]), {"similarity": "weight", "max_edges": 5000, "n_clusters": 6}
    expected = graphclust.forest_clusters(table, **options)
    with create_client(3) as client:
        close_worker_before(stages, "connect_clusters", client, monkeypatch)
        actual = graphclust.forest_clusters(table, client=client, **options)
        assert len(client.nthreads()) == 2
    assert actual.n_clusters == 6
    for name in ("labels", "confidence", "consensus_pairs"):
        assert np.array_equal(getattr(actual, name), getattr(expected, name))


def test_forest_clusters_table_that_fits_gives_single_machine_result(planted, monkeypatch):
    edges, table = planted[0], build_table(planted[0])
    expected = graphclust.forest_clusters(graphclust.build_graph(edges, nodes=range(N_NODES)), weighted=False)
    assert np.array_equal(graphclust.forest_clusters(table, weighted=False).confidence, expected.confidence)
    monkeypatch.setattr(memory, "get_available_memory", lambda: 1000)
    monkeypatch.setattr(memory, "_UNCHECKED_BYTES", 0)
    with pytest.raises(graphclust.LimitError, match="with max_edges=10000000"):
        graphclust.forest_clusters(table, weighted=False)


def test_contract_result_that_fits_is_exact():
    network, matrix = read_dense_network(max_edges=140)
    assert to_matrix(network.contract(GROUPS)) == pytest.approx(contract_matrix(matrix, GROUPS), rel=1e-5)


@pytest.mark.parametrize("labels", [None, GROUPS])
def test_contract_sample_keeps_components_internal_weights_and_expected_cuts(labels):
    (network, matrix), rng = read_dense_network(max_edges=300 if labels is None else 70), np.random.default_rng(0)
    expected = matrix if labels is None else contract_matrix(matrix, labels)
    samples = [to_matrix(network.sample(rng) if labels is None else network.contract(labels, rng)) for _ in range(12)]
    for sample in samples:
        assert np.count_nonzero(np.triu(sample, 1)) < 1.1 * network.max_edges
        assert not sample[expected == 0].any()
        assert np.array_equal(csgraph.connected_components(sample)[1], COMPONENTS[: len(sample)])
        assert sample.diagonal() == pytest.approx(expected.diagonal(), abs=1e-4)
    halves = np.arange(len(expected)) % 2
    assert contract_matrix(np.mean(samples, axis=0), halves) == pytest.approx(
        contract_matrix(expected, halves), rel=0.08
    )


def test_measure_levels_of_sample_uses_all_edges():
    network, matrix = read_dense_network(max_edges=40)
    sample, vectors = network.contract(GROUPS), np.zeros((30, WIDTH), np.float32)
    dendrogram = build_dendrogram(sample)
    levels = measure_levels(sample, vectors, dendrogram, origin=(network, GROUPS))
    for n_clusters, modularity in zip(levels.n_clusters, levels.modularity, strict=True):
        shares = contract_matrix(matrix, dendrogram.cut(n_clusters)[GROUPS]) / matrix.sum()
        assert modularity == pytest.approx(shares.trace() - np.square(shares.sum(axis=0)).sum(), abs=1e-5)


def test_partitioned_network_methods_match_dense_matrix():
    network, matrix = read_dense_network(max_edges=40)
    values, internal = np.random.default_rng(0).random(120), matrix * (GROUPS[:, None] == GROUPS)
    assert network.remove_cut_edges(GROUPS).sum_neighbors(values) == pytest.approx(internal @ values, rel=1e-5)
    assert np.array_equal(network.label_connected_parts(GROUPS[:, None]), csgraph.connected_components(internal)[1])
    mask = COMPONENTS > 0
    counts = network.select_components(mask).sum_neighbors(values[mask], weighted=False)
    assert counts == pytest.approx(((matrix > 0) @ values)[mask])
