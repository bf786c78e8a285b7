"""Weights as sorted (key, value) pairs, so that memory follows the active features.

A key packs [is a pair: 1 bit][observation: 31][previous label: 15][label: 15]. Unigram keys have
previous label 0 and sort before all pair keys. Keys do not depend on the number of labels.
"""

from collections.abc import Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, inline

LABEL_BITS = 15
BLOCK_BITS = 2 * LABEL_BITS
LABEL_MASK = (1 << LABEL_BITS) - 1
OBSERVATION_MASK = (1 << 31) - 1
PAIR = 1 << 61


class Weights(NamedTuple):
    keys: Array  # int64, ascending
    values: Array  # float32 while training, float64 in a model

    def nonzero(self) -> "Weights":
        active = self.values != 0
        if active.all():
            return self
        places = np.flatnonzero(active)  # quicker than masking twice
        return Weights(self.keys[places], self.values[places])

    def by_kind(self) -> tuple["Weights", "Weights"]:
        """The unigram weights and the pair weights, of keys in any order."""
        keys, values, is_pair = *self, self.keys >= PAIR
        pairs = Weights(keys[is_pair], values[is_pair])
        return Weights(keys[~is_pair], values[~is_pair]) if len(pairs.keys) else self, pairs

    def astype(self, dtype: Any) -> "Weights":
        return Weights(self.keys, self.values.astype(dtype, copy=False))


def no_weights() -> Weights:
    return Weights(np.empty(0, np.int64), np.empty(0, np.float64))


def sorted_weights(keys: Array, values: Array) -> Weights:
    """Of equal keys the last wins."""
    if (keys[1:] > keys[:-1]).all():
        return Weights(keys, values)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    last = np.append(keys[1:] != keys[:-1], True)
    return Weights(keys[last], values[order[last]])


def joined(pieces: Iterator[Weights]) -> Weights:
    """float64 weights that come in pieces, sorted and without zeros. Of equal keys the last wins.

    A file has each kind in order, so keeping the kinds apart saves the room for a sort.
    """
    first = next(pieces, None) or no_weights()
    if (second := next(pieces, None)) is None:
        return sorted_weights(*first).nonzero()
    keys, values = [bytearray(), bytearray()], [bytearray(), bytearray()]  # they grow in place
    for piece in chain([first, second], pieces):
        for kind, part in enumerate(piece.by_kind()):
            keys[kind] += part.keys.data
            values[kind] += part.values.data
    for parts in keys, values:
        parts[0] += parts.pop()
    return sorted_weights(np.frombuffer(keys[0], np.int64), np.frombuffer(values[0])).nonzero()


def overlaid(weights: Weights, changes: Weights) -> Weights:
    """`weights` with the keys of `changes` set or added."""
    places = np.searchsorted(weights.keys, changes.keys)
    new = places == np.searchsorted(weights.keys, changes.keys, "right")
    keys = np.insert(weights.keys, places[new], changes.keys[new]) if new.any() else weights.keys
    values = np.insert(weights.values, places[new], 0)
    values[np.searchsorted(keys, changes.keys)] = changes.values
    return Weights(keys, values)


def pack(observation: Array, previous: Array, label: Array) -> Array:
    """Keys from their parts. A previous label of -1 stands for a unigram weight."""
    keys = observation.astype(np.int64) << BLOCK_BITS | label
    return np.where(previous >= 0, keys | PAIR | previous << LABEL_BITS, keys)


def unpack(keys: Array) -> tuple[Array, Array, Array]:
    """The inverse of `pack`."""
    previous = np.where(keys >= PAIR, previous_of(keys), -1)
    return observation_of(keys), previous, keys & LABEL_MASK


@inline
def observation_of(key: Any) -> Any:
    return key >> BLOCK_BITS & OBSERVATION_MASK


@inline
def previous_of(key: Any) -> Any:
    return key >> LABEL_BITS & LABEL_MASK


@inline
def offset_of(key: Any, stride: int) -> Any:
    """The key's place in its observation's block, whose rows are `stride` apart."""
    return previous_of(key) * stride + (key & LABEL_MASK)


@inline
def first_at_least(keys: Array, key: int) -> int:
    low, high = 0, len(keys)
    while low < high:
        middle = (low + high) >> 1
        if keys[middle] < key:
            low = middle + 1
        else:
            high = middle
    return low
