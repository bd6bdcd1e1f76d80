"""Each method as a scikit-learn estimator, and cross-validation folds that are similar to each other.

>>> from sklearn.pipeline import make_pipeline
>>> from sklearn.preprocessing import StandardScaler
>>> model = make_pipeline(StandardScaler(), MSTClustering(2)).fit([[0], [1], [2], [10], [11]])
>>> model.predict([[0.5], [11.5], [100]]).tolist()
[0, 1, -1]
"""

from graphclust.estimators.anticlustering import Anticlustering
from graphclust.estimators.linkage import DiameterClustering, MSTClustering, ThresholdClustering
from graphclust.estimators.model_selection import AnticlusterKFold
from graphclust.estimators.probabilistic import ConsensusClustering, EnsembleClustering, ForestClustering

__all__ = [
    "AnticlusterKFold",
    "Anticlustering",
    "ConsensusClustering",
    "DiameterClustering",
    "EnsembleClustering",
    "ForestClustering",
    "MSTClustering",
    "ThresholdClustering",
]
