"""A sparse matrix by rows: the form in which features reach the engine."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel

NO_VALUES = np.empty(0, np.float64)


class Rows(NamedTuple):
    starts: Array  # int64 [n + 1]: row i is entries starts[i]:starts[i + 1]
    ids: Array  # int32 [entries]: column numbers, which may repeat in a row
    values: Array  # float64 [entries], or empty if all are 1


def empty_rows(n: int) -> Rows:
    return Rows(np.zeros(n + 1, np.int64), np.empty(0, np.int32), NO_VALUES)


def starts_of(lengths: Array | Sequence[int]) -> Array:
    """[0, l0, l0 + l1, ...]"""
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=starts[1:])  # np.cumsum takes longer to start
    return starts


def longest_of(starts: Array, ends: Array) -> int:
    """The longest range's length, or 0. On a short array `max` takes several times as long."""
    lengths = ends - starts
    return int(lengths[lengths.argmax()]) if len(lengths) else 0


def distinct(*arrays: Array) -> Array:
    """Their values, ascending. np.unique is slower, and imports numpy.ma."""
    values = np.sort(np.concatenate([array.ravel() for array in arrays]))
    return np.append(values[:1], values[1:][values[1:] != values[:-1]])


def ranges(starts: Array, chosen: Array) -> tuple[Array, Array]:
    """The chosen ranges of `starts` laid end to end: their new starts, and every index in them."""
    lengths = starts[chosen + 1] - starts[chosen]
    packed = starts_of(lengths)
    return packed, np.repeat(starts[chosen] - packed[:-1], lengths) + np.arange(packed[-1])


def take_rows(rows: Rows, chosen: Array) -> Rows:
    starts, entries = ranges(rows.starts, chosen)
    return Rows(starts, rows.ids[entries], rows.values[entries] if len(rows.values) else NO_VALUES)


def stack_rows(parts: Sequence[Rows]) -> Rows:
    if len(parts) == 1:
        return parts[0]
    starts = starts_of(np.concatenate([np.diff(part.starts) for part in parts]))
    ids = np.concatenate([part.ids for part in parts])
    if not any(len(part.values) for part in parts):
        return Rows(starts, ids, NO_VALUES)
    values = [part.values if len(part.values) else np.ones(len(part.ids)) for part in parts]
    return Rows(starts, ids, np.concatenate(values))


def renumber(rows: Rows, new_ids: Array) -> Rows:
    """Replace each id by new_ids[id] (int32). Entries with a negative id, old or new, go."""
    out = Rows(np.empty_like(rows.starts), np.empty_like(rows.ids), np.empty_like(rows.values))
    n = _renumber(rows, new_ids if len(new_ids) else np.zeros(1, np.int32), out)
    return Rows(out.starts, out.ids[:n], out.values[:n])


def transpose(rows: Rows, n_columns: int) -> Rows:
    """For each column, the rows that hold it, in order."""
    starts = np.zeros(n_columns + 2, np.int64)
    out = Rows(starts, np.empty_like(rows.ids), np.empty_like(rows.values))
    _transpose(rows, out)
    return out._replace(starts=starts[:-1])


@inline
def value_of(rows: Rows, entry: int) -> float:
    return rows.values[entry] if len(rows.values) else 1.0


@kernel
def _renumber(rows: Rows, new_ids: Array, out: Rows) -> int:
    n = 0
    out.starts[0] = 0
    for i in range(len(rows.starts) - 1):
        for k in range(rows.starts[i], rows.starts[i + 1]):
            gone = rows.ids[k] >> 31  # -1 or 0: a branch here would often be mispredicted
            new = new_ids[rows.ids[k] & ~gone] | gone
            out.ids[n] = new
            if len(rows.values):
                out.values[n] = rows.values[k]
            n += new >= 0
        out.starts[i + 1] = n
    return n


# A counting sort. Counts go two places up, so that filling leaves the starts behind.
@kernel
def _transpose(rows: Rows, out: Rows) -> None:
    for k in range(len(rows.ids)):
        out.starts[rows.ids[k] + 2] += 1
    for j in range(1, len(out.starts)):
        out.starts[j] += out.starts[j - 1]
    for i in range(len(rows.starts) - 1):
        for k in range(rows.starts[i], rows.starts[i + 1]):
            at = out.starts[rows.ids[k] + 1]
            out.starts[rows.ids[k] + 1] = at + 1
            out.ids[at] = i
            if len(rows.values):
                out.values[at] = rows.values[k]
