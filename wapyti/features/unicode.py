"""Expressions and lower-casing under %unicode: the `regex` package, with Wapiti's class escapes."""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from wapyti.errors import PatternError, show
from wapyti.limits import EXPRESSION_ATOMS, EXPRESSION_SECONDS

_PROPERTIES = {
    "a": "Alphabetic",
    "d": "Nd",
    "l": "Lowercase",
    "p": "posix_punct",
    "s": "White_Space",
    "u": "Uppercase",
    "w": "Alnum",
}


def compile_expression(source: bytes) -> Any:
    import regex  # takes longer to import than a small job takes to run

    def translate(escape: re.Match[str]) -> str:
        name = _PROPERTIES.get(escape[1].lower())
        return rf"\{'P' if escape[1].isupper() else 'p'}{{{name}}}" if name else escape[0]

    # The package unrolls counted repeats, and those of groups may be nested.
    counts = re.findall(rb"(\)\s*)?\{0*(\d{1,18})\d*(?:,\d*)?\}", source)
    copies = 1 + sum(int(count) for group, count in counts if not group)
    copies *= math.prod(max(int(count), 1) for group, count in counts if group)
    if len(source) > 100 * EXPRESSION_ATOMS or copies > 100 * EXPRESSION_ATOMS:
        raise PatternError(f"the expression {show(source)} is too large")
    try:
        return regex.compile(re.sub(r"\\([pP]\{[^\d,]|.)", translate, source.decode()))
    except UnicodeDecodeError:
        raise PatternError("under %unicode, patterns must be UTF-8") from None
    except Exception as error:  # clashing flags, for one, do not come as regex.error
        raise PatternError(f"bad expression {show(source)}: {error}") from None


def make_view(command: str, source: bytes, lower: bool) -> Callable[[bytes], bytes]:
    """What a marker makes of a token. Raises TimeoutError if the expression takes too long."""
    search = compile_expression(source).search

    @lru_cache(1 << 16)
    def view(token: bytes) -> bytes:
        text = token.decode()
        if command != "x":
            found = search(text, timeout=EXPRESSION_SECONDS)
            if command == "t":
                return b"true" if found else b"false"
            text = found[0] if found else ""
        return (text.lower() if lower else text).encode()

    return view
