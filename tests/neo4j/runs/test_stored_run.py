import numpy as np
import pytest

from graphclust import InputError
from tests.support.sample_graph import PEOPLE, THIRDS, create_sample_graph, make_result, read_visible_run


def test_stored_run_queries_agree_with_cypher(db, cypher):
    create_sample_graph(cypher)
    result = db.write(make_result(db.read(**PEOPLE), THIRDS), "community", relationships=True)
    cypher("MATCH (n:Person {id: 17}) DETACH DELETE n")
    run, (nodes, pairs, clusters) = db.show("community"), read_visible_run(cypher)
    assert run.clusters()["size"].tolist() == [6, 6, 5]
    assert sorted(run.members(1).index) == list(range(6, 12))
    assert run.typical(limit=1).index.tolist()[:2] == [member for *_, (member,) in clusters[:2]]
    assert run.doubtful(limit=3).index.tolist() == [row[0] for row in sorted(nodes, key=lambda row: row[2])[:3]]
    assert run.partners(0, 3).index.tolist() == sorted(range(1, 17), key=lambda j: -result.same_cluster(0, j))[:3]
    across = sorted((pair for pair in pairs if THIRDS[pair[0]] != THIRDS[pair[1]]), key=lambda pair: -pair[2])
    assert run.bridges()[["source", "target", "probability"]].values == pytest.approx(np.array(across))
    assert run.with_data().data.n_edges == 42
    with pytest.raises(InputError, match="no cluster 7"):
        run.members(7)


def test_compare_matches_nodes_of_runs_with_different_keys(db, cypher):
    create_sample_graph(cypher)
    db.cluster("mst", k=3, name="three", **PEOPLE)
    db.cluster("threshold", r=0.5, name="one", **(PEOPLE | {"key": None}))
    comparison = db.show("three").compare("one")
    assert (comparison["nodes"], comparison["scores"]["recall"], comparison["changes"]["moved"]) == (18, 1, 0)
    assert comparison["changes"]["merges"] == [{"from": [0, 1, 2], "into": 0}]
    assert db.show("three").bridges()[["source", "target", "similarity"]].values.tolist() == [[5, 6, 1], [11, 12, 1]]
