"""The one family of exceptions that wapyti raises."""

from collections.abc import Iterable


class WapytiError(Exception):
    """Base class. The message gives the place, where there is one, and the cause."""


class DataError(WapytiError, ValueError):
    """Sequences, labels or features that cannot be used."""


class PatternError(WapytiError, ValueError):
    """A pattern that cannot be parsed or is too costly to run."""


class ModelError(WapytiError, ValueError):
    """A damaged model, patch or solver state."""


class OptionError(WapytiError, ValueError):
    """An option out of range, or options that do not go together."""


class ResourceError(MemoryError, WapytiError):  # in the other order, Dask cannot unpickle it
    """A job that would not fit in memory."""


class FileError(WapytiError, OSError):
    """A file that cannot be read or written."""


class ClusterError(WapytiError):
    """A cluster that cannot be reached or used."""

    model: object = None  #: if it was lost in mid-training, the last good Model


def unknown(what: str, given: object, known: Iterable[str]) -> OptionError:
    return OptionError(f"unknown {what} {given!r}: expected one of {', '.join(known)}")


def show(text: bytes, longest: int = 60) -> str:
    """Quote users' bytes for a one-line message, whatever their encoding."""
    short = text[:longest].decode(errors="backslashreplace")
    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in short)
    return f"'{printable}{'...' if len(text) > longest else ''}'"
