import json

import pytest
from typer.testing import CliRunner

import graphclust
from graphclust.cli.app import app
from tests.support.sample_graph import create_sample_graph, read_labels, read_snapshot

PEOPLE = ["--label", "Person", "--relationship", "KNOWS", "--similarity", "weight", "--key", "id"]


@pytest.fixture
def run_command(server, driver):
    def run(*arguments, code=0):
        process = CliRunner().invoke(app, ["neo4j", *map(str, arguments)], env=server.environment)
        assert process.exit_code == code, process.output
        return json.loads(process.stdout) if "--json" in arguments else process.stderr if code else process.stdout

    return run


def test_commands_create_show_compare_and_drop_runs(run_command, cypher, server, tmp_path):
    create_sample_graph(cypher)
    before = read_snapshot(cypher)
    assert "18 nodes and 47 edges" in run_command("cluster", *PEOPLE, "--name", "community", "--dry-run")
    assert "Nothing was written" in run_command("cluster", *PEOPLE, "--method", "mst", "--k", 3)
    assert read_snapshot(cypher) == before
    pages = tmp_path / "new.html", tmp_path / "stored.html"
    summary = run_command("cluster", *PEOPLE, "--k", 3, "--name", "community", "--json", "--report", pages[0])
    assert run_command("runs", "--json") == [summary]
    assert "complete" in run_command("runs")
    assert "Doubtful" in run_command("show", "community", "--report", pages[1])
    assert all(server.auth[1] not in page.read_text(encoding="utf-8") for page in pages)
    assert [row["size"] for row in run_command("show", "community", "--json")["clusters"]] == [6, 6, 6]
    tables = run_command("show", "community", "--node", 0, "--limit", 5, "--cluster", 1, "--json")
    assert ({row["node"] for row in tables["partners"]}, len(tables["members"])) == ({1, 2, 3, 4, 5}, 6)
    run_command("cluster", *PEOPLE, "--method", "threshold", "--r", 0.5, "--name", "one", "--no-relationships")
    assert "merged into 0" in run_command("show", "community", "--compare", "one")
    assert "Assigned 0" in run_command("assign", "community")
    assert "--replace" in run_command("cluster", "--label", "Person", "--properties", "age,id", "--name", "one", code=5)
    assert "Did you mean 'one'" in run_command("drop", "once", code=3)
    assert "18 nodes" in run_command("drop", "one")
    assert run_command("drop", "community", "--json")["clusters"] == 3
    assert read_snapshot(cypher) == before


def test_load_stores_points_and_edges(run_command, cypher, tmp_path):
    (points := tmp_path / "points.csv").write_text("id,x,y,kind\n01,0,0,a\n02,0,1.5,\n03,9,9.5,b\n04,9,8,b\n")
    (roads := tmp_path / "roads.csv").write_text("source,target,km\na,b,1\nb,c,7\n")
    assert run_command("load", points, "--label", "Sample", "--json")["nodes"] == 4
    assert read_labels(cypher, "kind", "Sample") == {"01": "a", "02": None, "03": "b", "04": "b"}
    run_command(
        "cluster", "--label", "Sample", "--vector", "vector", "--key", "id", "-m", "mst", "--k", 2, "--name", "part"
    )
    assert read_labels(cypher, "part", "Sample") == {"01": 0, "02": 0, "03": 1, "04": 1}
    assert "2 ROAD" in run_command("load", roads, "--label", "Stop", "--relationship", "ROAD", "--distance", "km")
    query = "MATCH (source)-[r:ROAD]->(target) WHERE r.km < $most RETURN source, target, r.km AS distance"
    found = run_command("cluster", "--query", query, "--param", "most=5", "-m", "threshold", "--r", 2, "--json")
    assert (found["counts"]["nodes"], found["counts"]["clusters"]) == (2, 1)


def test_evaluate_agrees_across_interfaces(server, db, cypher):
    create_sample_graph(cypher)
    cypher("MATCH (n:Person) SET n.found = n.id / 6")
    pairs = "MATCH (source:Person)-[:KNOWS]->(target) RETURN source, target"
    for query, has_data in (("MATCH (node:Person) RETURN node", False), (pairs, True)):
        options = {"query": query, "clusters": "found", "truth": "age"}
        flags = [f"--{name}={value}" for name, value in options.items()]
        by_command = json.loads(CliRunner().invoke(app, ["evaluate", *flags, "--json"], env=server.environment).stdout)
        ((external, internal),) = cypher("CALL graphclust.evaluate($c) YIELD external, internal RETURN *", c=options)
        scores = db.evaluate(**options)
        assert by_command["internal"] == scores["internal"]
        assert (bool(internal), internal.get("modularity")) == (has_data, scores["internal"].get("modularity"))
        assert by_command["external"]["rand"] == external["rand"] == scores["external"]["rand"]


def test_runs_wrong_password_is_redacted(run_command):
    message = run_command("runs", "--password", "wrong-secret", code=5)
    assert "user name or password" in message
    assert "wrong-secret" not in message
    run_command("runs")


def test_load_keeps_embedding_name_and_integers(run_command, cypher, tmp_path):
    (file := tmp_path / "chunks.csv").write_text('id,year,score,embedding\na,1999,2.0,"[0, 1]"\nb,,3.0,"[2, 5]"\n')
    run_command("load", file, "--label", "Chunk")
    stored = [read_labels(cypher, name, "Chunk") for name in ("year", "score", "embedding")]
    assert (
        repr([(values["a"], values["b"]) for values in stored])
        == "[(1999, None), (2.0, 3.0), ([0.0, 1.0], [2.0, 5.0])]"
    )


def test_show_captions_nodes_without_key(run_command, cypher, tmp_path):
    cypher("UNWIND range(0, 5) AS i CREATE (:Page {title: 'page ' + i, owner: 'owner ' + i, at: [i / 3 * 50.0 + i]})")
    pages = tmp_path / "new.html", tmp_path / "stored.html"
    run_command("cluster", "--label", "Page", "--vector", "at", "--k", 2, "--name", "topic", "--report", pages[0])
    shown = run_command("show", "topic", "--report", pages[1])
    assert ("page 4" in shown, "4:" in shown) == (True, False)
    for text in (page.read_text(encoding="utf-8") for page in pages):
        assert ("page 4" in text, "owner 4" in text) == (True, False)
    assert "page 1" in run_command("show", "topic", "--node", "page 0", "--limit", 2)
    assert "owner 4" in run_command("show", "topic", "--caption", "owner")
    assert "Did you mean 'owner'" in run_command("show", "topic", "--caption", "ownr", code=3)
    assert all(row["typical"].startswith("4:") for row in run_command("show", "topic", "--json")["clusters"])


def test_write_never_stores_captions(server, cypher):
    cypher("UNWIND range(0, 3) AS i CREATE (:Page {title: 'page ' + i, at: [i * i]})")
    with graphclust.neo4j.connect(server.uri, auth=server.auth) as db:
        db.cluster("mst", label="Page", vector="at", k=2, name="first")
        captioned = db.show("first").with_data()
        assert sorted(captioned.details["captions"]) == [f"page {i}" for i in range(4)]
        db.write(captioned, name="second")
        assert "captions" not in db.show("second").result.details


def test_cluster_without_relationships_suggests_vector(server, cypher):
    cypher("UNWIND range(0, 2) AS i CREATE (:Page {at: [i]})")
    process = CliRunner().invoke(app, ["neo4j", "cluster", "--label", "Page", "--quiet"], env=server.environment)
    assert (process.exit_code, "--vector" in process.stderr) == (3, True)


def test_cluster_takes_type_weights_features_and_descriptions(run_command, cypher, tmp_path):
    rows = "".join(f'{i},{"abc"[i // 12]} team,"[{i // 12 * 9 + i % 3}, {i % 2}]"\n' for i in range(36))
    (nodes := tmp_path / "nodes.csv").write_text("id,team,embedding\n" + rows)
    for name, step in (("KNOWS", 1), ("NEAR", 12)):
        pairs = [(a, b) for a in range(36) for b in range(a) if (a // 12 == b // 12 if step == 1 else a - b == step)]
        (edges := tmp_path / "edges.csv").write_text("source,target\n" + "".join(f"{a},{b}\n" for a, b in pairs))
        output = run_command("load", edges, "--nodes", nodes, "--label", "P", "--relationship", name)
    assert "36 existed already" in output
    selection = "--label", "P", "--key", "P=id", "--relationship", "KNOWS", "--relationship", "NEAR=0.1"
    options = "--vector", "embedding", "--hierarchy", "--max-cluster-size", 12, "--name", "c", "--describe"
    assert "a team" in run_command("cluster", *selection, *options, "--attributes", "team")
    assert sorted(cypher("MATCH (n:P) RETURN count(DISTINCT n.team), count(*), n.c"))[0][:2] == (1, 12)
    assert cypher("MATCH ()-[r:CO_CLUSTERED]->() RETURN count(r) > 0") == [(False,)]
    run_command("cluster", *selection, *options, "--relationships")
    assert cypher("MATCH ()-[r:CO_CLUSTERED]->() RETURN count(r) > 0") == [(True,)]
    assert "b team" in run_command("describe", "c")
    assert sum(row["size"] for row in run_command("show", "c", "--level", 0, "--json")["clusters"]) == 36
    assert "same --name" in run_command("cluster", *selection, "--previous", "c.csv", code=3)
    assert "TYPE=NUMBER" in run_command("cluster", "--label", "P", "--relationship", "NEAR=x", code=3)


def test_cluster_entities_reads_decisions_and_writes_review_queue(run_command, cypher, tmp_path):
    (pairs := tmp_path / "pairs.csv").write_text("source,target,score\na,b,0.99\nc,d,0.6\nb,c,0.05\n")
    (decisions := tmp_path / "decisions.csv").write_text("source,target\na,b\n")
    run_command("load", pairs, "--label", "R", "--key", "id", "--relationship", "MATCHES", "--similarity", "score")
    run_command("load", decisions, "--label", "R", "--key", "id", "--relationship", "DIFFERENT")
    cypher("MATCH (n:R) SET n.name = 'name ' + n.id")
    selection = "--label", "R", "--key", "id", "--relationship", "MATCHES", "--similarity", "MATCHES=score"
    queue = tmp_path / "queue.csv"
    run_command("cluster", *selection, "-m", "entities", "--cannot-link", "DIFFERENT", "--name", "e", "--review", queue)
    labels, expected = read_labels(cypher, "e", "R"), queue.read_text()
    assert labels["a"] != labels["b"] and "name c,name d" in expected
    run_command("show", "e", "--review", queue)
    assert queue.read_text() == expected
