"""Interpret a table as an edge list, including the layouts that APOC, neo4j-admin, KONECT and Splink export."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.graph.column_names import find_edge_columns, is_id_name
from graphclust.graph.conversion import select_weight_attribute
from graphclust.io.column_roles import find_id_column, is_index_column
from graphclust.io.delimited import KONECT_HEADER
from graphclust.io.graph_tables import GraphTables, join_tables
from graphclust.io.read_options import ColumnRoles
from graphclust.io.table import TEXT, Table, cast_to_text
from graphclust.io.table_detection import HEADER_REMEDY

SPLINK_SCORE = "match_probability"

_DEFAULT_COLUMN_NAMES = ("source", "target", "weight")  # of a file without a header
_WEIGHT_NAME = re.compile("weight|score|similar|distance|probab", re.IGNORECASE)
_ADMIN_ID_SPACE = re.compile(r":(?:START|END)_ID\((.+)\)")
_SPLINK_DATASET = "source_dataset"


def split_apoc_export(table: Table) -> GraphTables | None:
    """Separate the node rows from the relationship rows of ``apoc.export.csv``. Return None for any other table."""
    names = table.column_names
    if not {"_id", "_start", "_end"} <= set(names):
        return None
    has_value = {name: table.get_text(name).notna().to_numpy() for name in names}
    is_node = ~(has_value["_start"] | has_value["_end"])
    nodes = table.select(np.flatnonzero(is_node), (n for n in names if n == "_id" or has_value[n][is_node].any()))
    edge_names = (name for name in names if name in ("_start", "_end") or has_value[name][~is_node].any())
    edges = table.select(np.flatnonzero(~is_node), edge_names)
    return join_tables(edges, ("_start", "_end"), nodes if len(nodes) else None, "_id")


def find_splink_endpoints(table: Table) -> tuple[str, str] | None:
    """Return the id columns of the pairs that Splink predicts, or None for any other table."""
    if SPLINK_SCORE not in map(str.lower, table.columns):
        return None
    paired_columns = _find_paired_columns(table)
    names = sorted(paired_columns, key=lambda name: (name.lower() != "unique_id", not is_id_name(name)))
    return next((paired_columns[name] for name in names if name.lower() != _SPLINK_DATASET), None)


def _find_paired_columns(table: Table) -> dict[str, tuple[str, str]]:
    """Map each field to its columns ``FIELD_l`` and ``FIELD_r``, in any letter case."""
    names = {name.lower(): name for name in table.columns}
    return {
        name[:-2]: (name, right_name)
        for name in table.columns
        if name.lower().endswith("_l") and (right_name := names.get(f"{name[:-2].lower()}_r"))
    }


def read_edge_list(edges: Table, nodes: Table | None, roles: ColumnRoles) -> GraphTables:
    """Return the graph of an edge list. ``nodes``, if given, lists all nodes in order."""
    edges = name_edge_columns(edges, roles)
    endpoint_columns = find_endpoint_columns(edges, roles)
    original_edges = edges
    konect = KONECT_HEADER.match(edges.first_line)
    is_splink = find_splink_endpoints(edges) == endpoint_columns
    # Ids that are unique only within a node type or a data set get its name as a prefix.
    id_spaces = [match[1] for name in endpoint_columns if (match := _ADMIN_ID_SPACE.search(name))]
    prefixes = [pa.scalar(name, TEXT) for name in (("left", "right") if konect and konect[1] == "bip" else id_spaces)]
    dataset_columns = [pair for name, pair in _find_paired_columns(edges).items() if name.lower() == _SPLINK_DATASET]
    if is_splink and dataset_columns:
        edges = _prefix_ids(edges, endpoint_columns, [edges.get_cells(name) for name in dataset_columns[0]])
    elif len(set(prefixes)) == 2:
        edges = _prefix_ids(edges, endpoint_columns, prefixes)
    if nodes is not None:
        tables = join_tables(edges, endpoint_columns, nodes, find_id_column(nodes, roles) or nodes.column_names[0])
    elif is_splink:
        tables = _add_splink_records(join_tables(edges, endpoint_columns), original_edges)
    elif name := next(filter(None, (roles.id, *roles.reserved, *roles.features)), None):
        raise InputError(f"{edges.title} lists edges, so {name!r} must come from a table of nodes: pass --nodes.")
    else:
        tables = join_tables(edges, endpoint_columns)
    return replace(tables, is_directed=not (konect and konect[1] == "sym"))


def _prefix_ids(edges: Table, endpoint_columns: tuple[str, str], prefixes: list) -> Table:
    columns = dict(edges.columns)
    for name, prefix in zip(endpoint_columns, prefixes, strict=True):
        ids = edges.get_cells(name)
        columns[name] = pc.if_else(
            pc.equal(ids, ""), ids, pc.binary_join_element_wise(prefix, ids, pa.scalar(":", TEXT))
        )
    return replace(edges, columns=columns)


def _add_splink_records(tables: GraphTables, pairs: Table) -> GraphTables:
    """Copy each record's fields from the ``_l`` and ``_r`` columns of one of its pairs to the node table."""
    occurrences = np.empty(len(tables.nodes), np.int64)
    occurrences[tables.endpoints.ravel()] = np.arange(tables.endpoints.size)
    columns = dict(tables.nodes.columns)
    for name, side_names in _find_paired_columns(pairs).items():
        if not name.lower().startswith("tf_") and name not in columns:  # tf_: term frequency
            sides = [cast_to_text(pairs.columns[side_name]) for side_name in side_names]
            columns[name] = pa.concat_arrays(sides).take(occurrences)
    return replace(tables, nodes=replace(tables.nodes, columns=columns))


def name_edge_columns(edges: Table, roles: ColumnRoles) -> Table:
    """Return an edge list in which columns without a header are called source, target and weight."""
    if edges.has_header is not False or roles.source is not None:
        return edges
    names = [*_DEFAULT_COLUMN_NAMES, *edges.column_names[len(_DEFAULT_COLUMN_NAMES) :]]
    return replace(edges, columns=dict(zip(names, edges.columns.values(), strict=False)))


def find_endpoint_columns(edges: Table, roles: ColumnRoles) -> tuple[str, str]:
    """Return the source and target columns: those that the options name, conventional ones, or the only candidates."""
    if bool(roles.source) != bool(roles.target):
        raise InputError("Name both endpoints of the edges: --source and --target.")
    if roles.source and roles.target:
        if (source := edges.find_column(roles.source)) == (target := edges.find_column(roles.target)):
            raise InputError(f"--source and --target both name the column {source!r}. An edge needs two.")
        return source, target
    if endpoint_columns := find_splink_endpoints(edges) or find_edge_columns(edges.column_names):
        return endpoint_columns
    all_names = validation.format_values(edges.column_names)
    if edges.has_header is None:
        raise InputError(f"The first row of {edges.title} ({all_names}) could be a header or an edge. {HEADER_REMEDY}")
    weight_names = [
        edges.find_column(name) for key in ("distance", "similarity") if (name := roles.data_options.get(key))
    ]
    names = [name for name in edges.columns if name not in weight_names + edges.find_columns(roles.exclude)]
    if len(names) < 2 or (edges.has_header and len(names) + len(weight_names) > len(_DEFAULT_COLUMN_NAMES)):
        raise InputError(
            f"Name the two columns of {edges.title} that hold the endpoints of the edges, with --source and --target. "
            f"It has {all_names}."
        )
    return names[0], names[1]


def find_weight_column(edges: Table, endpoint_columns: tuple[str, ...], roles: ColumnRoles) -> str | None:
    """Return the column that --distance or --similarity names. Numeric columns without such an option are an error."""
    if name := roles.data_options.get("distance") or roles.data_options.get("similarity"):
        return edges.find_column(name)
    ignored = {*endpoint_columns, *edges.find_columns(roles.exclude)}
    names = [n for n in edges.columns if n not in ignored and edges.is_numeric(n) and not is_index_column(edges, n)]
    names.sort(key=lambda name: not _WEIGHT_NAME.search(name))  # the error suggests the first
    select_weight_attribute(dict.fromkeys(names, np.empty(0)), dict.fromkeys(roles.data_options.keys() & {"weighted"}))
    return None
