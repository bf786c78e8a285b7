"""How large each observation's real values are.

A weight whose values reach 2000 must move in steps 2000 times shorter. Solvers scale their steps
and not the values, so the objective and the weights stay as documented.
"""

from collections.abc import Iterable

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import Rows
from wapyti.lattice.dense_rows import DenseRows, WindowRows, largest_in_columns

UNSCALED = np.empty(0, np.float32)  # stands for scales that are all 1, and costs nothing
SMALLEST = 1e-12  # the squares of such values, and of their weights, still fit float32
LARGE = 16.0


def largest_values(parts: Iterable[Rows | DenseRows | WindowRows], n_ids: int) -> Array:
    """float64 [ids]: the largest size of a value of each; 0 if it does not occur."""
    largest = np.zeros(n_ids)
    for rows in parts:
        np.maximum.at(largest, rows.ids, np.abs(rows.values) if len(rows.values) else 1.0)
        if not isinstance(rows, Rows):
            np.maximum.at(largest, rows.columns, largest_in_columns(rows))
    return largest


def scales_of(largest: Array) -> Array:
    """float32 [ids] or UNSCALED, from `largest_values`."""
    scales = np.where(largest > 0, np.maximum(largest, SMALLEST), 1).astype(np.float32)
    return scales if (scales != 1).any() else UNSCALED


def paces_of(largest: Array) -> Array:
    """What a margin solver multiplies its steps by. Only LARGE values are slowed, to those of 1."""
    return np.where(largest > LARGE, largest, 1.0) ** -2
