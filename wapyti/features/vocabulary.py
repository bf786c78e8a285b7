"""A hash table that numbers byte strings in order of first appearance."""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.scalar import LOCAL, load_word, local_array, prefetch
from wapyti.features.strings import SLACK, Strings, put

MISSING = -1
FULL = -2
MIXER = -0x61C8864680B583EB  # 2^64 / golden ratio, as an int64


class HashTable(NamedTuple):
    cells: Array  # int64 [a power of two]: 0, or (31 bits of hash) << 32 | (id + 1)
    text: Array  # uint8: the strings, end to end
    edges: Array  # int64 [capacity + 1]: string i is text[edges[i]:edges[i + 1]]
    used: Array  # int64 [1]: the number of strings


class Vocabulary:
    def __init__(self, capacity: int = 64, length: int = 8) -> None:
        """Starts with room for so many strings, of about that length."""
        n = 1 << max(capacity - 1, 1).bit_length()
        text, edges = np.empty(length * n + SLACK, np.uint8), np.zeros(n + 1, np.int64)
        self.table = HashTable(np.zeros(2 * n, np.int64), text, edges, np.zeros(1, np.int64))

    @classmethod
    def of(cls, strings: Strings) -> "Vocabulary":
        vocabulary = cls(strings.size + 1)
        vocabulary.add(*strings)
        return vocabulary

    def __len__(self) -> int:
        return int(self.table.used[0])

    @property
    def strings(self) -> Strings:
        edges = self.table.edges[: len(self) + 1]
        return Strings(self.table.text, edges[:-1], edges[1:])

    def add(self, text: Array, starts: Array, ends: Array, grow: bool = True) -> Array:
        """The int32 ids of the strings. New ones are added, or are MISSING if not `grow`."""
        strings, ids, done = Strings(text, starts, ends), np.empty(len(starts), np.int32), 0
        while (done := intern_all(self.table, strings, grow, ids, done)) < len(ids):
            self._enlarge()
        return ids

    def find(self, text: Array, starts: Array, ends: Array) -> Array:
        return self.add(text, starts, ends, grow=False)

    def _enlarge(self) -> None:
        """Make more of whatever `_intern` ran out of."""
        cells, text, edges, used = self.table
        if used[0] == len(edges) - 1:
            edges = np.concatenate([edges, np.empty(len(edges) - 1, np.int64)])
            cells = np.zeros(2 * len(cells), np.int64)
            _rehash(self.table.cells, cells)
        else:
            text = np.concatenate([text, np.empty_like(text)])
        self.table = HashTable(cells, text, edges, used)


def number_runs(known: Vocabulary, ids: Array, starts: Array) -> Array:
    """Which distinct run of int32 each ids[starts[i]:starts[i + 1]] is."""
    text, edges = np.concatenate([ids, np.zeros(SLACK // 4, np.int32)]).view(np.uint8), 4 * starts
    return known.add(text, edges[:-1], edges[1:])


def number_lists(ids: Array, starts: Array, expected: int) -> tuple[Array, Vocabulary]:
    """`number_runs` from nothing; also their bytes."""
    distinct = Vocabulary(expected, 4 * len(ids) // max(len(starts) - 1, 1))
    return number_runs(distinct, ids, starts), distinct


def number_rows(matrix: Array) -> tuple[Array, Array]:
    """For int32 [n, width]: which distinct row each is, and those rows in order of appearance."""
    n, width = matrix.shape
    which, distinct = number_lists(matrix.ravel(), np.arange(n + 1) * width, n // 16)
    return which, distinct.table.text[: 4 * width * len(distinct)].view(np.int32).reshape(-1, width)


@inline
def _word(text: Array, at: int, end: int) -> int:
    """Up to 8 bytes from text[at], with those from `end` on cleared. Needs at < end."""
    word = load_word(text, at)
    return word if end - at >= 8 else word & ((1 << 8 * (end - at)) - 1)


@inline
def _hash(text: Array, start: int, end: int) -> int:
    code, at = end - start, start
    while at < end:
        code = (code ^ _word(text, at, end)) * MIXER
        code ^= code >> 32 & 0xFFFFFFFF
        at += 8
    return (code * MIXER) >> 33 & 0x7FFFFFFF


@inline
def _intern(table: HashTable, text: Array, start: int, end: int, code: int, grow: bool) -> int:
    """The id of text[start:end]. If it is new: its new id, FULL, or MISSING if not `grow`."""
    length = end - start
    mask = len(table.cells) - 1
    place = code & mask
    while table.cells[place] != 0:
        cell = table.cells[place]
        if cell >> 32 == code:
            known = (cell & 0xFFFFFFFF) - 1
            begin = table.edges[known]
            if table.edges[known + 1] - begin == length:
                i = 0
                while i < length and _word(text, start + i, end) == _word(
                    table.text, begin + i, begin + length
                ):
                    i += 8
                if i >= length:
                    return known
        place = (place + 1) & mask
    if not grow:
        return MISSING
    new = table.used[0]
    if new == len(table.edges) - 1 or table.edges[new] + length + SLACK > len(table.text):
        return FULL
    table.edges[new + 1] = put(table.text, table.edges[new], text, start, end)
    table.cells[place] = code << 32 | new + 1
    table.used[0] = new + 1
    return new


@kernel
def intern_all(table: HashTable, strings: Strings, grow: bool, ids: Array, done: int) -> int:
    """Fill ids[done:], and return where it stopped: short of their end if the table is full."""
    text, starts, ends = strings
    codes, mask = local_array(starts), len(table.cells) - 1
    for first in range(done, len(ids), LOCAL):  # asking for many cells at once hides the wait
        end = first + LOCAL if first + LOCAL < len(ids) else len(ids)
        for i in range(first, end):
            codes[i - first] = _hash(text, starts[i], ends[i])
            prefetch(table.cells, codes[i - first] & mask)
        for i in range(first, end):
            ids[i] = _intern(table, text, starts[i], ends[i], codes[i - first], grow)
            if ids[i] == FULL:
                return i
    return len(ids)


@kernel
def _rehash(old: Array, cells: Array) -> None:
    mask = len(cells) - 1
    for i in range(len(old)):
        if old[i] != 0:
            place = old[i] >> 32 & mask
            while cells[place] != 0:
                place = (place + 1) & mask
            cells[place] = old[i]
