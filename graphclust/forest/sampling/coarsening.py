"""Split a graph into regions at its bottlenecks, and contract pieces of it.

A *trap* is a region that a random walk takes many steps to leave.
"""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import Array, IntArray
from graphclust.forest.sampling.distribution import MIN_LOG_RATIO, GroundedGraph
from graphclust.graph.components import find_root
from graphclust.runtime.jit import kernel
from graphclust.runtime.random_streams import draw_bits, draw_uniform, mix_bits

_MAX_ESCAPE_STEPS = 128.0  # a region with a lower (over)estimate of the escape time is not a trap
_MAX_REGIONS_PER_MERGE = 2  # stop once a round leaves this many regions per merge: the rest are mostly traps
_JITTER = 0.5  # noise on the log weights, so that near-ties are broken differently each time


class Regions(NamedTuple):
    """Connected sets of nodes without an internal bottleneck."""

    labels: IntArray  # (n_nodes,) a representative node of each node's region
    tree_edges: IntArray  # the edges of a spanning tree of each region
    cut_edges: IntArray  # the edges between regions


class Contraction(NamedTuple):
    """A graph whose nodes are pieces. Each edge sums the fine edges between two pieces."""

    graph: GroundedGraph
    representative_edges: IntArray  # per coarse edge, one of its fine edges, drawn in proportion to weight
    coarse_edges: IntArray  # per fine edge, its coarse edge


@kernel
def split_at_bottlenecks(graph: GroundedGraph, rng_state: Array) -> Regions:
    """Run Borůvka rounds in which each region merges along its heaviest edge, except traps and the ground's.

    Two traps are never merged, even through a light node between them, and every other node merges at least once.
    O(n_edges log n_nodes).
    """
    n_nodes, ground, source, target, log_weight = graph
    n_cut, salt = len(source), draw_bits(rng_state)
    labels, active, tree_edges, n_merges = np.arange(n_nodes), np.arange(n_nodes), np.empty(n_nodes, np.int64), 0
    # The maximum key and the number of each region's cut edges.
    best_keys, cut = np.full(n_nodes, -np.inf), np.zeros(n_nodes, np.int32)
    max_keys, volume = best_keys, cut  # the same for all its edges
    # The remaining cut edges. A key's low bits hold its edge index, so one maximum finds weight and edge.
    keys, first, second = np.empty(n_cut), np.empty(n_cut, np.uint32), np.empty(n_cut, np.uint32)
    key_bits, best_bits, mask = keys.view(np.int64), best_keys.view(np.int64), (1 << int(np.log2(n_cut + 1) + 1)) - 1
    for index in range(n_cut):
        random_bits = np.int64(mix_bits(salt + np.uint64(index)) >> np.uint64(11))
        keys[index] = log_weight[index] + _JITTER * 2.0**-53 * random_bits
        key_bits[index], first[index], second[index] = key_bits[index] & ~mask | index, source[index], target[index]
    while n_cut:
        for index in range(n_cut):
            key = keys[index]
            for end in (first[index], second[index]):
                cut[end] += 1
                best_keys[end] = key if key > best_keys[end] else best_keys[end]
        if n_merges == 0:
            max_keys, volume = best_keys.copy(), cut.copy()
        cut[find_root(labels, ground)], n_earlier, n_active = 0, n_merges, 0
        for region in active[: n_nodes - n_earlier if n_earlier else 0]:
            relative_weight = np.exp(best_keys[region] - max_keys[region])
            cut[region] *= volume[region] <= _MAX_ESCAPE_STEPS * cut[region] * relative_weight  # 0 for a trap
        for region in active[: n_nodes - n_earlier]:
            if cut[region]:
                edge = best_bits[region] & mask
                a, b = find_root(labels, source[edge]), find_root(labels, target[edge])
                if a != b:
                    labels[a], max_keys[b], volume[b] = b, max(max_keys[a], max_keys[b]), volume[a] + volume[b]
                    tree_edges[n_merges], n_merges = edge, n_merges + 1
        for region in active[: n_nodes - n_earlier]:
            labels[region] = find_root(labels, labels[labels[region]])
            active[n_active], best_keys[region], cut[region] = region, -np.inf, 0
            n_active += labels[region] == region
        n_cut, n_scanned = 0, n_cut
        for index in range(n_scanned):
            a, b, out_index = labels[first[index]], labels[second[index]], np.uint64(n_cut)
            keys[out_index], first[out_index], second[out_index], n_cut = keys[index], a, b, n_cut + (a != b)
        if (n_merges - n_earlier) * _MAX_REGIONS_PER_MERGE < n_active:
            break
    for node in range(n_nodes):
        labels[node] = find_root(labels, labels[labels[node]])
    for index in range(n_cut):
        key_bits[index] &= mask
    return Regions(labels, tree_edges[:n_merges], key_bits[:n_cut])


@kernel
def sample_bernoulli_indices(start: int, stop: int, probability: float, rng_state: Array) -> IntArray:
    """Select each index from ``start`` to ``stop`` with ``probability``, by geometric skips. O(selected)."""
    if probability >= 1:
        return np.arange(start, stop)
    chosen, n_chosen, index = np.empty(stop - start, np.int64), 0, start - 1.0
    gap_scale = 1 / np.log1p(-probability)
    while True:
        index += 1 + np.floor(gap_scale * np.log(1 - draw_uniform(rng_state)))
        if index >= stop:
            return chosen[:n_chosen]
        chosen[n_chosen], n_chosen = int(index), n_chosen + 1


@kernel
def collect_crossing_edges(
    graph: GroundedGraph, regions: Regions, piece: IntArray, released: IntArray, active: IntArray
) -> IntArray:
    """Return the distinct edges between pieces: ``released``, then the cut edges, then ``active``. O(n_edges)."""
    _, _, source, target, _ = graph
    edges, n_edges = np.empty(len(released) + len(regions.cut_edges) + len(active) + 1, np.int64), 0
    is_listed = np.zeros(len(source), np.bool_)
    for candidates in (released, regions.cut_edges, active):
        for edge in candidates:
            index = np.uint64(edge)
            is_new = (piece[np.uint32(source[index])] != piece[np.uint32(target[index])]) & ~is_listed[index]
            edges[np.uint64(n_edges)], is_listed[index] = edge, True
            n_edges += is_new
    return edges[:n_edges]


@kernel
def contract_pieces(
    graph: GroundedGraph, region: IntArray, piece: IntArray, edges: IntArray, log_correction: float, rng_state: Array
) -> Contraction:
    """Sum ``edges`` by pair of pieces, adding ``log_correction`` to those within a region. O(n_nodes + edges)."""
    _, ground, source, target, log_weight = graph
    n_pieces, n_edges = int(piece.max()) + 1, len(edges)
    indptr, ends, value = np.zeros(n_pieces + 2, np.uint32), np.empty((n_edges, 2), np.uint32), np.empty(n_edges)
    for i in range(n_edges):
        edge = np.uint64(edges[i])
        a, b = np.uint32(source[edge]), np.uint32(target[edge])
        ends[i, 0], ends[i, 1] = min(piece[a], piece[b]), max(piece[a], piece[b])
        value[i] = log_weight[edge] + log_correction * (region[a] == region[b])
        indptr[ends[i, 0] + np.uint32(2)] += 1
    for low in range(n_pieces):
        indptr[low + 2] += indptr[low + 1]
    by_low = np.empty(n_edges, np.uint32)
    for i in range(n_edges):
        by_low[indptr[ends[i, 0] + np.uint32(1)]] = i
        indptr[ends[i, 0] + np.uint32(1)] += 1
    lows, highs, logs = np.empty(n_edges, np.int32), np.empty(n_edges, np.int32), np.full(n_edges, -np.inf)
    coarse_edges = np.empty(n_edges, np.int64)
    last_sum = np.zeros(n_pieces, np.int64)
    last_low = np.full(n_pieces, -1)
    n_sums = 0
    for entry in by_low:  # branch-free here and below, since the branches are unpredictable
        low, high = ends[entry, 0], ends[entry, 1]
        is_new = last_low[high] != low
        last_sum[high] += (n_sums - last_sum[high]) * is_new
        index, last_low[high], n_sums = np.uint64(last_sum[high]), low, n_sums + is_new
        coarse_edges[entry], lows[index], highs[index], logs[index] = index, low, high, max(logs[index], value[entry])
    total, representative_edges = np.zeros(n_sums), np.zeros(n_sums, np.int64)
    for i in range(n_edges):
        index = np.uint64(coarse_edges[i])
        weight = np.exp(max(value[i] - logs[index], MIN_LOG_RATIO))
        total[index] += weight
        representative_edges[index] += (edges[i] - representative_edges[index]) * (
            draw_uniform(rng_state) * total[index] < weight
        )
    for coarse_edge in range(n_sums):
        logs[coarse_edge] += np.log(total[coarse_edge])
    return Contraction(
        GroundedGraph(n_pieces, piece[ground], lows[:n_sums], highs[:n_sums], logs[:n_sums]),
        representative_edges,
        coarse_edges,
    )
