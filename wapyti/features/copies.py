"""Finding the sequences that have the same tokens."""

from collections.abc import Sequence

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import starts_of
from wapyti.features.columns import Batch
from wapyti.features.vocabulary import Vocabulary, number_runs

_END_OF_ROW = -1


class Copies:
    """Numbers sequences as they first appear, by these columns or else by all but the label."""

    def __init__(self, columns: Sequence[int] = ()) -> None:
        self.columns = np.array(columns, np.int64)
        self._tokens, self._sequences = Vocabulary(), Vocabulary()

    def number(self, batch: Batch, labelled: bool = True) -> Array:
        """int32 [sequences]. The rows must have the columns."""
        columns = self.columns
        if batch.format == "conllu" and not len(columns):  # its other fields are annotations
            columns = np.zeros(1, np.int64)
        if len(columns):
            fields = np.add.outer(batch.first_fields[:-1], columns).ravel()
            ids, starts = self._tokens.add(*batch.fields(fields)), batch.bounds * len(columns)
        else:
            starts = batch.first_fields
            ids = self._tokens.add(*batch.fields(np.arange(starts[-1])))
            if labelled:
                ids[starts[1:] - 1] = _END_OF_ROW
            else:
                ids, starts = np.insert(ids, starts[1:], _END_OF_ROW), starts_of(batch.widths + 1)
            starts = starts[batch.bounds]
        return number_runs(self._sequences, ids, starts)
