"""Local normalisation, which turns a MEMM into a lattice like any other.

    log p(c | p, t) = scores[t, c] + transitions[t][p, c] - norms[t, p]

norms[t, p] depends on the label at t - 1 alone, so it can move into scores[t - 1, p].
"""

from wapyti.compiled.jit import Array, helper
from wapyti.compiled.simd import LANES, load, store, vlog
from wapyti.compiled.sweeps import matrix_vector
from wapyti.lattice.scores import exponentiate, fill, floor, log_sum_exp
from wapyti.lattice.transitions import Transitions, fetch


@helper
def normalise_locally(scores: Array, transitions: Transitions, first: int, norms: Array) -> None:
    """Fill norms [n + 1, stride] and rewrite `scores`, so that a path scores its log probability.

    The last row of norms is 0, and so is the first: its constant is taken from scores[0].
    """
    n, width = scores.shape
    spare = norms[n]
    for t in range(n):
        top = exponentiate(spare, scores[t])[0]
        fill(norms[t], 0.0)
        if t == 0 or not transitions.linked:
            log_z = log_sum_exp(scores[t], norms[t])
            for c in range(0, width, LANES):
                store(scores, (t, c), load(scores, (t, c)) - log_z)
            continue
        slot = fetch(transitions, first + t)
        shift = top + transitions.shifts[transitions.links.sets[first + t]]
        matrix_vector(norms[t], transitions.exps[slot], spare)
        for c in range(0, width, LANES):
            store(spare, c, load(norms, (t, c)))
            store(norms, (t, c), vlog(load(spare, c)) + shift)
        for p in range(width):
            if p >= transitions.n_labels:
                norms[t, p] = 0
            elif spare[p] < floor(scores):
                norms[t, p] = log_sum_exp(transitions.logs[slot, p], scores[t])
        for c in range(0, width, LANES):
            store(scores, (t - 1, c), load(scores, (t - 1, c)) - load(norms, (t, c)))
    fill(spare, 0.0)
