"""A digest of all that a kernel's machine code depends on, so that nothing stale is ever run."""

import os
import sys
from collections.abc import Callable
from enum import EnumMeta
from functools import cache
from importlib.util import find_spec, source_hash
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import llvmlite
import numpy as np

from wapyti.compiled.machine import CHECKED, processor, vector_width
from wapyti.compiled.signature import Signature


def fingerprint(function: Callable[..., Any], signature: Signature | None) -> str:
    return _digest([_toolchain(), _of_function(function), _text(signature)])


def globals_read(function: Callable[..., Any]) -> dict[str, Any]:
    known = function.__globals__
    return {name: known[name] for name in function.__code__.co_names if name in known}


def _digest(items: list[Any]) -> str:
    """With the hash of .pyc files: importing hashlib takes longer than all the hashing."""
    return source_hash(repr(items).encode()).hex()


@cache
def _toolchain() -> str:
    here, numba = Path(__file__).parent, find_spec("numba")  # finding it does not import it
    read_by_build = "signature", "machine", "abreast", "scalar", "simd", "sweeps", "tasks"
    sources = [*here.glob("build/*.py"), *(here / f"{name}.py" for name in read_by_build)]
    sources += [Path(numba.origin).with_name("_version.py")] if numba and numba.origin else []
    digests = sorted(source_hash(path.read_bytes()) for path in sources)
    versions = sys.version, np.__version__, llvmlite.__version__
    return _digest(
        [digests, versions, processor(), vector_width(), CHECKED, os.environ.get("NUMBA_OPT")]
    )


@cache
def _of_function(function: FunctionType) -> str:
    """Its code, and in turn the helpers, classes and constants that it names."""
    code, marks = function.__code__, vars(function)
    own = function.__module__, function.__name__, code.co_code, code.co_consts, code.co_names
    types = function.__annotations__ if marks.get("role") == "external" else None
    return _digest([own, types, _text(marks), _text(globals_read(function))])


def _text(value: Any) -> Any:
    """Something whose `repr` is the same in every process."""
    value = getattr(value, "__wrapped__", value)  # a kernel's function
    if isinstance(value, FunctionType):
        return _of_function(value)
    if isinstance(value, dict):
        return _text(tuple(value.items()))
    if isinstance(value, tuple):
        return [_text(item) for item in value]
    if isinstance(value, EnumMeta):
        return repr(list(value))
    if isinstance(value, type):
        return value.__module__, value.__qualname__, getattr(value, "_fields", ())
    if isinstance(value, np.ndarray):
        return value.dtype.str, value.shape, source_hash(value.tobytes())
    return value.__name__ if isinstance(value, ModuleType) else value
