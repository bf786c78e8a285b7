"""A sequence labeler over the user's own feature function, as in dlib."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, InitVar, dataclass, field
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wapyti.choices import checked
from wapyti.compiled.jit import Array
from wapyti.compiled.rows import starts_of
from wapyti.compiled.threads import Team
from wapyti.errors import DataError, ModelError, OptionError
from wapyti.estimators.archive import parse_archive, write_archive
from wapyti.estimators.listing import ArrayLister, Features, Lister, Reject
from wapyti.estimators.margin import (
    BATCH_TOKENS,
    NONNEGATIVE,
    MarginModel,
    batches,
    check_paired,
    held_out_blocks,
    read_weights,
)
from wapyti.features.memory import check_labels
from wapyti.features.vectors import MOST_FEATURES, Collector, lengths_of, place_of
from wapyti.files import Path, read_bytes
from wapyti.objectives.margin.hinge import Truth, decode
from wapyti.objectives.margin.histories import (
    MOST_STATES,
    HistoryLayout,
    count_cells,
    make_history_layout,
)

Labels = Sequence[Sequence[int]]
_SAVED = "n_features n_labels order n_nonnegative loss C epsilon max_iterations seed".split()


@dataclass(eq=False)
class SequenceLabeler(MarginModel):
    """Gives each position a label from 0 to n_labels - 1, by a structural SVM.

    A labelling scores the sum over positions of weights . features(sequence, labels, position).

    Args:
        features: Gets the whole sequence (anything with a length), the labels at position,
            position - 1, ... (order + 1 of them, or fewer near the start) and the position. Returns
            or yields indices, (index, value) pairs, or a dict. Repeated indices add up.
        n_features: The number of weights.
        n_labels: The number of labels.
        order: How many earlier labels `features` sees.
        reject: Takes the same arguments, and returns True to rule that history out.
        vectorized: Both functions get many histories at once: each label and the position are
            integer arrays that broadcast together, as must the indices, values and verdicts.
        n_nonnegative: Training keeps this many of the first weights at 0 or above.
        loss: [n_labels], the cost of a wrong token by its gold label. All 1 by default.
        weights: [n_features], to predict without training. They may hold -inf.

    The other options are those of `MarginModel`. Pickling needs functions that can be pickled.
    """

    features: Features
    _: KW_ONLY
    n_features: int
    n_labels: int
    order: int = 1
    reject: Reject | None = None
    vectorized: bool = False
    n_nonnegative: int = 0
    loss: Sequence[float] | None = None
    weights: InitVar[ArrayLike | None] = None
    _weights: Array | None = field(default=None, init=False, repr=False)

    def __post_init__(self, weights: ArrayLike | None) -> None:
        self._check_options()
        if weights is not None:
            self._weights = read_weights(weights, self.n_features)

    @property
    def weights_(self) -> Array:
        """float64 [n_features], read-only."""
        if self._weights is None:
            raise ModelError("the labeler has no weights: call fit, or pass weights")
        return self._weights

    def fit(self, X: Sequence[Any], y: Labels) -> "SequenceLabeler":
        """Train on sequences X and their labels y, a list of integers for each."""
        last = self._solve(*self._problem(X, y))
        self._weights = read_weights(last.weights, self.n_features)
        self._record(last)
        return self

    def predict(self, X: Sequence[Any]) -> list[list[int]]:
        """The best labels of each sequence. Ties go to the lowest label."""
        self._check_options()
        weights, team = self.weights_, Team(self.n_threads)
        if len(weights) != self.n_features:
            raise OptionError(f"n_features is {self.n_features}, but {len(weights)} were trained")
        X, found = list(X), []
        most = max(1, 16 * BATCH_TOKENS // self.n_labels ** (self.order + 1))
        for batch in batches(lengths_of(X), most):
            layout = self._encode(X[batch], batch.start, weights)
            chosen = range(batch.stop - batch.start)
            labels = decode(layout, weights, team, chosen, batch.start).tolist()
            found += [labels[begin:end] for begin, end in pairwise(layout.bounds)]
        return found

    def predict_single(self, sequence: Any) -> list[int]:
        """The best labels of one sequence."""
        return self.predict([sequence])[0]

    def confusion_matrix(self, X: Sequence[Any], y: Labels) -> Array:
        """int64 [gold, predicted] token counts. Gold labels of n_labels or more are skipped."""
        check_paired(X, y)
        gold = _read_labels(y, lengths_of(X), None)
        predicted = np.array([label for labels in self.predict(X) for label in labels], np.int64)
        return self._count(gold, predicted)

    def score(self, X: Sequence[Any], y: Labels) -> float:
        """The share of tokens that are labelled right."""
        counts = self.confusion_matrix(X, y)
        return float(counts.trace() / counts.sum()) if counts.any() else 1.0

    def cross_validate(self, X: Sequence[Any], y: Labels, folds: int) -> Array:
        """The confusion matrix, summed over dlib's folds. This labeler's weights do not change."""
        blocks = held_out_blocks(len(X), folds)
        layout, truth, nonnegative = self._problem(X, y)
        predicted = self._held_out_labels(layout, truth, nonnegative, blocks)
        gold = truth.path[: layout.bounds[blocks[-1].stop]].astype(np.int64) % self.n_labels
        return self._count(gold, predicted)

    def _file(self) -> bytes:
        options = {name: getattr(self, name) for name in _SAVED}
        options["rejects"] = self.reject is not None
        return write_archive("SequenceLabeler", options, self.weights_)

    @classmethod
    def load(
        cls, path: Path, features: Features, reject: Reject | None = None, vectorized: bool = False
    ) -> "SequenceLabeler":
        """Read what `save` wrote, given the functions that it was trained with."""

        def build(rejects: bool, **options: Any) -> "SequenceLabeler":
            if rejects and reject is None:
                raise OptionError("it was saved with a reject function, so pass that too")
            return cls(features, reject=reject, vectorized=vectorized, **options)

        return parse_archive(read_bytes(path), path, "SequenceLabeler", build)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if file := vars(self).pop("file", None):
            self._weights = parse_archive(
                file, "pickle", "SequenceLabeler", lambda weights, **_: weights
            )
        if self._weights is not None:  # 0.1.1 pickled the array itself
            self._weights = read_weights(self._weights, len(self._weights))

    def _check_options(self) -> None:
        super()._check_options()
        if not callable(self.features) or not (self.reject is None or callable(self.reject)):
            raise OptionError("features and reject must be functions")
        checked("vectorized", self.vectorized, bool)
        checked("n_features", self.n_features, int, f"[1, {MOST_FEATURES}]")
        checked("n_labels", self.n_labels, int, f"[1, {MOST_STATES}]")
        checked("order", self.order, int, f"[0, {MOST_STATES}]")
        checked("n_nonnegative", self.n_nonnegative, int, f"[0, {self.n_features}]")
        if int(self.n_labels) ** int(self.order) > MOST_STATES:
            raise OptionError(f"n_labels ** order must be at most {MOST_STATES}")
        if self.loss is not None:
            if np.shape(self.loss) != (self.n_labels,):
                raise OptionError(f"loss must have {self.n_labels} entries, one per label")
            for label, loss in enumerate(self.loss):
                checked(f"loss[{label}]", loss, float, NONNEGATIVE)

    def _problem(self, X: Sequence[Any], y: Labels) -> tuple[HistoryLayout, Truth, Array]:
        self._check_options()
        check_paired(X, y, training=True)
        labels = _read_labels(y, lengths_of(X), self.n_labels)
        layout = self._encode(X)
        for token in np.flatnonzero(layout.rejected[layout.cells[:-1] + layout.cells_of(labels)]):
            raise DataError(f"{place_of(layout.bounds, int(token))}: the gold labels are rejected")
        losses = np.ones(self.n_labels) if self.loss is None else np.array(self.loss, np.float64)
        nonnegative = np.arange(self.n_features if self.n_nonnegative else 0) < self.n_nonnegative
        return layout, Truth(layout.states_of(labels), losses), nonnegative

    def _encode(
        self, X: Sequence[Any], offset: int = 0, weights: Array | None = None
    ) -> HistoryLayout:
        """The features of every history at every position."""
        n_labels, order = int(self.n_labels), int(self.order)
        bounds = starts_of(lengths_of(X))
        cells = count_cells(bounds, n_labels, order)
        collector = Collector(
            lambda cell: place_of(bounds, int(np.searchsorted(cells, cell, "right")) - 1, offset)
        )
        lister = ArrayLister if self.vectorized else Lister
        flags = lister(self.features, self.reject, n_labels, order, collector).run(X)
        rows = collector.finish(self.n_features)
        if weights is not None and len(rows.values):
            for k in np.flatnonzero((rows.values < 0) & np.isinf(weights[rows.ids])):
                raise collector.error_at(
                    int(k), f"feature {rows.ids[k]} is negative, its weight -inf"
                )
        return make_history_layout(bounds, rows, flags, n_labels, order, int(self.n_features))

    def _count(self, gold: Array, predicted: Array) -> Array:
        k, known = self.n_labels, gold < self.n_labels
        return np.bincount(gold[known] * k + predicted[known], minlength=k * k).reshape(k, k)


def _read_labels(y: Labels, lengths: list[int], n_labels: int | None) -> Array:
    """int64 [tokens]. With no `n_labels` any label from 0 up will do."""
    limit = n_labels or MOST_FEATURES
    flat: list[int] = []
    for s, (labels, length) in enumerate(zip(y, lengths, strict=True)):
        check_labels(labels, length, s)
        for t, label in enumerate(labels):
            if not isinstance(label, Integral) or not 0 <= label < limit:
                raise DataError(
                    f"sequence {s}, position {t}: "
                    f"the label must be an integer from 0 to {limit - 1}, not {label!r}"
                )
            flat.append(label)
    return np.array(flat, np.int64)
