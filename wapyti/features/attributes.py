"""sklearn-crfsuite's input, encoded: per token a dict of features, or a list of their names.

Python looks at each distinct key and value once. The loops over all tokens run inside itertools.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, count
from numbers import Real
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import NO_VALUES, Rows, ranges, renumber, starts_of
from wapyti.errors import DataError
from wapyti.features.corpus import UNKNOWN, Corpus, uniform_links
from wapyti.features.strings import Strings, to_bytes, to_strings
from wapyti.features.vocabulary import Vocabulary, number_rows
from wapyti.limits import VALUE

Token = Mapping[str, Any] | Sequence[str]
Numbered = tuple[Array, list[Any]]  # which distinct item each is, and those items
TRANSITIONS = to_strings([b"b"])


class Encoded(NamedTuple):
    corpus: Corpus
    mentions: Rows  # the unigram rows with the values that are 0 or False, which count as seen


def encode(sequences: Sequence[Sequence[Token]], observations: Vocabulary, grow: bool) -> Encoded:
    """The sequences that are not empty, without labels. Attribute `a` is the observation `ua`."""
    try:
        tokens = list(chain.from_iterable(sequences))
        lengths, (key_of, keys), (value_of, given) = _items(tokens)
        which, items = _number_pairs(key_of, value_of, len(keys), len(given))
        parts = [to_bytes("u" + key) for key in keys]
        parts += [to_bytes(":" + x) if isinstance(x, str) else b"" for x in given]
        amounts = np.array([1 if isinstance(value, str) else value + 0 for value in given], float)
        if amounts.ndim != 1 or not (np.abs(amounts) <= VALUE).all():
            raise ValueError
    except (TypeError, ValueError, OverflowError):
        raise _first_fault(sequences) from None
    halves = to_strings(parts).take((items + np.array([0, len(keys)])).ravel()).packed()
    texts = Strings(halves.text, halves.starts[::2].copy(), halves.ends[1::2].copy())
    values = amounts[items[:, 1]]
    if grow and not values.all():
        # Items that can drop out go last, so that the others keep their places and form bundles.
        optional = np.array([not isinstance(value, str) for value in given])[value_of]
        which = which[
            np.argsort(np.repeat(2 * np.arange(len(tokens)), lengths) + optional, kind="stable")
        ]
    ids = observations.add(*texts, grow)
    mentions = Rows(starts_of(lengths), ids[which] if grow else which, NO_VALUES)
    ids[values == 0] = -1
    real = (values[ids >= 0] != 1).any()
    unigrams = renumber(Rows(mentions.starts, which, values[which] if real else NO_VALUES), ids)
    shared = observations.add(*TRANSITIONS, grow)  # a model without transitions has dropped `b`
    links = uniform_links(shared[shared >= 0], len(tokens))
    gold = np.full(len(tokens), UNKNOWN, np.int32)
    bounds = starts_of([len(sequence) for sequence in sequences if len(sequence)])
    return Encoded(Corpus(bounds, unigrams, links, gold), mentions if grow else unigrams)


def _items(tokens: list[Any]) -> tuple[Array, Numbered, Numbered]:
    """Each token's number of items, and the keys and the values of all the items."""
    kinds = set(map(type, tokens))
    if kinds <= {list, tuple}:
        keys = _number(chain.from_iterable(tokens))
        return _lengths(tokens), keys, (np.zeros_like(keys[0]), [1])
    if kinds == {dict}:
        with suppress(TypeError):
            return _dict_items(tokens)
    flat = [list(_flatten("", token)) for token in tokens]
    keys, values = (_number(map(itemgetter(i), chain.from_iterable(flat))) for i in (0, 1))
    return _lengths(flat), keys, values


def _dict_items(tokens: list[dict[str, Any]]) -> tuple[Array, Numbered, Numbered]:
    """Raises TypeError if a value is nested. Tokens have few distinct lists of keys."""
    shape_of, shapes = _number(map(tuple, tokens), len(tokens))
    key_of, keys = _number(chain.from_iterable(shapes))
    starts, entries = ranges(starts_of(_lengths(shapes)), shape_of)
    values = _number(chain.from_iterable(map(dict.values, tokens)), len(entries))
    if {tuple, frozenset, bytes} & set(map(type, values[1])):
        raise TypeError
    return np.diff(starts), (key_of[entries], keys), values


def _number_pairs(firsts: Array, seconds: Array, n: int, m: int) -> tuple[Array, Array]:
    """Which distinct pair each is, and those pairs [distinct, 2]. They lie below (n, m)."""
    if n * m > len(firsts):
        return number_rows(np.column_stack([firsts, seconds]))
    codes, numbers = firsts * np.int64(m) + seconds, np.zeros(n * m, np.int32)
    numbers[codes] = 1
    used = np.flatnonzero(numbers)
    numbers[used] = np.arange(len(used))
    return numbers[codes], np.column_stack(np.divmod(used, m))


def _lengths(items: list[Any]) -> Array:
    return np.fromiter(map(len, items), np.int64, len(items))


def _number(items: Iterable[Any], n: int = -1) -> Numbered:
    numbers: dict[Any, int] = defaultdict(count().__next__)
    return np.fromiter(map(numbers.__getitem__, items), np.int32, n), list(numbers)


def _flatten(prefix: str, token: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(token, Mapping):
        for key, value in token.items():
            if isinstance(value, str | Real | np.bool_):
                yield prefix + key, value
            else:
                yield from _flatten(f"{prefix}{key}:", value)
    elif isinstance(token, list | tuple | set | frozenset | np.ndarray):
        for name in sorted(token) if isinstance(token, set | frozenset) else token:
            yield prefix + name, 1
    else:
        raise TypeError


def _first_fault(sequences: Sequence[Sequence[Token]]) -> DataError:
    for number, sequence in enumerate(sequences):
        if isinstance(sequence, str | Mapping) or not np.iterable(sequence):
            return DataError(f"sequence {number}: expected a list of tokens, got {sequence!r:.60}")
        for position, token in enumerate(sequence):
            place = f"sequence {number}, position {position}"
            try:
                for name, value in _flatten("", token):
                    to_bytes(f"{name}{value}")
                    if not isinstance(value, str) and not abs(value) <= VALUE:
                        return DataError(
                            f"{place}: {name} is {value}, not a number within {VALUE:g}"
                        )
            except (TypeError, UnicodeError):
                expected = "a list of str, or a dict of str, bool, float or nested values"
                return DataError(f"{place}: expected {expected}, got {_culprit(token)!r:.80}")
    return DataError("expected a list of sequences, each a list of tokens")


def _culprit(token: Any) -> Any:
    """Of a dict, only the item that is at fault."""
    for key, value in token.items() if isinstance(token, Mapping) else ():
        try:
            list(_flatten("", {key: value}))
        except TypeError:
            return {key: value}
    return token
