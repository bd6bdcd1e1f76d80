"""Mixed tables, and what the result shows of them."""

import json
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from scipy.spatial.distance import pdist, squareform

import graphclust
from graphclust import InputError, anticlusters
from tests.support.anticluster_oracles import compute_objective


@pytest.fixture(scope="module")
def people():
    rng, n_items = np.random.default_rng(0), 120
    table = pd.DataFrame(
        {
            "name": [f"person {i}" for i in range(n_items)],
            "age": pd.array(rng.integers(18, 80, n_items), "Int64"),
            "income": rng.lognormal(10, 0.5, n_items),
            "smoker": rng.random(n_items) < 0.3,
            "site": rng.choice(["north", "<b>south</b>", "east", None], n_items),
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=n_items), "D"),
            "note": None,
        },
        index=pd.Index([f"{i:04}" for i in range(n_items)], name="id"),
    )
    table.loc[table.index[:12], "age"] = pd.NA
    return table


@pytest.fixture(scope="module")
def result(people):
    before = people.copy()
    result = anticlusters(people, 4)
    pd.testing.assert_frame_equal(people, before)
    return result


def test_anticlusters_balances_every_column_type(people, result):
    groups = people.groupby(result.labels)
    for name in ("age", "income", "joined"):
        assert groups[name].mean().max() - groups[name].mean().min() < 0.1 * people[name].std()
        assert groups[name].std().max() - groups[name].std().min() < 0.1 * people[name].std()
    for column in (people["site"].fillna("none"), people["smoker"], people["age"].isna()):
        counts = pd.crosstab(result.labels, column.to_numpy())
        assert (counts.max() - counts.min()).max() <= 1
    assert result.details["ignored_columns"] == ["name", "note"]
    assert result.to_frame().index.equals(people.index)


def test_anticlusters_keeps_table_as_node_attributes(people, result):
    pd.testing.assert_frame_equal(result.keys.get_attributes(), people)


def test_balance_matches_pandas(people, result):
    groups, balance, table = people.groupby(result.labels), result.balance(), result.group_table()
    assert table["age mean"].tolist() == pytest.approx(groups["age"].mean().tolist())
    assert table["income sd"].tolist() == pytest.approx(groups["income"].std().tolist())
    shares = (people["site"] == "east").groupby(result.labels).mean()
    assert balance.loc[("site = east", "share"), "spread"] == pytest.approx(shares.max() - shares.min())
    assert balance.loc[("income", "mean"), "overall"] == pytest.approx(people["income"].mean())
    assert (balance["spread"] < balance["random_spread"]).mean() > 0.8


def test_group_table_outlier_does_not_affect_other_groups():
    points = np.append(1e9 + np.random.default_rng(0).normal(size=39), 1e13)
    result = anticlusters(points, 4)
    expected = pd.Series(points - 1e9).groupby(result.labels).std()
    assert result.group_table()["column 0 sd"].tolist() == pytest.approx(expected.tolist())


def test_group_table_follows_renumbered_labels(result):
    reversed_ = replace(result, labels=3 - result.labels)
    assert reversed_.group_table()["age mean"].tolist() == result.group_table()["age mean"].tolist()[::-1]


def test_plot_shows_both_partitions_and_escapes_html(result):
    figure = result.plot()
    optimized, random = figure.data
    assert len(optimized.x) == len(random.x) == 4 * len(result.balance())
    assert np.abs(optimized.x).max() < np.abs(random.x).max()
    assert "site = &lt;b&gt;south&lt;/b&gt;: share" in figure.layout.yaxis.ticktext


def test_load_preserves_balance_and_summary(result, tmp_path):
    result.save(tmp_path / "groups.graphclust")
    loaded = graphclust.load(tmp_path / "groups.graphclust")
    pd.testing.assert_frame_equal(loaded.balance(), result.balance())
    assert loaded.summary() == result.summary()
    assert json.loads(json.dumps(result.parameters, allow_nan=False))["standardize"] is True


def test_anticlusters_standardizes_only_kplus_by_default():
    points = np.random.default_rng(1).normal(size=(12, 2))
    stretched = points * [1, 1e6]
    assert anticlusters(stretched, 2).value == pytest.approx(anticlusters(points, 2).value)
    for objective in ("variance", "diversity", "dispersion"):
        as_given, scaled = (anticlusters(stretched, 2, objective, standardize=flag) for flag in (None, True))
        assert as_given.value == pytest.approx(compute_objective(objective, stretched, as_given.labels))
        assert scaled.value == pytest.approx(compute_objective(objective, points / points.std(axis=0), scaled.labels))


def test_anticlusters_one_hot_encodes_strings_and_imputes_mean():
    table = pd.DataFrame({"x": [0, 2, np.nan, 1], "kind": list("aabb")})
    points = np.array([[0, 0], [2, 0], [1, 1], [1, 1]])
    assert anticlusters(table, 1, "diversity").value == pytest.approx(pdist(points).sum())
    assert anticlusters([[0], [2], [None], [1]], 1, "diversity").value == pytest.approx(6)


def test_anticlusters_excludes_constraint_columns_from_features(people):
    table = people[["income", "site", "smoker"]]
    named = anticlusters(table, 3, categories=["site", "smoker"], budget=0.1)
    given = anticlusters(table[["income"]], 3, categories=table[["site", "smoker"]], budget=0.1)
    assert np.array_equal(named.labels, given.labels)
    assert named.parameters["categories"] == given.parameters["categories"] == ["site", "smoker"]
    only = anticlusters(table[["smoker"]], 3, categories="smoker", budget=0.01)
    assert np.ptp(np.bincount(only.labels[table["smoker"]])) <= 1


@pytest.mark.parametrize("convert", [pl.DataFrame, pl.LazyFrame, pa.table])
def test_anticlusters_other_frame_libraries_match_pandas(convert):
    rng = np.random.default_rng(0)
    columns = {
        "score": [None, *rng.normal(size=23)],
        "town": rng.choice(["Ayr", "Bath"], 24).tolist(),
        "site": [0, 1] * 12,
        "family": ["Lee"] * 2 + [None] * 22,
    }
    expected = anticlusters(pd.DataFrame(columns), 3, categories="site", must_link="family")
    result = anticlusters(convert(columns), 3, categories="site", must_link="family")
    assert np.array_equal(result.labels, expected.labels)
    pd.testing.assert_frame_equal(result.balance(), expected.balance())
    features = convert({name: columns[name] for name in ("score", "town")})
    site, family = convert({"site": columns["site"]}), pl.Series(columns["family"])
    assert np.array_equal(anticlusters(features, 3, categories=site, must_link=family).labels, expected.labels)


def test_anticlusters_vector_column_matches_separate_columns():
    points = np.random.default_rng(0).normal(size=(30, 4))
    result = anticlusters(pd.DataFrame({"embedding": list(points[:, :3]), "age": points[:, 3]}), 3)
    assert np.array_equal(result.labels, anticlusters(points, 3).labels)
    assert result.details["features"][::2] == ["embedding[0]", "embedding[1]", "embedding[2]", "age"]


def test_anticlusters_sparse_points_keep_column_numbers():
    matrix = sparse.random_array((300, 200_000), density=1e-5, rng=0, format="csr")
    result = anticlusters(matrix, 2, "variance", metric="euclidean", budget=0.01)
    column = matrix.indices[0]
    expected = pd.Series(matrix[:, [column]].toarray()[:, 0]).groupby(result.labels).mean()
    assert result.group_table()[f"column {column} mean"].tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame])
def test_anticlusters_integer_timestamps_keep_precision(convert):
    result = anticlusters(convert(np.array([0, 1, 50, 51]) + 1_700_000_000_000_000_000), 2, "variance")
    assert (result.value, result.gap) == (2501, 0)
    assert result.balance()["overall"].iloc[0] == pytest.approx(1.7e18)


def test_categories_accepts_node_attribute_of_edge_table():
    edges = pd.DataFrame(nx.cycle_graph(12).edges, columns=["source", "target"])
    graph = graphclust.build_graph(edges, nodes=pd.DataFrame({"id": range(12), "site": np.arange(12) % 2}))
    labels = anticlusters(graph, 2, categories="site").to_frame()["cluster"].sort_index()
    assert (pd.crosstab(labels, np.arange(12) % 2) == 3).all(axis=None)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (pd.DataFrame({"a": [1, "n/a", 3, 4]}), {}, "Column 'a' has 'n/a' in row 1"),
        (pd.DataFrame({"a": [[1], [2], [3, 4]]}), {}, "'a'"),
        (pd.DataFrame({"a": [[1], [2], [np.inf]]}), {}, "Column 'a' has vectors with infinite"),
        (pd.DataFrame({"source": [0, 1, 2], "target": [1, 2, 0]}), {}, r"edge table.*build_graph"),
        (pd.DataFrame({"a": [1, np.inf, 3]}), {}, "Column 'a' is infinite in row 1"),
        (pd.DataFrame({"a": []}), {}, "no rows"),
        (pd.DataFrame({"a": ["1.5", "2.5", "n/a", "7"]}), {}, "No column can be balanced"),
        (pd.DataFrame({"age": [1, 2]}), {"categories": ["agee"]}, "Did you mean 'age'"),
        (pd.DataFrame({"a": ["x", "x"]}), {"mustlink": None}, "Unknown option 'mustlink'"),
        (squareform([1.0, 2, 3]), {"objective": "diversity"}, "looks like a distance matrix"),
        (squareform([1.0, 2, 3]), {"metric": "precomputed"}, "objective='diversity'"),
        (nx.path_graph(4), {"objective": "dispersion"}, "a graph has only edges"),
        (nx.karate_club_graph(), {}, "say what they mean"),
    ],
)
def test_anticlusters_invalid_data_raises(data, options, message):
    with pytest.raises(InputError, match=message):
        anticlusters(data, 2, **options)
