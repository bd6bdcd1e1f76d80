"""The JDK and Maven, and the jars that they fetch and build into the user's cache directory."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from graphclust.core.errors import InputError, SetupError
from graphclust.runtime import progress

DEFAULT_VERSION = "2026.10.2"
LTS_VERSION = "5.26.30"  # the long-term support line, and the oldest that graphclust supports
LAUNCHER_DIRECTORY = Path(__file__).with_name("launcher")

_JAR_JAVA_RELEASE = 17  # the jars run in the server's JVM, which may be Java 17 for Neo4j 5.26
_MAVEN_GOALS = ("validate", "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies")


def parse_version(version: str) -> tuple[int, ...]:
    """Return the three numbers of a Neo4j version. A version that is not supported raises ``InputError``.

    >>> parse_version("2026.08.1")
    (2026, 8, 1)
    """
    match = re.fullmatch(r"([0-9]+)\.([0-9]+)\.([0-9]+)", str(version))
    if not match or (numbers := tuple(map(int, match.groups()))) < (5, 26):
        raise InputError(f"version={version!r} must be a Neo4j release from 5.26 on, such as {DEFAULT_VERSION!r}.")
    return numbers


def find_java(version: str) -> str:
    """Return the ``java`` for a private server: Java 25, unless Neo4j ``version`` predates its support."""
    return _find_jdk_tool("java", 25 if parse_version(version) >= (2025, 10) else _get_min_java(version), version)


def fetch_server_jars(version: str) -> Path:
    """Return the directory of all jars of Neo4j Community ``version``. Maven fetches them on first use."""
    parse_version(version)
    return _get_cache_entry(f"neo4j-{version}", lambda path: fetch_jars(LAUNCHER_DIRECTORY / "pom.xml", path, version))


def fetch_jars(pom: Path, output_directory: Path, version: str) -> None:
    """Copy the runtime dependencies of ``pom`` into ``output_directory``, with ``version`` as ``neo4j.version``."""
    maven = shutil.which("mvn")
    if maven is None:
        raise SetupError(f"Install Maven 3.10 or later, which fetches Neo4j {version}: there is no mvn on the PATH.")
    progress.report_progress(f"Fetching Neo4j {version} with Maven (once)")
    shutil.copy(pom, output_directory.with_name("pom.xml"))  # Maven writes beside the pom; the package may be read-only
    options = [f"-Dneo4j.version={version}", "-DincludeScope=runtime", f"-DoutputDirectory={output_directory.name}"]
    process = _run_tool([maven, "--batch-mode", "--quiet", *options, *_MAVEN_GOALS], output_directory.parent)
    if process.returncode:
        raise SetupError(
            f"Maven could not fetch Neo4j {version}. Check the version, the network, and that Maven is 3.10 or later. "
            f"{_find_error_line(process)}"
        )


def build_jar(name: str, sources: Mapping[str, str], library_directory: Path, version: str = DEFAULT_VERSION) -> Path:
    """Compile Java sources into a cached jar.

    Parameters
    ----------
    name : str
        The jar's name in messages and in the cache.
    sources : mapping of str to str
        The text of each file, by file name.
    library_directory : Path
        The jars to compile against.
    version : str
        The Neo4j release of those jars.

    Returns
    -------
    jar : Path

    Raises
    ------
    SetupError
        If there is no suitable JDK, or compilation fails.
    """

    def compile_jar(path: Path) -> None:
        javac = _find_jdk_tool("javac", _get_min_java(version), version)
        progress.report_progress(f"Compiling the {name} (once)")
        classes = path.with_name("classes")
        for file_name, text in sources.items():
            path.with_name(file_name).write_text(text, encoding="utf-8")
        options = ["--release", str(_JAR_JAVA_RELEASE), "-proc:none", "-encoding", "UTF-8", "-J-XX:TieredStopAtLevel=1"]
        command = [javac, *options, "-cp", str(library_directory / "*"), "-d", classes.name, *sources]
        if (process := _run_tool(command, path.parent)).returncode:
            raise SetupError(
                f"The {name} does not compile against the jars in {library_directory}. {_find_error_line(process)}"
            )
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as jar:
            for class_file in sorted(classes.rglob("*.class")):
                jar.write(class_file, class_file.relative_to(classes))

    digest = hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()[:16]
    return _get_cache_entry(f"{name}-{version}-{digest}.jar", compile_jar)


def read_java_sources(directory: Path) -> dict[str, str]:
    """Return the text of each Java file under ``directory``, by file name."""
    return {path.name: path.read_text(encoding="utf-8") for path in directory.rglob("*.java")}


def _get_min_java(version: str) -> int:
    """Return the oldest Java that can load the classes of Neo4j ``version``."""
    return 17 if parse_version(version)[0] == 5 else 21


def _find_jdk_tool(name: str, min_java: int, version: str) -> str:
    """Return the path of ``java`` or ``javac``, under JAVA_HOME if that is set."""
    java_home = os.environ.get("JAVA_HOME")
    tool = shutil.which(name, path=Path(java_home, "bin") if java_home else None)
    remedy = f"Install a Java JDK, {min_java} or later, and Maven"
    if tool is None:
        raise SetupError(f"{remedy}: there is no {name} {f'in JAVA_HOME={java_home}' if java_home else 'on the PATH'}.")
    match = re.search(r"^\w+ ([0-9]+)", _run_tool([tool, "--version"]).stdout, re.MULTILINE)
    if not match or int(match[1]) < min_java:
        raise SetupError(f"{remedy}, and point JAVA_HOME at the JDK: {tool} is too old for Neo4j {version}.")
    return tool


def _get_cache_entry(name: str, create: Callable[[Path], None]) -> Path:
    """Return a cached path. A missing one is created under a lock in a temporary directory, and then renamed."""
    cache_directory = user_cache_path("graphclust")
    entry = cache_directory / name
    if entry.exists():
        return entry
    try:
        cache_directory.mkdir(parents=True, exist_ok=True)
        with FileLock(cache_directory / "lock"), tempfile.TemporaryDirectory(dir=cache_directory) as temporary:
            if not entry.exists():
                create(Path(temporary, name))
                Path(temporary, name).rename(entry)
    except OSError as error:
        raise SetupError(f"The cache directory {cache_directory} cannot be written: {error}") from error
    return entry


def _run_tool(command: list[str], directory: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", check=False
    )


def _find_error_line(process: subprocess.CompletedProcess[str]) -> str:
    lines = (process.stdout + process.stderr).strip().splitlines()
    return next((line for line in lines if "error" in line.lower()), " ".join(lines[:1]))
