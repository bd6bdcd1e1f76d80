"""Read and write Excel workbooks."""

import datetime
import io
import math
import re
import warnings
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any
from xml.etree import ElementTree
from zipfile import BadZipFile

import openpyxl
import pyarrow as pa
from openpyxl.cell import WriteOnlyCell
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE
from openpyxl.utils import get_column_letter

from graphclust.core import validation
from graphclust.core.errors import InputError, LimitError
from graphclust.io.read_options import ReadOptions
from graphclust.io.streams import open_bytes
from graphclust.io.table import SAMPLE_SIZE, TEXT, Table, format_cell, resolve_name
from graphclust.io.table_detection import detect_table
from graphclust.runtime import progress

# Excel's limits.
_MAX_ROWS, _MAX_COLUMNS, _MAX_CELL_LENGTH, _MAX_DIGITS = 1_048_576, 16_384, 32_767, 15
_ZERO_PADDED_FORMAT = re.compile("00+")


def read_workbook(path: Path, options: ReadOptions, named_columns: Collection[str]) -> Table:
    """Return the table on ``options.sheet``, or on the only sheet that has one. Formulas give their cached values."""
    progress.report_progress(f"Reading {path.name}")
    with open_bytes(path) as stream, warnings.catch_warnings(action="ignore"):  # about unsupported styles
        try:
            workbook = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
            sheet = _select_sheet(path, workbook.worksheets, options.sheet)
            rows = list(_iterate_rows(sheet))
            hidden_rows, hidden_columns = (set(), set()) if options.hidden else _find_hidden_indices(sheet)
        except (BadZipFile, KeyError, SyntaxError) as error:
            raise InputError(f"{path} is damaged, has a password or is not an xlsx workbook. Save it again.") from error
    title = f"{path}, sheet {sheet.title!r}"
    hidden = [f"row {index + 1}" for index, row in enumerate(rows) if row and index in hidden_rows]
    columns = list(zip_longest(*([] if index in hidden_rows else row for index, row in enumerate(rows)), fillvalue=""))
    hidden += [f"column {get_column_letter(i + 1)}" for i, c in enumerate(columns) if i in hidden_columns and any(c)]
    if hidden and options.hidden is None:
        raise InputError(
            f"{title} has hidden cells: {validation.format_values(hidden, 5)}. Pass --hidden to read them, or "
            "--no-hidden to skip them."
        )
    grid = [pa.array(column, TEXT) for index, column in enumerate(columns) if index not in hidden_columns]
    table = detect_table(title, grid, options, named_columns)
    notes = [f"Skipped the hidden {validation.format_values(hidden, 5)}."] if hidden else []
    return replace(table, notes=(*notes, *table.notes))


def _select_sheet(path: Path, sheets: list[Any], name: str | None) -> Any:
    if name is not None:
        sheets_by_name = {sheet.title: sheet for sheet in sheets}
        return sheets_by_name[resolve_name(name, list(sheets_by_name), f"{path} has no sheet")]
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"] or sheets
    lengths = {sheet: [sum(map(bool, row)) for row in islice(_iterate_rows(sheet), SAMPLE_SIZE)] for sheet in visible}
    candidates = [sheet for sheet in visible if sum(length > 1 for length in lengths[sheet]) > 1]
    candidates = candidates or [sheet for sheet in visible if any(lengths[sheet])] or visible[:1]
    if len(candidates) != 1:
        names = validation.format_values([sheet.title for sheet in candidates])
        raise InputError(f"{path} has tables on several sheets: {names}. Choose one with --sheet.")
    return candidates[0]


def _iterate_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs store a wrong size, which would truncate the table
    for cells in sheet.iter_rows():
        row = list(map(_format_workbook_cell, cells))
        while row and not row[-1]:
            row.pop()
        yield row


def _format_workbook_cell(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, int) and _ZERO_PADDED_FORMAT.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))
    return format_cell(value)


def _find_hidden_indices(sheet: Any) -> tuple[set[int], set[int]]:
    """Return the indices of the hidden or filtered rows and columns, which openpyxl's streaming mode omits."""
    rows, columns, row_number = set[int](), set[int](), 0
    with sheet._get_source() as source:
        for _, element in ElementTree.iterparse(source):
            is_hidden = element.get("hidden") in ("1", "true")
            if element.tag.endswith("}row"):
                row_number = int(element.get("r", row_number + 1))
                rows.update([row_number - 1] if is_hidden else [])
                element.clear()
            elif is_hidden and element.tag.endswith("}col"):
                columns.update(range(int(element.attrib["min"]) - 1, int(element.attrib["max"])))
    return rows, columns


def write_workbook(table: pa.Table, path: Path) -> None:
    """Write one sheet without loss: text is never a formula, and integers that Excel would round become text."""
    if table.num_rows >= _MAX_ROWS or table.num_columns > _MAX_COLUMNS:
        raise LimitError(f"A sheet holds {_MAX_ROWS:,} rows and {_MAX_COLUMNS:,} columns. Write .csv or .parquet.")
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet("clusters")
    sheet.freeze_panes = "A2"

    def build_cell(name: str, value: Any) -> Any:
        if value is None or value != value or value == "":
            return None
        if isinstance(value, int | float) and abs(value) < (10**_MAX_DIGITS if isinstance(value, int) else math.inf):
            return value
        text = ILLEGAL_CHARACTERS_RE.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value))
        if len(text) > _MAX_CELL_LENGTH:
            raise LimitError(
                f"The column {name[:60]!r} has a text of {len(text):,} characters, and a cell of a sheet holds "
                f"{_MAX_CELL_LENGTH:,}. Write .csv or .parquet."
            )
        cell = WriteOnlyCell(sheet, text)
        cell.data_type = "s"
        return cell

    names, content = table.column_names, io.BytesIO()
    try:
        sheet.append([build_cell(name, name) for name in names])
        for batch in table.to_batches(SAMPLE_SIZE):
            for row in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                sheet.append(list(map(build_cell, names, row, strict=True)))
    finally:  # an unsaved workbook, or a failed write inside openpyxl, prints a traceback from a finalizer
        workbook.save(content)
    path.write_bytes(content.getbuffer())
