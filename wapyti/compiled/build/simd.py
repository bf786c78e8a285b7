"""The code of `compiled.simd`'s vectors."""

import math
import operator
from collections.abc import Callable
from functools import cache, partial, reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from wapyti.compiled.build.arrays import I64, Vector
from wapyti.compiled.build.internals import get_or_insert_function
from wapyti.compiled.build.scalar import item_address
from wapyti.compiled.simd import LANES

I32 = ir.IntType(32)


# Builders of LLVM instructions


def shuffle(builder: Any, a: Any, b: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(lanes)), lanes))


def broadcast(builder: Any, x: Any, lanes: int) -> Any:
    one = builder.insert_element(ir.Constant(ir.VectorType(x.type, lanes), None), x, I32(0))
    return shuffle(builder, one, one, [0] * lanes)


def constant(kind: Any, x: float) -> Any:
    return ir.Constant(kind, [x] * kind.count)


def add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b, flags=["contract"])


def subtract(builder: Any, a: Any, b: Any) -> Any:
    return builder.fsub(a, b, flags=["contract"])


def multiply(builder: Any, a: Any, b: Any) -> Any:
    return builder.fmul(a, b, flags=["contract"])


def larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def magnitude(builder: Any, x: Any) -> Any:
    name = f"llvm.fabs.v{x.type.count}{x.type.element.intrinsic_name}"
    function = get_or_insert_function(builder.module, ir.FunctionType(x.type, [x.type]), name)
    return builder.call(function, [x])


def _polynomial(builder: Any, x: Any, coefficients: list[float]) -> Any:
    """Horner's rule in x^2, over pairs of terms: the chain of steps is half as long."""
    terms, square = [constant(x.type, c) for c in coefficients], multiply(builder, x, x)
    total = terms.pop() if len(terms) % 2 else None
    for low, high in zip(terms[-2::-2], terms[::-2], strict=True):
        pair = add(builder, multiply(builder, high, x), low)
        total = pair if total is None else add(builder, multiply(builder, total, square), pair)
    return total


def _layout(x: Any) -> tuple[Any, Any]:
    """numpy's facts about x's floats, and the integer vector of the same width."""
    info = np.finfo(np.float32 if x.type.element == ir.FloatType() else np.float64)
    return info, ir.VectorType(ir.IntType(info.bits), x.type.count)


@cache
def _exp_series(bits: int) -> list[float]:
    """For |r| <= ln 2 / 2. A fit reaches float32's precision with one term less than Taylor's."""
    if bits == 64:
        return [1 / math.factorial(k) for k in range(13)]
    r = np.cos(np.linspace(0, np.pi, 64)) * math.log(2) / 2
    return [1.0, *np.polyfit(r, np.expm1(r) / r, 4, w=abs(r) / np.exp(r))[::-1].tolist()]


# exp(x) = 2^n exp(r), with n = round(x / ln 2) and a series for r = x - n ln 2.
def _exp(builder: Any, x: Any) -> Any:
    info, integers = _layout(x)
    rounder = constant(x.type, 1.5 * 2.0**info.nmant)  # adding it leaves n in the low bits
    shifted = add(builder, multiply(builder, x, constant(x.type, 1 / math.log(2))), rounder)
    n = builder.fsub(shifted, rounder)
    # ln 2 in two parts, where that shows; n times the first is exact.
    parts = [math.log(2)] if info.bits == 32 else [0.693359375, -2.1219444005469058e-4]
    r = x
    for part in parts:
        r = subtract(builder, r, multiply(builder, n, constant(x.type, part)))
    series = _polynomial(builder, r, _exp_series(info.bits))
    power = builder.shl(builder.bitcast(shifted, integers), constant(integers, info.nmant))
    result = builder.bitcast(builder.add(builder.bitcast(series, integers), power), x.type)
    normal = builder.fcmp_ordered(">", x, constant(x.type, math.log(info.tiny) + 1))
    return builder.select(normal, result, constant(x.type, 0.0))


# log(2^n m) = n ln 2 + 2 atanh((m - 1) / (m + 1)), with m within a factor sqrt(2) of 1.
def _log(builder: Any, x: Any) -> Any:
    info, integers = _layout(x)
    bits, places = builder.bitcast(x, integers), constant(integers, info.nmant)
    lowest = builder.bitcast(constant(x.type, math.sqrt(0.5)), integers)
    n = builder.ashr(builder.sub(bits, lowest), places)
    m = builder.bitcast(builder.sub(bits, builder.shl(n, places)), x.type)
    one = constant(x.type, 1.0)
    s = builder.fdiv(builder.fsub(m, one), builder.fadd(m, one))
    terms = 5 if info.bits == 32 else 10
    series = _polynomial(builder, multiply(builder, s, s), [2 / (2 * k + 1) for k in range(terms)])
    whole = builder.sitofp(builder.trunc(n, ir.VectorType(I32, x.type.count)), x.type)
    whole = multiply(builder, whole, constant(x.type, math.log(2)))
    normal = builder.fcmp_ordered(">=", x, constant(x.type, float(info.tiny)))
    result = add(builder, multiply(builder, s, series), whole)
    return builder.select(normal, result, constant(x.type, -math.inf))


def sum_each(builder: Any, vectors: list[Any]) -> Any:
    """A plain vector whose lane i is the total of the i-th of LANES vectors, of any width."""
    # Neighbouring lanes go last, since LLVM sums those with a slow instruction.
    for bit in (4, 2, 1):
        n, pairs = vectors[0].type.count, zip(vectors[:bit], vectors[bit:], strict=True)
        if n == bit:  # two fit side by side
            vectors = [shuffle(builder, x, y, list(range(2 * n))) for x, y in pairs]
            continue
        kept = [i + n * bool(i & bit) for i in range(n)]
        moved = [i ^ bit for i in kept]
        vectors = [
            add(builder, shuffle(builder, x, y, kept), shuffle(builder, x, y, moved))
            for x, y in pairs
        ]
    (x,) = vectors
    starts = range(0, x.type.count, LANES)
    parts = [shuffle(builder, x, x, list(range(at, at + LANES))) for at in starts]
    return reduce(partial(add, builder), parts)


def _fold(combine: Callable[..., Any]) -> Callable[..., Any]:
    def build(builder: Any, x: Any) -> Any:
        while (half := x.type.count // 2) > 0:
            low, high = list(range(half)), list(range(half, 2 * half))
            x = combine(builder, shuffle(builder, x, x, low), shuffle(builder, x, x, high))
        return builder.extract_element(x, I32(0))

    return build


def _where_positive(builder: Any, x: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, constant(x.type, 0.0)), a, b)


def _greater_mask(builder: Any, a: Any, b: Any) -> Any:
    return builder.zext(
        builder.bitcast(builder.fcmp_ordered(">", a, b), ir.IntType(a.type.count)), I64
    )


# What kernels call


def _result(operands: Any, returns: Any) -> Any:
    vectors = [kind for kind in operands if isinstance(kind, Vector)]
    return (returns(vectors[0]) if returns else vectors[0]) if vectors else None


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """`emit` takes vectors, so scalar operands are broadcast."""

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        vector = _result(sig.args, None)
        vectors = [
            x
            if isinstance(k, Vector)
            else broadcast(builder, context.cast(builder, x, k, vector.dtype), vector.lanes)
            for x, k in zip(args, sig.args, strict=True)
        ]
        return emit(builder, *vectors)

    return build


def _operator(name: Any, emit: Callable[..., Any]) -> None:
    type_callable(name)(lambda _: lambda a, b: _result([a, b], None))
    lower_builtin(name, Vector, types.Any)(_lowering(emit))
    lower_builtin(name, types.Number, Vector)(_lowering(emit))


def _function(emit: Callable[..., Any], arity: int, returns: Any = None) -> Any:
    def define(*operands: Any) -> Any:
        result = _result(operands, returns)
        return result and (result(*operands), _lowering(emit))

    typers = [
        lambda _, a: define(a),
        lambda _, a, b: define(a, b),
        lambda _, a, b, c: define(a, b, c),
    ]
    return intrinsic(typers[arity - 1])


_operator(operator.add, add)
_operator(operator.sub, subtract)
_operator(operator.mul, multiply)
_operator(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
vmax = _function(larger, 2)
vmin = _function(smaller, 2)
vabs = _function(magnitude, 1)
vexp = _function(_exp, 1)
vlog = _function(_log, 1)
where_positive = _function(_where_positive, 3)
greater_mask = _function(_greater_mask, 2, lambda _: types.int64)
lane_sum = _function(_fold(add), 1, lambda kind: kind.dtype)
lane_max = _function(_fold(larger), 1, lambda kind: kind.dtype)
lane_min = _function(_fold(smaller), 1, lambda kind: kind.dtype)


def _over_labels(combine: Callable[..., Any]) -> Any:
    """An abreast vector has one label, and so is its own result."""

    def define(_: Any, x: Any) -> Any:
        if x.abreast:
            return x(x), lambda context, builder, sig, args: args[0]
        return x.dtype(x), _lowering(_fold(combine))

    return intrinsic(define)


label_sum, label_max = _over_labels(add), _over_labels(larger)


def _vector_of(array: Any) -> Vector:
    return array.dtype if isinstance(array.dtype, Vector) else Vector(array.dtype)


def _per_vector(array: Any) -> int:
    return 1 if isinstance(array.dtype, Vector) else LANES


@intrinsic
def per_vector(_: Any, array: Any) -> Any:
    return types.int64(array), lambda context, builder, sig, args: I64(_per_vector(array))


@intrinsic
def lane_of(_: Any, x: Any, lane: Any) -> Any:
    return x.dtype(x, types.int64), lambda context, builder, sig, args: builder.extract_element(
        *args
    )


def _pointer(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    first = item_address(context, builder, sig, args, _per_vector(sig.args[0]))
    return builder.bitcast(first, context.get_value_type(_vector_of(sig.args[0])).as_pointer())


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, sig, args), align=4)

    return _vector_of(array)(array, at), build


@intrinsic
def store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def build(context: Any, builder: Any, sig: Any, args: Any) -> None:
        builder.store(args[2], _pointer(context, builder, sig, args), align=4)

    return types.void(array, at, _vector_of(array)), build


@intrinsic
def splat(_: Any, like: Any, x: Any) -> Any:
    kind = _vector_of(like)

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        if x == kind:
            return args[1]
        return broadcast(builder, context.cast(builder, args[1], x, kind.dtype), kind.lanes)

    return kind(like, x), build
