"""Unigram scores: for each position of a sequence, a padded row with a score per label."""

from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, helper, inline
from wapyti.compiled.rows import Rows
from wapyti.compiled.scalar import prefetch
from wapyti.compiled.simd import (
    LANES,
    label_max,
    label_sum,
    lane_max,
    lane_min,
    lane_sum,
    load,
    padded,
    per_vector,
    splat,
    store,
    vexp,
    vmax,
    vmin,
)
from wapyti.lattice.dense_rows import add_dense_scores
from wapyti.lattice.table import NARROW, Table, add_blocks


class Step(NamedTuple):
    """What the forward pass has found at position t of the sequence that starts at `first`."""

    first: int
    t: int
    linked: bool
    top: Any  # the largest score
    z: Any


@inline
def floor(like: Array) -> float:
    """Sums above this lose nothing by terms that underflow: about sqrt(tiny / epsilon)."""
    return 1e-15 if like.itemsize == 4 else 1e-140


def blank_row(n_labels: int, dtype: Any) -> Array:
    """Zeros for the labels and -inf for the padding, which so never wins and has no mass."""
    row = np.full(padded(n_labels), -np.inf, dtype)
    row[:n_labels] = 0
    return row


@helper
def score_unigrams(scores: Array, blank: Array, table: Table, rows: Rows, first: int) -> None:
    """Fill scores [n, stride] for the tokens from `first` on."""
    width = table.blocks.shape[1]
    distant = width <= NARROW and table.blocks.size > 1 << 21
    for t in range(len(scores)):
        if distant and t & 15 == 0:  # asking for many rows at once hides the wait for memory
            last = first + (t + 16 if t + 16 < len(scores) else len(scores))
            for k in range(rows.starts[first + t], rows.starts[last]):
                if k + 256 < len(rows.ids):
                    prefetch(table.slots, rows.ids[k + 256])
                slot = table.slots[rows.ids[k]]
                prefetch(table.blocks, (slot, 0))
                prefetch(table.blocks, (slot, width - 1))
        for c in range(0, len(blank), LANES):
            store(scores, (t, c), load(blank, c))
        add_blocks(scores[t], table, rows, first + t)
    add_dense_scores(rows, scores, table, first)


@inline
def keep_only(row: Array, label: int) -> None:
    """Rule out all other labels."""
    kept = row[label]
    fill(row, -np.inf)
    row[label] = kept


@inline
def fill(row: Array, x: float) -> None:
    for c in range(0, len(row), per_vector(row)):
        store(row, c, splat(row, x))


@inline
def row_max(row: Array) -> Any:
    top = load(row, 0)
    for c in range(per_vector(row), len(row), per_vector(row)):
        top = vmax(top, load(row, c))
    return label_max(top)


@inline
def row_min(row: Array) -> Any:
    least = load(row, 0)
    for c in range(LANES, len(row), LANES):
        least = vmin(least, load(row, c))
    return lane_min(least)


@inline
def exponentiate(out: Array, row: Array) -> tuple[Any, Any]:
    """out = exp(row - top), where top is the row's maximum. Returns top and the sum of out."""
    top, total = row_max(row), splat(row, 0)
    for c in range(0, len(row), per_vector(row)):
        x = vexp(load(row, c) - top)
        store(out, c, x)
        total = total + x
    return top, label_sum(total)


@inline
def scale(row: Array, factor: Any) -> None:
    for c in range(0, len(row), per_vector(row)):
        store(row, c, load(row, c) * factor)


@inline
def add_scaled(row: Array, other: Array, factor: float) -> None:
    for c in range(0, len(row), per_vector(row)):
        store(row, c, load(row, c) + load(other, c) * factor)


@helper
def log_sum_exp(a: Array, b: Array) -> float:
    """log of the sum of exp(a + b), for rows of any range."""
    tops, total = splat(a, -np.inf), splat(a, 0)
    for c in range(0, len(a), LANES):
        tops = vmax(tops, load(a, c) + load(b, c))
    top = lane_max(tops)
    for c in range(0, len(a), LANES):
        total = total + vexp(load(a, c) + load(b, c) - top)
    return top + np.log(np.float64(lane_sum(total)))
