"""The mistake-driven solvers: averaged perceptron, passive-aggressive and AROW.

Each decodes one sequence at a time. Where d > 0 of its labels are wrong, it forms

    delta = features(gold) - features(found)        lag = -w . delta >= 0

and moves w by step * variance * delta, elementwise. Only AROW changes its variances. Those of
features with large values start smaller by their square, lest they swamp the rest.

    ap    (Collins 2002)          step = 1
    pa    (Crammer et al. 2006)   loss = lag + sqrt(d), or lag + 1; with n = |delta|^2, by type,
                                  step = loss / n, min(C, loss / n) or loss / (n + 1 / 2C)
    arow  (Mejer, Crammer 2010)   loss = lag + d;  step = loss / (gamma + sum of variance delta^2);
                                  then 1 / variance grows by delta^2 / gamma

The first two give the mean of w over all visits: w - (the sum of each move times the visits before
it) / visits.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple, NoReturn

import numpy as np

from wapyti.algorithms import ONLINE_ITERATIONS
from wapyti.compiled.jit import Array, helper, inline, kernel
from wapyti.compiled.simd import aligned
from wapyti.compiled.threads import Team
from wapyti.features.corpus import Corpus
from wapyti.lattice.scores import score_unigrams
from wapyti.lattice.transitions import Transitions, forget, make_transitions
from wapyti.lattice.viterbi import viterbi
from wapyti.lattice.weights import Weights
from wapyti.objectives.base import Errors, Evaluation, count_recall
from wapyti.objectives.index.scales import paces_of
from wapyti.objectives.likelihood.objective import Likelihood
from wapyti.objectives.likelihood.restricted import Restricted
from wapyti.options import Options
from wapyti.solvers.base import Finished, Iterate
from wapyti.solvers.ledger import (
    DELTA,
    MOVES,
    VARIANCE,
    WEIGHT,
    Book,
    Ledger,
    note_columns,
    note_row,
    pair_of,
    publish,
)
from wapyti.solvers.state import State

SEQUENCES_AT_ONCE = 4096
PLAIN_PA, PA_1, PA_2, PERCEPTRON, AROW = range(5)
LOSS, WRONG_TOKENS, WRONG_SEQUENCES = range(3)


class _Rule(NamedTuple):
    kind: int
    c: float
    unit_margin: bool
    gamma: float


class _Scratch(NamedTuple):
    transitions: Transitions
    blank: Array
    rows: Array  # [2 * longest, stride]
    paths: Array  # int32 [tokens]: what was found at each sequence's last visit
    totals: Array  # float64 [3], of this epoch


def solve(
    objective: Likelihood | Restricted, start: Weights, options: Options, team: Team, state: State
) -> Iterator[Iterate | None]:
    """The objective supplies only the corpus. The loss and errors are those met on the way."""
    whole = objective.objective if isinstance(objective, Restricted) else objective
    assert isinstance(whole, Likelihood)
    corpus, n, longest = whole.corpus, whole.corpus.n_sequences, whole.corpus.longest
    allowed = objective.allowed if isinstance(objective, Restricted) else None
    variances = np.full(whole.n_observations, options.variance)
    if len(whole.scales):
        variances *= paces_of(whole.scales)
    ledger = Ledger(corpus, whole.n_labels, start, allowed, variances)
    kind = {"ap": PERCEPTRON, "pa": options.pa_type, "arow": AROW}[options.algo]
    rule = _Rule(kind, options.pa_c, options.unit_margin, options.gamma)
    scratch = _Scratch(
        make_transitions(corpus.links, ledger.book.pairs, whole.n_labels, longest, False),
        whole.blank,
        aligned(2 * longest, len(whole.blank), np.float32),
        corpus.gold.copy(),
        np.zeros(3),
    )
    # A sample weight scales the step, which must never overshoot.
    shares = corpus.shares / corpus.shares.max()
    random = np.random.RandomState(0)  # its stream is frozen, so models can be made again
    averages = kind != AROW and not options.no_average
    settled = False  # once an epoch has no mistake, no later one has, and only the mean moves
    for epoch in range(options.maxiter or ONLINE_ITERATIONS):
        order, done = random.permutation(n), n * settled
        scratch.totals.fill(0)
        while done < n:
            ledger.make_room()
            part = order[done : done + SEQUENCES_AT_ONCE]
            done += _visit(part, epoch * n + done, shares, corpus, rule, ledger.book, scratch)
            yield None
        loss, tokens, sequences = scratch.totals.tolist()
        errors, settled = Errors(int(tokens), int(sequences), len(corpus.gold), n), not tokens
        weights = ledger.weights(1 / ((epoch + 1) * n) if averages else 0)
        recall = partial(count_recall, corpus.gold, scratch.paths, whole.n_labels)
        yield Iterate(weights, loss, Evaluation(loss, _no_gradient, errors, recall), loss)
        if loss / shares.sum() < options.stoploss:
            raise Finished(f"the mean loss is below {options.stoploss:g}")
    raise Finished(f"reached the limit of {ONLINE_ITERATIONS} iterations")


def _no_gradient(kept: Weights, threshold: float) -> NoReturn:
    raise TypeError("an online solver's loss has no gradient")


@kernel
def _visit(
    order: Array,
    visits: int,
    shares: Array,
    corpus: Corpus,
    rule: _Rule,
    book: Book,
    scratch: _Scratch,
) -> int:
    """Returns how many sequences it did: fewer than all if the book may run out of room."""
    for i in range(len(order)):
        if book.used[0] > book.limit:
            return i
        first, end = corpus.bounds[order[i]], corpus.bounds[order[i] + 1]
        scores, best = scratch.rows[: end - first], scratch.rows[end - first : 2 * (end - first)]
        score_unigrams(scores, scratch.blank, book.unigrams, corpus.unigrams, first)
        viterbi(scores, scratch.transitions, first, best, scratch.paths[first:end])
        wrong, n_noted = _compare(corpus, scratch.paths, first, end, book)
        if wrong:
            share = shares[order[i]]
            loss = _move(rule, book, n_noted, wrong, share, visits + i)
            loss = wrong / (end - first) if rule.kind == PERCEPTRON else loss
            scratch.totals[LOSS] += share * loss
            scratch.totals[WRONG_TOKENS] += wrong
            scratch.totals[WRONG_SEQUENCES] += 1
        if wrong or corpus.links.n_sets > 1:  # else the one matrix still holds
            forget(scratch.transitions, first, end)
    return len(order)


@helper
def _compare(corpus: Corpus, found: Array, first: int, end: int, book: Book) -> tuple[int, int]:
    """Note delta in the book. Returns the numbers of wrong labels and of noted entries."""
    gold, wrong, n, was_wrong = corpus.gold, 0, 0, False
    for t in range(first, end):
        is_wrong = found[t] != gold[t]
        if is_wrong:
            wrong += 1
            n = note_row(book, corpus.unigrams, t, gold[t], found[t], n)
            n = note_columns(corpus.unigrams, book, t, gold[t], found[t], n)
        if (is_wrong or was_wrong) and t > first and corpus.links.n_sets:
            right, other = pair_of(gold[t - 1], gold[t]), pair_of(found[t - 1], found[t])
            n = note_row(book, corpus.links.rows, t, right, other, n)
        was_wrong = is_wrong
    return wrong, n


@helper
def _move(rule: _Rule, book: Book, n_noted: int, wrong: int, share: float, visits: int) -> float:
    """Take the step for the noted delta, and clear it. Returns the loss."""
    entries, lag, norm = book.entries, 0.0, 0.0
    for e in book.noted[:n_noted]:
        lag -= entries[e, WEIGHT] * entries[e, DELTA]
        norm += entries[e, VARIANCE] * entries[e, DELTA] ** 2
    margin = wrong if rule.kind == AROW else 1.0 if rule.unit_margin else math.sqrt(wrong)
    step = share * _step(rule, lag + margin, norm) if norm > 0 else 0.0
    for e in book.noted[:n_noted]:
        delta = entries[e, DELTA]
        move = step * entries[e, VARIANCE] * delta
        entries[e, WEIGHT] += move
        entries[e, MOVES] += move * visits
        if rule.kind == AROW:
            entries[e, VARIANCE] = 1 / (1 / entries[e, VARIANCE] + share * delta**2 / rule.gamma)
        publish(book, e)
    return lag + margin


@inline
def _step(rule: _Rule, loss: float, norm: float) -> float:
    if rule.kind == PERCEPTRON:
        return 1.0
    if rule.kind == PA_1:
        return min(rule.c, loss / norm)
    return loss / (norm + (rule.gamma if rule.kind == AROW else (rule.kind == PA_2) / (2 * rule.c)))
