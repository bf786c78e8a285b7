"""CoNLL-U treebanks: their words as rows, and the same text with one field changed."""

import re

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.errors import show
from wapyti.features.cells import as_cells
from wapyti.features.columns import Batch
from wapyti.features.numbers import parse_numbers
from wapyti.features.reading import CONLLU_FIELDS
from wapyti.features.strings import SLACK, Strings

N_FIELDS = len(CONLLU_FIELDS)


def as_words(batch: Batch, target: str) -> Batch:
    """Columns 0 to 8 are FORM to MISC, with the target's left empty. The target comes last."""
    batch = as_cells(batch.without(batch.lines.text[batch.lines.starts] == ord("#")))
    for row in np.flatnonzero(batch.widths != N_FIELDS)[:1]:
        found = f"{show(batch.lines.at(row))} has {batch.widths[row]}"
        raise batch.error(row, f"CoNLL-U has {N_FIELDS} fields between tabs, but {found}")
    ids = batch.fields(batch.first_fields[:-1])
    no_words = parse_numbers(ids) % 1 != 0  # also where it is no number
    for row in np.flatnonzero(no_words):
        if not re.fullmatch(rb"\d+[-.]\d+", ids.at(row)):
            raise batch.error(row, f"expected an ID such as 3, 3-4 or 3.1, got {show(ids.at(row))}")
    batch, field = batch.without(no_words), CONLLU_FIELDS.index(target)
    edges = batch.edges.reshape(-1, N_FIELDS, 2).take([*range(1, N_FIELDS), field], axis=1)
    edges[:, field - 1] = 0
    return batch._replace(edges=edges.ravel(), skipped=None)


def relabelled(batch: Batch, labels: Strings, path: Array) -> Array:
    """All of the batch's text, with label path[t] for the target of row t."""
    text, starts, ends = batch.last_column()
    new = labels.take(path)
    edges = np.empty((2, 2 * len(path) + 1), np.int64)  # the text between targets, and the labels
    edges[:, ::2] = np.append(0, ends), np.append(starts, len(text) - SLACK)
    edges[:, 1::2] = new.starts + len(text), new.ends + len(text)
    return Strings(np.concatenate([text, labels.text]), *edges).packed().text[:-SLACK]
