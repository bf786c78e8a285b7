"""Patterns applied to rows of token ids, giving observations.

An observation is its expanded string, but most never need to be built. Rows where a pattern reads
the same tokens are given one number, and only the first is spelt. Each expression runs once per
distinct token.
"""

from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, helper, inline, kernel
from wapyti.compiled.rows import Rows
from wapyti.compiled.scalar import lowest_bit
from wapyti.features.matcher import TOO_COSTLY, Matcher, search
from wapyti.features.strings import Strings, put, to_strings
from wapyti.features.vocabulary import MIXER

# Every batch's tokens begin with special ones, so their ids are fixed: false, true, and then for
# each distance d off the sequence, up to a marker's REACH, 2d before it and 2d + 1 after it.
SPECIAL_TOKENS = to_strings(b"false true _x-1 _x+1 _x-2 _x+2 _x-3 _x+3 _x-4 _x+4 _x-# _x+#".split())
FALSE, TRUE = 0, 1

# Columns of Program.markers and Program.patterns. Text is a range of Program.text.
TEXT_START, TEXT_END, ABSOLUTE, OFFSET, COLUMN, VIEW, IS_TEST, LOWER, REACH = range(9)
FIRST_MARKER, END_MARKER = 2, 3
UPPER_A, UPPER_Z = b"AZ"
PATTERN_BITS = 32  # a place is row << PATTERN_BITS | pattern
PATTERN_MASK = (1 << PATTERN_BITS) - 1


class Program(NamedTuple):
    text: Array  # uint8: all literal text
    patterns: Array  # int64 [patterns, 4]; the text comes before the first marker
    markers: Array  # int64 [markers, 9]; the text follows it. VIEW is -1 for the whole token
    matcher: Matcher  # an expression per view


class Tokens(NamedTuple):
    """One batch."""

    text: Array  # token i is text[edges[i]:edges[i + 1]]
    edges: Array
    cells: Array  # int32 [rows, columns read]: token ids
    bounds: Array
    sequences: Array  # int32 [rows]: each row's, once `number_readings` has run
    pieces: Array  # int64 [views, tokens, 2]: the range of text that a view gives; end 0: not yet


class Keys(NamedTuple):
    """A reading's key has its tokens in the low bits, and its pattern above them."""

    bits: int  # for the tokens
    most_markers: int  # whose tokens fit there
    cache: Array  # int64 [a power of two, 2], zeros at first: a key and its number
    scratch: Array  # int64 [2, rows]


def crfpp_special_tokens(reach: int) -> Strings:
    padding = [b"_B%+d" % (sign * d) for d in range(1, reach + 1) for sign in (-1, 1)]
    return to_strings([b"false", b"true", *padding])


@kernel
def number_readings(
    program: Program, tokens: Tokens, keys: Keys, numbers: Array, places: Array
) -> int:
    """Fill numbers [patterns, rows], and places[i] with number i's first. Returns their count.

    A reading that the cache has lost gets a second number, which costs only time.
    """
    n_patterns, n_rows = numbers.shape
    for s in range(len(tokens.bounds) - 1):
        for t in range(tokens.bounds[s], tokens.bounds[s + 1]):
            tokens.sequences[t] = s
    key, read, cache, n = keys.scratch[0], keys.scratch[1], keys.cache, 0
    shift = np.uint64(64 - lowest_bit(len(cache)))
    for k in range(n_patterns):
        first, end = program.patterns[k, FIRST_MARKER], program.patterns[k, END_MARKER]
        if first < end <= first + keys.most_markers:
            _read_all(program.markers, first, tokens, key)
            for m in range(first + 1, end):
                _read_all(program.markers, m, tokens, read)
                for t in range(n_rows):
                    key[t] = key[t] * len(tokens.edges) + read[t]
        else:
            for t in range(n_rows):
                key[t] = t * (first < end)
        own = numbers[k]
        for t in range(n_rows):
            wanted = key[t] + ((k + 1) << keys.bits)
            entry = cache[np.uint64(wanted * MIXER) >> shift]
            if entry[0] != wanted:
                entry[0], entry[1], places[n] = wanted, n, t << PATTERN_BITS | k
                n += 1
            own[t] = entry[1]
    return n


@kernel
def spell(
    program: Program, tokens: Tokens, places: Array, stack: Array, longest: int, out: Strings
) -> int:
    """Write the observations at these places, while `out` has room for one more of `longest` bytes.

    Returns how many it wrote, or ~i if place i is too costly. `stack` is the matcher's.
    """
    at = 0
    for i in range(len(places)):
        if at + longest > len(out.text):
            return i
        t, k = places[i] >> PATTERN_BITS, places[i] & PATTERN_MASK
        out.starts[i] = at
        at = out.ends[i] = _spell(program, k, tokens, t, stack, out.text, at)
        if at < 0:
            return ~i
    return len(places)


@kernel
def look_up(numbers: Array, ids: Array, values: Array, patterns: Array, out: Rows) -> int:
    """Row t gets ids[numbers[k, t]] for these patterns k, unless it is negative. Returns the total.

    `values` is [rows, all patterns], or empty.
    """
    n = out.starts[0] = 0
    for t in range(numbers.shape[1]):
        for k in patterns:
            out.ids[n] = found = ids[numbers[k, t]]
            if len(values):
                out.values[n] = values[t, k]
            n += found >= 0
        out.starts[t + 1] = n
    return n


@inline
def row_read(absolute: int, offset: int, t: Any, low: Any, high: Any) -> Any:
    """The row that a marker reads at row t of the sequence low:high. It may lie outside."""
    if absolute:
        return high + offset if offset < 0 else low + offset - 1
    return t + offset


@inline
def _token(markers: Array, m: int, cells: Array, t: int, low: int, high: int) -> Any:
    row = row_read(markers[m, ABSOLUTE], markers[m, OFFSET], t, low, high)
    if row < low:
        return 2 * min(low - row, markers[m, REACH])
    if row >= high:
        return 2 * min(row - high + 1, markers[m, REACH]) + 1
    return np.int64(cells[row, markers[m, COLUMN]])


@helper
def _read_all(markers: Array, m: int, tokens: Tokens, out: Array) -> None:
    """The token that marker m reads at each row. Only rows near a sequence's edge need care."""
    n, offset, column = len(out), markers[m, OFFSET], markers[m, COLUMN]
    if not markers[m, ABSOLUTE]:
        for t in range(max(-offset, 0), n - max(offset, 0)):
            out[t] = tokens.cells[t + offset, column]
    for s in range(len(tokens.bounds) - 1):
        first, end = low, high = tokens.bounds[s], tokens.bounds[s + 1]
        if not markers[m, ABSOLUTE] and offset > 0:
            first = max(high - offset, low)
        elif not markers[m, ABSOLUTE]:
            end = min(low - offset, high)
        for t in range(first, end):
            out[t] = _token(markers, m, tokens.cells, t, low, high)


@inline
def _spell(
    program: Program, k: int, tokens: Tokens, t: int, stack: Array, out: Array, at: int
) -> int:
    """Write the observation to out[at:] and return its end, or -1 if it is too costly."""
    pattern, markers, s = program.patterns[k], program.markers, tokens.sequences[t]
    low, high = tokens.bounds[s], tokens.bounds[s + 1]
    n = put(out, at, program.text, pattern[TEXT_START], pattern[TEXT_END])
    for m in range(pattern[FIRST_MARKER], pattern[END_MARKER]):
        token, view = _token(markers, m, tokens.cells, t, low, high), markers[m, VIEW]
        start, end = tokens.edges[token], tokens.edges[token + 1]
        if view >= 0:
            piece = tokens.pieces[view, token]
            if piece[1] == 0 and not _match(program, m, tokens, token, piece, stack):
                return -1
            start, end = piece[0], piece[1]
        stop = put(out, n, tokens.text, start, abs(end))
        if markers[m, LOWER]:
            while n < stop:
                out[n] += 32 * (UPPER_A <= out[n] <= UPPER_Z)
                n += 1
        if end < 0:
            return stop
        n = put(out, stop, program.text, markers[m, TEXT_START], markers[m, TEXT_END])
    return n


@helper
def _match(
    program: Program, m: int, tokens: Tokens, token: int, piece: Array, stack: Array
) -> bool:
    """Fill `piece`. A match counted past its token ends the observation: its end is negated."""
    edges, end = tokens.edges, tokens.edges[token + 1]
    view = program.markers[m, VIEW]
    begin, length = search(program.matcher, view, tokens.text, edges[token], end, stack)
    if program.markers[m, IS_TEST]:
        answer = TRUE if begin >= 0 else FALSE
        piece[0], piece[1] = edges[answer], edges[answer + 1]
    elif begin < 0:
        piece[0], piece[1] = end, end
    else:
        piece[0], piece[1] = begin, begin + length if begin + length <= end else -end
    return begin != TOO_COSTLY
