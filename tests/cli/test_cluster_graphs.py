"""``graphclust cluster`` with node features, descriptions, updates and entity resolution."""

import io
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import graphclust
from tests.support.cli_runner import run_cli, run_cli_json

ENTITIES = ("cluster", "pairs.csv", "--method", "entities")


@pytest.fixture(autouse=True)
def write_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    nx.to_pandas_edgelist(nx.ring_of_cliques(3, 12)).to_csv("edges.csv", index=False)
    labels = np.r_[np.arange(36) // 12, 0, 1, 2]  # the last three nodes have no edge
    vectors = np.eye(3)[labels] + np.random.default_rng(0).normal(0, 0.05, (39, 3))
    nodes = {"id": range(39), "sport": np.array(["chess", "judo", "polo"])[labels], "embedding": vectors.tolist()}
    pd.DataFrame(nodes).to_csv("nodes.csv", index=False)
    Path("pairs.csv").write_text(
        "match_probability,source_dataset_l,source_dataset_r,unique_id_l,unique_id_r,name_l,name_r\n"
        "0.99,a,b,01,01,Ann,Anne\n0.6,a,b,02,02,=Bo,Bob\n0.05,a,b,02,01,=Bo,Anne\n0.97,a,b,01,03,Ann,Anna\n"
    )


def get_labels(*arguments):
    document = run_cli_json(*arguments)
    return dict(zip(document["nodes"], document["labels"], strict=True))


def test_cluster_features_place_nodes_without_edges():
    arguments = "cluster", "edges.csv", "--nodes", "nodes.csv", "--features", "embedding", "--metric", "cosine"
    assert adjusted_rand_score(pd.read_csv("nodes.csv")["sport"], run_cli_json(*arguments)["labels"]) == 1
    assert "uses only the edges" in run_cli(*arguments, "--method", "mst", "--k", 3).stderr


def test_cluster_describe_adds_titles_and_findings():
    arguments = "cluster", "edges.csv", "--nodes", "nodes.csv", "--describe"
    table = pd.read_csv(io.StringIO(run_cli(*arguments).stdout))[:36]
    assert all(sport in title for sport, title in zip(table["sport"], table["cluster_title"], strict=True))
    summaries = run_cli_json(*arguments, "--attributes", "sport")["descriptions"]["cluster"]
    assert sorted(summary["findings"][0]["value"] for summary in summaries) == ["chess", "judo", "polo"]


@pytest.mark.parametrize(("option", "name"), [("--save", "earlier.graphclust"), ("--out", "earlier.csv")])
def test_cluster_previous_keeps_numbers_at_every_level(option, name):
    arguments = "cluster", "edges.csv", "--hierarchy", "--max-cluster-size", 7
    before = run_cli_json(*arguments, option, name)
    assert np.bincount(before["labels"]).max() <= 7
    with open("edges.csv", "a") as file:
        file.write("new 1,new 2\n")
    after = run_cli_json(*arguments, "--previous", name, option, name)
    levels = [key for key in before if key.startswith("level_")]
    assert len(levels) > 1 and all(after[level][:36] == before[level] for level in levels)
    assert after["changed"] == [{"level": index, "cluster": after[level][36]} for index, level in enumerate(levels)]


def test_cluster_previous_saved_with_integer_keys_keeps_numbers():
    before = graphclust.forest_clusters(nx.ring_of_cliques(3, 12))
    replace(before, labels=2 - before.labels).save("earlier.graphclust")
    labels = get_labels("cluster", "edges.csv", "--previous", "earlier.graphclust")
    assert [labels[str(node)] for node in before.nodes] == (2 - before.labels).tolist()


@pytest.mark.parametrize("name", ["queue.csv", "queue.xlsx"])
def test_cluster_review_queue_is_filled_in_and_fed_back(name):
    before = get_labels(*ENTITIES, "--review", name)
    read, write = (pd.read_csv, "to_csv") if name.endswith("csv") else (pd.read_excel, "to_excel")
    queue = read(name, dtype=str).set_index(["source", "target"])
    assert queue.loc[("a:02", "b:02"), "name_target"] == "Bob"
    was_joined = before["a:02"] == before["b:02"]
    queue.loc[("a:02", "b:02"), "decision"] = "No" if was_joined else "Yes"
    getattr(queue.reset_index(), write)(name, index=False)
    after = get_labels(*ENTITIES, "--decisions", name)
    assert (after["a:02"] == after["b:02"]) != was_joined
    assert "holds 1 decisions" in run_cli(*ENTITIES, "--review", name).stderr


def test_cluster_entities_follow_constraint_files_and_sources():
    Path("same.csv").write_text("source,target\na:02,b:01\n")
    Path("different.csv").write_text("source,target\na:01,b:01\n")
    labels = get_labels(*ENTITIES, "--must-link", "same.csv", "--cannot-link", "different.csv")
    assert labels["a:02"] == labels["b:01"] != labels["a:01"]
    labels = get_labels(*ENTITIES, "--record-sources", "source_dataset")
    assert labels["b:01"] != labels["b:03"]
    Path("same.csv").write_text("source,target\na:02,b:9\n")
    assert "row 2, column 'target': 'b:9' is not in" in run_cli(*ENTITIES, "--must-link", "same.csv").stderr
    assert "belongs to --method entities" in run_cli("cluster", "pairs.csv", "--review", "queue.csv").stderr
