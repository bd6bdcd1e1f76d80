import dask.dataframe as dd
import igraph
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import graphclust
from graphclust import InputError
from graphclust.graph.conversion import convert_data
from graphclust.graph.edge_table import build_graph
from graphclust.graph.endpoints import encode_endpoints

EDGES = {"source": ["b", "a", "c", "a"], "target": ["a", "c", "d", "b"], "calls": [2, 1, 7, 3], "kind": list("xyzx")}
FRAME_TYPES = {
    "dict": dict,
    "pandas": pd.DataFrame,
    "categorical": lambda columns: pd.DataFrame(columns).astype({"source": "category", "target": "category"}),
    "polars": pl.DataFrame,
    "lazy polars": pl.LazyFrame,
    "pyarrow": pa.table,
    "dask": lambda columns: dd.from_pandas(pd.DataFrame(columns), npartitions=2),
}


def get_keyed_weights(graph):
    keys = graph.keys.as_list
    edges = zip(graph.source, graph.target, graph.weight, strict=True)
    return {frozenset((keys[a], keys[b])): weight for a, b, weight in edges}


@pytest.mark.parametrize("frame_type", FRAME_TYPES)
def test_build_graph_reads_every_frame_type(frame_type):
    frame = FRAME_TYPES[frame_type](EDGES)
    for data in [build_graph(frame)] + [frame] * (frame_type != "dict"):
        graph = convert_data(data, similarity="calls")
        assert graph.keys.as_list == ["b", "a", "c", "d"]
        assert get_keyed_weights(graph) == {frozenset("ab"): 3, frozenset("ac"): 1, frozenset("cd"): 7}
        with pytest.raises(InputError, match=r"numeric attributes \('calls'\)"):
            convert_data(data)


@pytest.mark.parametrize("seed", range(5))
def test_build_graph_random_table_matches_networkx(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.integers(1, 25, (200, 3)) + np.array([2**60, 2**60, 0]), columns=["u", "v", "w"])
    reference = nx.from_pandas_edgelist(frame, "u", "v", "w", create_using=nx.MultiDiGraph)
    for options in ({"similarity": "w"}, {"distance": "w"}, {"weighted": False, "combine": "sum"}):
        actual, expected = convert_data(build_graph(frame, "u", "v"), **options), convert_data(reference, **options)
        assert actual.keys.as_list == expected.keys.as_list
        assert get_keyed_weights(actual) == get_keyed_weights(expected)


def test_build_graph_mixed_key_types_keep_their_values():
    edges = pd.DataFrame({"source": np.array([2**63 + 1, 5], np.uint64), "target": [5, -1]})
    assert build_graph(edges).keys.as_list == [2**63 + 1, 5, -1]
    assert build_graph({"source": [(0, 1), "a"], "target": [(0, 2), (0, 1)]}).keys.as_list == [(0, 1), (0, 2), "a"]


def test_encode_endpoints_merges_unicode_normal_forms():
    source, target = pa.array(["Zo\u00eb", "", "x"]), pa.array(["Zoe\u0308", "x", None])
    keys, indices = encode_endpoints(source, target)
    assert (keys.tolist(), indices.tolist()) == (["Zo\u00eb", "x"], [[0, -1, 1], [0, 1, -1]])
    assert encode_endpoints(source, target, pa.array(["y", "Zoe\u0308"]))[1].tolist() == [[1, -1, -1], [1, -1, -1]]


@pytest.mark.parametrize(
    "nodes",
    [
        pd.DataFrame({"age": range(5)}, index=list("eabcd")),
        pl.DataFrame({"age": range(5), "id": list("vwxyz"), "title": list("eabcd"), "vector": [[1.0]] * 5}),
        {"name": list("eabcd"), "manager": list("abcda"), "age": range(5)},
    ],
)
def test_build_graph_nodes_give_order_and_attributes(nodes):
    result = graphclust.threshold_clusters(build_graph(EDGES, nodes=nodes), 1.5, similarity="calls")
    assert result.nodes == list("eabcd")
    assert sorted(map(sorted, result.to_sets())) == [["a", "b"], ["c", "d"], ["e"]]
    assert result.keys.get_attributes()["age"].to_dict() == dict(zip("eabcd", range(5), strict=True))


def test_build_graph_id_column_wins_over_default_index():
    graph = build_graph({"source": [0], "target": [1]}, nodes=pd.DataFrame({"id": [2, 1, 0]}))
    assert (graph.keys.as_list, graph.source.tolist()) == ([2, 1, 0], [2])
    assert build_graph({"source": [], "target": []}, nodes=["a"]).n_nodes == 1


def test_edge_table_to_igraph_keeps_rows_and_attributes():
    graph = build_graph(EDGES, nodes={"id": list("abcd"), "age": range(4)}).to_igraph()
    assert graph.get_edgelist() == [(1, 0), (0, 2), (2, 3), (0, 1)]
    assert (graph.vs["name"], graph.vs["age"], graph.es["calls"]) == (list("abcd"), [0, 1, 2, 3], EDGES["calls"])


def test_get_attributes_is_a_snapshot_of_library_graphs():
    graph = nx.path_graph("abc")
    graph.nodes["b"]["team"] = "red"
    for data in (graph, igraph.Graph.from_networkx(graph, vertex_attr_hashable="name")):
        result = graphclust.mst_clusters(data, 2, weighted=False, combine="sum")
        result.annotate(data)
        assert result.keys.get_attributes().dropna().to_dict() == {"team": {"b": "red"}}


@pytest.mark.parametrize(
    ("edges", "options", "message"),
    [
        ([("a", "b")], {}, "must be a data frame"),
        ({"source": [1], "target": [1, 2]}, {}, "not a table"),
        ({"source": [], "target": []}, {}, "no nodes"),
        ({"u": [1], "v": [2]}, {}, "source='source' is not a column.*'u', 'v'"),
        (EDGES, {"target": "source"}, "same column"),
        ({"source": ["a", "b"], "target": ["b", None]}, {}, "Row 1 of edges has no value in column 'target'"),
        ({"source": [[1]], "target": [[2]]}, {}, "one node key in each row"),
        (EDGES, {"nodes": list("abc")}, "lacks endpoints of edges: 'd'"),
        (EDGES, {"nodes": list("abcda")}, "repeated key in row 4"),
        (EDGES, {"nodes": {"x": list("abcd"), "y": list("dcba")}}, "Both 'x' and 'y'"),
        (EDGES, {"nodes": {"x": list("abcd")}, "key": "y"}, "key='y' is not a column"),
    ],
)
def test_build_graph_invalid_input_raises(edges, options, message):
    with pytest.raises(InputError, match=message):
        build_graph(edges, **options)
