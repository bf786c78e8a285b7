"""Decorators for compiled code.

Kernels allocate nothing, which spares them numba's reference counting: callers pass in every
array. They check no bounds, so callers validate first.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba.extending import register_jitable

from wapyti.compiled.cache import CachedKernel

Array = np.ndarray
F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Called from Python. Cached on disk, and runs without the GIL."""
    options = {"nopython": True, "nogil": True, **_OPTIONS}
    return cast(F, CachedKernel(function, locals={}, targetoptions=options))


def helper(function: F) -> F:
    """Called from compiled code."""
    return cast(F, register_jitable(**_OPTIONS)(function))


def inline(function: F) -> F:
    """Called from compiled code, in a loop so hot that a call would show."""
    return cast(F, register_jitable(forceinline=True, **_OPTIONS)(function))
