"""Locate the table in a grid of text: below titles, between empty rows and above a footer."""

import re
from collections.abc import Collection
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphclust.core.errors import InputError
from graphclust.core.typing import BoolArray
from graphclust.graph.column_names import find_edge_columns, normalize_name
from graphclust.io.footer_detection import remove_footer
from graphclust.io.number_parsing import MISSING_VALUES, is_mostly_numeric, is_number
from graphclust.io.read_options import ReadOptions
from graphclust.io.table import SAMPLE_SIZE, Table, make_unique_name

COMMENT = re.compile(r"[#%]+\s+")
HEADER_REMEDY = "Pass --header if it names the columns, or --no-header if it is data."

_MAX_TITLE_ROWS = 30  # more than the metadata that exports put above a table
_MAX_ADJACENT_TITLE_ROWS = 3  # directly above a narrow table; more could be data

type Row = list[str]


def detect_table(
    title: str, grid: list[pa.Array], options: ReadOptions, named_columns: Collection[str], delimiter: str | None = None
) -> Table:
    """Return the table in ``grid``, a list of text columns. A row with one of ``named_columns`` is the header."""
    has_content = [_find_content(column) for column in grid]
    row_indices = np.flatnonzero(np.any(has_content, axis=0)) if grid else np.empty(0, np.int64)
    row_indices = row_indices[row_indices >= (options.skip or 0)]
    if not len(row_indices):
        raise InputError(f"{title} is empty, so there is nothing to read.")
    sample_columns = (column.take(row_indices[:SAMPLE_SIZE]).to_pylist() for column in grid)
    rows = [[cell.strip() for cell in row] for row in zip(*sample_columns, strict=True)]
    detector = _HeaderDetector(title, rows, (row_indices[:SAMPLE_SIZE] + 1).tolist(), options, named_columns)
    start, has_header = detector.find_first_row()
    header = rows[start] if has_header is not False else [""] * len(grid)
    data_indices = row_indices[start + (has_header is not False) :]
    if not len(data_indices):
        raise InputError(f"{title} has a header but no rows below it.")
    columns: dict[str, pa.Array] = {}
    is_contiguous = data_indices[-1] - data_indices[0] + 1 == len(data_indices)
    for index, column in enumerate(grid):
        if not (header[index] or has_content[index][data_indices].any()):
            continue
        if delimiter and any(header) and not any(header[index:]):
            raise InputError(
                f"{title}, row {data_indices[has_content[index][data_indices].argmax()] + 1}: there are more cells "
                f"than the header has names. Name every column, put quotes around cells that contain {delimiter!r}, "
                "or pass --delimiter if that is not the delimiter."
            )
        name = " ".join((header[index].removeprefix("# ") if index == 0 else header[index]).split())
        cells = column[int(data_indices[0]) : int(data_indices[-1]) + 1] if is_contiguous else column.take(data_indices)
        columns[make_unique_name(name or f"column {len(columns) + 1}", columns)] = cells
    notes = (f"The table starts in row {row_indices[start] + 1}; the rows above it were skipped.",) if start else ()
    return remove_footer(Table(title, columns, data_indices + 1, has_header, options.decimal, delimiter, notes))


def _find_content(column: pa.Array) -> BoolArray:
    """Return the mask of the cells that hold more than whitespace, dashes or a Markdown code fence."""
    trimmed = pc.ascii_trim(column, "-` ")
    return pc.invert(pc.or_(pc.equal(trimmed, ""), pc.utf8_is_space(trimmed))).to_numpy(zero_copy_only=False)


class _HeaderDetector:
    """Classifies the first non-empty rows as titles, header or data. It skips only rows that cannot be data."""

    def __init__(
        self, title: str, rows: list[Row], row_numbers: list[int], options: ReadOptions, named_columns: Collection[str]
    ) -> None:
        self.title, self.rows, self.row_numbers, self.options = title, rows, row_numbers, options
        self.known_names = {normalize_name(name) for name in named_columns if not name.isdecimal()}
        columns = list(zip(*rows[min(len(rows) // 2, _MAX_TITLE_ROWS) :], strict=True))
        self.data_columns = [index for index, cells in enumerate(columns) if 2 * sum(map(bool, cells)) > len(cells)]
        self.numeric_columns = [index for index in self.data_columns if is_mostly_numeric(columns[index][:20])]

    def find_first_row(self) -> tuple[int, bool | None]:
        """Return the index of the table's first row, and ``Table.has_header``."""
        start = 0 if self.options.skip is not None else self._count_title_rows()
        has_header = self.options.header if self.options.header is not None else self._is_header(start)
        if has_header is not False or start == 0:
            return start, has_header
        previous = self.rows[start - 1]
        follows_comments = all(row[0].startswith(("#", "%")) for row in self.rows[:start])
        if follows_comments:
            fits_columns = self._is_full(previous) and sum(map(bool, previous)) == len(self.data_columns)
        else:
            fits_columns = 2 * sum(bool(previous[index]) for index in self.data_columns) > len(self.data_columns)
        if self.options.header is None and not self._has_number(previous) and fits_columns:
            return start - 1, True
        if follows_comments:
            return start, False
        if self._has_number(previous):
            return 0, False
        raise InputError(
            f"{self.title}, row {self.row_numbers[start - 1]}: this has fewer cells than the rows below, and no header "
            f"follows. Pass --skip {self.row_numbers[start] - 1} if it is a title, or --delimiter if the rows were "
            "split at the wrong character."
        )

    def _count_title_rows(self) -> int:
        uncommented = [index for index, row in enumerate(self.rows) if not COMMENT.match(row[0])]
        full_rows = [index for index in uncommented if index < _MAX_TITLE_ROWS and self._is_full(self.rows[index])]
        for index in full_rows[:_MAX_ADJACENT_TITLE_ROWS]:
            if self._has_known_names(self.rows[index]) and not any(map(self._has_number, self.rows[: index + 1])):
                return index
        for index in full_rows[1:]:  # a narrow table is no wider than its titles, but an empty row separates them
            is_separated = self.row_numbers[index] > self.row_numbers[index - 1] + 1
            if is_separated and self._is_header(index, strict=False) and not self._is_table(self.rows[:index]):
                return index
        return (full_rows or uncommented or [0])[0]

    def _has_known_names(self, row: Row) -> bool:
        return bool(self.known_names & set(map(normalize_name, row)) or find_edge_columns(row))

    def _is_full(self, row: Row) -> bool:
        """Return whether a row fills the data columns, except the first: an id column often has no name."""
        return all(row[index] for index in self.data_columns[1:] or self.data_columns)

    def _has_number(self, row: Row) -> bool:
        return any(is_number(row[index]) for index in self.numeric_columns)

    def _is_table(self, rows: list[Row]) -> bool:
        return len(rows) > 1 and all(self._is_full(row) and self._has_number(row) for row in rows[1:])

    def _is_header(self, row_index: int, strict: bool = True) -> bool | None:
        """Return whether a row is a header, or None without evidence. With ``strict``, conflicting evidence raises."""
        row, later_rows = self.rows[row_index], self.rows[row_index + 1 :]
        if self._has_known_names(row):
            return True
        if not self.numeric_columns:
            return False if _recurs_in_data(row, later_rows) else None
        cells = [row[index] for index in self.numeric_columns if row[index].lower() not in MISSING_VALUES]
        if not self._has_number(row):
            return bool(cells)
        if not strict:
            return False
        first = self.data_columns[0]
        if normalize_name(row[first]) in ("id", "name") or (not row[first] and all(r[first] for r in later_rows)):
            return True
        if not all(is_mostly_numeric([cell]) for cell in cells) or self._is_consecutive(row, later_rows):
            raise InputError(
                f"{self.title}, row {self.row_numbers[row_index]}: this could be a header or data. {HEADER_REMEDY}"
            )
        return False

    def _is_consecutive(self, row: Row, later_rows: list[Row]) -> bool:
        """Return whether a row holds 0, 1, 2 or consecutive years, as numbered column names do."""
        cells = [row[index] for index in self.numeric_columns]
        if len(cells) < 2 or not all(cell.isdecimal() and len(cell) < 5 for cell in cells):
            return False
        values = list(map(int, cells))
        has_fractions = all(any(not r[index].isdecimal() for r in later_rows) for index in self.numeric_columns)
        is_numbering = values[0] == 0 and (has_fractions or len(cells) > 3)
        return all(b == a + 1 for a, b in pairwise(values)) and (is_numbering or 1900 <= values[0] <= 2100)


def _recurs_in_data(row: Row, later_rows: list[Row]) -> bool:
    """Return whether all of a row's cells recur, or one of two does in the other column, as endpoints do."""
    occurrences = {
        index: {column for cells in later_rows for column, other in enumerate(cells) if other == cell}
        for index, cell in enumerate(row)
        if cell
    }
    return all(occurrences.values()) or (
        len(occurrences) == 2 and any(columns - {index} for index, columns in occurrences.items())
    )
