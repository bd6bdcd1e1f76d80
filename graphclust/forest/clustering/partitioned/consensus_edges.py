"""The consensus edges of a partitioned network."""

import numpy as np

from graphclust.core.typing import IntArray
from graphclust.forest.clustering.partitioned.network import PartitionedNetwork
from graphclust.forest.clustering.partitioned.rows import Rows
from graphclust.partition.coclustering import Memberships
from graphclust.partition.consensus_edges import mark_consensus_edges, select_consensus_edges


def select_consensus_pairs(network: PartitionedNetwork, labels: IntArray, memberships: Memberships) -> IntArray:
    """Return ``select_consensus_edges`` of all edges."""
    codes = network.shards.map(_select_row_candidates, labels=labels, memberships=memberships).compute()
    source, target = np.divmod(np.unique(np.concatenate(codes)), 1 << 32)
    return select_consensus_edges(labels, source, target, memberships.compute_pair_probabilities(source, target))


def _select_row_candidates(rows: Rows, labels: IntArray, memberships: Memberships) -> IntArray:
    """Return ``low << 32 | high`` of the edges that the nodes of ``rows`` select, and of a few others."""
    source, target, _ = rows.list_edges()
    # Two extra nodes stand for all neighbors inside and outside the cluster, whose own rows are in other shards.
    n_rows, degrees = len(rows.nodes), np.diff(rows.indptr)
    is_cut = np.repeat(labels[rows.nodes], degrees) != labels.take(target)
    ends = np.repeat(np.arange(n_rows, dtype=np.int32), degrees), np.int32(n_rows) + is_cut
    probabilities = memberships.compute_pair_probabilities(source, target)
    selected = np.flatnonzero(mark_consensus_edges(np.append(np.zeros(n_rows + 1, int), 1), *ends, probabilities))
    source, target = source[selected], target[selected]
    return np.minimum(source, target).astype(np.int64) << 32 | np.maximum(source, target)
