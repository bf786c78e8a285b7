"""What the modes that report on models and data have in common."""

from collections.abc import Iterable
from typing import Any, Protocol

import click

from wapyti.files import STANDARD, open_output
from wapyti.options import SCHEMES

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


def print_all(items: Iterable[Printable], as_json: bool, path: str = STANDARD) -> None:
    """Each item as text, or as a line of JSON. A byte XX that is not UTF-8 is written \\udcXX."""
    import json

    encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode
    with open_output(path) as out:
        for item in items:
            text = encode(item.as_dict()) if as_json else str(item)
            out.write(f"{text}\n".encode(errors="backslashreplace"))
