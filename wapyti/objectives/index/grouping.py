"""Choosing which places of the rows to bundle together. Under patterns, a place is a pattern.

On a sample of n tokens, a group of m places with d distinct combinations costs about n + m d: an
entry per token, and the members of each combination. A local search lowers the total.
"""

import numpy as np

from wapyti.compiled.jit import Array, helper, inline, kernel
from wapyti.compiled.rows import Rows
from wapyti.features.vocabulary import MIXER

PASSES = 3
SKETCH_BITS = 16


def group_places(rows: Rows, n_places: int) -> list[Array]:
    """The groups of two places or more."""
    n = len(rows.starts) - 1
    sample = np.linspace(0, n - 1, min(n, max(2048, min(n // 8, 16384)))).astype(np.int64)
    hashes, codes = np.zeros((2, n_places, len(sample)), np.uint32)
    _hash(rows, sample, hashes)
    variety = np.count_nonzero(np.diff(np.sort(hashes)), axis=1)
    turns = np.tile(np.argsort(variety, kind="stable"), PASSES)  # flags first: they mix best
    group_of, groups = np.full(n_places, -1), np.zeros((2, n_places), np.int64)
    _search(turns, hashes, codes, groups, np.zeros(1 << SKETCH_BITS, np.uint16), group_of)
    return [np.flatnonzero(group_of == g) for g in np.flatnonzero(groups[0] > 1)]


@inline
def entry_at(rows: Rows, t: int, place: int) -> int:
    k = rows.starts[t] + place
    return rows.ids[k] if k < rows.starts[t + 1] else -1


@kernel
def _hash(rows: Rows, sample: Array, hashes: Array) -> None:
    for i in range(len(sample)):
        for place in range(len(hashes)):
            code = (entry_at(rows, sample[i], place) * len(hashes) + place) * MIXER
            hashes[place, i] = (code ^ code >> 32) * MIXER >> 32


@helper
def _distinct(codes: Array, more: Array, times: int, seen: Array, stamp: int) -> int:
    """About how many values codes + times * more takes. `seen` should not hold the stamp yet."""
    count, mark = 0, np.uint16(stamp)
    for i in range(len(codes)):
        cell = (codes[i] + times * more[i]) >> 32 - SKETCH_BITS & len(seen) - 1
        count += seen[cell] != mark
        seen[cell] = mark
    return count


@kernel
def _search(
    turns: Array, hashes: Array, codes: Array, groups: Array, seen: Array, group_of: Array
) -> None:
    """In its turn, a place moves to the group where it adds least, which may be an empty one.

    `groups` holds each one's m and m d. Its `codes` are the sum of its places' `hashes`, so that a
    place can be taken out again.
    """
    sizes, costs, n, stamp = groups[0], groups[1], hashes.shape[1], 0
    for place in turns:
        own, old = hashes[place], group_of[place]
        if old >= 0:
            stamp, sizes[old] = stamp + 1, sizes[old] - 1
            costs[old] = sizes[old] * _distinct(codes[old], own, -1, seen, stamp) * (sizes[old] > 1)
            for i in range(n):
                codes[old, i] -= own[i]
        best, least = -1, n
        for g in range(len(sizes)):
            if sizes[g]:
                stamp += 1
                added = (sizes[g] + 1) * _distinct(codes[g], own, 1, seen, stamp) - costs[g]
                if added < least:
                    best, least = g, added
            elif best < 0:
                best = g
        for i in range(n):
            codes[best, i] += own[i]
        costs[best] += least * (sizes[best] > 0)
        group_of[place], sizes[best] = best, sizes[best] + 1
