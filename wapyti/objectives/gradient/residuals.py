"""Residuals: expected label counts less observed ones. Every gradient is a sum of them.

With partial labels, the observed counts are those expected in a second lattice that is held to the
known labels.
"""

from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, helper, inline
from wapyti.compiled.scalar import (
    LOCAL,
    PER_LINE,
    flatten,
    local_array,
    prefetch,
    prefetch_to_write,
)
from wapyti.compiled.simd import (
    LANES,
    aligned,
    load,
    store,
    vexp,
    vmin,
)
from wapyti.compiled.sweeps import sum_outer
from wapyti.features.corpus import Corpus
from wapyti.lattice.scores import add_scaled, fill
from wapyti.lattice.transitions import Transitions, fetch

MOST_ASKED = 1 << 11  # floats of one sequence


class Residuals(NamedTuple):
    """Pair residuals are kept factored, for a window of the tokens. See `row_of`."""

    unigrams: Array  # [tokens, stride]
    miss: Array  # [tokens]: no unigram residual of the token is larger
    gold: Array
    weights: Array  # float32 [tokens]: sample weights, or empty
    local: bool  # a MEMM's: given the gold label before it, each token stands alone
    partial: bool  # some labels are unknown, so each sequence has a second lattice
    linked: bool  # there is a window. Without one, tokens are taken as independent
    longest_run: int  # tokens for one call of `sum_pair_residuals`
    before: Array  # [rows, stride]: alpha of the previous token
    ahead: Array  # [rows, stride], times the sequence's signed weight unless it holds logs
    log_weights: Array  # [rows]: that weight where the two hold logs, else 0
    window: Array  # int64 [2]: its first token, and the rows per lattice

    def with_window(self, n_tokens: int) -> "Residuals":
        """The same unigram residuals, and room for the pair residuals of so many tokens."""
        linked, stride = n_tokens > 0 and not self.local, self.unigrams.shape[1]
        rows = (1 + self.partial) * (n_tokens + 1) if linked else 0
        return self._replace(
            linked=linked,
            before=aligned(rows, stride, np.float32),
            ahead=aligned(rows, stride, np.float32),
            log_weights=np.zeros(rows, np.float32),
            window=np.array([0, n_tokens + 1]),
        )


def make_residuals(corpus: Corpus, stride: int, local: bool, partial: bool) -> Residuals:
    """With no window, as for independent tokens."""
    n, lengths = len(corpus.gold), np.diff(corpus.bounds) if len(corpus.importance) else 0
    unigrams, miss = aligned(n, stride, np.float32), np.zeros(n, np.float32)
    weights = np.repeat(corpus.importance.astype(np.float32), lengths)
    return Residuals(
        unigrams=unigrams,
        miss=miss,
        gold=corpus.gold,
        weights=weights,
        local=local,
        partial=partial,
        linked=False,
        longest_run=LOCAL // (1 + partial),
        before=unigrams[:0],
        ahead=unigrams[:0],
        log_weights=miss[:0],
        window=np.zeros(2, np.int64),
    )


@inline
def row_of(residuals: Residuals, lattice: int, token: int) -> int:
    return lattice * residuals.window[1] + token - residuals.window[0]


@inline
def ask_for_residuals(residuals: Residuals, first: int, end: int) -> None:
    """Prefetch for a sequence that is taken out of order, which the processor cannot foresee."""
    for t in range(first, end + PER_LINE, PER_LINE):
        prefetch(residuals.gold, t)
        prefetch_to_write(residuals.miss, t)
    cells = flatten(residuals.unigrams[first:end])
    for at in range(0, min(len(cells), MOST_ASKED), PER_LINE):
        prefetch_to_write(cells, at)


@inline
def weight_of(residuals: Residuals, token: int) -> float:
    return residuals.weights[token] if len(residuals.weights) else 1.0


# A pair's curvature, the sum of p (1 - p), is estimated as its gradient plus this at gold pairs.
@inline
def gold_variance(residuals: Residuals, t: int) -> float:
    """About 1 - p^2, for the gold pair that ends at t."""
    weight = weight_of(residuals, t)
    miss = min(np.float64(residuals.miss[t] + residuals.miss[t - 1]), weight)
    return miss * (2 - miss / weight) if weight != 1 else miss * (2 - miss)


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
    if residuals.local:
        fill(out, 0.0)
        for t in tokens:
            if low <= gold[t - 1] < high:
                at = (gold[t - 1] - low) * width
                add_scaled(out[at : at + width], residuals.unigrams[t], 1.0)
        return
    rows, n, n_lattices = local_array(tokens), 0, 1 + residuals.partial
    for k in range(n_lattices):
        for t in tokens:
            rows[n] = row_of(residuals, k, t)
            n += residuals.log_weights[rows[n]] == 0
    sum_outer(out, residuals.before, residuals.ahead, rows, n, low)
    for c in range(0, len(out), LANES):
        store(out, c, load(out, c) * load(exps, c))
    if n < n_lattices * len(tokens):  # the rest were done in logs, and do not factor
        for k in range(n_lattices):
            for t in tokens:
                r = row_of(residuals, k, t)
                if residuals.log_weights[r] == 0:
                    continue
                for p in range(low, high):
                    at, before = (p - low) * width, residuals.before[r, p]
                    for c in range(0, width, LANES):
                        x = load(logs, at + c) + load(residuals.ahead, (r, c)) + before
                        chance = vexp(vmin(x, 0.0))  # huge scores can round far above log 1
                        store(out, at + c, load(out, at + c) + chance * residuals.log_weights[r])
    if not residuals.partial:
        for t in tokens:
            if low <= gold[t - 1] < high:
                out[(gold[t - 1] - low) * width + gold[t]] -= weight_of(residuals, t)


@inline
def sum_run(out: Array, transitions: Transitions, tokens: Array, residuals: Residuals) -> None:
    """`sum_pair_residuals` for all previous labels, with the matrix from the cache."""
    token: Any = np.int64(tokens[0])  # an int32 would compile another `fetch`
    slot, n = fetch(transitions, token), transitions.n_labels
    logs, exps = flatten(transitions.logs[slot][:n]), flatten(transitions.exps[slot][:n])
    sum_pair_residuals(out, logs, exps, 0, tokens, residuals)
