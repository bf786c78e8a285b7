"""Running a kernel on several threads.

Work is cut into tasks that depend on the data alone, and each task writes its own results, so the
bits are the same for any number of threads.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numba import types
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from wapyti.compiled.jit import Array
from wapyti.compiled.scalar import I64, address


def thread_count(wanted: int | None) -> int:
    """`wanted`, or else the cores that this process may use."""
    if wanted:
        return wanted
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Team:
    """The calling thread and `size - 1` others, which end when the team is dropped."""

    def __init__(self, size: int | None) -> None:
        self.size = thread_count(size)
        self._pool = ThreadPoolExecutor(max(1, self.size - 1))

    def run(
        self, kernel: Callable[..., Any], n_tasks: int, *args: Any, each: Sequence[Any] = ()
    ) -> None:
        """Call kernel(queue, *args) on each thread. It takes task numbers with `claim(queue)`.

        `each` holds one more argument per thread, such as its scratch space.
        """
        queue = np.array([0, n_tasks])
        calls = [(queue, *args, *each[i : i + 1]) for i in range(min(self.size, max(n_tasks, 1)))]
        others = [self._pool.submit(kernel, *call) for call in calls[1:]]
        kernel(*calls[0])
        for other in others:
            if not other.cancel():  # one that has not started would find no task left
                other.result()


class _Claims(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("Claims", types.int64)


@register_model(_Claims)
class _ClaimsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Claims) -> None:
        super().__init__(manager, kind, I64.as_pointer())


@intrinsic
def claim(_: Any, queue: Any) -> Any:
    """In a kernel, `for task in claim(queue)` takes tasks until no thread has any left to take."""

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return address(context, builder, queue, args[0], [I64(0)], 2)

    return _Claims()(queue), build


@lower_builtin("iternext", _Claims)
@iternext_impl(RefType.UNTRACKED)
def _next_claim(context: Any, builder: Any, sig: Any, args: Any, result: Any) -> None:
    task = builder.atomic_rmw("add", args[0], I64(1), "monotonic")
    result.set_valid(builder.icmp_signed("<", task, builder.load(builder.gep(args[0], [I64(1)]))))
    result.yield_(task)


def split_by_cost(cumulative: Array, grain: float, most: int = 1024) -> Array:
    """Bounds of tasks costing about `grain` each. Item i costs cumulative[i+1] - cumulative[i]."""
    n_tasks = int(min(most, max(1, (cumulative[-1] - cumulative[0]) // grain)))
    marks = cumulative[0] + (cumulative[-1] - cumulative[0]) * np.arange(n_tasks) // n_tasks
    bounds = np.append(np.searchsorted(cumulative, marks), len(cumulative) - 1)
    return bounds[np.append(True, bounds[1:] > bounds[:-1])]
