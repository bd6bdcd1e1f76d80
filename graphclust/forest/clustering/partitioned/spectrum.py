"""The eigenvalue test of a partitioned network, whose edges cannot be rewired at a bearable cost."""

import warnings

import numpy as np
from scipy import sparse
lazy from scipy.sparse.linalg import lobpcg

from graphclust.core.typing import FloatArray
from graphclust.forest.clustering.null_models import MAX_EIGENVALUES, compute_threshold
from graphclust.forest.clustering.partitioned.network import PartitionedNetwork, compute_node_values
from graphclust.forest.clustering.partitioned.rows import Rows
from graphclust.graph.edge_shards import hash_pairs
from graphclust.runtime.shards import Shards

_BLOCK_SIZE = 12  # more communities than this compress the graph before their eigenvalues stand out
_N_ITERATIONS = 25  # passes over the edges: they resolve an eigenvalue that is 2% above the others


def count_outlying_eigenvalues(network: PartitionedNetwork, seed: int) -> int:
    """Return ``count_significant_eigenvalues``, with random signs on the edges in place of rewiring.

    The signs remove the communities and keep the spectrum of the noise, whose highest eigenvalues are the samples.
    """
    signed = network.shards.map(_randomize_signs).persist()
    threshold = compute_threshold(_compute_eigenvalues(signed, network.volumes, seed)[-_BLOCK_SIZE // 2 :].tolist())
    count = int(np.count_nonzero(_compute_eigenvalues(network.shards, network.volumes, seed) > threshold))
    return MAX_EIGENVALUES if count == _BLOCK_SIZE else count


def _compute_eigenvalues(shards: Shards[Rows], volumes: FloatArray, seed: int) -> FloatArray:
    """Return lower bounds on the highest eigenvalues of the regularized normalized adjacency, in ascending order."""
    scales = ((volumes + volumes.mean()) ** -0.5)[:, None]

    def multiply(vectors: FloatArray) -> FloatArray:
        return scales * compute_node_values(shards, _multiply_rows, vectors=(scales * vectors).astype(np.float32))

    start = np.random.default_rng([seed, 2]).normal(size=(len(volumes), min(_BLOCK_SIZE, len(volumes))))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # it stops before convergence
        return np.sort(lobpcg(multiply, start, tol=1e-4, maxiter=_N_ITERATIONS)[0])


def _multiply_rows(rows: Rows, vectors: FloatArray) -> FloatArray:
    return sparse.csr_array((rows.weights, rows.indices, rows.indptr), (len(rows.nodes), len(vectors))) @ vectors


def _randomize_signs(rows: Rows) -> Rows:
    source, target, weight = rows.list_edges()
    is_negative = hash_pairs(np.minimum(source, target), np.maximum(source, target), 2)
    return rows._replace(weights=np.where(is_negative, -weight, weight))
