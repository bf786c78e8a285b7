"""The segmenter's features: each token sees its neighbours' vectors, as observations.

With F features and a window of W, feature f in slot j is observation j * F + f. Observation W * F
is on at every token: its label weights are the biases and its pair weights the transitions.
"""

from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import NO_VALUES, Rows
from wapyti.features.corpus import uniform_links
from wapyti.lattice.dense_rows import WindowRows
from wapyti.lattice.transitions import Links
from wapyti.lattice.weights import Weights, pack, sorted_weights, unpack


class Window(NamedTuple):
    size: int
    n_features: int
    n_tags: int
    high_order: bool

    @property
    def constant(self) -> int:
        """The observation that is always on, and the last."""
        return self.size * self.n_features

    @property
    def n_weights(self) -> int:
        return self.constant * self._rows + self.n_tags * (self.n_tags + 1)

    @property
    def _rows(self) -> int:
        """How many weights a feature has in one slot."""
        return self.n_tags * (1 + self.n_tags * self.high_order)

    def observe(self, bounds: Array, vectors: Rows | Array) -> tuple[Rows, Links]:
        """Each token's unigram and pair observations. Only sparse vectors are copied."""
        n, lengths, centre = int(bounds[-1]), np.diff(bounds), self.size // 2
        left = np.arange(n) - centre
        low = np.maximum(left, bounds[:-1].repeat(lengths))
        high = np.minimum(left + self.size, bounds[1:].repeat(lengths))
        if isinstance(vectors, Rows):
            size = (vectors.starts[high] - vectors.starts[low]).sum() + n
            values = np.empty(size) if len(vectors.values) else NO_VALUES
            rows: Any = Rows(np.zeros(n + 1, np.int64), np.empty(size, np.int32), values)
            fill_windows(self, bounds, vectors, rows)
        else:
            filled = np.stack([low - left, high - left], 1, dtype=np.int32)
            columns = np.arange(self.constant, dtype=np.int32)
            rows = WindowRows(*self._constants(n).rows, vectors, columns, filled, centre)
        return rows, self.links(rows)

    def links(self, rows: Rows) -> Links:
        """The pair observations of the tokens that have these unigram ones."""
        n = len(rows.starts) - 1
        return (
            Links(rows, np.arange(n, dtype=np.int32), n) if self.high_order else self._constants(n)
        )

    def _constants(self, n: int) -> Links:
        return uniform_links(np.array([self.constant], np.int32), n)

    # dlib's layout: per slot, F weights for each tag and then for each (current, previous) pair;
    # after the slots, the transitions by (previous, current), and last the biases.
    def to_dlib(self, weights: Weights) -> Array:
        k, tail = self.n_tags, self.constant * self._rows
        observation, previous, tag = unpack(weights.keys)
        slot, feature = np.divmod(observation, self.n_features)
        row = np.where(previous < 0, tag, k + tag * k + previous)
        in_window = (slot * self._rows + row) * self.n_features + feature
        in_tail = tail + np.where(previous < 0, k, previous) * k + tag
        vector = np.zeros(self.n_weights)
        vector[np.where(observation < self.constant, in_window, in_tail)] = weights.values
        return vector

    def from_dlib(self, vector: Array) -> Weights:
        k, tail = self.n_tags, self.constant * self._rows
        inner, outer = np.flatnonzero(vector[:tail]), np.flatnonzero(vector[tail:])
        slot, row, feature = np.unravel_index(inner, (self.size, self._rows, self.n_features))
        previous, tag = np.where(row < k, -1, row % k), np.where(row < k, row, row // k - 1)
        in_window = pack(slot * self.n_features + feature, previous, tag)
        previous = np.where(outer < k * k, outer // k, -1)
        in_tail = pack(np.full(len(outer), self.constant), previous, outer % k)
        return sorted_weights(np.append(in_window, in_tail), vector[np.append(inner, tail + outer)])


@kernel
def fill_windows(window: Window, bounds: Array, vectors: Rows, out: Rows) -> None:
    """Each token's row is the constant, and then the entries of the vectors around it."""
    size, width, at = window.size, window.n_features, 0
    for s in range(len(bounds) - 1):
        for t in range(bounds[s], bounds[s + 1]):
            left, out.ids[at] = t - size // 2, size * width
            if len(out.values):
                out.values[at] = 1.0
            at += 1
            for source in range(max(left, bounds[s]), min(left + size, bounds[s + 1])):
                for k in range(vectors.starts[source], vectors.starts[source + 1]):
                    out.ids[at] = (source - left) * width + vectors.ids[k]
                    if len(out.values):
                        out.values[at] = vectors.values[k]
                    at += 1
            out.starts[t + 1] = at
