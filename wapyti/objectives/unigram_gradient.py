"""The gradient of unigram weights: each observation gathers its own tokens' residuals.

Nothing is written twice, so there are no atomics and no copy per thread.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.rows import NO_VALUES, Rows, stack_rows, starts_of, take_rows, transpose
from wapyti.compiled.scalar import prefetch
from wapyti.compiled.simd import aligned
from wapyti.compiled.sweeps import ROWS_AHEAD, add_moments
from wapyti.compiled.tasks import claim
from wapyti.compiled.threads import Team, split_by_cost
from wapyti.lattice.scores import fill
from wapyti.objectives.residuals import Residuals
from wapyti.objectives.screening import TASK_COST, Index
from wapyti.objectives.selection import Blocks, Selection

BYTES_PER_THREAD = 1 << 21  # of dense gradient held at once
LOOKAHEAD = 3  # observations
RUN = 64  # tokens at a time, so that their rows are read once however wide they are


class UnigramGradient:
    """A bundle's tokens are summed first, in pieces that threads can share. So are those of an
    observation with more than `longest`. `heaviest` is the largest sample weight."""

    def __init__(
        self, rows: Rows, members: Rows, n_observations: int, residuals: Residuals, heaviest: float
    ) -> None:
        self.residuals, self.heaviest = residuals, heaviest
        self.stride = residuals.unigrams.shape[1]
        self.longest = max(TASK_COST // self.stride, RUN)
        tokens = transpose(rows, n_observations + len(members.starts) - 1)
        self.pieces, members = _cut(tokens, members, n_observations, self.longest)
        costs = starts_of(np.diff(self.pieces.starts)[::2])
        self.piece_tasks = split_by_cost(costs, self.longest)
        self.index = Index(tokens, members, n_observations, self.stride, 0)
        self.all_pieces = np.arange(0, len(self.pieces.starts), 2)

    @cached_property
    def _everyone(self) -> Array:
        return np.arange(len(self.index.holders.starts) - 1)

    def add(self, out: Selection) -> None:
        index, team = self.index, out.team
        if out.threshold == 0:  # screening would rule out next to nothing
            owners, tasks = self._everyone, index.tasks
        else:
            owners, tasks = index.screen(self.residuals.miss, out.kept, out.threshold, team)
        if out.threshold == np.inf:  # only a few keys may be wanted, as in a cluster's second round
            used = np.flatnonzero(np.bincount(take_rows(index.holders, owners).ids))
            pieces = aligned(len(self.all_pieces), 2 * self.stride, np.float32)
            bounds = np.searchsorted(used, self.piece_tasks)
            pieces[used] = self._gathered(self.pieces, 2 * used, bounds, team).sums
        else:
            pieces = self._gathered(self.pieces, self.all_pieces, self.piece_tasks, team).sums
        most = BYTES_PER_THREAD * team.size / (8 * self.stride)
        for first, last in pairwise(split_by_cost(tasks, most).tolist()):
            group = tasks[first : last + 1]
            blocks = self._gathered(
                index.tokens, owners[group[0] : group[-1]], group - group[0], team
            )
            index.add_bundles(blocks, pieces, team)
            out.add(blocks)

    def _gathered(self, tokens: Rows, owners: Array, tasks: Array, team: Team) -> Blocks:
        sums = aligned(len(owners), 2 * self.stride, np.float32)
        blocks = Blocks(sums, owners, tasks, 0, self.stride)
        work = tokens, self.longest, self.residuals.unigrams, 1 / self.heaviest, blocks
        team.run(_gather, len(tasks) - 1, *work)
        return blocks


def _cut(tokens: Rows, members: Rows, n_observations: int, longest: int) -> tuple[Rows, Rows]:
    """The pieces' tokens, in the even rows, and each piece's observations."""
    long = np.flatnonzero(np.diff(tokens.starts[: n_observations + 1]) > longest).astype(np.int32)
    members = stack_rows([Rows(np.arange(len(long) + 1), long, NO_VALUES), members])
    lists = np.concatenate([long, np.arange(n_observations, len(tokens.starts) - 1)])
    firsts, ends = tokens.starts[lists], tokens.starts[lists + 1]
    counts = -((firsts - ends) // longest)
    which = np.arange(len(lists)).repeat(counts)
    firsts = firsts[which] + longest * (np.arange(len(which)) - starts_of(counts)[which])
    edges = np.column_stack([firsts, np.minimum(firsts + longest, ends[which])]).ravel()
    return tokens._replace(starts=edges), take_rows(members, which)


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
def _gather(
    queue: Array, tokens: Rows, longest: int, residuals: Array, inverse: float, blocks: Blocks
) -> None:
    """Longer lists count as empty."""
    last = residuals.shape[1] - 1 if residuals.shape[1] < 64 else 63
    for task in claim(queue):
        stop = blocks.tasks[task + 1]
        for b in range(blocks.tasks[task], stop):
            # Most lists are short and their rows far apart, so waiting for memory is the cost.
            later = blocks.owners[b + 3 * LOOKAHEAD if b + 3 * LOOKAHEAD < stop else b]
            prefetch(tokens.ids, tokens.starts[later])
            soon = blocks.owners[b + LOOKAHEAD if b + LOOKAHEAD < stop else b]
            k, end = tokens.starts[soon], tokens.starts[soon + 1]
            for j in range(
                np.uint64(k), np.uint64(end if end < k + ROWS_AHEAD else k + ROWS_AHEAD)
            ):
                prefetch(residuals, (tokens.ids[j], 0))
                prefetch(residuals, (tokens.ids[j], last))
            owner = blocks.owners[b]
            if tokens.starts[owner + 1] - tokens.starts[owner] > longest:
                fill(blocks.sums[b], 0.0)
            else:
                gather(blocks.sums[b], tokens, owner, residuals, inverse)
