"""Rows whose fields are the cells between tabs, which may be empty or hold spaces."""

import re

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.features.columns import Batch
from wapyti.features.strings import Strings, to_strings

TAB, SPACE, QUOTE = b'\t "'
LINES_IN_A_CELL = 50  # how far to look for its closing quote


def cut_at_tabs(lines: Strings) -> tuple[Array, Array]:
    """A batch's `edges` and `first_fields`."""
    edges, first_fields = (
        np.empty(2 * len(lines.text), np.int64),
        np.empty(lines.size + 1, np.int64),
    )
    return edges[: _cut_at_tabs(lines, edges, first_fields)], first_fields


@kernel
def _cut_at_tabs(lines: Strings, edges: Array, first_fields: Array) -> int:
    n = first_fields[0] = 0
    for t in range(len(lines.starts)):
        edges[n] = lines.starts[t]
        for i in range(lines.starts[t], lines.ends[t]):
            edges[n + 1], edges[n + 2] = i, i + 1  # written always, kept at a tab
            n += 2 * (lines.text[i] == TAB)
        edges[n + 1] = lines.ends[t]
        n += 2
        first_fields[t + 1] = n >> 1
    return n


def as_cells(batch: Batch) -> Batch:
    edges, first_fields = cut_at_tabs(batch.lines)
    return batch._replace(edges=edges, first_fields=first_fields)


def as_tsv(batch: Batch) -> Batch:
    """Cells, without a spreadsheet's quoting, and without the spaces that trail a line's text."""
    text, _, ends = batch.lines
    last_words = batch.last_column().ends
    for row in np.flatnonzero(text[ends - 1] == SPACE):
        if TAB not in text[last_words[row] : ends[row]]:  # or the last cell is all space
            ends[row] = last_words[row]
    cells = as_cells(batch)
    _refuse_quoted_line_ends(cells)
    return _unquoted(cells)


def _unquoted(batch: Batch) -> Batch:
    """A quote that does not enclose its cell, such as the token `"`, stays."""
    text, starts, ends = cells = batch.fields(slice(None))
    opening = (text[starts] == QUOTE) & (ends - starts > 1)
    if not opening.any():
        return batch
    closed = text[ends - 1] == QUOTE
    _refuse_quoted_tabs(batch, np.flatnonzero(opening & ~closed))
    quoted, edges = np.flatnonzero(opening & closed), batch.edges.reshape(-1, 2)
    quotes = np.flatnonzero(text == QUOTE)
    inner = np.searchsorted(quotes, ends[quoted]) - np.searchsorted(quotes, starts[quoted]) > 2
    edges[quoted[~inner]] += 1, -1
    # Cells with doubled quotes are spelt anew after the lines, which `label` prints as they came.
    inside = {k: cells.at(k)[1:-1] for k in quoted[inner].tolist()}
    inside = {k: cell for k, cell in inside.items() if b'"' not in cell.replace(b'""', b"")}
    spelt = to_strings([b"\t" + cell.replace(b'""', b'"') for cell in inside.values()])
    edges[list(inside)] = np.column_stack([spelt.starts + 1, spelt.ends]) + len(text)
    return batch._replace(lines=batch.lines._replace(text=np.concatenate([text, spelt.text])))


def _refuse_quoted_tabs(batch: Batch, unclosed: Array) -> None:
    """Such a cell would shift the others. Tokens that only start with a quote shift none."""
    rows, widths = np.searchsorted(batch.first_fields, unclosed, "right") - 1, batch.widths
    for row in rows[widths[rows] > np.median(widths)]:
        if re.search(rb'(^|\t)"[^"\t]+\t[^"]*"(\t|$)', batch.lines.at(row)):
            raise batch.error(row, "a quoted cell holds a tab, which no token may; take it out")


def _refuse_quoted_line_ends(batch: Batch) -> None:
    """Such a cell cuts its row in pieces. Tokens that only start or end with a quote cut none."""
    narrow = batch.widths < batch.widths.max(initial=0)
    if not narrow.any():
        return
    text, starts, _ = lasts = batch.last_column()
    for row in np.flatnonzero((text[starts[:-1]] == QUOTE) & (narrow[:-1] | narrow[1:])):
        if not re.fullmatch(rb'"([^"]|"")*', opened := lasts.at(row)):
            continue
        following = batch.lines.take(slice(row + 1, row + LINES_IN_A_CELL)).packed().tolist()
        closed = re.match(rb'((?:[^"\t]|"")*)"(\t|\n|$)', b"\n".join(following))
        if closed and (opened[1:] or closed[1].strip()) and not closed[1].endswith(b"\n"):
            raise batch.error(
                row, "a quoted cell holds a line end, which no token may; take it out"
            )
