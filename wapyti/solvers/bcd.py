"""Blockwise coordinate descent (Sokolovska, Lavergne, Cappé, Yvon 2010).

One observation's weights move at a time, to the minimum of the elastic net plus a diagonal
quadratic model of the loss, damped by kappa:

    w = shrink(h w - g, rho1) / (h + rho2)

Only the sequences that hold the observation are then redone, so residuals are always current. That
also gives the true change of the objective, and a step that raises it is cut back.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, helper, kernel
from wapyti.compiled.rows import Rows, transpose, value_of
from wapyti.compiled.simd import LANES, aligned, lane_max, lane_sum, load, splat, store, vabs, vmax
from wapyti.compiled.threads import Team
from wapyti.features.corpus import Corpus
from wapyti.lattice.dense import sparse_weights
from wapyti.lattice.scores import fill, score_unigrams
from wapyti.lattice.table import Table
from wapyti.lattice.transitions import Transitions, forget
from wapyti.lattice.weights import Weights
from wapyti.objectives.gradient.residuals import Residuals, sum_run, weight_of
from wapyti.objectives.gradient.screening import may_move
from wapyti.objectives.gradient.unigrams import gather
from wapyti.objectives.likelihood.objective import Likelihood
from wapyti.objectives.likelihood.sequence_loss import find_residuals
from wapyti.options import Options
from wapyti.solvers.base import Finished, Iterate, penalised, shrink
from wapyti.solvers.state import State

BLOCKS_AT_ONCE = 256
LONGEST_STEP = 2.0  # the quadratic model says little where the curvature is nearly zero
SMALLEST_STEP = 1e-5
TRIES = 6


class _Memory(NamedTuple):
    scores: Array  # [tokens, stride], current
    losses: Array  # float64 [sequences], current
    sequence_of: Array  # [tokens]
    spare: Array  # scratch [2 * longest, stride]
    blocks: Array  # scratch [3, 2 * the widest block]
    blank: Array
    scales: Array  # float32 [observations]
    heaviest: float
    rho1: float
    rho2: float
    kappa: float


class _Batch(NamedTuple):
    """Some observations' unigram or pair blocks."""

    owners: Array
    is_pair: bool
    tokens: Rows  # each observation's


def solve(
    objective: Likelihood, start: Weights, options: Options, team: Team, state: State
) -> Iterator[Iterate | None]:
    corpus, stride, scales = objective.corpus, objective.stride, objective.scales
    tables = objective.dense_tables(start)
    memory = _Memory(
        aligned(len(corpus.gold), stride, np.float32),
        np.zeros(corpus.n_sequences),
        np.repeat(np.arange(corpus.n_sequences), np.diff(corpus.bounds)),
        aligned(2 * objective.longest, stride, np.float32),
        aligned(3, 2 * max(stride, tables.pairs.blocks.shape[1]), np.float32),
        objective.blank,
        scales if len(scales) else np.ones(objective.n_observations, np.float32),
        objective.heaviest,
        options.rho1,
        options.rho2,
        options.kappa,
    )
    transitions = objective.transitions(corpus.links, tables.pairs)
    residuals = objective.lend_residuals(len(corpus.gold))
    indexes = [transpose(r, objective.n_observations) for r in (corpus.unigrams, corpus.links.rows)]
    stale = True
    while True:
        n_moved = 0
        for is_pair, table, tokens in zip((False, True), tables, indexes, strict=True):
            owners = np.flatnonzero(table.slots)
            for done in range(0, len(owners), BLOCKS_AT_ONCE):
                batch = _Batch(owners[done : done + BLOCKS_AT_ONCE], is_pair, tokens)
                n_moved += _descend(
                    batch, stale, corpus, tables.unigrams, transitions, residuals, memory
                )
                stale = False
                yield None
        weights = sparse_weights(tables)
        at = objective.evaluate(weights, for_gradient=False)
        stale = True  # evaluating has overwritten the residuals, with other rounding
        yield penalised(weights, at, options.rho1, options.rho2, team)
        if n_moved == 0:
            raise Finished("no weight moves any more")


@kernel
def _descend(
    batch: _Batch,
    stale: bool,
    corpus: Corpus,
    table: Table,
    transitions: Transitions,
    residuals: Residuals,
    memory: _Memory,
) -> int:
    """Update the blocks of these observations in turn. Returns how many moved."""
    owners, is_pair, tokens = batch
    if stale:
        score_unigrams(memory.scores, memory.blank, table, corpus.unigrams, 0)
        for s in range(len(memory.losses)):
            _redo(s, corpus, transitions, residuals, memory)
    mine = transitions.table if is_pair else table
    width, n_moved = mine.blocks.shape[1], 0
    sums, old, step = memory.blocks[0][: 2 * width], memory.blocks[1], memory.blocks[2]
    for owner in owners:
        block, size = mine.blocks[mine.slots[owner]], splat(sums, 0)
        for c in range(0, width, LANES):
            size = vmax(size, vabs(load(block, c)))
        bounded = lane_max(size) == 0 and not (is_pair and residuals.partial)
        if bounded and not may_move(tokens, owner, residuals.miss, is_pair, memory.rho1):
            continue
        if is_pair:
            _gather_pairs(sums, tokens, owner, corpus, transitions, residuals, memory)
        else:
            gather(sums, tokens, owner, residuals.unigrams, 1 / memory.heaviest)
        size, scale = splat(sums, 0), memory.scales[owner]
        longest, least = LONGEST_STEP / scale, 1e-12 * scale * scale
        for c in range(0, width, LANES):
            w, g = load(block, c), load(sums, c)
            h = vmax(load(sums, width + c), vabs(g) / longest) * memory.kappa + least
            store(old, c, w)
            store(step, c, shrink(h * w - g, memory.rho1) / (h + memory.rho2) - w)
            size = vmax(size, vabs(load(step, c)))
        if lane_max(size) * scale < SMALLEST_STEP:
            continue
        change = 0.0
        for attempt in range(TRIES + 1):
            share, paid = 0.25**attempt if attempt < TRIES else 0.0, splat(sums, 0)
            for c in range(0, width, LANES):
                w, x = load(block, c), load(old, c) + load(step, c) * share
                paid = (
                    paid + (vabs(x) - vabs(w)) * memory.rho1 + (x - w) * (x + w) * (memory.rho2 / 2)
                )
                store(block, c, x)
            change += lane_sum(paid)
            first, end, noise = tokens.starts[owner], tokens.starts[owner + 1], 0.0
            for k in range(first, end):
                t = tokens.ids[k]
                s = memory.sequence_of[t]
                if not is_pair:
                    score_unigrams(
                        memory.scores[t : t + 1], memory.blank, table, corpus.unigrams, t
                    )
                if k + 1 == end or memory.sequence_of[tokens.ids[k + 1]] != s:
                    low, high = corpus.bounds[s], corpus.bounds[s + 1]
                    if is_pair:
                        forget(transitions, low, high)
                    change += _redo(s, corpus, transitions, residuals, memory)
                    noise += 3e-7 * weight_of(residuals, low) * (high - low)
            if change <= noise:
                n_moved += share > 0
                break
    return n_moved


@helper
def _redo(
    s: int, corpus: Corpus, transitions: Transitions, residuals: Residuals, memory: _Memory
) -> float:
    """Bring one sequence's residuals up to date, and return the change of its loss."""
    first, end = corpus.bounds[s], corpus.bounds[s + 1]
    scores, before = memory.scores[first:end], memory.losses[s]
    loss = find_residuals(scores, transitions, first, residuals, memory.spare)
    memory.losses[s] = weight_of(residuals, first) * loss
    return memory.losses[s] - before


@helper
def _gather_pairs(
    out: Array,
    tokens: Rows,
    owner: int,
    corpus: Corpus,
    transitions: Transitions,
    residuals: Residuals,
    memory: _Memory,
) -> None:
    """What `gather` gives for unigram weights."""
    width = len(out) // 2
    matrix = memory.blocks[2][:width]
    fill(out, 0.0)
    for k in range(tokens.starts[owner], tokens.starts[owner + 1]):
        t, x = tokens.ids[k], value_of(tokens, k)
        if t > corpus.bounds[memory.sequence_of[t]]:
            sum_run(matrix, transitions, tokens.ids[k : k + 1], residuals)
            for c in range(0, width, LANES):
                r = load(matrix, c)
                variance = vabs(r) * (1.0 - vabs(r) / memory.heaviest)
                store(out, c, load(out, c) + r * x)
                store(out, width + c, load(out, width + c) + variance * (x * x))
