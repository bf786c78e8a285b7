"""wapyti compile"""

import click

from wapyti.cli.shared import common


@click.command("compile")
@common
def command(quiet: bool) -> None:
    """Build every kernel now, for a container image or a read-only install."""
    import compileall
    from pathlib import Path

    from wapyti.cli.console import Console
    from wapyti.cli.rehearsal import rehearsals
    from wapyti.compiled.cache import keep_kernels
    from wapyti.monitor import log

    jobs, console = rehearsals(), Console(quiet)
    with console.counting("job", len(jobs)) as advance:
        log.info("* Compile all kernels for this machine")
        for job in jobs:
            job()
            if console.interrupted:
                raise KeyboardInterrupt
            advance(1)
    for folder in keep_kernels():
        log.info("    kept in %s", folder)
    compileall.compile_dir(Path(__file__).parent.parent, quiet=2)  # some installers leave that out
    log.info("* Done")
