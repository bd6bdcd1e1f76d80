import csv
import io
import os
import subprocess
import sys

import networkx
import numpy as np
import openpyxl
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import graphclust
from tests.support.cli_runner import run_cli, run_cli_json

LABELS = np.repeat([0, 1], 20)
PEOPLE = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)) + 12 * LABELS[:, None], columns=["x", "y"])
PEOPLE = PEOPLE.assign(id=[f"{i:03}" for i in range(40)], site=np.array(["north", "south"])[LABELS])
SPECIAL_IDS = ["=1+1", "@home", "-x", "'=a", "[red]b[/red]\x1b[2J", 'q"r,;\n=s', "007", "-5"]
MST = ("--method", "mst", "--k", 2)


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PEOPLE.to_csv("people.csv", index=False)
    pd.DataFrame({"id": SPECIAL_IDS, "x": [0, 1, 2, 3, -50, -51, -52, -53]}).to_csv("special.csv", index=False)
    return tmp_path


OPTIONS = {"mst": ["-k", 2], "threshold": ["--r", 6], "diameter": ["--max-diameter", 9], "forest": ["--n-clusters", 2]}
OPTIONS["ensemble"] = ["--k", 2, "--members", "mst,kmeans"]


@pytest.mark.parametrize("method", sorted(OPTIONS))
def test_cluster_each_method_finds_two_blobs(method):
    document = run_cli_json("cluster", "people.csv", "--method", method, *OPTIONS[method])
    assert adjusted_rand_score(LABELS, document["labels"]) == 1
    assert document["nodes"] == PEOPLE["id"].tolist()
    assert document["input"] == {"kind": "points", "id": "id", "columns": ["x", "y"]}


def test_cluster_anticluster_takes_column_options():
    PEOPLE.assign(family=np.arange(40) // 2, arm=["B", "", "A"] + [""] * 37).to_csv("trial.csv", index=False)
    options = ["--k", 2, "--categories", "SITE", "--must-link", "family", "--assigned", "arm"]
    process = run_cli("cluster", "trial.csv", "--method", "anticluster", *options)
    table = pd.read_csv(io.StringIO(process.stdout))
    assert pd.crosstab(table["site"], table["group"]).to_numpy().tolist() == [[10, 10], [10, 10]]
    assert table["group"][:4].tolist() == ["B", "B", "A", "A"]
    assert "using 'x', 'y'." in process.stderr


def test_cluster_anticluster_needs_only_categories():
    options = ["--k", 2, "--categories", "site", "--exclude", "x,y"]
    labels = run_cli_json("cluster", "people.csv", "--method", "anticluster", *options)["labels"]
    assert pd.crosstab(LABELS, np.array(labels)).to_numpy().tolist() == [[10, 10], [10, 10]]


def test_cluster_keeps_assigned_labels_and_writes_levels():
    PEOPLE.assign(arm=[2, 0, 1] + [None] * 37).to_csv("trial.csv", index=False)
    assert run_cli_json("cluster", "trial.csv", "--method", "anticluster", "--k", 3, "--assigned", "arm")["labels"][
        :3
    ] == [
        2,
        0,
        1,
    ]
    levels = graphclust.forest_clusters(PEOPLE[["x", "y"]], 4, hierarchy=True).levels
    assert run_cli_json("cluster", "people.csv", "--k", 4, "--hierarchy")["level_1"] == levels[0].tolist()


def test_cluster_consensus_takes_columns_as_partitions(directory):
    (directory / "runs.csv").write_text("id,cluster,leiden,mine\na,0,7,x\nb,0,7,x\nc,1,8,\nd,1,8,y\n")
    process = run_cli("cluster", "runs.csv", "--method", "consensus", "--weights", "1,2,1")
    assert pd.read_csv(io.StringIO(process.stdout))["cluster_2"].tolist() == [0, 0, 1, 1]


def test_cluster_threshold_matches_networkx_components():
    graph = networkx.les_miserables_graph()
    networkx.to_pandas_edgelist(graph).to_csv("edges.csv", index=False)
    document = run_cli_json("cluster", "edges.csv", "--similarity", "weight", "--method", "threshold", "--threshold", 5)
    strong = networkx.Graph((a, b) for a, b, weight in graph.edges(data="weight") if weight > 5)
    strong.add_nodes_from(graph)
    found = pd.Series(document["nodes"]).groupby(document["labels"]).agg(frozenset)
    assert set(found) == set(map(frozenset, networkx.connected_components(strong)))


def test_cluster_scheduler_gives_same_result():
    from distributed import LocalCluster

    options = ["cluster", "people.csv", "--method", "ensemble", "--members", "kmeans", "--n-runs", 4]
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "processes": False}
    with LocalCluster(n_workers=1, threads_per_worker=1, **settings) as dask_cluster:
        assert run_cli_json(*options, "--scheduler", dask_cluster.scheduler_address) == run_cli_json(
            *options, "--threads", 1
        )
        assert dask_cluster.scheduler.n_tasks > 0


def test_cluster_prints_data_on_stdout_and_notes_on_stderr(directory):
    process = run_cli("cluster", "-", *MST, stdin=(directory / "people.csv").read_text())
    lines = (directory / "people.csv").read_text().splitlines()
    assert process.stdout.splitlines() == [
        f"{line},{end}" for line, end in zip(lines, ["cluster", *LABELS], strict=True)
    ]
    assert "Read 40 points" in process.stderr
    assert run_cli("cluster", "people.csv", *MST, "--quiet").stderr == ""


def test_cluster_escapes_formulas_and_reads_them_back():
    for name in ("out.csv", "out.tsv.gz", "out.parquet"):
        assert run_cli("cluster", "special.csv", *MST, "--out", name).stdout == ""
        assert run_cli_json("cluster", name, *MST)["nodes"] == [*SPECIAL_IDS[:3], "=a", *SPECIAL_IDS[4:]]
    with open("out.csv", newline="") as file:
        rows = list(csv.reader(file))
    assert [row[0] for row in rows[1:4]] + rows[-1][:2] == ["'=1+1", "'@home", "'-x", "-5", "-53"]
    run_cli("cluster", "special.csv", *MST, "--out", "out.xlsx")
    cells = list(openpyxl.load_workbook("out.xlsx").active.iter_rows(min_row=2))
    assert {(row[0].data_type, row[1].data_type) for row in cells} == {("s", "n")}
    assert (cells[0][0].value, cells[6][0].value) == ("=1+1", "007")


def test_cluster_never_overwrites_input(directory):
    before = (directory / "people.csv").read_bytes()
    (directory / "link.csv").symlink_to("people.csv")
    os.link("people.csv", "hard.csv")
    for option in ("--out", "--report", "--save", "--pairs"):
        for name in ("./people.csv", "link.csv", "hard.csv"):
            assert run_cli("cluster", "people.csv", *MST, option, name).exit_code == 3
    assert run_cli("cluster", "people.csv", *MST, "--out", "a.csv", "--pairs", "a.csv").exit_code == 3
    assert (directory / "people.csv").read_bytes() == before


def test_cluster_output_keeps_permissions_and_survives_failure(directory):
    (out := directory / "out.csv").write_text("earlier")
    out.chmod(0o600)
    assert run_cli("cluster", "people.csv", "--method", "mst", "--k", 99, "--out", out).exit_code == 3
    assert out.read_text() == "earlier"
    run_cli("cluster", "people.csv", *MST, "--out", out, "--save", "result")
    assert (out.stat().st_mode & 0o777, len(pd.read_csv(out))) == (0o600, 40)
    assert graphclust.load("result").labels.tolist() == LABELS.tolist()


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["people.csv", "--k", "two"], 2, "--k"),
        (["people.csv", "--method", "forrest"], 3, "Did you mean 'forest'"),
        (["people.csv", "--method", "mst"], 3, "needs --k"),
        (["people.csv", *MST, "--seed", 5], 3, "belongs to --method forest"),
        (["people.csv", *MST, "--out", "nowhere/out.csv"], 3, "does not exist"),
        (["people.csv", *MST, "--out", "out.docx"], 3, ".xlsx"),
        (["[red]\x1b[2J.csv", *MST], 7, r"[red]\x1b[2J.csv"),
    ],
)
def test_cluster_failure_gives_message_and_exit_code(arguments, code, message):
    process = run_cli("cluster", *arguments)
    assert (process.exit_code, process.stdout) == (code, "")
    assert message in process.stderr


def test_cluster_unexpected_error_hides_traceback_and_password(monkeypatch):
    def fail(*_, **__):
        raise RuntimeError("bolt://ann:in-the-address@localhost refused from-the-environment")

    monkeypatch.setenv("NEO4J_PASSWORD", "from-the-environment")
    monkeypatch.setattr("graphclust.registry.Method.run", fail)
    process = run_cli("cluster", "people.csv", *MST)
    assert process.exit_code == 1
    assert "(RuntimeError: bolt://ann:***@localhost refused ***)" in process.stderr


def test_help_imports_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "graphclust", "cluster", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "pandas", "igraph", "neo4j", "pyarrow"}


def test_cluster_anticluster_prints_balance():
    pd.DataFrame({"id": list("abcd"), "age": [10, 20, 30, 40]}).to_csv("ages.csv", index=False)
    arguments = "cluster", "ages.csv", "--method", "anticluster", "--k", 2, "--objective", "variance"
    assert any(
        line.split()[:5] == ["age", "mean", "25", "to", "25"] for line in run_cli(*arguments).stderr.splitlines()
    )
    assert run_cli(*arguments, "--quiet").stderr == ""


def test_cluster_report_captions_rows_without_ids(directory):
    texts = ["again", "again", *(f"story {i}" for i in range(38))]
    PEOPLE.drop(columns="id").assign(text=texts).to_csv("texts.csv", index=False)
    assert run_cli_json("cluster", "texts.csv", *MST, "--report", "a.html")["nodes"] == list(range(40))
    assert '"story 0"' in (directory / "a.html").read_text(encoding="utf-8")
    run_cli_json("cluster", "people.csv", *MST, "--report", "b.html", "--caption", "site")
    assert '"names":["north"' in (directory / "b.html").read_text(encoding="utf-8")
    assert "Did you mean 'site'" in run_cli("cluster", "people.csv", "--report", "c.html", "--caption", "sit").stderr
