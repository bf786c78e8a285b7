"""Ascending arrays of weights' keys: merging, searching and renumbering them in one pass."""

from functools import reduce

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.lattice.weights import BLOCK_BITS, Weights, observation_of
from wapyti.objectives.base import Gradient


def union(*arrays: Array) -> Array:
    return reduce(_union_of_two, arrays)


def _union_of_two(a: Array, b: Array) -> Array:
    out = np.empty(len(a) + len(b), np.int64)
    return out[: _merge(a, b, out)]


def among(keys: Array, others: Array) -> Array:
    """Whether each key is one of `others`."""
    found = np.zeros(len(keys), bool)
    _mark(keys, others, found)
    return found


def to_local(weights: Weights, observations: Array) -> Weights:
    """The weights of the listed observations, numbered by place in that list."""
    keys, values = np.empty_like(weights.keys), np.empty_like(weights.values)
    n = _to_local(weights.keys, weights.values, observations, keys, values)
    return Weights(keys[:n], values[:n])


def to_global(keys: Array, observations: Array) -> Array:
    """The inverse of `to_local`."""
    out = np.empty_like(keys)
    _to_global(keys, observations, out)
    return out


@kernel
def _merge(a: Array, b: Array, out: Array) -> int:
    i = j = n = 0
    while i < len(a) and j < len(b):
        x, y = a[i], b[j]
        out[n] = x if x < y else y
        i, j, n = i + (x <= y), j + (y <= x), n + 1
    for k in range(i, len(a)):
        out[n + k - i] = a[k]
    for k in range(j, len(b)):
        out[n + k - j] = b[k]
    return n + len(a) - i + len(b) - j


@kernel
def _mark(keys: Array, others: Array, found: Array) -> None:
    i = j = 0
    while i < len(keys) and j < len(others):
        x, y = keys[i], others[j]
        found[i] = x == y
        i, j = i + (x <= y), j + (y <= x)


@kernel
def place(gradient: Gradient, keys: Array, out: Array) -> None:
    """Write to out[:, i] the value and curvature at keys[i], where the gradient has them."""
    j = 0
    for i in range(len(keys)):
        while j < len(gradient.keys) and gradient.keys[j] < keys[i]:
            j += 1
        if j < len(gradient.keys) and gradient.keys[j] == keys[i]:
            out[0, i], out[1, i] = gradient.values[j], gradient.curvature[j]


@kernel
def _to_local(
    keys: Array, values: Array, observations: Array, new_keys: Array, new_values: Array
) -> int:
    j = n = last = 0
    for i in range(len(keys)):
        wanted = observation_of(keys[i])
        if wanted < last:  # the pair keys begin
            j = 0
        last = wanted
        while j < len(observations) and observations[j] < wanted:
            j += 1
        if j < len(observations) and observations[j] == wanted:
            new_keys[n], new_values[n] = keys[i] - (wanted - j << BLOCK_BITS), values[i]
            n += 1
    return n


@kernel
def _to_global(keys: Array, observations: Array, out: Array) -> None:
    for i in range(len(keys)):
        local = observation_of(keys[i])
        out[i] = keys[i] + (observations[local] - local << BLOCK_BITS)
