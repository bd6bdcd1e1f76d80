"""Three samplers of the forest distribution. The choice between them is independent of the returned draws."""

from dataclasses import dataclass, field
from typing import ClassVar, Protocol

import numpy as np

from graphclust.core.typing import Array, BoolArray, FloatArray, IntArray
from graphclust.forest.sampling.distribution import ForestDistribution, find_roots, logsumexp_by_group
from graphclust.forest.sampling.elimination import EliminationFactor, draw_tree, factorize_laplacian
from graphclust.forest.sampling.interleaved import draw_interleaved
from graphclust.forest.sampling.multilevel import Level, build_level, orient_tree, sweep_tree
from graphclust.forest.sampling.wilson import AliasTables, build_alias_tables
from graphclust.graph.adjacency import Adjacency, Graph
from graphclust.graph.keys import Keys
from graphclust.runtime import memory
from graphclust.runtime.jit import kernel

MAX_ELIMINATION_NODES = 2_000  # about a second to factorize, and tens of milliseconds per draw
_STEPS_PER_NODE = 48  # beyond this, a sweep of the chain is several times faster than the walk
_STEP_LIMIT_FACTOR = 8  # relative to the pilot draw's limit, so that restarts are rare
_MAX_SAFE_LOG = 700.0  # exp of a value in this range is a normal float
_DOMINANT_LOG_RATIO = 1e4  # relative to such a weight, all others underflow


@dataclass(frozen=True, eq=False)
class WilsonSampler:
    """Wilson's algorithm, which is fast unless bottlenecks trap the walk.

    Tiny root weights would trap it too. Such a component gets its own ground as an ordinary node, its tree is grown
    from its heaviest node, and the tree is then rerooted at that ground.
    """

    name: ClassVar[str] = "wilson"
    tables: AliasTables
    n_nodes: int  # any further nodes of ``tables`` are component grounds
    max_steps: int

    def draw(self, rng_states: Array) -> tuple[IntArray, IntArray, BoolArray]:
        """Return parents and roots (n_draws, n_nodes), and the mask of complete draws, for ``rng_states``."""
        parents, roots, is_complete = draw_interleaved(self.tables, rng_states, self.max_steps)
        if parents.shape[1] == self.n_nodes:
            return parents, roots, is_complete
        parents = parents.copy()
        for row in np.flatnonzero(is_complete):
            _reroot_at_grounds(parents[row], self.n_nodes)
        parents = np.ascontiguousarray(parents[:, : self.n_nodes])
        return parents, _find_batch_roots(parents, is_complete), is_complete


@dataclass(frozen=True, eq=False)
class EliminationSampler:
    """Exact draws in O(n_nodes^2) each, for any weights."""

    name: ClassVar[str] = "elimination"
    factor: EliminationFactor

    def draw(self, rng_states: Array) -> tuple[IntArray, IntArray, BoolArray]:
        """See ``WilsonSampler.draw``."""
        parents = np.array([draw_tree(self.factor, row)[:-1] for row in rng_states])
        is_complete = np.ones(len(rng_states), bool)
        parents[parents == parents.shape[1]] = -1
        return parents, _find_batch_roots(parents, is_complete), is_complete


@dataclass(eq=False)
class ChainState:
    """The state of a Markov chain. ``learned`` holds any parameters that are sampled with the forest."""

    rng_state: Array
    tree: IntArray | None = None
    is_warming_up: bool = False  # whether the chain may still tune itself
    log_tilt: float = 0.0  # the tuned tilt, and its last step
    tilt_step: float = 0.0
    parents: IntArray = field(default_factory=lambda: np.empty(0, np.int32))
    traces: dict[str, float] = field(default_factory=dict)
    learned: dict[str, FloatArray] = field(default_factory=dict)


class Chain(Protocol):
    """A Markov chain on forests."""

    name: ClassVar[str]
    warm_up: ClassVar[int]  # sweeps to discard by default

    @property
    def n_edges(self) -> int:
        """A measure of a sweep's cost."""

    @property
    def thin(self) -> int:
        """The default number of sweeps for each draw."""

    def run_sweep(self, state: ChainState) -> None:
        """Update ``state`` by one sweep. A state without a tree is initialized."""


@dataclass(frozen=True, eq=False)
class MultilevelChain:
    """The multilevel chain under fixed weights."""

    name: ClassVar[str] = "chain"
    warm_up: ClassVar[int] = 6  # sweeps are nearly independent, and the first tree is nearly stationary
    level: Level
    thin: int = 1

    @property
    def n_edges(self) -> int:
        return len(self.level.graph.source)

    def run_sweep(self, state: ChainState) -> None:
        state.tree = sweep_tree(self.level, state.tree, state.rng_state)
        state.parents = orient_tree(self.level.graph, state.tree)[1]
        state.traces = {"log_weight": float(self.level.graph.log_weight[state.tree].sum())}


IndependentSampler = WilsonSampler | EliminationSampler


def select_sampler(distribution: ForestDistribution, rng_state: Array) -> IndependentSampler | Chain:
    """Return Wilson's sampler if a pilot draw is fast, else elimination for a small graph, else the chain."""
    n_nodes, n_edges = distribution.n_nodes, distribution.graph.n_edges
    memory.require_memory(
        90 * (n_edges + n_nodes), f"Drawing forests of {n_edges:,} edges", "Use fewer edges or neighbors."
    )
    # A draw by elimination costs about n_nodes^2 / 2 steps. Larger graphs get at least that limit too.
    max_steps = max(_STEPS_PER_NODE * n_nodes, min(n_nodes, MAX_ELIMINATION_NODES) ** 2 // 2)
    tables = _build_walk_tables(distribution)
    if draw_interleaved(tables, rng_state[None], max_steps)[2][0]:
        return WilsonSampler(tables, n_nodes, _STEP_LIMIT_FACTOR * max_steps)
    del tables
    if n_nodes <= MAX_ELIMINATION_NODES:
        return EliminationSampler(factorize_laplacian(distribution.to_grounded_graph()))
    memory.require_memory(
        250 * (n_edges + n_nodes), f"A Markov chain on {n_edges:,} edges", "Use fewer edges, or a larger root weight."
    )
    return MultilevelChain(build_level(distribution.to_grounded_graph(), rng_state))


def _build_walk_tables(distribution: ForestDistribution) -> AliasTables:
    graph, log_roots, component = distribution.graph, distribution.log_roots, distribution.component
    row_maxima = _compute_row_maxima(graph.adjacency, -np.inf if distribution.is_log else 0.0)
    with np.errstate(divide="ignore"):
        row_maxima = row_maxima if distribution.is_log else np.log(row_maxima)
    # The walk needs about (mean degree) / (total root weight) steps per node to reach the ground.
    has_weak_roots = logsumexp_by_group(component, log_roots) < logsumexp_by_group(component, row_maxima) - np.log(
        2 * np.bincount(component)
    )
    if has_weak_roots.any():
        return _build_tables_from_logs(*_add_component_grounds(distribution, has_weak_roots, row_maxima))
    if distribution.is_log or np.abs(log_roots[np.isfinite(log_roots)]).max() > _MAX_SAFE_LOG:
        indptr, indices, weight = graph.adjacency
        return _build_tables_from_logs(
            Adjacency(indptr, indices, weight if distribution.is_log else np.log(weight)), log_roots
        )
    return build_alias_tables(graph.adjacency, np.exp(log_roots))


def _compute_row_maxima(adjacency: Adjacency, default: float) -> FloatArray:
    row_maxima, has_edges = np.full(len(adjacency.indptr) - 1, default), np.diff(adjacency.indptr) > 0
    row_maxima[has_edges] = np.maximum.reduceat(adjacency.weights, adjacency.indptr[:-1][has_edges])
    return row_maxima


def _build_tables_from_logs(adjacency: Adjacency, log_roots: FloatArray) -> AliasTables:
    row_maxima = np.maximum(_compute_row_maxima(adjacency, -np.inf), log_roots)
    weight = np.repeat(row_maxima, np.diff(adjacency.indptr))
    np.exp(np.subtract(adjacency.weights, weight, out=weight), out=weight)
    return build_alias_tables(adjacency._replace(weights=weight), np.exp(log_roots - row_maxima))


def _add_component_grounds(
    distribution: ForestDistribution, has_weak_roots: BoolArray, row_maxima: FloatArray
) -> tuple[Adjacency, FloatArray]:
    """Add a ground node to each component with weak roots, and make its heaviest node the only root.

    Returns the adjacency of log weights and the log root weights.
    """
    n_nodes, component, graph = distribution.n_nodes, distribution.component, distribution.graph
    nodes = np.flatnonzero(has_weak_roots[component])
    linked = nodes[np.isfinite(distribution.log_roots[nodes])]
    source = np.concatenate([graph.source, linked], dtype=np.int32)
    target = np.concatenate([graph.target, (n_nodes - 1 + has_weak_roots.cumsum())[component[linked]]], dtype=np.int32)
    logs = np.concatenate([distribution.log_weight, distribution.log_roots[linked]])
    component_maxima, anchors = np.full(len(has_weak_roots), -np.inf), np.zeros(len(has_weak_roots), int)
    np.maximum.at(component_maxima, component, row_maxima)
    heaviest = np.flatnonzero(row_maxima == component_maxima[component])
    np.maximum.at(anchors, component[heaviest], heaviest)
    log_roots = np.concatenate([distribution.log_roots, np.full(has_weak_roots.sum(), -np.inf)])
    log_roots[nodes] = -np.inf
    log_roots[anchors[has_weak_roots]] = component_maxima[has_weak_roots] + _DOMINANT_LOG_RATIO
    return Graph(Keys(range(len(log_roots))), source, target, logs, "similarity").adjacency, log_roots


@kernel
def _reroot_at_grounds(parents: IntArray, n_nodes: int) -> None:
    """Reverse the path from each added ground to its root, and make its children roots. O(n_nodes)."""
    for ground in range(n_nodes, len(parents)):
        parent, node = ground, parents[ground]
        while node >= 0:
            next_node, parents[node] = parents[node], parent
            parent, node = node, next_node
    for node in range(n_nodes):
        if parents[node] >= n_nodes:
            parents[node] = -1


def _find_batch_roots(parents: IntArray, is_complete: BoolArray) -> IntArray:
    roots = np.empty_like(parents)
    for row in np.flatnonzero(is_complete):
        find_roots(parents[row], roots[row])
    return roots
