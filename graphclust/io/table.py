"""A file's columns as they were written, with conversions whose errors name the row and column."""

import re
import warnings
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.graph.column_names import normalize_name
from graphclust.io import number_parsing
from graphclust.io.number_parsing import find_missing, match_cells

SAMPLE_SIZE = 200  # rows from which a column's type is inferred
TEXT = pa.large_string()

_VECTOR = re.compile(r"\[\s*[-+.0-9][-+.,0-9eE\s]*\]")
_DATE = re.compile(r"(?=.*\b\d{4})\w+\W+\w+\W+\d")  # three parts, of which one is a year


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns of equal length.

    Attributes
    ----------
    title : str
        The name of the file in messages.
    columns : dict of str to pyarrow.Array
        Text columns have no nulls: an empty cell is the empty string.
    row_numbers : ndarray of shape (n_rows,)
        The number of each row in an editor or a spreadsheet.
    has_header : bool or None
        Whether the file names the columns. None if the first row was taken as a header without evidence.
    decimal, delimiter : str or None
        The specified decimal mark, and the delimiter of a text file.
    notes : tuple of str
        Messages about the rows and columns that were skipped.
    first_line : str
        The first line of a text file, in which some formats declare themselves.
    """

    title: str
    columns: dict[str, pa.Array]
    row_numbers: IntArray
    has_header: bool | None = True
    decimal: str | None = None
    delimiter: str | None = None
    notes: tuple[str, ...] = ()
    first_line: str = ""
    _numbers: dict[str, FloatArray] = field(default_factory=dict, init=False)
    _samples: dict[str, list[str]] = field(default_factory=dict, init=False)

    @classmethod
    def from_values(cls, title: str, columns: Mapping[str, Sequence[Any]], n_rows: int) -> Self:
        """Build a text table from columns of Python values."""
        arrays = {name: pa.array(map(format_cell, values), TEXT) for name, values in columns.items()}
        return cls(title, arrays, np.arange(1, n_rows + 1), decimal=".")

    @classmethod
    def from_records(cls, title: str, records: Sequence[Mapping[str, Any]]) -> Self:
        """Build a text table from one mapping per row."""
        names = dict.fromkeys(name for record in records for name in record)
        return cls.from_values(title, {name: [record.get(name) for record in records] for name in names}, len(records))

    def __len__(self) -> int:
        return len(self.row_numbers)

    @property
    def column_names(self) -> list[str]:
        return list(self.columns)

    def select(self, row_indices: IntArray, names: Iterable[str]) -> Self:
        """Return the table of these rows and columns."""
        columns = {name: self.columns[name].take(row_indices) for name in names}
        return replace(self, columns=columns, row_numbers=self.row_numbers[row_indices])

    def find_column(self, name: str) -> str:
        """Resolve a column name in any letter case, or a 1-based column number."""
        return name if name in self.columns else resolve_name(name, self.column_names, f"{self.title} has no column")

    def find_columns(self, patterns: Iterable[str]) -> list[str]:
        """Resolve names and patterns with ``*`` to distinct columns, in that order."""
        names: list[str] = []
        for pattern in patterns:
            is_glob = "*" in pattern and pattern not in self.columns
            matches = [n for n in self.columns if fnmatchcase(n.casefold(), pattern.casefold())] if is_glob else []
            names += matches or [self.find_column(pattern)]
        return list(dict.fromkeys(names))

    def build_cell_error(self, row_index: int, name: str, problem: str) -> InputError:
        """Return an error that names the file, the row and the column."""
        return InputError(f"{self.title}, row {self.row_numbers[row_index]}, column {name!r}: {problem}")

    def get_cells(self, name: str) -> pa.Array:
        """Return a column as text without surrounding whitespace."""
        return pc.utf8_trim_whitespace(cast_to_text(self.columns[name]))

    def get_sample(self, name: str) -> list[str]:
        """Return non-empty cells from evenly spaced rows."""
        if name not in self._samples:
            cells = cast_to_text(self.columns[name].take(self._sample_indices)).to_numpy(zero_copy_only=False)
            if not cells.any() and len(self) > SAMPLE_SIZE:
                cells = self.get_text(name).dropna()[:SAMPLE_SIZE]
            self._samples[name] = list(filter(None, map(str.strip, cells)))
        return self._samples[name]

    @cached_property
    def _sample_indices(self) -> IntArray:
        return np.linspace(0, len(self) - 1, min(len(self), SAMPLE_SIZE)).astype(np.int64)

    def is_numeric(self, name: str) -> bool:
        """Return whether a column holds numbers, even if some of its cells are invalid."""
        column = self.columns[name]
        if _has_numeric_type(column):
            return column.null_count < len(column)
        return column.type == TEXT and number_parsing.is_mostly_numeric(self.get_sample(name))

    def is_vector(self, name: str) -> bool:
        """Return whether each cell of a column is a list of numbers, such as an embedding."""
        column = self.columns[name]
        if column.type == TEXT:
            return any(map(_VECTOR.fullmatch, self.get_sample(name)[:3]))
        return hasattr(column, "flatten") and _has_numeric_type(getattr(column, "values", pa.nulls(0)))

    def is_unique(self, name: str) -> bool:
        """Return whether all cells of a column are non-empty and distinct."""
        cells = self.get_cells(name)
        return len(pc.unique(cells)) == len(cells) and not pc.any(pc.equal(cells, "")).as_py()

    def get_text(self, name: str) -> pd.Series:
        """Return a column as text, with NaN for empty cells."""
        name = self.find_column(name)
        text = self.get_cells(name).to_pandas().rename(name)
        return text.mask(text == "")

    def get_values(self, name: str) -> pd.Series:
        """Return a column as numbers if every cell is a number or missing, and otherwise as text."""
        name = self.find_column(name)
        if self.is_numeric(name):
            cells = self.get_cells(name)
            is_code = match_cells(cells, "^0[0-9]|^[0-9]{16}").any()  # as floats, distinct codes could become equal
            if not is_code and (match_cells(cells, number_parsing.NUMBER_PATTERN) | find_missing(cells)).all():
                return pd.Series(self.get_numbers(name, allow_missing=True), name=name)
        return self.get_text(name)

    def get_numbers(self, name: str, *, allow_missing: bool = False, allow_infinite: bool = False) -> FloatArray:
        """Return a column as floats, with NaN for missing cells. A cell that is not allowed raises ``InputError``."""
        if name not in self._numbers:
            self._numbers[name] = self._parse_numbers(name)
        values = self._numbers[name]
        if (is_invalid := np.isnan(values) if allow_infinite else ~np.isfinite(values)).any():
            cells = self.get_cells(name)
            if (is_invalid := is_invalid & ~(find_missing(cells) & allow_missing)).any():
                index = int(is_invalid.argmax())
                cell = cells[index].as_py()
                problem = f"{cell[:60]!r} is not a finite number" if cell else "the cell is empty"
                remedy = "Correct the cell, delete the row, or exclude the column."
                if index == 0 and cell:
                    remedy += f" If this row is the header, pass --skip {self.row_numbers[0] - 1}."
                raise self.build_cell_error(index, name, f"{problem}. {remedy}")
        return values

    def get_exact_numbers(self, name: str, *, allow_missing: bool = False, allow_infinite: bool = False) -> Array:
        """Return ``get_numbers(name)``, or int64 values if they are integers that a float would round."""
        values = self.get_numbers(name, allow_missing=allow_missing, allow_infinite=allow_infinite)
        if max(values.max(initial=0), -values.min(initial=0)) >= 2**53:
            with suppress(pa.ArrowInvalid):
                return pc.cast(self.get_cells(name), pa.int64()).to_numpy()
        return values

    def get_vectors(self, name: str, *, allow_missing: bool = False) -> FloatArray:
        """Return a column of lists as a matrix of shape (n_rows, n_features), with NaN for missing rows."""
        lists = self.columns[name]
        if lists.type == TEXT:
            cells = pc.utf8_trim(lists, "[] \n")
            lists = pc.split_pattern_regex(pc.if_else(pc.equal(cells, ""), None, cells), r"[,\s]+")
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        n_features = int(np.bincount(lengths[lengths > 0], minlength=1).argmax())
        if (is_invalid := np.where(lengths > 0, lengths != n_features, not (allow_missing and n_features))).any():
            index = int(is_invalid.argmax())
            problem = f"the list has {lengths[index]} numbers, and most have {n_features}. Correct the row."
            raise self.build_cell_error(index, name, problem)
        entries = Table(self.title, {name: lists.flatten()}, np.repeat(self.row_numbers, lengths), decimal=".")
        vectors = entries.get_numbers(name).reshape(-1, n_features)
        if lengths.all():
            return vectors
        return pd.DataFrame(vectors, np.flatnonzero(lengths)).reindex(range(len(self))).to_numpy()

    def get_attributes(self, names: Iterable[str]) -> pd.DataFrame:
        """Return columns with their natural types: stored ones, or else numbers, unambiguous dates or text."""
        columns = {}
        for name in names:
            if self.columns[name].type != TEXT:
                columns[name] = self.columns[name].to_pandas()
            elif name in self._numbers and np.isfinite(self._numbers[name]).all():
                columns[name] = self._numbers[name]
            elif len(dates := self.parse_dates(name)) == 1:
                columns[name] = dates[0]
            else:
                try:
                    columns[name] = self.get_values(name)
                except InputError:  # the decimal mark is ambiguous
                    columns[name] = self.get_text(name)
        return pd.DataFrame(columns, pd.RangeIndex(len(self)))

    def parse_dates(self, name: str) -> list[pd.Series]:
        """Return each interpretation of a column as timestamps: none, one, or two as for 1/2/2020."""
        cells = [cell for cell in self.get_sample(name) if cell.lower() not in number_parsing.MISSING_VALUES]
        if not (cells and all(map(_DATE.match, cells))):
            return []
        text, interpretations = self.get_text(name).mask(find_missing(self.get_cells(name))), list[pd.Series]()
        for date_format in _list_date_formats(cells[0]):
            timestamps = pd.to_datetime(text, format=date_format, errors="coerce", utc=True).dt.tz_localize(None)
            if timestamps.count() == text.count() and not any(map(timestamps.equals, interpretations)):
                interpretations.append(timestamps)
        return interpretations

    def list_case_notes(self, name: str) -> list[str]:
        """Return a note if a column has values that differ only in letter case, which may be typing errors."""
        values = pc.unique(self.get_cells(name))
        lowercase = pc.utf8_lower(values)
        if len(pc.unique(lowercase)) == len(values):
            return []
        duplicate = lowercase[int(lowercase.to_pandas().duplicated().argmax())]
        examples = validation.format_values(values.filter(pc.equal(lowercase, duplicate)).to_pylist(), 3)
        return [f"In {name!r}, values such as {examples} differ only in letter case. They count as different."]

    def _parse_numbers(self, name: str) -> FloatArray:
        column = self.columns[name]
        if _has_numeric_type(column):
            is_float = pa.types.is_floating(column.type)
            return (column if is_float else pc.cast(column, pa.float64(), safe=False)).to_numpy(zero_copy_only=False)
        column = cast_to_text(column)
        # In a comma-separated, space-separated or binary file, a point never groups thousands.
        has_decimal_point = self.decimal == "." or (
            self.decimal is None
            and (
                self.delimiter in (",", " ", None) or number_parsing.detect_decimal_mark([column[:SAMPLE_SIZE]]) == "."
            )
        )
        if has_decimal_point and (values := number_parsing.parse_float_literals(column)) is not None:
            return values
        cells = self.get_cells(name)
        if (is_fullwidth := match_cells(cells, "[\uff01-\uff5e]")).any():
            cells = pc.if_else(is_fullwidth, pc.utf8_normalize(cells, "NFKC"), cells)
        unitless = number_parsing.strip_unit(cells)[0]
        decimal = self.decimal or number_parsing.detect_decimal_mark([unitless]) or self._detected_decimal
        ambiguous_pattern = rf"^[^.,]?[0-9]{{1,3}}[,{'.' if self.delimiter == ';' else ''}][0-9]{{3}}$"
        if decimal is None and (is_ambiguous := match_cells(unitless, ambiguous_pattern)).any():
            index = int(is_ambiguous.argmax())
            problem = f"{cells[index].as_py()!r} may be a fraction or a number of thousands."
            raise self.build_cell_error(index, name, f"{problem} Specify the decimal mark: --decimal . or --decimal ,")
        return number_parsing.parse_numbers(cells, decimal or ".")

    @cached_property
    def _detected_decimal(self) -> str | None:
        return number_parsing.detect_decimal_mark(
            column.take(self._sample_indices) for column in self.columns.values() if column.type == TEXT
        )


def _list_date_formats(cell: str) -> list[str]:
    """Return the possible formats of a date. A leading year implies ISO order, and points imply day first."""
    if cell[:4].isdecimal():
        return ["ISO8601"]
    with warnings.catch_warnings(action="ignore"):  # pandas warns about a date that only fits the other order
        date_formats = [guess_datetime_format(cell, dayfirst) for dayfirst in (True, "." in cell[1:3])]
    return list(filter(None, date_formats))


def _has_numeric_type(column: pa.Array) -> bool:
    return any(test(column.type) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal))


def cast_to_text(column: pa.Array) -> pa.Array:
    """Return any column as text, with the empty string for null."""
    try:
        return pc.cast(column, TEXT).fill_null("")
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:  # lists, structs and bytes
        return pa.array(map(format_cell, column.to_pylist()), TEXT)


def format_cell(value: Any) -> str:
    """Return a value as text. An integral float gets no point, since spreadsheets and igraph hold ids as floats."""
    if value is None or value != value:
        return ""
    return str(int(value)) if isinstance(value, float) and value.is_integer() and abs(value) < 1e16 else str(value)


def resolve_name(name: str, names: list[str], error_prefix: str) -> str:
    """Return the one of ``names`` that matches exactly, ignoring case and punctuation, or by its 1-based number."""
    for normalize in (str, str.casefold, normalize_name):
        if len(matches := [other for other in names if normalize(other) == normalize(name)]) == 1:
            return matches[0]
    if (number := name.removeprefix("column ")).isdecimal() and 1 <= int(number) <= len(names):
        return names[int(number) - 1]
    raise InputError(f"{error_prefix} {name!r}. {validation.format_suggestion(name, names)}")


def make_unique_name(name: str, used_names: Container[str]) -> str:
    """Return the first of name, name_2, name_3 and so on that is not in ``used_names``."""
    suffix, candidate = 1, name
    while candidate in used_names:
        suffix += 1
        candidate = f"{name}_{suffix}"
    return candidate
