"""The memory and CPU limits of the Linux control groups that contain this process, in cgroup v1 and v2."""

import math
from contextlib import suppress
from functools import cache
from pathlib import Path

_MOUNT_POINT = Path("/sys/fs/cgroup")
_MEMBERSHIP_FILE = Path("/proc/self/cgroup")
# The limit file, the usage file and the prefix of the hierarchical counters in memory.stat, for v2 and v1.
_MEMORY_FILES = (("memory.max", "memory.current", ""), ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"))
# The files whose words are the quota and the period, for v2 and v1.
_CPU_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))


def get_free_memory() -> float:
    """Return the bytes left under the tightest memory limit, or infinity if there is none.

    The usage counts every process of the group, such as a Neo4j server in the same container. The page cache is not
    counted, because the kernel reclaims it before it kills a process.
    """
    free_bytes = math.inf
    for directory in _list_directories("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            with suppress(OSError, ValueError):  # the other cgroup version, or the limit "max"
                limit, usage = (int((directory / name).read_text()) for name in (limit_file, usage_file))
                counters = dict(line.split() for line in (directory / "memory.stat").read_text().splitlines())
                page_cache = sum(int(counters.get(f"{prefix}{state}_file", 0)) for state in ("active", "inactive"))
                free_bytes = min(free_bytes, limit - usage + page_cache)
    return free_bytes


@cache
def get_cpu_quota() -> float:
    """Return the tightest CPU quota in cores, rounded up, or infinity if there is none."""
    n_cores = math.inf
    for directory in _list_directories("cpu"):
        for names in _CPU_FILES:
            with suppress(OSError, ValueError):  # the other cgroup version, or the quota "max"
                quota, period = map(int, " ".join((directory / name).read_text() for name in names).split())
                if quota > 0:
                    n_cores = min(n_cores, math.ceil(quota / period))
    return n_cores


def _list_directories(controller: str) -> list[Path]:
    """Return the directories of this process's group and its ancestors, since each ancestor's limit applies too."""
    directories: list[Path] = []
    with suppress(OSError):  # not Linux
        for line in _MEMBERSHIP_FILE.read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                relative_path = Path(group.lstrip("/"))
                root = _MOUNT_POINT / controller if controllers else _MOUNT_POINT
                directories += [root / path for path in (relative_path, *relative_path.parents)]
    return directories
