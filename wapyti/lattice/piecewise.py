"""Tables filled from weights as they arrive, so that a large model is never held twice."""

from collections.abc import Iterator

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.simd import aligned, padded
from wapyti.lattice.table import FILL, NARROW, Table, Tables
from wapyti.lattice.weights import (
    Weights,
    joined,
    observation_of,
    offset_of,
)

FIRST_ROOM = 1 << 25  # floats. Pages that are never written cost nothing
WAITING = -1  # the slot of an observation whose weights are put by until all have come


def tables_from(
    pieces: Iterator[Weights], n_observations: int, n_labels: int
) -> tuple[Tables, Array]:
    """Tables of the observations that have weights, and bool [observations]: which those are.

    Keys may come in any order, and of equal ones the last wins.
    """
    stride = padded(n_labels)
    kinds = [_Filling(n_observations, width, stride) for width in (stride, n_labels * stride)]
    for piece in pieces:
        for kind, part in zip(kinds, piece.by_kind(), strict=True):
            kind.add(part)
    tables = [kind.finish() for kind in kinds]
    used = (tables[0].slots != 0) | (tables[1].slots != 0)
    return Tables(*(table._replace(slots=table.slots[used]) for table in tables)), used


class _Filling:
    """A block is dense at once if the first piece that reaches it fills it well enough."""

    def __init__(self, n_observations: int, width: int, stride: int) -> None:
        self.width, self.stride, self.n_blocks = width, stride, 1
        self.slots, self.blocks = np.zeros(n_observations, np.int32), np.zeros((1, 0))
        self.waiting: list[Weights] = []

    def add(self, piece: Weights) -> None:
        keys, values = piece
        owners = observation_of(keys)
        firsts = _firsts(owners)
        new, counts = owners[firsts], np.diff(firsts, append=len(keys))
        fresh = self.slots[new] == 0
        self.slots[new[fresh]] = WAITING
        self._make_dense(new[fresh & ((self.width <= NARROW) | (counts * FILL >= self.width))])
        rows = self.slots[new].astype(np.int64)
        cells = np.repeat(rows * self.width, counts) + offset_of(keys, self.stride)
        if (rows == WAITING).any():
            dense = cells >= 0
            self.waiting.append(Weights(keys[~dense], values[~dense]))
            cells, values = cells[dense], values[dense]
        self.blocks.reshape(-1)[cells] = values

    def finish(self) -> Table:
        self.slots[self.slots == WAITING] = 0
        self.add(self._take_waiting())  # now each block is seen whole
        keys, values = self._take_waiting()
        firsts = _firsts(observation_of(keys))
        self.slots[observation_of(keys[firsts])] = ~firsts
        return Table(self.slots, self.blocks[: self.n_blocks], keys, values, self.stride)

    def _take_waiting(self) -> Weights:
        waiting, self.waiting = self.waiting, []
        return joined(iter(waiting))

    def _make_dense(self, owners: Array) -> None:
        first, end = self.n_blocks, self.n_blocks + len(owners)
        if end > len(self.blocks):
            room = max(end, min(max(2 * end, FIRST_ROOM // self.width), len(self.slots) + 1))
            old, self.blocks = self.blocks, aligned(room, self.width, float, np.zeros)
            self.blocks[:first, : old.shape[1]] = old[:first]
        self.slots[owners], self.n_blocks = np.arange(first, end), end


def _firsts(owners: Array) -> Array:
    """Where each stretch of equal numbers starts."""
    return np.flatnonzero(np.diff(owners, prepend=-1) != 0)
