"""Propagate labels along directed edges from labeled nodes to new ones."""

from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csgraph, csr_array

from graphclust.core.typing import Array, FloatArray, IntArray

UNASSIGNED = -1
_MAX_ROUNDS = 20  # each costs a pass over all nodes; the rest of a longer chain takes the nearest label


class Prediction(NamedTuple):
    """The label of each node, its confidence, and the labeled node that it follows. Unassigned nodes have -1, 0, -1."""

    labels: IntArray
    confidence: FloatArray
    source_indices: IntArray


class VoteEdges(NamedTuple):
    """Edges of shape (n_edges,) from each new node to the neighbors that vote on its label."""

    nodes: IntArray
    neighbors: IntArray
    weights: FloatArray  # positive
    distances: FloatArray  # negated similarities, in a graph that has no distances

    def select(self, selection: Array) -> VoteEdges:
        """Return the edges at an index array or a mask."""
        return VoteEdges._make(column[selection] for column in self)


def propagate_labels(prediction: Prediction, edges: VoteEdges, *, by_vote: bool) -> None:
    """Label, in place, every unassigned node from which ``edges`` lead to a labeled one.

    Each round labels the nodes that have a labeled neighbor. The confidence is the mean confidence of the neighbors
    in the chosen cluster, times that cluster's share of the squared vote totals. Without the square it would count
    the doubt near a border twice, since the neighbors' confidence already reflects it.

    Parameters
    ----------
    prediction : Prediction
        Arrays of shape (n_nodes,).
    edges : VoteEdges
        Each node's edges in ascending order of distance.
    by_vote : bool
        Whether a node takes the label with the largest total weight, or that of its nearest labeled neighbor.
    """
    labels, confidence, source_indices = prediction
    for _ in range(_MAX_ROUNDS):
        nodes, neighbors, weights, _ = edges.select(labels[edges.neighbors] != UNASSIGNED)
        if not len(nodes):
            return
        votes = labels[neighbors]
        eligible = np.flatnonzero(votes == tally_votes(len(labels), nodes, votes, weights)[nodes]) if by_vote else ...
        reached, first = np.unique(nodes[eligible], return_index=True)
        followed = neighbors[eligible][first]
        labels[reached], source_indices[reached] = labels[followed], source_indices[followed]
        shares = weights / np.bincount(nodes, weights)[nodes]
        agreeing_shares = shares * (votes == labels[nodes])
        support = np.bincount(nodes, agreeing_shares * confidence[neighbors]) * np.bincount(nodes, agreeing_shares)
        confidence[reached] = support[reached] / csr_array((shares, (nodes, votes))).power(2).sum(axis=1)[reached]
        edges = edges.select(labels[edges.nodes] == UNASSIGNED)
    matrix = csr_array((np.ones(len(edges.nodes)), (edges.neighbors, edges.nodes)), shape=(len(labels), len(labels)))
    labeled = np.flatnonzero(labels != UNASSIGNED)
    nearest = csgraph.dijkstra(matrix, indices=labeled, unweighted=True, min_only=True, return_predecessors=True)[2]
    reached = np.flatnonzero((labels == UNASSIGNED) & (nearest >= 0))
    for column in prediction:
        column[reached] = column[nearest[reached]]


def tally_votes(n_nodes: int, nodes: IntArray, votes: IntArray, weights: FloatArray) -> IntArray:
    """Return each node's label with the largest total weight, in O(n_votes log n_votes).

    A tie goes to the lowest label, and a node without votes gets -1.

    >>> tally_votes(2, np.array([0, 0, 0]), np.array([4, 2, 2]), np.array([5.0, 3.0, 3.0])).tolist()
    [2, -1]
    """
    n_labels = int(votes.max(initial=0)) + 1
    codes, inverse = np.unique(nodes.astype(np.int64) * n_labels + votes, return_inverse=True)
    code_nodes, code_labels = np.divmod(codes, n_labels)
    order = np.lexsort((-np.bincount(inverse, weights), code_nodes))
    best = order[np.flatnonzero(np.diff(code_nodes[order], prepend=-1))]
    winners = np.full(n_nodes, UNASSIGNED)
    winners[code_nodes[best]] = code_labels[best]
    return winners
