"""Validate the sampling options, select a sampler and collect its draws."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.forest.sampling.distribution import ForestDistribution
from graphclust.forest.sampling.draws import ForestArrays
from graphclust.forest.sampling.exact import ExactDistribution
from graphclust.forest.sampling.execution import (
    ChainProgress,
    DrawBatch,
    RetentionPlan,
    compute_batch_size,
    iter_chain_batches,
    iter_independent_batches,
)
from graphclust.forest.sampling.samplers import (
    MAX_ELIMINATION_NODES,
    Chain,
    ChainState,
    IndependentSampler,
    select_sampler,
)
from graphclust.forest.sampling.tree_count import Tilt, find_tilt, is_nearly_log_concave
from graphclust.graph.keys import Keys
from graphclust.runtime import memory, progress
from graphclust.runtime.parallel import get_thread_count
from graphclust.runtime.random_streams import create_rng_states

MAX_R_HAT = 1.05  # the conventional threshold
_MIN_DRAWS_FOR_R_HAT = 400  # with fewer, R-hat exceeds the threshold by chance
_BYTES_PER_DRAW = 200  # its random state, task and trace entries
_MIN_PILOT_DRAWS = 8  # per tilt: their mean is within about a third of a standard deviation
_ASSUMED_ACCEPTANCE_RATE = 0.02  # allows a chain several thousand sweeps to reach a permitted number of trees
_DRAW_STREAM, _PILOT_STREAM, _SELECTION_STREAM, _COUNT_STREAM = range(4)  # independent random streams

Sampler = IndependentSampler | Chain
SamplerFactory = Callable[[float], Sampler]  # by log tilt


@dataclass(frozen=True, eq=False)
class SamplingConfig:
    """The validated options that ``sample_forests`` and ``forest_posterior`` share."""

    n_draws: int
    retention: RetentionPlan
    n_chains: int
    warm_up: int | None
    thin: int | None
    seed: int
    is_remote: bool


def build_sampling_config(
    keys: Keys, n_draws: Any, seed: Any, keep: Any, pairs: Any, n_chains: Any, warm_up: Any, thin: Any, client: Any
) -> SamplingConfig:
    """Validate the options, and raise ``LimitError`` if the kept draws cannot fit in memory."""
    n_nodes, n_draws = len(keys), validation.validate_integer("n_draws", n_draws, 0)
    keep = n_draws if keep is None else min(n_draws, validation.validate_integer("keep", keep, 0))
    n_in_flight = min(n_draws, 3 * compute_batch_size(n_nodes) * get_thread_count())
    memory.require_memory(
        8 * n_nodes * (keep + n_in_flight) + _BYTES_PER_DRAW * n_draws,
        f"Keeping {keep:,} of {n_draws:,} draws of {n_nodes:,} nodes",
        "Reduce n_draws, or pass keep= to store only some: tree counts and pairs= still use them all.",
    )
    is_kept = np.zeros(n_draws, bool)
    is_kept[np.arange(keep) * n_draws // max(keep, 1)] = True
    return SamplingConfig(
        n_draws,
        RetentionPlan(is_kept, _read_pair_indices(keys, pairs)),
        validation.validate_integer("n_chains", n_chains, 1),
        None if warm_up is None else validation.validate_integer("warm_up", warm_up, 0),
        None if thin is None else validation.validate_integer("thin", thin, 1),
        validation.validate_seed(seed),
        client is not None,
    )


def _read_pair_indices(keys: Keys, pairs: Any) -> IntArray:
    if pairs is None:
        return np.empty((2, 0), np.int64)
    try:
        endpoints = [key for first, second in pairs for key in (first, second)]
    except (TypeError, ValueError) as error:
        raise InputError("pairs must be a list of pairs of node keys, such as [(0, 1), (0, 5)].") from error
    return keys.get_indices(endpoints).reshape(-1, 2).T


def run_chain(chain: Chain, log_prior: FloatArray | None, n_nodes: int, config: SamplingConfig) -> ForestArrays:
    """Draw from a chain that applies the prior itself, skipping states whose number of trees is not permitted."""
    if not config.n_draws:
        return _collect_batches([], n_nodes, config, "none")
    return _run_sampler(
        chain,
        None if log_prior is None else Tilt(0.0, np.isfinite(log_prior) * 1.0, _ASSUMED_ACCEPTANCE_RATE),
        n_nodes,
        config,
    )


def draw_forests(
    distribution: ForestDistribution, log_prior: FloatArray | None, config: SamplingConfig
) -> ForestArrays:
    """Draw from ``distribution``, reweighted by ``log_prior`` (n_nodes + 1,) on the number of trees if given."""
    n_nodes = distribution.n_nodes
    cache: dict[float, Sampler] = {}

    def get_sampler(tilt: float) -> Sampler:
        if tilt not in cache:
            cache.clear()
            rng_state = create_rng_states(config.seed, 1, _SELECTION_STREAM)[0]
            cache[tilt] = select_sampler(distribution.apply_tilt(tilt), rng_state)
        return cache[tilt]

    if not config.n_draws:
        return _collect_batches([], n_nodes, config, "none")
    if log_prior is None:
        return _run_sampler(get_sampler(0.0), None, n_nodes, config)
    if n_nodes <= MAX_ELIMINATION_NODES and not is_nearly_log_concave(log_prior):
        sampler_names: set[str] = set()
        forests = _collect_batches(
            _iter_batches_by_count(ExactDistribution(distribution, log_prior), get_sampler, config, sampler_names),
            n_nodes,
            config,
            "",
        )
        return forests._replace(sampler=" and ".join(sorted(sampler_names)))
    tilt = find_tilt(distribution, log_prior, _PilotRuns(get_sampler, n_nodes, config.seed).estimate_moments)
    return _run_sampler(get_sampler(tilt.log_tilt), tilt, n_nodes, config)


@dataclass(eq=False)
class _PilotRuns:
    """Draws that are used only to find a tilt."""

    sampler_at: SamplerFactory
    n_nodes: int
    seed: int
    n_rounds: int = 0

    def estimate_moments(self, log_tilt: float) -> tuple[float, float]:
        progress.report_progress("Finding the root weight", self.n_rounds)
        sampler, self.n_rounds = self.sampler_at(log_tilt), self.n_rounds + 1
        warm_up = 0 if isinstance(sampler, IndependentSampler) else sampler.warm_up // 4
        n_draws = max(_MIN_PILOT_DRAWS, 2 * warm_up)
        seed = int(create_rng_states(self.seed, self.n_rounds, _PILOT_STREAM)[-1, 0])
        config = SamplingConfig(
            n_draws, RetentionPlan(np.zeros(n_draws, bool), np.empty((2, 0), int)), 2, warm_up, 1, seed, False
        )
        with progress.listen_to_progress(lambda *_: None):
            counts = _run_sampler(sampler, None, self.n_nodes, config).traces["n_trees"]
        return float(counts.mean()), float(counts.std(ddof=1))


def _iter_batches_by_count(
    exact: ExactDistribution, get_sampler: SamplerFactory, config: SamplingConfig, sampler_names: set[str]
) -> Iterator[DrawBatch]:
    """Draw each number of trees from its exact distribution, then a forest with that many trees."""
    n_nodes, rng_states = exact.distribution.n_nodes, create_rng_states(config.seed, config.n_draws, _DRAW_STREAM)
    counts = np.random.default_rng([config.seed, _COUNT_STREAM]).choice(
        n_nodes + 1, config.n_draws, p=exact.count_probabilities
    )
    for n_trees in np.unique(counts).tolist():
        log_tilt, rate = exact.find_tilt_for_count(n_trees)
        sampler, tilt = get_sampler(log_tilt), Tilt(log_tilt, np.eye(1, n_nodes + 1, n_trees)[0], rate)
        assert isinstance(sampler, IndependentSampler)
        sampler_names.add(sampler.name)
        yield from iter_independent_batches(
            sampler, n_nodes, np.flatnonzero(counts == n_trees), rng_states, tilt, config.retention
        )


def _run_sampler(sampler: Sampler, tilt: Tilt | None, n_nodes: int, config: SamplingConfig) -> ForestArrays:
    n_draws = config.n_draws
    if isinstance(sampler, IndependentSampler):
        rng_states = create_rng_states(config.seed, n_draws, _DRAW_STREAM)
        batches = iter_independent_batches(sampler, n_nodes, np.arange(n_draws), rng_states, tilt, config.retention)
        return _collect_batches(batches, n_nodes, config, sampler.name)
    n_chains = min(config.n_chains, n_draws)
    bounds = np.arange(n_chains + 1) * n_draws // n_chains
    warm_up = sampler.warm_up if config.warm_up is None else config.warm_up
    chains = [
        ChainProgress(ChainState(rng_state), int(start), int(stop), warm_up, config.thin or sampler.thin)
        for rng_state, start, stop in zip(
            create_rng_states(config.seed, n_chains, _DRAW_STREAM), bounds, bounds[1:], strict=False
        )
    ]
    batches = iter_chain_batches(sampler, chains, tilt, config.retention, is_remote=config.is_remote)
    forests = _collect_batches(batches, n_nodes, config, sampler.name)
    learned = {
        name: np.sum([chain_progress.sums[name] for chain_progress in chains], axis=0) / n_draws
        for name in chains[0].sums
    }
    return forests._replace(chain_bounds=bounds, learned=learned)


def _collect_batches(batches: Iterable[DrawBatch], n_nodes: int, config: SamplingConfig, sampler: str) -> ForestArrays:
    kept, pairs = np.flatnonzero(config.retention.is_kept), config.retention.pairs
    parents, labels = np.empty((len(kept), n_nodes), np.int32), np.empty((len(kept), n_nodes), np.int32)
    traces: dict[str, FloatArray] = {"n_trees": np.empty(config.n_draws)}
    pair_counts = np.zeros(pairs.shape[1], np.int64)
    for batch in batches:
        for row, forest in zip(np.searchsorted(kept, list(batch.forests)), batch.forests.values(), strict=True):
            parents[row], labels[row] = forest
        for name, values in batch.traces.items():
            traces.setdefault(name, np.empty(config.n_draws))[list(values)] = list(values.values())
        pair_counts += batch.pair_counts
    parents.flags.writeable = labels.flags.writeable = False
    return ForestArrays(sampler, parents, labels, kept, traces, pairs, pair_counts, None, {})


def warn_unless_mixed(r_hat: float | None, n_draws: int) -> None:
    """Warn the caller of a public function if ``r_hat`` is too large for ``n_draws`` draws."""
    if r_hat is not None and r_hat > 1 + (MAX_R_HAT - 1) * max(1, _MIN_DRAWS_FOR_R_HAT / n_draws):
        message = f"The chains have not mixed: r_hat={r_hat:.2f}. Increase warm_up and thin, and see .diagnostics()."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
