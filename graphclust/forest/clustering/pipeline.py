"""Set the stray components aside, cluster the others, and describe the result."""

from typing import Any

import numpy as np

from graphclust.core.errors import InputError
from graphclust.core.typing import BoolArray, IntArray
from graphclust.forest.clustering.dendrogram import build_dendrogram
from graphclust.forest.clustering.locality import MIN_ORDERED_NODES, order_by_community
from graphclust.forest.clustering.mixture import supports_mixture
from graphclust.forest.clustering.network import Network
from graphclust.forest.clustering.preparation import PreparedData
from graphclust.forest.clustering.stages import Clustering, ClusteringConfig, NetworkClusterer
from graphclust.graph.components import label_components
from graphclust.partition.coclustering import Memberships
from graphclust.partition.strays import compute_stray_size_limit, compute_typical_size, find_strays, is_stray_size
from graphclust.runtime.parallel import single_threaded_blas


def cluster_prepared_data(prepared: PreparedData, config: ClusteringConfig) -> tuple[Clustering, BoolArray]:
    """Cluster the distinct nodes. A stray component or an isolated node is one cluster.

    Parameters
    ----------
    prepared : PreparedData
        The similarity graph.
    config : ClusteringConfig
        The parameters.

    Returns
    -------
    clustering : Clustering
    is_stray : ndarray of shape (n_nodes,)

    Raises
    ------
    InputError
        If the data cannot be divided into ``config.n_clusters`` clusters.
    """
    graph, n_clusters, min_cluster_size = prepared.graph, config.n_clusters, config.min_cluster_size
    components = label_components(graph.n_nodes, graph.source, graph.target).astype(np.int32)
    sizes = np.bincount(components, prepared.sizes)
    is_stray = find_strays(sizes, n_clusters, min_cluster_size)
    if n_clusters is not None and n_clusters > (max_clusters := np.count_nonzero(~is_stray[components])):
        kind = "points" if max_clusters == graph.n_nodes else "nodes outside strays"
        raise InputError(
            f"n_clusters must be from 1 to {max_clusters}, the number of distinct {kind}, not n_clusters={n_clusters}."
        )
    # Without n_clusters, min_cluster_size must not change which nodes are drawn on, so that it only merges clusters.
    is_skipped = (is_stray if n_clusters else find_strays(sizes, None)) | (np.bincount(components) == 1)
    labels, memberships, mask = components.copy(), Memberships.from_labels(components), ~is_skipped[components]
    levels, details = [labels], {"route": "components"}
    if mask.any():
        core_config = config._replace(n_clusters=n_clusters and n_clusters - int((is_skipped & ~is_stray).sum()))
        nodes, network, raw_network = _build_ordered_networks(prepared, mask, config.seed)
        features = None if prepared.features is None else prepared.features[nodes]
        with single_threaded_blas:
            core = NetworkClusterer(prepared, network, raw_network, features, core_config).run()
        labels[nodes], details = len(sizes) + core.labels, core.details
        memberships.cluster[nodes] = np.where(core.memberships.cluster < 0, -1, len(sizes) + core.memberships.cluster)
        memberships.probability[nodes] = core.memberships.probability
        levels = [components.copy() for _ in core.levels]
        for level, core_level in zip(levels, core.levels, strict=True):
            level[nodes] = len(sizes) + core_level
    if n_clusters is None:  # only now is the size of the clusters known
        typical_size = compute_typical_size(np.bincount(labels[mask], prepared.sizes[mask])) if mask.any() else 1.0
        is_stray &= is_stray_size(sizes, typical_size) | (sizes < min_cluster_size) | (~mask.any())
        details = _describe_count(details, len(np.unique(labels[~is_stray[components]])), len(np.unique(labels[mask])))
    return Clustering(labels, memberships, levels, details), is_stray[components]


def _build_ordered_networks(prepared: PreparedData, mask: BoolArray, seed: int) -> tuple[IntArray, Network, Network]:
    """Return the nodes in ``mask``, in the order that they have in their tempered and raw networks, and those."""
    nodes, (network, raw_network) = np.flatnonzero(mask), prepared.build_networks(mask)
    if network.n_nodes < MIN_ORDERED_NODES or prepared.network or supports_mixture(prepared):  # which reads the points
        return nodes, network, raw_network
    order = order_by_community(network, np.random.default_rng([seed, 6]))
    ordered = network.take_nodes(order)
    return nodes[order], ordered, ordered if raw_network is network else raw_network.take_nodes(order)


def merge_clusters(prepared: PreparedData, labels: IntArray, n_clusters: int) -> IntArray:
    """Merge adjacent clusters by normalized cut, the tiny ones first.

    Parameters
    ----------
    prepared : PreparedData
        The similarity graph.
    labels : ndarray of shape (n_nodes,)
        Consecutive from 0.
    n_clusters : int
        The number of clusters to keep, if the graph has no more components than that.

    Returns
    -------
    labels : ndarray of shape (n_nodes,)
    """
    if labels.max() < n_clusters:
        return labels
    min_cluster_size = 1 + int(compute_stray_size_limit(float(prepared.sizes.sum()) / n_clusters))
    dendrogram = build_dendrogram(prepared.build_networks()[0].contract(labels), min_cluster_size=min_cluster_size)
    return dendrogram._replace(n_forced=0).cut(n_clusters)[labels]


def _describe_count(details: dict[str, Any], n_clusters: int, n_core_clusters: int) -> dict[str, Any]:
    """State the scores and the reason in terms of the final ``n_clusters``, which includes the skipped components."""
    scores = details.get("k_scores", np.array([[n_core_clusters, 0.0]])) + np.array([n_clusters - n_core_clusters, 0])
    best, reason = scores[:, 1].argmax(), details.get("k_reason", "no component can be divided")
    if scores[best, 0] != n_clusters:
        reason += ", once the final model and min_cluster_size have merged or split some of its clusters"
        scores = np.delete(scores, np.flatnonzero(scores[:, 0] == n_clusters), axis=0)
        scores[scores[:, 1].argmax(), 0] = n_clusters
    return details | {
        "k_reason": f"{n_clusters:,} cluster{'s' * (n_clusters != 1)}: {reason}.",
        "k_scores": scores[scores[:, 0].argsort()],
        "k_score_name": "level criterion",
    }
