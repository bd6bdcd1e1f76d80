"""Gibbs updates of the local scales and the root scale, given the forest."""

import numpy as np

from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.graph.contraction import sum_by_label
from graphclust.runtime.jit import kernel
from graphclust.runtime.random_streams import draw_uniform

SCALE_SHAPE = 0.5  # of the gamma prior on each scale
ROOT_SHAPE = 2.0  # of the inverse gamma prior on g^2
_SLICE_WIDTH = 8.0  # in log g^2: wider than its conditional distribution for any number of roots


def draw_scales(
    parents: IntArray,
    squared_distances: FloatArray,
    prior: FloatArray,
    dimension: float,
    scales: FloatArray,
    rng_state: Array,
) -> None:
    """Update ``scales`` (n_nodes,) in place, given each node's parent and squared distance to it. O(n_nodes).

    Scales at even depth are conditionally independent given those at odd depth, and vice versa. Each tree then
    multiplies its even scales by a drawn factor and divides its odd ones by it. The likelihood is constant in that
    direction, along which single-site updates mix slowly.
    """
    parity_labels = _label_parities(parents)
    for parity in range(2):
        nodes, order, inverse_rate = _compute_conditionals(
            parents, squared_distances, prior, dimension, scales, parity_labels, parity
        )
        scales[nodes] = prior[nodes] * draw_gig(order, inverse_rate, rng_state)
    size = 2 * (int(parity_labels.max()) // 2 + 1)
    counts, totals = np.bincount(parity_labels, minlength=size), sum_by_label(parity_labels, scales / prior, size)
    factor = draw_gig(SCALE_SHAPE * (counts[::2] - counts[1::2]), totals[::2] * totals[1::2], rng_state)
    totals[::2], totals[1::2] = factor / totals[::2], totals[::2] / factor
    scales *= totals[parity_labels]


@kernel
def _label_parities(parents: IntArray) -> IntArray:
    """Return 2 * tree index + depth parity for each node (n_nodes,). O(n_nodes)."""
    parity_labels, path, n_trees = np.full(len(parents), -1), np.empty(len(parents), np.int64), 0
    for start in range(len(parents)):
        node, length = start, 0
        while node >= 0 and parity_labels[node] < 0:
            path[length], length, node = node, length + 1, parents[node]
        parent_label = parity_labels[node] if node >= 0 else 2 * n_trees + 1
        n_trees += node < 0
        for step in range(length):
            parity_labels[path[step]] = parent_label ^ (length - step) & 1
    return parity_labels


@kernel
def _compute_conditionals(
    parents: IntArray,
    squared_distances: FloatArray,
    prior: FloatArray,
    dimension: float,
    scales: FloatArray,
    parity_labels: IntArray,
    parity: int,
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Return the nodes of depth ``parity``, and the ``draw_gig`` parameters of their scale / prior. O(n_nodes)."""
    n_nodes = len(parents)
    nodes = np.empty(n_nodes, np.int64)
    order = np.full(n_nodes, SCALE_SHAPE)
    inverse_rate = np.zeros(n_nodes)
    n_chosen = 0
    for node in range(n_nodes):
        is_chosen = parity_labels[node] & 1 == parity
        nodes[n_chosen], n_chosen = node, n_chosen + is_chosen
        if parents[node] >= 0:
            end = np.uint64(parents[node] + (node - parents[node]) * is_chosen)
            order[end] -= dimension / 2
            inverse_rate[end] += squared_distances[node] / scales[np.uint64(node + parents[node]) - end]
    for index in range(n_chosen):
        order[index], inverse_rate[index] = order[nodes[index]], inverse_rate[nodes[index]] / (2 * prior[nodes[index]])
    return nodes[:n_chosen], order[:n_chosen], inverse_rate[:n_chosen]


@kernel
def draw_variance(
    squared_distances: FloatArray, variance: float, prior: float, dimension: float, rng_state: Array
) -> float:
    """Update g^2 given the roots' squared distances, by slice sampling of its logarithm with shrinkage."""
    current = point = np.log(variance)
    low, log_threshold = current - _SLICE_WIDTH * draw_uniform(rng_state), np.nan
    high = low + _SLICE_WIDTH
    while True:
        density = -(ROOT_SHAPE + dimension * len(squared_distances) / 2) * point - prior * np.exp(-point)
        for value in squared_distances:
            density -= (dimension + 1) / 2 * np.log1p(value * np.exp(-point))
        if density >= log_threshold:
            return np.exp(point)
        if np.isnan(log_threshold):
            log_threshold = density + np.log(1 - draw_uniform(rng_state))
        else:
            low, high = (point, high) if point < current else (low, point)
        point = low + (high - low) * draw_uniform(rng_state)


@kernel
def draw_gig(order: FloatArray, inverse_rate: FloatArray, rng_state: Array) -> FloatArray:
    """Draw generalized inverse Gaussians, with density proportional to x^(order - 1) exp(-x - inverse_rate / x).

    ``inverse_rate=0`` requires a positive ``order``. With a the mode, t = log(x / a) and b = inverse_rate / a, the log
    density is -a (e^t - 1 - t) - b (e^-t - 1 + t). It is concave, so a constant and two tangents form a tight rejection
    envelope. Each stage loops over all draws, for instruction-level parallelism. O(len(order)).
    """
    n_pending = len(order)
    # The columns are the right and the left side of the mode.
    rates, slope, knots = np.empty((n_pending, 2)), np.empty((n_pending, 2)), np.empty((n_pending, 2))
    for i in range(n_pending):
        larger = (abs(order[i]) + np.sqrt(order[i] ** 2 + 4 * inverse_rate[i])) / 2  # without cancellation
        rates[i, int(order[i] < 0)], rates[i, int(order[i] >= 0)] = larger, inverse_rate[i] / larger
    for i in range(n_pending):
        for direction in range(2):
            a, b = rates[i, direction], rates[i, 1 - direction]
            width_a, width_b = 1 / a + np.sqrt(2 / a), 1 / b + np.sqrt(2 / b)
            # E^|t| - 1 where the log density has fallen by about 1.
            knots[i, direction] = min(width_a, width_b * (1 + width_b))
    for i in range(n_pending):
        for direction in range(2):
            a, b, x = rates[i, direction], rates[i, 1 - direction], 1 + knots[i, direction]
            t, slope[i, direction] = np.log(x), (x - 1) * (a + b / x)
            knots[i, direction] = t - (a * (x - 1 - t) + b * (1 / x - 1 + t)) / slope[i, direction]
    samples = np.empty(n_pending)
    pending = np.arange(n_pending)
    proposal = np.empty(n_pending)
    log_thresholds = np.empty(n_pending)
    while n_pending:
        for index in range(n_pending):
            i = pending[index]
            right, left, right_slope, left_slope = knots[i, 0], -knots[i, 1], slope[i, 0], slope[i, 1]
            t = left - 1 / left_slope + draw_uniform(rng_state) * (right - left + 1 / left_slope + 1 / right_slope)
            log_envelope = 0.0
            if not left <= t <= right:
                log_envelope = np.log(1 - draw_uniform(rng_state))
                t = left + log_envelope / left_slope if t < left else right - log_envelope / right_slope
            proposal[index], log_thresholds[index] = t, log_envelope + np.log(1 - draw_uniform(rng_state))
        n_tried, n_pending = n_pending, 0
        for index in range(n_tried):
            i, t, x = pending[index], proposal[index], np.exp(proposal[index])
            samples[i], pending[n_pending] = rates[i, 0] * x, i
            n_pending += not log_thresholds[index] < -rates[i, 0] * (x - 1 - t) - rates[i, 1] * (1 / x - 1 + t)
    return samples
