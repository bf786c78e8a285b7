"""All that the check for misread files keeps of labelled rows. Tallies of parts add up."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.features.columns import Batch
from wapyti.features.glance import FIRST_ROWS
from wapyti.features.shapes import shapes_of
from wapyti.features.vocabulary import Vocabulary

SAMPLED_ROWS, MOST_SAMPLES = 128, 4096


class Tally(NamedTuple):
    labels: list[bytes]
    table: Array  # int64 [4, groups]: label, shape, number of rows, and place of the first of them
    first_lines: list[bytes]
    first_fields: list[bytes]  # of the first row
    features: set[bytes]  # some values of the column before the label
    unterminated: bytes | None  # the last row's label, if the file ends inside it

    def moved(self, n_lines: int) -> "Tally":
        return self._replace(table=self.table + np.array([[0], [0], [0], [n_lines]]))


def tally_of(batch: Batch, gold: Array, n_read: int, n_labels: int) -> Tally:
    """`gold` numbers the first of the `n_labels` columns that end each row."""
    shapes, counts = shapes_of(batch, n_read, n_labels, gold)
    rows, labels = np.flatnonzero(counts), Vocabulary()
    ids = labels.add(*batch.fields(batch.first_fields[rows + 1] - n_labels))
    step = batch.n_rows // SAMPLED_ROWS + 1
    before = batch.first_fields[1::step] - n_labels - 1
    features = batch.fields(before[before >= batch.first_fields[:-1:step]])
    last = batch.fields(batch.first_fields[-1:] - 1)
    cut = n_labels == 1 and last.ends[0] == batch.n_bytes
    return Tally(
        labels.strings.tolist(),
        np.array([ids, shapes[rows], counts[rows], batch.places(rows)], np.int64),
        batch.lines.take(slice(FIRST_ROWS)).tolist(),
        batch.fields(slice(batch.first_fields[1])).tolist(),
        set(features.packed().tolist()),
        last.at(0) if cut else None,
    )


def total(tallies: Sequence[Tally]) -> Tally:
    """Of tallies in the order of their rows."""
    ids: dict[bytes, int] = {}
    features: set[bytes] = set()
    labels = []
    for tally in tallies:
        numbers = np.array([ids.setdefault(label, len(ids)) for label in tally.labels])
        labels.append(numbers[tally.table[0]])
        if len(features) < MOST_SAMPLES:
            features |= tally.features
    table = np.concatenate([tally.table for tally in tallies], axis=1)
    table[0] = np.concatenate(labels)
    _, firsts, groups = np.unique(table[0] << 36 | table[1], return_index=True, return_inverse=True)
    counts, table = np.bincount(groups, table[2]), table[:, firsts]
    table[2] = counts
    lines = [line for tally in tallies[:FIRST_ROWS] for line in tally.first_lines][:FIRST_ROWS]
    return Tally(
        list(ids), table, lines, tallies[0].first_fields, features, tallies[-1].unterminated
    )
