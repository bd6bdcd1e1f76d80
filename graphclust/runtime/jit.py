"""The decorators that compile kernels. Every name that a kernel uses must be imported eagerly."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba

from graphclust.runtime.kernel_cache import KernelCache


def kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile on first call, cache on disk and release the GIL, so that ``parallel.run_tasks`` can use all cores."""
    return _compile_cached(function)


def vector_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile as ``kernel``, and allow sums to be reordered for SIMD. Infinities and NaN keep their semantics."""
    return _compile_cached(function, fastmath={"reassoc", "contract"})


def nonallocating_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile as ``kernel``, without reference counting. The function must not allocate an array."""
    return _compile_cached(function, _nrt=False)


def inline_kernel[F: Callable[..., Any]](function: F) -> F:
    """Inline a small function into the kernels that call it, which avoids reference counting of its arrays."""
    return cast(F, numba.njit(inline="always", error_model="numpy")(function))


def _compile_cached[F: Callable[..., Any]](function: F, **options: Any) -> F:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # no directory is writable, as in a read-only container: compile in each process
        dispatcher._cache = KernelCache(function)
    return cast(F, dispatcher)
