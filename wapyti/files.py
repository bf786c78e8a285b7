"""Opening files: errors name the path, and an output appears whole or not at all.

A name that ends in .gz, .xz or .bz2 is read and written in that form.
"""

import errno
import io
import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, BinaryIO

from wapyti.errors import FileError, WapytiError

Path = str | os.PathLike[str]
BeforeReplacing = Callable[[str, str], None]  # is given the finished draft and its target
STANDARD = "-"
COMPRESSORS = {".gz": "gzip", ".xz": "lzma", ".bz2": "bz2"}  # modules of the standard library


def name_of(path: Path) -> str:
    """How messages refer to an input."""
    return "<stdin>" if os.fspath(path) == STANDARD else os.fspath(path)


def compressor_of(path: Path) -> str | None:
    return COMPRESSORS.get(os.path.splitext(path)[1].lower())


@contextmanager
def _naming(name: str, action: str) -> Iterator[None]:
    try:
        yield
    except (WapytiError, BrokenPipeError):
        raise
    except OSError as error:
        if sys.platform == "win32" and name == "<stdout>" and error.errno == errno.EINVAL:
            raise BrokenPipeError from error  # that is how Windows reports one
        raise FileError(f"{name}: cannot {action}: {error.strerror or error}") from error


@contextmanager
def open_input(path: Path) -> Iterator[BinaryIO]:
    """An unbuffered file: a read returns what has arrived, without waiting for more."""
    source = 0 if os.fspath(path) == STANDARD else path
    with _naming(name_of(path), "read"), open(source, "rb", 0, closefd=source != 0) as file:
        if not (compressor := compressor_of(path)):
            yield file
            return
        from lzma import LZMAError
        from zlib import error as ZlibError

        try:
            with import_module(compressor).open(file) as unpacked:
                yield unpacked
        except (EOFError, LZMAError, ZlibError) as error:
            raise OSError(f"the archive is cut short or damaged ({error})") from error


def read_bytes(path: Path) -> bytes:
    with open_input(path) as file:
        return file.read()


@contextmanager
def open_output(path: Path, before: BeforeReplacing | None = None) -> Iterator[BinaryIO]:
    """A file that replaces `path` once all is written. Pipes and devices are written in place."""
    with _naming("<stdout>" if path == STANDARD else os.fspath(path), "write"):
        if (stream := _stream(path)) is not None:
            with open(stream, "wb", closefd=not isinstance(stream, int)) as file:
                with _packed(file, path) as packed:
                    yield packed
            return
        with _draft(path) as (file, target):
            with _packed(file, path) as packed:
                yield packed
            _sync(file)
            file.close()  # Windows renames no open file
            if before:
                before(file.name, target)
            try:
                os.replace(file.name, target)
            except OSError:  # as for a file that is mounted into a container
                _copy_over(file.name, target)


def _sync(file: BinaryIO) -> None:
    file.flush()
    os.fsync(file.fileno())


def _copy_over(draft: str, target: str) -> None:
    """This is not atomic, so the finished file stays until its copy is whole."""
    import shutil

    finished = f"{draft}.finished"
    os.rename(draft, finished)  # out of the reach of `_draft`, which would delete it
    try:
        with open(finished, "rb") as source, open(target, "wb") as file:
            shutil.copyfileobj(source, file)
            _sync(file)
    except OSError as error:
        raise OSError(f"{error.strerror}; the finished file is {finished}") from error
    os.unlink(finished)


class _Forward(io.RawIOBase):
    """Hides gzip's `seek`, which zipfile would trust, though it cannot go back."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def write(self, data: Any) -> int:
        return self._file.write(data)


@contextmanager
def _packed(file: BinaryIO, path: Path) -> Iterator[Any]:
    if not (compressor := compressor_of(path)):
        yield file
        return
    module = import_module(compressor)
    # With no name and no time in gzip's header, the same content gives the same bytes.
    gzip = compressor == "gzip"
    with module.GzipFile("", "wb", 6, file, 0) if gzip else module.open(file, "wb") as packed:
        yield _Forward(packed)


def check_output(path: Path) -> None:
    """Fail now, not after the work, if `path` cannot be written."""
    with _naming(os.fspath(path), "write"):
        if _stream(path) is None:
            with _draft(path):
                pass


def is_stream(path: Path) -> bool:
    """Whether an output is written in place, and so replaces nothing."""
    return _stream(path) is not None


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
    """A new file beside the one that `path` names or links to, with its owner and permissions."""
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.access(target, os.W_OK):
        raise PermissionError("Permission denied")
    name = os.path.join(os.path.dirname(target), f".wapyti-{os.urandom(6).hex()}")
    try:
        with open(name, "xb") as file:
            with suppress(OSError):
                old = os.stat(target)
                for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
                    # One may be allowed without the other, and Windows has neither.
                    with suppress(OSError, AttributeError):
                        os.chown(name, owner, group)
                os.chmod(name, stat.S_IMODE(old.st_mode))
            yield file, target
    finally:
        with suppress(FileNotFoundError):
            os.unlink(name)
