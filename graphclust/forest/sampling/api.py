"""Random spanning forests of a graph."""

from typing import Any, Unpack

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.forest.sampling.configuration import build_sampling_config, draw_forests, warn_unless_mixed
from graphclust.forest.sampling.draws import ForestDraws
from graphclust.forest.sampling.tree_count import read_tree_count_prior
from graphclust.forest.sampling.weights import build_distribution, build_log_graph, read_log_root_weights
from graphclust.graph.adjacency import Graph
from graphclust.graph.conversion import DataOptions, convert_data
from graphclust.graph.similarity import convert_to_similarities
from graphclust.runtime.parallel import use_dask_client
lazy from graphclust.construction.neighbor_graph import build_neighbor_graph


def sample_forests(
    data: Any,
    root_weight: Any = None,
    n_draws: int = 1000,
    seed: int = 0,
    *,
    n_trees: int | None = None,
    tree_prior: Any = None,
    log_root_weight: Any = None,
    log_similarity: str | bool | None = None,
    keep: int | None = None,
    pairs: Any = None,
    n_chains: int = 4,
    warm_up: int | None = None,
    thin: int | None = None,
    client: Any = None,
    **options: Unpack[DataOptions],
) -> ForestDraws:
    """Draw rooted spanning forests with probability proportional to the product of edge and root weights.

    Draws are exact and independent, unless bottlenecks slow the random walk on a graph of over 2,000 nodes. They then
    come from Markov chains: see ``independent``, ``r_hat`` and ``ess`` of the result.

    Parameters
    ----------
    data : graph or array-like
        Points and distances are converted to similarities on a neighbor graph, as in ``forest_clusters``.
    root_weight : float, array-like or dict, optional
        The weight of each node as a root. Larger values give more trees. Required unless ``n_trees`` is set.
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
    log_similarity : str or bool, optional
        The edge attribute that holds log similarities, or True for the entries of a matrix.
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
        ``metric``, ``distance``, ``similarity``, ``weighted`` and ``combine`` as for the clustering methods.

    Returns
    -------
    draws : ForestDraws

    Raises
    ------
    InputError
        If an argument is invalid, or no forest has positive probability.
    LimitError
        If the draws do not fit in memory, or the prior's acceptance rate is too low.

    Examples
    --------
    >>> import networkx as nx
    >>> draws = sample_forests(nx.barbell_graph(5, 0), n_trees=2, n_draws=200)
    >>> draws.labels.shape, draws.independent
    ((200, 10), True)
    >>> draws.co_clustering(0, 1) > 0.7 > 0.4 > draws.co_clustering(0, 9)
    True
    """
    if log_similarity is None or log_similarity is False:
        source, is_log = convert_data(data, **options), False
    elif options:
        raise InputError(
            f"log_similarity={log_similarity!r} defines the weights. Omit {validation.format_values(options)}."
        )
    else:
        source, is_log = build_log_graph(data, log_similarity), True
    config = build_sampling_config(source.keys, n_draws, seed, keep, pairs, n_chains, warm_up, thin, client)
    log_roots = read_log_root_weights(source.keys, root_weight, log_root_weight, n_trees)
    with use_dask_client(client):
        graph = source if isinstance(source, Graph) else build_neighbor_graph(source)
        distribution = build_distribution(convert_to_similarities(graph), log_roots, is_log=is_log)
        log_prior = read_tree_count_prior(distribution, n_trees, tree_prior)
        forests = draw_forests(distribution, log_prior, config)
    draws = ForestDraws(
        keys=source.keys,
        support=describe_support(graph),
        parameters={"n_draws": config.n_draws, "n_trees": n_trees and int(n_trees), "seed": config.seed},
        forests=forests,
        distribution=distribution,
        log_prior=log_prior,
        data=None if is_log else source,
    )
    warn_unless_mixed(draws.r_hat, draws.n_draws)
    return draws


def describe_support(graph: Graph) -> str:
    """Describe the edges that a forest may use."""
    return f"a graph of {graph.n_neighbors} nearest neighbors" if graph.n_neighbors else "the given graph"
