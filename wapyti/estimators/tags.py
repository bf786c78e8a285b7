"""Spans as a tag per token, numbered as in dlib.

The first type of span has B=0, I=1 and under BILOU L=3, U=4; O is 2. Each further type takes the
next two or four numbers, in the order B, I, L, U.
"""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.errors import DataError
from wapyti.lattice.rules import Rules, make_rules
from wapyti.objectives.margin.workspace import STATE

SpanType = str | int
Span = tuple[int, int] | tuple[int, int, SpanType]
OUTSIDE = 2
MOST_TYPES = 1000


class Tags:
    """The tags of a scheme, for spans of the given types. With none, spans are untyped."""

    def __init__(self, scheme: str, types: Sequence[SpanType]) -> None:
        if len(types) > MOST_TYPES:
            raise DataError(f"the spans have {len(types)} types; the most is {MOST_TYPES}")
        self.scheme, self.types = scheme, tuple(types)
        self._closed = scheme == "bilou"
        self._suffixes: list[tuple[SpanType, ...]] = [(name,) for name in types] or [()]
        roles = "BILU" if self._closed else "BI"
        tags = [(role, kind) for kind in range(len(self._suffixes)) for role in roles]
        tags.insert(OUTSIDE, ("O", -1))
        self._numbers = {tag: number for number, tag in enumerate(tags)}
        self._kinds = np.array([kind for _, kind in tags])
        self._continues = np.array([role in "IL" for role, _ in tags])
        self._unfinished = np.array([role in "BI" for role, _ in tags])

    def __len__(self) -> int:
        return len(self._kinds)

    def roles(self) -> tuple[Array, Array]:
        """For each tag, the number of its type (-1 for O), and whether it continues a span."""
        return self._kinds, self._continues

    def rules(self) -> Rules:
        must_go_on = self._unfinished & self._closed
        may_go_on = self._unfinished[:, None] & (self._kinds[:, None] == self._kinds)
        following = np.where(self._continues, may_go_on, ~must_go_on[:, None])
        return make_rules(~self._continues, following, ~must_go_on)

    def encode(self, spans: Sequence[Sequence[Span]], bounds: Array) -> Array:
        """STATE [tokens], from spans that `read_spans` has passed."""
        tags = np.full(bounds[-1], OUTSIDE, STATE)
        kinds: dict[Any, int] = {suffix: kind for kind, suffix in enumerate(self._suffixes)}
        for s, (first, own) in enumerate(zip(bounds[:-1].tolist(), spans, strict=True)):
            for span in own:
                if span[2:] not in kinds:
                    raise _span_error(s, span, f"does not fit types={list(self.types)}")
                begin, last, kind = first + span[0], first + span[1] - 1, kinds[span[2:]]
                tags[begin : last + 1] = self._numbers["I", kind]
                tags[begin] = self._numbers["B", kind]
                if self._closed:
                    tags[last] = self._numbers["U" if begin == last else "L", kind]
        return tags

    def decode(self, tags: Array, bounds: Array) -> list[list[Span]]:
        """The spans of each sequence, from legal tags [tokens]. `bounds` starts at 0."""
        inside, continues = tags != OUTSIDE, self._continues[tags]
        begins = np.flatnonzero(inside & ~continues)
        ends = np.flatnonzero(inside & ~np.append(continues[1:], False)) + 1
        owners = np.searchsorted(bounds, begins, "right") - 1
        columns = owners, begins - bounds[owners], ends - bounds[owners], self._kinds[tags[begins]]
        spans: list[list[Any]] = [[] for _ in range(len(bounds) - 1)]
        for s, begin, end, kind in zip(*(column.tolist() for column in columns), strict=True):
            spans[s].append((begin, end, *self._suffixes[kind]))
        return spans


def read_spans(spans: Iterable[Iterable[Any]], lengths: Sequence[int]) -> list[list[Span]]:
    """Each sequence's spans as sorted tuples, once checked."""
    checked = []
    for s, (given, length) in enumerate(zip(spans, lengths, strict=True)):
        if not hasattr(given, "__iter__"):
            raise DataError(f"sequence {s}: expected a list of spans, not {given!r}")
        own, reached = sorted((_read_span(span, s) for span in given), key=lambda x: x[0]), 0
        for span in own:
            if not 0 <= span[0] < span[1] <= length:
                raise _span_error(s, span, f"is empty or not within the {length} tokens")
            if span[0] < reached:
                raise _span_error(s, span, "overlaps the one before")
            reached = span[1]
        checked.append(own)
    return checked


def _read_span(span: Any, s: int) -> Span:
    if hasattr(span, "begin") and hasattr(span, "end"):  # dlib's range
        span = span.begin, span.end
    match tuple(span) if isinstance(span, tuple | list | np.ndarray) else None:
        case (int() | np.integer() as begin, int() | np.integer() as end):
            return int(begin), int(end)
        case (
            int() | np.integer() as begin,
            int() | np.integer() as end,
            str() | Integral() as name,
        ):
            return int(begin), int(end), str(name) if isinstance(name, str) else int(name)
    raise DataError(f"sequence {s}: expected (begin, end) or (begin, end, type), not {span!r}")


def _span_error(s: int, span: Span, problem: str) -> DataError:
    return DataError(f"sequence {s}, position {span[0]}: the span {span} {problem}")


def types_of(spans: Sequence[Sequence[Span]]) -> list[SpanType]:
    """The types in use, sorted."""
    seen: set[Any] = set()
    for s, own in enumerate(spans):
        for span in own:
            if seen and (len(span) == 2) != (() in seen):
                raise _span_error(s, span, "mixes typed and untyped spans")
            seen.add(span[2:])
    return sorted((name for suffix in seen for name in suffix), key=lambda x: (type(x) is str, x))
