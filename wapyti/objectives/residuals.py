"""One sequence's loss, and its residuals: expected label counts less observed ones.

Every gradient is a sum of residuals. With partial labels, the observed counts are those expected
in a second lattice that is held to the known labels.
"""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, helper, inline
from wapyti.compiled.scalar import LOCAL, local_array
from wapyti.compiled.simd import (
    LANES,
    aligned,
    lane_max,
    load,
    splat,
    store,
    vabs,
    vexp,
    vmax,
    vmin,
)
from wapyti.compiled.sweeps import sum_outer
from wapyti.features.corpus import Corpus
from wapyti.lattice.forward_backward import Posterior, forward_backward
from wapyti.lattice.scores import add_scaled, fill, keep_only, scale
from wapyti.lattice.transitions import Transitions, fetch


class Residuals(NamedTuple):
    """Pair residuals are kept factored, for a window of the tokens. See `row_of`."""

    unigrams: Array  # [tokens, stride]
    miss: Array  # [tokens]: no unigram residual of the token is larger
    gold: Array
    weights: Array  # float32 [tokens]: sample weights, or empty
    n_lattices: int  # 2 with partial labels, else 1; 0 for a MEMM
    longest_run: int  # tokens for one call of `sum_pair_residuals`
    before: Array  # [rows, stride]: alpha of the previous token
    ahead: Array  # [rows, stride], times the sequence's signed weight unless it holds logs
    log_weights: Array  # [rows]: that weight where the two hold logs, else 0
    window: Array  # int64 [2]: its first token, and the rows per lattice

    def with_window(self, n_tokens: int) -> "Residuals":
        """The same unigram residuals, and room for the pair residuals of so many tokens."""
        rows, stride = self.n_lattices * (n_tokens + 1) * (n_tokens > 0), self.unigrams.shape[1]
        return self._replace(
            before=aligned(rows, stride, np.float32),
            ahead=aligned(rows, stride, np.float32),
            log_weights=np.zeros(rows, np.float32),
            window=np.array([0, n_tokens + 1]),
        )


def make_residuals(corpus: Corpus, stride: int, n_lattices: int) -> Residuals:
    """With no window, as for independent tokens."""
    n, lengths = len(corpus.gold), np.diff(corpus.bounds) if len(corpus.importance) else 0
    unigrams, miss = aligned(n, stride, np.float32), np.zeros(n, np.float32)
    weights = np.repeat(corpus.importance.astype(np.float32), lengths)
    run = LOCAL // max(n_lattices, 1)
    nothing = unigrams[:0], unigrams[:0], miss[:0], np.zeros(2, np.int64)
    return Residuals(unigrams, miss, corpus.gold, weights, n_lattices, run, *nothing)


@inline
def row_of(residuals: Residuals, lattice: int, token: int) -> int:
    return lattice * residuals.window[1] + token - residuals.window[0]


@inline
def weight_of(residuals: Residuals, token: int) -> float:
    return residuals.weights[token] if len(residuals.weights) else 1.0


# A pair's curvature, the sum of p (1 - p), is estimated as its gradient plus this at gold pairs.
@inline
def gold_variance(residuals: Residuals, t: int) -> float:
    """About 1 - p^2, for the gold pair that ends at t."""
    weight = weight_of(residuals, t)
    miss = (residuals.miss[t] + residuals.miss[t - 1]) / weight
    return weight * (miss * (2 - miss) if miss < 1 else 1.0)


@helper
def find_residuals(
    scores: Array, transitions: Transitions, first: int, out: Residuals, spare: Array
) -> float:
    """Write the residuals, times the sample weight, and return the loss without that factor.

    `scores` is [n, stride]; `spare` is scratch, [2 n, stride].
    """
    n, width = scores.shape
    residuals, gold = out.unigrams[first : first + n], out.gold[first : first + n]
    partial, linked, weight = out.n_lattices == 2, len(out.ahead) > 0, weight_of(out, first)
    local = out.n_lattices == 0 and len(transitions.held) > 0
    loss = 0.0
    for k in range(1 + partial):
        given, marginals = scores, residuals
        if local or k:
            given = spare[:n]
            for t in range(n):
                for c in range(0, width, LANES):
                    store(given, (t, c), load(scores, (t, c)))
                if k and gold[t] >= 0:
                    keep_only(given[t], gold[t])
                elif local and t > 0:  # a MEMM knows the previous label
                    add_scaled(
                        given[t], transitions.logs[fetch(transitions, first + t), gold[t - 1]], 1.0
                    )
        if k:
            marginals = spare[n : 2 * n]
        row, sign = row_of(out, k, first), 1 - 2 * k
        posterior = Posterior(
            marginals, out.before[row + 1 : row + n + 1], out.ahead[row : row + n]
        )
        path = gold[: 0 if partial else n]
        value, in_logs = forward_backward(given, transitions, first, path, posterior, linked)
        loss += sign * value
        for r in range(row, row + n * linked):
            out.log_weights[r] = sign * weight * in_logs
            if sign * weight != 1 and not in_logs:
                scale(out.ahead[r], sign * weight)
    for t in range(n):
        if partial:
            add_scaled(residuals[t], spare[n + t], -1.0)
            largest = splat(scores, 0)
            for c in range(0, width, LANES):
                largest = vmax(largest, vabs(load(residuals, (t, c))))
            out.miss[first + t] = weight * lane_max(largest)
        else:
            residuals[t, gold[t]] -= np.float32(1)
            out.miss[first + t] = weight * abs(residuals[t, gold[t]])
        if weight != 1:
            scale(residuals[t], weight)
    return loss


@helper
def sum_pair_residuals(
    out: Array, logs: Array, exps: Array, low: int, tokens: Array, residuals: Residuals
) -> None:
    """out = the summed pair residuals of tokens that share a matrix and open no sequence.

    `out` and the matrix's `logs` and `exps` are flat, and hold the rows from previous label `low`
    on.
    """
    width, gold = residuals.unigrams.shape[1], residuals.gold
    high = low + len(out) // width
    if residuals.n_lattices == 0:
        fill(out, 0.0)
        for t in tokens:
            if low <= gold[t - 1] < high:
                at = (gold[t - 1] - low) * width
                add_scaled(out[at : at + width], residuals.unigrams[t], 1.0)
        return
    rows, n = local_array(tokens), 0
    for k in range(residuals.n_lattices):
        for t in tokens:
            rows[n] = row_of(residuals, k, t)
            n += residuals.log_weights[rows[n]] == 0
    sum_outer(out, residuals.before, residuals.ahead, rows, n, low)
    for c in range(0, len(out), LANES):
        store(out, c, load(out, c) * load(exps, c))
    for k in range(residuals.n_lattices if n < residuals.n_lattices * len(tokens) else 0):
        for t in tokens:
            r = row_of(residuals, k, t)
            for p in range(low, high if residuals.log_weights[r] != 0 else low):
                at = (p - low) * width
                for c in range(0, width, LANES):
                    x = load(logs, at + c) + load(residuals.ahead, (r, c)) + residuals.before[r, p]
                    chance = vexp(vmin(x, 0.0))  # huge scores can round far above log 1
                    store(out, at + c, load(out, at + c) + chance * residuals.log_weights[r])
    if residuals.n_lattices == 1:
        for t in tokens:
            if low <= gold[t - 1] < high:
                out[(gold[t - 1] - low) * width + gold[t]] -= weight_of(residuals, t)
