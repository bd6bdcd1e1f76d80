"""Present a result: the summary on the terminal, and the HTML report."""

import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

lazy import numpy as np
lazy import pandas as pd

from graphclust.cli import terminal
from graphclust.cli.error_handling import redact_passwords
from graphclust.registry import get_method
from graphclust.runtime import progress
lazy from graphclust.partition.result import Result
lazy from graphclust.report import write_report

_MAX_SIZES_SHOWN = 12  # fills one line
_MAX_ROWS_SHOWN = 16  # keeps the rest of the summary on the screen


def print_summary(result: Result) -> None:
    """Print the number and the sizes of the clusters, and the method's diagnostics, as notes."""
    sizes = np.bincount(result.labels[~result.strays])
    sizes = sizes[sizes > 0]
    size_list = ", ".join(map(str, sizes[:_MAX_SIZES_SHOWN])) + (", ..." if len(sizes) > _MAX_SIZES_SHOWN else "")
    method = get_method(result.method)
    noun = method.cluster_noun if result.n_clusters == 1 else method.plural_cluster_noun
    line = f"{result.n_clusters:,} {noun} by the {result.method} method. Sizes: {size_list.removesuffix('.')}."
    line += f" Strays: {result.strays.sum():,}." if result.strays.any() else ""
    line += "" if result.confidence is None else f" Mean confidence: {result.confidence.mean():.2f}."
    terminal.print_note(line)
    if reason := result.details.get("k_reason"):
        terminal.print_note(reason)
    if "ambiguous_share" in result.details:
        terminal.print_note(f"The runs disagree on {result.details['ambiguous_share']:.1%} of all pairs.")
    if result.details.get("approximate"):
        terminal.print_note("The linkage is approximate at this size. The shares are exact.")
    for label, text in getattr(result, "summary", list)():
        terminal.print_note(f"{label}: {text}")
    if hasattr(result, "balance"):
        _print_balance(result.balance())


def print_descriptions(summaries: Sequence[Mapping[str, Any]], *, as_note: bool = False) -> None:
    """Print the largest clusters among the records of ``summarize_clusters``."""
    header = [name for name in ("cluster", "size", "title", "description") if all(name in row for row in summaries)]
    largest = sorted(summaries, key=lambda summary: -summary["size"])[:_MAX_ROWS_SHOWN]
    title = (
        f"The {len(largest)} largest of {len(summaries):,}; --json lists all:" if len(summaries) > len(largest) else ""
    )
    terminal.print_table(header, [[summary[name] for name in header] for summary in largest], title, as_note=as_note)


def _print_balance(balance: pd.DataFrame) -> None:
    rows = [
        (*names, _format_range(row["least"], row["most"]), _format_range(row["random_least"], row["random_most"]))
        for names, row in zip(balance.index, balance.to_dict("records"), strict=True)
    ]
    suffix = (
        f" (the first {_MAX_ROWS_SHOWN} of {len(rows):,} rows; see --report)" if len(rows) > _MAX_ROWS_SHOWN else ""
    )
    header, title = ["feature", "statistic", "these groups", "a random split"], "From the lowest group to the highest"
    if rows:
        terminal.print_table(header, rows[:_MAX_ROWS_SHOWN], f"{title}{suffix}:", as_note=True)


def _format_range(minimum: float, maximum: float) -> str:
    return f"{terminal.format_value(minimum)} to {terminal.format_value(maximum)}"


def save_report(
    result: Result, path: Path, title: str | None = None, command: str | None = None, **options: Any
) -> None:
    """Write the report. ``command`` defaults to this process's command line, and ``options`` go to ``write_report``."""
    progress.report_progress("Drawing the report")
    write_report(result, path, command=command or format_command(sys.argv[1:]), title=title, **options)
    terminal.print_note(f"Wrote the report {path}.")


def format_command(arguments: Sequence[str]) -> str:
    """Return the shell command with these arguments, without passwords.

    >>> format_command(["neo4j", "cluster", "--password", "secret", "--label", "A B", "--password=secret"])
    "graphclust neo4j cluster --label 'A B'"
    """
    kept = [
        redact_passwords(argument)
        for previous, argument in zip(["", *arguments], arguments, strict=False)
        if "--password" not in (previous, argument.partition("=")[0])
    ]
    return shlex.join(["graphclust", *kept])
