"""Labels that a model disagrees with, when it was trained on the other folds.

A label is judged with its neighbours held at their gold labels. Marginals would also flag every
stretch that the model merely gets wrong, which buries the real mistakes.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import ranges
from wapyti.features.corpus import take
from wapyti.monitor import Monitor, log
from wapyti.options import Options
from wapyti.tagging.decoder import Decoder, Settings
from wapyti.training.assembly import assemble
from wapyti.training.data import Dataset, renumber_observations
from wapyti.training.folds import Silent, places_among, training_part

# A model gives a rare label little probability even where it is right. Allowing for that in full
# would hide the slips that give rare labels.
RARITY = 0.25


class Doubts(NamedTuple):
    tokens: Array
    suggestions: Array  # the likeliest labels
    chances: Array  # their probabilities
    logs: Array  # of the gold labels' probabilities


def find_doubts(data: Dataset, fold_of: Array, options: Options, monitor: Monitor) -> Doubts:
    """Most suspect first."""
    parts: list[Doubts] = []
    n_folds = int(fold_of.max()) + 1
    log.info("* Train on %d folds", n_folds)
    with monitor.counting("model", n_folds) as advance:
        for fold in range(n_folds):
            parts += _judge(data, fold_of == fold, replace(options, compact=False), monitor)
            if monitor.interrupted:
                raise KeyboardInterrupt
            log.info("    fold %d", fold + 1)
            advance(1)
    doubts, gold = Doubts(*map(np.concatenate, zip(*parts, strict=True))), data.corpus.gold
    frequencies = np.bincount(gold[gold >= 0])[gold[doubts.tokens]]
    order = np.lexsort((doubts.tokens, doubts.logs - RARITY * np.log(frequencies)))
    return Doubts(*(column[order] for column in doubts))


def _judge(data: Dataset, tested: Array, options: Options, monitor: Monitor) -> Iterator[Doubts]:
    rest, seen = training_part(data, np.flatnonzero(~tested), options)
    decoder = Decoder(assemble(rest, options, errors=False).train(Silent(monitor)).model)
    tokens = ranges(data.corpus.bounds, np.flatnonzero(tested))[1]
    new_ids = decoder.encoder.observations.find(*data.model.observations)  # it keeps only some
    corpus = renumber_observations(take(data.corpus, np.flatnonzero(tested)), new_ids)
    known = places_among(seen, data.model.labels.size)[corpus.gold]
    for decoding in decoder.decode(corpus, Settings()):
        # Of a label that is hidden, or that this model never met, it can have no opinion.
        gold = known[decoding.rows]
        path = np.where(gold >= 0, gold, decoding.paths[0])
        held, each = decoding.held_scores(path), np.arange(len(path))
        best = held.argmax(axis=1)
        rows = np.flatnonzero((gold >= 0) & (held[each, best] > held[each, path]))
        held = held[rows] - held[rows, best[rows], None]
        totals = np.exp(held).sum(axis=1)
        logs = held[np.arange(len(rows)), gold[rows]] - np.log(totals)
        yield Doubts(tokens[decoding.rows][rows], seen[best[rows]], 1 / totals, logs)
