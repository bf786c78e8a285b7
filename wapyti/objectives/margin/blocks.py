"""The SVM's layout for observations that have a weight per label or per label pair.

The weight vector is the dense blocks of the two scoring tables, end to end, so a step of the
solver is seen by the next search with no copying.
"""

from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, by_type, helper, inline
from wapyti.compiled.rows import NO_VALUES, Rows, value_of
from wapyti.compiled.simd import padded
from wapyti.lattice.dense import number_slots, sparse_weights
from wapyti.lattice.dense_rows import WindowRows, window_of
from wapyti.lattice.rules import Rules
from wapyti.lattice.scores import blank_row, score_unigrams
from wapyti.lattice.table import Table, Tables
from wapyti.lattice.transitions import Links
from wapyti.lattice.weights import Weights
from wapyti.objectives.index.scales import largest_values
from wapyti.objectives.margin.workspace import Change, Workspace, add_once, add_to, make_workspace

ROUNDING = 1e-13  # steps that cancel leave this share of the largest weight behind


class BlockLayout(NamedTuple):
    bounds: Array  # int64 [sequences + 1]
    unigrams: Rows
    links: Links
    rules: Rules
    blank: Array  # [stride]
    unigram_slots: Array  # int32 [observations]: the block of each, from 1; 0 if it has none
    pair_slots: Array
    n_labels: int
    first_pair: int  # where the pair blocks start in the weight vector
    n_weights: int

    def most_features(self) -> int:
        """A bound on the entries that one path adds to a `Change`."""
        entries = self.unigrams.starts[self.bounds] + self.links.rows.starts[self.bounds]
        return int(np.diff(entries).max(initial=0)) + self.n_weights * self.has_columns()

    def has_columns(self) -> bool:
        return isinstance(self.unigrams, WindowRows)

    def workspace(self, weights: Array | Tables) -> Workspace:
        """To score with a live weight vector, or with the tables of a finished model."""
        unigrams, pairs = weights if isinstance(weights, Tables) else self._tables(weights)
        return make_workspace(
            unigrams, self.bounds, self.links, pairs, self.n_labels, self.rules.base
        )

    def _tables(self, weights: Array) -> Tables:
        stride, keys = len(self.blank), np.empty(0, np.int64)
        unigrams = weights[: self.first_pair].reshape(-1, stride)
        pairs = weights[self.first_pair :].reshape(-1, self.n_labels * stride)
        return Tables(
            Table(self.unigram_slots, unigrams, keys, NO_VALUES, stride),
            Table(self.pair_slots, pairs, keys, NO_VALUES, stride),
        )

    def by_weight(self, observations: Array) -> Array:
        """[weights] from [observations]."""
        unigrams = np.append(False, observations[self.unigram_slots > 0])
        pairs = np.append(False, observations[self.pair_slots > 0])
        stride = len(self.blank)
        return np.concatenate([unigrams.repeat(stride), pairs.repeat(self.n_labels * stride)])

    def entries(self) -> tuple[Rows, ...]:
        return self.unigrams, self.links.rows

    def largest_values(self) -> Array:
        """[weights]"""
        return self.by_weight(largest_values(self.entries(), len(self.unigram_slots)))

    def sparse(self, weights: Array) -> Weights:
        """The non-zero entries of a weight vector, by key."""
        noise = ROUNDING * max(weights.max(), -weights.min())
        return sparse_weights(self._tables(weights), noise)


def make_block_layout(
    bounds: Array,
    unigrams: Rows,
    links: Links,
    n_observations: int,
    n_labels: int,
    rules: Rules | None = None,
) -> BlockLayout:
    """Give a block to each observation that occurs. With none to give, this only decodes."""
    blank, stride = blank_row(n_labels, np.float64), padded(n_labels)
    unigram_slots, n_unigrams = number_slots(n_observations, *_observations(unigrams))
    pair_slots, n_pairs = number_slots(n_observations, *_observations(links.rows))
    first_pair = (n_unigrams + 1) * stride
    n_weights = first_pair + (n_pairs + 1) * n_labels * stride
    rules = rules or Rules(blank, NO_VALUES, blank)
    return BlockLayout(
        bounds,
        unigrams,
        links,
        rules,
        blank,
        unigram_slots,
        pair_slots,
        n_labels,
        first_pair,
        n_weights,
    )


def _observations(rows: Rows | WindowRows) -> list[Array]:
    return [rows.ids] if isinstance(rows, Rows) else [rows.ids, rows.columns]


@helper
def score_blocks(layout: BlockLayout, source: Table, scores: Array, first: int) -> None:
    score_unigrams(scores, layout.blank, source, layout.unigrams, first)
    for label in range(layout.n_labels):
        scores[0, label] += layout.rules.opening[label]
        scores[len(scores) - 1, label] += layout.rules.closing[label]


@inline
def add_block_features(
    layout: BlockLayout, change: Change, token: int, previous: int, label: int, sign: float
) -> None:
    stride = len(layout.blank)
    _add_row(layout.unigrams, token, change, layout.unigram_slots, stride, label, sign)
    if previous >= 0:
        width, first = layout.n_labels * stride, layout.first_pair + previous * stride + label
        _add_row(layout.links.rows, token, change, layout.pair_slots, width, first, sign)


@inline
def _add_entries(
    rows: Any, t: int, change: Change, slots: Array, width: int, first: int, sign: float
) -> None:
    """An observation's weight is at first + slot * width."""
    for k in range(rows.starts[t], rows.starts[t + 1]):
        add_to(change, first + slots[rows.ids[k]] * width, sign * value_of(rows, k))


@helper
def _add_window(
    rows: WindowRows, t: int, change: Change, slots: Array, width: int, first: int, sign: float
) -> None:
    _add_entries(rows, t, change, slots, width, first, sign)
    (low, values), used = window_of(rows, t), change.used[0]
    for k in range(len(values)):
        if values[k] != 0:
            used = add_once(change, first + slots[low + k] * width, sign * values[k], used)
    change.used[0] = used


_add_row = by_type({Rows: _add_entries, WindowRows: _add_window})
