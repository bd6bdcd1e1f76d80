"""Clusters of bounded diameter."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, Unpack

import numpy as np

from graphclust.core.errors import InputError
from graphclust.core.typing import IntArray
from graphclust.graph.adjacency import Adjacency, Graph
from graphclust.graph.components import label_components
from graphclust.graph.conversion import DataOptions, convert_data
from graphclust.graph.edge_list import EdgeList
from graphclust.graph.grouping import group_by_label
from graphclust.graph.shortest_paths import compute_graph_diameter, create_search_state
from graphclust.linkage.boruvka import build_boruvka_tree
from graphclust.linkage.diameter_merging import (
    SHORTEST_PATH,
    ClusterLists,
    DistanceSource,
    MergeLevel,
    create_singletons,
    merge_clusters,
)
from graphclust.linkage.hub_labeling import HubLabels, LabelRows, split_hubs
from graphclust.linkage.spanning_tree import validate_limit_parameters
from graphclust.neighbors.diameter import compute_diameter
from graphclust.neighbors.distances import PRECOMPUTED, SQUARED, MetricSpace, build_metric_space
from graphclust.neighbors.exact import build_search_index
from graphclust.neighbors.kd_tree import KDTree
from graphclust.neighbors.sparse_distances import NO_SPARSE_ROWS
from graphclust.partition.relabeling import relabel_by_size
from graphclust.partition.result import Result
from graphclust.runtime import progress

# Of max_diameter. Tight clusters form first, so that a cluster does not absorb the border of its neighbor.
_LEVEL_FRACTIONS = (0.25, 0.5, 0.7, 1.0)
_TRIANGLE_TOLERANCE = 1 - 1e-9  # rounded lengths may break the triangle inequality by this much
_STAGE = "Merging clusters"

_NO_INDICES = np.empty(0, np.int32)
_NO_TREE = KDTree(np.empty((0, 0, 0)), np.empty((0, 0, 0)), np.empty(0, np.int64), _NO_INDICES, False)
_NO_ROWS = np.zeros(1, np.int64), _NO_INDICES, np.empty(0)
_NO_PATHS = create_search_state(Adjacency(*_NO_ROWS))
_NO_HUBS = HubLabels(LabelRows(*_NO_ROWS), LabelRows(*_NO_ROWS), np.empty(0))


def diameter_clusters(
    data: Any, max_diameter: float | None = None, fraction: float | None = None, **options: Unpack[DataOptions]
) -> Result:
    """Find clusters whose diameter is at most a limit, and of which no two could merge within it.

    On a graph, distances are shortest paths in the whole graph, and count edges if it has no weights. The number of
    clusters is not the minimum, which is NP-hard to find.

    Parameters
    ----------
    data : points, distance matrix or weighted graph
        In any form that docs/inputs.md lists.
    max_diameter : float, optional
        The largest distance allowed within a cluster.
    fraction : float, optional
        ``max_diameter`` as a fraction of the data's diameter. Pass exactly one of the two.
    **options
        ``metric``, ``distance``, ``similarity``, ``weighted`` and ``combine`` say how to read ``data``.

    Returns
    -------
    Result
        ``details["max_diameter"]`` holds the limit that was used.

    Raises
    ------
    InputError
        If the data or a parameter is invalid, or the weights are similarities.

    Examples
    --------
    >>> diameter_clusters([0, 1, 2, 3, 10], 1.5).labels.tolist()
    [0, 0, 1, 1, 2]
    >>> diameter_clusters([0, 1, 2, 3, 10], fraction=0.3).labels.tolist()
    [0, 0, 0, 0, 1]
    """
    parameters = validate_limit_parameters("max_diameter", max_diameter, fraction)
    data = convert_data(data, **options)
    if isinstance(data, Graph) and data.weight_type == "similarity":
        raise InputError(
            "A diameter needs distances, but these weights are similarities. Convert them to distances, pass "
            "weighted=False to count edges, or use threshold_clusters."
        )
    source = data if isinstance(data, Graph) else build_metric_space(data)
    if fraction is None:
        max_diameter = parameters["max_diameter"]
    else:
        diameter = compute_graph_diameter(source) if isinstance(source, Graph) else compute_diameter(source)
        max_diameter = parameters["fraction"] * diameter
    if isinstance(source, MetricSpace):
        labels = np.zeros(len(source), np.int64) if fraction == 1 else _cluster_points(source, max_diameter)
    elif fraction == 1:
        labels = label_components(source.n_nodes, source.source, source.target)
    else:
        labels = _cluster_graph(source, max_diameter)
    return Result(
        labels=relabel_by_size(labels),
        keys=data.keys,
        method="diameter",
        parameters=parameters,
        details={"max_diameter": max_diameter},
        data=data,
    )


def _cluster_graph(graph: Graph, max_diameter: float) -> IntArray:
    is_exact = (graph.weight % 1 == 0).all() and max_diameter < 2**53
    hubs, graph_without_hubs = split_hubs(graph, max_diameter)
    source = DistanceSource(
        SHORTEST_PATH,
        np.empty((0, 0)),
        _NO_TREE,
        create_search_state(graph_without_hubs.adjacency),
        hubs,
        NO_SPARSE_ROWS,
    )
    return _merge_by_level(
        source, graph.n_nodes, max_diameter, 1.0 if is_exact else _TRIANGLE_TOLERANCE, lambda _: _NO_INDICES
    )


def _cluster_points(space: MetricSpace, max_diameter: float) -> IntArray:
    search_index = build_search_index(space)
    n_nodes, space = len(search_index.space), search_index.space
    # Without a k-d tree, the spanning tree shows which points a radius can connect.
    edges = None if search_index.tree else build_boruvka_tree(search_index)
    source = DistanceSource(
        space.kind, space.dense_coordinates, search_index.tree or _NO_TREE, _NO_PATHS, _NO_HUBS, space.sparse_rows
    )
    tolerance = -np.inf if space.kind == PRECOMPUTED else _TRIANGLE_TOLERANCE  # a user's matrix need not be a metric
    leaders = _merge_by_level(
        source,
        n_nodes,
        space.to_reduced_radius(max_diameter),
        tolerance,
        lambda limit: _find_successors(n_nodes, edges, limit),
    )
    return leaders[search_index.inverse]


def _find_successors(n_nodes: int, edges: EdgeList | None, limit: float) -> IntArray:
    if edges is None:
        return _NO_INDICES
    labels = label_components(n_nodes, *edges.take(edges.weight <= limit)[:2])
    order, successor = group_by_label(labels, n_nodes).members, np.full(n_nodes, -1, np.int32)
    successor[order[:-1]] = np.where(np.diff(labels[order]) == 0, order[1:], -1)
    return successor


def _merge_by_level(
    source: DistanceSource,
    n_nodes: int,
    max_diameter: float,
    tolerance: float,
    find_successors: Callable[[float], IntArray],
) -> IntArray:
    """Return labels from passes at increasing limits, up to the reduced distance ``max_diameter``."""
    clusters, power = create_singletons(n_nodes), 2 if source.kind == SQUARED else 1
    for level_index, fraction in enumerate(_LEVEL_FRACTIONS):
        limit = max_diameter * fraction**power
        # The first pass makes balls of half the limit, which fit without a check.
        search_radius = limit if level_index else limit * (_TRIANGLE_TOLERANCE**2 / 2) ** power
        triangle_bound = limit ** (1 / power) * tolerance if tolerance > 0 else tolerance
        _run_interruptible(
            source,
            MergeLevel(limit, search_radius, triangle_bound, find_successors(search_radius)),
            clusters,
            level_index,
        )
    return label_components(n_nodes, np.arange(n_nodes, dtype=np.int32), clusters.leader)


def _run_interruptible(source: DistanceSource, level: MergeLevel, clusters: ClusterLists, level_index: int) -> None:
    """Run one pass. It cannot be split into short tasks, so it runs on another thread while this one handles Ctrl-C."""
    n_nodes, pool = len(clusters.leader), ThreadPoolExecutor(1)
    future = pool.submit(merge_clusters, source, level, clusters)
    try:
        while wait([future], timeout=0.2).not_done:
            progress.report_progress(
                _STAGE, level_index * n_nodes + int(clusters.signal[0]), len(_LEVEL_FRACTIONS) * n_nodes
            )
        future.result()
    finally:
        clusters.signal[1] = not future.done()
        pool.shutdown(wait=False)
    progress.report_progress(_STAGE, (level_index + 1) * n_nodes, len(_LEVEL_FRACTIONS) * n_nodes)
