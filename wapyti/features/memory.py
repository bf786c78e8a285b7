"""Sequences given as Python lists, brought to the same form as a file's."""

import re
from collections.abc import Iterable, Iterator, Mapping, Set
from itertools import chain
from typing import Any

import numpy as np

from wapyti.compiled.rows import starts_of
from wapyti.errors import DataError
from wapyti.features.cells import cut_at_tabs
from wapyti.features.columns import NEWLINE, Batch
from wapyti.features.reading import Sentence, reading_of
from wapyti.features.strings import Strings, to_bytes, to_str, to_text

BATCH_ROWS = 1 << 16
_NO_LISTS = str, bytes, Mapping, Set  # they iterate, but not over their items in order


def read_sequences(sequences: Iterable[Sentence]) -> Iterator[Batch]:
    """`batches_of`, as their Reading says. `skip` sees a row's tokens with spaces between them."""
    reading = reading_of(sequences)
    for batch in batches_of(sequences):
        if reading.skip is not None:
            lines = to_str(b"\n".join(batch.lines.tolist())).replace("\t", " ").split("\n")
            found = map(re.compile(reading.skip).search, lines)
            batch = batch.without(np.fromiter(found, bool, len(lines)))
        if batch.n_rows:
            yield batch._replace(format=reading.format)


def batches_of(sequences: Iterable[Sentence]) -> Iterator[Batch]:
    """Batches of the sequences that are not empty."""
    held: list[Sentence] = []
    numbers: list[int] = []
    n_rows = 0
    for number, rows in enumerate(sequences):
        if not is_list(rows):
            raise DataError(f"sequence {number}: expected a list of rows, got {rows!r:.60}")
        if len(rows):
            held.append(rows)
            numbers.append(number)
            n_rows += len(rows)
        if n_rows >= BATCH_ROWS:
            yield _batch(held, numbers)
            held, numbers, n_rows = [], [], 0
    if held:
        yield _batch(held, numbers)


def is_list(items: object) -> bool:
    """Whether it is a list, or something like one."""
    return hasattr(items, "__len__") and not isinstance(items, _NO_LISTS)


def check_labels(labels: Any, n: int, number: int) -> None:
    if not is_list(labels) or len(labels) != n:
        raise DataError(f"sequence {number}: expected a list of {n} labels, got {labels!r:.60}")


def _batch(sequences: list[Sentence], numbers: list[int]) -> Batch:
    rows = list(chain.from_iterable(sequences))
    try:
        data = to_bytes("\n" + "\n".join(map("\t".join, rows)) + "\n")
        widths = list(map(len, rows))
    except (TypeError, UnicodeError):
        raise _first_fault(sequences, numbers) from None
    text = to_text(data)
    (breaks,) = (text == NEWLINE).nonzero()
    lines = Strings(text, breaks[:-1] + 1, breaks[1:])
    edges, first_fields = cut_at_tabs(lines)
    # Sound rows come back as they went: no token brought a tab or a line end of its own.
    sound = (
        lines.size == len(rows)
        and first_fields[-1] == sum(widths)
        and all(widths)
        and b"\r" not in data
        and not any(issubclass(kind, _NO_LISTS) for kind in set(map(type, rows)))
    )
    if not sound:
        raise _first_fault(sequences, numbers)
    lengths = np.array(list(map(len, sequences)))
    origin = np.array(numbers).repeat(lengths)
    return Batch(lines, edges, first_fields, starts_of(lengths), None, origin)


def _first_fault(sequences: list[Sentence], numbers: list[int]) -> DataError:
    for number, rows in zip(numbers, sequences, strict=True):
        for position, row in enumerate(rows):
            place = f"sequence {number}, position {position}"
            if not is_list(row) or not len(row):
                hint = "; dicts of features are for wapyti.CRF" * isinstance(row, Mapping)
                return DataError(f"{place}: expected a list of tokens, got {row!r:.60}{hint}")
            for token in row:
                if not _is_token(token):
                    cause = "a token or label is a str without tabs or line ends"
                    return DataError(f"{place}: {cause}, got {token!r:.60}")
    return DataError(f"sequences {numbers[0]} to {numbers[-1]}: expected lists of lists of str")


def _is_token(token: object) -> bool:
    try:
        return isinstance(token, str) and not re.search(rb"[\t\n\r]", to_bytes(token))
    except UnicodeError:
        return False
