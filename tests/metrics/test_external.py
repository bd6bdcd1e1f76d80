import itertools
import json
from fractions import Fraction

import igraph as ig
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.optimize import linear_sum_assignment
from sklearn import metrics as sk

from graphclust import InputError, Result
from graphclust.graph.keys import Keys
from graphclust.metrics import common_refinement, compare, refines
from graphclust.partition import matching
from graphclust.partition.contingency import build_contingency_table


def make_random_partitions(seed):
    rng = np.random.default_rng(seed)
    n_items = int(rng.integers(2, 120))
    truth = rng.integers(rng.integers(1, n_items + 1), size=n_items)
    return truth, np.where(
        rng.random(n_items) < rng.random(), truth, rng.integers(rng.integers(1, n_items + 1), size=n_items)
    )


def make_result(labels, keys):
    return Result(labels=np.array(labels), keys=Keys(keys), method="mst", parameters={})


@pytest.mark.parametrize("seed", range(30))
def test_compare_matches_pair_counts_sklearn_and_igraph(seed):
    truth, labels = make_random_partitions(seed)
    scores = compare(truth, labels)
    pair_types = [
        (truth[i] == truth[j], labels[i] == labels[j]) for i, j in itertools.combinations(range(len(truth)), 2)
    ]
    counts = [pair_types.count(pair_type) for pair_type in [(True, True), (False, True), (False, False), (True, False)]]
    assert [scores.tp, scores.fp, scores.tn, scores.fn] == counts
    expected = {
        "rand": sk.rand_score(truth, labels),
        "adjusted_rand": sk.adjusted_rand_score(truth, labels),
        "adjusted_mutual_information": sk.adjusted_mutual_info_score(truth, labels),
        "normalized_mutual_information": sk.normalized_mutual_info_score(truth, labels),
        "variation_of_information": ig.compare_communities(truth.tolist(), labels.tolist(), "vi"),
    }
    if not scores.identical:
        joined = list(zip(*pair_types, strict=True))
        expected["fowlkes_mallows"] = sk.fowlkes_mallows_score(truth, labels)
        for name in ("jaccard", "precision", "recall", "f1"):
            expected[name] = getattr(sk, f"{name}_score")(*joined, zero_division=0)
    assert {name: getattr(scores, name) for name in expected} == pytest.approx(expected, abs=1e-10)


def test_adjusted_mutual_information_large_clusters_matches_sklearn():
    rng = np.random.default_rng(0)
    truth = rng.geometric(0.3, 20_000)
    labels = np.where(rng.random(20_000) < 0.1, truth, rng.geometric(0.5, 20_000))
    assert compare(truth, labels).adjusted_mutual_information == pytest.approx(
        sk.adjusted_mutual_info_score(truth, labels), abs=1e-10
    )


@pytest.mark.parametrize("seed", range(5))
def test_misclassification_rate_is_minimum_over_permutations(seed):
    truth, labels = np.random.default_rng(seed).integers(5, size=(2, 40))
    expected_rate = min((np.array(names)[labels] != truth).mean() for names in itertools.permutations(range(5)))
    scores = compare(truth, labels)
    assert scores.misclassification_rate == pytest.approx(expected_rate)
    assert np.mean([scores.matching.get(a) != b for a, b in zip(labels, truth, strict=True)]) == pytest.approx(
        expected_rate
    )


def test_match_clusters_sparse_solver_matches_dense_optimum(monkeypatch):
    monkeypatch.setattr(matching, "_MAX_DENSE_CELLS", 0)
    for seed in range(200):
        rng = np.random.default_rng(seed)
        first, second = (rng.integers(rng.integers(1, 40), size=1 + 7 * seed) for _ in range(2))
        dense = np.zeros((first.max() + 1, second.max() + 1))
        np.add.at(dense, (first, second), 1)
        matched_column = matching.match_clusters(build_contingency_table(first, second))
        rows = np.flatnonzero(matched_column >= 0)
        assert len(set(matched_column[rows])) == len(rows)
        assert dense[rows, matched_column[rows]].sum() == dense[linear_sum_assignment(dense, maximize=True)].sum()


def test_compare_many_clusters_needs_no_dense_table():
    items = np.arange(300_000)
    scores = compare(items // 3, (items + 1) // 3)
    assert scores.misclassification_rate == pytest.approx(1 / 3)
    assert 0.3 < scores.adjusted_mutual_information < 0.5


def test_compare_large_counts_are_exact():
    items = np.arange(200_000)
    scores = compare(items % 2, items // 100_000)
    assert scores.fowlkes_mallows == pytest.approx(float(Fraction(49999, 99999)), abs=1e-15)
    assert scores.tp == 4 * (50_000 * 49_999 // 2)


@pytest.mark.parametrize("labels", [[0], [0, 0, 0], [0, 1, 2], [0, 1, 1]])
def test_compare_identical_partitions_score_one(labels):
    scores = compare(labels, [f"c{label}" for label in labels]).to_dict()
    assert json.loads(json.dumps(scores)) == scores
    assert scores.pop("variation_of_information") == scores.pop("misclassification_rate") == 0
    assert all(value == 1 for name, value in scores.items() if name not in ("tp", "fp", "tn", "fn"))


@pytest.mark.parametrize(
    "names",
    [
        [-1, -7, 10**12],
        [-1, 0, 3],
        ["a", "", "nan"],
        [1, "1", 1.5],
        [2**60, 2**60 + 1, 0.5],
        [2**64, -1, 0],
        [(0, 1), (0, 2), (1, 1)],
        np.array([-128, 127, 0], np.int8),
        np.array([2**64 - 1, 2**64 - 2, 2**64 - 3], np.uint64),
        np.array(["x", "y", "z"]),
        pd.Categorical(["x", "y", "z"], categories=list("wxyz")),
    ],
)
def test_compare_is_invariant_to_label_values(names):
    truth, labels = np.random.default_rng(1).integers(3, size=(2, 200))
    renamed = [names[label] for label in labels] if isinstance(names, list) else names[labels]
    assert compare(truth, renamed).to_dict() == pytest.approx(compare(truth, labels).to_dict())


def test_compare_noise_applies_only_when_declared():
    truth, labels = [0, 0, 1, 1, 2, 2], [0, 0, -1, -1, 1, 1]
    assert compare(truth, labels).identical
    assert compare(truth, labels, noise=-1).to_dict() == compare(truth, [0, 0, 8, 9, 1, 1]).to_dict()
    assert compare(truth, labels, noise=-1).to_frame()["cluster"].isna().sum() == 2
    unscored = compare(truth, [0, 1, 2, 2, 3, 3], truth_noise=0)
    assert (unscored.identical, unscored.n_items, unscored.n_skipped) == (True, 4, 2)


def test_compare_keyed_partitions_aligns_by_key():
    result = make_result([0, 0, 1, 1, 1], list("abcde"))
    graph = ig.Graph(5, vertex_attrs={"name": list("cadbe")})
    for other in (
        make_result([0, 1, 0, 1, 0], list("cadbe")),
        pd.Series(list("xyxyx"), index=list("cadbe")),
        dict(zip("cadbe", "xyxyx", strict=True)),
        [{"e", "c", "d"}, {"a", "b"}],
        ig.VertexClustering(graph, [0, 1, 0, 1, 0]),
        [5, 5, 6, 6, 6],
        pl.Series(list("xxyyy")),
        pl.DataFrame({"label": [5, 5, 6, 6, 6]}),
        pa.array(list("xxyyy")),
    ):
        assert compare(result, other).identical
        assert compare(other, result).identical
    assert compare([0, 1, 0], [{1}, {0, 2}]).identical


def test_compare_missing_label_requires_skip_missing():
    truth = pd.Series([0, 0, 1, None, 1], index=list("abcde"), dtype="Int64")
    with pytest.raises(InputError, match=r"truth has no label for 1 of 5 items, such as 'd'.*skip_missing"):
        compare(truth, [0, 0, 1, 1, 1])
    scores = compare(truth, {"a": 3, "c": 4, "d": 3, "e": 4}, skip_missing=True)
    assert (scores.identical, scores.n_items, scores.n_skipped) == (True, 3, 2)


@pytest.mark.parametrize(
    ("truth", "labels", "message"),
    [
        ([0, 1], [0, 1, 2], "truth has 2 labels and labels has 3"),
        ([], [], "empty"),
        (np.zeros((2, 2)), [0, 1], "shape"),
        ([[0], [1]], [0, 1], "A label must be a number or a string"),
        ("ab", [0, 1], "not str"),
        (None, [0, 1], "not NoneType"),
        ([{0, 1}, {1}], [0, 1], "two sets"),
        ({"a": 0, "b": 1}, [0, 1], "no item has its key 'a'"),
        ({"a": 0, "b": 1}, pd.Series([0, 1]), "share no key"),
        (pd.Series([0, 1], index=["a", "b"]), pd.Series([0, 1], index=["a", "a"]), "more than once"),
        (pd.DataFrame({"a": [0], "b": [1]}), [0], "2 columns"),
    ],
)
def test_compare_invalid_partition_raises(truth, labels, message):
    with pytest.raises(InputError, match=message):
        compare(truth, labels)


@pytest.mark.parametrize("seed", range(10))
def test_common_refinement_joins_pairs_joined_by_both(seed):
    first, second = make_random_partitions(seed)
    refinement = common_refinement(first, second)
    is_same_cluster = [labels[:, None] == labels for labels in (first, second, refinement.labels)]
    assert np.array_equal(is_same_cluster[0] & is_same_cluster[1], is_same_cluster[2])
    assert refines(refinement, first) and refines(refinement, second)
    assert refines(first, second) == bool((is_same_cluster[0] <= is_same_cluster[1]).all())
