"""Distances between points, accurate at any scale and offset.

Searches compare reduced distances, as scikit-learn's trees do. They are cheaper and have the same order: the squared
Euclidean distance of the coordinates (unit vectors, for cosine and haversine), or the distance itself for Manhattan
and precomputed. Their terms are summed in order, so a pair has the same reduced distance in every kernel.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from graphclust.core.errors import InputError
from graphclust.core.typing import FloatArray, IntArray
from graphclust.graph.points import Points, compute_max_abs, split_rows
from graphclust.neighbors.sparse_distances import (
    NO_SPARSE_ROWS,
    SparseRows,
    compute_sparse_block,
    fill_sparse_pair_distances,
    to_sparse_rows,
)
from graphclust.runtime.jit import inline_kernel, kernel
from graphclust.runtime.parallel import run_tasks, split_into_slices
from graphclust.runtime.simd import PAIRS_PER_STEP, VECTOR_WIDTH, compute_tile_distances, sum_squared_differences

EARTH_RADIUS_KM = 6371.0088  # the mean radius
SQUARED, MANHATTAN, PRECOMPUTED = range(3)

_SAFE_EXPONENTS = range(-200, 401)  # coordinates with these binary exponents can be squared without scaling
_COSINE_ROUNDING_BITS = 9  # rounded off a cosine distance, so that vectors at a right angle are at exactly 1
_CELLS_PER_TASK = 1 << 22  # a few milliseconds of work
_CENTER_SAMPLE_SIZE = 48  # the center only has to lie among the points

Selection = IntArray | slice


@dataclass(frozen=True, eq=False)
class MetricSpace:
    """Points prepared for distance computations. Build one with ``build_metric_space``.

    Attributes
    ----------
    coordinates : ndarray or csr_array of shape (n_points, n_features)
        For "precomputed", row i holds the distances from point i to all points.
    metric : str
    exponent : int
        The coordinates are the input divided by ``2 ** exponent``, which is exact.

    Examples
    --------
    >>> from graphclust.graph.points import convert_points
    >>> space = build_metric_space(convert_points([[0, 0], [3, 4], [3, 0]]))
    >>> space.compute_pair_distances(np.array([0, 1]), np.array([1, 2])).tolist()
    [5.0, 4.0]
    >>> space.compute_distance_block(slice(0, 1), slice(None)).tolist()
    [[0.0, 5.0, 3.0]]
    """

    coordinates: FloatArray
    metric: str
    exponent: int = 0

    def __len__(self) -> int:
        return self.coordinates.shape[0]

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.coordinates, np.ndarray)

    @cached_property
    def sparse_rows(self) -> SparseRows:
        """The sparse coordinates as kernels take them. Empty in a dense space."""
        return to_sparse_rows(self.coordinates, self.metric) if self.is_sparse else NO_SPARSE_ROWS

    @property
    def dense_coordinates(self) -> FloatArray:
        """The dense coordinates as kernels take them. Empty in a sparse space."""
        return np.empty((0, 0)) if self.is_sparse else self.coordinates

    @property
    def kind(self) -> int:
        """The kind of reduced distance: ``SQUARED``, ``MANHATTAN`` or ``PRECOMPUTED``."""
        return {"manhattan": MANHATTAN, "precomputed": PRECOMPUTED}.get(self.metric, SQUARED)

    @property
    def n_features(self) -> int:
        return self.coordinates.shape[1]

    def center(self) -> FloatArray:
        """Return the coordinate-wise median (n_features,) of a sample of dense points."""
        sample = self.coordinates[:: 1 + len(self) // _CENTER_SAMPLE_SIZE]
        return np.sort(sample, axis=0)[len(sample) // 2].copy()

    def take(self, selection: Selection) -> MetricSpace:
        """Return the space of the points in ``selection``, in that order."""
        if self.kind == PRECOMPUTED:
            return replace(self, coordinates=self._get_precomputed_block(selection, selection))
        return replace(self, coordinates=self.get_coordinates(selection))

    def _get_precomputed_block(self, rows: Selection, columns: Selection) -> FloatArray:
        """Return a copy of a block of the precomputed distances."""
        if isinstance(rows, slice) or isinstance(columns, slice):
            return np.array(self.coordinates[rows, columns], order="C")
        return self.coordinates[np.ix_(rows, columns)]

    def get_coordinates(self, selection: Selection) -> FloatArray:
        """Return the coordinates of the points in ``selection``."""
        if self.is_sparse:
            return self.coordinates[selection]
        if isinstance(selection, slice):
            return np.ascontiguousarray(self.coordinates[selection])
        return self.coordinates.take(selection, axis=0)

    def compute_pair_distances(self, first: IntArray, second: IntArray) -> FloatArray:
        """Return the distances (n_pairs,) between the points at the indices ``first`` and ``second``, on all cores."""
        return self.to_distances(self.compute_reduced_pair_distances(first, second))

    def compute_reduced_pair_distances(self, first: IntArray, second: IntArray) -> FloatArray:
        """Return the reduced distances (n_pairs,) between the points at the indices ``first`` and ``second``."""
        first, second = np.ascontiguousarray(first, np.int32), np.ascontiguousarray(second, np.int32)
        reduced_distances = np.empty(len(first))

        def fill_chunk(chunk: slice) -> None:
            if self.is_sparse:
                fill_sparse_pair_distances(self.sparse_rows, first[chunk], second[chunk], reduced_distances[chunk])
            else:
                _fill_pair_distances(self.coordinates, first[chunk], second[chunk], self.kind, reduced_distances[chunk])

        run_tasks(
            fill_chunk, split_into_slices(len(first), 1 + _CELLS_PER_TASK * len(self) // max(1, self.coordinates.size))
        )
        return reduced_distances

    def compute_distance_block(self, rows: Selection, columns: Selection) -> FloatArray:
        """Return the distances (n_rows, n_columns) between two selections of points, on the calling thread."""
        if self.kind == PRECOMPUTED:
            return self.to_distances(self._get_precomputed_block(rows, columns))
        return self.to_distances(self.compute_reduced_distances(self.get_coordinates(rows), columns))

    def compute_reduced_distances(self, queries: FloatArray, columns: Selection) -> FloatArray:
        """Return the reduced distances (n_queries, n_columns) from the coordinates ``queries`` to selected points."""
        if self.kind == PRECOMPUTED:
            return np.array(queries[:, columns], order="C")
        coordinates = self.get_coordinates(columns)
        if self.is_sparse:
            return compute_sparse_block(to_sparse_rows(queries, self.metric), to_sparse_rows(coordinates, self.metric))
        return _compute_block_distances(queries, coordinates, self.kind == MANHATTAN)

    def to_distances(self, reduced_distances: FloatArray) -> FloatArray:
        """Convert an array of reduced distances to distances in place, and return it."""
        if self.metric == "cosine":
            bits = np.minimum(
                np.multiply(reduced_distances, 0.5, out=reduced_distances), 2.0, out=reduced_distances
            ).view(np.int64)
            bits += 1 << (_COSINE_ROUNDING_BITS - 1)
            bits &= -1 << _COSINE_ROUNDING_BITS
        elif self.kind == SQUARED:
            np.sqrt(reduced_distances, out=reduced_distances)
        if self.metric == "haversine":
            np.arcsin(np.minimum(reduced_distances / 2, 1.0), out=reduced_distances)
            reduced_distances *= 2 * EARTH_RADIUS_KM
        if self.exponent:
            with np.errstate(over="ignore"):
                np.ldexp(reduced_distances, self.exponent, out=reduced_distances)
            if np.isinf(reduced_distances).any():
                raise InputError("The points are further apart than a float holds. Scale them down.")
        return reduced_distances

    def to_reduced_radius(self, distance: float) -> float:
        """Return the largest reduced distance that ``to_distances`` rounds to at most ``distance``."""
        unscaled = replace(self, exponent=0)
        with np.errstate(over="ignore"):
            limit = np.ldexp(distance, -self.exponent)
        bits = 0  # non-negative floats are ordered as their bits, so these are chosen a byte at a time
        for shift in range(56, -1, -8):
            candidates = bits + (np.arange(128 if shift == 56 else 256) << shift)
            candidates = candidates[np.isfinite(candidates.view(np.float64))]
            bits = candidates[unscaled.to_distances(candidates.view(np.float64).copy()) <= limit][-1]
        return float(np.int64(bits).view(np.float64))


def build_metric_space(points: Points) -> MetricSpace:
    """Return the space of ``points``. It shares their array unless the metric or an extreme scale needs a copy."""
    return build_common_spaces(points.metric, points.values)[0]


def build_common_spaces(metric: str, *matrices: FloatArray) -> list[MetricSpace]:
    """Build spaces with one scale, so that distances between them can be computed.

    Parameters
    ----------
    metric : str
    *matrices : ndarray or csr_array of shape (n_points, n_features)
        The ``values`` of ``Points``, all dense or all sparse. See ``align_points``.

    Returns
    -------
    list of MetricSpace
    """
    if metric == "cosine":
        return [MetricSpace(_normalize_rows(values), metric) for values in matrices]
    if metric == "haversine":
        return [MetricSpace(_to_unit_sphere(values), metric) for values in matrices]
    max_exponent = int(np.frexp(max(map(compute_max_abs, matrices)))[1])
    if max_exponent in _SAFE_EXPONENTS:
        return [MetricSpace(values, metric) for values in matrices]
    exponent = max_exponent - _SAFE_EXPONENTS[-1]
    return [MetricSpace(_scale_by_power_of_two(values, -exponent), metric, exponent) for values in matrices]


def _scale_by_power_of_two(values: Any, exponent: int) -> FloatArray:
    if isinstance(values, np.ndarray):
        return np.ldexp(values, exponent)
    return type(values)((np.ldexp(values.data, exponent), values.indices, values.indptr), values.shape)


def _normalize_rows(values: Any) -> FloatArray:
    if not isinstance(values, np.ndarray):
        starts, n_entries = values.indptr[:-1], np.diff(values.indptr)
        data = values.data / np.repeat(np.maximum.reduceat(np.abs(values.data), starts), n_entries)
        data /= np.repeat(np.sqrt(np.add.reduceat(data * data, starts)), n_entries)
        return type(values)((data, values.indices, values.indptr), values.shape)
    unit_rows = np.empty_like(values)
    run_tasks(lambda chunk: _fill_unit_rows(values[chunk], unit_rows[chunk]), split_rows(values))
    return unit_rows


@kernel
def _fill_unit_rows(values: FloatArray, out: FloatArray) -> None:
    """Scale each row to length 1, dividing by its largest entry first so that no square overflows. Linear time."""
    for row in range(len(values)):
        largest = total = 0.0
        for axis in range(values.shape[1]):
            largest = max(largest, abs(values[row, axis]))
        for axis in range(values.shape[1]):
            out[row, axis] = values[row, axis] / largest
            total += out[row, axis] * out[row, axis]
        factor = 1 / np.sqrt(total)
        for axis in range(values.shape[1]):
            out[row, axis] *= factor


def _to_unit_sphere(degrees: FloatArray) -> FloatArray:
    """Return unit vectors. Equivalent coordinates (at a pole, or 360 degrees apart) give the same vector."""
    latitude, longitude = degrees.T
    longitude = np.radians(longitude - 360 * np.floor((longitude + 180) / 360))
    cos_latitude = np.where(np.abs(latitude) == 90, 0.0, np.cos(np.radians(latitude)))
    return np.column_stack(
        [cos_latitude * np.cos(longitude), cos_latitude * np.sin(longitude), np.sin(np.radians(latitude))]
    )


@inline_kernel
def compute_reduced_distance(queries: FloatArray, row: int, coordinates: FloatArray, column: int, kind: int) -> float:
    """Return the reduced distance from ``queries[row]`` to the dense point ``column``."""
    total = 0.0
    if kind == PRECOMPUTED:
        total = queries[row, column]
    elif kind == MANHATTAN:
        for axis in range(queries.shape[1]):
            total += abs(queries[row, axis] - coordinates[column, axis])
    else:
        for axis in range(queries.shape[1]):
            difference = queries[row, axis] - coordinates[column, axis]
            total += difference * difference
    return total


@kernel
def _fill_pair_distances(
    coordinates: FloatArray, first: IntArray, second: IntArray, kind: int, out: FloatArray
) -> None:
    """Fill ``out`` (n_pairs,) with the reduced distances of the pairs. O(n_pairs * n_features)."""
    n_features = coordinates.shape[1]
    n_unrolled = len(first) - len(first) % PAIRS_PER_STEP if kind == SQUARED else 0
    for start in range(0, n_unrolled, PAIRS_PER_STEP):
        sum_squared_differences(coordinates, first, second, start, out)
        for axis in range(n_features - n_features % 4, n_features):
            for pair in range(start, start + PAIRS_PER_STEP):
                out[pair] += (coordinates[first[pair], axis] - coordinates[second[pair], axis]) ** 2
    for pair in range(n_unrolled, len(first)):
        out[pair] = compute_reduced_distance(coordinates, first[pair], coordinates, second[pair], kind)


@kernel
def _compute_block_distances(queries: FloatArray, columns: FloatArray, is_manhattan: bool) -> FloatArray:
    """Return the reduced distances (n_queries, n_columns), 16 columns at a time. O(n_features) per pair."""
    n_columns, n_features = columns.shape
    out = np.empty((len(queries), n_columns))
    n_tiles = max(1, 256 // n_features)  # they fit the L1 cache together, so rows are written in long runs
    tiles, lanes = np.zeros((n_tiles, n_features, VECTOR_WIDTH)), np.empty((1, VECTOR_WIDTH))
    for start in range(0, n_columns, n_tiles * VECTOR_WIDTH):
        size = min(n_tiles * VECTOR_WIDTH, n_columns - start)
        remainder = size % VECTOR_WIDTH
        for column in range(size):
            for axis in range(n_features):
                tiles[column // VECTOR_WIDTH, axis, column % VECTOR_WIDTH] = columns[start + column, axis]
        for row in range(len(queries)):
            for tile in range(size // VECTOR_WIDTH):
                compute_tile_distances(tiles, tile, queries, row, is_manhattan, out, row, start + tile * VECTOR_WIDTH)
            if remainder:
                compute_tile_distances(tiles, size // VECTOR_WIDTH, queries, row, is_manhattan, lanes, 0, 0)
                for lane in range(remainder):
                    out[row, n_columns - remainder + lane] = lanes[0, lane]
    return out
