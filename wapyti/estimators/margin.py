"""What the labeler and the segmenter share: their options, training loop and folds."""

import math
import warnings
from collections.abc import Iterator, Sized
from contextlib import suppress
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from wapyti.choices import checked
from wapyti.compiled.jit import Array
from wapyti.compiled.threads import Team
from wapyti.errors import DataError, ModelError, OptionError, unknown
from wapyti.files import Path, open_output
from wapyti.limits import WEIGHT
from wapyti.objectives.margin.hinge import Layout, Truth, decode
from wapyti.solvers.frank_wolfe import Round, is_solved, minimise

BATCH_TOKENS = 1 << 14  # encoded at a time when predicting, to bound memory
POSITIVE, NONNEGATIVE = f"(0, {WEIGHT:g}]", f"[0, {WEIGHT:g}]"


@dataclass(kw_only=True, eq=False)
class MarginModel:
    """A model that minimises |w|^2 / 2 + C * (mean hinge loss per sequence).

    Training stops once the objective is provably within C * epsilon of the optimum, or with a
    warning after `max_iterations` rounds. The result depends on `seed` but not on `n_threads`,
    which by default is every core. `fit` sets `objective_`, `gap_` and `n_iterations_`.
    """

    C: float = 100.0
    epsilon: float = 0.1
    max_iterations: int = 10_000
    n_threads: int | None = None
    seed: int = 0
    objective_: float = field(default=math.nan, init=False, repr=False)
    gap_: float = field(default=math.nan, init=False, repr=False)
    n_iterations_: int = field(default=0, init=False, repr=False)

    def __post_init__(self) -> None:
        self._check_options()

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options, for scikit-learn's `clone` and searches. Weights are not among them."""
        return {option.name: getattr(self, option.name) for option in fields(self) if option.init}

    def set_params(self, **options: Any) -> "MarginModel":
        known = self.get_params()
        for name in options.keys() - known:
            raise unknown("option", name, known)
        for name, value in options.items():
            setattr(self, name, value)
        return self

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import Tags, TargetTags  # only scikit-learn calls this

        return Tags(estimator_type=None, target_tags=TargetTags(required=True))

    def save(self, path: Path) -> None:
        """Write the weights and options, but no functions."""
        data = self._file()
        with open_output(path) as file:
            file.write(data)

    # A pickle holds the parameters and the saved file, so it opens in every later release.
    def __getstate__(self) -> dict[str, Any]:
        state = {name: x for name, x in vars(self).items() if name not in ("_fitted", "_weights")}
        with suppress(ModelError):  # it has no weights yet
            state["file"] = self._file()
        return state

    def _file(self) -> bytes:
        raise NotImplementedError

    def _check_options(self) -> None:
        checked("C", self.C, float, POSITIVE)
        checked("epsilon", self.epsilon, float, POSITIVE)
        checked("max_iterations", self.max_iterations, int, "[1, inf)")
        checked("seed", self.seed, int, "[0, inf)")
        if self.n_threads is not None:
            checked("n_threads", self.n_threads, int, "[1, inf)")

    def _solve(
        self, layout: Layout, truth: Truth, nonnegative: Array, held_out: range = range(0)
    ) -> Round:
        """Train on the sequences outside `held_out`."""
        n = len(layout.bounds) - 1
        costs = np.full(n, self.C / (n - len(held_out)))
        costs[held_out.start : held_out.stop] = 0
        rounds = minimise(layout, truth, costs, Team(self.n_threads), self.seed, nonnegative)
        while not is_solved(last := next(rounds), self.C, self.epsilon):
            if last.number == self.max_iterations:
                warnings.warn(
                    f"stopped at max_iterations={last.number} with a gap of "
                    f"{last.gap / self.C:.3g}, where epsilon is {self.epsilon:g}",
                    RuntimeWarning,
                    stacklevel=4 if held_out else 3,
                )
                break
        return last

    def _held_out_labels(
        self, layout: Layout, truth: Truth, nonnegative: Array, blocks: list[range]
    ) -> Array:
        """Each block's labels, from a model trained on all other sequences, end to end."""
        team = Team(self.n_threads)
        found = []
        for block in blocks:
            weights = self._solve(layout, truth, nonnegative, block).weights
            found.append(decode(layout, weights, team, block))
        return np.concatenate(found)

    def _record(self, last: Round) -> None:
        self.objective_, self.gap_, self.n_iterations_ = last.objective, last.gap, last.number


def check_paired(sequences: Sized, answers: Sized, training: bool = False) -> None:
    if len(sequences) != len(answers):
        raise DataError(f"got {len(sequences)} sequences but answers for {len(answers)}")
    if training and not len(sequences):
        raise DataError("there are no sequences to train on")


def read_weights(weights: Any, n: int) -> Array:
    """A read-only float64 [n] copy. -inf is let through."""
    try:
        array = np.array(weights, np.float64)
    except (TypeError, ValueError) as error:
        raise OptionError(f"weights must be numbers: {error}") from None
    if array.shape != (n,):
        raise OptionError(f"weights must have shape ({n},), not {array.shape}")
    for j in np.flatnonzero(~(np.abs(array) <= WEIGHT) & (array != -np.inf)):
        raise OptionError(f"weight {j} is {array[j]}; the largest size allowed is {WEIGHT:g}")
    array.flags.writeable = False
    return array


def held_out_blocks(n_sequences: int, folds: int) -> list[range]:
    """dlib's folds: equal blocks in order. The last n_sequences % folds are never tested."""
    checked("folds", folds, int, f"[2, {n_sequences}]")
    size = n_sequences // folds
    return [range(fold * size, (fold + 1) * size) for fold in range(folds)]


def batches(lengths: list[int], most: int = BATCH_TOKENS) -> Iterator[slice]:
    """Runs of sequences with about `most` tokens each."""
    begin = tokens = 0
    for end, length in enumerate(lengths, 1):
        tokens += length
        if tokens >= most or end == len(lengths):
            yield slice(begin, end)
            begin, tokens = end, 0
