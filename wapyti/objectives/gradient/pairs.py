"""The gradient of label-pair weights whose observations vary by position.

For a stage of runs at a time, threads first form each run's residual matrix, and then each
observation gathers those of its own runs. A gradient too large to hold is done in bands of rows.
"""

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import Rows, starts_of, transpose, value_of
from wapyti.compiled.scalar import LOCAL, local_array
from wapyti.compiled.simd import LANES, aligned, load, store
from wapyti.compiled.sweeps import add_rows
from wapyti.compiled.tasks import claim
from wapyti.compiled.threads import Team, split_by_cost
from wapyti.features.corpus import Corpus
from wapyti.lattice.scores import fill
from wapyti.lattice.weights import LABEL_BITS, PAIR
from wapyti.objectives.base import NO_OTHERS
from wapyti.objectives.gradient.pair_matrices import PairScores, Stage, form_matrices
from wapyti.objectives.gradient.residuals import Residuals, gold_variance
from wapyti.objectives.gradient.screening import UNSCREENED, add_bundles, screen
from wapyti.objectives.gradient.selection import DenseGradient, Selection
from wapyti.objectives.index.runs import Runs, make_runs
from wapyti.objectives.index.token_index import TokenIndex

BYTES_PER_THREAD = 3 << 26  # of dense gradient held at once
STAGE_BYTES = 1 << 22  # per thread
TASKS_PER_THREAD = 16


class PairGradient:
    def __init__(
        self,
        corpus: Corpus,
        members: Rows,
        n_observations: int,
        n_labels: int,
        residuals: Residuals,
    ) -> None:
        self.n_labels, self.residuals = n_labels, residuals
        self.stride = residuals.unigrams.shape[1]
        self.bundles = n_observations + np.arange(len(members.starts) - 1)
        n_ids = n_observations + len(self.bundles)
        tokens = transpose(corpus.links.rows, n_ids)
        self.index = TokenIndex(tokens, members, n_observations, self.stride * n_labels, PAIR)
        self.runs = make_runs(corpus, n_ids, self.stride, residuals.longest_run)
        self._room = np.empty(0, np.float32)  # kept, since fresh pages are slow

    def add(self, scores: PairScores, out: Selection) -> None:
        kept, threshold, team = out.kept, out.threshold, out.team
        # Two lattices can agree on every label and still differ on pairs: no bound holds.
        bound = UNSCREENED if self.residuals.partial and threshold != NO_OTHERS else threshold
        owners, tasks = screen(self.index, self.residuals.miss, kept, bound, team)
        if len(owners) == 0:
            return
        everyone = np.concatenate([owners, self.bundles])
        size = 8 * self.stride * self.n_labels * len(everyone)
        n_bands, first = min(-(-size // (BYTES_PER_THREAD * team.size)), self.n_labels), out.size
        for band in np.array_split(np.arange(self.n_labels), n_bands):
            low = int(band[0])
            sums = self._sum(everyone, low, len(band) * self.stride, scores, team)
            key = PAIR | low << LABEL_BITS
            blocks = DenseGradient(sums[: len(owners)], owners, tasks, key, self.stride)
            add_bundles(self.index, blocks, sums[len(owners) :], team)
            out.add(blocks)
        if n_bands > 1:
            out.sort_from(first)

    def _sum(self, owners: Array, low: int, width: int, scores: PairScores, team: Team) -> Array:
        """[owners, 2 * width]: the gradient, then the curvature, from previous label `low` on."""
        runs, n_tasks, size = self.runs, TASKS_PER_THREAD * team.size, 2 * width * len(owners)
        if len(self._room) < size:
            self._room = aligned(1, size + size // 4, np.float32)[0]
        sums = self._room[:size].reshape(len(owners), -1)
        starts, ends = runs.of.starts[owners], runs.of.starts[owners + 1]
        costs, cursors = starts_of(ends - starts + 4), np.array([starts, starts, ends])
        tasks = split_by_cost(costs, max(costs[-1] / n_tasks, 1))
        # Every stage looks at every owner, so many owners need long stages.
        height = max(STAGE_BYTES // (4 * width), 1) * team.size + len(owners) // 16
        n_runs = len(runs.starts) - 1
        matrices = aligned(min(height, n_runs), width, np.float32)
        scratch = [aligned(2, width, np.float32) for _ in range(team.size)]
        for first in range(0, n_runs, height):
            stage = Stage(matrices[: n_runs - first], first, low, n_tasks)
            team.run(form_matrices, n_tasks, runs, scores, self.residuals, stage, each=scratch)
            team.run(_gather, len(tasks) - 1, tasks, runs, stage, cursors, sums)
        blocks = DenseGradient(sums, owners, tasks, 0, self.stride)
        team.run(
            _add_curvature, len(tasks) - 1, blocks, runs, self.residuals, self.index.tokens, low
        )
        return sums


@kernel
def _gather(
    queue: Array, tasks: Array, runs: Runs, stage: Stage, cursors: Array, sums: Array
) -> None:
    """`cursors` holds each owner's next entry in `runs.of`, its first, and its end."""
    ids, rows = runs.of.ids, local_array(runs.of.ids)
    width, last = stage.matrices.shape[1], stage.first + len(stage.matrices)
    for task in claim(queue):
        for b in range(tasks[task], tasks[task + 1]):
            k, end = cursors[0, b], cursors[2, b]
            while k < end and ids[k] < last:
                if k == cursors[1, b]:
                    fill(sums[b] if runs.real else sums[b][:width], 0.0)
                n = 0
                while n < LOCAL and k + n < end and ids[k + n] < last:
                    rows[n] = ids[k + n] - stage.first
                    n += 1
                add_rows(sums[b][:width], stage.matrices, rows, runs.of.values[k:], n, 0)
                if runs.real:
                    add_rows(sums[b][width:], stage.matrices, rows, runs.squares[k:], n, 0)
                k += n
                cursors[0, b] = k


@kernel
def _add_curvature(
    queue: Array, blocks: DenseGradient, runs: Runs, residuals: Residuals, tokens: Rows, low: int
) -> None:
    """The sum of x^2 (residual + variance at the gold pair). Also clears owners with no run."""
    width = blocks.sums.shape[1] // 2
    for task in claim(queue):
        for b in range(blocks.tasks[task], blocks.tasks[task + 1]):
            row, owner = blocks.sums[b], blocks.owners[b]
            if runs.of.starts[owner] == runs.of.starts[owner + 1]:
                fill(row, 0.0)
            if not runs.real:  # the first term is then the gradient
                for c in range(0, width, LANES):
                    store(row, width + c, load(row, c))
            for k in range(tokens.starts[owner], tokens.starts[owner + 1]):
                t = tokens.ids[k]
                cell = runs.cells[t] - low * blocks.stride
                if 0 <= cell < width:
                    variance = gold_variance(residuals, tokens.ids[k])
                    row[width + cell] += value_of(tokens, k) * value_of(tokens, k) * variance
