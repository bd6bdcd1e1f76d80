"""``graphclust graphrag``: replace the community detection of a GraphRAG index."""

from pathlib import Path
from typing import Annotated

import typer

from graphclust.cli import terminal
from graphclust.cli.command import command
from graphclust.cli.method_options import DEFAULT_METHOD
from graphclust.cli.options import JsonFlag, ReportPath
from graphclust.cli.reporting import save_report
from graphclust.core.errors import InputError
from graphclust.registry import get_method
lazy from graphclust.io import graphrag as graphrag_files
lazy from graphclust.io.atomic import validate_output_paths
lazy from graphclust.io.export import write_table

_Directory = Annotated[Path, typer.Argument(help="GraphRAG's output, with entities.parquet and relationships.parquet.")]
_Out = Annotated[
    Path | None, typer.Option("--out", "-o", metavar="FILE", help="Default: communities.parquet in DIRECTORY.")
]
_Previous = Annotated[
    Path | None, typer.Option(metavar="FILE", help="An earlier communities.parquet, whose numbers are kept.")
]


@command
def graphrag(
    directory: _Directory,
    out: _Out = None,
    max_cluster_size: Annotated[int, typer.Option(metavar="N", help="The maximum size of a finest community.")] = 10,
    previous: _Previous = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="Seed of the random numbers.")] = None,
    report: ReportPath = None,
    as_json: JsonFlag = False,
) -> None:
    """Find the hierarchy of communities in a GraphRAG index, and write it as GraphRAG's communities table."""
    if out is None:
        out = directory / graphrag_files.COMMUNITIES_FILE
        if out.is_file() and not graphrag_files.is_own_file(out):
            raise InputError(
                f"{out} is GraphRAG's, and its community reports refer to it. Pass --out with another file, or with "
                "this one to replace it."
            )
    if out.suffix.lower() != ".parquet":
        raise InputError(f"GraphRAG reads Parquet, so --out must end in .parquet, and {out} does not.")
    index = graphrag_files.read_index(directory)
    input_paths = [directory / graphrag_files.ENTITIES_FILE, directory / graphrag_files.RELATIONSHIPS_FILE]
    validate_output_paths([out, report], input_paths)
    n_entities, n_relationships = len(index.entities), len(index.relationships)
    terminal.print_note(f"Read {n_entities:,} entities and {n_relationships:,} relationships from {directory}.")
    if n_unlisted := index.graph.n_nodes - n_entities:
        terminal.print_note(f"{n_unlisted:,} endpoints are not entities. They are clustered, but not listed.")
    method = get_method(DEFAULT_METHOD)
    earlier = graphrag_files.read_communities(previous, index, method.name) if previous else None
    options = {"hierarchy": True, "max_cluster_size": max_cluster_size, "seed": seed}
    result = method.run(index.graph, options | {"previous": earlier.result if earlier else None})
    table = graphrag_files.build_communities(result, index, earlier)
    write_table(table, out)
    if report:
        names = [name for name in ("type", "description") if name in index.entities.columns]
        attributes = index.entities.get_attributes(names).set_axis(result.keys.to_index()[:n_entities])
        save_report(result, report, title=directory.resolve().name, attributes=attributes)
    changed = table.filter(table["changed"])["community"].to_pylist() if earlier else None
    n_levels = max(table["level"].to_pylist()) + 1
    if as_json:
        terminal.print_json({"n_communities": len(table), "n_levels": n_levels, "changed": changed})
    else:
        suffix = "" if changed is None else f" {len(changed):,} are new or changed: see the column 'changed'."
        terminal.print_output(f"Wrote {len(table):,} communities on {n_levels} levels to {out}.{suffix}")
