"""Kinds of output. A command replaces only an empty file, or one of the kind that it writes.

To let a new format be replaced, add how its files start to its kind.
"""

import os
import re
from collections.abc import Callable
from typing import NamedTuple

from wapyti.errors import FileError
from wapyti.files import STANDARD, Path, is_stream, open_input

HEAD_BYTES = 1 << 16


class Kind(NamedTuple):
    name: str
    fits: Callable[[bytes], object]  # whether a file that starts with these bytes is one


def starting(name: str, *signs: bytes) -> Kind:
    """The kind whose files start with a match of one of these regular expressions."""
    return Kind(name, lambda head: any(re.match(sign, head) for sign in signs))


CRFSUITE, CRFPP_BINARY, CRFPP_TEXT = b"lCRF", b"d\0\0\0", (b"version: ", b"\xef\xbb\xbfversion: ")
MODEL = starting(
    "a model", rb"(\xef\xbb\xbf)?(\s*#mdl#|version: 100\s+cost-factor:)", CRFSUITE, CRFPP_BINARY
)
DUMP = starting("a dump", rb"([ub*][^\n]*(\t[^\t\n]+){2}\t-?\d+(\.\d+)?\n)+(\n|[^\n]*\Z)")
STATE = starting("a solver state", rb"(?s)PK\x03\x04.{26}about\.npy", rb"#state#")
PLOT = starting("a picture", rb"\x89PNG", rb"%PDF", rb"\xff\xd8\xff", rb"(?s)(<.{0,500})?<svg")


def head_of(path: Path) -> bytes:
    """The start of a regular file; nothing of a pipe, which would lose it."""
    if os.fspath(path) == STANDARD or not os.path.isfile(path):
        return b""
    with open_input(path) as file:
        return file.read(HEAD_BYTES)


def check_kind(path: Path, kind: Kind) -> None:
    """Refuse to replace a file of another kind, as a misplaced argument would."""
    if is_stream(path) or not os.path.exists(path) or not os.path.getsize(path):
        return
    if (head := head_of(path)) and not kind.fits(head):
        raise FileError(
            f"{os.fspath(path)}: the output would replace this file, which is not {kind.name}; "
            "name another file, or delete this one"
        )
