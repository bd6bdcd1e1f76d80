"""Time ``build_graph`` on one machine, and four methods on a dask edge table.

Run ``python -m benchmarks.speed.graph [--edges N] [--methods NAME ...] [--kill] [--compare] [CASE ...]``. With
``--edges 200000000``, the memory limit of each worker is a quarter of the table's size in memory. The table is written
to a temporary directory, which with the workers' spilled data takes about 100 bytes for each edge.
"""

import argparse
import ctypes
import os
import resource
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import igraph
import numpy as np
import pandas as pd
import psutil
from distributed import Client, WorkerPlugin
from tornado.ioloop import PeriodicCallback

import graphclust
from benchmarks.support.timing import measure_best_time, print_ratio
from graphclust.core.typing import IntArray
from graphclust.graph.conversion import convert_data
from graphclust.metrics import compare

EDGES_PER_NODE = 200
ENTITY_SIZE, COMMUNITY_SIZE = 5, 2000
MATCH_SHARE, MIXING = 0.03, 0.3  # of the rows that lie within an entity, and that ignore the communities
ROWS_PER_PARTITION = 1_000_000
BYTES_PER_ROW = 24  # two int64 keys and a float64 weight
MIN_WORKER_BYTES = 1_200_000_000
TRIM_FRACTION = 0.65  # of the memory limit
# dask's defaults suit workers of several GB: it counts neither the interpreter nor its shuffle buffers as data.
SMALL_WORKER_CONFIG = {
    "distributed.worker.memory.target": 0.01,  # below a shard's size; dask rewrites a smaller one after each read
    "distributed.worker.memory.pause": 0.9,
    "distributed.p2p.comm.buffer": "30 MiB",
    "distributed.p2p.storage.buffer": "30 MiB",
    "distributed.worker.profile.enabled": False,
    # With dask's threshold of 64 KiB, the page faults of new arrays take a third of the time.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 1 << 26,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 1 << 25,
    "distributed.nanny.pre-spawn-environ.MALLOC_ARENA_MAX": 1,
    "distributed.nanny.pre-spawn-environ.ARROW_DEFAULT_MEMORY_POOL": "system",
}


class HeapTrimmer(WorkerPlugin):
    """Returns freed memory to the system near a worker's limit. Otherwise a fragmented heap pauses it forever."""

    def setup(self, worker: Any) -> None:
        PeriodicCallback(partial(trim_heap, TRIM_FRACTION * worker.memory_manager.memory_limit), 1000).start()


def trim_heap(min_bytes: float) -> None:
    if psutil.Process().memory_info().rss > min_bytes:
        ctypes.CDLL(None).malloc_trim(0)


def make_edges(n_nodes: int, n_edges: int, seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    source, target = rng.integers(n_nodes, size=(2, n_edges))
    return pd.DataFrame({"source": source, "target": target, "weight": rng.random(n_edges)})


def convert_edges(edges: pd.DataFrame) -> object:
    return convert_data(graphclust.build_graph(edges), similarity="weight")


def benchmark_build_graph() -> None:
    """Time an edge table's conversion to a simple graph, beside igraph's to a multigraph."""
    for key_type, n_edges in ((int, 10_000_000), (str, 2_000_000)):
        edges = make_edges(n_edges // 10, n_edges).astype({"source": key_type, "target": key_type})
        convert_edges(edges[:1000])
        seconds = measure_best_time(partial(convert_edges, edges), 1)[0]
        peer_seconds = measure_best_time(partial(igraph.Graph.DataFrame, edges, use_vids=key_type is int), 1)[0]
        print_ratio(f"build_graph, {n_edges:,} rows, {key_type.__name__} keys", seconds, "igraph", peer_seconds)


def get_resource_usage() -> tuple[float, int]:
    """Return the CPU seconds and the peak resident bytes of this process, on Linux."""
    status = Path("/proc/self/status").read_text()
    return sum(resource.getrusage(resource.RUSAGE_SELF)[:2]), 1024 * int(status.split("VmHWM:")[1].split()[0])


def make_nested_edges(n_nodes: int, n_edges: int, seed: int) -> pd.DataFrame:
    """Return rows with high weights within small entities, and with low ones mostly within larger communities."""
    rng = np.random.default_rng(seed)
    source, kind = rng.integers(n_nodes, size=n_edges), rng.random(n_edges)
    size = np.select([kind < MATCH_SHARE, kind < 1 - MIXING], [ENTITY_SIZE, COMMUNITY_SIZE], n_nodes)
    target = (source // size * size + rng.integers(size)) % n_nodes
    weight = np.where(kind < MATCH_SHARE, rng.uniform(0.8, 1, n_edges), rng.uniform(0.05, 0.4, n_edges))
    return pd.DataFrame({"source": source, "target": target, "weight": weight})


def write_table(parent: Path, n_nodes: int, n_edges: int) -> Path:
    """Write the Parquet files of ``make_nested_edges`` that are still missing, and return their directory."""
    (directory := parent / f"edges-{n_nodes}-{n_edges}").mkdir(parents=True, exist_ok=True)
    for index, start in enumerate(range(0, n_edges, ROWS_PER_PARTITION)):
        if not (path := directory / f"{index:05}.parquet").exists():
            edges = make_nested_edges(n_nodes, min(ROWS_PER_PARTITION, n_edges - start), index)
            edges.to_parquet(parent / "partial.parquet", index=False, use_dictionary=False)
            (parent / "partial.parquet").replace(path)
    return directory


def list_methods(n_nodes: int, n_edges: int) -> dict[str, tuple[Callable[..., graphclust.Result], int]]:
    """Return each method with its options, and the size of the planted groups that it should find."""
    # Without a threshold, the weak pairs of so dense a table form one giant component, which the caller must hold.
    methods: dict[str, tuple[Any, dict[str, Any], int]] = {
        "threshold": (graphclust.threshold_clusters, {"r": 0.6, "combine": "max"}, ENTITY_SIZE),
        "mst": (graphclust.mst_clusters, {"n_clusters": n_nodes // ENTITY_SIZE}, ENTITY_SIZE),  # sums need a shuffle
        "entities": (graphclust.resolve_entities, {"threshold": 0.6}, ENTITY_SIZE),
        "forest": (graphclust.forest_clusters, {"max_edges": n_edges // 50}, COMMUNITY_SIZE),
    }
    return {
        name: (partial(function, similarity="weight", **options), size)
        for name, (function, options, size) in methods.items()
    }


def reset_peak_memory() -> None:
    Path("/proc/self/clear_refs").write_text("5")


def measure_on_cluster[R](client: Client, name: str, n_edges: int, run: Callable[[], R]) -> tuple[R, float]:
    """Print the CPU time and the peak memory of ``run`` in all processes. Return its result and its wall time."""
    client.run(reset_peak_memory)
    reset_peak_memory()
    start_time, start_usage = time.perf_counter(), client.run(get_resource_usage) | {"caller": get_resource_usage()}
    result = run()
    seconds, usage = time.perf_counter() - start_time, client.run(get_resource_usage) | {"caller": get_resource_usage()}
    if usage.keys() != start_usage.keys():
        raise RuntimeError(f"A worker was restarted during {name}, probably at its memory limit.")
    cpu_per_edge = sum(usage[process][0] - start_usage[process][0] for process in usage) / n_edges
    caller_peak = usage.pop("caller")[1]
    print(
        f"{name}: {seconds:.0f} s, {1e9 * cpu_per_edge:.0f} ns of CPU per edge ({1e10 * cpu_per_edge / 3600:.1f} "
        f"core-hours for ten billion), peak {max(peak for _, peak in usage.values()) / 1e9:.2f} GB in a worker and "
        f"{caller_peak / 1e9:.2f} GB in the caller with the scheduler",
        flush=True,
    )
    return result, seconds


def run_with_killed_worker[R](client: Client, run: Callable[[], R], delay_seconds: float) -> R:
    """Return ``run()``, and kill the process of one worker after ``delay_seconds``. Its nanny starts another."""
    worker, process_id = next(iter(client.run(os.getpid).items()))
    timer = threading.Timer(delay_seconds, os.kill, (process_id, signal.SIGKILL))
    timer.start()
    result = run()
    timer.cancel()
    if worker in client.nthreads():
        raise RuntimeError(f"The run ended before delay_seconds={delay_seconds:.1f}.")
    return result


def describe_agreement(result: graphclust.Result, other: graphclust.Result) -> str:
    if np.array_equal(result.labels, other.labels) and np.array_equal(result.confidence, other.confidence):
        return "identical"
    return f"DIFFERENT, AMI {compute_ami(result.labels, other.labels):.4f}"


def compute_ami(labels: IntArray, other_labels: IntArray) -> float:
    return compare(labels, other_labels).adjusted_mutual_information


def benchmark_dask_table(options: argparse.Namespace) -> None:
    """Cluster Parquet files on a local cluster, and compare with the planted groups."""
    n_edges, n_nodes = options.edges, options.edges // EDGES_PER_NODE
    memory_limit, methods = max(MIN_WORKER_BYTES, n_edges * BYTES_PER_ROW // 4), list_methods(n_nodes, n_edges)
    cluster = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1, "memory_limit": memory_limit}
    print(
        f"{n_edges:,} edges ({n_edges * BYTES_PER_ROW / 1e9:.1f} GB), {n_nodes:,} nodes, "
        f"{options.workers} workers of {memory_limit / 1e9:.1f} GB"
    )
    with (
        tempfile.TemporaryDirectory() as temporary_directory,
        dask.config.set(SMALL_WORKER_CONFIG),
        Client(n_workers=options.workers, **cluster) as client,
    ):
        client.register_plugin(HeapTrimmer())
        directory = write_table(options.directory or Path(temporary_directory), n_nodes, n_edges)
        small_table = dd.from_pandas(make_nested_edges(100, 1000, 0), npartitions=8)
        for name in options.methods:  # imports the modules and loads the kernels
            list_methods(100, 20_000)[name][0](small_table)
        build = partial(graphclust.build_graph, dd.read_parquet(directory))
        graph = measure_on_cluster(client, "build_graph", n_edges, build)[0]
        for name in options.methods:
            method, group_size = methods[name]
            result, seconds = measure_on_cluster(client, name, n_edges, partial(method, graph))
            ami = compute_ami(np.array(result.nodes) // group_size, result.labels)
            print(f"  {result.n_clusters:,} clusters of {n_nodes // group_size:,} planted, AMI {ami:.4f}", flush=True)
            if options.kill:
                repeated = run_with_killed_worker(client, partial(method, graph), seconds / 2)
                print(f"  with a killed worker: {describe_agreement(result, repeated)}", flush=True)
            if options.compare:
                print(f"  on one machine: {describe_agreement(result, method(pd.read_parquet(directory)))}", flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser, methods = argparse.ArgumentParser(description=__doc__), list(list_methods(1, 1))
    parser.add_argument("cases", nargs="*", choices=["build", "dask"])
    parser.add_argument("--edges", type=int, default=20_000_000, help="rows of the dask table")
    parser.add_argument("--directory", type=Path, help="keeps the table for later runs")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--kill", action="store_true", help="run each method again, and kill a worker midway")
    parser.add_argument("--compare", action="store_true", help="also run each method on the table in memory")
    options = parser.parse_args(arguments or [])
    if not options.cases or "build" in options.cases:
        benchmark_build_graph()
    if not options.cases or "dask" in options.cases:
        benchmark_dask_table(options)


if __name__ == "__main__":
    main(sys.argv[1:])
