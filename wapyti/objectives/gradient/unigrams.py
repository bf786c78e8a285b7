"""The gradient of unigram weights: each observation gathers its own tokens' residuals.

Nothing is written twice, so there are no atomics and no copy per thread.
"""

from itertools import pairwise

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.rows import NO_VALUES, Rows, stack_rows, take_rows, transpose
from wapyti.compiled.scalar import PER_LINE, prefetch
from wapyti.compiled.simd import aligned
from wapyti.compiled.sweeps import ROWS_AHEAD, add_moments
from wapyti.compiled.tasks import claim
from wapyti.compiled.threads import Team, split_by_cost
from wapyti.lattice.dense_rows import DenseRows
from wapyti.lattice.scores import fill
from wapyti.lazy import cached_property
from wapyti.limits import TOKENS
from wapyti.objectives.base import ALL_OTHERS, NO_OTHERS
from wapyti.objectives.gradient.dense_columns import sum_columns
from wapyti.objectives.gradient.residuals import Residuals
from wapyti.objectives.gradient.screening import add_bundles, screen
from wapyti.objectives.gradient.selection import DenseGradient, Selection
from wapyti.objectives.index.sublists import split_lists
from wapyti.objectives.index.token_index import TokenIndex

BYTES_PER_THREAD = 1 << 21  # of dense gradient held at once
LOOKAHEAD = 8  # observations
WIDEST_ASKED = 64  # floats of a row; the processor foresees the rest
RUN = 64  # tokens at a time, so that their rows are read once however wide they are


class UnigramGradient:
    """`members` are the bundles', and `heaviest` is the largest sample weight."""

    def __init__(
        self,
        rows: Rows,
        members: Rows,
        n_observations: int,
        n_labels: int,
        residuals: Residuals,
        heaviest: float,
        team: Team,
    ) -> None:
        self.n_labels, self.residuals, self.heaviest = n_labels, residuals, heaviest
        self.stride = residuals.unigrams.shape[1]
        tokens = transpose(Rows(*rows[:3]), n_observations + len(members.starts) - 1, team)
        self.sublists = split_lists(tokens, members, n_observations, residuals.unigrams)
        members = self.sublists.members
        self._matrix = rows.matrix if isinstance(rows, DenseRows) else None
        if isinstance(rows, DenseRows):  # each column is like one more sublist
            each = Rows(np.arange(len(rows.columns) + 1), rows.columns, NO_VALUES)
            members = stack_rows([members, each])
        self.index = TokenIndex(tokens, members, n_observations, self.stride, 0)

    @cached_property
    def _everyone(self) -> Array:
        return np.arange(len(self.index.holders.starts) - 1)

    def add(self, out: Selection) -> None:
        index, team = self.index, out.team
        if out.threshold == ALL_OTHERS:  # screening would rule out next to nothing
            owners, tasks = self._everyone, index.tasks
        else:
            owners, tasks = screen(index, self.residuals.miss, out.kept, out.threshold, team)
        sums = self._sum_sublists(owners if out.threshold == NO_OTHERS else None, team)
        if self._matrix is not None:
            residuals, inverse = self.residuals.unigrams, 1 / self.heaviest
            columns = sum_columns(self._matrix, residuals, self.n_labels, inverse, team)
            sums = np.concatenate([sums, columns])
        most = BYTES_PER_THREAD * team.size / (8 * self.stride)
        for first, last in pairwise(split_by_cost(tasks, most).tolist()):
            low, high, bounds = tasks[first], tasks[last], tasks[first : last + 1]
            blocks = self._sum(
                index.tokens, self.sublists.longest, owners[low:high], bounds - low, team
            )
            add_bundles(index, blocks, sums, team)
            out.add(blocks)

    def _sum_sublists(self, owners: Array | None, team: Team) -> Array:
        """If only a few `owners` are wanted, as in a cluster's second round, then only theirs."""
        tokens, tasks = self.sublists.tokens, self.sublists.tasks
        if owners is None:
            return self._sum(tokens, TOKENS, np.arange(0, len(tokens.starts), 2), tasks, team).sums
        used = np.flatnonzero(np.bincount(take_rows(self.index.holders, owners).ids))
        used = used[used < len(tokens.starts) // 2]
        sums = aligned(len(tokens.starts) // 2, 2 * self.stride, np.float32)
        sums[used] = self._sum(tokens, TOKENS, 2 * used, np.searchsorted(used, tasks), team).sums
        return sums

    def _sum(
        self, tokens: Rows, longest: int, owners: Array, tasks: Array, team: Team
    ) -> DenseGradient:
        sums = aligned(len(owners), 2 * self.stride, np.float32)
        blocks = DenseGradient(sums, owners, tasks, 0, self.stride)
        residuals, inverse = self.residuals.unigrams, 1 / self.heaviest
        team.run(_gather, len(tasks) - 1, tokens, longest, residuals, inverse, blocks)
        return blocks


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
    queue: Array,
    tokens: Rows,
    longest: int,
    residuals: Array,
    inverse: float,
    blocks: DenseGradient,
) -> None:
    """Longer lists count as empty."""
    owners, starts, last = blocks.owners, tokens.starts, min(residuals.shape[1], WIDEST_ASKED) - 1
    for task in claim(queue):
        for b in range(blocks.tasks[task], blocks.tasks[task + 1]):
            # Most lists are short and their rows far apart, so waiting for memory is the cost.
            prefetch(starts, owners[min(b + 3 * LOOKAHEAD, len(owners) - 1)])
            later = owners[min(b + 2 * LOOKAHEAD, len(owners) - 1)]
            k, end = starts[later], starts[later + 1]
            for j in range(k, min(end, k + 2 * ROWS_AHEAD), PER_LINE):
                prefetch(tokens.ids, j)
            soon = owners[min(b + LOOKAHEAD, len(owners) - 1)]
            k, end = starts[soon], starts[soon + 1]
            for j in range(k, min(end, k + ROWS_AHEAD)):
                for c in range(0, last, PER_LINE):
                    prefetch(residuals, (tokens.ids[j], c))
                prefetch(residuals, (tokens.ids[j], last))
            owner = blocks.owners[b]
            if tokens.starts[owner + 1] - tokens.starts[owner] > longest:
                fill(blocks.sums[b], 0.0)
            else:
                gather(blocks.sums[b], tokens, owner, residuals, inverse)
