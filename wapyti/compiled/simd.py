"""A vector of LANES floats for kernels, which LLVM lowers to whatever the host has.

LLVM vectorises a short loop over the labels badly, so rows are padded to a multiple of LANES and
loops step through them with `load` and `store`. Vectors take + - * /, and wherever one operand is a
vector the others may be scalars.
"""

from typing import Any

import numpy as np

from wapyti.compiled.jit import Array, inline, primitive
from wapyti.compiled.scalar import local_array

LANES = 8
Vector = Any


def padded(n: int) -> int:
    return -(-n // LANES) * LANES


def aligned(rows: int, width: int, dtype: Any, make: Any = np.empty) -> np.ndarray:
    """A [rows, width] array that starts on a cache line, so no vector straddles two."""
    if rows * width < 4096:  # finding the address would cost more than it saves
        return make((rows, width), dtype)
    raw = make(rows * width + 16, dtype)
    skip = -raw.ctypes.data % 64 // raw.itemsize
    return raw[skip : skip + rows * width].reshape(rows, width)


@primitive
def load(array: Array, at: Any) -> Vector:
    """The LANES items that start at array[at]; `at` is an index or a tuple of them."""


@primitive
def store(array: Array, at: Any, vector: Vector) -> None:
    """The inverse of `load`."""


@primitive
def splat(like: Array, x: Any) -> Vector:
    """x in every lane, in the dtype of the array `like`."""


@primitive
def vmax(a: Vector, b: Vector) -> Vector: ...
@primitive
def vmin(a: Vector, b: Vector) -> Vector: ...
@primitive
def vabs(x: Vector) -> Vector: ...


@primitive
def vexp(x: Vector) -> Vector:
    """For x below overflow. It gives 0 on underflow and for nan."""


@primitive
def vlog(x: Vector) -> Vector:
    """It gives -inf for 0."""


@primitive
def where_positive(x: Vector, a: Vector, b: Vector) -> Vector:
    """a where x > 0, else b."""


@primitive
def greater_mask(a: Vector, b: Vector) -> int:
    """Bit i says whether a[i] > b[i]."""


@primitive
def lane_sum(x: Vector) -> Any: ...
@primitive
def lane_max(x: Vector) -> Any: ...
@primitive
def lane_min(x: Vector) -> Any: ...


@primitive
def lane_of(x: Vector, lane: int) -> Any: ...


# With these three, one loop over a row's labels serves plain arrays and those of `abreast`.


@primitive
def per_vector(array: Array) -> int:
    """The labels in one of its vectors: LANES, or 1."""


@primitive
def label_sum(x: Vector) -> Any:
    """The sum of the labels that it holds: a number, or one for each sequence abreast."""


@primitive
def label_max(x: Vector) -> Any: ...


@inline
def load_padded(array: Array, at: int) -> Vector:
    """`load`, with zeros for what lies past the array's end."""
    if at + LANES <= len(array):
        return load(array, at)
    tail = local_array(array)
    for i in range(LANES):
        tail[i] = array[at + i] if at + i < len(array) else 0
    return load(tail, 0)
