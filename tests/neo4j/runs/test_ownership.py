import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest

from graphclust import DatabaseError
from graphclust.neo4j import Database
from tests.support.sample_graph import (
    PEOPLE,
    THIRDS,
    InstrumentedStore,
    create_sample_graph,
    make_result,
    read_labels,
    read_run_properties,
    read_snapshot,
    read_visible_run,
    reuse_ids,
)


@pytest.mark.parametrize("key", ["id", None])
def test_rerun_removes_values_of_node_that_left_the_selection(db, cypher, key):
    create_sample_graph(cypher)
    options = PEOPLE | {"key": key}
    db.write(make_result(db.read(**options), THIRDS), "community")
    cypher("MATCH (n:Person {id: 0}) REMOVE n:Person SET n:Former")
    assert db.cluster("mst", k=3, name="community", **options).details["run"]["changes"]["left"] == 1
    assert cypher("MATCH (n:Former) RETURN n.community, n.communityConfidence, COUNT {(n)-[:!KNOWS]-()}") == [
        (None, None, 0)
    ]


@pytest.mark.parametrize(
    "setup",
    [
        "MATCH (n:Person {id: 4}) SET n.community = 0",
        "MATCH (n:Person {id: 4}) SET n.communityConfidence = 'high'",
        "MATCH (a:Person {id: 4}), (b:City) CREATE (a)-[:CO_CLUSTERED {run: 'community'}]->(b)",
        "CREATE (:GraphclustRun {name: 'community'})",
        "CREATE (:GraphclustRun {name: 'community', format: 3, version: '9.0'})",
    ],
)
def test_first_write_over_foreign_data_is_refused(db, cypher, graph, setup):
    cypher(setup)
    before = read_snapshot(cypher)
    with pytest.raises(DatabaseError, match=r"another name|Upgrade"):
        db.write(make_result(graph, THIRDS), "community", replace=True)
    assert read_snapshot(cypher) == before


@pytest.mark.parametrize("key", ["id", None])
def test_run_survives_new_node_ids(db, cypher, key):
    create_sample_graph(cypher)
    db.write(make_result(db.read(**(PEOPLE | {"key": key})), THIRDS), "community")
    cypher("MATCH (n:Person) WITH n, properties(n) AS p CREATE (m:Person) SET m = p DETACH DELETE n")
    assert sorted(db.show("community").result.labels) == THIRDS.tolist()
    assert db.drop("community")["nodes"] == 18
    assert read_run_properties(cypher) == {}


@pytest.mark.parametrize("key", ["id", None, "bare"])
def test_write_skips_node_at_reused_id(db, cypher, key):
    create_sample_graph(cypher)
    ((element_ids,),) = cypher("MATCH (n:Person) WHERE n.id IN [0, 7] RETURN collect(elementId(n))")
    if key == "bare":
        cypher("MATCH (n:Person) SET n = {}")
    result = make_result(db.read(**(PEOPLE | {"key": "id" if key == "id" else None})), THIRDS)
    reuse_ids(
        cypher,
        f"MATCH (n) WHERE elementId(n) IN {element_ids}",
        ":Person" if key == "bare" else ":Person {id: $i + j, name: 'new', age: 20}",
    )
    cypher("MATCH (n:Person) SET n.age = 1, n.visits = 2")
    with pytest.warns(UserWarning, match="2 nodes were deleted or changed"):
        db.write(result, "community", relationships=True)
    text = "MATCH (n:Person) WHERE n.community IS NOT NULL OR EXISTS {(n)-[:!KNOWS]-()} RETURN EXISTS {(n)-[:KNOWS]-()}"
    assert cypher(text) == [(True,)] * 16
    assert cypher("MATCH (c:GraphclustCluster) RETURN sum(c.size)") == [(16,)]


@pytest.mark.parametrize("key", ["id", None])
def test_rerun_counts_node_at_reused_id_as_new(db, cypher, key):
    create_sample_graph(cypher)
    db.cluster("threshold", r=2, name="community", **(PEOPLE | {"key": key}))
    created = reuse_ids(cypher, "MATCH (n:Person {id: 7})", ":Person {id: $i + j}")
    run = db.cluster("threshold", r=2, name="community", **(PEOPLE | {"key": key})).details["run"]
    assert len(created) <= run["changes"]["joined"] == run["counts"]["nodes"] - 17
    assert (run["changes"]["kept"], run["changes"]["left"]) == (17, 1)


def test_write_skips_node_whose_cluster_the_user_commits_meanwhile(db, cypher, driver):
    create_sample_graph(cypher)
    result = make_result(db.read(**PEOPLE), THIRDS)
    with driver.session() as session, session.begin_transaction() as transaction, ThreadPoolExecutor(1) as pool:
        transaction.run("MATCH (n:Person {id: 4}) SET n.community = 'mine'").consume()
        with pytest.warns(UserWarning, match="1 nodes"):
            future = pool.submit(db.write, result, "community", relationships=True)
            while not future.done() and not cypher("SHOW TRANSACTIONS YIELD status WHERE status STARTS WITH 'Blocked'"):
                time.sleep(0.01)
            transaction.commit()
            future.result()
    nodes, pairs, clusters = read_visible_run(cypher)
    assert (nodes[4][1], clusters[0][1]) == ("mine", 5)
    assert pairs and not [pair for pair in pairs if 4 in pair[:2]]
    assert read_run_properties(cypher)[4] == {"community"}


def test_write_skips_node_deleted_between_batches(db, cypher, in_batches):
    create_sample_graph(cypher)
    result, commits = make_result(db.read(**PEOPLE), THIRDS), count()

    def delete(text):
        if text == "COMMITTED" and next(commits) == 2:
            cypher("MATCH (n:Person {id: 7}) DETACH DELETE n")

    with pytest.warns(UserWarning, match="1 nodes"):
        Database(InstrumentedStore(db.store, delete)).write(result, "community")
    assert read_labels(cypher) == {i: THIRDS[i] for i in range(18) if i != 7}
    assert [size for _, size, *_ in read_visible_run(cypher)[2]] == [6, 5, 6]


@pytest.mark.parametrize("key", ["id", None])
@pytest.mark.parametrize("label", ["Shop", "Person"])
def test_drop_keeps_equal_value_of_the_user_at_reused_id(db, cypher, key, label):
    create_sample_graph(cypher)
    db.cluster("threshold", r=2, name="community", **(PEOPLE | {"key": key}))
    value = read_labels(cypher)[7]
    created = reuse_ids(cypher, "MATCH (n:Person {id: 7})", f":{label} {{id: $i + j, community: {value}}}")
    assert db.drop("community")["nodes"] == 17
    text = "MATCH (n) WHERE elementId(n) IN $ids RETURN DISTINCT n.community"
    assert cypher(text, ids=created) == [(value,)]


@pytest.mark.parametrize("key", ["id", None])
def test_values_stay_owned_after_key_and_other_properties_change(db, cypher, key):
    create_sample_graph(cypher)
    options = PEOPLE | {"key": key, "k": 3, "name": "community"}
    db.cluster("mst", **options)
    cypher("MATCH (n:Person) SET n.id = n.id + 100, n.name = 'renamed' + n.id")
    assert not key or db.show("community").result.nodes == list(range(100, 118))
    run = db.cluster("mst", **options).details["run"]
    assert (run["changes"]["kept"], run["counts"]["corrected"]) == (18, 0)
    cypher("MATCH (n:Person) REMOVE n:Person, n.name SET n.id = n.id + 100")
    db.drop("community")
    assert read_run_properties(cypher) == {}


def test_rerun_gives_copy_of_a_node_its_own_marker(db, cypher, graph):
    db.cluster("mst", k=3, name="community", **PEOPLE)
    cypher("MATCH (n:Person {id: 7}) CREATE (n)-[:KNOWS {weight: 5}]->(m:Person) SET m = properties(n), m.id = 18")
    run = db.cluster("mst", k=3, name="community", **PEOPLE).details["run"]
    assert (run["changes"]["kept"], run["changes"]["joined"], run["counts"]["corrected"]) == (18, 1, 0)
    assert cypher("MATCH (n:Person) RETURN count(DISTINCT n.communityMarker)") == [(19,)]


@pytest.mark.parametrize("key", ["id", None])
def test_cluster_corrected_by_hand_stays_through_reruns_and_drop(db, cypher, key):
    create_sample_graph(cypher)
    graph = db.read(**(PEOPLE | {"key": key}))
    db.write(make_result(graph, THIRDS), "community")
    cypher("MATCH (n:Person {id: 4}) SET n.community = 3")
    cypher("MATCH (n:Person {id: 5}) SET n.communityConfidence = 'checked'")
    for seed in (1, 2):
        run = db.write(make_result(graph, np.arange(18) // 3, seed), "community").details["run"]
        assert (run["counts"]["corrected"], run["counts"]["skipped"], run["counts"]["nodes"]) == (1, 0, 17)
        assert [node for node, label in read_labels(cypher).items() if label == 3] == [4]
        assert read_run_properties(cypher)[4] == {"community"}
    assert db.drop("community")["kept"] == 1
    assert read_run_properties(cypher) == {4: {"community"}, 5: {"communityConfidence"}}


def test_rerun_labels_node_again_after_its_correction_is_removed(db, cypher, graph):
    db.write(make_result(graph, THIRDS), "community")
    cypher("MATCH (n:Person {id: 4}) SET n.community = 2")
    db.write(make_result(graph, THIRDS), "community")
    cypher("MATCH (n:Person {id: 4}) REMOVE n.community")
    db.write(make_result(graph, THIRDS), "community")
    assert read_labels(cypher) == dict(enumerate(THIRDS))


def test_rerun_after_another_tool_overwrote_the_property_is_refused(db, cypher, graph):
    db.write(make_result(graph, THIRDS), "community")
    cypher("MATCH (n:Person) SET n.community = n.id")
    with pytest.raises(DatabaseError, match=r"REMOVE n\.`community`"):
        db.write(make_result(graph, THIRDS), "community")
