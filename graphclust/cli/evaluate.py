"""``graphclust evaluate``: score clusters that a file or Neo4j holds."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import pandas as pd

from graphclust.cli import terminal
from graphclust.cli.command import OptionGroup, command
from graphclust.cli.error_handling import rewrite_keywords
from graphclust.cli.file_options import FileOptions
from graphclust.cli.neo4j_options import ConnectionOptions, SelectionOptions
from graphclust.cli.options import DataOptions, DeclaredOptions, JsonFlag, declare_option, format_flag
from graphclust.core.errors import InputError
from graphclust.metrics.options import EVALUATION_OPTIONS
lazy from graphclust import metrics
lazy from graphclust.io.column_roles import find_id_column
lazy from graphclust.io.dataset import Dataset
lazy from graphclust.io.formats import read_table
lazy from graphclust.io.graph_tables import validate_ids
lazy from graphclust.io.read_options import ColumnRoles, ReadOptions
lazy from graphclust.io.table import Table

_MAX_CLUSTERS_SHOWN = 20
# The columns that fit a terminal, under short headings. --json has all.
_HEADINGS = {
    "cluster": "cluster",
    "size": "size",
    "modularity": "modularity",
    "conductance": "conductance",
    "silhouette": "silhouette",
    "intra_distance": "intra",
    "nearest_cluster_distance": "nearest",
    "diameter": "diameter",
}

_File = Annotated[
    Path | None, typer.Argument(metavar="[FILE]", help="Points, edges, a graph or only labels. Default: read Neo4j.")
]


@dataclass(frozen=True)
class LabelOptions(OptionGroup):
    """The columns or properties that hold the two partitions."""

    clusters: Annotated[str, declare_option("Labels", "NAME", "The column or property to score. Default: cluster.")] = (
        "cluster"
    )
    truth: Annotated[str | None, declare_option("Labels", "NAME", "The column or property with the true classes.")] = (
        None
    )
    clusters_file: Annotated[
        Path | None, declare_option("Labels", "FILE", "Take the clusters from this table, matched by id.")
    ] = None
    external: Annotated[
        bool, typer.Option("--external", help="Only compare with the truth: read no data.", rich_help_panel="Labels")
    ] = False


class ScoreOptions(DeclaredOptions):
    """The options of ``metrics.evaluate``."""

    declarations, panel = EVALUATION_OPTIONS, "Scores"


@command
def evaluate(
    labels: LabelOptions,
    score_options: ScoreOptions,
    file_options: FileOptions,
    selection: SelectionOptions,
    connection: ConnectionOptions,
    file: _File = None,
    as_json: JsonFlag = False,
) -> None:
    """Score clusters against true classes, and by the points or the graph itself."""
    if labels.external and labels.truth is None:
        raise InputError("--external compares with the true classes. Name them with --truth.")
    if file is None:
        keywords = _build_selection(labels, file_options, selection)
        with connection.connect() as db:
            scores = db.evaluate(
                labels.clusters, labels.truth, external=labels.external, **keywords, **score_options.given
            )
    else:
        if misplaced := [*selection.given, *(name for name, value in vars(connection).items() if value)]:
            hint = " The column to score is named with --clusters." if misplaced[0] == "label" else ""
            raise InputError(
                f"{format_flag(misplaced[0])} is for Neo4j, but {file} is to be read. Drop one of them.{hint}"
            )
        data, columns = _read_file(file, labels, file_options)
        scores = metrics.evaluate(data, *columns, **score_options.given)
    scores["omitted"] = {name: rewrite_keywords(reason) for name, reason in scores["omitted"].items()}
    (terminal.print_json if as_json else _print_scores)(scores)


def _read_file(file: Path, labels: LabelOptions, file_options: FileOptions) -> tuple[Any, list[pd.Series]]:
    label_columns = [name for name in (None if labels.clusters_file else labels.clusters, labels.truth) if name]
    input_types = [] if labels.external else ["graph", "points"]
    dataset = file_options.read_dataset(file, [*input_types, "nothing"] if labels.truth else input_types, label_columns)
    columns = [_read_labels(dataset.nodes, name).set_axis(dataset.index) for name in label_columns]
    if labels.clusters_file:
        columns.insert(0, _read_clusters_file(dataset, labels.clusters_file, labels.clusters))
    return dataset.data, columns


def _read_labels(table: Table, name: str) -> pd.Series:
    """Return a column as text, so that 01 and 1 differ. In a numeric column, a cell such as NA is missing."""
    return table.get_text(name).mask(table.get_values(name).isna())


def _read_clusters_file(dataset: Dataset, file: Path, name: str) -> pd.Series:
    """Return a column of another table in the dataset's order: joined on the ids, or by row if there are none."""
    table = read_table(file, ReadOptions(), [name])
    clusters = _read_labels(table, name)
    if dataset.id_column is None:
        if len(table) != len(dataset.nodes):
            raise InputError(
                f"{file} has {len(table):,} rows, and the data has {len(dataset.nodes):,} and no ids to match them by. "
                "Name an id column that both have with --id."
            )
        return clusters.set_axis(dataset.index)
    others = [column for column in table.columns if column != table.find_column(name)]
    candidates = (
        others
        if len(others) == 1
        else [column for column in others if column.casefold() == dataset.id_column.casefold()]
    )
    id_column = (
        validate_ids(table, candidates[0]) if candidates else find_id_column(table, ColumnRoles(reserved=(name,)))
    )
    if id_column is None:
        raise InputError(f"{file} has no id column to match its clusters by. Give it the column {dataset.id_column!r}.")
    node_ids = dataset.nodes.get_text(dataset.id_column)
    if (is_unknown := ~table.get_text(id_column).isin(node_ids)).any():
        index = int(is_unknown.argmax())
        raise table.build_cell_error(
            index, id_column, f"the data has no {dataset.id_column} {table.get_text(id_column)[index]!r}."
        )
    terminal.print_note(f"Matched the clusters in {file} by {id_column!r}.")
    return clusters.set_axis(table.get_text(id_column)).reindex(node_ids).set_axis(dataset.index)


def _build_selection(labels: LabelOptions, file_options: FileOptions, selection: SelectionOptions) -> dict[str, Any]:
    if not selection.given:
        raise InputError("Specify what to score: a FILE, or nodes in Neo4j, as in --label Person.")
    data_options = {field.name for field in fields(DataOptions)}
    misplaced = [
        name for name, value in vars(file_options).items() if name not in data_options and value not in (None, [])
    ]
    if misplaced or labels.clusters_file:
        raise InputError(f"{format_flag([*misplaced, 'clusters_file'][0])} is for files. Name a FILE, or drop it.")
    return selection.get_keywords(file_options)


def _print_scores(scores: dict[str, Any]) -> None:
    skipped = f", {scores['n_skipped']:,} of them skipped" if scores["n_skipped"] else ""
    terminal.print_output(f"{scores['n_items']:,} items in {scores['n_clusters']:,} clusters{skipped}.")
    if scores["external"]:
        terminal.print_table(["score", "value"], scores["external"].items(), "Against the truth")
    if scores["internal"]:
        errors = scores["errors"]
        rows = [
            [name, "infinite or undefined" if value is None else value, *([errors.get(name)] if errors else [])]
            for name, value in scores["internal"].items()
        ]
        terminal.print_table(["score", "value", *(["standard error"] if errors else [])], rows, "From the data")
        clusters = scores["clusters"][:_MAX_CLUSTERS_SHOWN]
        shown = [name for name in _HEADINGS if name in clusters[0]]
        title = "By cluster" if len(clusters) == scores["n_clusters"] else "The largest clusters; --json lists all"
        terminal.print_table(
            [_HEADINGS[name] for name in shown], [[row[name] for name in shown] for row in clusters], title
        )
    for reason in dict.fromkeys(scores["omitted"].values()):
        names = ", ".join(name for name, other in scores["omitted"].items() if other == reason)
        terminal.print_note(f"Omitted {names}. {reason}")
