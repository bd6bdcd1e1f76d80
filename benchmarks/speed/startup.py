"""How long the command line takes to start: help, a first run that compiles, and a later one.

    python -m benchmarks.speed.startup

The runs use a copy of the package in which numba cannot keep its cache, as in a read-only install.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import networkx

import graphclust
from benchmarks.support.timing import measure_best_time


def create_read_only_install(directory: Path) -> dict[str, str]:
    """Copy the package, and return the environment of a new user of that copy."""
    package = directory / "site" / "graphclust"
    shutil.copytree(Path(graphclust.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for source in package.rglob("__init__.py"):
        source.with_name("__pycache__").touch()  # a file in the cache's place stops root too, unlike permissions
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    overrides = {"PYTHONPATH": package.parent, "XDG_CACHE_HOME": directory / "cache", "HOME": directory}
    return inherited | {name: str(path) for name, path in overrides.items()}


def time_command(
    title: str, arguments: list[str], directory: Path, environment: dict[str, str] | None, n_repeats: int, floor: float
) -> str:
    """Print one command's time beside its floor, and return what it wrote to stderr."""
    command = [sys.executable, "-m", "graphclust", *arguments]
    seconds, process = measure_best_time(
        lambda: subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True, check=True),
        n_repeats,
    )
    print(f"{title}: {seconds:.2f} s (floor {floor:g} s: {'met' if seconds <= floor else 'MISSED'})", flush=True)
    return process.stderr


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        networkx.to_pandas_edgelist(networkx.karate_club_graph()).to_csv(directory / "karate.csv", index=False)
        karate = ["cluster", "karate.csv", "--similarity", "weight"]
        time_command("graphclust --help", ["--help"], directory, None, 5, 0.3)
        environment = create_read_only_install(directory)
        first = time_command("karate club, first run, read-only install", karate, directory, environment, 1, 20)
        later = time_command("karate club, compiled", karate, directory, environment, 3, 2)
        print(f"Said that it compiles: first run {'Compiling' in first}, later run {'Compiling' in later}")
        print(f"Kernels compiled: {len(list((directory / 'cache').rglob('*.nbc')))}")


if __name__ == "__main__":
    main()
