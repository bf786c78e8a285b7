"""The gradient of unigram weights: each observation gathers its own tokens' residuals.

Nothing is written twice, so there are no atomics and no copy per thread.
"""

from itertools import pairwise

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.rows import Rows, take_rows
from wapyti.compiled.scalar import prefetch
from wapyti.compiled.simd import aligned
from wapyti.compiled.sweeps import ROWS_AHEAD, add_moments
from wapyti.compiled.threads import claim, split_by_cost
from wapyti.lattice.scores import fill
from wapyti.objectives.residuals import Residuals
from wapyti.objectives.selection import Blocks, Index, Selection

BYTES_PER_THREAD = 1 << 23  # of dense gradient held at once
LOOKAHEAD = 3  # observations
RUN = 64  # tokens at a time, so that their rows are read once however wide they are


def add_unigram_gradient(
    index: Index, residuals: Residuals, heaviest: float, out: Selection
) -> None:
    """`heaviest` is the largest sample weight."""
    stride, team = residuals.unigrams.shape[1], out.team

    def gathered(owners: Array, tasks: Array) -> Blocks:
        blocks = Blocks(aligned(len(owners), 2 * stride, np.float32), owners, tasks, 0, stride)
        team.run(_gather, len(tasks) - 1, index.tokens, residuals.unigrams, 1 / heaviest, blocks)
        return blocks

    owners, tasks = index.screen(residuals.miss, out.kept, out.threshold, team)
    if out.threshold == np.inf:  # only a few keys may be wanted, as in a cluster's second round
        used = np.flatnonzero(np.bincount(take_rows(index.holders, owners).ids))
        bundles = aligned(len(index.bundles), 2 * stride, np.float32)
        bundles[used] = gathered(
            index.bundles[used], np.searchsorted(used, index.bundle_tasks)
        ).sums
    else:
        bundles = gathered(index.bundles, index.bundle_tasks).sums
    for first, last in pairwise(split_by_cost(tasks * 8 * stride, BYTES_PER_THREAD * team.size)):
        group = tasks[first : last + 1]
        blocks = gathered(owners[group[0] : group[-1]], group - group[0])
        index.add_bundles(blocks, bundles, team)
        out.add(blocks)


@inline
def gather(out: Array, tokens: Rows, observation: int, residuals: Array, inverse: float) -> None:
    """out = [sum of x r, sum of x^2 |r| (1 - inverse |r|)] over the observation's tokens."""
    fill(out, 0.0)
    k, end = tokens.starts[observation], tokens.starts[observation + 1]
    while k < end:
        n = RUN if end - k > RUN else end - k
        if len(tokens.values):
            add_moments(out, residuals, tokens.ids[k:end], tokens.values[k:end], n, inverse)
        else:
            add_moments(out, residuals, tokens.ids[k:end], None, n, inverse)
        k += n


@kernel
def _gather(queue: Array, tokens: Rows, residuals: Array, inverse: float, blocks: Blocks) -> None:
    last = residuals.shape[1] - 1 if residuals.shape[1] < 64 else 63
    for task in claim(queue):
        stop = blocks.tasks[task + 1]
        for b in range(blocks.tasks[task], stop):
            # Most lists are short and their rows far apart, so waiting for memory is the cost.
            later = blocks.owners[b + 3 * LOOKAHEAD if b + 3 * LOOKAHEAD < stop else b]
            if tokens.starts[later] < len(tokens.ids):
                prefetch(tokens.ids, tokens.starts[later])
            soon = blocks.owners[b + LOOKAHEAD if b + LOOKAHEAD < stop else b]
            k, end = tokens.starts[soon], tokens.starts[soon + 1]
            for j in range(
                np.uint64(k), np.uint64(end if end < k + ROWS_AHEAD else k + ROWS_AHEAD)
            ):
                prefetch(residuals, (tokens.ids[j], 0))
                prefetch(residuals, (tokens.ids[j], last))
            gather(blocks.sums[b], tokens, blocks.owners[b], residuals, inverse)
