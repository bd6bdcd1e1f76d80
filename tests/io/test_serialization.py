import datetime
import json
from dataclasses import fields, replace
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import networkx
import numpy as np
import pandas as pd
import pytest

import graphclust
from graphclust import InputError
from graphclust.graph.keys import Keys
from graphclust.io import serialization
from graphclust.partition.coclustering import Memberships
from graphclust.registry import METHODS

POINTS = np.random.default_rng(0).normal(size=(24, 2)) + np.repeat([[0], [9]], 12, axis=0)
OPTIONS = {"mst": {"k": 2}, "threshold": {"r": 3}, "diameter": {"max_diameter": 7}, "anticluster": {"k": 2}}
OPTIONS["ensemble"] = {"members": ["leiden"]}


@pytest.fixture
def round_trip(tmp_path):
    def round_trip(result):
        result.save(tmp_path / "result")
        return graphclust.load(tmp_path / "result")

    return round_trip


def get_content(value):
    if isinstance(value, Keys):
        return value.as_list
    if hasattr(value, "__dataclass_fields__"):
        return type(value), {field.name: get_content(getattr(value, field.name)) for field in fields(value)}
    return value


@pytest.mark.parametrize("name", METHODS)
def test_load_restores_result_of_every_method(round_trip, name):
    data = pd.DataFrame({"a": [0, 0, 1, 1], "b": [0, 0, 1, None]}) if name == "consensus" else POINTS
    data = graphclust.build_graph({"source": [0, 1, 2], "target": [1, 2, 3]}) if name == "entities" else data
    result = METHODS[name].run(data, OPTIONS.get(name, {}))
    loaded = round_trip(result)
    np.testing.assert_equal(get_content(loaded), get_content(result))
    assert (repr(loaded), loaded.same_cluster(0, 3)) == (repr(result), result.same_cluster(0, 3))
    pd.testing.assert_frame_equal(loaded.consensus_edges(), result.consensus_edges())


def test_load_restores_keys_of_any_plain_type(round_trip):
    keys = ["007", 7, 2**80, 2.5, True, b"\x00", ("a", (1, None)), frozenset({1, 2}), "\ud800", "a\x00", 1j]
    keys += [
        datetime.date(2024, 1, 2),
        datetime.datetime(2024, 1, 2, tzinfo=datetime.UTC),
        Decimal("1.10"),
        UUID(int=5),
    ]
    keys += [pd.Timestamp("2020-01-01 00:00:00.000000001"), datetime.timedelta(3), np.datetime64("2001-02")]
    graph = networkx.path_graph(keys)
    networkx.set_edge_attributes(graph, 1.0, "km")
    loaded = round_trip(graphclust.mst_clusters(graph, 2, distance="km"))
    assert [(type(key), key) for key in loaded.nodes] == [(type(key), key) for key in keys]
    assert list(loaded.chain("007", 2**80).nodes) == keys[:3]


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(10, 16, 2, name="row"),
        pd.Index(["a", None, "c"], name=("x", 1)),
        pd.Index([1, "b", (2, 3)]),
        pd.Index([1, 2, 3], dtype="UInt8"),
        pd.CategoricalIndex(["b", "a", "c"], ["c", "b", "a", "unused"], ordered=True),
        pd.DatetimeIndex(["2024-01-01", "2024-07-01", "2025-01-05"], tz="Europe/Paris"),
        pd.period_range("2024-01", periods=3, freq="M"),
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)], names=["site", None]),
    ],
)
def test_load_restores_pandas_index(round_trip, index):
    result = graphclust.mst_clusters(pd.Series([0, 1, 5], index), 2)
    pd.testing.assert_frame_equal(round_trip(result).to_frame(), result.to_frame(), check_index_type=True)


def test_save_failure_keeps_earlier_file(tmp_path, monkeypatch):
    result = graphclust.mst_clusters([0, 1, 5], 2)
    result.save(path := tmp_path / "result")
    with pytest.raises(InputError, match="plain keys"):
        replace(result, keys=Keys([object(), 1, 2])).save(path)

    def raise_disk_full(stream, **_):
        stream.write(b"PK")
        raise OSError("No space left on device")

    monkeypatch.setattr(np, "savez", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        result.save(path)
    assert (graphclust.load(path).labels.tolist(), list(tmp_path.iterdir())) == ([0, 0, 1], [path])


def test_load_damaged_foreign_or_newer_file_raises(tmp_path):
    result = graphclust.mst_clusters([0, 1, 5], 2)
    result.save(path := tmp_path / "result.npz")
    for damaged in (b"", path.read_bytes()[:-30], path.read_bytes().replace(b"euclidean", b"manhattan")):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            graphclust.load(path)
    np.savez(path, graphclust=np.array([{}]))
    with pytest.raises(InputError, match="allow_pickle"):
        graphclust.load(path)
    np.savez(
        path,
        graphclust=np.frombuffer(json.dumps({"format": serialization.FORMAT + 1, "version": "9"}).encode(), np.uint8),
    )
    with pytest.raises(InputError, match="Upgrade"):
        graphclust.load(path)


def test_load_opens_format_2():
    """These files stand for users' own. Never regenerate them."""
    directory = Path(__file__).with_name("format-2")
    graph = graphclust.load(directory / "features.graphclust").data
    assert (graph.features.mask.tolist(), graph.features.points.values.toarray().tolist()) == (
        [1, 0, 1],
        [[1, 0], [0, 2]],
    )
    assert (graph.self_loop_weights.tolist(), graph.edge_multiplicity.tolist()) == ([0, 0, 1], [2, 1])
    points = graphclust.load(directory / "timestamps.graphclust").data
    assert (points.columns, (points.values.astype(int) + points.offset).ravel().tolist()) == (
        ("time",),
        [2**60, 2**60 + 1, 2**60 + 9],
    )
    entities = graphclust.load(directory / "entities.graphclust")
    assert (entities.to_sets(), list(entities.chain("a", "c").nodes)) == ([{"a", "b", "c"}, {"d"}], ["a", "b", "c"])
    assert entities.same_cluster("a", "b") > 0.5 > entities.same_cluster("c", "d")


def test_load_opens_format_1():
    """These files stand for users' own. Never regenerate them."""
    directory = Path(__file__).with_name("format-1")
    tree = graphclust.load(directory / "mst.graphclust")
    assert tree.to_frame()["cluster"].to_dict() == {"007": 0, "b": 0, "c": 1, "d": 1}
    assert (tree.tree.cut(3).labels.tolist(), tree.data.values.ravel().tolist()) == ([0, 0, 1, 2], [0, 1, 5, 7])
    runs = graphclust.load(directory / "consensus.graphclust")
    assert (runs.same_cluster(0, 1), runs.same_cluster(2, 3), runs.approximate) == (1, 0.5, False)
    graph = graphclust.load(directory / "memberships.graphclust")
    assert (graph.nodes, graph.same_cluster(("a", 1), 2), graph.data.n_edges) == ([("a", 1), 2, "c"], 0.75, 2)
    assert (graph.levels.tolist(), graph.confidence.tolist()) == ([[0, 0, 0], [0, 0, 1]], [1, 0.75, 1])


def test_deserialize_result_format_1_keeps_pair_probabilities_of_incomplete_rows():
    memberships = Memberships(np.array([[0, 1], [0, -1]], np.int32), np.array([[0.5, 0.25], [0.5, 0]]))
    arrays = serialization.serialize_result(replace(graphclust.mst_clusters([0, 1], 1), coclustering=memberships))
    description = json.loads(arrays["graphclust"].tobytes()) | {"format": 1}
    arrays["graphclust"] = np.frombuffer(json.dumps(description).encode(), np.uint8)
    assert serialization.deserialize_result(arrays).same_cluster(0, 1) == 0.5 * 0.5
