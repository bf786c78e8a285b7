"""One sequence's loss, and its residuals: expected label counts less observed ones.

Every gradient is a sum of residuals. With partial labels, the observed counts are those expected
in a second lattice that is held to the known labels.
"""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, helper, inline
from wapyti.compiled.scalar import LOCAL, local_array
from wapyti.compiled.simd import LANES, aligned, lane_max, load, splat, store, vabs, vexp, vmax
from wapyti.compiled.sweeps import weigh_rows
from wapyti.features.corpus import Corpus
from wapyti.lattice.forward_backward import Posterior, forward_backward
from wapyti.lattice.scores import add_scaled, fill, keep_only, scale
from wapyti.lattice.transitions import Transitions, fetch


class Residuals(NamedTuple):
    """Pair residuals are kept factored. Lattice k has token t in row k * (tokens + 1) + t."""

    unigrams: Array  # [tokens, stride]
    miss: Array  # [tokens]: no unigram residual of the token is larger
    before: Array  # [rows, stride]: alpha of the previous token
    ahead: Array  # [rows, stride], times the sequence's signed weight unless it holds logs
    log_weights: Array  # [rows]: that weight where the two hold logs, else 0
    n_lattices: int  # 2 with partial labels, else 1; 0 for a MEMM


def make_residuals(corpus: Corpus, stride: int, n_lattices: int) -> Residuals:
    n = len(corpus.gold)
    rows = n_lattices * (n + 1) if corpus.links.n_sets else 0
    before, ahead = aligned(rows, stride, np.float32), aligned(rows, stride, np.float32)
    miss, log_weights = np.zeros(n, np.float32), np.zeros(rows, np.float32)
    return Residuals(aligned(n, stride, np.float32), miss, before, ahead, log_weights, n_lattices)


@inline
def importance_of(corpus: Corpus, s: int) -> float:
    return corpus.importance[s] if len(corpus.importance) else 1.0


@helper
def find_residuals(
    scores: Array,
    transitions: Transitions,
    first: int,
    gold: Array,
    weight: float,
    out: Residuals,
    spare: Array,
) -> float:
    """Write the residuals, times `weight` > 0, and return the negative log-likelihood without it.

    `scores` is [n, stride] and `gold` [n]; `spare` is scratch, [2 n, stride].
    """
    n, width = scores.shape
    residuals, partial, linked = (
        out.unigrams[first : first + n],
        out.n_lattices == 2,
        len(out.ahead) > 0,
    )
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
        row, sign = k * (len(out.miss) + 1) + first, 1 - 2 * k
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


def longest_run(residuals: Residuals) -> int:
    """How many tokens `sum_pair_residuals` takes at once: their rows stay in the L1 cache."""
    fitting = max(16, min(LOCAL, 6144 // residuals.unigrams.shape[1]))
    return fitting // max(residuals.n_lattices, 1)


@helper
def sum_pair_residuals(
    out: Array,
    logs: Array,
    exps: Array,
    low: int,
    tokens: Array,
    gold: Array,
    weights: Array,
    residuals: Residuals,
) -> None:
    """out = the summed pair residuals of tokens that share a matrix and open no sequence.

    `out` and the matrix's `logs` and `exps` are flat, and hold the rows from previous label `low`
    on. `weights` has each token's sample weight, or is empty.
    """
    width = residuals.unigrams.shape[1]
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
            rows[n] = k * (len(gold) + 1) + t
            n += residuals.log_weights[rows[n]] == 0
    if n == 1:
        for p in range(low, high):
            at, before = (p - low) * width, splat(out, residuals.before[rows[0], p])
            for c in range(0, width, LANES):
                store(
                    out, at + c, load(exps, at + c) * before * load(residuals.ahead, (rows[0], c))
                )
    else:
        for p in range(low, high):
            at = (p - low) * width
            weigh_rows(out[at : at + width], residuals.ahead, rows, residuals.before[:, p], n)
        for c in range(0, len(out), LANES):
            store(out, c, load(out, c) * load(exps, c))
    for k in range(residuals.n_lattices if n < residuals.n_lattices * len(tokens) else 0):
        for t in tokens:
            r = k * (len(gold) + 1) + t
            for p in range(low, high if residuals.log_weights[r] != 0 else low):
                at = (p - low) * width
                for c in range(0, width, LANES):
                    x = load(logs, at + c) + load(residuals.ahead, (r, c)) + residuals.before[r, p]
                    store(out, at + c, load(out, at + c) + vexp(x) * residuals.log_weights[r])
    if residuals.n_lattices == 1:
        for t in tokens:
            if low <= gold[t - 1] < high:
                out[(gold[t - 1] - low) * width + gold[t]] -= weights[t] if len(weights) else 1.0
