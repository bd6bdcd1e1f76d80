"""Run tasks on all cores. Results are returned in task order, so the number of threads never changes them."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from typing import Any, cast

from threadpoolctl import ThreadpoolController

from graphclust.core import validation
from graphclust.core.errors import InputError
from graphclust.runtime import cgroups, progress
from graphclust.runtime.dask_backend import iter_remote_results

_thread_count: ContextVar[int | None] = ContextVar("thread_count", default=None)
_cancel_event: ContextVar[threading.Event | None] = ContextVar("cancel_event", default=None)
_dask_client: ContextVar[Any] = ContextVar("dask_client", default=None)
_pools = threading.local()


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Set the number of threads inside a ``with`` block.

    The default is ``NUMBA_NUM_THREADS``, or else the cores that the CPU affinity and the cgroup's quota allow.

    Parameters
    ----------
    count : int
        The number of threads. It changes no result.

    Raises
    ------
    InputError
        If ``count`` is not a positive integer.

    Examples
    --------
    >>> with threads(1):
    ...     get_thread_count()
    1
    """
    with _thread_count.set(validation.validate_integer("count", count, 1)):
        yield


@contextmanager
def use_dask_client(client: Any) -> Iterator[None]:
    """Send the portable tasks inside a ``with`` block to a dask cluster.

    Parameters
    ----------
    client : dask.distributed.Client or None
        The cluster. None keeps the client of the enclosing block.
    """
    if client is not None and not hasattr(client, "scatter"):
        raise InputError(f"client must be a dask.distributed.Client, not {type(client).__name__}.")
    with _dask_client.set(_dask_client.get() if client is None else client):
        yield


def has_dask_client() -> bool:
    """Return whether portable tasks run on a dask cluster in this context."""
    return _dask_client.get() is not None


def get_thread_count() -> int:
    """Return the number of threads that ``run_tasks`` uses in this context."""
    return (
        _thread_count.get()
        or int(os.environ.get("NUMBA_NUM_THREADS", 0))
        or int(min(os.process_cpu_count() or 1, cgroups.get_cpu_quota()))
    )


class GlobalSetting:
    """Keeps the context that ``apply()`` returns entered while any thread has a ``with`` block open."""

    def __init__(self, apply: Callable[[], Any]) -> None:
        self._apply, self._lock, self._n_open_blocks = apply, threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._n_open_blocks:
                self._context = self._apply()
                self._context.__enter__()
            self._n_open_blocks += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._n_open_blocks -= 1
            if not self._n_open_blocks:
                self._context.__exit__(None, None, None)


@cache
def _find_blas(*_is_imported: bool) -> ThreadpoolController:
    # The search is slow, so it is repeated only after the import of a package that bundles its own BLAS.
    return ThreadpoolController().select(user_api="blas")


# BLAS's own threads would oversubscribe ours and change rounding.
single_threaded_blas = GlobalSetting(
    lambda: _find_blas("numpy" in sys.modules, "scipy.linalg" in sys.modules).limit(limits=1)
)


def split_range(length: int, chunk_size: int) -> list[tuple[int, int]]:
    """Split ``range(length)`` into (start, stop) pairs of at most ``chunk_size`` indices."""
    return [(start, min(start + chunk_size, length)) for start in range(0, length, chunk_size)]


def split_into_slices(length: int, chunk_size: int) -> list[slice]:
    """Split ``range(length)`` into slices of at most ``chunk_size`` indices."""
    return [slice(*bounds) for bounds in split_range(length, chunk_size)]


def raise_if_cancelled() -> None:
    """Raise ``CancelledError`` inside a long task after Ctrl-C or an error in another task."""
    if (event := _cancel_event.get()) and event.is_set():
        raise CancelledError


def iter_cancellable_ranges(length: int, chunk_size: int) -> Iterator[tuple[int, int]]:
    """Yield the pairs of ``split_range``, calling ``raise_if_cancelled`` before each."""
    for bounds in split_range(length, chunk_size):
        raise_if_cancelled()
        yield bounds


def iter_task_results[T, R](
    function: Callable[[T], R], tasks: Sequence[T], stage: str = "", *, portable: bool = False
) -> Iterator[R]:
    """Yield ``function(task)`` in task order, holding only a few results at a time.

    Parameters
    ----------
    function : callable
        Called once per task. Tasks that it starts itself run serially.
    tasks : sequence
        The argument of each call. Ctrl-C is handled between tasks, so each should take well under a second.
    stage : str, optional
        The name under which progress is reported.
    portable : bool, default=False
        Whether ``function`` may run on a dask worker. It must then be a ``functools.partial`` of a module-level
        function over the shared input, and return its result instead of writing to shared arrays.
    """
    n_threads = min(get_thread_count(), len(tasks))
    if portable and (client := _dask_client.get()) is not None:
        results: Iterator[R] = iter_remote_results(client, partial(_call_single_threaded, function), tasks)
    else:
        results = map(function, tasks) if n_threads <= 1 else _iter_threaded_results(function, tasks)
    with single_threaded_blas:
        for n_done, result in enumerate(results, 1):
            if stage:
                progress.report_progress(stage, n_done, len(tasks))
            yield result


def run_tasks[T, R](
    function: Callable[[T], R], tasks: Sequence[T], stage: str = "", *, portable: bool = False
) -> list[R]:
    """Return the results of ``iter_task_results``, which documents the parameters, as a list."""
    return list(iter_task_results(function, tasks, stage, portable=portable))


def _call_single_threaded[T, R](function: Callable[[T], R], task: T) -> R:
    with threads(1), single_threaded_blas:
        return function(task)


def _iter_threaded_results[T, R](function: Callable[[T], R], tasks: Sequence[T]) -> Iterator[R]:
    cancel_event, n_threads = threading.Event(), get_thread_count()

    def run_task(task: T) -> R:
        with _thread_count.set(1), _cancel_event.set(cancel_event):
            raise_if_cancelled()
            return function(task)

    try:
        yield from _get_pool(n_threads).map(run_task, tasks, buffersize=2 * n_threads)
    finally:
        cancel_event.set()


def _get_pool(n_threads: int) -> ThreadPoolExecutor:
    """Return the calling thread's own pool, which is kept because starting threads takes longer than a short task."""
    if getattr(_pools, "key", None) != (key := (n_threads, os.getpid())):  # a forked process has no pool threads
        _pools.key, _pools.pool = key, ThreadPoolExecutor(n_threads, "graphclust")
    return cast(ThreadPoolExecutor, _pools.pool)
