"""Write result tables as CSV, TSV, Parquet or xlsx."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
lazy from pyarrow import parquet

from graphclust.core.errors import InputError
from graphclust.io.atomic import replace_atomically
from graphclust.io.dataset import Dataset
from graphclust.io.delimited import FORMULA_PREFIX
from graphclust.io.number_parsing import NUMBER_PATTERN, match_cells, parse_float_literals
from graphclust.io.streams import COMPRESSORS, get_extension
from graphclust.io.table import TEXT, cast_to_text, make_unique_name
lazy from graphclust.io.excel import write_workbook

TYPED_FORMATS = ("parquet", "xlsx")

_DELIMITERS = {"csv": ",", "": ",", "tsv": "\t", "txt": "\t"}
_CELLS_PER_BATCH = 500_000  # a fraction of a second, so that Ctrl-C is handled


def build_result_table(
    frame: pd.DataFrame, dataset: Dataset, *, typed: bool = False
) -> tuple[pa.Table, dict[str, str]]:
    """Append the columns of a result to the user's columns.

    Parameters
    ----------
    frame : DataFrame
        One row per node, such as ``Result.to_frame()``.
    dataset : Dataset
        The input. Its feature columns get decimal points, and its other columns stay as they were written.
    typed : bool, default=False
        Whether to convert the feature columns to numbers.

    Returns
    -------
    table : pyarrow.Table
    renamed : dict of str to str
        The new name of each column of ``frame`` whose name the input already had.
    """
    nodes = dataset.nodes
    features = set(dataset.used_columns) if dataset.kind != "edges" else set()
    omits_features = dataset.kind == "matrix" or (not nodes.has_header and nodes.delimiter is None)
    columns = {name: column for name, column in nodes.columns.items() if not (omits_features and name in features)}
    if dataset.id_column is None and (omits_features or dataset.kind == "edges" or not columns):
        columns = {make_unique_name("row", columns): pa.array(np.arange(len(nodes))), **columns}
    for name in features.intersection(columns):
        is_parsed = dataset.data[name].dtype.kind == "f" if dataset.kind == "table" else not nodes.is_vector(name)
        if columns[name].type == TEXT and is_parsed:
            literals = None if typed else parse_float_literals(columns[name])
            if literals is None or not np.array_equal(nodes.get_numbers(name, allow_missing=True), literals):
                columns[name] = pa.array(nodes.get_exact_numbers(name, allow_missing=True), from_pandas=True)
    renamed = {}
    for name, values in frame.items():
        if (new_name := make_unique_name(name, {*columns, *map(str.casefold, columns)})) != name:
            renamed[name] = new_name
        columns[new_name] = _convert_series(values)
    return pa.table(columns), renamed


def _convert_series(values: pd.Series) -> pa.Array:
    return pa.array(values.astype(str) if values.dtype == object else values, from_pandas=True)


def convert_frame(frame: pd.DataFrame) -> pa.Table:
    """Return the columns of a DataFrame, without its index. Python objects become text."""
    return pa.table({str(name): _convert_series(values) for name, values in frame.items()})


def validate_table_format(path: Path) -> None:
    """Raise ``InputError`` unless ``write_table`` supports the extension of ``path``."""
    extension, is_compressed = get_extension(path), path.suffix.lower() in COMPRESSORS
    if extension not in _DELIMITERS and (is_compressed or extension not in TYPED_FORMATS):
        raise InputError(f"{path} has no extension of a table format. Use .csv, .tsv, .csv.gz, .parquet or .xlsx.")


def write_table(table: pa.Table, path: Path) -> None:
    """Write a table atomically, in the format that the extension of ``path`` names."""
    validate_table_format(path)
    extension, compressor = get_extension(path), COMPRESSORS.get(path.suffix.lower())
    with replace_atomically(path) as temporary_path:
        if extension == "xlsx":
            write_workbook(table, temporary_path)
            return
        with (compressor.open if compressor else open)(temporary_path, "wb") as stream:
            if extension == "parquet":
                parquet.write_table(table, stream)
            else:
                stream.writelines(text.encode() for text in format_delimited(table, _DELIMITERS[extension]))


def format_delimited(table: pa.Table, delimiter: str = ",") -> Iterator[str]:
    """Yield a table as chunks of CSV. Text that a spreadsheet would evaluate gets a leading apostrophe."""
    yield delimiter.join(_escape_cells(pa.array(table.column_names, TEXT), delimiter).to_pylist()) + "\n"
    for batch in table.to_batches(max(1, _CELLS_PER_BATCH // table.num_columns)):
        cells = [_escape_cells(column, delimiter) for column in batch.columns]
        if lines := pc.binary_join_element_wise(*cells, pa.scalar(delimiter, TEXT)).to_pylist():
            yield "\n".join(lines) + "\n"


def _escape_cells(column: pa.Array, delimiter: str) -> pa.Array:
    cells = cast_to_text(column)
    if pa.types.is_primitive(column.type):
        return cells
    if (is_formula := match_cells(cells, f"^'*{FORMULA_PREFIX}")).any():
        is_formula = is_formula & ~match_cells(cells, NUMBER_PATTERN)
        cells = pc.if_else(is_formula, pc.utf8_replace_slice(cells, 0, 0, "'"), cells)
    # A spreadsheet in another locale splits at semicolons, which must not expose a formula either.
    if (needs_quotes := match_cells(cells, f'[{delimiter};\t"\r\n]|^ ')).any():
        quote = pa.scalar('"', TEXT)
        quoted = pc.binary_join_element_wise(quote, pc.replace_substring(cells, '"', '""'), quote, pa.scalar("", TEXT))
        cells = pc.if_else(needs_quotes, quoted, cells)
    return cells
