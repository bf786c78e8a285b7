"""Options and checks that several modes have."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any

import click

from wapyti import __version__
from wapyti.errors import FileError, OptionError
from wapyti.features.reading import FORMATS, TARGETS, Reading
from wapyti.files import check_output
from wapyti.kinds import Kind, check_kind

FILE = click.Path(allow_dash=True, readable=False)


def common(function: Callable[..., None]) -> Callable[..., None]:
    @click.option("-q", "--quiet", is_flag=True, help="Print no log and no progress.")
    @click.version_option(__version__, message="wapyti %(version)s")
    @wraps(function)
    def command(**given: Any) -> None:
        _import_sparingly("logging", "llvmlite.binding")
        function(**given)

    return command


def _import_sparingly(*names: str) -> None:
    """Leave these modules' own imports until they are used. A small job never uses most."""
    if sys.version_info >= (3, 15):
        mode = sys.get_lazy_imports()
        sys.set_lazy_imports("all")
        try:
            for name in names:
                import_module(name)
        finally:
            sys.set_lazy_imports(mode)


def reading_options(function: Callable[..., None]) -> Callable[..., None]:
    """For a command that reads data. It gets `reading`, and passes `reading.of(path)` on."""

    @click.option("--format", type=click.Choice(FORMATS), help="How the data is laid out.")
    @click.option("--skip", metavar="REGEX", help="Rows that match are no tokens.")
    @click.option("--target", type=click.Choice(TARGETS), help="CoNLL-U: the field to label.")
    @wraps(function)
    def command(format: str | None, skip: str | None, target: str | None, **given: Any) -> None:
        function(reading=Reading(format, skip, target), **given)

    return command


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
