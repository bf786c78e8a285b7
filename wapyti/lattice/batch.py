"""The lattice's algorithms over many sequences, for decoding.

`bounds` cuts tokens into sequences. Arrays by token start at token bounds[0].
"""

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.rows import Rows
from wapyti.compiled.scalar import flatten
from wapyti.compiled.simd import LANES, load, store, vlog
from wapyti.lattice.forward_backward import Posterior, forward_backward
from wapyti.lattice.local import normalise_locally
from wapyti.lattice.nbest import Detours, next_best
from wapyti.lattice.scores import score_unigrams
from wapyti.lattice.table import Table
from wapyti.lattice.transitions import Transitions, fetch
from wapyti.lattice.viterbi import viterbi


@inline
def rows_of(bounds: Array, s: int) -> tuple[int, int]:
    return bounds[s] - bounds[0], bounds[s + 1] - bounds[0]


@kernel
def score_all(scores: Array, blank: Array, table: Table, rows: Rows, first: int) -> None:
    score_unigrams(scores, blank, table, rows, first)


@kernel
def normalise_all(bounds: Array, scores: Array, transitions: Transitions, norms: Array) -> None:
    """`norms` has one row more than `scores`."""
    for s in range(len(bounds) - 1):
        a, b = rows_of(bounds, s)
        normalise_locally(scores[a:b], transitions, bounds[s], norms[a : b + 1])


@kernel
def posterior_all(
    bounds: Array,
    scores: Array,
    transitions: Transitions,
    out: Posterior,
    log_z: Array,
    in_logs: Array,
) -> None:
    for s in range(len(bounds) - 1):
        a, b = rows_of(bounds, s)
        mine = Posterior(out.marginals[a:b], out.alpha[a:b], out.ahead[a:b])
        no_path, linked = transitions.links.sets[:0], transitions.linked
        log_z[s], in_logs[s] = forward_backward(
            scores[a:b], transitions, bounds[s], no_path, mine, linked
        )


@kernel
def log_all(out: Array, values: Array) -> None:
    target, source = flatten(out), flatten(values)
    for i in range(0, len(source), LANES):
        store(target, i, vlog(load(source, i)))


@kernel
def search_all(
    bounds: Array,
    scores: Array,
    transitions: Transitions,
    best: Array,
    queue: Detours,
    paths: Array,
    found: Array,
) -> None:
    """Fill paths [n_best, tokens], and found [sequences] with how many of them exist."""
    for s in range(len(bounds) - 1):
        a, b = rows_of(bounds, s)
        viterbi(scores[a:b], transitions, bounds[s], best, paths[0][a:b])
        found[s] = best[b - a - 1, paths[0, b - 1]] > -np.inf
        if found[s] and len(paths) > 1:
            found[s] = next_best(scores[a:b], transitions, bounds[s], best, paths, a, queue)


@kernel
def score_steps(
    bounds: Array, scores: Array, transitions: Transitions, paths: Array, out: Array
) -> None:
    """out[r, t] = what the label at t adds to the score of path r."""
    for s in range(len(bounds) - 1):
        a, b = rows_of(bounds, s)
        for t in range(a, b):
            slot = fetch(transitions, bounds[0] + t) if t > a and transitions.linked else -1
            for r in range(len(paths)):
                pair = transitions.logs[slot, paths[r, t - 1], paths[r, t]] if slot >= 0 else 0.0
                out[r, t] = scores[t, paths[r, t]] + pair
