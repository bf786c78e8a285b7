"""wapyti audit"""

from collections import Counter
from typing import Any

import click

from wapyti.cli.printing import line_of, print_lines, scheme_option
from wapyti.cli.shared import FILE, check_files, common, reading_options
from wapyti.cli.training import training_options, typed, warn_unread
from wapyti.features.reading import Reading
from wapyti.options import Options


@click.command("audit")
@click.argument("data", type=FILE, default="-")
@click.option("-p", "--pattern", type=FILE, help="Patterns for a model that judges the labels.")
@click.option("--raw", is_flag=True, help="Judge the labels with each token as an observation.")
@click.option("-k", "--folds", type=int, default=5, show_default=True, help="Number of folds.")
@click.option("--test", type=FILE, help="Test data, which should share no sequence with DATA.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line per finding.")
@scheme_option
@reading_options
@training_options
@common
def command(
    data: str,
    pattern: str | None,
    raw: bool,
    folds: int,
    test: str | None,
    as_json: bool,
    scheme: str,
    reading: Reading,
    quiet: bool,
    **given: Any,
) -> None:
    """List what is probably wrong in labelled DATA, most likely first."""
    options = Options(**given)
    check_files([data, pattern, test], [])
    from wapyti.cli.console import Console
    from wapyti.inspection.audit import audit_corpus, audit_patterns, unread_by_audit
    from wapyti.model.storage import load_patterns
    from wapyti.monitor import log

    patterns = audit_patterns(load_patterns(pattern) if pattern else None, raw)
    warn_unread(unread_by_audit(typed({**given, "folds": folds}), options, patterns))
    source, held_out = reading.of(data), None if test is None else reading.of(test)
    findings = audit_corpus(source, patterns, options, Console(quiet), folds, held_out, scheme)
    print_lines(line_of(finding, as_json) for finding in findings)
    kinds = Counter(finding.kind for finding in findings)
    log.info("* Found %s", ", ".join(f"{n} {kind}" for kind, n in kinds.items()) or "nothing")
    if patterns is None:
        log.info("    with -p, a model also judges each label")
