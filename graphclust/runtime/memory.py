"""Refuse a job that cannot fit in memory, before it starts."""

import psutil

from graphclust.core.errors import LimitError
from graphclust.runtime import cgroups

_UNCHECKED_BYTES = 1 << 26  # querying the system costs more than a job this small


def get_available_memory() -> int:
    """Return the bytes that this process can still allocate under the machine's, its cgroup's and its own limits."""
    process = psutil.Process()
    free_bytes = [psutil.virtual_memory().available, cgroups.get_free_memory()]
    if hasattr(process, "rlimit"):
        usage = process.memory_info()
        for resource, used in ((psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, getattr(usage, "data", usage.rss))):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                free_bytes.append(limit - used)
    return int(max(0, min(free_bytes)))


def require_memory(n_bytes: float, job: str, advice: str) -> None:
    """Check that a job fits in the available memory.

    Parameters
    ----------
    n_bytes : float
        The estimated additional memory of the job.
    job : str
        The subject of the error message, such as ``"Clustering 10 nodes"``.
    advice : str
        A sentence that gives the remedy.

    Raises
    ------
    LimitError
        If fewer than ``n_bytes`` are available.
    """
    if n_bytes > _UNCHECKED_BYTES and n_bytes > (available := get_available_memory()):
        raise LimitError(f"{job} needs about {n_bytes / 1e9:,.2f} GB, and {available / 1e9:,.2f} GB is free. {advice}")
