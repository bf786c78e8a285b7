"""wapyti cv"""

from dataclasses import fields
from typing import Any

import click

from wapyti.cli.shared import (
    FILE,
    check_files,
    common,
    reading_options,
    training_options,
    typed,
    warn_unread,
)
from wapyti.features.reading import Reading
from wapyti.kinds import MODEL
from wapyti.options import TUNABLE, Options


def _parse_grid(
    ctx: click.Context, option: click.Parameter, items: tuple[str, ...]
) -> dict[str, list]:
    kinds = {
        field.name: field.metadata["kind"] for field in fields(Options) if field.name in TUNABLE
    }
    grid: dict[str, list] = {}
    for item in items:
        name, _, values = item.partition("=")
        name = name.replace("-", "_")
        if name not in kinds or not values:
            raise click.BadParameter(f"expected NAME=A,B,... with NAME among {', '.join(kinds)}")
        convert = click.types.convert_type(kinds[name])
        grid.setdefault(name, []).extend(convert(x, option, ctx) for x in values.split(","))
    return grid


@click.command("cv")
@click.argument("data", type=FILE, default="-")
@click.argument("output", type=FILE, required=False, metavar="[MODEL]")
@click.option("-p", "--pattern", type=FILE, help="Patterns that make the features.")
@click.option("-k", "--folds", type=int, default=5, show_default=True, help="Number of folds.")
@click.option(
    "--grid",
    multiple=True,
    metavar="NAME=A,B",
    callback=_parse_grid,
    help="Values to try; repeatable.",
)
@click.option(
    "--metric", type=click.Choice(["accuracy", "f1"]), default="accuracy", help="Picks the best."
)
@reading_options
@training_options
@click.option("--cluster", metavar="ADDRESS", help="Use this Dask scheduler's workers.")
@common
def command(
    data: str,
    output: str | None,
    pattern: str | None,
    folds: int,
    grid: dict[str, list],
    metric: str,
    cluster: str | None,
    reading: Reading,
    quiet: bool,
    **given: Any,
) -> None:
    """Cross-validate settings on DATA, and save the best one's MODEL."""
    options = Options(**given)
    check_files([data, pattern], [(output, MODEL)])
    from wapyti.cli.console import Console
    from wapyti.cli.unfinished import check_partial, end_if_unfinished
    from wapyti.model.storage import check_savable, load_patterns, save_model
    from wapyti.monitor import log
    from wapyti.training.cross_validation import Search
    from wapyti.training.data import make_plan

    check_partial(output)
    search = Search(options, grid, folds, metric, console := Console(quiet))
    warn_unread(search.unread(typed(given), refits=bool(output)))
    patterns = load_patterns(pattern) if pattern else None
    check_savable(make_plan(patterns, None, options).model, output or "")
    table = search.run(reading.of(data), patterns, cluster)
    click.echo(table, err=output == "-")
    if output:
        trained = search.refit(table)
        log.info("* Save the model")
        end_if_unfinished(trained, console, output)
        save_model(trained.model, output)
    log.info("* Done")
