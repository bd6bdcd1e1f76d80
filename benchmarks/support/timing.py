"""Time graphclust and a peer side by side, and print the ratio."""

import time
from collections.abc import Callable
from typing import Any


def measure_best_time(job: Callable[[], Any], n_repeats: int = 3) -> tuple[float, Any]:
    """Return the minimum wall time of ``n_repeats`` calls, and the last call's value. Warm up compiled code first."""
    times = []
    for _ in range(n_repeats):
        start = time.perf_counter()
        value = job()
        times.append(time.perf_counter() - start)
    return min(times), value


def print_ratio(
    job: str, seconds: float, peer: str, peer_seconds: float, floor: float | None = None, note: str = ""
) -> None:
    """Print one line. A ratio above 1 means that graphclust is faster."""
    verdict = "" if floor is None else f" (floor {floor:g}x: {'met' if peer_seconds / seconds >= floor else 'MISSED'})"
    print(
        f"{job}: {seconds:.4g} s; {peer} {peer_seconds:.4g} s; {peer_seconds / seconds:,.2f}x{verdict} {note}".rstrip(),
        flush=True,
    )
