"""Runs in format 2. Every later release must pass these tests unchanged.

format-2.jsonl holds all nodes and relationships of a real database: 18 people in three teams of six, one more who was
assigned later, and five runs. Never regenerate it. A new format gets a sample and a test of its own.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import graphclust

LINKS = {"label": "Person", "relationship": "KNOWS", "similarity": "weight"}
JOBS = {
    "tree": ("forest", {**LINKS, "key": "id", "hierarchy": True, "max_cluster_size": 4, "describe": True}),
    "keyless": ("forest", {**LINKS, "k": 3, "relationships": True}),  # extended by assign
    "shares": ("consensus", {"label": "Person", "properties": ["team", "desk"], "key": "name", "k": 3}),
    "entity": ("entities", {**LINKS, "key": "id", "threshold": 2, "cannot_link": "NOT_SAME_AS"}),  # extended too
    "interrupted": ("mst", {**LINKS, "key": "id", "k": 3}),  # a rerun that was stopped between two batches
}
COMPLETE = [name for name in JOBS if name != "interrupted"]


@pytest.fixture(autouse=True)
def restore_sample(cypher):
    """Restore the sample byte for byte, under new node ids."""
    rows = list(map(json.loads, Path(__file__).with_name("format-2.jsonl").read_text("utf-8").splitlines()))
    text = "UNWIND $rows AS row CREATE (n:$(row.label)) SET n = row.properties RETURN row.node, elementId(n)"
    ids = dict(cypher(text, rows=[row for row in rows if "node" in row][::-1]))
    cypher(
        "UNWIND $rows AS row MATCH (a) WHERE elementId(a) = row.start MATCH (b) WHERE elementId(b) = row.end "
        "CREATE (a)-[r:$(row.type)]->(b) SET r = row.properties",
        rows=[row | {"start": ids[row["start"]], "end": ids[row["end"]]} for row in rows if "type" in row],
    )


def read_values(cypher, name, key):
    return dict(cypher("MATCH (n:Person) RETURN coalesce(n[$key], elementId(n)), n[$name]", key=key or "", name=name))


def assert_drop_removes_all(db, cypher):
    assert [db.drop(name)["kept"] for name in JOBS] == [0] * len(JOBS)
    assert cypher("MATCH (n:!Person) RETURN labels(n), n.summary") == [(["GraphclustArchive"], "Mine")]
    assert sorted(cypher("MATCH ()-[r]->() RETURN DISTINCT type(r)")) == [("KNOWS",), ("NOT_SAME_AS",)]
    keys = {key for (key,) in cypher("MATCH (n:Person) UNWIND keys(n) AS key RETURN key")}
    assert keys == {"id", "name", "team", "desk"}


def test_runs_open_whole_and_drop(db, cypher):
    statuses = {run["name"]: (run["status"], run["format"]) for run in db.runs()}
    assert statuses == {name: ("complete" if name in COMPLETE else "writing", 2) for name in JOBS}
    with pytest.raises(graphclust.DatabaseError, match="status='writing'"):
        db.show("interrupted")
    for name in COMPLETE:
        result = db.show(name).result
        levels = np.full(19, None) if result.levels is None else result.levels.T
        for suffix, column in (("", result.labels), ("Confidence", result.confidence), ("Levels", levels)):
            stored = read_values(cypher, name + suffix, JOBS[name][1].get("key"))
            assert dict(zip(result.nodes, column.tolist(), strict=True)) == stored
    table = db.show("tree").get_hierarchy()
    text = "MATCH (c:GraphclustCluster {run: 'tree'}) RETURN c.community, c.size, c.title ORDER BY c.level, c.id"
    assert list(table[["community", "size", "title"]].itertuples(index=False, name=None)) == cypher(text)
    shares = db.show("shares").result
    assert (shares.same_cluster("p0", "p5"), shares.same_cluster("p0", "p6")) == (1, 0)
    assert list(db.show("entity").select_review_pairs(1).columns[:3]) == ["source", "target", "probability"]
    assert_drop_removes_all(db, cypher)


def test_runs_are_run_again(db, cypher):
    for name, (method, options) in JOBS.items():
        before = read_values(cypher, name, "id")
        summary = db.cluster(method, name=name, **options).details["run"]
        assert (summary["status"], summary["changes"]["joined"], summary["changes"]["left"]) == ("complete", 0, 0)
        assert name == "interrupted" or read_values(cypher, name, "id") == before
    assert_drop_removes_all(db, cypher)
