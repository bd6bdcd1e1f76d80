"""Size-capped hierarchies and their updates, beside graspologic-native's ``hierarchical_leiden``.

Run ``python -m benchmarks.quality.hierarchy {levels,updates,uncapped} FILE ...``. Each ``.npz`` file has the arrays
``edges``, ``labels`` and optionally ``weights``. Nodes arrive in a random order.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score
lazy import graspologic_native

import graphclust
from graphclust.core.typing import IntArray
from graphclust.graph.adjacency import Graph
from graphclust.graph.edge_weights import build_simple_graph
from graphclust.graph.keys import Keys
from graphclust.partition.label_matching import match_labels

MAX_CLUSTER_SIZE, N_UPDATES, GROWTH = 10, 20, 1.05


def load_graph(path: Path) -> tuple[Graph, IntArray]:
    """Return a graph whose nodes are in their order of arrival, and their reference classes."""
    with np.load(path) as arrays:
        order = np.random.default_rng(0).permutation(len(arrays["labels"]))
        weights = arrays.get("weights", np.ones(len(arrays["edges"])))
        graph = build_simple_graph(
            Keys(range(len(order))), *np.argsort(order)[arrays["edges"]].T, weights, "similarity"
        )
        return graph, arrays["labels"][order]


def take_first_nodes(graph: Graph, share: float) -> Graph:
    n_nodes = round(share * graph.n_nodes)
    is_kept = graph.target < n_nodes
    return Graph(
        Keys(range(n_nodes)), graph.source[is_kept], graph.target[is_kept], graph.weight[is_kept], "similarity"
    )


def compute_modularity(graph: Graph, labels: IntArray) -> float:
    volumes = np.bincount(labels[np.append(graph.source, graph.target)], np.tile(graph.weight, 2))
    total = graph.weight.sum()
    return graph.weight[labels[graph.source] == labels[graph.target]].sum() / total - ((volumes / 2 / total) ** 2).sum()


def list_edges(graph: Graph) -> list[tuple[str, str, float]]:
    return list(
        zip(map(str, graph.source.tolist()), map(str, graph.target.tolist()), graph.weight.tolist(), strict=True)
    )


def run_hierarchical_leiden(edges: list[tuple[str, str, float]]) -> list:
    """As GraphRAG calls it, but on all components."""
    return graspologic_native.hierarchical_leiden(edges, max_cluster_size=MAX_CLUSTER_SIZE, seed=0xDEADBEEF)


def compute_peer_levels(graph: Graph) -> IntArray:
    """A node stays in its last cluster at the finer levels, and a node that is left out is alone."""
    rows = np.array([(row.level, int(row.node), row.cluster) for row in run_hierarchical_leiden(list_edges(graph))])
    levels = np.tile(np.arange(graph.n_nodes), (rows[:, 0].max() + 1, 1))
    for level in range(len(levels)):
        _, nodes, clusters = rows[rows[:, 0] == level].T
        levels[level:, nodes] = graph.n_nodes + clusters
    return levels


def compare_levels(graph: Graph, _: IntArray) -> dict[str, object]:
    result = graphclust.forest_clusters(graph, hierarchy=True, max_cluster_size=MAX_CLUSTER_SIZE)
    peer_levels, row = compute_peer_levels(graph), {}
    for name, levels in (("ours", result.levels), ("peer", peer_levels)):
        row[f"{name}_modularity"] = " ".join(f"{compute_modularity(graph, labels):.3f}" for labels in levels)
        row[f"{name}_oversized"] = int((np.bincount(levels[-1]) > MAX_CLUSTER_SIZE).sum())
    return row | {"peer_left_out": int((peer_levels[0] < graph.n_nodes).sum())}


def compute_kept_share(before: IntArray, after: IntArray) -> float:
    """Return the lowest share, over the levels, of the old nodes that keep their number."""
    return min(np.mean(old == new[: len(old)]) for old, new in zip(before, after, strict=False))


def compare_updates(graph: Graph, classes: IntArray, **options: object) -> dict[str, object]:
    """One update by 5%, and 20 of them. Differences are those of the updated result minus a fresh one."""
    cluster, smaller = partial(graphclust.forest_clusters, **options), take_first_nodes(graph, 1 / GROWTH)
    before, fresh = cluster(smaller), cluster(graph)
    after = cluster(graph, previous=before)
    row = {"kept": compute_kept_share(before.get_levels(), after.get_levels())}
    row["changed"] = after.get_hierarchy()["changed"].mean()
    if options:  # the peer's numbers mean nothing, so it gets the best matching of them
        old_levels, new_levels = compute_peer_levels(smaller), compute_peer_levels(graph)[:, : smaller.n_nodes]
        matched = [match_labels(new, old, old.max() + 1) for old, new in zip(old_levels, new_levels, strict=False)]
        row["peer_kept"] = compute_kept_share(old_levels, matched)
    updated, kept_shares = cluster(take_first_nodes(graph, GROWTH**-N_UPDATES)), []
    for step in range(1 - N_UPDATES, 1):
        before, updated = updated, cluster(take_first_nodes(graph, GROWTH**step), previous=updated)
        kept_shares.append(compute_kept_share(before.get_levels(), updated.get_levels()))
    row["least_kept_of_20"] = min(kept_shares)
    scores = {
        "modularity": partial(compute_modularity, graph),
        "ami": lambda labels: adjusted_mutual_info_score(classes[classes >= 0], labels[classes >= 0]),
    }
    for name, score in scores.items():
        differences = [score(updated.get_levels()[level]) - score(fresh.get_levels()[level]) for level in (0, -1)]
        row |= dict(zip((f"{name}_coarsest", f"{name}_finest"), differences, strict=True))
    return row


CASES: dict[str, Callable[[Graph, IntArray], dict[str, object]]] = {
    "levels": compare_levels,
    "updates": partial(compare_updates, hierarchy=True, max_cluster_size=MAX_CLUSTER_SIZE),
    "uncapped": compare_updates,
}

if __name__ == "__main__":
    rows = {path.stem: CASES[sys.argv[1]](*load_graph(path)) for path in map(Path, sys.argv[2:])}
    print(pd.DataFrame.from_dict(rows, orient="index").round(3).to_string())
