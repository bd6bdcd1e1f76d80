"""Exact probabilities under fixed weights, from the subtraction-free factorization of L + Q.

With P the transition probabilities of the elimination and D its degrees, (L + Q)^-1 = N D^-1 N', where N = (I - P)^-1
holds hitting probabilities. The number of trees K is a sum of independent Bernoulli variables, one per eigenvalue of
S'S with S = Q^1/2 N D^-1/2. The entries of S are bounded, so the absolute accuracy is independent of the range of the
weights.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.linalg import solve_triangular

from graphclust.core.typing import FloatArray
from graphclust.forest.sampling.distribution import ForestDistribution
from graphclust.forest.sampling.elimination import EliminationFactor, factorize_laplacian
from graphclust.runtime.parallel import run_tasks, split_range

_CELLS_PER_TASK = 1 << 18
_MAX_LOG_RATIO = 18.0  # of sqrt(w / d): beyond it, a term of an effective resistance is only rounding error
_MAX_EXPONENT = 300.0  # a clipped exponent multiplies only exact zeros


@dataclass(frozen=True, eq=False)
class LaplacianInverse:
    """The forest distribution without a prior on K. Each property is computed on first use, in O(n_nodes^3)."""

    distribution: ForestDistribution

    @cached_property
    def factor(self) -> EliminationFactor:
        return factorize_laplacian(self.distribution.to_grounded_graph())

    @property
    def log_total(self) -> float:
        """The log of det(L + Q), the weight of all rooted forests."""
        return float(self.factor.log_degree.sum())

    @cached_property
    def _hitting_probabilities(self) -> FloatArray:
        """N (n_nodes, n_nodes), with rows by node and columns in elimination order."""
        order, _, reduced, log_degree = self.factor
        transitions = -np.exp(reduced[:-1, :-1] - log_degree[:, None])
        return solve_triangular(transitions, np.eye(len(transitions)), unit_diagonal=True)[np.argsort(order[:-1])]

    def _scale_hitting_probabilities(self, power: float) -> FloatArray:
        """Return N with each entry multiplied by (q_i / d_v) ** power. That ratio is at most n_nodes where N > 0."""
        ratio = np.minimum(self.distribution.log_roots[:, None] - self.factor.log_degree, _MAX_EXPONENT)
        return self._hitting_probabilities * np.exp(power * ratio)

    @cached_property
    def _eigen(self) -> tuple[FloatArray, FloatArray]:
        scaled = self._scale_hitting_probabilities(0.5)
        values, vectors = np.linalg.eigh(scaled.T @ scaled)
        (min_trees, max_trees), n_nodes = self.distribution.tree_range, len(values)
        values[: n_nodes - max_trees], values[n_nodes - min_trees :] = 0, 1
        return values.clip(0, 1), vectors

    @property
    def eigenvalues(self) -> FloatArray:
        """The success probabilities (n_nodes,) of the Bernoulli variables."""
        return self._eigen[0]

    @property
    def rounding_error(self) -> float:
        """An estimate of the maximum error of an eigenvalue, which grows with the magnitude of the log weights."""
        return float(1e-15 * (len(self.eigenvalues) ** 0.5 + np.abs(self.factor.log_degree).max()))

    def compute_log_count_probabilities(self, error: float = 0.0) -> FloatArray:
        """Return the log probability (n_nodes + 1,) of each K, or an upper bound given eigenvalue ``error``."""
        logs = np.full(len(self.eigenvalues) + 1, -np.inf)
        logs[0] = 0
        with np.errstate(divide="ignore"):
            for log_success, log_failure in zip(
                np.log(self.eigenvalues + error), np.log(1 - self.eigenvalues + error), strict=True
            ):
                logs[1:] = np.logaddexp(logs[1:] + log_failure, logs[:-1] + log_success)
                logs[0] += log_failure
        return logs

    def compute_root_distribution(self, node: int) -> FloatArray:
        """Return each node's probability (n_nodes,) of being the root of the tree of ``node``."""
        return self._scale_hitting_probabilities(1.0) @ self._hitting_probabilities[node]

    def compute_root_probabilities(self, count_weights: FloatArray | None) -> FloatArray:
        """Return E[is_root * count_weights[K]] (n_nodes,), or the root probabilities for None."""
        scaled = self._scale_hitting_probabilities(0.5)
        if count_weights is None:
            return (scaled**2).sum(axis=1)
        return (scaled @ self._eigen[1]) ** 2 @ self._average_leave_one_out(count_weights[1:])

    def compute_edge_probabilities(self, count_weights: FloatArray | None) -> FloatArray:
        """The same (n_edges,) for edges. O(n_edges * n_nodes), times n_nodes with ``count_weights``."""
        graph, hitting, log_degree = self.distribution.graph, self._hitting_probabilities, self.factor.log_degree
        mixing = (
            None if count_weights is None else self._eigen[1] * np.sqrt(self._average_leave_one_out(count_weights[:-1]))
        )

        def compute_chunk(bounds: tuple[int, int]) -> FloatArray:
            edges = slice(*bounds)
            ratio = (self.distribution.log_weight[edges, None] - log_degree) / 2
            terms = (hitting[graph.source[edges]] - hitting[graph.target[edges]]) * (ratio < _MAX_LOG_RATIO)
            terms *= np.exp(ratio.clip(-_MAX_EXPONENT, _MAX_LOG_RATIO))
            terms = terms if mixing is None else terms @ mixing
            return np.einsum("ij,ij->i", terms, terms)

        tasks = split_range(graph.n_edges, 1 + _CELLS_PER_TASK // len(hitting))
        return np.concatenate([np.empty(0), *run_tasks(compute_chunk, tasks, "Computing edge probabilities")])

    def _average_leave_one_out(self, values: FloatArray) -> FloatArray:
        """Return, for each Bernoulli variable, the mean of ``values`` at the sum of the others. O(n_nodes^2)."""
        eigenvalues, n_nodes = self.eigenvalues, len(values)
        # Row i: the mean over the variables after i, by the sum of those before.
        suffix_means = np.tile(values, (n_nodes, 1))
        for i in range(n_nodes - 1, 0, -1):
            suffix_means[i - 1, :-1] = (1 - eigenvalues[i]) * suffix_means[i, :-1] + eigenvalues[i] * suffix_means[
                i, 1:
            ]
        prefix_distribution, means = np.eye(1, n_nodes)[0], np.empty(n_nodes)
        for i in range(n_nodes):
            means[i] = prefix_distribution @ suffix_means[i]
            prefix_distribution = np.convolve(prefix_distribution, [1 - eigenvalues[i], eigenvalues[i]])[:n_nodes]
        return means
