"""Options and checks that several modes have."""

import os
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from wapyti import __version__
from wapyti.errors import FileError, OptionError
from wapyti.features.reading import FORMATS, TARGETS, Reading
from wapyti.files import check_output
from wapyti.kinds import Kind, check_kind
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


def typed(given: dict[str, Any]) -> dict[str, Any]:
    """Those of a command's options that the user gave."""
    source = click.get_current_context().get_parameter_source
    return {name: value for name, value in given.items() if source(name) != ParameterSource.DEFAULT}


def warn_unread(reasons: dict[str, str]) -> None:
    """Wapiti takes any flag with any algorithm, and its command lines must keep working."""
    for name, reason in reasons.items():
        click.echo(f"warning: --{name.replace('_', '-')} has no effect: {reason}", err=True)


def _list_choices(ctx: click.Context, option: click.Parameter, value: str | None) -> str | None:
    if value == "list":
        title, names = _LISTS[option.name or ""]
        click.echo("\n\t".join([f"Available {title}:", *names]))
        ctx.exit()
    return value


def check_files(inputs: list[str | None], outputs: list[tuple[str | None, Kind | None]]) -> None:
    """Refuse, before any work, what cannot be read or written, or would destroy an input.

    `inputs` are the files that no output may replace. An output without a kind is left for the
    caller to give to `check_kind`.
    """
    if inputs.count("-") > 1:
        raise OptionError("only one input can come from stdin")
    for path in inputs:
        if path not in (None, "-") and not os.path.exists(path or ""):
            raise FileError(f"{path}: cannot read: No such file or directory")
    taken = {os.path.realpath(path) for path in inputs if path and os.path.isfile(path)}
    for path, kind in outputs:
        if path is not None:
            check_output(path)
            if path != "-" and (os.path.isfile(path) or not os.path.exists(path)):
                if os.path.realpath(path) in taken:
                    raise FileError(f"{path}: writing here would destroy another file of this job")
                taken.add(os.path.realpath(path))
            if kind:
                check_kind(path, kind)
