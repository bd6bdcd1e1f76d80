"""The options that describe a file's syntax, and those that assign roles to its columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from graphclust.core import validation
from graphclust.core.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """The syntax of a file, as the command-line options of the same names give it. None means not specified."""

    format: str | None = None
    sheet: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip: int | None = None
    header: bool | None = None
    hidden: bool | None = None

    def __post_init__(self) -> None:
        if self.decimal is not None:
            validation.validate_choice("decimal mark", self.decimal, (".", ","))
        if self.skip is not None:
            validation.validate_integer("--skip", self.skip, 0)


@dataclass(frozen=True)
class ColumnRoles:
    """The roles of a file's columns, and the input that the method accepts.

    Attributes
    ----------
    kind, matrix, id, columns, include, exclude, source, target, nodes, features
        The command-line options of these names.
    reserved : tuple of str
        The columns that method options name, which are therefore not features.
    input_types : tuple of {"graph", "points", "table", "nothing"}
        The accepted inputs. With "nothing", the reserved columns alone are sufficient.
    weight_domain : str
        The edge weights that the method accepts, as for ``convert_data``.
    data_options : mapping
        Keywords of ``convert_data``.
    """

    kind: str | None = None
    matrix: str | None = None
    id: str | None = None
    columns: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    source: str | None = None
    target: str | None = None
    nodes: Path | None = None
    features: tuple[str, ...] = ()
    reserved: tuple[str, ...] = ()
    input_types: tuple[str, ...] = ("graph", "points")
    weight_domain: Any = "positive"
    data_options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.kind is not None:
            validation.validate_choice("kind", self.kind, ("points", "edges"))
        if self.matrix is not None:
            validation.validate_choice("kind of matrix", self.matrix, ("distance", "similarity"))
        if self.edge_flags and self.point_flags:
            raise InputError(f"{self.edge_flags[0]} is for edges, and {self.point_flags[0]} for points. Drop one.")
        if self.edge_flags and "graph" not in self.input_types:
            raise InputError(f"{self.edge_flags[0]} is for edges, and this method takes a table with a row per node.")
        if len(self.data_options.keys() & {"distance", "similarity", "weighted"}) > 1:
            raise InputError("Pass only one of --distance, --similarity and --unweighted.")

    @property
    def named_columns(self) -> list[str]:
        """Every column that an option names."""
        names = (self.id, self.source, self.target, *map(self.data_options.get, ("distance", "similarity")))
        return [*filter(None, names), *self.columns, *self.include, *self.exclude, *self.features, *self.reserved]

    @property
    def edge_flags(self) -> list[str]:
        """The given options that apply only to a graph."""
        values = {
            "--source": self.source,
            "--target": self.target,
            "--nodes": self.nodes,
            "--features": self.features,
            "--kind edges": self.kind == "edges",
            **{f"--{name}": self.data_options.get(name) for name in ("distance", "similarity", "combine")},
            "--unweighted": "weighted" in self.data_options,
        }
        return [flag for flag, value in values.items() if value]

    @property
    def point_flags(self) -> list[str]:
        """The given options that apply only to points."""
        values = {
            "--columns": self.columns,
            "--include": self.include,
            "--metric": not self.features and self.data_options.get("metric"),
            "--kind points": self.kind == "points",
        }
        return [flag for flag, value in values.items() if value]
