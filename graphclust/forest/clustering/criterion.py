"""The criterion that picks one level of the dendrograms."""

from functools import singledispatch
from typing import NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.forest.clustering import constants
from graphclust.forest.clustering.dendrogram import Dendrogram
from graphclust.forest.clustering.network import Network
from graphclust.graph.components import find_root
from graphclust.runtime.jit import inline_kernel, kernel
from graphclust.runtime.row_vectors import add_scaled, compute_squared_distance, load_row, scale_vector, store_row

_MIN_MODULARITY = 1e-3  # keeps the logarithm finite
_TYPICAL_DEGREE = 15
_MIN_CONDUCTANCE = 0.01  # a cluster that is separated better than this gains little


class Levels(NamedTuple):
    """Arrays (n_levels,) that describe partitions.

    A cluster's conductance is the share of its volume that leaves it. Its gap is the log ratio of the normalized cut
    between its two halves to that with its sibling. Means over clusters are weighted by their sizes.
    """

    n_clusters: IntArray
    modularity: FloatArray
    residual_variance: FloatArray  # of the embedding, as a fraction
    log_conductance: FloatArray  # the mean
    entropy: FloatArray  # of the cluster sizes
    mean_gap: FloatArray
    min_gap: FloatArray  # between the weakest cut inside any cluster and the strongest one between clusters

    @property
    def decisiveness(self) -> FloatArray:
        """By how much the minimum gap, for this many clusters that keep their edges inside, exceeds chance."""
        retention = (1 - np.exp(self.log_conductance)).clip(min=0)
        return (self.min_gap * self.entropy * retention**2 - constants.CHANCE_GAP).clip(min=0)


def score_levels(levels: Levels, n_nodes: int, n_edges: int, geometry: float) -> FloatArray:
    """Return the criterion of each level. docs/forest.md explains its terms."""
    log_counts, residual_variance = np.log(levels.n_clusters), levels.residual_variance.clip(0, 1)
    modularity = levels.modularity.clip(min=_MIN_MODULARITY)
    # Whiskers give gaps to any sparse graph, so without geometry a gap counts as far as the level explains the graph.
    gap_credibility = (np.sqrt(modularity) * (1 - residual_variance)) ** (4 * (1 - geometry))
    noise = constants.EMBEDDING_NOISE * (1 + geometry**2 / 2)  # any pieces of a thin curve have no variance
    log_degree = np.clip(np.log(2 * n_edges / n_nodes / _TYPICAL_DEGREE), -1.5, 1.5)
    slope = (
        constants.SIZE_SLOPE * n_nodes / (n_nodes + constants.LARGE_SIZE)
        + constants.DEGREE_SLOPE * log_degree
        - constants.GEOMETRY_SLOPE * geometry
    )
    return (
        np.log(modularity / (np.exp(levels.log_conductance) + 2 * _MIN_CONDUCTANCE))
        + constants.FIT_WEIGHT * (levels.entropy - log_counts - np.log(residual_variance + noise))
        + constants.GAP_WEIGHT * gap_credibility * (levels.mean_gap - constants.CHANCE_GAP * geometry).clip(min=0)
        + levels.decisiveness
        - constants.KNEE_WEIGHT * np.abs(log_counts - _find_knee(levels))
        + slope * log_counts
    )


def _find_knee(levels: Levels) -> float:
    """Return the log of the lowest number of clusters with 95% of the highest modularity. It barely varies by seed."""
    best = np.zeros(levels.n_clusters.max() + 1)
    np.maximum.at(best, levels.n_clusters, levels.modularity)
    counts = np.arange(levels.n_clusters.min(), len(best))
    best = np.maximum.accumulate(best[counts])
    stop = int(np.argmax(best >= 0.95 * best[-1])) + 1
    return float(np.interp(0.95 * best[-1], best[:stop], np.log(counts[:stop])))


def measure_levels(
    network: Network, vectors: FloatArray, dendrogram: Dendrogram, origin: tuple[Network, IntArray] | None = None
) -> Levels:
    """Compute the statistics of all levels of a dendrogram of ``network`` in O(n_edges + n_nodes log n_nodes).

    ``origin`` is the network and the labels from which ``network`` was contracted.
    """
    n_leaves, total_size = network.n_nodes, network.sizes.sum()
    children, ward_costs, sizes, links = _trace_merges(network.sizes, dendrogram.merges, vectors.copy())
    source, leaves = origin or (network, np.arange(n_leaves))
    leaf_volumes, leaf_boundaries, cuts = measure_cuts(source, leaves, network, links)
    volumes, boundaries = _sum_children(children, leaf_volumes, leaf_boundaries, cuts)
    shares, total_volume = sizes / total_size, leaf_volumes.sum()

    def sum_by_level(values: FloatArray) -> FloatArray:
        changes = values[n_leaves:] - values[children[0]] - values[children[1]]
        return np.append(values[:n_leaves].sum(), changes).cumsum()[::-1]

    log_cuts = np.log(cuts / volumes[children[0]] + cuts / volumes[children[1]] + constants.NEGLIGIBLE_RATIO)
    leaf_cuts = np.log(network.sizes / (network.sizes - 1).clip(min=1))  # as if each leaf were a clique
    gaps = np.zeros(len(volumes))
    gaps[children] = np.append(leaf_cuts, log_cuts)[children] - log_cuts
    min_gap = np.append(0, np.minimum.accumulate(log_cuts))[-2::-1] - np.maximum.accumulate(log_cuts[::-1])
    leaf_variance = 1 - shares[:n_leaves] @ np.einsum("ij,ij->i", vectors, vectors)
    return Levels(
        n_clusters=np.arange(dendrogram.min_clusters, n_leaves + 1),
        modularity=1 - sum_by_level(boundaries / total_volume + np.square(volumes / total_volume)),
        log_conductance=sum_by_level(shares * np.log((boundaries / volumes).clip(0, 1) + _MIN_CONDUCTANCE)),
        mean_gap=sum_by_level(shares * gaps),
        min_gap=np.append(0, min_gap),
        residual_variance=np.append(leaf_variance, ward_costs / total_size).cumsum()[::-1],
        entropy=sum_by_level(-shares * np.log(shares)),
    )


@singledispatch
def measure_cuts(
    origin: Network, leaves: IntArray, network: Network, links: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the volume and the boundary (n_leaves,) of each node of ``network``, and the cut of each merge.

    ``network`` is ``origin.contract(leaves)``. In memory that is exact, so only a network in shards reads ``origin``.
    """
    return network.volumes, *sum_cuts(*network.adjacency, np.arange(network.n_nodes, dtype=np.int32), links)


@kernel
def sum_cuts(
    indptr: IntArray, indices: IntArray, weights: FloatArray, row_leaves: IntArray, links: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the weight (n_leaves,) that leaves each leaf, and that (n_merges,) between each merge's children.

    The CSR rows belong to ``row_leaves``, and ``indices`` are leaves. The merge that joins the ends of an edge is the
    latest one between their positions, which a table of range maxima gives in constant time.
    """
    positions, n_leaves = links[0], links.shape[1]
    maxima = np.empty((_floor_log2(n_leaves) + 1, n_leaves), np.int32)  # over 2**row consecutive positions
    for position in range(n_leaves):
        maxima[0, position] = links[1, position]
    for row in range(1, len(maxima)):
        for position in range(np.uint64(n_leaves + 1 - (1 << row))):
            maxima[row, position] = max(maxima[row - 1, position], maxima[row - 1, position + np.uint64(1 << row - 1)])
    n_merges = links[1, -1]
    boundaries, cuts = np.zeros(n_leaves), np.zeros(n_merges + 1)
    for row, leaf in enumerate(row_leaves):
        boundary = 0.0
        for edge in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            other = positions[np.uint32(indices[edge])]
            start, length = np.uint64(min(other, positions[leaf])), abs(other - positions[leaf])
            weight, level = weights[edge] * (length > 0), np.uint64(_floor_log2(length | 1))
            second_start = start + np.uint64(length | (length == 0)) - (np.uint64(1) << level)
            cuts[np.uint32(max(maxima[level, start], maxima[level, second_start]))] += weight / 2
            boundary += weight
        boundaries[leaf] += boundary
    return boundaries, cuts[:n_merges]


@inline_kernel
def _floor_log2(value: int) -> int:
    return int(np.float64(value).view(np.int64) >> 52) - 1023


@kernel
def _trace_merges(
    leaf_sizes: FloatArray, merges: IntArray, centroids: FloatArray
) -> tuple[IntArray, FloatArray, FloatArray, IntArray]:
    """Return each merge's children (2, n_merges) and Ward's cost, each cluster's size, and the links (2, n_leaves).

    Merge i creates cluster ``n_leaves + i``. The links are each leaf's position in an order in which every cluster is
    a range, and the merge that joins each position to the next, or else n_merges. ``centroids`` is overwritten.
    """
    n_leaves, n_merges = len(leaf_sizes), len(merges)
    children, ward_costs = np.empty((2, n_merges), np.int64), np.zeros(n_merges)
    parents, clusters, links = np.arange(n_leaves), np.arange(n_leaves), np.full((2, n_leaves), n_merges)
    sizes, ranges = np.zeros(n_leaves + n_merges), np.full((2, n_leaves + n_merges), -1)
    starts, lengths = ranges[0], ranges[1]
    for leaf in range(n_leaves):
        sizes[leaf], lengths[leaf] = leaf_sizes[leaf], 1
    for time in range(n_merges):
        root, child = find_root(parents, merges[time, 0]), find_root(parents, merges[time, 1])
        root, child = min(root, child), max(root, child)
        a, b, merged = clusters[root], clusters[child], n_leaves + time
        children[0, time], children[1, time], parents[child], clusters[root] = a, b, root, merged
        sizes[merged], lengths[merged] = sizes[a] + sizes[b], lengths[a] + lengths[b]
        share, centroid, other = sizes[b] / sizes[merged], load_row(centroids, root), load_row(centroids, child)
        ward_costs[time] = sizes[a] * share * compute_squared_distance(centroid, other)
        store_row(centroids, root, add_scaled(scale_vector(1 - share, centroid), share, other))
    n_placed = 0
    for cluster in range(n_leaves + n_merges - 1, -1, -1):
        if starts[cluster] < 0:  # a root
            starts[cluster], n_placed = n_placed, n_placed + lengths[cluster]
        if cluster < n_leaves:
            links[0, cluster] = starts[cluster]
        else:
            a, b = children[0, cluster - n_leaves], children[1, cluster - n_leaves]
            starts[a], starts[b] = starts[cluster], starts[cluster] + lengths[a]
            links[1, starts[b] - 1] = cluster - n_leaves
    return children, ward_costs, sizes, links


@kernel
def _sum_children(
    children: IntArray, leaf_volumes: FloatArray, leaf_boundaries: FloatArray, cuts: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the volume and the boundary (n_leaves + n_merges,) of each cluster. O(n_leaves)."""
    n_leaves = len(leaf_volumes)
    volumes, boundaries = np.empty(n_leaves + len(cuts)), np.empty(n_leaves + len(cuts))
    for leaf in range(n_leaves):
        volumes[leaf], boundaries[leaf] = leaf_volumes[leaf], leaf_boundaries[leaf]
    for time in range(len(cuts)):
        a, b = children[0, time], children[1, time]
        volumes[n_leaves + time] = volumes[a] + volumes[b]
        boundaries[n_leaves + time] = boundaries[a] + boundaries[b] - 2 * cuts[time]
    return volumes, boundaries
