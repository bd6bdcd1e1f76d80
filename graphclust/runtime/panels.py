"""Vector instructions for the neighbor search on int16 codes, for use inside kernels.

A panel (d / 2, 32) holds the codes of sixteen points, interleaved two coordinates at a time, so that one instruction
multiplies two coordinates of a query with eight points. All arrays are in C order, and no index is checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import boolean, float64, int64, types
from numba.core import cgutils
from numba.extending import intrinsic

from graphclust.runtime.simd import VECTOR_WIDTH, Emitter, broadcast

TILE_ROWS = 4  # queries per pass over a panel: their sums fill half of the AVX2 registers

_HALF_WIDTH = VECTOR_WIDTH // 2
_INT64, _INT32 = ir.IntType(64), ir.IntType(32)
_CODE_PAIRS = ir.VectorType(_INT32, _HALF_WIDTH)
_CODES = ir.VectorType(ir.IntType(16), VECTOR_WIDTH)


def _pack_panel(_: Any, codes: Any, members: Any, start: Any, panels: Any, panel: Any) -> Any:
    """Fill ``panels[panel]`` with the rows ``members[start : start + 16]`` of ``codes``, padded with the last."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = Emitter(context, builder, signature, arguments)
        last = builder.sub(emitter.get_array(1).nitems, _INT64(1))
        with cgutils.for_range_slice(builder, _INT64(0), _INT64(VECTOR_WIDTH), _INT64(_HALF_WIDTH)) as (lane, _):
            indices = [builder.add(builder.add(arguments[2], lane), _INT64(i)) for i in range(_HALF_WIDTH)]
            indices = [builder.select(builder.icmp_signed("<", index, last), index, last) for index in indices]
            rows = [builder.sext(emitter.load_as(_INT32, 1, index), _INT64) for index in indices]
            with cgutils.for_range_slice(builder, _INT64(0), emitter.get_column_count(3), _INT64(_HALF_WIDTH)) as (
                pair,
                _,
            ):
                block = [emitter.load_as(_CODE_PAIRS, 0, row, builder.add(pair, pair)) for row in rows]
                for offset, vector in enumerate(emitter.transpose(block)):
                    target = arguments[4], builder.add(pair, _INT64(offset)), builder.add(lane, lane)
                    emitter.store(vector, emitter.get_pointer(3, *target))
        return context.get_dummy_value()

    return types.none(codes, members, int64, panels, int64), generate_code


def _multiply_pairs(emitter: Emitter, first: Any, second: Any) -> Any:
    """Emit the sums of adjacent products of two vectors of codes, in the form that x86 has one instruction for."""
    builder, wide = emitter.builder, ir.VectorType(_INT32, VECTOR_WIDTH)
    products = builder.mul(*(builder.sext(builder.bitcast(codes, _CODES), wide) for codes in (first, second)))
    return builder.add(*(emitter.shuffle(products, list(range(start, VECTOR_WIDTH, 2))) for start in (0, 1)))


def _compute_panel_distances(
    _: Any, codes: Any, steps: Any, norms: Any, rows: Any, panels: Any, terms: Any, panel: Any, out: Any
) -> Any:
    """Write the squared distances from a tuple of four ``rows`` of ``codes`` to ``panels[panel]`` to ``out`` (4, 16).

    A point is its codes times its entry in ``steps``, with the squared norm in ``norms``. For the points of the panel,
    these are ``terms[panel, 0]`` and ``terms[panel, 1]``.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter, panel = Emitter(context, builder, signature, arguments), arguments[6]
        rows = [builder.sext(row, _INT64) for row in cgutils.unpack_tuple(builder, arguments[3])]
        sums = [[cgutils.alloca_once_value(builder, _CODE_PAIRS(None)) for _ in range(2)] for _ in rows]
        with cgutils.for_range(builder, emitter.get_column_count(4)) as loop:
            halves = [emitter.load(4, panel, loop.index, _INT64(lane)) for lane in (0, VECTOR_WIDTH)]
            for row, row_sums in zip(rows, sums, strict=True):
                query = broadcast(builder, emitter.load_as(_INT32, 0, row, builder.shl(loop.index, _INT64(1))), 8)
                for total, half in zip(row_sums, halves, strict=True):
                    builder.store(builder.add(builder.load(total), _multiply_pairs(emitter, query, half)), total)
        panel_steps, panel_norms = (emitter.load(5, panel, _INT64(term), _INT64(0)) for term in (0, 1))
        all_lanes = ir.VectorType(_INT32, VECTOR_WIDTH)(list(range(VECTOR_WIDTH)))
        for index, (row, row_sums) in enumerate(zip(rows, sums, strict=True)):
            step, norm = (emitter.broadcast(builder.load(emitter.get_pointer(array, row))) for array in (1, 2))
            products = builder.sitofp(builder.shuffle_vector(*map(builder.load, row_sums), all_lanes), step.type)
            products = builder.fmul(builder.fmul(step, panel_steps), products)
            distances = builder.fsub(builder.fadd(norm, panel_norms), builder.fadd(products, products))
            emitter.store(distances, emitter.get_pointer(7, _INT64(index), _INT64(0)))
        return context.get_dummy_value()

    return types.none(codes, steps, norms, rows, panels, terms, int64, out), generate_code


def _compare_lanes(_: Any, values: Any, row: Any, bounds: Any, bounds_row: Any) -> Any:
    """Return a mask with bit i set if ``values[row, i]`` is at most ``bounds[bounds_row, i]``, for i below 16."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = Emitter(context, builder, signature, arguments)
        flags = builder.fcmp_ordered("<=", *(emitter.load(array, arguments[array + 1], _INT64(0)) for array in (0, 2)))
        return builder.zext(builder.bitcast(flags, ir.IntType(VECTOR_WIDTH)), _INT64)

    return int64(values, int64, bounds, int64), generate_code


def _contains_value(_: Any, lists: Any, row: Any, value: Any) -> Any:
    """Return whether ``lists[row]`` (16 t,) contains ``value``."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter, mask_type = Emitter(context, builder, signature, arguments), ir.IntType(VECTOR_WIDTH)
        mask, value = cgutils.alloca_once_value(builder, mask_type(0)), emitter.broadcast(arguments[2])
        with cgutils.for_range_slice(builder, _INT64(0), emitter.get_column_count(0), _INT64(VECTOR_WIDTH)) as (i, _):
            flags = builder.fcmp_ordered("==", emitter.load(0, arguments[1], i), value)
            builder.store(builder.or_(builder.load(mask), builder.bitcast(flags, mask_type)), mask)
        return builder.icmp_unsigned("!=", builder.load(mask), mask_type(0))

    return boolean(lists, int64, float64), generate_code


def _insert_value(_: Any, lists: Any, row: Any, value: Any) -> Any:
    """Insert a positive ``value`` into the ascending ``lists[row]`` (16 t,) and drop the largest, without a branch."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        emitter = Emitter(context, builder, signature, arguments)
        value = emitter.broadcast(arguments[2])
        previous = cgutils.alloca_once_value(builder, value.type(None))
        shift = ir.VectorType(_INT32, VECTOR_WIDTH)(list(range(VECTOR_WIDTH - 1, 2 * VECTOR_WIDTH - 1)))
        with cgutils.for_range_slice(builder, _INT64(0), emitter.get_column_count(0), _INT64(VECTOR_WIDTH)) as (i, _):
            current = emitter.load(0, arguments[1], i)
            shifted = builder.shuffle_vector(builder.load(previous), current, shift)
            # With the minimum outside, LLVM emits a masked store, which is slow on AMD processors.
            merged = emitter.select(">", shifted, emitter.select("<", current, value))
            emitter.store(merged, emitter.get_pointer(0, arguments[1], i))
            builder.store(current, previous)
        return context.get_dummy_value()

    return types.none(lists, int64, float64), generate_code


pack_panel: Callable[..., None] = intrinsic(_pack_panel)
compute_panel_distances: Callable[..., None] = intrinsic(_compute_panel_distances)
compare_lanes: Callable[..., int] = intrinsic(_compare_lanes)
contains_value: Callable[..., bool] = intrinsic(_contains_value)
insert_value: Callable[..., None] = intrinsic(_insert_value)
