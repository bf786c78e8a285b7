"""How arguments and results travel to and from workers.

They go as our own pickles. Dask's would give read-only arrays, for which numba compiles again,
and would make the scheduler import the kernels.
"""

import pickle
import threading
from contextlib import ExitStack
from typing import Any, NoReturn

import numpy as np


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
    with ExitStack() as locks:
        for item in items:
            if isinstance(item, _Held):
                locks.enter_context(item.lock)
        function, *args = (x.value if isinstance(x, _Held) else pickle.loads(x) for x in items)
        result = function(*args)
    return _Held(result) if hold else pack(result)


def relay(value: Any) -> Any:
    """As a task, puts a value on one worker, from which the others fetch it."""
    return value
