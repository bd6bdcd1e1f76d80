"""The scored pairs as the models see them: normalized, within the record sources, and with their neighborhoods."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from graphclust.core.typing import BoolArray, FloatArray, IntArray
from graphclust.entities.neighbor_rows import NeighborRows, select_neighbors
from graphclust.entities.pair_features import (
    Neighborhoods,
    RecordStatistics,
    compute_context,
    compute_features,
    compute_quantiles,
    score_triangles,
)
from graphclust.entities.scores import ScoreScale, fit_score_scale
from graphclust.graph.edge_list import EdgeList, take_rows
from graphclust.graph.edge_shards import Grid, collect_edges, count_degrees, reduce_arrays, sample_edges
from graphclust.runtime.jit import nonallocating_kernel
from graphclust.runtime.shards import Shards

_BRIDGE_RATIO = 0.8  # of a triangle's score to a bridge's that it outweighs, and of the lowered score to the triangle's
_MAX_SAMPLE_PAIRS = 1 << 17  # from which data set statistics are estimated


class Pairs(NamedTuple):
    """Scored pairs as arrays of shape (n_pairs,), sorted by (source, target)."""

    source: IntArray
    target: IntArray
    scores: FloatArray  # from 0 to 1
    is_trusted: BoolArray  # whether the raw score reaches the user's threshold, or there is none
    is_in_triangle: BoolArray


class PairSample(NamedTuple):
    """The pairs from which data set statistics are estimated."""

    source: IntArray
    target: IntArray
    scores: FloatArray
    features: FloatArray  # (n_sampled, n_features)


@dataclass(frozen=True, eq=False)
class ScoredPairs:
    """The pairs that the record sources allow."""

    shards: Shards[Pairs]
    grid: Grid
    records: RecordStatistics

    @property
    def n_records(self) -> int:
        return len(self.records.degrees)

    @cached_property
    def n_pairs(self) -> int:
        return int(self.records.degrees.sum()) // 2

    @cached_property
    def neighborhoods(self) -> Shards[Neighborhoods]:
        """What the features of the pairs in each shard are computed from."""
        edges = self.shards.map(_get_edges)
        quantiles = compute_quantiles(collect_edges(edges.map(sample_edges, stride=_get_stride(self.n_pairs))).weight)
        rows = select_neighbors(edges, self.grid, self.records.degrees)
        return rows.map(Neighborhoods.from_rows, records=self.records, quantiles=quantiles)

    @cached_property
    def sample(self) -> PairSample:
        """A pseudorandom sample of the pairs."""
        return collect_edges(self.shards.map(_sample_pairs, self.neighborhoods, stride=_get_stride(self.n_pairs)))

    @cached_property
    def sample_weights(self) -> FloatArray:
        """Weights of the sampled pairs under which all records count equally."""
        return 1 / self.records.degrees[self.sample.source] + 1 / self.records.degrees[self.sample.target]

    @cached_property
    def context(self) -> FloatArray:
        """Statistics (n_context,) of the whole data set, from which the models infer what its scores mean."""
        return compute_context(self.sample.features, self.sample_weights, self.records)


def prepare_pairs(shards: Shards[EdgeList], grid: Grid, sources: IntArray, threshold: float | None) -> ScoredPairs:
    """Normalize the scores, remove the pairs within a duplicate-free source, and lower the scores of bridges.

    Parameters
    ----------
    shards : Shards of EdgeList
        The pairs with their raw scores.
    grid : Grid
        The layout of ``shards``.
    sources : ndarray of shape (n_records,)
        The duplicate-free source of each record, or -1.
    threshold : float or None
        The raw score from which a pair is trusted.
    """
    shards, n_records = shards.persist(), len(sources)
    counts, minima, maxima = zip(*shards.map(_describe_scores).compute(), strict=True)
    sample = collect_edges(shards.map(sample_edges, stride=_get_stride(sum(counts))))
    scale, best_excluded = fit_score_scale(min(minima), max(maxima), sample.weight), np.zeros(n_records)
    if (has_source := sources >= 0).any():
        best_excluded = reduce_arrays(shards.map(_find_best_excluded, scale=scale, sources=sources), np.maximum)
        shards = shards.map(lambda edges, sources: edges.take(~_mask_excluded(edges, sources)), sources=sources)
    normalized = shards.map(lambda edges: edges._replace(weight=scale.normalize(edges.weight)))
    degrees = count_degrees(shards, n_records)
    triangles = normalized.map(_score_shard_triangles, select_neighbors(normalized, grid, degrees)).persist()
    best_triangles = reduce_arrays(shards.map(find_record_maxima, triangles, n_records=n_records), np.maximum)
    pairs = shards.map(_build_pairs, normalized, triangles, best_triangles=best_triangles, threshold=threshold)
    return ScoredPairs(pairs.persist(), grid, RecordStatistics(degrees, has_source, best_excluded))


def find_record_maxima(pairs: tuple[Any, ...], values: FloatArray, n_records: int) -> FloatArray:
    """Return each record's (n_records,) highest of the ``values`` (n_pairs,) of its ``pairs``, and at least 0."""
    maxima = np.zeros(n_records)
    for records in pairs[:2]:
        _raise_maxima(maxima, records, values)
    return maxima


@nonallocating_kernel
def _raise_maxima(maxima: FloatArray, records: IntArray, values: FloatArray) -> None:
    """Do ``np.maximum.at``, which is many times slower on unpickled arrays. O(n_pairs)."""
    for pair, record in enumerate(records):
        maxima[record] = max(maxima[record], values[pair])


def _get_stride(n_pairs: int) -> int:
    return 1 + n_pairs // _MAX_SAMPLE_PAIRS


def _get_edges(pairs: Pairs) -> EdgeList:
    return EdgeList(pairs.source, pairs.target, pairs.scores)


def _describe_scores(edges: EdgeList) -> tuple[int, float, float]:
    return len(edges.weight), float(edges.weight.min(initial=0)), float(edges.weight.max(initial=0))


def _sample_pairs(pairs: Pairs, neighborhoods: Neighborhoods, stride: int) -> PairSample:
    edges = sample_edges(_get_edges(pairs), stride)
    return PairSample(*edges, compute_features(*edges, neighborhoods))


def _mask_excluded(edges: EdgeList, sources: IntArray) -> BoolArray:
    return (sources[edges.source] == sources[edges.target]) & (sources[edges.source] >= 0)


def _find_best_excluded(edges: EdgeList, scale: ScoreScale, sources: IntArray) -> FloatArray:
    excluded = take_rows(edges, _mask_excluded(edges, sources))
    return find_record_maxima(excluded, scale.normalize(excluded.weight), len(sources))


def _score_shard_triangles(edges: EdgeList, rows: NeighborRows) -> FloatArray:
    return np.minimum(score_triangles(edges.source, edges.target, rows), edges.weight)


def _build_pairs(
    raw: EdgeList, normalized: EdgeList, triangles: FloatArray, best_triangles: FloatArray, threshold: float | None
) -> Pairs:
    """Lower the score of a pair without a common neighbor below the triangles that both of its records are in.

    Otherwise one false pair with a high score would take its two records out of their entities.
    """
    source, target, scores = normalized
    limits = _BRIDGE_RATIO * np.minimum(best_triangles[source], best_triangles[target])
    is_bridge = (triangles < 0) & (limits < scores) & (limits > _BRIDGE_RATIO**2 * scores)
    is_trusted = raw.weight >= (-np.inf if threshold is None else threshold)
    return Pairs(source, target, np.where(is_bridge, limits, scores), is_trusted, triangles >= 0)
