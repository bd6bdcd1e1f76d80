"""``graphclust neo4j``: cluster what a database holds, and manage the stored runs."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import pandas as pd

from graphclust.cli import terminal
from graphclust.cli.command import command
from graphclust.cli.file_options import FileOptions
from graphclust.cli.method_options import MethodOptions
from graphclust.cli.neo4j_options import ConnectionOptions, SelectionOptions, WriteOptions, convert_method_options
from graphclust.cli.neo4j_output import format_counts, print_changes, print_run, print_user_edits, print_write_plan
from graphclust.cli.options import CaptionName, DataOptions, JsonFlag, ReportPath, declare_option, split_list
from graphclust.cli.reporting import print_descriptions, print_summary, save_report
from graphclust.cli.review_options import ReviewOptions
from graphclust.core import validation
from graphclust.core.errors import GraphclustError, InputError
from graphclust.registry import get_method
lazy from graphclust.io.atomic import validate_output_paths
lazy from graphclust.io.captions import attach_captions
lazy from graphclust.neo4j.runs.stored_run import StoredRun

app = typer.Typer(no_args_is_help=True, help="Cluster the data in a Neo4j database, and store the results there.")

_MAX_FEATURE_PROPERTIES = 64  # a file with more feature columns is an embedding: they are stored only as the vector

_Run = Annotated[str, typer.Argument(metavar="NAME", help="The name of the run.")]
_NoRelationships = Annotated[bool, declare_option("Storing", "", "Store only the nodes.", "--no-relationships")]
_DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Check, count and say what would be written.", rich_help_panel="Writing")
]


@app.command()
@command
def load(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Points, edges or a graph.")],
    label: Annotated[str, declare_option("Storing", "NAME", "The label of the new nodes.")],
    file_options: FileOptions,
    connection: ConnectionOptions,
    relationship: Annotated[str, declare_option("Storing", "TYPE", "The type of the new relationships.")] = "NEAR",
    key: Annotated[
        str | None, declare_option("Storing", "NAME", "The property for the ids. Default: as in FILE.")
    ] = None,
    vector: Annotated[
        str | None, declare_option("Storing", "NAME", "The property for a point. Default: as in FILE, or vector.")
    ] = None,
    no_relationships: _NoRelationships = False,
    as_json: JsonFlag = False,
) -> None:
    """Store a file's points or graph as nodes. Points are linked to their nearest neighbors."""
    with connection.connect() as db:
        dataset = file_options.read_dataset(file)
        features = dataset.used_columns if dataset.kind == "points" else ()
        vector = vector or (features[0] if len(features) == 1 and dataset.nodes.is_vector(features[0]) else "vector")
        excluded = {dataset.id_column, *([vector] if features else ())}
        excluded |= {
            name for name in features if len(features) > _MAX_FEATURE_PROPERTIES or dataset.nodes.is_vector(name)
        }
        summary = db.load(
            dataset.data,
            label,
            None if no_relationships else relationship,
            key=key or dataset.id_column or "id",
            vector=vector,
            weight=file_options.similarity or file_options.distance,
            properties={name: dataset.get_typed_values(name) for name in dataset.nodes.columns if name not in excluded},
        )
    if as_json:
        terminal.print_json(summary)
        return
    for noun, name in (("node", label), ("relationship", relationship)):
        names, n_existing = summary[f"{noun}_properties"], summary[f"existing_{noun}s"]
        line = f"Stored {summary[f'{noun}s']:,} {name} {noun}s" + (f", with: {', '.join(names)}." if names else ".")
        terminal.print_output(line + (f" {n_existing:,} existed already." if n_existing else ""))


@app.command()
@command
def cluster(
    selection: SelectionOptions,
    data_options: DataOptions,
    method_options: MethodOptions,
    write_options: WriteOptions,
    review_options: ReviewOptions,
    connection: ConnectionOptions,
    dry_run: _DryRun = False,
    report: ReportPath = None,
    caption: CaptionName = None,
    as_json: JsonFlag = False,
) -> None:
    """Read a selection and cluster it. With --name, store the result as a run."""
    method, name, describes = (
        method_options.method,
        write_options.given.get("name"),
        write_options.given.get("describe"),
    )
    validate_output_paths([report, review_options.review])
    review_options.validate(method)
    options = selection.get_keywords(data_options) | convert_method_options(method_options)
    if dry_run or name is not None:
        options |= {"name": name} | write_options.given
    elif describes or review_options.review:
        flag = "--review" if review_options.review else "--describe"
        raise InputError(f"{flag} needs a stored run. Pass --name.")
    with connection.connect() as db, method_options.use_resources():
        if dry_run:
            (terminal.print_json if as_json else print_write_plan)(db.dry_run(method.name, **options))
            return
        with _save_result_on_error():
            result = db.cluster(method.name, **options)
        print_summary(result)
        (terminal.print_json if as_json else print_run)(result.details["run"])
        # The rest comes last, so that a failure in it does not hide that the run was stored.
        run = None if name is None or not (report or review_options.review or describes) else db.show(name)
        if run and describes and not as_json:
            print_descriptions(run.clusters().reset_index().to_dict("records"))
        if run:
            _write_review_queue(run, review_options)
        if report:
            report_options = run.read_report_options() if run else {}
            save_report(attach_captions(result, db.captions(result, caption)), report, title=name, **report_options)


def _write_review_queue(run: StoredRun, review_options: ReviewOptions) -> None:
    if review_options.review:
        review_options.write_queue(run, run.read_report_options()["attributes"].set_axis(run.result.keys.to_index()))


@contextmanager
def _save_result_on_error() -> Iterator[None]:
    """Save the computed result that the error of a failed write carries."""
    try:
        yield
    except GraphclustError as error:
        if result := getattr(error, "result", None):
            descriptor, path = tempfile.mkstemp(".graphclust", "unwritten-")
            os.close(descriptor)
            result.save(path)
            terminal.print_warning(f"The write failed. The result is saved in {path}, for graphclust.load.")
        raise


@app.command()
@command
def describe(
    name: _Run,
    connection: ConnectionOptions,
    attributes: Annotated[list[str] | None, typer.Option(metavar="A,B", help="The properties to describe by.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say what sets each cluster of a run apart, and store the titles on its cluster nodes."""
    with connection.connect() as db:
        summaries = db.describe(name, split_list(attributes) or None)
    if as_json:
        terminal.print_json(summaries.to_dict("records"))
        return
    for level, rows in summaries.groupby("level", dropna=False):
        if summaries["level"].nunique() > 1:
            terminal.print_output(f"\nLevel {level}")
        print_descriptions(rows.to_dict("records"))


@app.command()
@command
def runs(connection: ConnectionOptions, as_json: JsonFlag = False) -> None:
    """List the stored runs."""
    with connection.connect() as db:
        summaries = db.runs()
    if as_json:
        terminal.print_json(summaries)
    elif not summaries:
        terminal.print_output("There are no runs. graphclust neo4j cluster --name NAME makes one.")
    else:
        count_names = ("nodes", "clusters", "relationships")
        rows = [
            [
                *(run[field] for field in ("name", "status", "method")),
                *((run["counts"] or {}).get(count_name) for count_name in count_names),
                (run["times"] or {}).get("written"),
            ]
            for run in summaries
        ]
        terminal.print_table(["name", "status", "method", *count_names, "written"], rows)


@app.command()
@command
def show(
    name: _Run,
    connection: ConnectionOptions,
    review_options: ReviewOptions,
    level: Annotated[
        int | None, declare_option("Queries", "N", "Use this level of a hierarchy; 0 is the coarsest.")
    ] = None,
    cluster: Annotated[int | None, declare_option("Queries", "N", "List this cluster's members.")] = None,
    node: Annotated[str | None, declare_option("Queries", "KEY", "List this node's likely partners.")] = None,
    other_name: Annotated[
        str | None, declare_option("Queries", "NAME", "Compare with this other run.", "--compare")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="The maximum number of rows of a table.")] = 20,
    report: ReportPath = None,
    caption: CaptionName = None,
    as_json: JsonFlag = False,
) -> None:
    """Show a run: its clusters, its least certain nodes and the bridges between its clusters."""
    validate_output_paths([report, review_options.review])
    with connection.connect() as db:
        run = db.show(name)
        review_options.validate(get_method(run.summary["method"]))
        comparison = None if other_name is None else run.compare(other_name)
        captions = dict(zip(run.result.nodes, db.captions(run.result, caption) or (), strict=False))
        key = None if node is None else _resolve_node_key(node, run, captions)
        tables = _build_tables(run, level, cluster, key, limit, overview=comparison is None)
        _write_review_queue(run, review_options)
        if report:
            save_report(run.with_data(caption), report, title=name, **run.read_report_options())
    if as_json:
        records = {title: table.to_dict("records") for title, table in tables.items()}
        terminal.print_json({**run.summary, **records, **({"comparison": comparison} if comparison else {})})
        return
    terminal.print_output(
        f"{name}: {format_counts(run.summary)} by {run.summary['method']}, from {run.summary['selection']}."
    )
    for title, table in tables.items():
        if len(table):
            heading = title.capitalize() + (f" (the first {limit} of {len(table):,})" if len(table) > limit else "")
            shown = _replace_keys_by_captions(table.head(limit), captions)
            terminal.print_table(list(table), shown.to_dict("split")["data"], f"\n{heading}")
    if comparison:
        heading = f"\nAgainst {other_name}, on {comparison['nodes']:,} nodes"
        terminal.print_table(["score", "value"], comparison["scores"].items(), heading)
        print_changes(comparison["changes"])


@app.command()
@command
def drop(name: _Run, connection: ConnectionOptions, as_json: JsonFlag = False) -> None:
    """Remove all that a run wrote."""
    with connection.connect() as db:
        summary = db.drop(name)
    if as_json:
        terminal.print_json(summary)
        return
    terminal.print_output(
        f"Dropped {name}: its values on {summary['nodes']:,} nodes, and {summary['relationships']:,} relationships."
    )
    print_user_edits(summary)
    if summary["kept"]:
        terminal.print_output(f"{summary['kept']:,} nodes keep a value in {name} that the run did not write.")


@app.command()
@command
def assign(
    name: _Run,
    connection: ConnectionOptions,
    assign_all: Annotated[bool, typer.Option(help="Also label the nodes that fit no cluster.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Label the nodes that have joined a run's selection, without clustering again."""
    with connection.connect() as db:
        summary = db.assign(name, assign_all=assign_all)
    if as_json:
        terminal.print_json(summary)
        return
    terminal.print_output(f"Assigned {summary['assigned']:,} new nodes in {name}.")
    if summary["unassigned"]:
        terminal.print_output(
            f"{summary['unassigned']:,} fit no cluster, and stay without a value until the next full run."
        )


def _resolve_node_key(node: str, run: StoredRun, captions: Mapping[Any, str]) -> Any:
    """Return the key of the node whose key, or else whose caption, is the text ``node``."""
    if len(matches := [key for key in run.result.nodes if str(key) == node]) > 1:
        raise InputError(f"Both a number and a text are the key {node!r}. Ask for one of them from Python.")
    if len(matches := matches or [key for key, caption in captions.items() if caption == node]) > 1:
        raise InputError(
            f"Several nodes are called {node!r}. Ask for one by its key: {validation.format_values(matches)}."
        )
    return matches[0] if matches else node


def _build_tables(
    run: StoredRun, level: int | None, cluster: int | None, node: Any, limit: int, overview: bool
) -> dict[str, pd.DataFrame]:
    tables = {}
    if cluster is not None:
        tables["members"] = run.members(cluster, level).reset_index()
    if node is not None:
        tables["partners"] = run.partners(node, limit).reset_index()
    if overview and not tables:
        tables = {"clusters": run.clusters(level).reset_index(), "doubtful": run.doubtful(limit=limit).reset_index()}
        if run.result.probability_kind:
            tables["bridges"] = run.bridges(limit)
    return tables


def _replace_keys_by_captions(table: pd.DataFrame, captions: Mapping[Any, str]) -> pd.DataFrame:
    """Return the table with each node's caption in place of its key."""
    columns = [name for name in ("node", "typical", "source", "target") if name in table]
    return table.assign(**{name: [captions.get(key) or key for key in table[name]] for name in columns})
