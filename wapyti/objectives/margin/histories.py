"""The SVM's layout for features that are listed for every history of labels, at any order.

With K labels and order k, position t has a cell for each history of min(t, k) + 1 labels:

    cell = y[t] + K y[t-1] + K^2 y[t-2] + ...

The lattice's states are the last max(k, 1) labels, numbered alike, so a cell is the edge from
state cell // K to state cell % states. The cells' scores reach Viterbi as a sparse table in which
each token is its own pair observation.
"""

from typing import NamedTuple

import numpy as np

from wapyti.capacity import require
from wapyti.compiled.jit import Array, helper, inline
from wapyti.compiled.rows import NO_VALUES, Rows, starts_of, value_of
from wapyti.compiled.simd import padded
from wapyti.errors import ResourceError
from wapyti.lattice.scores import fill
from wapyti.lattice.table import Table
from wapyti.lattice.transitions import Links, positions_in
from wapyti.lattice.weights import pack
from wapyti.objectives.index.scales import largest_values
from wapyti.objectives.margin.workspace import STATE, Change, Workspace, add_to, make_workspace

CELL_BYTES = 64  # at least, while the cells are being built
MOST_STATES = 4096  # a transition matrix then takes 128 MB
MOST_CELLS = (1 << 31) - 1  # a table's slots are 32-bit


class HistoryLayout(NamedTuple):
    bounds: Array  # int64 [sequences + 1]
    cells: Array  # int64 [tokens + 1]: token i has cells cells[i]:cells[i + 1]
    features: Rows  # each cell's weight indices and values
    rejected: Array  # bool [cells]
    edges: Table  # its values are the cells' scores; a sequence writes only its own
    links: Links
    base: Array  # [states * stride]: -inf between states that disagree on a label
    n_labels: int
    n_states: int
    order: int
    n_weights: int

    def most_features(self) -> int:
        """A bound on the entries that one path adds to a `Change`."""
        widest = np.diff(self.features.starts).max(initial=0)
        return int(widest * np.diff(self.bounds).max(initial=0))

    def has_columns(self) -> bool:
        return False

    def workspace(self, weights: Array) -> Workspace:
        return make_workspace(
            weights, self.bounds, self.links, self.edges, self.n_states, self.base
        )

    def entries(self) -> tuple[Rows, ...]:
        return (self.features,)

    def largest_values(self) -> Array:
        """[weights]"""
        return largest_values(self.entries(), self.n_weights)

    def cells_of(self, labels: Array) -> Array:
        """The cell that each token is in, counted from its first, given labels [tokens]."""
        positions, cells = positions_in(self.bounds), labels.astype(np.int64)
        for back in range(1, min(self.order, int(positions.max(initial=0))) + 1):
            cells += np.where(positions >= back, np.roll(labels, back), 0) * self.n_labels**back
        return cells

    def states_of(self, labels: Array) -> Array:
        return (self.cells_of(labels) % self.n_states).astype(STATE)


def make_history_layout(
    bounds: Array, features: Rows, rejected: Array, n_labels: int, order: int, n_weights: int
) -> HistoryLayout:
    n_states, n_tokens = n_labels ** max(order, 1), int(bounds[-1])
    stride = padded(n_states)
    cells = count_cells(bounds, n_labels, order)
    counts = np.diff(cells)
    tokens = np.arange(n_tokens, dtype=np.int32)
    cell = positions_in(cells)
    keys = pack(tokens.repeat(counts), cell // n_labels, cell % n_states)
    edges = Table(~cells[:-1].astype(np.int32), np.empty((1, 0)), keys, np.empty(len(keys)), stride)
    own = Rows(np.arange(n_tokens + 1), tokens, NO_VALUES)
    links = Links(own, tokens, n_tokens if order else 0)
    base = np.full((n_states if order else 0, stride), -np.inf)
    every = np.arange(len(base) * n_labels)
    base[every // n_labels, every % n_states] = 0
    return HistoryLayout(
        bounds,
        cells,
        features,
        rejected,
        edges,
        links,
        base.ravel(),
        n_labels,
        n_states,
        order,
        n_weights,
    )


def count_cells(bounds: Array, n_labels: int, order: int) -> Array:
    """Where each token's cells start: int64 [tokens + 1]."""
    cells = starts_of(n_labels ** (np.minimum(positions_in(bounds), order) + 1))
    if cells[-1] > MOST_CELLS:
        raise ResourceError(
            f"{cells[-1]:,} label histories are too many; the most is {MOST_CELLS:,}"
        )
    require(CELL_BYTES * int(cells[-1]), "listing the label histories", "lower the order")
    return cells


@helper
def score_histories(layout: HistoryLayout, weights: Array, scores: Array, first: int) -> None:
    rows, values = layout.features, layout.edges.values
    for cell in range(layout.cells[first], layout.cells[first + len(scores)]):
        total = 0.0
        for k in range(rows.starts[cell], rows.starts[cell + 1]):
            if value_of(rows, k) != 0:  # 0 times a weight of -inf must add nothing
                total += weights[rows.ids[k]] * value_of(rows, k)
        values[cell] = -np.inf if layout.rejected[cell] else total
    for t in range(len(scores)):
        fill(scores[t], -np.inf)
        if t == 0 or layout.order == 0:  # no edge leads here, so the states take the scores
            for label in range(layout.n_labels):
                scores[t, label] = values[layout.cells[first + t] + label]
        else:
            for state in range(layout.n_states):
                scores[t, state] = 0.0


@inline
def add_history_features(
    layout: HistoryLayout, change: Change, token: int, previous: int, state: int, sign: float
) -> None:
    rows, cell = layout.features, layout.cells[token] + state % layout.n_labels
    if previous >= 0 and layout.order:
        cell += previous * layout.n_labels
    for k in range(rows.starts[cell], rows.starts[cell + 1]):
        add_to(change, rows.ids[k], sign * value_of(rows, k))
