"""Stochastic gradient descent with a cumulative L1 penalty (Tsuruoka, Tsujii, Ananiadou 2009).

`owed` is the penalty that every weight could have had so far. Whenever a sequence touches a weight,
it pays what it still owes, without crossing zero. That leaves it at

    shrink(the sum of its steps, `owed` at the last touch)

so only those sums are kept, and one number per observation. There is no L2 penalty.

An observation whose values reach c has its rate, and so its penalty, times a pace of 1 / c^2. A
sequence with k times the mean sample weight is visited k times, as one long step would overshoot.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, helper, kernel
from wapyti.compiled.rows import Rows, renumber, value_of
from wapyti.compiled.scalar import PER_LINE, local_array, prefetch
from wapyti.compiled.simd import LANES, aligned, lane_max, load, splat, store, vabs, vmax
from wapyti.compiled.sweeps import add_shrunk, add_to_rows
from wapyti.compiled.threads import Team
from wapyti.features.corpus import Corpus
from wapyti.lattice.dense import sparse_weights
from wapyti.lattice.scores import add_scaled
from wapyti.lattice.table import Table, Tables
from wapyti.lattice.transitions import Transitions, forget
from wapyti.lattice.weights import Weights
from wapyti.objectives.gradient.residuals import Residuals, ask_for_residuals, sum_run
from wapyti.objectives.likelihood.objective import Likelihood
from wapyti.objectives.likelihood.sequence_loss import find_residuals
from wapyti.options import Options
from wapyti.solvers.base import Iterate, penalised, shrink
from wapyti.solvers.state import State

SEQUENCES_AT_ONCE = 1024


class _Memory(NamedTuple):
    sums: Array  # [unigram blocks, stride]; their weights are worked out as they are needed
    owed: Array  # float32 [unigram blocks]
    paces: Array  # float32 [unigram blocks]
    paced_values: Array  # the unigram entries' values, times their paces
    pair_paces: Array
    pair_sums: Array  # like the pair blocks, which hold the weights
    waiting: Array  # bool per pair block: its weights are behind its sums
    rows: Array  # scratch [3 * longest, stride]
    matrix: Array  # scratch [labels * stride]
    blank: Array


class _Visits(NamedTuple):
    sequences: Array
    rates: Array
    owed: Array


def solve(
    objective: Likelihood, start: Weights, options: Options, team: Team, state: State
) -> Iterator[Iterate | None]:
    corpus, residuals = objective.corpus, objective.lend_residuals(objective.longest)
    tables = objective.dense_tables(start)
    sums, pairs = tables.unigrams.blocks, tables.pairs.blocks
    rows, paces = (
        renumber(corpus.unigrams, tables.unigrams.slots),
        _paces(tables.unigrams, objective.scales),
    )
    corpus = corpus._replace(unigrams=rows)
    memory = _Memory(
        sums,
        np.zeros(len(sums), np.float32),
        paces,
        rows.values * paces[rows.ids[: len(rows.values)]],
        _paces(tables.pairs, objective.scales),
        pairs.copy(),
        np.zeros(len(pairs), bool),
        aligned(3 * objective.longest, objective.stride, np.float32),
        np.empty(pairs.shape[1], np.float32),
        objective.blank,
    )
    transitions = objective.transitions(corpus.links, tables.pairs)
    mean = corpus.shares.mean()
    repeats = np.ceil(corpus.shares / mean).astype(np.int64)
    sequences = np.arange(corpus.n_sequences).repeat(repeats)
    n, epoch, owed = len(sequences), 0, np.zeros(1)
    random = np.random.RandomState(0)  # its stream is frozen, so models can be made again
    while True:
        order = random.permutation(sequences)
        rates = options.eta0 * options.alpha ** (epoch + np.arange(n) / n) / mean
        owed = owed[-1] + np.cumsum(rates) * options.rho1 / n
        rates /= repeats[order]
        for done in range(0, n, SEQUENCES_AT_ONCE):
            part = slice(done, done + SEQUENCES_AT_ONCE)
            visits = _Visits(order[part], rates[part], owed[part])
            _descend(visits, corpus, transitions, residuals, memory)
            yield None
        weights, epoch = _weights(tables, memory), epoch + 1
        at = objective.evaluate(weights, for_gradient=False)
        yield penalised(weights, at, options.rho1, 0, team)


def _paces(table: Table, scales: Array) -> Array:
    paces = np.ones(len(table.blocks), np.float32)
    if len(scales):
        paces[table.slots] = scales**-2
    return paces


def _weights(tables: Tables, memory: _Memory) -> Weights:
    unigrams = tables.unigrams
    blocks, slots = np.empty_like(unigrams.blocks), np.empty(len(memory.sums), np.int32)
    n = _shrink_active(memory, blocks, slots)
    unigrams = unigrams._replace(slots=slots[unigrams.slots], blocks=blocks[:n])
    return sparse_weights(Tables(unigrams, tables.pairs))


@kernel
def _shrink_active(memory: _Memory, blocks: Array, slots: Array) -> int:
    """Pack the first block and those with a weight; the others get slot 0. Returns their number."""
    n = 0
    for i in range(len(slots)):
        largest = splat(blocks, 0)
        for c in range(0, blocks.shape[1], LANES):
            weights = shrink(load(memory.sums, (i, c)), memory.owed[i])
            store(blocks, (n, c), weights)
            largest = vmax(vabs(weights), largest)
        active = (lane_max(largest) != 0) | (i == 0)
        slots[i], n = n * active, n + active
    return n


@kernel
def _descend(
    visits: _Visits, corpus: Corpus, transitions: Transitions, residuals: Residuals, memory: _Memory
) -> None:
    order, rates, owed = visits
    for i in range(len(order)):
        first, end = corpus.bounds[order[i]], corpus.bounds[order[i] + 1]
        scores, spare = memory.rows[: end - first], memory.rows[end - first :]
        _score(scores, corpus.unigrams, first, memory)
        _ask_ahead(order[i + 1 :], corpus, residuals, memory)
        residuals.window[0] = first
        find_residuals(scores, transitions, first, residuals, spare)
        _step_unigrams(corpus.unigrams, first, end, residuals.unigrams, -rates[i], owed[i], memory)
        if transitions.linked:
            _step_pairs(transitions, first, end, residuals, -rates[i], owed[i], memory)


@helper
def _ask_ahead(order: Array, corpus: Corpus, residuals: Residuals, memory: _Memory) -> None:
    """The order is random, so ask for what the next visits read, each link of it a visit early."""
    bounds, rows, last = corpus.bounds, corpus.unigrams, min(memory.sums.shape[1], 64) - 1
    if len(order) < 4:
        return
    prefetch(bounds, order[3])
    for t in range(bounds[order[2]], bounds[order[2] + 1] + PER_LINE // 2, PER_LINE // 2):
        prefetch(rows.starts, t)
        prefetch(corpus.links.rows.starts, t)
        prefetch(corpus.links.sets, t)
    first, end = bounds[order[1]], bounds[order[1] + 1]
    for k in range(rows.starts[first], rows.starts[end] + PER_LINE, PER_LINE):
        prefetch(rows.ids, k)
    prefetch(corpus.links.rows.ids, corpus.links.rows.starts[first])
    first, end = bounds[order[0]], bounds[order[0] + 1]
    ask_for_residuals(residuals, first, end)
    for k in range(rows.starts[first], rows.starts[end]):
        prefetch(memory.sums, (rows.ids[k], 0))
        prefetch(memory.sums, (rows.ids[k], last))
        prefetch(memory.owed, rows.ids[k])


@helper
def _score(scores: Array, rows: Rows, first: int, memory: _Memory) -> None:
    sums, width = memory.sums, scores.shape[1]
    for t in range(len(scores)):
        low, high = rows.starts[first + t], rows.starts[first + t + 1]
        for c in range(0, width, LANES):
            store(scores, (t, c), load(memory.blank, c))
        if len(rows.values):
            add_shrunk(scores[t], sums, rows.ids[low:high], rows.values[low:high], memory.owed)
        else:
            add_shrunk(scores[t], sums, rows.ids[low:high], None, memory.owed)


@helper
def _step_unigrams(
    rows: Rows, first: int, end: int, residuals: Array, rate: float, owed: float, memory: _Memory
) -> None:
    for t in range(first, end):
        ids, low = rows.ids[rows.starts[t] : rows.starts[t + 1]], rows.starts[t]
        if len(rows.values):
            add_to_rows(residuals[t], memory.sums, ids, memory.paced_values[low:], rate)
        else:
            add_to_rows(residuals[t], memory.sums, ids, None, rate)
    for k in range(rows.starts[first], rows.starts[end]):
        slot = rows.ids[k]
        memory.owed[slot] = owed * memory.paces[slot] if len(rows.values) else owed


@helper
def _step_pairs(
    transitions: Transitions,
    first: int,
    end: int,
    residuals: Residuals,
    rate: float,
    owed: float,
    memory: _Memory,
) -> None:
    """The weights change last, since the sequence's matrices may have to be built again."""
    links, table = transitions.links, transitions.table
    run, n = local_array(links.sets), 0
    for t in range(first + 1, end):
        run[n] = t
        n += 1
        if t + 1 == end or n == residuals.longest_run or links.sets[t + 1] != links.sets[t]:
            sum_run(memory.matrix, transitions, run[:n], residuals)
            for k in range(links.rows.starts[t], links.rows.starts[t + 1]):
                slot = table.slots[links.rows.ids[k]]
                step = rate * value_of(links.rows, k) * memory.pair_paces[slot]
                add_scaled(memory.pair_sums[slot], memory.matrix, step)
                memory.waiting[slot] = True
            n = 0
    for k in range(links.rows.starts[first + 1], links.rows.starts[end]):
        slot = table.slots[links.rows.ids[k]]
        if memory.waiting[slot]:
            due = owed * memory.pair_paces[slot]
            for c in range(0, len(memory.matrix), LANES):
                store(table.blocks, (slot, c), shrink(load(memory.pair_sums, (slot, c)), due))
            memory.waiting[slot] = False
    forget(transitions, first, end)
