"""Nested partitions around a result, from coarse to fine."""

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.forest.clustering import constants
from graphclust.forest.clustering.criterion import measure_levels, score_levels
from graphclust.forest.clustering.dendrogram import build_dendrogram
from graphclust.forest.clustering.embedding import compute_centroids
from graphclust.forest.clustering.network import Network

_MIN_RATIO, _MAX_RATIO = 2, 6  # between the cluster counts of adjacent levels
_N_FINER_LEVELS = 3
_MIN_MEAN_SIZE = 4  # of the clusters of a finer level


def build_levels(network: Network, vectors: FloatArray, labels: IntArray, min_cluster_size: int) -> list[IntArray]:
    """Return nested partitions that include ``labels``. Each has the best criterion in its range of cluster counts."""
    cut_exponent, centroids = constants.CUT_EXPONENTS[1], compute_centroids(vectors, labels, network.sizes)
    lower = build_dendrogram(network.remove_cut_edges(labels), vectors, cut_exponent, min_cluster_size)
    upper = build_dendrogram(network.contract(labels), centroids, cut_exponent)
    n_clusters = len(centroids)
    if lower.min_clusters > n_clusters:  # the clusters of a mixture may be disconnected in the neighbor graph
        parts, representatives = (np.unique(each, return_index=True)[1] for each in (lower.cut(1), labels))
        links = np.column_stack([parts, representatives[labels[parts]]])
        lower = lower._replace(merges=np.vstack([lower.merges, links[links[:, 0] != links[:, 1]]]))
    dendrogram = lower.replace_upper_merges(labels, upper)
    scores = score_levels(measure_levels(network, vectors, dendrogram), network.n_nodes, network.n_edges, 0.0)

    def select_count(low: int, high: int) -> int:
        return low + int(scores[low - dendrogram.min_clusters : high - dendrogram.min_clusters + 1].argmax())

    counts, lowest = [n_clusters], max(dendrogram.min_clusters, 2)
    while counts[0] > lowest:
        counts.insert(0, select_count(max(counts[0] // _MAX_RATIO, lowest), max(counts[0] // _MIN_RATIO, lowest)))
    highest = min(dendrogram.max_clusters, network.n_nodes // _MIN_MEAN_SIZE)
    for _ in range(_N_FINER_LEVELS):
        if _MIN_RATIO * counts[-1] <= highest:
            counts.append(select_count(_MIN_RATIO * counts[-1], min(_MAX_RATIO * counts[-1], highest)))
    return [labels if count == n_clusters else dendrogram.cut(count) for count in counts]
