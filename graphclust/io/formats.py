"""The supported file formats, and the dispatch to their readers."""

from collections.abc import Collection
from pathlib import Path

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.io.binary_formats import read_npy, read_parquet
from graphclust.io.delimited import read_delimited
from graphclust.io.read_options import ReadOptions
from graphclust.io.streams import get_extension
from graphclust.io.table import Table
lazy from graphclust.io.excel import read_workbook
lazy from graphclust.io.graph_formats import read_graph_file

TABLE_FORMATS = ("csv", "tsv", "txt", "xlsx", "parquet")
EDGE_LIST_FORMATS = ("edges", "edgelist", "el", "ncol")
GRAPH_FORMATS = ("graphml", "graphmlz", "gexf", "json", "sif", "gml", "pajek", "lgl", "dl", "dimacs", "graphdb")
SPARSE_FORMATS = ("npz", "mtx")
FORMATS = (*TABLE_FORMATS, "npy", *EDGE_LIST_FORMATS, *GRAPH_FORMATS, *SPARSE_FORMATS)

_ALIASES = {"xlsm": "xlsx", "pq": "parquet", "net": "pajek", "paj": "pajek", "xml": "graphml"}
_ALIASES |= dict.fromkeys(("col", "clq", "gr"), "dimacs")
_UNSUPPORTED_FORMATS = {
    **dict.fromkeys(("pickle", "picklez", "pkl"), "A pickle can run any code, so it is never opened."),
    **dict.fromkeys(("xls", "xlsb", "ods", "numbers"), "Save the sheet as .xlsx or .csv."),
    **dict.fromkeys(("jsonl", "dot", "feather", "h5", "h5ad"), "Convert it to CSV, Parquet or GraphML."),
    **dict.fromkeys(("zip", "tar", "7z"), "Unpack it first."),
}


def get_format(path: Path, options: ReadOptions) -> str:
    """Return ``options.format``, or else the format of the extension. An unknown extension means delimited text."""
    name = (options.format or ("parquet" if path.is_dir() else get_extension(path))).lower()
    if name in _UNSUPPORTED_FORMATS:
        raise InputError(f"graphclust does not read .{name} files. {_UNSUPPORTED_FORMATS[name]}")
    name = _ALIASES.get(name, name)
    return validation.validate_choice("format", name, FORMATS) if options.format or name in FORMATS else "txt"


def read_table(path: Path, options: ReadOptions, named_columns: Collection[str] = ()) -> Table:
    """Read the rows and columns of a file.

    Parameters
    ----------
    path : Path
        A table, or a graph file, whose node attributes are returned. ``-`` is standard input.
    options : ReadOptions
        The syntax of the file.
    named_columns : collection of str
        Column names from the user's options, which identify the header row.

    Returns
    -------
    Table

    Raises
    ------
    InputError
        If the file is invalid or ambiguous.
    """
    match get_format(path, options):
        case "xlsx":
            return read_workbook(path, options, named_columns)
        case "parquet":
            return read_parquet(path, options.decimal)
        case "npy":
            return read_npy(path, options.decimal)
        case name if name in GRAPH_FORMATS:
            return read_graph_file(path, name, options.encoding).nodes
        case name if name in SPARSE_FORMATS:
            raise InputError(f"{path} holds a sparse matrix, and this needs a table with named columns.")
    return read_delimited(path, options, named_columns)
