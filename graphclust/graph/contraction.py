"""Contract the nodes that share a label into one node."""

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import Adjacency
from graphclust.runtime.intrinsics import prefetch
from graphclust.runtime.jit import inline_kernel, kernel

_MAX_MATRIX_ENTRIES = 1 << 18  # a larger matrix leaves the cache
_N_SPARE_COLUMNS = 8
_PREFETCH_DISTANCE = 4  # nodes


def compact_labels(labels: IntArray) -> IntArray:
    """Renumber non-negative ``labels`` (n_nodes,) to consecutive int32 values, keeping their order."""
    return (np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - np.int32(1))[labels]


def sum_by_label(labels: IntArray, values: FloatArray, n_labels: int = 0) -> FloatArray:
    """Return the sum of ``values`` (n_nodes,) for each of ``labels`` (n_nodes,), padded to ``n_labels`` entries."""
    return np.bincount(labels, values, n_labels).astype(float, copy=False)


def compute_strengths(graph: Adjacency) -> FloatArray:
    """Return the weighted degree (n_nodes,) of each node of ``graph``."""
    strengths = np.zeros(len(graph.indptr) - 1)
    if len(nonisolated := np.flatnonzero(np.diff(graph.indptr))):
        strengths[nonisolated] = np.add.reduceat(graph.weights, graph.indptr[nonisolated])
    return strengths


def contract_graph(graph: Adjacency, labels: IntArray) -> Adjacency:
    """Contract each cluster into one node, summing the weights of parallel edges.

    Parameters
    ----------
    graph : Adjacency
        With non-negative weights.
    labels : ndarray of shape (n_nodes,)
        Consecutive labels from 0.

    Returns
    -------
    Adjacency
        Its rows are unsorted, and it has no self-loops and no zero weights.
    """
    n_labels = int(labels.max()) + 1
    return fill_contraction(graph, np.ascontiguousarray(labels, np.int32), n_labels, create_buffer(graph, n_labels))


def create_buffer(graph: Adjacency, n_labels: int) -> Adjacency:
    """Return uninitialized arrays with room for any contraction of ``graph`` to at most ``n_labels`` nodes.

    Only numpy's allocator asks for huge pages, without which the page faults cost as much as the contraction.
    """
    capacity = min(len(graph.indices), n_labels**2 if n_labels**2 <= _MAX_MATRIX_ENTRIES else np.inf) + n_labels
    return Adjacency(np.empty(n_labels + 1, np.int64), np.empty(int(capacity), np.int32), np.empty(int(capacity)))


@kernel
def fill_contraction(graph: Adjacency, labels: IntArray, n_labels: int, buffer: Adjacency) -> Adjacency:
    """Return ``contract_graph`` for int32 ``labels``, as views of a ``buffer`` from ``create_buffer``. Linear time."""
    indptr = buffer.indptr[: n_labels + 1]
    indptr[0] = 0
    if n_labels * n_labels <= min(len(graph.indices), _MAX_MATRIX_ENTRIES):
        _sum_in_matrix(graph, labels, Adjacency(indptr, buffer.indices, buffer.weights))
    else:
        _sum_in_buckets(graph, labels, Adjacency(indptr, buffer.indices, buffer.weights))
    return Adjacency(indptr, buffer.indices[: indptr[-1]], buffer.weights[: indptr[-1]])


@kernel
def number_by_occurrence(labels: IntArray) -> IntArray:
    """Renumber ``labels`` (n_nodes,) below n_nodes in order of their first nodes, which keeps the nodes' locality."""
    numbers, new_labels, n_labels = np.full(len(labels), -1, np.int32), np.empty(len(labels), np.int32), 0
    for node in range(len(labels)):
        number = numbers[np.uint32(labels[node])]
        new_labels[node] = numbers[np.uint32(labels[node])] = n_labels if number < 0 else number
        n_labels += number < 0
    return new_labels


@inline_kernel
def _sum_in_matrix(graph: Adjacency, labels: IntArray, result: Adjacency) -> None:
    """Fill ``result`` through a matrix of all pairs of labels. O(n_edges + n_labels^2)."""
    (indptr, indices, weights), n_labels, end = graph, len(result.indptr) - 1, np.uint64(0)
    # Edges within a label go to spare columns in turn, so that consecutive additions do not wait for each other.
    matrix = np.zeros((n_labels, n_labels + _N_SPARE_COLUMNS))
    for node in range(len(labels)):
        label = np.uint32(labels[node])
        for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            other = np.uint64(np.uint32(labels[np.uint32(indices[edge])]))
            spare = np.uint64(n_labels) + edge % np.uint64(_N_SPARE_COLUMNS)
            matrix[label, spare if other == label else other] += weights[edge]
    for row in range(n_labels):
        for column in range(n_labels):
            result.indices[end], result.weights[end] = column, matrix[row, column]
            end += np.uint64(matrix[row, column] != 0)
        result.indptr[row + 1] = end


@inline_kernel
def _sum_in_buckets(graph: Adjacency, labels: IntArray, result: Adjacency) -> None:
    """Copy each label's cut edges into a bucket of ``result``, and merge the parallel ones in place. O(n_edges).

    Both passes read sequentially, which is faster than fetching the rows of each label's nodes.
    """
    (indptr, indices, weights), (starts, new_indices, new_weights) = graph, result
    n_labels = len(starts) - 1
    stops, totals, capacity = np.zeros(n_labels, np.int64), np.zeros(n_labels), 0
    for node in range(len(labels)):
        stops[np.uint32(labels[node])] += indptr[node + 1] - indptr[node]
    for index in range(n_labels):
        starts[index + 1], stops[index], capacity = capacity, capacity, capacity + stops[index] + 1
    for node in range(len(labels)):
        upcoming = stops[np.uint32(labels[min(node + _PREFETCH_DISTANCE, len(labels) - 1)])]
        prefetch(new_indices, upcoming)
        prefetch(new_weights, upcoming)
        label = np.uint32(labels[node])
        end = np.uint64(stops[label])
        for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            new_indices[end] = other = np.uint32(labels[np.uint32(indices[edge])])
            new_weights[end] = weights[edge]
            end += np.uint64((other != label) & (weights[edge] != 0))
        stops[label] = end
    end = np.uint64(0)
    for index in range(n_labels):
        for entry in range(np.uint64(starts[index + 1]), np.uint64(stops[index])):
            new_indices[end] = other = np.uint32(new_indices[entry])
            previous = totals[other]
            totals[other] = previous + new_weights[entry]
            end += np.uint64(previous == 0)
        for entry in range(np.uint64(starts[index]), end):
            other = np.uint32(new_indices[entry])
            new_weights[entry], totals[other] = totals[other], 0.0
        starts[index + 1] = end
