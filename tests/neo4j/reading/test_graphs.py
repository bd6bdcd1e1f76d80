"""Graphs of several kinds: weights and keys by type, projections beside direct relationships, and node features."""

from collections import Counter

import networkx as nx
import numpy as np
import pytest

from graphclust import InputError
from graphclust.neo4j.reading.attributes import read_attributes, read_shared_neighbors
from graphclust.neo4j.reading.decisions import read_decisions
from tests.support.procedure_calls import get_edges

ACCOUNTS = {"label": "Account", "key": "id"}
ALL_TYPES = {"relationship": ["HAS_PHONE", "USES", "PAID"], "through": ["Phone", "Device"]}


@pytest.fixture
def bank(cypher):
    cypher(
        "CREATE (a:Account {id: 0, v: [1.0, 0.0], x: 1, y: 2}), (b:Account {id: 1, v: [], x: 3, y: 4}), "
        "(c:Account {id: 2, v: [0.0, 2.0]}), (d:Account:Closed {id: 3}), "
        "(p:Phone {number: '555', country: 'no'}), (q:Phone {number: '777', country: 'no'}), (e:Device {name: 'e'}), "
        "(a)-[:HAS_PHONE]->(p), (b)-[:HAS_PHONE]->(p), (d)-[:HAS_PHONE]->(q), "
        "(a)-[:USES]->(e), (b)-[:USES]->(e), (c)<-[:USES]-(e), "
        "(c)-[:PAID {amount: 4}]->(d), (c)-[:PAID {amount: '6'}]->(d), (a)-[:PAID {amount: 1}]->(b), "
        "(b)-[:KNOWS]->(c), (a)-[:KNOWS]->(b)"
    )


def test_read_with_type_weights_scales_and_adds_types(db, bank):
    def read_edges(relationship, **options):
        return get_edges(db.read(relationship=relationship, **ACCOUNTS, **options))

    assert read_edges({"PAID": 1, "KNOWS": 0}) == {(0, 1): 1, (2, 3): 1}
    assert read_edges({"PAID": 2, "KNOWS": 0.5}) == {(0, 1): 2.5, (1, 2): 0.5, (2, 3): 2}
    assert read_edges({"PAID": 2, "KNOWS": 0.5}, similarity="amount") == {(0, 1): 2.5, (1, 2): 0.5, (2, 3): 20}
    assert read_edges(["PAID", "KNOWS"], similarity={"PAID": "amount"}) == {(0, 1): 2, (1, 2): 1, (2, 3): 10}
    assert read_edges("PAID", distance={"PAID": "amount"}) == {(0, 1): 1, (2, 3): 4}
    with pytest.raises(InputError, match="give each type a weight"):
        read_edges(["PAID", "KNOWS"], similarity="amount")
    with pytest.raises(InputError, match="Did you mean 'amount'"):
        read_edges({"PAID": 1, "KNOWS": 1}, similarity="amont")


def test_read_with_weights_stored_as_text_requires_their_meaning(db, cypher):
    cypher("CREATE (:P {id: 0})-[:R {weight: '0.5', id: '7'}]->(:P {id: 1})")
    with pytest.raises(InputError, match=r"carry numbers \('weight'\)"):
        db.read("P", "R")
    assert get_edges(db.read("P", "R", similarity="weight", key="id")) == {(0, 1): 0.5}


def test_read_with_through_keeps_named_direct_relationships(db, bank):
    expected = {(0, 1): 2.5, (0, 2): 0.5, (1, 2): 0.5, (2, 3): 1}
    assert get_edges(db.read(**ACCOUNTS, **ALL_TYPES, weighted=False)) == expected
    assert get_edges(db.read(**ACCOUNTS, through="Phone")) == {(0, 1): 1}


def test_read_with_weighted_projections_matches_networkx(db, cypher):
    cypher("UNWIND range(0, 19) AS i CREATE (:Account {id: i})")
    weights, expected = {"HAS_PHONE": 3, "USES": 0.1, "PAID": 0.5}, Counter()
    for seed, (label, name) in enumerate([("Phone", "HAS_PHONE"), ("Device", "USES")]):
        graph = nx.bipartite.random_graph(20, 8, 0.2, seed=seed)
        text = f"UNWIND $e AS e MATCH (a:Account {{id: e[0]}}) MERGE (b:{label} {{id: e[1]}}) CREATE (a)-[:{name}]->(b)"
        cypher(text, e=list(map(sorted, graph.edges)))
        for a, b, weight in nx.bipartite.collaboration_weighted_projected_graph(graph, range(20)).edges(data="weight"):
            expected[min(a, b), max(a, b)] += weights[name] * weight
    cypher("MATCH (a:Account), (b:Account {id: a.id + 1}) CREATE (b)-[:PAID {amount: b.id}]->(a)")
    expected.update({(a, a + 1): weights["PAID"] * (a + 1) for a in range(19)})
    graph = db.read(**ACCOUNTS, relationship=weights, through=["Phone", "Device"], similarity="amount")
    assert get_edges(graph) == pytest.approx(dict(expected))


@pytest.mark.parametrize("label", ["B", "it's \\ `b` \\user"])
def test_write_with_key_for_each_label_tells_equal_values_apart(db, cypher, label):
    cypher(
        "CREATE (a:A {id: 1})-[:R]->(b {code: 1}), (:A {id: 2})-[:R]->(c {code: 'x'}) SET b:$($label), c:$($label)",
        label=label,
    )
    options = {"relationship": {"R": 1}, "key": {"A": "id", label: "code"}}
    assert get_edges(db.read(**options)).keys() == {("A:1", f"{label}:1"), ("A:2", f"{label}:x")}
    db.cluster("mst", k=2, name="part", **options)
    assert cypher("MATCH (a:A)-[:R]->(b) RETURN a.part, b.part ORDER BY a.id") == [(0, 0), (1, 1)]
    assert db.drop("part")["nodes"] == 4
    with pytest.raises(InputError, match="Did you mean 'code'"):
        db.read(relationship="R", key={"A": "id", label: "cod"}, skip_incomplete=True)


def test_read_with_relationship_and_values_attaches_features(db, bank, cypher):
    options = {**ACCOUNTS, "relationship": "KNOWS"}
    graph = db.read(**options, vector="v", metric="cosine")
    assert get_edges(graph) == get_edges(db.read(**options))
    assert (graph.features.mask.tolist(), graph.features.points.metric) == ([True, False, True, False], "cosine")
    np.testing.assert_array_equal(graph.features.points.values, [[1, 0], [0, 2]])
    query = "MATCH (source)-[:KNOWS]->(target) RETURN source, target"
    features = db.read(**ACCOUNTS, query=query, properties=["x", "y"]).features
    assert (features.mask.tolist(), features.points.values.tolist()) == ([True, True, False, False], [[1, 2], [3, 4]])
    cypher("MATCH (n:Account {id: 1}) REMOVE n.y")
    with pytest.raises(InputError, match="have no 'y', such as 1"):
        db.read(**options, properties=["x", "y"])
    assert db.read(**options, properties=["x", "y"], skip_incomplete=True).features.mask.tolist() == [
        True,
        *[False] * 3,
    ]
    with pytest.raises(InputError, match="columns of a table"):
        db.cluster("anticluster", k=2, **ACCOUNTS, query=query, properties=["x"])


def test_read_decisions_returns_pairs_that_are_not_edges(db, bank):
    graph = db.read(**ACCOUNTS, weighted=False, must_link="KNOWS", cannot_link="NOT_SAME")
    assert get_edges(graph).keys() == {(0, 1), (2, 3)}
    assert read_decisions(db.store, graph.keys) == {"must_link": [(0, 1), (1, 2)], "cannot_link": []}
    with pytest.raises(InputError, match="Did you mean 'KNOWS'"):
        read_decisions(db.store, db.read(**ACCOUNTS, weighted=False, must_link="KNOW").keys)


def test_read_shared_neighbors_returns_captions_and_incidence(db, bank):
    keys = db.read(**ACCOUNTS, **ALL_TYPES, weighted=False).keys
    incidence, labels, captions = read_shared_neighbors(db.store, keys)
    members = {
        (labels[j], captions[j]): np.flatnonzero(column).tolist() for j, column in enumerate(incidence.toarray().T)
    }
    assert members.keys() == {("Device", "e"), ("Phone", "555")}
    assert (members["Device", "e"], members["Phone", "555"]) == ([0, 1, 2], [0, 1])
    assert set(read_attributes(db.store, keys)) >= {"x", "y", "labels"}
