"""The next-best paths, each at the cost of one pass back through Viterbi's table.

Every path but the best keeps the end of an earlier one, takes another label at some position, and
runs back from there in the best way. The detours that could still make the list wait in order.
"""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, helper
from wapyti.lattice.alone import score_through, slot_after
from wapyti.lattice.transitions import Transitions
from wapyti.lattice.viterbi import trace_back


class Detours(NamedTuple):
    regrets: Array  # float64 [n_best]: how far each scores below the best path, ascending
    places: Array  # int64 [n_best, 3]: the rank of the path it leaves, the position, the label


def make_detours(n_best: int) -> Detours:
    return Detours(np.empty(n_best), np.empty((n_best, 3), np.int64))


@helper
def next_best(
    scores: Array,
    transitions: Transitions,
    first: int,
    best: Array,
    paths: Array,
    at: int,
    queue: Detours,
) -> int:
    """Given `best` and paths[0] from `viterbi`, fill the other rows of paths [n_best, tokens].

    The sequence's labels start at column `at`. Returns how many paths exist, at most n_best.
    Rows past that repeat the last.
    """
    regrets, places = queue
    n_best, n = len(paths), len(scores)
    regrets[0] = 0.0
    found, free = 1, n  # the latest path may be left at any position below `free`
    for rank in range(1, n_best):
        parent = paths[rank - 1][at:]
        for t in range(free):
            slot = slot_after(transitions, first, t, n)
            taken = score_through(scores, transitions, slot, best, parent, t, parent[t])
            limit = regrets[found - 1] if found == n_best else np.inf
            for label in range(transitions.n_labels):
                score = score_through(scores, transitions, slot, best, parent, t, label)
                regret = regrets[rank - 1] + (taken - score)
                if regret < limit and label != parent[t]:
                    found += found < n_best
                    i = found - 1
                    while i > rank and regrets[i - 1] > regret:
                        regrets[i] = regrets[i - 1]
                        for j in range(3):
                            places[i, j] = places[i - 1, j]
                        i -= 1
                    regrets[i] = regret
                    places[i, 0], places[i, 1], places[i, 2] = rank - 1, t, label
                    limit = regrets[found - 1] if found == n_best else np.inf
        exists = rank < found
        source, free = (places[rank, 0], places[rank, 1]) if exists else (rank - 1, 0)
        for t in range(free, n):
            paths[rank, at + t] = paths[source, at + t]
        if exists:
            paths[rank, at + free] = places[rank, 2]
            trace_back(scores, transitions, first, best, paths[rank][at:], free)
    return found
