"""Convert any accepted data to rows of properties, which are validated before the database sees them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

import numpy as np
lazy import pandas as pd

from graphclust.core.errors import InputError
from graphclust.core.typing import IntArray
from graphclust.graph import frames
from graphclust.graph.adjacency import Graph
from graphclust.graph.column_names import find_edge_columns
from graphclust.graph.conversion import Data, DataOptions, convert_data
from graphclust.graph.edge_table import EdgeTable, build_graph
from graphclust.graph.graph_libraries import is_library_graph, read_library_graph
from graphclust.graph.keys import Keys
from graphclust.graph.points import to_dense
from graphclust.graph.similarity import convert_to_similarities
from graphclust.neo4j.loading.values import convert_column
lazy from graphclust.construction.neighbor_graph import build_neighbor_graph

type Columns = Mapping[str, Any]  # property -> a list or an array with one row for each node or relationship


@dataclass(frozen=True, eq=False)
class GraphRecords:
    """The nodes and relationships to store.

    Attributes
    ----------
    forms : tuple of Graph or Points
        The data as methods see it: a graph, or points and their neighbor graph.
    node_columns, edge_columns : mapping
        The values of each property.
    source, target : ndarray of shape (n_edges,)
        The node indices of the endpoints.
    read_options : dict
        The options of ``Database.read`` that return the data, as far as they are known.
    directed : bool
        Whether (a, b) and (b, a) are different edges.
    """

    forms: tuple[Data, ...]
    node_columns: Columns
    read_options: dict[str, Any]
    source: IntArray = field(default_factory=lambda: np.empty(0, np.int64))
    target: IntArray = field(default_factory=lambda: np.empty(0, np.int64))
    edge_columns: Columns = field(default_factory=dict)
    directed: bool = False


class RecordSequence(Sequence[Any]):
    """The rows of ``columns`` at ``indices`` as maps, which are built one slice at a time."""

    def __init__(self, columns: Columns, indices: IntArray) -> None:
        self._columns, self._indices = columns, indices

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, span: Any) -> Any:
        indices = self._indices[span].tolist()
        columns = [
            column[indices].tolist() if isinstance(column, np.ndarray) else [column[index] for index in indices]
            for column in self._columns.values()
        ]
        rows = zip(*columns, strict=True) if columns else [()] * len(indices)
        return [dict(zip(self._columns, row, strict=True)) for row in rows]


def build_records(
    data: Any, key: str, vector: str, weight: str | None, has_relationships: bool, **options: Unpack[DataOptions]
) -> GraphRecords:
    """Copy a graph with its attributes, or turn points into nodes with a vector and their neighbor graph.

    The parameters are those of ``Database.load``. The property ``key`` is among the node columns of the result only if
    the data has an attribute of that name.
    """
    data = frames.to_pandas(data)
    is_matrix = any(options.get(name) is True for name in ("similarity", "distance")) or options.get("metric")
    if isinstance(data, pd.DataFrame) and not is_matrix and find_edge_columns(data.columns):
        data = build_graph(data)
    if isinstance(data, EdgeTable) or is_library_graph(data):
        return _copy_graph(data, key, options)
    converted = convert_data(data, "signed", **options)
    if isinstance(converted, Graph):
        names: dict[str, Any] = (
            {converted.weight_type: weight or converted.weight_type} if converted.weight_type else {}
        )
        weights = dict.fromkeys(names.values(), converted.weight)
        return GraphRecords((converted,), {}, names, converted.source, converted.target, weights)
    if converted.metric == "precomputed":
        records = GraphRecords((converted,), {}, {"distance": "distance"})
    else:
        values = to_dense(converted).values
        columns = {vector: values if converted.offset is None else values + converted.offset}
        records = GraphRecords((converted,), columns, {"vector": vector, "metric": converted.metric})
    if not has_relationships and records.node_columns:
        return records
    graph = build_neighbor_graph(converted)
    weights = {"distance": graph.weight, "similarity": convert_to_similarities(graph).weight}
    return replace(records, forms=(converted, graph), source=graph.source, target=graph.target, edge_columns=weights)


def add_properties(records: GraphRecords, properties: Any) -> GraphRecords:
    """Add the columns of a data frame or a mapping to the nodes. A pandas Series is matched by key, others by order."""
    keys, columns = records.forms[0].keys, dict(records.node_columns)
    is_indexed = frames.is_instance(properties, "pandas", "DataFrame") or not frames.is_frame(properties)
    for name, values in frames.to_pandas(properties).items():
        if is_indexed and isinstance(values, pd.Series) and list(values.index) != keys.as_list:
            values = values.iloc[Keys(values.index).get_indices(keys.as_list)]
        if name in columns:
            raise InputError(f"The nodes would get two properties named {name!r}. Rename one.")
        if len(values) != len(keys):
            raise InputError(f"The property {name!r} has {len(values):,} values for {len(keys):,} nodes.")
        columns[name] = convert_column(name, frames.to_pandas(values), "node")
    return replace(records, node_columns=columns)


def _copy_graph(graph: Any, key: str, options: DataOptions) -> GraphRecords:
    given = {name: value for name, value in options.items() if value is not None}
    form = convert_data(graph, "signed", **(options if given else {"weighted": False}))
    table = graph if isinstance(graph, EdgeTable) else read_library_graph(graph)
    attributes = {} if table.keys.attributes is None else dict(table.keys.attributes.items())
    if frames.is_instance(graph, "igraph", "Graph") and "name" in graph.vs.attributes():
        attributes["name"] = table.keys.as_list
    elif graph is table and key in attributes and list(attributes[key]) != table.keys.as_list:
        attributes.setdefault("node", table.keys.as_list)  # the attribute takes the keys' property
    node_columns = {name: convert_column(name, values, "node") for name, values in attributes.items()}
    edge_columns = {name: convert_column(name, values, "edge") for name, values in table.attributes.items()}
    return GraphRecords((form,), node_columns, given, table.source, table.target, edge_columns, table.directed)
