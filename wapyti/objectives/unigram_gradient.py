"""The gradient of unigram weights: each observation gathers its own tokens' residuals.

Nothing is written twice, so there are no atomics and no copy per thread.
"""

from itertools import pairwise

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.rows import Rows, take_rows, value_of
from wapyti.compiled.scalar import LOCAL, local_array, prefetch
from wapyti.compiled.simd import aligned
from wapyti.compiled.sweeps import add_rows, add_variances
from wapyti.compiled.threads import Team, claim, split_by_cost
from wapyti.lattice.scores import fill
from wapyti.lattice.weights import Weights
from wapyti.objectives.base import Gradient
from wapyti.objectives.residuals import Residuals
from wapyti.objectives.selection import Blocks, Index, select

BYTES_PER_THREAD = 1 << 23  # of dense gradient held at once
LOOKAHEAD = 3


def add_unigram_gradient(
    index: Index,
    residuals: Residuals,
    heaviest: float,
    kept: Weights,
    threshold: float,
    out: Gradient,
    team: Team,
) -> None:
    """Append to `out`. `heaviest` is the largest sample weight."""
    stride = residuals.unigrams.shape[1]
    owners, tasks = index.screen(residuals.miss, kept, threshold, team)
    work = index.tokens, residuals.unigrams, 1 / heaviest
    bundles = aligned(len(index.bundles), 2 * stride, np.float32)
    blocks = Blocks(bundles, index.bundles, index.bundle_tasks, 0, stride)
    if threshold == np.inf:  # only a few keys may be wanted, as in a cluster's second round
        used = np.flatnonzero(np.bincount(take_rows(index.holders, owners).ids))
        sums, cuts = aligned(len(used), 2 * stride, np.float32), np.searchsorted(used, blocks.tasks)
        team.run(_gather, len(cuts) - 1, *work, Blocks(sums, index.bundles[used], cuts, 0, stride))
        bundles[used] = sums
    else:
        team.run(_gather, len(blocks.tasks) - 1, *work, blocks)
    for first, last in pairwise(split_by_cost(tasks * 8 * stride, BYTES_PER_THREAD * team.size)):
        group = tasks[first : last + 1]
        sums = aligned(group[-1] - group[0], 2 * stride, np.float32)
        blocks = Blocks(sums, owners[group[0] : group[-1]], group - group[0], 0, stride)
        team.run(_gather, len(group) - 1, *work, blocks)
        index.add_bundles(blocks, bundles, team)
        select(blocks, kept, threshold, out, team)


@inline
def gather(out: Array, tokens: Rows, observation: int, residuals: Array, inverse: float) -> None:
    """out = [sum of x r, sum of x^2 |r| (1 - inverse |r|)] over the observation's tokens."""
    width, factors = residuals.shape[1], local_array(out)
    fill(out, 0.0)
    k, end = tokens.starts[observation], tokens.starts[observation + 1]
    while k < end:
        n = LOCAL if end - k > LOCAL else end - k
        for i in range(n):
            factors[i] = value_of(tokens, k + i)
        add_rows(out[:width], residuals, tokens.ids[k:], factors, n, 0)
        add_variances(out[width:], residuals, tokens.ids[k:], factors, n, inverse)
        k += n


@kernel
def _gather(queue: Array, tokens: Rows, residuals: Array, inverse: float, blocks: Blocks) -> None:
    last = min(residuals.shape[1], 64) - 1
    for task in claim(queue):
        end = blocks.tasks[task + 1]
        for b in range(blocks.tasks[task], end):
            # Most lists are short and their rows far apart, so waiting for memory is the cost.
            soon = blocks.owners[b + LOOKAHEAD if b + LOOKAHEAD < end else b]
            first, stop = tokens.starts[soon], tokens.starts[soon + 1]
            for k in range(first, stop if stop < first + 32 else first + 32):
                for c in range(last, -16, -16):
                    prefetch(residuals, tokens.ids[k], c if c > 0 else 0)
            gather(blocks.sums[b], tokens, blocks.owners[b], residuals, inverse)
