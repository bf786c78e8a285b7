"""What a kernel's `for` runs over: a range, an array, or the tasks of a queue."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model

from wapyti.compiled.build.internals import alloca_once_value

I64 = ir.IntType(64)


class Iterable(types.IterableType):
    @property
    def iterator_type(self) -> "Cursor":
        return Cursor(self, types.int64)

    def first(self, builder: Any, value: Any) -> Any:
        """Where the cursor starts."""
        return I64(0)

    def stride(self, builder: Any, value: Any) -> Any:
        return I64(1)

    def step(self, context: Any, builder: Any, value: Any, count: Any) -> tuple[Any, Any]:
        """The item at the cursor's count, and whether there is one."""
        raise NotImplementedError


class Cursor(types.SimpleIteratorType):
    """An iterable, and a pointer to a count."""

    def __init__(self, source: Iterable, item: Any) -> None:
        self.source = source
        super().__init__(f"Cursor({source})", item)


@register_model(Cursor)
class _CursorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Cursor) -> None:
        source = manager.lookup(kind.source).get_value_type()
        super().__init__(manager, kind, ir.LiteralStructType([source, I64.as_pointer()]))


def _pair(context: Any, builder: Any, kind: Any, first: Any, second: Any) -> Any:
    empty = context.get_value_type(kind)(ir.Undefined)
    return builder.insert_value(builder.insert_value(empty, first, 0), second, 1)


@lower_builtin("getiter", Iterable)
def _begin(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    count = alloca_once_value(builder, sig.args[0].first(builder, args[0]))
    return _pair(context, builder, sig.return_type, args[0], count)


@lower_builtin("iternext", Cursor)
def _next(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    kind, source = sig.args[0].source, builder.extract_value(args[0], 0)
    pointer = builder.extract_value(args[0], 1)
    count = builder.load(pointer)
    builder.store(builder.add(count, kind.stride(builder, source), flags=["nsw"]), pointer)
    return _pair(context, builder, sig.return_type, *kind.step(context, builder, source, count))


class Range(Iterable):
    """Start, stop and step. Its items are int64, whatever the types of those."""

    def __init__(self) -> None:
        super().__init__("Range")

    def first(self, builder: Any, value: Any) -> Any:
        return builder.extract_value(value, 0)

    def stride(self, builder: Any, value: Any) -> Any:
        return builder.extract_value(value, 2)

    def step(self, context: Any, builder: Any, value: Any, count: Any) -> tuple[Any, Any]:
        stop = builder.extract_value(value, 1)
        rising = builder.icmp_signed(">", self.stride(builder, value), I64(0))
        below, above = (builder.icmp_signed(sign, count, stop) for sign in "<>")
        return count, builder.select(rising, below, above)


@register_model(Range)
class _RangeModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Range) -> None:
        super().__init__(manager, kind, ir.ArrayType(I64, 3))


@intrinsic
def make_range(_: Any, *given: Any) -> Any:
    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        value = ir.ArrayType(I64, 3)([0, 0, 1])
        for i in range(len(given)):
            value = builder.insert_value(
                value, builder.extract_value(args[0], i), i + (len(given) == 1)
            )
        return value

    return Range()(types.StarArgTuple([types.int64] * len(given))), build
