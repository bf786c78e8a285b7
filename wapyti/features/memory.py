"""Sequences given as Python lists, brought to the same form as a file's."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from itertools import chain

import numpy as np

from wapyti.compiled.rows import starts_of
from wapyti.errors import DataError
from wapyti.features.columns import Batch, split
from wapyti.features.strings import to_bytes

Sentence = Sequence[Sequence[str]]  # a row per position, a token per column
BATCH_ROWS = 1 << 16
_NO_LISTS = str, bytes, Mapping, Set  # they iterate, but not over their items in order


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


def _batch(sequences: list[Sentence], numbers: list[int]) -> Batch:
    rows = list(chain.from_iterable(sequences))
    try:
        data = to_bytes("\n".join(map(" ".join, rows)))
        widths = np.fromiter(map(len, rows), np.int64, len(rows))
    except (TypeError, UnicodeError):
        raise _first_fault(sequences, numbers) from None
    batch = split(data, None)
    # Sound rows come back with as many fields, and one separator between each two.
    sound = (
        np.array_equal(batch.widths, widths)
        and (batch.edges[1::2] - batch.edges[::2]).sum() + widths.sum() - 1 == len(data)
        and not any(issubclass(kind, _NO_LISTS) for kind in set(map(type, rows)))
    )
    if not sound:
        raise _first_fault(sequences, numbers)
    lengths = list(map(len, sequences))
    return batch._replace(bounds=starts_of(lengths), origin=np.repeat(numbers, lengths))


def _first_fault(sequences: list[Sentence], numbers: list[int]) -> DataError:
    for number, rows in zip(numbers, sequences, strict=True):
        for position, row in enumerate(rows):
            place = f"sequence {number}, position {position}"
            if not is_list(row) or not len(row):
                hint = "; dicts of features are for wapyti.CRF" * isinstance(row, Mapping)
                return DataError(f"{place}: expected a list of tokens, got {row!r:.60}{hint}")
            for token in row:
                if not _is_token(token):
                    cause = "a token or label is a str, not empty and without white space"
                    return DataError(f"{place}: {cause}, got {token!r:.60}")
    return DataError(f"sequences {numbers[0]} to {numbers[-1]}: expected lists of lists of str")


def _is_token(token: object) -> bool:
    try:
        return isinstance(token, str) and to_bytes(token).split() == [to_bytes(token)]
    except UnicodeError:
        return False
