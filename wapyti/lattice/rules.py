"""Which labellings are legal, as scores to add: 0 allows a move and -inf forbids it."""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.simd import padded


class Rules(NamedTuple):
    opening: Array  # [stride]: the first label
    base: Array  # [labels * stride]: (previous, current) pairs. Empty allows all
    closing: Array  # [stride]: the last label


def make_rules(opening: Array, following: Array, closing: Array) -> Rules:
    """From boolean arrays [labels], [previous, current] and [labels]."""
    n_labels = len(opening)
    scores = np.zeros((n_labels + 2, padded(n_labels)))
    scores[:, :n_labels][~np.vstack([opening, following, closing])] = -np.inf
    return Rules(scores[0], scores[1:-1].ravel(), scores[-1])
