"""Weights laid out for scoring.

Each observation has a block: one padded row for unigram weights, a row per previous label for pair
weights. A block that is narrow or well filled is stored dense. The others stay as key-value runs.
"""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, helper, inline, kernel
from wapyti.compiled.rows import Rows, empty_rows, value_of
from wapyti.compiled.scalar import LOCAL, fetch_add, local_array
from wapyti.compiled.simd import LANES, aligned, load, padded, splat, store
from wapyti.compiled.sweeps import add_picked, add_rows
from wapyti.compiled.tasks import claim, span_of
from wapyti.compiled.threads import Team
from wapyti.lattice.weights import (
    BLOCK_BITS,
    PAIR,
    Weights,
    first_at_least,
    observation_of,
    offset_of,
)

NARROW = 64  # blocks this wide cost less to add whole than to branch on
FILL = 16  # wider ones are dense when at least 1 weight in FILL is active
KEYS_PER_TASK = 1 << 12
FLOATS_PER_TASK = 1 << 12  # of summed bundles
CLAIMED = 1 << 10  # floats that a thread takes at a time; single blocks would make threads queue


class Table(NamedTuple):
    slots: Array  # int32 [observations]: a row of `blocks`, or ~i for a run that starts at keys[i]
    blocks: Array  # [dense blocks, width]; row 0 is all zeros
    keys: Array
    values: Array
    stride: int  # the number of labels, padded


class Tables(NamedTuple):
    unigrams: Table
    pairs: Table


def make_tables(
    weights: Weights,
    n_observations: int,
    n_labels: int,
    team: Team,
    bundles: tuple[Rows, Rows] = (empty_rows(0), empty_rows(0)),
) -> Tables:
    """Tables in the dtype of the weights.

    Row b of `bundles` (unigram, pair) becomes observation n_observations + b: its entries' sum.
    """
    stride = padded(n_labels)
    cut = int(np.searchsorted(weights.keys, PAIR))
    parts, widths = (slice(cut), slice(cut, None)), (stride, n_labels * stride)
    tables = []
    for part, width, members in zip(parts, widths, bundles, strict=True):
        keys, values, n = weights.keys[part], weights.values[part], len(members.starts) - 1
        most = min(n_observations, len(keys) if width <= NARROW else len(keys) * FILL // width)
        n_tasks, batch = -(-len(keys) // KEYS_PER_TASK), max(1, CLAIMED // width)
        most += n_tasks * (batch - 1)
        blocks = aligned(1 + n + most, width if n + most else 0, values.dtype)
        blocks[0] = 0
        slots = np.zeros(n_observations + n, np.int32)
        slots[n_observations:] = np.arange(1, n + 1)
        table = Table(slots, blocks, keys, values, stride)
        team.run(_fill, n_tasks, table, width, n_labels, batch, np.array([1 + n]))
        if n:
            step = max(1, FLOATS_PER_TASK // width)
            team.run(_sum_bundles, -(-n // step), step, table, members)
        tables.append(table)
    return Tables(*tables)


@kernel
def _sum_bundles(queue: Array, step: int, table: Table, members: Rows) -> None:
    for task in claim(queue):
        low, high = span_of(task, step, len(members.starts) - 1)
        for b in range(low, high):
            for c in range(0, table.blocks.shape[1], LANES):
                store(table.blocks, (1 + b, c), splat(table.values, 0))
            add_blocks(table.blocks[1 + b], table, members, b)


@kernel
def _fill(
    queue: Array, table: Table, width: int, n_labels: int, batch: int, n_blocks: Array
) -> None:
    """A task lays out the observations whose first key falls in its share of the keys."""
    keys, values = table.keys, table.values
    slot = claimed = 0
    for task in claim(queue):
        begin, end = span_of(task, KEYS_PER_TASK, len(keys))
        if task > 0:
            begin = first_at_least(keys, ((keys[begin - 1] >> BLOCK_BITS) + 1) << BLOCK_BITS)
        while begin < end:
            block, stop, active = keys[begin] >> BLOCK_BITS, begin, 0
            last = begin + n_labels - 1  # without L1, unigram blocks have all their keys
            full = width == table.stride and last < len(keys) and keys[last] >> BLOCK_BITS == block
            if full:
                stop, active = last + 1, n_labels
            while not full and stop < len(keys) and keys[stop] >> BLOCK_BITS == block:
                active += values[stop] != 0
                stop += 1
            if active and width > NARROW and active * FILL < width:
                table.slots[observation_of(keys[begin])] = ~begin
            elif active:
                if slot == claimed:
                    slot = fetch_add(n_blocks, batch)
                    claimed = slot + batch
                table.slots[observation_of(keys[begin])] = slot
                row = table.blocks[slot]
                for c in range(0, width, LANES):
                    store(row, c, splat(values, 0))
                while full and begin + LANES <= stop:
                    store(row, n_labels - (stop - begin), load(values, begin))
                    begin += LANES
                for i in range(begin, stop):
                    row[offset_of(keys[i], table.stride)] = values[i]
                slot += 1
            begin = stop


@inline
def add_blocks(out: Array, table: Table, rows: Rows, t: int) -> None:
    """out += value * block for each observation of rows[t]; in order, in float64."""
    if len(out) == table.blocks.shape[1] <= NARROW and len(rows.values) == 0:
        add_picked(out, table.blocks, rows.ids, rows.starts[t], rows.starts[t + 1], table.slots)
    else:
        add_columns(out, table, rows, t, 0)


@helper
def add_columns(out: Array, table: Table, rows: Rows, t: int, column: int) -> None:
    """`add_blocks` for a range of columns. The bits do not depend on the range."""
    k, end = rows.starts[t], rows.starts[t + 1]
    picked, factors = local_array(table.slots), local_array(out)
    while k < end:
        n, slot, stop = 0, 0, k + LOCAL if k + LOCAL < end else end
        while k < stop:
            slot = table.slots[rows.ids[k]]
            k += 1
            if slot < 0:
                break
            picked[n], factors[n] = slot, value_of(rows, k - 1)
            n += slot > 0
        if n:
            add_rows(out, table.blocks, picked, factors, n, column)
        if slot < 0:
            i = ~slot
            block = table.keys[i] >> BLOCK_BITS
            while i < len(table.keys) and table.keys[i] >> BLOCK_BITS == block:
                at = offset_of(table.keys[i], table.stride) - column
                if 0 <= at < len(out):
                    out[at] += value_of(rows, k - 1) * table.values[i]
                i += 1
