"""The cores and memory that this process may use, and refusing jobs that need more."""

import math
import os
import sys
from contextvars import ContextVar
from functools import cache

from wapyti.errors import ResourceError

SMALL_BYTES = 5e7  # Python and NumPy alone take as much, so it is not worth the asking
allowance = ContextVar("allowance", default=math.inf)  # bytes; a cluster's worker has its own limit


def cores() -> int:
    """Threads beyond a quota would only spend it on waiting."""
    own = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(own, _granted()[0]))


def available() -> float:
    """The least of the machine's memory, the job's and the process's own limits, in bytes."""
    limits = [_granted()[1], allowance.get()]
    if sys.platform != "win32":
        import resource

        own = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
        limits += [limit for limit in own if limit != resource.RLIM_INFINITY]
    return min(limits)


@cache
def _granted() -> tuple[float, float]:
    """Cores and bytes, under this process's cgroup and its parents. Each import takes a while."""
    if sys.platform != "linux":
        import psutil

        return math.inf, psutil.virtual_memory().total
    import proclimits

    budget = proclimits.get_memory_budget()
    memory = budget.limit if budget else proclimits.get_machine_memory_bytes()
    return proclimits.get_cpu_limit() or math.inf, memory or math.inf


def require(needed: float, job: str, advice: str) -> None:
    if needed > SMALL_BYTES and needed > (limit := available()):
        raise ResourceError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, and {limit / 1e9:,.1f} GB "
            f"is available; {advice}"
        )
