"""Time a job in a child process, which is killed at the timeout, while this process samples its memory."""

import ctypes
import os
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import get_context
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import numpy as np
import psutil
from numba.core import event

from benchmarks.support.timing import measure_best_time
from graphclust.core.typing import IntArray

MIN_TOTAL_SECONDS = 0.2  # a job is repeated until it has taken this long
MAX_REPEATS = 3
SETUP_TIMEOUT = 300  # for preparing, compiling and fetching labels
_POLL_SECONDS, _RELIST_SECONDS = 0.005, 0.25  # listing processes is too slow for every poll

# Called in the child. It returns the job, which returns labels, or a function that fetches them outside the timing.
JobFactory = Callable[[], Callable[[], Any]]


class Measurement(NamedTuple):
    """After an error ``labels`` is None. After a timeout, ``seconds`` is that timeout."""

    seconds: float = np.nan
    megabytes: float = np.nan
    labels: IntArray | None = None
    error: str = ""


class SelfTimed(NamedTuple):
    """The output of a job that runs in another environment and reports its own time. Its memory is not measured."""

    seconds: float
    labels: IntArray


class _CompilationListener(event.Listener):
    """Notices that numba compiles or loads code, and stops the parent's clock for that run, once."""

    def __init__(self, pipe: Connection) -> None:
        self.pipe, self.has_compiled = pipe, False

    def on_start(self, _: event.Event) -> None:
        if not self.has_compiled:
            self.has_compiled = True
            self.pipe.send("untimed")

    def on_end(self, _: event.Event) -> None:
        pass


def _time_repeatedly(job: Callable[[], Any], pipe: Connection) -> Measurement:
    times: list[float] = []
    compilations = _CompilationListener(pipe)
    while len(times) < MAX_REPEATS and sum(times) < MIN_TOTAL_SECONDS:
        if not times:
            with suppress(AttributeError):  # only glibc has it; freed memory that is kept would hide the peak
                ctypes.CDLL(None).malloc_trim(0)
        pipe.send("again" if times else "start")
        pipe.recv()
        had_compiled = compilations.has_compiled
        with event.install_listener("numba:compiler_lock", compilations):
            seconds, output = measure_best_time(job, 1)
        pipe.send("untimed")
        if isinstance(output, SelfTimed):
            return Measurement(output.seconds, labels=output.labels)
        if compilations.has_compiled == had_compiled:
            times.append(seconds)
    return Measurement(min(times), megabytes=0, labels=np.asarray(output() if callable(output) else output))


def _serve_jobs(pipe: Connection) -> None:
    while True:
        prepare = pipe.recv()
        try:
            pipe.send(_time_repeatedly(prepare(), pipe))
        except Exception as error:
            pipe.send(Measurement(error=f"{type(error).__name__}: {error}"[:300]))


def _sum_resident_memory(processes: list[psutil.Process]) -> int:
    total = 0
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            total += process.memory_info().rss
    return total


class JobTimer:
    """Memory is the increase in the resident size of all child processes: the worker, a command, a server."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        os.environ["PYTHONWARNINGS"] = "ignore"  # of the peers, and about the locks of a killed worker
        self._start_worker()

    def _start_worker(self) -> None:
        context = get_context("spawn")
        self._pipe, child_pipe = context.Pipe()
        self._worker = context.Process(target=_serve_jobs, args=(child_pipe,), daemon=True)
        self._worker.start()

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for command in psutil.Process(self._worker.pid).children(recursive=True):
                command.kill()
        self._worker.kill()
        self._worker.join()

    def measure(self, prepare: JobFactory) -> Measurement:
        """Return the minimum time of the job, excluding a first run that compiles."""
        self._pipe.send(prepare)
        try:
            return self._receive_measurement()
        except (TimeoutError, EOFError) as error:
            self.close()
            self._start_worker()
            if isinstance(error, EOFError):
                return Measurement(error="crashed")
            return Measurement(self.timeout, error="timeout")

    def _receive_measurement(self) -> Measurement:
        peak = 0
        while True:
            if not self._pipe.poll(SETUP_TIMEOUT):
                raise TimeoutError
            message = self._pipe.recv()
            if isinstance(message, Measurement):
                return message._replace(megabytes=message.megabytes + peak / 1e6)  # NaN stays NaN
            if message != "untimed":
                increase = self._monitor_memory()
                peak = increase if message == "start" else peak

    def _monitor_memory(self) -> int:
        """Start one run, and return the bytes that it adds at its peak."""
        processes = psutil.Process().children(recursive=True)
        before = peak = _sum_resident_memory(processes)
        start_time = listing_time = time.perf_counter()
        self._pipe.send("go")
        while not self._pipe.poll(_POLL_SECONDS):
            now = time.perf_counter()
            if now - start_time > self.timeout:
                raise TimeoutError
            if now - listing_time > _RELIST_SECONDS:
                processes, listing_time = psutil.Process().children(recursive=True), now
            peak = max(peak, _sum_resident_memory(processes))
        return max(peak, _sum_resident_memory(processes)) - before
