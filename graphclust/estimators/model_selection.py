"""Cross-validation folds that are as similar to each other as possible."""

import heapq
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import BaseCrossValidator
lazy from sklearn.decomposition import TruncatedSVD

from graphclust.anticluster.api import OBJECTIVES, anticlusters
from graphclust.anticluster.constraint_inputs import ConstraintReader
from graphclust.anticluster.encoding import FeatureTable
from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.estimators.base import convert_random_state
from graphclust.graph.keys import Keys

_MAX_SPARSE_FEATURES = 50  # wider sparse data is balanced on its leading singular vectors, so it never becomes dense


class AnticlusterKFold(BaseCrossValidator):
    """K folds with similar features and targets, for any ``cv`` parameter of scikit-learn.

    Features are standardized. Classes are stratified, and an integer or text target holds classes. A continuous
    target is balanced, with the weight of all features together. ``groups`` are never divided: fold sizes are then as
    even as whole groups allow, and classes are balanced like a continuous target. The folds are not random samples, so
    the spread of their scores does not measure the uncertainty of the mean score.

    Parameters
    ----------
    n_splits : int, default 5
        The number of folds, at least 2.
    objective, budget
        As for ``graphclust.anticlusters``.
    random_state : int, RandomState or None, default 0
        The source of the seed.

    Examples
    --------
    >>> folds = AnticlusterKFold(2).split([[1], [2], [3], [4], [5], [6], [7], [8]])
    >>> sorted(test.tolist() for _, test in folds)
    [[0, 3, 5, 6], [1, 2, 4, 7]]
    """

    __metadata_request__split = {"groups": True}  # noqa: RUF012 (scikit-learn reads and copies it)

    def __init__(
        self, n_splits: int = 5, *, objective: str = "kplus", budget: float = 1.0, random_state: Any = 0
    ) -> None:
        self.n_splits = validation.validate_integer("n_splits", n_splits, 2)
        self.objective = validation.validate_choice("objective", objective, OBJECTIVES)
        self.budget = budget
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return ``n_splits``. The arguments are ignored."""
        return self.n_splits

    def _iter_test_masks(self, X: Any = None, y: Any = None, groups: Any = None) -> Iterator[Any]:
        features = self._encode_frame(_convert_to_frame(X))
        options: dict[str, Any] = {"n_groups": validation.validate_integer("n_splits", self.n_splits, 2, len(features))}
        if groups is not None:
            options = _get_group_options(np.asarray(groups), self.n_splits)
        if y is not None:
            target = _convert_to_frame(y)
            first_column = target.iloc[:, 0]
            is_discrete = target.shape[1] == 1 and _is_discrete(first_column)
            is_categorical = is_discrete and not _may_be_quantity(first_column)
            if is_discrete and groups is None:
                options["categories"] = first_column.to_numpy()
            if not is_categorical or groups is not None:
                encoded = self._encode_frame(target.astype("category") if is_categorical else target)
                weight = np.sqrt(features.var(axis=0).sum().clip(1) / encoded.var(axis=0).sum().clip(1))
                features = np.hstack([features, weight * encoded])
        objective = "variance" if self.objective == "kplus" else self.objective
        options |= {"metric": "euclidean", "budget": self.budget, "seed": convert_random_state(self.random_state)}
        labels = anticlusters(features, objective=objective, **options).labels
        return (labels == fold for fold in range(self.n_splits))

    def _encode_frame(self, frame: pd.DataFrame) -> FloatArray:
        return FeatureTable.from_frame(frame).compute_coordinates(standardize=True, moments=self.objective == "kplus")


def _convert_to_frame(values: Any) -> pd.DataFrame:
    if sparse.issparse(values) and values.shape[1] > _MAX_SPARSE_FEATURES:
        # Rounded, since the last digits of a decomposition depend on the number of threads.
        values = TruncatedSVD(_MAX_SPARSE_FEATURES, random_state=0).fit_transform(values).astype(np.float32)
    elif sparse.issparse(values):
        values = values.toarray()
    return pd.DataFrame(values.reshape(len(values), -1) if isinstance(values, np.ndarray) else values)


def _is_discrete(target: pd.Series) -> bool:
    """Return whether scikit-learn would stratify ``target``: it holds text or integers."""
    return not pd.api.types.is_numeric_dtype(target) or bool((target.dropna().to_numpy(float) % 1 == 0).all())


def _may_be_quantity(target: pd.Series) -> bool:
    """Return whether ``target`` has so many distinct numbers that it may hold prices or counts."""
    return pd.api.types.is_numeric_dtype(target) and target.nunique() ** 2 > 4 * target.count()


def _get_group_options(groups: Any, n_splits: int) -> dict[str, Any]:
    """Return fold sizes from adding each group, largest first, to the smallest fold, with half a group of slack."""
    codes = ConstraintReader(Keys(range(len(groups))), keyed=False).read_codes(groups, "groups")[0]
    group_sizes: IntArray = np.concatenate([np.bincount(codes[codes >= 0]), np.ones((codes < 0).sum(), int)])
    if len(group_sizes) < n_splits:
        raise InputError(f"There are {len(group_sizes)} groups, too few for n_splits={n_splits}. Lower n_splits.")
    fold_sizes = [0] * n_splits
    for group_size in np.sort(group_sizes)[::-1].tolist():
        heapq.heapreplace(fold_sizes, fold_sizes[0] + group_size)
    slack = int(np.median(group_sizes)) // 2 if group_sizes.min() < group_sizes.max() else 0
    return {"sizes": fold_sizes, "must_link": groups, "slack": slack}
