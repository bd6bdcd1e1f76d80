"""The accuracy and calibration of ``forest_clusters`` on a dask edge table, beside those on one machine.

Run ``python -m benchmarks.quality.partitioned DATA_DIRECTORY [--reduction N] [--seeds N] [--only PATTERN]``.
"""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np

import graphclust
from benchmarks.quality.calibration import measure_calibration
from benchmarks.support.datasets import make_planted_graph
from benchmarks.support.real_data import RealDataset, iter_real_datasets
from graphclust.core.typing import FloatArray
from graphclust.metrics import compare

# Nodes, blocks, mean degree, and the share of the edges that ignore the blocks.
PLANTED = [
    (20_000, 20, 16, 0.4),
    (20_000, 200, 16, 0.4),
    (20_000, 100, 100, 0.3),
    (10_000, 5, 60, 0.6),
    (10_000, 10, 12, 0.5),
]
TOLERANCE = 0.02
COLUMNS = ("mean AMI", "its deviation", "node ECE", "edge ECE", "AUROC")


def iter_datasets(directory: Path) -> Iterator[RealDataset]:
    for shape in PLANTED:
        graph, labels = make_planted_graph(*shape)
        yield RealDataset(f"planted {shape}", graph, {}, labels)
    yield from iter_real_datasets(directory, "real-graphs")


def measure_dataset(dataset: RealDataset, reduction: int, n_seeds: int) -> FloatArray:
    """Return the ``COLUMNS`` (2, 5) on one machine, and with ``1 / reduction`` of the edges.

    The calibration is that of the first seed, with the number of classes given.
    """
    edges, is_scored, rows = dataset.data.get_edge_dataframe(), dataset.labels >= 0, []
    table = graphclust.build_graph(dd.from_pandas(edges, npartitions=2), nodes=range(len(is_scored)))
    for max_edges in (len(edges), len(edges) // reduction):
        options = dataset.options | {"max_edges": max_edges}
        results = (graphclust.forest_clusters(table, seed=seed, **options) for seed in range(n_seeds))
        scores = [
            compare(dataset.labels[is_scored], each.labels[is_scored]).adjusted_mutual_information for each in results
        ]
        rows.append([np.mean(scores), np.std(scores), *measure_calibration(table, dataset.labels, **options)[1:]])
    return np.array(rows)


def print_row(name: str, values: FloatArray) -> None:
    print(f"{name:32}", *(f"{loaded:7.3f} {reduced:5.3f}" for loaded, reduced in values.T), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--reduction", type=int, default=4, help="the ratio of the rows to max_edges")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", default="", help="a regular expression for the names of the graphs")
    options, tables = parser.parse_args(), {}
    print(f"{'loaded, reduced':32}", *(f"{name:>13}" for name in COLUMNS))
    with dask.config.set(scheduler="synchronous"):
        for dataset in iter_datasets(options.directory):
            if re.search(options.only, dataset.name):
                tables[dataset.name] = measure_dataset(dataset, options.reduction, options.seeds)
                print_row(dataset.name, tables[dataset.name])
    if real_tables := [table for name, table in tables.items() if not name.startswith("planted")]:
        print_row("mean of the real graphs", np.nanmean(real_tables, axis=0))
    differences = np.array([table[1, 0] - table[0, 0] for table in tables.values()])
    print(
        f"AMI: median {np.median(differences):+.3f}, worst {differences.min():+.3f}; "
        f"{np.count_nonzero(differences < -TOLERANCE)} of {len(differences)} lose more than {TOLERANCE}"
    )


if __name__ == "__main__":
    main()
