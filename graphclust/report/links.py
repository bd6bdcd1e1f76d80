"""The links between clusters, and each node's partners and alternative clusters."""

from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.points import Points
from graphclust.partition.coclustering import Memberships
from graphclust.partition.result import Result
from graphclust.report.sampling import get_first_per_group
lazy from graphclust.construction.neighbor_graph import build_neighbor_graph

_N_NEIGHBORS = 5
_MAX_SEARCHED_POINTS = 200_000  # beyond this, a neighbor search would take much longer than the rest of the report
_N_PARTNERS, _N_OUTSIDE_PARTNERS, _N_ALTERNATIVES = 4, 2, 3


class WeightedPairs(NamedTuple):
    """Pairs of node indices or cluster labels, with a value for each. All arrays have shape (n_pairs,)."""

    source: IntArray
    target: IntArray
    values: FloatArray

    def select(self, indices: IntArray) -> WeightedPairs:
        """Return the pairs at ``indices``."""
        return WeightedPairs._make(column[indices] for column in self)

    def symmetrize(self) -> WeightedPairs:
        """Return each pair in both directions."""
        source, target, values = self
        return WeightedPairs(np.r_[source, target], np.r_[target, source], np.r_[values, values])


class NodeLinks(NamedTuple):
    """The ``pairs`` of nodes that the report treats as linked, and what their values and their sums measure."""

    pairs: WeightedPairs
    value_name: str | None  # None if every value is 1
    total_name: str


def get_node_links(result: Result) -> NodeLinks:
    """Return the graph's edges, or else the consensus edges, or else the nearest neighbors of the points."""
    data = result.data
    if isinstance(data, Graph):
        value_name = data.weight_type and data.weight_type.capitalize()
        total_name = "Total edge weight" if data.weight_type == "similarity" else "Edges"
        return NodeLinks(WeightedPairs(data.source, data.target, data.weight), value_name, total_name)
    if result.consensus_pairs is not None and len(result.consensus_pairs):
        source, target = result.consensus_pairs.T
        pairs = WeightedPairs(source, target, result.pair_probabilities(source, target))
        return NodeLinks(pairs, "Probability", "Total probability of consensus edges")
    if isinstance(data, Points) and 1 < data.n_nodes <= _MAX_SEARCHED_POINTS:
        graph = build_neighbor_graph(data, min(_N_NEIGHBORS, data.n_nodes - 1))
        return NodeLinks(WeightedPairs(graph.source, graph.target, graph.weight), "Distance", "Nearest-neighbor pairs")
    return NodeLinks(WeightedPairs(np.empty(0, int), np.empty(0, int), np.empty(0)), None, "Edges")


def compute_cluster_links(labels: IntArray, links: NodeLinks) -> WeightedPairs:
    """Sum the links between clusters, leaving out the label -1. Each cluster's links are adjacent, strongest first."""
    source, target, values = links.pairs
    source, target = labels[source], labels[target]
    weights = np.ones(len(values)) if links.value_name == "Distance" else values
    is_between = (source != target) & (source >= 0) & (target >= 0)
    shape = (int(labels.max()) + 2,) * 2
    matrix = sparse.csr_array((weights[is_between], (source[is_between], target[is_between])), shape=shape)
    totals = (matrix + matrix.T).tocoo()
    return WeightedPairs(totals.row, totals.col, totals.data).select(np.lexsort((-totals.data, totals.row)))


def find_partners(result: Result, links: NodeLinks) -> WeightedPairs:
    """Return each node's closest linked nodes, and its closest in other clusters, ordered by node and closeness.

    The values are co-clustering probabilities if the result has them, and else those of ``links``.
    """
    pairs = links.pairs.symmetrize()
    tie_breaker = sort_key = pairs.values if links.value_name == "Distance" else -pairs.values
    if result.probability_kind:
        pairs = pairs._replace(values=np.tile(result.pair_probabilities(*links.pairs[:2]), 2))
        sort_key = -pairs.values.round(2)
    order = np.lexsort((tie_breaker, sort_key, pairs.source))
    outside = order[result.labels[pairs.source[order]] != result.labels[pairs.target[order]]]
    is_kept = np.zeros(len(order), bool)
    is_kept[get_first_per_group(pairs.source, order, _N_PARTNERS)] = True
    is_kept[get_first_per_group(pairs.source, outside, _N_OUTSIDE_PARTNERS)] = True
    return pairs.select(order[is_kept[order]])


def find_alternatives(result: Result, partners: WeightedPairs, cluster_links: WeightedPairs) -> WeightedPairs:
    """Return (node, other cluster, probability) for each node's likeliest other clusters, likeliest first.

    The probability is the node's membership if the result has memberships, and else that of sharing a cluster with
    its closest partner there. Each uncertain node gets the cluster that its own is most strongly linked to as well.
    """
    labels, n_labels = result.labels, int(result.labels.max()) + 1
    if result.confidence is None:
        return partners.select(np.empty(0, int))
    by_confidence = np.argsort(result.confidence, kind="stable")
    anchors = np.zeros(n_labels, np.int64)  # the most confident member of each cluster
    anchors[labels[by_confidence]] = by_confidence
    nearest_clusters = np.arange(n_labels)
    nearest_clusters[cluster_links.source[::-1]] = cluster_links.target[::-1]
    uncertain = np.flatnonzero(result.confidence < 0.995)
    nodes, others = (
        np.r_[partners.source, uncertain],
        np.r_[partners.target, anchors[nearest_clusters[labels[uncertain]]]],
    )
    clusters, probabilities = labels[others], result.pair_probabilities(nodes, others)
    if isinstance(memberships := result.coclustering, Memberships):
        # Memberships have their own cluster identifiers, each of which maps to the label that holds most of it.
        rows, columns = np.nonzero((memberships.cluster >= 0) & (memberships.probability > 0))
        identifiers, values = memberships.cluster[rows, columns], memberships.probability[rows, columns]
        label_of = sparse.csr_array((values, (identifiers, labels[rows]))).argmax(axis=1) if len(rows) else rows
        nodes, clusters = np.r_[rows, nodes], np.r_[label_of[identifiers], clusters]
        probabilities = np.r_[values, np.zeros(len(others))]
    is_real = np.bincount(labels[~result.strays], minlength=n_labels) > 0
    is_relevant = (probabilities >= 0.005) | (result.confidence[nodes] < 0.995)
    candidates = WeightedPairs(nodes, clusters, probabilities)
    candidates = candidates.select(np.flatnonzero((clusters != labels[nodes]) & is_real[clusters] & is_relevant))
    candidates = candidates.select(np.lexsort((-candidates.values, candidates.source)))
    distinct = np.sort(
        np.unique(candidates.source.astype(np.int64) * n_labels + candidates.target, return_index=True)[1]
    )
    return candidates.select(get_first_per_group(candidates.source, distinct, _N_ALTERNATIVES))
