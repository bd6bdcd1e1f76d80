"""Clustering by spanning forests, with confidences, for points, graphs and Neo4j.

Names load on first use, so that importing the package and ``graphclust --help`` stay quick.
"""

from graphclust.core.errors import DatabaseError, GraphclustError, InputError, LimitError, SetupError
from graphclust.core.version import __version__ as __version__
lazy from graphclust import axioms, estimators, metrics, neo4j
lazy from graphclust.anticluster.api import anticlusters
lazy from graphclust.consensus.combine import consensus_clusters
lazy from graphclust.construction.neighbor_graph import neighbor_graph
lazy from graphclust.ensemble.clustering import ensemble_clusters
lazy from graphclust.entities.resolution import resolve_entities
lazy from graphclust.forest.clustering.api import forest_clusters
lazy from graphclust.forest.posterior.api import forest_posterior
lazy from graphclust.forest.sampling.api import sample_forests
lazy from graphclust.graph.edge_table import build_graph
lazy from graphclust.io.serialization import load
lazy from graphclust.linkage.cuts import mst_clusters, threshold_clusters
lazy from graphclust.linkage.diameter import diameter_clusters
lazy from graphclust.linkage.spanning_tree import spanning_tree
lazy from graphclust.partition.result import Result
lazy from graphclust.runtime.parallel import threads

__all__ = [
    "DatabaseError",
    "GraphclustError",
    "InputError",
    "LimitError",
    "Result",
    "SetupError",
    "anticlusters",
    "axioms",
    "build_graph",
    "consensus_clusters",
    "diameter_clusters",
    "ensemble_clusters",
    "estimators",
    "forest_clusters",
    "forest_posterior",
    "load",
    "metrics",
    "mst_clusters",
    "neighbor_graph",
    "neo4j",
    "resolve_entities",
    "sample_forests",
    "spanning_tree",
    "threads",
    "threshold_clusters",
]
