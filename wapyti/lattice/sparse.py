"""A transition matrix in which few pairs have a weight, applied exactly in labels + weights steps.

    exp(M - shift) = base + S,   base = exp(-shift), and S is 0 wherever M is
    (x exp(M - shift))[c] = base * sum(x) + (x S)[c]

An entry far below `base` would be lost in that difference. A column that has one lists all its
entries instead, on a base of 0.
"""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, inline
from wapyti.compiled.rows import distinct
from wapyti.compiled.simd import label_sum, load, per_vector, splat

FEWEST_LABELS = 40


class Sparse(NamedTuple):
    bases: Array  # [stride], by column
    rows: Array  # int32 [entries], ascending: steps that follow each other add to different columns
    columns: Array  # int32 [entries]
    values: Array  # [entries]


class SparseSteps(NamedTuple):
    forward: Sparse
    backward: Sparse  # of the transposed matrix


def sparse_steps(logs: Array, exps: Array, shift: float, cost: float) -> SparseSteps | None:
    """For [labels, stride] matrices; or None if dense steps are quicker.

    `cost` is that of an entry here, in entries of a dense matrix.
    """
    n, stride = logs.shape
    if n < FEWEST_LABELS or not 0 <= shift < 50:
        return None
    flat = np.flatnonzero(logs != 0)
    if cost * (len(flat) + 2 * n) > n * n:
        return None
    rows, columns = np.divmod(flat, stride)
    base = exps.dtype.type(np.exp(-np.float64(shift)))
    # At the least entry that is kept as a difference, three quarters of the digits are left.
    lost = exps.ravel()[flat] < base * np.finfo(exps.dtype).eps ** 0.25
    forward = _sparse(exps[:, :n], rows, columns, distinct(columns[lost]), base, stride)
    backward = _sparse(exps[:, :n].T, columns, rows, distinct(rows[lost]), base, stride)
    entries = (len(forward.values) + len(backward.values)) / 2
    return SparseSteps(forward, backward) if cost * (entries + 2 * n) <= n * n else None


def _sparse(
    matrix: Array, rows: Array, columns: Array, whole: Array, base: float, stride: int
) -> Sparse:
    n, bases = len(matrix), np.full(stride, base, matrix.dtype)
    bases[whole] = 0
    cells = distinct(rows * n + columns, np.add.outer(np.arange(n) * n, whole))
    rows, columns = np.divmod(cells, n)
    values = matrix[rows, columns] - bases[columns]
    return Sparse(bases, rows.astype(np.int32), columns.astype(np.int32), values)


@inline
def apply_sparse(matrix: Sparse, out: Array, row: Array) -> None:
    """out = row times the matrix, for one sequence or for several abreast."""
    parts = splat(row, 0)
    for c in range(0, len(row), per_vector(row)):
        parts = parts + load(row, c)
    total = label_sum(parts)
    for c in range(len(out)):
        out[c] = total * matrix.bases[c]
    for k in range(len(matrix.values)):
        c = matrix.columns[k]
        out[c] = out[c] + row[matrix.rows[k]] * matrix.values[k]
