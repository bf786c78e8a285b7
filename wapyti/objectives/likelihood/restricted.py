"""An objective over a chosen set of weights, such as those seen in the training data."""

from functools import partial
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.features.corpus import Corpus
from wapyti.lattice.weights import BLOCK_BITS, PAIR, Weights, pack
from wapyti.objectives.base import ALL_OTHERS, NO_OTHERS, Evaluation, Gradient, Objective


class Allowed(NamedTuple):
    """The weights that may leave zero."""

    keys: Array  # ascending
    any_unigram: bool  # and with this, all unigram weights


class Restricted:
    def __init__(self, objective: Objective, allowed: Allowed) -> None:
        self.objective, (keys, self.any_unigram) = objective, allowed
        self.allowed, self.scales = allowed, objective.scales
        self._all = Weights(keys, np.ones(len(keys), np.float32))
        self._keys = np.append(keys, 2 * PAIR)  # so that every search lands on a key

    def evaluate(self, weights: Weights) -> Evaluation:
        whole = self.objective.evaluate(weights)
        return whole._replace(gradient=partial(self._gradient, whole))

    def _gradient(self, whole: Evaluation, kept: Weights, threshold: float) -> Gradient:
        if threshold == ALL_OTHERS and not self.any_unigram:
            return whole.gradient(self._all, NO_OTHERS)
        gradient = whole.gradient(kept, threshold)
        allowed = self._keys[np.searchsorted(self._keys, gradient.keys)] == gradient.keys
        chosen = np.flatnonzero(allowed | (self.any_unigram & (gradient.keys < PAIR)))
        return Gradient(*(array[chosen] for array in gradient))


def seen_keys(corpus: Corpus, least: float) -> Array:
    """The weights that fire on the gold paths; if `least` > 0, with values summing to that."""
    inner = np.ones(len(corpus.gold), bool)
    inner[corpus.bounds[:-1]] = False
    rows, pairs, gold = corpus.unigrams, corpus.links.rows, corpus.gold.astype(np.int64)
    tokens = np.repeat(np.arange(len(gold)), np.diff(pairs.starts))
    used, tokens = inner[tokens], tokens[inner[tokens]]
    unigram_keys = rows.ids.astype(np.int64) << BLOCK_BITS | np.repeat(gold, np.diff(rows.starts))
    keys = np.concatenate([unigram_keys, pack(pairs.ids[used], gold[tokens - 1], gold[tokens])])
    if least <= 0:
        keys.sort()
        return keys[np.diff(keys, prepend=-1) > 0]
    values = [r.values if len(r.values) else np.ones(len(r.ids)) for r in (rows, pairs)]
    keys, which = np.unique(keys, return_inverse=True)
    return keys[np.bincount(which, np.concatenate([values[0], values[1][used]])) >= least]
