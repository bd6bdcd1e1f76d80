"""Conditions and priors on the number of trees, K, by exponential tilting and rejection sampling.

Multiplying all root weights by a factor tilts the distribution of K and leaves the distribution given K unchanged.
Forests are drawn under a tilt that makes the permitted K likely, and accepted with a probability that depends only on
K.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.optimize import isotonic_regression

from graphclust.core import validation
from graphclust.core.errors import InputError, LimitError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.forest.sampling.distribution import ForestDistribution
from graphclust.graph.components import find_root
from graphclust.runtime.jit import kernel

MomentEstimator = Callable[
    [float], tuple[float, float]
]  # from a log tilt to the mean and standard deviation of K under it

MIN_ACCEPTANCE_RATE = 1e-4  # conditioning on K stays above this up to tens of millions of trees
_MAX_ROUNDS = 60
_DECISIVE_LOG_ODDS = 40.0  # odds that no feasible number of draws observes
_NEGLIGIBLE_LOG_MASS = 32.0  # a posterior mass below 1e-13


class Tilt(NamedTuple):
    """The proposal and the acceptance probabilities for a prior on K."""

    log_tilt: float
    acceptance: FloatArray  # (n_nodes + 1,) by K
    rate: float  # the expected fraction of accepted draws


def read_tree_count_prior(distribution: ForestDistribution, n_trees: Any, tree_prior: Any) -> FloatArray | None:
    """Return the log prior (n_nodes + 1,) by K, with -inf for impossible K, or None if there is no prior."""
    if n_trees is None and tree_prior is None:
        return None
    if n_trees is not None and tree_prior is not None:
        raise InputError("Pass n_trees or tree_prior, not both.")
    (min_trees, max_trees), logs = distribution.tree_range, np.full(distribution.n_nodes + 1, -np.inf)
    if n_trees is not None:
        if validation.is_number(n_trees) and 1 <= n_trees < min_trees:
            raise InputError(
                f"The graph has {min_trees} components, so n_trees must be from {min_trees} to {max_trees}."
            )
        logs[validation.validate_integer("n_trees", n_trees, min_trees, max_trees)] = 0
        return logs
    logs[min_trees : max_trees + 1] = _evaluate_log_prior(tree_prior, np.arange(min_trees, max_trees + 1))
    if not np.isfinite(logs).any():
        raise InputError(
            f"tree_prior gives no weight to any possible number of trees, which is {min_trees} to {max_trees}."
        )
    return logs - logs.max()


def _evaluate_log_prior(prior: Any, counts: IntArray) -> FloatArray:
    if hasattr(prior, "logpmf"):
        logs = np.asarray(prior.logpmf(counts), float)
    else:
        if hasattr(prior, "items"):
            table: Mapping[int, Any] = {
                validation.validate_integer("tree_prior key", k, 0): p for k, p in prior.items()
            }
            weights = [table.get(count, 0) for count in counts.tolist()]
        elif callable(prior):
            weights = [prior(count) for count in counts.tolist()]
        else:
            raise InputError(
                "tree_prior must be a dict from number of trees to weight, a function of that number, or a discrete "
                f"scipy.stats distribution, not {type(prior).__name__}."
            )
        with np.errstate(divide="ignore"):
            logs = np.log([validation.validate_float("tree_prior weight", weight) for weight in weights])
    if not (logs < np.inf).all():
        raise InputError("tree_prior has no valid probabilities. Check the parameters of its distribution.")
    return logs


def is_nearly_log_concave(log_prior: FloatArray) -> bool:
    """Return whether the prior has no gap or deep local minimum, so that one tilt covers its posterior."""
    counts, slopes = _compute_concave_hull(log_prior)
    hull = log_prior[counts[0]] + np.cumsum(slopes * np.diff(counts))
    return bool((np.diff(counts) == 1).all() and (hull - log_prior[counts[1:]] < 1).all())


def _compute_concave_hull(log_prior: FloatArray) -> tuple[IntArray, FloatArray]:
    """Return the K in the prior's support, and the decreasing slopes of its least concave majorant."""
    counts = np.flatnonzero(np.isfinite(log_prior))
    if len(counts) == 1:
        return counts, np.empty(0)
    gaps = np.diff(counts)
    return counts, isotonic_regression(np.diff(log_prior[counts]) / gaps, weights=gaps, increasing=False).x


def find_tilt(distribution: ForestDistribution, log_prior: FloatArray, estimate_moments: MomentEstimator) -> Tilt:
    """Search for the tilt with the highest acceptance rate. Any tilt is exact, so noisy moments suffice."""
    (counts, slopes), (min_trees, max_trees) = _compute_concave_hull(log_prior), distribution.tree_range
    if counts[-1] == min_trees:
        return Tilt(
            0.0 if min_trees == max_trees else _compute_single_root_tilt(distribution),
            np.isfinite(log_prior) * 1.0,
            1.0,
        )
    tilt, step_factor = estimate_initial_tilt(distribution, log_prior)[0], 1.0
    bracket: dict[bool, tuple[float, float]] = {}  # the last tilt and its step, keyed by whether it gave too few trees
    for _ in range(_MAX_ROUNDS):
        mean, std = estimate_moments(tilt)
        target = np.clip(mean, counts[(slopes > tilt + 1e-9).sum()], counts[(slopes >= tilt - 1e-9).sum()])
        if abs(mean - target) <= 0.6 * std + 0.3:
            break
        step = np.log(
            (target - min_trees + 0.2)
            / (mean - min_trees + 0.2)
            * (max_trees - mean + 0.2)
            / (max_trees - target + 0.2)
        )
        bracket[bool(step > 0)] = tilt, step
        if len(bracket) == 2 and bracket[False][0] - bracket[True][0] > 1e-3:
            (low, rise), (high, fall) = bracket[True], bracket[False]
            proposal = low + (high - low) * np.clip(rise / (rise - fall), 0.2, 0.8)
        else:  # no bracket yet, or noise has collapsed it at the wrong tilt
            bracket, step_factor = ({}, 1.0) if len(bracket) == 2 else (bracket, step_factor)
            proposal, step_factor = tilt + step_factor * step, 2 * step_factor
        # The target K jumps at each slope, so the search must try the slopes explicitly.
        crossed_slopes = slopes[(slopes > min(tilt, proposal) + 1e-9) & (slopes < max(tilt, proposal))]
        tilt = float(crossed_slopes[len(crossed_slopes) // 2] if len(crossed_slopes) else proposal)
    return _build_tilt(tilt, log_prior, mean, std, min_trees)


def _build_tilt(tilt: float, log_prior: FloatArray, mean: float, std: float, min_trees: int) -> Tilt:
    counts = np.arange(len(log_prior))
    logs = log_prior - tilt * (counts - round(mean))
    log_normal = -0.5 * ((counts - mean) / max(std, 0.5)) ** 2
    log_normal -= np.logaddexp.reduce(log_normal)
    mass = np.logaddexp.reduce(logs + log_normal)
    # K is a sum of independent Bernoulli variables. A Chernoff bound, for a wide range of its mean, finds the
    # K with negligible posterior mass, which need not lower the acceptance probability of the others.
    n_extra, error = (counts - min_trees).clip(min=1e-9), 1.5 * (mean - min_trees + 1) ** 0.5 + 1
    rate = n_extra.clip(max(mean - min_trees - error, 1e-9), mean - min_trees + error)
    is_plausible = logs + (n_extra - rate - n_extra * np.log(n_extra / rate)) > mass - _NEGLIGIBLE_LOG_MASS
    log_envelope = logs[is_plausible].max()
    if mass - log_envelope < np.log(MIN_ACCEPTANCE_RATE):
        raise LimitError(
            f"Fewer than one draw in {1 / MIN_ACCEPTANCE_RATE:,.0f} has a tree count that fits n_trees or tree_prior "
            f"(draws had about {mean:,.0f}). Use a prior with one peak and no gaps, or omit the prior."
        )
    return Tilt(tilt, np.exp(np.minimum(logs - log_envelope, 0)), float(np.exp(mass - log_envelope)))


def _compute_single_root_tilt(distribution: ForestDistribution) -> float:
    """Return a tilt that makes a second root per component negligible: resistances are <= n_nodes / min weight."""
    return float(
        distribution.log_weight.min()
        - distribution.log_roots.max()
        - 2 * np.log(distribution.n_nodes)
        - _DECISIVE_LOG_ODDS
    )


def estimate_initial_tilt(distribution: ForestDistribution, log_prior: FloatArray) -> tuple[float, int]:
    """Return a tilt for the most likely K, and that K, from maximum-weight forests. The error is about log n_nodes."""
    graph, (min_trees, max_trees) = distribution.graph, distribution.tree_range
    order = np.argsort(-distribution.log_weight, kind="stable")
    costs = _compute_split_costs(
        graph.source[order], graph.target[order], distribution.log_weight[order], distribution.log_roots.copy()
    )
    costs = np.sort(costs)[: max_trees - min_trees]
    n_extra = int(np.argmax(log_prior[min_trees : max_trees + 1] - np.concatenate([[0], costs.cumsum()])))
    return float(costs[min(n_extra, len(costs) - 1)] - 1) if len(costs) else 0.0, min_trees + n_extra


@kernel
def _compute_split_costs(
    source: IntArray, target: IntArray, log_weight: FloatArray, log_mass: FloatArray
) -> FloatArray:
    """Return, for each of Kruskal's merges along sorted edges, the log tilt at which a root outweighs the edge."""
    parent, costs, n_merges = np.arange(len(log_mass)), np.empty(len(log_mass)), 0
    for edge in range(len(source)):
        a, b = find_root(parent, source[edge]), find_root(parent, target[edge])
        if a != b:
            costs[n_merges], n_merges = log_weight[edge] - min(log_mass[a], log_mass[b]), n_merges + 1
            parent[max(a, b)], log_mass[min(a, b)] = min(a, b), np.logaddexp(log_mass[a], log_mass[b])
    return costs[:n_merges]
