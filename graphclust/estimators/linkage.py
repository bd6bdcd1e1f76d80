"""Estimators for the deterministic methods. Each predicts from the nearest fitted sample."""

from typing import Any

from graphclust.estimators.base import BaseClustering


class MSTClustering(BaseClustering):
    """Exactly ``n_clusters`` clusters by single linkage.

    ``predict`` gives the cluster of the nearest fitted sample, or -1 for a row that is far from every cluster.

    Parameters
    ----------
    n_clusters, min_cluster_size, metric
        As for ``graphclust.mst_clusters``.

    Examples
    --------
    >>> MSTClustering(2).fit([[0], [1], [5]]).predict([[2], [4], [1000]]).tolist()
    [0, 1, -1]
    """

    _method_name = "mst"

    def __init__(self, n_clusters: int = 2, *, min_cluster_size: int | None = None, metric: str = "euclidean") -> None:
        self.n_clusters = n_clusters
        self.min_cluster_size = min_cluster_size
        self.metric = metric


class ThresholdClustering(BaseClustering):
    """The connected components of the samples that are closer than ``r``.

    ``predict`` gives the cluster of the nearest fitted sample, or -1 if that is not within the threshold.

    Parameters
    ----------
    r, fraction, inclusive, metric
        As for ``graphclust.threshold_clusters``. ``fraction`` overrides ``r``.

    Examples
    --------
    >>> ThresholdClustering(2).fit([[0], [1], [5]]).predict([[2], [9]]).tolist()
    [0, -1]
    """

    _method_name = "threshold"

    def __init__(
        self, r: float = 0.5, *, fraction: float | None = None, inclusive: bool = False, metric: str = "euclidean"
    ) -> None:
        self.r = r
        self.fraction = fraction
        self.inclusive = inclusive
        self.metric = metric

    def _get_options(self) -> dict[str, Any]:
        return super()._get_options() | ({} if self.fraction is None else {"r": None})


class DiameterClustering(BaseClustering):
    """Clusters in which no two samples are further apart than ``max_diameter``.

    ``predict`` gives the cluster of the nearest fitted sample, or -1 if any of its members is beyond that distance.

    Parameters
    ----------
    max_diameter, fraction, metric
        As for ``graphclust.diameter_clusters``. ``fraction`` overrides ``max_diameter``.

    Examples
    --------
    >>> DiameterClustering(2).fit([[0], [1], [5]]).predict([[2], [2.5]]).tolist()
    [0, -1]
    """

    _method_name = "diameter"

    def __init__(self, max_diameter: float = 2.0, *, fraction: float | None = None, metric: str = "euclidean") -> None:
        self.max_diameter = max_diameter
        self.fraction = fraction
        self.metric = metric

    def _get_options(self) -> dict[str, Any]:
        return super()._get_options() | ({} if self.fraction is None else {"max_diameter": None})
