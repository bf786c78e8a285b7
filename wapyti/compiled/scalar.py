"""Machine operations on single values that numba does not expose."""

import time
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

I64 = ir.IntType(64)
LOCAL = 64  # entries in a local array


def address(context: Any, builder: Any, kind: Any, array: Any, index: list[Any], span: int) -> Any:
    """A pointer to `span` items from array[index]. NUMBA_BOUNDSCHECK checks a span above 0."""
    view = context.make_array(kind)(context, builder, array)
    if checked := bool(context.enable_boundscheck and span):
        last = [*index[:-1], builder.add(index[-1], I64(span - 1))]
        cgutils.get_item_pointer(context, builder, kind, view, last, boundscheck=True)
    return cgutils.get_item_pointer(context, builder, kind, view, index, boundscheck=checked)


def item_address(context: Any, builder: Any, sig: Any, args: Any, span: int) -> Any:
    """`address` for an intrinsic whose first arguments are an array and an index, or a tuple."""
    array, at = sig.args[:2]
    if isinstance(at, types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, args[1]), at, strict=True)
    else:
        parts = zip([args[1]], [at], strict=True)
    index = [context.cast(builder, x, kind, types.int64) for x, kind in parts]
    return address(context, builder, array, args[0], index, span)


def _word_address(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.bitcast(item_address(context, builder, sig, args, 8), I64.as_pointer())


@intrinsic
def load_word(_: Any, text: Any, at: Any) -> Any:
    """The 8 bytes at text[at], as an int64."""

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.load(_word_address(context, builder, sig, args), align=1)

    return types.int64(text, at), build


@intrinsic
def store_word(_: Any, text: Any, at: Any, word: Any) -> Any:
    """Write an int64 to the 8 bytes at text[at]."""

    def build(context: Any, builder: Any, sig: Any, args: Any) -> None:
        builder.store(args[2], _word_address(context, builder, sig, args), align=1)

    return types.void(text, at, types.int64), build


@intrinsic
def fetch_add(_: Any, counter: Any, amount: Any) -> Any:
    """Add to the int64 counter[0] atomically, and return what it held."""

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        pointer = address(context, builder, sig.args[0], args[0], [I64(0)], 1)
        return builder.atomic_rmw("add", pointer, args[1], "monotonic")

    return types.int64(counter, types.int64), build


@intrinsic
def peek(_: Any, words: Any, at: Any) -> Any:
    """The int64 words[at], which other threads change."""

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.load_atomic(item_address(context, builder, sig, args, 1), "seq_cst", 8)

    return types.int64(words, at), build


@intrinsic
def swap_if(_: Any, words: Any, at: Any, old: Any, new: Any) -> Any:
    """Atomically, set the int64 words[at] to `new` if it is `old`. Returns whether it was."""

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        pointer = item_address(context, builder, sig, args, 1)
        return builder.extract_value(builder.cmpxchg(pointer, args[2], args[3], "seq_cst"), 1)

    return types.boolean(words, at, types.int64, types.int64), build


@intrinsic
def give_way(_: Any) -> Any:
    """Let other threads have this core, if any want it."""

    def build(context: Any, builder: Any, sig: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "sched_yield"), [])

    return types.void(), build


@intrinsic
def nanoseconds(_: Any) -> Any:
    """The time on a clock that never goes back."""

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        i32, now = ir.IntType(32), cgutils.alloca_once(builder, I64, size=2)
        kind = ir.FunctionType(i32, [i32, now.type])
        read = cgutils.get_or_insert_function(builder.module, kind, "clock_gettime")
        builder.call(read, [i32(time.CLOCK_MONOTONIC), now])
        whole, rest = (builder.load(builder.gep(now, [I64(i)])) for i in (0, 1))
        return builder.add(builder.mul(whole, I64(10**9)), rest)

    return types.int64(), build


def emit_prefetch(builder: Any, pointer: Any, to_write: bool = False) -> None:
    i32 = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, i32, i32, i32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    start = builder.bitcast(pointer, cgutils.voidptr_t)
    builder.call(function, [start, i32(int(to_write)), i32(3), i32(1)])


def _prefetcher(to_write: bool) -> Any:
    @intrinsic
    def ask_for(_: Any, array: Any, at: Any) -> Any:
        """Start loading array[at] into the cache. It is only a hint, and may lie past the end."""

        def build(context: Any, builder: Any, sig: Any, args: Any) -> None:
            emit_prefetch(builder, item_address(context, builder, sig, args, 0), to_write)

        return types.void(array, at), build

    return ask_for


prefetch, prefetch_to_write = _prefetcher(False), _prefetcher(True)


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, sig, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest bit set."""

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.int64), build


@intrinsic
def float_bits(_: Any, x: Any) -> Any:
    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.bitcast(args[0], I64)

    return types.int64(types.float64), build


@intrinsic
def print_fixed(_: Any, out: Any, at: Any, decimals: Any, x: Any) -> Any:
    """C's %.*f into out[at:]. Returns the length."""

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        room = builder.sub(context.make_array(out)(context, builder, args[0]).nitems, args[1])
        start = address(context, builder, out, args[0], [args[1]], 1)
        digits = builder.trunc(args[2], ir.IntType(32))
        return builder.sext(cgutils.snprintf(builder, start, room, "%.*f", digits, args[3]), I64)

    return types.int64(out, types.int64, types.int64, types.float64), build


def _vector(context: Any, builder: Any, dtype: Any, data: Any, length: Any) -> Any:
    from numba.np.arrayobj import populate_array  # slow to import, and cached kernels need none

    size = I64(context.get_abi_sizeof(context.get_data_type(dtype)))
    array = context.make_array(types.Array(dtype, 1, "C"))(context, builder)
    populate_array(array, data, [length], [size], size, meminfo=None)
    return array._getvalue()


@intrinsic
def local_array(_: Any, like: Any) -> Any:
    """LOCAL items of like's dtype, on the caller's stack."""

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        data = cgutils.alloca_once(builder, context.get_data_type(like.dtype), size=LOCAL)
        return _vector(context, builder, like.dtype, data, I64(LOCAL))

    return types.Array(like.dtype, 1, "C")(like), build


@intrinsic
def flatten(_: Any, array: Any) -> Any:
    """A 1-D view of a contiguous array, without the run-time call that `reshape` makes."""

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        view = context.make_array(array)(context, builder, args[0])
        return _vector(context, builder, array.dtype, view.data, view.nitems)

    return types.Array(array.dtype, 1, "C")(array), build


@intrinsic
def fused_multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, rounded once."""
    real = types.float64
    return real(real, real, real), lambda context, builder, sig, args: builder.fma(*args)
