"""The minimum spanning forest, as an object that can be cut repeatedly."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Unpack

import numpy as np
lazy import pandas as pd

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.graph.adjacency import Graph, WeightType
from graphclust.graph.components import label_components
from graphclust.graph.conversion import Data, DataOptions, convert_data, find_partitioned_table
from graphclust.graph.edge_weights import build_simple_graph
from graphclust.graph.keys import Keys
from graphclust.graph.partitioned_table import PartitionedEdgeTable
from graphclust.graph.points import Points
from graphclust.linkage.boruvka import TREE_NEIGHBORS, build_boruvka_tree, to_input_edges
from graphclust.linkage.kruskal import find_spanning_forest
from graphclust.linkage.partitioned_forest import reduce_to_forest
from graphclust.linkage.prim import build_prim_tree, should_use_prim
from graphclust.linkage.rooted_forest import (
    RootedForest,
    build_linkage_matrix,
    build_rooted_forest,
    cut_with_min_size,
    find_path,
)
from graphclust.neighbors.diameter import compute_diameter
from graphclust.neighbors.distances import build_metric_space
from graphclust.neighbors.exact import build_search_index, require_search_memory
from graphclust.partition.relabeling import relabel_by_size
from graphclust.partition.result import Result
from graphclust.runtime.parallel import use_dask_client


class Link(NamedTuple):
    """An edge of the tree: the keys of its endpoints, and its distance or similarity."""

    source: Any
    target: Any
    weight: float


@dataclass(frozen=True)
class Chain:
    """The path in the tree between two nodes. It is a minimax path: no path in the data has a stronger weakest edge."""

    nodes: list[Any]
    weights: list[float]  # of the edge from each node to the next
    weakest: Link | None  # the longest distance or least similarity; None from a node to itself


@dataclass(frozen=True, eq=False, repr=False)
class SpanningTree:
    """A minimum spanning forest (maximum, for similarities). Its edges are sorted from the strongest to the weakest."""

    keys: Keys
    source: IntArray  # (n_nodes - n_components,) node indices
    target: IntArray
    weight: FloatArray
    weight_type: WeightType
    data: Data | None = None
    max_weight: float | None = None  # of a graph that was too large to attach as data

    @property
    def n_components(self) -> int:
        """The number of trees: 1 for points and connected graphs."""
        return len(self.keys) - len(self.source)

    def cut(self, n_clusters: int, min_cluster_size: int | None = None) -> TreeResult:
        """Return the result of ``mst_clusters``, which documents ``n_clusters`` and ``min_cluster_size``."""
        n_clusters, min_cluster_size = validate_cut_parameters(len(self.keys), n_clusters, min_cluster_size)
        parameters = {"n_clusters": n_clusters, "min_cluster_size": min_cluster_size}
        if min_cluster_size == 1:
            self._validate_component_count(n_clusters, self.n_components, "components")
            return self._build_result(slice(len(self.keys) - n_clusters), "mst", parameters)
        labels = label_components(len(self.keys), self.source, self.target)
        is_large = np.bincount(labels) >= min_cluster_size
        n_large = int(is_large.sum())
        self._validate_component_count(n_clusters, n_large, f"components of at least {min_cluster_size} nodes")
        is_kept = cut_with_min_size(self._rooted, n_clusters - n_large, min_cluster_size)
        if (n_reached := n_large + len(is_kept) - int(is_kept.sum())) < n_clusters:
            raise InputError(
                f"Cutting the weakest edges gives only {n_reached} clusters of at least {min_cluster_size} nodes, "
                f"not n_clusters={n_clusters}. Lower n_clusters or min_cluster_size."
            )
        return self._build_result(
            is_kept, "mst", parameters, None if is_large.all() else np.flatnonzero(~is_large[labels])
        )

    def threshold(self, r: float | None = None, inclusive: bool = False, fraction: float | None = None) -> TreeResult:
        """Return the result of ``threshold_clusters``, which documents ``r``, ``inclusive`` and ``fraction``."""
        parameters = validate_threshold_parameters(r, inclusive, fraction)
        max_weight = None if fraction is None else self._max_weight
        threshold, inclusive = resolve_threshold(parameters, self.weight_type, max_weight)
        is_kept = mark_joining_edges(self.weight, self.weight_type, threshold, inclusive)
        return self._build_result(is_kept, "threshold", parameters, threshold=threshold)

    def chain(self, i: Any, j: Any) -> Chain:
        """Return the path between two nodes, and its weakest edge.

        Parameters
        ----------
        i, j : hashable
            The node keys.

        Returns
        -------
        Chain

        Raises
        ------
        InputError
            If a key is unknown, or the nodes are in different components.
        """
        indices, edges = find_path(self._rooted, *self.keys.get_indices([i, j]).tolist())
        if not indices:
            raise InputError(f"No chain joins {i!r} and {j!r}: they are in different components of the graph.")
        nodes, weights = [self.keys.as_list[index] for index in indices], self.weight[edges].tolist()
        if not edges:
            return Chain(nodes, weights, None)
        step = edges.index(max(edges))
        return Chain(nodes, weights, Link(nodes[step], nodes[step + 1], weights[step]))

    def to_linkage(self) -> FloatArray:
        """Return the single-linkage matrix (n_nodes - 1, 4) for ``scipy.cluster.hierarchy``.

        A similarity s merges at the height ``max(0, largest similarity) - s``. Components merge last, at infinity.
        """
        n_nodes = len(self.keys)
        heights = self.weight if self.weight_type == "distance" else self.weight.max(initial=0) - self.weight
        roots = np.unique(label_components(n_nodes, self.source, self.target), return_index=True)[1].astype(np.int32)
        rows = build_linkage_matrix(
            n_nodes, np.concatenate([self.source, roots[:-1]]), np.concatenate([self.target, roots[1:]])
        )
        rows[:, 2] = np.concatenate([heights, np.full(len(roots) - 1, np.inf)])
        return rows

    def to_frame(self) -> pd.DataFrame:
        """Return the edges as a DataFrame, strongest first: source, target, and distance or similarity."""
        index = self.keys.to_index().to_flat_index()
        return pd.DataFrame({"source": index[self.source], "target": index[self.target], self.weight_type: self.weight})

    @cached_property
    def _rooted(self) -> RootedForest:
        return build_rooted_forest(len(self.keys), self.source, self.target)

    @cached_property
    def _max_weight(self) -> float:
        return compute_max_weight(_require_data(self.data)) if self.max_weight is None else self.max_weight

    def _validate_component_count(self, n_clusters: int, n_components: int, name: str) -> None:
        if n_clusters < n_components:
            raise InputError(
                f"The graph has {n_components} {name}, which no cut can join, so n_clusters={n_clusters} is too low. "
                f"Set it to at least {n_components}, or raise min_cluster_size to leave small components out."
            )

    def _build_result(
        self, is_kept: Any, method: str, parameters: dict[str, Any], strays: IntArray | None = None, **details: float
    ) -> TreeResult:
        labels = relabel_by_size(label_components(len(self.keys), self.source[is_kept], self.target[is_kept]))
        tree = {"tree_source": self.source, "tree_target": self.target, "tree_weight": self.weight}
        return TreeResult(
            labels=labels,
            keys=self.keys,
            method=method,
            parameters=parameters,
            stray_indices=strays,
            details={**details, **tree, "tree_meaning": self.weight_type},
            data=self.data,
        )

    def __repr__(self) -> str:
        return f"<SpanningTree: {len(self.keys)} nodes, {len(self.source)} edges, {self.weight_type}>"


class TreeResult(Result):
    """The result of cutting a spanning tree."""

    @cached_property
    def tree(self) -> SpanningTree:
        """The tree, for further cuts. If this cut did not need it, it is built on first use."""
        if "tree_weight" not in self.details:
            return spanning_tree(_require_data(self.data))
        source, target = (np.ascontiguousarray(self.details[f"tree_{end}"], np.int32) for end in ("source", "target"))
        weight, weight_type = self.details["tree_weight"], self.details["tree_meaning"]
        return SpanningTree(self.keys, source, target, weight, weight_type, self.data)

    def chain(self, i: Any, j: Any) -> Chain:
        """Return ``tree.chain(i, j)``, which shows why the keys ``i`` and ``j`` share a cluster or not."""
        return self.tree.chain(i, j)


def spanning_tree(data: Any, *, client: Any = None, **options: Unpack[DataOptions]) -> SpanningTree:
    """Build the exact minimum spanning forest of points or a weighted graph; for similarities, the maximum one.

    Of edges with equal weights, the one between earlier nodes is the stronger.

    Parameters
    ----------
    data : points, distance matrix or weighted graph
        In any form that docs/inputs.md lists.
    client : dask.distributed.Client, optional
        The cluster on which the search among points runs, or on which a dask edge table is reduced.
    **options
        ``metric``, ``distance``, ``similarity``, ``weighted`` and ``combine`` say how to read ``data``.

    Returns
    -------
    SpanningTree

    Raises
    ------
    InputError
        If the data is invalid, or is a graph without weights.

    Examples
    --------
    >>> tree = spanning_tree([0, 1, 5, 7])
    >>> tree.weight.tolist(), tree.cut(2).labels.tolist(), tree.threshold(1.5).n_clusters
    ([1.0, 2.0, 4.0], [0, 0, 1, 1], 3)
    >>> tree.chain(0, 3).weakest
    Link(source=1, target=2, weight=4.0)
    """
    data = read_linkage_input(data, options)
    if isinstance(data, PartitionedEdgeTable):
        return build_partitioned_tree(data, options, client)
    with use_dask_client(client):
        graph = data if isinstance(data, Graph) else _build_point_tree(data)
    return SpanningTree(graph.keys, *find_spanning_forest(graph), get_weight_type(graph), data)


def read_linkage_input(data: Any, options: DataOptions) -> Data | PartitionedEdgeTable:
    """Convert ``data`` with signed weights. A dask edge table is not loaded."""
    table = find_partitioned_table(data, options)
    return convert_data(data, "signed", **options) if table is None else table


def build_partitioned_tree(
    table: PartitionedEdgeTable, options: DataOptions, client: Any, *, needs_max_weight: bool = False
) -> SpanningTree:
    """Return the spanning tree of a dask edge table. The parameters are those of ``reduce_to_forest``."""
    forest, max_weight = reduce_to_forest(table, options, "signed", client, needs_max_weight=needs_max_weight)
    return SpanningTree(forest.keys, *find_spanning_forest(forest), get_weight_type(forest), None, max_weight)


def _build_point_tree(points: Points) -> Graph:
    require_search_memory(points, TREE_NEIGHBORS)
    space = build_metric_space(points)
    if should_use_prim(space):
        return build_simple_graph(points.keys, *build_prim_tree(space), "distance")
    search_index = build_search_index(space)
    return build_simple_graph(points.keys, *to_input_edges(search_index, build_boruvka_tree(search_index)), "distance")


def get_weight_type(graph: Graph) -> WeightType:
    """Return the weight type of ``graph``. A graph with edges and no weights is an InputError."""
    if graph.weight_type is None and graph.n_edges:
        raise InputError(
            "The graph has no weights, so every spanning tree is as good as any other and a cut would be arbitrary. "
            "Name the weights with distance= or similarity=, or use forest_clusters, which needs none."
        )
    return graph.weight_type or "distance"


def compute_max_weight(data: Data) -> float:
    """Return the value that ``fraction`` multiplies: the diameter of points, or the largest weight of a graph."""
    return float(compute_diameter(build_metric_space(data)) if isinstance(data, Points) else data.weight.max(initial=0))


def mark_joining_edges(weight: FloatArray, weight_type: WeightType, threshold: float, inclusive: bool) -> BoolArray:
    """Return a mask of the weights that join their endpoints at ``threshold``."""
    if weight_type == "distance":
        return weight <= threshold if inclusive else weight < threshold
    return weight >= threshold if inclusive else weight > threshold


def _require_data(data: Data | None) -> Data:
    if data is None:
        raise InputError(
            "This needs the data that was clustered, which is not attached. Cluster it again with these parameters."
        )
    return data


def validate_cut_parameters(n_nodes: int, n_clusters: Any, min_cluster_size: Any) -> tuple[int, int]:
    """Return ``n_clusters`` and ``min_cluster_size`` as integers that are feasible for ``n_nodes``."""
    min_cluster_size = (
        1 if min_cluster_size is None else validation.validate_integer("min_cluster_size", min_cluster_size, 1, n_nodes)
    )
    name = (
        "n_clusters"
        if min_cluster_size == 1
        else f"With {n_nodes} nodes and min_cluster_size={min_cluster_size}, n_clusters"
    )
    return validation.validate_integer(name, n_clusters, 1, n_nodes // min_cluster_size), min_cluster_size


def validate_limit_parameters(name: str, value: Any, fraction: Any, low: float = 0.0) -> dict[str, Any]:
    """Return the parameter of a method that takes either the limit ``name``, of at least ``low``, or a ``fraction``."""
    if (value is None) == (fraction is None):
        raise InputError(f"Pass either {name}, in the data's unit, or fraction, of its largest distance, and not both.")
    if fraction is None:
        return {name: validation.validate_float(name, value, low)}
    return {"fraction": validation.validate_float("fraction", fraction, 0, 1)}


def validate_threshold_parameters(r: Any, inclusive: Any, fraction: Any) -> dict[str, Any]:
    """Return the parameters of a threshold cut. The sign of ``r`` is checked by ``resolve_threshold``."""
    limit = validate_limit_parameters("r", r, fraction, -math.inf)
    return {**limit, "inclusive": validation.validate_boolean("inclusive", inclusive)}


def resolve_threshold(
    parameters: dict[str, Any], weight_type: WeightType, max_weight: float | None
) -> tuple[float, bool]:
    """Return the threshold and whether it is inclusive. ``max_weight`` is needed only for a ``fraction``."""
    if max_weight is None:
        low = 0.0 if weight_type == "distance" else -math.inf
        return validation.validate_float("r", parameters["r"], low), parameters["inclusive"]
    # Identical points are within every positive fraction of any scale, though their own largest distance is 0.
    is_degenerate = weight_type == "distance" and not max_weight and parameters["fraction"] > 0
    return parameters["fraction"] * max_weight, parameters["inclusive"] or is_degenerate
