"""The cores and memory that this process may use, and refusing jobs that need more."""

import math
import os
import resource
from contextlib import suppress
from functools import cache
from pathlib import Path

from wapyti.errors import ResourceError

_GROUP = "/sys/fs/cgroup"  # a container's limits; each has a file in version 2 and in version 1


def _group_limit(*names: str) -> list[int]:
    """The numbers in these files, or none if there is no such limit."""
    with suppress(OSError, ValueError):
        numbers = [int(word) for name in names for word in Path(_GROUP, name).read_bytes().split()]
        return numbers if min(numbers) > 0 else []
    return []


def cores() -> int:
    """Threads beyond a container's quota would only spend it on waiting."""
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([own, *_quota()])


@cache
def _quota() -> list[int]:
    share = _group_limit("cpu.max") or _group_limit("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    return [math.ceil(share[0] / share[1])] if share else []


@cache
def _installed() -> int:
    group = _group_limit("memory.max") or _group_limit("memory/memory.limit_in_bytes")
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *group])


def available() -> int:
    """The least of the machine's memory, the container's and the process's limits, in bytes."""
    own = (resource.getrlimit(which)[0] for which in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min([_installed(), *(limit for limit in own if limit != resource.RLIM_INFINITY)])


def require(needed: float, job: str, advice: str) -> None:
    if needed > 1e7 and needed > (limit := available()):  # small jobs are not worth the asking
        raise ResourceError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, and {limit / 1e9:,.1f} GB "
            f"is available; {advice}"
        )
