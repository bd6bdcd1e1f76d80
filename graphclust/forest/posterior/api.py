"""The posterior of the Bayesian spanning forest model (Duan and Roy, 2024)."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from graphclust.core import validation
from graphclust.core.errors import InputError, LimitError
from graphclust.core.options import METRICS
from graphclust.core.typing import FloatArray
from graphclust.forest.posterior.gibbs_setup import sample_with_learned_scales
from graphclust.forest.posterior.metric_spaces import (
    OBJECT_METRICS,
    MetricObjects,
    build_support_graph,
    read_objects,
    wrap_points,
)
from graphclust.forest.sampling.api import describe_support
from graphclust.forest.sampling.configuration import build_sampling_config, draw_forests, warn_unless_mixed
from graphclust.forest.sampling.distribution import ForestDistribution
from graphclust.forest.sampling.draws import ForestDraws
from graphclust.forest.sampling.tree_count import read_tree_count_prior
from graphclust.forest.sampling.weights import MAX_LOG_WEIGHT, build_distribution, read_log_root_weights
from graphclust.graph.adjacency import Graph
from graphclust.graph.conversion import WeightOptions, convert_data
from graphclust.runtime.parallel import use_dask_client

DEFAULT_ROOT_WEIGHT = 0.5  # the authors' lambda, for learned scales
N_NEIGHBORS = 15  # further edges have little weight at the learned scales
MAX_ALL_PAIRS_POINTS = 2_000  # all pairs are the default up to here, where a fixed sigma gives exact draws


def forest_posterior(
    data: Any,
    sigma: float | None = None,
    root_weight: Any = None,
    n_draws: int = 1000,
    seed: int = 0,
    *,
    n_trees: int | None = None,
    tree_prior: Any = None,
    log_root_weight: Any = None,
    n_neighbors: int | str | None = None,
    metric: str | Callable[[Any, Any], float] | None = None,
    dimension: float | None = None,
    eta: float = 0.01,
    keep: int | None = None,
    pairs: Any = None,
    n_chains: int = 4,
    warm_up: int | None = None,
    thin: int | None = None,
    client: Any = None,
    **options: Unpack[WeightOptions],
) -> ForestDraws:
    """Draw from the posterior of the Bayesian spanning forest model, in which each cluster is a tree.

    Parameters
    ----------
    data : array-like, graph of distances, or list of objects
        The points. With learned scales, exact duplicates count as one point.
    sigma : float, optional
        An edge of length d has the weight exp(-d^2 / (2 sigma^2)). If omitted, a Gibbs sampler learns a scale for each
        point, and roots have a Cauchy distribution around the center of the data.
    root_weight : float, array-like or dict, optional
        With ``sigma``, the weight of a root, including the kernel's constant. Otherwise the prior's factor per tree,
        0.5 by default.
    n_draws : int, default=1000
        The number of forests. Pass 0 to use only ``exact``.
    seed : int, default=0
        The random seed.
    n_trees : int, optional
        Condition on this number of trees.
    tree_prior : dict, callable or discrete scipy.stats distribution, optional
        A factor on each forest's weight, by its number of trees.
    log_root_weight : float, array-like or dict, optional
        The logarithm of ``root_weight``, for weights outside the range of float64.
    n_neighbors : int or "all", optional
        Restrict forests to a neighbor graph. The default is all pairs up to 2,000 points, otherwise 15.
    metric : str or callable, optional
        A metric for points, ``"sphere"``, a function of two objects, or for a list of matrices or graphs
        ``"affine_invariant"``, ``"log_euclidean"`` or ``"frobenius"``. A graph is represented by its Laplacian.
    dimension : float, optional
        The dimension of the space, for learned scales. Required for distance matrices and functions.
    eta : float, default=0.01
        Added to the diagonal of Laplacians under the affine-invariant and log-Euclidean metrics.
    keep : int, optional
        Store only this many evenly spaced draws. The tree counts and ``pairs`` still use all draws.
    pairs : list of pairs of keys, optional
        Pairs whose ``co_clustering`` is counted over all draws.
    n_chains : int, default=4
        The number of Markov chains, if the draws are not independent.
    warm_up, thin : int, optional
        The sweeps that each chain discards, and the sweeps per draw. The defaults depend on the sampler.
    client : dask.distributed.Client, optional
        A cluster on which to draw. It changes no result.
    **options
        ``distance``, ``similarity``, ``weighted`` and ``combine``, which describe the weights of graphs.

    Returns
    -------
    draws : ForestDraws

    Raises
    ------
    InputError
        If an argument is invalid, or the data is a graph without distances.
    LimitError
        If the job does not fit in memory, or every forest needs an edge whose weight is not representable.

    Examples
    --------
    >>> draws = forest_posterior([0.0, 0.1, 0.3, 9.0, 9.2], sigma=0.5, root_weight=0.001, n_draws=200)
    >>> draws.support, draws.point_estimate().labels.tolist()
    ('all pairs', [0, 0, 0, 1, 1])
    >>> round(float(np.exp(draws.exact.log_posterior([0, 0, 0, 1, 1]))), 2)
    1.0
    """
    sigma = None if sigma is None else validation.validate_float("sigma", sigma, above=True)
    source = _read_data(data, metric, eta, options)
    keys = source.keys if isinstance(source, Graph) else source.points.keys
    config = build_sampling_config(keys, n_draws, seed, keep, pairs, n_chains, warm_up, thin, client)
    if sigma is None and root_weight is None and log_root_weight is None:
        root_weight = DEFAULT_ROOT_WEIGHT
    log_roots = read_log_root_weights(keys, root_weight, log_root_weight, n_trees)
    n_support_neighbors = _resolve_n_neighbors(source, n_neighbors)
    with use_dask_client(client):
        if sigma is None:
            distribution, log_prior = None, None
            graph, forests = sample_with_learned_scales(
                source, n_support_neighbors, dimension, log_roots, (n_trees, tree_prior), config
            )
        else:
            graph = source if isinstance(source, Graph) else build_support_graph(source, n_support_neighbors)
            distribution, log_prior = _build_gaussian_distribution(graph, sigma, log_roots, (n_trees, tree_prior))
            forests = draw_forests(distribution, log_prior, config)
    draws = ForestDraws(
        keys=keys,
        support=describe_support(graph) if isinstance(source, Graph) or graph.n_neighbors else "all pairs",
        parameters={
            "sigma": sigma,
            "n_draws": config.n_draws,
            "n_trees": n_trees and int(n_trees),
            "seed": config.seed,
        },
        forests=forests,
        distribution=distribution,
        log_prior=log_prior,
        data=source if isinstance(source, Graph) else source.points,
    )
    warn_unless_mixed(draws.r_hat, draws.n_draws)
    return draws


def _read_data(data: Any, metric: Any, eta: float, options: WeightOptions) -> Graph | MetricObjects:
    choices = METRICS + OBJECT_METRICS
    if callable(metric) or (
        metric is not None and validation.validate_choice("metric", metric, choices) in OBJECT_METRICS
    ):
        return read_objects(data, metric, eta, options)
    source = convert_data(data, metric=metric, **options)
    if isinstance(source, Graph) and source.weight_type != "distance":
        raise InputError(
            "forest_posterior needs points or distances. For similarities or plain edges, use sample_forests."
        )
    return source if isinstance(source, Graph) else wrap_points(source)


def _resolve_n_neighbors(source: Graph | MetricObjects, n_neighbors: Any) -> int | None:
    """Return the number of neighbors, or None for all pairs or all edges of a graph."""
    if isinstance(source, Graph):
        if n_neighbors is not None:
            raise InputError("n_neighbors is for points. A graph's own edges are the ones that a forest may use.")
        return None
    if n_neighbors is None:
        return None if source.points.n_nodes <= MAX_ALL_PAIRS_POINTS else N_NEIGHBORS
    if isinstance(n_neighbors, str):
        validation.validate_choice("n_neighbors", n_neighbors, ["all"])
        return None
    return validation.validate_integer("n_neighbors", n_neighbors, 1)


def _build_gaussian_distribution(
    graph: Graph, sigma: float, log_roots: FloatArray, condition: tuple[Any, Any]
) -> tuple[ForestDistribution, FloatArray | None]:
    with np.errstate(over="ignore"):
        logs = -0.5 * (graph.weight / sigma) ** 2
    distribution = build_distribution(replace(graph, weight=logs, weight_type="similarity"), log_roots, is_log=True)
    log_prior = read_tree_count_prior(distribution, *condition)
    if (is_representable := logs >= -MAX_LOG_WEIGHT).all():
        return distribution, log_prior
    # Such light edges are never drawn, unless every forest needs one.
    subgraph = replace(
        distribution.graph,
        source=graph.source[is_representable],
        target=graph.target[is_representable],
        weight=logs[is_representable],
    )
    try:
        distribution = build_distribution(subgraph, log_roots, is_log=True)
        return distribution, read_tree_count_prior(distribution, *condition)
    except InputError as error:
        raise LimitError(
            f"Every forest needs an edge over {(2 * MAX_LOG_WEIGHT) ** 0.5:.2g} times sigma, which is the limit. "
            "Increase sigma, or allow more trees."
        ) from error
