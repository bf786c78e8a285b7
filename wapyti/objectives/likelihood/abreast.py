"""Passes over the corpus with sequences abreast, for a CRF whose tokens share one matrix.

A pass leaves the same residuals as one that takes a sequence at a time. `suits` and `takes` say
when it can be used, and is the quicker.
"""

import numpy as np

from wapyti.compiled.abreast import WIDE
from wapyti.compiled.jit import Array
from wapyti.compiled.rows import starts_of
from wapyti.compiled.simd import padded
from wapyti.compiled.threads import Team, split_by_cost
from wapyti.features.corpus import Corpus
from wapyti.lattice.abreast import Steps, make_abreast, make_steps
from wapyti.lattice.scores import floor
from wapyti.lattice.table import Table
from wapyti.lattice.transitions import Matrix, Transitions, lone_matrix
from wapyti.lattice.weights import PAIR, Weights, unpack
from wapyti.objectives.base import NO_OTHERS
from wapyti.objectives.gradient.listed_pairs import PairList, list_pairs, make_bound, may_exceed
from wapyti.objectives.gradient.residuals import Residuals
from wapyti.objectives.gradient.uniform_pairs import total_of
from wapyti.objectives.index.groups import Groups
from wapyti.objectives.likelihood.group_loss import (
    COPIES,
    TOKENS_PER_TASK,
    Found,
    Room,
    SearchAlone,
    Work,
    evaluate_abreast,
    make_room,
    score_all,
)

FEW_LABELS = 8  # up to these, Viterbi runs abreast too; beyond, only on doubtful stretches, alone
MANY_LABELS = 200  # from these, a second pass for some pairs costs less than summing all
LEAST_FILL = 0.4  # of the lanes; a quarter of that with many labels
ROOM_BYTES = 1 << 28  # per thread
SUM_BYTES = 1 << 28  # of all tasks, if every pair is wanted
TASK_COST = 1 << 12  # steps times labels


def suits(groups: Groups, n_labels: int) -> bool:
    room = 5 * 4 * WIDE * padded(n_labels) * groups.lengths[:1, 0].sum()
    return room <= ROOM_BYTES and groups.fill >= LEAST_FILL / (1 + 3 * (n_labels >= MANY_LABELS))


def takes(transitions: Transitions) -> bool:
    """With no entry below the floor, no sequence needs logs."""
    exps = lone_matrix(transitions).exps
    return bool(exps.min() > 2 * floor(exps))


class AbreastPasses:
    def __init__(
        self, corpus: Corpus, groups: Groups, blank: Array, residuals: Residuals, team: Team
    ) -> None:
        self._corpus, self._groups, self._blank, self._team = corpus, groups, blank, team
        self._residuals, self._rooms = residuals, list[Room]()
        n = self._n_labels = int(np.count_nonzero(blank == 0))
        most = min(1024, max(4, SUM_BYTES // (8 * n * n)))
        self._tasks = split_by_cost(starts_of(groups.lengths[:, 0]), max(TASK_COST // n, 1), most)
        self._n_threads = min(team.size, len(self._tasks) - 1)
        codes = np.roll(corpus.gold, 1) * n + corpus.gold + 1
        codes[corpus.bounds[:-1]] = 0
        counts = np.bincount(
            codes, residuals.weights if len(residuals.weights) else None, n * n + 1
        )
        self._gold_pairs = np.flatnonzero(np.bincount(codes)[1:])  # as p * labels + c
        self._gold_counts = counts[1:][self._gold_pairs]
        numbers = np.zeros(n * n + 1, np.int32)
        numbers[self._gold_pairs + 1] = np.arange(1, len(self._gold_pairs) + 1)
        self._cells, self._no_pairs = numbers[codes], list_pairs(np.zeros((1, 1), bool))
        self._all_pairs = list_pairs(np.ones((n, n), bool)) if n < MANY_LABELS else None

    def run(self, unigrams: Table, transitions: Transitions, paths: bool, pairs: bool) -> Found:
        """With `pairs`, `pair_sums` may follow."""
        n, matrix = self._n_labels, lone_matrix(transitions)
        steps, self._exps = make_steps(*matrix), matrix.exps[:, :n]
        self._rooms = self._rooms or [
            make_room(make_abreast(steps, matrix.logs), self._corpus.longest, alone)
            for alone in [transitions if n > FEW_LABELS else None] * self._n_threads
        ]
        rooms = [_refilled(room, steps, matrix, transitions) for room in self._rooms]
        if pairs and not self._all_pairs:
            scale = float(np.exp(matrix.shift)) * self._residuals.weights.max(initial=1)
            rooms = [room._replace(bound=make_bound(n, float(scale))) for room in rooms]
        # The same rounded numbers as in the lattice, so that their errors cancel.
        entries = self._exps[np.divmod(self._gold_pairs, n)].astype(float)
        self._work = Work(
            groups=self._groups,
            tasks=self._tasks,
            rows=self._corpus.unigrams,
            unigrams=unigrams,
            blank=self._blank,
            residuals=self._residuals,
            cells=self._cells,
            cell_logs=np.append(0, np.log(entries)),
            pairs=(pairs and self._all_pairs) or self._no_pairs,
            finds_loss=True,
            finds_paths=paths,
            scored=n < MANY_LABELS,  # a second pass could not read them there
        )
        if self._work.scored:
            self._team.run(score_all, -(-len(self._cells) // TOKENS_PER_TASK), self._work)
        self._used, self._found = rooms, self._pass(self._work, rooms)
        return self._found

    def let_go(self) -> None:
        """Of the last run's table, so that the next one can have its memory."""
        vars(self).pop("_work", None)

    def pair_sums(self, kept: Weights, threshold: float) -> Array:
        """[2 * labels * stride]: the pair residuals and the gold pairs' variances, of the last run.

        A residual may be left at 0 if it is not kept and surely lies within the threshold.
        """
        n, pairs, n_cells = self._n_labels, self._all_pairs, len(self._gold_pairs) + 1
        sums = total_of(self._found.sums, self._team)
        variances = sums[: n_cells * COPIES].reshape(-1, COPIES).sum(axis=1)[1:]
        if not pairs:
            pairs = self._worth_listing(kept, threshold)
            work = self._work._replace(pairs=pairs, finds_loss=False, finds_paths=False)
            again = self._pass(work, [room._replace(bound=None) for room in self._used])
            sums = total_of(again.sums, self._team)
        listed, gold = (pairs.previous[:, None], pairs.current), np.divmod(self._gold_pairs, n)
        out = np.zeros((2, n, padded(n)))
        out[0][listed] = sums[padded(n_cells * COPIES) :].reshape(pairs.current.shape)
        out[0][listed] *= self._exps[listed]
        out[0][gold] -= self._gold_counts
        out[1][gold] = variances
        return out.astype(np.float32).ravel()

    def _worth_listing(self, kept: Weights, threshold: float) -> PairList:
        wanted = np.zeros(self._exps.shape, bool)
        if threshold != NO_OTHERS:
            wanted = may_exceed([r.bound for r in self._used if r.bound], self._exps, threshold)
        _, previous, label = unpack(kept.keys[np.searchsorted(kept.keys, PAIR) :])
        wanted[previous, label] = wanted[np.divmod(self._gold_pairs, len(wanted))] = True
        return list_pairs(wanted)

    def _pass(self, work: Work, rooms: list[Room]) -> Found:
        n_tasks = len(self._tasks) - 1
        width = padded(COPIES * len(work.cell_logs)) + work.pairs.current.size
        found = Found(
            np.zeros((n_tasks, 3)), np.empty_like(self._cells), np.zeros((n_tasks, width))
        )
        self._team.run(evaluate_abreast, n_tasks, work, found, each=rooms)
        return found


def _refilled(room: Room, steps: Steps, matrix: Matrix, transitions: Transitions) -> Room:
    """The same arrays, for other weights."""
    search = room.search
    if isinstance(search, SearchAlone):
        own = transitions._replace(labels=transitions.labels.copy())  # the matrix is only read
        search = search._replace(transitions=own)
    return room._replace(group=room.group._replace(steps=steps, logs=matrix.logs), search=search)
