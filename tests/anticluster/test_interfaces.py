"""Anticlusters from a spreadsheet on the command line, and on nodes of a real server."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
from typer.testing import CliRunner

import graphclust
from graphclust.cli.app import app

N_PEOPLE = 60


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"{i:03}" for i in range(N_PEOPLE)],
            "age": [None, None, *rng.integers(18, 80, N_PEOPLE - 2).tolist()],
            "weight": rng.normal(75, 12, N_PEOPLE).round(1),
            "town": rng.choice(["Ayr", "Bath", "=Cork"], N_PEOPLE),
            "sex": ["f", "m"] * (N_PEOPLE // 2),
            "family": ["Lee"] * 3 + ["Ng"] * 2 + [None] * (N_PEOPLE - 5),
            "ward": [None] * 10 + [7, 7, 7, 8, 8] + [None] * (N_PEOPLE - 15),
            "arm": [None] * (N_PEOPLE - 4) + ["drug", "control", "drug", "placebo"],
        }
    )


CONSTRAINTS = {"categories": "sex", "must_link": "family", "cannot_link": "ward", "assigned": "arm"}
FLAGS = [word for name, column in CONSTRAINTS.items() for word in (f"--{name.replace('_', '-')}", column)]


def assert_balanced(people, labels):
    groups = people.assign(cluster=np.asarray(labels)).groupby("cluster")
    assert (pd.crosstab(np.asarray(labels), people["sex"]) == 10).all(axis=None)
    assert len(set(labels[:3])) == len(set(labels[3:5])) == 1
    assert (len(set(labels[10:13])), len(set(labels[13:15]))) == (3, 2)
    assert list(labels[-4:]) == [1, 0, 1, 2]
    for name in ("age", "weight"):
        assert np.ptp(groups[name].mean()) < 0.1 * people[name].std()
    towns = pd.crosstab(np.asarray(labels), people["town"])
    assert (towns.max() - towns.min()).max() <= 1


def invoke_cli(*arguments, env=None):
    return CliRunner().invoke(app, list(map(str, arguments)), env=env)


@pytest.mark.parametrize("extension", ["csv", "xlsx"])
def test_cli_anticluster_spreadsheet_satisfies_constraints(people, tmp_path, extension):
    source, out = tmp_path / f"people.{extension}", tmp_path / "groups.csv"
    if extension == "csv":
        text = people.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
        source.write_bytes(f"Trial roster\r\n\r\n{text}".encode("utf-8-sig"))
    else:
        workbook = openpyxl.Workbook()
        for row in [list(people), *people.astype(object).where(people.notna(), None).to_numpy().tolist()]:
            workbook.active.append(row)
        for cell in workbook.active["D"]:
            cell.data_type = "s"
        workbook.save(source)
    process = invoke_cli("cluster", source, "--method", "anticluster", "--k", 3, *FLAGS, "--out", out)
    assert process.exit_code == 0, process.stderr
    written = pd.read_csv(out, dtype={"id": str})
    assert written["id"].tolist() == people["id"].tolist()
    assert written["group"].tolist()[-4:] == people["arm"].tolist()[-4:]
    assert_balanced(people, written["cluster"].tolist())
    failed = invoke_cli("cluster", source, "--method", "anticluster", "--k", 2, "--cannot-link", "ward")
    assert failed.exit_code == 3
    assert "'010', '011', '012'" in failed.stderr


def test_neo4j_anticluster_nodes_satisfies_constraints(people, driver, server):
    rows = people.astype(object).where(people.notna(), None).to_dict("records")
    driver.execute_query("UNWIND $rows AS row CREATE (p:Person) SET p = row", rows=rows[::-1])

    def read_property(name):
        records = driver.execute_query("MATCH (p:Person) RETURN p[$name] ORDER BY p.id", name=name).records
        return [record[0] for record in records]

    with graphclust.neo4j.connect(driver) as db:
        for seed in (0, 1):  # a rerun must not renumber its groups to match the first run
            selection = {"label": "Person", "properties": ["age", "weight", "town"]}
            db.cluster("anticluster", name="split", n_groups=3, seed=seed, **selection, **CONSTRAINTS)
            assert_balanced(people, read_property("split"))
    environment = {"NEO4J_URI": server.uri, "NEO4J_USERNAME": server.auth[0], "NEO4J_PASSWORD": server.auth[1]}
    common = ["neo4j", "cluster", "--label", "Person", "--key", "id", "--method", "anticluster"]
    process = invoke_cli(
        *common, "--properties", "age,weight,town", "--k", 3, *FLAGS, "--name", "again", env=environment
    )
    assert process.exit_code == 0, process.stderr
    assert_balanced(people, read_property("again"))
    assert read_property("arm") == [row["arm"] for row in rows]

    driver.execute_query(
        "MATCH (a:Person), (b:Person) WHERE toInteger(a.id) + 1 = toInteger(b.id) CREATE (a)-[:KNOWS]->(b)"
    )
    process = invoke_cli(*common, "--relationship", "KNOWS", "--sizes", "10,20,30", "--name", "seat", env=environment)
    assert process.exit_code == 0, process.stderr
    assert np.bincount(read_property("seat")).tolist() == [10, 20, 30]
    assert np.diff(read_property("seat")).all()
