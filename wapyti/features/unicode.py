"""Expressions and lower-casing under %unicode: the `regex` package, with Wapiti's class escapes.

A model keeps the edition that it was trained in. In the first, each code point is a character. In
the second, combining marks belong to the character before them, and \\pL is \\p{L}.
"""

import math
import re
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from wapyti.errors import PatternError, show
from wapyti.limits import EXPRESSION_ATOMS, EXPRESSION_SECONDS

FIRST, SECOND = 1, 2
_PROPERTIES = {
    "a": "Alphabetic",
    "d": "Nd",
    "l": "Lowercase",
    "p": "posix_punct",
    "s": "White_Space",
    "u": "Uppercase",
    "w": "Alnum",
}
_MARK = r"(?-i:\p{M})"
_WHOLE = rf"(?!(?<=.){_MARK})"  # not between a character and its mark
_NAMES_MARKS = r"\p{M}|\\p\{M[cen]?\}|(?i:\{[^}]*(mark|combining))"


def compile_expression(source: bytes, edition: int) -> Any:
    """For tokens without combining marks."""
    import regex  # takes longer to import than a small job takes to run

    def translate(escape: re.Match[str]) -> str:
        if re.fullmatch("[pP][A-Z]", escape[1]):
            return rf"\{escape[1][0]}{{{escape[1][1]}}}"
        name = _PROPERTIES.get(escape[1].lower())
        return rf"\{'P' if escape[1].isupper() else 'p'}{{{name}}}" if name else escape[0]

    # The package unrolls counted repeats, and those of groups may be nested.
    counts = re.findall(rb"(\)\s*)?\{0*(\d{1,18})\d*(?:,\d*)?\}", source)
    copies = 1 + sum(int(count) for group, count in counts if not group)
    copies *= math.prod(max(int(count), 1) for group, count in counts if group)
    if len(source) > 100 * EXPRESSION_ATOMS or copies > 100 * EXPRESSION_ATOMS:
        raise PatternError(f"the expression {show(source)} is too large")
    categories = "" if edition == FIRST else "[pP][CLMNPSZ]|"
    try:
        return regex.compile(
            re.sub(rf"\\({categories}[pP]\{{[^\d,]|.)", translate, source.decode())
        )
    except UnicodeDecodeError:
        raise PatternError("under %unicode, patterns must be UTF-8") from None
    except Exception as error:  # clashing flags, for one, do not come as regex.error
        raise PatternError(f"bad expression {show(source)}: {error}") from None


@cache
def _taking_marks(expression: Any) -> Any:
    """The same, but a dot, class or set also takes the marks of the character that it matches.

    It gives them back only to an item that spells or names marks, as a Hindi ending does.
    """
    import regex

    def extend(item: Any) -> str:
        if not item["one"]:
            return item[0]
        start = "" if regex.search(_NAMES_MARKS, item[0]) else _WHOLE
        return f"(?:{start}{item[0]}{_MARK}*)"

    inner = "(?&set)" if expression.flags & regex.V1 else r"\[:\^?[\w=]+:\]"
    one = rf"\.|\\[pP]\{{[^}}]*\}}|(?<set>\[\^?+\]?+(?:\\.|{inner}|[^]])*+\])"
    errors = r"\{[\ddeis<=+,]+:[^}]*\}"  # of fuzzy matching, whose set must stay as it is
    text = regex.sub(rf"(?<one>{one})|\\.|{errors}", extend, expression.pattern)
    return regex.compile(f"(?:{text}){_WHOLE}")


def make_view(command: str, source: bytes, lower: bool, edition: int) -> Callable[[bytes], bytes]:
    """What a marker makes of a token. Raises TimeoutError if the expression takes too long."""
    plain, find_mark = (
        compile_expression(source, edition),
        compile_expression(rb"\pM", SECOND).search,
    )

    @lru_cache(1 << 16)
    def view(token: bytes) -> bytes:
        text = token.decode()
        if command != "x":
            marked = edition != FIRST and not text.isascii() and find_mark(text)
            found = (_taking_marks(plain) if marked else plain).search(
                text, timeout=EXPRESSION_SECONDS
            )
            if command == "t":
                return b"true" if found else b"false"
            text = found[0] if found else ""
        return (text.lower() if lower else text).encode()

    return view
