"""The parts of CPython's stable C API that kernels call while they hold the GIL.

An object is its address. `int` stands for a pointer or a 64-bit integer, and `CInt` for C's int.
"""

from collections.abc import Callable
from typing import Annotated

from wapyti.compiled.jit import external
from wapyti.compiled.signature import HEAD

CInt = Annotated[int, "32 bits"]

CLASS_WORD = HEAD - 1  # of any object
DATA, RANK, SHAPE, _STRIDES, _BASE, DTYPE, FLAGS = range(HEAD, HEAD + 7)  # NumPy's binary interface
CONTIGUOUS = 1  # among the flags


def _object(symbol: str, indirect: bool = False) -> Callable[[], int]:
    """A stub that gives the object at a symbol, or the one that the symbol points to."""

    def find() -> int:
        raise TypeError("only compiled code can call this")

    vars(find).update(role="object", symbol=symbol, indirect=indirect)
    return find


NONE, NOT_IMPLEMENTED = _object("_Py_NoneStruct"), _object("_Py_NotImplementedStruct")
INDEX_ERROR = _object("PyExc_IndexError", indirect=True)


@external
def PyBool_FromLong(truth: int) -> int: ...
@external
def PyBytes_AsString(value: int) -> int: ...
@external
def PyBytes_Size(value: int) -> int: ...
@external
def PyDict_Next(items: int, position: int, key: int, value: int) -> CInt: ...
@external
def PyErr_Clear() -> None: ...
@external
def PyErr_Occurred() -> int: ...
@external
def PyErr_SetNone(kind: int) -> None: ...
@external
def PyEval_RestoreThread(thread: int) -> None: ...
@external
def PyEval_SaveThread() -> int: ...
@external
def PyFloat_AsDouble(value: int) -> float: ...
@external
def PyFloat_FromDouble(number: float) -> int: ...
@external
def PyList_GetItem(items: int, i: int) -> int: ...
@external
def PyList_Size(items: int) -> int: ...
@external
def PyLong_AsLongLong(value: int) -> int: ...
@external
def PyLong_FromLongLong(number: int) -> int: ...
@external
def PyObject_IsTrue(value: int) -> CInt: ...
@external
def PyTuple_GetItem(items: int, i: int) -> int: ...
@external
def PyTuple_New(n: int) -> int: ...
@external
def PyTuple_SetItem(items: int, i: int, value: int) -> CInt: ...
@external
def PyTuple_Size(items: int) -> int: ...
@external
def PyUnicode_AsUTF8AndSize(text: int, size: int) -> int: ...
@external
def Py_IncRef(value: int) -> None: ...
