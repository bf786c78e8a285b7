"""One sequence's loss, and its residuals."""

import numpy as np

from wapyti.compiled.jit import Array, helper, inline
from wapyti.compiled.simd import (
    LANES,
    lane_max,
    load,
    splat,
    store,
    vabs,
    vmax,
)
from wapyti.lattice.forward_backward import Posterior, forward_backward
from wapyti.lattice.scores import add_scaled, keep_only, scale
from wapyti.lattice.transitions import Transitions, fetch
from wapyti.objectives.gradient.residuals import Residuals, row_of, weight_of


@helper
def find_residuals(
    scores: Array, transitions: Transitions, first: int, out: Residuals, spare: Array
) -> float:
    """Write the residuals, times the sample weight, and return the loss without that factor.

    `scores` is [n, stride]; `spare` is scratch, [2 n, stride].
    """
    n, width = scores.shape
    residuals, gold = out.unigrams[first : first + n], out.gold[first : first + n]
    partial, linked, weight = out.partial, out.linked, weight_of(out, first)
    local = out.local and transitions.linked
    loss = 0.0
    for k in range(1 + partial):
        given, marginals, held = scores, residuals, k == 1  # held to the known labels
        if local or held:
            given = spare[:n]
            for t in range(n):
                for c in range(0, width, LANES):
                    store(given, (t, c), load(scores, (t, c)))
                if held and gold[t] >= 0:
                    keep_only(given[t], gold[t])
                elif local and t > 0:  # a MEMM knows the previous label
                    add_scaled(
                        given[t], transitions.logs[fetch(transitions, first + t), gold[t - 1]], 1.0
                    )
        if held:
            marginals = spare[n : 2 * n]
        row, sign = row_of(out, k, first), 1 - 2 * k
        posterior = Posterior(
            marginals, out.before[row + 1 : row + n + 1], out.ahead[row : row + n]
        )
        path = gold[:0] if partial else gold  # the second lattice's log Z stands for its score
        value, in_logs = forward_backward(given, transitions, first, path, posterior, linked)
        loss += sign * value
        if linked:
            for r in range(row, row + n):
                out.log_weights[r] = sign * weight * in_logs
                if sign * weight != 1 and not in_logs:
                    scale(out.ahead[r], sign * weight)
    if not partial:
        subtract_gold(out, first, n)
        return loss
    for t in range(n):
        add_scaled(residuals[t], spare[n + t], -1.0)
        largest = splat(scores, 0)
        for c in range(0, width, LANES):
            largest = vmax(largest, vabs(load(residuals, (t, c))))
        out.miss[first + t] = weight * lane_max(largest)
        scale(residuals[t], weight)
    return loss


@inline
def subtract_gold(out: Residuals, first: int, n: int) -> None:
    """Turn the marginals of a sequence whose labels are known into its residuals."""
    weight = weight_of(out, first)
    for t in range(first, first + n):
        residual = out.unigrams[t, out.gold[t]] - np.float32(1)
        out.unigrams[t, out.gold[t]], out.miss[t] = residual, weight * abs(residual)
        if weight != 1:
            scale(out.unigrams[t], weight)
