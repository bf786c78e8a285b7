"""The code of `compiled.abreast`."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from wapyti.compiled.abreast import WIDE
from wapyti.compiled.build.arrays import I64, Array, Vector, address, length, make_array
from wapyti.compiled.build.internals import alloca_once_value, for_range, for_range_slice
from wapyti.compiled.build.simd import add, broadcast, constant, multiply, shuffle, sum_each
from wapyti.compiled.simd import LANES

WHOLE = ir.VectorType(ir.FloatType(), WIDE)
PIECE = ir.VectorType(ir.FloatType(), min(WIDE, LANES))  # lies within one row and one vector


@intrinsic
def abreast(_: Any, array: Any) -> Any:
    kind = Array(Vector(array.dtype, abreast=True), array.ndim - 1)

    def build(context: Any, b: Any, sig: Any, args: Any) -> Any:
        items = context.get_data_type(kind.dtype).as_pointer()
        shape = [length(b, args[0], axis) for axis in range(kind.ndim)]
        return make_array(b, b.bitcast(b.extract_value(args[0], 0), items), shape)

    return kind(array), build


@intrinsic
def to_double(_: Any, x: Any) -> Any:
    def build(context: Any, b: Any, sig: Any, args: Any) -> Any:
        return b.fpext(args[0], context.get_value_type(sig.return_type))

    return Vector(types.float64, x.abreast)(x), build


def _regroup(b: Any, vectors: list[Any], lanes: int) -> list[Any]:
    """The same floats in the same order, so many to a vector."""
    while vectors[0].type.count < lanes:
        both = list(range(2 * vectors[0].type.count))
        vectors = [shuffle(b, x, y, both) for x, y in zip(vectors[::2], vectors[1::2], strict=True)]
    parts = [list(range(at, at + lanes)) for at in range(0, vectors[0].type.count, lanes)]
    return [shuffle(b, x, x, part) for x in vectors for part in parts]


def _unzip(b: Any, vectors: list[Any]) -> list[Any]:
    """The even floats, then the odd ones. Three times over, it transposes rows of LANES."""
    pairs, n = list(zip(vectors[::2], vectors[1::2], strict=True)), vectors[0].type.count
    return [shuffle(b, x, y, list(range(odd, 2 * n, 2))) for odd in (0, 1) for x, y in pairs]


def _zip(b: Any, vectors: list[Any]) -> list[Any]:
    """The inverse of `_unzip`."""
    order, half = [i // 2 + i % 2 * WIDE for i in range(2 * WIDE)], len(vectors) // 2
    pairs = zip(vectors[:half], vectors[half:], strict=True)
    return [shuffle(b, x, y, part) for x, y in pairs for part in (order[:WIDE], order[WIDE:])]


def _item(context: Any, b: Any, array: Any, *index: Any) -> Any:
    return b.load(address(context, b, array, list(index), 1), align=4)


def _pieces(context: Any, b: Any, matrix: Any, row: Any, column: Any) -> list[Any]:
    """Pointers to the LANES floats from matrix[row, column] on."""
    first = b.bitcast(address(context, b, matrix, [row, column], LANES), PIECE.as_pointer())
    return [b.gep(first, [I64(i)]) for i in range(LANES // PIECE.count)]


def _store_labels(context: Any, b: Any, row: Any, first: Any, vectors: list[Any]) -> None:
    """row[first:] = the vectors, as far as the row goes."""
    done = b.append_basic_block()
    for i, x in enumerate(vectors):
        label, going_on = b.add(first, I64(i)), b.append_basic_block()
        b.cbranch(b.icmp_signed("<", label, length(b, row)), going_on, done)
        b.position_at_end(going_on)
        b.store(x, address(context, b, row, [label], 1), align=4)
    b.branch(done)
    b.position_at_end(done)


def _below(b: Any, i: Any, end: Any) -> Any:
    """i, or the last index before `end`."""
    return b.select(b.icmp_signed("<", i, end), i, b.sub(end, I64(1)))


def _rows(context: Any, b: Any, firsts: Any, t: Any, n_lanes: Any) -> list[Any]:
    return [b.add(_item(context, b, firsts, _below(b, I64(i), n_lanes)), t) for i in range(WIDE)]


@intrinsic
def to_lanes(_: Any, row: Any, matrix: Any, firsts: Any, t: Any, n_lanes: Any) -> Any:
    def build(context: Any, b: Any, sig: Any, args: Any) -> None:
        sources = _rows(context, b, *args[2:])
        with for_range_slice(b, I64(0), length(b, args[0]), I64(LANES)) as (c, _):
            places = [place for r in sources for place in _pieces(context, b, args[1], r, c)]
            vectors = _regroup(b, [b.load(place, align=4) for place in places], WIDE)
            _store_labels(context, b, args[0], c, _unzip(b, _unzip(b, _unzip(b, vectors))))

    return types.void(row, matrix, firsts, types.int64, types.int64), build


@intrinsic
def from_lanes(_: Any, row: Any, matrix: Any, firsts: Any, t: Any, n_lanes: Any) -> Any:
    def build(context: Any, b: Any, sig: Any, args: Any) -> None:
        targets, end = _rows(context, b, *args[2:]), length(b, args[0])
        with for_range_slice(b, I64(0), end, I64(LANES)) as (c, _):
            vectors = []
            for label in (b.add(c, I64(i)) for i in range(LANES)):
                x = _item(context, b, args[0], _below(b, label, end))
                vectors.append(b.select(b.icmp_signed("<", label, end), x, constant(WHOLE, 0.0)))
            pieces = _regroup(b, _zip(b, _zip(b, _zip(b, vectors))), PIECE.count)
            places = [place for r in targets for place in _pieces(context, b, args[1], r, c)]
            # Backwards, so that the last lane in use overwrites those that repeat its row.
            for piece, place in zip(pieces[::-1], places[::-1], strict=True):
                b.store(piece, place, align=4)

    return types.void(row, matrix, firsts, types.int64, types.int64), build


def _sum_over(b: Any, count: Any, terms: Any) -> list[Any]:
    """LANES sums over k < count of x * ys[i], with (x, ys) = terms(k)."""
    totals = [alloca_once_value(b, constant(WHOLE, 0.0)) for _ in range(LANES)]
    with for_range(b, count) as loop:
        x, ys = terms(loop.index)
        for y, total in zip(ys, totals, strict=True):
            b.store(add(b, b.load(total), multiply(b, x, y)), total)
    return [b.load(total) for total in totals]


@intrinsic
def weigh_labels(_: Any, out: Any, matrix: Any, row: Any) -> Any:
    def build(context: Any, b: Any, sig: Any, args: Any) -> None:
        def terms(p: Any) -> tuple[Any, list[Any]]:
            factors = [_item(context, b, args[1], p, b.add(c, I64(i))) for i in range(LANES)]
            return _item(context, b, args[2], p), [broadcast(b, x, WIDE) for x in factors]

        with for_range_slice(b, I64(0), length(b, args[0]), I64(LANES)) as (c, _):
            _store_labels(context, b, args[0], c, _sum_over(b, length(b, args[2]), terms))

    return types.void(out, matrix, row), build


@intrinsic
def sum_products(_: Any, left: Any, p: Any, right: Any, labels: Any) -> Any:
    def build(context: Any, b: Any, sig: Any, args: Any) -> Any:
        def terms(t: Any) -> tuple[Any, list[Any]]:
            others = [_item(context, b, args[2], t, c) for c in chosen]
            return _item(context, b, args[0], t, args[1]), others

        chosen = [b.sext(_item(context, b, args[3], I64(i)), I64) for i in range(LANES)]
        return sum_each(b, _sum_over(b, length(b, args[0]), terms))

    return Vector(types.float32)(left, types.int64, right, labels), build
