"""The gradient of varying pair weights when labels are many, a previous label at a time.

A row is an observation's weights for one previous label p. A token adds to it no more than its
marginal of p before, or its misses if p is the gold label. So most observations have only a few
rows that can exceed the L1 penalty, and no others are summed. No matrix is ever formed whole.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.rows import (
    NO_VALUES,
    Rows,
    distinct,
    starts_of,
    take_rows,
    transpose,
    value_of,
)
from wapyti.compiled.scalar import prefetch
from wapyti.compiled.simd import LANES, aligned, greater_mask, load, store, vabs, vexp
from wapyti.compiled.tasks import claim, span_of
from wapyti.compiled.threads import split_by_cost
from wapyti.features.corpus import Corpus
from wapyti.lattice.patches import Split
from wapyti.lattice.scores import add_scaled, fill
from wapyti.lattice.table import Table
from wapyti.lattice.weights import (
    LABEL_BITS,
    LABEL_MASK,
    PAIR,
    Weights,
    observation_of,
    previous_of,
)
from wapyti.objectives.base import ALL_OTHERS
from wapyti.objectives.gradient.pair_matrices import PairScores
from wapyti.objectives.gradient.residuals import (
    Residuals,
    gold_variance,
    row_of,
    sum_pair_residuals,
    weight_of,
)
from wapyti.objectives.gradient.selection import DenseGradient, Selection
from wapyti.objectives.index.runs import inner_tokens

BYTES_PER_THREAD = 1 << 24  # of rows held at once, unless one label's take more
TOKENS_AHEAD = 4
PER_TASK = 256  # observations or rows


class _Band(NamedTuple):
    """The rows of some previous labels. Task k sums those of label low + k."""

    low: int
    rows: Array  # int64, ascending: observation << LABEL_BITS | previous label
    by_label: Rows  # each task's places in `rows`
    sums: Array  # [rows, 2 * stride]: the gradient, then the curvature
    weighted: Rows  # for each of all labels, where its rows start in the table's keys
    tokens: Array
    split: Split
    real: bool  # some value is not 1


class _Scratch(NamedTuple):
    places: Array  # [observations, 2]: its row of `sums` and its first key, or -1
    shared: Array  # [2, stride]: the logs and exps of the row that all tokens share
    changed: Array  # the same, for a token that has weights of its own there
    residual: Array  # [stride]


class PairRowGradient:
    """For a corpus without bundles of pair observations."""

    def __init__(
        self, corpus: Corpus, split: Split, n_observations: int, n_labels: int, residuals: Residuals
    ) -> None:
        self.n_observations, self.n_labels, self.residuals = n_observations, n_labels, residuals
        self.stride, self.real = residuals.unigrams.shape[1], len(corpus.links.rows.values) > 0
        self.split = split
        self.tokens = np.flatnonzero(inner_tokens(corpus)).astype(np.int32)
        lists = transpose(take_rows(corpus.links.rows, self.tokens), n_observations)
        self.owners = np.flatnonzero(np.diff(lists.starts))
        starts = np.append(lists.starts[self.owners], len(lists.ids))
        self.lists = Rows(starts, self.tokens[lists.ids], lists.values)  # each owner's tokens
        self._room = np.empty((0, 0), np.float32)  # kept, since fresh pages are slow

    def add(self, scores: PairScores, out: Selection) -> None:
        team, first, keys = out.team, out.size, scores.table.keys
        rows = distinct(self._doubtful_rows(out), _kept_rows(out.kept))
        firsts = np.flatnonzero(np.diff(keys >> LABEL_BITS, prepend=-1))
        weighted = _by_label(previous_of(keys[firsts]), self.n_labels)
        weighted = weighted._replace(ids=firsts[weighted.ids])
        every = _by_label(rows & LABEL_MASK, self.n_labels)
        cuts = split_by_cost(every.starts, max(BYTES_PER_THREAD // (8 * self.stride), 1), 1 << 30)
        scratch = [self._make_scratch() for _ in range(team.size)]
        for low, high in pairwise([*cuts[: -1 : team.size].tolist(), self.n_labels]):
            mine = rows[np.sort(every.ids[every.starts[low] : every.starts[high]])]
            if len(self._room) < len(mine):
                self._room = aligned(len(mine) * 5 // 4, 2 * self.stride, np.float32)
            sums, by_label = (
                self._room[: len(mine)],
                _by_label((mine & LABEL_MASK) - low, high - low),
            )
            band = _Band(low, mine, by_label, sums, weighted, self.tokens, self.split, self.real)
            team.run(_sum_rows, high - low, band, scores, self.residuals, each=scratch)
            tasks = np.append(np.arange(0, len(mine), PER_TASK), len(mine))
            out.add(DenseGradient(sums, mine, tasks, PAIR, self.stride, LABEL_BITS))
        out.sort_from(first)

    def _make_scratch(self) -> _Scratch:
        places, rows = np.full((self.n_observations, 2), -1), aligned(5, self.stride, np.float32)
        return _Scratch(places, rows[:2], rows[2:4], rows[4])

    def _doubtful_rows(self, out: Selection) -> Array:
        """Those whose bound exceeds the threshold."""
        bits = np.empty((len(self.owners), self.stride // LANES), np.uint8)
        bounds = [np.empty(self.stride, np.float32) for _ in range(out.team.size)]
        # A row whose gradient is 0 for now may still have curvature, which ALL_OTHERS asks for.
        threshold = -1.0 if out.threshold == ALL_OTHERS else 0.999 * out.threshold  # for rounding
        n_tasks = -(-len(bits) // PER_TASK)
        out.team.run(_bound_rows, n_tasks, self.lists, self.residuals, threshold, bits, each=bounds)
        some = np.flatnonzero(bits)
        byte, bit = np.divmod(
            np.flatnonzero(np.unpackbits(bits.ravel()[some], bitorder="little")), 8
        )
        owner, label = np.divmod(some[byte] * LANES + bit, self.stride)
        return (self.owners[owner] << LABEL_BITS | label)[label < self.n_labels]


def _kept_rows(kept: Weights) -> Array:
    cut = np.searchsorted(kept.keys, PAIR)
    rows = (kept.keys[cut:][kept.values[cut:] != 0] - PAIR) >> LABEL_BITS
    return rows[np.diff(rows, prepend=-1) != 0]


def _by_label(labels: Array, n_labels: int) -> Rows:
    """Each label's places in `labels`."""
    places = np.argsort(labels.astype(np.int16), kind="stable")
    return Rows(starts_of(np.bincount(labels, minlength=n_labels)), places, NO_VALUES)


@kernel
def _bound_rows(
    queue: Array, lists: Rows, residuals: Residuals, threshold: float, bits: Array, bound: Array
) -> None:
    for task in claim(queue):
        low, high = span_of(task, PER_TASK, len(bits))
        for b in range(low, high):
            fill(bound, 0.0)
            unknown = 0.0  # two lattices can agree on a label, and still differ on its pairs
            for k in range(lists.starts[b], lists.starts[b + 1]):
                t, size = lists.ids[k], abs(value_of(lists, k))
                for c in range(0, len(bound), LANES):
                    before = vabs(load(residuals.unigrams, (t - 1, c)))
                    store(bound, c, load(bound, c) + before * size)
                p, most = residuals.gold[t - 1], weight_of(residuals, t)
                if p < 0:
                    unknown += size * most
                else:  # the gold pair is missed only if one of its labels is
                    bound[p] += size * (residuals.miss[t] if residuals.gold[t] >= 0 else most)
            for j in range(bits.shape[1]):
                bits[b, j] = greater_mask(load(bound, j * LANES) + unknown, threshold)


@kernel
def _sum_rows(
    queue: Array, band: _Band, scores: PairScores, residuals: Residuals, scratch: _Scratch
) -> None:
    rows, table, own, gold = scores.links.rows, scores.table, band.split.own, residuals.gold
    (places, shared, changed, residual), stride = scratch, table.stride
    for task in claim(queue):
        p = band.low + task
        mine = band.by_label.ids[band.by_label.starts[task] : band.by_label.starts[task + 1]]
        firsts = band.weighted.ids[band.weighted.starts[p] : band.weighted.starts[p + 1]]
        for b in mine:
            places[band.rows[b] >> LABEL_BITS, 0] = b
            fill(band.sums[b], 0.0)
        for i in firsts:
            places[observation_of(table.keys[i]), 1] = i
        fill(shared[0], 0.0)
        _change_row(shared, 0.0, table, band.split.shared, 0, places)
        shift = math.nan
        for n in range(len(band.tokens)):
            t, wanted = band.tokens[n], False
            for k in range(rows.starts[t], rows.starts[t + 1]):
                wanted |= places[rows.ids[k], 0] >= 0
            if not wanted or (residuals.local and gold[t - 1] != p):
                continue
            if shift != scores.shifts[scores.links.sets[t]]:  # all patched matrices have one
                shift = scores.shifts[scores.links.sets[t]]
                _exponentiate(shared, shift)
            row, differs = shared, False
            for k in range(own.starts[t], own.starts[t + 1]):
                differs |= places[own.ids[k], 1] >= 0
            if differs:
                row = changed
                for c in range(0, stride, LANES):
                    store(row, (0, c), load(shared, (0, c)))
                    store(row, (1, c), load(shared, (1, c)))
                _change_row(row, shift, table, own, t, places)
            _residual_row(residual, row, p, band.tokens[n : n + 1], residuals)
            for k in range(rows.starts[t], rows.starts[t + 1]):
                b, x = places[rows.ids[k], 0], value_of(rows, k)
                if b >= 0:
                    add_scaled(band.sums[b][:stride], residual, x)
                    if band.real:
                        add_scaled(band.sums[b][stride:], residual, x * x)
                    if gold[t - 1] == p and gold[t] >= 0:
                        band.sums[b, stride + gold[t]] += x * x * gold_variance(residuals, t)
        for b in mine:
            places[band.rows[b] >> LABEL_BITS, 0] = -1
            if not band.real:  # the curvature's first term is then the gradient
                add_scaled(band.sums[b][stride:], band.sums[b][:stride], 1.0)
        for i in firsts:
            places[observation_of(table.keys[i]), 1] = -1


@inline
def _residual_row(out: Array, row: Array, p: int, token: Array, residuals: Residuals) -> None:
    """`sum_pair_residuals` for one row of one token, which in the usual case is one product."""
    t, gold = token[0], residuals.gold
    r = row_of(residuals, 0, t)
    if residuals.local or residuals.partial or residuals.log_weights[r] != 0:
        sum_pair_residuals(out, row[0], row[1], p, token, residuals)
        return
    before, ahead, exps = residuals.before[r, p], residuals.ahead[r], row[1]
    prefetch(residuals.before, (r + TOKENS_AHEAD, p))
    for c in range(0, len(out), LANES):
        store(out, c, load(ahead, c) * before * load(exps, c))
        prefetch(residuals.ahead, (r + TOKENS_AHEAD, c))
    if gold[t - 1] == p:
        out[gold[t]] -= weight_of(residuals, t)


@inline
def _change_row(row: Array, shift: float, table: Table, rows: Rows, t: int, places: Array) -> None:
    """Add the weights of rows[t] to the logs in row[0], and keep the exps in row[1] in step."""
    keys, whole = table.keys, False
    for k in range(rows.starts[t], rows.starts[t + 1]):
        i, x = places[rows.ids[k], 1], value_of(rows, k)
        if i < 0:
            continue
        slot, which = table.slots[rows.ids[k]], keys[i] >> LABEL_BITS
        if slot > 0:
            add_scaled(row[0], table.blocks[slot][previous_of(keys[i]) * table.stride :], x)
            whole = True
        while slot < 0 and i < len(keys) and keys[i] >> LABEL_BITS == which:
            c = keys[i] & LABEL_MASK
            row[0, c] += x * table.values[i]
            row[1, c] = math.exp(row[0, c] - shift)
            i += 1
    if whole:
        _exponentiate(row, shift)


@inline
def _exponentiate(row: Array, shift: float) -> None:
    for c in range(0, row.shape[1], LANES):
        store(row, (1, c), vexp(load(row, (0, c)) - shift))
