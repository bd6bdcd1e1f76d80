"""The kernels of ``build_dendrogram``: in each round, the cheapest clusters merge with their best neighbors."""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import Adjacency
from graphclust.graph.components import find_root
from graphclust.graph.contraction import fill_contraction
from graphclust.runtime.intrinsics import approximate_log2
from graphclust.runtime.jit import kernel, nonallocating_kernel
from graphclust.runtime.row_vectors import add_scaled, compute_squared_distance, load_row, scale_vector, store_row

_MAX_CAREFUL_NODES = 600  # with more nodes, each round merges a larger fraction
_ENTRIES_PER_CALL = 1 << 22  # Ctrl-C is handled between calls
# A key holds a log cost in fixed point above the index of a node, so that the lowest key names the best node.
_COST_SCALE, _COST_OFFSET, _NODE_BITS = 2.0**18, 2.0**12, 32
_NODE_MASK, _NO_PARTNER = (1 << _NODE_BITS) - 1, (1 << 63) - 1


class Clusters(NamedTuple):
    """Arrays (n_leaves, ...) whose first rows describe the current clusters."""

    leaves: IntArray  # one leaf of each
    volumes: FloatArray
    sizes: FloatArray
    centroids: FloatArray  # without rows if there are no vectors


class MergeRules(NamedTuple):
    """The parameters of ``build_dendrogram``."""

    cut_exponent: float
    min_distance: float  # added to each squared distance
    min_cluster_size: float
    min_clusters: int
    forced_only: bool


@kernel
def merge_in_rounds(
    adjacency: Adjacency,
    buffers: tuple[Adjacency, Adjacency],
    clusters: Clusters,
    rules: MergeRules,
    merges: IntArray,
    n_forced: int,
) -> tuple[Adjacency, tuple[Adjacency, Adjacency], int, bool]:
    """Append to ``merges`` (n_leaves, 2) and update ``clusters``, for about ``_ENTRIES_PER_CALL`` edges.

    Returns the new ``adjacency``, ``buffers`` and ``n_forced``, and whether merging has ended.
    """
    n_nodes, n_entries = len(adjacency.indptr) - 1, 0
    partners, batch, scratch = np.empty(n_nodes, np.int64), np.empty(n_nodes, np.int64), np.empty(n_nodes, np.int64)
    labels = np.empty(n_nodes, np.int32)
    while len(adjacency.indices) and n_nodes > rules.min_clusters:
        if n_entries > _ENTRIES_PER_CALL:
            return adjacency, buffers, n_forced, False
        _find_partners(adjacency, clusters, rules, partners, scratch)
        is_forced, n_ranked, n_linked = _rank_nodes(partners[:n_nodes], clusters.sizes, rules, batch, scratch)
        if rules.forced_only and not is_forced:
            break
        divisor = 8 if n_linked <= _MAX_CAREFUL_NODES else 1 if rules.forced_only else 2
        count = min(max(1, n_ranked // divisor), n_nodes - rules.min_clusters)
        max_size, remaining = rules.min_cluster_size if is_forced else np.inf, merges[len(merges) - n_nodes :]
        n_labels = _merge_batch(batch[:count], partners, max_size, clusters, remaining, scratch, labels[:n_nodes])
        n_entries, n_forced = n_entries + len(adjacency.indices), len(merges) - n_labels if is_forced else n_forced
        adjacency = fill_contraction(adjacency, labels[:n_nodes], n_labels, buffers[0])
        buffers, n_nodes = (buffers[1], buffers[0]), n_labels
    return adjacency, buffers, n_forced, True


@nonallocating_kernel
def _find_partners(
    adjacency: Adjacency, clusters: Clusters, rules: MergeRules, partners: IntArray, forward: IntArray
) -> None:
    """Set ``partners`` to the key of each node's cheapest neighbor. Each edge is priced once. O(n_edges)."""
    (indptr, indices, weights), (_, volumes, sizes, vectors) = adjacency, clusters
    for node in range(len(indptr) - 1):
        partners[node] = _NO_PARTNER
    for node in range(len(indptr) - 1):
        n_forward, best, inverse_volume, size = np.uint64(0), partners[node], 1 / volumes[node], sizes[node]
        for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            forward[n_forward], n_forward = edge, n_forward + np.uint64(indices[edge] > node)
        for index in range(n_forward):
            other, weight = np.uint32(indices[np.uint64(forward[index])]), weights[np.uint64(forward[index])]
            cost = -rules.cut_exponent * approximate_log2(weight * (inverse_volume + 1 / volumes[other]))
            if len(vectors):
                distance = compute_squared_distance(load_row(vectors, node), load_row(vectors, other))
                cost += approximate_log2(
                    (distance + rules.min_distance) * (size * sizes[other]) / (size + sizes[other])
                )
            key = np.int64((cost + _COST_OFFSET) * _COST_SCALE) << _NODE_BITS
            best, partners[other] = min(best, key | other), min(partners[other], key | node)
        partners[node] = best


@kernel
def _rank_nodes(
    partners: IntArray, sizes: FloatArray, rules: MergeRules, ranked: IntArray, scratch: IntArray
) -> tuple[bool, int, int]:
    """Sort the keys of the nodes with a partner into ``ranked``: by cost, or only the too small ones, by size.

    Returns whether any is too small, the number of keys, and that of nodes with a partner. A stable radix sort.
    """
    is_forced, n_ranked, n_linked, counts = False, 0, 0, np.zeros((4, 257), np.int64)
    for node in range(len(partners)):
        n_linked += partners[node] != _NO_PARTNER
        is_forced |= (partners[node] != _NO_PARTNER) & (sizes[node] < rules.min_cluster_size)
    for node in range(len(partners)):
        if partners[node] != _NO_PARTNER and (sizes[node] < rules.min_cluster_size or not is_forced):
            rank = np.int64(sizes[node]) if is_forced else partners[node] >> _NODE_BITS
            ranked[n_ranked], n_ranked = rank << _NODE_BITS | node, n_ranked + 1
            for digit in range(4):
                counts[digit, (rank >> 8 * digit & 255) + 1] += 1
    for digit in range(4):
        for value in range(256):
            counts[digit, value + 1] += counts[digit, value]
        for key in ranked[:n_ranked]:
            value = key >> _NODE_BITS + 8 * digit & 255
            scratch[counts[digit, value]] = key
            counts[digit, value] += 1
        ranked, scratch = scratch, ranked
    return is_forced, n_ranked, n_linked


@nonallocating_kernel
def _merge_batch(
    batch: IntArray,
    partners: IntArray,
    max_size: float,
    clusters: Clusters,
    merges: IntArray,
    roots: IntArray,
    labels: IntArray,
) -> int:
    """Unite each node of ``batch`` with its partner, unless its set has reached ``max_size``. O(n_nodes).

    Writes the pairs of leaves to the first rows of ``merges`` and each node's set to ``labels``, moves the sets to the
    first rows of ``clusters``, and returns their number.
    """
    (leaves, volumes, sizes, centroids), n_merges, n_labels = clusters, 0, 0
    for node in range(len(labels)):
        roots[node] = node
    for key in batch:
        first, second = find_root(roots, key & _NODE_MASK), find_root(roots, partners[key & _NODE_MASK] & _NODE_MASK)
        if first != second and sizes[first] < max_size:
            merges[n_merges, 0], merges[n_merges, 1], n_merges = leaves[first], leaves[second], n_merges + 1
            root, child = min(first, second), max(first, second)
            roots[child], volumes[root], sizes[root] = root, volumes[root] + volumes[child], sizes[root] + sizes[child]
            if len(centroids):
                share = sizes[child] / sizes[root]
                remainder = scale_vector(1 - share, load_row(centroids, root))
                store_row(centroids, root, add_scaled(remainder, share, load_row(centroids, child)))
    for node in range(len(labels)):
        if roots[node] == node:
            labels[node], leaves[n_labels], volumes[n_labels], sizes[n_labels] = (
                n_labels,
                leaves[node],
                volumes[node],
                sizes[node],
            )
            if len(centroids):
                store_row(centroids, n_labels, load_row(centroids, node))
            n_labels += 1
        labels[node] = labels[roots[node]]  # a parent precedes its child
    return n_labels
