"""The Gibbs sampler of Duan and Roy, with a learned scale s_i for each point and Cauchy roots.

In p dimensions, a child is normal around its parent with variance s_i s_j per coordinate. A root is Cauchy around a
fixed center with scale g. The priors are s_i ~ Gamma(1/2, scale m_i), g^2 ~ InverseGamma(2, v), and a factor lambda per
tree. A sweep updates the forest by the multilevel chain, then the s_i and g by ``scale_updates``.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.forest.posterior.scale_updates import draw_scales, draw_variance
from graphclust.forest.sampling.coarsening import sample_bernoulli_indices
from graphclust.forest.sampling.distribution import GroundedGraph
from graphclust.forest.sampling.multilevel import build_level, orient_tree, sweep_tree
from graphclust.forest.sampling.samplers import ChainState
from graphclust.runtime.jit import kernel
from graphclust.runtime.random_streams import draw_bits, draw_uniform

_TILT_STEP_GROWTH = 1.3  # fast, yet overshoots by at most a third
_NODES_PER_DRAW, _MAX_THIN = 2_000, 4  # on small data, sweeps are cheap and merging clusters takes several


class CandidateEdges(NamedTuple):
    """The edges that a forest may use, including those to the ground, by decreasing inclusion probability.

    A sweep uses the current forest's edges, and each other edge with its group's probability. Dividing the weights by
    that probability keeps the chain exact, so all pairs cost little more than nearest neighbors.
    """

    source: IntArray  # (n_edges,) int32
    target: IntArray  # (n_edges,) int32; n_nodes for the ground
    squared_distances: FloatArray  # (n_edges,) positive; from the center for an edge to the ground
    log_factor: FloatArray  # (n_edges,) -log(inclusion probability), plus log(lambda) for an edge to the ground
    group_indptr: IntArray  # (n_groups + 1,) group g has the inclusion probability 2^-g; group 0 is connected


class TreeCountPrior(NamedTuple):
    """A prior on the number of trees, applied by Metropolis steps.

    Rejection sampling would fail: the scales adapt to the forest, so a free chain may never return to a given count.
    """

    log_prior: FloatArray  # (n_nodes + 1,)
    initial_tilt: float  # the log factor on the proposals' root weights, which each chain then tunes
    n_proposals: int  # per sweep

    def update_tree(self, graph: GroundedGraph, tree: IntArray | None, state: ChainState) -> IntArray:
        """Return the next tree. While its number of trees is not permitted, accept only moves towards one that is."""
        is_root, allowed = graph.target == graph.ground, np.flatnonzero(np.isfinite(self.log_prior))
        tilt = state.log_tilt = self.initial_tilt if tree is None else state.log_tilt
        level = build_level(graph._replace(log_weight=graph.log_weight + tilt * is_root), state.rng_state)
        tree = sweep_tree(level, None, state.rng_state) if tree is None else tree
        for _ in range(self.n_proposals):
            proposal = sweep_tree(level, tree, state.rng_state)
            n_old, n_new = np.count_nonzero(is_root[tree]), np.count_nonzero(is_root[proposal])
            n_target = allowed[np.abs(allowed - n_old).argmin()]
            if n_target == n_old:
                log_odds = self.log_prior[n_new] - self.log_prior[n_old] - tilt * (n_new - n_old)
                tree = proposal if draw_uniform(state.rng_state) < math.exp(min(log_odds, 0)) else tree
            elif abs(n_new - n_target) <= abs(n_old - n_target):
                tree = proposal
        if state.is_warming_up or n_target != n_old:
            # Steps grow while their sign is constant, since the initial log tilt may be off by thousands.
            step = math.log(n_target / n_new) / 2
            state.tilt_step = step + state.tilt_step * (
                _TILT_STEP_GROWTH if step * state.tilt_step > 0 and n_target != n_old else 0
            )
            state.log_tilt += state.tilt_step
        return tree


@dataclass(frozen=True, eq=False)
class GibbsChain:
    """The fixed parts of the model, for distinct points."""

    name: ClassVar[str] = "gibbs"
    warm_up: ClassVar[int] = 200  # scales and forest are correlated over tens of sweeps
    edges: CandidateEdges
    prior_scale: FloatArray  # (n_nodes,) m_i
    prior_variance: float  # v
    dimension: float
    count_prior: TreeCountPrior | None = None

    @property
    def n_edges(self) -> int:
        """About twice the expected number of active edges, as a measure of a sweep's cost."""
        return 2 * int(np.polyval(np.diff(self.edges.group_indptr)[::-1], 0.5))

    @property
    def thin(self) -> int:
        return max(1, min(_MAX_THIN, _NODES_PER_DRAW // len(self.prior_scale)))

    def build_weighted_graph(self, active: IntArray, scales: FloatArray, variance: float) -> GroundedGraph:
        """Return the graph of the ``active`` edges, with log weights for ``scales`` (n_nodes,) and g^2."""
        dimension = self.dimension
        log_root_constant = (
            math.lgamma((dimension + 1) / 2)
            - (dimension + 1) / 2 * math.log(math.pi)
            - dimension / 2 * math.log(variance)
        )
        return _compute_log_weights(self.edges, active, scales, dimension, variance, log_root_constant)

    def run_sweep(self, state: ChainState) -> None:
        """Run one sweep. ``state.tree`` becomes each node's candidate edge (n_nodes,) to its parent."""
        edges, rng_state, is_first = self.edges, state.rng_state, state.tree is None
        if is_first:  # overdispersed initial states
            jitter = np.random.default_rng(draw_bits(rng_state)).lognormal(0, 0.5, len(self.prior_scale))
            state.learned = {"scales": self.prior_scale * jitter, "root_variance": np.array(self.prior_variance)}
        scales, variance = state.learned["scales"].copy(), float(state.learned["root_variance"])
        active = _sample_active_edges(edges, np.empty(0, int) if state.tree is None else state.tree, rng_state)
        graph, tree = self.build_weighted_graph(active, scales, variance), None if is_first else np.arange(len(scales))
        if self.count_prior is None:
            tree = sweep_tree(build_level(graph, rng_state), tree, rng_state)
        else:
            tree = self.count_prior.update_tree(graph, tree, state)
        parent_edges, state.parents = orient_tree(graph, tree)
        state.tree = active[parent_edges]
        squared_distances, is_root = edges.squared_distances[state.tree], state.parents < 0
        draw_scales(state.parents, squared_distances, self.prior_scale, self.dimension, scales, rng_state)
        variance = draw_variance(squared_distances[is_root], variance, self.prior_variance, self.dimension, rng_state)
        state.learned = {"scales": scales, "root_variance": np.array(variance)}
        state.traces = {
            "log_weight": float(graph.log_weight[parent_edges].sum() - edges.log_factor[state.tree[~is_root]].sum()),
            "mean_log_scale": float(np.log(scales).sum()) / len(scales),
            "log_root_scale": math.log(variance) / 2,
        }


@kernel
def _sample_active_edges(edges: CandidateEdges, tree: IntArray, rng_state: Array) -> IntArray:
    """Return the edges of ``tree``, which may be empty, followed by a sample of the others. O(sampled)."""
    n_nodes, group_indptr = len(tree), edges.group_indptr
    active, n_active = np.empty(len(edges.source) + 1, np.int64), n_nodes
    for node in range(n_active):
        active[node] = tree[node]
    for group in range(len(group_indptr) - 1):
        for edge in sample_bernoulli_indices(group_indptr[group], group_indptr[group + 1], 0.5**group, rng_state):
            a, b, active[n_active] = edges.source[edge], edges.target[edge], edge
            n_active += n_nodes == 0 or (tree[a] != edge) & (tree[min(b, n_nodes - 1)] != edge)
    return active[:n_active]


@kernel
def _compute_log_weights(
    edges: CandidateEdges,
    active: IntArray,
    scales: FloatArray,
    dimension: float,
    variance: float,
    log_root_constant: float,
) -> GroundedGraph:
    """Return the graph for ``GibbsChain.build_weighted_graph``. O(n_nodes + len(active))."""
    n_nodes, n_edges = len(scales), len(active)
    source = np.empty(n_edges, np.int32)
    target = np.empty(n_edges, np.int32)
    squared_distances = np.empty(n_edges)
    logs = np.empty(n_edges)
    for index in range(n_edges):  # a separate loop, so that these random loads overlap
        edge = np.uint64(active[index])
        source[index], target[index] = edges.source[edge], edges.target[edge]
        squared_distances[index], logs[index] = edges.squared_distances[edge], edges.log_factor[edge]
    node_terms = np.empty(n_nodes)
    for node in range(n_nodes):
        node_terms[node] = -dimension / 2 * (np.log(scales[node]) + np.log(2 * np.pi) / 2)
    for index in range(n_edges):
        a, b = np.uint32(source[index]), np.uint32(target[index])
        if b == n_nodes:
            logs[index] += log_root_constant - (dimension + 1) / 2 * np.log(1 + squared_distances[index] / variance)
        else:
            logs[index] += node_terms[a] + node_terms[b] - squared_distances[index] / (2 * scales[a] * scales[b])
    return GroundedGraph(n_nodes + 1, n_nodes, source, target, logs)
