"""Two representations of the probability that two nodes share a cluster. Neither needs an n x n matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.runtime.intrinsics import prefetch
from graphclust.runtime.jit import kernel, vector_kernel
from graphclust.runtime.parallel import run_tasks, split_into_slices

N_MEMBERSHIPS = 4  # clusters stored for each node: further ones hold almost no probability

_PAIRS_PER_TASK = 1 << 16
_PREFETCH_DISTANCE = 16


@dataclass(frozen=True, eq=False)
class Memberships:
    """The most probable clusters of each node, with calibrated probabilities.

    Attributes
    ----------
    cluster : int32 ndarray of shape (n_nodes, n_memberships)
        Cluster identifiers, -1 where unused. Only their equality matters, so relabeling a result leaves them as is.
    probability : float64 ndarray of shape (n_nodes, n_memberships)
        A row may sum to less than 1. The remainder is doubt about the clusters themselves, which two nodes share: a
        pair's probability counts only the larger of their two remainders.
    """

    kind: ClassVar[str] = "calibrated"
    cluster: IntArray
    probability: FloatArray

    @classmethod
    def from_labels(cls, labels: IntArray) -> Memberships:
        """Give each node probability 1 for its entry of ``labels`` (n_nodes,)."""
        shape = len(labels), N_MEMBERSHIPS
        cluster, probability = np.full(shape, -1, np.int32), np.zeros(shape)
        cluster[:, 0], probability[:, 0] = labels, 1.0
        return cls(cluster, probability)

    def take(self, nodes: IntArray) -> Memberships:
        """Return the rows at the indices ``nodes``."""
        return Memberships(self.cluster.take(nodes, axis=0), self.probability.take(nodes, axis=0))

    def get_probabilities(self, labels: IntArray) -> FloatArray:
        """Return each node's probability (n_nodes,) for its entry of ``labels`` (n_nodes,)."""
        return np.einsum("ij,ij->i", self.probability, self.cluster == labels[:, None]).clip(max=1)

    def compute_pair_probabilities(self, first: IntArray, second: IntArray) -> FloatArray:
        """Return the probability (n_pairs,) that the nodes ``first[i]`` and ``second[i]`` share a cluster."""
        return _map_pairs(partial(_fill_overlaps, self.cluster, self.probability), first, second)


@dataclass(frozen=True, eq=False)
class Partitions:
    """Weighted runs or draws.

    Attributes
    ----------
    labels : ndarray of shape (n_nodes, n_runs)
        Signed integers, -1 where the node is not in the run.
    weights : float64 ndarray of shape (n_runs,)
    """

    kind: ClassVar[str] = "share"
    labels: IntArray
    weights: FloatArray

    def compute_pair_probabilities(self, first: IntArray, second: IntArray) -> FloatArray:
        """Return the fraction (n_pairs,) of the runs with both nodes that co-cluster them, or 0 if there is none."""
        return _map_pairs(partial(_fill_fractions, self.labels, self.weights), first, second)


Coclustering = Memberships | Partitions


def _map_pairs(fill: Callable[[IntArray, IntArray, FloatArray], None], first: IntArray, second: IntArray) -> FloatArray:
    """Call ``fill(first, second, result)`` on chunks in parallel. Indices are passed as int32, for one compilation."""
    result = np.zeros(len(first))
    chunks = split_into_slices(len(first), _PAIRS_PER_TASK)
    run_tasks(lambda chunk: fill(first[chunk].astype(np.int32), second[chunk].astype(np.int32), result[chunk]), chunks)
    return result


@kernel
def _fill_overlaps(
    cluster: IntArray, probability: FloatArray, first: IntArray, second: IntArray, result: FloatArray
) -> None:
    """Divide the inner product of two rows by the larger row sum; 1 for equal nodes. O(n_pairs * n_memberships^2)."""
    n_memberships = cluster.shape[1]
    for pair in range(len(first)):
        upcoming = np.int64(second[min(pair + _PREFETCH_DISTANCE, len(first) - 1)]) * n_memberships
        prefetch(cluster, upcoming)
        prefetch(probability, upcoming)
        i, j = first[pair], second[pair]
        total = first_sum = second_sum = 0.0
        for a in range(n_memberships):
            first_sum += probability[i, a]
            second_sum += probability[j, a]
            for b in range(n_memberships if cluster[i, a] >= 0 else 0):
                total += probability[i, a] * probability[j, b] * (cluster[i, a] == cluster[j, b])
        result[pair] = 1.0 if i == j else min(total / max(first_sum, second_sum), 1.0) if total > 0 else 0.0


@vector_kernel
def _fill_fractions(
    labels: IntArray, weights: FloatArray, first: IntArray, second: IntArray, result: FloatArray
) -> None:
    """Divide the weight of the runs that co-cluster each pair by that of the runs with both. O(n_pairs * n_runs)."""
    for pair in range(len(first)):
        first_labels, second_labels = labels[first[pair]], labels[second[pair]]
        coclustered = total = 0.0
        for run in range(len(weights)):
            weight = weights[run] if (first_labels[run] | second_labels[run]) >= 0 else 0.0
            total += weight
            coclustered += weight if first_labels[run] == second_labels[run] else 0.0
        if total > 0:
            result[pair] = min(coclustered / total, 1.0)
