"""Kernels that read feature vectors from lists, arrays and dlib's objects into given `Rows`.

They take only what is plain and valid, and else return DECLINED, as they do when the room runs out.
`vectors` then reads the same input in Python, and says what is wrong with it.
"""

from typing import Any

import numpy as np

from wapyti.compiled.cpython import (
    PyDict_Next,
    PyErr_Clear,
    PyErr_Occurred,
    PyFloat_AsDouble,
    PyLong_AsLongLong,
)
from wapyti.compiled.jit import Array, helper, inline, kernel, kernel_with_gil
from wapyti.compiled.rows import Rows
from wapyti.compiled.scalar import address_of, float_from_bits, local_words
from wapyti.features.walker import DICT, LIST, NUMBER, TUPLE, item_of, kind_of, length_of
from wapyti.limits import VALUE

DECLINED = -1


def dlib_class(value: object) -> str | None:
    """The name of its class, if that is one of dlib's."""
    return type(value).__name__ if type(value).__module__ == "_dlib_pybind11" else None


def dlib_bytes(vectors: object) -> Array:
    """What dlib pickles them as. One call gives it, where each value would cost a call."""
    return np.frombuffer(vectors.__getstate__()[0], np.uint8)  # type: ignore[index]


@inline
def _put(index: int, value: float, width: int, out: Rows, n: int) -> int:
    """Make it entry n, and return the new number of entries."""
    if not ((0 <= n < len(out.ids)) & (0 <= index < width) & (abs(value) <= VALUE)):
        return DECLINED
    out.ids[n], out.values[n] = index, value
    return n + 1


@kernel
def read_matrix(matrix: Array, out: Rows) -> int:
    """Returns the number of rows."""
    n, width = 0, matrix.shape[1]
    if len(matrix) >= len(out.starts):
        return DECLINED
    for t in range(len(matrix)):
        for j in range(width):
            if matrix[t, j] != 0:
                n = _put(j, matrix[t, j], width, out, n)
        out.starts[t + 1] = n
    return len(matrix) if n >= 0 else DECLINED


@kernel_with_gil
def read_lists(sequence: int, width: int, classes: Array, out: Rows) -> int:
    """A list of lists of `width` numbers, or of dicts and lists of pairs. Returns its length."""
    found = local_words()  # a dict's position, key and value
    n, n_dense, at, length = 0, 0, address_of(found), length_of(sequence, LIST)
    if length >= len(out.starts):
        return DECLINED
    for t in range(length):
        row = item_of(sequence, LIST, t)
        kind, found[0] = kind_of(row, classes), 0
        if kind == DICT:
            while n >= 0 and PyDict_Next(row, at, at + 8, at + 16):
                n = _put(_index(found[1], classes), _number(found[2], classes), width, out, n)
        elif kind != LIST and kind != TUPLE:
            return DECLINED
        elif length_of(row, kind) and kind_of(item_of(row, kind, 0), classes) == NUMBER:
            n_dense, n = n_dense + 1, n if length_of(row, kind) == width else DECLINED
            for j in range(length_of(row, kind)):
                n = _put(j, _number(item_of(row, kind, j), classes), width, out, n)
        else:
            n = _put_entries(row, kind, width, classes, out, n)
        out.starts[t + 1] = n
    return length if n >= 0 and (n_dense == 0 or n_dense == length) else DECLINED


@kernel_with_gil
def read_entries(entries: int, width: int, classes: Array, out: Rows) -> int:
    """A list of indices and (index, value) pairs. Returns its length."""
    return _put_entries(entries, LIST, width, classes, out, 0)


@helper
def _put_entries(entries: int, kind: int, width: int, classes: Array, out: Rows, n: int) -> int:
    for k in range(length_of(entries, kind)):
        entry, value = item_of(entries, kind, k), 1.0
        inner = kind_of(entry, classes)
        if (inner == TUPLE or inner == LIST) and length_of(entry, inner) == 2:
            entry, value = item_of(entry, inner, 0), _number(item_of(entry, inner, 1), classes)
        n = _put(_index(entry, classes), value, width, out, n)
    return n


@helper
def _index(value: int, classes: Array) -> int:
    """Negative if it is none."""
    index = PyLong_AsLongLong(value) if kind_of(value, classes) == NUMBER else -1
    if index == -1:
        PyErr_Clear()
    return index


@helper
def _number(value: int, classes: Array) -> float:
    """nan if it is none."""
    number = PyFloat_AsDouble(value) if kind_of(value, classes) == NUMBER else np.nan
    if number == -1 and PyErr_Occurred():
        PyErr_Clear()
        return np.nan
    return number


# dlib writes integers only. A list is its length and its items; a dense vector is its negated
# height and width, and its values; a value is a mantissa and a power of two.
@kernel
def read_dlib(data: Array, sparse: bool, width: int, out: Rows) -> int:
    """The `dlib_bytes` of `sparse_vectors`, or of `vectors` of that width. Returns their number."""
    length, at = _integer(data, 0)
    n = 0
    if not 0 <= length < len(out.starts):
        return DECLINED
    for t in range(length):
        size, at = _integer(data, at)
        if not sparse:
            size, at = width if size == -width else DECLINED, _integer(data, at)[1]
        for j in range(size):
            index, at = _integer(data, at) if sparse else (j, at)
            mantissa, at = _integer(data, at)
            power, at = _integer(data, at)
            if n < 0 or at > len(data) or abs(power) > 1022:  # as for inf and nan
                return DECLINED
            n = _put(index, mantissa * float_from_bits(power + 1023 << 52), width, out, n)
        if size < 0 or n < 0:
            return DECLINED
        out.starts[t + 1] = n
    return length if at == len(data) else DECLINED


@helper
def _integer(data: Array, at: int) -> tuple[Any, Any]:
    """A byte with the sign and the size, then the low byte first. Also returns where it ends."""
    if at >= len(data) or at + (data[at] & 15) >= len(data):
        return 0, len(data) + 1
    size, value = np.int64(data[at]) & 15, np.int64(0)
    for i in range(size):
        value = value << 8 | np.int64(data[at + size - i])
    return -value if data[at] & 128 else value, at + size + 1
