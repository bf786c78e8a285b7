"""Plain readers of column files, so that no program's figures rest on its own code."""

from collections.abc import Callable, Iterator
from itertools import groupby
from pathlib import Path
from zlib import crc32

Table = list[list[str]]


def sequences(path: Path) -> Iterator[bytes]:
    """Each sequence's text, with the blank line that ends it."""
    with path.open("rb") as lines:
        for blank, group in groupby(lines, bytes.isspace):
            if not blank:
                yield b"".join(group).rstrip() + b"\n\n"


def tables(path: Path) -> Iterator[Table]:
    """Each sequence as rows of tokens."""
    for text in sequences(path):
        yield [line.split() for line in text.decode().rstrip().split("\n")]


def token_error(labelled: Path) -> float:
    """The percentage of lines whose last two columns differ."""
    wrong = total = 0
    with labelled.open("rb") as lines:
        for tokens in filter(None, map(bytes.split, lines)):
            wrong += tokens[-1] != tokens[-2]
            total += 1
    return 100 * wrong / total


def noun_phrases(rows: Table) -> Table:
    return [[word, tag, chunk if chunk[2:] == "NP" else "O"] for word, tag, chunk in rows]


def characters(rows: Table) -> Table:
    """A letter per row, tagged by its place in its word."""
    return [
        [letter, "MEBS"[2 * (i == 0) + (i == len(word) - 1)]]
        for word, *_ in rows
        for i, letter in enumerate(word)
    ]


def ideographs(rows: Table) -> Table:
    """Each three letters of a word become one of 6,000 Chinese characters, by a hash."""
    words = [[word[i : i + 3] for i in range(0, len(word), 3)] for word, *_ in rows]
    spelt = ["".join(chr(0x4E00 + crc32(part.encode()) % 6000) for part in word) for word in words]
    return characters([[word] for word in spelt])


DERIVED = {
    "noun-phrases": ("conll2000", noun_phrases),
    "characters": ("english-pos", characters),
    "ideographs": ("english-pos", ideographs),
}


def derive(source: Path, rewrite: Callable[[Table], Table], target: Path) -> None:
    with target.open("w", encoding="utf-8") as file:
        for rows in tables(source):
            file.writelines([*(" ".join(row) + "\n" for row in rewrite(rows)), "\n"])
