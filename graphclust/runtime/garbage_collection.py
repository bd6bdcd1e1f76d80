"""Limit the cost of Python's cycle collector where millions of objects are allocated."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_THRESHOLD = 100_000  # imports and results allocate many long-lived objects, which the default keeps traversing


def raise_collection_threshold() -> None:
    """Run the cycle collector less often. Only a process that is graphclust's own calls this."""
    gc.set_threshold(_THRESHOLD)


@contextmanager
def suspend_garbage_collection() -> Iterator[None]:
    """Suspend the cycle collector for a short block that builds many lists, all of which it would traverse repeatedly.

    >>> with suspend_garbage_collection():
    ...     gc.isenabled()
    False
    >>> gc.isenabled()
    True
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
