"""Agglomerative clustering along the edges of a network, so that every cluster is connected."""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.forest.clustering import constants
from graphclust.forest.clustering.merging import Clusters, MergeRules, merge_in_rounds
from graphclust.forest.clustering.network import Network
from graphclust.graph.components import label_components
from graphclust.graph.contraction import compact_labels, create_buffer
from graphclust.runtime.parallel import raise_if_cancelled
from graphclust.runtime.row_vectors import WIDTH

_NO_VECTORS = np.empty((0, WIDTH), np.float32)


class Dendrogram(NamedTuple):
    """The merges of the nodes of a network, in order."""

    n_leaves: int
    merges: IntArray  # (n_merges, 2) a leaf of each merged cluster
    n_forced: int  # the first merges, after which no cluster that has an edge is below min_cluster_size

    @property
    def min_clusters(self) -> int:
        return self.n_leaves - len(self.merges)

    @property
    def max_clusters(self) -> int:
        return self.n_leaves - self.n_forced

    def cut(self, n_clusters: int) -> IntArray:
        """Return the labels (n_leaves,) at ``n_clusters`` clusters, or at the nearest number that exists."""
        first, second = np.ascontiguousarray(self.merges[: max(self.n_leaves - n_clusters, self.n_forced)].T)
        return label_components(self.n_leaves, first, second).astype(np.int32)

    def replace_upper_merges(self, labels: IntArray, upper: Dendrogram) -> Dendrogram:
        """Keep the merges inside the clusters of the cut ``labels``, followed by ``upper``, whose leaves they are."""
        representatives = np.empty(upper.n_leaves, np.int64)
        representatives[labels] = np.arange(self.n_leaves)
        lower_merges = self.merges[: self.n_leaves - upper.n_leaves]
        return self._replace(merges=np.vstack([lower_merges, representatives[upper.merges]]))


def build_dendrogram(
    network: Network,
    vectors: FloatArray | None = None,
    cut_exponent: float = 1.0,
    min_cluster_size: float = 0,
    *,
    min_clusters: int = 1,
    forced_only: bool = False,
) -> Dendrogram:
    """Merge adjacent clusters in ascending order of ``ward_cost / normalized_cut ** cut_exponent``.

    Ward's cost is the rise in the sum of squares of ``vectors`` (n_nodes, n_dimensions), or 1 without vectors. The
    normalized cut is ``weight * (1 / volume_a + 1 / volume_b)``. Each round merges a fixed fraction of the clusters,
    so the cost is O(n_edges log n_nodes) on any graph, stars included. Merging stops at ``min_clusters``, or with
    ``forced_only`` once no cluster is below ``min_cluster_size``.
    """
    leaves, merges, n_forced = np.arange(network.n_nodes), np.empty((network.n_nodes, 2), np.int64), 0
    clusters = Clusters(
        leaves, network.volumes.copy(), network.sizes.copy(), _NO_VECTORS if vectors is None else vectors.copy()
    )
    rules = MergeRules(
        float(cut_exponent), constants.EMBEDDING_NOISE, float(min_cluster_size), int(min_clusters), forced_only
    )
    adjacency, n_clusters, is_done = network.adjacency, network.n_nodes, False
    buffers = create_buffer(adjacency, n_clusters), create_buffer(adjacency, n_clusters)
    while not is_done:
        raise_if_cancelled()
        adjacency, buffers, n_forced, is_done = merge_in_rounds(adjacency, buffers, clusters, rules, merges, n_forced)
    return Dendrogram(network.n_nodes, merges[: network.n_nodes + 1 - len(adjacency.indptr)], n_forced)


def absorb_small_clusters(network: Network, labels: IntArray, min_cluster_size: float) -> IntArray:
    """Merge each cluster below ``min_cluster_size`` into the neighbor with the highest normalized cut, and no other.

    A merged cluster takes the label of its largest part.
    """
    used, clusters = np.flatnonzero(np.bincount(labels)), compact_labels(labels)
    if np.bincount(clusters, network.sizes).min() >= min_cluster_size:
        return labels
    network = network.contract(clusters)
    groups = build_dendrogram(network, min_cluster_size=min_cluster_size, forced_only=True).cut(1)
    return used[_find_largest(groups, network.sizes)[groups]][clusters].astype(np.int32)


def connect_clusters(network: Network, labels: IntArray) -> IntArray:
    """Keep the largest connected part of each cluster, and give the other parts the label of an adjacent cluster."""
    parts = network.label_connected_parts(labels[:, None])
    if parts.max() + 1 == np.count_nonzero(np.bincount(labels)):
        return labels
    part_labels = np.empty(parts.max() + 1, np.int32)
    part_labels[parts] = labels
    is_kept = np.isin(parts, _find_largest(part_labels, np.bincount(parts, network.sizes)))
    return part_labels[absorb_small_clusters(network._replace(sizes=is_kept.astype(float)), parts, 1)]


def _find_largest(labels: IntArray, sizes: FloatArray) -> IntArray:
    """Return the index of the highest size under each label that occurs."""
    order = np.argsort(-sizes, kind="stable")
    return order[np.unique(labels[order], return_index=True)[1]]
