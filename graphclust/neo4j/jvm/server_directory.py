"""The directory of a private server: its record of version and password, and its neo4j.conf."""

import json
import os
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from graphclust.core.errors import InputError
from graphclust.io.atomic import replace_atomically
from graphclust.neo4j.jvm.toolchain import DEFAULT_VERSION, parse_version

VERSION_VARIABLE = "GRAPHCLUST_NEO4J_VERSION"

_RECORD_NAME = "graphclust-server.json"
_SUBDIRECTORIES = ("conf", "data", "import", "logs", "plugins", "run")

# Each setting with the release that introduced it, because an unknown setting stops the server.
_SETTINGS = (
    ((5, 26), "server.default_listen_address", "127.0.0.1"),
    ((5, 26), "server.default_advertised_address", "127.0.0.1"),
    ((5, 26), "server.http.enabled", "false"),
    ((5, 26), "dbms.security.auth_enabled", "true"),
    ((5, 26), "dbms.usage_report.enabled", "false"),
    ((5, 26), "server.bolt.telemetry.enabled", "false"),
    ((5, 26), "server.directories.import", "import"),  # if unset, LOAD CSV reads any file
    ((5, 26), "server.memory.pagecache.size", "2g"),  # the default is half of the machine's memory
    ((5, 26), "db.tx_log.preallocate", "false"),  # the default takes 256 MB of disk per database
    ((5, 26), "db.tx_log.rotation.retention_policy", "keep_none"),  # Community has no backup that would use the logs
    ((5, 26), "internal.dbms.bolt.netty_server_shutdown_quiet_period", "0"),  # the default delays a stop by 10 s
    ((2025, 6), "db.query.default_language", "CYPHER_25"),
    ((2025, 11), "dbms.fleet_manager.enabled", "false"),
    ((2026, 5), "server.fleet_discovery.enabled", "false"),
)


@dataclass(frozen=True)
class ServerRecord:
    """The values that persist between starts."""

    version: str
    password: str = field(repr=False)


def read_record(directory: Path, version: str | None) -> ServerRecord:
    """Return the record of ``directory``, or a new one if it has none.

    An existing directory keeps its release unless ``version`` is given, because an upgrade cannot be undone.

    Raises
    ------
    InputError
        If ``version`` is older than the store, or the directory holds a server that graphclust did not create.
    """
    if (directory / _RECORD_NAME).exists():
        stored = json.loads((directory / _RECORD_NAME).read_text(encoding="utf-8"))
        version = version or stored["version"]
        if parse_version(version)[:2] < parse_version(stored["version"])[:2]:
            raise InputError(
                f"version={version!r} is older than the store in {directory} ({stored['version']}), and Neo4j cannot "
                "downgrade a store. Omit version, or use a new directory."
            )
        return ServerRecord(version, stored["password"])
    for name in _SUBDIRECTORIES:
        if (directory / name).exists():
            raise InputError(f"{directory / name} was not created by graphclust. Use a new or empty directory.")
    return ServerRecord(version or os.environ.get(VERSION_VARIABLE) or DEFAULT_VERSION, secrets.token_hex(16))


def initialize_directory(directory: Path, record: ServerRecord) -> None:
    """Write ``record`` and create the subdirectories, all accessible only to their owner."""
    write_private_file(directory / _RECORD_NAME, json.dumps({"version": record.version, "password": record.password}))
    for name in _SUBDIRECTORIES:
        (directory / name).mkdir(mode=0o700, exist_ok=True)


def write_configuration(directory: Path, version: str, port: int, overrides: Mapping[str, object]) -> None:
    """Write neo4j.conf, with ``overrides`` on top of the settings of a private server."""
    settings: dict[str, object] = {name: value for since, name, value in _SETTINGS if parse_version(version) >= since}
    settings["server.bolt.listen_address"] = settings["server.bolt.advertised_address"] = f"127.0.0.1:{port}"
    (directory / "conf" / "neo4j.conf").write_text(format_properties({**settings, **overrides}), encoding="ascii")


def format_properties(settings: Mapping[str, object]) -> str:
    r"""Return the text of a Java properties file, whose escapes are those of a JSON string.

    >>> print(format_properties({"python": "C:\\Zoë", "on": True}), end="")
    python=C:\\Zo\u00eb
    on=true
    """
    texts = {name: json.dumps(value if isinstance(value, bool) else str(value)) for name, value in settings.items()}
    return "".join(name + "=" + text.removeprefix('"').removesuffix('"') + "\n" for name, text in texts.items())


def write_private_file(path: Path, text: str) -> None:
    """Replace ``path`` atomically by a file that only its owner can read."""
    with replace_atomically(path) as temporary_path:
        temporary_path.touch(mode=0o600)
        temporary_path.write_text(text, encoding="utf-8")
