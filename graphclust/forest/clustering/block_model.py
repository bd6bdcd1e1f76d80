"""Belief propagation in the degree-corrected planted-partition model (Decelle and others, 2011)."""

from functools import singledispatch
from typing import Any, NamedTuple

import numpy as np

from graphclust.core.typing import Array, FloatArray, Index, IntArray
from graphclust.forest.clustering import constants
from graphclust.forest.clustering.network import Network
from graphclust.graph.contraction import sum_by_label
from graphclust.partition.coclustering import N_MEMBERSHIPS, Memberships
from graphclust.runtime.intrinsics import prefetch
from graphclust.runtime.jit import inline_kernel, nonallocating_kernel
from graphclust.runtime.parallel import iter_cancellable_ranges
from graphclust.runtime.progress import report_progress

_MAX_SWEEPS, _TOLERANCE = 40, 1e-3  # the sweeps stop once a node's highest probability changes less on average
_MAX_MEAN_FIELD_SWEEPS = 2  # more change few labels
_DAMPING = 0.4  # share of its previous belief that a node keeps, without which the messages oscillate
_MIN_PROBABILITY = 1e-3  # lower probabilities are dropped, which keeps the sweeps short
_MIN_RATE_RATIO = 1.001  # of the internal to the external rate: a cluster never repels its own nodes
_MAX_LOG_GAIN = 30.0  # of one edge, so that the product of the odds cannot overflow before it is checked
_NODES_PER_CALL = 1 << 16
_PREFETCH_DISTANCE = 16
_STAGE = "Computing confidences"

_CLUSTER = np.dtype(
    [
        ("volume", float),  # expected under the beliefs, like the next two
        ("size", float),
        ("internal_weight", float),
        ("excess_rate", float),  # internal rate minus external rate
        ("log_ratio", float),  # of those rates
        ("gain", float),  # their ratio minus 1: what an edge of typical weight adds to the odds
        ("previous", float),  # the current node's previous belief; this and the next two are 0 between nodes
        ("odds", float),  # the current node's new odds, a product...
        ("log_odds", float),  # ...that moves here before it overflows
    ]
)
_MESSAGE = np.dtype([("gain", float), ("outgoing", float), ("incoming", float)])  # along one edge, for one cluster


class _State(NamedTuple):
    labels: IntArray  # (n_rows, N_MEMBERSHIPS) most probable first, -1 where unused
    probabilities: FloatArray  # (n_rows, N_MEMBERSHIPS)
    neighbor_labels: IntArray  # (n_nodes, N_MEMBERSHIPS) like the next: the same arrays, unless the rows are a shard
    neighbor_probabilities: FloatArray
    clusters: Array  # (n_clusters,) of _CLUSTER
    touched: IntArray  # (n_clusters + 1,) the clusters whose odds are set
    messages: Array  # (N_MEMBERSHIPS,) of _MESSAGE


def propagate_beliefs(network: Network, labels: IntArray, *, use_cavity: bool = True) -> Memberships:
    """Return each node's posterior over the clusters, starting from ``labels`` and refitting the edge rates.

    Without ``use_cavity`` this is the mean-field approximation, in which a node's own belief returns as evidence.
    """
    beliefs, clusters = Memberships.from_labels(labels), np.zeros(labels.max() + 1, _CLUSTER)
    clusters["volume"], clusters["size"] = sum_by_label(labels, network.volumes), np.bincount(labels)
    clusters["internal_weight"] = network.contract(labels).compute_internal_weights()
    mean_weight = network.compute_mean_weight()
    max_sweeps = _MAX_SWEEPS if use_cavity else _MAX_MEAN_FIELD_SWEEPS
    for sweep in range(max_sweeps):
        report_progress(_STAGE, sweep, max_sweeps)
        _fit_rates(clusters, mean_weight)
        if sweep_beliefs(network, beliefs, clusters, use_cavity and sweep > 0) < _TOLERANCE * len(labels):
            break
    report_progress(_STAGE, max_sweeps, max_sweeps)
    return beliefs


@singledispatch
def sweep_beliefs(network: Network, beliefs: Memberships, clusters: Array, use_cavity: bool) -> float:
    """Update all ``beliefs`` and the totals in ``clusters`` once, in place. Returns the total change of the beliefs."""
    return update_beliefs(network, beliefs, beliefs, clusters, use_cavity)


def update_beliefs(
    rows: Network, beliefs: Memberships, neighbor_beliefs: Memberships, clusters: Array, use_cavity: bool
) -> float:
    """Do ``sweep_beliefs`` for the rows of some nodes, whose neighbors are indices into ``neighbor_beliefs``."""
    arrays = beliefs.cluster, beliefs.probability, neighbor_beliefs.cluster, neighbor_beliefs.probability
    state = _State(*arrays, clusters, np.empty(len(clusters) + 1, int), np.empty(N_MEMBERSHIPS, _MESSAGE))
    node_ranges = iter_cancellable_ranges(rows.n_nodes, _NODES_PER_CALL)
    return sum(_update_nodes(*nodes, rows, use_cavity, state) for nodes in node_ranges)


def _fit_rates(clusters: Array, mean_weight: float) -> None:
    """Estimate the edge rates, relative to the configuration model, from ``internal_weight``, and reset that field."""
    observed, total = clusters["internal_weight"], clusters["volume"].sum()
    expected, prior = clusters["volume"] ** 2 / total, constants.PRIOR_EDGES * mean_weight
    external = (max(total - observed.sum(), 0) + mean_weight) / (total - expected.sum() + mean_weight)
    common = max((observed.sum() + mean_weight) / (expected.sum() + mean_weight), _MIN_RATE_RATIO * external)
    internal = ((observed + prior) / (expected + prior / common)).clip(min=_MIN_RATE_RATIO * external)
    clusters["excess_rate"], clusters["gain"] = internal - external, internal / external - 1
    clusters["log_ratio"], clusters["internal_weight"] = np.log(internal / external), 0.0


@nonallocating_kernel
def _update_nodes(start: int, stop: int, network: Network, use_cavity: bool, state: _State) -> float:
    """Update the beliefs of a range of nodes in order, and return their total change. O(edges * N_MEMBERSHIPS).

    A node's weights are scaled to sum to its effective degree, so that their unit does not matter.
    """
    indptr, _, weights = network.adjacency
    total_volume, total_field, change = 0.0, 0.0, 0.0
    for cluster in state.clusters:
        total_volume, total_field = total_volume + cluster.volume, total_field + cluster.excess_rate * cluster.volume
    for node in range(start, stop):
        volume, strength, squares = network.volumes[node], 0.0, 0.0
        for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
            share = weights[edge] * (1 / volume)
            strength, squares = strength + share, squares + share * share
        degree = 1 / (squares + max(1 - strength, 0.0) ** 2)
        label, probability = state.labels[node, 0], state.probabilities[node, 0]
        total_field += _add_to_totals(state, node, volume, -1.0)
        if use_cavity:
            n_touched = _collect_messages(network, node, degree / volume, state)
        else:
            n_touched = _collect_beliefs(network, node, degree / volume, state)
        _set_belief(state, node, n_touched, strength * degree / total_volume, total_field, _DAMPING * use_cavity)
        total_field += _add_to_totals(state, node, volume, 1.0)
        change += abs(probability - state.probabilities[node, 0]) if label == state.labels[node, 0] else probability
    return change


@inline_kernel
def _add_to_totals(state: _State, node: int, volume: float, sign: float) -> float:
    """Add a node's belief to the cluster totals, or remove it into ``previous``. Returns the change of the field."""
    field = 0.0
    for rank in range(N_MEMBERSHIPS):
        if state.labels[node, rank] >= 0:
            cluster, probability = state.clusters[state.labels[node, rank]], state.probabilities[node, rank]
            cluster.previous = probability if sign < 0 else 0.0
            cluster.volume += sign * probability * volume
            cluster.size += sign * probability
            field += sign * probability * volume * cluster.excess_rate
    return field


@inline_kernel
def _compute_gain(cluster: Any, power: float) -> float:
    """Return what an edge with ``power`` times the typical weight adds to the odds of ``cluster``."""
    if abs(power - 1) < 1e-9 and cluster.log_ratio < _MAX_LOG_GAIN:
        return float(cluster.gain)
    return float(np.exp(min(power * cluster.log_ratio, _MAX_LOG_GAIN)) - 1)


@inline_kernel
def _multiply_odds(state: _State, n_touched: int, label: int, factor: float) -> int:
    """Multiply the ``odds`` of a cluster, list it in ``touched`` if it is new, and return that list's length."""
    cluster, state.touched[np.uint64(n_touched)] = state.clusters[np.uint32(label)], label
    is_new = cluster.odds == 0
    cluster.odds = (cluster.odds if cluster.odds > 1 else 1.0) * factor
    if cluster.odds > 1e200:
        cluster.odds, cluster.log_odds = 1.0, cluster.log_odds + np.log(cluster.odds)
    return int(n_touched + is_new)


@inline_kernel
def _prefetch_beliefs(indices: IntArray, edge: Index, state: _State) -> None:
    upcoming = np.int64(indices[min(edge + np.uint64(_PREFETCH_DISTANCE), np.uint64(len(indices) - 1))]) * N_MEMBERSHIPS
    prefetch(state.neighbor_labels, upcoming)
    prefetch(state.neighbor_probabilities, upcoming)


@inline_kernel
def _collect_beliefs(network: Network, node: int, weight_scale: float, state: _State) -> int:
    """Multiply the neighbors' beliefs into ``odds``, add to ``internal_weight``, and return how many are touched."""
    (indptr, indices, weights), n_touched = network.adjacency, 0
    for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
        _prefetch_beliefs(indices, edge, state)
        neighbor, rank = np.uint32(indices[edge]), 0
        while rank < N_MEMBERSHIPS and state.neighbor_labels[neighbor, rank] >= 0:
            label, belief = state.neighbor_labels[neighbor, rank], state.neighbor_probabilities[neighbor, rank]
            cluster, rank = state.clusters[np.uint32(label)], rank + 1
            cluster.internal_weight += weights[edge] * cluster.previous * belief
            gain = _compute_gain(cluster, weights[edge] * weight_scale)
            n_touched = _multiply_odds(state, n_touched, label, 1 + gain * belief)
    return n_touched


@nonallocating_kernel
def _collect_messages(network: Network, node: int, weight_scale: float, state: _State) -> int:
    """Do ``_collect_beliefs`` with each neighbor's belief in the absence of ``node``.

    No message is stored. The belief of each end of an edge without the other end is recovered by division, first for
    ``node`` and then for the neighbor.
    """
    (indptr, indices, weights), n_touched = network.adjacency, 0
    labels, probabilities, clusters, messages = (
        state.neighbor_labels,
        state.neighbor_probabilities,
        state.clusters,
        state.messages,
    )
    for edge in range(np.uint64(indptr[node]), np.uint64(indptr[node + 1])):
        _prefetch_beliefs(indices, edge, state)
        neighbor, n_used, outgoing_total = np.uint32(indices[edge]), 0, 1.0
        while n_used < N_MEMBERSHIPS and labels[neighbor, n_used] >= 0:
            cluster, message = clusters[np.uint32(labels[neighbor, n_used])], messages[n_used]
            message.gain = _compute_gain(cluster, weights[edge] * weight_scale)
            message.outgoing = cluster.previous / (1 + message.gain * probabilities[neighbor, n_used])
            outgoing_total, n_used = outgoing_total - cluster.previous + message.outgoing, n_used + 1
        incoming_total, overlap, outgoing_scale = 1.0, 0.0, 1 / max(outgoing_total, 1e-15)
        for rank in range(n_used):
            belief, message = probabilities[neighbor, rank], messages[rank]
            message.outgoing *= outgoing_scale
            message.incoming = belief / (1 + message.gain * message.outgoing)
            incoming_total += message.incoming - belief
            overlap += message.gain * message.outgoing * message.incoming
        incoming_total = max(incoming_total, messages[0].incoming)
        incoming_scale, joint_scale = 1 / incoming_total, 1 / (incoming_total + overlap)
        for rank in range(n_used):
            label, message = labels[neighbor, rank], messages[rank]
            both_inside = message.outgoing * message.incoming * (1 + message.gain) * joint_scale
            clusters[np.uint32(label)].internal_weight += weights[edge] * min(both_inside, 1.0)
            n_touched = _multiply_odds(state, n_touched, label, 1 + message.gain * message.incoming * incoming_scale)
    return n_touched


@inline_kernel
def _set_belief(state: _State, node: int, n_touched: int, coupling: float, total_field: float, damping: float) -> None:
    """Normalize the odds into the node's belief, with each cluster's prior and the cost of the absent edges.

    That cost is ``coupling * excess_rate * volume``, and ``total_field`` sums ``excess_rate * volume`` over clusters.
    """
    labels, probabilities, neighbor_labels, _, clusters, touched, _ = state
    n_untouched, untouched_size, peak, total = len(clusters) - n_touched, float(len(neighbor_labels)), -np.inf, 0.0
    for label in touched[:n_touched]:
        cluster = clusters[label]
        field = cluster.excess_rate * cluster.volume
        cluster.log_odds += np.log(cluster.odds * (max(cluster.size, 0.0) + 1)) - coupling * field
        untouched_size, total_field = untouched_size - cluster.size, total_field - field
        peak = max(peak, cluster.log_odds)
    if n_untouched:  # the clusters that hold no neighbor are treated as equal
        total = np.exp(min(np.log(max(untouched_size, 1.0)) - coupling * total_field / n_untouched - peak, 0.0))
    for label in touched[:n_touched]:
        clusters[label].odds = np.exp(clusters[label].log_odds - peak)
        total += clusters[label].odds
    for label in touched[:n_touched]:
        clusters[label].odds = (1 - damping) * clusters[label].odds / total + damping * clusters[label].previous
    for rank in range(N_MEMBERSHIPS):
        clusters[labels[node, rank]].previous = 0.0
        labels[node, rank], probabilities[node, rank] = -1, 0.0
    for label in touched[:n_touched]:
        entry, probability = np.int32(label), clusters[label].odds
        for rank in range(N_MEMBERSHIPS if probability > _MIN_PROBABILITY / n_touched else 0):
            if probability > probabilities[node, rank]:  # insertion sort
                labels[node, rank], entry = entry, labels[node, rank]
                probabilities[node, rank], probability = probability, probabilities[node, rank]
        clusters[label].odds = clusters[label].log_odds = 0.0
