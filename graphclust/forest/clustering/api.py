"""``forest_clusters``: one partition with confidences, from the consensus of random spanning forests."""

from dataclasses import replace
from functools import cache
from typing import Any, Unpack

import numpy as np

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.forest.clustering.features import prepare_with_features
from graphclust.forest.clustering.partitioned.pipeline import cluster_partitioned_table
from graphclust.forest.clustering.pipeline import cluster_prepared_data
from graphclust.forest.clustering.preparation import PreparedData, prepare_data
from graphclust.forest.clustering.stages import ClusteringConfig
from graphclust.graph.adjacency import Graph
from graphclust.graph.conversion import (
    Data,
    DataOptions,
    convert_data,
    find_partitioned_table,
    read_weight_rules,
    validate_options,
)
from graphclust.graph.features import convert_features
from graphclust.graph.partitioned_table import LOADED_BYTES_PER_EDGE, PartitionedEdgeTable
from graphclust.graph.similarity import N_NEIGHBORS
from graphclust.hierarchy.api import cluster_with_hierarchy
from graphclust.partition.consensus_edges import select_consensus_edges
from graphclust.partition.relabeling import relabel_with_strays
from graphclust.partition.result import Result
from graphclust.runtime import memory
from graphclust.runtime.parallel import use_dask_client

_BYTES_PER_EDGE, _BYTES_PER_NODE = 150, 1200  # measured peaks, beyond the input itself
_DEFAULT_MAX_EDGES = 10_000_000  # a constant, so that a partitioned table gives one result on every machine


def forest_clusters(
    data: Any,
    n_clusters: int | None = None,
    seed: int = 0,
    *,
    min_cluster_size: int = 1,
    hierarchy: bool = False,
    max_cluster_size: int | None = None,
    previous: Result | None = None,
    features: Any = None,
    max_edges: int | None = None,
    client: Any = None,
    **options: Unpack[DataOptions],
) -> Result:
    """Cluster points or a graph, with a calibrated confidence for each node.

    Random spanning forests are refined into partitions at many resolutions, and one level of their consensus is
    selected. For draws from a stated posterior, see ``forest_posterior``.

    Parameters
    ----------
    data : graph, edge table, sparse matrix or array-like of shape (n_nodes, n_features)
        The graph or the points.
    n_clusters : int, optional
        Number of clusters, excluding strays. By default it is selected, and is 1 only if a null model fits the data.
    seed : int
        The same seed gives the same result on any number of threads or machines.
    min_cluster_size : int
        Smaller clusters are merged into a neighbor, and smaller components become strays.
    hierarchy : bool
        Whether to fill ``result.levels`` with nested partitions from coarse to fine.
    max_cluster_size : int, optional
        Upper bound on the size of the finest clusters. ``labels`` are then the finest level, and ``n_clusters``
        counts the coarsest one.
    previous : Result, optional
        A result to update. Communities that the changes do not touch keep their members and numbers.
    features : array-like of shape (n_nodes, n_features), DataFrame indexed by key, or str, optional
        Features of a graph's nodes, or the name of the node attribute that holds them. They are compared by
        ``metric``, and weighed against the links automatically. Rows may be missing.
    max_edges : int, optional
        A dask edge table with more rows is not loaded: forests are drawn on samples of this many edges, and the other
        stages run on its partitions. By default a table is loaded if it fits in memory, and else sampled to ten million
        edges. Distances, ``hierarchy``, ``max_cluster_size``, ``previous`` and ``features`` need the loaded table.
    client : dask.distributed.Client, optional
        Distributes the neighbor search and the draws, or processes the partitions of a dask edge table.
    **options
        ``metric``, ``similarity``, ``distance`` and the other options that say how to read ``data``.

    Returns
    -------
    Result
        Every cluster of a graph is connected. Isolated nodes and tiny components are numbered after the clusters and
        flagged in ``result.strays``. ``result.details["k_reason"]`` explains a selected number of clusters.

    Raises
    ------
    InputError
        If a parameter is invalid, or the data cannot be divided into ``n_clusters`` clusters.
    LimitError
        If the estimated memory is not available.

    Examples
    --------
    >>> result = forest_clusters([0.0, 0.1, 0.2, 0.3, 9.0, 9.1, 9.2])
    >>> result.labels.tolist(), round(result.same_cluster(0, 3), 1)
    ([0, 0, 0, 0, 1, 1, 1], 1.0)
    """
    needs_all_edges = bool(hierarchy) or any(value is not None for value in (max_cluster_size, previous, features))
    max_edges = None if max_edges is None else validation.validate_integer("max_edges", max_edges, 1)
    data = find_partitioned_table(data, options) or data
    if needs_all_edges or not _is_too_large_to_load(data, options, max_edges):
        data = _convert_input(data, features, options)
    if n_clusters is not None:
        n_clusters = validation.validate_integer("n_clusters", n_clusters, 1, data.n_nodes)
    config = ClusteringConfig(
        n_clusters,
        validation.validate_integer("min_cluster_size", min_cluster_size, 1, data.n_nodes // (n_clusters or 1)),
        validation.validate_seed(seed),
        validation.validate_boolean("hierarchy", hierarchy),
    )
    parameters = {name: getattr(config, name) for name in ("n_clusters", "min_cluster_size", "hierarchy", "seed")}
    if isinstance(data, PartitionedEdgeTable):
        max_edges = max_edges or _DEFAULT_MAX_EDGES
        n_bytes = _estimate_graph_memory(data.n_nodes, min(data.n_edges, max_edges))
        memory.require_memory(n_bytes, f"Clustering a dask table with max_edges={max_edges}", "Lower max_edges.")
        with use_dask_client(client):  # validates it; the draws stay here, since a worker need not fit max_edges
            rules = read_weight_rules(data, options, "positive")
        return cluster_partitioned_table(data, rules, config, parameters, max_edges, client)
    advice = "Cluster a subgraph, or drop weak edges." if isinstance(data, Graph) else "Use fewer rows or columns."
    memory.require_memory(estimate_forest_memory(data), f"Clustering {data.n_nodes:,} nodes", advice)
    get_prepared = cache(lambda: _prepare(data, config))
    is_similarity_graph = isinstance(data, Graph) and data.weight_type != "distance" and not data.features
    with use_dask_client(client):
        return cluster_with_hierarchy(
            data,
            parameters=parameters,
            max_cluster_size=max_cluster_size,
            previous=previous,
            get_similarity_graph=lambda: data if is_similarity_graph else get_prepared().build_input_graph(data.keys),
            run_forest=lambda: _build_result(data, get_prepared(), config, parameters),
        )


def estimate_forest_memory(data: Data) -> int:
    """Estimate the peak memory of ``forest_clusters``.

    Parameters
    ----------
    data : Graph or Points
        The input.

    Returns
    -------
    n_bytes : int
    """
    if isinstance(data, Graph):
        feature_bytes = 2 * estimate_forest_memory(data.features.points) if data.features else 0
        return _estimate_graph_memory(data.n_nodes, data.n_edges) + feature_bytes
    return (_BYTES_PER_NODE + _BYTES_PER_EDGE * N_NEIGHBORS) * data.n_nodes + 8 * data.values.size


def _estimate_graph_memory(n_nodes: int, n_edges: int) -> int:
    return _BYTES_PER_NODE * n_nodes + _BYTES_PER_EDGE * n_edges


def _is_too_large_to_load(data: Any, options: DataOptions, max_edges: int | None) -> bool:
    """Return whether ``data`` is a dask edge table without distances that is too large to load."""
    if not isinstance(data, PartitionedEdgeTable) or "distance" in validate_options(options):
        return False
    if max_edges is not None:
        return data.n_edges > max_edges
    n_bytes = _estimate_graph_memory(data.n_nodes, data.n_edges) + LOADED_BYTES_PER_EDGE * data.n_edges
    return n_bytes > memory.get_available_memory()


def _convert_input(data: Any, features: Any, options: DataOptions) -> Data:
    """Convert ``data``, and attach ``features``, to which the ``metric`` option then applies."""
    if features is None:
        return convert_data(data, **options)
    metric = options.pop("metric", None)
    if not isinstance(graph := convert_data(data, **options), Graph):
        raise InputError(
            f"features needs a graph as data, but data is {graph.n_nodes:,} points. Omit features, or join the columns."
        )
    return replace(graph, features=convert_features(features, graph.keys, metric))


def _prepare(data: Data, config: ClusteringConfig) -> PreparedData:
    if isinstance(data, Graph) and data.features:
        return prepare_with_features(data, data.features, config.seed)
    return prepare_data(data, config.n_clusters or 1)


def _build_result(data: Data, prepared: PreparedData, config: ClusteringConfig, parameters: dict[str, Any]) -> Result:
    clustering, is_stray = cluster_prepared_data(prepared, config)
    nodes, recall = prepared.node_indices, prepared.graph.recall
    labels, memberships, is_stray = clustering.labels[nodes], clustering.memberships.take(nodes), is_stray[nodes]
    edges = prepared.list_input_edges()
    levels = [relabel_with_strays(level[nodes], is_stray) for level in clustering.levels if config.hierarchy]
    return Result(
        labels=relabel_with_strays(labels, is_stray),
        keys=data.keys,
        method="forest",
        parameters=parameters,
        confidence=memberships.get_probabilities(labels),
        coclustering=memberships,
        consensus_pairs=select_consensus_edges(labels, *edges, memberships.compute_pair_probabilities(*edges)),
        stray_indices=np.flatnonzero(is_stray),
        levels=np.array(levels) if levels else None,
        details=clustering.details if recall is None else clustering.details | {"neighbor_recall": recall},
        data=data,
    )
