"""wapyti convert"""

import click

from wapyti.cli.shared import FILE, check_files, common
from wapyti.kinds import MODEL


@click.command("convert")
@click.argument("model", type=FILE)
@click.argument("output", type=FILE)
@common
def command(model: str, output: str, quiet: bool) -> None:
    """Rewrite a MODEL of any tool as ours, or as CRFsuite's if OUTPUT ends in .crfsuite."""
    check_files([model], [(output, MODEL)])
    from wapyti.cli.console import Console
    from wapyti.model.storage import load_model, save_model
    from wapyti.monitor import log

    Console(quiet)
    log.info("* Load model")
    parameters = load_model(model)
    log.info("* Save the model")
    save_model(parameters, output)
    log.info("* Done")
