"""Metric spaces of objects: SPD matrices, graphs, directions, and anything with a distance function."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from graphclust.construction.neighbor_graph import build_neighbor_graph
from graphclust.core import validation
from graphclust.core.errors import InputError, LimitError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.conversion import WeightOptions, convert_data, is_graph
from graphclust.graph.keys import Keys
from graphclust.graph.points import Points, convert_points, to_dense
from graphclust.graph.subset import select_points
from graphclust.neighbors.distances import build_metric_space
from graphclust.runtime import memory
from graphclust.runtime.parallel import run_tasks, split_range

OBJECT_METRICS = ("affine_invariant", "log_euclidean", "frobenius", "sphere")
MAX_CALLABLE_OBJECTS = 10_000  # a distance function is called for every pair
_CELLS_PER_TASK = 1 << 16
_SYMMETRY_TOLERANCE = 1e-6  # relative to the largest eigenvalue: the rounding error of float32

PairDistances = Callable[[IntArray, IntArray], FloatArray]


@dataclass(frozen=True, eq=False)
class MetricObjects:
    """Data points in any metric space."""

    points: Points  # coordinates for the neighbor and duplicate searches
    compute_distances: PairDistances  # the exact distances of pairs of indices
    dimension: int | None  # of the space, where it is known
    is_euclidean: bool = False  # whether the exact distances are the Euclidean ones of ``points``


def wrap_points(points: Points) -> MetricObjects:
    """Return ``points`` as objects under their own metric."""
    n_features, points = points.values.shape[1], to_dense(points)
    dimension = {"precomputed": None, "haversine": 2, "cosine": max(1, n_features - 1)}.get(points.metric, n_features)
    return MetricObjects(
        points, build_metric_space(points).compute_pair_distances, dimension, points.metric == "euclidean"
    )


def build_support_graph(objects: MetricObjects, n_neighbors: int | None, members: IntArray | None = None) -> Graph:
    """Return the distance graph of all pairs or of ``n_neighbors`` neighbors, on all objects or ``members``."""
    points = objects.points
    if members is not None and len(members) < points.n_nodes:
        subset = replace(select_points(points, members), keys=Keys([points.keys.as_list[i] for i in members.tolist()]))
        return build_support_graph(
            MetricObjects(subset, lambda i, j: objects.compute_distances(members[i], members[j]), None), n_neighbors
        )
    n_objects = points.n_nodes
    if n_neighbors is None or n_neighbors >= n_objects - 1:
        memory.require_memory(
            70 * n_objects * n_objects,
            f"The model on all pairs of {n_objects:,} points",
            "Pass n_neighbors=15 for a neighbor graph.",
        )
        nodes = np.arange(n_objects, dtype=np.int32)
        source = np.repeat(nodes, nodes[::-1])
        target = np.concatenate([nodes[first + 1 :] for first in range(n_objects)])
        graph = Graph(points.keys, source, target, np.empty(0), "distance")
    else:
        graph = build_neighbor_graph(points, n_neighbors)
    return replace(graph, weight=objects.compute_distances(graph.source, graph.target))


def read_objects(data: Any, metric: Any, eta: float, options: WeightOptions) -> MetricObjects:
    """Read ``data`` under a callable ``metric`` or one of ``OBJECT_METRICS``. ``options`` apply to graphs in it."""
    if not len(items := _list_objects(data)):
        raise InputError(f"With this metric the data must be a list of one or more objects, not {type(data).__name__}.")
    keys = Keys(data.index if hasattr(data, "iloc") else range(len(items)))
    if not callable(metric) and metric != "sphere" and is_graph(items[0]):
        items = _build_laplacians(items, options)
        if metric != "frobenius":
            items += validation.validate_float("eta", eta, above=True) * np.eye(items.shape[1])
    elif options:
        raise InputError(
            f"{validation.format_values(options)} can only say how to read graphs, and the objects are not graphs."
        )
    if callable(metric):
        return wrap_points(convert_points(_compute_distance_matrix(items, metric, keys), "precomputed", keys))
    return _wrap_directions(data) if metric == "sphere" else _wrap_matrices(_stack_matrices(items), metric, keys)


def _list_objects(data: Any) -> Any:
    if isinstance(data, str | bytes | dict) or not hasattr(data, "__iter__") or getattr(data, "ndim", 1) == 0:
        return []
    values = data.to_numpy() if hasattr(data, "iloc") else data
    return values if isinstance(values, np.ndarray) and values.dtype != object else list(values)


def _build_laplacians(items: Any, options: WeightOptions) -> FloatArray:
    """Return the Laplacians (n_graphs, n_nodes, n_nodes) of graphs with the same nodes, aligned by key."""
    graphs = [convert_data(item, **options) for item in items]
    keys = graphs[0].keys
    job = f"Comparing {len(graphs):,} graphs of {len(keys):,} nodes"
    memory.require_memory(50 * len(graphs) * len(keys) ** 2, job, "Pass a distance function that uses their sparsity.")
    matrices = np.zeros((len(graphs), len(keys), len(keys)))
    for index, (graph, matrix) in enumerate(zip(graphs, matrices, strict=True)):
        if not isinstance(graph, Graph) or graph.weight_type == "distance":
            raise InputError(f"Object {index} is not a graph of similarities, or of plain edges, as a Laplacian needs.")
        indices = np.arange(len(keys)) if graph.keys.equals(keys) else keys.find_indices(graph.keys.as_list)
        if graph.n_nodes != len(keys) or indices.min() < 0:
            raise InputError(f"Graph {index} has other nodes than the first. Graphs are compared node by node.")
        matrix[indices[graph.source], indices[graph.target]] = -graph.weight
        matrix += matrix.T
        np.fill_diagonal(matrix, -matrix.sum(axis=1))
    return matrices


def _stack_matrices(items: Any) -> FloatArray:
    try:
        matrices = np.asarray(items).astype(float, casting="same_kind")
    except (TypeError, ValueError) as error:
        raise InputError("This metric needs real matrices of one shape, or graphs on one set of nodes.") from error
    if matrices.ndim != 3 or not matrices.size:
        raise InputError(f"This metric needs one matrix for each point, but the data has the shape {matrices.shape}.")
    if not (is_finite := np.isfinite(matrices).all(axis=(1, 2))).all():
        raise InputError(
            f"Matrix {is_finite.argmin()} has a missing or infinite entry. Fill it in, or drop the matrix."
        )
    return matrices


def _wrap_matrices(matrices: FloatArray, metric: str, keys: Keys) -> MetricObjects:
    if metric == "frobenius":
        entries = matrices.reshape(len(keys), -1)
        is_varying = np.ptp(entries, axis=0) > 0
        n_free = len(np.unique(entries[:, is_varying], axis=1).T)  # symmetric and constant entries add no dimension
        return replace(wrap_points(convert_points(entries, "euclidean", keys)), dimension=max(n_free, 1))
    values, vectors = _decompose_spd(matrices)

    def apply_matrix_function(function: Callable[[FloatArray], FloatArray]) -> FloatArray:
        return (vectors * function(values)[:, None]) @ vectors.transpose(0, 2, 1)

    row, column = np.triu_indices(matrices.shape[1])
    logs = wrap_points(
        convert_points(
            apply_matrix_function(np.log)[:, row, column] * np.where(row == column, 1, 2**0.5), "euclidean", keys
        )
    )
    if metric == "log_euclidean":
        return logs
    return MetricObjects(
        logs.points,
        partial(_compute_affine_distances, apply_matrix_function(np.sqrt), apply_matrix_function(lambda x: x**-0.5)),
        logs.dimension,
    )


def _decompose_spd(matrices: FloatArray) -> tuple[FloatArray, FloatArray]:
    if matrices.shape[1] != matrices.shape[2]:
        raise InputError(f"This metric needs square matrices, not {matrices.shape[1:]}. Try metric='frobenius'.")
    values, vectors = np.linalg.eigh(matrices)
    skew = np.abs(matrices - matrices.transpose(0, 2, 1)).max(axis=(1, 2))
    if (
        is_invalid := (values[:, 0] <= np.finfo(float).eps * values[:, -1])
        | (skew > _SYMMETRY_TOLERANCE * values[:, -1])
    ).any():
        raise InputError(
            f"Matrix {is_invalid.argmax()} is not symmetric positive definite. Add a small multiple of the identity "
            "to singular ones, or use metric='frobenius'."
        )
    return values, vectors


def _compute_affine_distances(
    roots: FloatArray, inverse_roots: FloatArray, first: IntArray, second: IntArray
) -> FloatArray:
    """Return the norm of log(A^-1/2 B A^-1/2), from the better conditioned singular values of A^-1/2 B^1/2."""

    def compute_chunk(bounds: tuple[int, int]) -> FloatArray:
        products = inverse_roots[first[slice(*bounds)]] @ roots[second[slice(*bounds)]]
        return 2 * np.linalg.norm(np.log(np.linalg.svd(products, compute_uv=False)), axis=1)

    tasks = split_range(len(first), 1 + _CELLS_PER_TASK // roots[0].size)
    return np.concatenate([np.empty(0), *run_tasks(compute_chunk, tasks, "Measuring distances")])


def _wrap_directions(data: Any) -> MetricObjects:
    directions = wrap_points(convert_points(data, "cosine"))

    def compute_angles(first: IntArray, second: IntArray) -> FloatArray:
        return 2 * np.arcsin(np.sqrt(directions.compute_distances(first, second) / 2))

    return MetricObjects(directions.points, compute_angles, directions.dimension)


def _compute_distance_matrix(items: Any, metric: Callable[[Any, Any], Any], keys: Keys) -> FloatArray:
    if (n_objects := len(items)) > MAX_CALLABLE_OBJECTS:
        raise LimitError(
            f"A callable metric is limited to {MAX_CALLABLE_OBJECTS:,} objects, and there are {n_objects:,}. "
            "Build a neighbor graph of distances yourself, and pass that."
        )
    matrix = np.zeros((n_objects, n_objects))
    for i in range(n_objects):
        for j in range(i):
            value = metric(items[j], items[i])
            if not (validation.is_number(value) and 0 <= value < np.inf):
                validation.validate_float(f"metric({keys.as_list[j]!r}, {keys.as_list[i]!r})", value)
            matrix[i, j] = matrix[j, i] = value
    return matrix
