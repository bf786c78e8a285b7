"""Rows that have dense columns beside their sparse entries, and the scores of those columns.

Both classes start with the fields of `Rows`, so code for the sparse entries takes them as they are.
Kernels reach the columns through `by_type`, which compiles to nothing for plain `Rows`.
"""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, by_type, helper, inline
from wapyti.compiled.rows import Rows
from wapyti.compiled.scalar import LOCAL, flatten, local_array, local_words
from wapyti.compiled.simd import LANES, load, store
from wapyti.compiled.sweeps import add_rows
from wapyti.lattice.table import Table, add_columns


class DenseRows(NamedTuple):
    """Token t also has observation columns[j] with the value matrix[t, j]."""

    starts: Array
    ids: Array
    values: Array
    matrix: Array  # [tokens, columns]
    columns: Array  # int32


class WindowRows(NamedTuple):
    """Token t also has the vectors around it, end to end, as the values of observations from 0."""

    starts: Array
    ids: Array
    values: Array
    matrix: Array  # [tokens, features]
    columns: Array  # int32 [slots * features]: 0, 1, 2 ...
    filled: Array  # int32 [tokens, 2]: the range of slots that lie within the token's sequence
    centre: int  # the token's own slot


def largest_in_columns(rows: DenseRows | WindowRows) -> Array:
    """[columns]: the largest size of a value in each."""
    sizes = np.maximum(rows.matrix.max(axis=0, initial=0), -rows.matrix.min(axis=0, initial=0))
    return np.resize(sizes, len(rows.columns))


@inline
def window_of(rows: WindowRows, t: int) -> tuple[int, Array]:
    """The first observation in token t's window, and the values from there on."""
    low, high, first = rows.filled[t, 0], rows.filled[t, 1], t - rows.centre
    return low * rows.matrix.shape[1], flatten(rows.matrix[first + low : first + high])


@inline
def _all_blocks(table: Table, slots: Array) -> bool:
    """Whether each slot is a row of the table's blocks, and none a run of keys."""
    signs = slots[0]
    for slot in slots:
        signs |= slot
    return (signs >= 0) & (table.blocks.shape[1] > 0)


@helper
def _add_as_entries(out: Array, table: Table, ids: Array, values: Array) -> None:
    starts = local_words()
    starts[0], starts[1] = 0, len(values)
    add_columns(out, table, Rows(starts, ids, values), 0, 0)


@helper
def _add_window(rows: WindowRows, out: Array, table: Table, t: int) -> None:
    """It adds in the order of the observations, so the bits are those that entries would give."""
    first, values = window_of(rows, t)
    slots = table.slots[first : first + len(values)]
    if _all_blocks(table, slots):
        add_rows(out, table.blocks, slots, values, len(values), 0)
    else:
        _add_as_entries(out, table, rows.columns[first:], values)


@inline
def _add_windows(rows: WindowRows, scores: Array, table: Table, first: int) -> None:
    for t in range(len(scores)):
        _add_window(rows, scores[t], table, first + t)


@helper
def _add_product(rows: DenseRows, scores: Array, table: Table, first: int) -> None:
    """scores += matrix[first:] @ the columns' blocks"""
    matrix, room = rows.matrix[first : first + len(scores)], local_array(table.slots)
    for low in range(0, len(rows.columns), LOCAL):
        columns = rows.columns[low : low + LOCAL]
        slots = room[: len(columns)]
        for j in range(len(columns)):
            slots[j] = table.slots[columns[j]]
        if _all_blocks(table, slots):
            for t in range(0, len(scores), 4):
                _add_four(scores[t : t + 4], matrix[t : t + 4], low, table.blocks, slots)
        else:
            for t in range(len(scores)):
                _add_as_entries(scores[t], table, columns, matrix[t][low : low + LOCAL])


@inline
def _add_four(scores: Array, matrix: Array, low: int, blocks: Array, slots: Array) -> None:
    """Four tokens share each load of weights. If there are fewer, the last is done again."""
    last = len(scores) - 1
    second, third = min(1, last), min(2, last)
    for c in range(0, scores.shape[1], LANES):
        s0, s1 = load(scores, (0, c)), load(scores, (second, c))
        s2, s3 = load(scores, (third, c)), load(scores, (last, c))
        for j in range(len(slots)):
            w, k = load(blocks, (slots[j], c)), low + j
            s0, s1 = s0 + w * matrix[0, k], s1 + w * matrix[second, k]
            s2, s3 = s2 + w * matrix[third, k], s3 + w * matrix[last, k]
        store(scores, (0, c), s0)
        store(scores, (second, c), s1)
        store(scores, (third, c), s2)
        store(scores, (last, c), s3)


@inline
def _add_nothing(rows: Rows, out: Array, table: Table, t: int) -> None:
    pass


# Each takes (rows, out, table, token): scores [n, stride] from that token on, or its flat matrix.
add_dense_scores = by_type({Rows: _add_nothing, DenseRows: _add_product, WindowRows: _add_windows})
add_dense_pairs = by_type({Rows: _add_nothing, WindowRows: _add_window})
