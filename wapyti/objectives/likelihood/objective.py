"""The negative log-likelihood of a corpus, on this machine's threads."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import Rows
from wapyti.compiled.simd import aligned, padded
from wapyti.compiled.tasks import claim
from wapyti.compiled.threads import Team, split_by_cost
from wapyti.features.corpus import UNKNOWN, Corpus
from wapyti.lattice.dense import dense_tables
from wapyti.lattice.patches import Split, split_rows
from wapyti.lattice.scores import blank_row, score_unigrams
from wapyti.lattice.table import Table, Tables, make_tables
from wapyti.lattice.transitions import (
    Links,
    Transitions,
    cached_by_position,
    make_transitions,
    refilled,
    sparse_steps_of,
    suits_patches,
    with_patches,
)
from wapyti.lattice.weights import PAIR, Weights
from wapyti.lazy import cached_property
from wapyti.objectives.base import Errors, Evaluation, Gradient, count_recall
from wapyti.objectives.gradient.pair_matrices import PairScores
from wapyti.objectives.gradient.pair_rows import PairRowGradient
from wapyti.objectives.gradient.pairs import PairGradient
from wapyti.objectives.gradient.residuals import Residuals, make_residuals, weight_of
from wapyti.objectives.gradient.selection import Selection
from wapyti.objectives.gradient.uniform_pairs import (
    add_uniform_gradient,
    sum_uniform_pairs,
    total_of,
)
from wapyti.objectives.gradient.unigrams import UnigramGradient
from wapyti.objectives.index.bundles import bundle
from wapyti.objectives.index.groups import make_groups
from wapyti.objectives.index.runs import inner_tokens
from wapyti.objectives.index.scales import UNSCALED, largest_values, scales_of
from wapyti.objectives.likelihood.abreast import AbreastPasses, suits, takes
from wapyti.objectives.likelihood.best_path import find_best_path
from wapyti.objectives.likelihood.group_loss import Found
from wapyti.objectives.likelihood.sequence_loss import find_residuals

BUNDLE_BYTES = 1 << 24  # of summed weights, or more for a large corpus
PAIR_SUM_BYTES = 1 << 27


class Prediction(NamedTuple):
    labels: Array  # [tokens]: the best paths
    errors: Errors


class _Pass(NamedTuple):
    """What one pass over the corpus reads, and what it is to find."""

    tasks: Array
    corpus: Corpus
    unigrams: Table
    blank: Array
    finds_loss: bool  # and with it the residuals
    finds_paths: bool
    moves_window: bool  # each task has the thread's window of pair residuals to itself
    sums_pairs: bool  # uniform pairs' gradient can be summed only while a lattice is at hand


class _Scratch(NamedTuple):
    transitions: Transitions
    rows: Array  # [3 * longest + 1, stride]
    residuals: Residuals
    matrix: Array  # [labels * stride]


class Likelihood:
    """An Objective. `local` makes it a MEMM's. Without `counts_errors` it is a little quicker.

    Residuals are too large to keep for each evaluation. So one whose residuals are gone makes
    them again if it is asked for its gradient. The solvers never ask that late.
    """

    def __init__(
        self,
        corpus: Corpus,
        n_observations: int,
        n_labels: int,
        team: Team,
        local: bool = False,
        counts_errors: bool = True,
    ) -> None:
        self.corpus, self.n_observations, self.n_labels = corpus, n_observations, n_labels
        self.team, self.counts_errors = team, counts_errors
        self.stride, self.longest = padded(n_labels), corpus.longest
        self.blank = blank_row(n_labels, np.float32)
        self.heaviest = float(corpus.shares.max(initial=0)) or 1.0
        rows, self.scales = (corpus.unigrams, corpus.links.rows), UNSCALED
        if any(len(part.values) or not isinstance(part, Rows) for part in rows):
            self.scales = scales_of(largest_values(rows, n_observations))
        self._n_known = int((corpus.gold != UNKNOWN).sum())
        partly_known = not local and self._n_known < len(corpus.gold)
        self._residuals = make_residuals(corpus, self.stride, local, partly_known)
        self._block = n_labels * self.stride * (corpus.links.n_sets > 0)
        most = min(4096, max(4, PAIR_SUM_BYTES // (8 * self._block + 1)))
        self._tasks = split_by_cost(corpus.bounds, max(128, (1 << 14) // self.stride), most)
        self._uniform = corpus.links.n_sets <= 1
        self._patched = suits_patches(corpus.links, n_labels)
        self._shifts = np.zeros(corpus.links.n_sets, np.float32)  # all threads write the same
        self._scratch: list[_Scratch] = []
        self._passes: AbreastPasses | None = None  # if the last pass was theirs
        self._held: Weights | None = None  # whose residuals, `_pairs` and `_pair_sums` are at hand

    @cached_property
    def _bundled(self) -> tuple[Corpus, tuple[Rows, Rows]]:
        """The corpus with bundles in its rows, and their members."""
        corpus, team, n = self.corpus, self.team, self.n_observations
        room = max(BUNDLE_BYTES // (4 * self.stride), len(corpus.gold) // 2)
        pair_room = 0 if self._patched else room // self.n_labels  # a bundle's block is dense
        unigrams, pairs = team.together(
            partial(bundle, corpus.unigrams, n, room, team),
            partial(bundle, corpus.links.rows, n, pair_room, team),
        )
        links = cached_by_position(corpus.links._replace(rows=pairs.rows), corpus.bounds)
        corpus = corpus._replace(unigrams=unigrams.rows, links=links)
        return corpus, (unigrams.members, pairs.members)

    @cached_property
    def _gradients(self) -> list[Any]:
        """A UnigramGradient, and a PairGradient unless the pairs are uniform."""
        (corpus, members), n = self._bundled, self.n_observations
        unigrams = partial(
            UnigramGradient,
            corpus.unigrams,
            members[0],
            n,
            self.n_labels,
            self._residuals,
            self.heaviest,
            self.team,
        )
        pairs: Any = partial(PairGradient, corpus, members[1], n, self.n_labels, self._windows[0])
        if self._patched:
            window = self._windows[0]
            pairs = partial(PairRowGradient, corpus, self._split, n, self.n_labels, window)
        return [unigrams()] if self._uniform else self.team.together(unigrams, pairs)

    @cached_property
    def _windows(self) -> list[Residuals]:
        """Each thread's. Pairs that vary are summed later, so all their lattices are kept."""
        n_threads = min(self.team.size, max(len(self._tasks) - 1, 1))
        if not self._block:
            return [self._residuals] * n_threads
        if not self._uniform:
            return [self._residuals.with_window(len(self.corpus.gold))] * n_threads
        longest = int(np.diff(self.corpus.bounds[self._tasks]).max())
        return [self._residuals.with_window(longest) for _ in range(n_threads)]

    @cached_property
    def _abreast(self) -> AbreastPasses | None:
        """If the corpus allows that layout, and gains by it."""
        residuals, groups = self._residuals, make_groups(self.corpus.bounds)
        if not (self._uniform and self._block) or residuals.local or residuals.partial:
            return None
        if not suits(groups, self.n_labels):
            return None
        return AbreastPasses(self._bundled[0], groups, self.blank, residuals, self.team)

    def transitions(self, links: Links, table: Table) -> Transitions:
        return make_transitions(links, table, self.n_labels, self.longest, True)

    def dense_tables(self, weights: Weights) -> Tables:
        rows = self.corpus.unigrams, self.corpus.links.rows
        return dense_tables(weights, rows, self.n_observations, self.n_labels)

    def lend_residuals(self, window: int) -> Residuals:
        """To a solver that finds its own, for `window` tokens at a time. Evaluating spoils them."""
        self._held = None
        return self._residuals.with_window(window if self._block else 0)

    @cached_property
    def _split(self) -> Split:
        return split_rows(self.corpus.links.rows, inner_tokens(self.corpus), self.n_observations)

    def _make_scratch(self, window: Residuals) -> _Scratch:
        transitions = self.transitions(self._bundled[0].links, self._pairs)
        if self._patched:
            transitions = with_patches(transitions, self._split)
        return _Scratch(
            transitions._replace(shifts=self._shifts),
            aligned(3 * self.longest + 1, self.stride, np.float32),
            window,
            np.empty(self._block, np.float32),
        )

    def evaluate(self, weights: Weights, for_gradient: bool = True) -> Evaluation:
        """`for_gradient` is a hint: without it evaluating is quicker, and the gradient slower."""
        found = self._pass(weights, True, self.counts_errors, for_gradient)
        loss, gradient = max(found.totals.sum(axis=0)[0], 0.0), partial(self._gradient, weights)
        if not self.counts_errors:
            return Evaluation(float(loss), gradient)
        recall = partial(count_recall, self.corpus.gold, found.paths, self.n_labels)
        return Evaluation(float(loss), gradient, self._errors(found), recall)

    def predict(self, weights: Weights) -> Prediction:
        found = self._pass(weights, loss=False, paths=True, gradient=False)
        return Prediction(found.paths, self._errors(found))

    def _pass(self, weights: Weights, loss: bool, paths: bool, gradient: bool) -> Found:
        self._held, n_tasks, (corpus, bundles) = None, len(self._tasks) - 1, self._bundled
        if self._passes:
            self._passes.let_go()
        unigrams, self._pairs = make_tables(
            weights, self.n_observations, self.n_labels, self.team, bundles
        )
        self._scratch = [
            old._replace(transitions=refilled(old.transitions, self._pairs))
            for old in self._scratch or map(self._make_scratch, self._windows)
        ]
        transitions = self._scratch[0].transitions
        self._passes = self._abreast if loss else None
        if self._passes and takes(transitions):
            found = self._passes.run(unigrams, transitions, paths, gradient)
        else:
            self._passes, sums_pairs = None, gradient and self._uniform and self._block > 0
            work = _Pass(
                self._tasks, corpus, unigrams, self.blank, loss, paths, self._uniform, sums_pairs
            )
            self._pair_sums = aligned(n_tasks, 2 * self._block if sums_pairs else 0, np.float32)
            found = Found(np.zeros((n_tasks, 3)), np.empty_like(corpus.gold), self._pair_sums)
            sparse = sparse_steps_of(transitions) if loss and not self._residuals.local else None
            each = [
                scratch._replace(transitions=scratch.transitions._replace(sparse=sparse))
                for scratch in self._scratch
            ]
            self.team.run(_evaluate, n_tasks, work, found, each=each)
        self._held = weights if gradient else None
        return found

    def _errors(self, found: Found) -> Errors:
        _, tokens, sequences = found.totals.sum(axis=0)
        return Errors(int(tokens), int(sequences), self._n_known, self.corpus.n_sequences)

    def _gradient(self, weights: Weights, kept: Weights, threshold: float) -> Gradient:
        if self._held is not weights:
            self._pass(weights, loss=True, paths=False, gradient=True)
        out = Selection(kept, threshold, self.team)
        self._gradients[0].add(out)
        if not self._uniform:
            scores = PairScores(self._bundled[0].links, self._pairs, self._shifts)
            self._gradients[1].add(scores, out)
        elif self._block or (kept.keys[-1:] >= PAIR).any():
            rows = self.corpus.links.rows
            shared = rows.ids[: rows.starts[:2][-1]]
            if self._passes:  # an observation may be there several times
                total = self._passes.pair_sums(kept, threshold / max(len(shared), 1))
            elif self._block:
                total = total_of(self._pair_sums, self.team)
            else:
                total = np.zeros(2 * self.n_labels * self.stride, np.float32)
            add_uniform_gradient(shared, total, self.stride, out)
        return out.gradient()


@kernel
def _evaluate(queue: Array, work: _Pass, found: Found, scratch: _Scratch) -> None:
    tasks, corpus, totals = work.tasks, work.corpus, found.totals
    transitions, residuals = scratch.transitions, scratch.residuals
    for task in claim(queue):
        bounds = corpus.bounds[tasks[task] : tasks[task + 1] + 1]
        if work.moves_window and residuals.linked:
            residuals.window[0] = bounds[0]
        total, wrong_tokens, wrong_sequences = 0.0, 0, 0
        for s in range(tasks[task], tasks[task + 1]):
            first, n = corpus.bounds[s], corpus.bounds[s + 1] - corpus.bounds[s]
            scores, spare, gold = scratch.rows[:n], scratch.rows[n:], corpus.gold[first : first + n]
            score_unigrams(scores, work.blank, work.unigrams, corpus.unigrams, first)
            loss, path, wrong = math.inf, found.paths[first : first + n], 0
            if work.finds_loss:
                loss = find_residuals(scores, transitions, first, residuals, spare)
                total += weight_of(residuals, first) * loss
            if work.finds_paths:
                bound = math.inf if residuals.partial else loss
                find_best_path(scores, transitions, first, bound, residuals, spare, path)
                for t in range(n):
                    wrong += (path[t] != gold[t]) & (gold[t] != UNKNOWN)
            wrong_tokens += wrong
            wrong_sequences += wrong > 0
        if work.sums_pairs:
            sum_uniform_pairs(found.sums[task], scratch.matrix, bounds, transitions, residuals)
        totals[task, 0], totals[task, 1], totals[task, 2] = total, wrong_tokens, wrong_sequences
