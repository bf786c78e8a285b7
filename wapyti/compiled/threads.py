"""Running a kernel on several threads.

Work is cut into tasks that depend on the data alone, and each task writes its own results, so the
bits are the same for any number of threads.
"""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from wapyti.capacity import cores
from wapyti.compiled.jit import Array, Kernel
from wapyti.compiled.tasks import RECORD, SEAT, close, lone_queue, make_queue, offer, serve
from wapyti.lazy import cached_property

if TYPE_CHECKING:
    from concurrent.futures import Future
    from queue import SimpleQueue

PATIENCE = 2_000_000  # nanoseconds before an idle worker goes to sleep


class Pool:
    """Threads that start with the first job, and end when the pool is dropped.

    The standard library's pool takes no job once the main thread has ended.
    """

    def __init__(self, size: int) -> None:
        self._size, self._process = size, 0

    def submit(self, job: Callable[..., Any], *args: Any) -> "Future[Any]":
        from concurrent.futures import Future
        from queue import SimpleQueue

        if self._process != os.getpid():  # also after a fork, which keeps no thread
            self._jobs: SimpleQueue[Any] = SimpleQueue()
            self._process = os.getpid()
            weakref.finalize(self, self._jobs.put, None).atexit = False
            for _ in range(self._size):
                threading.Thread(target=_work, args=[self._jobs], daemon=True).start()
        future: Future[Any] = Future()
        self._jobs.put((future, job, args))
        return future


def _work(jobs: "SimpleQueue[Any]") -> None:
    while item := jobs.get():
        future, job, args = item
        if future.set_running_or_notify_cancel():
            _settle(future, partial(job, *args))
        del item, future, job, args  # they may hold the pool
    jobs.put(None)  # for the next thread


def _settle(future: "Future[Any]", job: Callable[[], Any]) -> None:
    try:
        future.set_result(job())
    except Exception as error:
        future.set_exception(error)


class Team:
    """The calling thread and `size - 1` workers, which end when the team is dropped.

    It serves one caller at a time. Without a size, it has a thread per core.
    """

    def __init__(self, size: int | None) -> None:
        self.size = size or cores()
        self._pool = Pool(self.size - 1)

    @cached_property
    def _queue(self) -> Array:
        return make_queue(self.size)

    @cached_property
    def _records(self) -> range:
        """The address of each seat's record."""
        first = self._queue.ctypes.data + 8 * RECORD
        return range(first, first + self._queue.nbytes, 8 * SEAT)

    def run(
        self, kernel: Callable[..., Any], n_tasks: int, *args: Any, each: Sequence[Any] = ()
    ) -> None:
        """Call kernel(queue, *args) on each thread. It takes task numbers with `claim(queue)`.

        `each` holds one more argument per thread, such as its scratch space.
        """
        n_seats = min(self.size, n_tasks)
        if n_seats < 2:
            kernel(lone_queue(0, n_tasks), *args, *each[:1])
            return
        queue, sleepers = self._queue, np.empty(n_seats, np.int64)
        n_records = n_seats - 1 if each else 1
        for seat in range(1, n_records + 1):
            cast(Kernel, kernel).record(self._records[seat], (queue, *args, *each[seat : seat + 1]))
        try:
            for i in range(offer(queue, n_seats, n_records, n_tasks, sleepers)):
                self._pool.submit(serve, queue, sleepers[i], PATIENCE)
            kernel(queue, *args, *each[:1])
        finally:
            failed = close(queue, n_seats)
        if failed:
            raise RuntimeError(f"{kernel.__name__} failed on a worker thread")

    def together(self, *jobs: Callable[[], Any]) -> list[Any]:
        """The results of one-off jobs, which spend their time in kernels but do not call `run`."""
        if self.size == 1:
            return [job() for job in jobs]
        started = [_Started(self._pool, job) for job in jobs]
        for one in reversed(started):  # workers start from the front
            one.take_over()
        return [one.future.result() for one in started]

    def map(self, job: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        """`together` for a stream: the results in order, with a job per thread under way.

        An error comes in its turn, also one from `items`.
        """
        if self.size == 1:
            yield from map(job, items)
            return
        started: deque[_Started] = deque()
        source, error = iter(items), None
        while True:
            try:
                for item in islice(source, self.size + 1 - len(started)):
                    started.append(_Started(self._pool, partial(job, item)))
            except Exception as raised:
                source, error = iter(()), raised
            if not started:
                break
            for other in started:  # rather than wait, do what no worker has begun
                if started[0].future.done():
                    break
                other.take_over()
            yield started.popleft().future.result()
        if error:
            raise error


class _Started:
    def __init__(self, pool: Pool, job: Callable[[], Any]) -> None:
        self.job, self.future = job, pool.submit(job)

    def take_over(self) -> None:
        """Do it on this thread, unless another has begun."""
        if self.future.cancel():
            self.future = type(self.future)()
            _settle(self.future, self.job)


def split_by_cost(cumulative: Array, grain: float, most: int = 1024) -> Array:
    """Bounds of tasks costing about `grain` each. Item i costs cumulative[i+1] - cumulative[i]."""
    n_tasks = int(min(most, max(1, (cumulative[-1] - cumulative[0]) // grain)))
    if n_tasks == 1 < len(cumulative):
        return np.array([0, len(cumulative) - 1])
    marks = cumulative[0] + (cumulative[-1] - cumulative[0]) * np.arange(n_tasks) // n_tasks
    bounds = np.append(np.searchsorted(cumulative, marks), len(cumulative) - 1)
    return bounds[np.append(True, bounds[1:] > bounds[:-1])]
