"""What each label would score at a token while its neighbours keep their labels.

    out[t, c] = scores[t, c] + transitions[t][path[t - 1], c] + transitions[t + 1][c, path[t + 1]]

So out[t, c] - out[t, d] is the difference between two whole paths that differ only at t.
"""

from wapyti.compiled.jit import Array, kernel
from wapyti.lattice.batch import rows_of
from wapyti.lattice.transitions import Transitions, fetch


@kernel
def add_neighbours(bounds: Array, transitions: Transitions, path: Array, out: Array) -> None:
    """`out` [tokens, labels] starts as the scores."""
    for s in range(len(bounds) - 1 if len(transitions.held) else 0):
        a, b = rows_of(bounds, s)
        for t in range(a + 1, b):
            slot = fetch(transitions, bounds[0] + t)
            for c in range(transitions.n_labels):
                out[t, c] += transitions.logs[slot, path[t - 1], c]
                out[t - 1, c] += transitions.logs[slot, c, path[t]]
