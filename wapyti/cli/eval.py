"""wapyti eval"""

from dataclasses import asdict

import click

from wapyti.cli.printing import print_result, scheme_option
from wapyti.cli.shared import FILE, check_files, common, reading_options
from wapyti.features.reading import Reading
from wapyti.kinds import PLOT


@click.command("eval")
@click.argument("file", type=FILE, default="-")
@click.option("--against", type=FILE, help="An older model's output for the same data.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with rates as fractions.")
@click.option("--plot", type=FILE, help="Draw the confusion matrix (.png, .svg or .pdf).")
@scheme_option
@reading_options
@common
def command(
    file: str,
    against: str | None,
    as_json: bool,
    plot: str | None,
    scheme: str,
    reading: Reading,
    quiet: bool,
) -> None:
    """Score labelled output by token and by entity.

    The last two columns of FILE are the gold and the predicted labels.
    """
    check_files([file, against], [(plot, PLOT)])
    from wapyti.cli.console import Console
    from wapyti.plots import check_plot_path

    if plot is not None:
        check_plot_path(plot)
    console = Console(quiet)
    if against is None:
        from wapyti.evaluation.scoring import evaluate_file

        with console.reading(file) as advance:
            report = evaluate_file(file, scheme, progress=advance, **asdict(reading))
        print_result(report, as_json)
    else:
        from wapyti.evaluation.comparison import compare_files

        comparison = compare_files(file, against, scheme, monitor=console, **asdict(reading))
        print_result(comparison, as_json)
        report = comparison.new
    if plot is not None:
        report.plot(plot)
