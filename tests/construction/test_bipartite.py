from itertools import combinations

import numpy as np

from graphclust.construction import bipartite
from graphclust.graph.keys import Keys


def test_project_bipartite_graph_with_hub_stays_linear_and_keeps_small_groups(monkeypatch):
    monkeypatch.setattr(bipartite, "_MAX_EXACT_PAIRS", 0)
    n_nodes = 20_000
    keys, nodes, weights = Keys(range(n_nodes)), np.tile(np.arange(n_nodes), 2), np.ones(2 * n_nodes)
    neighbors = np.concatenate([np.arange(n_nodes) // 5, np.full(n_nodes, n_nodes)])
    graph = bipartite.project_bipartite_graph(keys, nodes, neighbors, weights)
    assert graph.n_edges <= 16 * n_nodes
    is_strong = graph.weight > 0.1
    assert set(zip(graph.source[is_strong], graph.target[is_strong], strict=True)) == {
        pair for start in range(0, n_nodes, 5) for pair in combinations(range(start, start + 5), 2)
    }
    renumbered = bipartite.project_bipartite_graph(keys, nodes[::-1], n_nodes - neighbors[::-1], weights)
    np.testing.assert_array_equal(renumbered.target, graph.target)
    np.testing.assert_array_equal(renumbered.weight, graph.weight)
