"""The spans of one short sequence, in two kernel calls on room that is kept."""

from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import Rows
from wapyti.estimators.tags import Span, Tags
from wapyti.estimators.windows import Window, fill_windows
from wapyti.features.vectors import read_short
from wapyti.lattice.rules import Rules
from wapyti.lattice.table import Tables
from wapyti.objectives.margin.blocks import BlockLayout, make_block_layout
from wapyti.objectives.margin.hinge import NO_TRUTH, Truth, search
from wapyti.objectives.margin.workspace import Workspace

MOST_TOKENS = 256  # beyond these, the fixed costs of a batch do not show
MOST_ENTRIES = 1 << 15  # in all the windows


class _Room(NamedTuple):
    vectors: Rows
    layout: BlockLayout  # its rows are room for the windows
    space: Workspace
    nothing: Truth
    window: Window
    kinds: Array  # [tags]: as in `Tags`
    continues: Array
    spans: Array  # [3 * tokens]: the begin, end and kind of each


class ShortSegmenter:
    """For one thread."""

    def __init__(self, window: Window, tags: Tags, rules: Rules, tables: Tables) -> None:
        vectors, windows = (
            Rows(np.zeros(MOST_TOKENS + 1, np.int64), np.empty(n, np.int32), np.empty(n))
            for n in [MOST_ENTRIES] * 2
        )
        bounds, links = np.array([0, MOST_TOKENS]), window.links(windows)
        layout = make_block_layout(bounds, windows, links, 0, len(tags), rules)
        space, spans = layout.workspace(tables), np.empty(3 * MOST_TOKENS, np.int64)
        self._room = _Room(vectors, layout, space, NO_TRUTH, window, *tags.roles(), spans)
        self._types = tags.types

    def segment(self, sequence: Any) -> list[Span] | None:
        """None if the sequence is long, of a rare form or faulty."""
        room = self._room
        n = read_short(sequence, room.window.n_features, room.vectors)
        if n <= 0 or (end := _segment(n, room)) < 0:
            return None
        found, types = room.spans[:end].tolist(), self._types
        if types:
            return [(found[i], found[i + 1], types[found[i + 2]]) for i in range(0, end, 3)]
        return [(found[i], found[i + 1]) for i in range(0, end, 3)]


@kernel
def _segment(n: int, room: _Room) -> int:
    """Returns how much of `spans` it filled, or -1 if the windows might not fit."""
    windows, spans, end = room.layout.unigrams, room.spans, 0
    if room.vectors.starts[n] * min(room.window.size, n) + n > len(windows.ids):
        return -1
    bounds = room.layout.bounds
    bounds[1] = n
    fill_windows(room.window, bounds, room.vectors, windows)
    search(room.layout, room.nothing, room.space, 0, n)
    for t in range(n):
        tag = room.space.path[t]
        if room.kinds[tag] >= 0:
            if not room.continues[tag]:
                spans[end], spans[end + 2], end = t, room.kinds[tag], end + 3
            spans[end - 2] = t + 1
    return end
