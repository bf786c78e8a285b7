"""Machine code for a kernel: from this process, from disk, or else compiled and stored.

A file is a digest of the rest, a line with the CPython symbols that the code uses, and the object
code. Its name is the kernel's and its fingerprint.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.util import source_hash
from pathlib import Path
from typing import Any

from wapyti.compiled.fingerprint import fingerprint
from wapyti.compiled.machine import load
from wapyti.compiled.signature import Signature
from wapyti.errors import FileError
from wapyti.monitor import log

DIGEST_BYTES = 8
MOST_BYTES = 1 << 25  # in a folder: about twenty releases' kernels. The least recently used go
LOCK_SECONDS = 60  # after which another process's compiling is not waited for

_entries: dict[str, int] = {}
_contents: dict[str, bytes] = {}
_durations: list[float] = []
_lock = threading.RLock()


def machine_code(function: Callable[..., Any], signature: Signature | None) -> int:
    """The address of its entry. Without a signature, it is a C function of 64-bit integers."""
    name = f"{function.__name__}-{fingerprint(function, signature)}"
    with _lock:
        if name not in _entries:
            _contents[name] = _read(name) or _compile(function, signature, name)
            names, _, code = _contents[name].partition(b"\n")
            _entries[name] = load(code, name, names.decode().split())
        return _entries[name]


def seconds_compiling() -> float:
    """All the time that this process has spent on it so far."""
    return sum(_durations)


def keep_kernels() -> list[Path]:
    """The folders that now hold every kernel of this process. If it may, it fills the machine's."""
    if not (own := _writable_folder()):
        raise FileError("no folder for the kernels can be written; name one in NUMBA_CACHE_DIR")
    kept, site = [], _site_folder()
    for folder in dict.fromkeys(filter(None, (own, site))):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name, content in _contents.items():
                _write(folder, name, content)
            if folder == site or os.environ.get("NUMBA_CACHE_DIR"):  # for other users to read
                folder.chmod(folder.stat().st_mode | 0o555)
            kept.append(folder)
        except OSError as error:
            if folder == own:
                raise FileError(f"{own}: cannot keep the kernels: {error.strerror}") from error
    return kept


def _site_folder() -> Path | None:
    """All users' folder, unless this one has chosen a place."""
    if os.environ.get("NUMBA_CACHE_DIR") or os.environ.get("XDG_CACHE_HOME"):
        return None
    if sys.platform in ("darwin", "win32"):  # any user may write there, and kernels are code
        return None
    import platformdirs

    return platformdirs.site_cache_path("wapyti", False)


def folders() -> Iterator[Path]:
    """Where kernels may be kept, best first."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "wapyti")
        return
    import platformdirs

    yield platformdirs.user_cache_path("wapyti", False)
    if site := _site_folder():
        yield site
    if hasattr(os, "getuid"):  # for users without a home
        import tempfile

        with suppress(OSError):
            private = Path(tempfile.gettempdir(), f"wapyti-{os.getuid()}")
            private.mkdir(mode=0o700, exist_ok=True)
            status = private.lstat()
            if status.st_uid == os.getuid() and not status.st_mode & 0o022:  # kernels are code
                yield private


def _read(name: str) -> bytes | None:
    for folder in folders():
        with suppress(OSError):
            stored = (folder / f"{name}.kernel").read_bytes()
            if stored[:DIGEST_BYTES] == _digest(name, stored[DIGEST_BYTES:]):
                return stored[DIGEST_BYTES:]
    return None


def _digest(name: str, content: bytes) -> bytes:
    return source_hash(name.encode() + content)


def _compile(function: Callable[..., Any], signature: Signature | None, name: str) -> bytes:
    began, folder = time.perf_counter(), _writable_folder()
    with _shared_work(folder, name):
        if not (content := _read(name)):  # another first run may have built it meanwhile
            _announce(folder)
            from wapyti.compiled.build.objects import build_object

            code, python_names = build_object(function, signature, name)
            content = " ".join(python_names).encode() + b"\n" + code
            with suppress(OSError):  # a full disk costs the cache, not the job
                if folder:
                    _write(folder, name, content)
    _durations.append(time.perf_counter() - began)
    return content


def _writable_folder() -> Path | None:
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None


@contextmanager
def _shared_work(folder: Path | None, name: str) -> Iterator[None]:
    """Make first runs wait for each other. It only saves time, so a lock that fails is let be."""
    from filelock import FileLock

    with ExitStack() as held:
        with suppress(OSError, NotImplementedError):
            if folder:
                held.enter_context(FileLock(folder / f"{name[-1]}.lock", LOCK_SECONDS))
        yield


def _write(folder: Path, name: str, content: bytes) -> None:
    draft = folder / f"{name}.{os.getpid()}.kernel"
    draft.write_bytes(_digest(name, content) + content)
    draft.chmod(0o644)  # an image is often warmed by one user and run by another
    draft.replace(folder / f"{name}.kernel")
    _prune(folder)


@cache
def _prune(folder: Path) -> None:
    files = [(path.stat(), path) for path in folder.glob("*.kernel")]
    files.sort(key=lambda file: max(file[0].st_atime, file[0].st_mtime), reverse=True)
    size = 0
    for status, path in files:
        size += status.st_size
        if size > MOST_BYTES:
            path.unlink(missing_ok=True)


@cache
def _announce(folder: Path | None) -> None:
    if folder:
        log.info("* Compile kernels for this machine (first run only)")
    else:
        log.warning("* Compile kernels (set NUMBA_CACHE_DIR to a writable folder to keep them)")


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()  # the thread that held it is not in the child


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
