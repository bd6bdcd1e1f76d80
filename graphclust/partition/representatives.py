"""How typical each node is of its cluster, and the table of clusters that follows from it."""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.description.centrality import compute_centrality
from graphclust.description.ranking import CONFIDENCE_DIGITS, select_top_members
from graphclust.graph.conversion import Data


class ClusterTable(NamedTuple):
    """Arrays of shape (n_clusters,), in order of label."""

    labels: IntArray
    sizes: IntArray
    mean_confidence: FloatArray  # NaN without confidences
    typical_indices: IntArray  # the node index of the most typical member


def compute_scaled_centrality(data: Data | None, labels: IntArray) -> FloatArray:
    """Return ``compute_centrality`` scaled to [-1, 1] in float16, the precision at which a run stores it."""
    centrality = compute_centrality(data, labels)
    return (centrality / (np.abs(centrality).max() or 1)).astype(np.float16)


def argsort_by_typicality(labels: IntArray, confidence: FloatArray | None, centrality: FloatArray) -> IntArray:
    """Return the node indices by label, then by descending confidence, then by descending centrality."""
    confidence_keys = [] if confidence is None else [-confidence.round(CONFIDENCE_DIGITS)]
    return np.lexsort((-centrality, *confidence_keys, labels))


def build_cluster_table(labels: IntArray, confidence: FloatArray | None, centrality: FloatArray) -> ClusterTable:
    """Tabulate the clusters, without the nodes that have a negative label."""
    scores = [centrality] if confidence is None else [confidence.round(CONFIDENCE_DIGITS), centrality]
    typical, is_counted = select_top_members(labels, scores, 1)[:, 0], labels >= 0
    clusters = np.flatnonzero(typical >= 0)
    sizes = np.bincount(labels[is_counted])[clusters]
    sums = np.nan if confidence is None else np.bincount(labels[is_counted], confidence[is_counted])[clusters]
    return ClusterTable(clusters, sizes, sums / sizes, typical[clusters])
