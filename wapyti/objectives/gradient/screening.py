"""Ruling out observations whose weights cannot move, so that their gradient is never computed.

A zero weight stays zero unless its gradient exceeds the L1 penalty. No entry of an observation's
gradient exceeds the summed `miss` of its tokens, so most observations are ruled out unseen.
"""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.rows import Rows, starts_of, value_of
from wapyti.compiled.sweeps import add_picked
from wapyti.compiled.tasks import claim
from wapyti.compiled.threads import Team
from wapyti.lattice.weights import BLOCK_BITS, Weights, first_at_least, observation_of
from wapyti.objectives.base import NO_OTHERS
from wapyti.objectives.gradient.selection import DenseGradient
from wapyti.objectives.index.token_index import SHORT, TokenIndex

UNSCREENED = -1.0  # a threshold that every observation with a token exceeds


class _Candidates(NamedTuple):
    """A TokenIndex's arrays, and room for the verdicts."""

    tasks: Array
    order: Array
    tokens: Rows
    kind: int
    needed: Array  # bool [observations]
    found: Array  # a task lists its needed observations here, from its first one's place on
    counts: Array  # [tasks]: how many it has listed


def screen(
    index: TokenIndex, miss: Array, kept: Weights, threshold: float, team: Team
) -> tuple[Array, Array]:
    """The observations that need a gradient, and the bounds of tasks over them."""
    # Those in bundles are few, and frequent.
    needed = index.in_bundle.copy() if threshold != NO_OTHERS else np.zeros_like(index.in_bundle)
    n_tasks = len(index.tasks) - 1
    found, counts = np.empty(len(needed), np.int32), np.empty(n_tasks, np.int64)
    every = _Candidates(index.tasks, index.order, index.tokens, index.kind, needed, found, counts)
    team.run(_screen, n_tasks, every, miss, kept, threshold)
    bounds = starts_of(counts)
    owners = np.empty(bounds[-1], np.int64)
    team.run(_close_up, n_tasks, index.tasks, found, bounds, owners)
    return owners, bounds


def add_bundles(index: TokenIndex, blocks: DenseGradient, sums: Array, team: Team) -> None:
    """Add each bundle's row of `sums` to its members' blocks."""
    if len(sums):
        team.run(_add_bundles, len(blocks.tasks) - 1, blocks, index.holders, sums)


@inline
def may_move(tokens: Rows, observation: int, miss: Array, is_pair: bool, threshold: float) -> bool:
    """Whether the gradient may exceed the threshold. A pair is wrong if either label is."""
    bound, k, end = 0.0, tokens.starts[observation], tokens.starts[observation + 1]
    while k < end:
        stop = k + SHORT if k + SHORT < end else end
        for i in range(k, stop):
            t = tokens.ids[i]
            chance = miss[t] + miss[t - 1] if is_pair and t > 0 else miss[t]
            bound += abs(value_of(tokens, i)) * chance
        k = end if stop == end or bound > threshold else stop
    return (bound > threshold) & (end > tokens.starts[observation])


@kernel
def _add_bundles(queue: Array, blocks: DenseGradient, holders: Rows, sums: Array) -> None:
    for task in claim(queue):
        for b in range(blocks.tasks[task], blocks.tasks[task + 1]):
            first, end = holders.starts[blocks.owners[b]], holders.starts[blocks.owners[b] + 1]
            if first < end:
                add_picked(blocks.sums[b], sums, holders.ids, first, end, None)


@kernel
def _screen(queue: Array, every: _Candidates, miss: Array, kept: Weights, threshold: float) -> None:
    tasks, order, tokens, kind, needed, found, counts = every
    for task in claim(queue):
        low, high = tasks[task], tasks[task + 1]
        i = first_at_least(kept.keys, kind + (low << BLOCK_BITS))
        end = first_at_least(kept.keys, kind + (high << BLOCK_BITS))
        while i < end:
            key, is_kept = kept.keys[i], kept.values[i] != 0
            needed[observation_of(key)] |= is_kept
            i += 1
            if is_kept and i + 7 < end and kept.keys[i + 7] >> BLOCK_BITS == key >> BLOCK_BITS:
                i += 8  # in a full block, one key is enough
        if threshold != NO_OTHERS:
            for observation in order[low:high]:
                n = tokens.starts[observation + 1] - tokens.starts[observation]
                if n < SHORT or not needed[observation]:  # a short list costs less than a branch
                    needed[observation] |= may_move(tokens, observation, miss, kind != 0, threshold)
        end = low
        for i in range(low, high):
            found[end] = i
            end += needed[i]
        counts[task] = end - low


@kernel
def _close_up(queue: Array, tasks: Array, found: Array, bounds: Array, owners: Array) -> None:
    for task in claim(queue):
        source, target = found[tasks[task] :], owners[bounds[task] : bounds[task + 1]]
        for i in range(len(target)):
            target[i] = source[i]
