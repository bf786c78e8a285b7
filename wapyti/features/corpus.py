"""Encoded sequences: the flat integer arrays that every solver and decoder works on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import (
    NO_VALUES,
    Rows,
    empty_rows,
    longest_of,
    ranges,
    stack_rows,
    starts_of,
    take_rows,
)
from wapyti.features.vocabulary import number_lists
from wapyti.lattice.transitions import Links

UNKNOWN = -1  # a gold label that is hidden or not given
FOREIGN = -2  # a gold label that the model lacks: always an error


class Corpus(NamedTuple):
    bounds: Array  # int64 [sequences + 1]: sequence s is tokens bounds[s]:bounds[s + 1], never none
    unigrams: Rows  # each token's observations that have a weight per label
    links: Links  # and those that have a weight per label pair
    gold: Array  # int32 [tokens]
    importance: Array = NO_VALUES  # float64 [sequences]: sample weights, or empty if all are 1

    @property
    def n_sequences(self) -> int:
        return len(self.bounds) - 1

    @property
    def shares(self) -> Array:
        """The sample weights, also where all are 1."""
        return self.importance if len(self.importance) else np.ones(self.n_sequences)

    @property
    def longest(self) -> int:
        return longest_of(self.bounds[:-1], self.bounds[1:])


def link(pairs: Rows) -> Links:
    """Number the distinct rows of pair observations."""
    n = len(pairs.starts) - 1
    if len(pairs.ids) == 0:
        return Links(pairs, np.zeros(n, np.int32), 0)
    if len(pairs.values) and (pairs.values != 1).any():
        return Links(pairs, np.arange(n, dtype=np.int32), n)
    width = pairs.starts[1]
    if (pairs.starts[1:] - pairs.starts[:-1] == width).all():
        if (pairs.ids[width:] == pairs.ids[:-width]).all():  # the usual case, told cheaply
            return Links(pairs, np.zeros(n, np.int32), 1)
    sets, distinct = number_lists(pairs.ids, pairs.starts, min(n, 1 << 18))
    return Links(pairs, sets, len(distinct))


def uniform_links(observations: Array, n: int) -> Links:
    """The links of n tokens that all have these pair observations (int32)."""
    if not (width := len(observations)):
        return link(empty_rows(n))
    ids = observations[None].repeat(n, 0).ravel()
    pairs = Rows(np.arange(0, len(ids) + 1, width), ids, NO_VALUES)
    return Links(pairs, np.zeros(n, np.int32), min(n, 1))


def take(corpus: Corpus, chosen: Array) -> Corpus:
    """The chosen sequences, in that order."""
    bounds, tokens = ranges(corpus.bounds, chosen)
    links = link(take_rows(corpus.links.rows, tokens))
    importance = corpus.importance[chosen] if len(corpus.importance) else NO_VALUES
    return Corpus(
        bounds, take_rows(corpus.unigrams, tokens), links, corpus.gold[tokens], importance
    )


def concatenate(parts: Sequence[Corpus]) -> Corpus:
    if not parts:
        return Corpus(
            np.zeros(1, np.int64), empty_rows(0), link(empty_rows(0)), np.empty(0, np.int32)
        )
    return Corpus(
        starts_of(np.concatenate([np.diff(part.bounds) for part in parts])),
        stack_rows([part.unigrams for part in parts]),
        link(stack_rows([part.links.rows for part in parts])),
        np.concatenate([part.gold for part in parts]),
    )
