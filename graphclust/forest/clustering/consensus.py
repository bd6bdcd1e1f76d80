"""The draws of a network, combined into dendrograms whose levels are the candidate partitions."""

from functools import partial
from typing import NamedTuple

import numpy as np

from graphclust.core.errors import InputError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.forest.clustering import constants
from graphclust.forest.clustering.criterion import Levels, measure_levels
from graphclust.forest.clustering.dendrogram import Dendrogram, build_dendrogram
from graphclust.forest.clustering.draws import Draw
from graphclust.forest.clustering.embedding import compute_centroids
from graphclust.forest.clustering.kmeans import run_kmeans
from graphclust.forest.clustering.network import Network
from graphclust.runtime.parallel import run_tasks
from graphclust.runtime.progress import report_progress

_N_UNSHARED_MERGES = 255  # the last ones, which differ between the dendrograms
_MIN_LEAF_RATIO = 0.1  # modularity attaches a light group to any neighbor, so far weaker edges do not form leaves


class _Tree(NamedTuple):
    leaves: IntArray  # (n_nodes,) the leaf of each node
    dendrogram: Dendrogram
    levels: Levels  # those that are candidates


class Consensus(NamedTuple):
    """The candidate partitions. Several have the same number of clusters."""

    trees: list[_Tree]
    levels: Levels  # of all trees, concatenated

    @property
    def n_components(self) -> int:
        return self.trees[0].dendrogram.min_clusters

    def cut(self, candidate: int) -> IntArray:
        """Return the labels (n_nodes,) of the candidate with that index in ``levels``."""
        ends = np.cumsum([len(tree.levels.n_clusters) for tree in self.trees])
        tree = self.trees[np.searchsorted(ends, candidate, "right")]
        return tree.dendrogram.cut(int(self.levels.n_clusters[candidate]))[tree.leaves]

    def list_refined_partitions(self) -> list[IntArray]:
        """Return the partitions (n_nodes,) that k-means has corrected, from coarse to fine."""
        return [tree.leaves for tree in self.trees[:1:-1]]


def build_consensus(
    network: Network, draws: list[Draw], vectors: FloatArray, n_clusters: int | None, min_cluster_size: int = 0
) -> Consensus:
    """Agglomerate the connected sets of nodes that the two finest draws share, or single nodes if those are too few.

    The last merges are done three times, with each of ``CUT_EXPONENTS``. With the lowest, k-means corrects the clusters
    whenever their number has halved.

    Raises
    ------
    InputError
        If no level has ``n_clusters`` clusters of at least ``min_cluster_size`` nodes.
    """
    report_progress("Merging clusters")
    common_parts = network.label_connected_parts(np.column_stack([draw.labels for draw in draws[:2]]), _MIN_LEAF_RATIO)
    nodes, exponents = np.arange(network.n_nodes, dtype=np.int32), constants.CUT_EXPONENTS
    # A lower exponent gives more even sizes, so that more clusters reach min_cluster_size.
    for leaves, exponent in (common_parts, exponents[1]), (nodes, exponents[1]), (nodes, exponents[0]), (nodes, 0.0):
        leaf_network, leaf_vectors = network.contract(leaves), compute_centroids(vectors, leaves, network.sizes)
        shared = build_dendrogram(leaf_network, leaf_vectors, exponent, min_cluster_size)
        if shared.max_clusters >= (n_clusters or 1):
            break
    else:
        raise InputError(
            f"Only {shared.max_clusters} clusters of at least min_cluster_size={min_cluster_size} nodes were found, "
            f"not n_clusters={n_clusters}. Lower n_clusters or min_cluster_size."
        )
    labels = shared.cut(max(shared.min_clusters + _N_UNSHARED_MERGES, 2 * (n_clusters or 0)))

    def build_unrefined_trees() -> list[_Tree]:
        centroids = compute_centroids(leaf_vectors, labels, leaf_network.sizes)
        upper = build_dendrogram(leaf_network.contract(labels), centroids, constants.CUT_EXPONENTS[2])
        dendrograms = shared, shared.replace_upper_merges(labels, upper)
        measure = partial(measure_levels, leaf_network, leaf_vectors, origin=(network, leaves))
        return [_Tree(leaves, each, measure(each)) for each in dendrograms]

    build_refined_trees = partial(
        _build_refined_trees, network, vectors, labels[leaves], shared.min_clusters, n_clusters or 1
    )
    tasks = [build_unrefined_trees] + [build_refined_trees] * (not min_cluster_size)  # k-means ignores that size
    trees = [tree for task_trees in run_tasks(lambda task: task(), tasks) for tree in task_trees]
    levels = Levels(*map(np.concat, zip(*(tree.levels for tree in trees), strict=True)))
    mean_gaps = (trees[0].levels.mean_gap + trees[1].levels.mean_gap) / 2  # only these two reach down to the leaves
    return Consensus(trees, levels._replace(mean_gap=mean_gaps[levels.n_clusters - shared.min_clusters]))


def _build_refined_trees(
    network: Network, vectors: FloatArray, labels: IntArray, n_components: int, min_clusters: int
) -> list[_Tree]:
    """Alternate k-means with merging half of the clusters, down to ``min_clusters``. Each step gives one tree."""
    trees, n_clusters = [], int(labels.max()) + 1
    while n_clusters > n_components and n_clusters >= min_clusters:
        labels = run_kmeans(network, vectors, labels, is_rough=True)
        clusters, centroids = network.contract(labels), compute_centroids(vectors, labels, network.sizes)
        n_clusters = n_components + (n_clusters - n_components - 1) // 2
        dendrogram = build_dendrogram(clusters, centroids, constants.CUT_EXPONENTS[0], min_clusters=n_clusters)
        levels = measure_levels(clusters, centroids, dendrogram, origin=(network, labels))
        levels.min_gap[:] = 0  # the cuts inside the leaves are unknown
        trees.append(_Tree(labels, dendrogram, Levels._make(values[1:] for values in levels)))
        labels, n_clusters = dendrogram.cut(n_clusters)[labels], min(dendrogram.min_clusters, clusters.n_nodes - 1)
    return trees
