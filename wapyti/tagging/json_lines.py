"""Records as lines of JSON, written from their arrays. Python's encoder would take far longer than
the labelling does.
"""

from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, helper, inline, kernel
from wapyti.compiled.rows import longest_of
from wapyti.features.numbers import LETTER_A, LETTER_E, MINUS, POINT, ZERO, put_integer
from wapyti.features.strings import SLACK, Strings, put_byte, put_string, to_strings

DIGITS = 12  # significant ones
UNIT = 10**DIGITS
QUOTE, BACKSLASH, COMMA, SPACE = b'"\\, '
# What stands between the values. The kernels take them by these names.
_GLUE = (
    *(b'{"tokens": [', b'], "labels": [', b'], "marginals": [', b'], "probability": '),
    *(b', "uncertainty": ', b', "spans": [', b'], "line": ', b"}\n"),
    *(b'{"type": ', b', "begin": ', b', "end": ', b', "probability": ', b"}"),
    *(b', "alternatives": [', b'{"labels": [', b"]", b"\\u00", b"\\udc"),
)
TOKENS, LABELS, MARGINALS, PATH, UNCERTAINTY, SPANS, LINE, END = range(8)
TYPE, BEGIN, SPAN_END, PROBABILITY, CLOSE = range(8, 13)
ALTERNATIVES, ALTERNATIVE, END_LIST, CONTROL, STRAY = range(13, 18)
GLUE = to_strings(_GLUE)
MOST_PER_RECORD = 250  # bytes of glue and numbers, for a path or a span
MOST_PER_BYTE = 6


class Figures(NamedTuple):
    """What the records of some sequences hold, but for their strings."""

    edges: Array  # [sequences + 1]
    paths: Array  # int32 [n_best, tokens]
    found: Array  # [sequences]: how many of those paths exist
    marginals: Array  # [tokens]
    spans: Array  # int64 [spans, 3]: first row, end row and type
    chances: Array  # [spans]
    probabilities: Array  # [n_best, sequences]
    uncertainties: Array  # [sequences]


def quoted(strings: Strings) -> Strings:
    """As JSON in UTF-8. A byte XX that is not UTF-8 is written as \\udcXX."""
    size = MOST_PER_BYTE * int((strings.ends - strings.starts).sum()) + 2 * strings.size
    text, edges = np.empty(size + SLACK, np.uint8), np.empty(strings.size + 1, np.int64)
    _quote(strings, GLUE, text, edges)
    return Strings(text, edges[:-1], edges[1:])


def json_lines(
    figures: Figures, lines: Array, tokens: Strings, labels: Strings, types: Strings
) -> Array:
    """The bytes to write. The strings are `quoted`; `labels` and `types` go by their numbers."""
    size = MOST_PER_RECORD * (figures.probabilities.size + len(figures.spans)) + SLACK
    size += int(tokens.ends[-1]) + (DIGITS + 12) * tokens.size
    size += (longest_of(labels.starts, labels.ends) + 2) * figures.paths.size
    size += longest_of(types.starts, types.ends) * len(figures.spans)
    out = np.empty(size, np.uint8)
    return out[: _write(figures, lines, tokens, labels, types, GLUE, out)]


@kernel
def _quote(strings: Strings, glue: Strings, out: Array, edges: Array) -> None:
    text, at = strings.text, 0
    edges[0] = 0
    for s in range(len(strings.starts)):
        i, end, at = strings.starts[s], strings.ends[s], put_byte(out, at, QUOTE)
        whole = i  # where the last valid character of several bytes ends
        while i < end:
            byte: Any = np.int64(text[i])
            if byte > 127 and i >= whole:
                whole = i + _character_length(text, i, end)
            if byte < SPACE or (byte > 127 and i >= whole):
                at = put_string(out, at, glue, CONTROL if byte < SPACE else STRAY)
                at = put_byte(out, put_byte(out, at, _hex(byte >> 4)), _hex(byte & 15))
            else:
                out[at] = BACKSLASH
                at = put_byte(out, at + ((byte == QUOTE) | (byte == BACKSLASH)), byte)
            i += 1
        at = edges[s + 1] = put_byte(out, at, QUOTE)


@inline
def _hex(digit: int) -> int:
    return digit + (ZERO if digit < 10 else LETTER_A - 10)


@inline
def _character_length(text: Array, at: int, end: int) -> int:
    """Of the UTF-8 at text[at], which is not ASCII; or 0 if it is not valid."""
    lead = text[at]
    n = 2 + (lead >= 0xE0) + (lead >= 0xF0)
    # The second byte rules out overlong forms, surrogates and what lies past U+10FFFF.
    least = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    most = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    if not 0xC2 <= lead <= 0xF4 or at + n > end or not least <= text[at + 1] <= most:
        return 0
    for i in range(at + 2, at + n):
        if text[i] >> 6 != 2:
            return 0
    return n


@helper
def put_fraction(out: Array, at: int, x: float) -> int:
    """Write x, from 0 to 1, to DIGITS significant digits. Returns where it ends."""
    if not x > 0:
        return put_byte(out, put_byte(out, put_byte(out, at, ZERO), POINT), ZERO)
    zeros = 0  # x is 0.digits, times 10^-zeros
    while x < 0.1:
        x, zeros = (x * 1e16, zeros + 16) if x < 1e-17 else (x * 10, zeros + 1)
    digits = int(x * UNIT + 0.5)
    if digits >= UNIT:
        digits, zeros = UNIT // 10, zeros - 1
    plain = 0 <= zeros < 4
    end = put_integer(out, at + 1, digits, DIGITS + zeros + 1 if plain else DIGITS)
    out[at], out[at + 1] = out[at + 1], POINT
    while end > at + 3 and out[end - 1] == ZERO:
        end -= 1
    if zeros < 4:
        return end
    return put_integer(out, put_byte(out, put_byte(out, end, LETTER_E), MINUS), zeros + 1, 1)


@inline
def _comma(out: Array, at: int, is_needed: bool) -> int:
    out[at], out[at + 1] = COMMA, SPACE
    return at + 2 * is_needed


@helper
def _put_labels(out: Array, at: int, labels: Strings, path: Array) -> int:
    for t in range(len(path)):
        at = put_string(out, _comma(out, at, t > 0), labels, path[t])
    return at


@kernel
def _write(
    figures: Figures,
    lines: Array,
    tokens: Strings,
    labels: Strings,
    types: Strings,
    glue: Strings,
    out: Array,
) -> int:
    edges, paths, found, marginals, spans, chances, probabilities, uncertainties = figures
    at = k = 0
    for s in range(len(lines)):
        a, b, at = edges[s], edges[s + 1], put_string(out, at, glue, TOKENS)
        for t in range(a, b):
            at = put_string(out, _comma(out, at, t > a), tokens, t)
        at = _put_labels(out, put_string(out, at, glue, LABELS), labels, paths[0][a:b])
        at = put_string(out, at, glue, MARGINALS)
        for t in range(a, b):
            at = put_fraction(out, _comma(out, at, t > a), marginals[t])
        at = put_fraction(out, put_string(out, at, glue, PATH), probabilities[0, s])
        at = put_fraction(out, put_string(out, at, glue, UNCERTAINTY), uncertainties[s])
        at, first = put_string(out, at, glue, SPANS), k
        while k < len(spans) and spans[k, 0] < b:
            at = put_string(out, _comma(out, at, k > first), glue, TYPE)
            at = put_string(out, at, types, spans[k, 2])
            at = put_integer(out, put_string(out, at, glue, BEGIN), spans[k, 0] - a, 1)
            at = put_integer(out, put_string(out, at, glue, SPAN_END), spans[k, 1] - a, 1)
            at = put_fraction(out, put_string(out, at, glue, PROBABILITY), chances[k])
            at = put_string(out, at, glue, CLOSE)
            k += 1
        at = put_integer(out, put_string(out, at, glue, LINE), lines[s], 1)
        if len(paths) > 1:
            at = put_string(out, at, glue, ALTERNATIVES)
            for r in range(1, found[s]):
                at = put_string(out, _comma(out, at, r > 1), glue, ALTERNATIVE)
                at = put_string(out, _put_labels(out, at, labels, paths[r][a:b]), glue, PATH)
                at = put_string(out, put_fraction(out, at, probabilities[r, s]), glue, CLOSE)
            at = put_string(out, at, glue, END_LIST)
        at = put_string(out, at, glue, END)
    return at
