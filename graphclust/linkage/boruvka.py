"""Borůvka's algorithm: the exact minimum spanning tree of points, starting from their nearest neighbors.

Edges are ordered by (reduced distance, lower input index, higher input index), so the tree is unique.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.components import label_components
from graphclust.graph.edge_list import EdgeList, concatenate_edges
from graphclust.linkage.component_edges import find_component_edges
from graphclust.linkage.kruskal import get_edge_rank, mark_acyclic_edges
from graphclust.neighbors.brute_force import query_brute_force
from graphclust.neighbors.exact import SearchIndex, estimate_pair_seconds, estimate_visit_seconds
from graphclust.neighbors.kd_tree import KDTree, label_tree_nodes, query_tree
from graphclust.runtime import progress
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import run_tasks

TREE_NEIGHBORS = 6  # with a k-d tree, longer lists cost more than the searches that they save
_BRUTE_FORCE_NEIGHBORS = 16  # without one, longer lists are nearly free and leave fewer components
_PROBE_QUERIES = 32
_COMPONENT_PAIR_SECONDS = 1e-7  # to find and sort the closest pair of two components


class _Frontier(NamedTuple):
    """What is known of each point's nearest point in another component."""

    nearest: IntArray  # that point, or -1 if it is unknown
    reduced: FloatArray  # its reduced distance, or a lower bound if it is unknown
    cursor: IntArray  # how many entries of the neighbor list are in the point's own component


def build_boruvka_tree(search_index: SearchIndex) -> EdgeList:
    """Return the tree of the unique points of ``search_index``, with reduced distances as weights."""
    n_neighbors = TREE_NEIGHBORS if search_index.tree else _BRUTE_FORCE_NEIGHBORS
    return run_boruvka(search_index, *search_index.query_self(n_neighbors))


def to_input_edges(search_index: SearchIndex, edges: EdgeList) -> EdgeList:
    """Convert ``edges`` to input indices and distances, and join each duplicate to its first occurrence."""
    input_edges = EdgeList(
        search_index.first_indices[edges.source],
        search_index.first_indices[edges.target],
        search_index.space.to_distances(edges.weight),
    )
    if not search_index.has_duplicates:
        return input_edges
    original = search_index.first_indices[search_index.inverse]
    duplicates = np.flatnonzero(original != np.arange(len(original))).astype(np.int32)
    return concatenate_edges([input_edges, EdgeList(original[duplicates], duplicates, np.zeros(len(duplicates)))])


def run_boruvka(search_index: SearchIndex, indices: IntArray, reduced_distances: FloatArray) -> EdgeList:
    """Return the tree, given the result of ``SearchIndex.query``. Each round adds the known shortest edges."""
    n_components = n_points = len(indices)
    labels = np.arange(n_points, dtype=np.int32)
    frontier = _Frontier(labels.copy(), np.zeros(n_points), np.zeros(n_points, np.int32))
    tree, parts, n_queried = search_index.tree, [], 0
    if not tree:  # _extend_lists overwrites rows
        indices, reduced_distances = indices.copy(), reduced_distances.copy()
    find_shortest_edges = partial(_find_shortest_edges, frontier, indices, reduced_distances)
    while n_components > 1:
        progress.report_progress("Building the spanning tree", n_points - n_components, n_points - 1)
        best, limits, unresolved = find_shortest_edges(labels, n_components, search_index.first_indices)
        # One component may skip a round, and the largest would cost the most.
        sizes = np.bincount(labels if len(unresolved) else labels[:1])
        queries = unresolved[labels[unresolved] != sizes.argmax()]
        if tree and len(queries) and not _is_brute_force_faster(search_index, tree, labels, queries, sizes):
            _search_other_components(search_index, tree, frontier, labels, queries, limits)
            best, limits, unresolved = find_shortest_edges(labels, n_components, search_index.first_indices)
        best[labels[unresolved]] = -1
        source = best[best >= 0]
        if not len(source):
            # Brute-force queries continue until they have cost as much as one pass over all pairs.
            n_queried += len(queries)
            if tree or n_queried * n_points >= _count_cross_pairs(sizes):
                parts.append(find_component_edges(search_index.space, labels, search_index.first_indices))
                break
            _extend_lists(search_index, labels, queries, indices, reduced_distances)
            frontier.nearest[queries], frontier.cursor[queries] = queries, 0
            continue
        edges = EdgeList(source, frontier.nearest[source], frontier.reduced[source])
        endpoints = labels[edges.source], labels[edges.target]
        parts.append(edges.take(mark_acyclic_edges(n_components, *endpoints)))
        labels = label_components(n_components, *endpoints).astype(np.int32)[labels]
        n_components -= len(parts[-1].source)
    progress.report_progress("Building the spanning tree", n_points - 1, n_points - 1)
    return concatenate_edges(parts)


def _count_cross_pairs(sizes: IntArray) -> float:
    """Return the number of pairs that ``find_component_edges`` computes for components of these sizes."""
    return (float(sizes.sum()) ** 2 - float(sizes.max()) ** 2) / 2


def _extend_lists(
    search_index: SearchIndex, labels: IntArray, queries: IntArray, indices: IntArray, reduced_distances: FloatArray
) -> None:
    """Replace the neighbor lists of ``queries`` by their nearest points in other components, by brute force."""

    def search_chunk(bounds: tuple[int, int]) -> None:
        rows = queries[slice(*bounds)]
        indices[rows], reduced_distances[rows] = query_brute_force(
            search_index.brute_force,
            search_index.space.get_coordinates(rows),
            indices.shape[1],
            (labels[rows], labels),
        )

    run_tasks(search_chunk, search_index.split_queries(len(queries)))


def _is_brute_force_faster(
    search_index: SearchIndex, tree: KDTree, labels: IntArray, queries: IntArray, sizes: IntArray
) -> bool:
    """Return whether one pass over all pairs beats the remaining rounds, estimated from a few queries.

    It does for tight clusters in high dimensions, where a tree prunes well only inside a cluster.
    """
    if not search_index.is_high_dimensional:
        return False
    rows = queries[:: 1 + len(queries) // _PROBE_QUERIES]
    node_labels = label_tree_nodes(tree, labels)
    n_visits = query_tree(tree, search_index.space.get_coordinates(rows), 1, labels[rows], node_labels, np.empty(0))[2]
    tree_seconds = (
        n_visits / len(rows) * len(queries) * estimate_visit_seconds(search_index.space) * np.log2(len(sizes)) / 2
    )
    n_pairs = _count_cross_pairs(sizes)
    return bool(
        n_pairs * estimate_pair_seconds(search_index.space) + len(sizes) ** 2 * _COMPONENT_PAIR_SECONDS < tree_seconds
    )


def _search_other_components(
    search_index: SearchIndex,
    tree: KDTree,
    frontier: _Frontier,
    labels: IntArray,
    queries: IntArray,
    limits: FloatArray,
) -> None:
    """Update the frontier of ``queries`` with their nearest point in another component, within ``limits``."""
    node_labels = label_tree_nodes(tree, labels)

    def search_chunk(bounds: tuple[int, int]) -> None:
        rows = queries[slice(*bounds)]
        nearest, reduced, _ = query_tree(
            tree, search_index.space.get_coordinates(rows), 1, labels[rows], node_labels, limits
        )
        frontier.nearest[rows], frontier.reduced[rows] = nearest[:, 0], reduced[:, 0]

    run_tasks(search_chunk, search_index.split_queries(len(queries)))


@kernel
def _find_shortest_edges(
    frontier: _Frontier,
    indices: IntArray,
    reduced_distances: FloatArray,
    labels: IntArray,
    n_components: int,
    tie_ranks: IntArray,
) -> tuple[IntArray, FloatArray, IntArray]:
    """Advance the frontier along the neighbor lists. O(n_points), plus O(n_points * n_neighbors) over all rounds.

    Returns the point with each component's shortest known edge (or -1), the reduced distance of that edge, and the
    points that may have an unknown edge as short.
    """
    nearest, reduced, cursor = frontier
    best, limits = np.full(n_components, -1, np.int32), np.full(n_components, np.inf)
    for point in range(len(labels)):
        label = labels[point]
        while nearest[point] >= 0 and labels[nearest[point]] == label:
            if cursor[point] < indices.shape[1]:
                nearest[point], reduced[point] = indices[point, cursor[point]], reduced_distances[point, cursor[point]]
                cursor[point] += 1
            else:
                nearest[point] = -1
        if nearest[point] >= 0 and reduced[point] <= limits[label]:
            best_point = best[label]
            if reduced[point] < limits[label] or get_edge_rank(
                tie_ranks[point], tie_ranks[nearest[point]]
            ) < get_edge_rank(tie_ranks[best_point], tie_ranks[nearest[best_point]]):
                best[label], limits[label] = point, reduced[point]
    unresolved, n_unresolved = np.empty(len(labels), np.int32), 0
    for point in range(len(labels)):
        unresolved[n_unresolved] = point
        n_unresolved += (nearest[point] < 0) & (reduced[point] <= limits[labels[point]])
    return best, limits, unresolved[:n_unresolved]
