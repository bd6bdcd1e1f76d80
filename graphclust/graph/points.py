"""Validated points with their metric."""

import math
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy import sparse
lazy from sklearn.preprocessing import normalize
lazy from sklearn.utils.extmath import randomized_svd

from graphclust.core import validation
from graphclust.core.errors import InputError, LimitError
from graphclust.core.options import METRICS
from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.graph import frames
from graphclust.graph.column_names import order_latitude_first
from graphclust.graph.keys import Keys
from graphclust.runtime import memory
from graphclust.runtime.parallel import run_tasks, single_threaded_blas, split_into_slices

ROUNDING_TOLERANCE = 1e-6  # the error of a distance matrix computed in float32, relative to its largest entry

_CELLS_PER_TASK = 1 << 20  # about a millisecond of work, within the cache
_TILE_SIZE = 200  # rows and columns that are compared with their transpose at once, within the cache
_MAX_DENSIFIED_CELLS = 1 << 21  # a sparse matrix of up to 16 MB when dense is made dense
_MAX_SPARSE_DENSITY = 0.1  # and so is a fuller one, on which dense matrix products are faster
_MAX_EXACT_INTEGER = 2**53  # in float64


@dataclass(frozen=True, eq=False, repr=False)
class Points:
    """Finite points and their metric. Build them with ``convert_points``.

    Attributes
    ----------
    keys : Keys
        The key of each point.
    values : ndarray or csr_array of shape (n_nodes, n_features)
        float64 in C order, or in canonical CSR form. For "precomputed", the (n_nodes, n_nodes) distances.
        For "haversine", latitude and longitude in degrees; its distances are in km.
    metric : str
        One of ``METRICS``.
    columns : tuple, optional
        The name of each feature, if the input had names.
    offset : ndarray of shape (n_features,), optional
        The integers that were subtracted from columns that float64 cannot hold exactly, such as timestamps.
    """

    keys: Keys
    values: FloatArray
    metric: str
    columns: tuple[Any, ...] | None = None
    offset: IntArray | None = None

    @property
    def n_nodes(self) -> int:
        return len(self.keys)

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    def __repr__(self) -> str:
        return f"<Points: {self.n_nodes} x {self.values.shape[1]}, {self.metric}>"


def convert_points(data: Any, metric: str | None = None, keys: Keys | None = None) -> Points:
    """Validate points.

    Parameters
    ----------
    data : array-like, sparse matrix, data frame or series
        One row per point, or one number per point. A frame with a column of vectors is read as that column.
    metric : str, optional
        One of ``METRICS``. The default is "euclidean", unless the data looks like a distance matrix.
    keys : Keys, optional
        The default is the index of a frame, or else the row indices.

    Returns
    -------
    Points

    Raises
    ------
    InputError
        If the data is not numeric and finite, or does not fit the metric.
    """
    points = read_matrix(data, validation.validate_choice("metric", "euclidean" if metric is None else metric, METRICS))
    points = points if keys is None else replace(points, keys=keys)
    validate_finite(points)
    if metric is None and not points.is_sparse:
        _refuse_distance_matrix(points.values)
    if metric == "cosine" and (is_zero := find_zero_rows(points.values)).any():
        raise InputError(
            f"Point {points.keys.as_list[is_zero.argmax()]!r} is all zeros, so it has no cosine distance. "
            "Drop it, or use another metric."
        )
    if metric == "haversine":
        _validate_coordinates(points)
    return replace(points, values=_validate_distances(points.values)) if metric == "precomputed" else points


def read_matrix(data: Any, metric: str = "precomputed") -> Points:
    """Convert what ``convert_points`` takes to float64, without checking the values. A missing value becomes NaN."""
    data = frames.to_pandas(data)
    if frames.is_instance(data, "pandas", "DataFrame", "Series"):
        return _read_frame(pd.DataFrame(data), metric)
    if frames.is_sparse(data):
        return _read_sparse(data, metric)
    try:
        array = np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else np.asarray(data)
        if array.dtype.kind not in "biufO" or array.ndim == 0:
            raise TypeError(f"found {type(data).__name__} of {array.dtype}")
        array = array[:, None] if array.ndim == 1 else array
        offset = _find_offset(array, metric)
        values = _to_float64(array if offset is None else _subtract_offset(array, offset))
    except LimitError:
        raise
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            "The data must be an igraph or networkx graph, an edge table, a sparse matrix, or points: "
            f"rows of real numbers, all of one length ({error})."
        ) from error
    _validate_shape(values.shape)
    return Points(Keys(range(len(values))), values, metric, offset=offset)


def _validate_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise InputError(f"Points need one row each, but the data has shape={shape}.")
    if 0 in shape:
        raise InputError(f"The data has no points or no columns (shape={shape}), so there is nothing to cluster.")


def _read_frame(frame: pd.DataFrame, metric: str) -> Points:
    other_columns = frame.loc[:, [dtype.kind not in "biuf" for dtype in frame.dtypes]]
    vector_names = [name for name, column in other_columns.items() if frames.is_vector_column(column)]
    if len(vector_names) > 1:
        raise InputError(
            f"The data has several columns of vectors: {validation.format_values(vector_names)}. Pass one."
        )
    if vector_names:
        points = read_matrix(frames.stack_vectors(frame[vector_names[0]], vector_names[0]), metric)
        return replace(points, keys=Keys(frame.index, attributes=frame.drop(columns=vector_names)))
    if len(other_columns.columns):
        names = validation.format_values(other_columns.columns.tolist())
        raise InputError(f"These columns are not numeric: {names}. Drop them or make them the index.")
    if metric == "haversine" and frame.columns.is_unique:
        frame = frame[order_latitude_first(frame.columns)]
    if frame.shape[1] and all(isinstance(dtype, pd.SparseDtype) and dtype.fill_value == 0 for dtype in frame.dtypes):
        return replace(_read_sparse(frame.sparse.to_coo(), metric), keys=Keys(frame.index))
    offset, frame = np.zeros(frame.shape[1], np.int64), frame.copy(deep=False)
    for index in np.flatnonzero([dtype.kind in "iu" for dtype in frame.dtypes]):
        column = frame.iloc[:, index]
        if not column.hasnans and (shift := _find_offset(array := column.to_numpy()[:, None], metric)) is not None:
            offset[index] = shift[0]
            frame.isetitem(index, _subtract_offset(array, shift)[:, 0])
    values = read_matrix(frame.to_numpy(np.float64, na_value=np.nan), metric).values
    columns = None if frames.has_default_labels(frame.columns) else tuple(frame.columns)
    return Points(Keys(frame.index), values, metric, columns, offset if offset.any() else None)


def _read_sparse(matrix: Any, metric: str) -> Points:
    _validate_shape(matrix.shape)
    is_small = math.prod(matrix.shape) <= max(_MAX_DENSIFIED_CELLS, matrix.nnz / _MAX_SPARSE_DENSITY)
    if is_small or metric in ("haversine", "precomputed") or matrix.dtype.kind not in "biuf":
        return read_matrix(_densify_matrix(matrix), metric)
    values = sparse.csr_array(matrix, dtype=np.float64, copy=True)
    values.sum_duplicates()
    values.eliminate_zeros()
    return Points(Keys(range(values.shape[0])), values, metric)


def _find_offset(array: Array, metric: str) -> IntArray | None:
    """Return the midrange of each integer column that float64 would round and 0 for the others, or None if all fit."""
    if array.dtype not in (np.int64, np.uint64) or metric not in ("euclidean", "manhattan") or not array.size:
        return None
    if array.min() >= -_MAX_EXACT_INTEGER and array.max() <= _MAX_EXACT_INTEGER:
        return None
    low, high = array.min(axis=0), array.max(axis=0)
    midrange = np.minimum(low // 2 + high // 2, np.iinfo(np.int64).max).astype(np.int64)
    return np.where((low < -_MAX_EXACT_INTEGER) | (high > _MAX_EXACT_INTEGER), midrange, 0)


def _subtract_offset(array: Array, offset: IntArray) -> FloatArray:
    # The larger minus the smaller always fits in uint64, whatever the signs.
    shift = offset.astype(array.dtype)
    magnitude = (np.maximum(array, shift) - np.minimum(array, shift)).view(np.uint64).astype(float)
    return np.where(array < shift, -magnitude, magnitude)


def _to_float64(array: Array) -> FloatArray:
    """Return ``array`` as float64 in C order. A copy is made in short tasks."""
    if array.dtype == np.float64 and array.flags.c_contiguous:
        return array
    memory.require_memory(8 * array.size, f"A copy of {array.size:,} values in float64", "Use fewer rows or columns.")
    values = np.empty(array.shape)
    run_tasks(lambda rows: np.copyto(values[rows], array[rows], casting="unsafe"), split_rows(array))
    return values


def split_rows(values: Array) -> list[slice]:
    """Split the rows of a dense array into slices, each a short task for one pass over its values."""
    return split_into_slices(len(values), 1 + _CELLS_PER_TASK // (values[:1].size or 1))


def compute_max_abs(values: FloatArray) -> float:
    """Return the largest absolute value of a dense or sparse matrix, or NaN if it has one."""
    if not isinstance(values, np.ndarray):
        return float(np.abs(values.data).max(initial=0))
    return float(np.max(run_tasks(lambda rows: (values[rows].max(), -values[rows].min()), split_rows(values))))


def find_zero_rows(values: FloatArray) -> Array:
    """Return a mask of the all-zero rows of a dense or canonical CSR matrix."""
    return ~values.any(axis=1) if isinstance(values, np.ndarray) else np.diff(values.indptr) == 0


def validate_finite(points: Points) -> None:
    """Raise an InputError that names the first value of ``points`` that is NaN or infinite."""
    if np.isfinite(compute_max_abs(points.values)):
        return
    if points.is_sparse:
        entries = sparse.coo_array(points.values)
        row, column = (int(axis[np.isfinite(entries.data).argmin()]) for axis in entries.coords)
    else:
        row, column = divmod(int(np.isfinite(points.values).argmin()), points.values.shape[1])
    raise InputError(
        f"Point {points.keys.as_list[row]!r} has {points.values[row, column]} in column "
        f"{points.columns[column] if points.columns else column!r}. "
        "Every value must be finite: fill in or drop missing values and infinities."
    )


def align_points(queries: Points, points: Points) -> Points:
    """Return ``queries`` with the offset and the storage (dense or sparse) of ``points``, so that both compare."""
    values = queries.values
    if queries.is_sparse != points.is_sparse:
        values = sparse.csr_array(values) if points.is_sparse else _densify_matrix(values)
    if queries.offset is not None or points.offset is not None:
        old, new = (0 if offset is None else offset.astype(object) for offset in (queries.offset, points.offset))
        values = values + np.asarray(old - new, float)
    return replace(queries, values=values, offset=points.offset)


def to_dense(points: Points) -> Points:
    """Return dense points with exactly the same distances.

    Parameters
    ----------
    points : Points
        Dense points are returned unchanged. Sparse points lose their all-zero columns.

    Raises
    ------
    LimitError
        If the dense matrix does not fit in memory.
    """
    return (
        Points(points.keys, _densify_matrix(_drop_zero_columns(points.values)), points.metric)
        if points.is_sparse
        else points
    )


def reduce_dimensions(points: Points, n_dimensions: int) -> Points:
    """Return dense points that approximate sparse ones, by a truncated SVD with a fixed seed.

    Parameters
    ----------
    points : Points
        Dense points are returned unchanged.
    n_dimensions : int
        The maximum number of features of the result.
    """
    if not points.is_sparse or (matrix := _drop_zero_columns(points.values)).shape[1] <= n_dimensions:
        return to_dense(points)
    matrix = normalize(matrix) if points.metric == "cosine" else matrix
    with single_threaded_blas:
        components = randomized_svd(matrix, min(n_dimensions, points.n_nodes), n_iter=4, random_state=0)[2]
    values = np.ascontiguousarray(matrix @ components.T)
    if points.metric == "cosine":
        values[find_zero_rows(values), -1] = 1  # a row orthogonal to all components still needs a direction
    return Points(points.keys, values, points.metric)


def _drop_zero_columns(matrix: Any) -> Any:
    used_columns, indices = np.unique(matrix.indices, return_inverse=True)
    return sparse.csr_array((matrix.data, indices, matrix.indptr), (matrix.shape[0], max(1, len(used_columns))))


def _densify_matrix(matrix: Any) -> FloatArray:
    n_rows, n_columns = matrix.shape
    memory.require_memory(
        8 * n_rows * n_columns,
        f"A dense copy of {n_rows:,} x {n_columns:,} sparse points",
        "Reduce the columns first, for example with scikit-learn's TruncatedSVD.",
    )
    return matrix.toarray(order="C")


def _compute_asymmetry(values: FloatArray) -> float:
    """Return how far a matrix is from symmetry with a zero diagonal, relative to its largest entry."""
    if values.shape[0] != values.shape[1]:
        return np.inf
    tiles = combinations_with_replacement(split_into_slices(len(values), _TILE_SIZE), 2)
    half_difference = max(np.abs(values[a, b] / 2 - values[b, a].T / 2).max() for a, b in tiles)
    return max(2 * half_difference, np.abs(values.diagonal()).max()) / (compute_max_abs(values) or 1)


def _refuse_distance_matrix(values: FloatArray) -> None:
    is_symmetric = _compute_asymmetry(values) <= ROUNDING_TOLERANCE
    if is_symmetric and values.max() > 0 and values.min() >= -ROUNDING_TOLERANCE * values.max():
        raise InputError(
            "The data is square and symmetric with a zero diagonal, so it looks like a distance matrix, not points. "
            "Pass metric='precomputed' (or distance=True) if it holds distances, similarity=True if it is an "
            "adjacency matrix, or metric='euclidean' if its rows are points."
        )


def _validate_distances(values: FloatArray) -> FloatArray:
    """Return a distance matrix, as a copy if it has rounding errors to remove."""
    if (asymmetry := _compute_asymmetry(values)) > ROUNDING_TOLERANCE:
        raise InputError(
            f"A distance matrix must be square and symmetric with a zero diagonal; this one (shape={values.shape}) "
            "is not."
        )
    if values.min() < -ROUNDING_TOLERANCE * values.max():
        row, column = divmod(int(values.argmin()), len(values))
        raise InputError(f"The distance in row {row}, column {column} is negative: {values[row, column]}.")
    if values.min() < 0 or asymmetry:
        values = np.minimum(values, values.T).clip(min=0)
        np.fill_diagonal(values, 0)
    return values


def _validate_coordinates(points: Points) -> None:
    if (n_features := points.values.shape[1]) != 2:
        raise InputError(f"metric='haversine' needs two columns, latitude and longitude in degrees, not {n_features}.")
    if (is_outside := (np.abs(points.values) > (90, 360)).any(axis=1)).any():
        row = is_outside.argmax()
        raise InputError(
            f"Point {points.keys.as_list[row]!r} is at {points.values[row].tolist()}, which is not a valid "
            "(latitude, longitude) in degrees. Check whether the columns are swapped."
        )
