"""Opening files: errors name the path, and an output appears whole or not at all."""

import os
import secrets
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from wapyti.errors import FileError, WapytiError

Path = str | os.PathLike[str]
STANDARD = "-"


def name_of(path: Path) -> str:
    """How messages refer to an input."""
    return "<stdin>" if os.fspath(path) == STANDARD else os.fspath(path)


@contextmanager
def _naming(name: str, action: str) -> Iterator[None]:
    try:
        yield
    except (WapytiError, BrokenPipeError):
        raise
    except OSError as error:
        raise FileError(f"{name}: cannot {action}: {error.strerror or error}") from error


@contextmanager
def open_input(path: Path) -> Iterator[BinaryIO]:
    """An unbuffered file: a read returns what has arrived, without waiting for more."""
    source = 0 if os.fspath(path) == STANDARD else path
    with _naming(name_of(path), "read"), open(source, "rb", 0, closefd=source != 0) as file:
        yield file


def read_bytes(path: Path) -> bytes:
    with open_input(path) as file:
        return file.read()


@contextmanager
def open_output(path: Path) -> Iterator[BinaryIO]:
    """A file that replaces `path` once all is written. Pipes and devices are written in place."""
    with _naming("<stdout>" if path == STANDARD else os.fspath(path), "write"):
        if (stream := _stream(path)) is not None:
            with open(stream, "wb", closefd=not isinstance(stream, int)) as file:
                yield file
            return
        with _draft(path) as (file, target):
            yield file
            file.flush()
            os.fsync(file.fileno())
            os.replace(file.name, target)


def check_output(path: Path) -> None:
    """Fail now, not after the work, if `path` cannot be written."""
    with _naming(os.fspath(path), "write"):
        if _stream(path) is None:
            with _draft(path):
                pass


def _stream(path: Path) -> int | Path | None:
    """What to open if `path` is not a file that can be replaced."""
    name = os.fspath(path)
    if name in (STANDARD, "/dev/stdout", "/dev/stderr"):
        if sys.stdout:  # None if it was closed before we started
            sys.stdout.flush()
        return 2 if name == "/dev/stderr" else 1
    folder, number = os.path.split(name)
    if folder in ("/dev/fd", "/proc/self/fd") and number.isdigit():
        return int(number)
    if os.path.isdir(name) or not number:
        raise FileError(f"{name}: cannot write: it names a folder, not a file")
    return path if os.path.exists(name) and not os.path.isfile(name) else None


@contextmanager
def _draft(path: Path) -> Iterator[tuple[BinaryIO, str]]:
    """A new file beside the one that `path` names or links to, with that file's permissions."""
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise PermissionError("Permission denied")
    name = os.path.join(os.path.dirname(target), f".wapyti-{secrets.token_hex(6)}")
    try:
        with open(name, "xb") as file:
            with suppress(OSError):
                os.chmod(name, stat.S_IMODE(os.stat(target).st_mode))
            yield file, target
    finally:
        with suppress(FileNotFoundError):
            os.unlink(name)
