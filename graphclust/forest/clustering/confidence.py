"""Doubt about the clusters themselves, which lowers a model's posterior as far as the data contradicts the model."""

import numpy as np
from scipy.special import expit

from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.forest.clustering import constants
from graphclust.forest.clustering.draws import Draw, compute_excess_support, compute_support
from graphclust.forest.clustering.embedding import LAZINESS, compute_centroids, measure_centroid_distances
from graphclust.forest.clustering.network import Network
from graphclust.partition.coclustering import Memberships
from graphclust.runtime.parallel import run_tasks


def measure_misfit(network: Network, labels: IntArray) -> float:
    """Return how clearly the network contradicts a planted partition into ``labels``, from 0 to 1.

    That model spreads the cut edges independently over the nodes. On real graphs and on lattices they gather along
    boundaries, so that the shares of cut edges of adjacent nodes are correlated.
    """
    internal, degrees = network.remove_cut_edges(labels), network.degrees
    residuals = internal.degrees / degrees
    residuals -= _average_by_label(labels, residuals)
    correlation = (
        residuals @ internal.sum_neighbors(residuals, weighted=False) / (degrees @ (np.square(residuals) + 1e-12))
    )
    excess = correlation - 0.5 / np.sqrt(network.n_edges)  # over its sampling error
    return float(np.clip(excess / constants.MAX_CORRELATION, 0, 1) ** 4)


def estimate_reliability(
    network: Network, draws: list[Draw], vectors: FloatArray, labels: IntArray, *, is_spatial: bool
) -> FloatArray:
    """Return the probability (n_nodes,) that a node's cluster is its class, by a logistic model.

    ``labels`` are consecutive. ``constants.RELIABILITY_WEIGHTS`` describes the terms.
    """
    internal, move_rates = network.remove_cut_edges(labels), (1 - LAZINESS) / network.volumes
    stay_rates = LAZINESS + move_rates * network.compute_internal_weights()

    def walk_inside(values: FloatArray) -> FloatArray:
        for _ in range(constants.WALK_LENGTH):
            values = stay_rates * values + move_rates * internal.sum_neighbors(values)
        return values

    support, cluster_sizes = compute_support(draws, labels, network.sizes), np.bincount(labels, network.sizes)
    stability, retention = run_tasks(walk_inside, [support, np.ones(network.n_nodes)])
    distances = measure_centroid_distances(vectors, labels, compute_centroids(vectors, labels, network.sizes)) + 0.02
    excess_support = compute_excess_support(support, labels, network.sizes)
    terms = {
        "intercept": 1.0,
        "stability": stability,
        "escape": np.log(1.003 - retention),
        "arbitrariness": np.clip(1 - excess_support / 0.3, 0, 1) * retention**4,
        "atypicality": np.log(distances / _average_by_label(labels, distances)),
        "modularity": network.compute_modularity(labels),
        "distance": is_spatial * np.log(distances),
        "imbalance": is_spatial * np.abs(np.log(cluster_sizes / cluster_sizes.mean()))[labels],
    }
    return expit(sum(constants.RELIABILITY_WEIGHTS[name] * term for name, term in terms.items()))


def compute_attachment(network: Network) -> FloatArray:
    """Return a factor (n_nodes,) that is near 1, except for outliers whose volume is negligible beside a neighbor's."""
    neighbor_volumes = network.sum_neighbors(network.volumes, weighted=False) / network.degrees
    return 1 / (1 + np.square(constants.NEGLIGIBLE_RATIO * neighbor_volumes / network.volumes))


def align_memberships(memberships: Memberships, labels: IntArray, mask: BoolArray) -> None:
    """Give the nodes in ``mask``, whose label was forced, even odds between it and the posterior, in place."""
    nodes = np.flatnonzero(mask)
    is_label = memberships.cluster[nodes] == labels[nodes, None]
    ranks = np.where(is_label.any(axis=1), is_label.argmax(axis=1), -1)
    memberships.probability[nodes] /= 2
    memberships.probability[nodes, ranks] = memberships.probability[nodes, ranks] * is_label.any(axis=1) + 0.5
    memberships.cluster[nodes, ranks] = labels[nodes]


def _average_by_label(labels: IntArray, values: FloatArray) -> FloatArray:
    """Return the mean (n_nodes,) of ``values`` over each node's cluster."""
    return (np.bincount(labels, values) / np.bincount(labels).clip(min=1))[labels]
