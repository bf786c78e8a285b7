"""Reading one share of a data file, cut at the ends of sequences."""

import mmap
import os
import re
import stat
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from wapyti.errors import ClusterError
from wapyti.features.columns import Batch
from wapyti.features.stream import BATCH_BYTES, BLANK_LINE, Reader
from wapyti.files import STANDARD, Path, name_of, open_input


class Share(NamedTuple):
    """The sequences between the first boundary after byte `low` and the first after `high`."""

    name: str  # as the user gave it
    path: str  # absolute, since workers have their own folders
    size: int
    low: int
    high: int
    by_line: bool


def share_out(path: Path, by_line: bool, n: int) -> list[Share]:
    size, real = _size_of(path), os.path.realpath(path)
    return [
        Share(name_of(path), real, size, size * i // n, size * (i + 1) // n, by_line)
        for i in range(n)
    ]


def _size_of(path: Path) -> int:
    if os.fspath(path) != STANDARD and (os.path.isfile(path) or not os.path.exists(path)):
        with open_input(path) as file:
            return os.fstat(file.fileno()).st_size
    raise ClusterError(f"{name_of(path)}: a cluster needs a regular file that every worker can see")


def read_share(share: Share, count_lines: bool) -> Iterator[Batch]:
    """Line numbers are true only with `count_lines`, which reads all that comes before."""
    reader = Reader(share.name, share.by_line)
    try:
        status = os.stat(share.path)
        if status.st_size != share.size or not stat.S_ISREG(status.st_mode):
            raise ClusterError(
                f"a worker sees {share.path} with {status.st_size:,} bytes, not {share.size:,}; "
                f"all must see the same file"
            )
        with open(share.path, "rb") as file:
            start, end = (_boundary(file, share, at) for at in (share.low, share.high))
            line = 2 if start else 1  # line 1 may open with a byte-order mark
            if count_lines:
                line = 1 + sum(chunk.count(b"\n") for chunk in _chunks(file, 0, start))
            for piece in reader.cut(_chunks(file, start, end), line):
                if (batch := reader.batch(*piece)).n_rows:
                    yield batch
    except OSError as error:
        raise ClusterError(
            f"a worker cannot read {share.path}: {error.strerror or error}; "
            f"put it where every worker sees it under that name"
        ) from error


def _boundary(file: BinaryIO, share: Share, at: int) -> int:
    if at in (0, share.size):
        return at
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
        found = re.compile(b"\n" if share.by_line else BLANK_LINE).search(text, at)
        return found.end() if found else share.size


def _chunks(file: BinaryIO, start: int, end: int) -> Iterator[bytes]:
    file.seek(start)
    return (file.read(min(BATCH_BYTES, end - at)) for at in range(start, end, BATCH_BYTES))
