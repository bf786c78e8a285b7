"""The options of the modes that train."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any

import click
from click.core import ParameterSource

from wapyti.choices import TYPES
from wapyti.options import ALGORITHMS, Options

_LISTS = {"type": ("types of models", TYPES), "algo": ("training algorithms", ALGORITHMS)}


def training_options(function: Callable[..., None]) -> Callable[..., None]:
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
