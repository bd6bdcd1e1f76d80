"""The commands that run a local Neo4j, and that add the procedures to an existing one."""

import shlex
import signal
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from graphclust.cli import terminal
from graphclust.cli.command import command
from graphclust.core.errors import InputError, SetupError
lazy from graphclust.neo4j.jvm.server_directory import write_private_file
lazy from graphclust.neo4j.plugin import install
lazy from graphclust.neo4j.server.local import local_server

_Limit = int | None


@command
def serve(
    directory: Annotated[
        Path | None, typer.Argument(help="Where the data stays between runs. By default it is deleted at the end.")
    ] = None,
    port: Annotated[int | None, typer.Option(help="The Bolt port. Default: a free one.")] = None,
    version: Annotated[str | None, typer.Option(help="The Neo4j release, such as 2026.08.1.")] = None,
    heap: Annotated[str | None, typer.Option(help="The maximum Java heap, such as 8g.")] = None,
) -> None:
    """Run a private Neo4j with the graphclust procedures, until Ctrl-C. It needs a JDK and Maven."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    with local_server(directory, version=version, port=port, java_options=[f"-Xmx{heap}"] if heap else []) as server:
        environment_file = server.folder / "connection.env"
        write_private_file(
            environment_file, "".join(f"export {name}={value}\n" for name, value in server.environment.items())
        )
        terminal.print_output(f"Neo4j {server.version} is running at {server.uri}")
        terminal.print_output(
            f"The credentials are in a file. To connect from another shell: . {shlex.quote(str(environment_file))}"
        )
        terminal.print_note(
            "Ctrl-C stops the server" + ("." if directory else " and deletes its data. Name a directory to keep it.")
        )
        while server.pid is not None:
            time.sleep(0.2)
        raise SetupError(
            f"Neo4j stopped by itself. Its logs are in {server.folder / 'logs'}."
            if directory
            else "Neo4j stopped by itself."
        )


@command
def install_plugin(
    home: Annotated[
        Path | None, typer.Argument(envvar="NEO4J_HOME", help="Neo4j's home, which holds lib and plugins.")
    ] = None,
    plugins: Annotated[Path | None, typer.Option(help="The plugins directory, if it is not in the home.")] = None,
    workers: Annotated[_Limit, typer.Option(help="The number of calls that may run at once.")] = None,
    wait_seconds: Annotated[_Limit, typer.Option(help="How long a further call waits for a free worker.")] = None,
    threads: Annotated[_Limit, typer.Option(help="The threads of one call. 0 is every core.")] = None,
    max_nodes: Annotated[_Limit, typer.Option(help="The maximum number of nodes in one call.")] = None,
    max_values: Annotated[
        _Limit, typer.Option(help="The maximum number of relationships or coordinates in one call.")
    ] = None,
) -> None:
    """Add the graphclust procedures to an existing Neo4j. They will run in this Python. It needs a JDK."""
    plugins = plugins or (home and home / "plugins")
    if plugins is None:
        raise InputError("Name Neo4j's home directory, or its plugins directory with --plugins.")
    limits = {
        "workers": workers,
        "wait_seconds": wait_seconds,
        "threads": threads,
        "max_nodes": max_nodes,
        "max_values": max_values,
    }
    library_directory = home / "lib" if home and (home / "lib").is_dir() else None
    install.install_plugin(plugins, library_directory, {name: n for name, n in limits.items() if n is not None})
    terminal.print_output(
        f"Installed {install.JAR_NAME} and {install.SETTINGS_NAME} in {plugins}. Restart Neo4j to load them."
    )
    terminal.print_note(f"Neo4j's user must be able to run {sys.executable}. Check with: CALL graphclust.runs()")
