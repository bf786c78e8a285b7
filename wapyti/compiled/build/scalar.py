"""The code of `compiled.scalar`'s primitives, and of `len`, `min` and `max`."""

import sys
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from wapyti.compiled.build.arrays import I64, Array, address, indices, length, make_array, size
from wapyti.compiled.build.internals import alloca_once, get_or_insert_function
from wapyti.compiled.scalar import LOCAL
from wapyti.compiled.signature import MOST_WORDS

POINTER = ir.IntType(8).as_pointer()
YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
ENDLESS = I64(1 << 56)  # the length of an array that is only an address


def item_address(context: Any, builder: Any, sig: Any, args: Any, span: int) -> Any:
    """`address` for an intrinsic whose first arguments are an array and an index, or a tuple."""
    index = indices(context, builder, sig.args[1], args[1])
    return address(context, builder, args[0], index, span)


def _word_address(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    return builder.bitcast(item_address(context, builder, sig, args, 8), I64.as_pointer())


@intrinsic
def load_word(_: Any, text: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.load(_word_address(context, builder, sig, args), align=1)

    return types.int64(text, at), build


@intrinsic
def store_word(_: Any, text: Any, at: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, sig: Any, args: Any) -> None:
        builder.store(args[2], _word_address(context, builder, sig, args), align=1)

    return types.void(text, at, types.int64), build


@intrinsic
def fetch_add(_: Any, counter: Any, amount: Any) -> Any:
    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        pointer = address(context, builder, args[0], [I64(0)], 1)
        return builder.atomic_rmw("add", pointer, args[1], "monotonic")

    return types.int64(counter, types.int64), build


@intrinsic
def peek(_: Any, words: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.load_atomic(item_address(context, builder, sig, args, 1), "seq_cst", 8)

    return types.int64(words, at), build


@intrinsic
def swap_if(_: Any, words: Any, at: Any, old: Any, new: Any) -> Any:
    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        pointer = item_address(context, builder, sig, args, 1)
        return builder.extract_value(builder.cmpxchg(pointer, args[2], args[3], "seq_cst"), 1)

    return types.boolean(words, at, types.int64, types.int64), build


@intrinsic
def give_way(_: Any) -> Any:
    def build(context: Any, builder: Any, sig: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(get_or_insert_function(builder.module, kind, YIELD), [])

    return types.void(), build


@intrinsic
def nanoseconds(_: Any) -> Any:
    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        if sys.version_info < (3, 13):  # the same clock, before its name was public
            kind = ir.FunctionType(I64, [])
            read = get_or_insert_function(builder.module, kind, "_PyTime_GetPerfCounter")
            return builder.call(read, [])
        now = alloca_once(builder, I64)
        kind = ir.FunctionType(ir.IntType(32), [now.type])
        builder.call(get_or_insert_function(builder.module, kind, "PyTime_PerfCounterRaw"), [now])
        return builder.load(now)

    return types.int64(), build


def emit_prefetch(builder: Any, pointer: Any, to_write: bool = False) -> None:
    i32 = ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [POINTER, i32, i32, i32])
    function = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    start = builder.bitcast(pointer, POINTER)
    builder.call(function, [start, i32(int(to_write)), i32(3), i32(1)])


def _prefetcher(to_write: bool) -> Any:
    @intrinsic
    def ask_for(_: Any, array: Any, at: Any) -> Any:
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
    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        room = builder.sub(length(builder, args[0]), args[1])
        start = address(context, builder, args[0], [args[1]], 1)
        digits = builder.trunc(args[2], ir.IntType(32))
        # CPython's, which needs no GIL. Windows' C library exports no snprintf.
        kind = ir.FunctionType(digits.type, [POINTER, I64, POINTER], var_arg=True)
        write = get_or_insert_function(builder.module, kind, "PyOS_snprintf")
        form = context.insert_const_string(builder.module, "%.*f")
        return builder.sext(builder.call(write, [start, room, form, digits, args[3]]), I64)

    return types.int64(out, types.int64, types.int64, types.float64), build


@intrinsic
def float_from_bits(_: Any, word: Any) -> Any:
    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.bitcast(args[0], ir.DoubleType())

    return types.float64(types.int64), build


@intrinsic
def fused_multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    real = types.float64
    return real(real, real, real), lambda context, builder, sig, args: builder.fma(*args)


def _on_stack(n: int) -> Any:
    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        data = alloca_once(builder, context.get_data_type(sig.return_type.dtype), size=n)
        return make_array(builder, data, [I64(n)])

    return build


@intrinsic
def local_array(_: Any, like: Any) -> Any:
    return Array(like.dtype)(like), _on_stack(LOCAL)


@intrinsic
def local_words(_: Any) -> Any:
    return Array(types.int64)(), _on_stack(MOST_WORDS)


@intrinsic
def flatten(_: Any, array: Any) -> Any:
    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return make_array(builder, builder.extract_value(args[0], 0), [size(builder, args[0])])

    return Array(array.dtype)(array), build


@intrinsic
def address_of(_: Any, array: Any) -> Any:
    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.ptrtoint(builder.extract_value(args[0], 0), I64)

    return types.int64(array), build


def _view(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    data = builder.inttoptr(args[0], context.get_data_type(sig.return_type.dtype).as_pointer())
    return make_array(builder, data, [ENDLESS])


words_at = intrinsic(lambda _, place: (Array(types.int64)(types.int64), _view))
view_as = intrinsic(lambda _, place, like: (Array(like.dtype)(types.int64, like), _view))


@intrinsic
def call_entry(_: Any, entry: Any, block: Any, results: Any) -> Any:
    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        kind = ir.FunctionType(I64, [POINTER, POINTER]).as_pointer()
        pointers = [builder.inttoptr(x, POINTER) for x in args[1:]]
        return builder.call(builder.inttoptr(args[0], kind), pointers)

    return types.int64(types.int64, types.int64, types.int64), build


@intrinsic
def length_of(_: Any, array: Any) -> Any:
    if not isinstance(array, Array):
        return None
    return types.int64(array), lambda context, builder, sig, args: length(builder, args[0])


def _chooser(sign: str) -> Any:
    """Of two numbers. As in Python, the first stays unless the second is beyond it."""

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        compare = builder.icmp_signed if sig.return_type == types.int64 else builder.fcmp_ordered
        return builder.select(compare(sign, args[1], args[0]), args[1], args[0])

    @intrinsic
    def choose(typing: Any, a: Any, b: Any) -> Any:
        whole = not isinstance(a, types.Float) and not isinstance(b, types.Float)
        kind = types.int64 if whole else typing.unify_types(types.unliteral(a), types.unliteral(b))
        return kind(kind, kind), build

    return choose


least, most = _chooser("<"), _chooser(">")
