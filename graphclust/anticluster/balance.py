"""Per-group statistics of the solution and of a random partition."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from graphclust.anticluster.constraints import Category
from graphclust.anticluster.encoding import MAX_LEVELS, FeatureTable
from graphclust.core.typing import FloatArray, IntArray
from graphclust.runtime.jit import nonallocating_kernel
from graphclust.runtime.parallel import split_into_slices

_CELLS_PER_CALL = 1 << 22  # bounds the duration of a kernel call, so that Ctrl-C is handled
_MIN_RANGE = 1e-300  # keeps the inverse of a column's range finite


class Statistics(NamedTuple):
    """Rows of statistics, each with one value per partition and group."""

    features: list[str]
    names: list[str]  # such as mean, sd or share
    overall: FloatArray  # (n_rows,)
    scales: FloatArray  # (n_rows,) the feature's overall standard deviation, to compare rows in a plot
    values: FloatArray  # (n_rows, n_partitions, n_groups)


def compute_statistics(
    table: FeatureTable | None, categories: Sequence[Category], partitions: IntArray, n_groups: int
) -> Iterator[Statistics]:
    """Yield the mean and standard deviation of each numeric column, and the proportion of each frequent value."""
    if table and table.names:
        yield from _compute_numeric_statistics(table, partitions, n_groups)
    named = {text.name: text for text in (*(table.texts if table else ()), *categories)}
    for text in named.values():
        common = np.sort(np.argsort(-np.bincount(text.codes), kind="stable")[:MAX_LEVELS])
        counts = np.array([count_group_sizes(partitions[:, text.codes == code], n_groups) for code in common])
        yield _compute_proportions(
            [f"{text.name} = {text.values[code]}" for code in common], counts, count_group_sizes(partitions, n_groups)
        )


def count_group_sizes(partitions: IntArray, n_groups: int) -> FloatArray:
    """Return the number of items (n_partitions, n_groups) in each group."""
    return np.array([np.bincount(labels, minlength=n_groups) for labels in partitions], float)


def to_details(parts: Sequence[Statistics], labels: IntArray) -> dict[str, Any]:
    """Convert statistics to ``Result.details``. A member identifies each group, since labels may be renumbered."""
    n_groups = labels.max() + 1
    representatives = np.empty(n_groups, np.int64)
    representatives[labels] = np.arange(len(labels))
    return {
        "group_members": representatives,
        "features": [feature for part in parts for feature in part.features],
        "statistics": [name for part in parts for name in part.names],
        "overall": np.concatenate([np.empty(0), *(part.overall for part in parts)]),
        "units": np.concatenate([np.empty(0), *(part.scales for part in parts)]),
        "by_group": np.concatenate([np.empty((0, 2, n_groups)), *(part.values for part in parts)]),
    }


def _compute_numeric_statistics(table: FeatureTable, partitions: IntArray, n_groups: int) -> Iterator[Statistics]:
    names, numbers = table.names, table.numbers
    chunks = split_into_slices(len(numbers), 1 + _CELLS_PER_CALL // len(names))
    numbers, origin, maxima = np.ascontiguousarray(numbers), np.full(len(names), np.inf), np.full(len(names), -np.inf)
    for chunk in chunks:
        _update_ranges(numbers[chunk], origin, maxima)
    scale, moments = np.maximum(maxima - origin, _MIN_RANGE), np.zeros((len(partitions), n_groups, 3, len(names)))
    for chunk in chunks:
        for labels, partition_moments in zip(partitions, moments, strict=True):
            _accumulate_moments(numbers[chunk], labels[chunk], origin, 1 / scale, partition_moments)
    overall, values = np.empty((len(names), 2)), np.empty((len(names), 2, len(partitions), n_groups))
    _convert_moments(moments, origin + table.offsets, scale, overall, values)
    yield Statistics(
        [name for name in names for _ in range(2)],
        ["mean", "sd"] * len(names),
        overall.ravel(),
        overall[:, 1].repeat(2),
        values.reshape(-1, len(partitions), n_groups),
    )
    counts = moments[:, :, 0].transpose(2, 0, 1)  # (n_columns, n_partitions, n_groups)
    if len(incomplete := np.flatnonzero(counts[:, 0].sum(axis=1) < len(numbers))):
        sizes = count_group_sizes(partitions, n_groups)
        yield _compute_proportions(
            [f"{names[column]} = (missing)" for column in incomplete], sizes - counts[incomplete], sizes
        )


@nonallocating_kernel
def _update_ranges(numbers: FloatArray, minima: FloatArray, maxima: FloatArray) -> None:
    """Extend the column ranges, skipping NaN. Faster than numpy for few columns. O(n_rows * n_columns)."""
    for row in range(len(numbers)):
        for j in range(len(minima)):
            minima[j] = numbers[row, j] if numbers[row, j] < minima[j] else minima[j]
            maxima[j] = numbers[row, j] if numbers[row, j] > maxima[j] else maxima[j]


@nonallocating_kernel
def _accumulate_moments(
    numbers: FloatArray, labels: IntArray, origin: FloatArray, factor: FloatArray, moments: FloatArray
) -> None:
    """Add rows, shifted by ``origin`` and scaled by ``factor``, to ``moments`` (n_groups, 3, n_columns).

    The moments are the count, the mean and the sum of squared deviations. NaN is skipped. Welford's update keeps an
    outlier in one group from affecting the precision of another. O(n_rows * n_columns).
    """
    for row in range(len(numbers)):
        values, group_moments = numbers[row], moments[labels[row]]
        counts, means, squares = group_moments[0], group_moments[1], group_moments[2]
        for j in range(len(values)):  # without branches, so that it vectorizes
            delta = (values[j] - origin[j]) * factor[j] - means[j]
            is_present = delta == delta
            delta, count = delta if is_present else 0.0, counts[j] + (1.0 if is_present else 0.0)
            increment = delta / max(count, 1.0)
            counts[j], means[j], squares[j] = count, means[j] + increment, squares[j] + delta * (delta - increment)


@nonallocating_kernel
def _convert_moments(
    moments: FloatArray, origin: FloatArray, scale: FloatArray, overall: FloatArray, values: FloatArray
) -> None:
    """Convert ``moments`` (n_partitions, n_groups, 3, n_columns) to means and standard deviations. Linear time.

    ``overall`` (n_columns, 2) gets those of all rows, and ``values`` (n_columns, 2, n_partitions, n_groups) those of
    each group, with NaN if it has too few rows.
    """
    n_partitions, n_groups, _, n_columns = moments.shape
    for j in range(n_columns):
        n_present = mean = total = 0.0
        for group in range(n_groups):
            n_present += moments[0, group, 0, j]
            mean += moments[0, group, 0, j] * moments[0, group, 1, j]
        mean /= n_present
        for group in range(n_groups):
            total += moments[0, group, 2, j] + moments[0, group, 0, j] * (moments[0, group, 1, j] - mean) ** 2
        overall[j, 0], overall[j, 1] = origin[j] + scale[j] * mean, scale[j] * np.sqrt(total / max(n_present - 1, 1))
        for partition in range(n_partitions):
            for group in range(n_groups):
                count, group_mean = moments[partition, group, 0, j], moments[partition, group, 1, j]
                variance = moments[partition, group, 2, j] / (count - 1) if count > 1 else np.nan
                values[j, 0, partition, group] = origin[j] + scale[j] * group_mean if count else np.nan
                values[j, 1, partition, group] = scale[j] * np.sqrt(variance)


def _compute_proportions(features: list[str], counts: FloatArray, sizes: FloatArray) -> Statistics:
    proportions = counts[:, 0].sum(axis=1) / sizes[0].sum()
    return Statistics(
        features, ["share"] * len(features), proportions, np.sqrt(proportions * (1 - proportions)), counts / sizes
    )
