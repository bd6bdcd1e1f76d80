"""Run a sampler as tasks that can be sent to dask workers.

Each independent draw and each chain has its own random state, so the division into tasks changes no result.
"""

from collections import defaultdict
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from graphclust.core.errors import LimitError
from graphclust.core.typing import Array, BoolArray, FloatArray, IntArray
from graphclust.forest.sampling.distribution import find_roots
from graphclust.forest.sampling.samplers import Chain, ChainState, IndependentSampler, WilsonSampler
from graphclust.forest.sampling.tree_count import Tilt
from graphclust.runtime import progress
from graphclust.runtime.jit import kernel
from graphclust.runtime.parallel import get_thread_count, iter_task_results, raise_if_cancelled, run_tasks, split_range
from graphclust.runtime.random_streams import draw_uniform

STAGE = "Drawing forests"
_MAX_INTERLEAVED_WALKS = 16  # per thread: about the number of outstanding loads that a core supports
_NODES_PER_TASK = (1 << 16, 1 << 25)  # over a task's draws: amortizes the interpreter's overhead, in at most 0.5 GB
_EDGES_PER_ROUND = 1 << 23  # over the sweeps of one round, so that Ctrl-C is handled
_SWEEP_OVERHEAD = 20_000  # the interpreter's cost per sweep, in edges
_MAX_WAIT_FACTOR = 100  # a chain fails after this multiple of the expected wait for an accepted draw


class RetentionPlan(NamedTuple):
    """Which draws and pairs are stored."""

    is_kept: BoolArray  # (n_draws,) whether the whole forest is stored
    pairs: IntArray  # (2, n_pairs) node indices of the pairs that are counted over all draws


@dataclass(eq=False)
class DrawBatch:
    """The result of one task."""

    forests: dict[int, tuple[IntArray, IntArray]] = field(default_factory=dict)  # parents and labels by draw
    traces: dict[str, dict[int, float]] = field(default_factory=lambda: defaultdict(dict))  # by name and draw
    pair_counts: IntArray | int = 0  # (n_pairs,) the number of draws with both nodes in one tree

    def add_draw(
        self, draw: int, parents: IntArray, roots: IntArray, retention: RetentionPlan
    ) -> tuple[IntArray, IntArray]:
        """Record a draw, and return its labels (n_nodes,) and tree sizes."""
        labels = np.array(roots)
        sizes = _label_trees(labels)
        self.traces["n_trees"][draw] = len(sizes)
        self.pair_counts += labels[retention.pairs[0]] == labels[retention.pairs[1]]
        if retention.is_kept[draw]:
            rank = np.empty(len(sizes), np.int32)
            rank[np.argsort(-sizes, kind="stable")] = np.arange(len(sizes))
            self.forests[draw] = np.array(parents), rank.take(labels)
        return labels, sizes


@kernel
def _label_trees(roots: IntArray) -> IntArray:
    """Replace ``roots`` (n_nodes,) by tree labels in order of first node, and return the tree sizes. O(n_nodes)."""
    tree_labels, sizes, n_trees = np.full(len(roots), -1, np.int32), np.empty(len(roots), np.int64), 0
    for node in range(len(roots)):
        if tree_labels[roots[node]] < 0:
            tree_labels[roots[node]], sizes[n_trees], n_trees = n_trees, 0, n_trees + 1
        roots[node] = tree_labels[roots[node]]
        sizes[roots[node]] += 1
    return sizes[:n_trees]


def compute_batch_size(n_nodes: int) -> int:
    """Return the maximum number of draws that one task holds."""
    return max(_NODES_PER_TASK[0] // max(n_nodes, 256), min(_MAX_INTERLEAVED_WALKS, _NODES_PER_TASK[1] // n_nodes), 1)


def iter_independent_batches(
    sampler: IndependentSampler,
    n_nodes: int,
    draws: IntArray,
    rng_states: Array,
    tilt: Tilt | None,
    retention: RetentionPlan,
) -> Iterator[DrawBatch]:
    """Make the draws with the indices ``draws``, each from its row of ``rng_states``."""
    batch_size = (
        compute_batch_size(n_nodes)
        if isinstance(sampler, WilsonSampler)
        else max(1, compute_batch_size(n_nodes) // _MAX_INTERLEAVED_WALKS)
    )
    n_rounds = -(-len(draws) // (batch_size * get_thread_count()))
    batch_size = -(-len(draws) // (n_rounds * get_thread_count()))  # equalizes the load of the threads
    tasks = [
        (draws[slice(*bounds)], rng_states[draws[slice(*bounds)]]) for bounds in split_range(len(draws), batch_size)
    ]
    return iter_task_results(partial(_draw_batch, sampler, tilt, retention), tasks, STAGE, portable=True)


def _draw_batch(
    sampler: IndependentSampler, tilt: Tilt | None, retention: RetentionPlan, task: tuple[IntArray, Array]
) -> DrawBatch:
    batch, draws, rng_states = DrawBatch(), task[0], task[1].copy()
    while len(draws):
        parents, roots, is_accepted = sampler.draw(rng_states)
        for row in np.flatnonzero(is_accepted):
            is_accepted[row] = _is_accepted(tilt, parents[row], rng_states[row])
            if is_accepted[row]:
                batch.add_draw(int(draws[row]), parents[row], roots[row], retention)
        draws, rng_states = draws[~is_accepted], rng_states[~is_accepted]
    return batch


def _is_accepted(tilt: Tilt | None, parents: IntArray, rng_state: Array) -> bool:
    return tilt is None or bool(draw_uniform(rng_state) < tilt.acceptance[np.count_nonzero(parents < 0)])


@dataclass(eq=False)
class ChainProgress:
    """The progress of one chain, which records the draws from ``next_draw`` to ``stop`` after ``warm_up`` sweeps."""

    state: ChainState
    next_draw: int
    stop: int
    warm_up: int
    thin: int  # accepted sweeps for each draw
    n_accepted: int = -1  # since the last draw; the first accepted state is biased and is skipped
    n_rejected: int = 0
    sums: dict[str, FloatArray] = field(default_factory=dict)  # of the learned parameters, over the recorded draws


def iter_chain_batches(
    chain: Chain, chains: list[ChainProgress], tilt: Tilt | None, retention: RetentionPlan, *, is_remote: bool = False
) -> Iterator[DrawBatch]:
    """Run all ``chains`` to completion, and leave their final states in that list.

    Locally they run in short rounds. With ``is_remote`` they run in one, so that the graph is sent only once.
    """
    n_sweeps = 2**62 if is_remote else 1 + _EDGES_PER_ROUND // (chain.n_edges + _SWEEP_OVERHEAD)
    run_round, total = partial(_run_chain, chain, tilt, retention, n_sweeps), _count_remaining_sweeps(chains)
    while unfinished := [
        index for index, chain_progress in enumerate(chains) if chain_progress.next_draw < chain_progress.stop
    ]:
        outcomes = run_tasks(run_round, [chains[index] for index in unfinished], portable=is_remote)
        for index, (chain_progress, batch) in zip(unfinished, outcomes, strict=True):
            chains[index] = chain_progress
            yield batch
        progress.report_progress(STAGE, total - _count_remaining_sweeps(chains), total)


def _count_remaining_sweeps(chains: list[ChainProgress]) -> int:
    return sum(
        chain_progress.warm_up + (chain_progress.stop - chain_progress.next_draw) * chain_progress.thin
        for chain_progress in chains
    )


def _run_chain(
    chain: Chain, tilt: Tilt | None, retention: RetentionPlan, n_sweeps: int, chain_progress: ChainProgress
) -> tuple[ChainProgress, DrawBatch]:
    """Run up to ``n_sweeps`` sweeps. The subsequence of accepted states is a chain with the target distribution."""
    chain_progress, batch = deepcopy(chain_progress), DrawBatch()  # a task may be run twice, if its worker dies
    state = chain_progress.state
    for _ in range(n_sweeps):
        if chain_progress.next_draw == chain_progress.stop:
            break
        raise_if_cancelled()
        state.is_warming_up = chain_progress.warm_up > 0
        chain.run_sweep(state)
        if chain_progress.warm_up:
            chain_progress.warm_up -= 1
        elif not _is_accepted(tilt, state.parents, state.rng_state):
            chain_progress.n_rejected += 1
            if tilt and chain_progress.n_rejected > _MAX_WAIT_FACTOR / tilt.rate:
                raise LimitError(
                    f"The chain made {chain_progress.n_rejected:,} sweeps without a tree count that fits n_trees or "
                    f"tree_prior; it has {np.count_nonzero(state.parents < 0):,}. Widen the prior, or pass sigma."
                )
        else:
            chain_progress.n_accepted, chain_progress.n_rejected = chain_progress.n_accepted + 1, 0
            if chain_progress.n_accepted == chain_progress.thin:
                _record_draw(chain_progress, batch, retention)
    return chain_progress, batch


@lru_cache(maxsize=1)
def _get_hash_weights(n_nodes: int) -> FloatArray:
    return np.random.default_rng(0).integers(-1000, 1000, n_nodes).astype(float)  # integers, so that sums are exact


def _record_draw(chain_progress: ChainProgress, batch: DrawBatch, retention: RetentionPlan) -> None:
    state, roots = chain_progress.state, np.empty_like(chain_progress.state.parents)
    find_roots(state.parents, roots)
    labels, sizes = batch.add_draw(chain_progress.next_draw, state.parents, roots, retention)
    # These random projections change whenever a node changes its tree or a root moves.
    hash_weights = _get_hash_weights(len(labels))
    summaries: dict[str, Any] = {
        "largest_tree": sizes.max(),
        "partition": (np.bincount(labels, hash_weights) ** 2).sum(),
        "roots": hash_weights[state.parents < 0].sum(),
    }
    for name, value in {**summaries, **state.traces}.items():
        batch.traces[name][chain_progress.next_draw] = float(value)
    chain_progress.sums = {name: chain_progress.sums.get(name, 0) + values for name, values in state.learned.items()}
    chain_progress.next_draw, chain_progress.n_accepted = chain_progress.next_draw + 1, 0
