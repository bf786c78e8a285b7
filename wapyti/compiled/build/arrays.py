"""The kernels' array: an address and a shape.

It is contiguous, has no owner, and takes no negative index. numba's own array has seven fields and
allows for all of that, which makes a kernel's code several times as long and as slow to compile.
An index is an integer, a tuple of them, or a slice of the first axis without a step.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr,
    models,
    register_model,
    type_callable,
)

from wapyti.compiled.abreast import WIDE
from wapyti.compiled.build.internals import AttributeTemplate
from wapyti.compiled.build.loops import Cursor, Iterable
from wapyti.compiled.machine import CHECKED
from wapyti.compiled.simd import LANES

I64 = ir.IntType(64)


class Vector(types.Type):
    """LANES labels of one token, or with `abreast` one label of WIDE sequences."""

    def __init__(self, dtype: Any, abreast: bool = False) -> None:
        self.dtype, self.abreast, self.bitwidth = dtype, abreast, dtype.bitwidth
        self.lanes = WIDE if abreast else LANES
        super().__init__(f"Vector({dtype}, {abreast})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        item = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(item, kind.lanes))


class Array(Iterable):
    def __init__(self, dtype: Any, ndim: int = 1) -> None:
        self.dtype, self.ndim = dtype, ndim
        super().__init__(f"Array({dtype}, {ndim})")

    @property
    def iterator_type(self) -> Cursor:
        return Cursor(self, self.dtype)

    def step(self, context: Any, builder: Any, value: Any, count: Any) -> tuple[Any, Any]:
        valid = builder.icmp_signed("<", count, length(builder, value))
        before, last = builder.block, None
        with builder.if_then(valid):
            item, last = _get(context, builder, self, value, [count]), builder.block
        result = builder.phi(item.type)
        result.add_incoming(item.type(ir.Undefined), before)
        result.add_incoming(item, last)
        return result, valid


@register_model(Array)
class _ArrayModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Array) -> None:
        items = manager.lookup(kind.dtype).get_data_type().as_pointer()
        super().__init__(manager, kind, ir.LiteralStructType([items, *[I64] * kind.ndim]))


def make_array(builder: Any, data: Any, shape: list[Any]) -> Any:
    value = ir.LiteralStructType([data.type, *[I64] * len(shape)])(ir.Undefined)
    for i, field in enumerate([data, *shape]):
        value = builder.insert_value(value, field, i)
    return value


def length(builder: Any, array: Any, axis: int = 0) -> Any:
    return builder.extract_value(array, 1 + axis)


def size(builder: Any, array: Any) -> Any:
    total = length(builder, array)
    for axis in range(1, _rank(array)):
        total = builder.mul(total, length(builder, array, axis))
    return total


def address(context: Any, builder: Any, array: Any, index: list[Any], span: int) -> Any:
    """A pointer to `span` items from array[index]. NUMBA_BOUNDSCHECK checks a span above 0."""
    offset = index[0]
    for axis in range(1, _rank(array)):
        offset = builder.mul(offset, length(builder, array, axis), flags=["nsw"])
        offset = builder.add(offset, index[axis], flags=["nsw"]) if axis < len(index) else offset
    if CHECKED and span:
        for axis, i in [*enumerate(index), (len(index) - 1, builder.add(index[-1], I64(span - 1)))]:
            _require(context, builder, builder.icmp_unsigned("<", i, length(builder, array, axis)))
    return builder.gep(builder.extract_value(array, 0), [offset])


def indices(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    """An integer, or a tuple of them, as a list of int64."""
    if not isinstance(kind, types.BaseTuple):
        return [context.cast(builder, value, kind, types.int64)]
    return [
        context.cast(builder, builder.extract_value(value, i), own, types.int64)
        for i, own in enumerate(kind)
    ]


def _rank(array: Any) -> int:
    return len(array.type.elements) - 1


def _require(context: Any, builder: Any, condition: Any) -> None:
    with builder.if_then(builder.not_(condition), likely=False):
        context.call_conv.return_user_exc(builder, IndexError)


def _alignment(dtype: Any) -> int | None:
    return 4 if isinstance(dtype, Vector) else None


def _inner_shape(builder: Any, array: Any, first: int) -> list[Any]:
    return [length(builder, array, axis) for axis in range(first, _rank(array))]


def _get(context: Any, builder: Any, kind: Array, array: Any, index: list[Any]) -> Any:
    pointer = address(context, builder, array, index, 1)
    if len(index) < kind.ndim:
        return make_array(builder, pointer, _inner_shape(builder, array, len(index)))
    return context.unpack_value(builder, kind.dtype, pointer, _alignment(kind.dtype))


def _slice(context: Any, builder: Any, array: Any, bounds: Any) -> Any:
    """As in Python, both ends stop at the array's."""
    start, stop = builder.extract_value(bounds, 0), builder.extract_value(bounds, 1)
    if CHECKED:
        _require(context, builder, builder.icmp_signed(">=", builder.or_(start, stop), I64(0)))
    end = length(builder, array)
    stop = builder.select(builder.icmp_signed("<", stop, end), stop, end)
    start = builder.select(builder.icmp_signed("<", start, stop), start, stop)
    shape = [builder.sub(stop, start), *_inner_shape(builder, array, 1)]
    return make_array(builder, address(context, builder, array, [start], 0), shape)


def _depth(index: Any) -> int:
    """How many axes an index of integers takes, or 0 for anything else."""
    parts = index if isinstance(index, types.BaseTuple) else [index]
    return len(parts) * all(isinstance(part, types.Integer | types.IntEnumMember) for part in parts)


@type_callable(operator.getitem)
def _type_get(_: Any) -> Any:
    def typer(array: Any, index: Any) -> Any:
        if isinstance(array, Array) and isinstance(index, types.SliceType):
            return None if index.has_step else array
        if isinstance(array, Array) and 0 < (depth := _depth(index)) <= array.ndim:
            return array.dtype if depth == array.ndim else Array(array.dtype, array.ndim - depth)
        return None

    return typer


@lower_builtin(operator.getitem, Array, types.Any)
def _lower_get(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    if isinstance(sig.args[1], types.SliceType):
        return _slice(context, builder, *args)
    index = indices(context, builder, sig.args[1], args[1])
    return _get(context, builder, sig.args[0], args[0], index)


@type_callable(operator.setitem)
def _type_set(_: Any) -> Any:
    def typer(array: Any, index: Any, value: Any) -> Any:
        if isinstance(array, Array) and _depth(index) == array.ndim:
            return types.void(array, index, value)
        return None

    return typer


@lower_builtin(operator.setitem, Array, types.Any, types.Any)
def _lower_set(context: Any, builder: Any, sig: Any, args: Any) -> Any:
    dtype, index = sig.args[0].dtype, indices(context, builder, sig.args[1], args[1])
    value = context.cast(builder, args[2], sig.args[2], dtype)
    pointer = address(context, builder, args[0], index, 1)
    context.pack_value(builder, dtype, value, pointer, _alignment(dtype))
    return context.get_dummy_value()


@infer_getattr
class _Attributes(AttributeTemplate):
    key = Array

    def generic_resolve(self, array: Array, name: str) -> Any:
        shape = types.UniTuple(types.int64, array.ndim)
        return {"shape": shape, "size": types.int64, "itemsize": types.int64}.get(name)


@lower_getattr(Array, "shape")
def _shape(context: Any, builder: Any, kind: Array, array: Any) -> Any:
    shape = _inner_shape(builder, array, 0)
    return context.make_tuple(builder, types.UniTuple(types.int64, kind.ndim), shape)


lower_getattr(Array, "size")(lambda context, builder, kind, array: size(builder, array))
lower_getattr(Array, "itemsize")(lambda _, builder, kind, array: I64(kind.dtype.bitwidth // 8))
