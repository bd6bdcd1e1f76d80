"""The cross-validation splitter."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy import sparse
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score

from graphclust import InputError
from graphclust.estimators import AnticlusterKFold


def get_fold_labels(splitter, X, *arguments):
    splits = list(splitter.split(X, *arguments))
    n_samples = X.shape[0] if hasattr(X, "shape") else len(X)
    assert all(sorted([*train, *test]) == list(range(n_samples)) for train, test in splits)
    tests = [test for _, test in splits]
    assert sorted(np.concatenate(tests)) == list(range(n_samples))
    return np.repeat(np.arange(len(tests)), list(map(len, tests)))[np.argsort(np.concatenate(tests))]


def test_split_with_classes_stratifies_and_runs_in_grid_search():
    X, y = load_iris(return_X_y=True)
    cv = AnticlusterKFold(5, budget=0.1)
    assert (pd.crosstab(get_fold_labels(cv, X, y), y) == 10).all(axis=None)
    assert np.array_equal(get_fold_labels(cv, X, y), get_fold_labels(cv, X, y))
    assert (
        GridSearchCV(LogisticRegression(max_iter=500), {"fit_intercept": [True, False]}, cv=cv).fit(X, y).best_score_
        > 0.9
    )


@pytest.mark.parametrize("objective", ["kplus", "diversity"])
def test_split_with_numeric_target_balances_features_and_target(objective):
    X, y = load_diabetes(return_X_y=True)
    balanced, random = (
        pd.DataFrame(np.column_stack([X, y])).groupby(get_fold_labels(cv, X, y)).mean().std()
        for cv in (AnticlusterKFold(4, objective=objective, budget=0.2), KFold(4, shuffle=True, random_state=0))
    )
    assert balanced.iloc[-1] < random.iloc[-1] / 10
    assert (balanced / random).median() < 0.25


@pytest.mark.parametrize("large_group_size", [0, 400])
def test_split_with_groups_keeps_groups_whole_and_sizes_even(large_group_size):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(41), [*rng.integers(3, 15, 40), large_group_size])
    X, y = rng.normal(size=(len(groups), 3)), groups % 2
    folds = get_fold_labels(AnticlusterKFold(4, budget=0.2), X, y, groups)
    assert (pd.Series(folds).groupby(groups).nunique() == 1).all()
    assert np.ptp(np.bincount(folds)) <= np.ptp(np.bincount(get_fold_labels(GroupKFold(4), X, y, groups))) + 9
    if not large_group_size:
        assert np.ptp(pd.Series(y).groupby(folds).mean()) < 0.05


def test_split_with_metadata_routing_receives_groups():
    X, y = load_iris(return_X_y=True)
    with sklearn.config_context(enable_metadata_routing=True), pytest.raises(InputError, match="2 groups, too few"):
        cross_val_score(LogisticRegression(), X, y, cv=AnticlusterKFold(3), params={"groups": np.arange(150) % 2})


def test_split_with_text_sparse_or_3d_input_stratifies():
    y = pd.Series(list("ab") * 6, index=np.arange(12)[::-1])
    table = pd.DataFrame({"town": list("xxyy") * 3, "age": [np.nan, *range(11)]})
    wide = sparse.random_array((12, 300), density=0.1, format="csr", rng=0)
    for X in (table, [f"text {i}" for i in range(12)], wide, np.zeros((12, 2, 2))):
        assert (pd.crosstab(get_fold_labels(AnticlusterKFold(3, budget=0.1), X, y), y.to_numpy()) == 2).all(axis=None)


@pytest.mark.parametrize("dtype", [int, float, str])
def test_split_with_many_small_classes_stratifies_any_dtype(dtype):
    rng = np.random.default_rng(0)
    y = rng.permutation(np.arange(200) // 5)
    folds = get_fold_labels(AnticlusterKFold(5, budget=0.1), rng.normal(size=(200, 3)), y.astype(dtype))
    assert (pd.crosstab(folds, y) == 1).all(axis=None)


def test_split_with_invalid_n_splits_raises():
    with pytest.raises(InputError, match="at least 2"):
        AnticlusterKFold(1)
    with pytest.raises(InputError, match="from 2 to 3"):
        list(AnticlusterKFold(4).split([[1], [2], [3]]))
