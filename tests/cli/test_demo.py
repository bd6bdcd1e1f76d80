import re

import pytest

from graphclust.cli.demo_data import load_api_graph
from tests.support.cli_runner import run_cli

TITLES = ["The largest topics", "The topics of KMeans", "The least certain nodes", "Doubtful pairs between topics"]


def assert_topics_are_named(output, directory):
    [rows] = re.findall(r"topic +size +title *\n.*\n((?: *\d.*\n)+)", output)
    assert max(int(row.split()[1]) for row in rows.splitlines()) <= 20
    assert "clustering" in output.partition(TITLES[1])[2].partition(TITLES[2])[0]
    assert [output.count(title) for title in TITLES] == [1, 1, 1, 1]
    assert "KMeans" in (directory / "graphclust-demo.html").read_text(encoding="utf-8")


def test_load_api_graph_links_see_also_and_strips_markup():
    nodes, edges = load_api_graph()
    assert len(nodes) > 300 and ["KMeans", "MiniBatchKMeans"] in edges.to_numpy().tolist()
    assert nodes.set_index("name")["summary"]["KMeans"] == "K-Means clustering."


def test_demo_without_java_clusters_in_process(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("JAVA_HOME", raising=False)
    process = run_cli("demo", "--quiet")
    assert process.exit_code == 0, process.stderr
    [line] = process.stderr.splitlines()
    assert "JDK" in line
    assert_topics_are_named(process.stdout, tmp_path)


@pytest.mark.neo4j
def test_demo_queries_its_own_server(tmp_path, monkeypatch, server, driver):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    process = run_cli("demo", "--folder", tmp_path)
    assert process.exit_code == 0, process.stderr
    assert_topics_are_named(process.stdout, tmp_path)
    assert (process.stdout.count("CO_CLUSTERED"), "No rows" in process.stdout) == (1, False)
    assert driver.execute_query("MATCH (n) RETURN n").records == []
