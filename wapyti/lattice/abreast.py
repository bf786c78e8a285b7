"""The lattice's steps for WIDE sequences abreast, which share one transition matrix.

The recurrences are those of `forward_backward` and `viterbi`, with `first` = 0. They run to the end
of the longest sequence. What a lane computes past its own end is finite, and counts for nothing.
"""

from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.abreast import WIDE, abreast, to_double, weigh_labels
from wapyti.compiled.jit import Array, by_type, inline
from wapyti.compiled.simd import Vector, aligned, splat, vabs, vlog, vmax, where_positive
from wapyti.lattice.scores import Step
from wapyti.lattice.sparse import Sparse, SparseSteps, apply_sparse, sparse_steps

SPARSE_COST = 5.0
LOGS, PRODUCT = range(2)  # rows of `norms`
FACTORS_AT_ONCE = 16  # each is above 1e-15, so a product of so many fits a float64


class DenseSteps(NamedTuple):
    forward: Array  # [labels, stride]
    backward: Array  # transposed


Steps = DenseSteps | SparseSteps


class Abreast(NamedTuple):
    """It stands in for Transitions, for one thread."""

    steps: Steps
    logs: Array  # [labels, stride]
    lengths: Array  # float32 [1, WIDE], longest first
    norms: Array  # float64 [2, WIDE]: log Z, less the shifts, is LOGS + log(PRODUCT)
    linked: bool = True


def make_steps(logs: Array, exps: Array, shift: float) -> Steps:
    if steps := sparse_steps(logs, exps, shift, SPARSE_COST):
        return steps
    backward = np.zeros_like(exps)
    backward[:, : len(exps)] = exps[:, : len(exps)].T
    return DenseSteps(exps, backward)


def make_abreast(steps: Steps, logs: Array) -> Abreast:
    # Padded, so that no two threads write to one cache line.
    lengths, norms = aligned(8, WIDE, np.float32)[3:4], aligned(8, WIDE, np.float64)[3:5]
    return Abreast(steps, logs, lengths, norms)


@inline
def begin_group(group: Abreast, lengths: Array) -> None:
    for lane in range(WIDE):
        group.lengths[0, lane] = lengths[lane]
        group.norms[LOGS, lane], group.norms[PRODUCT, lane] = 0, 1


@inline
def where_within(group: Abreast, t: int, x: Vector, otherwise: Any) -> Vector:
    """x in the lanes whose sequence has a position t."""
    return where_positive(abreast(group.lengths)[0] - t, x, otherwise)


@inline
def _apply_dense(matrix: Array, out: Array, row: Array) -> None:
    weigh_labels(out, matrix, row)


_apply = by_type({np.ndarray: _apply_dense, Sparse: apply_sparse})


@inline
def carry_forward(group: Abreast, t: int, out: Array, alpha: Array) -> None:
    _apply(group.steps.forward, out, alpha)


@inline
def carry_back(group: Abreast, t: int, out: Array, ahead: Array) -> None:
    _apply(group.steps.backward, out, ahead)
    if group.lengths[0, WIDE - 1] <= t:  # seldom; and the loop's masked stores are slow with AVX2
        for c in range(len(out)):
            out[c] = where_within(group, t, out[c], 1.0)


@inline
def add_norm(group: Abreast, step: Step, scores: Array, path: Array, total: Any) -> Any:
    """Each lane has its own sum, so `total` passes through."""
    norms, t = abreast(group.norms), step.t
    norms[LOGS] = norms[LOGS] + to_double(where_within(group, t, step.top, 0.0))
    norms[PRODUCT] = norms[PRODUCT] * to_double(where_within(group, t, step.z, 1.0))
    if (t + 1) % FACTORS_AT_ONCE == 0:
        norms[LOGS], norms[PRODUCT] = norms[LOGS] + vlog(norms[PRODUCT]), splat(norms, 1)
    return total


@inline
def best_step(group: Abreast, t: int, out: Array, before: Array, scores: Array) -> None:
    for c in range(len(out)):
        top = before[0] + group.logs[0, c]
        for p in range(1, len(out)):
            top = vmax(before[p] + group.logs[p, c], top)
        out[c] = top + scores[c]


@inline
def best_label(
    group: Abreast, first: int, scores: Array, best: Array, path: Array, t: int
) -> Vector:
    """Labels are floats here, and a lane finds its transition by comparing with each."""
    top, label, nothing = splat(best, -np.inf), splat(best, 0), splat(best, 0)
    after = where_within(group, t + 1, path[t + 1], -1.0) if t + 1 < len(scores) else nothing - 1
    for p in range(best.shape[1]):
        link = nothing
        for c in range(best.shape[1]):
            link = where_positive(vabs(after - c), link, group.logs[p, c])
        score = best[t, p] + link
        top, label = vmax(score, top), where_positive(score - top, p, label)
    return label
