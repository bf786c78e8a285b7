"""Whether a new model is better than an old one, from their labels for the same data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.errors import DataError, show
from wapyti.evaluation.report import Counts, Report
from wapyti.evaluation.schemes import read_scheme
from wapyti.evaluation.scoring import number_labels, score
from wapyti.evaluation.significance import p_values
from wapyti.evaluation.tables import aligned, shown
from wapyti.features.labelled import Labelled, read_labelled
from wapyti.features.reading import Reading
from wapyti.features.strings import to_str
from wapyti.features.vocabulary import Vocabulary
from wapyti.files import Path, name_of
from wapyti.monitor import Monitor

MOST_SHOWN = 50  # broken tokens in the text


class Change(NamedTuple):
    """Of one label. `fixed` and `broken` count the tokens that have it as their gold label."""

    fixed: int
    broken: int
    old_f1: float
    new_f1: float


class Broken(NamedTuple):
    """A token that the old model had right and the new one has wrong."""

    line: int | None  # in the new file
    sequence: int
    position: int
    token: str | None
    gold: str
    predicted: str


@dataclass(frozen=True, eq=False)
class Comparison:
    """`str` gives tables.

    A p-value is the chance of a difference at least this large, in either direction, if the two
    models were equally good.
    """

    new: Report
    old: Report
    fixed: int  # tokens that only the new model has right
    broken: int  # and only the old
    changes: dict[str, Change]  # by label
    broken_tokens: list[Broken]
    p_value: float  # of token accuracy
    f1_p_value: float  # of entity F1
    file: str | None  # the new one

    def as_dict(self) -> dict[str, Any]:
        """What `wapyti eval --against --json` prints: the new model's report, and more."""
        return {
            "fixed": self.fixed,
            "broken": self.broken,
            "p_value": self.p_value,
            "f1_p_value": self.f1_p_value,
            **self.new.as_dict(),
            "old": self.old.as_dict(),
            "changes": {name: change._asdict() for name, change in self.changes.items()},
            "broken_tokens": [token._asdict() for token in self.broken_tokens],
        }

    def __str__(self) -> str:
        new, old = self.new, self.old
        rows = [["Label", "old F1", "new F1", "change", "fixed", "broken"]]
        rows += [
            [shown(name), *_moved(c.old_f1, c.new_f1), str(c.fixed), str(c.broken)]
            for name, c in self.changes.items()
            if c.fixed or c.broken or c.old_f1 != c.new_f1
        ]
        totals = [
            ["", "old", "new", "change", "p-value"],
            ["Token accuracy", *_moved(old.accuracy, new.accuracy), f"{self.p_value:.4f}"],
            ["Sequence accuracy", *_moved(old.sequence_accuracy, new.sequence_accuracy), ""],
            ["Macro F1 by label", *_moved(old.macro_labels.f1, new.macro_labels.f1), ""],
        ]
        if new.has_entities:
            totals.append([f"{new.unit} F1", *_moved(old.f1, new.f1), f"{self.f1_p_value:.4f}"])
        parts = [
            "\n".join(self._broken_lines()),
            aligned(rows) if len(rows) > 1 else "",
            aligned(totals),
            f"Scheme: {new.scheme_note()}\n"
            f"{self.fixed} fixed and {self.broken} broken, of {new.all_tokens.gold} tokens",
        ]
        return "\n\n".join(filter(None, parts))

    def _broken_lines(self) -> Iterable[str]:
        for line, sequence, position, token, gold, label in self.broken_tokens[:MOST_SHOWN]:
            place = f"{self.file}:{line}" if line else f"sequence {sequence}, position {position}"
            word = "" if token is None else f" {token}:"
            yield f"{shown(place)}:{shown(word)} {shown(gold)} became {shown(label)}"
        if self.broken > MOST_SHOWN:
            yield f"and {self.broken - MOST_SHOWN} more broken tokens; --json lists them all"


def _moved(old: float, new: float) -> list[str]:
    return [f"{old:.2%}", f"{new:.2%}", f"{100 * (new - old):+.2f}"]


def compare(
    gold: Iterable[Sequence[str]],
    new: Iterable[Sequence[str]],
    old: Iterable[Sequence[str]],
    scheme: str = "auto",
) -> Comparison:
    """Compare two models' label sequences with the gold ones, and with each other."""
    gold = list(gold)
    return _compare(number_labels(gold, new), number_labels(gold, old), scheme, None, "")


def compare_files(
    new: Path,
    old: Path,
    scheme: str = "auto",
    *,
    format: str | None = None,
    skip: str | None = None,
    target: str | None = None,
    monitor: Monitor | None = None,
) -> Comparison:
    """Compare two outputs of `label` for the same data, as `wapyti eval NEW --against OLD` does."""
    reading, sides = Reading(format, skip, target), []
    for path in new, old:
        with (monitor or Monitor()).reading(path) as advance:
            sides.append(read_labelled(reading.of(path), advance))
    return _compare(sides[0], sides[1], scheme, name_of(new), name_of(old))


def _compare(
    new: Labelled, old: Labelled, scheme: str, new_name: str | None, old_name: str
) -> Comparison:
    labels = list(dict.fromkeys(new.labels + old.labels))  # the new side keeps its numbers
    numbers = {label: y for y, label in enumerate(labels)}
    renumbered = np.array([numbers[label] for label in old.labels], np.int32)
    old = old._replace(gold=renumbered[old.gold], predicted=renumbered[old.predicted])
    if new_name is not None:
        _check_same_data(new, old, labels, new_name, old_name)
    gold, bounds, sides = new.gold, new.bounds, (new.predicted, old.predicted)
    reports = [score(labels, gold, predicted, bounds, scheme) for predicted in sides]
    now, before = (predicted == gold for predicted in sides)
    fixed, broken = np.flatnonzero(now & ~before), np.flatnonzero(before & ~now)

    names, nothing = list(map(to_str, labels)), Counts(0, 0, 0)
    counts = (np.bincount(gold[ts], minlength=len(labels)).tolist() for ts in (fixed, broken))
    by_label = reports[1].labels, reports[0].labels
    changes = {
        name: Change(won, lost, *(side.get(name, nothing).f1 for side in by_label))
        for name, won, lost in sorted(zip(names, *counts, strict=True))
    }
    chances = p_values(read_scheme(labels, scheme), bounds, gold, *sides)
    tokens = _describe(new, broken, names)
    moved = len(fixed), len(broken)
    return Comparison(reports[0], reports[1], *moved, changes, tokens, *chances, new_name)


def _describe(new: Labelled, broken: Array, names: list[str]) -> list[Broken]:
    sequences, unknown = np.searchsorted(new.bounds, broken, "right") - 1, [None] * len(broken)
    columns = (
        unknown if new.lines is None else new.lines[broken].tolist(),
        sequences.tolist(),
        (broken - new.bounds[sequences]).tolist(),
        unknown if new.words is None else map(to_str, new.words.take(broken).tolist()),
        *(map(names.__getitem__, ids[broken].tolist()) for ids in (new.gold, new.predicted)),
    )
    return list(map(Broken, *columns))


def _check_same_data(
    new: Labelled, old: Labelled, labels: list[bytes], new_name: str, old_name: str
) -> None:
    assert new.lines is not None and old.lines is not None
    n = min(len(new.gold), len(old.gold))
    opens = np.zeros((2, max(len(new.gold), len(old.gold)) + 1), bool)
    opens[0, new.bounds] = opens[1, old.bounds] = True
    differences = {"sequence break": opens[0, :n] != opens[1, :n]}
    if new.words is not None and old.words is not None:
        words = Vocabulary()
        differences["token"] = words.add(*new.words)[:n] != words.add(*old.words)[:n]
    differences["gold label"] = new.gold[:n] != old.gold[:n]
    remedy = "label the same data with both models"
    for t in np.flatnonzero(np.logical_or.reduce(list(differences.values())))[:1]:
        what = next(name for name, differs in differences.items() if differs[t])
        what += f", {show(labels[new.gold[t]])}," * (what == "gold label")
        place, other = f"{new_name}:{new.lines[t]}", f"{old_name}:{old.lines[t]}"
        raise DataError(f"{place}: the {what} differs from {other}; {remedy}")
    for lines, name, other in (new.lines, new_name, old_name), (old.lines, old_name, new_name):
        if len(lines) > n:
            raise DataError(f"{name}:{lines[n]}: {other} ends before this token; {remedy}")
