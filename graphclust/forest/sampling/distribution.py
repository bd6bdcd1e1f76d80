"""The weights of the forest distribution, and its form as spanning trees of a graph with an added ground node."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.components import label_components
from graphclust.runtime.jit import kernel

MIN_LOG_RATIO = -600.0  # a relative log weight is clipped here: no draw is affected, and exp is slow below it


class GroundedGraph(NamedTuple):
    """A connected graph. A spanning tree of it is a forest whose roots are the neighbors of ``ground``."""

    n_nodes: int
    ground: int
    source: IntArray  # (n_edges,) int32
    target: IntArray  # (n_edges,) int32
    log_weight: FloatArray  # (n_edges,) finite


@dataclass(frozen=True, eq=False)
class ForestDistribution:
    """Edge weights, stored as logarithms if ``is_log``, and log root weights (n_nodes,), which may be -inf."""

    graph: Graph
    log_roots: FloatArray
    is_log: bool = False

    @property
    def n_nodes(self) -> int:
        return self.graph.n_nodes

    @cached_property
    def log_weight(self) -> FloatArray:
        return self.graph.weight if self.is_log else np.log(self.graph.weight)

    @cached_property
    def component(self) -> IntArray:
        return label_components(self.n_nodes, self.graph.source, self.graph.target)

    @property
    def tree_range(self) -> tuple[int, int]:
        """The minimum and maximum number of trees in a forest."""
        return int(self.component.max()) + 1, int(np.isfinite(self.log_roots).sum())

    def apply_tilt(self, log_tilt: float) -> ForestDistribution:
        """Multiply all root weights by ``exp(log_tilt)``. The distribution given the number of trees is unchanged."""
        result = replace(self, log_roots=self.log_roots + log_tilt)
        vars(result).update({name: value for name, value in vars(self).items() if name not in vars(result)})
        return result  # shares the cached properties, none of which depends on the root weights

    def to_grounded_graph(self) -> GroundedGraph:
        """Return the graph with one more node, the ground, and an edge to it from each possible root."""
        n_nodes, roots = self.n_nodes, np.flatnonzero(np.isfinite(self.log_roots)).astype(np.int32)
        source = np.concatenate([self.graph.source, roots])
        target = np.concatenate([self.graph.target, np.full(len(roots), n_nodes, np.int32)])
        return GroundedGraph(
            n_nodes + 1, n_nodes, source, target, np.concatenate([self.log_weight, self.log_roots[roots]])
        )


def logsumexp_by_group(group: IntArray, logs: FloatArray) -> FloatArray:
    """Return the logarithm of the sum of ``exp(logs)`` for each value of ``group``."""
    maxima = np.full(group.max() + 1, np.finfo(float).min)
    np.maximum.at(maxima, group, logs)
    with np.errstate(divide="ignore"):
        return maxima + np.log(np.bincount(group, np.exp(logs - maxima[group])))


@kernel
def find_roots(parents: IntArray, roots: IntArray) -> None:
    """Fill ``roots`` (n_nodes,) with each node's root, given ``parents`` with -1 for a root. O(n_nodes)."""
    roots[:] = -1
    for start in range(len(parents)):
        ancestor = start
        while roots[ancestor] < 0 and parents[ancestor] >= 0:
            ancestor = parents[ancestor]
        root, node = ancestor if roots[ancestor] < 0 else roots[ancestor], start
        while node >= 0 and roots[node] < 0:
            roots[node] = root
            node = parents[node]
