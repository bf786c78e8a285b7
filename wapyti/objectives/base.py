"""What a solver needs of an objective, wherever that is computed."""

from typing import NamedTuple, Protocol

from wapyti.compiled.jit import Array
from wapyti.lattice.weights import Weights


class Loss(NamedTuple):
    value: float  # without the penalties
    token_errors: int
    sequence_errors: int
    n_tokens: int  # whose label is known
    n_sequences: int

    @property
    def percentages(self) -> tuple[float, float]:
        tokens, sequences = max(self.n_tokens, 1), max(self.n_sequences, 1)
        return 100 * self.token_errors / tokens, 100 * self.sequence_errors / sequences


class Gradient(NamedTuple):
    keys: Array  # int64, ascending
    values: Array  # float32
    curvature: Array  # float32: an estimate of the Hessian's diagonal


def exceeds(values: Array, curvature: Array, threshold: float) -> Array:
    """At 0 this also takes a gradient that is 0 only for now, so the set of keys stays put."""
    return (abs(values) > threshold) | ((threshold == 0) & (curvature != 0))


class Objective(Protocol):
    def evaluate(self, weights: Weights) -> Loss:
        """The loss at float32 weights."""

    def gradient(self, kept: Weights, threshold: float) -> Gradient:
        """The gradient at the weights last evaluated.

        It holds the keys whose value in `kept` is not zero, and all others where it exceeds
        `threshold`, as `exceeds` decides.
        """

    def recall(self) -> Array:
        """[2, labels] at the weights last evaluated: each label's tokens, and those found."""
