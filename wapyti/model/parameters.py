"""Everything that a model file holds."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import starts_of
from wapyti.errors import ModelError, show
from wapyti.features.encoder import kinds_of
from wapyti.features.patterns import Patterns
from wapyti.features.strings import Strings
from wapyti.features.vocabulary import Vocabulary
from wapyti.lattice.weights import (
    BLOCK_BITS,
    LABEL_MASK,
    PAIR,
    Weights,
    observation_of,
    previous_of,
)

PIECE = 1 << 16  # weights


class Parameters(NamedTuple):
    type: str  # crf, memm or maxent
    by_line: bool  # --me: each line is a sequence
    patterns: Patterns
    labels: Strings
    observations: Strings
    weights: Weights  # float64, none of them zero

    def observation_ids(self) -> Vocabulary:
        names = self.observations
        vocabulary = Vocabulary(names.size + 1, len(names.text) // (names.size + 1) + 1)
        vocabulary.add(*names)
        if len(vocabulary) < self.observations.size:
            ids = vocabulary.find(*self.observations)
            twice = self.observations.at((ids != np.arange(len(ids))).argmax())
            raise ModelError(f"the model is damaged: it lists the observation {show(twice)} twice")
        return vocabulary

    def block_starts(self) -> Array:
        """Wapiti's index of each observation's first weight, and then the number of features."""
        y = self.labels.size
        return starts_of(np.array([0, y, y * y, y + y * y])[kinds_of(self.observations)])

    def in_file_order(self) -> Iterator[tuple[int, Array, Array]]:
        """The weights as Wapiti's indices, ascending, and their values, in pieces.

        A piece holds whole observations, and comes after the number of the first that it lacks.
        """
        keys, values = self.weights
        starts, y = self.block_starts(), self.labels.size
        cuts = sorted({0, *observation_of(keys[::PIECE]).tolist(), self.observations.size})
        for first, end in pairwise(cuts):
            span = np.array([first, end]) << BLOCK_BITS
            unigrams, pairs = (slice(*np.searchsorted(keys, span + kind)) for kind in (0, PAIR))
            indices = np.concatenate([keys[unigrams], keys[pairs]]) & LABEL_MASK
            cut = unigrams.stop - unigrams.start
            indices[:cut] += starts[keys[unigrams] >> BLOCK_BITS]
            indices[cut:] += starts[observation_of(keys[pairs]) + 1]
            indices[cut:] += (previous_of(keys[pairs]) - y) * y
            order = np.argsort(indices, kind="stable")
            yield end, indices[order], np.concatenate([values[unigrams], values[pairs]])[order]

    def compacted(self) -> "Parameters":
        """Without the observations that have no weight."""
        owners = observation_of(self.weights.keys)
        used = np.zeros(self.observations.size, bool)
        used[owners] = True
        if used.all():
            return self
        keys = self.weights.keys - (np.cumsum(~used)[owners] << BLOCK_BITS)
        observations = self.observations.take(used).packed()
        return self._replace(observations=observations, weights=self.weights._replace(keys=keys))
