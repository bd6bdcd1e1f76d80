"""``graphclust cluster``: run a method on a file."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
lazy import pandas as pd
lazy import pyarrow as pa

from graphclust.cli import terminal
from graphclust.cli.command import command
from graphclust.cli.file_options import FileOptions
from graphclust.cli.method_options import MethodOptions
from graphclust.cli.options import CaptionName, JsonFlag, ReportPath, declare_option, split_list
from graphclust.cli.reporting import print_descriptions, print_summary, save_report
from graphclust.cli.review_options import ReviewOptions
from graphclust.core.errors import InputError
from graphclust.registry import Method
lazy from graphclust.description.api import ClusterDescriber
lazy from graphclust.io import export
lazy from graphclust.io.atomic import validate_output_paths
lazy from graphclust.io.captions import attach_captions
lazy from graphclust.io.dataset import Dataset
lazy from graphclust.io.previous import read_previous
lazy from graphclust.io.review import read_decisions, read_pairs
lazy from graphclust.io.streams import STANDARD_INPUT, get_extension
lazy from graphclust.partition.result import Result

_TERMINAL_ROWS, _TERMINAL_COLUMNS = 40, 8  # of the table that a terminal gets

_File = Annotated[Path, typer.Argument(metavar="FILE", help="Points, edges or a graph. A dash reads standard input.")]
_Out = Annotated[
    Path | None,
    typer.Option("--out", "-o", metavar="FILE", help="Write the table here: .csv, .tsv, .csv.gz, .parquet or .xlsx."),
]
_Pairs = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the consensus edges here, as a table.")]
_Save = Annotated[Path | None, typer.Option(metavar="FILE", help="Save the whole result, for graphclust.load.")]
_Features = Annotated[
    list[str] | None, declare_option("Data", "A,B", "Node columns to cluster by together with the edges.")
]
_Describe = Annotated[bool, typer.Option("--describe", help="Give each cluster a title, and say what sets it apart.")]
_Attributes = Annotated[
    list[str] | None,
    typer.Option(metavar="A,B", help="The columns for --describe, --report and --review. Default: all."),
]


@command
def cluster(
    file: _File,
    method_options: MethodOptions,
    file_options: FileOptions,
    review_options: ReviewOptions,
    features: _Features = None,
    out: _Out = None,
    describe: _Describe = False,
    attributes: _Attributes = None,
    report: ReportPath = None,
    caption: CaptionName = None,
    pairs: _Pairs = None,
    save: _Save = None,
    as_json: JsonFlag = False,
) -> None:
    """Cluster the points or the graph in a file, and print each row with its cluster."""
    method, out = method_options.method, None if out == Path("-") else out
    if features and not method.accepts_features:
        raise InputError(f"The {method.name} method uses only the edges. Drop --features, or --method.")
    # --previous is absent here, so that a result can be updated in place.
    input_paths = [Path("/dev/stdin") if file == STANDARD_INPUT else file, file_options.nodes]
    input_paths += map(Path, method_options.list_values("pairs", "decisions"))
    validate_output_paths([out, report, pairs, save, review_options.review], input_paths)
    for path in filter(None, (out, pairs)):
        export.validate_table_format(path)
    review_options.validate(method)
    reserved = method_options.list_values("column", "columns")
    dataset = file_options.read_dataset(file, method.input_types, reserved, method.weight_domain, split_list(features))
    captions = dataset.get_captions(caption) if report else None
    needs_attributes = describe or report or review_options.review or attributes
    node_attributes = dataset.get_attributes(split_list(attributes)) if needs_attributes else None
    options = {name: _resolve_option(method, name, value, dataset) for name, value in method_options.options.items()}
    with method_options.use_resources():
        result = method.run(dataset.data, options)
    print_summary(result)
    if save:
        result.save(save)
        terminal.print_note(f"Wrote {save}.")
    frame, document = result.to_frame(), dict[str, Any]()
    if method_options.list_values("result"):
        document["changed"] = _print_changes(result)
    if describe:
        frame, document["descriptions"] = _describe_clusters(result, frame, node_attributes, method.cluster_noun)
    typed = out is not None and get_extension(out) in export.TYPED_FORMATS
    table, renamed = export.build_result_table(frame, dataset, typed=typed)
    for name, new_name in renamed.items():
        terminal.print_note(f"The file already has a column {name!r}, so the new one is {new_name!r}.")
    if out:
        export.write_table(table, out)
        terminal.print_note(f"Wrote {out}.")
    if pairs:
        export.write_table(export.convert_frame(result.consensus_edges()), pairs)
        terminal.print_note(f"Wrote {pairs}.")
    review_options.write_queue(result, node_attributes)
    if report:
        save_report(attach_captions(result, captions), report, title=file.name, attributes=node_attributes)
    if as_json:
        terminal.print_json(_build_document(result, frame, dataset) | document)
    elif not out:
        _print_rows(table, dataset)


def _resolve_option(method: Method, name: str, value: Any, dataset: Dataset) -> Any:
    """Replace the name of a column or a file by its content."""
    match method.get_option(name).kind:
        case "column":
            return dataset.get_values(value)
        case "columns":
            return pd.concat(map(dataset.get_values, value), axis=1)
        case "pairs":
            return read_pairs(Path(value), dataset)
        case "decisions":
            return read_decisions(map(Path, value), dataset)
        case "result":
            return read_previous(Path(value), dataset.id_column, method.name)
    return value


def _print_changes(result: Result) -> list[dict[str, int]]:
    """Print how many clusters differ from the previous result, and return their levels and numbers."""
    hierarchy = result.get_hierarchy()
    changed = hierarchy[hierarchy["changed"]]
    terminal.print_note(f"New or changed since --previous: {len(changed):,} of {len(hierarchy):,} clusters.")
    return changed[["level", "cluster"]].to_dict("records")


def _describe_clusters(result: Result, frame: pd.DataFrame, attributes: Any, noun: str) -> tuple[pd.DataFrame, dict]:
    """Print the largest clusters' descriptions. Return ``frame`` with titles, and the summaries by label column."""
    describer = ClusterDescriber(result, attributes)
    summaries = {"cluster": describer.describe_level(noun=noun).summaries}
    for level, labels in enumerate(() if result.levels is None else result.levels):
        is_described = (labels == result.labels).all()
        rows = summaries["cluster"] if is_described else describer.describe_level(level=level, noun=noun).summaries
        summaries[f"level_{level + 1}"] = rows
    print_descriptions(summaries["cluster"], as_note=True)
    for name, rows in summaries.items():
        frame[f"{name}_title"] = frame[name].map({row["cluster"]: row["title"] for row in rows}).astype("str")
    return frame, summaries


def _build_document(result: Result, frame: pd.DataFrame, dataset: Dataset) -> dict[str, object]:
    return {
        "method": result.method,
        "parameters": result.parameters,
        "input": {"kind": dataset.kind, "id": dataset.id_column, "columns": dataset.used_columns},
        "n_nodes": len(frame),
        "n_clusters": result.n_clusters,
        "nodes": result.nodes,
        "labels": result.labels,
        "confidence": result.confidence,
        **{name: frame[name] for name in frame.columns.difference(["cluster", "confidence"])},
    }


def _print_rows(table: pa.Table, dataset: Dataset) -> None:
    terminal.clear_progress()
    if not sys.stdout.isatty():
        sys.stdout.buffer.writelines(text.encode() for text in export.format_delimited(table))
        sys.stdout.flush()
        return
    names = table.column_names
    if len(names) > _TERMINAL_COLUMNS:
        names = [name for name in names if name == dataset.id_column or name not in dataset.nodes.columns]
    terminal.print_table(names, [list(row.values()) for row in table.select(names)[:_TERMINAL_ROWS].to_pylist()])
    if len(table) > _TERMINAL_ROWS:
        terminal.print_warning(
            f"These are the first {_TERMINAL_ROWS} of {len(table):,} rows. --out FILE or a pipe gets them all."
        )
