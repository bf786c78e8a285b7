"""wapyti train"""

from typing import Any

import click

from wapyti.cli.shared import FILE, check_files, common, reading_options
from wapyti.cli.training import training_options, typed, warn_unread
from wapyti.features.reading import Reading
from wapyti.kinds import MODEL, PLOT, STATE
from wapyti.options import Options, unread


@click.command("train")
@click.argument("data", type=FILE, default="-")
@click.argument("output", type=FILE, default="-", metavar="[MODEL]")
@click.option("-p", "--pattern", type=FILE, help="Patterns that make the features.")
@click.option("-m", "--model", type=FILE, help="A model to go on from.")
@click.option("-d", "--devel", type=FILE, help="Data to measure the error on.")
@click.option("--rstate", type=FILE, help="Restore the solver's state from this file.")
@click.option("--sstate", type=FILE, help="Save the solver's state to this file.")
@reading_options
@training_options
@click.option("--plot", type=FILE, help="Draw the objective and error by iteration.")
@click.option(
    "--cluster",
    metavar="ADDRESS",
    help="Train on a Dask scheduler's workers: its address or its file.",
)
@common
def command(
    data: str,
    output: str,
    pattern: str | None,
    model: str | None,
    devel: str | None,
    rstate: str | None,
    sstate: str | None,
    plot: str | None,
    cluster: str | None,
    reading: Reading,
    quiet: bool,
    **given: Any,
) -> None:
    """Train a model on labelled DATA."""
    options = Options(**given)
    warn_unread(unread(typed(given), [options]))
    check_files([data, pattern, devel], [(output, MODEL), (sstate, STATE), (plot, PLOT)])
    check_files([data, pattern, devel, model, rstate], [])
    if plot:
        from wapyti.plots import check_plot_path, plot_training

        check_plot_path(plot)
    from wapyti.cli.console import Console
    from wapyti.cli.unfinished import check_partial, end_if_unfinished
    from wapyti.model.storage import check_savable, load_model, load_patterns, save_model
    from wapyti.monitor import log
    from wapyti.training.data import make_plan
    from wapyti.training.job import Job, run, save_state

    check_partial(output, sstate)
    console, start, patterns = Console(quiet), None, None
    if model:
        log.info("* Load previous model")
        start = load_model(model)
    if pattern:
        log.info("* Load patterns")
        patterns = load_patterns(pattern)
    check_savable(make_plan(patterns, start, options).model, output)
    held_out = None if devel is None else reading.of(devel)
    job = Job(reading.of(data), options, patterns, start, held_out, rstate, sstate, cluster)
    trained = run(job, console)
    log.info("* Save the model")
    end_if_unfinished(trained, console, output, job)
    save_model(trained.model, output)
    save_state(job, trained)
    if plot:
        plot_training(trained.history, plot)
    log.info("* Done")
