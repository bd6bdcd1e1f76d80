"""k-means on the embedding, in which a node moves only to the cluster of one of its neighbors."""

from functools import singledispatch

import numpy as np

from graphclust.core.typing import FloatArray, Index, IntArray
from graphclust.forest.clustering.embedding import compute_centroids
from graphclust.forest.clustering.network import Network
from graphclust.runtime.jit import inline_kernel, kernel
from graphclust.runtime.parallel import raise_if_cancelled
from graphclust.runtime.row_vectors import add_scaled, compute_squared_distance, load_row, scale_vector, store_row

_TOLERANCE = 1e-3  # the sweeps stop once a smaller fraction of the nodes moves
_LIMITS = {False: (30, 32), True: (4, 4)}  # by ``is_rough``: the sweeps, and the binary logarithm of the neighbors


@singledispatch
def run_kmeans(network: Network, vectors: FloatArray, labels: IntArray, *, is_rough: bool = False) -> IntArray:
    """Improve consecutive ``labels`` (n_nodes,) by moving nodes to the nearest centroid. No cluster is emptied.

    A rough run, for clusters that are merged further, makes a few sweeps and samples the neighbors of hubs.
    """
    labels, (max_sweeps, degree_bits) = labels.astype(np.int32), _LIMITS[is_rough]
    centroids, cluster_sizes = compute_centroids(vectors, labels, network.sizes), np.bincount(labels, network.sizes)
    clusters = centroids, cluster_sizes, np.zeros(len(centroids))
    nodes = vectors, network.sizes, labels, labels.copy(), np.full(len(labels), -1.0)
    indptr, indices, _ = network.adjacency
    for _ in range(max_sweeps):
        raise_if_cancelled()
        if _move_to_centroids(indptr, indices, degree_bits, *nodes, *clusters) <= _TOLERANCE * len(labels):
            break
    return labels


def restore_small_clusters(before: IntArray, after: IntArray, sizes: FloatArray, min_cluster_size: int) -> IntArray:
    """Return ``after``, except that a cluster that would fall below ``min_cluster_size`` keeps its former nodes."""
    n_clusters, after = int(before.max()) + 1, after.copy()
    while (undone := (np.bincount(after, sizes, n_clusters) < min_cluster_size)[before] & (after != before)).any():
        after[undone] = before[undone]
    return after


@inline_kernel
def _pack_distance(distance: np.float32, label: Index) -> np.int64:
    """Return an integer that orders like the non-negative ``distance``, and holds ``label`` in its lower half."""
    return np.int64(np.float32(distance).view(np.int32)) << 32 | label


@kernel
def _move_to_centroids(
    indptr: IntArray,
    indices: IntArray,
    degree_bits: int,
    vectors: FloatArray,
    sizes: FloatArray,
    labels: IntArray,
    rivals: IntArray,
    bounds: FloatArray,
    centroids: FloatArray,
    cluster_sizes: FloatArray,
    drifts: FloatArray,
) -> int:
    """Sweep over the nodes once, updating everything from ``labels`` on. Returns the number of moves. O(n_edges).

    A node sees at most ``2**degree_bits`` of its neighbors, evenly spaced in its row.

    ``drifts`` is the distance that each centroid has covered. A node is skipped until the drifts of its nearest and
    second nearest centroids have used up its margin (after Hamerly, 2010), or a neighbor has moved to a third cluster.
    """
    previous, last_visitor, n_moves = centroids.copy(), np.full(len(centroids), -1), 0
    candidates = np.empty(len(centroids), np.uint32)
    for node in range(len(labels)):
        label = labels[node]
        if drifts[np.uint32(label)] + drifts[np.uint32(rivals[node])] < bounds[node]:
            continue
        last_visitor[label], n_candidates = node, np.uint64(0)
        start, stop = np.uint64(indptr[node]), np.uint64(indptr[node + 1])
        stride = np.uint64(1) + (stop - start >> np.uint64(degree_bits))
        for edge in range(start, stop, stride):
            candidates[n_candidates] = other = np.uint32(labels[np.uint32(indices[edge])])
            n_candidates, last_visitor[other] = n_candidates + np.uint64(last_visitor[other] != node), node
        vector = load_row(vectors, node)
        own_key = best_key = _pack_distance(compute_squared_distance(vector, load_row(centroids, label)), label)
        rival_key = _pack_distance(np.float32(np.inf), label)
        for index in range(n_candidates):
            other = candidates[index]
            key = _pack_distance(compute_squared_distance(vector, load_row(centroids, other)), other)
            best_key, rival_key = min(best_key, key), min(rival_key, max(best_key, key))
        if best_key >> 32 == own_key >> 32 and best_key != own_key:  # a tie goes to the current cluster
            best_key, rival_key = own_key, best_key
        best, distance = np.int32(best_key), np.int32(best_key >> 32).view(np.float32)
        rival, rival_distance = np.int32(rival_key), np.int32(rival_key >> 32).view(np.float32)
        rivals[node], bounds[node] = rival, drifts[best] + drifts[rival] + np.sqrt(rival_distance) - np.sqrt(distance)
        if best != label and cluster_sizes[label] > sizes[node]:
            labels[node], n_moves = best, n_moves + 1
            for cluster, size in ((label, -sizes[node]), (best, sizes[node])):
                cluster_sizes[cluster] += size
                share = size / cluster_sizes[cluster]
                store_row(
                    centroids, cluster, add_scaled(scale_vector(1 - share, load_row(centroids, cluster)), share, vector)
                )
            for edge in range(start, stop, stride):
                neighbor = np.uint32(indices[edge])
                if (labels[neighbor] != best) & (rivals[neighbor] != best):
                    bounds[neighbor] = -1.0
    for cluster in range(len(centroids)):
        drifts[cluster] += np.sqrt(compute_squared_distance(load_row(previous, cluster), load_row(centroids, cluster)))
    return n_moves
