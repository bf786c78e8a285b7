"""A sparse matrix by rows: the form in which features reach the engine."""

from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.threads import Team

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


def share_rows(rows: Rows, n_parts: int) -> list[tuple[int, int]]:
    """Ranges of rows with about as many entries each."""
    marks = rows.starts[-1] * np.arange(1, n_parts) // n_parts
    return list(pairwise([0, *np.searchsorted(rows.starts, marks).tolist(), len(rows.starts) - 1]))


def transpose(rows: Rows, n_columns: int, team: Team | None = None) -> Rows:
    """For each column, the rows that hold it, in order. A counting sort, a range to a thread."""
    team = team or Team(1)
    parts = share_rows(rows, min(team.size, 1 + len(rows.ids) // (4 * n_columns + 1)))
    out = Rows(rows.starts, np.empty_like(rows.ids), np.empty_like(rows.values))
    places = np.zeros((len(parts), n_columns), np.int64)
    jobs = [partial(_place, rows, *part, own, out) for part, own in zip(parts, places, strict=True)]
    team.together(*(partial(job, False) for job in jobs))
    starts = starts_of(places.sum(axis=0))
    for end, own in pairwise([starts[1:], *places[::-1]]):  # counts become first places
        np.subtract(end, own, out=own)
    team.together(*(partial(job, True) for job in jobs))
    return out._replace(starts=starts)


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


@kernel
def _place(rows: Rows, first: int, end: int, places: Array, out: Rows, fills: bool) -> None:
    """Advance the place of each entry's column, and if it `fills`, put the entry there."""
    if not fills:
        for k in range(rows.starts[first], rows.starts[end]):
            places[rows.ids[k]] += 1
        return
    for i in range(first, end):
        for k in range(rows.starts[i], rows.starts[i + 1]):
            at = places[rows.ids[k]]
            places[rows.ids[k]], out.ids[at] = at + 1, i
            if len(rows.values):
                out.values[at] = rows.values[k]
