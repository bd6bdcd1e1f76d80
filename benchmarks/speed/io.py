"""Reading large files beside pandas, and the report at a million nodes.

python -m benchmarks.speed.io [NODES]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from benchmarks.support.timing import measure_best_time, print_ratio
from graphclust.io.dataset import read_dataset
from graphclust.io.export import write_table
from graphclust.io.read_options import ColumnRoles, ReadOptions
from graphclust.partition.coclustering import Memberships
from graphclust.partition.result import Result

N_CLUSTERS = 100


def time_read_and_report(
    directory: Path, name: str, columns: dict[str, np.ndarray], roles: ColumnRoles, rng: np.random.Generator
) -> None:
    """Time reading a table, and the report of a synthetic result on it."""
    write_table(pa.table(columns), path := directory / f"{name}.csv")
    read_seconds, dataset = measure_best_time(lambda: read_dataset(path, ReadOptions(), roles), 1)
    print_ratio(
        f"read {dataset.data!r}",
        read_seconds,
        "pandas.read_csv, parsing only",
        measure_best_time(lambda: pd.read_csv(path), 1)[0],
    )
    n_nodes = dataset.data.n_nodes
    labels, confidence = np.arange(n_nodes) * N_CLUSTERS // n_nodes, rng.beta(8, 1, n_nodes)
    coclustering = Memberships(labels[:, None].astype(np.int32), confidence[:, None])
    result = Result(
        labels=labels,
        keys=dataset.data.keys,
        method="forest",
        parameters={},
        confidence=confidence,
        coclustering=coclustering,
        data=dataset.data,
    )
    seconds, _ = measure_best_time(lambda: result.report(directory / "report.html"), 1)
    print(f"its report: {seconds:.1f} s, {(directory / 'report.html').stat().st_size / 1e6:.1f} MB", flush=True)


def main() -> None:
    n_nodes, rng = int(sys.argv[1]) if sys.argv[1:] else 1_000_000, np.random.default_rng(0)
    centers = rng.normal(scale=10, size=(N_CLUSTERS, 8))[np.arange(n_nodes) * N_CLUSTERS // n_nodes]
    points = {f"x{i}": column.round(5) for i, column in enumerate((centers + rng.normal(size=(n_nodes, 8))).T)}
    source = np.arange(n_nodes).repeat(3)
    edges = {"source": source, "target": (source + rng.integers(1, 500, len(source))) % n_nodes}
    with tempfile.TemporaryDirectory() as directory:
        time_read_and_report(Path(directory), "points", {"id": np.arange(n_nodes), **points}, ColumnRoles(), rng)
        time_read_and_report(Path(directory), "edges", edges, ColumnRoles(), rng)


if __name__ == "__main__":
    main()
