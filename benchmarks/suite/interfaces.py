"""One job through each interface: data in memory to labels, a CSV file to another, or stored nodes to a stored run."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache, cached_property, partial
from pathlib import Path
from secrets import token_hex
from typing import Any

import neo4j
import numpy as np
import pandas as pd

import graphclust
from benchmarks.suite.baselines import Job
from benchmarks.suite.datasets import Sample
from benchmarks.suite.measurement import JobFactory
from graphclust.registry import METHODS

Options = dict[str, Any]
Address = tuple[str, tuple[str, str]]

# The heap is touched at the start, so that the memory figures show only what is outside it.
_JAVA_OPTIONS = ["-Xms3g", "-Xmx3g", "-XX:+AlwaysPreTouch"]
_WEIGHT_OPTIONS: dict[str, Options] = {"distances": {"distance": True}, "links": {"weighted": False}}


def prepare_python_job(method: str, sample: Sample, options: Options) -> Job:
    function = METHODS[method].function
    return lambda: function(sample.data, **options, **_WEIGHT_OPTIONS.get(sample.kind, {})).labels


def _prepare_command_job(arguments: list[str], output_path: Path) -> Job:
    def job() -> Job:
        process = subprocess.run([sys.executable, "-m", "graphclust", *arguments], capture_output=True, text=True)
        if process.returncode:
            raise RuntimeError(process.stderr)
        return lambda: pd.read_csv(output_path)["cluster"]

    return job


@cache
def _get_driver(address: Address) -> neo4j.Driver:
    return neo4j.GraphDatabase.driver(address[0], auth=address[1], notifications_min_severity="OFF")


def _write_with_adapter(driver: neo4j.Driver, method: str, options: Options) -> None:
    graphclust.neo4j.connect(driver).cluster(method, **options)


def _write_with_procedure(driver: neo4j.Driver, method: str, options: Options) -> None:
    driver.execute_query(f"CALL graphclust.{method}.write($options)", options=options)


def _prepare_database_job(write: Callable[..., None], address: Address, method: str, options: Options) -> Job:
    driver = _get_driver(address)
    label_query = f"MATCH (n:{options['label']}) WITH n ORDER BY n.id RETURN collect(n[$name])"

    def job() -> Job:
        name = f"r{token_hex(4)}"  # a new one, so that no earlier work is found
        write(driver, method, {**options, "name": name})
        return lambda: driver.execute_query(label_query, name=name).records[0][0]

    return job


def _write_files(sample: Sample, path: Path) -> list[str]:
    """Write the sample as CSV, and return the command-line arguments that read it."""
    if not sample.is_graph:
        pd.DataFrame(sample.data).add_prefix("x").to_csv(path, index_label="id")
        return [str(path), "--id", "id", "--columns", "x*", "--kind", "points"]
    entries, nodes = sample.data.tocoo(), path.with_suffix(".nodes.csv")
    edges = pd.DataFrame({"source": entries.row, "target": entries.col, "distance": entries.data})
    edges.iloc[:, : 2 if sample.kind == "links" else 3].to_csv(path, index=False)
    pd.DataFrame({"id": np.arange(len(sample.true_labels))}).to_csv(nodes, index=False)
    return [str(path), "--nodes", str(nodes), *([] if sample.kind == "links" else ["--distance", "distance"])]


def _load_sample(address: Address, sample: Sample, label: str) -> Options:
    """Load the sample into Neo4j, and return the selection that reads it."""
    db, selection = graphclust.neo4j.connect(_get_driver(address)), {"label": label, "key": "id"}
    if sample.is_graph:
        db.load(sample.data, label, "LINK", **_WEIGHT_OPTIONS[sample.kind])
        weight_options = {"weighted": False} if sample.kind == "links" else {"distance": "distance"}
        return {**selection, "relationship": "LINK", **weight_options}
    if sample.kind == "points":
        db.load(sample.data, label, None)
        return {**selection, "vector": "vector"}
    db.load(np.zeros(len(sample.true_labels)), label, None, properties=sample.data)
    return {**selection, "properties": list(sample.data)}


class JobInputs(ExitStack):
    """A directory and a private Neo4j, in which each sample is stored once."""

    def __init__(self) -> None:
        super().__init__()
        self._directory = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self._files: dict[str, list[str]] = {}
        self._selections: dict[str, Options] = {}

    @cached_property
    def _address(self) -> Address:
        settings = {"server.memory.pagecache.size": "1g"}
        server = self.enter_context(graphclust.neo4j.local_server(settings=settings, java_options=_JAVA_OPTIONS))
        return server.uri, server.auth

    def prepare(self, interface: str, method: str, shape: str, sample: Sample, options: Options) -> JobFactory:
        """Return the factory of the job, for ``JobTimer.measure``."""
        label = f"Shape_{shape.replace('-', '_')}_{len(sample.true_labels)}"
        if interface == "python":
            return partial(prepare_python_job, method, sample, options)
        if interface == "cli":
            if label not in self._files:
                self._files[label] = _write_files(sample, self._directory / f"{label}.csv")
            output_path = self._directory / "out.csv"
            flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
            return partial(
                _prepare_command_job,
                ["cluster", *self._files[label], "--method", method, *flags, f"-o{output_path}"],
                output_path,
            )
        if label not in self._selections:
            self._selections[label] = _load_sample(self._address, sample, label)
        write = _write_with_adapter if interface == "adapter" else _write_with_procedure
        return partial(_prepare_database_job, write, self._address, method, {**self._selections[label], **options})
