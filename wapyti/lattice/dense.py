"""Tables with a dense block for every observation in use, for solvers that update in place."""

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import Rows
from wapyti.compiled.simd import aligned, padded
from wapyti.lattice.table import Table, Tables
from wapyti.lattice.weights import BLOCK_BITS, LABEL_BITS, PAIR, Weights, observation_of, offset_of


def dense_tables(
    weights: Weights, unigrams: Rows, pairs: Rows, n_observations: int, n_labels: int
) -> Tables:
    """Blocks for the observations of the rows and of the weights, in the weights' dtype."""
    stride, is_pair, tables = padded(n_labels), weights.keys >= PAIR, []
    for rows, part, width in ((unigrams, ~is_pair, stride), (pairs, is_pair, n_labels * stride)):
        keys, values = weights.keys[part], weights.values[part]
        used = np.zeros(n_observations, bool)
        used[rows.ids] = used[observation_of(keys)] = True
        slots = (np.cumsum(used) * used).astype(np.int32)
        blocks = aligned(int(used.sum()) + 1, width if used.any() else 0, values.dtype)
        blocks[:] = 0
        blocks[slots[observation_of(keys)], offset_of(keys, stride)] = values
        tables.append(Table(slots, blocks, keys[:0], values[:0], stride))
    return Tables(*tables)


def zeros_like(blocks: Array) -> Array:
    out = aligned(len(blocks), blocks.shape[1], blocks.dtype)
    out[:] = 0
    return out


def sparse_weights(tables: Tables) -> Weights:
    """A copy of the weights in dense tables that are not zero."""
    keys, values = [], []
    for table, kind in zip(tables, (0, PAIR), strict=True):
        active = np.flatnonzero(table.blocks != 0)
        slots, offsets = np.divmod(active, max(table.blocks.shape[1], 1))
        previous, labels = np.divmod(offsets, table.stride)
        owners = np.flatnonzero(table.slots > 0)[slots - 1]
        keys.append(kind | owners << BLOCK_BITS | previous << LABEL_BITS | labels)
        values.append(table.blocks.ravel()[active])
    return Weights(np.concatenate(keys), np.concatenate(values))
