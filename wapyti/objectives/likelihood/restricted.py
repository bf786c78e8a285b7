"""An objective over a chosen set of weights, such as those seen in the training data."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.threads import split_by_cost
from wapyti.features.corpus import Corpus
from wapyti.lattice.dense_rows import DenseRows
from wapyti.lattice.weights import BLOCK_BITS, PAIR, Weights, pack
from wapyti.objectives.base import ALL_OTHERS, NO_OTHERS, Evaluation, Gradient, Objective

AT_ONCE = 1 << 17  # entries
ROUNDING = 2.0**-24  # of dense columns to float32, which must not take a sum below `least`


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
    keys, sums = np.empty(0, np.int64), np.empty(0)
    batch: list[tuple[Array, Array]] = []
    for part in _fired(corpus):
        batch.append(part)
        if sum(len(fired) for fired, _ in batch) > max(len(keys), AT_ONCE):
            (keys, sums), batch = _merged([(keys, sums), *batch], least > 0), []
    keys, sums = _merged([(keys, sums), *batch], least > 0)
    return keys[sums >= least] if least > 0 else keys


def _fired(corpus: Corpus) -> Iterator[tuple[Array, Array]]:
    """Keys, with repeats, and their values. A stretch at a time, to save memory."""
    gold, previous = corpus.gold, np.roll(corpus.gold, 1)
    previous[corpus.bounds[:-1]] = -1
    for rows in corpus.unigrams, corpus.links.rows:
        for low, high in pairwise(split_by_cost(rows.starts, AT_ONCE).tolist()):
            own, counts = slice(*rows.starts[[low, high]]), np.diff(rows.starts[low : high + 1])
            ids, labels = rows.ids[own].astype(np.int64), gold[low:high].repeat(counts)
            values = rows.values[own] if len(rows.values) else np.broadcast_to(1.0, len(ids))
            if rows is corpus.unigrams:
                yield ids << BLOCK_BITS | labels, values
            else:
                before = previous[low:high].repeat(counts).astype(np.int64)
                yield pack(ids, before, labels)[before >= 0], values[before >= 0]
    if isinstance(dense := corpus.unigrams, DenseRows):
        step = AT_ONCE // len(dense.columns) + 1
        for low in range(0, len(gold), step):
            order = low + np.argsort(gold[low : low + step], kind="stable")
            labels, firsts = np.unique(gold[order], return_index=True)
            part = dense.matrix[order]
            sums, sizes = (np.add.reduceat(x, firsts, dtype=float) for x in (part, np.abs(part)))
            keys = dense.columns.astype(np.int64) << BLOCK_BITS | labels[:, None]
            yield keys[sizes > 0], (sums + ROUNDING * sizes)[sizes > 0]


def _merged(parts: list[tuple[Array, Array]], summed: bool) -> tuple[Array, Array]:
    """The distinct keys, and if `summed` the total of each."""
    keys = np.concatenate([keys for keys, _ in parts])
    if not summed:
        keys.sort()
        return keys[np.diff(keys, prepend=-1) > 0], np.empty(0)
    keys, which = np.unique(keys, return_inverse=True)
    return keys, np.bincount(which, np.concatenate([values for _, values in parts]))
