"""The base class of the clustering estimators: input validation, fitting through the registry, and prediction."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.conversion import Data, convert_data
from graphclust.graph.keys import Keys
from graphclust.graph.points import Points
from graphclust.partition.result import Result
from graphclust.prediction.api import predict_labels
from graphclust.prediction.propagation import Prediction
from graphclust.registry import METHODS


def convert_random_state(random_state: Any) -> int:
    """Return the seed for a scikit-learn ``random_state``: an integer itself, or else a draw from the generator."""
    if validation.is_number(random_state):
        return validation.validate_seed(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


class BaseClustering(ClusterMixin, BaseEstimator):
    """A subclass sets ``_method_name``, and takes that method's options, ``metric`` and optionally ``random_state``."""

    _method_name: ClassVar[str]
    metric: str

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of ``X``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Points, or with ``metric="precomputed"`` distances of shape (n_samples, n_samples).
        y : None
            Ignored.

        Returns
        -------
        self
            With ``labels_``, ``n_clusters_``, ``result_`` and, for a method that has it, ``confidence_``.
        """
        return self._fit(X)

    def _fit(self, X: Any, **fit_options: Any) -> Self:
        # Copied, so that predictions do not change when the caller modifies the array.
        values = validate_data(self, X, accept_sparse="csr", dtype=np.float64, ensure_min_samples=2, copy=True)
        data = convert_data(values, metric=self.metric)
        data = replace(data, keys=Keys(X.index)) if hasattr(X, "iloc") else data
        if isinstance(data, Points) and hasattr(self, "feature_names_in_") and data.metric != "precomputed":
            data = replace(data, columns=tuple(self.feature_names_in_))
        self.result_ = replace(self._cluster_data(data, **fit_options), data=data)
        self.labels_ = self.result_.labels.astype(np.int64)
        self.n_clusters_ = self.result_.n_clusters
        if self.result_.confidence is not None:
            self.confidence_ = self.result_.confidence
        return self

    def predict(self, X: Any, *, assign_all: bool = False) -> IntArray:
        """Return the cluster of each row of ``X``, or -1 for a row that fits no cluster.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_queries, n_features)
            Points, or with ``metric="precomputed"`` distances of shape (n_queries, n_samples).
        assign_all : bool, default False
            Also label the rows that are far from every cluster. A threshold or a maximum diameter still holds.

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        return self._predict(X, assign_all).labels

    def predict_confidence(self, X: Any, *, assign_all: bool = False) -> FloatArray:
        """Return the probability that the label from ``predict`` is correct, or 0 where that label is -1.

        Parameters
        ----------
        X, assign_all
            As for ``predict``.

        Returns
        -------
        ndarray of shape (n_queries,)
        """
        return self._predict(X, assign_all).confidence

    def _cluster_data(self, data: Data, **fit_options: Any) -> Result:
        return METHODS[self._method_name].run(data, self._get_options() | fit_options)

    def _get_options(self) -> dict[str, Any]:
        options = self.get_params(deep=False)
        del options["metric"]
        if "random_state" in options:
            options["seed"] = convert_random_state(options.pop("random_state"))
        return options

    def _predict(self, X: Any, assign_all: bool) -> Prediction:
        check_is_fitted(self)
        values = validate_data(self, X, accept_sparse="csr", dtype=np.float64, order="C", reset=False)
        members = self.result_.data
        if isinstance(members, Points) and members.metric != "precomputed":
            queries = convert_data(values, metric=members.metric)
        elif isinstance(members, Points) and not sparse.issparse(values) and values.min() >= 0:
            queries = Points(Keys(range(len(values))), values, "precomputed")
        else:
            raise InputError(
                "With metric='precomputed', predict needs dense non-negative distances, both among the fitted "
                "samples and from each new sample to those."
            )
        rule = METHODS[self._method_name].prediction_rule
        assign_all = validation.validate_boolean("assign_all", assign_all)
        return predict_labels(self.result_, queries, rule=rule, assign_all=assign_all)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = tags.input_tags.positive_only = self.metric == "precomputed"
        return tags
