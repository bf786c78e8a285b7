"""Everything that a model file holds."""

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


class Parameters(NamedTuple):
    type: str  # crf, memm or maxent
    by_line: bool  # --me: each line is a sequence
    patterns: Patterns
    labels: Strings
    observations: Strings
    weights: Weights  # float64, none of them zero

    def observation_ids(self) -> Vocabulary:
        vocabulary = Vocabulary.of(self.observations)
        if len(vocabulary) < self.observations.size:
            ids = vocabulary.find(*self.observations)
            twice = self.observations.at((ids != np.arange(len(ids))).argmax())
            raise ModelError(f"the model is damaged: it lists the observation {show(twice)} twice")
        return vocabulary

    def block_starts(self) -> Array:
        """Wapiti's index of each observation's first weight, and then the number of features."""
        y = self.labels.size
        return starts_of(np.array([0, y, y * y, y + y * y])[kinds_of(self.observations)])

    def in_file_order(self) -> tuple[Array, Array]:
        """The weights as Wapiti's indices, ascending, and their values."""
        keys, values = self.weights
        starts, y = self.block_starts(), self.labels.size
        cut = np.searchsorted(keys, PAIR)
        unigrams, pairs = keys[:cut], keys[cut:]
        indices = keys & LABEL_MASK
        indices[:cut] += starts[unigrams >> BLOCK_BITS]
        indices[cut:] += starts[observation_of(pairs) + 1] - y * y + previous_of(pairs) * y
        order = np.argsort(indices, kind="stable")
        return indices[order], values[order]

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
