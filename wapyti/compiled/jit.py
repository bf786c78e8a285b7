"""Decorators for compiled code.

Kernels allocate nothing, which spares them numba's reference counting: callers pass in every
array. They check no bounds, so callers validate first.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from wapyti.compiled.cache import CachedKernel
from wapyti.compiled.pipeline import KernelCompiler, register_helper

Array = np.ndarray
F = TypeVar("F", bound=Callable[..., Any])


def kernel(function: F) -> F:
    """Called from Python. Cached on disk, and runs without the GIL."""
    options: dict[str, Any] = {"nopython": True, "nogil": True, "no_cfunc_wrapper": True}
    options |= {"_nrt": False, "error_model": "numpy"}
    return cast(
        F, CachedKernel(function, locals={}, targetoptions=options, pipeline_class=KernelCompiler)
    )


def helper(function: F) -> F:
    """Called from compiled code."""
    register_helper(function, inline=False)
    return function


def inline(function: F) -> F:
    """Called from compiled code, in a loop so hot that a call would show."""
    register_helper(function, inline=True)
    return function
