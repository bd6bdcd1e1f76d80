import pytest

from tests.support.sample_graph import PEOPLE, THIRDS, create_sample_graph, make_result

ADDITIONS = {
    "title": "MATCH (c:GraphclustCluster {id: 2}) SET c.title = 'Chess'",
    "label": "MATCH (c:GraphclustCluster {id: 2}) SET c:Reviewed",
    "relationship": "MATCH (c:GraphclustCluster {id: 2}), (n:City) CREATE (n)-[:HOSTS]->(c)",
    "typical": "MATCH (c:GraphclustCluster {id: 2}), (n:City) CREATE (c)-[:TYPICAL_MEMBER {run: c.run}]->(n)",
}


@pytest.fixture
def graph(db, cypher):
    create_sample_graph(cypher)
    graph = db.read(**PEOPLE)
    db.write(make_result(graph, THIRDS), "community", relationships=True)
    return graph


@pytest.mark.parametrize("addition", ADDITIONS)
@pytest.mark.parametrize("is_drop", [False, True])
def test_vanishing_cluster_with_an_addition_is_archived(db, cypher, graph, addition, is_drop):
    cypher(ADDITIONS[addition])
    text = "MATCH (c {run: 'community', id: 2}) RETURN properties(c), c:Reviewed, COUNT { (c)--(:City) }"
    before = cypher(text)
    merged = make_result(graph, [0] * 6 + [1] * 7 + [0] * 5)
    counts = db.drop("community") if is_drop else db.write(merged, "community").details["run"]["counts"]
    assert counts["archived"] == 1
    assert cypher(text) == before
    assert cypher("MATCH (c:GraphclustArchive) RETURN c.id, c:GraphclustCluster") == [(2, False)]
    assert cypher("MATCH (:GraphclustArchive)-[r {generated: true}]-() RETURN r") == []
    assert db.read(weighted=False).n_nodes == 19


def test_rerun_keeps_typical_member_of_the_user(db, cypher, graph):
    cypher("MATCH (c:GraphclustCluster {id: 0}), (n:City) CREATE (c)-[:TYPICAL_MEMBER]->(n)")
    db.write(make_result(graph, THIRDS, seed=1), "community")
    text = "MATCH (:GraphclustCluster {id: 0})-[:TYPICAL_MEMBER]->(n) RETURN labels(n)[0] AS label ORDER BY label"
    assert cypher(text) == [("City",), ("Person",)]


def test_consensus_edge_with_a_property_of_the_user_is_archived(db, cypher, graph):
    cypher("MATCH ({id: 0})-[r:CO_CLUSTERED]->() SET r.note = 'checked'")
    text = "MATCH ()-[r:CO_CLUSTERED]->() WHERE r.note IS NOT NULL RETURN r.run, r.archivedRun"
    db.write(make_result(graph, THIRDS), "community")
    assert cypher(text) == [("community", None)]
    db.write(make_result(graph, THIRDS), "community", relationships=False)
    db.drop("community")
    assert cypher(text) == [(None, "community")]
    assert cypher("MATCH ()-[r:!KNOWS]->() RETURN count(r)") == [(1,)]


def test_drop_archives_run_node_with_an_addition_and_frees_the_name(db, cypher, graph):
    cypher("MATCH (run:GraphclustRun) CREATE (:Note)-[:ABOUT]->(run)")
    assert db.drop("community")["archived"] == 1
    assert (cypher("MATCH (:Note)-[:ABOUT]->(n) RETURN n.name"), db.runs()) == ([("community",)], [])
    assert db.write(make_result(graph, THIRDS), "community").details["run"]["changes"] is None
