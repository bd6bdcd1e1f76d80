import datetime as dt
from zoneinfo import ZoneInfo

import igraph
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

import graphclust
from graphclust import DatabaseError, InputError
from graphclust.graph.edge_table import build_graph
from tests.support.sample_graph import read_snapshot

LITERALS = [
    *("true", "-9223372036854775808", "0.1", "'é'", "date('0001-02-03')", "localtime('01:02:03.123456789')"),
    *("time('01:02:03.5+05:30')", "localdatetime('2020-01-02T03:04:05.123456789')", "localdatetime('9999-01-02T03')"),
    *("datetime('2020-10-25T02:30:00.000000001+01:00[Europe/Oslo]')", "datetime('2020-01-02T03:04:05-08:00')"),
    *("duration('P1Y2M3DT4.000000005S')", "point({x: 1, y: 2})", "point({x: 1, y: 2, z: 3})"),
    *("point({latitude: 60, longitude: 10})", "point({latitude: 60, longitude: 10, height: 5})"),
]
PYTHON_VALUES = [
    (np.datetime64("2020-01-02T03:04:05.123456789"), "localdatetime('2020-01-02T03:04:05.123456789')"),
    (np.datetime64("2020-01-02"), "date('2020-01-02')"),
    (np.array(["2020-01-02T03"], "datetime64[ns]"), "[localdatetime('2020-01-02T03')]"),
    (np.timedelta64(1500, "ns"), "duration('PT0.0000015S')"),
    (pd.Timestamp("1500-01-02 03:04"), "localdatetime('1500-01-02T03:04')"),
    (pd.Timestamp("2020-07-02 03:04", tz="Europe/Oslo"), "datetime('2020-07-02T03:04[Europe/Oslo]')"),
    (dt.datetime(2020, 7, 2, tzinfo=ZoneInfo("Asia/Tokyo")), "datetime('2020-07-02T00:00[Asia/Tokyo]')"),
    (pd.Timedelta(90, "s"), "duration('PT90S')"),
    (dt.timedelta(days=2), "duration('P2D')"),
    (dt.time(1, 2), "localtime('01:02')"),
    (np.float32(0.5), "0.5"),
    ((np.int8(1), 2), "[1, 2]"),
]
PAYMENTS = {"source": ["a", "a", "b"], "target": ["b", "b", "c"], "amount": [5, 5, 7]}
READ_PAYMENTS = "MATCH (a)-[r:PAID]->(b) RETURN a.id, b.id, r.amount ORDER BY a.id, b.id, r.amount"


def test_load_with_every_neo4j_type_round_trips(db, cypher):
    entries = ", ".join(f"v{i}: {literal}, list{i}: [{literal}]" for i, literal in enumerate(LITERALS))
    ((values,),) = cypher(f"CREATE (n:Original {{{entries}, bytes: $b, empty: []}}) RETURN properties(n)", b=b"\0\xff")
    graph = nx.Graph([(0, 1, values)])
    graph.nodes[0].update(values)
    db.load(graph, "Copy", "R")
    table = db.read_properties(list(values), label="Original").reset_index(drop=True)
    db.load([[1.0]], "Table", None, properties=table)
    differences = (
        "[name IN keys(o) WHERE coalesce(o[name] <> x[name] OR valueType(o[name]) <> valueType(x[name]), true)]"
    )
    text = f"MATCH (o:Original), (c:Copy {{id: 0}})-[r]->(), (t:Table) UNWIND [c, r, t] AS x RETURN {differences}"
    assert cypher(text) == [([],)] * 3


def test_load_with_python_values_stores_native_types(db, cypher):
    properties = {f"v{i}": [value, None] for i, (value, _) in enumerate(PYTHON_VALUES)}
    properties["column"] = pd.Series(["2020-01-02T03:04:05.123456789", None], dtype="datetime64[ns]")
    properties["count"] = pd.Series([2**60 + 1, None], dtype="Int64")
    db.load([[0.0], [1.0]], "N", None, properties=properties)
    expected = [f"n.v{i} = {literal}" for i, (_, literal) in enumerate(PYTHON_VALUES)]
    expected += ["n.column = n.v0", f"n.count = {2**60 + 1}"]
    ((is_equal,),) = cypher(f"MATCH (n {{id: 0}}) RETURN [{', '.join(expected)}]")
    assert [text for text, flag in zip(expected, is_equal, strict=True) if not flag] == []
    assert cypher("MATCH (n {id: 1}) RETURN size(keys(n))") == [(2,)]


@pytest.mark.parametrize("value", [{}, 2**63, [1, "a"], [1, None], [[1]], [b"a"], [dt.date.min, dt.datetime.min], 1j])
def test_load_with_unsupported_value_raises(db, value):
    with pytest.raises(InputError, match=r"'x' holds .* cannot store"):
        db.load([[0.0]], "N", None, properties={"x": [value]})


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, build_graph])
def test_load_with_edge_table_stores_every_row(db, cypher, convert):
    summary = db.load(convert(PAYMENTS), "Account", "PAID")
    assert (summary["nodes"], summary["relationships"]) == (3, 3)
    assert cypher(READ_PAYMENTS) == [("a", "b", 5), ("a", "b", 5), ("b", "c", 7)]
    db.write(graphclust.mst_clusters(convert(PAYMENTS), 2, similarity="amount"), "part")
    assert cypher("MATCH (n:Account) RETURN n.part ORDER BY n.id") == [(0,), (0,), (1,)]


def test_load_into_existing_graph_adds_only_what_is_new(db, cypher):
    db.load(pd.DataFrame(PAYMENTS), "Account", "PAID")
    cypher("MATCH (n {id: 'a'})-[r]->() SET n.city = 'Oslo', r.checked = true")
    edges = {"source": [*"aaacc"], "target": [*"bbbbd"], "amount": [5, 5, 5, 7, 1]}
    nodes = {"account": [*"abcd"], "city": ["Oslo", "Rome", None, "Bern"]}
    summary = db.load(build_graph(edges, nodes=nodes), "Account", "PAID")
    counts = [summary[name] for name in ("nodes", "existing_nodes", "relationships", "existing_relationships")]
    assert counts == [1, 3, 3, 2]
    assert cypher(READ_PAYMENTS) == [*[("a", "b", 5)] * 3, ("b", "c", 7), ("c", "b", 7), ("c", "d", 1)]
    assert cypher("MATCH (n) RETURN n.id, n.city ORDER BY n.id") == list(zip(*nodes.values(), strict=True))
    assert (
        db.load(nx.Graph([("d", "c", {"amount": 1}), ("d", "e", {"amount": 2})]), "Account", "PAID")["relationships"]
        == 1
    )


def test_load_that_conflicts_with_stored_nodes_changes_nothing(db, cypher):
    db.load(build_graph({"source": [0], "target": [1]}, nodes={"id": [0, 1], "city": ["Oslo", "Rome"]}), "N", "R")
    before = read_snapshot(cypher)
    for data, message in [
        (
            build_graph({"source": [0], "target": [2]}, nodes={"id": [0, 2], "city": ["Bern", "Bern"]}),
            "never overwrites",
        ),
        (nx.Graph([(1, 0)]), "adds no node"),
        (nx.Graph([("0", "5")]), "cannot match"),
        (igraph.Graph.Ring(4), "keyed by row number"),
        (np.eye(3) + 1, "Points"),
    ]:
        with pytest.raises(DatabaseError, match=message):
            db.load(data, "N", "R")
    assert read_snapshot(cypher) == before
