"""Parse localized numbers: either decimal mark, digit grouping, and percent or currency signs."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from graphclust.core.typing import BoolArray, FloatArray

MISSING_VALUES = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "-", "?", "."})

_GROUP_SEPARATORS = " \u00a0\u202f'\u2019"
_SIGN = "[-+\u2212]?"
_UNIT_SYMBOLS = frozenset("%$€£¥")  # a spreadsheet writes a cell's number format into its CSV
_OTHER_MARK = {".": ",", ",": "."}


def _build_number_pattern(decimal: str) -> str:
    integer = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_OTHER_MARK[decimal]}{_GROUP_SEPARATORS}][0-9]{{3}})+)"
    return rf"{_SIGN}(?:{integer}(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)(?:[eE]{_SIGN}[0-9]+)?"


_NUMBER_PATTERNS = {decimal: f"^{_build_number_pattern(decimal)}$" for decimal in _OTHER_MARK}
_NUMBER = f"(?:{_build_number_pattern('.')}|{_build_number_pattern(',')})"
NUMBER_PATTERN = f"^{_NUMBER}$"
_PLAIN_NUMBER = re.compile(NUMBER_PATTERN)
# A number with a unit, a currency or accounting parentheses. It marks its column as numeric, even if it is invalid.
_UNIT = r"[-)%]|\s?[$€£¥%]|\s°?[^\W\d]{1,3}|°\w?|[kmc]?[gm]"
_NUMBER_WITH_UNIT = re.compile(rf"[-+(]?[$€£¥<>~]? ?{_NUMBER}(?:{_UNIT})?|-?inf(inity)?")


def is_number(cell: str) -> bool:
    """Return whether a cell is a number under either decimal mark.

    >>> [is_number(cell) for cell in ("-1,5", "1 234.5", "1e-3", "12 kg", "")]
    [True, True, True, False, False]
    """
    return bool(_PLAIN_NUMBER.match(unicodedata.normalize("NFKC", cell)))


def is_mostly_numeric(cells: Sequence[str]) -> bool:
    """Return whether at least half of the non-missing cells are numbers, with or without a unit."""
    with suppress(ValueError):  # fast path
        if cells and math.isfinite(sum(map(float, cells))) and "_" not in "".join(cells):
            return True
    present = [cell for cell in cells if cell.lower() not in MISSING_VALUES]
    n_numeric = sum(is_number(cell) or bool(_NUMBER_WITH_UNIT.fullmatch(cell)) for cell in present)
    return bool(present) and 2 * n_numeric >= len(present)


def match_cells(cells: pa.Array, pattern: str) -> BoolArray:
    """Return the mask of the cells that contain a match of a regular expression."""
    return pc.match_substring_regex(cells, pattern).to_numpy(zero_copy_only=False)


def find_missing(cells: pa.Array) -> BoolArray:
    """Return the mask of the cells that denote a missing number."""
    return pc.is_in(pc.utf8_lower(cells), pa.array(MISSING_VALUES)).to_numpy(zero_copy_only=False)


def strip_unit(cells: pa.Array) -> tuple[pa.Array, str]:
    """Remove the percent or currency symbol that all non-missing cells share. Return the cells and the symbol.

    >>> cells, symbol = strip_unit(pa.array(["1,5 €", "", "-€2"]))
    >>> cells.to_pylist(), symbol
    (['1,5', '', '-2'], '€')
    """
    present = cells.filter(~find_missing(cells))
    for symbol in _UNIT_SYMBOLS.intersection(present[0].as_py() if len(present) else ""):
        pattern = f"^({_SIGN})[{symbol}][{_GROUP_SEPARATORS}]?|[{_GROUP_SEPARATORS}]?[{symbol}]$"
        if match_cells(present, pattern).all():
            return pc.replace_substring_regex(cells, pattern, r"\1"), symbol
    return cells, ""


def detect_decimal_mark(columns: Iterable[pa.Array]) -> str | None:
    """Return the decimal mark under which more cells are numbers, or None for a tie, as for 1,234."""
    margin = sum(
        int(match_cells(cells, _NUMBER_PATTERNS["."]).sum()) - int(match_cells(cells, _NUMBER_PATTERNS[","]).sum())
        for cells in columns
    )
    return None if margin == 0 else "." if margin > 0 else ","


def parse_float_literals(cells: pa.Array) -> FloatArray | None:
    """Return the values if every cell is a float literal, and otherwise None. This is the fast path."""
    try:
        return pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def parse_numbers(cells: pa.Array, decimal: str) -> FloatArray:
    """Return the values under a decimal mark, with NaN for the cells that are not numbers.

    >>> parse_numbers(pa.array(["1.234,5", "x"]), ",").tolist()
    [1234.5, nan]
    """
    cells, symbol = strip_unit(cells)
    is_valid = match_cells(cells, _NUMBER_PATTERNS[decimal])
    digits = pc.replace_substring_regex(cells.filter(is_valid), f"[{_OTHER_MARK[decimal]}{_GROUP_SEPARATORS}]", "")
    values = np.full(len(cells), np.nan)
    values[is_valid] = parse_float_literals(pc.replace_substring(pc.replace_substring(digits, "\u2212", "-"), ",", "."))
    return values / 100 if symbol == "%" else values
