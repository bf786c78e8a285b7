"""A disk cache for compiled kernels.

numba's own cache keeps running stale code when a kernel calls into a file that changed, lets
concurrent first runs mix up its index, and loads the whole compiler to read one entry. Here each
kernel and signature has its own file, named by all that its machine code depends on.
"""

import fcntl
import hashlib
import logging
import os
import pickle
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher

PACKAGE = Path(__file__).parent.parent
log = logging.getLogger("wapyti")


class CachedKernel(CPUDispatcher):
    """A numba function that looks on disk before it compiles."""

    def compile(self, sig: Any) -> Any:
        with global_compiler_lock:
            if tuple(sig) not in self.overloads:
                name = self._file_name(sig)
                if not self._load(name):
                    self._build(name, sig)
            return self.overloads[tuple(sig)].entry_point

    def _compilation_chain_init_hook(self) -> None:
        """numba would search all packages for its plug-ins. It does that anyway if it compiles."""

    def _file_name(self, sig: Any) -> str:
        module = self.py_func.__module__
        host = self.targetctx.codegen().magic_tuple()
        key = (module, str(sig), host, sys.version, numba.__version__, numba.config.BOUNDSCHECK)
        digest = hashlib.sha256(repr(key).encode() + _sources_digest(module)).hexdigest()
        return f"{self.py_func.__name__}-{digest[:24]}.kernel"

    def _load(self, name: str) -> bool:
        for folder in _folders():
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                stored = pickle.loads((folder / name).read_bytes())
                self.add_overload(CompileResult._rebuild(self.targetctx, *stored))
                return True
        return False

    def _build(self, name: str, sig: Any) -> None:
        with _locked_folder() as folder:
            if self._load(name):  # another first run built it while this one waited
                return
            _announce(folder)
            super().compile(sig)
            if folder:
                result = self.overloads[tuple(sig)]._replace(type_annotation="")
                # numba also stores the IR, and reads it all back to learn one name.
                entry = result.fndesc.llvm_cpython_wrapper_name
                stub = f'define void @"{entry}"() {{ ret void }}'
                result.library._shared_module = llvm.parse_assembly(stub)
                draft = folder / "draft"
                with suppress(OSError):  # a full disk costs the cache, not the job
                    draft.write_bytes(serialize.dumps(result._reduce()))
                    draft.replace(folder / name)


@cache
def _announce(folder: Path | None) -> None:
    if folder:
        log.info("* Compile kernels for this machine (first run only)")
    else:
        log.warning("* Compile kernels (set NUMBA_CACHE_DIR to a writable folder to keep them)")


@cache
def _source(module: str) -> tuple[bytes, list[str]]:
    """The digest of one of our modules, and the modules of ours that it imports."""
    text = (PACKAGE.parent / (module.replace(".", "/") + ".py")).read_bytes()
    imports = re.findall(rb"\nfrom (wapyti\.[\w.]+) import", text)
    return hashlib.sha256(text).digest(), [name.decode() for name in imports]


@cache
def _sources_digest(module: str) -> bytes:
    digest, imports = _source(module)
    return hashlib.sha256(digest + b"".join(map(_sources_digest, imports))).digest()


def _folders() -> Iterator[Path]:
    """Where kernels may be kept, best first."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "wapyti")
        return
    yield PACKAGE / "__pycache__" / "kernels"
    yield Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "wapyti")
    with suppress(OSError):
        shared = Path(tempfile.gettempdir(), f"wapyti-{os.getuid()}")
        shared.mkdir(mode=0o700, exist_ok=True)
        status = shared.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o022:  # kernels are code
            yield shared


@contextmanager
def _locked_folder() -> Iterator[Path | None]:
    """The first writable folder, held so that concurrent first runs share the work."""
    for folder in _folders():
        try:
            folder.mkdir(parents=True, exist_ok=True)
            lock = (folder / "lock").open("w")
        except OSError:
            continue
        with lock:
            with suppress(OSError):  # some network file systems have no locks
                fcntl.flock(lock, fcntl.LOCK_EX)
            yield folder
        return
    yield None
