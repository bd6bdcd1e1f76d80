"""The spanning forest of a dask edge table: each partition reduces to its forest, and the forests merge.

Edges have a total order, by weight and then by endpoints. An edge that is the weakest on a cycle within some partitions
is also the weakest on that cycle in the whole graph, so the result is exactly the single-machine forest.
"""

from functools import partial, reduce
from typing import Any

import numpy as np

from graphclust.graph.adjacency import Graph
from graphclust.graph.conversion import DataOptions, read_weight_rules
from graphclust.graph.edge_list import EdgeList
from graphclust.graph.edge_weights import WeightDomain, build_simple_graph
from graphclust.graph.partitioned_table import PartitionedEdgeTable
from graphclust.linkage.kruskal import get_edge_rank, mark_acyclic_edges, run_kruskal
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import use_dask_client

_STRONGEST = {"distance": "min", "similarity": "max", None: "min"}


def reduce_to_forest(
    table: PartitionedEdgeTable,
    options: DataOptions,
    domain: WeightDomain,
    client: Any = None,
    *,
    needs_max_weight: bool = False,
) -> tuple[Graph, float | None]:
    """Compute the minimum spanning forest (maximum, for similarities) of a table without loading it.

    Parameters
    ----------
    table : PartitionedEdgeTable
    options : DataOptions
        How to read the weights.
    domain : {"positive", "signed", "scores"}
        The accepted weights.
    client : dask.distributed.Client, optional
        The default is dask's current scheduler.
    needs_max_weight : bool, default=False
        Whether the largest weight is needed even if it costs a shuffle.

    Returns
    -------
    forest : Graph
    max_weight : float or None
        The largest weight of the whole simple graph (at least 0), if it is known.
    """
    rules = read_weight_rules(table, options, domain)
    weight_type, largest = rules.weight_type, rules.merged_type == "similarity"
    # If parallel edges merge to their strongest, it does not matter which partitions hold them.
    default_rule = "sum" if weight_type == "similarity" and domain != "scores" else _STRONGEST[weight_type]
    shuffle = (rules.combine or default_rule) != _STRONGEST[weight_type]
    shuffle |= needs_max_weight and weight_type == "distance"
    with use_dask_client(client):  # validates it
        shards = table.build_grid(rules, client)[0] if shuffle else table.build_shards(rules, client)
    forests = shards.map(_reduce_shard, n_nodes=table.n_nodes, largest=largest)
    edges, max_weight = forests.reduce(partial(_merge_forests, table.n_nodes, largest))
    weight = edges.weight if rules.merged_type else None
    forest = build_simple_graph(table.keys, edges.source, edges.target, weight, rules.merged_type, domain="scores")
    return forest, max_weight if shuffle or weight_type == "similarity" else None


def _reduce_shard(edges: EdgeList, n_nodes: int, largest: bool) -> tuple[EdgeList, float]:
    return run_kruskal(n_nodes, edges, largest=largest), float(edges.weight.max(initial=0))


def _merge_forests(n_nodes: int, largest: bool, parts: list[tuple[EdgeList, float]]) -> tuple[EdgeList, float]:
    forests, max_weights = zip(*parts, strict=True)
    edges = reduce(partial(_merge_ordered_edges, -1.0 if largest else 1.0), forests)
    return edges.take(mark_acyclic_edges(n_nodes, edges.source, edges.target)), max(max_weights)


@kernel
def _merge_ordered_edges(sign: float, first: EdgeList, second: EdgeList) -> EdgeList:
    """Merge two lists that are sorted by ``sign * weight``, and then by their endpoints. Linear time."""
    n_edges, i, j = len(first.source) + len(second.source), 0, 0
    source, target, weight = np.empty(n_edges, np.int32), np.empty(n_edges, np.int32), np.empty(n_edges)
    for edge in range(n_edges):
        is_first = j == len(second.source)
        if not is_first and i < len(first.source):
            is_first = sign * first.weight[i] < sign * second.weight[j]
            if first.weight[i] == second.weight[j]:
                rank = get_edge_rank(first.source[i], first.target[i])
                is_first = rank < get_edge_rank(second.source[j], second.target[j])
        if is_first:
            source[edge], target[edge], weight[edge], i = first.source[i], first.target[i], first.weight[i], i + 1
        else:
            source[edge], target[edge], weight[edge], j = second.source[j], second.target[j], second.weight[j], j + 1
    return EdgeList(source, target, weight)
