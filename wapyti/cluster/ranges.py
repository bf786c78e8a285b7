"""Reading one share of a data file, cut at the ends of sequences."""

import mmap
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import pairwise
from typing import BinaryIO, NamedTuple

from wapyti.errors import ClusterError, DataError
from wapyti.features.columns import Batch
from wapyti.features.misread import Check
from wapyti.features.reading import Reading, reading_of
from wapyti.features.stream import BATCH_BYTES, BLANK_LINE, Reader
from wapyti.files import STANDARD, Path, compressor_of, name_of, open_input


class Share(NamedTuple):
    """The sequences between the first boundary after byte `low` and the first after `high`.

    Those count a compressed file's unpacked bytes, and its boundaries are those of its batches.
    """

    name: str  # as the user gave it
    path: str  # absolute, since workers have their own folders
    size: int
    low: int
    high: int
    by_line: bool
    reading: Reading


def share_out(path: Path, by_line: bool, n: int) -> list[Share]:
    # A compressed file is known by its name, which a link may not share with its target.
    size, real = (
        _size_of(path),
        (os.path.abspath if compressor_of(path) else os.path.realpath)(path),
    )
    length, reading = size, reading_of(path)
    reading.format_of(path)  # refuses options that do not fit
    if compressor_of(path) and n > 1:
        with open_input(path) as file:
            length = sum(map(len, iter(lambda: file.read(BATCH_BYTES), b"")))
    edges = [length * i // n for i in range(n)] + [sys.maxsize if compressor_of(path) else size]
    return [Share(name_of(path), real, size, *ends, by_line, reading) for ends in pairwise(edges)]


def _size_of(path: Path) -> int:
    if os.fspath(path) != STANDARD and (os.path.isfile(path) or not os.path.exists(path)):
        with open_input(path) as file:
            return os.fstat(file.fileno()).st_size
    raise ClusterError(f"{name_of(path)}: a cluster needs a regular file that every worker can see")


def read_share(share: Share, count_lines: bool) -> Iterator[Batch]:
    """Line numbers are true only with `count_lines`, which reads all that comes before."""
    reader = Reader(share.reading.of(share.name), share.by_line)
    try:
        status = os.stat(share.path)
        if status.st_size != share.size or not stat.S_ISREG(status.st_mode):
            raise ClusterError(
                f"a worker sees {share.path} with {status.st_size:,} bytes, not {share.size:,}; "
                f"all must see the same file"
            )
        for piece in _pieces(share, reader, count_lines):
            if (batch := reader.batch(*piece)).n_rows:
                yield batch
    except OSError as error:
        raise ClusterError(
            f"a worker cannot read {share.path}: {error.strerror or error}; "
            f"put it where every worker sees it under that name"
        ) from error


def check_shares(shares: Sequence[Share], checks: Sequence[Check | None]) -> None:
    """Finish the parts' checks as one. Only a refusal is worth counting the file's lines for."""
    parts = [
        (share, check)
        for share, check in zip(shares, checks, strict=True)
        if check and check.tallies
    ]
    if not parts:
        return

    def finish(lines_before: Callable[[Share], int]) -> None:
        whole = copy(parts[0][1])
        moved = [(lines_before(share), check.tallies) for share, check in parts]
        whole.tallies = [tally.moved(n) for n, tallies in moved for tally in tallies]
        whole.finish()

    try:
        finish(lambda share: 0 if compressor_of(share.name) else share.low)  # keeps them in order
    except DataError:
        finish(_uncounted_lines)


def _uncounted_lines(share: Share) -> int:
    if compressor_of(share.name):
        return 0
    with open(share.path, "rb") as file:
        start = _boundary(file, share, share.low)
        return _first_line(file, start, True) - _first_line(file, start, False)


def _first_line(file: BinaryIO, start: int, count_lines: bool) -> int:
    if count_lines:
        return 1 + sum(chunk.count(b"\n") for chunk in _chunks(file, 0, start))
    return 2 if start else 1  # line 1 is searched for signs of other formats


def _pieces(share: Share, reader: Reader, count_lines: bool) -> Iterator[tuple[bytes, int]]:
    if compressor_of(share.name):  # it can be read only from its start
        at, reader.path = 0, share.path
        for data, line in reader:
            if at >= share.high:
                return
            if at >= share.low:
                yield data, line
            at += len(data)
        return
    with open(share.path, "rb") as file:
        start, end = (_boundary(file, share, at) for at in (share.low, share.high))
        line = _first_line(file, start, count_lines)
        yield from reader.cut(_chunks(file, start, end), line)


def _boundary(file: BinaryIO, share: Share, at: int) -> int:
    if at in (0, share.size):
        return at
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        found = re.compile(b"\n" if share.by_line else BLANK_LINE).search(text, at)
        return found.end() if found else share.size


def _chunks(file: BinaryIO, start: int, end: int) -> Iterator[bytes]:
    file.seek(start)
    return (file.read(min(BATCH_BYTES, end - at)) for at in range(start, end, BATCH_BYTES))
