"""Reading a data file or a pipe in batches of whole sequences, in constant memory."""

import codecs
import os
import re
import select
import stat
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np

from wapyti.errors import DataError
from wapyti.features.columns import LONG_LINE, Batch, count_lines, split
from wapyti.features.reading import reading_of
from wapyti.features.strings import opening, to_str
from wapyti.files import Path, name_of, open_input
from wapyti.limits import LINE_BYTES, SEQUENCE_BYTES

BATCH_BYTES = 1 << 20
BATCH_LINES = 1 << 15  # about so many: arrays by row take many times the room of short lines
READ_BYTES = 1 << 16
BLANK_LINE = rb"\n[ \t\r\v\f]*\n"
_LAST_BLANK_LINE = re.compile(rb"(?s).*" + BLANK_LINE)
_COMMENTS = rb"(#[^\n]*\n|\s)*"
_CONLLU_ROW = rb"\d[\d.-]*(\t[^\t\n]+){5}\t(\d+|_)(\t[^\t\n]+){2}\t(_|\S*=[^\t\n]*)\r?\n"
_PATTERN_LINES = rb"(?i)(#[^\n]*\n|\s|[ub*%][^\n]*\n)*?[ub*][^\n]*%[xtmv]\[[^\n]*\][ \t\r]*(\n|\Z)"
# Any one such row may be honest, as ", O" is. Twenty in a row are not.
_CSV_ROW = rb'(?![ub*]:)(?=[^\n]*[,;] ?"?[A-Za-z])\S+((?<=[,;]) \S+)*\r?\n'
_OTHER_FORMATS = {
    rb"#mdl#": "this is a model, not data; are the arguments swapped?",
    _PATTERN_LINES: "this is a pattern file, not data; give it to -p",
    _COMMENTS + _CONLLU_ROW: "this is CoNLL-U; name the field to label, as in --target upos",
    rb"(([,;]*\r?\n)*%s){20}" % _CSV_ROW: (
        "commas or semicolons part these columns; separate them with spaces or tabs"
    ),
}
_MARK = codecs.BOM_UTF8[0]  # one byte is found many times as fast as three
# A mark that starts a line, then the rest of that line and the next.
_MARKED_LINE = rb"(?s)\xef\xbb\xbf(?<![^\n]...)(?=([^\n]*)\n?([^\n]*))"


def without_marks(data: bytes) -> bytes:
    """Without the byte-order marks of files that were joined. One that is a token stays."""

    def mend(found: re.Match[bytes]) -> bytes:
        rest, next_line, start = found[1], found[2], found.start()
        if not rest.strip():  # alone on its line, it is a token if it goes on with a sequence
            is_token = bool(data[data.rfind(b"\n", 0, max(start - 1, 0)) + 1 : start].strip())
        else:  # before white space, unless the row is as wide as the next without it
            is_token = rest[:1].isspace() and len(rest.split()) != len(next_line.split())
        return found[0] if is_token else b""

    return re.sub(_MARKED_LINE, mend, data)


class Reader:
    """Iterates over (text, number of its first line). Each text ends with a sequence.

    With `by_line`, every line ends one. `progress` is told the bytes of each read.
    """

    def __init__(
        self, path: Path, by_line: bool = False, progress: Callable[[int], object] | None = None
    ) -> None:
        self.path, self.name, self.by_line, self.progress = path, name_of(path), by_line, progress
        self.waiting = False  # whether asking for more may block
        self.reading = reading_of(path)
        self.format, skip = self.reading.format_of(path), self.reading.skip
        self.skips: Callable[[str], object] | None = (
            None if skip is None else re.compile(skip).search
        )

    def __iter__(self) -> Iterator[tuple[bytes, int]]:
        with open_input(self.path) as file:
            yield from self.cut(self._chunks(file))

    def batch(self, data: bytes, line: int) -> Batch:
        if _MARK in data:
            data = without_marks(data)
        batch = split(data, self.name, line, self.format)
        if self.skips:
            lines = to_str(b"\n".join(batch.lines.tolist())).split("\n")[: batch.n_rows]
            batch = batch.skipping(np.fromiter(map(self.skips, lines), bool, len(lines)))
        if self.format == "tsv":
            from wapyti.features.cells import as_tsv

            return as_tsv(batch)
        if self.reading.target:
            from wapyti.features.conllu import as_words

            return as_words(batch, self.reading.target)
        return batch

    def batches(self) -> Iterator[Batch]:
        return (batch for piece in self if (batch := self.batch(*piece)).n_rows)

    def cut(self, chunks: Iterator[bytes], line: int = 1) -> Iterator[tuple[bytes, int]]:
        held = bytearray()
        for chunk in chunks:
            last_line = max(held.rfind(b"\n"), 0)  # what lies before it has been searched
            held += chunk
            if self.by_line:
                end = held.rfind(b"\n", last_line) + 1
            else:
                end = found.end() if (found := _LAST_BLANK_LINE.match(held, last_line)) else 0
            data = bytes(memoryview(held)[:end])
            del held[:end]
            if data or self.waiting:  # an empty text lets the caller finish before we block
                yield self._checked(data, line), line
                line += count_lines(data)
            if len(held) - held.rfind(b"\n") > LINE_BYTES + 2:
                self._checked(bytes(held[:4096]), line)
                line += held.count(b"\n")
                raise DataError(f"{self.name}:{line}: {LONG_LINE}")
            if len(held) > SEQUENCE_BYTES:
                raise DataError(
                    f"{self.name}:{line}: the sequence is longer than the limit of "
                    f"{SEQUENCE_BYTES:,} bytes; put a blank line after each sequence"
                )
        if held:
            yield self._checked(bytes(held), line), line

    def _checked(self, data: bytes, line: int) -> bytes:
        if line > 1:
            return data
        data = opening(data, self.name, DataError)
        if self.format in ("wapiti", "conllu"):
            return data
        for sign, cause in _OTHER_FORMATS.items():
            if re.match(sign, data[:16384]):
                raise DataError(f"{self.name}:1: {cause}")
        return data

    def _chunks(self, file: BinaryIO) -> Iterator[bytes]:
        """What has arrived, a batch at a time."""
        regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        parts: list[bytes] = []
        size = n_lines = 0
        while True:
            while (part := file.read(min(READ_BYTES, BATCH_BYTES))) is None:
                _has_more(file, 1)  # a pipe in non-blocking mode
            parts.append(part)
            size, n_lines = size + len(part), n_lines + count_lines(part)
            self.waiting = not regular and not _has_more(file, 0)
            if self.waiting or size >= BATCH_BYTES or n_lines >= BATCH_LINES or not part:
                if self.progress:
                    self.progress(size)
                yield b"".join(parts)
                parts, size, n_lines = [], 0, 0
            if not part:
                return


def _has_more(file: BinaryIO, seconds: float) -> bool:
    """Whether a read is sure not to block, after waiting that long at most."""
    try:
        return bool(select.select([file], [], [], seconds)[0])
    except (OSError, ValueError):  # Windows cannot tell, nor can Unix past 1,024 open files
        return False
