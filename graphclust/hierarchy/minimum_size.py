"""Merge communities that are below ``min_cluster_size`` with their siblings."""

from itertools import chain

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from graphclust.core.typing import IntArray
from graphclust.graph.adjacency import Adjacency
from graphclust.graph.contraction import compact_labels, contract_graph
from graphclust.graph.grouping import group_by_label


def merge_small_communities(
    adjacency: Adjacency, parents: IntArray, labels: IntArray, min_size: int, max_size: int
) -> IntArray:
    """Merge each small community with its most strongly linked sibling that has room.

    If none has room, siblings are pooled until the pool divides evenly into parts of a valid size. Where no such
    division of a parent exists, as for 11 nodes and sizes from 8 to 10, ``max_size`` prevails.

    Parameters
    ----------
    adjacency : Adjacency
    parents, labels : ndarray of shape (n_nodes,)
        Nested partitions.
    min_size, max_size : int

    Returns
    -------
    labels : ndarray of shape (n_nodes,)
    """
    labels = compact_labels(labels)
    sizes = np.bincount(labels)
    community_parents = np.empty(len(sizes), np.int32)
    community_parents[labels] = parents
    siblings = group_by_label(community_parents, int(parents.max()) + 1)
    indptr, indices, weights = contract_graph(adjacency, labels)
    pools = DisjointSet(range(len(sizes)))
    for index in np.flatnonzero(sizes[siblings.members] < min_size):
        community = siblings.members[index]
        parent, row = community_parents[community], slice(indptr[community], indptr[community + 1])
        linked = indices[row][np.argsort(-weights[row], kind="stable")]
        linked = linked[community_parents[linked] == parent]
        with_room = (other for other in linked if sizes[pools[other]] + sizes[pools[community]] <= max_size)
        later = siblings.members[index + 1 : siblings.indptr[parent + 1]]
        for other in chain(with_room, later, siblings.members[siblings.indptr[parent] : index][::-1]):
            size = sizes[pools[community]]
            if -(-size // max_size) <= size // min_size:
                break
            other_size = sizes[pools[other]]
            if pools.merge(other, community):
                sizes[pools[community]] = size + other_size
    node_pools = np.array([pools[community] for community in range(len(sizes))])[labels]
    order = np.lexsort([labels, node_pools])
    sorted_pools = node_pools[order]
    starts, pool_sizes = np.searchsorted(sorted_pools, sorted_pools), sizes[sorted_pools]
    labels[order] = starts + (np.arange(len(order)) - starts) * -(-pool_sizes // max_size) // pool_sizes
    return compact_labels(labels)
