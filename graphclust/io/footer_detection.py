"""Detect the rows below a table that are not data: totals, means and footnotes."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from graphclust.io.number_parsing import parse_numbers
from graphclust.io.table import Table

_AGGREGATE_LABEL = re.compile(
    r"((grand|sub) ?)?totals?|sum|summe|gesamt|somme|totale|totaal"
    r"|(?P<mean>average|avg|mean|mittelwert|durchschnitt|moyenne)",
    re.IGNORECASE,
)
_FOOTNOTE = re.compile(r"\*+ ?\w|[^:]+: \S")  # "* left in May", "Source: payroll"
_RELATIVE_TOLERANCE = 0.005  # a total is often shown with fewer digits than its terms
_MAX_FOOTER_ROWS = 10
_MIN_DATA_ROWS = 2

type SparseRow = dict[str, str]  # the non-empty cells by column


def remove_footer(table: Table) -> Table:
    """Return the table without its last rows, if each is an aggregate or a footnote.

    A label such as Total is not sufficient, since it may be a name. The row's values must equal the column
    aggregates, or the row must follow an empty row and lack a cell that every data row has.
    """
    for start in range(max(_MIN_DATA_ROWS, len(table) - _MAX_FOOTER_ROWS), len(table)):
        rows = [_get_sparse_row(table, index) for index in range(start, len(table))]
        if not all(len(row) == 1 or _AGGREGATE_LABEL.fullmatch(next(iter(row.values()), "")) for row in rows):
            continue
        columns = {name: cells[:start] for name, cells in table.columns.items()}
        body = replace(table, columns=columns, row_numbers=table.row_numbers[:start])
        is_separated = table.row_numbers[start] > table.row_numbers[start - 1] + 1
        if all((_is_footnote if len(row) == 1 else _is_aggregate)(body, row, is_separated) for row in rows):
            notes = [
                f"Row {number} is {'a footnote' if len(row) == 1 else 'a total or a mean'}, and was skipped."
                for number, row in zip(table.row_numbers[start:], rows, strict=True)
            ]
            return replace(body, notes=(*table.notes, *notes))
    return table


def _get_sparse_row(table: Table, index: int) -> SparseRow:
    return {name: cell for name, column in table.columns.items() if (cell := column[index].as_py().strip(" :"))}


def _is_footnote(body: Table, row: SparseRow, is_separated: bool) -> bool:
    [(name, cell)] = row.items()
    if len(body.columns) < 2 or name != body.column_names[0] or any(map(_FOOTNOTE.match, body.get_sample(name))):
        return False
    if _FOOTNOTE.match(cell) and (is_separated or cell[0] == "*"):
        return True
    return is_separated and " " in cell and body.is_numeric(name)


def _is_aggregate(body: Table, row: SparseRow, is_separated: bool) -> bool:
    label_column, *value_columns = row
    label = _AGGREGATE_LABEL.fullmatch(row[label_column])
    if not label or (body.get_text(label_column) == row[label_column]).any():
        return False
    if is_separated and (
        body.is_numeric(label_column) or any(body.get_text(name).notna().all() for name in body.columns.keys() - row)
    ):
        return True
    return all(
        any(_equals_aggregate(body.get_cells(name), row[name], decimal, bool(label["mean"])) for decimal in ".,")
        for name in value_columns
    )


def _equals_aggregate(cells: pa.Array, cell: str, decimal: str, is_mean: bool) -> bool:
    values = parse_numbers(cells, decimal)
    if not len(values := values[np.isfinite(values)]):
        return False
    [actual] = parse_numbers(pa.array([cell]), decimal)
    rounding_error = 0.5 * 10.0 ** -len(cell.partition(decimal)[2]) if is_mean else 0
    return bool(np.isclose(actual, values.mean() if is_mean else values.sum(), _RELATIVE_TOLERANCE, rounding_error))
