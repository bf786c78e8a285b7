"""Where a token is, in a file or in sequences in memory."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.evaluation.tables import shown
from wapyti.features.columns import Batch
from wapyti.features.strings import to_str


class Place(NamedTuple):
    """`str` gives `file:line`, which an editor can jump to."""

    file: str | None  # None in memory, as is the line
    line: int | None  # from 1
    sequence: int  # from 0, as is the position
    position: int
    token: str  # the first column

    def __str__(self) -> str:
        if self.file is None:
            return f"sequence {self.sequence}, position {self.position}"
        return f"{shown(self.file)}:{self.line}"


def places_of(batch: Batch, rows: Array, n_earlier: int) -> Iterator[Place]:
    """`n_earlier` sequences came before the batch."""
    sequences, origins = np.searchsorted(batch.bounds, rows, "right") - 1, batch.origin[rows]
    in_file, n = batch.name is not None, len(rows)
    return map(
        Place,
        [batch.name] * n,
        origins.tolist() if in_file else [None] * n,
        (n_earlier + sequences if in_file else origins).tolist(),
        (rows - batch.bounds[sequences]).tolist(),
        map(to_str, batch.fields(batch.first_fields[rows]).tolist()),
    )
