"""Python functions to LLVM's IR, with the names that they call bound to compiled counterparts."""

import inspect
from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from wapyti.compiled.build import scalar
from wapyti.compiled.build.arrays import I64, Array
from wapyti.compiled.build.internals import Lowered, get_or_insert_function, lower
from wapyti.compiled.build.loops import make_range
from wapyti.compiled.cpython import CInt
from wapyti.compiled.fingerprint import globals_read
from wapyti.compiled.machine import CHECKED

# numba would compile each of these as a function of its own, for every combination of types.
BUILTINS = {
    "_range": make_range,
    "_len": scalar.length_of,
    "_min": scalar.least,
    "_max": scalar.most,
}
C_TYPES = {int: types.int64, CInt: types.int32, float: types.float64, None: types.void}


@cache
def compile_function(function: Any, arguments: tuple[Any, ...]) -> Lowered:
    names = {name: _counterpart(value) for name, value in globals_read(function).items()}
    code = function.__code__  # numba refuses another meaning for a builtin's own name
    code = code.replace(
        co_names=tuple(f"_{n}" if f"_{n}" in BUILTINS else n for n in code.co_names)
    )
    lowered = lower(
        FunctionType(code, {"__name__": function.__module__} | BUILTINS | names), arguments
    )
    is_helper = getattr(function, "role", None) == "helper"
    lowered.function.attributes.add("noinline" if is_helper else "alwaysinline")
    return lowered


def _counterpart(value: Any) -> Any:
    return _intrinsic_for(value) if hasattr(value, "role") else value


@cache
def _intrinsic_for(function: Any) -> Any:
    match function.role:
        case "kernel":
            return _with_arity(function, lambda args: _call(function.function, args))
        case "helper" | "inline":
            return _with_arity(function, lambda args: _call(function, args))
        case "choice":
            choices = function.choices
            first = next(iter(choices.values()))
            return _with_arity(first, lambda args: _call(choices[_class_of(args[0])], args))
        case "external":
            return _with_arity(function, lambda args: _call_c(function))
        case "object":
            return _with_arity(function, lambda args: _find_object(function))
    module = function.__module__.replace("compiled", "compiled.build")  # a primitive
    return getattr(import_module(module), function.__name__)


def _class_of(kind: Any) -> type:
    if isinstance(kind, Array):
        return np.ndarray
    return type(None) if kind == types.none else kind.instance_class


def _with_arity(like: Callable[..., Any], define: Callable[[tuple[Any, ...]], Any]) -> Any:
    def typer(_: Any, *args: Any) -> Any:
        return define(tuple(map(types.unliteral, args)))

    names = ["_context", *inspect.signature(like).parameters]
    parameters = [inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in names]
    typer.__name__ = like.__name__
    vars(typer)["__signature__"] = inspect.Signature(parameters)
    return intrinsic(typer)


def _call(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    lowered = compile_function(function, arguments)

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        context.add_linking_libs([lowered.library])
        status, result = lowered.call(builder, args)
        if CHECKED:
            with builder.if_then(status.is_error, likely=False):
                context.call_conv.return_status_propagate(builder, status)
        return result

    return lowered.signature, build


def _call_c(stub: Callable[..., Any]) -> Any:
    *arguments, result = (C_TYPES[kind] for kind in stub.__annotations__.values())

    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        returned = ir.VoidType() if result == types.void else context.get_value_type(result)
        kind = ir.FunctionType(returned, [x.type for x in args])
        value = builder.call(get_or_insert_function(builder.module, kind, stub.__name__), args)
        return None if result == types.void else value

    return result(*arguments), build


def _find_object(stub: Any) -> Any:
    def build(context: Any, builder: Any, sig: Any, args: Any) -> Any:
        module = builder.module
        symbol = module.globals.get(stub.symbol) or ir.GlobalVariable(module, I64, stub.symbol)
        return builder.load(symbol) if stub.indirect else builder.ptrtoint(symbol, I64)

    return types.int64(), build
