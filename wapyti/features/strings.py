"""Many byte strings in one array, and the kernels' tools for moving them."""

import codecs
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.rows import starts_of
from wapyti.compiled.scalar import load_word, store_word

SLACK = 16  # kernels move 8 bytes at a time, so every text ends in spare bytes

_NOT_TEXT = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "is UTF-32; save it as UTF-8",
    rb"\xff\xfe|\xfe\xff|([^\0]\0){3}|(\0[^\0]){3}": "is UTF-16; save it as UTF-8",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": (
        "is compressed; unpack it, or name it .gz, .xz or .bz2 if it is one"
    ),
    rb"PK\x03\x04": "is a zip archive or an office document; save it as plain text",
    rb"(?s).*?\0": "is binary (it holds a NUL byte); save it as plain text",
    rb"[^\n\r]*\r+[^\n\r][^\n]*\n?\Z": "has CR-only line ends; save it with LF or CRLF",
}


class Strings(NamedTuple):
    text: Array  # uint8, ending in SLACK spare bytes
    starts: Array  # int64: string i is text[starts[i]:ends[i]]
    ends: Array

    @property
    def size(self) -> int:
        return len(self.starts)

    def at(self, i: int | np.integer) -> bytes:
        return self.text[self.starts[i] : self.ends[i]].tobytes()

    def tolist(self) -> list[bytes]:
        text = self.text[: self.ends.max(initial=0)].tobytes()
        return [text[a:b] for a, b in zip(self.starts.tolist(), self.ends.tolist(), strict=True)]

    def take(self, chosen: Array | slice) -> "Strings":
        return Strings(self.text, self.starts[chosen], self.ends[chosen])

    def packed(self) -> "Strings":
        """A copy that keeps no other text alive."""
        edges = starts_of(self.ends - self.starts)
        out = np.zeros(edges[-1] + SLACK, np.uint8)
        _pack(self, out)
        return Strings(out, edges[:-1], edges[1:])


def to_text(data: bytes) -> Array:
    text = np.zeros(len(data) + SLACK, np.uint8)
    text[: len(data)] = np.frombuffer(data, np.uint8)
    return text


def to_strings(items: Sequence[bytes]) -> Strings:
    edges = starts_of(np.fromiter(map(len, items), np.int64, len(items)))
    return Strings(to_text(b"".join(items)), edges[:-1], edges[1:])


def to_bytes(text: str) -> bytes:
    """The bytes behind a str. With `to_str`, bytes that are not UTF-8 make the round trip."""
    return text.encode("utf-8", "surrogateescape")


def to_str(text: bytes) -> str:
    return text.decode(errors="surrogateescape")


def opening(data: bytes, name: str, error: type[Exception]) -> bytes:
    """The start of a file without its byte-order mark. Refuses what is not plain text."""
    for sign, cause in _NOT_TEXT.items():
        if re.match(sign, data[:4096]):
            raise error(f"{name}:1: the file {cause}")
    return data.removeprefix(codecs.BOM_UTF8)


@inline
def is_space(byte: int) -> bool:
    return (byte == 32) | ((byte >= 9) & (byte <= 13))


@inline
def put(out: Array, at: int, text: Array, start: int, end: int) -> int:
    """Copy text[start:end] to out[at:], and return where it ends. May spoil 7 more bytes."""
    i = 0
    while i < end - start:
        store_word(out, at + i, load_word(text, start + i))
        i += 8
    return at + end - start


@inline
def put_string(out: Array, at: int, strings: Strings, i: int) -> int:
    return put(out, at, strings.text, strings.starts[i], strings.ends[i])


@inline
def put_byte(out: Array, at: int, byte: int) -> int:
    out[at] = byte
    return at + 1


@kernel
def _pack(strings: Strings, out: Array) -> None:
    at = 0
    for i in range(len(strings.starts)):
        at = put_string(out, at, strings, i)
