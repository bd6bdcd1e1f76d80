"""Monte Carlo tests of the hypothesis that the input has no clusters."""

from functools import singledispatch

import numpy as np
from scipy import sparse
lazy from scipy.sparse.linalg import eigsh
lazy from scipy.spatial import KDTree

from graphclust.core.typing import FloatArray, IntArray
from graphclust.forest.clustering import constants
from graphclust.forest.clustering.network import Network
from graphclust.graph.points import Points, reduce_dimensions
from graphclust.graph.subset import select_points
from graphclust.neighbors.distances import build_metric_space
from graphclust.runtime.parallel import run_tasks

MAX_EIGENVALUES = 48  # the cost grows with their number

_N_SAMPLES = 12  # of a null model: enough for its mean and standard deviation
_N_POINTS = (200, 1000)  # that are tested: a few reject most real data, at a twentieth of the cost
_N_COMPONENTS = (1, 2, 4, 16)  # few principal components show few clusters best, and many show many
_N_SWAP_ROUNDS = 6


def reject_gaussian(points: Points, seed: int) -> bool:
    """Test whether the points lie closer to their neighbors than a Gaussian with the same covariance does.

    A Gaussian has the highest entropy for its covariance, so any clustering shortens neighbor distances. Its principal
    component scores are a uniformly random orthonormal frame, which makes the test exact in any dimension.
    """
    rng = np.random.default_rng([seed, 1])
    if points.n_nodes < 3:
        return False
    for n_points in sorted({min(count, points.n_nodes) for count in _N_POINTS}):
        scores = _compute_principal_scores(select_points(points, np.sort(rng.permutation(points.n_nodes)[:n_points])))
        for n_components in sorted({min(count, scores.shape[1]) for count in _N_COMPONENTS}):
            observed = scores[:, :n_components]
            noise = rng.normal(size=(_N_SAMPLES, *observed.shape))
            samples = np.linalg.qr(noise - noise.mean(axis=1, keepdims=True))[0] * np.linalg.norm(observed, axis=0)
            if _measure_density(observed) > compute_threshold([_measure_density(sample) for sample in samples]):
                return True
    return False


@singledispatch
def count_significant_eigenvalues(network: Network, seed: int) -> int:
    """Count the eigenvalues above the second one of random graphs with the same degrees and weights.

    The matrix is the regularized normalized adjacency (Qin and Rohe, 2013), which has one such eigenvalue for each
    detectable community. The count is at most ``MAX_EIGENVALUES``.
    """
    indptr, indices, weights = network.adjacency
    sources = np.repeat(np.arange(network.n_nodes, dtype=np.int32), np.diff(indptr))
    edges, weights = np.column_stack([sources, indices])[sources < indices], weights[sources < indices]

    def sample_eigenvalue(sample: int) -> float:
        rng, rewired = np.random.default_rng([seed, 2, sample]), edges
        for _ in range(_N_SWAP_ROUNDS):
            rewired = _swap_edges(rewired, rng)
        return float(_compute_eigenvalues(rewired, weights, 2)[0])

    threshold = compute_threshold(run_tasks(sample_eigenvalue, range(_N_SAMPLES)))
    for n_eigenvalues in (2, 8, MAX_EIGENVALUES):
        count = np.count_nonzero(_compute_eigenvalues(edges, weights, n_eigenvalues) > threshold)
        if count < n_eigenvalues:
            break
    return int(count)


def _compute_eigenvalues(edges: IntArray, weights: FloatArray, count: int) -> FloatArray:
    """Return the ``count`` highest eigenvalues of the regularized normalized adjacency matrix, in ascending order."""
    volumes = np.bincount(edges.ravel(), np.repeat(weights, 2))
    weights = weights / np.sqrt(volumes + volumes.mean())[edges].prod(axis=1)
    matrix = sparse.csr_array((np.tile(weights, 2), np.vstack([edges, edges[:, ::-1]]).T), shape=(len(volumes),) * 2)
    if len(volumes) <= 4 * MAX_EIGENVALUES:
        return np.linalg.eigvalsh(matrix.toarray())[-count:]
    return np.sort(eigsh(matrix, count, which="LA", tol=1e-3, return_eigenvectors=False, rng=0))


def compute_threshold(samples: list[float]) -> float:
    return float(np.mean(samples) + constants.SIGNIFICANCE * np.std(samples, ddof=1) + 1e-9)


def _compute_principal_scores(points: Points) -> FloatArray:
    """Return the leading principal component scores, by classical scaling if the distances are precomputed."""
    values = build_metric_space(reduce_dimensions(points, max(_N_COMPONENTS))).coordinates
    values = values - values.mean(axis=0) if points.metric != "precomputed" else values
    values = values / np.abs(values).max()
    is_tall = values.shape[1] < len(values)
    if points.metric == "precomputed":
        gram = np.square(values) - np.square(values).mean(axis=0)
        gram = (gram.mean(axis=1, keepdims=True) - gram) / 2
    else:
        gram = values.T @ values if is_tall else values @ values.T
    variances, axes = np.linalg.eigh(gram)
    leading = np.flatnonzero(variances > 1e-12 * variances[-1])[::-1][: max(_N_COMPONENTS)]
    return values @ axes[:, leading] if is_tall else axes[:, leading] * np.sqrt(variances[leading])


def _measure_density(points: FloatArray) -> float:
    """Return minus the mean log distance from each point to its sqrt(n_points) nearest neighbors."""
    distances = KDTree(points).query(points, 1 + int(len(points) ** 0.5))[0][:, 1:]
    return float(-np.log(distances + 1e-12).mean())


def _swap_edges(edges: IntArray, rng: np.random.Generator) -> IntArray:
    """Pair the ``edges`` (n_edges, 2) at random, and exchange one end within each pair if the graph stays simple."""
    edges, n_pairs = rng.permuted(rng.permutation(edges), axis=1), len(edges) // 2
    swapped = edges[: 2 * n_pairs].reshape(2, n_pairs, 2).copy()
    swapped[:, :, 1] = swapped[::-1, :, 1]
    candidates = np.vstack([swapped.reshape(-1, 2), edges])
    keys = np.minimum(*candidates.T).astype(np.int64) << 32 | np.maximum(*candidates.T)
    _, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
    is_simple = (counts[inverse] == 1) & (candidates[:, 0] != candidates[:, 1])
    accepted = np.flatnonzero(np.tile(is_simple[: 2 * n_pairs].reshape(2, n_pairs).all(axis=0), 2))
    edges[accepted] = candidates[accepted]
    return edges
