"""wapyti info"""

import click

from wapyti.cli.printing import print_result
from wapyti.cli.shared import FILE, check_files, common


@click.command("info")
@click.argument("model", type=FILE, default="-")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@common
def command(model: str, as_json: bool, quiet: bool) -> None:
    """Describe a model, and count each pattern's weights."""
    check_files([model], [])
    from wapyti.cli.console import Console
    from wapyti.inspection.info import describe_model
    from wapyti.model.storage import load_model

    Console(quiet)
    print_result(describe_model(load_model(model)), as_json)
