"""The kernel that reads tokens of attributes in place, from the caller's dicts and lists.

It holds the GIL, and takes only classes whose reading runs no Python code, so nothing changes under
it. Anything else stops it, and `plain` then converts that sequence or refuses it.

    {"w": "a", "n": 2, "l": ["b"], "e": array([3, 4])}  ->  uw:a 1, un 2, ul:b 1, ue:0 3, ue:1 4
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from wapyti.compiled.cpython import (
    CLASS_WORD,
    CONTIGUOUS,
    DATA,
    DTYPE,
    FLAGS,
    RANK,
    SHAPE,
    PyBytes_AsString,
    PyBytes_Size,
    PyDict_Next,
    PyErr_Clear,
    PyErr_Occurred,
    PyFloat_AsDouble,
    PyList_GetItem,
    PyList_Size,
    PyTuple_GetItem,
    PyTuple_Size,
    PyUnicode_AsUTF8AndSize,
)
from wapyti.compiled.jit import Array, helper, inline, kernel_with_gil
from wapyti.compiled.scalar import address_of, local_words, view_as, words_at
from wapyti.features.numbers import put_integer
from wapyti.features.strings import SLACK, Strings, put, put_byte
from wapyti.limits import NESTING, VALUE

STR, BYTES, NUMBER, DICT, LIST, TUPLE, VECTOR, OTHER = range(8)
FULL, ODD = -1, -2  # why a walk stops early: it needs more room, or meets what it does not take
UNIGRAM, COLON = b"u:"
INDEX_BYTES = 20  # of a vector's index, in a name

_KINDS: dict[type, int] = {  # the commonest first
    **{str: STR, bool: NUMBER, float: NUMBER, dict: DICT, list: LIST, int: NUMBER},
    **{np.float32: NUMBER, np.float64: NUMBER, np.ndarray: VECTOR, tuple: TUPLE, bytes: BYTES},
    **{np.bool_: NUMBER, np.int64: NUMBER, np.int32: NUMBER, np.str_: STR, defaultdict: DICT},
}
CLASSES = np.array([(id(kind), code) for kind, code in _KINDS.items()], np.int64)
_SINGLE, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


class Items(NamedTuple):
    """Room for what a walk finds, and what it needs to know."""

    bounds: Array  # int64 [sequences + 1]: each one's tokens
    starts: Array  # int64 [tokens + 1]: each one's items
    names: Strings  # [items], end to end
    ids: Array  # int32 [items]: room for the names' numbers
    values: Array  # float64 [items]
    numeric: Array  # bool [items]: whether the value was given as a number
    prefix: Array  # uint8: u, and the keys that lead to the container being read
    classes: Array  # int64 [n, 2]: a class's address, and its kind
    singles: Array  # float32 [0], to view such memory by
    single: int  # the addresses of the dtypes float32 and float64
    double: int


def make_items(room: int) -> Items:
    """For about so many items."""
    bounds, starts, edges = (np.zeros(room + 1, np.int64) for _ in range(3))
    names = Strings(np.empty(32 * room + SLACK, np.uint8), edges[:-1], edges[1:])
    return Items(
        bounds=bounds,
        starts=starts,
        names=names,
        ids=np.empty(room, np.int32),
        values=np.empty(room),
        numeric=np.empty(room, bool),
        prefix=np.full(room + SLACK, UNIGRAM, np.uint8),
        classes=CLASSES,
        singles=np.empty(0, _SINGLE),
        single=id(_SINGLE),
        double=id(_DOUBLE),
    )


@kernel_with_gil
def walk(sequences: int, first: int, out: Items) -> tuple[int, int]:
    """Read a list of sequences from `first` on. Returns how many it read; and 0, FULL or ODD."""
    n_tokens = n_items = 0
    for s in range(PyList_Size(sequences) - first):
        tokens = PyList_GetItem(sequences, first + s)
        kind = kind_of(tokens, out.classes)
        if kind != LIST and kind != TUPLE:
            return s, ODD
        length = length_of(tokens, kind)
        if s + 1 >= len(out.bounds) or n_tokens + length >= len(out.starts):
            return s, FULL
        for t in range(length):
            n_items = _read_token(item_of(tokens, kind, t), n_items, out)
            if n_items < 0:
                PyErr_Clear()
                return s, n_items
            out.starts[n_tokens + t + 1] = n_items
        n_tokens += length
        out.bounds[s + 1] = n_tokens
    return PyList_Size(sequences) - first, 0


@helper
def _read_token(token: int, n: int, out: Items) -> int:
    """Add its items after the first n. Returns their new number, or FULL or ODD."""
    stack = local_words()  # for each open container: it, its kind, its prefix's end, a position
    found = stack[4 * NESTING :]  # where CPython leaves a key, a value and a text's length
    stack[0], stack[1], stack[2], stack[3], top = token, kind_of(token, out.classes), 1, 0, 0
    if not DICT <= stack[1] <= VECTOR:
        return ODD
    while top >= 0 and n >= 0:
        container, kind, end, position = stack[top], stack[top + 1], stack[top + 2], stack[top + 3]
        if kind == VECTOR:
            n, top = _read_vector(container, end, n, out), top - 4
            continue
        if kind == DICT:
            at = address_of(found)
            more = PyDict_Next(container, address_of(stack) + 8 * (top + 3), at, at + 8) != 0
        else:
            more, stack[top + 3] = position < length_of(container, kind), position + 1
            found[0] = item_of(container, kind, position) if more else 0
        if not more:
            top -= 4
            continue
        key, value = found[0], found[1]
        inner = kind_of(value, out.classes) if kind == DICT else STR
        if DICT <= inner <= VECTOR:
            end = _put_text(out.prefix, end, key, out.classes, found)
            if end < 0 or top + 4 == 4 * NESTING:
                return FULL if end == FULL else ODD
            top += 4
            stack[top], stack[top + 1], stack[top + 3] = value, inner, 0
            stack[top + 2] = put_byte(out.prefix, end, COLON)
            continue
        text, amount = out.names.text, 1.0
        at = _put_text(text, _begin_name(end, n, out), key, out.classes, found)
        if inner == NUMBER:
            amount = PyFloat_AsDouble(value)  # -1 on overflow, which is told apart below
            amount = np.nan if amount == -1 and PyErr_Occurred() else amount
        elif kind == DICT and at >= 0:
            at = _put_text(text, put_byte(text, at, COLON), value, out.classes, found)
        n = _end_name(at, amount, inner == NUMBER, n, out)
    return n


@helper
def _read_vector(vector: int, prefix_end: int, n: int, out: Items) -> int:
    fields = words_at(vector)
    single = fields[DTYPE] == out.single
    plain = (fields[RANK] & 0xFFFFFFFF == 1) & (fields[FLAGS] & CONTIGUOUS != 0)
    if not plain & (single | (fields[DTYPE] == out.double)):
        return ODD
    singles, doubles = view_as(fields[DATA], out.singles), view_as(fields[DATA], out.values)
    for i in range(words_at(fields[SHAPE])[0]):
        at = _begin_name(prefix_end, n, out)
        at = put_integer(out.names.text, at, i, 1) if at >= 0 else at
        n = _end_name(at, singles[i] if single else doubles[i], True, n, out)
        if n < 0:
            break
    return n


@inline
def _begin_name(prefix_end: int, n: int, out: Items) -> int:
    """Write the prefix of item n. Returns where its name goes on, or FULL."""
    if n == len(out.values):
        return FULL
    at, text = out.names.starts[n], out.names.text
    if at + prefix_end + INDEX_BYTES + SLACK > len(text):
        return FULL
    return put(text, at, out.prefix, 0, prefix_end)


@inline
def _end_name(at: int, value: float, numeric: bool, n: int, out: Items) -> int:
    if at < 0 or not abs(value) <= VALUE:
        return at if at < 0 else ODD
    out.names.ends[n], out.values[n], out.numeric[n] = at, value, numeric
    return n + 1


@inline
def _put_text(out: Array, at: int, text: int, classes: Array, found: Array) -> int:
    """Write a str or bytes to out[at:], and return where it ends, or FULL or ODD."""
    if at < 0:
        return at
    kind, data = kind_of(text, classes), 0
    if kind == STR:
        data = PyUnicode_AsUTF8AndSize(text, address_of(found) + 16)
    elif kind == BYTES:
        data, found[2] = PyBytes_AsString(text), PyBytes_Size(text)
    if not data:
        return ODD
    # Python aligns a text's data to 8 bytes, so reading its last word whole is safe.
    return (
        put(out, at, view_as(data, out), 0, found[2]) if at + found[2] + SLACK < len(out) else FULL
    )


@inline
def kind_of(value: int, classes: Array) -> int:
    for i in range(len(classes)):
        if classes[i, 0] == words_at(value)[CLASS_WORD]:
            return classes[i, 1]
    return OTHER


@inline
def length_of(items: int, kind: int) -> int:
    return PyList_Size(items) if kind == LIST else PyTuple_Size(items)


@inline
def item_of(items: int, kind: int, i: int) -> int:
    return PyList_GetItem(items, i) if kind == LIST else PyTuple_GetItem(items, i)
