"""The gradient of varying pair weights when labels are many, a previous label at a time.

A row is an observation's weights for one previous label p. A token adds to it no more than its
marginal of p before, or its misses if p is the gold label. So most observations have only a few
rows that can exceed the L1 penalty, and no others are summed. No matrix is ever formed whole.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.rows import NO_VALUES, Rows, starts_of, take_rows, transpose, value_of
from wapyti.compiled.simd import LANES, aligned, greater_mask, load, store, vabs, vexp
from wapyti.compiled.tasks import claim, span_of
from wapyti.compiled.threads import split_by_cost
from wapyti.features.corpus import Corpus
from wapyti.lattice.scores import add_scaled, fill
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
    sum_pair_residuals,
    weight_of,
)
from wapyti.objectives.gradient.selection import DenseGradient, Selection
from wapyti.objectives.index.runs import inner_tokens

BYTES_PER_THREAD = 1 << 24  # of rows held at once, unless one label's take more
PER_TASK = 256  # observations or rows


class _Band(NamedTuple):
    """The rows of some previous labels. Task k sums those of label low + k."""

    low: int
    rows: Array  # int64, ascending: observation << LABEL_BITS | previous label
    by_label: Rows  # each task's places in `rows`
    sums: Array  # [rows, 2 * stride]: the gradient, then the curvature
    weighted: Rows  # for each of all labels, where its rows start in the table's keys
    tokens: Array
    real: bool  # some value is not 1


class _Scratch(NamedTuple):
    places: Array  # int64 [observations, 2]: its row of `sums` and its first key, or -1
    vectors: Array  # [3, stride]


class PairRowGradient:
    """For a corpus without bundles of pair observations."""

    def __init__(self, corpus: Corpus, n_observations: int, n_labels: int, residuals: Residuals):
        self.n_observations, self.n_labels, self.residuals = n_observations, n_labels, residuals
        self.stride, self.real = residuals.unigrams.shape[1], len(corpus.links.rows.values) > 0
        self.tokens = np.flatnonzero(inner_tokens(corpus)).astype(np.int32)
        lists = transpose(take_rows(corpus.links.rows, self.tokens), n_observations)
        self.owners = np.flatnonzero(np.diff(lists.starts))
        starts = np.append(lists.starts[self.owners], len(lists.ids))
        self.lists = Rows(starts, self.tokens[lists.ids], lists.values)  # each owner's tokens
        self._room = np.empty((0, 0), np.float32)  # kept, since fresh pages are slow

    def add(self, scores: PairScores, out: Selection) -> None:
        team, first, keys = out.team, out.size, scores.table.keys
        rows = np.union1d(self._doubtful_rows(out), _kept_rows(out.kept))
        firsts = np.flatnonzero(np.diff(keys >> LABEL_BITS, prepend=-1))
        weighted = _by_label(previous_of(keys[firsts]), self.n_labels)
        weighted = weighted._replace(ids=firsts[weighted.ids])
        every = _by_label(rows & LABEL_MASK, self.n_labels)
        cuts = split_by_cost(every.starts, max(BYTES_PER_THREAD // (8 * self.stride), 1), 1 << 30)
        scratch = [
            _Scratch(
                np.full((self.n_observations, 2), -1, np.int64), aligned(3, self.stride, np.float32)
            )
            for _ in range(team.size)
        ]
        for low, high in pairwise([*cuts[: -1 : team.size].tolist(), self.n_labels]):
            mine = rows[np.sort(every.ids[every.starts[low] : every.starts[high]])]
            if len(self._room) < len(mine):
                self._room = aligned(len(mine) * 5 // 4, 2 * self.stride, np.float32)
            sums, by_label = (
                self._room[: len(mine)],
                _by_label((mine & LABEL_MASK) - low, high - low),
            )
            band = _Band(low, mine, by_label, sums, weighted, self.tokens, self.real)
            team.run(_sum_rows, high - low, band, scores, self.residuals, each=scratch)
            tasks = np.append(np.arange(0, len(mine), PER_TASK), len(mine))
            out.add(DenseGradient(sums, mine, tasks, PAIR, self.stride, LABEL_BITS))
        out.sort_from(first)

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
    rows, places, gold, stride = (
        scores.links.rows,
        scratch.places,
        residuals.gold,
        scores.table.stride,
    )
    logs, exps, residual = scratch.vectors[0], scratch.vectors[1], scratch.vectors[2]
    for task in claim(queue):
        p = band.low + task
        mine = band.by_label.ids[band.by_label.starts[task] : band.by_label.starts[task + 1]]
        firsts = band.weighted.ids[band.weighted.starts[p] : band.weighted.starts[p + 1]]
        for b in mine:
            places[band.rows[b] >> LABEL_BITS, 0] = b
            fill(band.sums[b], 0.0)
        for i in firsts:
            places[observation_of(scores.table.keys[i]), 1] = i
        for n in range(len(band.tokens)):
            t, wanted = band.tokens[n], False
            for k in range(rows.starts[t], rows.starts[t + 1]):
                wanted |= places[rows.ids[k], 0] >= 0
            if not wanted or (residuals.local and gold[t - 1] != p):
                continue
            _score_row(logs, scores, places, t, p)
            shift = scores.shifts[scores.links.sets[t]]
            for c in range(0, stride, LANES):
                store(exps, c, vexp(load(logs, c) - shift))
            sum_pair_residuals(residual, logs, exps, p, band.tokens[n : n + 1], residuals)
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
            places[observation_of(scores.table.keys[i]), 1] = -1


@inline
def _score_row(logs: Array, scores: PairScores, places: Array, t: int, p: int) -> None:
    """Row p of the matrix that leads into token t."""
    rows, table = scores.links.rows, scores.table
    fill(logs, 0.0)
    for k in range(rows.starts[t], rows.starts[t + 1]):
        first, x = places[rows.ids[k], 1], value_of(rows, k)
        if first >= 0 and table.slots[rows.ids[k]] > 0:
            add_scaled(logs, table.blocks[table.slots[rows.ids[k]]][p * table.stride :], x)
        elif first >= 0:
            i, row = first, table.keys[first] >> LABEL_BITS
            while i < len(table.keys) and table.keys[i] >> LABEL_BITS == row:
                logs[table.keys[i] & LABEL_MASK] += x * table.values[i]
                i += 1
