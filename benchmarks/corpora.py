"""Plain readers of column files, so that no program's figures rest on its own code."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path


def sequences(path: Path) -> Iterator[bytes]:
    """Each sequence's text, with the blank line that ends it."""
    with path.open("rb") as lines:
        for blank, group in groupby(lines, bytes.isspace):
            if not blank:
                yield b"".join(group).rstrip() + b"\n\n"


def tables(path: Path) -> Iterator[list[list[str]]]:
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
