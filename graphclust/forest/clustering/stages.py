"""Cluster one network: draws, consensus, level, posterior and confidence."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.forest.clustering import constants
from graphclust.forest.clustering.block_model import propagate_beliefs
from graphclust.forest.clustering.confidence import (
    align_memberships,
    compute_attachment,
    estimate_reliability,
    measure_misfit,
)
from graphclust.forest.clustering.consensus import build_consensus
from graphclust.forest.clustering.dendrogram import absorb_small_clusters, connect_clusters
from graphclust.forest.clustering.draws import Draw, compute_support, draw_partitions
from graphclust.forest.clustering.embedding import embed_draws
from graphclust.forest.clustering.kmeans import restore_small_clusters, run_kmeans
from graphclust.forest.clustering.levels import build_levels
from graphclust.forest.clustering.mixture import fit_best_mixture, supports_mixture
from graphclust.forest.clustering.network import Network
from graphclust.forest.clustering.preparation import PreparedData
from graphclust.forest.clustering.regrouping import regroup_clusters
from graphclust.forest.clustering.selection import LevelSelector
from graphclust.graph.contraction import compact_labels
from graphclust.partition.coclustering import Memberships

_MIN_MODULARITY_RATIO = 0.9  # a larger loss means that the block model has left its starting point
_MIXTURE_MISFIT_NATS = 0.1  # per point: Gaussians fit uniform noise at least this badly
_MAX_CAVITY_MISFIT = 0.25  # belief propagation gains nothing over the mean field where its model is wrong
_MIN_REGROUPED_CLUSTERS = 16  # the embedding resolves fewer
_MAX_CAVITY_CLUSTERS = 2000  # with more, a node seldom has two plausible ones, and the sweeps are slow


class ClusteringConfig(NamedTuple):
    """The parameters of one run."""

    n_clusters: int | None
    min_cluster_size: int = 1
    seed: int = 0
    hierarchy: bool = False
    n_draws: int | None = None  # None means ``constants.N_DRAWS``


class Clustering(NamedTuple):
    """The result for the distinct nodes. Labels may have gaps."""

    labels: IntArray  # (n_nodes,)
    memberships: Memberships
    levels: list[IntArray]  # nested partitions from coarse to fine, or only ``labels``
    details: dict[str, Any]


class _Posterior(NamedTuple):
    model: str
    labels: IntArray
    memberships: Memberships
    misfit: float  # how far the data contradicts the model, from 0 to 1


@dataclass(frozen=True, eq=False)
class NetworkClusterer:
    """The stages for a network without isolated nodes."""

    prepared: PreparedData
    network: Network
    raw_network: Network  # the same edges with ``prepared.raw_weights``
    features: FloatArray | None  # the rows of ``prepared.features`` for these nodes
    config: ClusteringConfig

    @cached_property
    def draws(self) -> list[Draw]:
        return draw_partitions(self.network, self.config.seed, self.config.n_draws or constants.N_DRAWS)

    @cached_property
    def vectors(self) -> FloatArray:
        vectors = embed_draws(self.network, self.draws, self.config.seed)
        if self.features is not None:  # they replace the axes with the least variance
            vectors *= np.float32((1 - constants.FEATURE_SHARE) ** 0.5)
            vectors[:, : self.features.shape[1]] = constants.FEATURE_SHARE**0.5 * self.features
        return vectors

    def run(self) -> Clustering:
        """Return the clustering. Without ``n_clusters``, ``min_cluster_size`` only merges the final clusters."""
        n_clusters, min_cluster_size = self.config.n_clusters, self.config.min_cluster_size
        selector = self._build_selector()
        counts, details = ([n_clusters], {}) if n_clusters else selector.select_counts(self.draws)
        model, labels, memberships, misfit = self._fit_posterior(selector, counts)
        if n_clusters and np.bincount(labels, self.network.sizes).min() < min_cluster_size:
            constrained = self._build_selector(min_cluster_size)
            model, labels, memberships, misfit = self._fit_posterior(constrained, counts, min_cluster_size)
        if n_clusters and misfit < 1 and model != "components" and selector.is_noise(labels, n_clusters):
            misfit = 1.0
        if misfit > constants.NEGLIGIBLE_RATIO:
            arguments = self.network, self.draws, self.vectors, compact_labels(labels)
            reliability = estimate_reliability(*arguments, is_spatial=self.prepared.is_spatial)
            memberships.probability[:] *= 1 - misfit * (1 - reliability[:, None])
        if n_clusters is None:
            labels = absorb_small_clusters(self.raw_network, unmerged := labels, min_cluster_size)
            align_memberships(memberships, labels, labels != unmerged)
        memberships.probability[:] *= compute_attachment(self.raw_network)[:, None]
        levels = [labels]
        if self.config.hierarchy:
            levels = build_levels(self.raw_network, self.vectors, compact_labels(labels), min_cluster_size)
        return Clustering(labels, memberships, levels, details | {"n_draws": len(self.draws), "route": model})

    def _build_selector(self, min_cluster_size: int = 0) -> LevelSelector:
        arguments = self.raw_network, self.draws, self.vectors, self.config.n_clusters
        return LevelSelector(
            self.prepared, self.network, build_consensus(*arguments, min_cluster_size), self.config.seed
        )

    def _fit_posterior(self, selector: LevelSelector, counts: list[int], min_cluster_size: int = 1) -> _Posterior:
        """Refine the best candidate with ``counts[0]`` clusters by k-means and then by a generative model."""
        network, consensus, n_clusters = self.network, selector.consensus, counts[0]
        if n_clusters in (consensus.n_components, network.n_nodes):
            labels = np.arange(n_clusters) if n_clusters == network.n_nodes else consensus.cut(0)
            return _Posterior("components", labels, Memberships.from_labels(labels), 0.0)
        best, *others = selector.rank_candidates(n_clusters)
        start = cut = consensus.cut(best)
        refined = run_kmeans(network, self.vectors, cut)
        if self.features is not None or network.compute_modularity(refined) >= network.compute_modularity(cut):
            start = refined
        if network.n_nodes == self.prepared.graph.n_nodes and supports_mixture(self.prepared):
            others += [selector.rank_candidates(count)[0] for count in counts[1:]]
            max_misfit = constants.MAX_MISFIT * (1 - compute_support(self.draws, start, network.sizes).mean())
            if fit := fit_best_mixture(self.prepared, [start, *map(consensus.cut, others)], float(max_misfit)):
                labels, misfit = fit[0].cluster[:, 0].copy(), min(fit[1] / _MIXTURE_MISFIT_NATS, 1.0)
                if np.bincount(labels, network.sizes).min() >= min_cluster_size:
                    return _Posterior("gaussians", labels, fit[0], misfit)
        is_separated = bool((consensus.levels.min_gap[selector.rank_candidates(n_clusters)] > 0).any())
        model, labels, memberships, misfit = self._fit_block_model(start, min_cluster_size, is_separated=is_separated)
        labels = connect_clusters(network, labels)
        if self.config.n_clusters and np.bincount(labels, network.sizes).min() < min_cluster_size:
            labels, memberships = cut, propagate_beliefs(network, cut, use_cavity=False)
        align_memberships(memberships, labels, labels != memberships.cluster[:, 0])
        return _Posterior(model, labels, memberships, misfit)

    def _fit_block_model(self, start: IntArray, min_cluster_size: int, *, is_separated: bool) -> _Posterior:
        """Run the mean-field approximation, and belief propagation if the model fits. Keep labels that are no worse.

        Belief propagation removes a node's own echo, which leaves no evidence in a tree or a pair and may merge them.
        """
        network, mean_field = self.network, propagate_beliefs(self.network, start, use_cavity=False)
        if self.features is not None:  # the block model sees only the graph
            return _Posterior("embedding", start, mean_field, measure_misfit(network, start))
        misfit = measure_misfit(network, mean_field.cluster[:, 0])
        use_cavity = misfit < _MAX_CAVITY_MISFIT and not is_separated and start.max() < _MAX_CAVITY_CLUSTERS
        if use_cavity and start.max() >= _MIN_REGROUPED_CLUSTERS:
            keep_count = self.config.n_clusters is not None
            start = regroup_clusters(network, self.vectors, start, self.config.seed, keep_count=keep_count)
        min_modularity = network.compute_modularity(start) * (1 if is_separated else _MIN_MODULARITY_RATIO)
        for has_cavity in (True, False) if use_cavity else (False,):
            memberships = propagate_beliefs(network, start, use_cavity=has_cavity) if use_cavity else mean_field
            labels = memberships.cluster[:, 0].copy()
            if self.config.n_clusters:
                labels = restore_small_clusters(start, labels, network.sizes, min_cluster_size)
            if network.compute_modularity(labels) >= min_modularity:
                return _Posterior("communities", labels, memberships, misfit)
        return _Posterior("communities", start, memberships, misfit)
