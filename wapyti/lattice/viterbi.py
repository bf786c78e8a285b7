"""The best path through one sequence.

    best[t, c] = max over p of best[t-1, p] + (transitions[t][p, c] + scores[t, c])

The sums are grouped as in Wapiti, so paths that tie but for rounding fall the same way. No back
pointers are kept: going back redoes the maximum for one label per position.
"""

import numpy as np

from wapyti.compiled.jit import Array, helper, inline
from wapyti.compiled.scalar import lowest_bit
from wapyti.compiled.simd import LANES, greater_mask, lane_max, load, splat, store, vmax
from wapyti.compiled.sweeps import max_plus
from wapyti.lattice.scores import row_max
from wapyti.lattice.transitions import Transitions, fetch


@helper
def viterbi(scores: Array, transitions: Transitions, first: int, best: Array, path: Array) -> None:
    """Fill best [n, stride] and path [n]. Ties go to the lowest label."""
    n, width = scores.shape
    for t in range(n):
        if t > 0 and transitions.linked:
            matrix = transitions.logs[fetch(transitions, first + t)]
            low, high = _rivals(transitions, best[t - 1])
            max_plus(best[t], matrix, best[t - 1], transitions.labels[low:high], scores[t])
        else:
            before = row_max(best[t - 1]) if t > 0 else 0.0
            for c in range(0, width, LANES):
                store(best, (t, c), load(scores, (t, c)) + before)
        if scores.itemsize == 4 and t & 63 == 63:  # float32 cannot carry a long running total
            top = row_max(best[t])
            for c in range(0, width, LANES):
                store(best, (t, c), load(best, (t, c)) - top)
    trace_back(scores, transitions, first, best, path, n)


@helper
def trace_back(
    scores: Array, transitions: Transitions, first: int, best: Array, path: Array, known: int
) -> None:
    """Complete a path that is fixed from position `known` on, in the best way."""
    for t in range(known - 1, -1, -1):
        slot = slot_after(transitions, first, t, len(scores))
        top, label = -np.inf, 0
        low, high = _rivals(transitions, best[t]) if slot >= 0 else (0, transitions.n_labels)
        for p in transitions.labels[low:high]:
            score = score_through(scores, transitions, slot, best, path, t, p)
            label = p if score > top else label
            top = score if score > top else top
        path[t] = label


@inline
def _rivals(transitions: Transitions, best: Array) -> tuple[int, int]:
    """The range of `transitions.labels` that lists the labels through which a best path may go.

    A label is out if, with its best transition, it falls short of another with its worst.
    """
    ranges, width = transitions.ranges, len(best)
    if not transitions.prunes:
        return 0, transitions.n_labels
    sure = splat(best, -np.inf)
    for c in range(0, width, LANES):
        sure = vmax(sure, load(best, c) + load(ranges, (0, c)))
    bar, end = lane_max(sure), width
    bar -= 1e-3 + 1e-5 * abs(bar)  # near ties are for the exact sums to settle
    for c in range(0, width, LANES):
        bits = greater_mask(load(best, c) + load(ranges, (1, c)), bar)
        while bits:
            transitions.labels[end] = c + lowest_bit(bits)
            bits, end = bits & bits - 1, end + 1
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
