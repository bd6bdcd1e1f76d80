"""Options that several commands share, and the generation of Typer options from ``Option`` declarations."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar
lazy import csv

import typer

from graphclust.cli.command import OptionGroup, build_parameter
from graphclust.core.errors import InputError
from graphclust.core.options import METRICS, Option

JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as one JSON document.")]
CaptionName = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column or property to show nodes by, such as a title.")
]
ReportPath = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a visual report: one offline HTML page.")]

_ITEM_TYPES: dict[str, Callable[[str], Any]] = {"ints": int, "floats": float, "strs": str, "columns": str}
_SCALAR_TYPES: dict[str, type] = {"int": int, "float": float, "bool": bool}
_METAVARS = {"int": "N", "float": "X", "bool": "", "result": "FILE", "decisions": "FILE"}


def declare_option(panel: str, metavar: str, help_text: str, *flags: str) -> Any:
    """Return a Typer option that ``--help`` lists under ``panel``."""
    return typer.Option(*flags, metavar=metavar, help=help_text, rich_help_panel=panel, show_default=False)


def format_flag(name: str) -> str:
    """Return the command-line spelling of a Python keyword.

    >>> format_flag("n_clusters")
    '--n-clusters'
    """
    return "--" + name.replace("_", "-")


def split_list(values: list[str] | None) -> list[str]:
    """Return the items of an option that may be repeated or comma-separated.

    >>> split_list(["a, b", "c"])
    ['a', 'b', 'c']
    """
    return [item.strip() for row in csv.reader(values or [], skipinitialspace=True) for item in row if item.strip()]


def build_option_parameter(name: str, option: Option, panel: str, help_suffix: str = "") -> inspect.Parameter:
    """Return the Typer parameter for ``option`` under ``name``, its own name or its alias."""
    help_text = f"The same as {format_flag(option.alias)}." if option.alias and option.alias != name else option.help
    help_text += f" From: {', '.join(option.choices)}." if option.choices else ""
    flags = [f"{format_flag(name)}/{format_flag(f'no_{name}')}" if option.kind == "bool" else format_flag(name)]
    flags += [f"-{name}"] if len(name) == 1 else []
    is_list = option.kind in _ITEM_TYPES
    metavar = "A,B" if is_list else _METAVARS.get(option.kind, "NAME")
    value_type: Any = list[str] if is_list or option.kind == "decisions" else _SCALAR_TYPES.get(option.kind, str)
    declaration = declare_option(panel, metavar, f"{help_text} {help_suffix}".strip(), *flags)
    return build_parameter(name, Annotated[value_type | None, declaration])


def parse_option(option: Option, value: Any) -> Any:
    """Split and convert the value of a list option. Typer has converted the other kinds."""
    if option.kind not in _ITEM_TYPES:
        return value
    try:
        return list(map(_ITEM_TYPES[option.kind], split_list(value)))
    except ValueError:
        expected = f"comma-separated {'integers' if option.kind == 'ints' else 'numbers'}"
        raise InputError(f"{format_flag(option.name)} takes {expected}, not {','.join(value)!r}.") from None


class DeclaredOptions(OptionGroup):
    """An option group that is generated from ``declarations``. ``given`` holds the parsed values that were passed."""

    declarations: ClassVar[Sequence[Option]]
    panel: ClassVar[str]

    def __init__(self, **values: Any) -> None:
        options = [option for option in self.declarations if values[option.name] not in (None, [])]
        self.given = {option.name: parse_option(option, values[option.name]) for option in options}

    @classmethod
    def parameters(cls) -> list[inspect.Parameter]:
        return [build_option_parameter(option.name, option, cls.panel) for option in cls.declarations]


@dataclass(frozen=True)
class DataOptions(OptionGroup):
    """What the weights of a graph measure, or the metric of points."""

    distance: Annotated[str | None, declare_option("Data", "NAME", "The edge weight, if larger is further apart.")] = (
        None
    )
    similarity: Annotated[str | None, declare_option("Data", "NAME", "The edge weight, if larger is closer.")] = None
    unweighted: Annotated[bool, declare_option("Data", "", "Ignore weights.", "--unweighted")] = False
    combine: Annotated[str | None, declare_option("Data", "RULE", "Merge parallel edges: min, max, sum, mean.")] = None
    metric: Annotated[str | None, declare_option("Data", "NAME", f"For points: {', '.join(METRICS)}.")] = None

    def get_keywords(self) -> dict[str, Any]:
        """Return the options that were passed, as keywords of ``convert_data``."""
        values = {name: getattr(self, name) for name in ("distance", "similarity", "combine", "metric")}
        values["weighted"] = False if self.unweighted else None
        return {name: value for name, value in values.items() if value is not None}
