"""wapyti explain"""

import os
import re

import click

from wapyti.cli.printing import print_lines
from wapyti.cli.shared import FILE, check_files, common, reading_options
from wapyti.errors import OptionError
from wapyti.features.reading import Reading


def _parse_lines(
    ctx: click.Context, option: click.Parameter, items: tuple[str, ...]
) -> list[range] | None:
    lines = []
    for part in ",".join(items).split(",") if items else ():
        found = re.fullmatch(r"(\d{1,18})(?:-(\d{1,18}))?", part.strip())
        if not found or not 1 <= int(found[1]) <= int(found[2] or found[1]):
            raise click.BadParameter(f"expected lines from 1 on, such as 7 or 7-12, got {part!r}")
        lines.append(range(int(found[1]), int(found[2] or found[1]) + 1))
    return lines or None


@click.command("explain")
@click.argument("data", type=FILE, default="-")
@click.option("-m", "--model", type=FILE, required=True, help="The model to explain.")
@click.option(
    "--lines", multiple=True, metavar="A,B-C", callback=_parse_lines, help="Only these lines."
)
@click.option("-c", "--check", is_flag=True, help="The last column is the gold label.")
@click.option("--errors", is_flag=True, help="Only the tokens that differ from the last column.")
@click.option("--rival", metavar="LABEL", help="Weigh against this label, not the next best.")
@click.option("--top", type=click.IntRange(0), help="Shares to show in the text.  [default: 5]")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON line per token.")
@reading_options
@common
def command(
    data: str,
    model: str,
    lines: list[range] | None,
    check: bool,
    errors: bool,
    rival: str | None,
    top: int | None,
    as_json: bool,
    reading: Reading,
    quiet: bool,
) -> None:
    """Say why each token of DATA gets its label."""
    if as_json and top is not None:
        raise OptionError("--json gives every share, so it does not take --top")
    check_files([model, data], [])
    from wapyti.cli.console import Console
    from wapyti.features.stream import Reader
    from wapyti.inspection.explain import TOP, Explainer
    from wapyti.model.storage import load_model

    console = Console(quiet, bars=not os.isatty(1))  # a bar would be drawn among the results
    parameters, top = load_model(model), TOP if top is None else top
    explainer = Explainer(parameters, lines, errors, check, rival)
    with console.reading(data) as advance:
        reader = Reader(reading.of(data), parameters.by_line, advance)
        tokens = explainer.run(reader.batches(), reader.name)
        print_lines(token.json() if as_json else token.text(top) for token in tokens)
