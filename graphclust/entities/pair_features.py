"""Features of a scored pair: its score, the competing scores at both records, and their common neighbors."""

from typing import NamedTuple

import numpy as np

from graphclust.core.typing import Array, BoolArray, FloatArray, IntArray
from graphclust.entities.neighbor_rows import MAX_NEIGHBORS, NeighborRows
from graphclust.runtime.intrinsics import prefetch
from graphclust.runtime.jit import inline_kernel, nonallocating_kernel
from graphclust.runtime.parallel import run_tasks, split_into_slices

_MAX_DEGREE = 200  # the training data has few higher degrees
_SHARPNESS = 8  # affinity = exp(_SHARPNESS * (score - 1))
_N_QUANTILES = 65
_PREFETCH_DISTANCE = 4  # pairs
_PAIRS_PER_TASK = 1 << 16
_N_MARKS = 1 << 13  # fits the first-level cache, and MAX_NEIGHBORS of them are seldom hit by chance

# The columns of a feature row. The minimum and the maximum of each record feature over both records follow them.
_SCORE, _QUANTILE, _RELATIVE_SCORE, _LOG_COMMON, _OVERLAP, _COVERAGE, _COSINE, _PATH_GAIN = range(8)
_DISCREPANCY, _HAS_COMMON, _N_SOURCED, _N_SHARED_FEATURES = range(8, 12)
_MARGIN, _LOG_RANK, _GAP_BELOW, _LOG_DEGREE, _LOG_SHARE, _ABOVE_MEAN, _ABOVE_MIN, _UNSHARED_MARGIN = range(8)
_EXCLUDED_MARGIN, _N_RECORD_FEATURES = range(8, 10)


class RecordStatistics(NamedTuple):
    """Arrays of shape (n_records,)."""

    degrees: IntArray  # the number of the record's pairs
    has_source: BoolArray
    best_excluded: FloatArray  # the best score within the record's own source: a known non-match


class Neighborhoods(NamedTuple):
    """CSR rows of each record's best neighbors, sorted by index, and statistics of the records and the scores."""

    indptr: IntArray
    indices: IntArray
    scores: FloatArray
    affinities: FloatArray
    degrees: IntArray  # this and the next two are the ``RecordStatistics``
    has_source: BoolArray
    best_excluded: FloatArray
    quantiles: FloatArray  # (_N_QUANTILES,) of all scores

    @classmethod
    def from_rows(cls, rows: NeighborRows, records: RecordStatistics, quantiles: FloatArray) -> Neighborhoods:
        return cls(*rows, np.exp(_SHARPNESS * (rows.scores - 1)), *records, quantiles)


def compute_quantiles(scores: FloatArray) -> FloatArray:
    """Return the ``quantiles`` of ``Neighborhoods``, given a sample of the ``scores``."""
    return np.quantile(scores, np.linspace(0, 1, _N_QUANTILES)).astype(np.float32)


def compute_features(source: IntArray, target: IntArray, scores: FloatArray, rows: Neighborhoods) -> FloatArray:
    """Return the feature rows (n_pairs, n_features) of pairs whose records have their ``rows``."""
    features = np.empty((len(source), _N_SHARED_FEATURES + 2 * _N_RECORD_FEATURES), np.float32)
    scratch = *_create_scratch(), np.empty((2, _N_RECORD_FEATURES), np.float32)
    _fill_features(source, target, scores.astype(np.float32), rows, *scratch, features)
    return features


def compute_context(features: FloatArray, weights: FloatArray, records: RecordStatistics) -> FloatArray:
    """Return statistics (n_context,) of a data set, from the ``features`` and ``weights`` of a sample of its pairs."""
    scores, minima, maxima = features[:, _SCORE], *(features[:, _N_SHARED_FEATURES + end :: 2] for end in (0, 1))
    shares = np.exp(minima[:, _LOG_SHARE]) + np.exp(maxima[:, _LOG_SHARE])  # emphasizes each record's best pairs
    typical = [*features[:, [_SCORE, _OVERLAP, _HAS_COMMON]].T, minima[:, _LOG_DEGREE]]
    best = [*features[:, [_SCORE, _QUANTILE, _LOG_COMMON, _COVERAGE, _COSINE]].T]
    best += [minima[:, _MARGIN], minima[:, _GAP_BELOW], maxima[:, _LOG_SHARE]]
    statistics = [
        *(np.average(column, weights=weights) for column in typical),
        *(np.average(column, weights=shares) for column in best),
        np.sqrt(np.average((scores - np.average(scores, weights=shares)) ** 2, weights=shares)),
        scores.std(dtype=float),
        scores.min(),
        (records.degrees == 0).mean(),
        min(np.log(records.degrees.sum() // 2), 6),  # how far the other statistics can be trusted
        records.has_source.mean(),
    ]
    return np.array(statistics, np.float32)


def score_triangles(source: IntArray, target: IntArray, rows: NeighborRows) -> FloatArray:
    """Return the lower score (n_pairs,) on each pair's best path of two pairs in ``rows``, or -1."""
    chunks, scores = split_into_slices(len(source), _PAIRS_PER_TASK), np.full(len(source), -1.0)
    run_tasks(
        lambda chunk: _fill_best_paths(source[chunk], target[chunk], rows, *_create_scratch(), scores[chunk]), chunks
    )
    return scores


@inline_kernel
def _prefetch_row(indptr: IntArray, record: int, values: Array) -> None:
    """Prefetch the row of ``record`` in an array of 4-byte ``values``, which spans up to three cache lines."""
    start, stop = indptr[record], indptr[record + 1]
    prefetch(values, start)
    prefetch(values, (start + stop) >> 1)
    prefetch(values, stop - 1)


@inline_kernel
def _find_common_neighbors(
    source: IntArray, target: IntArray, pair: int, indptr: IntArray, indices: IntArray, marks: BoolArray, out: IntArray
) -> int:
    """Fill ``out`` (MAX_NEIGHBORS, 2) with the two entries of each common neighbor of a pair, and return their number.

    The pairs are visited in order. ``marks`` (_N_MARKS,) is a Bloom filter of the current source's neighbors, which
    rules out most of the target's without the dependent loads of a merge.
    """
    prefetch(indptr, target[min(pair + 2 * _PREFETCH_DISTANCE, len(target) - 1)])
    _prefetch_row(indptr, target[min(pair + _PREFETCH_DISTANCE, len(target) - 1)], indices)
    first, second, previous = source[pair], target[pair], source[max(pair - 1, 0)]
    if pair == 0 or first != previous:
        for entry in range(np.uint64(indptr[previous]), np.uint64(indptr[previous + 1])):
            marks[np.uint32(indices[entry] & (_N_MARKS - 1))] = False
        for entry in range(np.uint64(indptr[first]), np.uint64(indptr[first + 1])):
            marks[np.uint32(indices[entry] & (_N_MARKS - 1))] = True
    n_common, i = 0, indptr[first]
    for j in range(np.uint64(indptr[second]), np.uint64(indptr[second + 1])):
        if marks[np.uint32(indices[j] & (_N_MARKS - 1))]:
            while i + 1 < indptr[first + 1] and indices[i] < indices[j]:
                i += 1
            if indices[i] == indices[j]:
                out[n_common, 0], out[n_common, 1], n_common = i, j, n_common + 1
    return n_common


def _create_scratch() -> tuple[BoolArray, IntArray]:
    """Return the last two arguments of ``_find_common_neighbors``."""
    return np.zeros(_N_MARKS, bool), np.empty((MAX_NEIGHBORS, 2), np.int64)


@nonallocating_kernel
def _fill_best_paths(
    source: IntArray, target: IntArray, rows: NeighborRows, marks: BoolArray, common: IntArray, best_paths: FloatArray
) -> None:
    """Raise ``best_paths`` to the lower score on each pair's best path of two pairs. O(n_pairs * MAX_NEIGHBORS)."""
    indptr, indices, scores = rows
    for pair in range(len(source)):
        for index in range(_find_common_neighbors(source, target, pair, indptr, indices, marks, common)):
            best_paths[pair] = max(best_paths[pair], min(scores[common[index, 0]], scores[common[index, 1]]))


@nonallocating_kernel
def _fill_features(
    source: IntArray,
    target: IntArray,
    pair_scores: FloatArray,
    rows: Neighborhoods,
    marks: BoolArray,
    common: IntArray,
    record_features: FloatArray,
    features: FloatArray,
) -> None:
    """Fill ``features`` (n_pairs, n_features), symmetric in the two records. O(n_pairs * MAX_NEIGHBORS)."""
    indptr, indices, scores, affinities, _, has_source, _, quantiles = rows
    for pair in range(len(source)):
        upcoming = target[min(pair + _PREFETCH_DISTANCE, len(target) - 1)]
        _prefetch_row(indptr, upcoming, scores)
        _prefetch_row(indptr, upcoming, affinities)
        prefetch(rows.degrees, upcoming)
        prefetch(rows.best_excluded, upcoming)
        first, second, score = source[pair], target[pair], pair_scores[pair]
        affinity = np.exp(_SHARPNESS * (score - 1))
        n_common = _find_common_neighbors(source, target, pair, indptr, indices, marks, common)
        dot_product, best_path, discrepancy, first_common, second_common = affinity**2, 0.0, 0.0, 0, 0
        for index in range(n_common):
            i, j = common[index, 0], common[index, 1]
            dot_product += affinities[i] * affinities[j]
            best_path = max(best_path, min(scores[i], scores[j]))
            discrepancy += abs(scores[i] - scores[j])
            first_common, second_common = first_common | 1 << i - indptr[first], second_common | 1 << j - indptr[second]
        norms = 1.0
        for end in range(2):
            record, partner, common_bits = (second, first, second_common) if end else (first, second, first_common)
            norms *= _describe_record(rows, record, partner, score, affinity, common_bits, end, record_features)
        lengths = indptr[first + 1] - indptr[first], indptr[second + 1] - indptr[second]
        rank = 0
        for index in range(_N_QUANTILES):  # vectorized, and so faster than a binary search
            rank += int(quantiles[index] < score) + int(quantiles[index] <= score)
        row = features[pair]
        row[_SCORE], row[_QUANTILE] = score, rank / (2 * _N_QUANTILES)
        row[_RELATIVE_SCORE] = (score - quantiles[0] + 0.02) / (quantiles[-1] - quantiles[0] + 0.04)
        row[_LOG_COMMON], row[_HAS_COMMON] = np.log(n_common + 1), n_common > 0
        row[_OVERLAP], row[_COVERAGE] = (n_common + 1) / min(lengths), (n_common + 1) / max(lengths)
        row[_COSINE] = dot_product / np.sqrt(norms)
        row[_PATH_GAIN] = best_path - score if n_common else 0
        row[_DISCREPANCY] = discrepancy / max(n_common, 1)
        row[_N_SOURCED] = int(has_source[first]) + int(has_source[second])
        for column in range(_N_RECORD_FEATURES):
            values = record_features[0, column], record_features[1, column]
            row[_N_SHARED_FEATURES + 2 * column], row[_N_SHARED_FEATURES + 2 * column + 1] = min(values), max(values)


@inline_kernel
def _describe_record(
    rows: Neighborhoods,
    record: int,
    partner: int,
    score: float,
    affinity: float,
    common_bits: int,
    end: int,
    out: FloatArray,
) -> float:
    """Compare a pair with the other pairs of ``record`` in ``out[end]``, and return the squared norm of affinities."""
    # A pair that is not listed is assumed to score a little below the lowest listed one.
    unlisted = max(rows.quantiles[0] - 0.1, 0.0) if rows.quantiles[0] < 1 else 0.0
    best = next_lower = best_unshared = unlisted
    n_higher, n_pairs, score_sum, min_score, affinity_sum, squared_norm = 0, 1, score, score, affinity, affinity**2
    for entry in range(np.uint64(rows.indptr[record]), np.uint64(rows.indptr[record + 1])):
        is_common, common_bits = common_bits & 1, common_bits >> 1
        if rows.indices[entry] != partner:
            other = rows.scores[entry]
            best, min_score = max(best, other), min(min_score, other)
            next_lower = max(next_lower, other * (other <= score))
            best_unshared = max(best_unshared, other * (not is_common))
            n_higher, n_pairs, score_sum = n_higher + (other > score), n_pairs + 1, score_sum + other
            affinity_sum += rows.affinities[entry]
            squared_norm += rows.affinities[entry] ** 2
    out[end, _MARGIN], out[end, _UNSHARED_MARGIN] = score - best, score - best_unshared
    out[end, _LOG_RANK], out[end, _GAP_BELOW] = np.log(n_higher + 1), score - next_lower
    out[end, _LOG_DEGREE] = np.log(min(rows.degrees[record], _MAX_DEGREE))
    out[end, _LOG_SHARE] = np.log(affinity / affinity_sum)
    out[end, _ABOVE_MEAN], out[end, _ABOVE_MIN] = score - score_sum / n_pairs, score - min_score
    out[end, _EXCLUDED_MARGIN] = (score - max(rows.best_excluded[record], unlisted)) * rows.has_source[record]
    return squared_norm
