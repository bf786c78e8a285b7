"""Products of a vector with rows of a matrix: the inner loops of the whole engine.

Each keeps a tile of the result in registers while it runs down the rows. `out` is 1-D, and its
length, a multiple of LANES, is the width.
"""

from wapyti.compiled.jit import Array, primitive

ROWS_AHEAD = 64  # rows that `add_moments` asks for before they are needed


@primitive
def add_rows(out: Array, matrix: Array, rows: Array, factors: Array, n: int, column: int) -> None:
    """out += factors[k] * matrix[rows[k], column:] for k < n, in that order."""


@primitive
def add_picked(
    out: Array, matrix: Array, ids: Array, first: int, end: int, slots: Array | None
) -> None:
    """out += matrix[slots[ids[k]]] for first <= k < end, or matrix[ids[k]] if slots is None.

    The rows are added in that order, except for float32 through `slots`.
    """


@primitive
def add_shrunk(
    out: Array, matrix: Array, ids: Array, factors: Array | None, amounts: Array
) -> None:
    """out += factors[k] * shrink(matrix[ids[k]], amounts[ids[k]]), towards 0 and no further.

    If `factors` is None, they are 1.
    """


@primitive
def add_to_rows(row: Array, matrix: Array, ids: Array, factors: Array | None, rate: float) -> None:
    """matrix[ids[k]] += factors[k] * rate * row"""


@primitive
def add_moments(
    out: Array, matrix: Array, rows: Array, factors: Array | None, n: int, inv: float
) -> None:
    """out += [x r, x^2 |r| (1 - inv |r|)] for k < n, with r = matrix[rows[k]] and x = factors[k].

    `out` is twice as wide as the matrix. If `factors` is None, x is 1.
    """


@primitive
def sum_outer(out: Array, left: Array, right: Array, rows: Array, n: int, low: int) -> None:
    """out[p * width + c] = sum of left[r, low + p] * right[r, c] over r in rows[:n].

    `width` is right's.
    """


@primitive
def vector_matrix(out: Array, matrix: Array, vector: Array, n: int) -> None:
    """out[c] = sum of vector[p] * matrix[p, c] for p < n."""


@primitive
def max_plus(out: Array, matrix: Array, vector: Array, rows: Array, extra: Array) -> None:
    """out[c] = max of vector[p] + (matrix[p, c] + extra[c]) for p in rows."""


@primitive
def matrix_vector(out: Array, matrix: Array, vector: Array) -> None:
    """out[p] = sum of matrix[p, c] * vector[c], for a square matrix."""
