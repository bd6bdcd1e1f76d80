"""``graphclust axioms``."""

import importlib
import runpy
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from graphclust.cli import terminal
from graphclust.cli.command import command
from graphclust.cli.options import JsonFlag, format_flag
from graphclust.core import validation
from graphclust.core.errors import InputError
lazy from graphclust.axioms import kleinberg_table, probe

_FUNCTION_HELP = "Your function from a distance matrix to labels, as FILE.py:NAME or MODULE:NAME. Its code is run."


@command
def axioms(
    function: Annotated[str | None, typer.Argument(help=_FUNCTION_HELP, show_default=False)] = None,
    method: Annotated[str | None, typer.Option(help="One of graphclust's methods, such as mst or threshold.")] = None,
    n_clusters: Annotated[int | None, typer.Option("--n-clusters", "--k", help="The method's k.")] = None,
    r: Annotated[float | None, typer.Option("--r", "--threshold", help="The method's threshold.")] = None,
    max_diameter: Annotated[float | None, typer.Option(help="The method's maximum diameter.")] = None,
    fraction: Annotated[
        float | None, typer.Option(help="The method's limit, relative to the largest distance.")
    ] = None,
    max_items: Annotated[int, typer.Option(help="The maximum number of items in a distance matrix.")] = 5,
    n_trials: Annotated[int, typer.Option(help="Random matrices for each size and axiom.")] = 200,
    scale: Annotated[float | None, typer.Option(help="A typical distance, if it is far from 1.")] = None,
    seed: Annotated[int, typer.Option(help="Seed of the random matrices.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Search for counterexamples to Kleinberg's axioms. With no function or method, print his table."""
    given = {"n_clusters": n_clusters, "r": r, "max_diameter": max_diameter, "fraction": fraction, "scale": scale}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if function and method:
        raise InputError("Pass a function or --method, not both.")
    if function or method:
        clustering_function = _load_function(function) if function else method
        reports = [probe(clustering_function, max_items=max_items, n_trials=n_trials, seed=seed, **options)]
    elif options:
        raise InputError(f"{format_flag(next(iter(options)))} is an option of a method. Name the method with --method.")
    else:
        reports = kleinberg_table(max_items=max_items, n_trials=n_trials, seed=seed)
    if as_json:
        terminal.print_json([report.to_dict() for report in reports])
        return
    header = ["Function", *(finding.axiom for finding in reports[0].findings)]
    terminal.print_table(header, [[report.name, *(f.verdict for f in report.findings)] for report in reports])
    terminal.print_output('\n"none found" means that the search found no counterexample. There may still be one.')
    for report in reports:
        terminal.print_output(f"\n{report}")


def _load_function(reference: str) -> Any:
    """Return the object that FILE.py:NAME or MODULE:NAME names. Its directory is importable, as for a script."""
    location, _, name = reference.rpartition(":")
    if not location or not name:
        raise InputError(f"Name the function as FILE.py:NAME or MODULE:NAME, not {reference!r}, or use --method.")
    is_file = location.endswith(".py")
    sys.path.append(str(Path(location).resolve().parent if is_file else Path.cwd()))
    try:
        namespace = runpy.run_path(location) if is_file else vars(importlib.import_module(location))
    except Exception as error:
        raise InputError(f"{location!r} could not be loaded. {type(error).__name__}: {error}") from error
    if name not in namespace:
        functions = [key for key, value in namespace.items() if callable(value) and not key.startswith("_")]
        raise InputError(f"{location!r} has no {name!r}. {validation.format_suggestion(name, functions)}")
    return namespace[name]
