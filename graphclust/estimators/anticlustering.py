"""The estimator for ``graphclust.anticlusters``."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from graphclust.anticluster.api import anticlusters
from graphclust.anticluster.constraint_inputs import is_dataframe
from graphclust.core.typing import IntArray
from graphclust.estimators.base import convert_random_state


class Anticlustering(BaseEstimator):
    """Groups that are as similar to each other as possible.

    Constraints belong to the samples, so they are arguments of ``fit``. There is no ``predict``, since the group of a
    new sample depends on the other new samples: fit again with ``assigned``.

    Parameters
    ----------
    n_groups, sizes, objective, slack, standardize, budget, metric
        As for ``graphclust.anticlusters``. ``sizes`` overrides ``n_groups``.
    random_state : int, RandomState or None, default 0
        The source of the seed.

    Examples
    --------
    >>> model = Anticlustering(2, objective="variance")
    >>> model.fit_predict([[1], [2], [3], [4]], assigned=[0, None, None, None]).tolist()
    [0, 1, 1, 0]
    """

    def __init__(
        self,
        n_groups: int = 2,
        *,
        sizes: Sequence[int] | None = None,
        objective: str = "kplus",
        slack: int = 0,
        standardize: bool | None = None,
        budget: float = 1.0,
        metric: str = "euclidean",
        random_state: Any = 0,
    ) -> None:
        self.n_groups = n_groups
        self.sizes = sizes
        self.objective = objective
        self.slack = slack
        self.standardize = standardize
        self.budget = budget
        self.metric = metric
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        categories: Any = None,
        must_link: Any = None,
        cannot_link: Any = None,
        assigned: Any = None,
    ) -> Self:
        """Split the rows of ``X`` into groups.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            A DataFrame may hold text.
        y : None
            Ignored.
        categories, must_link, cannot_link, assigned : array-like, optional
            As for ``graphclust.anticlusters``.

        Returns
        -------
        self
            With ``labels_`` and ``result_``.
        """
        checks = {"dtype": np.float64, "ensure_all_finite": "allow-nan", "ensure_min_samples": 2}
        values = validate_data(self, X, skip_check_array=is_dataframe(X), **checks)
        options = self.get_params() | ({} if self.sizes is None else {"n_groups": None})
        options["seed"] = convert_random_state(options.pop("random_state"))
        self.result_ = anticlusters(
            values, categories=categories, must_link=must_link, cannot_link=cannot_link, assigned=assigned, **options
        )
        self.labels_ = self.result_.labels
        return self

    def fit_predict(self, X: Any, y: Any = None, **constraints: Any) -> IntArray:
        """Call ``fit`` and return ``labels_``."""
        return self.fit(X, y, **constraints).labels_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric in ("euclidean", "manhattan")
        return tags
