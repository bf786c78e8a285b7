"""Options and checks that several modes have."""

import os
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any, TypeVar

import click

from wapyti import __version__
from wapyti.errors import FileError, OptionError
from wapyti.features.reading import FORMATS, TARGETS, Reading
from wapyti.options import ALGORITHMS, TYPES, Options

F = TypeVar("F", bound=Callable[..., Any])
FILE = click.Path(allow_dash=True, readable=False)
_LISTS = {"type": ("types of models", TYPES), "algo": ("training algorithms", ALGORITHMS)}


def common(function: F) -> F:
    function = click.version_option(__version__, message="wapyti %(version)s")(function)
    return click.option("-q", "--quiet", is_flag=True, help="Print no log and no progress.")(
        function
    )


def reading_options(function: Callable[..., None]) -> Callable[..., None]:
    """For a command that reads data. It gets `reading`, and passes `reading.of(path)` on."""

    @click.option("--format", type=click.Choice(FORMATS), help="How the data is laid out.")
    @click.option("--skip", metavar="REGEX", help="Rows that match are no tokens.")
    @click.option("--target", type=click.Choice(TARGETS), help="CoNLL-U: the field to label.")
    @wraps(function)
    def command(format: str | None, skip: str | None, target: str | None, **given: Any) -> None:
        function(reading=Reading(format, skip, target), **given)

    return command


def training_options(function: F) -> F:
    """An option for each field of Options."""
    for field in reversed(fields(Options)):
        kind, letter = field.metadata["kind"], field.metadata["letter"]
        function = click.option(
            *([f"-{letter}"] if letter else []),
            f"--{field.name.replace('_', '-')}",
            type=kind,
            is_flag=kind is bool,
            default=field.default,
            show_default=bool(field.default),
            help=field.metadata["help"],
            callback=_list_choices if field.name in _LISTS else None,
        )(function)
    return function


def _list_choices(ctx: click.Context, option: click.Parameter, value: str | None) -> str | None:
    if value == "list":
        title, names = _LISTS[option.name or ""]
        click.echo("\n\t".join([f"Available {title}:", *names]))
        ctx.exit()
    return value


def check_files(inputs: list[str | None], outputs: list[str | None]) -> None:
    """Refuse, before any work, what cannot be read or written, or would destroy an input.

    `inputs` are the files that no output may replace.
    """
    from wapyti.files import check_output

    if inputs.count("-") > 1:
        raise OptionError("only one input can come from stdin")
    for path in inputs:
        if path not in (None, "-") and not os.path.exists(path or ""):
            raise FileError(f"{path}: cannot read: No such file or directory")
    taken = {os.path.realpath(path) for path in inputs if path and os.path.isfile(path)}
    for path in outputs:
        if path is not None:
            check_output(path)
            if path != "-" and (os.path.isfile(path) or not os.path.exists(path)):
                if os.path.realpath(path) in taken:
                    raise FileError(f"{path}: writing here would destroy another file of this job")
                taken.add(os.path.realpath(path))


def check_not_data(data: str, model: str | None) -> None:
    """Refuse to save a model over a file laid out like the data, as `train *.txt` would."""
    if model and os.path.isfile(data) and os.path.isfile(model):
        widths = _first_widths(model)
        if len(widths) >= 10 and min(widths) > 1 and set(widths) == set(_first_widths(data)):
            cause = "this looks like more data, and the model would replace it"
            raise FileError(f"{model}: {cause}; name another file for the model, or delete this")


def _first_widths(path: str) -> list[int]:
    """The columns in each of a file's first rows."""
    from wapyti.files import open_input

    with open_input(path) as file:
        rows = file.read(1 << 16).split(b"\n")[:-1]
    return [width for row in rows if (width := len(row.split()))][:20]
