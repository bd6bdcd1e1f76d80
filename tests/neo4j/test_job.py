import numpy as np
import pandas as pd
import pytest

import graphclust
from graphclust import DatabaseError, InputError
from graphclust.neo4j import Database, transactions
from graphclust.registry import METHODS
from tests.support.sample_graph import (
    PEOPLE,
    THIRDS,
    InstrumentedStore,
    create_sample_graph,
    make_result,
    read_labels,
    read_run_properties,
    read_snapshot,
)

JOBS = {
    "forest": PEOPLE | {"k": 3},
    "mst": PEOPLE | {"k": 3},
    "threshold": PEOPLE | {"threshold": 2},
    "diameter": {"label": "Person", "properties": "position", "max_diameter": 10},
    "entities": PEOPLE | {"threshold": 2},
    "consensus": {"label": "Person", "properties": ["louvain", "team"], "k": 3},
    "ensemble": PEOPLE | {"k": 3, "n_runs": 4, "members": ["leiden"]},
}


def test_jobs_cover_every_method():
    assert {*JOBS, "anticluster"} == set(METHODS)


@pytest.mark.parametrize("method", JOBS)
def test_cluster_with_each_method_stores_a_result_that_reads_back(db, cypher, method):
    create_sample_graph(cypher)
    cypher("MATCH (n:Person) SET n.position = n.id / 6 * 100 + n.id, n.louvain = 7 - n.id / 6, n.team = 't' + n.id / 6")
    cypher("MATCH (n:Person {id: 3}) REMOVE n.team")
    plan = db.dry_run(method, name="community", **JOBS[method])
    written = db.cluster(method, name="community", **JOBS[method])
    assert plan["properties"] == written.details["run"]["properties"]
    assert set().union(*read_run_properties(cypher).values()) == set(plan["properties"])
    assert cypher("MATCH (:Person)-[r:!KNOWS]-() RETURN r") == []
    rows = read_labels(cypher)
    assert graphclust.metrics.compare(THIRDS, [rows[i] for i in range(18)]).rand == 1
    stored = db.show("community").result
    assert stored.probability_kind == written.probability_kind
    pd.testing.assert_frame_equal(stored.to_frame(), written.to_frame())
    pd.testing.assert_frame_equal(stored.consensus_edges(), written.consensus_edges())


def test_cluster_with_anticluster_takes_mixed_properties_and_keeps_labels(db, cypher):
    create_sample_graph(cypher)
    cypher("MATCH (n:Person) SET n.sex = ['f', 'm'][n.id % 2], n.town = ['a', 'b', null][n.id % 3]")
    options = {"label": "Person", "key": "id", "properties": ["age", "town"], "categories": ["sex"], "name": "arm"}
    for sizes in ([6, 12], [12, 6]):
        result = db.cluster("anticluster", sizes=sizes, **options)
        rows = cypher("MATCH (n:Person) RETURN n.arm, n.sex, count(*) ORDER BY n.arm, n.sex")
        assert rows == [(arm, sex, sizes[arm] // 2) for arm in (0, 1) for sex in "fm"]
    assert result.parameters["categories"] == ["sex"]
    table = db.read_properties(["age", "town"], label="Person", key="id")
    assert db.write(graphclust.anticlusters(table, 3), "arm").n_clusters == 3


def test_dry_run_counts_and_checks_without_writing(db, cypher, graph):
    before = read_snapshot(cypher)
    plan = db.dry_run(name="community", relationships=True, **PEOPLE)
    assert plan["counts"] == {"nodes": 18, "edges": 47, "columns": 0}
    with pytest.raises(DatabaseError, match="'age'"):
        db.dry_run(name="age", **PEOPLE)
    assert read_snapshot(cypher) == before
    assert 0 < len(db.cluster(name="community", k=3, **PEOPLE).consensus_pairs) <= plan["most_relationships"]


def test_dry_run_with_hierarchy_checks_the_levels_property(db, cypher, graph):
    db.cluster(name="community", k=3, **PEOPLE)
    cypher("MATCH (n:Person {id: 4}) SET n.communityLevels = 'mine'")
    db.dry_run(name="community", k=3, **PEOPLE)
    for run in (db.dry_run, db.cluster):
        with pytest.raises(DatabaseError, match="'communityLevels'"):
            run(name="community", hierarchy=True, **PEOPLE)


@pytest.mark.parametrize("n_dimensions", [2, 400])
def test_dry_run_predicts_whether_vectors_are_written_in_batches(db, monkeypatch, n_dimensions):
    monkeypatch.setattr(transactions, "MAX_TRANSACTION_SIZE", 200)
    db.load(np.random.default_rng(0).normal(size=(30, n_dimensions)), "Sample", None)
    options, texts = {"label": "Sample", "vector": "vector", "k": 2, "name": "part"}, []
    is_one_transaction = db.dry_run("mst", **options)["one_transaction"]
    Database(InstrumentedStore(db.store, texts.append)).cluster("mst", **options)
    assert is_one_transaction == (n_dimensions == 2) == (not any("SET n.revision" in text for text in texts))


def test_cluster_with_failed_write_keeps_the_result_on_the_error(db, cypher, graph):
    def fail_on_write(text):
        if "GraphclustLedger" in text:
            raise DatabaseError("The disk is full.")

    before = read_snapshot(cypher)
    with pytest.raises(DatabaseError, match="disk") as failure:
        Database(InstrumentedStore(db.store, fail_on_write)).cluster("mst", k=3, name="community", **PEOPLE)
    assert read_snapshot(cypher) == before
    db.write(failure.value.result, "community")
    assert read_labels(cypher) == dict(enumerate(THIRDS))


def test_rerun_keeps_the_choice_of_relationships(db, cypher, graph):
    for option, expected in ((None, False), (True, True), (None, True), (False, False), (None, False)):
        db.write(make_result(graph, THIRDS), "community", relationships=option)
        assert cypher("RETURN EXISTS { (:Person)-[:!KNOWS]-() }") == [(expected,)]


def test_cluster_with_links_and_vectors_is_refused_by_a_method_without_features(db, cypher, graph):
    with pytest.raises(InputError, match="method='mst' clusters either"):
        db.cluster("mst", k=3, properties="age", **PEOPLE)


def test_cluster_with_links_and_vectors_labels_an_isolated_node_by_its_vector(db, cypher):
    create_sample_graph(cypher, size=20)
    cypher("MATCH (n:Person) SET n.v = [10.0 * (n.id / 20), n.id % 20 / 10.0]")
    cypher("CREATE (:Person {id: 60, v: [10.0, 0.25]})")
    db.cluster(k=3, vector="v", name="community", **PEOPLE)
    cypher("CREATE (:Person {id: 61, v: [20.0, 0.25]})")
    assert db.assign("community")["assigned"] == 1
    labels = read_labels(cypher)
    assert graphclust.metrics.compare([*np.arange(60) // 20, 1, 2], [labels[node] for node in range(62)]).rand == 1
