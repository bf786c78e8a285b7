"""Reading a data file or a pipe in batches of whole sequences, in constant memory."""

import os
import re
import select
import stat
from collections.abc import Callable, Iterator
from typing import BinaryIO

from wapyti.errors import DataError
from wapyti.features.columns import LONG_LINE, Batch, count_lines, split
from wapyti.features.strings import opening
from wapyti.files import Path, name_of, open_input
from wapyti.limits import LINE_BYTES, SEQUENCE_BYTES

BATCH_BYTES = 1 << 20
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
    _COMMENTS + _CONLLU_ROW: (
        "this is CoNLL-U; drop its comments and its 1-2 and 1.1 rows, and cut out the columns "
        "to use, with the label last"
    ),
    rb"(([,;]*\r?\n)*%s){20}" % _CSV_ROW: (
        "commas or semicolons part these columns; separate them with spaces or tabs"
    ),
}


class Reader:
    """Iterates over (text, number of its first line). Each text ends with a sequence.

    With `by_line`, every line ends one. `progress` is told the bytes of each read.
    """

    def __init__(
        self, path: Path, by_line: bool = False, progress: Callable[[int], object] | None = None
    ) -> None:
        self.path, self.name, self.by_line, self.progress = path, name_of(path), by_line, progress
        self.waiting = False  # whether asking for more may block

    def __iter__(self) -> Iterator[tuple[bytes, int]]:
        with open_input(self.path) as file:
            yield from self.cut(self._chunks(file))

    def batch(self, data: bytes, line: int) -> Batch:
        return split(data, self.name, line)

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
        for sign, cause in _OTHER_FORMATS.items():
            if re.match(sign, data[:16384]):
                raise DataError(f"{self.name}:1: {cause}")
        return data

    def _chunks(self, file: BinaryIO) -> Iterator[bytes]:
        """What has arrived, up to BATCH_BYTES at a time."""
        regular = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        poll = select.poll()
        poll.register(file, select.POLLIN)
        parts: list[bytes] = []
        size = 0
        while True:
            while (part := file.read(BATCH_BYTES if regular else 1 << 16)) is None:
                poll.poll()  # a pipe in non-blocking mode
            parts.append(part)
            size += len(part)
            self.waiting = not regular and not poll.poll(0)
            if self.waiting or size >= BATCH_BYTES or not part:
                if self.progress:
                    self.progress(size)
                yield b"".join(parts)
                parts, size = [], 0
            if not part:
                return
