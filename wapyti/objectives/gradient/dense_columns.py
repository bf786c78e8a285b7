"""The gradient of dense columns: a matrix product for each stretch of tokens."""

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.simd import LANES, aligned, load, splat, store, vabs
from wapyti.compiled.tasks import claim, span_of
from wapyti.compiled.threads import Team

RUN = 64  # tokens, whose rows stay in the nearest cache while all columns are done
FEWEST_TOKENS = 1024  # in a stretch
MOST_STRETCHES = 128


def sum_columns(matrix: Array, residuals: Array, inverse: float, team: Team) -> Array:
    """[columns, 2 * stride]: for each, what `unigrams.gather` gives for an observation."""
    width = 2 * residuals.shape[1]
    step = max(FEWEST_TOKENS, -(-len(matrix) // MOST_STRETCHES), 8 * width)
    n_tasks = -(-len(matrix) // step)
    sums = aligned(n_tasks * matrix.shape[1], width, np.float32, np.zeros)
    sums = sums.reshape(n_tasks, -1, width)
    team.run(_sum_stretches, n_tasks, step, matrix, residuals, inverse, sums)
    return sums.sum(axis=0)


@kernel
def _sum_stretches(
    queue: Array, step: int, matrix: Array, residuals: Array, inverse: float, sums: Array
) -> None:
    for task in claim(queue):
        begin, end = span_of(task, step, len(matrix))
        for first in range(begin, end, RUN):
            last = min(first + RUN, end)
            for j in range(0, matrix.shape[1], 4):
                _add_four(sums[task], j, matrix[first:last], residuals[first:last], inverse)


@inline
def _add_four(out: Array, j0: int, matrix: Array, residuals: Array, inverse: float) -> None:
    """Four columns share each load of residuals. If there are fewer, the last is done again."""
    last, stride = matrix.shape[1] - 1, residuals.shape[1]
    j1, j2, j3 = min(j0 + 1, last), min(j0 + 2, last), min(j0 + 3, last)
    for c in range(0, stride, LANES):
        g0 = g1 = g2 = g3 = h0 = h1 = h2 = h3 = splat(out, 0)
        for t in range(len(matrix)):
            r = load(residuals, (t, c))
            q = vabs(r) * (splat(out, 1) - vabs(r) * inverse)
            x0, x1 = splat(out, matrix[t, j0]), splat(out, matrix[t, j1])
            x2, x3 = splat(out, matrix[t, j2]), splat(out, matrix[t, j3])
            g0, g1, g2, g3 = g0 + r * x0, g1 + r * x1, g2 + r * x2, g3 + r * x3
            h0, h1, h2, h3 = h0 + q * x0 * x0, h1 + q * x1 * x1, h2 + q * x2 * x2, h3 + q * x3 * x3
        for at, s0, s1, s2, s3 in (c, g0, g1, g2, g3), (stride + c, h0, h1, h2, h3):
            t0, t1 = load(out, (j0, at)) + s0, load(out, (j1, at)) + s1
            t2, t3 = load(out, (j2, at)) + s2, load(out, (j3, at)) + s3
            store(out, (j0, at), t0)
            store(out, (j1, at), t1)
            store(out, (j2, at), t2)
            store(out, (j3, at), t3)
