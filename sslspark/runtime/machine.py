"""The cores and the memory that this process may use, in a container too."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import suppress
from math import ceil
from pathlib import Path

import pyarrow as pa

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
SIZES = Path("/proc/self/statm")  # in pages, of which the second is the resident one


def memory() -> int:
    """In bytes."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for folder in _groups("memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    return min(limits)


def cores() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")  # macOS has none
    limits = [len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1]
    for folder in _groups("cpu"):
        version_1 = _numbers(folder / "cpu.cfs_quota_us") + _numbers(folder / "cpu.cfs_period_us")
        for quota_and_period in _numbers(folder / "cpu.max"), version_1:
            if len(quota_and_period) == 2:
                limits.append(ceil(quota_and_period[0] / quota_and_period[1]))
    return min(limits)


def release_freed(above: float) -> None:
    """If the process is larger than this, hand back the freed pages that its allocators keep."""
    resident = sum(_numbers(SIZES)[1:2]) * os.sysconf("SC_PAGE_SIZE")
    if resident > above:
        pa.default_memory_pool().release_unused()
        if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # only glibc has it
            trim(0)


def _groups(controller: str) -> Iterator[Path]:
    """This process's control group and those above it, since any of them may set the limit."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []:
        _, controllers, group = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # version 2 names none
            own = Path(group.lstrip("/"))
            mount = CGROUPS / controller if controllers else CGROUPS
            yield from (mount / each for each in (own, *own.parents))


def _numbers(file: Path) -> list[int]:
    """No limit is written as `max` or as −1."""
    with suppress(OSError):
        return [int(word) for word in file.read_text().split() if word.isdecimal()]
    return []
