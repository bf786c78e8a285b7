"""The types of a kernel's arguments, and the plan by which `bridge` checks and unpacks them.

Arguments reach machine code as one block of 64-bit words: a number takes one, an array its address
and then its shape, and a tuple those of its items.
"""

import ctypes
from typing import Any, NamedTuple

import numpy as np

TUPLE, ARRAY, INTEGER, REAL, FLAG, NOTHING = range(6)
MOST_WORDS = 384  # in a block, and in any other array on a kernel's stack

# A plan is words: a header, then a step for each part.
ENTRY, HOLDS_GIL, N_PARTS, HEADER = range(4)
CLASS, KIND, SIZE, ITEM, STEP = range(5)

HEAD = object.__basicsize__ // 8  # the words that every Python object starts with
ITEM_WORD = HEAD + 1  # of a dtype: its kind, byte order and type number

Form = tuple[int, int, Any]  # a kind; a tuple's length or an array's rank; its class or its dtype
Signature = tuple[Form, ...]  # each tuple comes before its items


class Part(NamedTuple):
    value: Any
    form: Form


def describe(value: Any, name: str) -> list[Part]:
    """The value and all that it holds, for the kernel of that name."""
    if isinstance(value, tuple):
        inner = [part for item in value for part in describe(item, name)]
        return [Part(value, (TUPLE, len(value), type(value))), *inner]
    if isinstance(value, np.ndarray):
        plain = value.dtype.kind in "biuf" and value.dtype.isnative and value.ndim
        if plain and value.flags.c_contiguous:
            return [Part(value, (ARRAY, value.ndim, value.dtype.name))]
        raise TypeError(f"{name} takes contiguous arrays of numbers, not {value!r}")
    for kind, classes in (
        (FLAG, bool | np.bool_),
        (INTEGER, int | np.integer),
        (REAL, float | np.floating),
        (NOTHING, type(None)),
    ):
        if isinstance(value, classes):
            return [Part(value, (kind, 0, None))]
    raise TypeError(f"{name} takes arrays, numbers and tuples of those, not {value!r}")


def make_plan(parts: list[Part], entry: int, holds_gil: bool) -> bytes:
    words = [entry, holds_gil, len(parts)]
    for value, (kind, size, _) in parts:
        item = 0
        if kind == ARRAY:
            item = ctypes.c_int64.from_address(id(value.dtype) + 8 * ITEM_WORD).value
        words += id(type(value)), kind, size, item
    assert sum(1 + size * (kind == ARRAY) for _, (kind, size, _) in parts) < MOST_WORDS
    return np.array(words, np.int64).tobytes()
