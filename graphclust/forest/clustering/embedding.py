"""The consensus of the draws as unit vectors: nodes are close if the draws tend to put them in one cluster.

All vectors are the rows of C-contiguous float32 matrices with ``WIDTH`` columns.
"""

from functools import partial, singledispatch

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.forest.clustering import constants
from graphclust.forest.clustering.draws import Draw
from graphclust.forest.clustering.network import Network
from graphclust.runtime.intrinsics import prefetch
from graphclust.runtime.jit import kernel, vector_kernel
from graphclust.runtime.parallel import run_tasks, split_into_slices, split_range
from graphclust.runtime.row_vectors import (
    WIDTH,
    add_scaled,
    compute_squared_distance,
    create_rows,
    load_row,
    scale_vector,
    store_row,
)

LAZINESS = 0.25  # probability that a walk stays at a node, so that it does not oscillate on a bipartite graph

_N_POWER_ITERATIONS, _STEPS_PER_ROUND = 2, 2
_N_SAMPLE_ROWS = 1 << 11  # that are drawn for the start, and that estimate a covariance
_ENTRIES_PER_TASK, _ROWS_PER_TASK = 1 << 16, 1 << 12
_NO_MEAN = np.empty((0, WIDTH), np.float32)
_PREFETCH_DISTANCE = 12


def embed_draws(network: Network, draws: list[Draw], seed: int) -> FloatArray:
    """Return unit vectors (n_nodes, WIDTH), whose axes are roughly in ascending order of variance.

    With H the node-by-cluster indicator of all partitions, subspace iteration gives the leading components of the
    centered co-clustering matrix H H^T, which is never formed. Each round then replaces a node's vector by the mean
    over a short walk, and restores its length. What depends on the seed fades, and the graph decides.
    """
    offsets = np.cumsum([0] + [len(draw.parents) for draw in draws[:-1]], dtype=np.int32)
    finest = np.column_stack([draw.labels for draw in draws]) + offsets
    parents = np.concat(
        [draw.parents + offset * (draw.parents >= 0) for draw, offset in zip(draws, offsets, strict=True)]
    )
    rng, rows = np.random.default_rng(seed), create_rows(max(len(parents), network.n_nodes))
    random_rows, spare, rows = (
        rng.standard_normal((_N_SAMPLE_ROWS, WIDTH), np.float32),
        rows[: network.n_nodes],
        rows[: len(parents)],
    )
    random_rows.take(rng.integers(_N_SAMPLE_ROWS, size=len(rows)), axis=0, out=rows, mode="clip")
    vectors = _sum_ancestors(finest, parents, rows, create_rows(network.n_nodes))
    for _ in range(_N_POWER_ITERATIONS):
        _sum_descendants(parents, _sum_rows(finest, network.sizes, center_columns(vectors), rows))
        _sum_ancestors(finest, parents, _transform_rows(rows, _fit_whitening(rows, 1.0)), vectors)
    for _ in range(constants.N_SMOOTHING_ROUNDS):
        sample = vectors[:: 1 + len(vectors) // _N_SAMPLE_ROWS].copy()
        mean = np.full((1, len(vectors)), 1 / len(vectors), np.float32) @ vectors
        _transform_rows(vectors, _fit_whitening(normalize_rows(sample), constants.WHITENING), mean)
        for _ in range(_STEPS_PER_ROUND):
            vectors, spare = take_walk_step(network, vectors, spare), vectors
    return normalize_rows(vectors)


def _fit_whitening(sample: FloatArray, strength: float) -> FloatArray:
    """Return the rotation to the principal axes of ``sample``, each divided by its norm to the power ``strength``."""
    variances, axes = np.linalg.eigh((sample.T @ sample).astype(float))
    highest = max(variances[-1], 1e-30)
    ratios = variances / highest
    scales = np.where(ratios > 1e-6, ratios.clip(min=1e-6) ** (-strength / 2), 0) / highest ** (strength / 2)
    return np.ascontiguousarray(axes * scales, np.float32)


def _transform_rows(vectors: FloatArray, matrix: FloatArray, mean: FloatArray = _NO_MEAN) -> FloatArray:
    """Multiply by ``matrix`` in place. With ``mean`` (1, WIDTH), first subtract it and scale the rows to length 1."""
    chunks = split_into_slices(len(vectors), _ROWS_PER_TASK)
    run_tasks(lambda chunk: _multiply_rows(vectors[chunk], matrix, mean), chunks)
    return vectors


@kernel
def _multiply_rows(vectors: FloatArray, matrix: FloatArray, mean: FloatArray) -> None:
    for row in range(len(vectors)):
        if len(mean):
            vector, center = load_row(vectors, row), load_row(mean, 0)
            scale = 1 / np.sqrt(compute_squared_distance(vector, center) + np.float32(1e-30))
            store_row(vectors, row, scale_vector(scale, add_scaled(vector, -1.0, center)))
    for row in range(len(vectors)):
        even, odd = (
            scale_vector(vectors[row, 0], load_row(matrix, 0)),
            scale_vector(vectors[row, 1], load_row(matrix, 1)),
        )
        for axis in range(2, WIDTH, 2):  # two sums, so that each addition does not wait for the last
            even = add_scaled(even, vectors[row, axis], load_row(matrix, axis))
            odd = add_scaled(odd, vectors[row, axis + 1], load_row(matrix, axis + 1))
        store_row(vectors, row, add_scaled(even, 1.0, odd))


def center_columns(vectors: FloatArray) -> FloatArray:
    """Subtract each column's mean, in place."""
    vectors -= np.full(len(vectors), 1 / len(vectors), vectors.dtype) @ vectors
    return vectors


@vector_kernel
def normalize_rows(vectors: FloatArray) -> FloatArray:
    """Center the columns of a float32 matrix of any width, and scale its rows to unit length, in place."""
    sums, means = np.zeros(vectors.shape[1]), np.empty(vectors.shape[1], np.float32)
    for row in vectors:
        for axis in range(len(row)):
            sums[axis] += row[axis]
    for axis in range(len(means)):
        means[axis] = sums[axis] / len(vectors)
    for row in vectors:
        squares = np.float32(1e-30)
        for axis in range(len(row)):
            row[axis] -= means[axis]
            squares += row[axis] * row[axis]
        scale = np.float32(1) / np.sqrt(squares)
        for axis in range(len(row)):
            row[axis] *= scale
    return vectors


@singledispatch
def take_walk_step(network: Network, vectors: FloatArray, result: FloatArray) -> FloatArray:
    """Fill and return ``result`` with each node's expected vector after one step of a lazy random walk."""
    node_ranges = split_range(network.n_nodes, 1 + _ENTRIES_PER_TASK * network.n_nodes // (2 * network.n_edges + 1))
    run_tasks(partial(fill_walk_step, *network.adjacency, network.volumes, vectors, vectors, result), node_ranges)
    return result


def average_over_roots(network: Network, vectors: FloatArray, stop_probability: float, n_steps: int) -> FloatArray:
    """Return the expected vector of each node's root in a random forest.

    The root is where a random walk with a constant stopping probability ends, here cut off after a fixed length.
    """
    stopped, walked, spare = np.float32(stop_probability) * vectors, vectors.copy(), create_rows(len(vectors))
    for _ in range(n_steps):
        walked, spare = take_walk_step(network, walked, spare), walked
        walked *= np.float32(1 - stop_probability)
        walked += stopped
    return walked


def compute_centroids(vectors: FloatArray, labels: IntArray, sizes: FloatArray) -> FloatArray:
    """Return the mean (n_labels, WIDTH) of each label's vectors, weighted by ``sizes``."""
    totals = np.bincount(labels, sizes)
    sums = _sum_rows(labels.astype(np.int32, copy=False).reshape(-1, 1), sizes, vectors, create_rows(len(totals)))
    return np.divide(sums, totals.clip(min=1e-30).astype(np.float32)[:, None], out=sums)


@kernel
def measure_centroid_distances(vectors: FloatArray, labels: IntArray, centroids: FloatArray) -> FloatArray:
    """Return the squared distance (n_nodes,) from each vector to the centroid of its label."""
    distances = np.empty(len(labels))
    for node in range(len(labels)):
        distances[node] = compute_squared_distance(load_row(vectors, node), load_row(centroids, labels[node]))
    return distances


@kernel
def _sum_rows(labels: IntArray, weights: FloatArray, vectors: FloatArray, sums: FloatArray) -> FloatArray:
    """Fill ``sums`` (n_labels, WIDTH) with the weighted sum of the vectors under each of ``labels`` (n_nodes, n)."""
    sums.fill(0)
    for node in range(len(labels)):
        for column in range(labels.shape[1]):
            label = labels[node, column]
            store_row(sums, label, add_scaled(load_row(sums, label), weights[node], load_row(vectors, node)))
    return sums


@kernel
def _sum_descendants(parents: IntArray, rows: FloatArray) -> FloatArray:
    """Replace each of ``rows`` by the sum over its subtree. A parent follows its children."""
    for child in range(len(parents)):
        if parents[child] >= 0:
            store_row(rows, parents[child], add_scaled(load_row(rows, parents[child]), 1.0, load_row(rows, child)))
    return rows


@kernel
def _sum_ancestors(finest: IntArray, parents: IntArray, rows: FloatArray, sums: FloatArray) -> FloatArray:
    """Fill ``sums`` (n_nodes, WIDTH) with the sum of ``rows`` over each node's clusters. Overwrites ``rows``."""
    for child in range(len(parents) - 1, -1, -1):
        if parents[child] >= 0:
            store_row(rows, child, add_scaled(load_row(rows, child), 1.0, load_row(rows, parents[child])))
    for node in range(len(finest)):
        total = load_row(rows, finest[node, 0])
        for column in range(1, finest.shape[1]):
            total = add_scaled(total, 1.0, load_row(rows, finest[node, column]))
        store_row(sums, node, total)
    return sums


@kernel
def fill_walk_step(
    indptr: IntArray,
    indices: IntArray,
    weights: FloatArray,
    volumes: FloatArray,
    row_walked: FloatArray,
    walked: FloatArray,
    result: FloatArray,
    node_range: tuple[int, int],
) -> None:
    """Fill a range of ``result`` with the mean of ``walked`` after one lazy step. O(its edges).

    ``row_walked`` holds the vectors of the rows' own nodes. It is ``walked``, unless the rows are a shard.
    """
    for node in range(*node_range):
        total, remainder, rate = scale_vector(0.0, load_row(row_walked, node)), 1.0, (1 - LAZINESS) / volumes[node]
        for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            upcoming = np.int64(indices[min(edge + np.uint64(_PREFETCH_DISTANCE), np.uint64(len(indices) - 1))]) * WIDTH
            prefetch(walked, upcoming)
            prefetch(walked, upcoming + WIDTH // 2)
            total = add_scaled(total, rate * weights[edge], load_row(walked, indices[edge]))
            remainder -= rate * weights[edge]
        store_row(result, node, add_scaled(total, remainder, load_row(row_walked, node)))
