"""wapyti dump"""

import click

from wapyti.cli.shared import FILE, check_files, common
from wapyti.kinds import DUMP
from wapyti.limits import PRECISION


@click.command("dump")
@click.argument("model", type=FILE, default="-")
@click.argument("output", type=FILE, default="-")
@click.option("-p", "--prec", type=click.IntRange(0, PRECISION), default=5, help="Decimals.")
@click.option("--all", "zeros", is_flag=True, help="Also print the weights that are zero.")
@common
def command(model: str, output: str, prec: int, zeros: bool, quiet: bool) -> None:
    """Print a model's weights as text."""
    check_files([model], [(output, DUMP)])
    from wapyti.cli.console import Console
    from wapyti.files import open_output
    from wapyti.model.formats.dump import write_dump
    from wapyti.model.storage import load_model
    from wapyti.monitor import log

    Console(quiet)
    log.info("* Load model")
    parameters = load_model(model)
    log.info("* Dump model")
    with open_output(output) as out:
        write_dump(parameters, out, prec, zeros)
    log.info("* Done")
