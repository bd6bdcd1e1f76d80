from datetime import date

import numpy as np
import pytest

import graphclust
from graphclust import InputError
from tests.support.sample_graph import (
    PEOPLE,
    create_sample_graph,
    read_labels,
    read_run_properties,
    read_snapshot,
    read_visible_run,
)

OLD_NODES = "MATCH (n:Person) WHERE n.id < 18 RETURN properties(n) ORDER BY n.id"
JOIN = "MERGE (a:Person {id: $a}) MERGE (b:Person {id: $b}) CREATE (a)-[:KNOWS {weight: $w}]->(b)"


@pytest.mark.parametrize("key", ["id", None])
def test_assign_on_graph_labels_reachable_nodes_only(db, cypher, key):
    create_sample_graph(cypher)
    db.cluster(name="community", k=3, relationships=True, **(PEOPLE | {"key": key}))
    nodes, pairs, _ = read_visible_run(cypher)
    old_properties = cypher(OLD_NODES)
    for a, b, w in ((20, 0, 1), (20, 1, 1), (21, 2, 1), (21, 8, 1), (22, 20, 3), (23, 24, 1)):
        cypher(JOIN, a=a, b=b, w=w)
    summary = db.assign("community")
    assert (summary["assigned"], summary["unassigned"], summary["counts"]["nodes"]) == (3, 2, 21)
    after, same_pairs, clusters = read_visible_run(cypher)
    assert (after[:18], same_pairs, cypher(OLD_NODES)) == (nodes, pairs, old_properties)
    certain, ambiguous, chained, *unreachable = after[18:]
    assert certain[1] == chained[1] == nodes[0][1]
    assert certain[2] > 0.9
    assert 0.4 < ambiguous[2] <= 0.5
    assert unreachable == [(23, None, None), (24, None, None)]
    assert sum(size for _, size, *_ in clusters) == len(db.show("community").result.labels) == 21
    assert db.assign("community")["assigned"] == 0
    db.drop("community")
    assert cypher("MATCH (n:Person) WHERE any(k IN keys(n) WHERE k STARTS WITH 'community') RETURN n") == []


def test_assign_on_long_chain_reaches_its_end(db, cypher):
    create_sample_graph(cypher)
    old = db.cluster("mst", k=3, name="community", **PEOPLE)
    for a in range(17, 47):
        cypher(JOIN, a=a, b=a + 1, w=1)
    assert db.assign("community")["assigned"] == 30
    assert read_labels(cypher)[47] == old.labels[17]


def test_assign_on_points_leaves_outlier_without_values(db, cypher):
    rng = np.random.default_rng(0)
    db.load(rng.normal(size=(60, 2)) + np.repeat([[0, 0], [20, 0]], 30, axis=0), "Sample", None)
    old = db.cluster("mst", label="Sample", vector="vector", key="id", k=2, name="part")
    cypher("CREATE (:Sample {id: 60, vector: [20.1, 0]}), (:Sample {id: 61, vector: [0.0, 300]})")
    assert db.assign("part")["unassigned"] == 1
    assert read_run_properties(cypher, "part").keys() == set(range(61))
    assert db.assign("part", assign_all=True)["assigned"] == 1
    labels, confidence = read_labels(cypher, "part", "Sample"), read_labels(cypher, "partConfidence", "Sample")
    assert (labels[60], labels[61]) == (old.labels[-1], old.labels[0])
    assert (confidence[0], confidence[60], confidence[61]) == (None, pytest.approx(1), pytest.approx(0, abs=0.05))
    assert db.show("part").doubtful().index.tolist() == [61, 60]


@pytest.mark.parametrize("source", [{"vector": "vector"}, {"relationship": "NEAR", "distance": "distance"}])
def test_assign_on_threshold_run_applies_the_threshold(db, cypher, source):
    coordinates = [0, 1, 10, 11, 2.4, 3.8, 5.3, 20, 21]
    db.load(coordinates, "Sample")
    cypher("MATCH (n:Sample) WHERE n.id > 3 REMOVE n:Sample")
    db.cluster("threshold", label="Sample", key="id", r=1.5, name="entity", **source)
    cypher("MATCH (n) WHERE n.vector IS NOT NULL SET n:Sample")
    assert db.assign("entity")["assigned"] == 5
    labels = read_labels(cypher, "entity", "Sample")
    expected = graphclust.threshold_clusters(coordinates, 1.5).labels
    assert graphclust.metrics.compare(expected, [labels[i] for i in range(9)]).rand == 1


def test_assign_on_diameter_or_unrepeatable_run_is_refused(db, cypher):
    create_sample_graph(cypher)
    db.cluster("diameter", label="Person", properties="age", max_diameter=1, name="band")
    before = read_snapshot(cypher)
    with pytest.raises(InputError, match="max_diameter"):
        db.assign("band")
    assert read_snapshot(cypher) == before
    dated = {
        "query": "MATCH (node:Person) WHERE $day < date() RETURN node",
        "query_parameters": {"day": date(2020, 1, 1)},
    }
    db.cluster("mst", k=2, properties="id", name="dated", **dated)
    with pytest.raises(InputError, match="cannot be read again"):
        db.assign("dated")
