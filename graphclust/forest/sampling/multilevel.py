"""A Markov chain on spanning trees whose sweeps cost about O(n_edges) for any weights.

Each of its three moves draws from an exact conditional distribution. (1) Keep the paths from one heavy node of each
trap to the ground, and redraw the rest. (2) Release all tree edges between regions and a random subset of the others,
and redraw each remaining piece. (3) Contract the pieces, and redraw the released edges by a sweep of the coarse graph,
or exactly if it is small.

Contracting both sides of a bottleneck removes it, so its edges are redrawn in every sweep.
"""

import math
from typing import NamedTuple

import numpy as np

from graphclust.core.typing import Array, IntArray
from graphclust.forest.sampling.coarsening import (
    Regions,
    collect_crossing_edges,
    contract_pieces,
    sample_bernoulli_indices,
    split_at_bottlenecks,
)
from graphclust.forest.sampling.distribution import GroundedGraph
from graphclust.forest.sampling.elimination import draw_tree, factorize_laplacian
from graphclust.forest.sampling.subtree_resampling import (
    CumulativeAdjacency,
    build_cumulative_adjacency,
    find_parent_edges,
    resample_subtrees,
    select_anchors,
    split_trunk,
)
from graphclust.graph.components import label_components
from graphclust.runtime.jit import kernel
from graphclust.runtime.random_streams import draw_uniform

MAX_COARSEST_NODES = 64  # eliminating this many nodes costs about as much as one more level
_MAX_RELEASE_PROBABILITY = 0.2  # with more, the levels shrink too slowly
_RELEASED_PER_TRAP = 2  # edges; twice as many mix no better, and often cost one more level
_BRANCH_STEPS = 256  # the step limit per node of the first move, which needs about 3
_PIECE_STEPS = 16  # the same for a piece; one that needs more is nearly a tree
_ANCHOR_PROBABILITY = 1e-3  # of additional anchors, which shorten the walks and keep little more
_MAX_SMALL_PIECE_SIZE = 16  # the first move has just redrawn most of a larger piece
_LARGE_PIECE_PROBABILITY = 0.15  # so a larger piece is redrawn in only this fraction of the sweeps
_ACTIVE_EDGES = 50_000  # or n_nodes if larger: enough alternative edges between the pieces


class Level(NamedTuple):
    """A graph with the tables that its sweeps reuse."""

    graph: GroundedGraph
    adjacency: CumulativeAdjacency
    regions: Regions


def build_level(graph: GroundedGraph, rng_state: Array) -> Level:
    """Prepare ``graph`` for sweeps. The result must not depend on the current tree. O(n_edges log n_nodes)."""
    return Level(graph, build_cumulative_adjacency(graph), split_at_bottlenecks(graph, rng_state))


def sweep_tree(level: Level, tree: IntArray | None, rng_state: Array) -> IntArray:
    """Return the next tree (n_nodes - 1,) as edge indices. ``tree=None`` gives a nearly stationary first tree."""
    if tree is None:
        return _redraw_by_levels(level, None, rng_state)
    # A random order of the moves makes the sweep reversible, so that it can be a Metropolis proposal.
    if draw_uniform(rng_state) < 0.5:
        return _redraw_by_levels(level, _redraw_branches(level, tree, rng_state), rng_state)
    return _redraw_branches(level, _redraw_by_levels(level, tree, rng_state), rng_state)


def _redraw_by_levels(level: Level, tree: IntArray | None, rng_state: Array) -> IntArray:
    graph, _, regions = level
    # With few traps, few edges need releasing, since the first move redraws nearly all.
    release_probability = min(
        _MAX_RELEASE_PROBABILITY,
        max(graph.n_nodes**0.5, _RELEASED_PER_TRAP * (graph.n_nodes - len(regions.tree_edges))) / graph.n_nodes,
    )
    active_probability = min(1.0, max(graph.n_nodes, _ACTIVE_EDGES) / len(graph.source))
    if tree is None:
        kept, released = regions.tree_edges.copy(), np.empty(0, np.int64)
    else:
        kept, released = _release_edges(graph, regions.labels, tree, release_probability, rng_state)
    piece = label_components(graph.n_nodes, graph.source[kept], graph.target[kept])
    _redraw_pieces(level, piece, kept, tree is None or draw_uniform(rng_state) < _LARGE_PIECE_PROBABILITY, rng_state)
    # The weight of an edge within a region is corrected for its release and activation probabilities.
    crossing = collect_crossing_edges(
        graph, regions, piece, released, sample_bernoulli_indices(0, len(graph.source), active_probability, rng_state)
    )
    coarse, representative_edges, coarse_edges = contract_pieces(
        graph, regions.labels, piece, crossing, math.log(release_probability / active_probability), rng_state
    )
    if coarse.n_nodes <= MAX_COARSEST_NODES:
        coarse_tree = _find_tree_edges(coarse, draw_tree(factorize_laplacian(coarse), rng_state))
    else:
        coarse_tree = sweep_tree(
            build_level(coarse, rng_state), None if tree is None else coarse_edges[: len(released)], rng_state
        )
    return np.concatenate([kept, representative_edges[coarse_tree]])


def orient_tree(graph: GroundedGraph, tree: IntArray) -> tuple[IntArray, IntArray]:
    """Return each node's edge towards the ground, which is the last node, and its parent, or -1 for a root."""
    parent_edges = find_parent_edges(graph, tree)[:-1].astype(np.int64)
    parents = graph.source[parent_edges] ^ graph.target[parent_edges] ^ np.arange(graph.ground, dtype=np.int32)
    parents[parents == graph.ground] = -1
    return parent_edges, parents


def _redraw_branches(level: Level, tree: IntArray, rng_state: Array) -> IntArray:
    graph, adjacency, regions = level
    anchors = select_anchors(adjacency.max_log_weights, regions.labels, rng_state)
    tree, n_trunk_edges, is_fixed = split_trunk(
        graph, find_parent_edges(graph, tree), anchors, _ANCHOR_PROBABILITY, rng_state
    )
    single_piece, step_limits = np.zeros(graph.n_nodes, np.int64), np.array([_BRANCH_STEPS * graph.n_nodes])
    resample_subtrees(adjacency, graph.source, single_piece, is_fixed, tree[n_trunk_edges:], step_limits, rng_state)
    return tree


def _redraw_pieces(level: Level, piece: IntArray, kept: IntArray, includes_large: bool, rng_state: Array) -> None:
    step_limits = _PIECE_STEPS * np.bincount(piece)
    if not includes_large:
        step_limits[step_limits > _PIECE_STEPS * _MAX_SMALL_PIECE_SIZE] = -1
    resample_subtrees(
        level.adjacency,
        level.graph.source,
        piece,
        select_anchors(level.adjacency.max_log_weights, piece, rng_state),
        kept,
        step_limits,
        rng_state,
    )


@kernel
def _release_edges(
    graph: GroundedGraph, region: IntArray, tree: IntArray, release_probability: float, rng_state: Array
) -> tuple[IntArray, IntArray]:
    """Return the kept and the released edges: all between regions, and a random subset of the rest. O(n_nodes)."""
    ordered, n_kept, end = np.empty_like(tree), 0, len(tree)
    for edge in tree:
        is_kept = (region[graph.source[edge]] == region[graph.target[edge]]) & (
            draw_uniform(rng_state) >= release_probability
        )
        ordered[n_kept if is_kept else end - 1] = edge
        n_kept, end = n_kept + is_kept, end - (not is_kept)
    return ordered[:n_kept], ordered[n_kept:]


def _find_tree_edges(graph: GroundedGraph, parents: IntArray) -> IntArray:
    return np.flatnonzero((parents[graph.source] == graph.target) | (parents[graph.target] == graph.source))
