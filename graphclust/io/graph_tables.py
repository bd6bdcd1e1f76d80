"""A graph as a node table and an edge table: the common form of all graph files and edge lists."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphclust.core.typing import IntArray
from graphclust.graph.endpoints import encode_endpoints
from graphclust.graph.keys import NOT_FOUND
from graphclust.io.table import TEXT, Table


@dataclass(frozen=True, eq=False)
class GraphTables:
    """The nodes and the unmerged edges of a graph.

    Attributes
    ----------
    nodes, edges : Table
        The attributes, with one row per node and per edge.
    endpoints : ndarray of shape (2, n_edges)
        The indices of each edge's source and target in ``nodes``.
    id_column : str or None
        The column of ``nodes`` with the keys. Without one, the keys are the indices.
    endpoint_columns : tuple of str
        The columns of ``edges`` that gave the endpoints, if any.
    is_directed : bool
        True for an edge list too, so that a pair which is listed in both directions is not counted twice.
    """

    nodes: Table
    edges: Table
    endpoints: IntArray
    id_column: str | None = None
    endpoint_columns: tuple[str, ...] = ()
    is_directed: bool = True


def join_tables(
    edges: Table, endpoint_columns: tuple[str, str], nodes: Table | None = None, id_column: str = "node"
) -> GraphTables:
    """Resolve the endpoints of ``edges`` in ``nodes``, or else list the nodes in order of first occurrence."""
    columns = list(map(edges.get_cells, endpoint_columns))
    node_ids = None if nodes is None else nodes.get_text(validate_ids(nodes, id_column))
    keys, endpoints = encode_endpoints(columns[0].to_pandas(), columns[1].to_pandas(), node_ids)
    if nodes is None:
        nodes = Table(edges.title, {id_column: pa.array(keys.to_numpy(), TEXT)}, np.arange(1, len(keys) + 1))
    if (is_unknown := (endpoints == NOT_FOUND).T).any():
        row_index, side = divmod(int(is_unknown.argmax()), 2)
        if node_id := columns[side][row_index].as_py():
            ids = pc.unique(pa.concat_arrays(columns))
            overlaps = {name: pc.sum(pc.is_in(ids, nodes.get_cells(name))).as_py() for name in nodes.columns}
            best = max([id_column, *overlaps], key=overlaps.__getitem__)
            remedy = "Add it there." if best == id_column else f"If the edges refer to {best!r}, pass --id {best!r}."
            problem = f"{node_id!r} is not in the column {id_column!r} of {nodes.title}. {remedy}"
        else:
            problem = "the edge has only one endpoint. List nodes without edges in a --nodes file"
            problem += ", or pass --delimiter space if tabs and spaces are mixed." if edges.delimiter == "\t" else "."
        raise edges.build_cell_error(row_index, endpoint_columns[side], problem)
    return GraphTables(nodes, edges, endpoints, id_column, endpoint_columns)


def validate_ids(table: Table, name: str) -> str:
    """Return ``name`` if that column has a distinct id in every row."""
    if not table.is_unique(name):
        ids = table.get_text(name)
        index = int((ids.isna() | ids.duplicated()).argmax())
        first_row_number = table.row_numbers[(ids == ids[index]).argmax()]
        problem = "the id is missing" if ids.isna()[index] else f"{ids[index]!r} is also in row {first_row_number}"
        remedy = "Give each row its own id, or choose another column with --id."
        raise table.build_cell_error(index, name, f"{problem}. {remedy}")
    return name
