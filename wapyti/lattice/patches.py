"""A token's transition matrix as the one that all tokens share, with a few entries changed.

With many labels, a word has weights for few of their pairs. Changing those entries, and putting
them back for the next token, costs far less than building and exponentiating a whole matrix.
"""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, helper, inline
from wapyti.compiled.rows import NO_VALUES, Rows, renumber, transpose, value_of
from wapyti.compiled.simd import LANES, greater_mask, load, padded, store, vexp
from wapyti.lattice.scores import fill, row_max
from wapyti.lattice.table import Table, add_columns
from wapyti.lattice.weights import BLOCK_BITS, offset_of

SHARE = 8  # a matrix is built whole if more than 1 entry in SHARE would change
HEADROOM = 20.0  # or if one would rise further above the shared ones: underflow might then matter
SET, COUNT = range(2)
UNBUILT = -1


class Split(NamedTuple):
    """The pair observations of tokens that open no sequence."""

    shared: Rows  # one row: those that each has once, with the value 1
    own: Rows  # each token's others


class Patches(NamedTuple):
    """One thread's record of how its matrix differs from the shared one."""

    split: Split
    state: Array  # int64: the SET that it is for, or -1; the COUNT of changes, or UNBUILT
    shift: Array  # [1]: the shared matrix's largest score
    cells: Array  # int32 [room]: the changed entries, in order; one may come again
    saved: Array  # [3, room]: their logs and exps before the change; then scratch


def split_rows(rows: Rows, inner: Array, n_observations: int) -> Split:
    """`inner` is bool [tokens]: whether each follows another."""
    lists, tokens = transpose(rows, n_observations), np.flatnonzero(inner)
    ids = np.arange(n_observations, dtype=np.int32)
    for i in np.flatnonzero(np.diff(lists.starts) >= max(len(tokens), 1)):
        mine = slice(lists.starts[i], lists.starts[i + 1])
        holders = lists.ids[mine]
        if np.array_equal(holders[inner[holders]], tokens) and (lists.values[mine] == 1).all():
            ids[i] = -1
    shared = np.flatnonzero(ids < 0).astype(np.int32)
    return Split(Rows(np.array([0, len(shared)]), shared, NO_VALUES), renumber(rows, ids))


def make_patches(split: Split, n_labels: int) -> Patches:
    room = padded(n_labels * n_labels // SHARE + 1)
    shift, saved = np.zeros(1, np.float32), np.zeros((3, room), np.float32)
    return Patches(split, np.array([-1, UNBUILT]), shift, np.zeros(room, np.int32), saved)


@helper
def patch(patches: Patches, table: Table, token: int, logs: Array, exps: Array) -> bool:
    """Make flat `logs` and `exps` the token's. Returns False if they should be built whole."""
    own, cells, saved = patches.split.own, patches.cells, patches.saved
    for k in range(own.starts[token], own.starts[token + 1]):
        if table.slots[own.ids[k]] > 0:
            return False
    _restore(patches, table, logs, exps)
    n = 0
    for k in range(own.starts[token], own.starts[token + 1]):
        i, x = ~table.slots[own.ids[k]], value_of(own, k)
        if i < 0:
            continue
        block = table.keys[i] >> BLOCK_BITS
        while n < len(cells) and i < len(table.keys) and table.keys[i] >> BLOCK_BITS == block:
            cell = offset_of(table.keys[i], table.stride)
            cells[n], saved[0, n], saved[1, n] = cell, logs[cell], exps[cell]
            logs[cell] += x * table.values[i]
            i, n = i + 1, n + 1
    patches.state[COUNT], new = n, saved[2]
    if n == len(cells):
        return False
    for i in range(n):
        new[i] = logs[cells[i]] - patches.shift[0]
    for i in range(n, (n + LANES - 1) // LANES * LANES):
        new[i] = 0
    for i in range(0, n, LANES):
        if greater_mask(load(new, i), HEADROOM):
            return False
        store(new, i, vexp(load(new, i)))
    for i in range(n):
        exps[cells[i]] = new[i]
    return True


@inline
def _restore(patches: Patches, table: Table, logs: Array, exps: Array) -> None:
    """Back to the shared matrix, bit for bit."""
    if patches.state[COUNT] == UNBUILT:
        fill(logs, 0.0)
        add_columns(logs, table, patches.split.shared, 0, 0)
        shift = patches.shift[0] = row_max(logs)
        for c in range(0, len(logs), LANES):
            store(exps, c, vexp(load(logs, c) - shift))
    for i in range(patches.state[COUNT] - 1, -1, -1):
        logs[patches.cells[i]], exps[patches.cells[i]] = patches.saved[0, i], patches.saved[1, i]
    patches.state[SET] = -1
