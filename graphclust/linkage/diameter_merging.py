"""Greedy merging of clusters under a limit on their diameter, among points or in a graph."""

from typing import Any, NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.shortest_paths import SearchState, fill_target_distances, run_dijkstra
from graphclust.linkage.hub_labeling import (
    HubLabels,
    LabelRows,
    compute_hub_radius,
    extend_through_hubs,
    is_near_through_hubs,
    load_hub_distances,
    shorten_through_hubs,
)
from graphclust.neighbors.distances import PRECOMPUTED, SQUARED, compute_reduced_distance
from graphclust.neighbors.kd_tree import KDTree, create_workspace, query_radius
from graphclust.neighbors.sparse_distances import SparseRows, compute_sparse_distance
from graphclust.runtime.jit import inline_kernel, kernel, nonallocating_kernel, vector_kernel
from graphclust.runtime.simd import VECTOR_WIDTH

SHORTEST_PATH = PRECOMPUTED + 1  # a further kind of reduced distance, the length of the shortest path

_TIE_TOLERANCE = 1e-9  # a reordered sum this close to the limit is computed again, in order


class DistanceSource(NamedTuple):
    """The data from which distances are computed. The fields that it does not use are empty."""

    kind: int
    coordinates: FloatArray  # (n_nodes, n_features)
    tree: KDTree
    search_state: SearchState  # in the graph without its hubs
    hubs: HubLabels
    sparse_rows: SparseRows


class MergeLevel(NamedTuple):
    """The limits of one pass of ``merge_clusters``, as reduced distances."""

    limit: float  # on the diameter
    search_radius: float  # on the distance between two leaders
    triangle_bound: float  # the length (the root of a squared distance) up to which the triangle inequality holds
    successor: IntArray  # (n_nodes,) without a k-d tree: the next point in the same radius component, or -1


class ClusterLists(NamedTuple):
    """Each cluster is a linked list that starts at its leader, the node with the lowest index."""

    leader: IntArray  # (n_nodes,) the node itself if it is a leader, else an earlier node of its cluster
    next_member: IntArray  # (n_nodes,) or -1
    last_member: IntArray  # (n_nodes,) of a leader's list
    radius: FloatArray  # (n_nodes,) an upper bound on the length from a leader to its members
    far_member: IntArray  # (n_nodes,) of a leader: the member that was last found beyond a search radius
    signal: IntArray  # (2,) the current seed, and a flag that another thread sets to cancel the pass


def create_singletons(n_nodes: int) -> ClusterLists:
    """Return one cluster for each node."""
    nodes = np.arange(n_nodes, dtype=np.int32)
    return ClusterLists(
        nodes, np.full(n_nodes, -1, np.int32), nodes.copy(), np.zeros(n_nodes), nodes.copy(), np.zeros(2, np.int64)
    )


@kernel
def merge_clusters(distances: DistanceSource, level: MergeLevel, clusters: ClusterLists) -> None:
    """Merge into each cluster in turn, the seed, every later cluster that fits, nearest leader first.

    Clusters only grow, so a pair that did not fit never will: if the search radius is the limit, no two clusters can
    merge afterwards.
    """
    leader, next_member, last_member, radius, _, signal = clusters
    n_nodes, kind = len(leader), distances.kind
    nodes, reduced_distances, out = (
        np.empty(n_nodes + VECTOR_WIDTH, np.int32),
        np.empty(n_nodes + VECTOR_WIDTH),
        np.empty(n_nodes),
    )
    sides, last_witness_seed = np.empty((2, n_nodes), np.int32), np.full(n_nodes, -1, np.int32)
    by_node, by_hub = distances.hubs.by_node, distances.hubs.by_hub
    hub_candidates = LabelRows(by_hub.indptr.copy(), by_hub.indices.copy(), by_hub.length.copy())
    for seed in range(n_nodes):
        if leader[seed] != seed or signal[1]:
            continue
        signal[0] = seed
        n_candidates = _find_candidates(distances, level, clusters, hub_candidates, seed, nodes, reduced_distances)
        # Paths through the seed's nearest hub often prove that a candidate fits, without a pass over this cluster.
        hub, hub_radius = 0, np.inf
        if kind == SHORTEST_PATH and n_candidates and by_node.indptr[seed] < by_node.indptr[seed + 1]:
            hub = by_node.indices[by_node.indptr[seed]]
            hub_radius = compute_hub_radius(by_node, hub, seed, next_member)
        while n_candidates and not signal[1]:
            n_candidates -= 1
            other: Any = np.int64(nodes[n_candidates])
            merged_radius, witness = _to_length(reduced_distances[n_candidates], kind) + radius[other], -1
            other_hub_radius = compute_hub_radius(by_node, hub, other, next_member) if hub_radius < np.inf else np.inf
            if merged_radius + radius[seed] > level.triangle_bound and hub_radius + other_hub_radius > level.limit:
                witness = _find_conflict(distances, level, clusters, seed, other, sides, out)
            if witness < 0:
                leader[other], next_member[last_member[seed]] = seed, other
                last_member[seed], radius[seed] = last_member[other], max(radius[seed], merged_radius)
                hub_radius = max(hub_radius, other_hub_radius)
            elif last_witness_seed[witness] != seed and n_candidates:
                # A member that is too far from one candidate is too far from many.
                last_witness_seed[witness] = seed
                _fill_distances(distances, witness, nodes[:n_candidates], level.limit, out)
                n_kept = 0
                for entry in range(n_candidates):
                    nodes[n_kept], reduced_distances[n_kept] = nodes[entry], reduced_distances[entry]
                    n_kept += out[entry] <= level.limit
                n_candidates = n_kept


@inline_kernel
def _to_length(reduced: float, kind: int) -> float:
    return np.sqrt(reduced) if kind == SQUARED else reduced


@kernel
def _find_candidates(
    distances: DistanceSource,
    level: MergeLevel,
    clusters: ClusterLists,
    hub_candidates: LabelRows,
    seed: int,
    nodes: IntArray,
    reduced_distances: FloatArray,
) -> int:
    """Write the later leaders within the search radius of ``seed``, farthest first. Return their number."""
    leader, search_radius = clusters.leader, level.search_radius
    if distances.kind == SHORTEST_PATH:
        n_found = _find_near_clusters(
            distances, clusters, hub_candidates, seed, search_radius, nodes, reduced_distances
        )
    elif len(level.successor):
        n_found, node = 0, level.successor[seed]
        while node >= 0:
            nodes[n_found] = node
            n_found += leader[node] == node
            node = level.successor[node]
        _fill_distances(distances, seed, nodes[:n_found], search_radius, reduced_distances)
    else:
        no_labels, no_label = np.empty((0, 0), np.int32), np.int32(0)
        n_found = query_radius(
            distances.tree,
            distances.coordinates,
            seed,
            search_radius,
            no_labels,
            no_label,
            create_workspace(),
            nodes,
            reduced_distances,
        )
    n_candidates = 0
    for entry in range(n_found):
        if nodes[entry] > seed and leader[nodes[entry]] == nodes[entry] and reduced_distances[entry] <= search_radius:
            nodes[n_candidates], reduced_distances[n_candidates] = nodes[entry], -reduced_distances[entry]
            n_candidates += 1
    if n_candidates:
        order = np.argsort(reduced_distances[:n_candidates])
        sorted_nodes, sorted_distances = nodes[order], reduced_distances[order]
        for entry in range(n_candidates):
            nodes[entry], reduced_distances[entry] = sorted_nodes[entry], -sorted_distances[entry]
    return n_candidates


@nonallocating_kernel
def _find_near_clusters(
    distances: DistanceSource,
    clusters: ClusterLists,
    hub_candidates: LabelRows,
    seed: int,
    radius: float,
    nodes: IntArray,
    lengths: FloatArray,
) -> int:
    """Write the later leaders of a graph whose members are all within ``radius`` of ``seed``. Return their number."""
    leader, state, hubs, n_found = clusters.leader, distances.search_state, distances.hubs, 0
    run_dijkstra(state, seed, radius)
    load_hub_distances(hubs, seed, True)
    has_skipped = extend_through_hubs(hubs, hub_candidates, leader, state, seed, radius)
    for node in state.reached[: state.reached[-1]]:
        if node > seed and leader[node] == node:
            nodes[n_found], lengths[n_found] = node, state.distance[node]
            n_found += _is_cluster_near(clusters, node, state.distance, hubs, radius, has_skipped)
    load_hub_distances(hubs, seed, False)
    return n_found


@inline_kernel
def _is_cluster_near(
    clusters: ClusterLists, leader: int, distance: FloatArray, hubs: HubLabels, radius: float, has_skipped: bool
) -> bool:
    """Return whether the last search has all members of a cluster within ``radius``. In a small world most do not.

    The scan starts at the member that failed last, and wraps around.
    """
    member = first = clusters.far_member[leader]
    is_near = True
    while is_near:
        is_near = distance[member] <= radius or (has_skipped and is_near_through_hubs(hubs, member, radius))
        clusters.far_member[leader] = member
        member = clusters.next_member[member] if clusters.next_member[member] >= 0 else leader
        if member == first:
            break
    return is_near


@kernel
def _find_conflict(
    distances: DistanceSource,
    level: MergeLevel,
    clusters: ClusterLists,
    seed: int,
    other: int,
    sides: IntArray,
    out: FloatArray,
) -> int:
    """Return a member of the cluster ``seed`` that is beyond the limit from a member of ``other``, or -1.

    A pivot is compared with the opposite cluster. If it passes, it is removed, with all that pass by the
    triangle inequality. The first pivots approximate the farthest pair, since most pairs of clusters do not fit.
    """
    sizes, kind = np.zeros(2, np.int64), distances.kind
    for side in range(2):
        node = other if side else seed
        while node >= 0:
            sides[side, sizes[side]] = node
            sizes[side] += 1
            node = clusters.next_member[node]
    side, pivot_index, step = 1, 0, 0
    while sizes[side] and not clusters.signal[1]:
        pivot: Any = np.int64(sides[side, pivot_index])
        farthest = _fill_distances(distances, pivot, sides[1 - side, : sizes[1 - side]], level.limit, out)
        if out[farthest] > level.limit:
            return sides[0, farthest] if side else pivot
        slack = level.triangle_bound - _to_length(out[farthest], kind)
        sizes[side] -= 1
        sides[side, pivot_index] = sides[side, sizes[side]]
        if not sizes[side]:
            break
        if slack > 0:
            _fill_distances(distances, pivot, sides[side, : sizes[side]], level.limit, out)
            n_kept = 0
            for entry in range(sizes[side]):
                sides[side, n_kept] = sides[side, entry]
                n_kept += _to_length(out[entry], kind) > slack
            sizes[side] = n_kept
        step += 1
        if step < 3 and sizes[side] > 1:
            side, pivot_index = 1 - side, farthest
        else:
            side = 0 if sizes[0] < sizes[1] else 1
            pivot_index = step * 7919 % max(sizes[side], 1)  # scattered pivots remove more than adjacent ones
    return -1


@nonallocating_kernel
def _fill_distances(distances: DistanceSource, source: int, targets: IntArray, limit: float, out: FloatArray) -> int:
    """Fill ``out`` with reduced distances that compare correctly with ``limit``. Return the index of the largest."""
    kind, coordinates, _, search_state, hubs, sparse_rows = distances
    farthest = 0
    if kind == SHORTEST_PATH:
        fill_target_distances(search_state, source, targets, limit, out)
        shorten_through_hubs(hubs, source, targets, limit, out)
    elif len(coordinates):
        _fill_unordered_sums(coordinates, source, targets, kind, out)
    for entry in range(len(targets)):
        target: Any = np.int64(targets[entry])
        if len(sparse_rows.norms):
            out[entry] = compute_sparse_distance(sparse_rows, source, sparse_rows, target)
        elif kind != SHORTEST_PATH and abs(out[entry] - limit) <= _TIE_TOLERANCE * limit:
            out[entry] = compute_reduced_distance(coordinates, source, coordinates, target, kind)
        if out[entry] > out[farthest]:
            farthest = entry
    return farthest


@vector_kernel
def _fill_unordered_sums(coordinates: FloatArray, source: int, targets: IntArray, kind: int, out: FloatArray) -> None:
    """Fill ``out`` with reduced distances summed in any order, which is several times as fast in high dimensions."""
    for entry in range(len(targets)):
        out[entry] = compute_reduced_distance(coordinates, source, coordinates, targets[entry], kind)
