"""The peers. Each function converts the input to the peer's form, and returns the job to time."""

import random
from collections.abc import Callable
from typing import Any, NamedTuple

import igraph
import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.optimize import linear_sum_assignment
from scipy.sparse import csgraph
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist, squareform
from sklearn.cluster import DBSCAN, KMeans
from sklearn.metrics import pairwise_distances
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import OneHotEncoder

from benchmarks.suite.datasets import Sample
from benchmarks.suite.measurement import SelfTimed
from benchmarks.support.datasets import run_igraph_leiden
from benchmarks.support.genieclust_peer import time_single_linkage
from graphclust.core.typing import IntArray

Job = Callable[[], Any]

N_GROUPS = 20  # of anticlusters


class Peer(NamedTuple):
    """Its time grows at least as ``n_nodes ** exponent``, which predicts the sizes that would time out."""

    name: str
    prepare: Callable[[Sample], Job]
    exponent: float = 1
    max_nodes: float = np.inf


def _to_igraph(matrix: Any) -> igraph.Graph:
    entries = matrix.tocoo()
    similarity = np.exp(-entries.data / entries.data.mean()).tolist()
    return igraph.Graph(matrix.shape[0], np.c_[entries.row, entries.col].tolist(), edge_attrs={"weight": similarity})


def _label_components(matrix: Any, kept: Any) -> IntArray:
    """Label the connected components under the ``kept`` entries of a COO matrix."""
    adjacency = sparse.coo_array((matrix.data[kept], (matrix.row[kept], matrix.col[kept])), shape=matrix.shape)
    return csgraph.connected_components(adjacency, directed=False)[1]


def prepare_leiden(sample: Sample) -> Job:
    graph = _to_igraph(sample.data)
    return lambda: run_igraph_leiden(graph, "weight" if sample.kind == "distances" else None)


def prepare_hdbscan(sample: Sample) -> Job:
    from fast_hdbscan import HDBSCAN

    return lambda: HDBSCAN(min_samples=10, min_cluster_size=len(sample.true_labels) // 100).fit_predict(sample.data)


def prepare_evoc(sample: Sample) -> Job:
    from evoc import EVoC

    return lambda: EVoC().fit_predict(sample.data)


def prepare_genie(sample: Sample) -> Job:
    return lambda: SelfTimed(*time_single_linkage(sample.data, sample.n_clusters))


def count_tree_clusters(sample: Sample) -> int:
    """Return the number of clusters to cut a tree into: a graph cannot have fewer than it has components."""
    return sample.n_clusters + (csgraph.connected_components(sample.data, directed=False)[0] if sample.is_graph else 0)


def prepare_tree_cut(sample: Sample) -> Job:
    n_edges = len(sample.true_labels) - count_tree_clusters(sample)

    def job() -> IntArray:
        tree = csgraph.minimum_spanning_tree(sample.data).tocoo()
        return _label_components(tree, np.argpartition(tree.data, n_edges)[:n_edges])

    return job


def prepare_edge_threshold(sample: Sample) -> Job:
    return lambda: _label_components(sample.data.tocoo(), sample.data.data < sample.threshold)


def prepare_radius_search(sample: Sample) -> Job:
    def job() -> IntArray:
        pairs, n = KDTree(sample.data).query_pairs(sample.threshold, output_type="ndarray"), len(sample.true_labels)
        adjacency = sparse.coo_array((np.ones(len(pairs), bool), pairs.T), shape=(n, n))
        return csgraph.connected_components(adjacency, directed=False)[1]

    return job


def prepare_dbscan(sample: Sample) -> Job:
    return lambda: DBSCAN(sample.threshold, min_samples=1, n_jobs=-1).fit_predict(sample.data)


def prepare_complete_linkage(sample: Sample) -> Job:
    def job() -> IntArray:
        if sample.is_graph:
            distances = np.minimum(
                csgraph.dijkstra(sample.data, directed=False, limit=sample.max_diameter), 2 * sample.max_diameter
            )
        else:
            distances = pairwise_distances(sample.data)
        return hierarchy.fcluster(
            hierarchy.complete(squareform(distances, checks=False)), sample.max_diameter, "distance"
        )

    return job


def prepare_kmeans_consensus(sample: Sample) -> Job:
    """k-means on the labels' indicators (Wu et al., 2015), which needs no n x n matrix either."""
    return lambda: KMeans(sample.n_clusters, random_state=0).fit_predict(OneHotEncoder().fit_transform(sample.data))


def prepare_ecg(sample: Sample) -> Job:
    from partition_igraph import community_ecg

    input_graph = _to_igraph(sample.data) if sample.is_graph else None

    def job() -> list[int]:
        random.seed(0)
        graph = input_graph or _to_igraph(kneighbors_graph(sample.data, 15, n_jobs=-1)).simplify()
        return community_ecg(graph, graph.es["weight"] if sample.kind == "distances" else None).membership

    return job


def prepare_batch_assignment(sample: Sample) -> Job:
    """Assignment-based anticlustering (Baumann et al.): from the outside in, each group takes an item far from it."""

    def job() -> IntArray:
        points = sample.data - sample.data.mean(axis=0)
        order = np.argsort(-np.einsum("ij,ij->i", points, points))
        labels, sums = np.empty(len(points), int), np.zeros((N_GROUPS, points.shape[1]))
        for start in range(0, len(points), N_GROUPS):
            batch = order[start : start + N_GROUPS]
            labels[batch] = linear_sum_assignment(cdist(points[batch], sums, "sqeuclidean"), maximize=True)[1]
            sums[labels[batch]] += points[batch]
        return labels

    return job
