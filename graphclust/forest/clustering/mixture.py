"""The posterior of a Gaussian mixture, for points that such a mixture describes.

Where clusters overlap, a neighbor graph places their boundaries only roughly, and a likelihood places them optimally.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.forest.clustering import constants
from graphclust.forest.clustering.preparation import PreparedData, sort_neighbor_distances
from graphclust.partition.coclustering import Memberships
from graphclust.runtime.parallel import raise_if_cancelled, run_tasks, split_into_slices

_MAX_COMPONENTS = 128  # the cost grows with their number
_MAX_FEATURES = 32  # the cost grows with their square
_MAX_POINTS = 10_000  # that a mixture is fitted to
_NEIGHBOR_RANK = 5  # of the distance that estimates the entropy
_MAX_ITERATIONS, _TOLERANCE = 100, 2e-5  # of expectation-maximization, in nats per point
_RIDGE = 1e-6  # of each column's variance, so that every covariance is invertible
_CELLS_PER_TASK = 1 << 20


class _Mixture(NamedTuple):
    coefficients: FloatArray  # (n_terms, n_components): log densities are ``_expand_terms(points) @ coefficients``
    bic: float  # in nats per point; lower is better
    loss: float  # the expected log loss of a new point, by the AIC


def supports_mixture(prepared: PreparedData) -> bool:
    """Return whether the input is enough Euclidean points in few dimensions, without the ties of discrete values."""
    points = prepared.points
    if not points or points.metric != "euclidean" or points.is_sparse or prepared.distances is None:
        return False
    is_continuous = bool(np.mean(prepared.sizes > 1) <= 0.1)
    return is_continuous and points.values.shape[1] <= _MAX_FEATURES and points.n_nodes >= 10 * _NEIGHBOR_RANK


def fit_best_mixture(
    prepared: PreparedData, starts: list[IntArray], max_misfit: float
) -> tuple[Memberships, float] | None:
    """Fit a mixture from each partition in ``starts``, and return the posterior of the one with the lowest BIC.

    Also returns the nats by which its expected log loss on new points exceeds their entropy, which no model can beat.
    Returns None if that excess is above ``max_misfit`` for every mixture.
    """
    assert prepared.points
    points, n_points = prepared.points, prepared.points.n_nodes
    values = points.values[:, np.ptp(points.values, axis=0) > 0]
    values = (values - values[0]) / (ranges := np.ptp(values, axis=0))
    values = (values - values.mean(axis=0)) / (deviations := values.std(axis=0))
    sample = np.sort(np.random.default_rng(0).permutation(n_points)[:_MAX_POINTS])
    entropy = _estimate_entropy(prepared, sample, values.shape[1]) - np.log(ranges * deviations).sum()
    sampling_error = 2 / math.sqrt(len(sample))  # about two standard errors of the entropy estimate
    fit = partial(_fit_mixture, _expand_terms(values[sample]), values.shape[1], entropy + max_misfit + sampling_error)
    starts = [
        labels[sample]
        for labels in starts
        if labels.max() < _MAX_COMPONENTS and len(np.unique(labels[sample])) > labels.max()
    ]
    mixtures = [mixture for mixture in run_tasks(fit, starts) if mixture]
    if not mixtures:
        return None
    coefficients, _, loss = min(mixtures, key=lambda mixture: mixture.bic)
    memberships = Memberships.from_labels(np.zeros(n_points, np.int32))

    def fill_rows(rows: slice) -> None:
        posterior = _compute_posterior(_expand_terms(values[rows]), coefficients)[0].T
        order = np.argsort(-posterior, axis=1, kind="stable")[:, : memberships.cluster.shape[1]]
        memberships.cluster[rows, : order.shape[1]] = order
        memberships.probability[rows, : order.shape[1]] = np.take_along_axis(posterior, order, axis=1)

    run_tasks(fill_rows, split_into_slices(n_points, _CELLS_PER_TASK // max(coefficients.shape)))
    return memberships, max(loss - entropy - sampling_error, 0.0)


def _estimate_entropy(prepared: PreparedData, sample: IntArray, n_features: int) -> float:
    """Return the Kozachenko-Leonenko estimate, in nats per point, from the volumes of balls around the points."""
    assert prepared.distances is not None
    adjacency = replace(prepared.graph, weight=prepared.distances).adjacency
    log_radius = np.log(sort_neighbor_distances(adjacency, _NEIGHBOR_RANK)[sample, -1]).mean()
    log_unit_ball = n_features / 2 * math.log(math.pi) - math.lgamma(n_features / 2 + 1)
    return math.log((prepared.graph.n_nodes - 0.5) / (_NEIGHBOR_RANK - 0.5)) + log_unit_ball + n_features * log_radius


def _expand_terms(points: FloatArray) -> FloatArray:
    """Return the columns 1, x and the upper triangle of x x^T, in which a Gaussian's log density is linear."""
    rows, columns = np.triu_indices(points.shape[1])
    return np.column_stack([np.ones(len(points)), points, points[:, rows] * points[:, columns]])


def _compute_posterior(terms: FloatArray, coefficients: FloatArray) -> tuple[FloatArray, float]:
    """Return the posterior (n_components, n_points) and the mean log likelihood."""
    posterior = coefficients.T @ terms.T
    peaks = posterior.max(axis=0)
    posterior -= peaks
    totals = np.exp(posterior.clip(min=-50, out=posterior), out=posterior).sum(axis=0)
    posterior /= totals
    return posterior, float((peaks + np.log(totals)).mean())


def _fit_mixture(terms: FloatArray, n_features: int, max_loss: float, labels: IntArray) -> _Mixture | None:
    """Run expectation-maximization. Returns None if the loss exceeds ``max_loss`` or a component degenerates."""
    posterior: FloatArray = np.eye(labels.max() + 1)[:, labels]
    parameters_per_point, previous = len(posterior) * terms.shape[1] / len(labels), -np.inf
    for iteration in range(_MAX_ITERATIONS):
        raise_if_cancelled()
        coefficients, is_degenerate = _maximize_likelihood(posterior @ terms, n_features)
        posterior, likelihood = _compute_posterior(terms, coefficients)
        gain, excess_loss = abs(likelihood - previous), parameters_per_point - likelihood - max_loss
        if gain < _TOLERANCE or excess_loss > gain * (_MAX_ITERATIONS - iteration):  # it cannot reach max_loss
            break
        previous = likelihood
    if is_degenerate or excess_loss > 0 or len(np.unique(posterior.argmax(axis=0))) < len(posterior):
        return None
    return _Mixture(coefficients, parameters_per_point * math.log(len(labels)) / 2 - likelihood, max_loss + excess_loss)


def _maximize_likelihood(moments: FloatArray, n_features: int) -> tuple[FloatArray, bool]:
    """Return the coefficients for each component's sums of terms, and whether a variance has collapsed to 0."""
    sizes, (rows, columns) = moments[:, 0, None, None] + 1e-9, np.triu_indices(n_features)
    means = moments[:, 1 : n_features + 1, None] / sizes
    scatter = np.empty((len(moments), n_features, n_features))
    scatter[:, rows, columns] = scatter[:, columns, rows] = moments[:, n_features + 1 :]
    scatter -= sizes * means * means.mT
    prior = constants.COVARIANCE_PRIOR * n_features**2
    covariances = (scatter + prior * scatter.sum(axis=0) / sizes.sum()) / (sizes + prior) + _RIDGE * np.eye(n_features)
    precisions = np.linalg.inv(covariances)
    linear = precisions @ means
    log_volumes = np.linalg.slogdet(2 * np.pi * covariances)[1]
    constant = np.log(sizes / sizes.sum()).ravel() - (log_volumes + (linear * means).sum(axis=(1, 2))) / 2
    quadratic = -precisions[:, rows, columns] * np.where(rows == columns, 0.5, 1.0)
    is_degenerate = bool((scatter / sizes).diagonal(axis1=1, axis2=2).min() < _RIDGE**1.5)
    return np.column_stack([constant, linear[:, :, 0], quadratic]).T, is_degenerate
