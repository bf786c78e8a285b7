"""The gradient of dense columns: two matrix products for each stretch of tokens.

Vectors run along the columns, which are many, so few labels waste no lanes.
"""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.simd import LANES, aligned, load, load_padded, padded, splat, store, vabs
from wapyti.compiled.sweeps import sum_outer
from wapyti.compiled.tasks import claim, span_of
from wapyti.compiled.threads import Team
from wapyti.lattice.scores import add_scaled

RUN = 32  # tokens, whose rows stay in the nearest cache while all labels are done
FEWEST_TOKENS = 1024  # in a stretch
MOST_STRETCHES = 128


class _Room(NamedTuple):
    """One thread's, for a run. The first three are [RUN, a padded width]."""

    values: Array
    squares: Array
    variances: Array  # by label
    product: Array  # [labels * padded columns]
    rows: Array  # 0, 1, 2 ...


def sum_columns(
    matrix: Array, residuals: Array, n_labels: int, inverse: float, team: Team
) -> Array:
    """[columns, 2 * stride]: for each, what `unigrams.gather` gives for an observation."""
    n_columns, stride, width = matrix.shape[1], residuals.shape[1], padded(matrix.shape[1])
    step = max(FEWEST_TOKENS, -(-len(matrix) // MOST_STRETCHES), 16 * stride)
    n_tasks = -(-len(matrix) // step)
    sums = np.zeros((n_tasks, 2, n_labels * width), np.float32)

    def room() -> _Room:
        values, squares, variances = (aligned(RUN, n, np.float32) for n in (width, width, stride))
        return _Room(values, squares, variances, np.empty_like(sums[0, 0]), np.arange(RUN))

    rooms = [room() for _ in range(min(team.size, n_tasks))]
    team.run(_sum_stretches, n_tasks, step, matrix, residuals, inverse, sums, each=rooms)
    out = np.zeros((n_columns, 2, stride), np.float32)
    out[..., :n_labels] = sums.sum(axis=0).reshape(2, -1, width)[..., :n_columns].transpose(2, 0, 1)
    return out.reshape(n_columns, -1)


@kernel
def _sum_stretches(
    queue: Array,
    step: int,
    matrix: Array,
    residuals: Array,
    inverse: float,
    sums: Array,
    room: _Room,
) -> None:
    for task in claim(queue):
        begin, end = span_of(task, step, len(matrix))
        for first in range(begin, end, RUN):
            n = min(RUN, end - first)
            _stage(room, matrix[first : first + n], residuals[first:], inverse)
            for k in range(2):
                left = room.variances if k else residuals[first:]
                sum_outer(room.product, left, room.squares if k else room.values, room.rows, n, 0)
                add_scaled(sums[task, k], room.product, 1.0)


@inline
def _stage(room: _Room, matrix: Array, residuals: Array, inverse: float) -> None:
    for t in range(len(matrix)):
        for j in range(0, matrix.shape[1], LANES):
            x = load_padded(matrix[t], j)
            store(room.values, (t, j), x)
            store(room.squares, (t, j), x * x)
        for c in range(0, residuals.shape[1], LANES):
            size = vabs(load(residuals, (t, c)))
            store(room.variances, (t, c), size * (splat(residuals, 1) - size * inverse))
