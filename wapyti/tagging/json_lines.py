"""Records as lines of JSON, written from their arrays. Python's encoder would take far longer than
the labelling does.
"""

import json
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.features.numbers import POINT, ZERO, put_integer
from wapyti.features.strings import SLACK, Strings, put_byte, put_string, to_str, to_strings

BITS, DECIMALS = 57, 18  # a number from 1/16 up is a multiple of 2^-BITS, which these tell apart
QUOTE, BACKSLASH, COMMA, SPACE = b'"\\, '
# What stands between the values. `_write` takes them by these names.
_GLUE = (
    *(b'{"tokens": [', b'], "labels": [', b'], "marginals": [', b'], "probability": '),
    *(b', "uncertainty": ', b', "spans": [', b'], "line": ', b"}\n"),
    *(b'{"type": ', b', "begin": ', b', "end": ', b', "probability": ', b"}"),
)
TOKENS, LABELS, MARGINALS, PATH, UNCERTAINTY, SPANS, LINE, END = range(8)
TYPE, BEGIN, SPAN_END, PROBABILITY, CLOSE = range(8, 13)
GLUE = to_strings(_GLUE)
MOST_PER_RECORD = 200  # bytes of glue and integers, for a sequence or a span

_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


class Texts(NamedTuple):
    """The values of some sequences' records. Strings are escaped, but not yet quoted."""

    edges: Array  # [sequences + 1]
    lines: Array  # [sequences]
    tokens: Strings
    labels: Strings  # by token
    spans: Array  # int64 [spans, 3]: first row, end row and type
    types: Strings  # by span
    numbers: Strings  # the marginals, the spans' probabilities, the paths', and the uncertainties


def encoded(value: object) -> bytes:
    """JSON in UTF-8. A byte XX that is not UTF-8 is written as \\udcXX."""
    return _encode(value).encode(errors="backslashreplace")


def escaped(strings: Strings) -> Strings:
    """As they stand between the quotes of JSON."""
    packed = strings.packed()
    text = packed.text[:-SLACK]
    special = (text < SPACE) | (text == QUOTE) | (text == BACKSLASH)
    try:
        text.tobytes().decode()
        broken = (packed.text[packed.starts] >> 6 == 2).any()  # one starts inside a character
    except UnicodeDecodeError:
        broken = True
    special |= broken and text > 127
    rows = np.unique(np.searchsorted(packed.ends, np.flatnonzero(special), "right"))
    return _replaced(packed, rows, [encoded(to_str(x))[1:-1] for x in packed.take(rows).tolist()])


def fractions(values: Array) -> Strings:
    """Numbers from 0 to 1 as text that reads back exactly."""
    width, rare = DECIMALS + 2, np.flatnonzero(~(values >= 1 / 16))
    text, starts = np.empty(len(values) * width + SLACK, np.uint8), np.arange(len(values)) * width
    texts = Strings(text, starts, np.empty_like(starts))
    _put_fractions(values, texts)
    return _replaced(texts, rare, [b"%r" % x for x in values[rare].tolist()])


def json_lines(texts: Texts) -> Array:
    """The bytes to write."""
    size = MOST_PER_RECORD * (len(texts.lines) + len(texts.spans)) + SLACK
    for strings in texts.tokens, texts.labels, texts.types, texts.numbers:
        size += int((strings.ends - strings.starts).sum()) + 4 * strings.size
    out = np.empty(size, np.uint8)
    return out[: _write(texts, GLUE, out)]


def _replaced(strings: Strings, rows: Array, new: list[bytes]) -> Strings:
    if not new:
        return strings
    more, starts, ends = to_strings(new), strings.starts.copy(), strings.ends.copy()
    starts[rows], ends[rows] = more.starts + len(strings.text), more.ends + len(strings.text)
    return Strings(np.concatenate([strings.text, more.text]), starts, ends)


@kernel
def _put_fractions(values: Array, out: Strings) -> None:
    for i in range(len(values)):
        rest, at = int(values[i] * (1 << BITS)), out.starts[i]
        at = put_byte(out.text, put_byte(out.text, at, ZERO + (rest >> BITS)), POINT)
        for _ in range(DECIMALS):
            rest = (rest & ((1 << BITS) - 1)) * 10
            at = put_byte(out.text, at, ZERO + (rest >> BITS))
            if rest & ((1 << BITS) - 1) == 0:
                break
        out.ends[i] = at


@inline
def _put_list(out: Array, at: int, items: Strings, first: int, end: int, quoted: int) -> int:
    """`quoted` is 1 or 0."""
    for i in range(first, end):
        out[at] = QUOTE
        at = put_string(out, at + quoted, items, i)
        out[at] = QUOTE
        at = put_byte(out, put_byte(out, at + quoted, COMMA), SPACE)
    return at - 2


@kernel
def _write(texts: Texts, glue: Strings, out: Array) -> int:
    edges, spans, numbers = texts.edges, texts.spans, texts.numbers
    n_sequences, of_spans = len(edges) - 1, edges[len(edges) - 1]
    of_paths = of_spans + len(spans)
    at = k = 0
    for s in range(n_sequences):
        a, b = edges[s], edges[s + 1]
        at = _put_list(out, put_string(out, at, glue, TOKENS), texts.tokens, a, b, 1)
        at = _put_list(out, put_string(out, at, glue, LABELS), texts.labels, a, b, 1)
        at = _put_list(out, put_string(out, at, glue, MARGINALS), numbers, a, b, 0)
        at = put_string(out, put_string(out, at, glue, PATH), numbers, of_paths + s)
        at = put_string(out, at, glue, UNCERTAINTY)
        at = put_string(out, at, numbers, of_paths + n_sequences + s)
        at, first = put_string(out, at, glue, SPANS), k
        while k < len(spans) and spans[k, 0] < b:
            if k > first:
                at = put_byte(out, put_byte(out, at, COMMA), SPACE)
            at = _put_list(out, put_string(out, at, glue, TYPE), texts.types, k, k + 1, 1)
            at = put_integer(out, put_string(out, at, glue, BEGIN), spans[k, 0] - a, 1)
            at = put_integer(out, put_string(out, at, glue, SPAN_END), spans[k, 1] - a, 1)
            at = put_string(out, put_string(out, at, glue, PROBABILITY), numbers, of_spans + k)
            at = put_string(out, at, glue, CLOSE)
            k += 1
        at = put_integer(out, put_string(out, at, glue, LINE), texts.lines[s], 1)
        at = put_string(out, at, glue, END)
    return at
