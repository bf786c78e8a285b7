"""A solver's memory, kept only for the coordinates that are free to move."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.rows import distinct
from wapyti.compiled.scalar import LOCAL, local_array
from wapyti.compiled.simd import LANES, aligned, padded
from wapyti.compiled.tasks import claim, span_of
from wapyti.compiled.threads import Team
from wapyti.lattice.weights import PAIR, Weights, first_at_least, observation_of
from wapyti.objectives.index.scales import UNSCALED

W = 0  # the row of the weights
SPAN = 1 << 12  # coordinates per task


class State:
    """`rows` is float32 [n_rows, padded(len(keys))], with zeros in the padding.

    `scales` is one more such row, with each coordinate's scale, or is empty if all are 1.
    """

    def __init__(self) -> None:
        self.keys: Array = np.empty(0, np.int64)
        self.rows: Array = np.empty((0, 0), np.float32)
        self.facts: dict[str, Any] = {}  # numbers and lists of them, for JSON
        self.scales = self._scales_by_observation = UNSCALED

    def begin(self, start: Weights, n_rows: int, scales: Array, team: Team) -> None:
        """Take these weights. A restored state keeps the rest of what it knows."""
        if len(self.rows) == 0:
            self.rows = np.empty((n_rows, 0), np.float32)
        self.move_to(distinct(self.keys, start.keys) if len(self.keys) else start.keys, team)
        self._scales_by_observation = scales
        self._look_up_scales()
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
        if keys is self.keys or np.array_equal(keys, self.keys):
            return
        make = np.zeros if len(self.rows[:n_used]) < len(self.rows) else np.empty
        rows = aligned(len(self.rows), padded(len(keys)), np.float32, make)
        old = self.rows if len(self.keys) else np.zeros((len(rows), 1), np.float32)
        source, target = old.view(np.int32), rows[:n_used].view(np.int32)  # to mask their bits
        team.run(_carry, -(-len(keys) // SPAN), self.keys, source, keys, target)
        self.keys, self.rows = keys, rows
        self._look_up_scales()

    def _look_up_scales(self) -> None:
        if len(self._scales_by_observation):
            self.scales = np.ones(self.rows.shape[1], np.float32)
            self.scales[: len(self.keys)] = self._scales_by_observation[observation_of(self.keys)]

    def sweep(self, team: Team, function: Callable[..., None], *args: Any) -> list[float]:
        """Run function(queue, rows, sums, *args) over all coordinates, and total its sums."""
        return total(team, function, self.rows, *args)


def total(team: Team, function: Callable[..., None], array: Array, *args: Any) -> list[float]:
    """Run function(queue, array, sums, *args), with a task and a row of 4 sums per SPAN columns."""
    sums = np.zeros((-(-array.shape[-1] // SPAN), 4))
    team.run(function, len(sums), array, sums, *args)
    return np.add.reduce(sums).tolist()


@inline
def vectors_of(task: int, rows: Array) -> range:
    low, high = span_of(task, SPAN, rows.shape[1])
    return range(low, high, LANES)


@kernel
def _carry(queue: Array, old_keys: Array, old: Array, keys: Array, new: Array) -> None:
    sources, masks = local_array(new), local_array(new)
    for task in claim(queue):
        low, high = span_of(task, SPAN, len(keys))
        i = first_at_least(old_keys, keys[low])
        for start in range(low, high, LOCAL):
            n = LOCAL if start + LOCAL < high else high - start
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
                    target[j] = source[sources[j]] & masks[j]
        if high == len(keys):  # the last task clears the padding
            for j in range(high, new.shape[1]):
                for r in range(len(new)):
                    new[r, j] = 0
