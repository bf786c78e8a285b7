"""The pattern language: lines such as `u:w=%x[0,0]/%m[1,0,"^.?"]`, parsed into their parts."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from wapyti.errors import PatternError, show
from wapyti.features.matcher import parse_expression
from wapyti.features.strings import opening
from wapyti.features.unicode import FIRST, SECOND, compile_expression
from wapyti.limits import OFFSET
from wapyti.monitor import log

UNICODE = b"%unicode"  # in a pattern file, the latest edition; in a model, the first
UNICODE_2 = b"%unicode 2"
CRFPP = b"%crfpp"  # rows off the sequence are spelt _B-1, _B+1 and so on, however far
ATTRIBUTES = b"%attributes"  # in place of patterns: token `a` is `ua`, and every row has `b`
_SWITCHES = UNICODE, CRFPP, ATTRIBUTES  # in the order of Patterns' fields
NOTE = b"%note "  # text that a model file keeps for whoever wrote it
CRFPP_ROWS = 1000
_MARKER = re.compile(
    rb'%([xtmXTMv])\[(@?)\s*([+-]?\d{1,18}),\s*([+-]?\d{1,18})(?:,"((?:[^"\\]|\\.)*)")?\]',
    re.DOTALL,
)


class Marker(NamedTuple):
    command: str  # x: the token; t: whether it matches; m: its match; v: its number
    lower: bool
    absolute: bool
    offset: int
    column: int
    expression: bytes
    after: bytes  # the text up to the next marker


class Pattern(NamedTuple):
    source: bytes
    head: bytes  # the text before the first marker
    markers: tuple[Marker, ...]


class Patterns(NamedTuple):
    items: tuple[Pattern, ...] = ()
    unicode: int = 0  # its edition, if any
    crfpp: bool = False
    attributes: bool = False
    note: bytes = b""

    @property
    def sources(self) -> list[bytes]:
        """The lines that a model file stores."""
        switches = [name for name, on in zip(_SWITCHES, self[1:4], strict=True) if on]
        if self.unicode == SECOND:
            switches[0] = UNICODE_2
        return switches + [NOTE + self.note] * bool(self.note) + [p.source for p in self.items]

    @property
    def lines(self) -> list[bytes]:
        """The same, as a pattern file has them."""
        return [UNICODE if source == UNICODE_2 else source for source in self.sources]

    @property
    def n_columns(self) -> int:
        return max((m.column + 1 for pattern in self.items for m in pattern.markers), default=0)

    def extended(self, more: "Patterns") -> "Patterns":
        """These, then those of `more` that are not among them."""
        for name, mine, theirs in zip(_SWITCHES, self[1:4], more[1:4], strict=True):
            if bool(mine) != bool(theirs):
                cause = f"the model's patterns and the new ones must agree on {name.decode()}"
                raise PatternError(cause)
        known = set(self.items)
        new = tuple(p for p in more.items if p not in known)
        if new and self.unicode != more.unicode:
            log.warning(
                "warning: in this model from 0.1, %unicode counts a combining mark as a character "
                "and has no \\pL, also in new patterns; to change that, train without -m"
            )
        return self._replace(items=self.items + new)


def read_patterns(data: bytes, name: str) -> Patterns:
    """Parse the text of a pattern file."""
    data = opening(data, name, PatternError)
    if data.startswith(b"#mdl#"):
        raise PatternError(f"{name}:1: this is a model, not a pattern file; give it to -m")
    lines = [line.partition(b"#")[0].strip() for line in data.split(b"\n")]
    numbered = [(n, line[:1].lower() + line[1:]) for n, line in enumerate(lines, 1) if line]
    patterns = parse_patterns([(n, UNICODE_2 if x == UNICODE else x) for n, x in numbered], name)
    if not (patterns.items or patterns.attributes):
        raise PatternError(f"{name}:1: the file holds no pattern")
    return patterns


def parse_patterns(lines: Sequence[tuple[int, bytes]], name: str) -> Patterns:
    """Parse (line number, pattern) pairs."""
    sources = {source for _, source in lines}
    first, crfpp, attributes = (name in sources for name in _SWITCHES)
    unicode = SECOND if UNICODE_2 in sources else FIRST if first else 0
    items, note = [], b""
    for number, source in lines:
        if source.startswith(NOTE):
            note = source.removeprefix(NOTE)
            continue
        try:
            if attributes and source != ATTRIBUTES:
                raise PatternError("%attributes takes the place of all other lines")
            if source not in (*_SWITCHES, UNICODE_2):
                items.append(_parse(source, unicode))
                if crfpp and any(abs(marker.offset) > CRFPP_ROWS for marker in items[-1].markers):
                    raise PatternError(f"under %crfpp no row may pass {CRFPP_ROWS:,}")
        except PatternError as error:
            raise PatternError(f"{name}:{number}: {error}") from None
    return Patterns(tuple(items), unicode, crfpp, attributes, note)


def _parse(source: bytes, unicode: int) -> Pattern:
    if not source.startswith((b"u", b"b", b"*")):
        cause = f"a pattern starts with u, b or *, but this line is {show(source)}"
        raise PatternError(cause if b"%" in source else f"{cause}; is this the pattern file?")
    head = source.partition(b"%")[0]
    markers = []
    at = len(head)
    while at < len(source):
        found = _MARKER.match(source, at)
        if not found or (found[5] is None) == (found[1] in b"tmTM"):
            cut = source[at:].count(b'"') == 1
            hint = "; a # starts a comment, even within quotes" if cut else ""
            raise PatternError(
                f"bad marker {show(source[at:])}: expected %x[row,column], %v[row,column], "
                f'%t[row,column,"expression"] or %m[row,column,"expression"]{hint}'
            )
        command, offset, column = found[1].decode(), int(found[3]), int(found[4])
        if not 0 <= column <= OFFSET or abs(offset) > OFFSET:
            cause = f"columns count from 0, and no number may pass {OFFSET:,}"
            raise PatternError(f"bad marker {show(found[0])}: {cause}")
        expression = found[5] or b""
        if unicode and expression:
            compile_expression(expression, unicode)
        else:
            parse_expression(expression)
        after = source[found.end() :].partition(b"%")[0]
        flags = command.isupper(), bool(found[2])
        markers.append(Marker(command.lower(), *flags, offset, column, expression, after))
        at = found.end() + len(after)
    return Pattern(source, head, tuple(markers))
