"""Vectors of 32 float32 values that stay in registers inside a kernel.

A loop over the columns of a short row spends most of its time on its own setup. Each function takes a C-contiguous
float32 matrix with ``WIDTH`` columns, and none checks bounds.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from graphclust.core.typing import FloatArray
from graphclust.runtime.simd import broadcast

WIDTH = 32

_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_FLAGS = ("reassoc", "contract")


def create_rows(n_rows: int) -> FloatArray:
    """Return an uninitialized matrix (n_rows, WIDTH) whose rows start at a cache line, so that each fills two."""
    buffer = np.empty((n_rows + 1) * WIDTH, np.float32)
    start = -buffer.ctypes.data % (4 * WIDTH) // 4
    return buffer[start : start + n_rows * WIDTH].reshape(n_rows, WIDTH)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{WIDTH}")


register_model(_VectorType)(lambda manager, numba_type: models.PrimitiveModel(manager, numba_type, _VECTOR))
_vector = _VectorType()


def _get_row_pointer(context: Any, builder: Any, matrix_type: Any, matrix: Any, row: Any) -> Any:
    assert (matrix_type.dtype, matrix_type.ndim, matrix_type.layout) == (types.float32, 2, "C")
    data = context.make_array(matrix_type)(context, builder, matrix).data
    return builder.bitcast(builder.gep(data, [builder.mul(row, row.type(WIDTH))]), _VECTOR.as_pointer())


def _load_row(typing_context: Any, matrix: Any, row: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_get_row_pointer(context, builder, matrix, *arguments), align=4)

    return _vector(matrix, types.int64), generate_code


def _store_row(typing_context: Any, matrix: Any, row: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _get_row_pointer(context, builder, matrix, *arguments[:2]), align=4)
        return context.get_dummy_value()

    return types.void(matrix, types.int64, _vector), generate_code


def _scale_vector(typing_context: Any, factor: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fmul(broadcast(builder, arguments[0], WIDTH), arguments[1], flags=_FLAGS)

    return _vector(types.float32, _vector), generate_code


def _add_scaled(typing_context: Any, total: Any, factor: Any, vector: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(broadcast(builder, arguments[1], WIDTH), arguments[2], flags=("contract",))
        return builder.fadd(arguments[0], product, flags=("contract",))

    return _vector(_vector, types.float32, _vector), generate_code


def _compute_squared_distance(typing_context: Any, first: Any, second: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        difference, zero = builder.fsub(*arguments), ir.FloatType()(-0.0)
        function_type = ir.FunctionType(zero.type, [zero.type, _VECTOR])
        add_up = cgutils.get_or_insert_function(builder.module, function_type, f"llvm.vector.reduce.fadd.v{WIDTH}f32")
        return builder.call(add_up, [zero, builder.fmul(difference, difference, flags=_FLAGS)], fastmath=_FLAGS)

    return types.float32(_vector, _vector), generate_code


load_row: Any = intrinsic(_load_row)  # load_row(matrix, row): the row as a vector
store_row: Any = intrinsic(_store_row)  # store_row(matrix, row, vector)
scale_vector: Any = intrinsic(_scale_vector)  # scale_vector(factor, vector): factor * vector
add_scaled: Any = intrinsic(_add_scaled)  # add_scaled(total, factor, vector): total + factor * vector
compute_squared_distance: Any = intrinsic(_compute_squared_distance)  # of two vectors
