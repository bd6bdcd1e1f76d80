"""Pruned landmark labeling (Akiba, Iwata and Yoshida, 2013) of a graph's hubs, so that searches can skip them.

In a power-law graph nearly every search meets a hub, and from there reaches a large fraction of the nodes.
"""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.grouping import group_by_label
from graphclust.graph.shortest_paths import SearchState, create_search_state, pop_nearest, relax_edges
from graphclust.graph.subset import select_edges
from graphclust.linkage.kruskal import argsort_weights
from graphclust.runtime import progress
from graphclust.runtime.jit import inline_kernel, nonallocating_kernel

_MIN_HUB_DEGREE = 64  # a node with fewer edges is as fast to search through as to look up
_MIN_DEGREE_RATIO = 3  # and so is one with less than this multiple of the mean degree
_MAX_SCANNED_PER_LEADER = 32  # up to this, scanning a hub's row costs less than looking up removed nodes
_ENTRIES_PER_NODE = 32  # bounds the memory: once the labels are full, smaller hubs stay in the graph


class LabelRows(NamedTuple):
    """Distance labels in CSR form. Each row is sorted by length."""

    indptr: IntArray
    indices: IntArray  # int32
    length: FloatArray


class HubLabels(NamedTuple):
    """If a shortest path within the limit passes a hub, both its endpoints have a label for a hub on such a path."""

    by_node: LabelRows  # the hubs of each node
    by_hub: LabelRows  # the nodes of each hub
    hub_distance: FloatArray  # (n_hubs,) scratch space, infinite between calls


def split_hubs(graph: Graph, limit: float) -> tuple[HubLabels, Graph]:
    """Return the labels for paths up to ``limit``, and ``graph`` without the edges of the labeled hubs."""
    degree = np.diff(graph.adjacency.indptr)
    hub_nodes = np.flatnonzero(degree >= max(_MIN_HUB_DEGREE, _MIN_DEGREE_RATIO * degree.mean()))
    hub_nodes = hub_nodes[np.argsort(-degree[hub_nodes], kind="stable")]
    by_hub, entry_hub = _build_hub_labels(graph, hub_nodes, limit)
    hub_nodes = hub_nodes[: len(by_hub.indptr) - 1]
    order = argsort_weights(by_hub.length)
    entries, indptr = group_by_label(by_hub.indices[order], graph.n_nodes)
    order = order[entries]
    hubs = HubLabels(LabelRows(indptr, entry_hub[order], by_hub.length[order]), by_hub, np.full(len(hub_nodes), np.inf))
    if not len(hub_nodes):
        return hubs, graph
    return hubs, select_edges(graph, ~np.isin(graph.source, hub_nodes) & ~np.isin(graph.target, hub_nodes))


def _build_hub_labels(graph: Graph, hub_nodes: IntArray, limit: float) -> tuple[LabelRows, IntArray]:
    """Return the rows of as many of ``hub_nodes`` as fit the memory bound, and the row of each entry."""
    n_nodes, state, n_hubs = graph.n_nodes, create_search_state(graph.adjacency), 0
    capacity = n_nodes * min(len(hub_nodes), _ENTRIES_PER_NODE)
    indptr, node, length = labels = LabelRows(
        np.zeros(len(hub_nodes) + 1, np.int64), np.empty(capacity, np.int32), np.empty(capacity)
    )
    last_entry, previous_entry, entry_hub = (
        np.full(n_nodes, -1),
        np.empty(capacity, np.int64),
        np.empty(capacity, np.int32),
    )
    while n_hubs < len(hub_nodes) and indptr[n_hubs] + n_nodes <= capacity:
        progress.report_progress("Labeling hubs", n_hubs, len(hub_nodes))
        _append_hub_row(state, hub_nodes[n_hubs], limit, labels, n_hubs, last_entry, previous_entry, entry_hub)
        n_hubs += 1
    return LabelRows(indptr[: n_hubs + 1], node[: indptr[n_hubs]], length[: indptr[n_hubs]]), entry_hub[
        : indptr[n_hubs]
    ]


@nonallocating_kernel
def _append_hub_row(
    state: SearchState,
    hub: int,
    limit: float,
    labels: LabelRows,
    row: int,
    last_entry: IntArray,
    previous_entry: IntArray,
    entry_hub: IntArray,
) -> None:
    """Append the nodes to which ``hub`` has a shorter path than through the earlier hubs, by a pruned Dijkstra search.

    A node's entries are linked from ``last_entry`` through ``previous_entry``, and ``entry_hub`` gives their rows.
    """
    distance, reached = state.distance, state.reached
    entry, n_covered, n_entries = last_entry[hub], 0, labels.indptr[row]
    while entry >= 0:
        n_covered = _relax_through_hub(
            labels, entry_hub[entry], labels.length[entry], limit, distance, reached, n_covered
        )
        entry = previous_entry[entry]
    state.heap[0], distance[hub], heap_size = hub, 0.0, 1
    while heap_size:
        node = pop_nearest(state, heap_size)
        labels.indices[n_entries], labels.length[n_entries], entry_hub[n_entries] = node, distance[node], row
        previous_entry[n_entries], last_entry[node], n_entries = last_entry[node], n_entries, n_entries + 1
        heap_size = relax_edges(state, node, limit, heap_size - 1)
    labels.indptr[row + 1] = n_entries
    for node in reached[:n_covered]:
        distance[node] = np.inf
    for node in labels.indices[labels.indptr[row] : n_entries]:
        distance[node] = np.inf


@inline_kernel
def _relax_through_hub(
    by_hub: LabelRows, hub: int, offset: float, limit: float, distance: FloatArray, reached: IntArray, n_reached: int
) -> int:
    """Relax the paths through ``hub``, which is at ``offset``. Append new nodes to ``reached``, and return its size."""
    for entry in range(np.uint64(by_hub.indptr[hub]), np.uint64(by_hub.indptr[hub + 1])):
        node, length = np.uint32(by_hub.indices[entry]), offset + by_hub.length[entry]
        if length > limit:
            break
        reached[n_reached] = node
        n_reached += distance[node] == np.inf
        distance[node] = min(distance[node], length)
    return n_reached


@inline_kernel
def extend_through_hubs(
    hubs: HubLabels, candidates: LabelRows, leader: IntArray, state: SearchState, source: int, limit: float
) -> bool:
    """Extend the search from ``source`` through hubs. Return whether it may have skipped nodes.

    ``candidates`` starts as a copy of ``hubs.by_hub``, and sources must ascend. The leaders after ``source`` are never
    skipped. Where nearly all scanned nodes are others, those are removed, so a star is not scanned again for each leaf.
    """
    (row_start, nodes, length), distance, reached = candidates, state.distance, state.reached
    n_reached, has_skipped = reached[-1], False
    for label in range(hubs.by_node.indptr[source], hubs.by_node.indptr[source + 1]):
        hub, offset = hubs.by_node.indices[label], hubs.by_node.length[label]
        stop, row_stop, n_leaders = row_start[hub], hubs.by_hub.indptr[hub + 1], 0
        has_skipped |= stop > hubs.by_hub.indptr[hub]
        while stop < row_stop and offset + length[stop] <= limit:
            node = np.uint32(nodes[stop])
            reached[n_reached] = node
            n_reached += distance[node] == np.inf
            distance[node] = min(distance[node], offset + length[stop])
            n_leaders += (node > source) & (leader[node] == node)
            stop += 1
        if stop - row_start[hub] > _MAX_SCANNED_PER_LEADER * (n_leaders + 1):
            for entry in range(stop - 1, row_start[hub] - 1, -1):
                if nodes[entry] > source and leader[nodes[entry]] == nodes[entry]:
                    stop -= 1
                    nodes[stop], length[stop] = nodes[entry], length[entry]
            row_start[hub] = stop
    reached[-1] = n_reached
    return has_skipped


@inline_kernel
def load_hub_distances(hubs: HubLabels, source: int, is_loaded: bool) -> None:
    """Set ``hubs.hub_distance`` to the distances from ``source``, or reset it if ``is_loaded`` is False."""
    indptr, hub, length = hubs.by_node
    for label in range(indptr[source], indptr[source + 1]):
        hubs.hub_distance[hub[label]] = length[label] if is_loaded else np.inf


@inline_kernel
def is_near_through_hubs(hubs: HubLabels, node: int, limit: float) -> bool:
    """Return whether a path through a hub, of at most ``limit``, joins ``node`` to the loaded source."""
    indptr, hub, length = hubs.by_node
    label = indptr[node]
    while label < indptr[node + 1] and length[label] <= limit and hubs.hub_distance[hub[label]] + length[label] > limit:
        label += 1
    return label < indptr[node + 1] and length[label] <= limit


@inline_kernel
def shorten_through_hubs(hubs: HubLabels, source: int, targets: IntArray, limit: float, out: FloatArray) -> None:
    """Lower the distances ``out`` to ``targets`` by the paths through hubs within ``limit``. Linear in their labels."""
    (indptr, hub, length), hub_distance = hubs.by_node, hubs.hub_distance
    load_hub_distances(hubs, source, True)
    for index in range(len(targets) if indptr[source] < indptr[source + 1] else 0):
        shortest = out[index]
        for label in range(indptr[targets[index]], indptr[targets[index] + 1]):
            if length[indptr[source]] + length[label] > min(shortest, limit):
                break
            shortest = min(shortest, hub_distance[hub[label]] + length[label])
        out[index] = shortest
    load_hub_distances(hubs, source, False)


@nonallocating_kernel
def compute_hub_radius(by_node: LabelRows, hub: int, first_member: int, next_member: IntArray) -> float:
    """Return the largest distance from ``hub`` to the linked list at ``first_member``, or inf if a label lacks it."""
    radius, member = 0.0, np.int64(first_member)
    while member >= 0 and radius < np.inf:
        label = by_node.indptr[member]
        while label < by_node.indptr[member + 1] and by_node.indices[label] != hub:
            label += 1
        radius = max(radius, by_node.length[label]) if label < by_node.indptr[member + 1] else np.inf
        member = next_member[member]
    return radius
