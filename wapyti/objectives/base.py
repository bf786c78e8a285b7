"""What a solver needs of an objective, wherever that is computed."""

import math
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.lattice.weights import Weights

# Thresholds at the two ends of the range, which have quicker paths. See `Evaluation.gradient`.
ALL_OTHERS, NO_OTHERS = 0.0, math.inf


class Errors(NamedTuple):
    tokens: int
    sequences: int
    n_tokens: int  # whose label is known
    n_sequences: int

    @property
    def percentages(self) -> tuple[float, float]:
        tokens, sequences = max(self.n_tokens, 1), max(self.n_sequences, 1)
        return 100 * self.tokens / tokens, 100 * self.sequences / sequences


class Gradient(NamedTuple):
    keys: Array  # int64, ascending
    values: Array  # float32
    curvature: Array  # float32: an estimate of the Hessian's diagonal


def exceeds(values: Array, curvature: Array, threshold: float) -> Array:
    """ALL_OTHERS also takes a gradient that is 0 only for now, so the set of keys stays put."""
    return (abs(values) > threshold) | ((threshold == ALL_OTHERS) & (curvature != 0))


def count_recall(gold: Array, paths: Array, n_labels: int) -> Array:
    chosen = gold[gold >= 0], gold[gold == paths]
    return np.array([np.bincount(labels, minlength=n_labels) for labels in chosen])


class Evaluation(NamedTuple):
    """An objective at some weights. Its answers hold whatever has been evaluated since."""

    loss: float  # without the penalties
    # gradient(kept, threshold) has the keys whose value in `kept` is not zero, and the others
    # that `exceeds` picks.
    gradient: Callable[[Weights, float], Gradient]
    errors: Errors | None = None  # None, like `recall`, if the objective counts no errors
    recall: Callable[[], Array] | None = None  # [2, labels]: each label's tokens, and those found


class Objective(Protocol):
    scales: Array  # float32 [observations], or empty if all are 1. See `index/scales.py`

    def evaluate(self, weights: Weights) -> Evaluation:
        """At float32 weights, which the caller leaves alone for as long as it uses the result."""
