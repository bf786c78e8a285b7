"""The code of `compiled.sweeps`.

The number of registers in a tile must be known when compiling and the width is not, so several tile
sizes are emitted and chosen among at run time.
"""

import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from wapyti.compiled.abreast import WIDE
from wapyti.compiled.build.arrays import I64, address, length
from wapyti.compiled.build.internals import alloca_once_value, for_range, for_range_slice
from wapyti.compiled.build.scalar import emit_prefetch
from wapyti.compiled.build.simd import (
    add,
    broadcast,
    constant,
    larger,
    magnitude,
    multiply,
    shuffle,
    smaller,
    subtract,
    sum_each,
)
from wapyti.compiled.simd import LANES
from wapyti.compiled.sweeps import ROWS_AHEAD

TILE_BYTES = 256  # eight AVX2 registers


class _Emitter:
    """Emits code that reads an intrinsic's arguments, which it names by position."""

    def __init__(self, context: Any, builder: Any, sig: Any, args: Any) -> None:
        self.context, self.builder, self.kinds, self.args = context, builder, sig.args, args
        self.item = context.get_value_type(sig.args[0].dtype)
        self.tile = TILE_BYTES * 8 // sig.args[0].dtype.bitwidth

    def length(self, arg: int, axis: int = 0) -> Any:
        return length(self.builder, self.args[arg], axis)

    def pointer(self, arg: int, index: list[Any], lanes: int) -> Any:
        first = address(self.context, self.builder, self.args[arg], index, lanes)
        return self.builder.bitcast(first, ir.VectorType(self.item, lanes).as_pointer())

    def vector(self, arg: int, index: list[Any], lanes: int) -> Any:
        return self.builder.load(self.pointer(arg, index, lanes), align=4)

    def scalar(self, arg: int, index: Any) -> Any:
        kind = self.kinds[arg]
        x = self.builder.load(address(self.context, self.builder, self.args[arg], [index], 1))
        wanted = types.int64 if isinstance(kind.dtype, types.Integer) else self.kinds[0].dtype
        return self.context.cast(self.builder, x, kind.dtype, wanted)

    def factor(self, arg: int, index: Any) -> Any:
        """`scalar`, or 1 if the argument is None."""
        return self.item(1) if self.kinds[arg] == types.none else self.scalar(arg, index)

    def pieces(self, at: Any, width: int) -> list[tuple[Any, int]]:
        """The first column and the lanes of a tile's vectors, each as wide as the processor's."""
        most = max(WIDE, LANES)
        return [(self.builder.add(at, I64(c)), min(most, width - c)) for c in range(0, width, most)]

    def sweep(
        self,
        count: Any,
        pick: Callable[[Any], tuple[Any, Any]],
        step: Callable[[Any, Any, Any, Any], Any],
        start: float | None,
        merge: Callable[..., Any] | None = None,
        column: Any = None,
    ) -> None:
        """out = fold of step(total, factor, matrix[row], at) over (row, factor) = pick(k).

        Arguments 0 and 1 are `out` and `matrix`. The fold begins at `start`, or at `out` if that
        is None. With `merge`, narrow tiles run two chains, to hide the latency of each step.
        """
        builder = self.builder

        def tile(at: Any, width: int) -> None:
            pieces = self.pieces(at, width)
            chains = [
                [self.total(where, lanes, start or 0.0 if i else start) for where, lanes in pieces]
                for i in range(2 if merge and 2 * width <= self.tile else 1)
            ]

            def advance(k: Any, totals: list[Any]) -> None:
                row, factor = pick(k)
                for total, (where, lanes) in zip(totals, pieces, strict=True):
                    source = where if column is None else builder.add(where, column)
                    x = self.vector(1, [row, source], lanes)
                    scale = broadcast(builder, factor, lanes)
                    builder.store(step(builder.load(total), scale, x, where), total)

            stride = I64(len(chains))
            even = builder.sub(count, builder.urem(count, stride))
            with for_range_slice(builder, I64(0), even, stride) as (k, _):
                for i, totals in enumerate(chains):
                    advance(builder.add(k, I64(i)), totals)
            with builder.if_then(builder.icmp_signed("<", even, count)):
                advance(even, chains[0])
            for i, (where, lanes) in enumerate(pieces):
                results = [builder.load(totals[i]) for totals in chains]
                result = merge(builder, *results) if merge and len(results) > 1 else results[0]
                builder.store(result, self.pointer(0, [where], lanes), align=4)

        self.each_tile(tile)

    def total(self, where: Any, lanes: int, start: float | None) -> Any:
        kind = ir.VectorType(self.item, lanes)
        first = self.vector(0, [where], lanes) if start is None else constant(kind, start)
        return alloca_once_value(self.builder, first)

    def each_tile(self, tile: Callable[[Any, int], None]) -> None:
        """Cover the width with whole tiles, then with narrow ones, of which few sizes suffice."""
        builder, width, narrow = self.builder, self.length(0), 4 * LANES
        covered = builder.and_(width, I64(-self.tile if self.tile > narrow else 0))
        if self.tile > narrow:
            with for_range_slice(builder, I64(0), covered, I64(self.tile)) as (at, _):
                tile(at, self.tile)
        self.narrow_tiles(covered, width, narrow, tile)

    def narrow_tiles(
        self, start: Any, width: Any, narrow: int, tile: Callable[[Any, int], None]
    ) -> None:
        builder = self.builder
        with for_range_slice(builder, start, width, I64(narrow)) as (at, _):
            whole, done = builder.append_basic_block(), builder.append_basic_block()
            switch = builder.switch(builder.sub(width, at), whole)
            for lanes in range(LANES, narrow + 1, LANES):
                block = whole if lanes == narrow else builder.append_basic_block()
                if block is not whole:
                    switch.add_case(I64(lanes), block)
                builder.position_at_end(block)
                tile(at, lanes)
                builder.branch(done)
            builder.position_at_end(done)

    def multiply_add(self, total: Any, factor: Any, x: Any, _: Any) -> Any:
        return add(self.builder, total, multiply(self.builder, factor, x))


def _emitting(emit: Callable[[_Emitter], None]) -> Callable[..., None]:
    return lambda context, builder, sig, args: emit(_Emitter(context, builder, sig, args))


@intrinsic
def add_rows(_: Any, out: Any, matrix: Any, rows: Any, factors: Any, n: Any, column: Any) -> Any:
    def emit(e: _Emitter) -> None:
        def pick(k: Any) -> tuple[Any, Any]:
            return e.scalar(2, k), e.scalar(3, k)

        e.sweep(e.args[4], pick, e.multiply_add, None, column=e.args[5])

    return types.void(out, matrix, rows, factors, types.int64, types.int64), _emitting(emit)


@intrinsic
def add_picked(_: Any, out: Any, matrix: Any, ids: Any, first: Any, end: Any, slots: Any) -> Any:
    def emit(e: _Emitter) -> None:
        def pick(k: Any) -> tuple[Any, Any]:
            row = e.scalar(2, e.builder.add(k, e.args[3]))
            return row if slots == types.none else e.scalar(5, row), e.item(1)

        def step(total: Any, _: Any, x: Any, at: Any) -> Any:
            return add(e.builder, total, x)

        merge = add if out.dtype == types.float32 and slots != types.none else None
        e.sweep(e.builder.sub(e.args[4], e.args[3]), pick, step, None, merge)

    return types.void(out, matrix, ids, types.int64, types.int64, slots), _emitting(emit)


@intrinsic
def add_shrunk(_: Any, out: Any, matrix: Any, ids: Any, factors: Any, amounts: Any) -> Any:
    def emit(e: _Emitter) -> None:
        b, picked = e.builder, []

        def pick(k: Any) -> tuple[Any, Any]:
            picked.append(e.factor(3, k))
            return (row := e.scalar(2, k)), e.scalar(4, row)

        def step(total: Any, amount: Any, x: Any, at: Any) -> Any:
            kept = subtract(b, x, smaller(b, larger(b, x, b.fneg(amount)), amount))
            return e.multiply_add(total, broadcast(b, picked[-1], x.type.count), kept, at)

        e.sweep(e.length(2), pick, step, None)

    return types.void(out, matrix, ids, factors, amounts), _emitting(emit)


@intrinsic
def add_to_rows(_: Any, row: Any, matrix: Any, ids: Any, factors: Any, rate: Any) -> Any:
    def emit(e: _Emitter) -> None:
        b = e.builder

        def tile(at: Any, width: int) -> None:
            pieces = e.pieces(at, width)
            steps = [
                multiply(b, e.vector(0, [c], n), broadcast(b, e.args[4], n)) for c, n in pieces
            ]
            with for_range(b, e.length(2)) as loop:
                target, factor = e.scalar(2, loop.index), e.factor(3, loop.index)
                for x, (c, n) in zip(steps, pieces, strict=True):
                    total = e.multiply_add(
                        e.vector(1, [target, c], n), broadcast(b, factor, n), x, c
                    )
                    b.store(total, e.pointer(1, [target, c], n), align=4)

        e.each_tile(tile)

    return types.void(row, matrix, ids, factors, row.dtype), _emitting(emit)


@intrinsic
def add_moments(_: Any, out: Any, matrix: Any, rows: Any, factors: Any, n: Any, inv: Any) -> Any:
    def emit(e: _Emitter) -> None:
        b, width = e.builder, e.length(1, 1)
        last = b.sub(e.length(2), I64(1))

        def tile(at: Any, lanes: int) -> None:
            pieces = e.pieces(at, lanes)
            places = [*pieces, *((b.add(c, width), n) for c, n in pieces)]
            totals = [e.total(place, n, None) for place, n in places]
            is_last = b.icmp_signed(">=", end := b.add(at, I64(lanes)), width)
            with for_range(b, e.args[4]) as loop:
                row, factor = e.scalar(2, loop.index), e.factor(3, loop.index)
                ahead = b.add(loop.index, I64(ROWS_AHEAD))
                later = e.scalar(2, b.select(b.icmp_signed("<", ahead, last), ahead, last))
                # Ask for this row's next tile, or after its last for a later row's first.
                soon = e.pointer(
                    1, [b.select(is_last, later, row), b.select(is_last, I64(0), end)], 1
                )
                for c in sorted({*range(0, lanes, 2 * LANES), lanes - LANES}):  # each cache line
                    emit_prefetch(b, b.gep(soon, [I64(c)]))
                for (c, n), first, second in zip(
                    pieces, totals, totals[len(pieces) :], strict=False
                ):
                    r, x = e.vector(1, [row, c], n), broadcast(b, factor, n)
                    size, inverse = magnitude(b, r), broadcast(b, e.args[5], n)
                    rest = subtract(b, constant(r.type, 1.0), multiply(b, size, inverse))
                    r, size = multiply(b, r, x), multiply(b, size, multiply(b, x, x))
                    b.store(add(b, b.load(first), r), first)
                    b.store(e.multiply_add(b.load(second), size, rest, c), second)
            for (place, n), total in zip(places, totals, strict=True):
                b.store(b.load(total), e.pointer(0, [place], n), align=4)

        e.narrow_tiles(I64(0), width, 4 * max(WIDE, LANES), tile)

    return types.void(out, matrix, rows, factors, types.int64, out.dtype), _emitting(emit)


# A step takes four values of p, so that each load serves several products.
@intrinsic
def sum_outer(_: Any, out: Any, left: Any, right: Any, rows: Any, n: Any, low: Any) -> Any:
    def emit(e: _Emitter) -> None:
        b, width = e.builder, e.length(2, 1)
        height = b.udiv(e.length(0), width)
        last = b.sub(height, I64(1))

        def tile(at: Any, lanes: int) -> None:
            columns = [b.add(at, I64(c)) for c in range(0, lanes, LANES)]
            with for_range_slice(b, I64(0), height, I64(4)) as (first, _):
                ps = [b.add(first, I64(i)) for i in range(4)]  # past the end, repeat the last
                ps = [b.select(b.icmp_signed("<", p, last), p, last) for p in ps]
                totals = [[e.total(c, LANES, 0.0) for c in columns] for _ in ps]
                with for_range(b, e.args[4]) as loop:
                    row = e.scalar(3, loop.index)
                    xs = [e.vector(2, [row, c], LANES) for c in columns]
                    for p, mine in zip(ps, totals, strict=True):
                        one = e.vector(1, [row, b.add(p, e.args[5])], 1)
                        factor = shuffle(b, one, one, [0] * LANES)
                        for x, total in zip(xs, mine, strict=True):
                            b.store(e.multiply_add(b.load(total), factor, x, at), total)
                for p, mine in zip(ps, totals, strict=True):
                    for c, total in zip(columns, mine, strict=True):
                        where = e.pointer(0, [b.add(b.mul(p, width), c)], LANES)
                        b.store(b.load(total), where, align=4)

        e.narrow_tiles(I64(0), width, 3 * LANES, tile)

    return types.void(out, left, right, rows, types.int64, types.int64), _emitting(emit)


@intrinsic
def vector_matrix(_: Any, out: Any, matrix: Any, vector: Any, n: Any) -> Any:
    def emit(e: _Emitter) -> None:
        e.sweep(e.args[3], lambda p: (p, e.scalar(2, p)), e.multiply_add, 0.0, add)

    return types.void(out, matrix, vector, types.int64), _emitting(emit)


@intrinsic
def max_plus(_: Any, out: Any, matrix: Any, vector: Any, rows: Any, extra: Any) -> Any:
    def emit(e: _Emitter) -> None:
        def pick(k: Any) -> tuple[Any, Any]:
            p = e.scalar(3, k)
            return p, e.scalar(2, p)

        def step(best: Any, before: Any, x: Any, at: Any) -> Any:
            score = add(e.builder, x, e.vector(4, [at], x.type.count))
            return larger(e.builder, add(e.builder, before, score), best)

        e.sweep(e.length(3), pick, step, -math.inf, larger)

    return types.void(out, matrix, vector, rows, extra), _emitting(emit)


@intrinsic
def matrix_vector(_: Any, out: Any, matrix: Any, vector: Any) -> Any:
    def emit(e: _Emitter) -> None:
        b, width = e.builder, e.length(0)
        with for_range_slice(b, I64(0), width, I64(LANES)) as (p, _):
            zero = constant(ir.VectorType(e.item, LANES), 0.0)
            totals = [alloca_once_value(b, zero) for _ in range(LANES)]
            with for_range_slice(b, I64(0), width, I64(LANES)) as (c, _):
                factor = e.vector(2, [c], LANES)
                for i, total in enumerate(totals):
                    x = e.vector(1, [b.add(p, I64(i)), c], LANES)
                    b.store(e.multiply_add(b.load(total), factor, x, c), total)
            sums = sum_each(b, [b.load(total) for total in totals])
            b.store(sums, e.pointer(0, [p], LANES), align=4)

    return types.void(out, matrix, vector), _emitting(emit)
