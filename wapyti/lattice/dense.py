"""Tables with a dense block for every observation in use, for solvers that update in place."""

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import Rows
from wapyti.compiled.simd import aligned, padded
from wapyti.lattice.table import Table, Tables
from wapyti.lattice.weights import BLOCK_BITS, LABEL_BITS, PAIR, Weights, observation_of, offset_of


def dense_tables(
    weights: Weights, used: tuple[Rows, Rows], n_observations: int, n_labels: int
) -> Tables:
    """Blocks for the observations of the (unigram, pair) rows and the weights, in their dtype."""
    stride, is_pair, tables = padded(n_labels), weights.keys >= PAIR, []
    for rows, part, width in ((used[0], ~is_pair, stride), (used[1], is_pair, n_labels * stride)):
        keys, values = weights.keys[part], weights.values[part]
        slots, n = number_slots(n_observations, rows.ids, observation_of(keys))
        blocks = aligned(n + 1, width if n else 0, values.dtype, np.zeros)
        blocks[slots[observation_of(keys)], offset_of(keys, stride)] = values
        tables.append(Table(slots, blocks, keys[:0], values[:0], stride))
    return Tables(*tables)


def number_slots(n_observations: int, *lists: Array) -> tuple[Array, int]:
    """Slots from 1 for the observations in the lists, 0 for the others; and how many have one."""
    used = np.zeros(n_observations, bool)
    if n_observations:  # a layout that only decodes gives no slots
        for observations in lists:
            used[observations] = True
    return np.cumsum(used, dtype=np.int32) * used, int(used.sum())


def sparse_weights(tables: Tables, noise: float = 0) -> Weights:
    """A copy of the weights in dense tables that are larger than `noise`."""
    keys, values = [], []
    for table, kind in zip(tables, (0, PAIR), strict=True):
        active = np.flatnonzero(
            (table.blocks > noise) | (table.blocks < -noise) if noise else table.blocks != 0
        )
        slots, offsets = np.divmod(active, max(table.blocks.shape[1], 1))
        previous, labels = np.divmod(offsets, table.stride)
        owners = np.flatnonzero(table.slots > 0)[slots - 1]
        keys.append(kind | owners << BLOCK_BITS | previous << LABEL_BITS | labels)
        values.append(table.blocks.ravel()[active])
    return Weights(np.concatenate(keys), np.concatenate(values))
