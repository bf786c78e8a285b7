"""The queue through which a kernel's threads share its tasks.

Calling a kernel from Python on each thread would line the threads up for the GIL. So one thread
does all the calling. On a closed queue a call only records its arguments. The queue is then opened,
and workers, who wait in compiled code, replay the records.

Each thread has a seat with a range of the tasks, and helps the next seats once that is done. So it
gets much the same data from one kernel to the next, which is then in its own cache.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.scalar import I64, address, give_way, nanoseconds, peek, swap_if

# A queue is int64 words: a seat per thread, the caller's first. A kernel sees it from its own seat.
NEXT, END = 0, 1  # the seat's tasks
LINK, HELPING = 2, 3  # the distances to the next seat, and to the one whose tasks it is taking
FAILED, N_RECORDS = 4, 5  # used in the first seat only
STATE = 16  # a worker's, on a cache line of its own
RECORD, SEAT = 32, 1024  # a record is a function's address, then its arguments
LAST_TASK = 200_000  # nanoseconds within which a worker that has a core is likely to end
CLOSED = -1  # as the first seat's END
ASLEEP, IDLE, CALLED, BUSY = range(4)

_DATA = 4  # where numba passes an array's address, among its fields
_WORDS = I64.as_pointer()
_REPLAY = ir.FunctionType(I64, [_WORDS, _WORDS])


def lone_queue(first: int, end: int) -> Array:
    """These tasks, for the calling thread alone."""
    return np.array([first, end, 0, 0])


def make_queue(n_threads: int) -> Array:
    queue = np.zeros(n_threads * SEAT, np.int64)
    serve(queue, 0, 0)  # load both kernels now: on a worker or in a `finally` it could be cut short
    close(queue, 1)
    return queue


@kernel
def offer(queue: Array, n_seats: int, n_tasks: int, sleepers: Array) -> int:
    """Open the queue. Lists the seats that a thread must now `serve`, and returns their number."""
    for seat in range(n_seats):
        at = seat * SEAT
        queue[at + NEXT] = n_tasks * seat // n_seats
        queue[at + END] = n_tasks * (seat + 1) // n_seats
        queue[at + LINK], queue[at + HELPING] = SEAT if seat + 1 < n_seats else -at, 0
    n = 0
    for seat in range(1, n_seats):
        if not swap_if(queue, seat * SEAT + STATE, IDLE, CALLED):
            swap_if(queue, seat * SEAT + STATE, ASLEEP, CALLED)
            sleepers[n] = seat
            n += 1
    return n


@kernel
def close(queue: Array, n_seats: int) -> bool:
    """Wait for the workers that have begun. Returns whether the kernel raised on one of them."""
    due = nanoseconds() + LAST_TASK
    for seat in range(1, n_seats):
        swap_if(queue, seat * SEAT + STATE, CALLED, IDLE)  # it would find no task left
        while peek(queue, seat * SEAT + STATE) == BUSY:
            if nanoseconds() > due:  # on a busy machine, giving way costs a whole time slice
                give_way()
    failed = queue[FAILED] != 0
    queue[END], queue[LINK], queue[HELPING], queue[N_RECORDS], queue[FAILED] = CLOSED, 0, 0, 0, 0
    return failed


@kernel
def serve(queue: Array, seat: int, patience: int) -> None:
    """Work at a seat, until it has had no call for so many nanoseconds."""
    state, due = seat * SEAT + STATE, nanoseconds() + patience
    while peek(queue, state) != ASLEEP:
        if peek(queue, state) == CALLED and swap_if(queue, state, CALLED, BUSY):
            record = min(seat, queue[N_RECORDS]) * SEAT + RECORD
            if _replay(queue[record:], queue[seat * SEAT :]):
                queue[FAILED] = 1
            swap_if(queue, state, BUSY, IDLE)
            due = nanoseconds() + patience
        elif nanoseconds() < due:
            give_way()
        elif swap_if(queue, state, IDLE, ASLEEP):
            return


@inline
def span_of(task: int, size: int, n: int) -> tuple[int, int]:
    """The range of a task, when each takes `size` of n items."""
    return task * size, (task + 1) * size if (task + 1) * size < n else n


@intrinsic
def _replay(_: Any, record: Any, seat: Any) -> Any:
    """Make the recorded call from this seat. Returns 1 if it raised, else 0."""

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        starts = [address(context, builder, record, array, [I64(0)], 1) for array in args]
        return builder.call(builder.inttoptr(builder.load(starts[0]), _REPLAY.as_pointer()), starts)

    return types.int64(record, seat), build


def _record(context: Any, builder: Any, start: Any) -> None:
    """Emit code that stores the running function's arguments, and a function that replays them."""
    function = builder.function
    results, arguments = function.args[:2], function.args[2:]  # numba's calling convention
    layout = ir.LiteralStructType([_REPLAY.as_pointer(), *(x.type for x in arguments)])
    assert context.get_abi_sizeof(layout) <= 8 * (SEAT - RECORD)
    replay = ir.Function(builder.module, _REPLAY, builder.module.get_unique_name("replay"))
    replay.linkage = "internal"
    function.attributes.add("noinline")
    record = builder.bitcast(start, layout.as_pointer())
    for i, x in enumerate([replay, *arguments]):
        builder.store(x, cgutils.gep_inbounds(builder, record, 0, i))

    b = ir.IRBuilder(replay.append_basic_block())
    record = b.bitcast(replay.args[0], layout.as_pointer())
    loaded = [b.load(cgutils.gep_inbounds(b, record, 0, 1 + i)) for i in range(len(arguments))]
    loaded[_DATA] = replay.args[1]
    status = b.call(function, [*(b.alloca(x.type.pointee) for x in results), *loaded])
    b.ret(b.zext(b.icmp_signed(">", status, status.type(0)), I64))


class _Claims(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("Claims", types.int64)


@register_model(_Claims)
class _ClaimsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Claims) -> None:
        super().__init__(manager, kind, _WORDS)


@intrinsic
def claim(_: Any, queue: Any) -> Any:
    """`for task in claim(queue)` takes tasks until none is left.

    `queue` is the kernel's first argument. Every call must reach this once, in the kernel itself.
    """

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        def word(i: Any) -> Any:
            return address(context, builder, queue, args[0], [i], 1)

        closed = builder.icmp_signed("==", builder.load(word(I64(END))), I64(CLOSED))
        with builder.if_then(closed, likely=False):
            seat = builder.add(builder.load(word(I64(N_RECORDS))), I64(1))
            builder.store(seat, word(I64(N_RECORDS)))
            _record(context, builder, word(builder.add(builder.mul(seat, I64(SEAT)), I64(RECORD))))
        return word(I64(0))

    return _Claims()(queue), build


@lower_builtin("iternext", _Claims)
@iternext_impl(RefType.UNTRACKED)
def _next_claim(context: Any, b: Any, sig: Any, args: Any, result: Any) -> None:
    own, helping = args[0], b.gep(args[0], [I64(HELPING)])
    look, move_on, done = (b.append_basic_block() for _ in range(3))
    b.branch(look)
    with b.goto_block(look):
        seat = b.gep(own, [b.load(helping)])
        task = b.atomic_rmw("add", b.gep(seat, [I64(NEXT)]), I64(1), "monotonic")
        found = b.icmp_signed("<", task, b.load(b.gep(seat, [I64(END)])))
        b.cbranch(found, done, move_on)
    with b.goto_block(move_on):
        distance = b.add(b.load(helping), b.load(b.gep(seat, [I64(LINK)])))
        b.store(distance, helping)
        b.cbranch(b.icmp_signed("==", distance, I64(0)), done, look)
    b.position_at_end(done)
    result.set_valid(found)
    result.yield_(task)
