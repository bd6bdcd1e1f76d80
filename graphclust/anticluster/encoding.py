"""Encode tables of numbers, strings, dates and missing values as coordinates."""

from dataclasses import dataclass
from typing import Any

import numpy as np
lazy import pandas as pd

from graphclust.anticluster.constraint_inputs import ConstraintReader
from graphclust.anticluster.constraints import Category
from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import FloatArray
from graphclust.graph import frames
from graphclust.graph.keys import Keys
from graphclust.graph.points import Points, read_matrix, to_dense
from graphclust.runtime import memory

MAX_LEVELS = 50  # the most frequent values of a string column that are one-hot encoded
_CONSTANT_TOLERANCE = 1e-12  # relative variation below this is rounding error
_MIN_VARIANCE_FRACTION = 1e-3  # of a column's mean square: centering its sums then loses three digits at most
_MIN_MEAN_SQUARE = 1e-60  # from here to its inverse, nothing underflows or overflows
_DATE_TYPES = ("datetime", "datetime64", "date")
_NUMERIC_TYPES = ("integer", "floating", "mixed-integer-float", "decimal", "boolean")


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Numeric columns, with NaN for missing values, and categorical ones. ``ignored`` cannot be balanced."""

    keys: Keys
    names: list[str]
    numbers: FloatArray  # (n_items, len(names))
    texts: tuple[Category, ...] = ()
    ignored: tuple[str, ...] = ()
    offsets: FloatArray | float = 0.0  # (len(names),) subtracted from integer columns that float64 would round

    @classmethod
    def from_points(cls, points: Points) -> FeatureTable:
        """Wrap the columns of ``points``. Sparse points lose their all-zero columns."""
        dense = to_dense(points)
        indices = np.unique(points.values.nonzero()[1]) if points.is_sparse else range(dense.values.shape[1])
        names = [str(name) for name in points.columns or ()] or [f"column {index}" for index in indices] or ["column 0"]
        return cls(points.keys, names, dense.values, offsets=0.0 if points.offset is None else 1.0 * points.offset)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame) -> FeatureTable:
        """Read a DataFrame. Dates become days, vectors become columns, and strings that never repeat are ignored."""
        if not len(frame):
            raise InputError("The table has no rows, so there is nothing to split.")
        keys = Keys(frame.index)
        names, numbers, texts, ignored = list[str](), [], [], []
        offsets = {}
        for name, column in frame.items():
            if column.isna().all():
                ignored.append(str(name))
            elif frames.is_vector_column(column):
                numbers.append(vectors := frames.stack_vectors(column, name, allow_missing=True))
                names += [f"{name}[{index}]" for index in range(vectors.shape[1])]
                if np.isinf(vectors).any() or np.isnan(vectors).all(axis=0).any():
                    raise InputError(f"Column {name!r} has vectors with infinite or always missing entries.")
            elif column.dtype in (np.int64, np.uint64):
                points = read_matrix(column.to_numpy(), "euclidean")
                offsets[len(names)] = 0 if points.offset is None else points.offset[0]
                names.append(str(name))
                numbers.append(points.values)
            elif (values := _convert_to_numbers(name, column)) is not None:
                names.append(str(name))
                numbers.append(values)
            elif len(find_common_levels(text := ConstraintReader(keys, keyed=False).read_category(name, column))):
                texts.append(text)
            else:
                ignored.append(str(name))
        matrix = np.column_stack(numbers) if numbers else np.empty((len(keys), 0))
        return cls(
            keys,
            names,
            matrix,
            tuple(texts),
            tuple(ignored),
            np.array([offsets.get(i, 0) for i in range(len(names))], float),
        )

    def find_center(self) -> FloatArray | None:
        """Return the column means if ``numbers`` less these can replace the plain coordinates, which saves a copy.

        That excludes text, missing values, and offsets or scales at which sums of the raw squares are inaccurate.
        """
        with np.errstate(over="ignore", invalid="ignore"):
            center = np.einsum("ij->j", self.numbers) / len(self.numbers)
            mean_squares = np.einsum("ij,ij->j", self.numbers, self.numbers) / len(self.numbers)
            is_accurate = (center**2 <= (1 - _MIN_VARIANCE_FRACTION) * mean_squares).all()
            is_in_range = _MIN_MEAN_SQUARE < mean_squares.sum() < 1 / _MIN_MEAN_SQUARE
        return center if is_accurate and is_in_range and not self.texts else None

    def compute_coordinates(self, *, standardize: bool, moments: bool) -> FloatArray:
        """Encode the table as centered numeric columns.

        Missing numbers are imputed by the column mean, and two different strings are at distance 1.

        Parameters
        ----------
        standardize : bool
            Scale so that each column of the table has a total variance of 1.
        moments : bool
            Append each numeric column's squared deviations and missing-value indicator.

        Returns
        -------
        coordinates : ndarray of shape (n_items, n_features)
        """
        n_items, levels = len(self.keys), [find_common_levels(text) for text in self.texts]
        incomplete = np.flatnonzero(np.isnan(self.numbers).any(axis=0)) if moments else np.empty(0, int)
        n_numeric = self.numbers.shape[1]
        n_features = max(1, n_numeric * (1 + moments) + len(incomplete) + sum(map(len, levels)))
        memory.require_memory(
            16 * n_items * n_features, f"A table of {n_items:,} x {n_features:,} coordinates", "Remove some columns."
        )
        coordinates = np.zeros((n_items, n_features))
        centered = _center_columns(self.numbers, coordinates[:, :n_numeric], standardize)
        column = n_numeric
        if moments:
            squares = np.square(centered, out=coordinates[:, n_numeric : 2 * n_numeric])
            squares[:, incomplete] = np.where(
                missing := np.isnan(self.numbers[:, incomplete]), np.nan, squares[:, incomplete]
            )
            _center_columns(squares, squares, standardize, drops_rounding_error=True)
            column = 2 * n_numeric + len(incomplete)
            _center_columns(missing, coordinates[:, 2 * n_numeric : column], standardize)
        for text, common in zip(self.texts, levels, strict=True):
            indicators = _center_columns(
                text.codes[:, None] == common, coordinates[:, column : column + len(common)], standardize
            )
            indicators *= np.sqrt(1 / len(common) if standardize else 0.5)
            column += len(common)
        if not np.isfinite(np.einsum("ij,ij->", coordinates, coordinates) * n_items):
            raise InputError("The values are too large to square and add up. Scale them, or pass standardize=True.")
        return coordinates


def find_common_levels(text: Category) -> np.ndarray[Any, Any]:
    """Return the sorted codes of the most frequent values, except those that occur only once."""
    counts = np.bincount(text.codes)
    common = np.argsort(-counts, kind="stable")[:MAX_LEVELS]
    return np.sort(common[counts[common] > 1])


def _center_columns(
    values: Any, out: FloatArray, standardize: bool, *, drops_rounding_error: bool = False
) -> FloatArray:
    """Write the centered columns to ``out``, with 0 for missing values."""
    missing = np.nonzero(np.isnan(values)) if np.isnan(values.min(initial=0)) else (np.empty(0, int),) * 2
    n_present = len(values) - np.bincount(missing[1], minlength=values.shape[1])
    origin = (np.fmin.reduce(values, axis=0) if len(missing[0]) else values[0]).astype(float)
    np.subtract(values, origin, out=out)  # exact for close values, at any distance from 0
    out[missing] = 0
    out -= np.einsum("ij->j", out) / n_present
    out[missing] = 0
    if not (drops_rounding_error or standardize):
        return out
    max_abs = np.maximum(out.max(axis=0), -out.min(axis=0))
    if drops_rounding_error:
        out[:, max_abs <= _CONSTANT_TOLERANCE * np.abs(origin)] = 0
    if standardize:
        out /= np.where(max_abs > 0, max_abs, 1)
        deviation = np.sqrt(np.einsum("ij,ij->j", out, out) / n_present)
        out /= np.where(deviation > 0, deviation, 1)
    return out


def _convert_to_numbers(name: Any, column: pd.Series) -> FloatArray | None:
    """Return a column of numbers, dates or durations as floats, or None for strings."""
    inferred_type = (
        "text" if isinstance(column.dtype, pd.CategoricalDtype) else pd.api.types.infer_dtype(column.dropna())
    )
    if inferred_type in _DATE_TYPES:
        column, inferred_type = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC"), "timedelta"
    if inferred_type in ("timedelta", "timedelta64"):
        column, inferred_type = pd.to_timedelta(column) / pd.Timedelta(days=1), "floating"
    if inferred_type in _NUMERIC_TYPES:
        values = column.to_numpy(np.float64, na_value=np.nan)
        if np.isinf(values).any():
            raise InputError(f"Column {name!r} is infinite in row {column.index[np.isinf(values).argmax()]!r}.")
        return values
    if inferred_type in ("mixed", "mixed-integer", "complex"):
        cells = column.dropna()
        is_number = cells.map(validation.is_number).to_numpy(bool)
        if is_number.any() or not cells.map(pd.api.types.is_scalar).all() or inferred_type == "complex":
            row = is_number.argmin()
            raise InputError(
                f"Column {name!r} has {cells.iloc[row]!r} in row {cells.index[row]!r}. "
                "A column must hold only numbers or only text, with empty cells for missing values."
            )
    return None
