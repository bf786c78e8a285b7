"""Arrays that hold WIDE sequences abreast: a vector has one label, and a lane per sequence.

Each lane does useful work however few the labels are, and no step sums across a vector. An item of
such an array is a whole vector, so `row[label]` reads one, and `simd`'s functions work on it too.
"""

from wapyti.compiled.jit import Array, primitive
from wapyti.compiled.machine import vector_width
from wapyti.compiled.simd import Vector

WIDE = vector_width()


@primitive
def abreast(array: Array) -> Array:
    """A view of [..., WIDE] floats as [...] vectors."""


@primitive
def to_double(x: Vector) -> Vector:
    """The same lanes as float64."""


@primitive
def to_lanes(row: Array, matrix: Array, firsts: Array, t: int, n_lanes: int) -> None:
    """Lane i of row[c] = matrix[firsts[i] + t, c]. Lanes from `n_lanes` on repeat the last."""


@primitive
def from_lanes(row: Array, matrix: Array, firsts: Array, t: int, n_lanes: int) -> None:
    """The inverse of `to_lanes`, for i < n_lanes. Columns past the row's labels get 0."""


@primitive
def weigh_labels(out: Array, matrix: Array, row: Array) -> None:
    """out[c] = sum of row[p] * matrix[p, c]. The matrix is a plain, padded one."""


@primitive
def sum_products(left: Array, p: int, right: Array, labels: Array) -> Vector:
    """A plain vector: for each of LANES `labels` c, the sum of left[t, p] * right[t, c].

    The sum runs over all t and all lanes.
    """
