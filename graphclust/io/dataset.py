"""Read a file into the input of a clustering method, with the user's ids and columns beside it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.graph.adjacency import Graph, WeightType
from graphclust.graph.column_names import find_edge_columns, order_latitude_first
from graphclust.graph.conversion import convert_data
from graphclust.graph.edge_weights import build_simple_graph
from graphclust.graph.features import convert_features
from graphclust.graph.keys import Keys
from graphclust.io import edge_lists, formats
from graphclust.io.binary_formats import read_sparse_matrix
from graphclust.io.captions import choose_caption_column
from graphclust.io.column_roles import find_feature_columns, find_id_column, is_edge_list
from graphclust.io.delimited import KONECT_HEADER
from graphclust.io.graph_tables import GraphTables, validate_ids
from graphclust.io.read_options import ColumnRoles, ReadOptions
from graphclust.io.table import Table
from graphclust.runtime import memory
from graphclust.runtime.parallel import split_range
lazy from graphclust.io.graph_formats import read_graph_file

_MAX_UNNAMED_COLUMNS_SHOWN = 5
_ROWS_PER_BLOCK = 4096  # columns are transposed into rows within the cache
_MISSING_CATEGORIES = ("NA", "NaN", "nan", "N/A", "n/a", "#N/A", "null", "NULL")


@dataclass(frozen=True, eq=False)
class Dataset:
    """The content of a file.

    Attributes
    ----------
    data : Graph, Points, DataFrame or None
        The input of the method.
    kind : {"points", "table", "matrix", "edges", "nothing"}
        How the file was interpreted.
    nodes : Table
        The user's columns, with one row per node in node order.
    id_column : str or None
        The column of ``nodes`` with the keys. Without one, the keys are the row indices.
    used_columns : tuple of str
        The columns that ``data`` was built from.
    notes : tuple of str
        Messages that tell the user what was read.
    """

    data: Any
    kind: str
    nodes: Table
    id_column: str | None
    used_columns: tuple[str, ...]
    notes: tuple[str, ...]

    @property
    def index(self) -> pd.Index:
        """The node keys."""
        return _build_index(self.nodes, self.id_column)

    def get_values(self, name: str) -> pd.Series:
        """Return a column indexed by key: numbers if every cell is a number or missing, and otherwise text."""
        return self.nodes.get_values(name).set_axis(self.index)

    def get_typed_values(self, name: str) -> pd.Series:
        """Return ``get_values(name)``, as integers if every number is written as one, or a vector column's lists."""
        if self.nodes.is_vector(name):
            vectors = self.nodes.get_vectors(name, allow_missing=True)
            return pd.Series([None if np.isnan(row[0]) else row.tolist() for row in vectors], self.index)
        values = self.get_values(name)
        if values.dtype.kind == "f" and self.get_text(name)[values.notna()].str.fullmatch(r"-?[0-9]{1,15}").all():
            return values.astype("Int64")
        return values

    def get_text(self, name: str) -> pd.Series:
        """Return a column as text indexed by key, with NaN for empty cells."""
        return self.nodes.get_text(name).set_axis(self.index)

    def get_attributes(self, patterns: Sequence[str] = ()) -> pd.DataFrame:
        """Return the columns that ``patterns`` name, indexed by key.

        The default is all columns except vectors, the columns of a matrix, and ids that are single words.
        """
        excluded = set(self.used_columns if self.kind == "matrix" else ())
        if self.id_column and not any(" " in cell for cell in self.nodes.get_sample(self.id_column)):
            excluded.add(self.id_column)
        default_names = (name for name in self.nodes.columns if name not in excluded and not self.nodes.is_vector(name))
        return self.nodes.get_attributes(self.nodes.find_columns(patterns) or default_names).set_axis(self.index)

    def get_captions(self, name: str | None = None) -> list[str] | None:
        """Return the nodes' display names: the column ``name`` or, for rows without ids, one such as a title."""
        if name is None and self.id_column is None:
            names = [name for name in self.nodes.columns if name not in self.used_columns]
            name = choose_caption_column({name: self.nodes.get_sample(name) for name in names})
        return None if name is None else self.nodes.get_cells(self.nodes.find_column(name)).to_pylist()


def _build_index(nodes: Table, id_column: str | None) -> pd.Index:
    return pd.Index(nodes.get_text(id_column)) if id_column else pd.RangeIndex(len(nodes), name="row")


def read_dataset(path: Path, options: ReadOptions, roles: ColumnRoles) -> Dataset:
    """Read a file as one of ``roles.input_types``.

    Parameters
    ----------
    path : Path
        A file in one of ``formats.FORMATS``. ``-`` is standard input.
    options : ReadOptions
        The syntax of the file.
    roles : ColumnRoles
        The meaning of its columns.

    Returns
    -------
    Dataset

    Raises
    ------
    InputError
        If the file is invalid, or has more than one interpretation. The message names the option that resolves it.
    """
    format_name = formats.get_format(path, options)
    if roles.data_options.get("metric") == "precomputed":
        roles = replace(roles, matrix="distance", data_options={})
    if format_name in formats.SPARSE_FORMATS:
        return _convert_sparse_matrix(read_sparse_matrix(path, format_name), str(path), roles)
    if format_name in formats.GRAPH_FORMATS:
        return _convert_graph_file(read_graph_file(path, format_name, options.encoding), roles)
    if format_name == "ncol":  # the format has no header
        options = replace(options, header=False)
    table = formats.read_table(path, options, roles.named_columns)
    if tables := edge_lists.split_apoc_export(table):
        return _convert_graph_file(tables, roles)
    is_splink = edge_lists.find_splink_endpoints(table) is not None and not roles.point_flags
    if is_splink and not roles.data_options.keys() & {"distance", "similarity", "weighted"}:
        roles = replace(roles, data_options={**roles.data_options, "similarity": edge_lists.SPLINK_SCORE})
    if roles.kind is None and (format_name in formats.EDGE_LIST_FORMATS or KONECT_HEADER.match(table.first_line)):
        roles = replace(roles, kind="edges")
    match is_edge_list(table, roles):
        case None:
            raise _build_kind_error(table, roles)
        case False:
            return _convert_rows(table, roles)
    node_options = ReadOptions(encoding=options.encoding, decimal=options.decimal, hidden=options.hidden)
    nodes = formats.read_table(roles.nodes, node_options, roles.named_columns) if roles.nodes else None
    return convert_graph_tables(edge_lists.read_edge_list(table, nodes, roles), roles)


def _build_kind_error(table: Table, roles: ColumnRoles) -> InputError:
    """Ask whether the rows are points or edges, and at once for all that reading them as edges would need."""
    source, target = find_edge_columns(table.column_names) or table.column_names[:2]
    message = f"The rows of {table.title} could be points, or edges between {source!r} and {target!r}."
    message += " Pass --kind points or --kind edges."
    try:
        edges = edge_lists.name_edge_columns(table, roles)
        edge_lists.find_weight_column(edges, edge_lists.find_endpoint_columns(edges, roles), roles)
    except InputError as error:
        message += f" With --kind edges: {error}"
    return InputError(message)


def _convert_graph_file(tables: GraphTables, roles: ColumnRoles) -> Dataset:
    if roles.id:
        tables = replace(tables, id_column=validate_ids(tables.nodes, tables.nodes.find_column(roles.id)))
    if "graph" not in roles.input_types or roles.point_flags:  # the node attributes are the table
        return _convert_rows(tables.nodes, replace(roles, id=tables.id_column))
    if roles.nodes:
        raise InputError(f"--nodes is for an edge list, and {tables.nodes.title} has its own nodes. Drop --nodes.")
    return convert_graph_tables(tables, roles)


def convert_graph_tables(tables: GraphTables, roles: ColumnRoles) -> Dataset:
    """Select the weights and the node features, and merge the edges into a ``Graph``."""
    nodes, edges, id_column = tables.nodes, tables.edges, tables.id_column
    weights = None
    weight_type: WeightType | None = None
    if weight_column := edge_lists.find_weight_column(edges, tables.endpoint_columns, roles):
        weight_type = "distance" if "distance" in roles.data_options else "similarity"
        weights = edges.get_numbers(weight_column, allow_infinite=roles.weight_domain != "positive")
        if (roles.weight_domain == "positive" or weight_type == "distance") and (is_negative := weights < 0).any():
            problem = f"the weight {weights[is_negative][0]:g} is negative. Each must be at least 0."
            raise edges.build_cell_error(int(is_negative.argmax()), weight_column, problem)
    keys = Keys(nodes.get_cells(id_column).to_pylist() if id_column else range(len(nodes)))
    graph = build_simple_graph(
        keys,
        tables.endpoints[0],
        tables.endpoints[1],
        weights,
        weight_type,
        directed=tables.is_directed,
        combine=roles.data_options.get("combine"),
        domain=roles.weight_domain,
    )
    note = _describe_graph(graph, edges.title)
    note += ", from {!r} to {!r}".format(*tables.endpoint_columns) if tables.endpoint_columns else ""
    note += f", with {weight_column!r} as {weight_type}." if weight_column else ", with no weights."
    if id_column != "node":
        note += f" The ids are in {id_column!r}." if id_column else " Nodes are numbered from 0."
    notes = [*edges.notes, note, *(nodes.list_case_notes(id_column) if id_column else ())]
    if features := nodes.find_columns(roles.features):
        frame = _build_numeric_frame(nodes, features, keys.to_index(), allow_missing=True)
        graph = replace(graph, features=convert_features(frame, keys, roles.data_options.get("metric")))
        notes.append(f"The node features are {validation.format_values(features)}.")
    used_columns = (*tables.endpoint_columns, *filter(None, [weight_column]))
    return Dataset(graph, "edges", nodes, id_column, used_columns, tuple(notes))


def _describe_graph(graph: Graph, title: str) -> str:
    return f"Read {graph.n_edges:,} edges between {graph.n_nodes:,} nodes in {title}"


def _convert_sparse_matrix(matrix: Any, title: str, roles: ColumnRoles) -> Dataset:
    data = convert_data(matrix, roles.weight_domain, **_get_matrix_options(roles))
    nodes = Table(title, {}, np.arange(1, data.n_nodes + 1))
    if isinstance(data, Graph):
        return Dataset(data, "edges", nodes, None, (), (f"{_describe_graph(data, title)}. Nodes are numbered from 0.",))
    return Dataset(data, "points", nodes, None, (), (f"Read {data.n_nodes:,} points from {title}.",))


def _get_matrix_options(roles: ColumnRoles) -> dict[str, Any]:
    return ({roles.matrix: True} if roles.matrix else {}) | dict(roles.data_options)


def _convert_rows(table: Table, roles: ColumnRoles) -> Dataset:
    """Convert a table with one row per node to points, a DataFrame or the graph of a matrix."""
    id_column = find_id_column(table, roles)
    features, reasons = find_feature_columns(table, roles, id_column)
    if not features and "nothing" in roles.input_types:
        return Dataset(None, "nothing", table, id_column, (), table.notes)
    index = _build_index(table, id_column)
    if not roles.matrix and roles.kind is None and _is_pairwise_matrix(table, features, index, roles):
        raise InputError(
            f"{table.title} looks like a matrix of pairs: it is square, and symmetric or with the same names on rows "
            "and columns. Pass --matrix distance if larger is further apart, --matrix similarity if larger is closer, "
            "or --kind points."
        )
    data: Any
    if roles.matrix:
        kind, data = "matrix", _convert_dense_matrix(table, features, index, roles)
    elif "table" in roles.input_types and not roles.data_options and not any(map(table.is_vector, features)):
        columns = {name: _convert_column(table, name, roles.input_types == ("table",)).array for name in features}
        kind, data = "table", pd.DataFrame(columns, index)
    else:
        metric = roles.data_options.get("metric", "euclidean")
        features = order_latitude_first(features) if metric == "haversine" else features
        kind, data = "points", convert_data(_build_numeric_frame(table, features, index), metric=metric)
    notes = (*table.notes, *_list_row_notes(table, roles, kind, id_column, features, reasons))
    if isinstance(data, Graph) and data.keys.as_list != index.tolist():  # a pivot table's columns are nodes too
        table, id_column = Table.from_values(table.title, {"node": data.keys.as_list}, data.n_nodes), "node"
    return Dataset(data, kind, table, id_column, tuple(features), notes)


def _is_pairwise_matrix(table: Table, features: list[str], index: pd.Index, roles: ColumnRoles) -> bool:
    if not 1 < len(features) == len(table):
        return False
    if set(features) == set(index):
        return True
    if (
        len(table) == 2
        or roles.data_options
        or roles.input_types == ("table",)
        or not all(map(table.is_numeric, features))
    ):
        return False
    values = _build_numeric_frame(table, features, index, allow_missing=True).to_numpy()
    return np.allclose(values, values.T, atol=0)


def _convert_dense_matrix(table: Table, features: list[str], index: pd.Index, roles: ColumnRoles) -> Any:
    is_numbered = features == list(map(str, range(len(features)))) and set(features) != set(index)
    has_column_keys = table.has_header is not False and not is_numbered
    is_pivot_table = has_column_keys and not isinstance(index, pd.RangeIndex) and set(features) != set(index)
    allow_infinite = roles.weight_domain != "positive"
    frame = _build_numeric_frame(table, features, index, allow_missing=is_pivot_table, allow_infinite=allow_infinite)
    frame = frame.set_axis(range(len(features)), axis=1) if is_numbered else frame
    return convert_data(frame, roles.weight_domain, **_get_matrix_options(roles))


def _list_row_notes(
    table: Table, roles: ColumnRoles, kind: str, id_column: str | None, features: list[str], reasons: dict[str, str]
) -> Iterator[str]:
    noun = {"points": "points", "table": "rows of a table", "matrix": f"rows of a {roles.matrix} matrix"}[kind]
    ids = f"The ids are in {id_column!r}." if id_column else "No column has unique ids, so rows are numbered from 0."
    is_unnamed = table.has_header is False and len(features) == len(table.columns) > _MAX_UNNAMED_COLUMNS_SHOWN
    columns = f"all {len(features):,} columns" if is_unnamed else validation.format_values(features or roles.reserved)
    yield f"Read {len(table):,} {noun} from {table.title}, using {columns}. {ids}"
    if reasons:
        excluded = ", ".join(f"{name!r} ({reason})" for name, reason in reasons.items())
        yield f"Not used: {excluded}. --include adds a column."
    for name in (*features, *map(table.find_column, roles.reserved)):
        if not (table.is_numeric(name) or table.is_vector(name)):
            yield from table.list_case_notes(name)


def _convert_column(table: Table, name: str, as_labels: bool) -> pd.Series:
    """Return a column as numbers, timestamps or categories, with missing values."""
    if table.is_numeric(name) and not as_labels:
        return pd.Series(table.get_numbers(name, allow_missing=True))
    if not as_labels and (dates := table.parse_dates(name)):
        if len(dates) > 1:
            index = int((dates[0].notna() & (dates[0] != dates[1])).argmax())
            problem = f"{table.get_text(name)[index]!r} may have the day or the month first."
            remedy = "Write the dates as 2026-03-31, or exclude the column with --exclude."
            raise table.build_cell_error(index, name, f"{problem} {remedy}")
        return dates[0]
    text = table.get_text(name).str.replace(r"^(\d+)\.0$", r"\1", regex=True)  # pandas writes labels with NaN so
    return text.mask(text.isin(_MISSING_CATEGORIES))


def _build_numeric_frame(
    table: Table, names: Sequence[str], index: pd.Index, *, allow_missing: bool = False, allow_infinite: bool = False
) -> pd.DataFrame:
    """Return number and vector columns as a frame. Integers beyond 2**53 stay integers."""
    blocks = [
        table.get_vectors(name, allow_missing=allow_missing)
        if table.is_vector(name)
        else table.get_exact_numbers(name, allow_missing=allow_missing, allow_infinite=allow_infinite)[:, None]
        for name in names
    ]
    offsets = np.cumsum([0, *(block.shape[1] for block in blocks)])
    memory.require_memory(
        8 * len(table) * offsets[-1], f"Reading {table.title}", "Choose fewer columns with --columns."
    )
    matrix = np.empty((len(table), offsets[-1]))
    for start, stop in split_range(len(table), _ROWS_PER_BLOCK):
        np.concatenate([block[start:stop] for block in blocks], axis=1, out=matrix[start:stop])
    frame = pd.DataFrame(matrix, index, copy=False)
    for offset, block in zip(offsets.tolist(), blocks, strict=False):
        if block.dtype.kind == "i":
            frame[offset] = block[:, 0]
    has_names = table.has_header is not False and not any(map(table.is_vector, names))
    return frame.set_axis(names, axis=1) if has_names else frame
