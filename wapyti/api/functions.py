"""Training, loading and cross-validating, with the command line's options as keywords."""

import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import Any, NamedTuple

from wapyti.api.model import Model
from wapyti.cluster import Scheduler
from wapyti.errors import DataError, OptionError
from wapyti.features.memory import Sentence, check_labels, is_list
from wapyti.features.patterns import Patterns, read_patterns
from wapyti.features.reading import Reading
from wapyti.features.strings import to_bytes
from wapyti.files import Path
from wapyti.model.storage import load_model, load_patterns
from wapyti.monitor import Monitor, Progress
from wapyti.options import make_options, unread
from wapyti.training.cross_validation import Method, Search
from wapyti.training.cv_table import Table
from wapyti.training.data import Source
from wapyti.training.job import Job, run, save_state


class Tuned(NamedTuple):
    """What `cross_validate` returns."""

    table: Table  #: `str` prints it; `rows` has each setting's scores and `best` the winner's
    model: Model | None  #: with `refit`, the best setting's, trained on all the data


def load(path: Path) -> Model:
    """Open a model file of wapyti's, Wapiti's, CRFsuite's or CRF++'s."""
    return Model(load_model(path))


def train(
    data: Source,
    labels: Iterable[Sequence[str]] | None = None,
    *,
    pattern: Path | Sequence[str] | None = None,
    model: Model | Path | None = None,
    devel: Source | None = None,
    rstate: Path | None = None,
    sstate: Path | None = None,
    cluster: Scheduler | None = None,
    format: str | None = None,
    skip: str | None = None,
    target: str | None = None,
    callback: Callable[[Progress], object] | None = None,
    **options: Any,
) -> Model:
    """Train a model, as `wapyti train` does.

    `data` and `devel` are paths, or sequences [sequence][row][column] of str whose last column is
    the label. `labels` [sequence][row] may give the labels of `data` apart. `pattern` is a path, or
    the text or lines of a pattern file. `callback` is given each iteration's Progress, and stops
    training by returning true. The other options have the command line's long names, such as `rho1`
    and `min_count`.
    """
    start = load(model) if isinstance(model, str | os.PathLike) else model
    settings, patterns = make_options(options), patterns_of(pattern)
    warn_unread(unread(options, [settings]))
    parameters = start.parameters if start else None
    reading = Reading(format, skip, target)
    data, devel = joined(data, labels, reading), None if devel is None else reading.of(devel)
    job = Job(data, settings, patterns, parameters, devel, rstate, sstate, cluster)
    trained = run(job, Monitor(callback))
    save_state(job, trained)
    result = Model(trained.model, trained.history)
    if trained.failure:
        trained.failure.model = result
        raise trained.failure
    return result


def cross_validate(
    data: Source,
    labels: Iterable[Sequence[str]] | None = None,
    *,
    pattern: Path | Sequence[str] | None = None,
    folds: int = 5,
    grid: Mapping[str, Sequence[Any]] | None = None,
    metric: str = "accuracy",
    scheme: str = "auto",
    ablate: bool = False,
    refit: bool = False,
    cluster: Scheduler | None = None,
    format: str | None = None,
    skip: str | None = None,
    target: str | None = None,
    **options: Any,
) -> Tuned:
    """Score every combination of `grid` by k-fold cross-validation, as `wapyti cv` does.

    The data and options are as for `train`. `metric`, "accuracy" or "f1", picks the best. The
    grid may vary "pattern" too. With `ablate`, the table's `ablation` says what each of the best
    setting's patterns is worth.
    """
    method = Method(folds, metric, scheme, ablate)
    search = Search(make_options(options), grid or {}, pattern, patterns_of, method, Monitor())
    warn_unread(search.unread(options, refit))
    search.read(joined(data, labels, Reading(format, skip, target)))
    table = search.run(cluster)
    if not refit:
        return Tuned(table, None)
    trained = search.refit()
    return Tuned(table, Model(trained.model, trained.history))


def warn_unread(reasons: dict[str, str]) -> None:
    for name, reason in reasons.items():
        warnings.warn(f"{name} has no effect: {reason}", stacklevel=3)


def patterns_of(pattern: Path | Sequence[str] | None) -> Patterns | None:
    if pattern is None:
        return None
    if isinstance(pattern, str) and re.search(r"\n|%[xtmvXTMV]\[|^%attributes$", pattern):
        pattern = [pattern]
    if isinstance(pattern, str | os.PathLike):
        return load_patterns(pattern)
    return read_patterns(to_bytes("\n".join(pattern)), "pattern")


def joined(data: Source, labels: Iterable[Sequence[str]] | None, reading: Reading) -> Source:
    if labels is None:
        return reading.of(data)
    if isinstance(data, str | os.PathLike):
        raise OptionError("a file has its labels in its last column, so `labels` must be left out")
    # Labels that are given apart cannot be mistaken for other tokens, so there is nothing to check.
    return replace(reading, format=reading.format or "wapiti").of(_with_labels(data, labels))


def _with_labels(data: Iterable[Sentence], labels: Iterable[Sequence[str]]) -> Iterator[Sentence]:
    for number, (rows, names) in enumerate(zip_longest(data, labels)):
        if rows is None or names is None:
            raise DataError(f"sequence {number}: the data and the labels differ in number")
        if not is_list(rows):
            raise DataError(f"sequence {number}: expected a list of rows, got {rows!r:.60}")
        check_labels(names, len(rows), number)
        # What is no row goes on as it is, to be refused with its place.
        yield [[*row, y] if is_list(row) else row for row, y in zip(rows, names, strict=True)]
