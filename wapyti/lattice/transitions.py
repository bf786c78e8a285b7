"""Transition matrices, built on demand and kept per distinct set of pair observations.

With the usual bare `b` pattern there is one set, so one matrix. T * Y * Y is never stored.
"""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, by_type, helper, inline, kernel
from wapyti.compiled.rows import NO_VALUES, Rows
from wapyti.compiled.scalar import flatten, prefetch
from wapyti.compiled.simd import LANES, aligned, load, store, vexp
from wapyti.lattice.dense_rows import add_dense_pairs
from wapyti.lattice.patches import COUNT, SET, UNBUILT, Patches, Split, make_patches, patch
from wapyti.lattice.scores import fill, row_max, row_min
from wapyti.lattice.sparse import SparseSteps, sparse_steps
from wapyti.lattice.table import Table, add_columns

CACHE_BYTES = 1 << 25
FEWEST_SLOTS = 64
SPARSE_COST = 40.0  # of a scalar step, in entries of a dense matrix
MANY_LABELS = 33  # from which Viterbi gains by leaving out hopeless ones
PATCHED_LABELS = 96  # from which matrices that seldom recur are patched, and summed by rows


class Links(NamedTuple):
    """What joins each token to the one before. With no sets at all, tokens are independent."""

    rows: Rows  # each token's pair observations
    sets: Array  # int32 [tokens]: tokens with one number have equal rows
    n_sets: int
    positions: Array = np.empty(0, np.int32)  # see `cached_by_position`


class Transitions(NamedTuple):
    """One thread's cache. Set s lives in slot s % len(held), unless the links have positions."""

    links: Links
    table: Table
    base: Array  # [labels * stride] added to every matrix (-inf forbids a pair), if `has_base`
    held: Array  # int64 [slots]: the set in each slot, or -1
    logs: Array  # [slots, stride, stride]: scores by (previous, current) label
    exps: Array  # the same shape: exp(logs - shift), if `has_exps`
    shifts: Array  # [sets]: the largest score of each set that has been built
    n_labels: int
    ranges: Array  # [2, stride]: each row's least and largest score, if `prunes`
    labels: Array  # uint32 [2 * stride]: 0, 1, 2 ..., then room for a choice of them
    linked: bool  # there are matrices at all; if not, tokens are independent
    has_base: bool
    has_exps: bool  # Viterbi needs none
    prunes: bool  # Viterbi leaves out hopeless labels
    sparse: SparseSteps | None = None  # of a lone matrix, whose weights stay as they are
    patches: Patches | None = None  # of one more slot, after those in `held`


class Matrix(NamedTuple):
    logs: Array  # [labels, stride]
    exps: Array
    shift: float


def make_transitions(
    links: Links, table: Table, n_labels: int, longest: int, exps: bool, base: Array = NO_VALUES
) -> Transitions:
    """A cache that holds a whole sequence of `longest` tokens, memory permitting."""
    stride, dtype = table.stride, table.values.dtype
    affordable = max(1, CACHE_BYTES // (stride * stride * dtype.itemsize))
    slots = min(links.n_sets, affordable, max(2 * longest, FEWEST_SLOTS))
    matrices = aligned((1 + exps) * slots, stride * stride, dtype).reshape(-1, stride, stride)
    matrices[:, n_labels:] = 0
    return Transitions(
        links=links,
        table=table,
        base=base.astype(dtype, copy=False),
        held=np.full(slots, -1),
        logs=matrices[:slots],
        exps=matrices[slots:],
        shifts=np.zeros(links.n_sets, dtype),
        n_labels=n_labels,
        ranges=np.zeros((2, stride), dtype),
        labels=np.arange(2 * stride, dtype=np.uint32),
        linked=bool(slots),
        has_base=len(base) > 0,
        has_exps=exps,
        prunes=bool(links.n_sets == 1 and n_labels >= MANY_LABELS),
    )


def cached_by_position(links: Links, bounds: Array) -> Links:
    """If sets seldom recur, a token's place in its sequence picks the slot.

    A sequence's matrices then never evict each other, and few slots are in use.
    """
    if not _seldom_recur(links):
        return links
    return links._replace(positions=positions_in(bounds).astype(np.int32))


def suits_patches(links: Links, n_labels: int) -> bool:
    return n_labels >= PATCHED_LABELS and _seldom_recur(links) and isinstance(links.rows, Rows)


def _seldom_recur(links: Links) -> bool:
    return links.n_sets > max(len(links.sets) // 4, FEWEST_SLOTS)


def with_patches(transitions: Transitions, split: Split) -> Transitions:
    """For training, where the order of a sum need not be Wapiti's, and there is no `base`."""
    slots, stride = len(transitions.held) + 1, transitions.table.stride
    logs, exps = aligned(2 * slots, stride**2, np.float32, np.zeros).reshape(2, -1, stride, stride)
    patches = make_patches(split, transitions.n_labels)
    return transitions._replace(logs=logs, exps=exps, patches=patches)


def positions_in(bounds: Array) -> Array:
    """Each item's place in its range. `bounds` starts at 0."""
    return np.arange(bounds[-1]) - bounds[:-1].repeat(np.diff(bounds))


def refilled(transitions: Transitions, table: Table) -> Transitions:
    """The same cache, emptied, for other weights."""
    transitions.held.fill(-1)
    if transitions.patches:
        transitions.patches.state[[SET, COUNT]] = -1, UNBUILT
    return transitions._replace(table=table, sparse=None)


def lone_matrix(transitions: Transitions) -> Matrix:
    """The matrix of a cache that has one set, and exps."""
    _build_first(transitions)
    n = transitions.n_labels
    return Matrix(transitions.logs[0, :n], transitions.exps[0, :n], float(transitions.shifts[0]))


def sparse_steps_of(transitions: Transitions) -> SparseSteps | None:
    """The value for `sparse`, if there is a lone matrix that gains by it."""
    if transitions.links.n_sets != 1 or transitions.n_labels < 2 * SPARSE_COST:
        return None
    return sparse_steps(*lone_matrix(transitions), SPARSE_COST) if transitions.has_exps else None


@kernel
def _build_first(transitions: Transitions) -> None:
    fetch(transitions, 0)


@inline
def fetch(transitions: Transitions, token: int) -> int:
    """The slot that holds the matrix leading into `token`."""
    slot = _slot_of(transitions, token)
    if transitions.held[slot] != transitions.links.sets[token]:
        if _patched(transitions.patches, transitions, token):
            return len(transitions.held)
        _build(transitions, token, slot)
    return slot


@inline
def _never_patched(_: None, transitions: Transitions, token: int) -> bool:
    return False


@helper
def _try_patch(patches: Patches, transitions: Transitions, token: int) -> bool:
    """Whether the last slot now holds the token's matrix."""
    number, slot, n = transitions.links.sets[token], len(transitions.held), transitions.n_labels
    if patches.state[SET] != number:
        logs, exps = flatten(transitions.logs[slot][:n]), flatten(transitions.exps[slot][:n])
        if patch(patches, transitions.table, token, logs, exps):
            patches.state[SET], transitions.shifts[number] = number, patches.shift[0]
    return patches.state[SET] == number


_patched = by_type({type(None): _never_patched, Patches: _try_patch})


@inline
def _slot_of(transitions: Transitions, token: int) -> int:
    links, n_slots = transitions.links, len(transitions.held)
    if n_slots == 1:
        return 0
    by_position = len(links.positions) > 0
    return (links.positions[token] if by_position else links.sets[token]) % n_slots


@helper
def _build(transitions: Transitions, token: int, slot: int) -> None:
    links = transitions.links
    logs = flatten(transitions.logs[slot][: transitions.n_labels])
    if transitions.has_base:
        for c in range(0, len(logs), LANES):
            store(logs, c, load(transitions.base, c))
    else:
        fill(logs, 0.0)
    add_columns(logs, transitions.table, links.rows, token, 0)
    add_dense_pairs(links.rows, logs, transitions.table, token)
    if transitions.has_exps:
        exps = flatten(transitions.exps[slot][: transitions.n_labels])
        shift = transitions.shifts[links.sets[token]] = row_max(logs)
        exponentiate_matrix(exps, logs, shift, transitions.table, links.rows, token + 1, 0)
    if transitions.prunes:
        for p in range(transitions.n_labels):
            row = transitions.logs[slot, p]
            transitions.ranges[0, p], transitions.ranges[1, p] = row_min(row), row_max(row)
    transitions.held[slot] = links.sets[token]


@inline
def exponentiate_matrix(
    exps: Array, logs: Array, shift: float, table: Table, rows: Rows, later: int, column: int
) -> None:
    """exps = exp(logs - shift). Memory would sit idle, so it fetches a `later` token's blocks."""
    ids = rows.ids[:0]
    if later + 1 < len(rows.starts):
        ids = rows.ids[rows.starts[later] : rows.starts[later + 1]]
    first, second = _dense_slot(table, ids, 0), _dense_slot(table, ids, 1)
    third, fourth = _dense_slot(table, ids, 2), _dense_slot(table, ids, 3)
    for c in range(0, len(logs), LANES):
        store(exps, c, vexp(load(logs, c) - shift))
        prefetch(table.blocks, (first, column + c))
        prefetch(table.blocks, (second, column + c))
        prefetch(table.blocks, (third, column + c))
        prefetch(table.blocks, (fourth, column + c))


@inline
def _dense_slot(table: Table, ids: Array, i: int) -> int:
    return max(table.slots[ids[i]], 0) if i < len(ids) else 0


@inline
def forget(transitions: Transitions, first: int, end: int) -> None:
    """Drop the matrices of these tokens, whose weights have changed."""
    if transitions.linked:
        for token in range(first, end):
            transitions.held[_slot_of(transitions, token)] = -1
