"""The memory and cores that this process may use, which a container or a batch system may have limited."""

import contextlib
import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIP, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def _settings(*names: str) -> Iterator[list[float]]:
    """The numbers in these files, for each control group that this process is in or under and that has
    them. Those that say "max" or are negative set no limit."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        for group in Path(path), *Path(path).parents:
            folder = _GROUPS / controllers / group.relative_to("/")
            with contextlib.suppress(OSError, ValueError):
                numbers = [float(word) for name in names for word in (folder / name).read_text().split()]
                if numbers[0] > 0:
                    yield numbers


def host_memory() -> float:
    """In bytes."""
    whole = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf
    limits = *_settings("memory.max"), *_settings("memory.limit_in_bytes")
    return min([whole, *(most for (most,) in limits)])


@functools.cache
def _quota() -> float:
    quotas = *_settings("cpu.max"), *_settings("cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min((math.ceil(time / period) for time, period in quotas), default=math.inf)


def cores() -> int:
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(min(visible, _quota()))
