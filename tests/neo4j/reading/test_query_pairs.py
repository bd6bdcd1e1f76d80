import networkx as nx
import numpy as np
import pytest

from graphclust import InputError
from tests.support.procedure_calls import call_procedure, get_edges


@pytest.fixture
def multigraph(db):
    """Parallel and opposite relationships, many of equal weight."""
    graph, rng = nx.MultiDiGraph(), np.random.default_rng(0)
    graph.add_edges_from((int(a), int(b), {"w": int(w)}) for a, b, w in rng.integers([0, 0, 1], [8, 8, 3], (80, 3)))
    db.load(graph, "P", "R")


@pytest.mark.parametrize("combine", [None, "sum", "mean"])
def test_read_with_undirected_match_equals_read_by_type(db, multigraph, combine):
    options = {"label": "P", "key": "id", "combine": combine}
    expected = get_edges(db.read(relationship="R", similarity="w", **options))
    for query in (
        "MATCH (source)-[r:R]-(target) RETURN source, target, r.w AS similarity",
        "MATCH (source)-[r:R]-(target) WHERE EXISTS { (source)--(:P) } RETURN source, target, r.w AS similarity",
        "MATCH (a:P) OPTIONAL MATCH (a)-[`it`:R]-(b WHERE a.id < b.id) "
        "RETURN a AS source, b AS target, it.w AS similarity",
    ):
        assert get_edges(db.read(query=query, **options)) == pytest.approx(expected)


def test_read_with_undirected_match_counts_each_relationship_once(db, multigraph):
    options = {"label": "P", "key": "id", "combine": "sum"}
    expected = get_edges(db.read(relationship="R", weighted=False, **options))
    for query in (
        "MATCH (source)--(target) RETURN *",
        "MATCH (source)-[:R]-(target) RETURN source, target, count(*) AS similarity",
    ):
        assert get_edges(db.read(query=query, **options)) == expected


def test_read_with_untraceable_undirected_match_raises(db, multigraph):
    with pytest.raises(InputError, match="Give the pattern a direction"):
        db.read(query="MATCH (source)-[r:R]-(target) WITH source, target, r.w AS similarity RETURN *")


def test_read_with_cypher_prefix_runs_that_version(db, driver, server, multigraph):
    expected = get_edges(db.read("P", "R", weighted=False, key="id"))
    queries = ["// a comment\ncypher 5 runtime=slotted MATCH (source)-[:R]->(target) RETURN source, target"]
    if not server.version.startswith("5."):
        queries.append("CYPHER 25 MATCH (a)-[:R]->(target) LET source = a RETURN source, target")
    for query in queries:
        assert get_edges(db.read(query=query, key="id")) == expected
        assert call_procedure(driver, "mst.stats", {"query": query, "k": 2, "combine": "sum"})[0]["nodeCount"] == 8
