"""Choosing the coordinates that may move, so that only they are computed and stored.

A zero weight stays zero unless its gradient exceeds the L1 penalty. No entry of an observation's
gradient exceeds the summed `miss` of its tokens, so most observations are ruled out unseen.
"""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.rows import Rows, starts_of, transpose, value_of
from wapyti.compiled.scalar import count_bits, lowest_bit
from wapyti.compiled.simd import LANES, greater_mask, load, vabs
from wapyti.compiled.sweeps import add_picked
from wapyti.compiled.threads import Team, claim, split_by_cost
from wapyti.lattice.weights import (
    BLOCK_BITS,
    LABEL_BITS,
    Weights,
    first_at_least,
    observation_of,
    offset_of,
)
from wapyti.objectives.base import Gradient
from wapyti.objectives.bundles import Bundled

TASK_COST = 1 << 19  # floats added
SHORT = 12  # tokens


class Blocks(NamedTuple):
    """Dense gradients of some observations, for some of their rows."""

    sums: Array  # [observations, 2 * width]: the gradient, then the curvature
    owners: Array  # int64 [observations], ascending
    tasks: Array  # task k is observations tasks[k]:tasks[k + 1]
    first_key: int  # the key of a block's first entry, less the observation
    stride: int


class Index:
    """Each observation's and bundle's tokens, and each observation's bundles.

    `kind` is 0 for unigram weights or PAIR, and `width` is a block's.
    """

    def __init__(self, bundled: Bundled, n_observations: int, width: int, kind: int) -> None:
        self.bundles = n_observations + np.arange(len(bundled.members.starts) - 1)
        self.tokens = transpose(bundled.rows, n_observations + len(self.bundles))
        self.holders, self.kind = transpose(bundled.members, n_observations), kind
        self._in_bundle = np.diff(self.holders.starts) > 0
        starts = self.tokens.starts[: n_observations + 1] + self.holders.starts
        costs = (starts + 4 * starts_of(np.diff(starts) > 0)) * width
        self._tasks = split_by_cost(costs, TASK_COST)
        # Within a task, short lists go by length: the processor then foresees each loop's end.
        lengths = np.minimum(np.diff(self.tokens.starts[: n_observations + 1]), SHORT)
        task_of = np.repeat(np.arange(len(self._tasks) - 1), np.diff(self._tasks))
        ranks = (task_of * (SHORT + 1) + lengths).astype(np.uint16)
        self._order = np.argsort(ranks, kind="stable").astype(np.uint32)
        self.bundle_tasks = split_by_cost(self.tokens.starts[n_observations:] * width, TASK_COST)

    def screen(
        self, miss: Array, kept: Weights, threshold: float, team: Team
    ) -> tuple[Array, Array]:
        """The observations that need a gradient, and the bounds of tasks over them."""
        needed = self._in_bundle & (threshold < np.inf)  # these are few, and frequent
        arguments = self._tasks, self._order, self.tokens, miss, self.kind, kept, threshold, needed
        team.run(_screen, len(self._tasks) - 1, *arguments)
        owners = np.flatnonzero(needed)
        return owners, np.searchsorted(owners, self._tasks)

    def add_bundles(self, blocks: Blocks, sums: Array, team: Team) -> None:
        """Add each bundle's row of `sums` to its members' blocks."""
        if len(sums):
            team.run(_add_bundles, len(blocks.tasks) - 1, blocks, self.holders, sums)


class Selection:
    """Collects a gradient: the coordinates that are `kept`, or whose size exceeds `threshold`."""

    def __init__(self, kept: Weights, threshold: float, team: Team) -> None:
        self.kept, self.threshold, self.team, self.size = kept, threshold, team, 0
        room = len(kept.keys) + LANES
        self._out = Gradient(np.empty(room, np.int64), *(np.empty(room, np.float32) for _ in "gh"))

    def add(self, blocks: Blocks) -> None:
        n_tasks = len(blocks.tasks) - 1
        chosen = np.empty((len(blocks.sums), blocks.sums.shape[1] // 2 // LANES), np.uint8)
        counts = np.zeros(n_tasks, np.int64)
        self.team.run(_choose, n_tasks, blocks, self.kept, self.threshold, chosen, counts)
        starts = starts_of(counts) + self.size
        self.size = int(starts[-1])
        if self.size > len(self._out.keys):
            self._resize()
        self.team.run(_emit, n_tasks, blocks, chosen, starts, self._out)

    def sort_from(self, first: int) -> None:
        """For blocks that did not come in the order of their keys."""
        order = np.argsort(self._out.keys[first : self.size], kind="stable")
        for array in self._out:
            array[first : self.size] = array[first : self.size][order]

    def gradient(self) -> Gradient:
        self._resize()
        return self._out

    def _resize(self) -> None:
        for array in self._out:
            array.resize(self.size, refcheck=False)  # in place: no second copy


@inline
def may_move(tokens: Rows, observation: int, miss: Array, is_pair: bool, threshold: float) -> bool:
    """Whether the gradient may exceed the threshold. A pair is wrong if either label is."""
    bound, k, end = 0.0, tokens.starts[observation], tokens.starts[observation + 1]
    while k < end:
        stop = k + SHORT if k + SHORT < end else end
        for i in range(np.uint64(k), np.uint64(stop)):
            t = np.uint32(tokens.ids[i])
            chance = miss[t] + miss[t - 1] if is_pair and t > 0 else miss[t]
            bound += abs(value_of(tokens, i)) * chance
        k = end if stop == end or bound > threshold else stop
    return (bound > threshold) & (end > tokens.starts[observation])


@kernel
def _add_bundles(queue: Array, blocks: Blocks, holders: Rows, sums: Array) -> None:
    for task in claim(queue):
        for b in range(blocks.tasks[task], blocks.tasks[task + 1]):
            first, end = holders.starts[blocks.owners[b]], holders.starts[blocks.owners[b] + 1]
            if first < end:
                add_picked(blocks.sums[b], sums, holders.ids, first, end, None)


@kernel
def _screen(
    queue: Array,
    tasks: Array,
    order: Array,
    tokens: Rows,
    miss: Array,
    kind: int,
    kept: Weights,
    threshold: float,
    needed: Array,
) -> None:
    for task in claim(queue):
        low, high = tasks[task], tasks[task + 1]
        i = first_at_least(kept.keys, kind + (low << BLOCK_BITS))
        end = first_at_least(kept.keys, kind + (high << BLOCK_BITS))
        while i < end:
            key, is_kept = kept.keys[np.uint64(i)], kept.values[np.uint64(i)] != 0
            needed[np.uint64(observation_of(key))] |= is_kept
            i += 1
            if is_kept and i + 7 < end and kept.keys[i + 7] >> BLOCK_BITS == key >> BLOCK_BITS:
                i += 8  # in a full block, one key is enough
        for observation in order[low : high if threshold < np.inf else low]:
            n = tokens.starts[observation + 1] - tokens.starts[observation]
            if n < SHORT or not needed[observation]:
                needed[observation] |= may_move(tokens, observation, miss, kind != 0, threshold)


@kernel
def _choose(
    queue: Array, blocks: Blocks, kept: Weights, threshold: float, chosen: Array, counts: Array
) -> None:
    """Set a bit in `chosen` for each coordinate to emit, and count them per task."""
    keys, stride, n_bytes = kept.keys, blocks.stride, chosen.shape[1]
    skipped = offset_of(blocks.first_key, stride)
    span = n_bytes * LANES // stride << LABEL_BITS
    for task in claim(queue):
        i = count = 0
        for b in range(blocks.tasks[task], blocks.tasks[task + 1]):
            for j in range(n_bytes):
                size = vabs(load(blocks.sums, (b, j * LANES)))
                if threshold == 0:  # see `exceeds`
                    size = size + vabs(load(blocks.sums, (b, (n_bytes + j) * LANES)))
                chosen[b, j] = greater_mask(size, threshold)
            low = blocks.first_key + (blocks.owners[b] << BLOCK_BITS)
            if i + 64 < len(keys) and keys[i + 64] < low:
                i = first_at_least(keys, low)
            while i < len(keys) and keys[i] < low:
                i += 1
            while i < len(keys) and keys[np.uint64(i)] < low + span:
                at = offset_of(keys[np.uint64(i)], stride) - skipped
                byte = np.uint64(b), np.uint64(at >> 3)
                if chosen[byte] == 255 and i + 7 < len(keys) and keys[i + 7] - keys[i] == 7:
                    i += 7 - (at & 7)  # the rest of this vector is chosen already
                elif kept.values[np.uint64(i)] != 0:
                    chosen[byte] |= 1 << (at & 7)
                i += 1
            for j in range(n_bytes):
                count += count_bits(chosen[b, j])
        counts[task] = count


@kernel
def _emit(queue: Array, blocks: Blocks, chosen: Array, starts: Array, out: Gradient) -> None:
    width = blocks.sums.shape[1] // 2
    for task in claim(queue):
        n = np.uint64(starts[task])
        for b in range(blocks.tasks[task], blocks.tasks[task + 1]):
            key, label = blocks.first_key + (blocks.owners[b] << BLOCK_BITS), 0
            for j in range(chosen.shape[1]):
                bits = np.int64(chosen[b, j])
                while bits:
                    lane = lowest_bit(bits)
                    out.keys[n] = key + label + lane
                    out.values[n] = blocks.sums[b, np.uint64(j * LANES + lane)]
                    out.curvature[n] = abs(blocks.sums[b, np.uint64(width + j * LANES + lane)])
                    n += np.uint64(1)
                    bits &= bits - 1
                label += LANES
                if label == blocks.stride:
                    key, label = key + (1 << LABEL_BITS), 0
