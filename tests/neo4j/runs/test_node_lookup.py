import igraph
import pandas as pd
import pytest

import graphclust
from graphclust import DatabaseError, InputError
from tests.support.sample_graph import read_labels, read_snapshot


def test_write_finds_the_nodes_of_loaded_points(db, cypher):
    points = pd.DataFrame({"x": [0, 1, 9, 10.0], "y": 1.0}, index=list("dcba"))
    db.load(points, "Sample", properties={"tag": pd.Series({"a": "A", "b": None, "c": "C", "d": "D"})})
    db.write(graphclust.mst_clusters(points, 2), "part")
    assert read_labels(cypher, "part", "Sample") == {"d": 0, "c": 0, "b": 1, "a": 1}
    assert read_labels(cypher, "tag", "Sample") == {"a": "A", "b": None, "c": "C", "d": "D"}
    db.write(graphclust.mst_clusters(graphclust.neighbor_graph(points), 2), "part")
    assert cypher("MATCH ({id: 'd'})-[r:NEAR]-({id: 'b'}) RETURN r.distance, r.similarity > 0") == [(9.0, True)]
    with pytest.raises(InputError, match="label= and key="):
        db.write(graphclust.mst_clusters(points + 1, 2), "other")
    db.load(points, "Copy")
    with pytest.raises(InputError, match="more than once"):
        db.write(graphclust.mst_clusters(points, 2), "other")
    db.write(graphclust.mst_clusters(points, 2), "other", label="Copy", key="id")
    assert read_labels(cypher, "other", "Copy") == read_labels(cypher, "part", "Sample")


def test_write_finds_the_nodes_and_weight_of_a_loaded_graph(db, cypher):
    graph = igraph.Graph([(0, 1), (1, 2)], vertex_attrs={"name": ["x", "y", "z"]}, edge_attrs={"km": [1.0, 5.0]})
    assert db.load(graph, "Stop", "ROAD")["relationship_properties"] == ["km"]
    before = read_snapshot(cypher)
    with pytest.raises(DatabaseError, match="already have these keys"):
        db.load(graph, "Stop", "ROAD")
    graph.vs["junk"] = [{}, {}, {}]
    with pytest.raises(InputError, match="'junk'"):
        db.load(graph, "Other", "ROAD")
    assert read_snapshot(cypher) == before
    stored = db.write(graphclust.mst_clusters(graph, 2, distance="km"), "zone")
    assert stored.details["run"]["selection"]["distance"] == "km"
    assert read_labels(cypher, "zone", "Stop") == {"x": 0, "y": 0, "z": 1}
