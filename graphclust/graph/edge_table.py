"""Graphs as tables of edges with attributes, before a method selects the weights."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import numpy as np
lazy import igraph
lazy import pandas as pd

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import IntArray
from graphclust.graph import frames
from graphclust.graph.adjacency import build_igraph
from graphclust.graph.column_names import find_edge_columns, is_id_name
from graphclust.graph.edge_weights import is_number_type, parse_weight, validate_node_count
from graphclust.graph.endpoints import concatenate_keys, encode_endpoint_columns, find_keys, to_index
from graphclust.graph.keys import NOT_FOUND, Keys
from graphclust.graph.partitioned_table import PartitionedEdgeTable, scan_endpoints

_TEXT_SAMPLE_SIZE = 100  # values that decide whether a column of text holds numbers


@dataclass(frozen=True, eq=False, repr=False)
class EdgeTable:
    """A graph whose edges are the rows of a table, with parallel edges and self-loops.

    Attributes
    ----------
    keys : Keys
        The key and the attributes of each node.
    source, target : ndarray of shape (n_edges,)
        The node indices of the endpoints.
    attributes : mapping
        A list, array or Series of shape (n_edges,) for each edge attribute.
    directed : bool, default=True
        Whether (a, b) and (b, a) are the two directions of one edge, so that their similarities do not add up.
    """

    keys: Keys
    source: IntArray
    target: IntArray
    attributes: Mapping[Any, Any] = field(default_factory=dict)
    directed: bool = True

    @property
    def n_nodes(self) -> int:
        return len(self.keys)

    @property
    def n_edges(self) -> int:
        return len(self.source)

    def to_igraph(self) -> igraph.Graph:
        """Return a new igraph graph with every row and attribute. The keys become the vertex attribute ``name``."""
        graph = build_igraph(self.keys, self.source, self.target, directed=self.directed)
        for name, column in self.attributes.items():
            graph.es[str(name)] = pd.Series(column).tolist()
        for name, column in self.keys.get_attributes().items():
            graph.vs["_name" if name == "name" else str(name)] = column.tolist()
        return graph

    def __repr__(self) -> str:
        attributes = f", attributes {validation.format_values(self.attributes)}" if self.attributes else ""
        return f"<EdgeTable: {self.n_nodes} nodes, {self.n_edges} edges{attributes}>"


def build_graph(
    edges: Any, source: Any = None, target: Any = None, nodes: Any = None, *, key: Any = None
) -> EdgeTable | PartitionedEdgeTable:
    """Build a graph from a table of edges. Every method accepts it as ``data``.

    Parameters
    ----------
    edges : data frame or dict of columns
        One row per edge, from pandas, polars, pyarrow or dask. The columns other than the endpoints become edge
        attributes, which a method names with ``similarity=`` or ``distance=``.
    source, target : str, optional
        The columns of the endpoints. The default is "source" and "target", or another usual pair of names such as
        "from" and "to".
    nodes : data frame, dict of columns or sequence of keys, optional
        All nodes in order, including those without edges. The other columns become node attributes. By default the
        nodes are the endpoints, in order of first occurrence.
    key : str, optional
        The column of ``nodes`` that holds the keys. The default is the index or column that holds every endpoint
        exactly once.

    Returns
    -------
    EdgeTable or PartitionedEdgeTable
        An ``EdgeTable`` has ``n_nodes``, ``n_edges`` and ``to_igraph()``. For a dask table only the node keys are
        computed, and the edges stay in their partitions.

    Raises
    ------
    InputError
        If a column is not found, or an endpoint is missing or not in ``nodes``.

    Examples
    --------
    >>> import graphclust
    >>> graph = build_graph({"source": ["a", "b", "c"], "target": ["b", "c", "d"], "calls": [9, 1, 7]})
    >>> graphclust.mst_clusters(graph, 2, similarity="calls").labels.tolist()
    [0, 0, 1, 1]
    """
    if frames.is_instance(edges, "dask.dataframe", "DataFrame"):
        source, target = _resolve_endpoint_columns(_read_table("edges", edges._meta).columns.tolist(), source, target)
        endpoint_keys, n_edges = scan_endpoints(edges, source, target)
        return PartitionedEdgeTable(_match_nodes(endpoint_keys, nodes, key)[0], edges, source, target, n_edges)
    frame = _read_table("edges", edges)
    source, target = _resolve_endpoint_columns(frame.columns.tolist(), source, target)
    endpoint_keys, indices = encode_endpoint_columns(frame, source, target)
    keys, new_index = _match_nodes(endpoint_keys, nodes, key)
    indices = indices if new_index is None else new_index[indices]
    return EdgeTable(keys, indices[0], indices[1], dict(frame.drop(columns=[source, target]).items()))


def _read_table(name: str, table: Any) -> pd.DataFrame:
    try:
        frame = pd.DataFrame(dict(table)) if isinstance(table, Mapping) else frames.to_pandas(table)
    except ValueError as error:
        raise InputError(f"{name} is not a table: {error}.") from error
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{name} must be a data frame or a dict of columns, not {type(table).__name__}.")
    if not frame.columns.is_unique:
        duplicate = frame.columns[frame.columns.duplicated()][0]
        raise InputError(f"{name} has several columns named {duplicate!r}. Rename or drop them.")
    return frame


def _resolve_endpoint_columns(names: list[Any], source: Any, target: Any) -> tuple[Any, Any]:
    """Return the ``source`` and ``target`` columns among ``names``. Where one is None, it is found by its name."""
    default_source, default_target = find_edge_columns(names) or ("source", "target")
    source, target = default_source if source is None else source, default_target if target is None else target
    for parameter, name in (("source", source), ("target", target)):
        if name not in names:
            raise InputError(
                f"{parameter}={name!r} is not a column of edges. {validation.format_suggestion(name, names)}"
            )
    if source == target:
        raise InputError(f"source={source!r} and target={target!r} are the same column. Name two columns.")
    return source, target


def _match_nodes(endpoint_keys: pd.Index, nodes: Any, key: Any) -> tuple[Keys, IntArray | None]:
    """Return the keys of a graph, and the node index of each of ``endpoint_keys`` (None if ``nodes`` is None).

    ``nodes`` and ``key`` are the parameters of ``build_graph``.
    """
    if nodes is None:
        if key is not None:
            raise InputError(f"key={key!r} names a column of nodes, but nodes=None. Pass nodes, or omit key.")
        validate_node_count(len(endpoint_keys))
        return Keys(endpoint_keys.rename("node")), None
    nodes = frames.to_pandas(nodes)
    if isinstance(nodes, Collection) and not isinstance(nodes, Mapping | pd.DataFrame | str):
        nodes = {"node": to_index(list(nodes) if isinstance(nodes, set | frozenset) else nodes)}
    frame = _read_table("nodes", nodes)
    validate_node_count(len(frame))
    if key is not None and key not in frame.columns and key != frame.index.name:
        raise InputError(f"key={key!r} is not a column of nodes. {validation.format_suggestion(key, list(frame))}")
    key = _find_key_column(frame, endpoint_keys) if key is None else key if key in frame.columns else None
    node_keys = concatenate_keys([to_index(frame.index if key is None else frame[key])])
    label = "The index of nodes" if key is None else f"The column {key!r} of nodes"
    if (is_invalid := find_keys(node_keys, node_keys) != np.arange(len(frame))).any():
        raise InputError(
            f"{label} has a missing or repeated key in row {is_invalid.argmax()}: "
            f"{node_keys[is_invalid].tolist()[0]!r}. Give each node one row."
        )
    if (is_unknown := (new_index := find_keys(node_keys, endpoint_keys)) == NOT_FOUND).any():
        raise InputError(
            f"{label} lacks endpoints of edges: {validation.format_values(endpoint_keys[is_unknown].tolist(), 5)}. "
            "Add them to nodes, or name the column that holds the keys with key=."
        )
    attributes = frame.drop(columns=[] if key is None else [key]).reset_index(drop=True)
    return Keys(node_keys.rename("node"), attributes=attributes), new_index.astype(np.int32)


def _find_key_column(frame: pd.DataFrame, endpoint_keys: pd.Index) -> Any:
    """Return the column that matches the most endpoints, or None for the index. Names break ties."""
    is_index_explicit = frame.index.name is not None or frame.index.dtype.kind not in "iu"
    scores = {}
    for name, column in [(None, frame.index.to_series()), *frame.items()]:
        if not frames.is_vector_column(column) and not isinstance(next(iter(column)), dict):
            indices = find_keys(to_index(column), endpoint_keys)
            priority = (3 if is_index_explicit else 0) if name is None else 2 * is_id_name(name)
            scores[name] = (np.count_nonzero(indices != NOT_FOUND), column.is_unique, priority), indices
    best = max(scores, key=lambda name: scores[name][0])
    best_score, best_indices = scores[best]
    tied = [
        name for name, (score, indices) in scores.items() if score == best_score and (indices != best_indices).any()
    ]
    if tied and best_score[0] == len(endpoint_keys):
        first = "the index" if best is None else repr(best)
        raise InputError(f"Both {first} and {tied[0]!r} of nodes hold every endpoint. Choose one with key={tied[0]!r}.")
    return best


def find_numeric_attributes(attributes: Mapping[Any, Any]) -> list[Any]:
    """Return the names of the edge attributes that could be weights: numbers or their text, but not identifiers."""
    return [name for name in attributes if not is_id_name(name) and _is_numeric(attributes[name])]


def _is_numeric(column: Any) -> bool:
    if hasattr(column, "dtype") and column.dtype.kind not in "OUT":
        return column.dtype.kind in "iuf"
    if getattr(column, "dtype", object) == object and any(map(is_number_type, set(map(type, column)))):  # noqa: E721
        return any(is_number_type(type(value)) and value == value for value in column)
    sample = list(islice((value for value in column if isinstance(value, str) and value), _TEXT_SAMPLE_SIZE))
    return bool(sample) and None not in map(parse_weight, sample)
