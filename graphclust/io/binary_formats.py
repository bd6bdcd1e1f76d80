"""Read Parquet, npy and sparse matrix files."""

from io import BytesIO
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import pyarrow as pa
lazy from pyarrow import parquet
lazy from scipy import io, sparse

from graphclust.core.errors import InputError
from graphclust.io.streams import open_bytes
from graphclust.io.table import TEXT, Table, make_unique_name

_UNNAMED_INDEX_COLUMNS = ("__index_level_0__", "__null_dask_index__")


def read_parquet(path: Path, decimal: str | None = None) -> Table:
    """Return the table in a Parquet file or a directory of them. A pandas index becomes a column."""
    try:
        if path.is_dir():
            arrow_table = _read_parquet_directory(path)
        else:
            with open_bytes(path) as stream:
                arrow_table = parquet.ParquetFile(stream).read()
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "filename", None):
            raise
        raise InputError(f"{path} is damaged or is not in the Parquet format: {error}") from error
    columns: dict[str, pa.Array] = {}
    for index in (arrow_table.schema.pandas_metadata or {}).get("index_columns", []):
        if isinstance(index, dict):  # pandas stores a RangeIndex in the metadata only
            values = np.arange(index["start"], index["stop"], index["step"])
            is_default = (index["name"], index["start"], index["step"]) == (None, 0, 1)
            if len(values) == len(arrow_table) and not is_default:
                columns[make_unique_name(str(index["name"] or "index"), arrow_table.column_names)] = pa.array(values)
    for name, column in zip(arrow_table.column_names, arrow_table.columns, strict=True):
        columns[make_unique_name("index" if name in _UNNAMED_INDEX_COLUMNS else name, columns)] = _flatten(column)
    return _build_table(path, columns, decimal, has_header=True)


def _read_parquet_directory(path: Path) -> pa.Table:
    dataset = parquet.ParquetDataset(path)
    if len({frozenset(fragment.physical_schema.names) for fragment in dataset.fragments}) > 1:
        raise InputError(f"The Parquet files in {path} have different columns. Name one of the files.")
    return dataset.read()


def _flatten(column: pa.ChunkedArray) -> pa.Array:
    """Return one contiguous array, with categories and all string types as ``TEXT``."""
    if pa.types.is_dictionary(column.type) or column.type in (pa.string(), pa.string_view(), TEXT):
        column = column.cast(TEXT).fill_null("")
    return column.combine_chunks()


def read_npy(path: Path, decimal: str | None = None) -> Table:
    """Return the table in an npy file: a vector, a matrix or a structured array. Nothing is unpickled."""
    with open_bytes(path) as stream:
        try:
            array = np.lib.format.read_array(stream, allow_pickle=False)
        except ValueError as error:
            raise InputError(f"{path} is damaged, or is not an .npy file of numbers or text: {error}") from error
    if array.ndim not in (1, 2) or (array.dtype.names and array.ndim != 1) or array.dtype.kind not in "biufUV":
        raise InputError(f"{path} holds {array.dtype} in the shape {array.shape}. It needs one row for each point.")
    array = array.astype(np.uint8 if array.dtype == bool else array.dtype.newbyteorder("="), copy=False)
    if array.dtype.names:
        arrays = {name: array[name] for name in array.dtype.names}
    else:
        arrays = {f"column {n}": values for n, values in enumerate(np.ascontiguousarray(np.atleast_2d(array.T)), 1)}
    columns = {name: _flatten(pa.chunked_array([a if a.ndim == 1 else list(a)])) for name, a in arrays.items()}
    return _build_table(path, columns, decimal, has_header=bool(array.dtype.names))


def _build_table(path: Path, columns: dict[str, pa.Array], decimal: str | None, has_header: bool) -> Table:
    if not (n_rows := max(map(len, columns.values()), default=0)):
        raise InputError(f"{path} has no rows, so there is nothing to read.")
    return Table(str(path), columns, np.arange(1, n_rows + 1), has_header, decimal)


def read_sparse_matrix(path: Path, format_name: str) -> Any:
    """Return the matrix in an npz or a Matrix Market file."""
    with open_bytes(path) as stream:
        try:
            if format_name == "npz":
                return sparse.load_npz(stream)
            # After a parse error mmread seeks before the start of a file, and that failure aborts the process.
            return io.mmread(BytesIO(stream.read()), spmatrix=False)
        except (ValueError, KeyError, TypeError, BadZipFile) as error:
            expected = "that scipy.sparse.save_npz wrote" if format_name == "npz" else f"in Matrix Market ({error})"
            raise InputError(f"{path} is not a sparse matrix {expected}. Save dense points as .npy.") from error
