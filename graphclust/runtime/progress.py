"""Progress reports. Methods report their stages here, and each interface decides how to display them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

type ProgressListener = Callable[[str, int, int | None], None]

_listener: ContextVar[ProgressListener | None] = ContextVar("listener", default=None)


@contextmanager
def listen_to_progress(listener: ProgressListener) -> Iterator[None]:
    """Call ``listener(stage, done, total)`` for every report inside a ``with`` block."""
    with _listener.set(listener):
        yield


def report_progress(stage: str, done: int = 0, total: int | None = None) -> None:
    """Report the progress of a stage to the current listener, if there is one.

    Parameters
    ----------
    stage : str
        The name that is displayed.
    done : int, default=0
        The number of finished steps.
    total : int, optional
        The number of steps, if it is known.
    """
    if listener := _listener.get():
        listener(stage, done, total)
