"""Findings, representative members and titles."""

import json
from dataclasses import replace

import networkx
import numpy as np
import pandas as pd
import polars
import pytest
from scipy import sparse

import graphclust
from graphclust import InputError, Result
from graphclust.description.api import describe_clusters, summarize_clusters
from graphclust.description.neighbors import SharedNeighbors
from graphclust.graph.keys import Keys

LABELS = np.arange(300) % 3


def make_result(labels=LABELS, keys=None, **fields):
    return Result(labels=labels, keys=Keys(keys or range(len(labels))), method="forest", parameters={}, **fields)


def make_noise(n_nodes, rng):
    words = np.array([f"word{index}" for index in range(200)])
    return pd.DataFrame(
        {
            "text": [" ".join(row) for row in rng.choice(words, (n_nodes, 8))],
            "color": rng.choice(["red", "green", "blue", None], n_nodes),
            "income": rng.lognormal(size=n_nodes),
            "visits": rng.poisson(9, n_nodes),
            "tags": [list(row) for row in rng.choice(words[:9], (n_nodes, 2))],
            "embedding": list(rng.normal(size=(n_nodes, 4))),
        }
    )


def get_strongest_values(findings):
    return findings.groupby("cluster")["value"].first().tolist()


@pytest.mark.parametrize(
    ("values", "expected", "kind"),
    [
        (["The bank raised its rates", "A goal in the match", "Un café à Paris ce soir"], None, "term"),
        (["New York", "Lima", "Oslo"], ["New York", "Lima", "Oslo"], "category"),
        ([7, 3, 5], [7, 3, 5], "category"),
        ([["Person", "Judge"], ["Person", "Cook"], ("Firm",)], ["Judge", "Cook", "Firm"], "category"),
        ([0.5, 10.25, 30.5], ["0.5", "10.2 to 10.3", "30.5"], "range"),
        (
            pd.to_datetime(["2020-01-01", "2021-06-01", "1999-12-31"]),
            ["2020-01-01", "2021-06-01", "1999-12-31"],
            "range",
        ),
    ],
)
def test_describe_clusters_with_one_informative_column_finds_only_that(values, expected, kind):
    attributes = make_noise(300, np.random.default_rng(0)).assign(signal=[values[label] for label in LABELS])
    findings = describe_clusters(make_result(), attributes)
    assert (set(findings["column"]), set(findings["kind"])) == ({"signal"}, {kind})
    assert get_strongest_values(findings) == (expected or ["bank", "goal", "café"])
    assert findings.groupby("cluster")["effect_size"].first().tolist() == pytest.approx([np.pi] * 3)
    json.dumps(summarize_clusters(make_result(), attributes).to_dict("records"))


def test_describe_clusters_with_text_without_spaces_finds_character_pairs():
    texts = [["今日の東京は晴れです", "今日の大阪は晴れです", "今日の Paris は晴れです"][label] for label in LABELS]
    assert {"東京", "大阪", "paris"} <= set(describe_clusters(make_result(), {"text": texts})["value"])


@pytest.mark.parametrize("seed", range(3))
def test_describe_clusters_coverage_equals_direct_count(seed):
    rng = np.random.default_rng(seed)
    attributes = make_noise(300, rng)
    attributes["income"] += 2 * LABELS
    attributes.loc[(LABELS == 1) & (rng.random(300) < 0.6), "color"] = "pink"
    attributes.loc[rng.random(300) < 0.1, "income"] = np.nan
    findings = describe_clusters(make_result(), attributes)
    assert {"income", "color"} == set(findings["column"])
    assert (findings.groupby("cluster")["effect_size"].diff().dropna() <= 0).all()
    for row in findings.itertuples():
        if row.kind == "range":
            bounds = row.value.replace("≤", "-inf to").removeprefix("≥ ").split(" to ")
            has_value = attributes["income"].between(*map(float, [*bounds, "inf"][:2]))
        else:
            has_value = attributes["color"] == row.value
        is_member = row.cluster == LABELS
        assert (row.coverage, row.baseline) == pytest.approx(
            (has_value[is_member].mean(), has_value[~is_member].mean())
        )


@pytest.mark.parametrize(("n_nodes", "n_clusters"), [(30, 2), (600, 5), (600, 150)])
def test_describe_clusters_with_random_labels_finds_nothing(n_nodes, n_clusters):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        incidence = sparse.random_array((n_nodes, n_nodes), density=3 / n_nodes, rng=rng)
        neighbors = SharedNeighbors(incidence, ["Phone"] * n_nodes, range(n_nodes))
        result = make_result(rng.integers(n_clusters, size=n_nodes))
        assert describe_clusters(result, make_noise(n_nodes, rng), shared_neighbors=neighbors).empty


def test_describe_clusters_with_projection_names_phone_of_each_pair_and_not_hub():
    labels = np.arange(40) // 2
    incidence = np.column_stack([np.eye(20)[labels], np.arange(40) < 30])
    neighbors = SharedNeighbors(sparse.csr_array(incidence), ["Phone"] * 20 + ["City"], [*range(500, 520), "Oslo"])
    findings = describe_clusters(make_result(labels), shared_neighbors=neighbors)
    assert findings["title"].tolist() == [f"Phone {number}" for number in range(500, 520)]


def test_describe_clusters_aligns_attributes_by_key_or_order():
    keys = [f"node {index}" for index in range(300)]
    attributes = pd.DataFrame({"city": np.array(["Lima", "Oslo", "Rome"])[LABELS]}, index=keys)
    shuffled = pd.concat([attributes.sample(frac=0.9, random_state=0), pd.DataFrame({"city": ["Bern"]}, ["other"])])
    for table in (attributes, shuffled, polars.from_pandas(attributes), attributes["city"]):
        assert get_strongest_values(describe_clusters(make_result(keys=keys), table)) == ["Lima", "Oslo", "Rome"]
    with pytest.raises(InputError, match="shares no key"):
        describe_clusters(make_result(), attributes)
    with pytest.raises(InputError, match="repeats the key 'node 0'"):
        describe_clusters(make_result(keys=keys), pd.concat([attributes, attributes]))


def test_summarize_clusters_without_attributes_uses_those_of_graph():
    graph = networkx.karate_club_graph()
    result = graphclust.forest_clusters(graph, 2, similarity="weight")
    summary = summarize_clusters(result).set_index("title")
    assert summary["central_members"].str[0].to_dict() == {"Mr. Hi": 0, "Officer": 33}
    for club, members in summary["typical_members"].items():
        assert {graph.nodes[member]["club"] for member in members} == {club}


def test_summarize_clusters_at_level_describes_that_level():
    result = make_result(levels=np.array([LABELS // 2, LABELS]))
    attributes = {"region": np.array(["north", "north", "south"])[LABELS]}
    assert summarize_clusters(result, attributes, level=0)["title"].tolist() == ["north", "south"]
    with pytest.raises(InputError, match="level"):
        summarize_clusters(result, attributes, level=2)


def test_summarize_clusters_prefers_user_title_then_function_then_generated():
    def write_title(summary):
        assert summary["cluster"] != 0
        return summary["title"].upper() if summary["cluster"] == 1 else None

    attributes = {"city": np.array(["Lima", "Oslo", "Rome"])[LABELS]}
    summary = summarize_clusters(make_result(), attributes, titles={0: "Mine"}, title_function=write_title)
    assert summary["title"].tolist() == ["Mine", "OSLO", "Rome"]


def test_summarize_clusters_without_findings_names_central_members_and_omits_strays():
    result = graphclust.mst_clusters(pd.Series([0, 1, 2, 50], list("abcd")), 2)
    assert summarize_clusters(result, {"empty": [None] * 4})["title"].tolist() == ["b, a and 1 more", "d"]
    assert summarize_clusters(replace(result, stray_indices=np.array([3])))["cluster"].tolist() == [0]
    assert summarize_clusters(make_result())["title"][2] == "Cluster 2"
