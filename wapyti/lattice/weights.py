"""Weights as sorted (key, value) pairs, so that memory follows the active features.

A key packs [is a pair: 1 bit][observation: 31][previous label: 15][label: 15]. Unigram keys have
previous label 0 and sort before all pair keys. Keys do not depend on the number of labels.
"""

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
