"""Find, for each cluster, the range of a numeric column that best separates it from the other nodes."""

import numpy as np
lazy import pandas as pd

from graphclust.core.typing import FloatArray, IntArray
from graphclust.description.encoding import Numbers
from graphclust.description.enrichment import Candidates, build_candidate_table, compute_p_values

# The candidate ranges, as quantiles of a cluster's own values. None leaves that side open.
_QUANTILE_RANGES = ((0.0, 1.0), (0.1, 0.9), (0.05, None), (None, 0.95), (0.4, None), (None, 0.6))
_DIGITS = 2  # bounds are rounded outward to a hundredth of the magnitude of the interquartile range
_TIME_STEPS = (86400.0, 60.0, 1.0)  # seconds


def find_enriched_ranges(labels: IntArray, numbers: Numbers) -> Candidates:
    """Test ranges between order statistics of each cluster.

    The ranges depend on the data, so Fisher's test does not apply to their counts. Under random labels, the number of
    other nodes within ``n_gaps`` successive gaps between a cluster's sorted values is negative hypergeometric, which
    gives an exact test. Ties and rounding only make it more conservative.

    Parameters
    ----------
    labels : ndarray of shape (n_nodes,)
    numbers : Numbers

    Returns
    -------
    Candidates
        With the further columns ``low``, ``high`` (inclusive, infinite if open) and ``p_value``.
    """
    is_known = ~np.isnan(numbers.values)
    order = np.argsort(numbers.values[is_known], kind="stable")
    values, value_labels = numbers.values[is_known][order], labels[is_known][order].astype(np.int64)
    codes = np.sort(value_labels * len(values) + np.arange(len(values)))  # by cluster, then by rank
    sizes = np.bincount(value_labels)
    clusters = np.flatnonzero((sizes >= 2) & (sizes < len(values)))
    starts, sizes = (np.cumsum(sizes) - sizes)[clusters], sizes[clusters]
    step = _get_rounding_step(values, numbers)
    tables = []
    for low_quantile, high_quantile in _QUANTILE_RANGES:
        low_rank, low = np.full(len(sizes), -1), np.full(len(sizes), -np.inf)
        high_rank, high = sizes, np.full(len(sizes), np.inf)
        if low_quantile is not None:
            low_rank = np.floor(low_quantile * (sizes - 1)).astype(int)
            low = _round_down(values[codes[starts + low_rank] % len(values)], step)
        if high_quantile is not None:
            high_rank = np.ceil(high_quantile * (sizes - 1)).astype(int)
            high = 0.0 - _round_down(-values[codes[starts + high_rank] % len(values)], step)
        first, stop = np.searchsorted(values, low), np.searchsorted(values, high, side="right")
        counts = np.diff(np.searchsorted(codes, clusters * len(values) + np.array([first, stop])), axis=0)[0]
        n_gaps = high_rank - low_rank
        p_values = compute_p_values(n_gaps, n_gaps + stop - first - counts, sizes, len(values))
        tables.append(
            build_candidate_table(labels, clusters, counts, stop - first, low=low, high=high, p_value=p_values)
        )
    return Candidates(pd.concat(tables, ignore_index=True), len(clusters) * len(_QUANTILE_RANGES))


def format_range(low: float, high: float, unit: str) -> str:
    """Return an inclusive range as text.

    >>> format_range(20, 35.5, "number"), format_range(86400, float("inf"), "time")
    ('20 to 35.5', '≥ 1970-01-02')
    """

    def format_bound(bound: float) -> str:
        if unit == "time":
            return str(np.datetime64(int(bound), "s")).replace("T", " ").removesuffix(" 00:00:00")
        return f"{bound:.15g}" + (" s" if unit == "duration" else "")

    if np.isinf(low) or np.isinf(high):
        return f"≤ {format_bound(high)}" if np.isinf(low) else f"≥ {format_bound(low)}"
    return format_bound(low) if low == high else f"{format_bound(low)} to {format_bound(high)}"


def _get_rounding_step(sorted_values: FloatArray, numbers: Numbers) -> float:
    distinct = np.unique(sorted_values)
    spread = distinct[3 * len(distinct) // 4] - distinct[len(distinct) // 4] if len(distinct) > 1 else 1.0
    if numbers.unit == "time":
        return next((step for step in _TIME_STEPS if 10 * step <= spread), 1.0)
    return 10.0 ** (np.floor(np.log10(spread)) - _DIGITS)


def _round_down(values: FloatArray, step: float) -> FloatArray:
    """Round down to a multiple of ``step``. A multiple stays as it is, despite the error of the division."""
    return np.minimum(np.floor(values / step + 1e-6) * step, values)
