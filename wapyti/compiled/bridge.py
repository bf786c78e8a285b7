"""The compiled code through which Python calls every kernel.

It does what numba's dispatcher and wrappers would, for all kernels at once and without numba: it
checks the arguments against the plans of `signature`, and calls the entry that fits.

    entry(block, results) -> the number of results, or -1 if a bounds check failed

A result is two words, its kind and its bits.
"""

from wapyti.compiled.cpython import (
    CLASS_WORD,
    CONTIGUOUS,
    DATA,
    DTYPE,
    FLAGS,
    INDEX_ERROR,
    NONE,
    NOT_IMPLEMENTED,
    RANK,
    SHAPE,
    Py_IncRef,
    PyBool_FromLong,
    PyBytes_AsString,
    PyErr_Occurred,
    PyErr_SetNone,
    PyEval_RestoreThread,
    PyEval_SaveThread,
    PyFloat_AsDouble,
    PyFloat_FromDouble,
    PyLong_AsLongLong,
    PyLong_FromLongLong,
    PyObject_IsTrue,
    PyTuple_GetItem,
    PyTuple_New,
    PyTuple_SetItem,
    PyTuple_Size,
)
from wapyti.compiled.jit import Array, inline
from wapyti.compiled.scalar import (
    address_of,
    call_entry,
    float_bits,
    float_from_bits,
    local_words,
    words_at,
)
from wapyti.compiled.signature import (
    ARRAY,
    CLASS,
    ENTRY,
    FLAG,
    HEADER,
    HOLDS_GIL,
    INTEGER,
    ITEM,
    ITEM_WORD,
    KIND,
    N_PARTS,
    REAL,
    SIZE,
    STEP,
    TUPLE,
)


def bridge(plans: int, args: int, record: int) -> int:
    """The kernel's result, or NotImplemented if no plan fits.

    Given a `record`, it only writes there: the entry, the size of the block, and the block.
    """
    words, results = words_at(record) if record else local_words(), local_words()
    for i in range(PyTuple_Size(plans)):
        plan = words_at(PyBytes_AsString(PyTuple_GetItem(plans, i)))
        words[0], words[1] = plan[ENTRY], _unpack(plan, args, words[2:], results)
        if PyErr_Occurred():
            return 0
        if words[1] < 0:
            continue
        n = 0
        if not record:
            thread = 0 if plan[HOLDS_GIL] else PyEval_SaveThread()
            n = call_entry(words[0], address_of(words) + 16, address_of(results))
            if thread:
                PyEval_RestoreThread(thread)
        return _pack(results, n)
    Py_IncRef(NOT_IMPLEMENTED())
    return NOT_IMPLEMENTED()


@inline
def _unpack(plan: Array, args: int, block: Array, pending: Array) -> int:
    """Fill the block and return its size, or -1 if the arguments are not the plan's."""
    pending[0], top, n = args, 1, 0
    for at in range(HEADER, HEADER + STEP * plan[N_PARTS], STEP):
        top -= 1
        value, kind, size = pending[top], plan[at + KIND], plan[at + SIZE]
        fields = words_at(value)
        if fields[CLASS_WORD] != plan[at + CLASS]:
            return -1
        if kind == TUPLE:
            if PyTuple_Size(value) != size:
                return -1
            for i in range(size):
                pending[top + i] = PyTuple_GetItem(value, size - 1 - i)
            top += size
            continue
        if kind == ARRAY:
            same = words_at(fields[DTYPE])[ITEM_WORD] == plan[at + ITEM]
            if not same & (fields[RANK] & 0xFFFFFFFF == size) & (fields[FLAGS] & CONTIGUOUS != 0):
                return -1
            block[n] = fields[DATA]
            for i in range(size):
                block[n + 1 + i] = words_at(fields[SHAPE])[i]
        elif kind == INTEGER:
            block[n] = PyLong_AsLongLong(value)
        elif kind == REAL:
            block[n] = float_bits(PyFloat_AsDouble(value))
        else:
            block[n] = PyObject_IsTrue(value)
        n += 1 + size
    return n


@inline
def _pack(results: Array, n: int) -> int:
    if n < 0:
        PyErr_SetNone(INDEX_ERROR())
        return 0
    if n == 0:
        Py_IncRef(NONE())
        return NONE()
    items = PyTuple_New(n) if n > 1 else 0
    for i in range(n):
        kind, bits = results[2 * i], results[2 * i + 1]
        if kind == REAL:
            item = PyFloat_FromDouble(float_from_bits(bits))
        else:
            item = PyBool_FromLong(bits) if kind == FLAG else PyLong_FromLongLong(bits)
        if not items:
            return item
        PyTuple_SetItem(items, i, item)
    return items
