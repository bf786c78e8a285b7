"""Accuracy, and precision, recall and F1 per label and per entity."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.errors import DataError
from wapyti.evaluation.schemes import Scheme, detect_scheme, read_scheme, spans
from wapyti.features.labelled import read_labelled
from wapyti.features.reading import Reading
from wapyti.features.strings import to_bytes, to_str
from wapyti.files import Path
from wapyti.plots import plot_confusion, printable


class Counts(NamedTuple):
    """Of tokens or of entities. A rate with nothing to divide by is 0."""

    gold: int
    predicted: int
    correct: int

    @property
    def precision(self) -> float:
        return self.correct / max(self.predicted, 1)

    @property
    def recall(self) -> float:
        return self.correct / max(self.gold, 1)

    @property
    def f1(self) -> float:
        return 2 * self.correct / max(self.gold + self.predicted, 1)

    def as_dict(self) -> dict[str, float]:
        return {"precision": self.precision, "recall": self.recall, "f1": self.f1, **self._asdict()}


@dataclass(frozen=True, eq=False)
class Report:
    """How predictions compare with gold labels. Rates are fractions, and `str` gives tables.

    `precision`, `recall` and `f1` are over all entities. One is correct if its type and both of
    its ends are.
    """

    scheme: str
    labels: dict[str, Counts]  # tokens, by label
    entities: dict[str, Counts]  # by type
    confusion: Array  # int64 [gold, predicted], both in the order of `labels`
    sequences: int
    correct_sequences: int

    @property
    def all_tokens(self) -> Counts:
        return _total(self.labels)

    @property
    def all_entities(self) -> Counts:
        return _total(self.entities)

    @property
    def accuracy(self) -> float:
        return self.all_tokens.recall

    @property
    def sequence_accuracy(self) -> float:
        return self.correct_sequences / max(self.sequences, 1)

    @property
    def precision(self) -> float:
        return self.all_entities.precision

    @property
    def recall(self) -> float:
        return self.all_entities.recall

    @property
    def f1(self) -> float:
        return self.all_entities.f1

    def plot(self, path: Path) -> None:
        """Draw the confusion matrix, in the format that the file's extension names."""
        plot_confusion(list(self.labels), self.confusion, path)

    def as_dict(self) -> dict[str, Any]:
        """What `wapyti eval --json` prints. `confusion[gold][predicted]` leaves out zeros."""
        names = list(self.labels)
        return {
            "accuracy": self.accuracy,
            "precision": self.precision,
            "recall": self.recall,
            "f1": self.f1,
            "sequence_accuracy": self.sequence_accuracy,
            "tokens": self.all_tokens.gold,
            "sequences": self.sequences,
            "scheme": self.scheme,
            "labels": {name: counts.as_dict() for name, counts in self.labels.items()},
            "entities": {name: counts.as_dict() for name, counts in self.entities.items()},
            "confusion": {
                name: {names[y]: int(row[y]) for y in np.flatnonzero(row)}
                for name, row in zip(names, self.confusion, strict=True)
            },
        }

    def __str__(self) -> str:
        entities = [(name or "(untyped)", counts) for name, counts in self.entities.items()]
        tables = {
            "Label": list(self.labels.items()),
            f"Entity ({self.scheme})": [*entities, ("(all)", self.all_entities)],
        }
        names = [*tables, *(name for rows in tables.values() for name, _ in rows)]
        width = max(len(printable(name)) for name in names)
        lines = []
        for title, rows in tables.items():
            lines.append(f"{title:{width}}  precision   recall       F1       gold  predicted")
            lines += [
                f"{printable(name):{width}}  {c.precision:9.2%}{c.recall:9.2%}{c.f1:9.2%}"
                f"{c.gold:11}{c.predicted:11}"
                for name, c in rows
            ]
            lines.append("")
        lines.append(f"Token accuracy    {self.accuracy:7.2%} of {self.all_tokens.gold}")
        lines.append(f"Sequence accuracy {self.sequence_accuracy:7.2%} of {self.sequences}")
        lines.append(f"Entity F1         {self.f1:7.2%}")
        return "\n".join(lines)


def evaluate(
    gold: Iterable[Sequence[str]], predicted: Iterable[Sequence[str]], scheme: str = "auto"
) -> Report:
    """Compare two lists of label sequences.

    `scheme` is "bio", "bilou" (also BIOES), "grobid", "plain", or "auto" to tell from the labels.
    """
    gold, predicted = list(gold), list(predicted)
    if len(gold) != len(predicted):
        raise DataError(f"{len(gold)} gold sequences, but {len(predicted)} predicted ones")
    numbers: dict[str, int] = {}
    sides: tuple[list[int], list[int]] = [], []
    bounds = [0]
    for number, pair in enumerate(zip(gold, predicted, strict=True)):
        for labels, ids in zip(pair, sides, strict=True):
            if isinstance(labels, str) or not hasattr(labels, "__len__"):
                raise DataError(f"sequence {number}: expected a list of labels, got {labels!r}")
            for position, label in enumerate(labels):
                if not isinstance(label, str):
                    place = f"sequence {number}, position {position}"
                    raise DataError(f"{place}: a label must be a str, not {label!r}")
                ids.append(numbers.setdefault(label, len(numbers)))
        if len(pair[0]) != len(pair[1]):
            cause = f"{len(pair[0])} gold labels, but {len(pair[1])} predicted ones"
            raise DataError(f"sequence {number}: {cause}")
        bounds.append(len(sides[0]))
    gold_ids, predicted_ids = np.array(sides, np.int32)
    return score(list(map(to_bytes, numbers)), gold_ids, predicted_ids, np.array(bounds), scheme)


def evaluate_file(
    path: Path,
    scheme: str = "auto",
    *,
    format: str | None = None,
    skip: str | None = None,
    target: str | None = None,
    progress: Callable[[int], object] | None = None,
) -> Report:
    """Score a file whose last two columns are gold and predicted labels, as `label` writes it.

    The output of `label -s` is read too, and with `-n` its best paths are scored. `progress`
    is told the bytes of each read.
    """
    if (format, skip, target) != (None, None, None):
        path = Reading(format, skip, target).of(path)
    return score(*read_labelled(path, progress), scheme)


def score(
    labels: Sequence[bytes],
    gold_ids: Array,
    predicted_ids: Array,
    bounds: Array,
    scheme: str = "auto",
) -> Report:
    """Compare gold_ids[T] and predicted_ids[T], which index `labels` and are cut at bounds[S + 1].

    Labels and entity types that occur on neither side are left out of the report.
    """
    for ids in gold_ids, predicted_ids:
        if len(ids) != bounds[-1] or ((ids < 0) | (ids >= len(labels))).any():
            raise DataError("every token needs a known gold label and a predicted one")
    name = detect_scheme(labels) if scheme == "auto" else scheme
    wrong = gold_ids != predicted_ids
    by_label = _count(labels, gold_ids, predicted_ids, gold_ids[~wrong])
    by_type = _count_entities(read_scheme(labels, name), gold_ids, predicted_ids, bounds)

    places = {label: place for place, label in enumerate(by_label)}
    place_of = np.array([places.get(to_str(label), 0) for label in labels], np.int64)
    n = len(places)
    confusion = np.bincount(place_of[gold_ids] * n + place_of[predicted_ids], minlength=n * n)
    mistakes = np.diff(np.searchsorted(np.flatnonzero(wrong), bounds))
    correct = int(np.count_nonzero(mistakes == 0))
    return Report(name, by_label, by_type, confusion.reshape(n, n), len(mistakes), correct)


def _count_entities(
    scheme: Scheme, gold_ids: Array, predicted_ids: Array, bounds: Array
) -> dict[str, Counts]:
    begins, ends, types = spans(scheme, gold_ids, bounds)
    found_begins, found_ends, found_types = spans(scheme, predicted_ids, bounds)
    _, own, found = np.intersect1d(begins, found_begins, assume_unique=True, return_indices=True)
    correct = own[(ends[own] == found_ends[found]) & (types[own] == found_types[found])]
    return _count(scheme.types, types, found_types, types[correct])


def _count(
    names: Sequence[bytes], gold: Array, predicted: Array, correct: Array
) -> dict[str, Counts]:
    """How often each name's index is in each array, sorted by name."""
    columns = [
        np.bincount(ids, minlength=len(names)).tolist() for ids in (gold, predicted, correct)
    ]
    rows = sorted(zip(names, *columns, strict=True))
    return {to_str(name): Counts(*counts) for name, *counts in rows if any(counts)}


def _total(rows: dict[str, Counts]) -> Counts:
    return Counts(*(sum(row[column] for row in rows.values()) for column in range(3)))
