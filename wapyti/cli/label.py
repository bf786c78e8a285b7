"""wapyti label"""

import os
from typing import Any

import click

from wapyti.choices import CONSTRAINTS
from wapyti.cli.shared import FILE, check_files, common, reading_options
from wapyti.errors import OptionError
from wapyti.features.reading import Reading


@click.command("label")
@click.argument("data", type=FILE, default="-")
@click.argument("output", type=FILE, default="-")
@click.option("-m", "--model", type=FILE, required=True, help="The model to label with.")
@click.option("--me", is_flag=True, help="Pure maxent mode; a model remembers it by itself.")
@click.option("-l", "--label", is_flag=True, help="Print only the labels.")
@click.option("-c", "--check", is_flag=True, help="Compare with the last column, and report.")
@click.option("-s", "--score", is_flag=True, help="Print the scores of paths and labels.")
@click.option("-p", "--post", is_flag=True, help="Choose labels by their marginals.")
@click.option("-n", "--nbest", type=int, default=1, help="Print this many best paths.")
@click.option("--force", is_flag=True, help="Keep the labels that the last column gives.")
@click.option("--constrain", type=click.Choice(CONSTRAINTS), help="Give only legal paths.")
@click.option("--json", is_flag=True, help="Print a JSON line per sequence, with probabilities.")
@click.option("-t", "--nthread", type=click.IntRange(1), help="Threads; all cores by default.")
@reading_options
@common
def command(
    data: str,
    output: str,
    model: str,
    me: bool,
    label: bool,
    score: bool,
    json: bool,
    nthread: int | None,
    reading: Reading,
    quiet: bool,
    **given: Any,
) -> None:
    """Label DATA with a model."""
    if json and (label or score):
        raise OptionError("--json has its own layout, so it takes neither --label nor --score")
    check_files([model], [(output, None)])
    check_files([model, data], [])
    from wapyti.cli.console import Console
    from wapyti.features.stream import Reader
    from wapyti.files import open_output
    from wapyti.model.storage import open_model
    from wapyti.monitor import log
    from wapyti.tagging.check import report
    from wapyti.tagging.decoder import Decoder, Settings
    from wapyti.tagging.stream import StreamTagger

    settings = Settings(**given)
    # A bar would be drawn among the results, or over what is being typed.
    console = Console(
        quiet, bars=not (output == "-" and os.isatty(1)) and not (data == "-" and os.isatty(0))
    )
    log.info("* Load model")
    with open_model(model, me) as parts:
        decoder = Decoder(*parts)
    del parts  # the observations that have no weight can go
    if me and not decoder.model.by_line:
        log.warning("warning: --me has no effect, as this model was trained without it")
    tagger = StreamTagger(
        decoder, settings, "json" if json else "labels" if label else "lines", score
    )
    source = reading.of(data)
    reader = Reader(source, decoder.model.by_line)
    before = None
    if output != "-":
        from wapyti.tagging.earlier import check_labelled

        plain = not (json or label or score or settings.nbest > 1)
        before = check_labelled(output, source, set(decoder.labels), plain)
    log.info("* Label sequences")
    with open_output(output, before) as out, console.reading(data) as reader.progress:
        tagger.run(reader, out, nthread)
    if settings.check:
        log.warning("\n".join(report(tagger.counts, decoder.labels)))  # asked for, so -q keeps it
    log.info("* Done")
