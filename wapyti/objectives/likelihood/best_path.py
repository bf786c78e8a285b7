"""The best path of a training sequence, which the log's error rates need.

A path is no likelier than any one of its labels. So where the other labels together are less likely
than the whole gold path, the best path has the gold label, and only the stretches between such
tokens need a search.
"""

import math

from wapyti.compiled.jit import Array, helper
from wapyti.lattice.local import normalise_locally
from wapyti.lattice.scores import keep_only
from wapyti.lattice.transitions import Transitions
from wapyti.lattice.viterbi import viterbi
from wapyti.objectives.gradient.residuals import Residuals, weight_of


@helper
def find_best_path(
    scores: Array,
    transitions: Transitions,
    first: int,
    loss: float,
    residuals: Residuals,
    spare: Array,
    path: Array,
) -> None:
    """Fill path [n], and spoil `scores`. `loss` is -log p(gold), or inf if that is not known."""
    n, gold, miss = len(scores), residuals.gold[first:], residuals.miss[first:]
    local = residuals.local
    doubt = weight_of(residuals, first) * (0.98 * math.exp(-loss) - 1e-4)  # allows for rounding
    start = 0
    while start < n:
        path[start] = gold[start]
        end = start
        while end < n and not miss[end] < doubt:
            end = n if local else end + 1  # a MEMM's `miss` holds only while the labels are gold
        if end > start:
            low, high = start - (start > 0), end + (end < n)
            if start > 0:
                keep_only(scores[low], gold[low])
            if end < n:
                keep_only(scores[end], gold[end])
            if local:
                normalise_locally(scores[low:high], transitions, first + low, spare)
            viterbi(scores[low:high], transitions, first + low, spare, path[low:high])
        start = end + 1
