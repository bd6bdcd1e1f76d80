"""Minimize a counterexample: remove items, undo changes and round numbers while it still fails."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial.distance import num_obs_y, squareform

from graphclust.core.typing import FloatArray

_DIGITS = (1, 2, 3, 6)


def shrink_counterexample(case: FloatArray, fails: Callable[[FloatArray], bool]) -> FloatArray:
    """Return the simplest variant found that ``fails``. ``case`` holds one or two condensed matrices as rows."""
    while (
        simpler := next(
            (
                variant
                for variant in _iter_variants(case)
                if _measure_complexity(variant) < _measure_complexity(case) and fails(variant)
            ),
            None,
        )
    ) is not None:
        case = simpler
    return case


def _measure_complexity(case: FloatArray) -> tuple[int, int, int, float]:
    """Return the sort key of a case: its pairs, changed distances, printed characters and sum."""
    n_characters = sum(len(f"{value:.15g}") for value in case.flat)
    return case.shape[1], int((case[0] != case[-1]).sum()), n_characters, float(case.sum())


def _round_significant(values: FloatArray, digits: int) -> FloatArray:
    return np.array([float(f"{value:.{digits}g}") for value in values.flat]).reshape(values.shape)


def _iter_variants(case: FloatArray) -> Iterator[FloatArray]:
    n_items = num_obs_y(case[0])
    for item in range(n_items if n_items > 2 else 0):
        kept = np.delete(np.arange(n_items), item)
        yield np.array([squareform(squareform(row)[np.ix_(kept, kept)]) for row in case])
    for pair in np.flatnonzero(case[0] != case[-1]):
        for source in (0, -1):
            yield np.where(np.arange(case.shape[1]) == pair, case[source], case)
    values, ranks = np.unique(case, return_inverse=True)
    yield ranks.reshape(case.shape) + 1.0
    for digits in _DIGITS:
        yield _round_significant(case / values[0], digits)
        yield _round_significant(case, digits)
    for value in values:
        unit = 10.0 ** np.floor(np.log10(value))
        round_values = [
            *range(1, 10),
            *_round_significant(np.arange(1, 11) * unit, 1),
            *_round_significant(np.array([unit / 2]), 1),
        ]
        for replacement in [*round_values, *(float(f"{value:.{digits}g}") for digits in _DIGITS)]:
            yield np.where(case == value, replacement, case)
