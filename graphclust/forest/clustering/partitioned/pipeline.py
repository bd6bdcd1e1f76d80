"""Cluster a dask edge table that is too large to load, by the single-machine stages on a ``PartitionedNetwork``."""

from typing import Any, cast

import numpy as np

import graphclust.forest.clustering.partitioned.stages  # noqa: F401, registers the stages for a PartitionedNetwork
from graphclust.forest.clustering.network import Network
from graphclust.forest.clustering.partitioned.consensus_edges import select_consensus_pairs
from graphclust.forest.clustering.partitioned.network import read_network
from graphclust.forest.clustering.pipeline import cluster_prepared_data
from graphclust.forest.clustering.preparation import PreparedData
from graphclust.forest.clustering.stages import ClusteringConfig
from graphclust.graph.edge_weights import build_simple_graph
from graphclust.graph.partitioned_table import PartitionedEdgeTable, WeightRules
from graphclust.partition.relabeling import relabel_with_strays
from graphclust.partition.result import Result

_SHARD_BYTES_PER_EDGE = 56  # both directions, before and after the weights are scaled, and the edges inside clusters


def cluster_partitioned_table(
    table: PartitionedEdgeTable,
    rules: WeightRules,
    config: ClusteringConfig,
    parameters: dict[str, Any],
    max_edges: int,
    client: Any,
) -> Result:
    """Run ``forest_clusters`` on a table of similarities, with about ``max_edges`` edges in this process."""
    table.require_shard_memory(_SHARD_BYTES_PER_EDGE, client)
    network = read_network(table, rules, client, max_edges)
    nodes, forest = np.arange(table.n_nodes), build_simple_graph(table.keys, *network.find_spanning_forest())
    prepared = PreparedData(forest, forest.weight, None, nodes, network.sizes, None, is_spatial=False)
    prepared = prepared._replace(network=cast(Network, network))
    (labels, memberships, _, details), is_stray = cluster_prepared_data(prepared, config)
    return Result(
        labels=relabel_with_strays(labels, is_stray),
        keys=table.keys,
        method="forest",
        parameters=parameters,
        confidence=memberships.get_probabilities(labels),
        coclustering=memberships,
        consensus_pairs=select_consensus_pairs(network, labels, memberships),
        stray_indices=np.flatnonzero(is_stray),
        details=details,
    )
