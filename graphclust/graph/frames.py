"""Data frames of any library that narwhals reads, converted to pandas."""

import sys
from typing import Any

import numpy as np
lazy import narwhals as nw
lazy import pandas as pd

from graphclust.core.errors import InputError
from graphclust.core.typing import FloatArray
from graphclust.runtime import memory


def is_instance(value: Any, module: str, *class_names: str) -> bool:
    """Return whether ``value`` is of one of the named classes of ``module``, without importing that module."""
    classes = tuple(getattr(sys.modules[module], name) for name in class_names) if module in sys.modules else ()
    return isinstance(value, classes)


def is_sparse(value: Any) -> bool:
    """Return whether ``value`` is a scipy sparse array or matrix."""
    return is_instance(value, "scipy.sparse", "sparray", "spmatrix")


def is_frame(value: Any) -> bool:
    """Return whether ``value`` is a data frame or a series of pandas, polars, pyarrow, dask or a similar library."""
    is_pandas_like = any(is_instance(value, module, "DataFrame", "Series") for module in ("pandas", "dask.dataframe"))
    return is_pandas_like or _wrap_frame(value) is not None


def to_pandas(value: Any) -> Any:
    """Convert a data frame or a series to pandas.

    Parameters
    ----------
    value : object
        A lazy frame is computed.

    Returns
    -------
    DataFrame, Series or object
        A pandas object, and a value that is no frame, is returned unchanged.
    """
    if is_instance(value, "dask.dataframe", "DataFrame", "Series"):  # narwhals has deprecated its support for dask
        return value.compute()
    if is_instance(value, "pandas", "DataFrame", "Series") or (frame := _wrap_frame(value)) is None:
        return value
    return (frame.collect() if isinstance(frame, nw.LazyFrame) else frame).to_pandas()


def _wrap_frame(value: Any) -> Any:
    if isinstance(value, np.ndarray | list | tuple | dict | str | None):  # these need no import of narwhals
        return None
    if is_instance(value, "pyarrow", "Array"):
        value = sys.modules["pyarrow"].chunked_array([value])
    frame = nw.from_native(value, pass_through=True, allow_series=True)
    return frame if isinstance(frame, nw.DataFrame | nw.LazyFrame | nw.Series) else None


def has_default_labels(axis: pd.Index) -> bool:
    """Return whether the index or the columns of a frame are the unnamed numbers from 0."""
    return axis.name is None and axis.equals(pd.RangeIndex(len(axis)))


def is_vector_column(column: pd.Series) -> bool:
    """Return whether the cells of ``column`` are lists or arrays, judged by the first that is not missing."""
    return column.dtype.kind == "O" and isinstance(next(iter(column.dropna()[:1]), None), list | tuple | np.ndarray)


def stack_vectors(column: Any, name: Any, *, allow_missing: bool = False) -> FloatArray:
    """Stack a column with one vector in each cell into a matrix.

    Parameters
    ----------
    column : series or sequence
        The vectors. An error names a row by the index of a pandas Series.
    name : object
        The column's name, for error messages.
    allow_missing : bool, default=False
        Whether a missing cell gives a row of NaN instead of an error.

    Returns
    -------
    ndarray of shape (n_rows, n_features)

    Raises
    ------
    InputError
        If a cell is not a vector of numbers, or the lengths differ.
    """
    column = pd.Series(to_pandas(column))
    cells, is_missing = column.to_numpy(object), column.isna().to_numpy()
    n_features = 0 if is_missing.all() else np.size(cells[is_missing.argmin()])
    memory.require_memory(8 * len(cells) * n_features, f"The column {name!r}", "Use fewer rows.")
    matrix = np.full((len(cells), n_features), np.nan)
    for row in np.flatnonzero(~is_missing).tolist() if allow_missing else range(len(cells)):
        try:
            if is_missing[row] or np.ndim(cells[row]) != 1:
                raise ValueError(f"it holds {cells[row]!r:.40}")
            if len(cells[row]) != n_features:
                raise ValueError(f"its length is {len(cells[row])}")
            matrix[row] = cells[row]
        except (TypeError, ValueError) as error:
            raise InputError(
                f"Row {column.index.tolist()[row]!r} of column {name!r} is not a vector of {n_features} numbers: "
                f"{error}. Correct or drop that row."
            ) from error
    return matrix
