import networkx as nx
import pytest

import graphclust
from tests.support.sample_graph import (
    read_labels,
)

OPTIONS = {
    "label": "Person",
    "relationship": "KNOWS",
    "key": "id",
    "hierarchy": True,
    "max_cluster_size": 8,
    "name": "c",
}


@pytest.fixture
def first(db):
    db.load(nx.Graph(nx.planted_partition_graph(6, 25, 0.3, 0.01, seed=0).edges), "Person", "KNOWS")
    return db.cluster(**OPTIONS)


def read_changed(cypher):
    return {community for (community,) in cypher("MATCH (c:GraphclustCluster {changed: true}) RETURN c.community")}


def test_rerun_equals_the_update_in_python_and_keeps_summaries(db, cypher, first):
    before = read_labels(cypher, "cLevels")
    cypher("MATCH (c:GraphclustCluster) SET c.summary = c.community")
    cypher("MATCH (n:Person {id: 3}) CREATE (n)-[:KNOWS]->(:Person {id: 150})")
    cypher("MATCH (n:Person {id: 140}) DETACH DELETE n")
    graph = db.read("Person", "KNOWS", key="id")
    expected = graphclust.forest_clusters(graph, hierarchy=True, max_cluster_size=8, previous=first)
    db.cluster(**OPTIONS)
    after, table = read_labels(cypher, "cLevels"), expected.get_hierarchy()
    assert after == dict(zip(expected.nodes, expected.levels.T.tolist(), strict=True))
    assert sum(after.get(node) == path for node, path in before.items()) >= 135
    assert read_changed(cypher) == set(table["community"][table["changed"]])
    assert cypher("MATCH (c:GraphclustCluster {changed: false}) RETURN DISTINCT c.summary = c.community") == [(True,)]
    assert "level_1" in db.show("c").members(0, level=0)


def test_rerun_on_unchanged_data_changes_no_cluster_and_a_new_edge_changes_its_own(db, cypher, first):
    db.cluster(**OPTIONS)
    assert read_changed(cypher) == set()
    ((path,),) = cypher(
        "MATCH (a:Person), (b:Person) WHERE a.id < b.id AND a.c = b.c AND NOT (a)--(b) "
        "WITH a, b ORDER BY a.id, b.id LIMIT 1 CREATE (a)-[:KNOWS]->(b) RETURN a.cLevels"
    )
    db.cluster(**OPTIONS)
    assert read_changed(cypher) >= {100 * cluster + level for level, cluster in enumerate(path)}


def test_rerun_after_assign_and_a_correction_keeps_the_other_nodes(db, cypher, first):
    cypher("MATCH (n:Person {id: 3}) CREATE (n)-[:KNOWS]->(:Person {id: 150})")
    assert db.assign("c")["assigned"] == 1
    cypher("MATCH (n:Person {id: 60}) SET n.c = -7")
    run = db.cluster(**OPTIONS).details["run"]
    assert (run["counts"]["corrected"], run["changes"]["joined"]) == (1, 0)
    assert run["changes"]["kept"] >= 140


@pytest.mark.parametrize(("write_options", "seed"), [({"incremental": False}, None), ({}, 5)])
def test_rerun_without_incremental_or_with_another_seed_clusters_afresh(db, cypher, first, write_options, seed):
    cypher("MATCH (n:Person) WHERE n.id % 20 = 0 DETACH DELETE n")
    fresh = db.cluster(**(OPTIONS | {"name": None}), seed=seed)
    assert graphclust.metrics.compare(fresh.labels, db.cluster(seed=seed, **write_options, **OPTIONS).labels).rand == 1
