"""Time each feature on a small and a large real input: as a function, as an estimator and as a command on files.

python -m benchmarks.speed.interfaces DATA_DIRECTORY [FEATURE ...]

A command's time includes the start of Python, and reading and writing Parquet files. Estimators take only points.
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import graphclust
from benchmarks.support.timing import measure_best_time
from graphclust.estimators import ForestClustering

HIERARCHY: dict[str, Any] = {"hierarchy": True, "max_cluster_size": 10}
HIERARCHY_FLAGS = ("--hierarchy", "--max-cluster-size", "10")
OLD_FRACTION = 0.99  # of the nodes, which the previous result of an update has
N_NUMERIC_ATTRIBUTES = 8


class Jobs(NamedTuple):
    function: Callable[[], Any]
    arguments: tuple[str, ...]  # of ``graphclust cluster``
    estimator: Callable[[], Any] | None = None


def write_table(table: pd.DataFrame, path: Path) -> str:
    table.to_parquet(path, index=False)
    return str(path)


def run_command(arguments: tuple[str, ...], directory: Path) -> None:
    command = [sys.executable, "-m", "graphclust", "cluster", *arguments, "--quiet", "--out", directory / "out.parquet"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def read_edges(arrays: Any) -> pd.DataFrame:
    return pd.DataFrame(arrays["edges"], columns=["source", "target"])


def prepare_features(arrays: Any, directory: Path) -> Jobs:
    edges, features = read_edges(arrays), arrays["features"].astype(np.float32)
    nodes = pd.DataFrame({"id": range(len(features)), "embedding": list(features)})
    paths = write_table(edges, directory / "edges.parquet"), write_table(nodes, directory / "nodes.parquet")
    return Jobs(
        lambda: graphclust.forest_clusters(
            graphclust.build_graph(edges, nodes=nodes), features="embedding", metric="cosine"
        ),
        (paths[0], "--nodes", paths[1], "--features", "embedding", "--metric", "cosine"),
    )


def prepare_hierarchy(arrays: Any, directory: Path, *, is_update: bool = False) -> Jobs:
    """Cluster edges or vectors. An update adds a random 1% of the nodes."""
    is_old = np.random.default_rng(0).random(len(arrays["labels"])) < OLD_FRACTION
    if has_vectors := "vectors" in arrays:
        data = pd.DataFrame(arrays["vectors"].astype(np.float32)).add_prefix("x")
        old_data, options, flags = data[is_old], {"metric": "cosine"}, ("--metric", "cosine", "--id", "id")
        table, old_table = (frame.assign(id=frame.index) for frame in (data, old_data))
    else:
        table = data = read_edges(arrays)
        old_table = old_data = data[is_old[arrays["edges"]].all(axis=1)]
        options, flags = {}, ()
    previous = graphclust.forest_clusters(old_data, **HIERARCHY, **options) if is_update else None
    if is_update:
        old_path, saved_path = write_table(old_table, directory / "old.parquet"), str(directory / "old.graphclust")
        run_command((old_path, *HIERARCHY_FLAGS, *flags, "--save", saved_path), directory)
        flags += ("--previous", saved_path)
    return Jobs(
        partial(graphclust.forest_clusters, data, previous=previous, **HIERARCHY, **options),
        (write_table(table, directory / "data.parquet"), *HIERARCHY_FLAGS, *flags),
        partial(ForestClustering(**HIERARCHY, **options).fit, data, previous=previous) if has_vectors else None,
    )


def prepare_entities(arrays: Any, directory: Path) -> Jobs:
    pairs = read_edges(arrays).assign(score=arrays["weights"])
    return Jobs(
        partial(graphclust.resolve_entities, pairs, similarity="score"),
        (write_table(pairs, directory / "pairs.parquet"), "--method", "entities", "--similarity", "score"),
    )


def prepare_descriptions(arrays: Any, directory: Path) -> Jobs:
    """Cluster a graph, and describe the clusters by the reference class and some numeric attributes."""
    edges = read_edges(arrays)
    nodes = pd.DataFrame(arrays["features"][:, :N_NUMERIC_ATTRIBUTES].astype(float)).add_prefix("x")
    nodes = nodes.assign(id=nodes.index, subject=[f"class {label}" for label in arrays["labels"]])
    paths = write_table(edges, directory / "edges.parquet"), write_table(nodes, directory / "nodes.parquet")
    return Jobs(
        lambda: graphclust.forest_clusters(graphclust.build_graph(edges, nodes=nodes)).describe_clusters(),
        (paths[0], "--nodes", paths[1], "--describe"),
    )


NESTED_INPUTS = ("graphs/cora", "graphs/com_dblp", "vectors/bbc_news", "vectors/stackoverflow")
FEATURES: dict[str, tuple[Callable[[Any, Path], Jobs], tuple[str, ...]]] = {
    "features": (prepare_features, ("graphs/cora", "graphs/facebook_pages")),
    "hierarchy": (prepare_hierarchy, NESTED_INPUTS),
    "update": (partial(prepare_hierarchy, is_update=True), NESTED_INPUTS),
    "entities": (prepare_entities, ("entities/abt_buy", "entities/splink_historical_50k")),
    "descriptions": (prepare_descriptions, ("graphs/cora", "graphs/facebook_pages")),
}


def time_interfaces(jobs: Jobs, directory: Path) -> str:
    interfaces = {
        "function": jobs.function,
        "estimator": jobs.estimator,
        "command": partial(run_command, jobs.arguments, directory),
    }
    return "; ".join(f"{name} {measure_best_time(job, 2)[0]:.3g} s" for name, job in interfaces.items() if job)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains real/")
    parser.add_argument("features", nargs="*", choices=FEATURES, metavar="FEATURE")
    arguments = parser.parse_args()
    for feature in arguments.features or FEATURES:
        prepare_jobs, names = FEATURES[feature]
        for name in names:
            with np.load(arguments.data / "real" / f"{name}.npz") as arrays, tempfile.TemporaryDirectory() as directory:
                times = time_interfaces(prepare_jobs(arrays, Path(directory)), Path(directory))
                print(f"{feature}, {name}, {len(arrays['labels']):,} nodes: {times}", flush=True)


if __name__ == "__main__":
    main()
