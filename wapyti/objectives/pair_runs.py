"""Runs: tokens with one set of pair observations, whose pair residuals are summed together."""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import Rows, take_rows, transpose
from wapyti.compiled.scalar import prefetch, prefetch_to_write
from wapyti.compiled.simd import LANES
from wapyti.compiled.tasks import claim
from wapyti.features.corpus import Corpus
from wapyti.lattice.scores import fill
from wapyti.lattice.table import Table, add_columns
from wapyti.lattice.transitions import Links, exponentiate_matrix
from wapyti.objectives.residuals import Residuals, sum_pair_residuals

LOOKAHEAD = 4  # tokens


class Runs(NamedTuple):
    tokens: Array  # int32: those that open no sequence, set by set
    starts: Array  # run r is tokens[starts[r]:starts[r + 1]]
    of: Rows  # each observation's and bundle's runs; the values are float32, and never left out
    cells: Array  # int32 [all tokens]: where the gold pair lies in a matrix, or -1


class Stage(NamedTuple):
    """The residual matrices of the runs from `first` on, from previous label `low` on."""

    matrices: Array  # [runs, previous labels * stride]
    first: int
    low: int


def make_runs(corpus: Corpus, n_ids: int, residuals: Residuals) -> Runs:
    links, gold, before = corpus.links, corpus.gold, np.roll(corpus.gold, 1)
    inner = np.diff(links.rows.starts) > 0
    inner[corpus.bounds[:-1]] = False
    tokens = np.flatnonzero(inner).astype(np.int32)
    tokens = tokens[np.argsort(links.sets[tokens], kind="stable")]
    opens = np.diff(links.sets[tokens], prepend=-1) != 0
    opens[:: residuals.longest_run] = True
    of = transpose(take_rows(links.rows, tokens[opens]), n_ids)
    values = of.values.astype(np.float32) if len(of.values) else np.ones(len(of.ids), np.float32)
    cells = before * residuals.unigrams.shape[1] + gold
    cells[~inner | (before < 0) | (gold < 0)] = -1
    starts = np.append(np.flatnonzero(opens), len(tokens))
    return Runs(tokens, starts, of._replace(values=values), cells)


@kernel
def form_matrices(
    queue: Array,
    n_tasks: int,
    runs: Runs,
    links: Links,
    residuals: Residuals,
    table: Table,
    shifts: Array,
    stage: Stage,
    scratch: Array,
) -> None:
    """Fill the stage. The tasks share its runs evenly."""
    logs, exps, n, built = scratch[0], scratch[1], len(stage.matrices), -1
    for task in claim(queue):
        for row in range(n * task // n_tasks, n * (task + 1) // n_tasks):
            start, end = runs.starts[stage.first + row], runs.starts[stage.first + row + 1]
            tokens, first = runs.tokens[start:end], runs.tokens[start]
            for c in range(0, len(logs), 2 * LANES):  # other cores may hold the last stage's row
                prefetch_to_write(stage.matrices, (row, c))
            if residuals.n_lattices:
                for t in runs.tokens[start + LOOKAHEAD : end + LOOKAHEAD]:
                    for factors in (residuals.before, residuals.ahead):
                        prefetch(factors, (t, 0))
                        prefetch(factors, (t, table.stride - 1))
            if residuals.n_lattices and links.sets[first] != built:
                built = links.sets[first]
                fill(logs, 0.0)
                add_columns(logs, table, links.rows, first, stage.low * table.stride)
                later = runs.tokens[min(end, len(runs.tokens) - 1)]
                exponentiate_matrix(
                    exps, logs, shifts[built], table, links.rows, later, stage.low * table.stride
                )
            sum_pair_residuals(stage.matrices[row], logs, exps, stage.low, tokens, residuals)
