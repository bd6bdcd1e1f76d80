"""Select the consensus edges: a bounded number for each node, including the uncertain pairs on cluster boundaries."""

import numpy as np

from graphclust.core.typing import Array, BoolArray, FloatArray, IntArray
from graphclust.runtime.intrinsics import prefetch
from graphclust.runtime.jit import nonallocating_kernel

PAIRS_PER_KIND = 2  # each node selects this many pairs inside its cluster, and as many across its boundary

_MIN_PROBABILITY = 0.01  # a less probable pair is not worth a review
_PREFETCH_DISTANCE = 16
_CANDIDATE = np.dtype([("edge", np.int64), ("probability", float)])


def select_consensus_edges(labels: IntArray, source: IntArray, target: IntArray, probability: FloatArray) -> IntArray:
    """Select each node's most probable candidate pairs inside its cluster and across its boundary.

    Parameters
    ----------
    labels : ndarray of shape (n_nodes,)
        Cluster label of each node.
    source, target : ndarray of shape (n_candidates,)
        Node indices of distinct pairs, usually the edges of the clustered graph.
    probability : ndarray of shape (n_candidates,)
        Probability that each pair shares a cluster.

    Returns
    -------
    pairs : ndarray of shape (n_pairs, 2)
        Node indices, with ``n_pairs <= 2 * PAIRS_PER_KIND * n_nodes``.
    """
    is_selected = mark_consensus_edges(labels, source, target, probability)
    pairs = np.empty((np.count_nonzero(is_selected), 2), np.int64)
    pairs[:, 0], pairs[:, 1] = source[is_selected], target[is_selected]
    return pairs


def mark_consensus_edges(labels: IntArray, source: IntArray, target: IntArray, probability: FloatArray) -> BoolArray:
    """Return a mask of the candidates that ``select_consensus_edges`` selects. Of equal ones, the earlier is better."""
    ends = source.astype(np.int32, copy=False), target.astype(np.int32, copy=False)
    best, is_selected = np.zeros((len(labels), 2, PAIRS_PER_KIND), _CANDIDATE), np.zeros(len(source), bool)
    _mark_most_probable(labels.astype(np.int32), *ends, probability, best, is_selected)
    return is_selected


@nonallocating_kernel
def _mark_most_probable(
    labels: IntArray, source: IntArray, target: IntArray, probability: FloatArray, best: Array, is_selected: BoolArray
) -> None:
    """Mark the candidates that are among the most probable of their kind at either end. O(n_nodes + n_candidates).

    ``best`` (n_nodes, 2, PAIRS_PER_KIND) starts as zeros, and holds each node's best internal and boundary pairs.
    """
    for edge in range(len(source)):
        upcoming = np.int64(target[min(edge + _PREFETCH_DISTANCE, len(source) - 1)])
        prefetch(labels, upcoming)
        prefetch(best, upcoming * 2 * PAIRS_PER_KIND)
        if probability[edge] >= _MIN_PROBABILITY:
            kind = 1 if labels[source[edge]] != labels[target[edge]] else 0
            for node in (source[edge], target[edge]):
                inserted, value = edge, probability[edge]
                for entry in best[node, kind]:
                    if value > entry.probability or inserted != edge:
                        entry.edge, entry.probability, inserted, value = inserted, value, entry.edge, entry.probability
    for entry in best.flat:
        if entry.probability > 0:
            is_selected[entry.edge] = True
