"""The file of a labeler or segmenter: a NumPy .npz archive of a JSON header and the weights."""

import io
import json
import os
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.errors import ModelError
from wapyti.files import Path

VERSION = 1
T = TypeVar("T")
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),  # from the archive
    *(KeyError, TypeError, ValueError, MemoryError),  # from what it holds
)


def write_archive(kind: str, options: dict[str, Any], weights: Array) -> bytes:
    header = {"kind": kind, "version": VERSION, "options": options}
    text = json.dumps(header, default=lambda number: number.tolist())  # NumPy's types
    archive = io.BytesIO()
    np.savez_compressed(archive, header=np.frombuffer(text.encode(), np.uint8), weights=weights)
    return archive.getvalue()


def parse_archive(data: bytes, name: Path, kind: str, build: Callable[..., T]) -> T:
    """build(weights=..., **options), which must check them. Nothing is unpickled."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            header = json.loads(_read_array(archive, "header").tobytes())
            if header["kind"] != kind:
                raise ValueError(f"it holds a {header['kind']}")
            if header["version"] != VERSION:
                raise ValueError(f"its format is version {header['version']}, not {VERSION}")
            return build(weights=_read_array(archive, "weights"), **header["options"])
    except _DAMAGE as error:
        raise ModelError(f"{os.fspath(name)}: not a usable {kind}: {error}") from None


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    # Reading the member whole checks its checksum before anything is parsed.
    return np.lib.format.read_array(io.BytesIO(archive.read(f"{name}.npy")), allow_pickle=False)
