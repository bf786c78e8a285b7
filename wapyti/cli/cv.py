"""wapyti cv"""

from dataclasses import fields
from typing import Any

import click

from wapyti.cli.printing import print_result, scheme_option
from wapyti.cli.shared import FILE, check_files, common, reading_options
from wapyti.cli.training import training_options, typed, warn_unread
from wapyti.errors import OptionError
from wapyti.features.reading import Reading
from wapyti.kinds import MODEL
from wapyti.options import TUNABLE, Options


def _parse_grid(
    ctx: click.Context, option: click.Parameter, items: tuple[str, ...]
) -> dict[str, list]:
    kinds = {
        field.name: field.metadata["kind"] for field in fields(Options) if field.name in TUNABLE
    }
    kinds["pattern"] = str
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
    help="Values of an option, or pattern files, to try; repeatable.",
)
@click.option(
    "--metric", type=click.Choice(["accuracy", "f1"]), default="accuracy", help="Picks the best."
)
@click.option("--ablate", is_flag=True, help="Also score the best setting without each pattern.")
@click.option("--predictions", type=FILE, help="Write the best setting's out-of-fold labels.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with rates as fractions.")
@scheme_option
@reading_options
@training_options
@click.option(
    "--cluster", metavar="ADDRESS", help="Use a Dask scheduler's workers: its address or its file."
)
@common
def command(
    data: str,
    output: str | None,
    pattern: str | None,
    folds: int,
    grid: dict[str, list],
    metric: str,
    ablate: bool,
    predictions: str | None,
    as_json: bool,
    scheme: str,
    cluster: str | None,
    reading: Reading,
    quiet: bool,
    **given: Any,
) -> None:
    """Cross-validate settings on DATA, and save the best one's MODEL."""
    options = Options(**given)
    check_files([data, pattern, *grid.get("pattern", ())], [(output, MODEL), (predictions, None)])
    if output == predictions == "-":
        raise OptionError("only one of the model and the predictions can go to stdout")
    from wapyti.cli.console import Console
    from wapyti.cli.unfinished import check_partial, end_if_unfinished
    from wapyti.model.storage import check_savable, load_patterns, save_model
    from wapyti.monitor import log
    from wapyti.tagging.earlier import check_labelled
    from wapyti.tagging.predictions import write_predictions
    from wapyti.training.cross_validation import Method, Search
    from wapyti.training.data import make_plan

    check_partial(output)
    console, source = Console(quiet), reading.of(data)
    method = Method(folds, metric, scheme, ablate)
    search = Search(options, grid, pattern, load_patterns, method, console)
    warn_unread(search.unread(typed(given), refits=bool(output)))
    for trial in search.trials:
        check_savable(make_plan(trial.patterns, None, trial.options).model, output or "")
    search.read(source)
    if predictions:
        before = check_labelled(predictions, source, set(search.labels.tolist()), plain=False)
    table = search.run(cluster)
    print_result(table, as_json, err="-" in (output, predictions))
    if predictions:
        batches, labels = search.sample.batches, search.best.predicted
        write_predictions(predictions, batches, options.me, search.labels, labels, before)
    if output:
        trained = search.refit()
        log.info("* Save the model")
        end_if_unfinished(trained, console, output)
        save_model(trained.model, output)
    log.info("* Done")
