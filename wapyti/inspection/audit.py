"""What is probably wrong in a labelled corpus."""

from collections.abc import Mapping
from typing import Any

from wapyti.choices import checked
from wapyti.errors import OptionError
from wapyti.features.patterns import Patterns, read_patterns
from wapyti.features.reading import Source
from wapyti.inspection.checks import Checks, Finding
from wapyti.monitor import Monitor, log
from wapyti.options import Options, unread
from wapyti.training.data import read_batches
from wapyti.training.sample import Sample


def audit_patterns(patterns: Patterns | None, raw: bool) -> Patterns | None:
    """None for no model at all. Empty ones make each token an observation."""
    if raw and patterns:
        raise OptionError("--raw takes the place of patterns; give one of the two")
    return Patterns() if raw else patterns


def audit_corpus(
    source: Source,
    patterns: Patterns | None,
    options: Options,
    monitor: Monitor,
    folds: int = 5,
    test: Source | None = None,
    scheme: str = "auto",
) -> list[Finding]:
    """`patterns` come from `audit_patterns`."""
    checked("folds", folds, int, "[2, inf)")
    if options.clip:
        raise OptionError("--clip refines a model, and an audit starts from none")
    log.info("* Load data")
    sample = Sample(source, options, monitor)
    data = sample.encode(read_patterns(b"u", "") if patterns is None else patterns)
    checks = Checks(sample, data.model.labels.tolist(), data.corpus.gold, scheme)
    findings = [*checks.rare(), *checks.illegal(), *checks.conflicts()]
    overlaps = [] if test is None else [*checks.overlaps(read_batches(test, options.me, monitor))]
    if patterns is not None:
        from wapyti.inspection.doubts import find_doubts  # it imports the solvers

        doubts = find_doubts(data, sample.folds(folds, [patterns]), options, monitor)
        findings += checks.doubted(*doubts[:3])
    return findings + overlaps


def unread_by_audit(
    given: Mapping[str, Any], options: Options, patterns: Patterns | None
) -> dict[str, str]:
    """Why, for each given option that makes no difference."""
    if patterns is None:
        idle = (name for name in given if name not in ("me", "partial"))
        return dict.fromkeys(idle, "without patterns no model is trained")
    return unread(given, [options]) | ({"compact": "no model is saved"} if options.compact else {})
