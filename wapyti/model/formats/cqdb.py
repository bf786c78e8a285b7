"""CQDB, the two-way table of names and numbers inside a CRFsuite model.

    header       "CQDB", size, flags, byte-order sign, number of names, offset of `backward`
    tables       256 times (offset, number of cells)
    records      number, length, and the name, whose length counts its final NUL
    cells        (hash, offset of a record); half of each table's are empty
    backward     the offset of each number's record

Numbers are little-endian uint32, and offsets count from the header.
"""

import struct

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.rows import starts_of
from wapyti.features.strings import Strings, to_strings, to_text

HEADER = struct.Struct("<4s5I")
BYTE_ORDER = 0x62445371
N_TABLES = 256
RECORDS = HEADER.size + 8 * N_TABLES
WORD = 0xFFFFFFFF
_MIX_TURNS, _FINAL_TURNS = (4, 6, 8, 16, 19, 4), (14, 11, 25, 16, 4, 14, 24)


def read_names(chunk: bytes, count: int) -> Strings:
    """The names by number, each with a spare byte before it. Raises ValueError with the cause."""
    if len(chunk) < RECORDS:
        raise ValueError("is cut short")
    _, _, _, order, n, backward = HEADER.unpack_from(chunk)
    if order != BYTE_ORDER or n != count or backward + 4 * n > len(chunk):
        raise ValueError(f"does not hold the {count:,} names that the header counts")
    records = np.frombuffer(chunk, "<u4", n, backward).astype(np.int64)
    if ((records < RECORDS) | (records + 8 >= len(chunk))).any():
        raise ValueError("points outside itself")
    words = np.ndarray(len(chunk) - 3, "<u4", chunk, strides=1)  # one at every byte
    text, starts, sizes = to_text(chunk), records + 8, words[records + 4].astype(np.int64)
    ends = starts + sizes - 1
    if ((sizes == 0) | (ends >= len(chunk))).any() or sizes.sum() > len(chunk):
        raise ValueError("has a name of an impossible length")
    if (words[records] != np.arange(n)).any() or text[ends].any():
        raise ValueError("has a name that does not fit its number or its length")
    return Strings(text, starts, ends)


def write_names(names: Strings) -> bytes:
    n, sizes = names.size, names.ends - names.starts + 1
    heads = np.column_stack([np.arange(n), sizes]).astype("<u4").tobytes()
    # Each record is gathered from three pieces of one text: its head, its name and a NUL.
    own, nul = 8 * np.arange(n) + len(names.text), np.full(n, len(names.text) + len(heads))
    text = np.concatenate([names.text, to_strings([heads]).text])
    starts = np.column_stack([own, names.starts, nul]).ravel()
    ends = np.column_stack([own + 8, names.ends, nul + 1]).ravel()
    edges, packed = starts_of(sizes + 8), Strings(text, starts, ends).packed().text
    records, hashes = RECORDS + edges[:-1], np.empty(n, np.int64)
    _hash_all(Strings(packed, edges[:-1] + 8, edges[1:]), hashes)

    n_cells = 2 * np.bincount(hashes % N_TABLES, minlength=N_TABLES)
    firsts, cells = starts_of(n_cells), np.zeros((2 * n, 2), np.int64)
    _place_all(hashes, records, firsts, cells)
    offsets = RECORDS + edges[-1] + 8 * firsts
    tables = np.column_stack([np.where(n_cells, offsets[:-1], 0), n_cells])
    header = HEADER.pack(b"CQDB", offsets[-1] + 4 * n, 0, BYTE_ORDER, n, offsets[-1] if n else 0)
    before, *after = (numbers.astype("<u4").tobytes() for numbers in (tables, cells, records))
    return b"".join([header, before, packed[: edges[-1]].tobytes(), *after])


@inline
def _turned(word: int, bits: int) -> int:
    return (word << bits | word >> 32 - bits) & WORD


@inline
def _plus_word(total: int, text: Array, at: int, end: int) -> int:
    for i in range(4 if end - at > 4 else end - at):
        total += int(text[at + i]) << 8 * i
    return total & WORD


@kernel
def _hash_all(keys: Strings, out: Array) -> None:
    """Bob Jenkins's lookup3 (hashlittle) with the seed 0, for keys that are not empty.

    Every step of its two mixers is the same but for the rotation, with the three words' roles
    passed on by one.
    """
    for i in range(len(out)):
        end = keys.ends[i]
        a = b = c = (0xDEADBEEF + end - keys.starts[i]) & WORD
        for at in range(keys.starts[i], end, 12):
            a = _plus_word(a, keys.text, at, end)
            b = _plus_word(b, keys.text, at + 4, end)
            c = _plus_word(c, keys.text, at + 8, end)
            if at + 12 < end:
                for bits in _MIX_TURNS:
                    a, b, c = b, (c + b) & WORD, ((a - c) & WORD) ^ _turned(c, bits)
        for bits in _FINAL_TURNS:
            a, b, c = b, ((c ^ b) - _turned(b, bits)) & WORD, a
        out[i] = b


@kernel
def _place_all(hashes: Array, records: Array, firsts: Array, cells: Array) -> None:
    """Linear probing, in the table cells[firsts[t]:firsts[t + 1]] that the low byte picks."""
    for i in range(len(hashes)):
        first = firsts[hashes[i] % N_TABLES]
        size = firsts[hashes[i] % N_TABLES + 1] - first
        k = (hashes[i] >> 8) % size
        while cells[first + k, 1]:
            k = (k + 1) % size
        cells[first + k, 0], cells[first + k, 1] = hashes[i], records[i]
