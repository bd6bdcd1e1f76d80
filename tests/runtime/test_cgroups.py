"""The limits are read from a directory laid out as the Linux kernel's documentation of cgroup v1 and v2 describes."""

import math
import os

import pytest

from graphclust import LimitError
from graphclust.runtime import cgroups, memory, parallel

MB = 10**6


@pytest.fixture
def mount_cgroups(tmp_path, monkeypatch):
    def mount(membership, files):
        for name, content in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")
        monkeypatch.setattr(cgroups, "_MOUNT_POINT", tmp_path)
        monkeypatch.setattr(cgroups, "_MEMBERSHIP_FILE", tmp_path / "membership")
        cgroups.get_cpu_quota.cache_clear()

    yield mount
    cgroups.get_cpu_quota.cache_clear()


def test_require_memory_counts_other_processes_of_ancestor_group(mount_cgroups):
    statistics = f"anon {3800 * MB}\nactive_file {30 * MB}\ninactive_file {70 * MB}"
    files = {"pod/memory.max": 4000 * MB, "pod/memory.current": 3900 * MB, "pod/memory.stat": statistics}
    mount_cgroups("0::/pod/job", files | {"pod/job/memory.max": "max", "pod/job/memory.current": MB})
    assert cgroups.get_free_memory() == 200 * MB
    with pytest.raises(LimitError, match=r"0\.20 GB is free"):
        memory.require_memory(300 * MB, "The job", "")


def test_limits_of_v1_container_are_read_at_mount_point(mount_cgroups):
    files = {
        "memory/memory.limit_in_bytes": 1000 * MB,
        "memory/memory.usage_in_bytes": 900 * MB,
        "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {50 * MB}",
        "cpu/cpu.cfs_quota_us": 250_000,
        "cpu/cpu.cfs_period_us": 100_000,
    }
    mount_cgroups("5:memory:/docker/abc\n4:cpu,cpuacct:/docker/abc", files)
    assert (cgroups.get_free_memory(), cgroups.get_cpu_quota()) == (150 * MB, 3)


@pytest.mark.parametrize(("quota", "expected"), [("50000 100000", 1), ("150000 100000", 2), ("max 100000", 64)])
def test_get_thread_count_respects_cpu_quota(mount_cgroups, monkeypatch, quota, expected):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    mount_cgroups("0::/", {"cpu.max": quota})
    assert (parallel.get_thread_count(), cgroups.get_free_memory()) == (expected, math.inf)
