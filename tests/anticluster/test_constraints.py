"""Constraints are satisfied in any combination, and reported as infeasible only if they are."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from graphclust import InputError, LimitError, anticlusters
from graphclust.anticluster import initialization, integer_program
from tests.support.anticluster_oracles import (
    compute_optimum,
    enumerate_labelings,
    make_random_constraints,
    mask_feasible,
)

POINTS = np.random.default_rng(0).normal(size=(12, 2))


@pytest.mark.parametrize("seed", range(60))
def test_anticlusters_random_constraints_give_optimum_or_proved_conflict(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    n_items, n_groups = [(12, 2), (11, 2), (9, 3), (10, 3), (8, 4)][seed % 5]
    objective = ["kplus", "variance", "diversity", "dispersion"][seed % 4]
    points, options = rng.normal(size=(n_items, 2)), make_random_constraints(rng, n_items, n_groups)
    if seed % 3 == 0:  # forces the integer program to find the initial labels
        monkeypatch.setattr(initialization, "try_repaired_labels", lambda *_: None)
    partitions = enumerate_labelings(n_items, n_groups)
    partitions = partitions[mask_feasible(partitions, n_groups, **options)]
    if not len(partitions):
        with pytest.raises(InputError, match=r"must_link|cannot_link|assigned") as caught:
            anticlusters(points, n_groups, objective, **options)
        assert not isinstance(caught.value, LimitError)
        return
    result = anticlusters(points, n_groups, objective, **options)
    assert mask_feasible(result.labels, n_groups, **options).all()
    assert result.value == pytest.approx(compute_optimum(objective, points, partitions))


def test_anticlusters_large_input_satisfies_all_constraints():
    n_items, n_groups, rng = 6_000, 12, np.random.default_rng(1)
    options = {
        "categories": rng.integers(3, size=(n_items, 3)),
        "must_link": [tuple(range(i, i + 2 + i % 7)) for i in range(0, 1_000, 10)],
        "cannot_link": [tuple(range(i, i + n_groups)) for i in range(2_000, 3_200, n_groups)] + [(0, 10), (10, 20)],
        "assigned": {5_000 + i: i % 5 for i in range(400)},
    }
    result = anticlusters(rng.normal(size=(n_items, 3)), n_groups, budget=0.1, **options)
    assert mask_feasible(result.labels, n_groups, **options).all()
    assert result.gap < (result.bound - result.random_value) / 20


def test_categories_two_columns_balance_marginals_and_combinations():
    columns = np.random.default_rng(2).integers(4, size=(203, 2))
    labels = anticlusters(np.arange(203.0), 5, categories=columns, budget=0.05).labels
    assert mask_feasible(labels, 5, categories=np.column_stack([columns, columns @ [4, 1]])).all()


def test_categories_all_input_forms_give_same_labels():
    columns = {"a": [0, 1] * 6, "b": ["x", "x", "y", "y"] * 3}
    frame = pd.DataFrame(columns)
    expected = anticlusters(POINTS, 3, categories=frame).labels
    for form in (columns, list(columns.values()), frame.to_numpy(), frame.to_numpy().tolist()):
        assert np.array_equal(anticlusters(POINTS, 3, categories=form, assigned={}).labels, expected)
    numbered = pd.concat([pd.DataFrame(POINTS), frame], axis=1, ignore_index=True)
    assert np.array_equal(anticlusters(numbered, 3, categories=[2, 3]).labels, expected)


def test_assigned_any_group_may_hold_remainder():
    labels = anticlusters(POINTS[:7], 3, assigned={0: 2, 1: 2, 2: 2}).labels
    assert np.bincount(labels).tolist() == [2, 2, 3]


@pytest.mark.parametrize(
    ("n_groups", "options", "message"),
    [
        (2, {"must_link": [(0, 1), (1, 2)], "cannot_link": [(0, 2)]}, "must_link and cannot_link conflict: 0, 1, 2"),
        (3, {"must_link": [(0, 1, 2, 3, 4)]}, "sizes conflict: 0, 1, 2, 3, 4 .* 5 items, and may have at most 4"),
        (2, {"must_link": [(0, 1)], "assigned": {0: 0, 1: 1}}, "must_link and assigned conflict: 0, 1"),
        (2, {"cannot_link": [(0, 1)], "assigned": {0: 1, 1: 1}}, "assigned and cannot_link conflict: group 1"),
        (
            2,
            {"categories": list("aabbbbbbbbbb"), "assigned": {0: "x", 1: "x"}},
            "group 'x' .* 2 items with category = a",
        ),
        (2, {"cannot_link": [(0, 1), (1, 2), (0, 2)]}, "keeps 3 items apart .* n_groups=2"),
        (2, {"cannot_link": [(3, 3)]}, "keeps 3 apart from itself"),
        (
            4,
            {"must_link": np.arange(12) // 2, "cannot_link": [(0, 2)]},
            r"4 groups of 3 items meets must_link \([^)]*\)\.",
        ),
        (
            2,
            {"cannot_link": [(0, 1), (1, 2), (2, 3), (3, 4), (4, 0), (7, 8)], "must_link": [(9, 10)]},
            r"meets cannot_link \(among 0, 1, 2, 3, 4\)\.",
        ),
    ],
)
def test_anticlusters_infeasible_error_names_only_the_conflict(n_groups, options, message):
    with pytest.raises(InputError, match=message):
        anticlusters(POINTS, n_groups, **options)


def test_slack_makes_infeasible_sizes_feasible():
    labels = anticlusters(POINTS, 4, must_link=np.arange(12) // 2, slack=1).labels
    assert sorted(np.bincount(labels)) == [2, 2, 4, 4]


def test_anticlusters_undecided_feasibility_raises_limit_error(monkeypatch):
    monkeypatch.setattr(integer_program, "MAX_MATRIX_ENTRIES", 0)
    with pytest.raises(LimitError, match="none was ruled out"):
        anticlusters(POINTS, 4, must_link=np.arange(12) // 2)


def test_must_link_all_input_forms_give_same_labels():
    keys = [f"{i:03}" for i in range(12)]
    family = pd.Series(["a", "a", None, "b", "", "b", *[None] * 6], keys)
    table = pd.DataFrame(POINTS, keys)
    expected = anticlusters(table, 3, must_link=[("000", "001"), ("003", "005")]).labels
    forms = (family, family[::-1], family.dropna(), family.tolist(), family.to_dict(), {("000", "001"), ("003", "005")})
    for form in (*forms, np.array([["000", "001"], ["003", "005"]])):
        assert np.array_equal(anticlusters(table, 3, must_link=form).labels, expected)
    assert np.array_equal(anticlusters(table.assign(family=family), 3, must_link="family").labels, expected)
    assert np.array_equal(anticlusters(POINTS, 3, must_link=family).labels, expected)
    assert np.array_equal(
        anticlusters(POINTS, 3, must_link=[(0, 1), (3, 5)], cannot_link=[], categories=[]).labels, expected
    )


def test_categories_accepts_node_attribute():
    graph = nx.karate_club_graph()
    labels = anticlusters(graph, 2, categories="club", weighted=False).labels
    assert mask_feasible(labels, 2, categories=[club for _, club in graph.nodes(data="club")]).all()


@pytest.mark.parametrize(
    ("assigned", "names"),
    [([1, 0, 1], None), ([1.0, 0.0, 1.0], None), (["1", "0", "1"], None), ([10, 9, 10], "9 10"), (list("BAB"), "A B")],
)
def test_assigned_accepts_group_numbers_or_names(assigned, names):
    result = anticlusters(POINTS, assigned=[*assigned, -1, *[None] * 8])
    assert result.labels[:3].tolist() == [1, 0, 1]
    assert np.bincount(result.labels).tolist() == [6, 6]
    assert list(result.group_names.values()) == (names or "").split()
    if names:
        assert result.to_frame()["group"][:3].tolist() == list(map(str, assigned))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "pass n_groups, or sizes"),
        ({"n_groups": 0}, "from 1 to 12"),
        ({"n_groups": 13}, "from 1 to 12"),
        ({"n_groups": 2.5}, "from 1 to 12"),
        ({"sizes": [5, 5]}, "add up to 10, but there are 12"),
        ({"sizes": [12, 0]}, "from 1 to 12"),
        ({"sizes": 6}, "one integer for each group"),
        ({"sizes": [6, 6], "n_groups": 3}, "only one of the two"),
        ({"n_groups": 2, "objective": "diverse"}, "Did you mean 'diversity'"),
        ({"n_groups": 2, "budget": 0}, "above 0"),
        ({"n_groups": 2, "categories": "sex"}, "no such column"),
        ({"n_groups": 2, "categories": [1, 2]}, "2 labels, but there are 12"),
        ({"n_groups": 2, "must_link": [(0, 99)]}, "must_link .* No node has the key 99"),
        ({"n_groups": 3, "assigned": {0: 7}}, "numbers from 0 to 2"),
        ({"n_groups": 2, "assigned": {0: "a", 1: "b", 2: "c"}}, "there are 2 groups"),
        ({"n_groups": 2, "mustlink": [(0, 1)]}, "Unknown option 'mustlink'"),
    ],
)
def test_anticlusters_invalid_option_raises(options, message):
    with pytest.raises(InputError, match=message):
        anticlusters(POINTS, **options)
