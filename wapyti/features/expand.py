"""Patterns applied to rows of token ids, giving observation ids.

An observation is its expanded string, but most never need to be built: a cache keyed by the pattern
and its tokens' ids answers repeats, and each expression runs once per distinct token.
"""

from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, helper, inline, kernel
from wapyti.features.matcher import TOO_COSTLY, Matcher, search
from wapyti.features.strings import put, to_strings
from wapyti.features.vocabulary import FULL, MIXER, HashTable, intern

# Every batch's tokens begin with these, so their ids are fixed.
SPECIAL_TOKENS = to_strings(b"_x-1 _x-2 _x-3 _x-4 _x-# _x+1 _x+2 _x+3 _x+4 _x+# false true".split())
BEFORE, AFTER, FALSE, TRUE = 0, 5, 10, 11

# Columns of Program.markers and Program.patterns. Text is a range of Program.text.
TEXT_START, TEXT_END, ABSOLUTE, OFFSET, COLUMN, VIEW, IS_TEST, LOWER = range(8)
FIRST_MARKER, END_MARKER = 2, 3
UPPER_A, UPPER_Z = b"AZ"


class Program(NamedTuple):
    text: Array  # uint8: all literal text
    patterns: Array  # int64 [patterns, 4]; the text comes before the first marker
    markers: Array  # int64 [markers, 8]; the text follows it. VIEW is -1 for the whole token
    matcher: Matcher  # an expression per view


class Tokens(NamedTuple):
    """One batch."""

    text: Array  # token i is text[edges[i]:edges[i + 1]]
    edges: Array
    cells: Array  # int32 [rows, columns read]: token ids
    bounds: Array
    pieces: Array  # int64 [views, tokens, 2]: the range of text that a view gives; end 0: not yet


class Scratch(NamedTuple):
    cache: Array  # int64 [a power of two, 2]: key or 0, observation id
    most_markers: int  # patterns with more have keys that do not fit 63 bits
    string: Array  # uint8: room for the longest observation
    stack: Array  # the matcher's
    births: Array  # int64 [patterns]: how many new observations each has given


@kernel
def expand(
    program: Program,
    tokens: Tokens,
    table: HashTable,
    grow: bool,
    scratch: Scratch,
    out: Array,
    done: int,
) -> tuple[int, int]:
    """Fill out [rows, patterns] from row `done` on. Returns the row and pattern where it stopped.

    It stops early if the table is full, or with pattern k as ~k if that is too costly.
    """
    n_patterns, n_tokens = len(program.patterns), len(tokens.edges)
    cache, mask = scratch.cache, len(scratch.cache) - 1
    # New observations are numbered row by row. When none is added, going pattern by pattern
    # keeps the cache small and the branches regular.
    height, opening = 1 if grow else len(out), 0
    for top in range(done, len(out), height):
        while tokens.bounds[opening + 1] <= top:
            opening += 1
        for k in range(n_patterns):
            first, end = program.patterns[k, FIRST_MARKER], program.patterns[k, END_MARKER]
            s, low, high = opening, tokens.bounds[opening], tokens.bounds[opening + 1]
            for t in range(top, top + height):
                if t == high:
                    s += 1
                    low, high = high, tokens.bounds[s + 1]
                key = 0
                for m in range(np.uint64(first), np.uint64(end)):
                    key = key * n_tokens + _token(program.markers, m, tokens.cells, t, low, high)
                key = key * n_patterns + k + 1
                place = np.uint64((key * MIXER) >> 40 & mask)
                if cache[place, 0] != key or end - first > scratch.most_markers:
                    length = _spell(program, k, tokens, t, low, high, scratch)
                    if length < 0:
                        return t, ~k
                    known = table.used[0]
                    observation = intern(table, scratch.string, 0, length, grow)
                    if observation == FULL:
                        return t, k
                    scratch.births[k] += observation == known
                    cache[place, 0] = key if end - first <= scratch.most_markers else 0
                    cache[place, 1] = observation
                out[np.uint64(t), np.uint64(k)] = cache[place, 1]
    return len(out), 0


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
        return BEFORE + (low - row - 1 if low - row < 5 else 4)
    if row >= high:
        return AFTER + (row - high if row - high < 4 else 4)
    return np.int64(cells[np.uint64(row), np.uint64(markers[m, COLUMN])])


@inline
def _spell(
    program: Program, k: int, tokens: Tokens, t: int, low: int, high: int, scratch: Scratch
) -> int:
    """Write the observation to scratch.string and return its length, or -1 if too costly."""
    pattern, markers, out = program.patterns[k], program.markers, scratch.string
    n = put(out, 0, program.text, pattern[TEXT_START], pattern[TEXT_END])
    for m in range(pattern[FIRST_MARKER], pattern[END_MARKER]):
        token, view = _token(markers, m, tokens.cells, t, low, high), markers[m, VIEW]
        start, end = tokens.edges[token], tokens.edges[token + 1]
        if view >= 0:
            piece = tokens.pieces[view, token]
            if piece[1] == 0 and not _match(program, m, tokens, token, piece, scratch.stack):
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
