"""Multilevel modularity optimization with a size cap, and with a cost for leaving the initial community."""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.graph.adjacency import Adjacency
from graphclust.graph.components import find_root
from graphclust.graph.contraction import compact_labels, contract_graph, sum_by_label
from graphclust.runtime.intrinsics import prefetch
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import raise_if_cancelled

NO_CAP = 2**62
FROZEN = -1  # the group of nodes that neither move nor are joined
_TOLERANCE = 1e-10  # gains below this share of a node's strength are rounding errors
_PREFETCH_DISTANCE = 4  # in queued nodes


class Nodes(NamedTuple):
    """The terms of the objective, each of shape (n_nodes,).

    A node's gain in a community is its edge weight to it, less ``penalty * strength * the community's strength``,
    plus ``move_cost`` if it is the node's initial community.
    """

    strengths: FloatArray
    penalties: FloatArray  # equal within a group
    sizes: IntArray  # the number of original nodes
    move_costs: FloatArray  # infinity pins a node
    groups: IntArray  # a community lies within one group


def optimize_partition(
    adjacency: Adjacency,
    nodes: Nodes,
    labels: IntArray,
    rng: np.random.Generator,
    *,
    is_queued: BoolArray,
    is_refined: BoolArray,
    is_merged: BoolArray | None = None,
    max_size: int = NO_CAP,
) -> IntArray:
    """Improve a partition as the Leiden algorithm does: move nodes, refine communities into parts, and move the parts.

    Parameters
    ----------
    adjacency : Adjacency
    nodes : Nodes
    labels : ndarray of shape (n_nodes,)
        The initial communities.
    rng : numpy.random.Generator
    is_queued : ndarray of shape (n_nodes,)
        The nodes to visit first. The neighbors of a node that moves are visited as well.
    is_refined : ndarray of shape (n_nodes,)
        The nodes that form movable parts. The rest of each community is one part, which is pinned.
    is_merged : ndarray of shape (n_nodes,), optional
        The nodes whose community's rest may move as a whole.
    max_size : int
        No community grows beyond this size.

    Returns
    -------
    labels : ndarray of shape (n_nodes,)
        Consecutive from 0.
    """
    labels, node_parts = compact_labels(labels), np.arange(len(labels))
    is_movable = (is_refined if is_merged is None else is_refined | is_merged) & (nodes.groups != FROZEN)
    is_refined = is_refined & is_movable
    while True:
        raise_if_cancelled()
        n_nodes, initial_labels = len(labels), labels
        labels = _move_nodes(adjacency, nodes, labels, rng.permutation(np.flatnonzero(is_queued)), max_size)
        move_costs = np.where(labels == initial_labels, nodes.move_costs, 0)
        labels = compact_labels(labels)
        refinement = nodes._replace(
            move_costs=np.zeros(n_nodes), groups=np.where(is_refined, labels, FROZEN).astype(int)
        )
        queue = rng.permutation(np.flatnonzero(is_refined))
        parts = _move_nodes(adjacency, refinement, np.arange(n_nodes, dtype=np.int32), queue, NO_CAP)
        parts = compact_labels(np.where(is_refined, parts + n_nodes, labels))
        if (n_parts := parts.max() + 1) == n_nodes or not is_movable.any():
            return labels[node_parts]
        members = np.empty(n_parts, np.int64)
        members[parts] = np.arange(n_nodes)
        is_movable = is_queued = np.bincount(parts, is_movable) > 0
        adjacency = contract_graph(select_edges(adjacency, nodes.groups, is_movable[parts]), parts)
        nodes = Nodes(
            sum_by_label(parts, nodes.strengths),
            nodes.penalties[members],
            np.bincount(parts, nodes.sizes).astype(np.int64),
            np.where(is_movable, sum_by_label(parts, move_costs), np.inf),
            nodes.groups[members],
        )
        labels, node_parts, is_refined = labels[members], parts[node_parts], is_movable


@kernel
def _move_nodes(
    adjacency: Adjacency, nodes: Nodes, initial_labels: IntArray, queue: IntArray, max_size: int
) -> IntArray:
    """Return labels (n_nodes,) after moving queued nodes to their best communities until none gains. O(visited edges).

    Initial labels are below n_nodes, and the label n_nodes + i is the empty community that node i may start.
    """
    indptr, indices, weights = adjacency
    strengths, penalties, sizes, move_costs, groups = nodes
    n_nodes, labels = len(initial_labels), initial_labels.copy()
    volumes, community_sizes = np.zeros(2 * n_nodes), np.zeros(2 * n_nodes, np.int64)
    for node in range(n_nodes):
        volumes[labels[node]] += strengths[node]
        community_sizes[labels[node]] += sizes[node]
    link_weights, candidates = np.zeros(2 * n_nodes), np.empty(2 * n_nodes, np.int32)
    ring, is_queued = np.empty(n_nodes, np.int64), np.zeros(n_nodes, np.bool_)
    head, n_queued = 0, len(queue)
    for index, node in enumerate(queue):
        ring[index], is_queued[node] = node, True
    while n_queued:
        node, head, n_queued = ring[head], (head + 1) % n_nodes, n_queued - 1
        if n_queued > 2 * _PREFETCH_DISTANCE:  # the queue is in random order, so each visit would wait for memory
            far, near = ring[(head + 2 * _PREFETCH_DISTANCE) % n_nodes], ring[(head + _PREFETCH_DISTANCE) % n_nodes]
            prefetch(indptr, far)
            for values in (strengths, penalties, move_costs):
                prefetch(values, near)
            prefetch(sizes, near)
            prefetch(indices, indptr[near])
            prefetch(weights, indptr[near])
            prefetch(weights, indptr[near + 1] - 1)
        is_queued[node], own, group, n_candidates = False, labels[node], groups[node], 0
        if group == FROZEN or move_costs[node] == np.inf:
            continue
        for entry in range(indptr[node], indptr[node + 1]):
            if groups[indices[entry]] == group:
                label = candidates[n_candidates] = labels[indices[entry]]
                n_candidates += link_weights[label] == 0
                link_weights[label] += weights[entry]
        volumes[own] -= strengths[node]
        community_sizes[own] -= sizes[node]
        rate, tolerance, home = penalties[node] * strengths[node], _TOLERANCE * strengths[node], initial_labels[node]
        best, best_gain = np.int64(own), link_weights[own] - rate * volumes[own] + move_costs[node] * (own == home)
        if best_gain < -tolerance and community_sizes[n_nodes + node] == 0:
            best, best_gain = n_nodes + node, 0.0
        for label in candidates[:n_candidates]:
            gain = link_weights[label] - rate * volumes[label] + move_costs[node] * (label == home)
            link_weights[label] = 0
            if gain > best_gain + tolerance and community_sizes[label] + sizes[node] <= max_size:
                best, best_gain = np.int64(label), gain
        labels[node] = best
        volumes[best] += strengths[node]
        community_sizes[best] += sizes[node]
        for entry in range(indptr[node], indptr[node + 1] if best != own else 0):
            neighbor = indices[entry]
            if not is_queued[neighbor] and labels[neighbor] != best and groups[neighbor] == group:
                ring[(head + n_queued) % n_nodes], is_queued[neighbor], n_queued = neighbor, True, n_queued + 1
    return labels


@kernel
def select_edges(adjacency: Adjacency, groups: IntArray, is_selected: BoolArray) -> Adjacency:
    """Return the rows of the selected nodes (n_nodes,), with the edges inside ``groups`` (n_nodes,). O(their edges)."""
    indptr, indices, weights = adjacency
    new_indptr, n_entries = np.zeros_like(indptr), 0
    new_indices, new_weights = np.empty_like(indices), np.empty_like(weights)
    for node in range(len(groups)):
        for entry in range(indptr[node], indptr[node + 1] if is_selected[node] else 0):
            new_indices[n_entries], new_weights[n_entries] = indices[entry], weights[entry]
            n_entries += groups[indices[entry]] == groups[node]
        new_indptr[node + 1] = n_entries
    return Adjacency(new_indptr, new_indices[:n_entries], new_weights[:n_entries])


@kernel
def label_connected_parts(adjacency: Adjacency, labels: IntArray) -> IntArray:
    """Return the lowest node (n_nodes,) of each node's connected component within its community. O(n_edges)."""
    indptr, indices, _ = adjacency
    parent = np.arange(len(labels), dtype=np.int32)
    for node in range(len(labels)):
        for neighbor in indices[indptr[node] : indptr[node + 1]]:
            if neighbor < node and labels[neighbor] == labels[node]:
                root, other_root = find_root(parent, node), find_root(parent, neighbor)
                parent[max(root, other_root)] = min(root, other_root)
    for node in range(len(labels)):
        parent[node] = parent[parent[node]]
    return parent
