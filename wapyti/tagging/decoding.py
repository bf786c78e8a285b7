"""Some sequences decoded in float64: their paths, and what else is asked of them."""

import threading
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import NO_VALUES, empty_rows, longest_of
from wapyti.compiled.simd import aligned
from wapyti.evaluation.schemes import Scheme
from wapyti.features.corpus import Corpus
from wapyti.lattice.batch import (
    log_all,
    normalise_all,
    posterior_all,
    score_all,
    score_steps,
    search_all,
)
from wapyti.lattice.forward_backward import Posterior
from wapyti.lattice.nbest import make_detours
from wapyti.lattice.rules import Rules
from wapyti.lattice.spans import make_types, span_probabilities
from wapyti.lattice.table import Tables
from wapyti.lattice.transitions import Links, Transitions, make_transitions, sparse_steps_of
from wapyti.lazy import cached_property


class Scorer(NamedTuple):
    tables: Tables
    blank: Array
    n_labels: int
    local: bool  # a MEMM
    kept: threading.local  # each thread's lone transition matrices, which outlast a Decoding


class Decoding:
    """The sequences between `bounds`, which count the corpus's tokens. Arrays here count from 0.

    Forced labels and constraints rule paths out, so all probabilities are conditioned on them.
    """

    paths: Array  # int32 [n_best, tokens]
    found: Array  # [sequences]: how many of those paths exist

    def __init__(
        self,
        scorer: Scorer,
        corpus: Corpus,
        bounds: Array,
        force: bool,
        constraints: Rules | None,
    ) -> None:
        self.scorer, self.corpus, self.bounds, self.constraints = (
            scorer,
            corpus,
            bounds,
            constraints,
        )
        self.edges = bounds - bounds[0]
        self.rows = slice(int(bounds[0]), int(bounds[-1]))
        self._longest = longest_of(bounds[:-1], bounds[1:])
        self._scores = scores = self._array(self.rows.stop - self.rows.start)
        score_all(scores, scorer.blank, scorer.tables.unigrams, corpus.unigrams, self.rows.start)
        if scorer.local:
            self._norms = self._array(len(scores) + 1)
            normalise_all(bounds, scores, self._transitions(corpus.links, True), self._norms)
        if force:
            gold = corpus.gold[self.rows]
            known = np.flatnonzero(gold >= 0)
            kept = scores[known, gold[known]]
            scores[known] = -np.inf
            scores[known, gold[known]] = kept
        if constraints:
            scores[self.edges[:-1]] += constraints.opening
            scores[self.edges[1:] - 1] += constraints.closing

    def _array(self, n: int) -> Array:
        return aligned(n, len(self.scorer.blank), float)

    def _transitions(self, links: Links, exps: bool, legal: bool = False) -> Transitions:
        base = NO_VALUES
        if legal and self.constraints:
            base, links = self.constraints.base, links._replace(n_sets=max(links.n_sets, 1))
        scorer = self.scorer
        sizes = scorer.tables.pairs, scorer.n_labels, self._longest
        if links.n_sets != 1 or len(links.rows.values):
            return make_transitions(links, *sizes, exps, base)
        kept, key = vars(scorer.kept), f"{exps:d} {id(base)}"
        shared = links.rows.ids[: links.rows.starts[1]].tolist()
        if key not in kept or kept[key][0] != shared:
            made = make_transitions(links, *sizes, exps, base)
            kept[key] = shared, made._replace(sparse=sparse_steps_of(made))
        return Transitions(links, *kept[key][1][1:])

    @cached_property
    def _posterior(self) -> tuple[Posterior, Transitions, Array, Array]:
        """With each sequence's log Z, and whether it was done in logs."""
        n, n_sequences = len(self._scores), len(self.bounds) - 1
        out = Posterior(self._array(n), self._array(n), self._array(n))
        log_z, in_logs = np.empty(n_sequences), np.empty(n_sequences, bool)
        transitions = self._transitions(self.corpus.links, True, legal=True)
        posterior_all(self.bounds, self._scores, transitions, out, log_z, in_logs)
        return out, transitions, log_z, in_logs

    @property
    def marginals(self) -> Array:
        """[tokens, labels]"""
        return self._posterior[0].marginals[:, : self.scorer.n_labels]

    def search(self, post: bool, n_best: int) -> None:
        """Rank paths by score, or with `post` by the product of their labels' marginals."""
        self._post = post and not self.scorer.local
        scores, links = self._scores, self.corpus.links
        if self._post:
            scores = self._array(len(scores))
            log_all(scores, self._posterior[0].marginals)
            n = len(links.sets) if self.constraints else 0
            links = Links(empty_rows(n), np.zeros(n, np.int32), 0)
        transitions = self._transitions(links, False, legal=True)
        self._searched = scores, transitions
        self.paths = np.zeros((n_best, len(scores)), np.int32)
        self.found = np.empty(len(self.bounds) - 1, np.int64)
        best, queue = self._array(self._longest), make_detours(n_best)
        search_all(self.bounds, scores, transitions, best, queue, self.paths, self.found)

    def _steps(self, scores: Array, transitions: Transitions) -> Array:
        steps = np.empty(self.paths.shape)
        score_steps(self.bounds, scores, transitions, self.paths, steps)
        return steps

    def _totals(self, steps: Array) -> Array:
        totals = np.add.reduceat(steps, self.edges[:-1], axis=1)
        totals[np.arange(len(totals))[:, None] >= self.found] = -np.inf
        return totals

    def scores(self) -> tuple[Array, Array]:
        """What `label -s` prints: [n_best, tokens] for labels, [n_best, sequences] for paths."""
        steps = self._steps(*self._searched)
        totals = self._totals(steps)
        if self.scorer.local:  # move each normaliser back to the token that it belongs to
            ahead = self._norms[np.arange(1, len(self._norms)), self.paths]
            steps += ahead
            steps[:, 1:] -= ahead[:, :-1]
        return (
            (np.exp(steps), np.exp(totals)) if self._post or self.scorer.local else (steps, totals)
        )

    def probabilities(self) -> Array:
        """[n_best, sequences]: each path's probability under the model."""
        _, transitions, log_z, _ = self._posterior
        return np.exp(np.minimum(self._totals(self._steps(self._scores, transitions)) - log_z, 0))

    def held_scores(self, path: Array) -> Array:
        """[tokens, labels]: each label's score while its neighbours keep those of int32 `path`."""
        from wapyti.lattice.held import add_neighbours  # labelling has no use for it

        out = self._scores[:, : self.scorer.n_labels].copy()
        add_neighbours(self.bounds, self._transitions(self.corpus.links, False, True), path, out)
        return out

    def span_probabilities(self, scheme: Scheme, spans: Array) -> Array:
        """For int64 spans [n, 3]: first row, end row, type."""
        posterior, transitions, _, in_logs = self._posterior
        mass, out = np.empty((2, self.scorer.n_labels)), np.empty(len(spans))
        types = make_types(scheme.type_of, scheme.leads, scheme.follows)
        span_probabilities(self.bounds, transitions, posterior, in_logs, spans, types, mass, out)
        return np.minimum(out, 1)
