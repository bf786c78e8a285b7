"""The lattice's steps for one sequence alone, whose matrices may vary from token to token."""

import math
from typing import Any

import numpy as np

from wapyti.compiled.jit import Array, by_type, inline
from wapyti.compiled.scalar import lowest_bit
from wapyti.compiled.simd import LANES, greater_mask, lane_max, load, splat, vmax
from wapyti.compiled.sweeps import matrix_vector, max_plus, vector_matrix
from wapyti.lattice.scores import Step, floor
from wapyti.lattice.sparse import SparseSteps, apply_sparse
from wapyti.lattice.transitions import Transitions, fetch


@inline
def _dense_forward(_: None, exps: Array, n_labels: int, out: Array, alpha: Array) -> None:
    vector_matrix(out, exps, alpha, n_labels)


@inline
def _sparse_forward(steps: SparseSteps, _: Array, n_labels: int, out: Array, alpha: Array) -> None:
    apply_sparse(steps.forward, out, alpha)


@inline
def _dense_back(_: None, exps: Array, out: Array, ahead: Array) -> None:
    matrix_vector(out, exps, ahead)


@inline
def _sparse_back(steps: SparseSteps, _: Array, out: Array, ahead: Array) -> None:
    apply_sparse(steps.backward, out, ahead)


_forward = by_type({type(None): _dense_forward, SparseSteps: _sparse_forward})
_back = by_type({type(None): _dense_back, SparseSteps: _sparse_back})


@inline
def carry_forward(transitions: Transitions, token: int, out: Array, alpha: Array) -> None:
    """out = alpha M[token]"""
    exps = transitions.exps[fetch(transitions, token)]
    _forward(transitions.sparse, exps, transitions.n_labels, out, alpha)


@inline
def carry_back(transitions: Transitions, token: int, out: Array, ahead: Array) -> None:
    """out = M[token] ahead"""
    _back(transitions.sparse, transitions.exps[fetch(transitions, token)], out, ahead)


@inline
def add_norm(transitions: Transitions, step: Step, scores: Array, path: Array, norm: Any) -> Any:
    """Add a step to log Z, less the score of `path` if it is not empty."""
    (logs, product), t, has_path = norm, step.t, len(path) > 0
    logs += np.float64(step.top) - (scores[t, path[t]] if has_path else 0.0)
    if step.linked and t > 0:
        slot = fetch(transitions, step.first + t)
        entry = transitions.exps[slot, path[t - 1], path[t]] if has_path else 0.0
        if entry > floor(scores):  # the same rounded number as in z, so its error cancels
            product /= entry
        else:
            logs += transitions.shifts[transitions.links.sets[step.first + t]]
            logs -= transitions.logs[slot, path[t - 1], path[t]] if has_path else 0.0
    product *= step.z
    return (logs, product) if 1e-100 < product < 1e100 else (logs + math.log(product), 1.0)


@inline
def best_step(
    transitions: Transitions, token: int, out: Array, before: Array, scores: Array
) -> None:
    """out[c] = max over p of before[p] + (transitions[token][p, c] + scores[c])"""
    matrix = transitions.logs[fetch(transitions, token)]
    low, high = _rivals(transitions, before)
    max_plus(out, matrix, before, transitions.labels[low:high], scores)


@inline
def best_label(
    transitions: Transitions, first: int, scores: Array, best: Array, path: Array, t: int
) -> int:
    """The best label at t, given the path from t + 1 on."""
    slot, top, label = slot_after(transitions, first, t, len(scores)), -np.inf, 0
    low, high = _rivals(transitions, best[t]) if slot >= 0 else (0, transitions.n_labels)
    for p in transitions.labels[low:high]:
        score = score_through(scores, transitions, slot, best, path, t, p)
        label = p if score > top else label
        top = score if score > top else top
    return label


@inline
def _rivals(transitions: Transitions, best: Array) -> tuple[int, int]:
    """The range of `transitions.labels` that lists the labels through which a best path may go.

    A label is out if, with its best transition, it falls short of another with its worst. So is one
    whose transitions have no weight, if an earlier one of that kind is as good.
    """
    ranges, width = transitions.ranges, len(best)
    if not transitions.prunes:
        return 0, transitions.n_labels
    sure = splat(best, -np.inf)
    for c in range(0, width, LANES):
        sure = vmax(sure, load(best, c) + load(ranges, (0, c)))
    bar, end, plain = lane_max(sure), width, -np.inf
    bar -= 1e-3 + 1e-5 * abs(bar)  # near ties are for the exact sums to settle
    for c in range(0, width, LANES):
        bits = greater_mask(load(best, c) + load(ranges, (1, c)), bar)
        while bits:
            p, bits = c + lowest_bit(bits), bits & bits - 1
            is_plain, transitions.labels[end] = (ranges[0, p] == 0) & (ranges[1, p] == 0), p
            end += (not is_plain) | (best[p] > plain)
            plain = max(plain, best[p]) if is_plain else plain
    return width, end


@inline
def slot_after(transitions: Transitions, first: int, t: int, n: int) -> int:
    """The slot of the matrix from t to t + 1, or -1 if there is none."""
    return fetch(transitions, first + t + 1) if t + 1 < n and transitions.linked else -1


@inline
def score_through(
    scores: Array, transitions: Transitions, slot: int, best: Array, path: Array, t: int, label: int
) -> float:
    """The best score of reaching path[t + 1] through `label` at t, up to a constant."""
    if slot < 0:
        return best[t, label]
    after = path[t + 1]
    return best[t, label] + (transitions.logs[slot, label, after] + scores[t + 1, after])
