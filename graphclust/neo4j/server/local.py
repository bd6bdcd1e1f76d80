"""A private Neo4j Community server, started from Maven's jars."""

import os
import re
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from graphclust.core import validation
from graphclust.core.errors import InputError, SetupError
from graphclust.neo4j.jvm import server_directory, toolchain
from graphclust.neo4j.plugin.install import install_plugin
from graphclust.runtime import progress

_START_TIMEOUT_SECONDS = 600  # allows for the recovery of a large store on a busy machine
_STOP_TIMEOUT_SECONDS = 30  # the launcher halts itself after 20

_JAVA_OPTIONS = (
    *(f"--add-opens=java.base/{name}=ALL-UNNAMED" for name in ("java.nio", "java.io", "sun.nio.ch")),
    "--add-opens=java.base/java.util.concurrent=ALL-UNNAMED",
    "--enable-native-access=ALL-UNNAMED",
    "-XX:+UseParallelGC",  # on few cores it starts sooner than G1, and runs bulk work faster
    "-XX:+DisplayVMOutputToStderr",
    "-Dfile.encoding=UTF-8",
)


class LocalServer:
    """A server on loopback. Pass ``uri`` and ``auth`` to ``graphclust.neo4j.connect`` or to the driver."""

    def __init__(
        self, directory: Path, record: server_directory.ServerRecord, port: int, command: Sequence[str]
    ) -> None:
        self.folder = directory
        self.version = record.version
        self.uri = f"bolt://127.0.0.1:{port}"
        self.auth = ("neo4j", record.password)
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None

    def __repr__(self) -> str:
        return f"<Neo4j {self.version} at {self.uri}>"

    @property
    def pid(self) -> int | None:
        """The server's process id, or None if it is not running."""
        return self._process.pid if self._process and self._process.poll() is None else None

    @property
    def environment(self) -> dict[str, str]:
        """The variables by which the command line finds this server."""
        user, password = self.auth
        return {"NEO4J_URI": self.uri, "NEO4J_USERNAME": user, "NEO4J_PASSWORD": password, "NEO4J_DATABASE": "neo4j"}

    def start(self) -> None:
        """Start again after ``stop`` or ``kill``, with the same data, address and password."""
        if self.pid is not None:
            return
        self.kill()
        progress.report_progress(f"Starting Neo4j {self.version}")
        log = self.folder / "logs" / "console.log"
        with log.open("wb") as output:
            # In a session of its own, so that a Ctrl-C that the program handles leaves the server running.
            self._process = process = subprocess.Popen(
                self._command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                cwd=self.folder,
                start_new_session=True,
            )
        with ThreadPoolExecutor(1) as reader:
            try:
                _send_line(process, self.auth[1])
                if not reader.submit(_wait_until_ready, process).result(_START_TIMEOUT_SECONDS):
                    raise SetupError(f"Neo4j {self.version} did not start: {_find_root_cause(log)}")
            except TimeoutError:
                self.kill()
                raise SetupError(
                    f"Neo4j {self.version} did not start in {_START_TIMEOUT_SECONDS} s. See {log}."
                ) from None
            except BaseException:
                self.kill()
                raise

    def stop(self) -> None:
        """Shut down cleanly."""
        try:
            if self._process:
                _send_line(self._process, "stop")
                with suppress(subprocess.TimeoutExpired):
                    self._process.wait(_STOP_TIMEOUT_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        """Kill the server's process. Committed data is recovered at the next start."""
        if process := self._process:
            self._process = None
            with process:
                process.kill()


@contextmanager
def local_server(
    folder: str | os.PathLike[str] | None = None,
    *,
    version: str | None = None,
    port: int | None = None,
    settings: Mapping[str, object] | None = None,
    java_options: Sequence[str] = (),
    plugin: bool | Mapping[str, int] = True,
) -> Iterator[LocalServer]:
    """Run a private Neo4j Community server for the duration of a ``with`` block.

    The server listens on loopback only, has a generated password and sends no telemetry. It stops when the block
    exits, and also when this process is killed. It needs a JDK, and Maven for the first download.

    Parameters
    ----------
    folder : path, optional
        Keeps the data, the password and the release for the next start. By default all is deleted.
    version : str, optional
        The Neo4j release. The default is that of ``folder``, then GRAPHCLUST_NEO4J_VERSION, then the newest tested
        release. A newer release than that of ``folder`` upgrades its store, which cannot be undone.
    port : int, optional
        The Bolt port. The default is a free one.
    settings : mapping, optional
        Entries for neo4j.conf.
    java_options : sequence of str
        Options of the JVM, such as ``"-Xmx8g"``.
    plugin : bool or mapping
        Whether to install the ``graphclust.*`` procedures, or a mapping of their limits.

    Yields
    ------
    server : LocalServer

    Raises
    ------
    InputError
        If ``folder`` or ``version`` cannot be used.
    SetupError
        If a tool is missing, ``folder`` or ``port`` is in use, or the server does not start.

    Examples
    --------
    >>> with local_server() as server:
    ...     server.uri.startswith("bolt://127.0.0.1:"), server.auth[0]
    (True, 'neo4j')
    """
    with ExitStack() as stack:
        is_temporary = folder is None
        if folder is None:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="graphclust-"))
        path = Path(folder).expanduser().resolve()
        record = server_directory.read_record(path, version)
        command = _build_java_command(record.version, java_options)
        stack.enter_context(_lock_directory(path))
        record = server_directory.read_record(path, record.version)  # another process may have written it meanwhile
        server_directory.initialize_directory(path, record)
        if plugin is not False:
            limits = None if plugin is True else plugin
            install_plugin(path / "plugins", toolchain.fetch_server_jars(record.version), limits)
        port = _find_free_port(port)
        server_directory.write_configuration(path, record.version, port, settings or {})
        command += ["Launcher", str(path), str(os.getpid()), "temporary" if is_temporary else "persistent"]
        server = LocalServer(path, record, port, command)
        stack.callback(server.kill if is_temporary else server.stop)
        server.start()
        yield server


def _build_java_command(version: str, options: Sequence[str]) -> list[str]:
    java = toolchain.find_java(version)
    jars = toolchain.fetch_server_jars(version)
    launcher = toolchain.build_jar("launcher", toolchain.read_java_sources(toolchain.LAUNCHER_DIRECTORY), jars, version)
    # Plugins with kernel extensions, such as APOC and GDS, must be on the class path. The server runs in its directory.
    class_path = os.pathsep.join(map(str, (launcher, jars / "*", Path("plugins", "*"))))
    return [java, *_JAVA_OPTIONS, *options, "-cp", class_path]


@contextmanager
def _lock_directory(directory: Path) -> Iterator[None]:
    lock = FileLock(directory / "graphclust-server.lock")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except Timeout:
        raise SetupError(f"A server is already running in {directory}. Stop it, or choose another directory.") from None
    except OSError as error:
        raise InputError(f"{directory} cannot be the server's directory: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()


def _find_free_port(port: int | None) -> int:
    requested_port = 0 if port is None else validation.validate_integer("port", port, 1, 65535)
    try:
        with socket.create_server(("127.0.0.1", requested_port)) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise SetupError(f"port={port} is not free. Choose another, or omit it.") from error


def _send_line(process: subprocess.Popen[bytes], line: str) -> None:
    assert process.stdin
    with suppress(OSError):  # the process has exited, which the caller detects next
        process.stdin.write(f"{line}\n".encode())


def _wait_until_ready(process: subprocess.Popen[bytes]) -> bool:
    assert process.stdout
    return any(line.strip() == b"ready" for line in process.stdout)


def _find_root_cause(log: Path) -> str:
    """Return the root cause in the server's output, or else its last lines."""
    text = log.read_text(encoding="utf-8", errors="replace")
    causes = re.findall(r"^(?:Caused by: )?[\w.$]+(?:Exception|Error): (.+)", text, re.MULTILINE)
    return causes[-1] if causes else " ".join(text.strip().splitlines()[-3:])
