"""wapyti eval"""

import click

from wapyti.cli.shared import FILE, check_files, common, reading_options
from wapyti.features.reading import Reading
from wapyti.kinds import PLOT


@click.command("eval")
@click.argument("file", type=FILE, default="-")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with rates as fractions.")
@click.option("--plot", type=FILE, help="Draw the confusion matrix (.png, .svg or .pdf).")
@click.option(
    "--scheme",
    type=click.Choice(["auto", "bio", "bilou", "grobid", "plain"]),  # `schemes` loads numpy
    default="auto",
    show_default=True,
    help="How labels mark entities.",
)
@reading_options
@common
def command(
    file: str, as_json: bool, plot: str | None, scheme: str, reading: Reading, quiet: bool
) -> None:
    """Score labelled output by token and by entity.

    The last two columns of FILE are the gold and the predicted labels.
    """
    check_files([file], [(plot, PLOT)])
    import json

    from wapyti.cli.console import Console
    from wapyti.files import STANDARD, open_output
    from wapyti.plots import check_plot_path

    if plot is not None:
        check_plot_path(plot)
    from wapyti.evaluation.report import evaluate_file

    with Console(quiet).reading(file) as advance:
        report = evaluate_file(reading.of(file), scheme, progress=advance)
    text = json.dumps(report.as_dict()) if as_json else str(report)
    with open_output(STANDARD) as out:
        out.write(f"{text}\n".encode())
    if plot is not None:
        report.plot(plot)
