"""Ascending keys for the network, in about two bytes each instead of eight.

Each key is two numbers: how many blocks it lies past the last key, and its place in its block. A
number takes seven bits per byte, and the top bit says that more follow.
"""

from typing import Any

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.lattice.weights import BLOCK_BITS

MOST_BYTES = 10  # per key


def compressed(keys: Array) -> Any:
    """Stands for the keys in a message, and arrives as them."""
    return _Compressed(keys)


class _Compressed:
    def __init__(self, keys: Array) -> None:
        self.keys = keys

    def __reduce__(self) -> tuple[Any, ...]:
        data = np.empty(MOST_BYTES * len(self.keys), np.uint8)
        return _restore, (data[: _write(self.keys, data)], len(self.keys))


def _restore(data: Array, n: int) -> Array:
    keys = np.empty(n, np.int64)
    _read(data, keys)
    return keys


@inline
def _put(data: Array, at: int, number: int) -> int:
    while number > 127:
        data[at], number, at = number | 128, number >> 7, at + 1
    data[at] = number
    return at + 1


@inline
def _take(data: Array, at: int) -> tuple[int, int]:
    number = shift = 0
    while data[at] > 127:
        number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
    return number | data[at] << shift, at + 1


@kernel
def _write(keys: Array, data: Array) -> int:
    at = block = 0
    for key in keys:
        at = _put(data, at, (key >> BLOCK_BITS) - block)
        at, block = _put(data, at, key & (1 << BLOCK_BITS) - 1), key >> BLOCK_BITS
    return at


@kernel
def _read(data: Array, keys: Array) -> None:
    at = block = 0
    for i in range(len(keys)):
        gap, at = _take(data, at)
        place, at = _take(data, at)
        block += gap
        keys[i] = block << BLOCK_BITS | place
