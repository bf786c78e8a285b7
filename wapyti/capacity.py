"""How much memory this process may use, and refusing jobs that need more."""

import os
import resource
from contextlib import suppress
from functools import cache

from wapyti.errors import ResourceError

_GROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def _installed() -> int:
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _GROUP_LIMITS:
        with suppress(OSError, ValueError), open(path) as file:
            limits.append(int(file.read()))
    return min(limits)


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
