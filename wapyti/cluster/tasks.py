"""How arguments and results travel to and from workers.

They go as our own pickles. Dask's would give read-only arrays, for which numba compiles again,
and would make the scheduler import the kernels.
"""

import pickle
import threading
import time
from contextlib import ExitStack
from typing import Any, NoReturn

import numpy as np

from wapyti.capacity import allowance


class Lost(Exception):
    """A worker is gone, or no longer holds what it was given."""


class _Held:
    """A result that stays in its worker's memory."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self.lock = threading.Lock()  # an abandoned task may still be running on it

    def __reduce__(self) -> NoReturn:
        raise pickle.PicklingError("a part of the corpus can be neither moved nor spilled")


class Packed:
    """An argument of several tasks, pickled once."""

    def __init__(self, value: Any) -> None:
        self.data = pack(value)


def pack(value: Any) -> np.ndarray:
    """As an array, which Dask passes on as it is. It would copy bytes several times per hop."""
    if isinstance(value, Packed):
        return value.data
    return np.frombuffer(pickle.dumps(value, 5), np.uint8)


def run_task(hold: bool, *items: Any) -> np.ndarray | _Held:
    """Call the first item with the others."""
    from distributed import get_worker

    memory = get_worker().memory_manager
    with ExitStack() as locks:
        if memory.memory_limit:  # a worker that pauses is as good as lost
            usable = memory.memory_limit * (memory.memory_pause_fraction or 1)
            locks.callback(allowance.reset, allowance.set(usable))
        for item in items:
            if isinstance(item, _Held):
                locks.enter_context(item.lock)
        function, *args = (x.value if isinstance(x, _Held) else pickle.loads(x) for x in items)
        result = function(*args)
    return _Held(result) if hold else pack(result)


def relay(value: Any) -> Any:
    """As a task, puts a value on one worker, from which the others fetch it."""
    return value


def stay() -> None:
    """A task that takes no thread, and runs until its future is dropped.

    An adaptive cluster starts a worker for it, and retires none that has such a task.
    """
    from distributed import get_worker, secede

    worker = get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    secede()
    while task.state in ("executing", "long-running") and worker.status.name not in (
        "closing",
        "closed",
    ):
        time.sleep(0.2)


def pace(seconds: dict[str, float], dask_scheduler: Any) -> dict[str, float]:
    """Set how long the scheduler may hold back each worker's tasks. Returns the old settings."""
    streams = {w: stream for w, stream in dask_scheduler.stream_comms.items() if w in seconds}
    before = {worker: stream.interval for worker, stream in streams.items()}
    for worker, stream in streams.items():
        stream.interval = seconds[worker]
    return before
