"""What the modes that report on models and data have in common."""

from collections.abc import Iterable
from typing import Any, Protocol

import click

from wapyti.choices import SCHEMES
from wapyti.files import STANDARD, open_output

scheme_option = click.option(
    "--scheme",
    type=click.Choice(SCHEMES),
    default="auto",
    show_default=True,
    help="How labels mark entities.",
)


class Printable(Protocol):
    """`str` gives its text."""

    def as_dict(self) -> dict[str, Any]: ...


def line_of(result: Printable, as_json: bool) -> str:
    import json

    return json.dumps(result.as_dict(), ensure_ascii=False) if as_json else str(result)


def print_result(result: Printable, as_json: bool, err: bool = False) -> None:
    """With `err` on stderr, since a file goes to stdout."""
    if err:
        click.echo(line_of(result, as_json), err=True)
    else:
        print_lines([line_of(result, as_json)])


def print_lines(lines: Iterable[str]) -> None:
    """As UTF-8. A byte XX that is not UTF-8 is written \\udcXX, which JSON reads back."""
    with open_output(STANDARD) as out:
        for line in lines:
            out.write(f"{line}\n".encode(errors="backslashreplace"))
