"""Contract the shards of a network into memory, in one pass that samples the edges if they are too many.

This is priority sampling (Duffield, Lund and Thorup, 2007). An edge's priority is its share in the volumes of its ends,
divided by a uniform random number. The edges above a threshold are kept, each with its weight divided by the
probability of that, so every cut is unbiased. The threshold rises while the shards arrive.
"""

from functools import partial

import numpy as np

from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.forest.clustering.network import Network
from graphclust.forest.clustering.partitioned.rows import Rows, prefetch_neighbor
from graphclust.graph.adjacency import Graph
from graphclust.graph.components import label_components
from graphclust.graph.contraction import compute_strengths, sum_by_label
from graphclust.graph.edge_list import EdgeList, concatenate_edges
from graphclust.graph.edge_shards import hash_pairs
from graphclust.graph.edge_weights import build_simple_graph
from graphclust.graph.keys import Keys
from graphclust.linkage.kruskal import mark_acyclic_edges
from graphclust.runtime.jit import kernel
from graphclust.runtime.random_streams import mix_bits
from graphclust.runtime.shards import Shards

_OVERSAMPLING = 1.5  # of single nodes' edges at the first threshold, since some are certain to be kept


def contract_shards(
    shards: Shards[Rows],
    labels: IntArray | None,
    volumes: FloatArray,
    sizes: FloatArray,
    max_edges: int,
    rng: np.random.Generator,
) -> Network:
    """Return ``Network.contract(labels)``, or a sample of ``max_edges`` of its edges that a forest of others connects.

    The internal weights are exact. If ``labels`` is None, nothing is contracted, and the edges are always sampled.
    """
    nodes = np.arange(len(volumes), dtype=np.int32) if labels is None else labels
    inverse_volumes = 1 / sum_by_label(nodes, volumes)
    n_labels, edges, internal = len(inverse_volumes), concatenate_edges([]), np.zeros(len(inverse_volumes))
    # The shares of single nodes' edges sum to their number, which gives the threshold in advance.
    threshold, batch_size = (n_labels / max_edges / _OVERSAMPLING, len(shards)) if labels is None else (0.0, 1)
    start, seeds = 0, rng.integers(1 << 63, size=len(shards)).astype(np.uint64)
    while indices := range(start, min(start + batch_size, len(shards))):
        shared = {"labels": labels, "inverse_volumes": inverse_volumes, "threshold": threshold}
        results = shards.take(indices).map(_sample_rows, seeds[indices], **shared).compute()
        for _, row_labels, loop_weights in results:
            internal[row_labels] += loop_weights
        # The next batch should return about max_edges edges. It does not depend on the workers, so nor does the sample.
        n_received = sum(len(part.weight) for part, _, _ in results)
        start, batch_size = indices.stop, max(1, len(indices) * max_edges // (1 + n_received))
        graph = _merge_edges(n_labels, [edges, *(part for part, _, _ in results)])
        edges = EdgeList(graph.source, graph.target, graph.weight)
        if graph.n_edges > max_edges:
            edges, threshold = _reduce_sample(edges, inverse_volumes, max_edges, rng)
    if threshold and (components := label_components(n_labels, edges.source, edges.target).astype(np.int32)).any():
        links = shards.map(_select_links, labels=nodes, components=components, node_components=components[nodes])
        edges = concatenate_edges([edges, links.reduce(partial(_merge_links, components))])
    adjacency = Graph(Keys(range(n_labels)), *edges, "similarity").adjacency
    return Network(adjacency, compute_strengths(adjacency) + internal, sum_by_label(nodes, sizes))


def _merge_edges(n_labels: int, parts: list[EdgeList]) -> Graph:
    return build_simple_graph(Keys(range(n_labels)), *concatenate_edges(parts), "similarity", combine="sum")


def _reduce_sample(
    edges: EdgeList, inverse_volumes: FloatArray, n_edges: int, rng: np.random.Generator
) -> tuple[EdgeList, float]:
    """Return the ``n_edges`` edges with the highest new priorities, and their threshold."""
    shares = edges.weight * (inverse_volumes.take(edges.source) + inverse_volumes.take(edges.target))
    priorities = shares / (1 - rng.random(len(shares)))
    threshold = float(np.partition(priorities, -1 - n_edges)[-1 - n_edges])
    source, target, weight = edges.take(selected := np.flatnonzero(priorities > threshold))
    return EdgeList(source, target, weight * (threshold / shares[selected]).clip(min=1)), threshold


def _sample_rows(
    rows: Rows, seed: np.uint64, labels: IntArray | None, inverse_volumes: FloatArray, threshold: float
) -> tuple[EdgeList, IntArray, FloatArray]:
    """Return the shard's sampled edges between labels, followed by some distinct labels and weights inside them."""
    if labels is not None:
        rows = Rows(*_contract_rows(rows, np.argsort(labels[rows.nodes], kind="stable"), labels, len(inverse_volumes)))
    entries, loop_weights = _sample_entries(rows, inverse_volumes, threshold, seed)
    source, target = rows.nodes[rows.indptr.searchsorted(entries, "right") - 1], rows.indices[entries]
    weight = np.maximum(rows.weights[entries], threshold / (inverse_volumes[source] + inverse_volumes[target]))
    return EdgeList(source, target, weight), rows.nodes, loop_weights


@kernel
def _sample_entries(
    rows: Rows, inverse_volumes: FloatArray, threshold: float, seed: np.uint64
) -> tuple[IntArray, FloatArray]:
    """Return the forward entries with a priority above ``threshold``, and each row's self-loop. O(n_entries)."""
    nodes, indptr, indices, weights = rows
    entries, loop_weights, end = np.empty(len(indices), np.int64), np.zeros(len(nodes)), np.uint64(0)
    max_inverse_volume = inverse_volumes.max()
    for row, node in enumerate(nodes):
        inverse_volume = inverse_volumes[node]
        for edge in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            other, min_share = indices[edge], np.int64(mix_bits(seed + edge) >> np.uint64(11)) * (threshold * 2.0**-53)
            if weights[edge] * (inverse_volume + max_inverse_volume) > min_share:  # mostly saves the cache miss
                share, entries[end] = weights[edge] * (inverse_volume + inverse_volumes[np.uint32(other)]), edge
                end += np.uint64((other > node) & (share > min_share))
            if other == node:
                loop_weights[row] = weights[edge]
    return entries[:end], loop_weights


@kernel
def _contract_rows(rows: Rows, order: IntArray, labels: IntArray, n_labels: int) -> tuple[Array, Array, Array, Array]:
    """Return the ``Rows`` of the labels, with self-loops. ``order`` sorts the rows by label. O(n_entries)."""
    nodes, indptr, indices, weights = rows
    new_nodes, new_indptr, n_rows = np.empty_like(nodes), np.zeros_like(indptr), 0
    new_indices, new_weights = np.empty(len(indices), np.int32), np.empty(len(indices), np.float32)
    totals, end = np.zeros(n_labels), np.uint64(0)
    for rank, row in enumerate(order):
        for edge in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            prefetch_neighbor(labels, indices, edge)
            new_indices[end] = other = np.uint32(labels[np.uint32(indices[edge])])
            previous = totals[other]
            totals[other] = previous + weights[edge]
            end += np.uint64(previous == 0)
        if rank + 1 == len(order) or labels[nodes[order[rank + 1]]] != labels[nodes[row]]:
            for entry in range(np.uint64(new_indptr[n_rows]), end):
                other = np.uint32(new_indices[entry])
                new_weights[entry], totals[other] = totals[other], 0.0
            new_nodes[n_rows], new_indptr[n_rows + 1], n_rows = labels[nodes[row]], end, n_rows + 1
    return new_nodes[:n_rows], new_indptr[: n_rows + 1], new_indices[:end], new_weights[:end]


def _select_links(rows: Rows, labels: IntArray, components: IntArray, node_components: IntArray) -> EdgeList:
    source, target, weight = rows.select_entries(node_components, internal=False, forward_only=True).list_edges()
    return _merge_links(components, [EdgeList(labels[source], labels[target], weight)])


def _merge_links(components: IntArray, parts: list[EdgeList]) -> EdgeList:
    """Return the heaviest spanning forest between the ``components`` (n_labels,). A hash breaks ties."""
    edges = concatenate_edges(parts)
    edges = edges.take(np.lexsort((hash_pairs(edges.source, edges.target, 1 << 30), -edges.weight)))
    return edges.take(mark_acyclic_edges(len(components), components[edges.source], components[edges.target]))
