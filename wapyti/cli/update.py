"""wapyti update"""

import click

from wapyti.cli.shared import FILE, check_files, common
from wapyti.kinds import MODEL


@click.command("update")
@click.argument("patch", type=FILE, default="-")
@click.argument("output", type=FILE, default="-")
@click.option("-m", "--model", type=FILE, required=True, help="The model to change.")
@click.option("-c", "--compact", is_flag=True, help="Drop observations that have no weight.")
@click.option("--add", is_flag=True, help="Add the observations that the model lacks.")
@common
def command(patch: str, output: str, model: str, compact: bool, add: bool, quiet: bool) -> None:
    """Set a model's weights from a PATCH, whose lines are like a dump's."""
    check_files([patch], [(output, MODEL)])
    check_files([patch, model], [])
    from wapyti.cli.console import Console
    from wapyti.features.stream import Reader
    from wapyti.model.formats.patch import apply_patch
    from wapyti.model.storage import load_model, save_model
    from wapyti.monitor import log

    console = Console(quiet)
    log.info("* Load model")
    parameters = load_model(model)
    log.info("* Update model")
    with console.reading(patch) as advance:
        parameters = apply_patch(parameters, Reader(patch, True, advance).batches(), add)
    log.info("* Save the model")
    save_model(parameters.compacted() if compact else parameters, output)
    log.info("* Done")
