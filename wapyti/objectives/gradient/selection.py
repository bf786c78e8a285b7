"""Choosing the coordinates that may move from dense gradients, so that only they are stored."""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import starts_of
from wapyti.compiled.scalar import count_bits, lowest_bit
from wapyti.compiled.simd import LANES, greater_mask, load, store, vabs
from wapyti.compiled.tasks import claim
from wapyti.compiled.threads import Team
from wapyti.lattice.weights import BLOCK_BITS, LABEL_BITS, Weights, first_at_least, offset_of
from wapyti.objectives.base import ALL_OTHERS, NO_OTHERS, Gradient


class DenseGradient(NamedTuple):
    """Dense gradients of some observations, for some of their rows."""

    sums: Array  # [observations, 2 * width]: the gradient, then the curvature
    owners: Array  # int64 [observations], ascending
    tasks: Array  # task k is observations tasks[k]:tasks[k + 1]
    first_key: int  # the key of a block's first entry, less the observation
    stride: int
    shift: int = BLOCK_BITS  # of an owner in its key; LABEL_BITS if it ends in a previous label


class Selection:
    """Collects a gradient: the coordinates that are `kept`, or whose size exceeds `threshold`.

    Without L1 the keys are seldom other than the kept ones, and are shared until one differs.
    """

    def __init__(self, kept: Weights, threshold: float, team: Team) -> None:
        self.kept, self.threshold, self.team, self.size = kept, threshold, team, 0
        self._shared = threshold in (ALL_OTHERS, NO_OTHERS)
        room = len(kept.keys) if self._shared else len(kept.keys) * 5 // 4
        keys = kept.keys if self._shared else np.empty(room, np.int64)
        self._out = Gradient(keys, np.empty(room, np.float32), np.empty(room, np.float32))

    def add(self, blocks: DenseGradient) -> None:
        n_tasks = len(blocks.tasks) - 1
        chosen = np.empty((len(blocks.sums), blocks.sums.shape[1] // 2 // LANES), np.uint8)
        counts = np.zeros(n_tasks, np.int64)
        self.team.run(_choose, n_tasks, blocks, self.kept, self.threshold, chosen, counts)
        starts, differs = starts_of(counts) + self.size, np.zeros(1, bool)
        if starts[-1] > len(self._out.keys):
            self._move(max(starts[-1], self.size * 2))
        self.team.run(_emit, n_tasks, blocks, chosen, starts, self._out, self._shared, differs)
        if differs[0]:
            self._move(len(self._out.keys))
            self.team.run(_emit, n_tasks, blocks, chosen, starts, self._out, False, differs)
        self.size = int(starts[-1])

    def sort_from(self, first: int) -> None:
        """For blocks that did not come in the order of their keys."""
        order = np.argsort(self._out.keys[first : self.size], kind="stable")
        for array in self._out:
            array[first : self.size] = array[first : self.size][order]

    def gradient(self) -> Gradient:
        if self.size == len(self._out.keys):
            return self._out  # shared keys stay the same object
        return Gradient(*(array[: self.size] for array in self._out))

    def _move(self, room: int) -> None:
        """To arrays of its own. Pages that are never written cost nothing."""
        old, self._out = self._out, Gradient(*(np.empty(room, a.dtype) for a in self._out))
        for source, target in zip(old, self._out, strict=True):
            target[: self.size] = source[: self.size]
        self._shared = False


@kernel
def _choose(
    queue: Array,
    blocks: DenseGradient,
    kept: Weights,
    threshold: float,
    chosen: Array,
    counts: Array,
) -> None:
    """Set a bit in `chosen` for each coordinate to emit, and count them per task."""
    keys, stride, n_bytes = kept.keys, blocks.stride, chosen.shape[1]
    span = n_bytes * LANES // stride << LABEL_BITS
    for task in claim(queue):
        i = count = 0
        for b in range(blocks.tasks[task], blocks.tasks[task + 1]):
            for j in range(n_bytes):
                size = vabs(load(blocks.sums, (b, j * LANES)))
                if threshold == ALL_OTHERS:  # see `exceeds`
                    size = size + vabs(load(blocks.sums, (b, (n_bytes + j) * LANES)))
                chosen[b, j] = greater_mask(size, threshold)
            low = blocks.first_key + (blocks.owners[b] << blocks.shift)
            skipped = offset_of(low, stride)
            if i + 64 < len(keys) and keys[i + 64] < low:
                i = first_at_least(keys, low)
            while i < len(keys) and keys[i] < low:
                i += 1
            while i < len(keys) and keys[i] < low + span:
                at = offset_of(keys[i], stride) - skipped
                byte = b, at >> 3
                if chosen[byte] == 255 and i + 7 < len(keys) and keys[i + 7] - keys[i] == 7:
                    i += 7 - (at & 7)  # the rest of this vector is chosen already
                elif kept.values[i] != 0:
                    chosen[byte] |= 1 << (at & 7)
                i += 1
            for j in range(n_bytes):
                count += count_bits(chosen[b, j])
        counts[task] = count


@kernel
def _emit(
    queue: Array,
    blocks: DenseGradient,
    chosen: Array,
    starts: Array,
    out: Gradient,
    shared: bool,
    differs: Array,
) -> None:
    """`shared` keys are not written but checked, and differs[0] is set if one is wrong."""
    sums, width = blocks.sums, blocks.sums.shape[1] // 2
    for task in claim(queue):
        n, wrong = starts[task], False
        for b in range(blocks.tasks[task], blocks.tasks[task + 1]):
            key, label = blocks.first_key + (blocks.owners[b] << blocks.shift), 0
            for j in range(chosen.shape[1]):
                bits = np.int64(chosen[b, j])
                if shared and bits and bits & (bits + 1) == 0 and n + LANES <= starts[task + 1]:
                    store(out.values, n, load(sums, (b, j * LANES)))  # the first lanes, at once
                    store(out.curvature, n, vabs(load(sums, (b, width + j * LANES))))
                    last = count_bits(bits) - 1
                    wrong |= out.keys[n] != key + label
                    wrong |= out.keys[n + last] != key + label + last
                    n, bits = n + last + 1, np.int64(0)
                while bits:
                    lane, at = lowest_bit(bits), n
                    if shared:
                        wrong |= out.keys[at] != key + label + lane
                    else:
                        out.keys[at] = key + label + lane
                    out.values[at] = sums[b, j * LANES + lane]
                    out.curvature[at] = abs(sums[b, width + j * LANES + lane])
                    n += 1
                    bits &= bits - 1
                label += LANES
                if label == blocks.stride:
                    key, label = key + (1 << LABEL_BITS), 0
        if wrong:
            differs[0] = True
