"""The shape of each row: what its separators and its first token say about how to read it."""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
from wapyti.features.columns import Batch
from wapyti.features.strings import Strings

# A shape is width << 24 | cells << 12 | flags, where cells are counted by the tabs.
MOST = (1 << 12) - 1
HASHED = 1  # the row starts with #
OPENING = 2  # as do all before it in its sequence
BARE = 4  # and the # stands alone
ASSIGNS = 8  # and a later token is =
INDENTED = 16
UNEVEN = 32  # some cell is empty or holds a space
SHIFTED = 64  # and that changes a column which patterns read, before the last cell
SPLIT_LABEL = 128  # or a label's cell holds a space
QUOTED = 256  # the first cell is a quote or a comma, as a spreadsheet writes it
QUOTE = 512  # the first cell has a quote that a spreadsheet would have doubled

TAB, HASH, EQUALS, MARK, COMMA = b'\t#=",'


class _Fields(NamedTuple):
    """A Batch's, and how many of its columns are read by patterns and as labels."""

    lines: Strings
    edges: Array
    first_fields: Array
    bounds: Array
    tabbed: bool
    n_read: int
    n_labels: int


def unpack(shapes: Array) -> tuple[Array, Array, Array]:
    return shapes >> 24, shapes >> 12 & MOST, shapes & MOST


def shapes_of(batch: Batch, n_read: int, n_labels: int, gold: Array) -> tuple[Array, Array]:
    """Each row's shape, and how many rows of that shape and gold label it stands for (or 0).

    Patterns read the first `n_read` columns, and the last `n_labels` are labels.
    """
    shapes, counts = np.empty(batch.n_rows, np.int64), np.ones(batch.n_rows, np.int64)
    latest = np.full(gold.max(initial=0) + 2, -1)
    fields = _Fields(
        batch.lines, batch.edges, batch.first_fields, batch.bounds, batch.tabbed, n_read, n_labels
    )
    _shapes(fields, gold, latest, shapes, counts)
    return shapes, counts


@inline
def _cells(fields: _Fields, t: int) -> int:
    """The cells of row t, and their flags."""
    text, at, edges = fields.lines.text, fields.lines.starts[t], fields.edges
    a, b = fields.first_fields[t], fields.first_fields[t + 1]
    cells, flags, spaced, moved = 1, 0, -9, False
    for k in range(a, b):
        tabs = 0
        for i in range(at, edges[2 * k]):
            tabs += text[i] == TAB
        at = edges[2 * k + 1]
        if tabs != (k > a):
            flags |= UNEVEN
            spaced = cells if tabs == 0 else spaced
            moved |= k - a - (tabs == 0) < fields.n_read
        flags |= SHIFTED * (moved & (tabs > 0))
        cells += tabs
    first, end = edges[2 * a], edges[2 * a + 1]
    if text[first] == MARK and end - first > 2 and text[end - 1] == MARK:
        flags |= QUOTED * (text[first + 1] == MARK or text[first + 1] == COMMA)
    elif text[first] == MARK:
        flags |= QUOTE
    return min(cells, MOST) << 12 | flags | SPLIT_LABEL * (spaced > cells - fields.n_labels)


@kernel
def _shapes(fields: _Fields, gold: Array, latest: Array, shapes: Array, counts: Array) -> None:
    lines, text, edges, bounds = fields.lines, fields.lines.text, fields.edges, fields.bounds
    for s in range(len(bounds) - 1):
        opening = True
        for t in range(bounds[s], bounds[s + 1]):
            a, b = fields.first_fields[t], fields.first_fields[t + 1]
            shape = min(b - a, MOST) << 24
            shape |= INDENTED * (edges[2 * a] > lines.starts[t])
            shape |= _cells(fields, t) if fields.tabbed else 0
            if text[edges[2 * a]] == HASH:
                shape |= HASHED | OPENING * opening | BARE * (edges[2 * a + 1] - edges[2 * a] == 1)
                for k in range(a + 1, b):
                    alone = edges[2 * k + 1] - edges[2 * k] == 1
                    shape |= ASSIGNS * (alone and text[edges[2 * k]] == EQUALS)
            else:
                opening = False
            shapes[t] = shape
            if t < len(gold) and gold[t] >= -1:  # lower numbers may stand for any label
                like = latest[gold[t] + 1]
                if like >= 0 and shapes[like] == shape:
                    counts[like] += 1
                    counts[t] = 0
                else:
                    latest[gold[t] + 1] = t
