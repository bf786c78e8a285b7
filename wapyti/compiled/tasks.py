"""The queue through which a kernel's threads share its tasks.

Calling a kernel from Python on each thread would line the threads up for the GIL. So one thread
does all the calling. On a closed queue a call only records its arguments. The queue is then opened,
and workers, who wait in compiled code, each take a ticket and replay a record.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.scalar import I64, address, fetch_add, give_way, peek, swap_if

# A queue's int64 words. Those that idle workers watch are on a cache line of their own.
NEXT, N_TASKS = 0, 1  # N_TASKS is CLOSED between runs
TICKETS, UNFINISHED, AWAKE, FAILED, N_RECORDS = range(16, 21)
RECORDS, RECORD_WORDS = 32, 1024  # a record is a function's address, then its arguments
CLOSED = -1

_REPLAY = ir.FunctionType(I64, [I64.as_pointer()])


def make_queue(n_workers: int) -> Array:
    queue = np.zeros(RECORDS + n_workers * RECORD_WORDS, np.int64)
    queue[AWAKE] = 1
    serve(queue, 0)  # load both kernels now: on a worker or in a `finally` it could be cut short
    close(queue)
    return queue


@kernel
def offer(queue: Array, n_tasks: int, n_workers: int) -> int:
    """Open the queue. Returns how many more threads must call `serve`."""
    queue[NEXT], queue[N_TASKS], queue[UNFINISHED] = 0, n_tasks, n_workers
    fetch_add(queue, TICKETS, n_workers)
    asleep = max(n_workers - peek(queue, AWAKE), 0)
    fetch_add(queue, AWAKE, asleep)
    return asleep


@kernel
def close(queue: Array) -> bool:
    """Wait for the workers that have begun. Returns whether the kernel raised on one of them."""
    while peek(queue, UNFINISHED):
        if _take_ticket(queue):  # a worker that came now would find no task left
            fetch_add(queue, UNFINISHED, -1)
        else:
            give_way()
    failed = queue[FAILED] != 0
    queue[N_TASKS], queue[N_RECORDS], queue[FAILED] = CLOSED, 0, 0
    return failed


@kernel
def serve(queue: Array, patience: int) -> None:
    """Work for the queue, until it has had no ticket so many times in a row."""
    idle = 0
    while True:
        ticket = _take_ticket(queue)
        if ticket:
            record = RECORDS + (min(ticket, queue[N_RECORDS]) - 1) * RECORD_WORDS
            fetch_add(queue, FAILED, _replay(queue[record:]))
            fetch_add(queue, UNFINISHED, -1)
            idle = 0
        elif idle < patience:
            give_way()
            idle += 1
        else:
            fetch_add(queue, AWAKE, -1)
            if not peek(queue, TICKETS):  # else `offer` may have counted on this thread
                return
            fetch_add(queue, AWAKE, 1)


@inline
def span_of(task: int, size: int, n: int) -> tuple[int, int]:
    """The range of a task, when each takes `size` of n items."""
    return task * size, (task + 1) * size if (task + 1) * size < n else n


@inline
def _take_ticket(queue: Array) -> int:
    """Its number, from 1, or 0."""
    ticket = peek(queue, TICKETS)
    while ticket and not swap_if(queue, TICKETS, ticket, ticket - 1):
        ticket = peek(queue, TICKETS)
    return ticket


@intrinsic
def _replay(_: Any, record: Any) -> Any:
    """Make the recorded call. Returns 1 if it raised, else 0."""

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        start = address(context, builder, record, args[0], [I64(0)], RECORD_WORDS)
        return builder.call(builder.inttoptr(builder.load(start), _REPLAY.as_pointer()), [start])

    return types.int64(record), build


def _record(context: Any, builder: Any, start: Any) -> None:
    """Emit code that stores the running function's arguments, and a function that replays them."""
    function = builder.function
    results, arguments = function.args[:2], function.args[2:]  # numba's calling convention
    layout = ir.LiteralStructType([_REPLAY.as_pointer(), *(x.type for x in arguments)])
    assert context.get_abi_sizeof(layout) <= 8 * RECORD_WORDS
    replay = ir.Function(builder.module, _REPLAY, builder.module.get_unique_name("replay"))
    replay.linkage = "internal"
    function.attributes.add("noinline")
    record = builder.bitcast(start, layout.as_pointer())
    for i, x in enumerate([replay, *arguments]):
        builder.store(x, cgutils.gep_inbounds(builder, record, 0, i))

    b = ir.IRBuilder(replay.append_basic_block())
    record = b.bitcast(replay.args[0], layout.as_pointer())
    loaded = [b.load(cgutils.gep_inbounds(b, record, 0, 1 + i)) for i in range(len(arguments))]
    status = b.call(function, [*(b.alloca(x.type.pointee) for x in results), *loaded])
    b.ret(b.zext(b.icmp_signed(">", status, status.type(0)), I64))


class _Claims(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("Claims", types.int64)


@register_model(_Claims)
class _ClaimsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Claims) -> None:
        super().__init__(manager, kind, I64.as_pointer())


@intrinsic
def claim(_: Any, queue: Any) -> Any:
    """`for task in claim(queue)` takes tasks until none is left. Once, in the kernel itself."""

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        def word(i: Any, span: int = 1) -> Any:
            return address(context, builder, queue, args[0], [i], span)

        closed = builder.icmp_signed("==", builder.load(word(I64(N_TASKS))), I64(CLOSED))
        with builder.if_then(closed, likely=False):
            n = builder.atomic_rmw("add", word(I64(N_RECORDS)), I64(1), "monotonic")
            start = builder.add(I64(RECORDS), builder.mul(n, I64(RECORD_WORDS)))
            _record(context, builder, word(start, RECORD_WORDS))
        return word(I64(NEXT))

    return _Claims()(queue), build


@lower_builtin("iternext", _Claims)
@iternext_impl(RefType.UNTRACKED)
def _next_claim(context: Any, builder: Any, sig: Any, args: Any, result: Any) -> None:
    task = builder.atomic_rmw("add", args[0], I64(1), "monotonic")
    n_tasks = builder.load(builder.gep(args[0], [I64(N_TASKS)]))
    result.set_valid(builder.icmp_signed("<", task, n_tasks))
    result.yield_(task)
