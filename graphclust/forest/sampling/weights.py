"""Read root weights, and edge weights that are given as logs."""

from typing import Any

import numpy as np
lazy import scipy.sparse

from graphclust.core import validation
from graphclust.core.errors import InputError, LimitError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.forest.sampling.distribution import ForestDistribution
from graphclust.graph.adjacency import Graph
from graphclust.graph.edge_table import EdgeTable, build_graph
from graphclust.graph.frames import is_frame
from graphclust.graph.graph_libraries import read_library_graph
from graphclust.graph.keys import Keys

MAX_LOG_WEIGHT = 1e12  # floats of this size are 1e-4 apart, which bounds the relative error of the weights


def read_log_root_weights(keys: Keys, root_weight: Any, log_root_weight: Any, n_trees: Any) -> FloatArray:
    """Return the log root weights (n_nodes,). They are optional with ``n_trees``, since their scale cancels."""
    if root_weight is not None and log_root_weight is not None:
        raise InputError("Pass root_weight or log_root_weight, not both.")
    if log_root_weight is not None:
        return validate_log_weights("log_root_weight", _broadcast_to_nodes("log_root_weight", keys, log_root_weight))
    if root_weight is None and n_trees is None:
        raise InputError("Pass root_weight (larger values give more trees), or fix the number of trees with n_trees.")
    weights = _broadcast_to_nodes("root_weight", keys, 1.0 if root_weight is None else root_weight)
    if not (is_valid := (weights >= 0) & (weights < np.inf)).all():
        validation.validate_float("root_weight", float(weights[is_valid.argmin()]))
    with np.errstate(divide="ignore"):
        return np.log(weights)


def _broadcast_to_nodes(name: str, keys: Keys, values: Any) -> FloatArray:
    """Read a scalar, a vector in node order, or a dict or Series by key."""
    if hasattr(values, "items"):
        indices = keys.get_indices(values.keys())
        if len(np.unique(indices)) != len(keys) or len(indices) != len(keys):
            raise InputError(f"{name} needs one entry for each of the {len(keys):,} nodes, not {len(indices):,}.")
        values = np.array([value for _, value in values.items()])[np.argsort(indices)]
    try:
        array = np.asarray(values)
        if array.dtype.kind in "iufO" and array.shape in ((), (len(keys),)):
            return np.broadcast_to(array, len(keys)).astype(float)
    except TypeError, ValueError, OverflowError:
        pass
    raise InputError(f"{name} must be a number, or one for each of the {len(keys):,} nodes.")


def validate_log_weights(name: str, logs: FloatArray) -> FloatArray:
    """Return ``logs`` if each is -inf or a number of magnitude at most ``MAX_LOG_WEIGHT``."""
    if not (logs < np.inf).all():
        raise InputError(
            f"{name} holds {logs[(logs < np.inf).argmin()]}. Each must be a number, or -inf for no weight."
        )
    if (largest := np.abs(logs[logs > -np.inf]).max(initial=0)) > MAX_LOG_WEIGHT:
        raise LimitError(f"{name} has a magnitude of {largest:g}, and the limit is {MAX_LOG_WEIGHT:g}. Rescale it.")
    return logs


def build_distribution(graph: Graph, log_roots: FloatArray, *, is_log: bool = False) -> ForestDistribution:
    """Return the distribution, after checking that each component has a possible root."""
    distribution = ForestDistribution(graph, log_roots, is_log)
    if not (has_root := np.bincount(distribution.component, np.isfinite(log_roots)) > 0).all():
        node = graph.keys.as_list[has_root[distribution.component].argmin()]
        raise InputError(
            f"root_weight is 0 in the whole component of node {node!r}. Make it positive for one of its nodes."
        )
    return distribution


def build_log_graph(data: Any, name: Any) -> Graph:
    """Return a graph whose ``weight`` holds log similarities, merged by the rules for similarities."""
    keys, source, target, values, directed = _read_log_edges(data, name)
    if not len(keys):
        raise InputError("The graph has no nodes, so there is nothing to cluster.")
    try:
        logs = validate_log_weights("log_similarity", np.asarray(values).astype(float, casting="same_kind"))
    except TypeError as error:
        raise InputError(f"Every edge needs a number for log_similarity={name!r}, and some have none.") from error
    is_edge = (source != target) & (logs > -np.inf)
    source, target, logs = source[is_edge].astype(np.int64), target[is_edge].astype(np.int64), logs[is_edge]
    pairs = np.minimum(source, target) * len(keys) + np.maximum(source, target)
    arcs, logs = _reduce_by_code(2 * pairs + (source > target) * directed, logs, np.logaddexp)
    pairs, logs = _reduce_by_code(arcs // 2, logs, np.maximum)
    return Graph(keys, (pairs // len(keys)).astype(np.int32), (pairs % len(keys)).astype(np.int32), logs, "similarity")


def _reduce_by_code(codes: IntArray, values: FloatArray, reduction: np.ufunc) -> tuple[IntArray, FloatArray]:
    order = np.argsort(codes, kind="stable")
    distinct, starts = np.unique(codes[order], return_index=True)
    return distinct, reduction.reduceat(values[order], starts)


def _read_log_edges(data: Any, name: Any) -> tuple[Keys, IntArray, IntArray, Any, bool]:
    if name is True:
        matrix: Any = data.tocoo() if scipy.sparse.issparse(data) else np.asarray(data if np.iterable(data) else 0)
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise InputError("log_similarity=True is for a square matrix. For a graph, name the edge attribute.")
        keys = Keys(data.index if hasattr(data, "columns") else range(matrix.shape[0]))
        if scipy.sparse.issparse(matrix):
            return keys, matrix.row, matrix.col, matrix.data, True
        row, column = np.nonzero(~np.eye(len(keys), dtype=bool))
        return keys, row, column, matrix[row, column], True
    if not isinstance(data, EdgeTable):
        data = build_graph(data) if is_frame(data) else read_library_graph(data)
    if data.n_edges and name not in data.attributes:
        suggestion = validation.format_suggestion(name, list(data.attributes))
        raise InputError(f"Every edge needs a number for log_similarity={name!r}, and none has one. {suggestion}")
    return data.keys, data.source, data.target, data.attributes[name] if data.n_edges else [], data.directed
