"""CRFsuite's input, encoded: per token a dict of features, or a list of their names."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby, islice
from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import NO_VALUES, Rows, starts_of
from wapyti.errors import DataError
from wapyti.features.corpus import UNKNOWN, Corpus, uniform_links
from wapyti.features.dense_columns import RowStore
from wapyti.features.encoder import TRANSITIONS
from wapyti.features.plain import plain_sequence
from wapyti.features.vocabulary import Vocabulary
from wapyti.features.walker import FULL, ODD, Items, make_items, walk

Token = Mapping[str, Any] | Sequence[str] | Array
SEQUENCES_AT_ONCE = 64  # taken from an iterator, and so alive at one time
PIECE = 512  # tokens of a longer sequence that are read at a time, since their names take room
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


def encode(
    sequences: Iterable[Iterable[Token]],
    observations: Vocabulary,
    grow: bool,
    dense: bool = False,
    number: int = 0,
) -> Encoded:
    """The sequences that are not empty, without labels. Attribute `a` is the observation `ua`.

    With `dense`, the rows may be DenseRows. Errors count the sequences from `number`.
    """
    lengths, store = [np.empty(0, np.int64)], RowStore(dense)
    for items, n, continued in _walks(iter(sequences), number):
        if continued:
            lengths[-1] += items.bounds[1]
        else:
            lengths.append(items.bounds[1 : n + 1] - items.bounds[:n])
        named, used = _number(items, items.bounds[n], observations, grow)
        store.add(used, named if grow else used)
    every, (rows, mentions) = np.concatenate(lengths), store.finish()
    return Encoded(unlabelled(starts_of(every[every > 0]), rows, observations, grow), mentions)


def unlabelled(bounds: Array, rows: Rows, observations: Vocabulary, grow: bool) -> Corpus:
    """The tokens are linked by the bare transitions, unless the model has dropped those."""
    shared, n = observations.add(*TRANSITIONS, grow), int(bounds[-1])
    return Corpus(
        bounds, rows, uniform_links(shared[shared >= 0], n), np.full(n, UNKNOWN, np.int32)
    )


def _walks(sequences: Iterator[Any], number: int) -> Iterator[tuple[Items, int, bool]]:
    """Items, valid until the next; their number of sequences; and if they continue the last."""
    reader = AttributeReader()
    for long, alike in groupby(sequences, _is_long):
        while some := list(islice(alike, 1 if long else SEQUENCES_AT_ONCE)):
            if len(reader.items.values) < ROOM * len(some) // 2:
                reader.items = make_items(ROOM * len(some) // 2)
            if long:
                yield from _walk_pieces(reader, some[0], number)
            first = 0
            while first < len(some) and not long:
                n = reader.read(some, first, number)
                yield reader.items, n, False
                first += n
            number += len(some)
            del some  # before the next ones are made


def _is_long(tokens: Any) -> bool:
    sliced = isinstance(tokens, list | tuple) or (isinstance(tokens, np.ndarray) and tokens.ndim)
    return bool(sliced) and len(tokens) > PIECE


def _walk_pieces(
    reader: AttributeReader, tokens: Any, number: int
) -> Iterator[tuple[Items, int, bool]]:
    for first in range(0, len(tokens), PIECE):
        try:
            reader.read([tokens[first : first + PIECE]], 0, number)
        except DataError:
            break
        yield reader.items, 1, first > 0
    else:
        return
    plain_sequence(tokens, number)  # it raises the error, with the position in the whole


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
