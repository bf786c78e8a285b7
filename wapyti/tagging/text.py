"""Labelled sequences in Wapiti's output format."""

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import longest_of
from wapyti.features.numbers import fixed_width, put_fixed, put_integer
from wapyti.features.strings import SLACK, Strings, put_byte, put_string
from wapyti.tagging.decoding import Decoding

TAB, NEWLINE, SPACE, HASH, SLASH = b"\t\n #/"
DECIMALS = 6
_NO_SCORES = np.empty((0, 0))


def format_text(
    decoding: Decoding, lines: Strings, labels: Strings, echo: bool, scored: bool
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
    return out[: _format(decoding.edges, decoding.paths, lines, labels, echo, steps, totals, out)]


@kernel
def _format(
    edges: Array,
    paths: Array,
    lines: Strings,
    labels: Strings,
    echo: bool,
    steps: Array,
    totals: Array,
    out: Array,
) -> int:
    at = 0
    for s in range(len(edges) - 1):
        for r in range(len(paths)):
            if len(steps):
                at = put_integer(out, put_byte(out, put_byte(out, at, HASH), SPACE), r, 1)
                at = put_fixed(out, put_byte(out, at, SPACE), totals[r, s], DECIMALS)
                at = put_byte(out, at, NEWLINE)
            for t in range(edges[s], edges[s + 1]):
                if echo:
                    at = put_byte(out, put_string(out, at, lines, t), TAB)
                at = put_string(out, at, labels, paths[r, t])
                if len(steps):
                    at = put_string(out, put_byte(out, at, TAB), labels, paths[r, t])
                    at = put_fixed(out, put_byte(out, at, SLASH), steps[r, t], DECIMALS)
                at = put_byte(out, at, NEWLINE)
            at = put_byte(out, at, NEWLINE)
    return at
