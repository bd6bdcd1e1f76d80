"""Read delimited text: CSV, TSV and whitespace-separated tables."""

import csv
import re
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from graphclust.core.errors import InputError
from graphclust.io.number_parsing import is_number
from graphclust.io.read_options import ReadOptions
from graphclust.io.streams import get_extension, open_text
from graphclust.io.table import SAMPLE_SIZE, TEXT, Table
from graphclust.io.table_detection import COMMENT, detect_table
from graphclust.runtime import memory, progress

FORMULA_PREFIX = "[-=+@\t\r]"  # a spreadsheet evaluates a cell that starts with one of these
KONECT_HEADER = re.compile(r"% ?(bip|sym|asym) \w+")

_DELIMITERS = "\t;|,"  # the comma loses a tie, since it may be a decimal mark
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_CELLS_PER_CHUNK = 2_000_000  # a fraction of a second, so that Ctrl-C is handled


def read_delimited(path: Path, options: ReadOptions, named_columns: Collection[str]) -> Table:
    """Read every cell as text, and return the table among them."""
    with open_text(path, options.encoding) as text:
        lines = list(islice(text, (options.skip or 0) + SAMPLE_SIZE))
        text.seek(0)
        first_line = lines[0] if lines else ""
        if KONECT_HEADER.match(first_line):
            options = replace(options, delimiter=" ", header=False)
        delimiter = _parse_delimiter(options.delimiter) or _detect_delimiter(lines[options.skip or 0 :], path)
        n_columns = max(map(len, _split_lines(lines, delimiter)), default=0)
        try:
            grid = _read_grid(text, delimiter, n_columns + 1, f"Reading {path.name}") if lines else []
        except pd.errors.ParserError as error:
            raise _convert_parser_error(str(error), path, delimiter) from error
    if delimiter == " ":  # leading comments were split at their spaces too
        n_comments = next((index for index, line in enumerate(lines) if line.strip() and not COMMENT.match(line)), 0)
        grid = [pa.concat_arrays([pa.array([""] * n_comments, TEXT), column[n_comments:]]) for column in grid]
    return replace(detect_table(str(path), grid, options, named_columns, delimiter), first_line=first_line)


def _parse_delimiter(delimiter: str | None) -> str | None:
    delimiter = _DELIMITER_NAMES.get(delimiter or "", delimiter)
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
        raise InputError(f"--delimiter takes one character, such as ';', or tab or space, not {delimiter!r}.")
    return delimiter


def _split_lines(lines: list[str], delimiter: str) -> list[list[str]]:
    rows: list[list[str]] = []
    lines = [line.replace("\t", " ").strip() for line in lines] if delimiter == " " else lines
    with suppress(csv.Error):  # a quote that does not close under this delimiter
        rows.extend(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    return rows


def _detect_delimiter(lines: list[str], path: Path) -> str:
    """Return the character that splits the most lines into the same number of cells.

    The sniffers of DuckDB and of the standard library split ``1,5;2,5`` at its commas.
    """
    lines = [line for line in lines if line.strip() and not COMMENT.match(line)]

    def score_delimiter(delimiter: str) -> float:
        lengths = [len(row) for row in _split_lines(lines, delimiter)]
        mode_count = max(Counter(length for length in lengths if length > 1).values(), default=0)
        return mode_count / len(lengths) if 2 * sum(length > 1 for length in lengths[-5:]) > len(lengths[-5:]) else 0

    scores = {delimiter: score_delimiter(delimiter) for delimiter in (*_DELIMITERS, " ")}
    best = max(_DELIMITERS, key=scores.__getitem__)
    if scores[" "]:
        if all(map(is_number, lines[-1].split())) and not (best == "\t" and scores[best]):
            if scores[" "] >= scores[best]:
                return " "
        elif not scores[best] and get_extension(path) not in ("csv", "tsv"):
            return " "
    return best if scores[best] else ","


def _read_grid(text: IO[str], delimiter: str, n_columns: int, stage: str) -> list[pa.Array]:
    chunks: list[list[pa.Array]] = []
    n_bytes = 0
    with pd.read_csv(
        text,
        sep=r"\s+" if delimiter == " " else delimiter,
        names=range(n_columns),
        index_col=False,
        dtype=pd.ArrowDtype(TEXT),
        na_filter=False,
        skip_blank_lines=False,
        skipinitialspace=True,
        low_memory=False,
        chunksize=max(1, _CELLS_PER_CHUNK // n_columns),
    ) as reader:
        for frame in reader:
            columns = (pa.chunked_array(pa.array(frame[name], TEXT)).combine_chunks() for name in frame)
            chunks.append(list(map(_unescape_formulas, columns)))
            # A compressed file or a pipe has no known size. Concatenation will copy all that has been read.
            n_bytes += sum(column.nbytes for column in chunks[-1])
            memory.require_memory(n_bytes, f"{stage} further", "Use fewer rows or columns, or convert it to Parquet.")
            if len(chunks) > 1:
                progress.report_progress(stage)
    return [pa.concat_arrays(parts) for parts in zip(*chunks, strict=True)]


def _unescape_formulas(cells: pa.Array) -> pa.Array:
    """Remove the apostrophe that ``export.format_delimited`` puts before a formula."""
    if not pc.any(pc.starts_with(cells, "'")).as_py():
        return cells
    return pc.replace_substring_regex(cells, f"^'('*{FORMULA_PREFIX})", r"\1")


def _convert_parser_error(message: str, path: Path, delimiter: str) -> Exception:
    if "out of memory" in message:
        return MemoryError(message)
    if match := re.search(r"fields in line (\d+)", message):
        return InputError(
            f"{path}, row {match[1]}: there are more cells than in the rows above. Put quotes around cells that "
            f"contain {delimiter!r}."
        )
    if match := re.search(r"EOF inside string starting at row (\d+)", message):
        return InputError(f"{path}, row {int(match[1]) + 1}: a quote opens here and never closes. Close or remove it.")
    return InputError(f"{path} is not a table with the delimiter {delimiter!r}: {message}")
