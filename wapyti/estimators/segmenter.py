"""A sequence segmenter over a window of feature vectors, as in dlib."""

import threading
from collections.abc import Sequence
from dataclasses import InitVar, dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wapyti.capacity import require
from wapyti.choices import checked
from wapyti.compiled.jit import Array
from wapyti.compiled.threads import Team
from wapyti.errors import DataError, ModelError, OptionError
from wapyti.estimators.archive import parse_archive, write_archive
from wapyti.estimators.margin import (
    NONNEGATIVE,
    MarginModel,
    batches,
    check_paired,
    held_out_blocks,
    read_weights,
)
from wapyti.estimators.short_sequences import ShortSegmenter
from wapyti.estimators.tags import OUTSIDE, Span, SpanType, Tags, read_spans, types_of
from wapyti.estimators.windows import Window
from wapyti.features.vectors import MOST_FEATURES, lengths_of, read_vectors
from wapyti.files import Path, read_bytes
from wapyti.lattice.rules import Rules
from wapyti.lattice.table import Tables, make_tables
from wapyti.lattice.weights import Weights
from wapyti.objectives.margin.blocks import BlockLayout, make_block_layout
from wapyti.objectives.margin.hinge import Truth, decode
from wapyti.solvers.frank_wolfe import NO_BOUNDS

Spans = Sequence[Sequence[Span]]
_TRAINING = (
    "allow_negative_weights miss_loss false_alarm_loss C epsilon max_iterations seed".split()
)


class SpanScores(NamedTuple):
    """Over all sequences. A hit has both ends and the type right; a share of nothing is 1."""

    precision: float
    recall: float
    f1: float


class _Problem(NamedTuple):
    layout: BlockLayout
    truth: Truth
    nonnegative: Array
    window: Window
    tags: Tags
    spans: Spans


class _Fitted(NamedTuple):
    """All that prediction reads, so that it can be replaced in one assignment."""

    window: Window
    tags: Tags
    rules: Rules
    weights: Weights
    tables: Tables
    threads: Any = None  # a threading.local, for each one's ShortSegmenter


@dataclass(kw_only=True, eq=False)
class SequenceSegmenter(MarginModel):
    """Finds disjoint spans in sequences of feature vectors, by a structural SVM.

    A sequence is a [tokens, features] array, nested list or SciPy sparse matrix, or a list with a
    dict or a list of (index, value) pairs per token; dlib's own classes will do.
    A span is (begin, end), with `end` excluded,
    or (begin, end, type), where the type is a str or an int.

    Args:
        scheme: "bio" or "bilou", which also marks last and lone tokens.
        window_size: How many vectors a token sees, from position - window_size // 2 on.
        high_order: Give the window's features a weight per pair of tags too.
        allow_negative_weights: If False, only transitions and biases may be negative.
        miss_loss: The cost of a wrong tag on each token of a gold span.
        false_alarm_loss: The cost of a wrong tag on each other token.
        n_features: The length of the vectors. By default, the training data decide.
        types: The spans' types. By default, those of the training data, sorted.
        weights: A vector in dlib's layout, to predict without training. Needs `n_features`.

    The other options are those of `MarginModel`.
    """

    scheme: str = "bio"
    window_size: int = 5
    high_order: bool = True
    allow_negative_weights: bool = True
    miss_loss: float = 1.0
    false_alarm_loss: float = 1.0
    n_features: int | None = None
    types: Sequence[SpanType] | None = None
    weights: InitVar[ArrayLike | None] = None
    _fitted: _Fitted | None = field(default=None, init=False, repr=False)

    def __post_init__(self, weights: ArrayLike | None) -> None:
        self._check_options()
        if weights is not None:
            if self.n_features is None:
                raise OptionError("weights need n_features")
            tags = Tags(self.scheme, self.types or ())
            window = self._window(self.n_features, tags)
            vector = read_weights(weights, window.n_weights)
            if np.isinf(vector).any():
                raise OptionError("a segmenter's weights must be finite")
            self._adopt(window, tags, window.from_dlib(vector))

    @property
    def weights_(self) -> Array:
        """A float64 copy of the weights, in dlib's layout."""
        return self._model.window.to_dlib(self._model.weights)

    @property
    def n_features_(self) -> int:
        return self._model.window.n_features

    @property
    def types_(self) -> tuple[SpanType, ...]:
        """The types in the order of their tags; empty if spans have none."""
        return self._model.tags.types

    def fit(self, X: Sequence[Any], spans: Spans) -> "SequenceSegmenter":
        """Train on sequences X and a list of spans for each, in any order."""
        problem = self._problem(list(X), list(spans))
        last = self._solve(problem.layout, problem.truth, problem.nonnegative)
        self._adopt(problem.window, problem.tags, problem.layout.sparse(last.weights))
        self._record(last)
        return self

    def predict(self, X: Sequence[Any]) -> list[list[Span]]:
        """The spans of each sequence, sorted."""
        window, tags, rules, _, tables, _ = self._model
        X, team, found = list(X), Team(self.n_threads), []
        for batch in batches(lengths_of(X)):
            bounds, vectors, _ = read_vectors(X[batch], window.n_features, batch.start)
            layout = make_block_layout(
                bounds, *window.observe(bounds, vectors), 0, len(tags), rules
            )
            best = decode(layout, tables, team, range(len(bounds) - 1), batch.start)
            found += tags.decode(best, bounds)
        return found

    def predict_single(self, sequence: Any) -> list[Span]:
        """The spans of one sequence, sorted."""
        model = self._model
        try:
            short = model.threads.short
        except AttributeError:
            short = ShortSegmenter(model.window, model.tags, model.rules, model.tables)
            model.threads.short = short
        spans = short.segment(sequence)
        return self.predict([sequence])[0] if spans is None else spans

    def evaluate(self, X: Sequence[Any], spans: Spans) -> SpanScores:
        """Precision, recall and F1 against the gold spans."""
        check_paired(X, spans)
        return _compare(read_spans(spans, lengths_of(X)), self.predict(X))

    def score(self, X: Sequence[Any], spans: Spans) -> float:
        """F1 against the gold spans."""
        return self.evaluate(X, spans).f1

    def cross_validate(self, X: Sequence[Any], spans: Spans, folds: int) -> SpanScores:
        """Scores pooled over dlib's folds. This segmenter's weights do not change."""
        blocks = held_out_blocks(len(X), folds)
        layout, truth, nonnegative, _, tags, gold = self._problem(X, spans)
        best = self._held_out_labels(layout, truth, nonnegative, blocks)
        tested = blocks[-1].stop
        found = tags.decode(best, layout.bounds[: tested + 1])
        return _compare(gold[:tested], found)

    def _file(self) -> bytes:
        window, tags = self._model.window, self._model.tags
        options = {name: getattr(self, name) for name in _TRAINING}
        options.update(scheme=tags.scheme, types=tags.types, n_features=window.n_features)
        options.update(window_size=window.size, high_order=window.high_order)
        return write_archive("SequenceSegmenter", options, self.weights_)

    @classmethod
    def load(cls, path: Path) -> "SequenceSegmenter":
        """Read what `save` wrote."""
        return parse_archive(read_bytes(path), path, "SequenceSegmenter", cls)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if file := vars(self).pop("file", None):
            self._fitted = parse_archive(
                file, "pickle", "SequenceSegmenter", SequenceSegmenter
            )._model
        elif old := self._fitted:  # 0.1.1 pickled its internals, which may have changed since
            self._adopt(old.window, Tags(old.tags.scheme, old.tags.types), old.weights)

    @property
    def _model(self) -> _Fitted:
        if self._fitted is None:
            raise ModelError("the segmenter has no weights: call fit, or pass weights")
        return self._fitted

    def _adopt(self, window: Window, tags: Tags, weights: Weights) -> None:
        tables = make_tables(weights, window.constant + 1, len(tags), Team(self.n_threads))
        self._fitted = _Fitted(window, tags, tags.rules(), weights, tables, threading.local())

    def _check_options(self) -> None:
        super()._check_options()
        if self.scheme not in ("bio", "bilou"):
            raise OptionError(f"scheme must be 'bio' or 'bilou', not {self.scheme!r}")
        checked("window_size", self.window_size, int, "[1, inf)")
        checked("miss_loss", self.miss_loss, float, NONNEGATIVE)
        checked("false_alarm_loss", self.false_alarm_loss, float, NONNEGATIVE)
        if self.n_features is not None:
            checked("n_features", self.n_features, int, "[1, inf)")
        if self.types is not None and not (
            isinstance(self.types, (list, tuple))
            and all(isinstance(name, (str, int)) for name in self.types)
            and len(set(self.types)) == len(self.types)
        ):
            raise OptionError(f"types must be a list of distinct str or int, not {self.types!r}")

    def _window(self, n_features: int, tags: Tags) -> Window:
        window = Window(int(self.window_size), int(n_features), len(tags), bool(self.high_order))
        if window.constant >= MOST_FEATURES:
            raise OptionError(f"window_size * n_features must be below {MOST_FEATURES}")
        require(16 * window.constant, "the window", "number the features without gaps")
        return window

    def _problem(self, X: Sequence[Any], spans: Spans) -> _Problem:
        self._check_options()
        check_paired(X, spans, training=True)
        bounds, vectors, n_features = read_vectors(X, self.n_features)
        if n_features == 0:
            raise DataError("the sequences have no features")
        gold = read_spans(spans, np.diff(bounds).tolist())
        tags = Tags(self.scheme, types_of(gold) if self.types is None else self.types)
        window = self._window(n_features, tags)
        observed = window.observe(bounds, vectors)
        layout = make_block_layout(bounds, *observed, window.constant + 1, len(tags), tags.rules())
        losses = np.full(len(tags), self.miss_loss, np.float64)
        losses[OUTSIDE] = self.false_alarm_loss
        nonnegative = NO_BOUNDS
        if not self.allow_negative_weights:
            nonnegative = layout.by_weight(np.arange(window.constant + 1) < window.constant)
        return _Problem(
            layout, Truth(tags.encode(gold, bounds), losses), nonnegative, window, tags, gold
        )


def _compare(gold: Spans, found: Spans) -> SpanScores:
    hits = sum(len(set(a) & set(b)) for a, b in zip(gold, found, strict=True))
    n_gold, n_found = sum(map(len, gold)), sum(map(len, found))
    precision, recall = hits / n_found if n_found else 1.0, hits / n_gold if n_gold else 1.0
    both = precision + recall
    return SpanScores(precision, recall, 2 * precision * recall / both if both else 0.0)
