"""Stochastic gradient descent with a cumulative L1 penalty (Tsuruoka, Tsujii, Ananiadou 2009).

`owed` is the penalty that every weight could have had so far, and `paid` what each has had. A
weight settles the difference whenever a sequence touches it. There is no L2 penalty.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.rows import value_of
from wapyti.compiled.scalar import flatten, local_array, prefetch
from wapyti.compiled.simd import LANES, aligned, load, store, vmax, vmin
from wapyti.compiled.threads import Team
from wapyti.features.corpus import Corpus
from wapyti.lattice.dense import dense_tables, sparse_weights, zeros_like
from wapyti.lattice.scores import add_scaled, fill, score_unigrams
from wapyti.lattice.table import Table
from wapyti.lattice.transitions import Transitions, fetch, forget
from wapyti.lattice.weights import Weights
from wapyti.objectives.likelihood import Likelihood
from wapyti.objectives.residuals import (
    Residuals,
    find_residuals,
    sum_pair_residuals,
)
from wapyti.options import Options
from wapyti.solvers.base import Iterate, by_sign, penalty
from wapyti.solvers.state import State

SEQUENCES_AT_ONCE = 1024


class _Memory(NamedTuple):
    paid: Array  # like the unigram blocks
    pairs_paid: Array  # like the pair blocks
    pair_steps: Array  # held back until the sequence is done with the old weights
    waiting: Array  # bool per pair block: it has such a step
    rows: Array  # scratch [3 * longest, stride]
    matrix: Array  # scratch [labels * stride]
    blank: Array


def solve(
    objective: Likelihood, start: Weights, options: Options, team: Team, state: State
) -> Iterator[Iterate | None]:
    corpus, n_labels = objective.corpus, objective.n_labels
    residuals = objective.residuals.with_window(objective.longest * (corpus.links.n_sets > 0))
    tables = dense_tables(
        start, corpus.unigrams, corpus.links.rows, objective.n_observations, n_labels
    )
    pairs = tables.pairs.blocks
    memory = _Memory(
        zeros_like(tables.unigrams.blocks),
        zeros_like(pairs),
        zeros_like(pairs),
        np.zeros(len(pairs), bool),
        aligned(3 * objective.longest, objective.stride, np.float32),
        np.empty(pairs.shape[1], np.float32),
        objective.blank,
    )
    work = (
        corpus,
        tables.unigrams,
        objective.transitions(corpus.links, tables.pairs),
        residuals,
        memory,
    )
    n, epoch, owed = corpus.n_sequences, 0, np.zeros(1)
    random = np.random.RandomState(0)  # its stream is frozen, so models can be made again
    while True:
        order = random.permutation(n)
        rates = options.eta0 * options.alpha ** (epoch + np.arange(n) / n)
        owed = owed[-1] + np.cumsum(rates) * options.rho1 / n
        for done in range(0, n, SEQUENCES_AT_ONCE):
            part = slice(done, done + SEQUENCES_AT_ONCE)
            _descend(order[part], rates[part], owed[part], *work)
            yield None
        weights, epoch = sparse_weights(tables), epoch + 1
        loss = objective.evaluate(weights)
        yield Iterate(weights, loss.value + penalty(weights, options.rho1, 0), loss, None)


@kernel
def _descend(
    order: Array,
    rates: Array,
    owed: Array,
    corpus: Corpus,
    table: Table,
    transitions: Transitions,
    residuals: Residuals,
    memory: _Memory,
) -> None:
    rows, links, pairs = corpus.unigrams, corpus.links, transitions.table
    run = local_array(rows.ids)
    for i in range(len(order)):
        first, end = corpus.bounds[order[i]], corpus.bounds[order[i] + 1]
        scores, spare = memory.rows[: end - first], memory.rows[end - first :]
        score_unigrams(scores, memory.blank, table, rows, first)
        for k in range(np.uint64(rows.starts[first]), np.uint64(rows.starts[end])):
            slot = table.slots[np.uint32(rows.ids[k])]
            prefetch(memory.paid, (slot, 0))
            prefetch(memory.paid, (slot, table.stride - 1))
        residuals.window[0] = first
        find_residuals(scores, transitions, first, residuals, spare)
        for t in range(first, end):
            for k in range(rows.starts[t], rows.starts[t + 1]):
                block = table.blocks[np.uint32(table.slots[np.uint32(rows.ids[k])])]
                add_scaled(block, residuals.unigrams[t], -rates[i] * value_of(rows, k))
        for k in range(rows.starts[first], rows.starts[end]):
            slot = np.uint32(table.slots[np.uint32(rows.ids[k])])
            _settle(table.blocks[slot], memory.paid[slot], owed[i])
        n = 0
        for t in range(first + 1, end if links.n_sets else first):
            run[n] = t
            n += 1
            if t + 1 == end or n == residuals.longest_run or links.sets[t + 1] != links.sets[t]:
                held, n_labels = fetch(transitions, t), transitions.n_labels
                logs, exps = (
                    flatten(transitions.logs[held][:n_labels]),
                    flatten(transitions.exps[held][:n_labels]),
                )
                sum_pair_residuals(
                    memory.matrix,
                    logs,
                    exps,
                    0,
                    run[:n],
                    residuals,
                )
                for k in range(links.rows.starts[t], links.rows.starts[t + 1]):
                    slot = np.uint32(pairs.slots[links.rows.ids[k]])
                    add_scaled(
                        memory.pair_steps[slot], memory.matrix, -rates[i] * value_of(links.rows, k)
                    )
                    memory.waiting[slot] = True
                n = 0
        for k in range(links.rows.starts[first + 1], links.rows.starts[end]):
            slot = np.uint32(pairs.slots[links.rows.ids[k]])
            if memory.waiting[slot]:
                add_scaled(pairs.blocks[slot], memory.pair_steps[slot], 1.0)
                fill(memory.pair_steps[slot], 0.0)
                _settle(pairs.blocks[slot], memory.pairs_paid[slot], owed[i])
                memory.waiting[slot] = False
        forget(transitions, first, end)


@inline
def _settle(block: Array, paid: Array, owed: float) -> None:
    for c in range(0, len(block), LANES):
        w, q = load(block, c), load(paid, c)
        x = by_sign(w, vmax(w - (q + owed), 0.0), vmin(w - (q - owed), 0.0), w)
        store(block, c, x)
        store(paid, c, q + (x - w))
