"""The segmenter's features: each token sees its neighbours' vectors, as observations.

With F features and a window of W, feature f in slot j is observation j * F + f. Observation W * F
is on at every token: its label weights are the biases and its pair weights the transitions.
"""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import NO_VALUES, Rows, starts_of
from wapyti.features.corpus import uniform_links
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

    def observe(self, bounds: Array, vectors: Rows) -> tuple[Rows, Links]:
        """Each token's unigram and pair observations."""
        n, lengths = int(bounds[-1]), np.diff(bounds)
        left = np.arange(n) - self.size // 2
        low = np.maximum(left, bounds[:-1].repeat(lengths))
        high = np.minimum(left + self.size, bounds[1:].repeat(lengths))
        starts = starts_of(vectors.starts[high] - vectors.starts[low] + 1)
        values = np.ones(starts[-1]) if len(vectors.values) else NO_VALUES
        rows = Rows(starts, np.full(starts[-1], self.constant, np.int32), values)
        _fill_windows(vectors, left, low, high, self.n_features, rows)
        if self.high_order:
            return rows, Links(rows, np.arange(n, dtype=np.int32), n)
        return rows, uniform_links(np.array([self.constant], np.int32), n)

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
def _fill_windows(
    vectors: Rows, left: Array, low: Array, high: Array, width: int, out: Rows
) -> None:
    """Token t takes the vectors low[t]:high[t]; its slot 0 is at left[t]. Its last entry stays."""
    for t in range(len(left)):
        at = out.starts[t]
        for source in range(low[t], high[t]):
            for k in range(vectors.starts[source], vectors.starts[source + 1]):
                out.ids[at] = (source - left[t]) * width + vectors.ids[k]
                if len(out.values):
                    out.values[at] = vectors.values[k]
                at += 1
