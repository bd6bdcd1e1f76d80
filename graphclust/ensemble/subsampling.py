"""Induced subgraphs that preserve the connectivity of the whole graph."""

from dataclasses import dataclass, replace

import numpy as np

from graphclust.core.typing import IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.components import label_components
from graphclust.graph.edge_list import EdgeList, concatenate_edges
from graphclust.graph.edge_weights import build_simple_graph
from graphclust.graph.subset import select_nodes
from graphclust.linkage.kruskal import mark_acyclic_edges, run_kruskal


@dataclass(frozen=True, eq=False)
class SubgraphSampler:
    """A graph and its spanning forest, in descending order of similarity."""

    graph: Graph
    tree: EdgeList

    @classmethod
    def from_graph(cls, graph: Graph) -> SubgraphSampler:
        edges = EdgeList(graph.source, graph.target, graph.weight)
        return cls(graph, run_kruskal(graph.n_nodes, edges, largest=graph.weight_type == "similarity"))

    def build_subgraph(self, nodes: IntArray) -> Graph:
        """Return the subgraph of the ascending ``nodes``, with its components reconnected by bottleneck edges.

        Otherwise a run would split wherever its subsample happens to lose a bridge.
        """
        subgraph = select_nodes(self.graph, nodes)
        components = label_components(subgraph.n_nodes, subgraph.source, subgraph.target)
        if subgraph is self.graph or not components.any():
            return subgraph
        bridges = self._contract_tree(nodes)
        edges = concatenate_edges(
            [
                EdgeList(subgraph.source, subgraph.target, subgraph.weight),
                bridges.take(components[bridges.source] != components[bridges.target]),
            ]
        )
        return replace(
            build_simple_graph(subgraph.keys, *edges, subgraph.weight_type), n_neighbors=subgraph.n_neighbors
        )

    def _contract_tree(self, nodes: IntArray) -> EdgeList:
        """Return the forest on ``nodes``, with every other node contracted into one along its strongest edges."""
        n_nodes, tree = self.graph.n_nodes, self.tree
        # With ``nodes`` first connected to an auxiliary node, the edges that close a cycle are those to keep.
        source = np.concatenate([np.full(len(nodes), n_nodes), tree.source], dtype=np.int32)
        target = np.concatenate([nodes, tree.target], dtype=np.int32)
        is_merged = mark_acyclic_edges(n_nodes + 1, source, target)[len(nodes) :]
        groups = label_components(n_nodes, tree.source[is_merged], tree.target[is_merged])
        new_indices = np.empty(n_nodes, np.int32)
        new_indices[groups[nodes]] = np.arange(len(nodes))
        source, target, weight = tree.take(~is_merged)
        return EdgeList(new_indices[groups[source]], new_indices[groups[target]], weight)
