"""Accuracy, and precision, recall and F1 per label and per entity."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.evaluation.tables import aligned, shown, some_of
from wapyti.files import Path
from wapyti.plots import plot_confusion


class Rates(NamedTuple):
    precision: float
    recall: float
    f1: float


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
    its ends are. Under the plain scheme an entity is a run of one label, which means little for
    tags such as parts of speech, so `str` shows those only if the scheme was named.
    """

    scheme: str
    _labels: dict[str, Counts]
    _entities: dict[str, Counts]
    _cells: Array  # int64 [n, 3]: gold, predicted and count, where `confusion` is not 0
    sequences: int
    correct_sequences: int
    _strays: list[str]
    has_entities: bool  # false for labels that were found to be plain

    @property
    def labels(self) -> dict[str, Counts]:
        """Tokens, by label. Like every list and dict here, it is the caller's own."""
        return dict(self._labels)

    @property
    def entities(self) -> dict[str, Counts]:
        """By type."""
        return dict(self._entities)

    @property
    def strays(self) -> list[str]:
        """Labels that count as outside, since they are no tags of the scheme."""
        return list(self._strays)

    @property
    def confusion(self) -> Array:
        """int64 [gold, predicted], both in the order of `labels`."""
        matrix = np.zeros((len(self.labels), len(self.labels)), np.int64)
        matrix[self._cells[:, 0], self._cells[:, 1]] = self._cells[:, 2]
        return matrix

    @property
    def macro_labels(self) -> Rates:
        """The mean of each rate over the labels, so that rare ones weigh as much as common ones."""
        return _mean(self.labels)

    @property
    def macro_entities(self) -> Rates:
        """The same over the entity types."""
        return _mean(self.entities)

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
        plot_confusion(list(self.labels), self._cells, path)

    def summary(self) -> dict[str, Any]:
        """The figures that are not by label or type."""
        return {
            "accuracy": self.accuracy,
            "precision": self.precision,
            "recall": self.recall,
            "f1": self.f1,
            "sequence_accuracy": self.sequence_accuracy,
            "macro": {
                "labels": self.macro_labels._asdict(),
                "entities": self.macro_entities._asdict(),
            },
            "tokens": self.all_tokens.gold,
            "sequences": self.sequences,
            "scheme": self.scheme,
            "strays": self.strays,
        }

    def as_dict(self) -> dict[str, Any]:
        """What `wapyti eval --json` prints. `confusion[gold][predicted]` leaves out zeros."""
        names = list(self.labels)
        confusion: dict[str, dict[str, int]] = {name: {} for name in names}
        for gold, predicted, count in self._cells.tolist():
            confusion[names[gold]][names[predicted]] = count
        return {
            **self.summary(),
            "labels": {name: counts.as_dict() for name, counts in self.labels.items()},
            "entities": {name: counts.as_dict() for name, counts in self.entities.items()},
            "confusion": confusion,
        }

    @property
    def unit(self) -> str:
        """What the text calls an entity."""
        return "Run" if self.scheme == "plain" else "Entity"

    def scheme_note(self) -> str:
        """The scheme that was used, and what it left out."""
        if not self.has_entities:
            return "plain, so scored by token; --scheme plain also scores runs of one label"
        strays = f"; counted as outside: {some_of(self.strays)}" if self.strays else ""
        return self.scheme + strays

    def __str__(self) -> str:
        rows = _table("Label", self.labels)
        if self.has_entities:
            rows += [[], *_table(f"{self.unit} ({self.scheme})", self.entities)]
            rows.append(_row("(all)", self.all_entities))
        lines = [
            aligned(rows),
            "",
            f"Scheme            {self.scheme_note()}",
            f"Token accuracy    {self.accuracy:7.2%} of {self.all_tokens.gold}",
            f"Sequence accuracy {self.sequence_accuracy:7.2%} of {self.sequences}",
        ]
        return "\n".join(lines + [f"{self.unit + ' F1':18}{self.f1:7.2%}"] * self.has_entities)


def _table(title: str, rows: dict[str, Counts]) -> list[list[str]]:
    return [
        [title, "precision", "recall", "F1", "gold", "predicted"],
        *(_row(shown(name) or "(untyped)", counts) for name, counts in rows.items()),
        ["(macro)", *(f"{rate:.2%}" for rate in _mean(rows)), "", ""],
    ]


def _row(name: str, counts: Counts) -> list[str]:
    rates = counts.precision, counts.recall, counts.f1
    return [name, *(f"{rate:.2%}" for rate in rates), str(counts.gold), str(counts.predicted)]


def _mean(rows: dict[str, Counts]) -> Rates:
    sums = (sum(getattr(row, name) for row in rows.values()) for name in Rates._fields)
    return Rates(*(total / max(len(rows), 1) for total in sums))


def _total(rows: dict[str, Counts]) -> Counts:
    return Counts(*(sum(row[column] for row in rows.values()) for column in range(3)))
