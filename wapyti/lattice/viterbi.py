"""The best path through one sequence, or through several abreast.

    best[t, c] = max over p of best[t-1, p] + (transitions[t][p, c] + scores[t, c])

The sums are grouped as in Wapiti, so paths that tie but for rounding fall the same way. No back
pointers are kept: going back redoes the maximum for one label per position.
"""

from wapyti.compiled.jit import Array, by_type, helper
from wapyti.compiled.simd import load, per_vector, splat, store
from wapyti.lattice import abreast, alone
from wapyti.lattice.abreast import Abreast
from wapyti.lattice.forward_backward import Layout
from wapyti.lattice.scores import row_max
from wapyti.lattice.transitions import Transitions

_best_step = by_type({Transitions: alone.best_step, Abreast: abreast.best_step})
_best_label = by_type({Transitions: alone.best_label, Abreast: abreast.best_label})


@helper
def viterbi(scores: Array, transitions: Layout, first: int, best: Array, path: Array) -> None:
    """Fill best [n, stride] and path [n]. Ties go to the lowest label."""
    n, width = scores.shape
    for t in range(n):
        if t > 0 and transitions.linked:
            _best_step(transitions, first + t, best[t], best[t - 1], scores[t])
        else:
            before = splat(best, row_max(best[t - 1])) if t > 0 else splat(best, 0)
            for c in range(0, width, per_vector(best)):
                store(best, (t, c), load(scores, (t, c)) + before)
        if scores.itemsize == 4 and t & 63 == 63:  # float32 cannot carry a long running total
            top = row_max(best[t])
            for c in range(0, width, per_vector(best)):
                store(best, (t, c), load(best, (t, c)) - top)
    trace_back(scores, transitions, first, best, path, n)


@helper
def trace_back(
    scores: Array, transitions: Layout, first: int, best: Array, path: Array, known: int
) -> None:
    """Complete a path that is fixed from position `known` on, in the best way."""
    for t in range(known - 1, -1, -1):
        path[t] = _best_label(transitions, first, scores, best, path, t)
