"""Vector instructions on tiles of sixteen points, for use inside kernels.

Numba does not vectorize loops this short, so these few steps are written in LLVM's portable vector types. Each lane
sums its coordinates in order, so it gives the same bits as the plain loop in ``neighbors.distances``. All arrays
are in C order, and no index is checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import boolean, float64, int64, types
from numba.core import cgutils
from numba.extending import intrinsic

VECTOR_WIDTH = 16  # four AVX2 registers: enough independent sums to hide the latency of an addition
MASK_WIDTH = 64
PAIRS_PER_STEP = 8  # of ``sum_squared_differences``

_INT64, _INT32 = ir.IntType(64), ir.IntType(32)
_DOUBLES = ir.VectorType(ir.DoubleType(), VECTOR_WIDTH)


def broadcast(builder: Any, value: Any, width: int) -> Any:
    """Emit a vector with the scalar ``value`` in each of ``width`` lanes."""
    vector = builder.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, _INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, width)(None))


class Emitter:
    """Emits the LLVM instructions of one call. An array is identified by its index among the arguments."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.context, self.builder, self.types, self.arguments = context, builder, signature.args, arguments

    def get_array(self, argument_index: int) -> Any:
        return self.context.make_array(self.types[argument_index])(
            self.context, self.builder, self.arguments[argument_index]
        )

    def get_column_count(self, argument_index: int) -> Any:
        return self.builder.extract_value(self.get_array(argument_index).shape, 1)

    def get_pointer(self, argument_index: int, *indices: Any) -> Any:
        return cgutils.get_item_pointer(
            self.context, self.builder, self.types[argument_index], self.get_array(argument_index), indices
        )

    def load(self, argument_index: int, *indices: Any) -> Any:
        vector = ir.VectorType(self.context.get_data_type(self.types[argument_index].dtype), VECTOR_WIDTH)
        return self.load_as(vector, argument_index, *indices)

    def load_as(self, value_type: Any, argument_index: int, *indices: Any) -> Any:
        address = self.get_pointer(argument_index, *indices)
        return self.builder.load(self.builder.bitcast(address, value_type.as_pointer()), align=2, typ=value_type)

    def store(self, vector: Any, address: Any) -> None:
        self.builder.store(vector, self.builder.bitcast(address, vector.type.as_pointer()), align=4)

    def shuffle(self, vector: Any, lanes: list[int]) -> Any:
        return self.builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(lanes))(lanes))

    def transpose(self, vectors: list[Any]) -> list[Any]:
        """Transpose a square matrix whose size is a power of two, by exchanging ever larger off-diagonal blocks."""
        size, vectors = len(vectors), list(vectors)
        for stride in (1 << level for level in range(size.bit_length() - 1)):
            low = [lane + size - stride if lane & stride else lane for lane in range(size)]
            for row in (row for row in range(size) if not row & stride):
                pair = vectors[row], vectors[row + stride]
                vectors[row], vectors[row + stride] = (
                    self.builder.shuffle_vector(*pair, ir.VectorType(_INT32, size)([lane + shift for lane in low]))
                    for shift in (0, stride)
                )
        return vectors

    def broadcast(self, value: Any) -> Any:
        return broadcast(self.builder, value, VECTOR_WIDTH)

    def select(self, comparison: str, a: Any, b: Any) -> Any:
        return self.builder.select(self.builder.fcmp_ordered(comparison, a, b), a, b)

    def reduce_minimum(self, vector: Any) -> Any:
        for step in (8, 4, 2, 1):
            vector = self.select("<", vector, self.shuffle(vector, [lane ^ step for lane in range(VECTOR_WIDTH)]))
        return self.builder.extract_element(vector, _INT64(0))

    def find_first_flag(self, flags: Any) -> Any:
        bits = self.builder.bitcast(flags, ir.IntType(VECTOR_WIDTH))
        return self.builder.zext(self.builder.cttz(bits, ir.IntType(1)(0)), _INT64)

    def compare_to_bound(self, row: Any, column: Any, bound: Any) -> Any:
        """Return a bit for each of sixteen values of the first argument, set if the value is at most ``bound``."""
        flags = self.builder.fcmp_ordered("<=", self.load(0, row, column), self.broadcast(bound))
        return self.builder.bitcast(flags, ir.IntType(VECTOR_WIDTH))

    def store_masked(self, flags: Any, distances: Any) -> None:
        """Store distances in the row that the first two arguments name, with infinity in the flagged lanes."""
        masked = self.builder.select(flags, _DOUBLES([float("inf")] * VECTOR_WIDTH), distances)
        self.store(masked, self.get_pointer(0, self.arguments[1], _INT64(0)))

    def sum_distance_terms(self, compute_difference: Callable[[Any, Any], Any]) -> Any:
        """The shared body of ``compute_tile_distances`` and ``compute_box_distances``."""
        builder, (_, _, _, row, is_manhattan, _, out_row, column) = self.builder, self.arguments
        total = cgutils.alloca_once_value(builder, _DOUBLES([0.0] * VECTOR_WIDTH))
        terms = (lambda x: self.select(">", x, builder.fneg(x)), lambda x: builder.fmul(x, x))
        with builder.if_else(is_manhattan) as branches:
            for branch, term in zip(branches, terms, strict=True):
                with branch, cgutils.for_range(builder, self.get_column_count(0)) as loop:
                    query = self.broadcast(builder.load(self.get_pointer(2, row, loop.index)))
                    builder.store(builder.fadd(builder.load(total), term(compute_difference(loop.index, query))), total)
        self.store(builder.load(total), self.get_pointer(5, out_row, column))
        return self.reduce_minimum(builder.load(total))


def _compute_tile_distances(
    _: Any, tiles: Any, tile: Any, queries: Any, row: Any, is_manhattan: Any, out: Any, out_row: Any, column: Any
) -> Any:
    """Write the reduced distances from ``queries[row]`` to ``tiles[tile]`` (d, 16), and return their minimum.

    They go to ``out[out_row, column : column + 16]``.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = Emitter(context, builder, signature, arguments)
        return emitter.sum_distance_terms(
            lambda axis, query: builder.fsub(emitter.load(0, arguments[1], axis, _INT64(0)), query)
        )

    return float64(tiles, int64, queries, int64, boolean, out, int64, int64), generate_code


def _compute_box_distances(
    _: Any, boxes: Any, tile: Any, queries: Any, row: Any, is_manhattan: Any, out: Any, out_row: Any, column: Any
) -> Any:
    """As ``compute_tile_distances``, to the nearest point of each box.

    ``boxes[tile]`` (d, 32) holds 16 lows, then 16 highs.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = Emitter(context, builder, signature, arguments)

        def compute_difference(axis: Any, query: Any) -> Any:
            low, high = (emitter.load(0, arguments[1], axis, _INT64(lane)) for lane in (0, VECTOR_WIDTH))
            return builder.fsub(emitter.select(">", low, emitter.select("<", high, query)), query)

        return emitter.sum_distance_terms(compute_difference)

    return float64(boxes, int64, queries, int64, boolean, out, int64, int64), generate_code


def _pop_minimum(_: Any, distances: Any, out_row: Any) -> Any:
    """Replace the minimum of ``distances[out_row, :16]`` by infinity, and return its lane and value."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = Emitter(context, builder, signature, arguments)
        values = emitter.load(0, arguments[1], _INT64(0))
        minimum = emitter.reduce_minimum(values)
        lane = emitter.find_first_flag(builder.fcmp_ordered("==", values, emitter.broadcast(minimum)))
        is_popped = builder.icmp_signed(
            "==", ir.VectorType(_INT64, VECTOR_WIDTH)(list(range(VECTOR_WIDTH))), emitter.broadcast(lane)
        )
        emitter.store_masked(is_popped, values)
        return context.make_tuple(builder, signature.return_type, [lane, minimum])

    return types.Tuple([int64, float64])(distances, int64), generate_code


def _mask_equal_labels(_: Any, distances: Any, out_row: Any, labels: Any, row: Any, label: Any) -> Any:
    """Set ``distances[out_row, :16]`` to infinity wherever ``labels[row, :16]`` equals ``label``."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = Emitter(context, builder, signature, arguments)
        equal = builder.icmp_signed("==", emitter.load(2, arguments[3], _INT64(0)), emitter.broadcast(arguments[4]))
        emitter.store_masked(equal, emitter.load(0, arguments[1], _INT64(0)))
        return context.get_dummy_value()

    return types.none(distances, int64, labels, int64, labels.dtype), generate_code


def _compare_tile(_: Any, distances: Any, out_row: Any, bound: Any) -> Any:
    """Return a mask with bit i set if ``distances[out_row, i]`` is at most ``bound``, for i below 16."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = Emitter(context, builder, signature, arguments)
        return builder.zext(emitter.compare_to_bound(arguments[1], _INT64(0), arguments[2]), _INT64)

    return int64(distances, int64, float64), generate_code


def _compare_row(_: Any, values: Any, row: Any, column: Any, bound: Any) -> Any:
    """Return a mask with bit i set if ``values[row, column + i]`` exists and is at most ``bound``, for i below 64."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter, (_, row, column, bound) = Emitter(context, builder, signature, arguments), arguments
        width, mask = emitter.get_column_count(0), cgutils.alloca_once_value(builder, _INT64(0))

        def append_flags(flags: Any, offset: Any) -> None:
            builder.store(builder.or_(builder.load(mask), builder.shl(builder.zext(flags, _INT64), offset)), mask)

        with builder.if_else(builder.icmp_signed(">=", width, _INT64(MASK_WIDTH)), likely=True) as (wide, narrow):
            with wide:  # at the end of the row, step back so that the loads stay inside it
                last = builder.sub(width, _INT64(MASK_WIDTH))
                start = builder.select(builder.icmp_signed("<", column, last), column, last)
                for offset in map(_INT64, range(0, MASK_WIDTH, VECTOR_WIDTH)):
                    append_flags(emitter.compare_to_bound(row, builder.add(start, offset), bound), offset)
                builder.store(builder.lshr(builder.load(mask), builder.sub(column, start)), mask)
            with narrow, cgutils.for_range(builder, builder.sub(width, column)) as loop:
                value = builder.load(emitter.get_pointer(0, row, builder.add(column, loop.index)))
                append_flags(builder.fcmp_ordered("<=", value, bound), loop.index)
        return builder.load(mask)

    return int64(values, int64, int64, values.dtype), generate_code


def _sum_squared_differences(_: Any, points: Any, first: Any, second: Any, start: Any, out: Any) -> Any:
    """Write the squared distances of the eight pairs of rows from ``first[start]`` and ``second[start]`` on.

    They go to ``out[start : start + 8]``, and omit the last ``d % 4`` of the d columns of ``points``.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter, quad = Emitter(context, builder, signature, arguments), ir.VectorType(ir.DoubleType(), 4)
        indices = [builder.add(arguments[3], _INT64(offset)) for offset in range(PAIRS_PER_STEP)]
        pairs = [[builder.sext(emitter.load_as(_INT32, side, i), _INT64) for side in (1, 2)] for i in indices]
        totals = {offset: cgutils.alloca_once_value(builder, quad(None)) for offset in range(0, PAIRS_PER_STEP, 4)}
        stop = builder.and_(emitter.get_column_count(0), _INT64(-4))
        with cgutils.for_range_slice(builder, _INT64(0), stop, _INT64(4)) as (axis, _):
            for offset, total in totals.items():
                differences = [
                    builder.fsub(*(emitter.load_as(quad, 0, row, axis) for row in pair))
                    for pair in pairs[offset : offset + 4]
                ]
                for terms in emitter.transpose([builder.fmul(x, x) for x in differences]):
                    builder.store(builder.fadd(builder.load(total), terms), total)
        for offset, total in totals.items():
            emitter.store(builder.load(total), emitter.get_pointer(4, indices[offset]))
        return context.get_dummy_value()

    return types.none(points, first, second, int64, out), generate_code


def _count_trailing_zeros(_: Any, mask: Any) -> Any:
    """Return the index of the lowest set bit."""
    return int64(int64), lambda _, builder, __, arguments: builder.cttz(arguments[0], ir.IntType(1)(0))


compute_tile_distances: Callable[..., float] = intrinsic(_compute_tile_distances)
compute_box_distances: Callable[..., float] = intrinsic(_compute_box_distances)
pop_minimum: Callable[..., tuple[int, float]] = intrinsic(_pop_minimum)
mask_equal_labels: Callable[..., None] = intrinsic(_mask_equal_labels)
compare_tile: Callable[..., int] = intrinsic(_compare_tile)
compare_row: Callable[..., int] = intrinsic(_compare_row)
sum_squared_differences: Callable[..., None] = intrinsic(_sum_squared_differences)
count_trailing_zeros: Callable[..., int] = intrinsic(_count_trailing_zeros)
