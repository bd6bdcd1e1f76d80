"""Points quantized to int16, whose products take half the instructions of float32.

The dot products are integers, so a pair has the same distance in both directions and on any processor.
"""

import math
from typing import NamedTuple

import numpy as np

from graphclust.core.typing import Array, FloatArray, IntArray
from graphclust.graph.points import split_rows
from graphclust.neighbors.distances import SQUARED, MetricSpace
from graphclust.runtime.jit import vector_kernel
from graphclust.runtime.parallel import run_tasks
from graphclust.runtime.simd import VECTOR_WIDTH

_CODE_NORM = 32_000  # of a row of codes: each fits int16, and each product int32
_CACHE_LINE_BYTES = 64
CODES_PER_CACHE_LINE = _CACHE_LINE_BYTES // 2
_MIN_NORM = 1e-150  # so that a point at the origin has a step whose square is above 0


class QuantizedPoints(NamedTuple):
    """Points as ``origin + codes * step``. If ``codes`` is empty, distances are computed from ``coordinates``."""

    codes: IntArray  # (n_points, n_features) int16, padded to whole SIMD vectors
    step: FloatArray  # (n_points,)
    squared_norm: FloatArray  # (n_points,) of codes * step
    origin: FloatArray  # (n_features,)
    coordinates: FloatArray  # (n_points, n_features), or empty if there are codes
    kind: int

    @property
    def n_features(self) -> int:
        return len(self.origin) or self.coordinates.shape[1]

    def quantize_like(self, coordinates: FloatArray) -> QuantizedPoints:
        """Return other points in the same form, so that distances to these can be computed."""
        return (
            _quantize_points(coordinates, self.origin) if len(self.codes) else _wrap_unquantized(coordinates, self.kind)
        )


def quantize_space(space: MetricSpace, *, quantize: bool) -> QuantizedPoints:
    """Return the points of ``space``, as codes if ``quantize`` is set and the reduced distance is a squared one."""
    if quantize and space.kind == SQUARED:
        return _quantize_points(space.coordinates, space.center())
    return _wrap_unquantized(space.coordinates, space.kind)


def compute_distance_floor(points: QuantizedPoints, rows: IntArray, reduced_distances: FloatArray) -> FloatArray:
    """Bound from below the true reduced distance from ``rows`` to points at least this far by their codes.

    Rounding moves a point by at most ``ratio`` times its norm, and the other point's norm exceeds that of the row by at
    most their distance.
    """
    ratio = (np.sqrt(points.n_features) / 2 + 0.1) / _CODE_NORM  # 0.1 covers the errors of float64
    distances = np.sqrt(reduced_distances) - 2 * ratio * _CODE_NORM * points.step[rows] - 2 * _MIN_NORM
    return (np.maximum(distances, 0) / (1 + ratio)) ** 2


def create_aligned_array(shape: tuple[int, ...], dtype: type) -> Array:
    """Return zeros that start at a cache line, so that no vector load straddles two lines."""
    n_bytes = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(n_bytes + _CACHE_LINE_BYTES, np.uint8)
    return buffer[-buffer.ctypes.data % _CACHE_LINE_BYTES :][:n_bytes].view(dtype).reshape(shape)


def _wrap_unquantized(coordinates: FloatArray, kind: int) -> QuantizedPoints:
    return QuantizedPoints(np.empty((0, 0), np.int16), np.empty(0), np.empty(0), np.empty(0), coordinates, kind)


def _quantize_points(coordinates: FloatArray, origin: FloatArray) -> QuantizedPoints:
    n_points, padded_width = len(coordinates), -(-len(origin) // VECTOR_WIDTH) * VECTOR_WIDTH
    codes = create_aligned_array((n_points, padded_width), np.int16)
    points = QuantizedPoints(codes, np.empty(n_points), np.empty(n_points), origin, np.empty((0, 0)), SQUARED)
    run_tasks(lambda chunk: _fill_codes(coordinates, points, chunk.start, chunk.stop), split_rows(coordinates))
    return points


@vector_kernel
def _fill_codes(coordinates: FloatArray, points: QuantizedPoints, start: int, stop: int) -> None:
    """Quantize ``coordinates[start:stop]`` into ``points``. Linear time."""
    codes, step, squared_norm, origin, _, _ = points
    for row in range(start, stop):
        total = squares = 0.0
        for axis in range(len(origin)):
            total += (coordinates[row, axis] - origin[axis]) ** 2
        step[row] = max(np.sqrt(total), _MIN_NORM) / _CODE_NORM
        factor = 1 / step[row]
        for axis in range(len(origin)):
            code = np.rint((coordinates[row, axis] - origin[axis]) * factor)
            codes[row, axis] = np.int32(code)
            squares += code * code
        squared_norm[row] = squares * (step[row] * step[row])
