"""What a few rows show of a misread file, without the rest of it. `label` can know no more."""

import numpy as np

from wapyti.features.columns import Batch
from wapyti.features.patterns import Patterns
from wapyti.features.shapes import SHIFTED, SPLIT_LABEL, UNEVEN, shapes_of, unpack

FIRST_ROWS, FIRST_WORDS = 20, 16
UNCHECKED = " (--format wapiti reads it unchecked)"
SHIFTED_CELLS = (
    "a cell between tabs is empty or holds a space, which shifts the columns; give --format tsv"
)
SENTENCES = "this looks like a sentence per line; give a token per line, and blank lines between"
SEPARATORS = "commas or semicolons part these columns; separate them with spaces or tabs"
_FULL_STOPS = b".", b"!", b"?", b'."', "。".encode()


class Glance:
    """The check of each batch that a model with these patterns and labels is to label."""

    def __init__(
        self, patterns: Patterns, by_line: bool, labels: list[bytes], forced: bool
    ) -> None:
        self.n_read, self.by_line = patterns.n_columns, by_line
        self.labels, self.forced = set(labels), forced
        self.spaced = tuple(b"\t" + label for label in labels if forced and b" " in label)

    def check(self, batch: Batch) -> None:
        """Most batches cost only these tests. Without patterns, any word may be an observation."""
        if batch.first and self.n_read and not (batch.format or self.by_line):
            _check_start(batch, self.n_read, self.labels)
        if self.spaced and not batch.format:
            for row, line in enumerate(batch.lines.tolist()):
                if line.rstrip().endswith(self.spaced):
                    raise batch.error(row, "the label to force holds a space; give --format tsv")
        if batch.ragged and batch.tabbed and self.n_read:
            _check_cells(batch, self.n_read, self.labels, self.forced)


def _check_cells(batch: Batch, n_read: int, labels: set[bytes], forced: bool) -> None:
    """Refuse a row that is shifted, if rows of its sequence with as many tabs are not."""
    shapes, _ = shapes_of(batch, n_read, 1, np.empty(0, np.int32))
    widths, cells, flags = unpack(shapes)
    shifted, even = flags & SHIFTED > 0, flags & UNEVEN == 0
    split = (flags & SPLIT_LABEL > 0) & (cells > 1) & even.any()
    if not forced:  # after a space in the last cell may come a label
        for row in np.flatnonzero(split & (cells <= n_read)):
            shifted[row] |= batch.lines.at(row).split()[-1] not in labels
    shifted &= widths != cells
    if not (shifted.any() and even.any()):
        return
    sequences = np.repeat(np.arange(len(batch.bounds) - 1), np.diff(batch.bounds))
    _, groups = np.unique(sequences << 12 | cells, return_inverse=True)
    n_even, n_all = np.bincount(groups, even)[groups], np.bincount(groups)[groups]
    # A lone tab may well come after features that spaces part.
    for row in np.flatnonzero(shifted & np.where(cells > 2, n_even > 0, 2 * n_even >= n_all))[:1]:
        raise batch.error(row, SHIFTED_CELLS + UNCHECKED)


def _check_start(batch: Batch, n_read: int, labels: set[bytes]) -> None:
    """Refuse unlabelled data that does not start with columns."""
    lines = batch.lines.take(slice(FIRST_ROWS)).tolist()
    if _has_separators(lines[: batch.bounds[1]]) or _has_separators(lines):
        raise batch.error(0, SEPARATORS + UNCHECKED)
    if are_sentences(lines, n_read) or _run_on(lines, n_read, labels):
        raise batch.error(0, SENTENCES + UNCHECKED)


def _has_separators(lines: list[bytes]) -> bool:
    """Whether each line is one word with a comma inside, and no number or observation."""
    return len(lines) > 1 and all(
        (b"," in line[1:-1] or b";" in line[1:-1])
        and len(line.split()) == 1
        and not line.startswith((b"u:", b"b:", b"*:"))
        and line.lower() != line.upper()
        for line in lines
    )


def _is_prose(line: bytes, n_read: int, lettered: float = 0.5) -> bool:
    """Whether it has more words than columns explain, that share of them plain, and few twice."""
    words = line.split()
    if b"\t" in line or len(words) < max(n_read + 2, 4):
        return False
    words = words[:FIRST_WORDS]
    bare = [word.strip(b".,;:!?\"'()").decode(errors="replace") for word in words]
    plain = sum(word.isalpha() and not word[1:].isupper() for word in bare)
    return plain >= lettered * len(words) and len(set(words)) > len(words) / 2


def are_sentences(lines: list[bytes], n_read: int) -> bool:
    """Whether most lines are prose with a full stop, which is not a suffix of their first word."""
    stopped = [line for line in lines if line.rstrip().endswith(_FULL_STOPS)]
    prose = [line for line in stopped if not line.split()[0].endswith(_FULL_STOPS)]
    if len(lines) > 2 and len({len(line.split()) for line in lines}) == 1:
        return False
    return sum(_is_prose(line, n_read) for line in prose) > len(lines) / 2


def _run_on(lines: list[bytes], n_read: int, labels: set[bytes]) -> bool:
    """Whether the lines have all lengths, many are prose, and most end in no label."""
    widths = [len(line.split()) for line in lines]
    if len(set(widths)) < 3 or max(map(widths.count, widths)) > len(lines) / 2:
        return False
    if sum(line.split()[-1] in labels - {b".", b"!", b"?"} for line in lines) > len(lines) / 2:
        return False
    return sum(_is_prose(line, n_read, 0.3) for line in lines) >= len(lines) / 3 + 1


def are_tagged_sentences(lines: list[bytes]) -> bool:
    """Whether the lines are `words TAB as many tags`, or `word/tag word/tag`."""
    widths = {len(line.split()) for line in lines}
    if len(widths) == 1 and min(widths) < 6:  # columns could be so
        return False

    def halved(line: bytes) -> bool:
        parts = line.strip().split(b"\t" if b"\t" in line else b" ||| ")
        return len(parts) == 2 and len(parts[0].split()) == len(parts[1].split())

    def joined(sign: bytes) -> bool:
        return all(sign in word[1:] for line in lines for word in line.split())

    long = sum(len(line.split()) > 2 for line in lines) > len(lines) / 2
    return long and (sum(map(halved, lines)) >= 0.9 * len(lines) or joined(b"/") or joined(b"|"))
