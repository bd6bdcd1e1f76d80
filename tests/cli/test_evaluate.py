import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from tests.support.cli_runner import run_cli, run_cli_json


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    truth = np.arange(60) % 3
    return pd.DataFrame(
        {
            "id": [f"{i:03}" for i in range(60)],
            "x": 6 * truth + rng.normal(size=60),
            "y": rng.normal(size=60),
            "found": np.where(rng.random(60) < 0.2, -1, truth),
            "kind": np.array(["ash", "elm", "oak"])[truth],
        }
    )


def write_csv(frame, path):
    frame.to_csv(path, index=False)
    return path


def test_evaluate_table_matches_sklearn_and_excludes_labels(frame, tmp_path):
    scores = run_cli_json("evaluate", write_csv(frame, tmp_path / "p.csv"), "--clusters", "found", "--truth", "kind")
    assert scores["external"]["adjusted_rand"] == pytest.approx(sk.adjusted_rand_score(frame["kind"], frame["found"]))
    assert scores["internal"]["silhouette"] == pytest.approx(sk.silhouette_score(frame[["x", "y"]], frame["found"]))


def test_evaluate_noise_and_sample_options_apply(frame, tmp_path):
    path, kept = write_csv(frame, tmp_path / "p.csv"), frame[frame["found"] >= 0]
    scores = run_cli_json("evaluate", path, "--clusters", "found", "--noise", "-1")
    assert scores["internal"]["silhouette"] == pytest.approx(sk.silhouette_score(kept[["x", "y"]], kept["found"]))
    printed = run_cli(
        "evaluate", path, "--clusters", "kind", "--truth", "kind", "--exclude", "found", "--sample", 30
    ).stdout
    assert all(text in printed for text in ("60 items in 3 clusters", "adjusted_rand", "standard error", "elm"))


def test_evaluate_labels_only_gives_external_scores(tmp_path):
    (tmp_path / "l.csv").write_text("cluster,truth\n0,a\n0,a\n1,b\nNA,b\n")
    refused = run_cli("evaluate", tmp_path / "l.csv", "--truth", "truth")
    assert refused.exit_code == 3 and "--skip-missing" in refused.stderr
    scores = run_cli_json("evaluate", tmp_path / "l.csv", "--truth", "truth", "--skip-missing")
    assert (scores["external"]["rand"], scores["n_skipped"], scores["internal"]) == (1, 1, {})


def test_evaluate_accepts_cluster_output(frame, tmp_path):
    path, out = write_csv(frame.drop(columns="found"), tmp_path / "p.csv"), tmp_path / "out.csv"
    assert run_cli("cluster", path, "--k", 3, "--out", out).exit_code == 0
    expected = sk.silhouette_score(frame[["x", "y"]], pd.read_csv(out)["cluster"])
    assert run_cli_json("evaluate", out)["internal"]["silhouette"] == pytest.approx(expected)


def test_evaluate_clusters_file_is_joined_by_id(tmp_path):
    graph = nx.karate_club_graph()
    edges = write_csv(nx.to_pandas_edgelist(graph), tmp_path / "edges.csv")
    clubs = pd.DataFrame(graph.nodes(data="club"), columns=["member", "cluster"]).sample(frac=1, random_state=0)
    scores = run_cli_json(
        "evaluate", edges, "--similarity", "weight", "--clusters-file", write_csv(clubs, tmp_path / "c.csv")
    )
    expected = nx.community.modularity(graph, clubs.groupby("cluster")["member"].agg(set))
    assert scores["internal"]["modularity"] == pytest.approx(expected)
    assert "--unweighted" in scores["omitted"]["dunn"]
    write_csv(clubs.replace({"member": {7: 99}}), tmp_path / "c.csv")
    refused = run_cli("evaluate", edges, "--unweighted", "--clusters-file", tmp_path / "c.csv")
    assert refused.exit_code == 3 and "'99'" in refused.stderr


def test_evaluate_external_ignores_graph_weights(tmp_path):
    nx.write_gml(nx.karate_club_graph(), tmp_path / "k.gml")
    scores = run_cli_json("evaluate", tmp_path / "k.gml", "--clusters", "club", "--truth", "club", "--external")
    assert (scores["external"]["tp"], scores["internal"]) == (2 * 136, {})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Specify what to score"),
        (["FILE", "--clusters", "fund"], "found"),
        (["FILE", "--label", "found"], "--clusters"),
        (["FILE", "--clusters", "found", "--external"], "--truth"),
    ],
)
def test_evaluate_invalid_options_name_remedy(frame, tmp_path, arguments, message):
    path = write_csv(frame, tmp_path / "p.csv")
    process = run_cli("evaluate", *(path if argument == "FILE" else argument for argument in arguments))
    assert process.exit_code == 3 and message in process.stderr
