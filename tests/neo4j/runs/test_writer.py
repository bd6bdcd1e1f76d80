import json
from dataclasses import replace

import neo4j
import networkx as nx
import numpy as np
import pytest

import graphclust
from graphclust import DatabaseError, InputError
from graphclust.neo4j import Database
from tests.support.sample_graph import (
    PEOPLE,
    THIRDS,
    InstrumentedStore,
    create_sample_graph,
    make_result,
    read_labels,
    read_snapshot,
    read_visible_run,
)


def test_write_stores_the_documented_format(db, cypher, graph):
    result = make_result(graph, THIRDS, seed=7)
    db.write(result, "community", relationships=True)
    nodes, pairs, clusters = read_visible_run(cypher)
    assert nodes == list(zip(range(18), THIRDS, result.confidence, strict=True))
    assert pairs == sorted(result.consensus_edges().itertuples(index=False, name=None))
    for number, size, mean, (member,) in clusters:
        own = result.confidence[number == THIRDS]
        assert (size, mean, THIRDS[member]) == (6, pytest.approx(own.mean()), number)
        assert result.confidence[member] > own.max() - 0.01
    assert len(clusters) == 3
    assert {key for (keys,) in cypher("MATCH (n:Person) RETURN keys(n)") for key in keys} == {
        *("id", "name", "age", "community"),
        *(f"community{suffix}" for suffix in ("Confidence", "Candidates", "Probabilities", "Marker")),
    }
    ((run,),) = cypher("MATCH (run:GraphclustRun) RETURN properties(run)")
    expected = {"name": "community", "method": "forest", "seed": 7, "status": "complete", "format": 2}
    assert run.items() >= (expected | {"probability": "calibrated", "version": graphclust.__version__}).items()
    assert json.loads(run["counts"])["relationships"] == len(pairs)


def test_drop_restores_the_database(db, cypher, graph):
    before = read_snapshot(cypher)
    db.write(make_result(graph, THIRDS), "other")
    with_other = read_snapshot(cypher)
    db.write(
        replace(make_result(graph, THIRDS), levels=np.array([THIRDS // 2, THIRDS])), "community", relationships=True
    )
    assert read_labels(cypher, "communityLevels")[17] == [1, 2]
    assert db.drop("community") == {
        "name": "community",
        "nodes": 18,
        "relationships": 15,
        "clusters": 5,
        "kept": 0,
        "archived": 0,
    }
    assert read_snapshot(cypher) == with_other
    db.drop("other")
    assert read_snapshot(cypher) == before
    with pytest.raises(InputError, match="no run named 'other'"):
        db.drop("other")


def test_rerun_stores_the_same_as_a_first_write(db, cypher, graph):
    """Seeded sequences of results, each written over the last, against the same result under a new name."""
    rng = np.random.default_rng(0)
    for seed in range(5):
        result = make_result(graph, np.unique(rng.integers(1 + seed % 4, size=18), return_inverse=True)[1], seed)
        result = replace(result, confidence=None, coclustering=None, consensus_pairs=None) if seed == 3 else result
        has_relationships = seed != 4
        stored = db.write(result, "community", relationships=has_relationships)
        assert graphclust.metrics.compare(result.labels, stored.labels).rand == 1
        db.write(stored, "fresh", relationships=has_relationships)
        assert read_visible_run(cypher) == read_visible_run(cypher, "fresh")
        assert has_relationships or cypher("MATCH (:Person)-[r:!KNOWS]-() RETURN count(r)") == [(0,)]
        db.drop("fresh")
    assert cypher("MATCH (c:GraphclustLedger) RETURN count(DISTINCT c.ledger)") == [(1,)]


def test_rerun_keeps_labels_and_reports_changes(db, cypher, graph):
    db.write(make_result(graph, THIRDS), "community")
    cypher("MATCH (c:GraphclustCluster {id: 0}) SET c.title = 'Chess'")
    split = db.write(make_result(graph, [1] * 5 + [0] * 7 + [2] * 4 + [3] * 2), "community")
    assert split.labels.tolist() == [0] * 5 + [1] * 7 + [2] * 4 + [3] * 2
    changes = split.details["run"]["changes"]
    assert (changes["splits"], changes["merges"], changes["moved"]) == ([{"from": 2, "into": [2, 3]}], [], 1)
    merged = db.write(make_result(graph, [1] * 5 + [2] * 7 + [0] * 6), "community")
    assert merged.details["run"]["changes"]["merges"] == [{"from": [2, 3], "into": 2}]
    again = db.write(make_result(graph, [1] * 5 + [0] * 7 + [2] * 4 + [3] * 2), "community")
    assert again.labels[-1] == read_labels(cypher)[17] == 4  # 3 meant another cluster
    assert cypher("MATCH (c:GraphclustCluster {id: 0}) RETURN c.title") == [("Chess",)]


def test_write_of_another_selection_requires_replace(db, cypher, graph):
    db.cluster("mst", k=3, name="community", **PEOPLE)
    db.cluster("mst", k=2, name="community", **(PEOPLE | {"key": "name"}))
    ages = {"query": "MATCH (node:Person) WHERE node.id < 5 RETURN node", "properties": "age", "k": 2}
    with pytest.raises(DatabaseError, match="replace=True"):
        db.cluster("mst", name="community", **ages)
    db.cluster("mst", name="community", replace=True, **ages)
    assert sum(value is not None for value in read_labels(cypher).values()) == 5


def test_rerun_repairs_duplicated_and_altered_relationships(db, cypher, graph):
    db.write(make_result(graph, THIRDS), "community", relationships=True)
    before = read_visible_run(cypher)
    cypher("MATCH (a {id: 0})-[r:CO_CLUSTERED]->(b) CREATE (a)-[again:CO_CLUSTERED]->(b) SET again = properties(r)")
    cypher(
        "MATCH ({id: 1})-[r:CO_CLUSTERED]->(), ({id: 2})-[s:CO_CLUSTERED]->() SET r.probability = [1], s = {run: s.run}"
    )
    cypher("MATCH (a:Person {id: 3}), (b:City) CREATE (a)-[:CO_CLUSTERED {run: 'community'}]->(b)")
    db.write(make_result(graph, THIRDS), "community")
    assert read_visible_run(cypher) == before


def test_statements_cause_no_server_notification(server, cypher, caplog):
    create_sample_graph(cypher)
    with neo4j.GraphDatabase.driver(server.uri, auth=server.auth) as user_driver:
        db = graphclust.neo4j.connect(user_driver)
        db.cluster("mst", k=3, name="community", **PEOPLE)
        db.drop("community")
        assert not caplog.records
        user_driver.execute_query("MATCH (n) RETURN id(n)")
        assert "deprecated" in caplog.text


SPECIAL_NAMES = [
    "a`b",
    "``",
    "back\\slash\\",
    "C:\\users",
    'it\'s "so"',
    "two words",
    "群集",
    "x`}) DETACH DELETE n //",
    "$p {0}\n",
]


@pytest.mark.parametrize("name", SPECIAL_NAMES)
def test_write_accepts_names_with_special_characters(db, cypher, name):
    cypher("CREATE (:Bystander)")
    graph = nx.path_graph(4)
    nx.set_edge_attributes(graph, {(0, 1): 1, (1, 2): 9, (2, 3): 1}, name)
    db.load(graph, name, name, key=name + "k")
    before = read_snapshot(cypher)
    db.write(make_result(db.read(name, name, distance=name, key=name + "k"), [0, 0, 1, 1]), name)
    text = "MATCH (n) WHERE labels(n) = [$name] RETURN n[$name + 'k'] AS key, n[$name] ORDER BY key"
    assert cypher(text, name=name) == [(0, 0), (1, 0), (2, 1), (3, 1)]
    db.drop(name)
    assert read_snapshot(cypher) == before


@pytest.mark.parametrize("name", ["", "a\\u0060b", "nul\0", 5])
def test_write_refuses_names_that_cypher_cannot_quote(db, graph, name):
    with pytest.raises(InputError, match="name"):
        db.write(make_result(graph, THIRDS), name)
    with pytest.raises(InputError, match="label"):
        db.read(name)


def test_write_statements_are_planned_without_scans(db, cypher, driver, graph):
    texts = set()
    instrumented = Database(InstrumentedStore(db.store, texts.add))
    instrumented.write(
        replace(make_result(graph, THIRDS), levels=np.array([THIRDS // 2, THIRDS])), "community", relationships=True
    )
    instrumented.write(make_result(graph, THIRDS // 2, seed=1), "community")
    instrumented.drop("community")
    batched = [text for text in texts if text.startswith("UNWIND")]
    assert len(batched) >= 9

    def list_operators(plan):
        return [plan["operatorType"], *(name for child in plan.get("children", []) for name in list_operators(child))]

    for text in batched:
        assert not [
            name for name in list_operators(driver.execute_query(f"EXPLAIN {text}").summary.plan) if "Scan" in name
        ]
