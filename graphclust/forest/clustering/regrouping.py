"""Split and merge clusters under the planted-partition model, whose posterior moves only single nodes."""

from functools import singledispatch

import numpy as np

from graphclust.community.leiden import run_leiden
from graphclust.core.typing import FloatArray, IntArray
from graphclust.forest.clustering.block_model import propagate_beliefs
from graphclust.forest.clustering.dendrogram import build_dendrogram, connect_clusters
from graphclust.forest.clustering.embedding import compute_centroids
from graphclust.forest.clustering.network import Network
from graphclust.graph.contraction import compact_labels

_MAX_INTERNAL_SHARE = 0.9  # clusters that are separated better are resolved already, and the model merges tiny ones
_RESOLUTION_MARGIN = 1.5  # a surplus cluster is emptied later, while a missing one is never restored


def regroup_clusters(
    network: Network, vectors: FloatArray, labels: IntArray, seed: int, *, keep_count: bool
) -> IntArray:
    """Return Leiden's partition from ``labels`` if it compresses the network better, or else ``labels``.

    At the resolution that the fitted edge rates imply, modularity is the model's likelihood (Newman, 2016). This
    separates clusters that are too many for the dimensions of the embedding. ``labels`` are consecutive.
    """
    clusters, n_edges, total = network.contract(labels), network.count_effective_edges(), network.volumes.sum()
    observed, expected = clusters.compute_internal_weights().sum() / total, np.square(clusters.volumes / total).sum()
    if not expected < observed < _MAX_INTERNAL_SHARE:
        return labels
    internal, external = observed / expected, (1 - observed) / (1 - expected)
    resolution = _RESOLUTION_MARGIN * (internal - external) / np.log(internal / external)
    found = improve_modularity(network, labels, resolution, np.random.default_rng([seed, 5]))
    if keep_count and found.max() > labels.max():
        found = compact_labels(connect_clusters(network, propagate_beliefs(network, found).cluster[:, 0]))
        dendrogram = build_dendrogram(network.contract(found), compute_centroids(vectors, found, network.sizes))
        found = dendrogram.cut(clusters.n_nodes)[found]
    is_better = network.contract(found).compute_compression(n_edges) > clusters.compute_compression(n_edges)
    return found.astype(np.int32) if is_better and (found.max() == labels.max() or not keep_count) else labels


@singledispatch
def improve_modularity(network: Network, labels: IntArray, resolution: float, rng: np.random.Generator) -> IntArray:
    """Return the connected clusters (n_nodes,) that one pass of Leiden makes of ``labels``, consecutive from 0."""
    return run_leiden(network.adjacency, rng, resolution, labels, iterations=1)
