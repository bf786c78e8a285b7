"""The kernel of `abreast`: the losses, residuals and best paths of groups of sequences."""

import math
from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.abreast import WIDE, abreast, from_lanes, to_lanes
from wapyti.compiled.jit import Array, by_type, helper, inline, kernel
from wapyti.compiled.rows import Rows
from wapyti.compiled.scalar import PER_LINE, flatten, prefetch
from wapyti.compiled.simd import LANES, aligned, load, store
from wapyti.compiled.tasks import claim, span_of
from wapyti.lattice.abreast import LOGS, PRODUCT, Abreast, begin_group, where_within
from wapyti.lattice.forward_backward import Posterior, backward, forward
from wapyti.lattice.scores import scale, score_unigrams
from wapyti.lattice.table import Table
from wapyti.lattice.transitions import Transitions
from wapyti.lattice.viterbi import viterbi
from wapyti.objectives.gradient.listed_pairs import PairBound, PairList, add_products, add_to_bound
from wapyti.objectives.gradient.residuals import (
    Residuals,
    ask_for_residuals,
    gold_variance,
    weight_of,
)
from wapyti.objectives.index.groups import Groups
from wapyti.objectives.likelihood.best_path import find_best_path
from wapyti.objectives.likelihood.sequence_loss import subtract_gold

COPIES = 4  # of each variance's sum: tokens that follow each other need not wait for one another
TOKENS_PER_TASK = 1 << 10  # of `score_all`


class Work(NamedTuple):
    groups: Groups
    tasks: Array  # of groups
    rows: Rows
    unigrams: Table
    blank: Array
    residuals: Residuals
    cells: Array  # int32 [tokens]: which gold pair ends there, from 1; 0 at a sequence's start
    cell_logs: Array  # float64 [gold pairs + 1]: the log of each one's entry in the matrix
    pairs: PairList
    finds_loss: bool  # and with it the residuals
    finds_paths: bool
    scored: bool  # `score_all` has run


class Found(NamedTuple):
    totals: Array  # [tasks, 3]: the loss, the wrong tokens and the wrong sequences
    paths: Array  # [tokens]
    sums: Array  # by task. Here: COPIES of each gold pair's variance, then the pairs' products


class SearchAbreast(NamedTuple):
    labels: Array  # float32 [longest, WIDE]


class SearchAlone(NamedTuple):
    transitions: Transitions
    spare: Array  # [longest, stride]


class Room(NamedTuple):
    """One thread's."""

    group: Abreast
    plain: Array  # [WIDE * longest, stride]: the scores, a sequence after another
    places: Array  # int64 [WIDE]: where each starts there
    weights: Array  # float32 [1, WIDE]: sample weights
    losses: Array  # float64 [WIDE]
    scores: Array  # [longest, labels, WIDE]; the marginals' array, unless the search reads it
    lattice: Posterior  # the same shapes
    search: SearchAbreast | SearchAlone
    bound: PairBound | None = None


def make_room(group: Abreast, longest: int, transitions: Transitions | None) -> Room:
    """With `transitions`, each sequence's best path is searched for alone."""
    n_labels, stride = group.logs.shape

    def rows() -> Array:
        return aligned(longest * n_labels, WIDE, np.float32).reshape(longest, n_labels, WIDE)

    lattice, search = Posterior(rows(), rows(), rows()), None
    if transitions:
        search = SearchAlone(transitions, aligned(longest, stride, np.float32))
    return Room(
        group=group,
        plain=aligned(WIDE * longest, stride, np.float32),
        places=np.empty(3 * WIDE, np.int64)[WIDE:-WIDE],  # apart from other threads' arrays
        weights=np.empty((9, WIDE), np.float32)[4:5],
        losses=np.empty(3 * WIDE)[WIDE:-WIDE],
        scores=lattice.marginals if transitions else rows(),
        lattice=lattice,
        search=search or SearchAbreast(aligned(longest, WIDE, np.float32)),
    )


@kernel
def evaluate_abreast(queue: Array, work: Work, found: Found, room: Room) -> None:
    for task in claim(queue):
        sums = found.sums[task]
        total, wrong_tokens, wrong_sequences = 0.0, 0, 0
        for g in range(work.tasks[task], work.tasks[task + 1]):
            firsts, lengths = work.groups.firsts[g], work.groups.lengths[g]
            _run_lattice(work, g, room, sums[len(sums) - work.pairs.current.size :])
            for lane in range(WIDE):
                _ask_ahead(work, min(g + 1, len(work.groups.firsts) - 1), lane)
                first, n = firsts[lane], lengths[lane]
                if n and work.finds_loss:
                    room.losses[lane] = _settle(work, first, n, lane, room, sums)
                    total += weight_of(work.residuals, first) * room.losses[lane]
            if work.finds_paths:
                _search(room.search, work, firsts, lengths, room, found.paths)
                for lane in range(WIDE):
                    wrong = 0
                    for t in range(firsts[lane], firsts[lane] + lengths[lane]):
                        wrong += found.paths[t] != work.residuals.gold[t]
                    wrong_tokens, wrong_sequences = (
                        wrong_tokens + wrong,
                        wrong_sequences + (wrong > 0),
                    )
        totals = found.totals[task]
        totals[0], totals[1], totals[2] = total, wrong_tokens, wrong_sequences


@kernel
def score_all(queue: Array, work: Work) -> None:
    """Put the scores where the residuals will be. With no lattice between, weights stay cached."""
    scores = work.residuals.unigrams
    for task in claim(queue):
        first, end = span_of(task, TOKENS_PER_TASK, len(scores))
        score_unigrams(scores[first:end], work.blank, work.unigrams, work.rows, first)


@inline
def _score_group(work: Work, g: int, room: Room) -> None:
    firsts, lengths, at = work.groups.firsts[g], work.groups.lengths[g], 0
    for lane in range(WIDE):
        plain, room.places[lane] = room.plain[at : at + lengths[lane]], at
        if work.scored:
            source, target = flatten(work.residuals.unigrams[firsts[lane] :]), flatten(plain)
            for c in range(0, len(target), LANES):
                store(target, c, load(source, c))
        else:
            score_unigrams(plain, work.blank, work.unigrams, work.rows, firsts[lane])
        at, room.weights[0, lane] = at + lengths[lane], weight_of(work.residuals, firsts[lane])


@helper
def _run_lattice(work: Work, g: int, room: Room, products: Array) -> None:
    """Score a group, and hand its marginals and its pairs' factors on."""
    _score_group(work, g, room)
    firsts, lengths = work.groups.firsts[g], work.groups.lengths[g]
    n, group, lattice, no_path = lengths[0], room.group, room.lattice, work.cells[:0]
    scores, marginals = abreast(room.scores)[:n], abreast(lattice.marginals)[:n]
    alpha, ahead, n_lanes = abreast(lattice.alpha)[:n], abreast(lattice.ahead)[:n], WIDE
    for t in range(n):
        n_lanes = _lanes_in_use(lengths, t, n_lanes)
        to_lanes(scores[t], room.plain, room.places, t, n_lanes)
    begin_group(group, lengths)
    forward(scores, group, 0, no_path, Posterior(marginals, alpha, ahead), True)
    backward(group, 0, Posterior(marginals, alpha, ahead))
    n_lanes = WIDE
    for t in range(n):
        n_lanes = _lanes_in_use(lengths, t, n_lanes)
        if work.finds_loss:
            from_lanes(marginals[t], work.residuals.unigrams, firsts, t, n_lanes)
        if n_lanes < WIDE or len(work.residuals.weights):
            scale(ahead[t], where_within(group, t, abreast(room.weights)[0], 0.0))
    add_products(products, work.pairs, alpha[: n - 1], ahead[1:])
    _add_to_bound(room.bound, alpha[: n - 1], ahead[1:])


@inline
def _lanes_in_use(lengths: Array, t: int, most: int) -> int:
    while lengths[most - 1] <= t:
        most -= 1
    return most


@inline
def _ask_ahead(work: Work, g: int, lane: int) -> None:
    first, n = work.groups.firsts[g, lane], work.groups.lengths[g, lane]
    ask_for_residuals(work.residuals, first, first + n)
    for t in range(first, first + n + PER_LINE, PER_LINE):
        prefetch(work.cells, t)


@inline
def _settle(work: Work, first: int, n: int, lane: int, room: Room, variances: Array) -> float:
    """Turn a sequence's marginals into residuals, and return its loss."""
    residuals, scores = work.residuals, room.plain[room.places[lane] :]
    loss = room.group.norms[LOGS, lane] + math.log(room.group.norms[PRODUCT, lane])
    subtract_gold(residuals, first, n)
    for t in range(first, first + n):
        loss -= scores[t - first, residuals.gold[t]] + work.cell_logs[work.cells[t]]
        if t > first:
            variances[work.cells[t] * COPIES + t % COPIES] += gold_variance(residuals, t)
    return loss


@inline
def _search_abreast(
    search: SearchAbreast, work: Work, firsts: Array, lengths: Array, room: Room, paths: Array
) -> None:
    scores, best = abreast(room.scores)[: lengths[0]], abreast(room.lattice.alpha)
    viterbi(scores, room.group, 0, best, abreast(search.labels))
    for lane in range(WIDE):
        for t in range(lengths[lane]):
            paths[firsts[lane] + t] = search.labels[t, lane]


@inline
def _search_alone(
    search: SearchAlone, work: Work, firsts: Array, lengths: Array, room: Room, paths: Array
) -> None:
    for lane in range(WIDE):
        first, n, loss = firsts[lane], lengths[lane], room.losses[lane]
        scores, path = room.plain[room.places[lane] :][:n], paths[first : first + n]
        find_best_path(scores, search.transitions, first, loss, work.residuals, search.spare, path)


@inline
def _no_bound(bound: None, alpha: Any, ahead: Any) -> None:
    pass


_search = by_type({SearchAbreast: _search_abreast, SearchAlone: _search_alone})
_add_to_bound = by_type({PairBound: add_to_bound, type(None): _no_bound})
