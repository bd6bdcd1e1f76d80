"""Random spanning forests, each refined into nested partitions over a range of resolutions."""

from functools import partial, singledispatch
from typing import NamedTuple

import numpy as np

from graphclust.community.leiden import move_nodes
from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.forest.clustering import constants
from graphclust.forest.clustering.network import Network
from graphclust.forest.sampling.wilson import AliasTables, build_alias_tables, draw_roots
from graphclust.graph.grouping import group_by_label
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import run_tasks
from graphclust.runtime.random_streams import create_rng_states

_MAX_LEVEL_RATIO = 0.9  # of the clusters of adjacent stored levels, which keeps the memory linear


class Draw(NamedTuple):
    """The nested partitions that grew from one forest. Their clusters are numbered consecutively, finest first."""

    labels: IntArray  # (n_nodes,) int32, the finest partition
    parents: IntArray  # (n_clusters,) int32, the next coarser cluster that contains each cluster, or -1
    sizes: FloatArray  # (n_clusters,) number of input nodes


@singledispatch
def draw_partitions(network: Network, seed: int, n_draws: int, selection: slice = slice(None)) -> list[Draw]:
    """Draw forests in parallel and refine each, starting at resolutions from ``n_nodes / 8`` down to 4.

    Nodes move singly only at a draw's first resolution, so the first resolutions are spread over the whole range.
    Only the draws in ``selection`` are made.
    """
    resolutions = 4 * max(network.n_nodes / 32, 2) ** np.linspace(1, 0, n_draws) ** 2
    tables = build_alias_tables(network.adjacency, constants.ROOT_RATE * network.volumes)
    tasks = list(zip(create_rng_states(seed, n_draws), resolutions, strict=True))[selection]
    return run_tasks(partial(_refine_forest, network, tables), tasks, "Drawing forests", portable=True)


def _refine_forest(network: Network, tables: AliasTables, task: tuple[Array, float]) -> Draw:
    """Move nodes between the trees of a forest, then contract and lower the resolution until no edge is left."""
    rng_state, resolution = task
    rng, labels = np.random.default_rng(rng_state), draw_roots(tables, rng_state)
    levels, sizes = list[IntArray](), list[FloatArray]()
    min_resolution, is_last = constants.NEGLIGIBLE_RATIO / network.n_nodes, False
    parents: IntArray = np.arange(network.n_nodes, dtype=np.int32)  # from the last stored level to the current nodes
    while not is_last:
        max_visits = 1.0 if levels else 1.5  # for each node: the consensus removes the remaining noise
        labels = move_nodes(network.adjacency, network.volumes, resolution, labels, rng, max_visits)
        parents, network = labels[parents], network.contract(labels)
        labels, is_last = np.arange(network.n_nodes, dtype=np.int32), not network.n_edges or resolution < min_resolution
        if is_last or not levels or network.n_nodes <= _MAX_LEVEL_RATIO * len(parents):
            levels.append(parents)
            sizes.append(network.sizes)
            parents = labels
        resolution /= constants.RESOLUTION_STEP ** (1 if resolution >= 0.1 else 2)  # few clusters are left below that
    counts = [len(level_sizes) for level_sizes in sizes]
    tree = [*map(np.add, levels[1:], np.cumsum(counts[:-1]), strict=True), np.full(counts[-1], -1)]
    return Draw(levels[0], np.concatenate(tree, dtype=np.int32), np.concat(sizes))


def compute_support(draws: list[Draw], labels: IntArray, sizes: FloatArray) -> FloatArray:
    """Return how well the draws reproduce each node's (n_nodes,) membership in its cluster, from 0 to 1.

    Each cluster is matched with the most similar cluster of a draw, at any resolution. A node gets the Jaccard index of
    that match if the match contains it, or else 0, averaged over the draws.
    """
    members, indptr = group_by_label(labels, int(labels.max()) + 1)
    supports = run_tasks(lambda draw: _match_clusters(*draw, members, indptr, sizes), draws)
    return np.mean(supports, axis=0)


def compute_excess_support(support: FloatArray, labels: IntArray, sizes: FloatArray) -> float:
    """Return the mean ``support`` on a scale from 0, which a draw's coarsest level gives to any ``labels``, to 1."""
    chance_support = np.square(np.bincount(labels, sizes) / sizes.sum()).sum()
    return float((np.average(support, weights=sizes) - chance_support) / (1.001 - chance_support))


@kernel
def _match_clusters(
    finest: IntArray, parents: IntArray, draw_sizes: FloatArray, members: IntArray, indptr: IntArray, sizes: FloatArray
) -> FloatArray:
    """Return the support (n_nodes,) by one draw of the clusters ``members[indptr[i] : indptr[i + 1]]``.

    The overlaps of one cluster are passed up through ``queue``, level by level. O(n_nodes * n_levels).
    """
    support, overlaps = np.zeros(len(finest)), np.zeros(len(parents))
    queue, match_scores = np.empty(len(parents) + 1, np.int32), np.zeros(len(parents) + 1)
    for cluster in range(len(indptr) - 1):
        n_queued, size, index, best, best_score = 0, 0.0, 0, 0, 0.0
        for member in range(indptr[cluster], indptr[cluster + 1]):
            queue[n_queued] = other = finest[members[member]]
            n_queued += overlaps[other] == 0
            overlaps[other] += sizes[members[member]]
            size += sizes[members[member]]
        while index < n_queued:
            other, index = queue[index], index + 1
            score = overlaps[other] / (size + draw_sizes[other] - overlaps[other])
            if score > best_score:
                best, best_score = other, score
            if parents[other] >= 0:
                queue[n_queued] = parents[other]
                n_queued += overlaps[parents[other]] == 0
                overlaps[parents[other]] += overlaps[other]
        for index in range(n_queued - 1, -1, -1):
            other = queue[index]
            overlaps[other], match_scores[other] = 0.0, best_score if other == best else match_scores[parents[other]]
        for member in range(indptr[cluster], indptr[cluster + 1]):
            support[members[member]] = match_scores[finest[members[member]]]
    return support
