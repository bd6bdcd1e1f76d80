"""Estimators for the methods that give confidences. They predict by a vote of the nearest fitted samples."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.cluster import KMeans

from graphclust.consensus.combine import consensus_clusters
from graphclust.core.errors import InputError
from graphclust.estimators.base import BaseClustering, convert_random_state
from graphclust.graph.conversion import Data
from graphclust.graph.points import Points
from graphclust.partition.result import Result

_DEFAULT_N_RUNS, _DEFAULT_N_CLUSTERS = 10, 8  # of k-means, if no estimators are given; 8 is its own default


class ForestClustering(BaseClustering):
    """Clusters from random spanning forests, with a ``confidence_`` for each sample.

    Parameters
    ----------
    n_clusters, min_cluster_size, hierarchy, max_cluster_size, metric
        As for ``graphclust.forest_clusters``. With ``n_clusters=None`` the number is chosen from the data.
    random_state : int, RandomState or None, default 0
        The source of the seed.

    Examples
    --------
    >>> points = [[x] for x in (0, 1, 2, 3, 4, 50, 51, 52, 53)]
    >>> ForestClustering(2).fit(points).predict([[2.5], [54], [25]]).tolist()
    [0, 1, -1]
    """

    _method_name = "forest"

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        min_cluster_size: int = 1,
        hierarchy: bool = False,
        max_cluster_size: int | None = None,
        metric: str = "euclidean",
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.min_cluster_size = min_cluster_size
        self.hierarchy = hierarchy
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, previous: Result | None = None) -> Self:
        """Cluster the rows of ``X``.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            Points, or with ``metric="precomputed"`` distances of shape (n_samples, n_samples).
        y : None
            Ignored.
        previous : Result, optional
            The ``result_`` of an earlier fit, to update. Rows match by a DataFrame's index, or else by row number.

        Returns
        -------
        self
            With ``labels_``, ``confidence_``, ``n_clusters_`` and ``result_``.
        """
        return self._fit(X, previous=previous)


class EnsembleClustering(BaseClustering):
    """The consensus of several of graphclust's methods.

    Parameters
    ----------
    n_clusters, members, n_runs, subsample, metric
        As for ``graphclust.ensemble_clusters``. None selects the function's default.
    random_state : int, RandomState or None, default 0
        The source of the seed.

    Examples
    --------
    >>> points = [[x] for x in (0, 1, 2, 3, 4, 50, 51, 52, 53)]
    >>> EnsembleClustering(2, members=["mst", "kmeans"]).fit_predict(points).tolist()
    [0, 0, 0, 0, 0, 1, 1, 1, 1]
    """

    _method_name = "ensemble"

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        members: Sequence[str] | None = None,
        n_runs: int | None = None,
        subsample: float | None = None,
        metric: str = "euclidean",
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.members = members
        self.n_runs = n_runs
        self.subsample = subsample
        self.metric = metric
        self.random_state = random_state


class ConsensusClustering(BaseClustering):
    """The consensus of any clustering estimators.

    Parameters
    ----------
    n_clusters, weights, refine
        As for ``graphclust.consensus_clusters``.
    estimators : sequence of estimators, optional
        Each has ``fit_predict``, whose label -1 means noise. By default, ten runs of k-means.
    metric : str, default "euclidean"
        Used only to find the neighbors in ``predict``.
    random_state : int, RandomState or None, default 0
        The source of the seed.

    Examples
    --------
    >>> from sklearn.cluster import DBSCAN
    >>> model = ConsensusClustering(2, estimators=[DBSCAN(2, min_samples=2), KMeans(2, random_state=0)])
    >>> model.fit_predict([[0], [1], [2], [10], [11]]).tolist()
    [0, 0, 0, 1, 1]
    """

    _method_name = "consensus"

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        estimators: Sequence[Any] | None = None,
        weights: Sequence[float] | None = None,
        refine: bool = False,
        metric: str = "euclidean",
        random_state: Any = 0,
    ) -> None:
        self.n_clusters = n_clusters
        self.estimators = estimators
        self.weights = weights
        self.refine = refine
        self.metric = metric
        self.random_state = random_state

    def _cluster_data(self, data: Data, **fit_options: Any) -> Result:
        if not isinstance(data, Points):
            raise InputError("ConsensusClustering needs points or dense distances, not a sparse graph.")
        seed, estimators = convert_random_state(self.random_state), self.estimators
        if estimators is None:
            n_clusters = min(self.n_clusters or _DEFAULT_N_CLUSTERS, data.n_nodes)
            estimators = [KMeans(n_clusters, n_init=1) for _ in range(_DEFAULT_N_RUNS)]
        if not isinstance(estimators, Sequence) or not all(hasattr(member, "fit_predict") for member in estimators):
            raise InputError(f"estimators={estimators!r} must be a list of estimators that have fit_predict.")
        rng = np.random.default_rng(seed)
        runs = [_clone_with_seed(member, rng).fit_predict(data.values.copy()) for member in estimators]
        result = consensus_clusters(runs, self.n_clusters, self.weights, seed, noise=-1, refine=self.refine)
        return replace(result, keys=data.keys)


def _clone_with_seed(estimator: Any, rng: np.random.Generator) -> Any:
    """Clone ``estimator``, drawing each ``random_state`` that is None from ``rng``."""
    names = [name for name, value in estimator.get_params().items() if name.endswith("random_state") and value is None]
    return clone(estimator).set_params(**{name: int(rng.integers(2**31)) for name in names})
