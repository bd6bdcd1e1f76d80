"""Node features, hierarchies, updates, entities and descriptions on real data: in memory, by adapter and by procedure.

Usage: python -m benchmarks.speed.neo4j_features DATA_DIRECTORY [FEATURE ...] [--small] [--repeats N]
                                                 [--directory DIRECTORY]

The in-memory time is that of the method alone. The other two include reading and storing. --directory keeps the
loaded data for the next run.
"""

import argparse
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import neo4j
import numpy as np
import pandas as pd

import graphclust
from benchmarks.support.timing import measure_best_time
from graphclust.neo4j import Database
from graphclust.registry import METHODS

UPDATE_PERIOD = 100  # an update adds one node in this many, with its relationships
_HIERARCHY = {"hierarchy": True, "max_cluster_size": 10}  # the size that GraphRAG uses


class Feature(NamedTuple):
    """A job, and the file under real/ for each size."""

    files: dict[str, str]
    method: str
    method_options: dict[str, Any]
    selection: dict[str, Any]


_GRAPHS = {"small": "graphs/cora", "large": "graphs/com_dblp"}
_GRAPHS_WITH_FEATURES = {"small": "graphs/cora", "large": "graphs/facebook_pages"}
_RECORDS = {"small": "entities/abt_buy", "large": "entities/splink_historical_50k"}
FEATURES = {
    "features": Feature(_GRAPHS_WITH_FEATURES, "forest", {}, {"vector": "vector", "metric": "cosine"}),
    "hierarchy": Feature(_GRAPHS, "forest", _HIERARCHY, {}),
    "update": Feature(_GRAPHS, "forest", _HIERARCHY, {}),
    "entities": Feature(_RECORDS, "entities", {}, {"similarity": "weight"}),
    "descriptions": Feature(_GRAPHS, "forest", {}, {}),
}


def load_dataset(db: Database, path: Path) -> dict[str, Any]:
    """Store a data set under its name unless it is there, with its classes as text, and return its selection."""
    label, relationship = path.stem, path.stem.upper()
    if not db.query(f"MATCH (n:{label}) RETURN 1 LIMIT 1"):
        arrays = np.load(path)
        nodes = pd.DataFrame({"id": range(len(arrays["labels"])), "category": [f"c{x}" for x in arrays["labels"]]})
        edges = pd.DataFrame(arrays["edges"], columns=["source", "target"])
        if "features" in arrays:
            nodes["vector"] = arrays["features"].astype(float).tolist()
        if "weights" in arrays:
            edges["weight"] = arrays["weights"].astype(float)
        db.load(graphclust.build_graph(edges, nodes=nodes, key="id"), label, relationship)
    return {"label": label, "relationship": relationship, "key": "id"}


@contextmanager
def hide_new_nodes(driver: neo4j.Driver, label: str) -> Iterator[None]:
    """Take the nodes that an update adds out of the selection."""
    text = f"MATCH (n:{label}) WHERE n.id % {UPDATE_PERIOD} = 0 REMOVE n:{label} SET n:Hidden"
    driver.execute_query(text)
    try:
        yield
    finally:
        driver.execute_query(f"MATCH (n:Hidden) REMOVE n:Hidden SET n:{label}")


def measure_in_memory(driver: neo4j.Driver, name: str, selection: dict[str, Any], n_repeats: int) -> float:
    """Return the best time of the feature on data that is already read. No repeat reuses a cached adjacency."""
    db, feature = graphclust.neo4j.connect(driver), FEATURES[name]
    method, options = METHODS[feature.method], dict(feature.method_options)
    read = partial(db.read, domain=method.weight_domain, **selection)
    if name == "update":
        with hide_new_nodes(driver, selection["label"]):
            options["previous"] = method.function(read(), **options)
    if name == "descriptions":
        result, attributes = method.function(read(), **options), db.read_properties("category", **selection)
        return measure_best_time(partial(result.summarize_clusters, attributes), n_repeats)[0]
    return min(measure_best_time(partial(method.function, read(), **options), 1)[0] for _ in range(n_repeats))


def measure_stored(driver: neo4j.Driver, name: str, selection: dict[str, Any], is_procedure: bool) -> float:
    """Return the time of the feature through one interface, on a run with a new name that is dropped afterwards."""
    db, feature, run_name = graphclust.neo4j.connect(driver), FEATURES[name], f"run{secrets.token_hex(3)}"
    config = {**selection, **feature.method_options, "name": run_name}
    write: Callable[[], Any] = partial(db.cluster, feature.method, **config)
    describe: Callable[[], Any] = partial(db.describe, run_name)
    if is_procedure:
        write = partial(driver.execute_query, f"CALL graphclust.{feature.method}.write($config)", config=config)
        describe = partial(driver.execute_query, "CALL graphclust.describe($name) YIELD title", name=run_name)
    if name == "update":
        with hide_new_nodes(driver, selection["label"]):
            write()
    elif name == "descriptions":
        write()
    seconds = measure_best_time(describe if name == "descriptions" else write, 1)[0]
    driver.execute_query("CALL graphclust.drop($name)", name=run_name)
    return seconds


def time_feature(driver: neo4j.Driver, name: str, path: Path, n_repeats: int) -> str:
    """Return one line with the three times."""
    selection = load_dataset(graphclust.neo4j.connect(driver), path) | FEATURES[name].selection
    in_memory = measure_in_memory(driver, name, selection, n_repeats)
    adapter, procedure = (
        min(measure_stored(driver, name, selection, is_procedure) for _ in range(n_repeats))
        for is_procedure in (False, True)
    )
    return f"{name} on {path.stem}: in memory {in_memory:.3g} s; adapter {adapter:.3g} s; procedure {procedure:.3g} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_directory", type=Path)
    parser.add_argument("features", nargs="*", choices=FEATURES)
    parser.add_argument("--small", action="store_true", help="leave out the large inputs")
    parser.add_argument("--repeats", type=int, default=1, help="on large inputs; small ones get two more")
    parser.add_argument("--directory", type=Path)
    options = parser.parse_args()
    with (
        graphclust.neo4j.local_server(options.directory, java_options=["-Xms6g", "-Xmx6g"]) as server,
        neo4j.GraphDatabase.driver(server.uri, auth=server.auth, notifications_min_severity="OFF") as driver,
    ):
        for name in options.features or FEATURES:
            paths = {
                size: options.data_directory / "real" / f"{file}.npz" for size, file in FEATURES[name].files.items()
            }
            # The small input comes first, because it loads the kernels in this process and in the worker.
            print(time_feature(driver, name, paths["small"], options.repeats + 2), flush=True)
            if not options.small:
                print(time_feature(driver, name, paths["large"], options.repeats), flush=True)


if __name__ == "__main__":
    main()
