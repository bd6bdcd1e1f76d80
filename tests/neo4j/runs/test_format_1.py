"""Runs as graphclust 0.1.0 stored them. Every later release must pass these tests unchanged.

format-1.jsonl holds all nodes and relationships of a real database: 18 people in three teams of six, and six runs.
Never regenerate it. A new format gets a sample and a test of its own.
"""

import base64
import io
import json
import zlib
from pathlib import Path

import numpy as np
import pytest

import graphclust

ROWS = [json.loads(line) for line in Path(__file__).with_name("format-1.jsonl").read_text("utf-8").splitlines()]
NODES, RELATIONSHIPS = [row for row in ROWS if "node" in row], [row for row in ROWS if "type" in row]
OWN_PROPERTIES = {"id", "name", "age", "place", "team", "desk"}
LINKS = {"label": "Person", "relationship": "KNOWS", "similarity": "weight", "k": 3}
JOBS = {
    "keyed": ("forest", {**LINKS, "key": "id", "hierarchy": True}),
    "keyless": ("forest", LINKS),
    "textKey": ("threshold", {"label": "Person", "vector": "place", "key": "name", "r": 10}),
    "shares": ("consensus", {"label": "Person", "properties": ["team", "desk"], "key": "id", "k": 3}),
    "arm": ("anticluster", {"label": "Person", "properties": ["age"], "key": "id", "k": 3}),
    "cutShort": ("mst", {**LINKS, "key": "id"}),  # a rerun that was stopped between two batches
}
COMPLETE = [name for name in JOBS if name != "cutShort"]


def with_ids(chunk, ids):
    """A ledger's values under other node ids. A dump and restore keeps ids, but Cypher cannot choose them."""
    arrays = dict(np.load(io.BytesIO(zlib.decompress(base64.b64decode(chunk)))))
    arrays["id_steps"] = np.diff([ids[old] for old in arrays["id_steps"].cumsum().tolist()], prepend=0)
    np.savez(archive := io.BytesIO(), **arrays)
    return base64.b64encode(zlib.compress(archive.getvalue())).decode()


@pytest.fixture(autouse=True)
def restored(cypher):
    """Runs with a key are restored byte for byte, and must find their nodes by it."""
    blank = sorted(node for (node,) in cypher("UNWIND range(1, $n) AS i CREATE (n) RETURN id(n)", n=len(NODES)))
    ids = dict(zip((row["node"] for row in NODES), blank, strict=True))
    for label in {row["label"] for row in NODES}:
        cypher(
            f"UNWIND $rows AS row MATCH (n) WHERE id(n) = row[0] SET n:{label}, n = row[1]",
            rows=[[ids[row["node"]], row["properties"]] for row in NODES if row["label"] == label],
        )
    for kind in {row["type"] for row in RELATIONSHIPS}:
        cypher(
            "UNWIND $rows AS row MATCH (a) WHERE id(a) = row[0] MATCH (b) WHERE id(b) = row[1] "
            f"CREATE (a)-[r:{kind}]->(b) SET r = row[2]",
            rows=[[ids[r["start"]], ids[r["end"]], r["properties"]] for r in RELATIONSHIPS if r["type"] == kind],
        )
    match = "MATCH (c:GraphclustLedger {run: 'keyless', part: 'values'})"
    cypher(f"{match} SET c.data = $data", data=with_ids(cypher(f"{match} RETURN c.data")[0][0], ids))


def values(cypher, name, key=None):
    """A property of each person, by key or by element id."""
    return dict(cypher("MATCH (n:Person) RETURN coalesce(n[$key], elementId(n)), n[$name]", key=key or "", name=name))


def drop_all(db, cypher):
    assert [db.drop(name)["kept"] for name in JOBS] == [0] * len(JOBS)
    assert cypher("MATCH (n) RETURN DISTINCT labels(n)") == [(["Person"],)]
    assert cypher("MATCH ()-[r]->() RETURN DISTINCT type(r)") == [("KNOWS",)]
    assert {key for (key,) in cypher("MATCH (n) UNWIND keys(n) AS key RETURN key")} == OWN_PROPERTIES


def test_they_are_listed_and_dropped(db, cypher):
    found = {run["name"]: (run["method"], run["status"], run["format"], run["counts"]["nodes"]) for run in db.runs()}
    assert found == {name: (JOBS[name][0], "complete" if name in COMPLETE else "writing", 1, 18) for name in JOBS}
    with pytest.raises(graphclust.DatabaseError, match="cut short"):
        db.show("cutShort")
    drop_all(db, cypher)


def test_they_open_whole(db, cypher):
    for name in COMPLETE:
        run, key = db.show(name), JOBS[name][1].get("key")
        result, nothing = run.result, np.full(18, None)
        levels = nothing if result.levels is None else result.levels.T
        confidence = nothing if result.confidence is None else result.confidence
        for suffix, column in (("", result.labels), ("Confidence", confidence), ("Levels", levels)):
            assert dict(zip(result.nodes, column.tolist(), strict=True)) == values(cypher, name + suffix, key)
        assert (result.method, result.parameters) == (JOBS[name][0], run.summary["parameters"])
        assert run.clusters()["size"].tolist() == [6, 6, 6]
    for name, key in (("keyed", "{}.id"), ("keyless", "elementId({})")):
        run, a, b = db.show(name), key.format("a"), key.format("b")
        pairs = cypher(f"MATCH (a)-[r:CO_CLUSTERED {{run: $name}}]->(b) RETURN {a}, {b}, r.probability", name=name)
        edges = {(a, b): p for a, b, p in run.result.consensus_edges().itertuples(index=False)}
        assert edges == pytest.approx({(a, b): p for a, b, p in pairs})
        typical = f"MATCH (c {{run: $name}})-[:TYPICAL_MEMBER]->(a) RETURN c.id, {a}"
        assert run.clusters()["typical"].to_dict() == dict(cypher(typical, name=name))
        assert run.with_data().data.n_edges == 47
    shares = db.show("shares").result
    assert (shares.probability_kind, shares.same_cluster(0, 5), shares.same_cluster(0, 6)) == ("share", 1, 0)


def test_assign_labels_new_nodes_of_format_1_run(db, cypher):
    cypher("MATCH (n:Person {id: 8}) CREATE (:Person {id: 18, name: 'p18', place: n.place})-[:KNOWS {weight: 5}]->(n)")
    for name in ("keyed", "keyless", "textKey"):
        before = values(cypher, name, "id")
        assert db.assign(name)["assigned"] == 1
        assert values(cypher, name, "id") == before | {18: before[8]}
    drop_all(db, cypher)


def test_they_are_run_again(db, cypher):
    for name, (method, options) in JOBS.items():
        before = values(cypher, name, "id")
        summary = db.cluster(method, name=name, **options).details["run"]
        assert (summary["status"], summary["changes"]["joined"], summary["changes"]["left"]) == ("complete", 0, 0)
        assert name in ("arm", "cutShort") or values(cypher, name, "id") == before
        assert db.show(name).clusters()["size"].tolist() == [6, 6, 6]
    drop_all(db, cypher)


def test_conversion_keeps_what_the_user_added(db, cypher):
    cypher("MATCH (c:GraphclustCluster {run: 'keyed'}) SET c.title = 'Team ' + c.id, c.level = 'advanced'")
    with pytest.raises(graphclust.DatabaseError, match="your property 'level'"):
        db.cluster(name="keyed", **JOBS["keyed"][1])
    cypher("MATCH (c:GraphclustCluster {run: 'keyed'}) REMOVE c.level")
    assert db.cluster(name="keyed", **JOBS["keyed"][1]).details["run"]["format"] == 2
    text = "MATCH (c {run: 'keyed', primary: true}) RETURN c.title, COUNT { (c)-[:TYPICAL_MEMBER]->() } ORDER BY c.id"
    assert cypher(text) == [(f"Team {label}", 1) for label in range(3)]
