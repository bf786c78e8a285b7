"""Labelled sequences in Wapiti's output format."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise
from typing import NamedTuple, Protocol

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import longest_of
from wapyti.features.columns import AFTER, APART, Batch, Skipped
from wapyti.features.numbers import fixed_width, put_fixed, put_integer
from wapyti.features.strings import SLACK, Strings, put_byte, put_string

TAB, NEWLINE, SPACE, HASH, SLASH = b"\t\n #/"
DECIMALS = 6
_NO_SCORES = np.empty((0, 0))


class Paths(Protocol):
    """What is printed of a Decoding."""

    paths: Array
    edges: Array
    rows: slice

    def scores(self) -> tuple[Array, Array]: ...


class _Labelled(NamedTuple):
    edges: Array  # each sequence's rows
    paths: Array  # [n_best, rows]
    scored: bool
    steps: Array  # if scored, [n_best, rows]
    totals: Array  # and [n_best, sequences]


def format_batch(
    batch: Batch, decodings: Iterable[Paths], labels: Strings, echo: bool, scored: bool
) -> Iterator[Array | bytes]:
    """What `label` prints for a batch, given all its decodings: with `echo`, all of its lines."""
    if echo and batch.format == "conllu":
        from wapyti.features.conllu import relabelled

        paths = [np.empty(0, np.int32), *(decoding.paths[0].copy() for decoding in decodings)]
        yield relabelled(batch, labels, np.concatenate(paths))
        return
    skipped = batch.skipped if echo else None
    for decoding in decodings:
        text = format_text(decoding, batch.lines, labels, echo, scored)
        yield _with_skipped(text, decoding, skipped, scored) if skipped else text
    if skipped:
        yield b"".join(skipped.lines[np.searchsorted(skipped.places, 3 * batch.n_rows) :])


def _with_skipped(text: Array, decoding: Paths, skipped: Skipped, scored: bool) -> bytes:
    """Those beside a row come in each of its paths; whole sequences of them come once."""
    edges, first, n_best = decoding.edges, decoding.rows.start, len(decoding.paths)
    low, high = np.searchsorted(skipped.places, [3 * first, 3 * decoding.rows.stop])
    rows, sides = np.divmod(skipped.places[low:high] - 3 * first, 3)
    sequences = np.searchsorted(edges, rows, "right") - 1
    # [paths, skipped rows]: the lines of the text before each path, and then before each row.
    per_path = np.diff(edges)[sequences] + 1 + scored
    paths = n_best * (edges[sequences] + sequences * (1 + scored))
    paths = paths + np.arange(n_best)[:, None] * per_path
    lines = paths + (scored + rows - edges[sequences] + (sides == AFTER)) * (sides != APART)
    ranks, which = np.nonzero((sides != APART) | (np.arange(n_best) == 0)[:, None])
    order = np.lexsort((which, lines[ranks, which]))
    cuts = np.append(0, np.flatnonzero(text == NEWLINE) + 1)[lines[ranks, which][order]].tolist()
    whole = text.tobytes()
    parts = [whole[a:b] for a, b in pairwise([0, *cuts, len(whole)])]
    inserted = [*(skipped.lines[i] for i in (low + which[order]).tolist()), b""]
    return b"".join(chain.from_iterable(zip(parts, inserted, strict=True)))


def format_text(
    decoding: Paths, lines: Strings, labels: Strings, echo: bool, scored: bool
) -> Array:
    """The bytes to write. `lines` are the whole batch's; with `echo` they are repeated."""
    n_best, n_rows = decoding.paths.shape
    lines = lines.take(decoding.rows)
    steps, totals = decoding.scores() if scored else (_NO_SCORES, _NO_SCORES)
    per_row = longest_of(labels.starts, labels.ends) + 3
    if scored:
        per_row = 2 * per_row + fixed_width(steps, DECIMALS) + fixed_width(totals, DECIMALS) + 12
    size = n_rows * per_row + echo * int(lines.ends[-1] - lines.starts[0])
    out = np.empty(n_best * size + SLACK, np.uint8)
    labelled = _Labelled(decoding.edges, decoding.paths, scored, steps, totals)
    return out[: _format(labelled, lines, labels, echo, out)]


@kernel
def _format(labelled: _Labelled, lines: Strings, labels: Strings, echo: bool, out: Array) -> int:
    edges, paths = labelled.edges, labelled.paths
    at = 0
    for s in range(len(edges) - 1):
        for r in range(len(paths)):
            if labelled.scored:
                at = put_integer(out, put_byte(out, put_byte(out, at, HASH), SPACE), r, 1)
                at = put_fixed(out, put_byte(out, at, SPACE), labelled.totals[r, s], DECIMALS)
                at = put_byte(out, at, NEWLINE)
            for t in range(edges[s], edges[s + 1]):
                if echo:
                    at = put_byte(out, put_string(out, at, lines, t), TAB)
                at = put_string(out, at, labels, paths[r, t])
                if labelled.scored:
                    at = put_string(out, put_byte(out, at, TAB), labels, paths[r, t])
                    at = put_fixed(out, put_byte(out, at, SLASH), labelled.steps[r, t], DECIMALS)
                at = put_byte(out, at, NEWLINE)
            at = put_byte(out, at, NEWLINE)
    return at
