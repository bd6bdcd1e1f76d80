import pickle
import random

import igraph as ig
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.cluster.hierarchy import cophenet
from scipy.spatial.distance import cdist, squareform
from sklearn.datasets import make_blobs, make_moons
from sklearn.metrics import adjusted_rand_score

import graphclust
from graphclust import InputError, consensus_clusters, ensemble_clusters
from graphclust.ensemble import base_clusterings, clustering
from graphclust.ensemble.subsampling import SubgraphSampler
from graphclust.forest.clustering.pipeline import cluster_prepared_data
from graphclust.graph.conversion import convert_data
from tests.support import planted_clusters

MEMBERS = ["forest", "mst", "leiden", "kmeans"]


def make_three_blobs():
    return make_blobs(180, centers=[[0, 0], [9, 0], [0, 9]], random_state=0)


def make_planted_partition(blocks=4, size=40):
    graph = nx.planted_partition_graph(blocks, size, 0.35, 0.01, seed=0)
    return graph, np.array(list(graph)) // size


@pytest.mark.parametrize("n_clusters", [3, None])
@pytest.mark.parametrize("member", MEMBERS)
def test_ensemble_each_member_recovers_blobs(member, n_clusters):
    points, truth = make_three_blobs()
    result = ensemble_clusters(points, n_clusters, member, n_runs=6)
    assert adjusted_rand_score(truth, result.labels) == 1
    assert result.stability.min() > 0.9 and result.ambiguous_share < 0.1


def test_ensemble_default_recovers_moons_and_keeps_keys():
    points, truth = make_moons(200, noise=0.05, random_state=0)
    frame = pd.DataFrame(points, index=[f"p{i}" for i in range(200)])
    result = ensemble_clusters(frame, 2)
    assert adjusted_rand_score(truth, result.labels) == 1
    assert result.nodes == frame.index.tolist()
    assert set(result.consensus_edges()["source"]) <= set(frame.index)
    assert ensemble_clusters(cdist(points, points), 2, n_runs=6, metric="precomputed").n_clusters == 2


@pytest.mark.parametrize(("members", "subsample"), [(None, None), (["forest", "leiden"], 0.7)])
@pytest.mark.parametrize("n_clusters", [4, None])
def test_ensemble_recovers_planted_partition(n_clusters, members, subsample):
    graph, truth = make_planted_partition()
    result = ensemble_clusters(graph, n_clusters, members, 10, subsample)
    assert adjusted_rand_score(truth, result.labels) > 0.98
    assert all(graph.has_edge(a, b) for a, b in result.consensus_edges()[["source", "target"]].to_numpy())


def test_ensemble_equals_consensus_of_its_runs():
    result = ensemble_clusters(make_planted_partition()[0], 4, n_runs=8, subsample=0.5)
    label_matrix = result.coclustering.labels
    assert (label_matrix >= 0).sum(axis=0).tolist() == [80] * 8
    assert (label_matrix >= 0).any(axis=1).all()
    recombined = consensus_clusters(np.where(label_matrix < 0, np.nan, label_matrix).T, 4)
    assert type(recombined) is type(result)
    assert np.array_equal(recombined.labels, result.labels) and np.array_equal(recombined.confidence, result.confidence)


def test_confidence_node_between_two_cliques_is_near_one_half():
    graph = ig.Graph.Full(5) + ig.Graph.Full(5) + 1 + [(10, 0), (10, 5)]
    for seed in range(3):
        result = ensemble_clusters(graph, seed=seed)
        assert result.n_clusters == 2
        assert 0.5 <= result.confidence[10] < 0.65 and result.confidence[:10].min() >= 0.9
        frequencies = np.repeat([result.same_cluster(10, 0), result.same_cluster(10, 5)], 5)
        contains_node = result.labels[:10] == result.labels[10]  # the node is then one of their five cluster mates
        assert result.confidence[:10] == pytest.approx(np.where(contains_node, (4 + frequencies) / 5, 1))
        assert result.same_cluster(10, 0) + result.same_cluster(10, 5) == pytest.approx(1)


def test_ensemble_n_clusters_overrides_modularity_optimum():
    ring = nx.ring_of_cliques(30, 4)
    assert adjusted_rand_score(np.array(list(ring)) // 4, ensemble_clusters(ring, 30, n_runs=8).labels) == 1
    halves = ensemble_clusters(ring, 2, n_runs=8)
    assert all(nx.is_connected(ring.subgraph(half)) and len(half) > 20 for half in halves.to_sets())


def test_mst_member_subsample_preserves_bridge_order():
    points = np.repeat([0.0, 20, 100, 130, 160], 40) + np.random.default_rng(0).normal(size=200)
    result = ensemble_clusters(points, 2, "mst", subsample=0.5)
    assert result.labels.tolist() == [1] * 80 + [0] * 120 and result.confidence.min() == 1


@pytest.mark.parametrize("seed", range(5))
def test_subgraph_preserves_components_and_bottleneck_weights(seed):
    rng, forest = np.random.default_rng(seed), nx.disjoint_union(*(nx.random_labeled_tree(30, seed=seed),) * 2)
    nx.set_edge_attributes(forest, {edge: rng.random() for edge in forest.edges}, "km")
    nodes = np.flatnonzero(rng.random(60) < 0.4)
    full_graph = convert_data(forest, distance="km")
    heights = (
        squareform(cophenet(np.nan_to_num(graphclust.spanning_tree(graph).to_linkage(), posinf=9)))
        for graph in (full_graph, SubgraphSampler.from_graph(full_graph).build_subgraph(nodes))
    )
    assert np.array_equal(next(heights)[np.ix_(nodes, nodes)], next(heights))


def test_default_n_runs_adapts_to_disagreement_and_is_reproducible():
    assert ensemble_clusters(ig.Graph.Full(6) * 3).parameters["n_runs"] == 16
    ring = ensemble_clusters(ig.Graph.Ring(40))
    assert ring.parameters["n_runs"] == 96
    assert np.array_equal(ensemble_clusters(ig.Graph.Ring(40), n_runs=96).coclustering.labels, ring.coclustering.labels)


def test_strays_do_not_count_towards_n_clusters():
    graph, truth = make_planted_partition()
    graph.add_edge("a", "b")
    graph.add_node("alone")
    result = ensemble_clusters(graph, 4, n_runs=6)
    assert (result.n_clusters, result.labels[160:].tolist(), result.strays.sum()) == (4, [4, 4, 5], 3)
    assert adjusted_rand_score(truth, result.labels[:160]) == 1


def test_component_of_typical_cluster_size_is_not_stray():
    graph = nx.disjoint_union(nx.ring_of_cliques(12, 12), nx.complete_graph(12))
    result = ensemble_clusters(graph, n_runs=4)
    assert (result.n_clusters, result.strays.any()) == (13, False)


@pytest.mark.parametrize("data", [ig.Graph(1), ig.Graph(3), [[1.5, 2.0]]], ids=["one node", "no edge", "one point"])
def test_ensemble_degenerate_data_gives_singletons(data):
    labels = ensemble_clusters(data, n_runs=3).labels
    assert labels.tolist() == list(range(len(labels)))


def test_ensemble_all_members_accept_sparse_points():
    points, truth = make_three_blobs()
    matrix = sparse.hstack([sparse.csr_array(points), sparse.csr_array((len(points), 2**20))], format="csr")
    assert adjusted_rand_score(truth, ensemble_clusters(matrix, 3, MEMBERS, 4, metric="euclidean").labels) == 1


@pytest.mark.parametrize("is_gaussian", [True, False])
def test_forest_member_fits_mixture_only_if_whole_data_does(monkeypatch, is_gaussian):
    def cluster_and_record(prepared, config):
        output = cluster_prepared_data(prepared, config)
        if len(prepared.sizes) < len(points):
            routes.append(output[0].details["route"])
        return output

    overlapping = make_blobs(900, centers=[[0, 0], [3, 0], [0, 3]], random_state=0)[0]
    points, routes = overlapping if is_gaussian else make_moons(400, noise=0.05, random_state=0)[0], []
    monkeypatch.setattr(base_clusterings, "cluster_prepared_data", cluster_and_record)
    ensemble_clusters(points, 3 if is_gaussian else 2, "forest", n_runs=4)
    assert len(routes) == 4
    assert ("gaussians" in routes) == is_gaussian


def test_ensemble_keeps_duplicates_together():
    result = ensemble_clusters(np.repeat([0.0, 5, 9], 20), 3, MEMBERS, 8)
    assert result.labels.tolist() == [0] * 20 + [1] * 20 + [2] * 20


@pytest.mark.parametrize("factor", [1e-12, 1e40])
def test_ensemble_is_scale_invariant(factor):
    points = make_three_blobs()[0]
    first, second = (ensemble_clusters(data, 3, MEMBERS, 4) for data in (points, points * factor))
    assert np.array_equal(first.labels, second.labels)


def test_ensemble_depends_only_on_seed_and_preserves_global_rng():
    points = np.random.default_rng(0).normal(size=(150, 2))
    states = random.getstate(), pickle.dumps(np.random.get_state())  # noqa: NPY002
    tables = []
    for n_threads, seed in ((1, 0), (3, 0), (3, 1)):
        with graphclust.threads(n_threads):
            tables.append(ensemble_clusters(points, 4, MEMBERS, 8, seed=seed).coclustering.labels)
    assert np.array_equal(tables[0], tables[1]) and not np.array_equal(tables[0], tables[2])
    assert states == (random.getstate(), pickle.dumps(np.random.get_state()))  # noqa: NPY002


def test_ensemble_tasks_are_picklable(monkeypatch):
    def map_through_pickle(function, tasks, stage, portable):
        assert portable
        return map(pickle.loads(pickle.dumps(function)), tasks)

    local = ensemble_clusters(make_three_blobs()[0], 5, MEMBERS, 4)
    monkeypatch.setattr(clustering, "iter_task_results", map_through_pickle)
    assert np.array_equal(
        ensemble_clusters(make_three_blobs()[0], 5, MEMBERS, 4).coclustering.labels, local.coclustering.labels
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"members": ["liden"]}, "Did you mean 'leiden'"),
        ({"members": []}, "empty"),
        ({"members": "kmeans"}, "needs the coordinates"),
        ({"members": "mst"}, "needs weights"),
        ({"members": ["forest", "leiden"], "n_runs": 1}, "n_runs=1 must be an integer from 2"),
        ({"subsample": 0}, "subsample"),
        ({"subsample": 1.5}, "subsample"),
        ({"n_clusters": 10}, "from 1 to 9"),
        ({"n_clusters": 2}, "3 components"),
        ({"client": "localhost"}, "dask"),
    ],
)
def test_ensemble_invalid_option_raises(options, message):
    with pytest.raises(InputError, match=message):
        ensemble_clusters(ig.Graph.Full(3) * 3, **options)


def test_pendant_pair_does_not_count_towards_n_clusters():
    graph, truth = planted_clusters.make_planted_graph(4, 100, 12, 1)
    graph.es["w"] = 1.0
    graph.add_vertices(2)
    graph.add_edges([(400, 401), (0, 400)], {"w": [1.0, 1e-6]})
    assert adjusted_rand_score(truth, ensemble_clusters(graph, 4, similarity="w").labels[:400]) > 0.98
