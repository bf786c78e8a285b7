"""Decorators for compiled code, and the one way to call it.

Kernels allocate nothing: callers pass in every array. They check no bounds, and a negative index
does not count from the end, so callers validate first.
"""

import ctypes
from collections.abc import Callable
from functools import cache, update_wrapper
from typing import Any, TypeVar, cast

import numpy as np

from wapyti.compiled.cache import machine_code
from wapyti.compiled.cache import seconds_compiling as seconds_compiling
from wapyti.compiled.signature import describe, make_plan

Array = np.ndarray
F = TypeVar("F", bound=Callable[..., Any])


class Kernel:
    """A function with machine code for each signature that it has been called with."""

    __name__: str
    role = "kernel"

    def __init__(self, function: Callable[..., Any], holds_gil: bool) -> None:
        update_wrapper(self, function)
        self.function, self.holds_gil = function, holds_gil
        self._plans: tuple[bytes, ...] = ()

    def __call__(self, *args: Any) -> Any:
        result = _bridge()(self._plans, args, None)
        while result is NotImplemented:
            self._learn(args)
            result = _bridge()(self._plans, args, None)
        return result

    def record(self, address: int, args: tuple[Any, ...]) -> None:
        """Write the call to this address, for another thread to make. Keep `args` alive."""
        while _bridge()(self._plans, args, address) is NotImplemented:
            self._learn(args)

    def _learn(self, args: tuple[Any, ...]) -> None:
        parts = describe(args, self.__name__)
        entry = machine_code(self.function, tuple(part.form for part in parts))
        self._plans += (make_plan(parts, entry, self.holds_gil),)


@cache
def _bridge() -> Callable[..., Any]:
    from wapyti.compiled.bridge import bridge  # it is written with the decorators below

    kind = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.py_object, ctypes.c_void_p)
    return kind(machine_code(bridge, None))


def kernel(function: F) -> F:
    """Called from Python, and then runs without the GIL; or from another kernel."""
    return cast(F, Kernel(function, holds_gil=False))


def kernel_with_gil(function: F) -> F:
    """Called from Python, and may call `cpython`'s functions on objects that it gets by `id`."""
    return cast(F, Kernel(function, holds_gil=True))


def _role(name: str) -> Callable[[F], F]:
    def mark(function: F) -> F:
        function.role = name  # type: ignore[attr-defined]
        return function

    return mark


helper = _role("helper")  # called from compiled code
inline = _role("inline")  # the same, in a loop so hot that a call would show
primitive = _role("primitive")  # a stub, whose code `build` emits under the same module and name
external = _role("external")  # a stub for a C function of that name; see `cpython`


def by_type(choices: dict[type, Callable[..., Any]]) -> Any:
    """A helper that is chosen, when compiling, by the class of its first argument."""

    def choose() -> None:
        raise TypeError("only compiled code can call this")

    vars(choose).update(role="choice", choices=choices)
    return choose
