"""Install the plugin into the plugins directory of a Neo4j server."""

import sys
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from graphclust.core.errors import InputError, SetupError
from graphclust.io.atomic import replace_atomically
from graphclust.neo4j.jvm import toolchain
from graphclust.neo4j.jvm.server_directory import format_properties
from graphclust.neo4j.plugin.codegen import generate_sources
from graphclust.neo4j.plugin.limits import PluginLimits

JAR_NAME = "graphclust.jar"
SETTINGS_NAME = "graphclust.properties"

_API_JAR_PREFIX = "neo4j-procedure-api-"


def install_plugin(
    plugin_directory: Path, library_directory: Path | None = None, limits: Mapping[str, int] | None = None
) -> None:
    """Write the jar and its settings, which name this interpreter as the worker's. Neo4j loads them at its next start.

    Parameters
    ----------
    plugin_directory : Path
        The server's plugins directory.
    library_directory : Path, optional
        The server's jars, to compile against. The default is the oldest supported release, fetched by Maven.
    limits : mapping, optional
        Fields of ``PluginLimits``. The others keep the values of an earlier installation.

    Raises
    ------
    InputError
        If a directory or a limit is not valid.
    SetupError
        If the jar cannot be built or written.
    """
    if not plugin_directory.is_dir():
        raise InputError(f"{plugin_directory} is not a directory. Name the plugins directory of a Neo4j server.")
    settings = PluginLimits.from_settings({**_read_limits(plugin_directory / SETTINGS_NAME), **(limits or {})})
    library_directory = library_directory or toolchain.fetch_server_jars(toolchain.LTS_VERSION)
    jar = toolchain.build_jar(
        "plugin", generate_sources(), library_directory.resolve(), _find_version(library_directory)
    )
    text = "# Read at the first call of a graphclust procedure after Neo4j starts.\n"
    text += format_properties({"python": sys.executable, **asdict(settings)})
    try:
        _replace_file(plugin_directory / JAR_NAME, jar.read_bytes())
        _replace_file(plugin_directory / SETTINGS_NAME, text.encode())
    except OSError as error:
        raise SetupError(
            f"{plugin_directory} cannot be written ({error.strerror}). Run this as a user with write permission."
        ) from error


def _read_limits(path: Path) -> dict[str, str]:
    lines = path.read_text(encoding="latin-1").splitlines() if path.exists() else []
    pairs = ((part.strip() for part in line.split("=", 1)) for line in lines if "=" in line)
    return {name: value for name, value in pairs if name in asdict(PluginLimits())}


def _find_version(library_directory: Path) -> str:
    for jar in library_directory.glob(f"{_API_JAR_PREFIX}*.jar"):
        return jar.stem.removeprefix(_API_JAR_PREFIX)
    raise InputError(
        f"{library_directory} does not hold the jars of a Neo4j server. Name Neo4j's home, which contains lib."
    )


def _replace_file(path: Path, content: bytes) -> None:
    """Replace by renaming, so that a running server continues to read the old file."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)
        temporary_path.chmod(0o644)  # Neo4j usually runs as another user
