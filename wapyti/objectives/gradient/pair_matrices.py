"""The summed pair residuals of each run of tokens, formed a stage of runs at a time."""

from typing import NamedTuple

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.scalar import prefetch, prefetch_to_write
from wapyti.compiled.simd import LANES
from wapyti.compiled.tasks import claim
from wapyti.lattice.scores import fill
from wapyti.lattice.table import Table, add_columns
from wapyti.lattice.transitions import Links, exponentiate_matrix
from wapyti.objectives.gradient.residuals import Residuals, sum_pair_residuals
from wapyti.objectives.index.runs import Runs

LOOKAHEAD = 4  # tokens


class Stage(NamedTuple):
    """The residual matrices of the runs from `first` on, from previous label `low` on."""

    matrices: Array  # [runs, previous labels * stride]
    first: int
    low: int
    n_tasks: int  # that share the runs evenly


class PairScores(NamedTuple):
    """What the forward pass built its transition matrices from."""

    links: Links
    table: Table
    shifts: Array  # [sets]: what it took from each matrix before exponentiating


@kernel
def form_matrices(
    queue: Array, runs: Runs, scores: PairScores, residuals: Residuals, stage: Stage, scratch: Array
) -> None:
    """Fill the stage."""
    links, table, shifts, n_tasks = scores.links, scores.table, scores.shifts, stage.n_tasks
    logs, exps, n, built = scratch[0], scratch[1], len(stage.matrices), -1
    for task in claim(queue):
        for row in range(n * task // n_tasks, n * (task + 1) // n_tasks):
            start, end = runs.starts[stage.first + row], runs.starts[stage.first + row + 1]
            tokens, first = runs.tokens[start:end], runs.tokens[start]
            for c in range(0, len(logs), 2 * LANES):  # other cores may hold the last stage's row
                prefetch_to_write(stage.matrices, (row, c))
            if not residuals.local:
                for t in runs.tokens[start + LOOKAHEAD : end + LOOKAHEAD]:
                    for factors in (residuals.before, residuals.ahead):
                        prefetch(factors, (t, 0))
                        prefetch(factors, (t, table.stride - 1))
            if not residuals.local and links.sets[first] != built:
                built = links.sets[first]
                fill(logs, 0.0)
                add_columns(logs, table, links.rows, first, stage.low * table.stride)
                later = runs.tokens[min(end, len(runs.tokens) - 1)]
                exponentiate_matrix(
                    exps, logs, shifts[built], table, links.rows, later, stage.low * table.stride
                )
            sum_pair_residuals(stage.matrices[row], logs, exps, stage.low, tokens, residuals)
