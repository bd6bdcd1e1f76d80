"""Select the number of clusters: the level with the best criterion, unless a null model explains the data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.forest.clustering import constants
from graphclust.forest.clustering.consensus import Consensus
from graphclust.forest.clustering.criterion import score_levels
from graphclust.forest.clustering.draws import Draw, compute_excess_support, compute_support
from graphclust.forest.clustering.network import Network
from graphclust.forest.clustering.null_models import MAX_EIGENVALUES, count_significant_eigenvalues, reject_gaussian
from graphclust.forest.clustering.preparation import PreparedData
from graphclust.graph.contraction import compact_labels
from graphclust.graph.similarity import N_NEIGHBORS

_N_REPORTED_LEVELS = 64  # rows of k_scores, spaced geometrically
_N_COARSER_LEVELS = 3  # with the next best criterion, which a mixture's BIC may prefer


@dataclass(frozen=True, eq=False)
class LevelSelector:
    """Compares the candidates of a consensus with each other and with the null models."""

    prepared: PreparedData
    network: Network
    consensus: Consensus
    seed: int

    @cached_property
    def scores(self) -> FloatArray:
        levels, geometry = self.consensus.levels, self.prepared.geometry
        if not self.prepared.points:  # edge lengths need not come from a space, in which some modularity would be high
            geometry *= float(np.clip(2 * levels.modularity.max() - 0.7, 0, 1))
        return score_levels(levels, self.network.n_nodes, self.network.n_edges, geometry)

    def rank_candidates(self, n_clusters: int) -> IntArray:
        """Return the indices of the candidates with ``n_clusters`` clusters, the best first.

        At a fixed count, conductance weighs more than in the criterion. Features are compared by their variance alone.
        """
        levels = self.consensus.levels
        candidates = np.flatnonzero(levels.n_clusters == n_clusters)
        costs: FloatArray = levels.log_conductance[candidates] / 2 - self.scores[candidates]
        if self.prepared.features is not None:
            costs = levels.residual_variance[candidates]
        return candidates[np.argsort(costs, kind="stable")]

    def select_counts(self, draws: list[Draw]) -> tuple[list[int], dict[str, Any]]:
        """Return the best number of clusters followed by some lower ones, and the details that explain it."""
        network, counts, n_components = self.network, self.consensus.levels.n_clusters, self.consensus.n_components
        scores = np.full(counts.max() + 1, -np.inf)
        np.maximum.at(scores, counts, self.scores)
        first = min(max(n_components, 2), len(scores) - 1)  # only a null model can select one cluster
        best = first + int(scores[first:].argmax())
        if not self._is_decisive(best):
            if self.prepared.is_spatial and network.n_nodes <= N_NEIGHBORS and network.sizes.min() > 1:
                return [network.n_nodes], {"k_reason": "the data has only a few distinct values, each repeated"}
            labels = self.consensus.cut(self.rank_candidates(best)[0])
            count = self._count_significant_clusters(labels)
            if count is not None and count > n_components:
                reason = "the communities are weak, and only their eigenvalues exceed those of random graphs"
                return [min(count, len(scores) - 1)], {"k_reason": reason}
            if count is not None and (self.prepared.points or not self._is_reproduced(labels, draws)):
                null_model = "one Gaussian" if self.prepared.points else "a random graph with the same degrees"
                return [n_components], {"k_reason": f"the data is no more clustered than {null_model}"}
        reported = np.union1d(np.geomspace(first, len(scores) - 1, _N_REPORTED_LEVELS).round().astype(int), best)
        coarser = first + np.argsort(-scores[first:best], kind="stable")[:_N_COARSER_LEVELS]
        return [best, *coarser.tolist()], {
            "k_scores": np.column_stack([reported, scores[reported]]),
            "k_reason": "this level best combines high modularity, agreement of the draws, clear gaps and even sizes",
        }

    def is_noise(self, labels: IntArray, n_clusters: int) -> bool:
        """Return whether a given ``n_clusters``, which led to ``labels``, cuts data that a null model explains."""
        count = None if self._is_decisive(n_clusters) else self._count_significant_clusters(labels)
        return count is not None and count <= self.consensus.n_components

    def _is_decisive(self, n_clusters: int) -> bool:
        """Return whether a level has a gap that is too wide, for its number of clusters, to come from a null model."""
        return bool(self.consensus.levels.decisiveness[self.rank_candidates(n_clusters)].any())

    def _is_reproduced(self, labels: IntArray, draws: list[Draw]) -> bool:
        support = compute_excess_support(compute_support(draws, labels, self.network.sizes), labels, self.network.sizes)
        return support > constants.DECISIVE_SUPPORT and self.network.compute_modularity(labels) > 0

    def _count_significant_clusters(self, labels: IntArray) -> int | None:
        """Return the number of clusters that a null model leaves, or None if it is rejected without giving a number."""
        if self.prepared.points:
            return None if reject_gaussian(self.prepared.points, self.seed) else 1
        n_edges = self.network.count_effective_edges()
        for partition in (compact_labels(labels), *self.consensus.list_refined_partitions()):
            if self.network.contract(partition).compute_compression(n_edges) > 0:
                return None
        count = count_significant_eigenvalues(self.network, self.seed)
        return None if count == MAX_EIGENVALUES else count
