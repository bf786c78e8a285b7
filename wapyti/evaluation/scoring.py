"""Counting what a prediction gets right, from lists, a file or label numbers."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import distinct
from wapyti.errors import DataError
from wapyti.evaluation.report import Counts, Report
from wapyti.evaluation.schemes import Scheme, read_scheme, spans
from wapyti.features.labelled import Labelled, read_labelled
from wapyti.features.memory import is_list
from wapyti.features.reading import Reading
from wapyti.features.strings import to_bytes, to_str
from wapyti.files import Path, name_of

MANY_TOKENS = 50  # among which no real tagger misses every gold label


class Entities(NamedTuple):
    begins: Array
    types: Array


def evaluate(
    gold: Iterable[Sequence[str]], predicted: Iterable[Sequence[str]], scheme: str = "auto"
) -> Report:
    """Compare two lists of label sequences.

    `scheme` is "bio", "bilou" (also BIOES and BMES), "grobid", "plain", or "auto" to tell from the
    labels.
    """
    return score(*number_labels(gold, predicted)[:4], scheme)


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
    labelled = read_labelled(Reading(format, skip, target).of(path), progress)
    try:
        return score(*labelled[:4], scheme)
    except DataError as error:
        raise DataError(f"{name_of(path)}: {error}") from None


def number_labels(gold: Iterable[Sequence[str]], predicted: Iterable[Sequence[str]]) -> Labelled:
    gold, predicted = list(gold), list(predicted)
    if len(gold) != len(predicted):
        raise DataError(f"{len(gold)} gold sequences, but {len(predicted)} predicted ones")
    numbers: dict[str, int] = {}
    sides: tuple[list[int], list[int]] = [], []
    bounds = [0]
    for number, pair in enumerate(zip(gold, predicted, strict=True)):
        for labels, ids in zip(pair, sides, strict=True):
            if not is_list(labels):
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
    names = list(map(to_bytes, numbers))
    if _are_unrelated(names, gold_ids, predicted_ids):
        example = f"{gold[0][:3]!r:.60} and {predicted[0][:3]!r:.60}"
        raise DataError(f"the gold and the predicted labels have none in common, as in {example}")
    return Labelled(names, gold_ids, predicted_ids, np.array(bounds))


def _are_unrelated(labels: list[bytes], gold_ids: Array, predicted_ids: Array) -> bool:
    """A program may score one short sequence at a time, which can be wrong throughout."""
    sides = distinct(gold_ids), distinct(predicted_ids)
    if len(labels) < sum(map(len, sides)):
        return False
    if len(gold_ids) >= MANY_TOKENS:
        return True
    scheme = read_scheme(labels, guess=True)
    of_one_scheme = scheme.name != "plain" and not scheme.strays and {b"O", b"o"} - set(labels)
    return min(map(len, sides)) > 1 and not of_one_scheme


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
    read = read_scheme(labels, scheme)
    wrong = gold_ids != predicted_ids
    by_label = _count(labels, gold_ids, predicted_ids, gold_ids[~wrong])
    matched = match_entities(read, gold_ids, predicted_ids, bounds)
    by_type = _count(read.types, *(entities.types for entities in matched))

    places = {label: place for place, label in enumerate(by_label)}
    place_of = np.array([places.get(to_str(label), 0) for label in labels], np.int64)
    n = max(len(places), 1)
    keys, counts = np.unique(place_of[gold_ids] * n + place_of[predicted_ids], return_counts=True)
    cells = np.column_stack([*np.divmod(keys, n), counts])
    mistakes = np.diff(np.searchsorted(np.flatnonzero(wrong), bounds))
    sequences = len(mistakes), int(np.count_nonzero(mistakes == 0))
    strays = sorted(places.keys() & map(to_str, read.strays))
    has_entities = (scheme, read.name) != ("auto", "plain")
    return Report(read.name, by_label, by_type, cells, *sequences, strays, has_entities)


def match_entities(
    scheme: Scheme, gold_ids: Array, predicted_ids: Array, bounds: Array
) -> tuple[Entities, Entities, Entities]:
    """The gold entities, the predicted ones, and those that are both."""
    begins, ends, types = spans(scheme, gold_ids, bounds)
    found_begins, found_ends, found_types = spans(scheme, predicted_ids, bounds)
    found_end_at = np.zeros(len(gold_ids), np.int64)
    found_end_at[found_begins] = found_ends
    correct = (found_end_at[begins] == ends) & (scheme.type_of[predicted_ids[begins]] == types)
    gold, found = Entities(begins, types), Entities(found_begins, found_types)
    return gold, found, Entities(begins[correct], types[correct])


def _count(
    names: Sequence[bytes], gold: Array, predicted: Array, correct: Array
) -> dict[str, Counts]:
    """How often each name's index is in each array, sorted by name."""
    columns = [
        np.bincount(ids, minlength=len(names)).tolist() for ids in (gold, predicted, correct)
    ]
    rows = sorted(zip(names, *columns, strict=True))
    return {to_str(name): Counts(*counts) for name, *counts in rows if any(counts)}
