"""Membership probabilities for a given partition. Their cluster identifiers are the labels."""

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import Adjacency
from graphclust.hierarchy.update import find_plurality
from graphclust.partition.coclustering import Memberships
from graphclust.runtime.jit import kernel

_N_MEMBERSHIPS = 3


def compute_memberships(adjacency: Adjacency, labels: IntArray) -> Memberships:
    """Return probabilities in proportion to the squared edge weight from each node to each community."""
    return Memberships(*_compute_shares(adjacency, labels.astype(np.int32), _N_MEMBERSHIPS))


def inherit_memberships(adjacency: Adjacency, labels: IntArray, source: Memberships, indices: IntArray) -> Memberships:
    """Return the rows of ``source`` where they agree with ``labels``, and ``compute_memberships`` elsewhere.

    Parameters
    ----------
    adjacency : Adjacency
    labels : ndarray of shape (n_nodes,)
    source : Memberships
        The calibrated memberships of a previous or a fresh result.
    indices : ndarray of shape (n_nodes,)
        The row of each node in ``source``, or -1 if it has none that is up to date.

    Returns
    -------
    Memberships
    """
    clusters, probabilities = _compute_shares(adjacency, labels.astype(np.int32), source.cluster.shape[1])
    if len(nodes := np.flatnonzero(indices >= 0)):
        rows = source.take(indices[nodes])
        best_clusters = rows.cluster[np.arange(len(nodes)), rows.probability.argmax(axis=1)].clip(0)
        cluster_labels = np.full(source.cluster.max() + 2, -1)
        pluralities = find_plurality(best_clusters, labels[nodes], np.ones_like(nodes))
        cluster_labels[: len(pluralities)] = pluralities
        is_agreed = cluster_labels[best_clusters] == labels[nodes]
        row_labels = cluster_labels[rows.cluster[is_agreed]]
        clusters[nodes[is_agreed]] = row_labels
        probabilities[nodes[is_agreed]] = rows.probability[is_agreed] * (row_labels >= 0)
    return Memberships(clusters, probabilities)


@kernel
def _compute_shares(adjacency: Adjacency, labels: IntArray, width: int) -> tuple[IntArray, FloatArray]:
    """Return each node's own and next best communities (n_nodes, width), and their probabilities. O(n_edges * width).

    The own community counts at least as much as any other, since the cap can exclude a node from a better one.
    """
    indptr, indices, weights = adjacency
    clusters, probabilities = np.full((len(labels), width), -1, np.int32), np.zeros((len(labels), width))
    link_weights = np.zeros(labels.max() + 1)
    for node in range(len(labels)):
        scale = 0.0
        for entry in range(indptr[node], indptr[node + 1]):
            link_weights[labels[indices[entry]]] += weights[entry]
            scale += weights[entry]
        own_value = (link_weights[labels[node]] / scale) ** 2 if scale else 1.0
        link_weights[labels[node]] = total = 0.0
        for entry in range(indptr[node], indptr[node + 1]):
            label = labels[indices[entry]]
            value, link_weights[label] = (link_weights[label] / scale) ** 2, 0
            total, own_value = total + value, max(own_value, value)
            for column in range(1, width):
                if value > probabilities[node, column]:
                    value, probabilities[node, column] = probabilities[node, column], value
                    label, clusters[node, column] = clusters[node, column], label
        clusters[node, 0], probabilities[node, 0] = labels[node], own_value
        for column in range(width):
            probabilities[node, column] /= total + own_value
    return clusters, probabilities
