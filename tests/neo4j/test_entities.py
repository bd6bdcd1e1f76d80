import pandas as pd
import pytest

from tests.support.sample_graph import read_labels

OPTIONS = {
    "label": "Record",
    "relationship": "MATCH",
    "similarity": "score",
    "key": "id",
    "must_link": "SAME_AS",
    "cannot_link": "NOT_SAME_AS",
    "record_sources": "source",
    "threshold": 0.5,
    "name": "entity",
}


def link(cypher, relationship_type, *rows):
    cypher(
        "UNWIND $rows AS row MERGE (a:Record {id: row[0]}) MERGE (b:Record {id: row[1]}) "
        f"CREATE (a)-[:{relationship_type} {{score: row[2]}}]->(b)",
        rows=[list(row) for row in rows],
    )


def read_entities(cypher):
    return read_labels(cypher, "entity", "Record")


@pytest.fixture
def result(db, cypher):
    link(cypher, "MATCH", ("a", "b", 0.99), ("c", "d", 0.98), ("e", "f", 0.6), ("g", "h", 0.97), ("b", "c", 0.3))
    cypher("MATCH (n:Record {id: 'g'}) SET n.source = 'crm'")
    return db.cluster("entities", **OPTIONS)


def test_rerun_applies_decisions_and_reports_merges_and_splits(db, cypher, result):
    before = read_entities(cypher)
    assert len(set(before.values())) == 4
    link(cypher, "SAME_AS", ("a", "d"))
    link(cypher, "NOT_SAME_AS", ("e", "f"))
    changes = db.cluster("entities", **OPTIONS).details["run"]["changes"]
    after = read_entities(cypher)
    assert changes["merges"] == [{"from": sorted([before["a"], before["c"]]), "into": after["a"]}]
    assert changes["splits"] == [{"from": before["e"], "into": [before["e"], 4]}]
    assert after["g"] == before["g"]


def test_partners_give_the_pair_probabilities(cypher, result):
    rows = cypher(
        "MATCH (a:Record) UNWIND range(0, size(a.entityPartners) - 1) AS i "
        "MATCH (b:Record {entityMarker: a.entityPartners[i]}) RETURN a.id, b.id, a.entityProbabilities[i]"
    )
    assert len(rows) == 2 * len(result.consensus_pairs) > 0
    assert [p for *_, p in rows] == pytest.approx([result.same_cluster(a, b) for a, b, _ in rows], abs=1e-5)


def test_assign_respects_constraints_and_keeps_the_review_queue(db, cypher, result):
    before, queue = read_entities(cypher), result.select_review_pairs(3)
    pd.testing.assert_frame_equal(db.show("entity").select_review_pairs(3), queue)
    link(cypher, "MATCH", ("i", "a", 0.99), ("i", "b", 0.99), ("j", "c", 0.99), ("j", "d", 0.99), ("k", "g", 0.99))
    link(cypher, "NOT_SAME_AS", ("j", "d"))
    cypher("MATCH (n:Record {id: 'k'}) SET n.source = 'crm'")
    assert db.assign("entity")["assigned"] == 3
    after = read_entities(cypher)
    assert {key: after[key] for key in before} == before
    assert (after["i"], {after["j"], after["k"]}) == (before["a"], {4, 5})
    pd.testing.assert_frame_equal(db.show("entity").select_review_pairs(3), queue)
    assert db.drop("entity")["nodes"] == 11
