import os

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client

import graphclust
from graphclust.graph.conversion import convert_data
from graphclust.graph.partitioned_table import PartitionedEdgeTable
from graphclust.runtime import memory


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "set_as_default": False}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        yield client


def make_edges(seed=0, n_nodes=60, n_edges=900):
    """Return edges with many ties, zeros, self-loops and parallel rows. Only the last rows of "signed" are negative."""
    rng = np.random.default_rng(seed)
    edges = pd.DataFrame(rng.integers(n_nodes, size=(n_edges, 2)) * 7 + 100, columns=["source", "target"])
    edges["weight"] = rng.integers(0, 30, n_edges) / 10
    edges["signed"] = np.r_[(rng.random(n_edges - 5) < 0.02) * 0.1, -np.ones(5)]
    return edges


def assert_same_tree(actual, expected):
    assert actual.keys.as_list == expected.keys.as_list
    pd.testing.assert_frame_equal(actual.to_frame(), expected.to_frame(), check_exact=True)


@pytest.mark.parametrize(
    "options",
    [
        {"distance": "weight"},
        {"distance": "weight", "combine": "mean"},
        {"similarity": "weight"},
        {"similarity": "weight", "combine": "max"},
        {"similarity": "signed"},
        {"weighted": False, "combine": "sum"},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_partitions", [1, 9])
def test_cuts_partitioned_table_matches_single_machine(options, n_partitions, monkeypatch):
    monkeypatch.delattr(PartitionedEdgeTable, "load_edges")
    edges = make_edges(n_partitions)
    table = graphclust.build_graph(dd.from_pandas(edges, npartitions=n_partitions))
    assert_same_tree(graphclust.mst_clusters(table, 5, **options).tree, graphclust.spanning_tree(edges, **options))
    actual, expected = (graphclust.threshold_clusters(data, fraction=0.6, **options) for data in (table, edges))
    assert actual.details["threshold"] == expected.details["threshold"]
    assert np.array_equal(actual.labels, expected.labels)


def test_cuts_parquet_directory_on_cluster_matches_single_machine(client, tmp_path):
    edges = make_edges().astype({"source": str, "target": str})
    for index, rows in enumerate([edges[:400], edges[:0], edges[400:700], edges[700:]]):
        rows.to_parquet(tmp_path / f"part.{index}.parquet", index=False)
    nodes = ["isolated", *sorted(set(edges.source) | set(edges.target))]
    with client.as_current():
        table = graphclust.build_graph(dd.read_parquet(tmp_path), nodes=nodes)
    for options in ({"similarity": "weight"}, {"distance": "weight"}):
        expected = graphclust.threshold_clusters(graphclust.build_graph(edges, nodes=nodes), 0.25, **options)
        actual = graphclust.threshold_clusters(table, 0.25, client=client, **options)
        assert np.array_equal(actual.labels, expected.labels)
        assert_same_tree(actual.tree, expected.tree)


def test_spanning_tree_worker_exit_changes_nothing(client, tmp_path):
    edges, marker, test_pid = make_edges(), tmp_path / "armed", os.getpid()

    def exit_worker_once(partition):
        if os.getpid() != test_pid and partition.index[0] == 500 and marker.exists():
            marker.unlink()
            os._exit(1)
        return partition

    table = graphclust.build_graph(dd.from_pandas(edges, npartitions=9).map_partitions(exit_worker_once, meta=edges))
    marker.touch()
    actual = graphclust.spanning_tree(table, similarity="weight", client=client)
    assert not marker.exists()
    assert_same_tree(actual, graphclust.spanning_tree(edges, similarity="weight"))


def test_convert_data_partitioned_table_is_loaded_after_memory_check(monkeypatch):
    edges = make_edges()
    frame = dd.from_pandas(edges, npartitions=4)
    actual, expected = (convert_data(data, similarity="weight") for data in (frame, edges))
    assert all(
        np.array_equal(getattr(actual, name), getattr(expected, name)) for name in ("source", "target", "weight")
    )
    monkeypatch.setattr(memory, "_UNCHECKED_BYTES", 0)
    monkeypatch.setattr(memory, "get_available_memory", lambda: 1000)
    with pytest.raises(graphclust.LimitError, match="Loading the 900 edges"):
        graphclust.diameter_clusters(frame, 1, distance="weight")


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ("target", {"distance": "weight"}, "Row 0 of partition 2 of edges has no value in column 'target'"),
        ("weight", {"distance": "weight"}, "The edge between .* has the distance nan"),
        ("signed", {}, "say what they mean"),
        ("signed", {"weighted": False}, "no weights"),
    ],
)
def test_spanning_tree_invalid_partition_raises(column, options, message):
    edges = make_edges().astype(float)
    edges.loc[600, column] = np.nan
    with pytest.raises(graphclust.InputError, match=message):
        graphclust.spanning_tree(dd.from_pandas(edges, npartitions=3), **options)
