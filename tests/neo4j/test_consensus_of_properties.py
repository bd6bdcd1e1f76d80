"""Evaluation and consensus of properties that other tools wrote, on a real Neo4j."""

import networkx as nx
import pytest
from sklearn.metrics import adjusted_rand_score, silhouette_score

import graphclust
from tests.support.cli_runner import run_cli, run_cli_json

GRAPH = nx.karate_club_graph()
PEOPLE = [
    {
        "id": node,
        "club": club,
        "louvain": 1000 * (club == "Officer") + (node == 8),
        "wcc": 7,
        "partial": None if node % 5 == 0 else f"c{club}",
        "position": [float(node), 50.0 * (club == "Officer")],
    }
    for node, club in GRAPH.nodes(data="club")
]
CLUBS, LOUVAIN = ([person[name] for person in PEOPLE] for name in ("club", "louvain"))


@pytest.fixture
def db(driver, server, monkeypatch):
    driver.execute_query("UNWIND $rows AS row CREATE (p:Person) SET p = row", rows=PEOPLE[::-1])
    driver.execute_query(
        "UNWIND $rows AS row MATCH (a:Person {id: row[0]}), (b:Person {id: row[1]}) "
        "CREATE (a)-[:KNOWS {weight: row[2]}]->(b)",
        rows=[list(edge) for edge in GRAPH.edges(data="weight")],
    )
    for name, value in zip(("URI", "USERNAME", "PASSWORD"), (server.uri, *server.auth), strict=True):
        monkeypatch.setenv(f"NEO4J_{name}", value)
    with graphclust.neo4j.connect(driver) as opened:
        yield opened


def test_evaluate_command_scores_stored_properties(db):
    people = "evaluate", "--label", "Person"
    external_scores = run_cli_json(*people, "--clusters", "louvain", "--truth", "club")
    assert external_scores["external"]["adjusted_rand"] == pytest.approx(adjusted_rand_score(CLUBS, LOUVAIN))
    assert not external_scores["internal"]
    graph_scores = run_cli_json(*people, "--clusters", "club", "--relationship", "KNOWS", "--similarity", "weight")
    halves = [{node for node in GRAPH if CLUBS[node] == club} for club in set(CLUBS)]
    assert graph_scores["internal"]["modularity"] == pytest.approx(nx.community.modularity(GRAPH, halves))
    point_scores = run_cli_json(*people, "--clusters", "louvain", "--vector", "position", "--key", "id")
    assert point_scores["internal"]["silhouette"] == pytest.approx(
        silhouette_score([p["position"] for p in PEOPLE], LOUVAIN)
    )


def test_evaluate_command_names_missing_values_and_unknown_properties(db):
    command = "evaluate", "--label", "Person", "--truth", "club", "--clusters"
    assert "no label for 7 of 34" in run_cli(*command, "partial").stderr
    scores = run_cli_json(*command, "partial", "--skip-missing")
    assert (scores["external"]["rand"], scores["n_skipped"]) == (1, 7)
    process = run_cli(*command, "luvain")
    assert process.exit_code != 0 and "luvain" in process.stderr


def test_consensus_of_stored_properties_is_written_back(db):
    table = db.read_properties(["louvain", "wcc", "partial", "club"], label="Person", key="id")
    assert graphclust.metrics.compare(table["club"], table["partial"], skip_missing=True).identical
    db.write(graphclust.consensus_clusters(table), name="agreed")
    command = "--method", "consensus", "--properties", "louvain,wcc,partial,club", "--name", "typed"
    run_cli_json("neo4j", "cluster", "--label", "Person", "--key", "id", *command)
    rows = db.query(
        "MATCH (p:Person) RETURN p.agreed AS a, p.typed AS b, p.agreedConfidence AS confidence ORDER BY p.id"
    )
    assert adjusted_rand_score(CLUBS, [row["a"] for row in rows]) == 1
    assert [row["a"] for row in rows] == [row["b"] for row in rows]
    assert min(range(34), key=lambda node: rows[node]["confidence"]) == 8


def test_ensemble_on_stored_graph_is_written_back(db):
    graph = db.read(label="Person", relationship="KNOWS", similarity="weight", key="id")
    result = db.write(graphclust.ensemble_clusters(graph, 2), name="side")
    rows = db.query("MATCH (p:Person) RETURN p.side AS side ORDER BY p.id")
    assert [row["side"] for row in rows] == result.labels.tolist()
    assert adjusted_rand_score(CLUBS, result.labels) > 0.7
