"""The command tree. By Typer's convention, each command's function has the command's name."""

from typing import Annotated

import typer

from graphclust.cli import axioms, cluster, demo, evaluate, graphrag, neo4j, server, terminal
from graphclust.core.version import __version__

app = typer.Typer(
    name="graphclust",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    add_completion=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        terminal.print_output(f"graphclust {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Cluster points, graphs and Neo4j data, with a confidence for each node. Start with: graphclust demo"""


for function in (demo.demo, cluster.cluster, graphrag.graphrag, evaluate.evaluate, axioms.axioms):
    app.command()(function)
for function in (server.serve, server.install_plugin):
    neo4j.app.command()(function)
app.add_typer(neo4j.app, name="neo4j")
