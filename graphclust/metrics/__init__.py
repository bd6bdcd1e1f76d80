"""External and internal clustering scores."""

lazy from graphclust.metrics.community import conductance, modularity
lazy from graphclust.metrics.evaluation import evaluate
lazy from graphclust.metrics.external import Comparison, common_refinement, compare, refines
lazy from graphclust.metrics.inputs import Score
lazy from graphclust.metrics.internal import (
    dunn,
    intra_distance,
    intra_distance_per_member,
    nearest_cluster_distance,
    silhouette,
)
lazy from graphclust.metrics.variance import VarianceSplit, variance_split

__all__ = [
    "Comparison",
    "Score",
    "VarianceSplit",
    "common_refinement",
    "compare",
    "conductance",
    "dunn",
    "evaluate",
    "intra_distance",
    "intra_distance_per_member",
    "modularity",
    "nearest_cluster_distance",
    "refines",
    "silhouette",
    "variance_split",
]
