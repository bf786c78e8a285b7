"""The gradient of pair weights when every token has the same pair observations, as with a bare b.

All then have one gradient. It is summed while evaluating, from lattices that are still in the
cache and need not be kept.
"""

import numpy as np

from wapyti.compiled.jit import Array, helper, kernel
from wapyti.compiled.rows import distinct
from wapyti.compiled.scalar import local_array
from wapyti.compiled.tasks import claim, span_of
from wapyti.compiled.threads import Team
from wapyti.lattice.scores import add_scaled, fill
from wapyti.lattice.transitions import Transitions
from wapyti.lattice.weights import PAIR, observation_of
from wapyti.objectives.gradient.residuals import Residuals, gold_variance, sum_run
from wapyti.objectives.gradient.selection import DenseGradient, Selection

BYTES_AT_ONCE = 1 << 27
COLUMNS = 256  # per task


@helper
def sum_uniform_pairs(
    out: Array, spare: Array, bounds: Array, transitions: Transitions, residuals: Residuals
) -> None:
    """out = [the pair residuals, the gold pairs' variances], summed over some sequences."""
    fill(out, 0.0)
    gold, half, stride = residuals.gold, len(out) // 2, residuals.unigrams.shape[1]
    run, n, s, end = local_array(gold), 0, 0, bounds[len(bounds) - 1]
    for t in range(bounds[0], end):
        if t == bounds[s]:
            s += 1
        else:
            run[n] = t
            n += 1
            if gold[t - 1] >= 0 and gold[t] >= 0:
                out[half + gold[t - 1] * stride + gold[t]] += gold_variance(residuals, t)
        if n == residuals.longest_run or (n > 0 and t + 1 == end):
            sum_run(spare, transitions, run[:n], residuals)
            add_scaled(out[:half], spare, 1.0)
            n = 0


def total_of(sums: Array, team: Team) -> Array:
    """The sum of the tasks' rows."""
    total = np.zeros(sums.shape[1], sums.dtype)
    team.run(_total, -(-len(total) // COLUMNS), sums, total)
    return total


def add_uniform_gradient(observations: Array, total: Array, stride: int, out: Selection) -> None:
    """`observations` are any token's, and `total` is as from `sum_uniform_pairs`. It is spoilt."""
    half = len(total) // 2
    total[half:] += total[:half]
    known = observation_of(out.kept.keys[np.searchsorted(out.kept.keys, PAIR) :])
    owners = distinct(observations, known[np.diff(known, prepend=-1) > 0])
    counts = np.bincount(np.searchsorted(owners, observations), minlength=len(owners))
    step = max(1, BYTES_AT_ONCE // total.nbytes)
    for first in range(0, len(owners), step):
        blocks = np.outer(counts[first : first + step].astype(np.float32), total)
        tasks = np.array([0, len(blocks)])
        out.add(DenseGradient(blocks, owners[first : first + step], tasks, PAIR, stride))


@kernel
def _total(queue: Array, sums: Array, total: Array) -> None:
    for task in claim(queue):
        low, high = span_of(task, COLUMNS, len(total))
        for row in range(len(sums)):
            add_scaled(total[low:high], sums[row][low:high], 1.0)
