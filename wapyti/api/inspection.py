"""Looking after a model and its corpus, as the commands of these names do."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

from wapyti.api.functions import joined, load, patterns_of, warn_unread
from wapyti.api.model import Model
from wapyti.choices import checked
from wapyti.errors import OptionError
from wapyti.features.memory import is_list
from wapyti.features.reading import Reading, Source
from wapyti.features.sequences import tokens_of
from wapyti.files import Path
from wapyti.inspection.audit import audit_corpus, audit_patterns, unread_by_audit
from wapyti.inspection.checks import Finding
from wapyti.inspection.explain import Explainer, Explanation
from wapyti.inspection.info import Info, describe_model
from wapyti.model.parameters import Parameters
from wapyti.monitor import Monitor
from wapyti.options import make_options
from wapyti.training.data import read_batches, source_name


def explain(
    model: Model | Path,
    data: Source,
    labels: Iterable[Sequence[str]] | None = None,
    *,
    lines: Iterable[int] | None = None,
    errors: bool = False,
    check: bool = False,
    rival: str | None = None,
    format: str | None = None,
    skip: str | None = None,
    target: str | None = None,
) -> list[Explanation]:
    """Why each token gets its label. `data` is a path, or sequences [sequence][row][column].

    `lines` chooses tokens of a file. With `check` the last column is the gold label, and `errors`
    also keeps only the tokens that differ from it. `rival` is the label to weigh against: by
    default the next best, or for errors the gold one.

    A model of `CRF` or of CRFsuite also takes its dicts. The gold `labels` may come apart from
    the data, as for `train`; with dicts they must.
    """
    if lines is not None and not isinstance(data, str | os.PathLike):
        raise OptionError("lines needs data in a file")
    parameters, spans = _parameters(model), None if lines is None else _spans(lines)
    reading, check = Reading(format, skip, target), check or labels is not None
    if isinstance(data, Iterable) and not isinstance(data, str) and not parameters.patterns.items:
        data = list(map(tokens_of, data))
        rows = (row for sequence in data if is_list(sequence) for row in sequence)
        if not all(isinstance(row, list | tuple | str) for row in rows):
            if reading != Reading():
                raise OptionError("format, skip and target apply to rows, not to dicts of features")
            if labels is None and (errors or check):
                raise OptionError("dicts of features hold no gold labels; give them as labels")
            gold = None if labels is None else list(map(tokens_of, labels))
            explainer = Explainer(parameters, None, errors, check, rival)
            return list(explainer.run_attributes(data, gold))
    source = joined(data, labels, reading)
    batches = read_batches(source, parameters.by_line, Monitor())
    return list(Explainer(parameters, spans, errors, check, rival).run(batches, source_name(data)))


def audit(
    data: Source,
    labels: Iterable[Sequence[str]] | None = None,
    *,
    pattern: Path | Sequence[str] | None = None,
    raw: bool = False,
    folds: int = 5,
    test: Source | None = None,
    scheme: str = "auto",
    format: str | None = None,
    skip: str | None = None,
    target: str | None = None,
    **options: Any,
) -> list[Finding]:
    """What is probably wrong in labelled data, most likely first.

    The data and options are as for `train`. With a `pattern`, or with `raw` for data whose tokens
    are observations, a model judges each label. `test` data is checked for overlap.
    """
    settings, patterns = make_options(options), audit_patterns(patterns_of(pattern), raw)
    warn_unread(unread_by_audit(options, settings, patterns))
    reading = Reading(format, skip, target)
    source, test = joined(data, labels, reading), None if test is None else reading.of(test)
    return audit_corpus(source, patterns, settings, Monitor(), folds, test, scheme)


def info(model: Model | Path) -> Info:
    """The model's type, labels and columns, and each pattern's observations and active weights."""
    return describe_model(_parameters(model))


def _parameters(model: Model | Path) -> Parameters:
    if isinstance(model, str | os.PathLike):
        return load(model).parameters
    if not isinstance(model, Model):
        raise OptionError(f"expected a path, a Model or a fitted CRF's model_, got {model!r:.60}")
    return model.parameters


def _spans(lines: Iterable[int]) -> list[range]:
    if isinstance(lines, range) and lines.step == 1:  # it may well hold blank lines
        return [lines]
    if not isinstance(lines, Iterable):
        raise OptionError(f"lines must be a list or a range of line numbers, got {lines!r}")
    return [range(checked("a line", n, int, "[1, 1e18]"), n + 1) for n in lines]
