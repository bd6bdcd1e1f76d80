"""Terminal output. Data goes to stdout, and notes and progress to stderr. Control characters are escaped."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

lazy from rich import box, console, table, text
lazy from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from graphclust.core import validation
from graphclust.core.json_values import to_json_value
from graphclust.runtime import progress

# Control characters except the line feed, bidirectional overrides, and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_MAX_DECIMALS = 4
_PIPE_WIDTH = 10_000  # in a pipe or a file, a table's rows never wrap


class _ProgressDisplay:
    """Shows the current stage: as a bar on a terminal, and otherwise as one line when the stage first starts."""

    def __init__(self) -> None:
        self.quiet = False
        self._bar: Progress | None = None
        self._stage = ""
        self._printed_stages: set[str] = set()

    def update(self, stage: str, completed: int, total: int | None) -> None:
        if self.quiet:
            return
        if stage != self._stage:
            self.clear()
            self._stage = stage
            if not sys.stderr.isatty() and stage not in self._printed_stages:
                self._printed_stages.add(stage)
                print(f"{escape_text(stage)}...", file=sys.stderr, flush=True)
        if sys.stderr.isatty():
            self._bar = self._bar or _start_bar(escape_text(stage), total)
            self._bar.update(self._bar.task_ids[0], completed=completed, total=total)

    def reset(self, quiet: bool = False) -> None:
        self.clear()
        self.quiet, self._stage, self._printed_stages = quiet, "", set()

    def clear(self) -> None:
        bar, self._bar = self._bar, None
        if bar:
            bar.stop()


_display = _ProgressDisplay()


def _start_bar(stage: str, total: int | None) -> Progress:
    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task(stage, total=total)
    bar.start()
    return bar


@contextmanager
def show_progress(quiet: bool = False) -> Iterator[None]:
    """Display the progress that the block reports. ``quiet`` suppresses it, and notes too."""
    _display.reset(quiet)
    try:
        with progress.listen_to_progress(_display.update):
            yield
    finally:
        _display.reset()


def clear_progress() -> None:
    """Remove the progress bar before a direct write to the terminal."""
    _display.clear()


def escape_text(value: object) -> str:
    r"""Return text in which the characters that a terminal would interpret are escape sequences.

    >>> print(escape_text("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))


def print_output(line: str = "") -> None:
    """Print part of the command's result on stdout."""
    _display.clear()
    print(escape_text(line), flush=True)


def print_warning(line: str) -> None:
    """Print on stderr, even with ``--quiet``."""
    _display.clear()
    print(escape_text(line), file=sys.stderr, flush=True)


def print_note(line: str) -> None:
    """Print on stderr, except with ``--quiet``."""
    if not _display.quiet:
        print_warning(line)


def print_json(value: Any) -> None:
    """Print one strict JSON document on stdout. Arrays become lists, NaN null, and infinity the text "inf"."""
    _display.clear()
    print(json.dumps(to_json_value(value)), flush=True)


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[Any]], title: str = "", *, as_note: bool = False
) -> None:
    """Print a table on stdout, or as a note. Numbers are rounded and right-aligned, and None is blank."""
    if as_note and _display.quiet:
        return
    rows = list(rows)
    grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False)
    for index, name in enumerate(header):
        is_numeric = any(validation.is_number(row[index]) for row in rows)
        grid.add_column(text.Text(escape_text(name)), justify="right" if is_numeric else "left", overflow="fold")
    for cells in zip(*map(_format_column, zip(*rows, strict=True)), strict=True):
        grid.add_row(*map(text.Text, cells))
    _display.clear()
    if title:
        (print_note if as_note else print_output)(title)
    stream = sys.stderr if as_note else sys.stdout
    console.Console(file=stream, width=None if stream.isatty() else _PIPE_WIDTH).print(grid)


def _format_column(values: Sequence[Any]) -> list[str]:
    """Format floats of similar magnitude with the same number of decimals, so that their points align."""
    cells = list(map(format_value, values))
    if not all(isinstance(value, float) and math.isfinite(value) for value in values) or "e" in "".join(cells):
        return cells
    n_decimals = max(len(cell.partition(".")[2]) for cell in cells)
    return [f"{value:.{n_decimals}f}" for value in values] if n_decimals <= _MAX_DECIMALS else cells


def format_value(value: Any) -> str:
    """Return a value as a table cell."""
    value = to_json_value(value)
    if isinstance(value, float):
        return f"{value:.4g}" if abs(value) < 1000 or abs(value) > 1e15 else f"{value:.0f}"
    return "" if value is None else escape_text(value)
