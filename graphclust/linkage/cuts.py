"""Single-linkage clusters: cuts of the minimum spanning forest, by number of clusters and by threshold."""

import math
from typing import Any, Unpack

import numpy as np

from graphclust.core.typing import IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.components import label_components
from graphclust.graph.conversion import DataOptions
from graphclust.graph.partitioned_table import PartitionedEdgeTable
from graphclust.graph.points import Points
from graphclust.linkage.radius_components import label_radius_components
from graphclust.linkage.spanning_tree import (
    TreeResult,
    build_partitioned_tree,
    compute_max_weight,
    get_weight_type,
    mark_joining_edges,
    read_linkage_input,
    resolve_threshold,
    spanning_tree,
    validate_cut_parameters,
    validate_threshold_parameters,
)
from graphclust.neighbors.distances import build_metric_space
from graphclust.neighbors.exact import build_search_index, require_search_memory
from graphclust.partition.relabeling import relabel_by_size
from graphclust.runtime.parallel import use_dask_client


def mst_clusters(
    data: Any,
    n_clusters: int,
    min_cluster_size: int | None = None,
    *,
    client: Any = None,
    **options: Unpack[DataOptions],
) -> TreeResult:
    """Find exactly ``n_clusters`` clusters, by removing the weakest edges of the minimum spanning forest.

    Parameters
    ----------
    data : points, distance matrix or weighted graph
        In any form that docs/inputs.md lists.
    n_clusters : int
        The number of clusters.
    min_cluster_size : int, optional
        An edge is removed only if this many nodes remain on each side, so outliers stay in the nearest cluster.
        Smaller components of a graph are strays, which ``n_clusters`` does not count.
    client : dask.distributed.Client, optional
        The cluster on which the search among points runs, or on which a dask edge table is reduced.
    **options
        ``metric``, ``distance``, ``similarity``, ``weighted`` and ``combine`` say how to read ``data``.

    Returns
    -------
    TreeResult

    Raises
    ------
    InputError
        If the data is invalid or has no weights, or no cut gives ``n_clusters`` clusters.

    Examples
    --------
    >>> points = [0, 1, 2, 10, 11, 12, 40]
    >>> mst_clusters(points, 2).labels.tolist()
    [0, 0, 0, 0, 0, 0, 1]
    >>> mst_clusters(points, 2, min_cluster_size=2).labels.tolist()
    [1, 1, 1, 0, 0, 0, 0]
    """
    data = read_linkage_input(data, options)
    validate_cut_parameters(data.n_nodes, n_clusters, min_cluster_size)  # before the slow part
    options = options if isinstance(data, PartitionedEdgeTable) else {}
    return spanning_tree(data, client=client, **options).cut(n_clusters, min_cluster_size)


def threshold_clusters(
    data: Any,
    r: float | None = None,
    inclusive: bool = False,
    fraction: float | None = None,
    *,
    client: Any = None,
    **options: Unpack[DataOptions],
) -> TreeResult:
    """Join the nodes whose distance is below a threshold, or whose similarity is above it.

    Parameters
    ----------
    data : points, distance matrix or weighted graph
        In any form that docs/inputs.md lists.
    r : float, optional
        The threshold. For similarities it may be negative.
    inclusive : bool, default=False
        Whether a weight equal to the threshold joins its nodes.
    fraction : float, optional
        ``r`` as a fraction of the largest distance between points, or of the largest edge weight of a graph.
        Pass exactly one of the two.
    client : dask.distributed.Client, optional
        The cluster on which the search among points runs, or on which a dask edge table is reduced.
    **options
        ``metric``, ``distance``, ``similarity``, ``weighted`` and ``combine`` say how to read ``data``.

    Returns
    -------
    TreeResult
        ``details["threshold"]`` holds the threshold that was used.

    Raises
    ------
    InputError
        If the data or a parameter is invalid, or the graph has no weights.

    Examples
    --------
    >>> threshold_clusters([0, 1, 5], 1).n_clusters, threshold_clusters([0, 1, 5], 1, inclusive=True).n_clusters
    (3, 2)
    >>> threshold_clusters([0, 1, 5], fraction=0.5).labels.tolist()
    [0, 0, 1]
    """
    parameters = validate_threshold_parameters(r, inclusive, fraction)
    data = read_linkage_input(data, options)
    if isinstance(data, PartitionedEdgeTable):
        tree = build_partitioned_tree(data, options, client, needs_max_weight=fraction is not None)
        return tree.threshold(r, inclusive, fraction)
    weight_type = get_weight_type(data) if isinstance(data, Graph) else "distance"
    max_weight = None if fraction is None else compute_max_weight(data)
    threshold, inclusive = resolve_threshold(parameters, weight_type, max_weight)
    if isinstance(data, Graph):
        edges = np.flatnonzero(mark_joining_edges(data.weight, weight_type, threshold, inclusive))
        labels = label_components(data.n_nodes, data.source[edges], data.target[edges])
    else:
        with use_dask_client(client):
            labels = _threshold_points(data, threshold, inclusive)
    return TreeResult(
        labels=relabel_by_size(labels),
        keys=data.keys,
        method="threshold",
        parameters=parameters,
        details={"threshold": threshold},
        data=data,
    )


def _threshold_points(points: Points, threshold: float, inclusive: bool) -> IntArray:
    if not threshold and not inclusive:
        return np.arange(points.n_nodes)
    require_search_memory(points, 1)
    space = build_metric_space(points)
    search_index, radius = build_search_index(space), threshold if inclusive else math.nextafter(threshold, 0)
    return label_radius_components(search_index, space.to_reduced_radius(radius))[search_index.inverse]
