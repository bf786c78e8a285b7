"""The labels and sample weights given to the CRF, checked against its sequences."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.errors import DataError
from wapyti.features.attributes import Encoded, Token, encode
from wapyti.features.corpus import FOREIGN
from wapyti.features.strings import to_bytes, to_strings
from wapyti.features.vocabulary import Vocabulary

Labels = Iterable[Sequence[str]]


def aligned(sequences: Sequence[Sequence[Any]], y: Labels) -> list[Sequence[str]]:
    labels = list(y)
    if len(labels) != len(sequences):
        raise DataError(f"X has {len(sequences)} sequences, and y {len(labels)}")
    for number, (tokens, names) in enumerate(zip(sequences, labels, strict=True)):
        if not hasattr(tokens, "__len__"):
            raise DataError(f"sequence {number}: expected a list of tokens, got {tokens!r:.60}")
        if isinstance(names, str) or not hasattr(names, "__len__") or len(tokens) != len(names):
            raise DataError(
                f"sequence {number}: expected a list of {len(tokens)} labels, got {names!r:.60}"
            )
        if not set(map(type, names)) <= {str, np.str_}:
            for position, name in enumerate(names):
                if not isinstance(name, str):
                    raise DataError(
                        f"sequence {number}, position {position}: a label is a str, got {name!r}"
                    )
    return labels


def labelled(
    sequences: list[Sequence[Token]],
    y: Labels,
    labels: Vocabulary,
    observations: Vocabulary,
    grow: bool,
) -> Encoded:
    corpus, mentions = encode(sequences, observations, grow)
    names = list(map(to_bytes, chain.from_iterable(y)))
    gold = labels.add(*to_strings(names), grow)
    return Encoded(corpus._replace(gold=np.where(gold < 0, np.int32(FOREIGN), gold)), mentions)


def sample_weights(given: Sequence[float] | None, n: int) -> Array:
    weights = np.ones(n) if given is None else np.array(given, float)
    if weights.shape != (n,):
        raise DataError(f"sample_weight needs one number for each of the {n} sequences")
    for number in np.flatnonzero(~((weights >= 0) & (weights <= 1e9)))[:1]:
        raise DataError(f"sequence {number}: its weight, {weights[number]}, is not in [0, 1e9]")
    return weights
