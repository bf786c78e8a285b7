"""The searches behind the structural hinge loss, for either layout of the weights.

    hinge = max over y of loss(gold, y) + w . Psi(y) - w . Psi(gold)

A path is a state per token, and a state's label is state % n_labels.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, by_type, helper, inline, kernel
from wapyti.compiled.tasks import claim
from wapyti.compiled.threads import Team, split_by_cost
from wapyti.errors import DataError
from wapyti.lattice.scores import row_max
from wapyti.lattice.transitions import fetch, forget
from wapyti.lattice.viterbi import viterbi
from wapyti.objectives.margin.blocks import BlockLayout, add_block_features, score_blocks
from wapyti.objectives.margin.histories import HistoryLayout, add_history_features, score_histories
from wapyti.objectives.margin.workspace import STATE, Change, Workspace

Layout = BlockLayout | HistoryLayout
TOKENS_PER_TASK = 4096


class Truth(NamedTuple):
    path: Array  # STATE [tokens]: the gold states, which must be legal
    losses: Array  # float64 [labels]: the cost of getting a token wrong, by its gold label
    known: bool = True


NO_TRUTH = Truth(np.empty(0, STATE), np.empty(0), known=False)  # to search with no loss added


class _Decoded(NamedTuple):
    bounds: Array  # of the chosen sequences
    states: Array  # STATE [their tokens]
    stuck: Array  # [sequences]: the position from which no path is legal, or -1


_score = by_type({BlockLayout: score_blocks, HistoryLayout: score_histories})
_add_features = by_type({BlockLayout: add_block_features, HistoryLayout: add_history_features})


@helper
def search(layout: Layout, truth: Truth, space: Workspace, first: int, n: int) -> None:
    """Leave in `space` the best path through n > 0 tokens, with its loss added if there is gold."""
    scores, n_labels = space.scores[:n], layout.n_labels
    _score(layout, space.source, scores, first)
    forget(space.transitions, first, first + n)
    if truth.known:
        for t in range(n):
            gold = _label_of(truth.path[first + t], n_labels)
            for state in range(0, space.transitions.n_labels, n_labels):
                for label in range(n_labels):
                    scores[t, state + label] += truth.losses[gold] * (label != gold)
    viterbi(scores, space.transitions, first, space.best[:n], space.path[:n])


@inline
def _label_of(state: int, n_labels: int) -> int:
    return state if state < n_labels else state % n_labels  # a division per token would show


@inline
def shortfall(space: Workspace, first: int, other: Array) -> tuple[float, bool]:
    """After `search`: how far `other` scores below the path found, and whether it is that path."""
    path, transitions = space.path, space.transitions
    total, same, differed = 0.0, True, False
    for t in range(len(other)):
        differs = path[t] != other[t]
        if differs:
            total += space.scores[t, path[t]] - space.scores[t, other[t]]
            same = False
        if (differs or differed) and t > 0 and transitions.linked:
            matrix = transitions.logs[fetch(transitions, first + t)]
            total += matrix[path[t - 1], path[t]] - matrix[other[t - 1], other[t]]
        differed = differs
    return total, same


@inline
def loss_of(truth: Truth, first: int, path: Array) -> float:
    total = 0.0
    for t in range(len(path)):
        gold = _label_of(truth.path[first + t], len(truth.losses))
        total += truth.losses[gold] * (_label_of(path[t], len(truth.losses)) != gold)
    return total


@helper
def add_difference(layout: Layout, change: Change, first: int, plus: Array, minus: Array) -> None:
    """change += Psi(plus) - Psi(minus)"""
    for t in range(len(plus)):
        before_plus, before_minus = (plus[t - 1], minus[t - 1]) if t else (-1, -1)
        if plus[t] != minus[t] or before_plus != before_minus:
            _add_features(layout, change, first + t, before_plus, plus[t], 1.0)
            _add_features(layout, change, first + t, before_minus, minus[t], -1.0)


def decode(layout: Layout, weights: Any, team: Team, chosen: range, offset: int = 0) -> Array:
    """The best labels of the chosen sequences, end to end.

    `weights` is what the layout's `workspace` takes. Errors number the sequences from `offset`.
    """
    bounds = layout.bounds[chosen.start : chosen.stop + 1]
    tasks = split_by_cost(bounds, TOKENS_PER_TASK)
    spaces = [layout.workspace(weights) for _ in range(min(team.size, len(tasks)))]
    states, stuck = np.empty(bounds[-1] - bounds[0], STATE), np.full(len(chosen), -1)
    out = _Decoded(bounds, states, stuck)
    team.run(_decode, len(tasks) - 1, tasks, layout, NO_TRUTH, out, each=spaces)
    for s in np.flatnonzero(stuck >= 0):
        raise DataError(
            f"sequence {offset + chosen[s]}, position {stuck[s]}: "
            "every labelling is rejected or has a weight of -inf"
        )
    return states.astype(np.int64) % layout.n_labels


@kernel
def _decode(
    queue: Array, tasks: Array, layout: Layout, nothing: Truth, out: _Decoded, space: Workspace
) -> None:
    bounds, states, stuck = out
    for task in claim(queue):
        for s in range(tasks[task], tasks[task + 1]):
            first, n = bounds[s], bounds[s + 1] - bounds[s]
            if n:
                search(layout, nothing, space, first, n)
            for t in range(n):
                states[first - bounds[0] + t] = space.path[t]
                if stuck[s] < 0 and not math.isfinite(row_max(space.best[t])):
                    stuck[s] = t
