"""The negative log-likelihood of a corpus, on this machine's threads."""

import math
from enum import Enum
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import Rows
from wapyti.compiled.simd import aligned, padded
from wapyti.compiled.tasks import claim
from wapyti.compiled.threads import Team, split_by_cost
from wapyti.features.corpus import UNKNOWN, Corpus
from wapyti.lattice.scores import blank_row, score_unigrams
from wapyti.lattice.table import Table, make_tables
from wapyti.lattice.transitions import (
    Links,
    Transitions,
    cached_by_position,
    make_transitions,
    refilled,
)
from wapyti.lattice.weights import PAIR, Weights
from wapyti.objectives.base import Gradient, Loss
from wapyti.objectives.gradient.pairs import PairGradient
from wapyti.objectives.gradient.residuals import Residuals, make_residuals, weight_of
from wapyti.objectives.gradient.selection import Selection
from wapyti.objectives.gradient.uniform_pairs import add_uniform_gradient, sum_uniform_pairs
from wapyti.objectives.gradient.unigrams import UnigramGradient
from wapyti.objectives.index.bundles import bundle
from wapyti.objectives.likelihood.best_path import find_best_path
from wapyti.objectives.likelihood.sequence_loss import find_residuals

BUNDLE_BYTES = 1 << 24  # of summed weights, or more for a large corpus
PAIR_SUM_BYTES = 1 << 27


class Wants(Enum):
    """Whether to find (the loss, the errors). What is not found counts as 0."""

    BOTH = True, True
    LOSS = True, False
    ERRORS = False, True


class _Scratch(NamedTuple):
    transitions: Transitions
    rows: Array  # [3 * longest + 1, stride]
    residuals: Residuals
    matrix: Array  # [labels * stride]


class Likelihood:
    """An Objective. `local` makes it a MEMM's. `wants` can spare `evaluate` some work."""

    def __init__(
        self,
        corpus: Corpus,
        n_observations: int,
        n_labels: int,
        team: Team,
        local: bool = False,
        wants: Wants = Wants.BOTH,
    ) -> None:
        self.corpus, self.n_observations, self.n_labels = corpus, n_observations, n_labels
        self.team, self.wants = team, wants
        self.stride, self.longest = padded(n_labels), corpus.longest
        self.blank = blank_row(n_labels, np.float32)
        self.heaviest = float(corpus.importance.max()) if len(corpus.importance) else 1.0
        self._n_known = int((corpus.gold != UNKNOWN).sum())
        n_lattices = 0 if local else 1 + (self._n_known < len(corpus.gold))
        self.residuals = make_residuals(corpus, self.stride, n_lattices)
        self._block = n_labels * self.stride * (corpus.links.n_sets > 0)
        most = min(4096, max(4, PAIR_SUM_BYTES // (8 * self._block + 1)))
        self._tasks = split_by_cost(corpus.bounds, max(128, (1 << 14) // self.stride), most)
        self._uniform = corpus.links.n_sets <= 1
        self._shifts = np.zeros(corpus.links.n_sets, np.float32)  # all threads write the same
        self._scratch: list[_Scratch] = []
        self.predicted = corpus.gold.copy()  # at the weights last evaluated

    @cached_property
    def _bundled(self) -> tuple[Corpus, tuple[Rows, Rows]]:
        """The corpus with bundles in its rows, and their members."""
        corpus, team, n = self.corpus, self.team, self.n_observations
        room = max(BUNDLE_BYTES // (4 * self.stride), len(corpus.gold) // 2)
        unigrams, pairs = team.together(
            partial(bundle, corpus.unigrams, n, room, team),
            partial(bundle, corpus.links.rows, n, room // self.n_labels, team),
        )
        links = cached_by_position(corpus.links._replace(rows=pairs.rows), corpus.bounds)
        corpus = corpus._replace(unigrams=unigrams.rows, links=links)
        return corpus, (unigrams.members, pairs.members)

    @cached_property
    def _gradients(self) -> list[Any]:
        """A UnigramGradient, and a PairGradient unless the pairs are uniform."""
        (corpus, members), n = self._bundled, self.n_observations
        unigrams = partial(
            UnigramGradient, corpus.unigrams, members[0], n, self.residuals, self.heaviest
        )
        pairs = partial(PairGradient, corpus, members[1], n, self.n_labels, self._windows[0])
        return [unigrams()] if self._uniform else self.team.together(unigrams, pairs)

    @cached_property
    def _windows(self) -> list[Residuals]:
        """Each thread's. Pairs that vary are summed later, so all their lattices are kept."""
        n_threads = min(self.team.size, max(len(self._tasks) - 1, 1))
        if self.wants is Wants.ERRORS or not self._block:
            return [self.residuals] * n_threads
        if not self._uniform:
            return [self.residuals.with_window(len(self.corpus.gold))] * n_threads
        longest = int(np.diff(self.corpus.bounds[self._tasks]).max())
        return [self.residuals.with_window(longest) for _ in range(n_threads)]

    def transitions(self, links: Links, table: Table) -> Transitions:
        return make_transitions(links, table, self.n_labels, self.longest, True)

    def _make_scratch(self, window: Residuals) -> _Scratch:
        transitions = self.transitions(self._bundled[0].links, self._pairs)
        return _Scratch(
            transitions._replace(shifts=self._shifts),
            aligned(3 * self.longest + 1, self.stride, np.float32),
            window,
            np.empty(self._block, np.float32),
        )

    def evaluate(self, weights: Weights, for_gradient: bool = True) -> Loss:
        """Without `for_gradient`, `gradient` must not follow."""
        n_tasks, (corpus, bundles) = len(self._tasks) - 1, self._bundled
        sizes = self.n_observations, self.n_labels
        unigrams, self._pairs = make_tables(weights, *sizes, self.team, bundles)
        self._scratch = [
            old._replace(transitions=refilled(old.transitions, self._pairs))
            for old in self._scratch or map(self._make_scratch, self._windows)
        ]
        summed = self._uniform and self._block > 0 and self.wants is not Wants.ERRORS
        self._pair_sums = aligned(n_tasks * summed, 2 * self._block * for_gradient, np.float32)
        totals = np.zeros((n_tasks, 3))
        work = self._tasks, corpus, unigrams, self.blank, *self.wants.value, self._pair_sums
        self.team.run(_evaluate, n_tasks, *work, self.predicted, totals, each=self._scratch)
        value, tokens, sequences = totals.sum(axis=0).tolist()
        return Loss(
            max(value, 0.0), int(tokens), int(sequences), self._n_known, self.corpus.n_sequences
        )

    def gradient(self, kept: Weights, threshold: float) -> Gradient:
        out = Selection(kept, threshold, self.team)
        self._gradients[0].add(out)
        if not self._uniform:
            self._gradients[1].add(self._pairs, self._shifts, out)
        elif self._block or (kept.keys[-1:] >= PAIR).any():
            rows, sums = self.corpus.links.rows, self._pair_sums
            if not self._block:
                sums = np.zeros((1, 2 * self.n_labels * self.stride), np.float32)
            add_uniform_gradient(rows.ids[: rows.starts[:2][-1]], sums, self.stride, out)
        return out.gradient()

    def recall(self) -> Array:
        gold = self.corpus.gold
        chosen = gold[gold >= 0], gold[gold == self.predicted]
        return np.array([np.bincount(labels, minlength=self.n_labels) for labels in chosen])


@kernel
def _evaluate(
    queue: Array,
    tasks: Array,
    corpus: Corpus,
    table: Table,
    blank: Array,
    with_loss: bool,
    with_errors: bool,
    pair_sums: Array,
    predicted: Array,
    totals: Array,
    scratch: _Scratch,
) -> None:
    """totals[task] = its loss, wrong tokens and wrong sequences."""
    transitions, residuals = scratch.transitions, scratch.residuals
    for task in claim(queue):
        bounds = corpus.bounds[tasks[task] : tasks[task + 1] + 1]
        if len(pair_sums):
            residuals.window[0] = bounds[0]
        total, wrong_tokens, wrong_sequences = 0.0, 0, 0
        for s in range(tasks[task], tasks[task + 1]):
            first, n = corpus.bounds[s], corpus.bounds[s + 1] - corpus.bounds[s]
            scores, spare, gold = scratch.rows[:n], scratch.rows[n:], corpus.gold[first : first + n]
            score_unigrams(scores, blank, table, corpus.unigrams, first)
            loss, path, wrong = math.inf, predicted[first : first + n], 0
            if with_loss:
                loss = find_residuals(scores, transitions, first, residuals, spare)
                total += weight_of(residuals, first) * loss
            if with_errors:
                bound = loss if residuals.n_lattices < 2 else math.inf
                find_best_path(scores, transitions, first, bound, residuals, spare, path)
                for t in range(np.uint64(n)):
                    wrong += (path[t] != gold[t]) & (gold[t] != UNKNOWN)
            wrong_tokens += wrong
            wrong_sequences += wrong > 0
        if pair_sums.size:
            sum_uniform_pairs(pair_sums[task], scratch.matrix, bounds, transitions, residuals)
        totals[task, 0], totals[task, 1], totals[task, 2] = total, wrong_tokens, wrong_sequences
