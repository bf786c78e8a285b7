"""Forward-backward over one sequence, or over several abreast.

With e[t] = exp(scores[t] - max) and M[t] = exp(transitions into t - max):

    alpha[t] = (alpha[t-1] M[t]) * e[t] / z[t]      z[t] makes it sum to 1
    ahead[t] = e[t] * beta[t] / z[t]                beta[t-1] = M[t] ahead[t], last beta = 1
    p(y[t] = c) = alpha[t, c] beta[t, c]
    p(y[t-1] = p, y[t] = c) = alpha[t-1, p] M[t][p, c] ahead[t, c]

What underflows cannot matter as long as every entry of alpha[t-1] M[t] stays above `floor`. A
sequence for which one does not is done again in log space, and alpha and ahead then hold logs.
"""

import math
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, by_type, helper, inline
from wapyti.compiled.scalar import prefetch_to_write
from wapyti.compiled.simd import (
    LANES,
    greater_mask,
    label_sum,
    load,
    per_vector,
    splat,
    store,
    vexp,
    vlog,
    vmax,
    vmin,
)
from wapyti.lattice import abreast, alone
from wapyti.lattice.abreast import Abreast
from wapyti.lattice.scores import Step, exponentiate, fill, floor, log_sum_exp
from wapyti.lattice.transitions import Transitions, fetch

Layout = Transitions | Abreast
_carry_forward = by_type({Transitions: alone.carry_forward, Abreast: abreast.carry_forward})
_carry_back = by_type({Transitions: alone.carry_back, Abreast: abreast.carry_back})
_add_norm = by_type({Transitions: alone.add_norm, Abreast: abreast.add_norm})


class Posterior(NamedTuple):
    """The results for one sequence, each [n, stride]. Independent tokens need only marginals."""

    marginals: Array
    alpha: Array
    ahead: Array


@helper
def forward_backward(
    scores: Array, transitions: Transitions, first: int, path: Array, out: Posterior, linked: bool
) -> tuple[float, bool]:
    """Returns log Z less the score of `path` (which may be empty), and whether logs were used.

    `scores` is [n, stride], and `first` the number of the sequence's first token. Unless
    `linked`, the tokens are taken as independent.
    """
    loss = forward(scores, transitions, first, path, out, linked)
    if math.isnan(loss):
        return _in_logs(scores, transitions, first, path, out), True
    if linked:
        backward(transitions, first, out)
    return loss, False


@inline
def forward(
    scores: Array, transitions: Layout, first: int, path: Array, out: Posterior, linked: bool
) -> float:
    """Leaves e / z in `out.marginals`. Returns nan if the range is too wide."""
    e, alpha, width, step = out.marginals, out.alpha, scores.shape[1], per_vector(scores)
    norm = 0.0, 1.0  # log Z is norm[0] + log(norm[1]); a log per token would be slow
    for t in range(len(scores)):
        top, z = exponentiate(e[t], scores[t])
        if linked and t > 0:
            _carry_forward(transitions, first + t, alpha[t], alpha[t - 1])
            total, least = splat(e, 0), splat(e, 1)
            for c in range(0, width, step):
                least = vmin(least, load(alpha, (t, c)))
                total = total + load(alpha, (t, c)) * load(e, (t, c))
            if greater_mask(splat(e, floor(e)), least):
                return np.nan
            z = label_sum(total)
        inverse = splat(e, 1) / z
        for c in range(0, width, step):
            x = load(e, (t, c)) * inverse
            store(e, (t, c), x)
            if step > 1:  # other cores may hold the last gradient's rows
                prefetch_to_write(e, (t + 8, c))
            if linked:
                store(alpha, (t, c), load(alpha, (t, c)) * x if t > 0 else x)
        norm = _add_norm(transitions, Step(first, t, linked, top, z), scores, path, norm)
    return norm[0] + math.log(norm[1])


@inline
def backward(transitions: Layout, first: int, out: Posterior) -> None:
    e, alpha, ahead = out
    fill(ahead[len(e) - 1], 1.0)
    for t in range(len(e) - 1, -1, -1):
        for c in range(0, e.shape[1], per_vector(e)):
            beta = load(ahead, (t, c))
            store(ahead, (t, c), beta * load(e, (t, c)))
            store(e, (t, c), beta * load(alpha, (t, c)))
        if t > 0:
            _carry_back(transitions, first + t, ahead[t - 1], ahead[t])


# The same recurrences on logs: p(p, c) = exp(alpha[t-1, p] + transitions[p, c] + ahead[t, c]).
@helper
def _in_logs(
    scores: Array, transitions: Transitions, first: int, path: Array, out: Posterior
) -> float:
    e, alpha, ahead = out
    n, width = scores.shape
    loss, has_path = 0.0, len(path) > 0
    for t in range(n):
        if t > 0:
            matrix = transitions.logs[fetch(transitions, first + t)]
            loss -= matrix[path[t - 1], path[t]] if has_path else 0.0
            for c in range(0, width, LANES):
                top, total = splat(e, -np.inf), splat(e, 0)
                for p in range(transitions.n_labels):
                    top = vmax(top, load(matrix, (p, c)) + alpha[t - 1, p])
                for p in range(transitions.n_labels):
                    total = total + vexp(load(matrix, (p, c)) + alpha[t - 1, p] - top)
                store(alpha, (t, c), load(scores, (t, c)) + top + vlog(total))
        else:
            for c in range(0, width, LANES):
                store(alpha, (t, c), load(scores, (t, c)))
        fill(ahead[t], 0.0)
        log_z = log_sum_exp(alpha[t], ahead[t])
        loss += log_z - (scores[t, path[t]] if has_path else 0.0)
        for c in range(0, width, LANES):
            store(alpha, (t, c), load(alpha, (t, c)) - log_z)
            store(e, (t, c), load(scores, (t, c)) - log_z)
    for t in range(n - 1, -1, -1):
        drift = log_sum_exp(alpha[t], ahead[t])  # 0 but for rounding, which would build up
        for c in range(0, width, LANES):
            beta = load(ahead, (t, c)) - drift
            store(ahead, (t, c), beta + load(e, (t, c)))
            store(e, (t, c), vexp(beta + load(alpha, (t, c))))
        if t > 0:
            matrix = transitions.logs[fetch(transitions, first + t)]
            for p in range(transitions.n_labels):
                ahead[t - 1, p] = log_sum_exp(matrix[p], ahead[t])
    return loss
