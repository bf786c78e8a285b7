"""The queue through which a kernel's threads share its tasks.

Calling a kernel from Python on each thread would line the threads up for the GIL. So one thread
records the call in the queue and opens it, and workers, who wait in compiled code, make the call.

Each thread has a seat with a range of the tasks, and helps the next seats once that is done. So it
gets much the same data from one kernel to the next, which is then in its own cache.
"""

from collections.abc import Iterable

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel, primitive
from wapyti.compiled.scalar import (
    address_of,
    call_entry,
    give_way,
    local_words,
    nanoseconds,
    peek,
    swap_if,
)

# A queue is int64 words: a seat per thread, the caller's first. A kernel sees it from its own seat.
NEXT, END = 0, 1  # the seat's tasks
LINK, HELPING = 2, 3  # the distances to the next seat, and to the one whose tasks it is taking
SOURCE, FAILED = 4, 5  # the seat whose record it follows; in the first seat, whether a call failed
STATE = 16  # a worker's, on a cache line of its own
RECORD, SEAT = 32, 512  # see `bridge` for what a record holds
LAST_TASK = 200_000  # nanoseconds within which a worker that has a core is likely to end
ASLEEP, IDLE, CALLED, BUSY = range(4)


def lone_queue(first: int, end: int) -> Array:
    """These tasks, for the calling thread alone."""
    return np.array([first, end, 0, 0])


def make_queue(n_threads: int) -> Array:
    queue = np.zeros(n_threads * SEAT, np.int64)
    serve(queue, 0, 0)  # load both kernels now: on a worker or in a `finally` it could be cut short
    close(queue, 1)
    return queue


@primitive
def claim(queue: Array) -> Iterable[int]:
    """`for task in claim(queue)` takes tasks until none is left. `queue` is the first argument."""


@inline
def span_of(task: int, size: int, n: int) -> tuple[int, int]:
    """The range of a task, when each takes `size` of n items."""
    return task * size, min((task + 1) * size, n)


@kernel
def offer(queue: Array, n_seats: int, n_records: int, n_tasks: int, sleepers: Array) -> int:
    """Open the queue. Lists the seats that a thread must now `serve`, and returns their number."""
    for seat in range(n_seats):
        at = seat * SEAT
        queue[at + NEXT] = n_tasks * seat // n_seats
        queue[at + END] = n_tasks * (seat + 1) // n_seats
        queue[at + LINK], queue[at + HELPING] = SEAT if seat + 1 < n_seats else -at, 0
        queue[at + SOURCE] = min(seat, n_records)
    n = 0
    for seat in range(1, n_seats):
        if not swap_if(queue, seat * SEAT + STATE, IDLE, CALLED):
            swap_if(queue, seat * SEAT + STATE, ASLEEP, CALLED)
            sleepers[n] = seat
            n += 1
    return n


@kernel
def close(queue: Array, n_seats: int) -> bool:
    """Wait for the workers that have begun. Returns whether the kernel failed on one of them."""
    due = nanoseconds() + LAST_TASK
    for seat in range(1, n_seats):
        swap_if(queue, seat * SEAT + STATE, CALLED, IDLE)  # it would find no task left
        while peek(queue, seat * SEAT + STATE) == BUSY:
            if nanoseconds() > due:  # on a busy machine, giving way costs a whole time slice
                give_way()
    failed, queue[FAILED] = queue[FAILED] != 0, 0
    return failed


@kernel
def serve(queue: Array, seat: int, patience: int) -> None:
    """Work at a seat, until it has had no call for so many nanoseconds."""
    own, block, due = queue[seat * SEAT :], local_words(), nanoseconds() + patience
    while peek(own, STATE) != ASLEEP:
        if peek(own, STATE) == CALLED and swap_if(own, STATE, CALLED, BUSY):
            record = queue[own[SOURCE] * SEAT + RECORD :]
            for i in range(record[1]):
                block[i] = record[2 + i]
            block[0], block[1] = address_of(own), len(own)  # the queue, as this seat sees it
            if call_entry(record[0], address_of(block), address_of(block)) < 0:
                queue[FAILED] = 1
            swap_if(own, STATE, BUSY, IDLE)
            due = nanoseconds() + patience
        elif nanoseconds() < due:
            give_way()
        elif swap_if(own, STATE, IDLE, ASLEEP):
            return
