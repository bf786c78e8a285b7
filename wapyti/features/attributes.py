"""CRFsuite's input, encoded: per token a dict of features, or a list of their names."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import NO_VALUES, Rows, empty_rows, stack_rows, starts_of
from wapyti.features.corpus import UNKNOWN, Corpus, uniform_links
from wapyti.features.encoder import TRANSITIONS
from wapyti.features.plain import plain_sequence
from wapyti.features.vocabulary import Vocabulary
from wapyti.features.walker import FULL, ODD, Items, make_items, walk

Token = Mapping[str, Any] | Sequence[str] | Array
SEQUENCES_AT_ONCE = 64  # taken from an iterator, and so alive at one time
ROOM = 1 << 10  # items at first


class Encoded(NamedTuple):
    corpus: Corpus
    mentions: Rows  # the unigram rows with the values that are 0 or False, which count as seen


class AttributeReader:
    """Has room for the items of some sequences, and makes more as needed. For one thread."""

    def __init__(self) -> None:
        self.items = make_items(ROOM)

    def read(self, sequences: list[Any], first: int, number: int) -> int:
        """Fill `items` from sequences[first] on, and return how many fit: at least one.

        Sequences are replaced by plain copies as needed. Errors count them from `number`.
        """
        while True:
            n, stop = walk(id(sequences), first, self.items)
            if stop == ODD:
                sequences[first + n] = plain_sequence(sequences[first + n], number + first + n)
            if n:
                return n
            if stop == FULL:
                self.items = make_items(4 * len(self.items.values))


def encode(sequences: Iterable[Iterable[Token]], observations: Vocabulary, grow: bool) -> Encoded:
    """The sequences that are not empty, without labels. Attribute `a` is the observation `ua`."""
    lengths, unigrams, mentions = [np.empty(0, np.int64)], [], []
    for items, n in _walks(iter(sequences)):
        lengths.append(items.bounds[1 : n + 1] - items.bounds[:n])
        named, used = _number(items, items.bounds[n], observations, grow)
        unigrams.append(used)
        mentions.append(named)
    every = np.concatenate(lengths)
    bounds, rows = starts_of(every[every > 0]), stack_rows(unigrams or [empty_rows(0)])
    corpus = unlabelled(bounds, rows, observations, grow)
    return Encoded(corpus, stack_rows(mentions) if grow and mentions else rows)


def unlabelled(bounds: Array, rows: Rows, observations: Vocabulary, grow: bool) -> Corpus:
    """The tokens are linked by the bare transitions, unless the model has dropped those."""
    shared, n = observations.add(*TRANSITIONS, grow), int(bounds[-1])
    return Corpus(
        bounds, rows, uniform_links(shared[shared >= 0], n), np.full(n, UNKNOWN, np.int32)
    )


def _walks(sequences: Iterator[Any]) -> Iterator[tuple[Items, int]]:
    """Items, valid until the next, and the number of sequences that they hold."""
    reader, number = AttributeReader(), 0
    while some := list(islice(sequences, SEQUENCES_AT_ONCE)):
        if number == 0 and len(some) > 1:
            reader.items = make_items(ROOM * len(some) // 2)
        first = 0
        while first < len(some):
            n = reader.read(some, first, number)
            yield reader.items, n
            first += n
        number += len(some)


def _number(items: Items, n_tokens: int, observations: Vocabulary, grow: bool) -> tuple[Rows, Rows]:
    """The rows of all the items' ids, and those of the known items whose value is not 0."""
    starts = items.starts[: n_tokens + 1]
    every = slice(starts[-1])
    ids, values = observations.add(*items.names.take(every), grow), items.values[every]
    if grow and not values.all():
        # Items that can drop out go last, so that the others keep their places and form bundles.
        places = np.repeat(2 * np.arange(n_tokens), np.diff(starts)) + items.numeric[every]
        order = np.argsort(places, kind="stable")
        ids, values = ids[order], values[order]
    named = Rows(starts.copy(), ids.copy(), NO_VALUES)
    n, real = drop_unused(Rows(starts, ids, values))
    return named, Rows(starts.copy(), ids[:n], values[:n].copy() if real else NO_VALUES)


@kernel
def drop_unused(rows: Rows) -> tuple[int, bool]:
    """Close up over unknown ids and zeros. Returns the entries left, and whether one is not 1."""
    n, k, real = 0, 0, False
    for t in range(1, len(rows.starts)):
        while k < rows.starts[t]:
            used = (rows.ids[k] >= 0) & (rows.values[k] != 0)
            rows.ids[n], rows.values[n] = rows.ids[k], rows.values[k]
            n, k, real = n + used, k + 1, real | (used & (rows.values[k] != 1))
        rows.starts[t] = n
    return n, real
