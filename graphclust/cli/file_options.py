"""The options that say how to read a file."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated

from graphclust.cli import terminal
from graphclust.cli.options import DataOptions, declare_option, split_list
lazy from graphclust.io.dataset import Dataset, read_dataset
lazy from graphclust.io.read_options import ColumnRoles, ReadOptions


@dataclass(frozen=True)
class FileOptions(DataOptions):
    """The syntax of a file and the roles of its columns."""

    kind: Annotated[str | None, declare_option("Data", "KIND", "What the rows are: points or edges.")] = None
    matrix: Annotated[str | None, declare_option("Data", "KIND", "The file is a distance or similarity matrix.")] = None
    id: Annotated[str | None, declare_option("Data", "NAME", "The column or node attribute with the ids.")] = None
    columns: Annotated[list[str] | None, declare_option("Data", "A,B", "The columns to use. * matches any text.")] = (
        None
    )
    include: Annotated[list[str] | None, declare_option("Data", "A,B", "Columns to use, ids or labels too.")] = None
    exclude: Annotated[list[str] | None, declare_option("Data", "A,B", "Columns not to use.")] = None
    source: Annotated[str | None, declare_option("Data", "NAME", "The column with one endpoint of each edge.")] = None
    target: Annotated[str | None, declare_option("Data", "NAME", "The column with the other endpoint.")] = None
    nodes: Annotated[Path | None, declare_option("Data", "FILE", "A table of the nodes of an edge list.")] = None
    format: Annotated[str | None, declare_option("File", "NAME", "The format. Default: by the extension.")] = None
    sheet: Annotated[str | None, declare_option("File", "NAME", "The sheet of a workbook.")] = None
    delimiter: Annotated[str | None, declare_option("File", "CHAR", "The cell delimiter; also: tab, space.")] = None
    decimal: Annotated[str | None, declare_option("File", "CHAR", "The decimal mark: a point or a comma.")] = None
    encoding: Annotated[str | None, declare_option("File", "NAME", "The text encoding. Default: utf-8.")] = None
    skip: Annotated[int | None, declare_option("File", "N", "Ignore the first N rows.")] = None
    header: Annotated[
        bool | None, declare_option("File", "", "Whether a row names the columns.", "--header/--no-header")
    ] = None
    hidden: Annotated[
        bool | None, declare_option("File", "", "Whether to read hidden rows and columns.", "--hidden/--no-hidden")
    ] = None

    def read_dataset(
        self,
        path: Path,
        input_types: Collection[str] = ("graph", "points"),
        reserved: Collection[str] = (),
        weight_domain: str = "positive",
        features: Collection[str] = (),
    ) -> Dataset:
        """Read a file, and print what was read. The other parameters are those of ``ColumnRoles``."""
        roles = ColumnRoles(
            kind=self.kind,
            matrix=self.matrix,
            id=self.id,
            columns=tuple(split_list(self.columns)),
            include=tuple(split_list(self.include)),
            exclude=tuple(split_list(self.exclude)),
            source=self.source,
            target=self.target,
            nodes=self.nodes,
            features=tuple(features),
            reserved=tuple(reserved),
            input_types=tuple(input_types),
            weight_domain=weight_domain,
            data_options=self.get_keywords(),
        )
        options = ReadOptions(**{field.name: getattr(self, field.name) for field in fields(ReadOptions)})
        dataset = read_dataset(path, options, roles)
        for note in dataset.notes:
            terminal.print_note(note)
        return dataset
