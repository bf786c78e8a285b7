"""A solver's memory, kept only for the coordinates that are free to move."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.simd import LANES, aligned, padded
from wapyti.compiled.threads import Team, claim
from wapyti.lattice.weights import PAIR, Weights, first_at_least
from wapyti.objectives.base import Gradient

W = 0  # the row of the weights
SPAN = 1 << 15  # coordinates per task
CHUNK = 1 << 10
_ALONE = Team(1)  # a short sweep is over before another thread has woken


class State:
    """`rows` is float32 [n_rows, padded(len(keys))], with zeros in the padding."""

    def __init__(self) -> None:
        self.keys: Array = np.empty(0, np.int64)
        self.rows: Array = np.empty((0, 0), np.float32)
        self.facts: dict[str, Any] = {}  # numbers and lists of them, for JSON

    def begin(self, start: Weights, n_rows: int, team: Team) -> None:
        """Take these weights. A restored state keeps the rest of what it knows."""
        if len(self.rows) == 0:
            self.rows = np.empty((n_rows, 0), np.float32)
        self.move_to(np.union1d(self.keys, start.keys) if len(self.keys) else start.keys, team)
        self.rows[W] = 0
        self.rows[W, np.searchsorted(self.keys, start.keys)] = start.values

    def continues(self, objective: float) -> bool:
        """Whether a restored state ended at this value. If not, its stopping history is dropped."""
        history = self.facts.get("history", [])
        if history and not math.isclose(objective, history[-1][0], rel_tol=1e-6):
            history.clear()
        return bool(history)

    def row(self, i: int) -> Weights:
        """A view of one row, with the keys."""
        return Weights(self.keys, self.rows[i, : len(self.keys)])

    def move_to(self, keys: Array, team: Team, n_used: int | None = None) -> None:
        """Make `keys` the free coordinates. Newcomers get zeros, as do rows from `n_used` on."""
        if len(keys) == len(self.keys) and np.array_equal(keys, self.keys):
            return
        make = np.zeros if len(self.rows[:n_used]) < len(self.rows) else np.empty
        rows = aligned(len(self.rows), padded(len(keys)), np.float32, make)
        rows[:n_used, len(keys) :] = 0
        old = self.rows if len(self.keys) else np.zeros((len(rows), 1), np.float32)
        scratch = [np.empty((2, CHUNK), np.int32) for _ in range(team.size)]
        team.run(
            _carry,
            -(-len(keys) // SPAN),
            self.keys,
            old.view(np.int32),
            keys,
            rows[:n_used].view(np.int32),
            each=scratch,
        )
        self.keys, self.rows = keys, rows

    def follow(self, gradient: Gradient, team: Team, n_used: int | None = None) -> Gradient:
        """Move to the gradient's coordinates, and return it padded like the rows."""
        self.move_to(gradient.keys, team, n_used)
        values, curvature = (_padded(array) for array in gradient[1:])
        return Gradient(self.keys, values, curvature)

    def sweep(self, team: Team, function: Callable[..., None], *args: Any) -> list[float]:
        """Run function(queue, rows, sums, *args) over all coordinates, and total its sums."""
        n_tasks = -(-self.rows.shape[1] // SPAN)
        sums = np.zeros((n_tasks, 4))
        (team if n_tasks > 2 else _ALONE).run(function, n_tasks, self.rows, sums, *args)
        return sums.sum(axis=0).tolist()


def _padded(array: Array) -> Array:
    if not array.flags.owndata:
        array = array.copy()
    array.resize(padded(len(array)), refcheck=False)
    return array


@inline
def span_of(task: int, n: int) -> tuple[int, int]:
    return task * SPAN, (task + 1) * SPAN if (task + 1) * SPAN < n else n


@inline
def vectors_of(task: int, rows: Array) -> range:
    low, high = span_of(task, rows.shape[1])
    return range(low, high, LANES)


@kernel
def _carry(
    queue: Array, old_keys: Array, old: Array, keys: Array, new: Array, scratch: Array
) -> None:
    sources, masks = scratch[0], scratch[1]
    for task in claim(queue):
        low, high = span_of(task, len(keys))
        i = first_at_least(old_keys, keys[low])
        for start in range(low, high, CHUNK):
            n = CHUNK if start + CHUNK < high else high - start
            j = 0
            while j < n:  # a merge without branches on the keys
                known = old_keys[i] if i < len(old_keys) else 2 * PAIR
                wanted = keys[start + j]
                sources[j], masks[j] = i * (known == wanted), -np.int32(known == wanted)
                i += known <= wanted
                j += known >= wanted
            for r in range(len(new)):
                target, source = new[r][start:], old[r]
                for j in range(n):
                    target[j] = source[np.uint32(sources[j])] & masks[j]
