"""How data is to be read. It travels with the data, so the layers between need not know of it."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import overload

from wapyti.errors import OptionError, unknown
from wapyti.files import Path, compressor_of, name_of

Sentence = Sequence[Sequence[str]]  # a row per position, a token per column
Source = Path | Iterable[Sentence]

FORMATS = ("tsv", "wapiti", "conllu")
CONLLU_FIELDS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
TARGETS = CONLLU_FIELDS[2:]


@dataclass(frozen=True)
class Reading:
    """Each field is the command line's option of that name."""

    format: str | None = None  # None: as Wapiti reads, and checked; or CoNLL-U by the file's name
    skip: str | None = None
    target: str | None = None

    def __post_init__(self) -> None:
        for name, known in (("format", FORMATS), ("target", TARGETS)):
            if (value := getattr(self, name)) not in (None, *known):
                raise unknown(name, value, known)
        if self.target and self.format not in (None, "conllu"):
            raise OptionError(f"target names a field of CoNLL-U, not of the format {self.format}")
        if self.skip is not None:
            try:
                re.compile(self.skip).search("")
            except (re.error, TypeError, OverflowError, RecursionError) as error:
                raise OptionError(f"skip is not a regular expression in a str: {error}") from None

    def format_of(self, path: Path) -> str | None:
        name = os.fspath(path).lower()
        name = os.path.splitext(name)[0] if compressor_of(name) else name
        if self.target:
            return "conllu"
        if self.format == "conllu" or (self.format is None and name.endswith(".conllu")):
            cause = "name the field of CoNLL-U to label, as in --target upos"
            raise OptionError(f"{name_of(path)}: {cause}")
        return self.format

    @overload
    def of(self, source: Path) -> "DataFile": ...  # type: ignore[overload-overlap]
    @overload
    def of(self, source: Iterable[Sentence]) -> "Sequences": ...
    def of(self, source: Source) -> Source:
        """The same path or sequences, which every reader will now read in this way."""
        if isinstance(source, str | os.PathLike):
            return DataFile(os.fspath(source), self)
        if self.target or self.format == "conllu":
            raise OptionError("CoNLL-U is read from files; rows in memory end with their label")
        return Sequences(source, self)


class DataFile:
    def __init__(self, path: str, reading: Reading) -> None:
        self.path, self.reading = path, reading

    def __fspath__(self) -> str:
        return self.path


class Sequences:
    def __init__(self, items: Iterable[Sentence], reading: Reading) -> None:
        self.items, self.reading = items, reading

    def __iter__(self) -> Iterator[Sentence]:
        return iter(self.items)


def reading_of(source: Source) -> Reading:
    return source.reading if isinstance(source, DataFile | Sequences) else Reading()
