"""Labelled data that is read once and kept, to be encoded in several ways and cut into folds."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import starts_of
from wapyti.errors import DataError
from wapyti.features.columns import Batch
from wapyti.features.copies import Copies
from wapyti.features.patterns import Patterns
from wapyti.features.reading import Source
from wapyti.lazy import cached_property
from wapyti.monitor import Monitor
from wapyti.options import Options
from wapyti.training.data import (
    Dataset,
    encode_dataset,
    make_plan,
    no_labels,
    read_batches,
    source_name,
)

FEWEST_PARAGRAPHS = 10


class Sample:
    """The first `encode` reads the data, so a file that is no use is refused early."""

    def __init__(self, source: Source, options: Options, monitor: Monitor) -> None:
        self.source, self.options = source, options
        self.batches: list[Batch] = []
        self._unread = read_batches(source, options.me, monitor)

    def encode(self, patterns: Patterns | None) -> Dataset:
        """Labels get the same numbers under any patterns."""
        data = encode_dataset(self._all(), make_plan(patterns, None, self.options), self.options)
        if not (data.corpus.gold >= 0).any():
            raise no_labels(self.source)
        return data

    @cached_property
    def by_line(self) -> bool:
        """Whether copies are told line by line.

        Under --me the lines may still be the tokens of sentences, where a word that comes twice is
        no copy. Blank lines show that.
        """
        breaks = sum(len(batch.bounds) - 2 for batch in self.batches)
        return self.options.me and breaks < FEWEST_PARAGRAPHS

    @cached_property
    def units(self) -> list[Batch]:
        """The batches, cut into what may be copies."""
        return [batch.one_row_each() if self.by_line else batch for batch in self.batches]

    @cached_property
    def bounds(self) -> Array:
        """Of those units, over all tokens."""
        return starts_of(np.concatenate([np.diff(batch.bounds) for batch in self.units]))

    def given_bounds(self) -> Array:
        """Those of the sequences as a caller in Python gave them, with the empty ones between."""
        if self.batches[0].name is not None:
            return self.bounds
        return starts_of(np.bincount(np.concatenate([batch.origin for batch in self.batches])))

    def copies(self, copies: Copies) -> Array:
        """[units]: a number that copies share."""
        return np.concatenate([copies.number(batch) for batch in self.units])

    def folds(self, n_folds: int, tried: Iterable[Patterns | None]) -> Array:
        """The fold of each of the corpus's sequences. Distinct sequence i is in fold i mod n.

        Copies share a fold, or a model would be tested on what it has learnt by heart. They need
        to agree only in the columns that are read, unless that leaves too few to deal out.
        """
        for columns in dict.fromkeys([() if self.by_line else _columns_read(list(tried)), ()]):
            groups = self.copies(Copies(columns))
            if groups.max() + 1 >= n_folds:
                return np.repeat(groups % n_folds, np.diff(self.bounds) if self.options.me else 1)
        distinct = " distinct" * bool(groups.max() + 1 < len(groups))
        cause = f"{groups.max() + 1}{distinct} sequences are too few for {n_folds} folds"
        raise DataError(f"{source_name(self.source)}: {cause}")

    def _all(self) -> Iterator[Batch]:
        yield from self.batches
        for batch in self._unread:
            self.batches.append(batch)
            yield batch


def _columns_read(tried: Sequence[Patterns | None]) -> tuple[int, ...]:
    """None at all stands for every one."""
    if not all(patterns and patterns.items for patterns in tried):
        return ()
    items = (pattern for patterns in tried if patterns for pattern in patterns.items)
    return tuple(sorted({marker.column for pattern in items for marker in pattern.markers}))
