"""Scratch space of the structural SVM, whatever the layout of its weights."""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, inline
from wapyti.compiled.simd import aligned
from wapyti.lattice.table import Table
from wapyti.lattice.transitions import Links, Transitions, make_transitions

STATE = np.int16  # the type of a path's entries


class Workspace(NamedTuple):
    """One thread's lattice, for one sequence at a time."""

    source: Table | Array  # the weights, in the form that the layout scores from
    transitions: Transitions
    scores: Array  # [longest, stride]
    best: Array  # [longest, stride]
    path: Array  # STATE [longest]


def make_workspace(
    source: Table | Array, bounds: Array, links: Links, pairs: Table, n_states: int, base: Array
) -> Workspace:
    longest = int(np.diff(bounds).max(initial=1))
    return Workspace(
        source,
        make_transitions(links, pairs, n_states, longest, False, base),
        aligned(longest, pairs.stride, np.float64),
        aligned(longest, pairs.stride, np.float64),
        np.empty(longest, STATE),
    )


class Change(NamedTuple):
    """A sparse vector being summed."""

    dense: Array  # float64 [weights]: all zeros between uses
    touched: Array  # int64: the indices added to, with repeats
    values: Array  # float64: room to read the sums out to, beside `touched`
    used: Array  # int64 [1]: how much of `touched` is filled
    listed: Array  # bool [weights]: those that `add_once` has put in `touched`; or empty


@inline
def add_to(change: Change, index: int, value: float) -> None:
    change.dense[index] += value
    change.touched[change.used[0]] = index
    change.used[0] += 1


@inline
def add_once(change: Change, index: int, value: float, used: int) -> int:
    """`add_to` for weights that most tokens have. Takes and returns the count for `used`."""
    change.dense[index] += value
    if change.listed[index]:
        return used
    change.touched[used], change.listed[index] = index, True
    return used + 1
