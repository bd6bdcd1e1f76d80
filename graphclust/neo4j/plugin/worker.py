"""The process that the plugin starts. It serves one call after another, until the server exits."""

import os
import sys
import threading
import traceback
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from typing import Any

import psutil

from graphclust.core.errors import GraphclustError, SetupError
from graphclust.neo4j.plugin import case_conversion, handlers
from graphclust.neo4j.plugin.codec import Channel
from graphclust.neo4j.plugin.codegen import compute_fingerprint
from graphclust.neo4j.plugin.limits import PluginLimits
from graphclust.neo4j.plugin.pipe_store import PipeStore
from graphclust.neo4j.plugin.procedures import PROCEDURES
from graphclust.neo4j.reading.selection import JobLimits
from graphclust.runtime import parallel
from graphclust.runtime.garbage_collection import raise_collection_threshold

_PIPE_BYTES = 1 << 20  # the default limit for an unprivileged process


def main() -> None:
    """Serve on standard input and output. The one argument is the server's process id."""
    writer = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints goes to Neo4j's log, and not into the pipe
    _enlarge_pipes(sys.stdin.fileno(), writer.fileno())
    writer.write(b"\0")
    writer.flush()
    threading.Thread(target=_exit_with_server, args=(int(sys.argv[1]),), daemon=True).start()
    raise_collection_threshold()
    channel = Channel(sys.stdin.buffer, writer)
    fingerprint = compute_fingerprint()
    with suppress(EOFError):
        while True:
            _serve_call(channel, fingerprint)


def _enlarge_pipes(*descriptors: int) -> None:
    """Let each side write a whole block without waiting for the other. Only Linux can, within its limits."""
    with suppress(ImportError, AttributeError, OSError):
        import fcntl

        for descriptor in descriptors:
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _serve_call(channel: Channel, fingerprint: str) -> None:
    jar_fingerprint, settings = channel.receive()
    name, *arguments = channel.receive()
    try:
        if jar_fingerprint != fingerprint:
            raise SetupError(
                "The plugin's jar is from another version of graphclust than the Python package. "
                "Run `graphclust neo4j install-plugin` again, and restart Neo4j."
            )
        channel.send(["done", _run_procedure(channel, name, arguments, settings)])
    except GraphclustError as error:
        channel.send(["failed", case_conversion.convert_message(str(error))])
    except MemoryError:
        channel.send(["failed", "The graphclust worker ran out of memory. Cluster a part of the data."])
    except EOFError:
        raise
    except Exception as error:
        traceback.print_exc()
        channel.send(["failed", f"graphclust failed unexpectedly ({error!r}). Neo4j's log shows where."])


def _run_procedure(channel: Channel, name: str, arguments: list[Any], settings: Mapping[str, str]) -> list[Any]:
    procedure = PROCEDURES[name]
    plugin_limits = PluginLimits.from_settings({key: value for key, value in settings.items() if key != "python"})
    limits = JobLimits(plugin_limits.max_nodes, plugin_limits.max_values)
    with parallel.threads(plugin_limits.threads) if plugin_limits.threads else nullcontext():
        table = handlers.handle_call(procedure, PipeStore(channel, limits), limits, *arguments)
    return [table[column] for column in procedure.columns]


def _exit_with_server(server_pid: int) -> None:
    """A worker that is computing does not read its pipe, so it would not notice that the server was killed."""
    with suppress(psutil.NoSuchProcess):
        psutil.Process(server_pid).wait()
    os._exit(1)


if __name__ == "__main__":
    main()
