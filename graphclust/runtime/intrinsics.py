"""Processor instructions that numba does not offer."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _multiply_high(typing_context: Any, first: Any, second: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int128 = ir.IntType(128)
        product = builder.mul(builder.zext(arguments[0], int128), builder.zext(arguments[1], int128))
        return builder.trunc(builder.lshr(product, int128(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), generate_code


def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address, int32 = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer()), ir.IntType(32)
        function_type = ir.FunctionType(ir.VoidType(), [address.type, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], function_type)
        builder.call(function, [address, int32(0), int32(3), int32(1)])  # to read, in every cache, as data
        return context.get_dummy_value()

    return types.void(array, types.int64), generate_code


def _approximate_log2(typing_context: Any, value: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        int64, double = ir.IntType(64), ir.DoubleType()
        bits = builder.bitcast(arguments[0], int64)  # the exponent plus the mantissa, which interpolates linearly
        linear = builder.fmul(builder.sitofp(builder.sub(bits, int64(1023 << 52)), double), double(2.0**-52))
        fraction = builder.fmul(builder.sitofp(builder.and_(bits, int64(2**52 - 1)), double), double(2.0**-52))
        parabola = builder.fmul(fraction, builder.fsub(double(1), fraction))
        return builder.fadd(linear, builder.fmul(double(0.3466), parabola))

    return types.float64(types.float64), generate_code


# multiply_high(a, b): the upper 64 bits of the product of two uint64.
multiply_high: Any = intrinsic(_multiply_high)
# prefetch(array, i): start to load flat element i. It never faults, so i may be out of range.
prefetch: Any = intrinsic(_prefetch)
# approximate_log2(x): the binary logarithm of a positive float64, increasing and within 0.008, in a few instructions.
approximate_log2: Any = intrinsic(_approximate_log2)
