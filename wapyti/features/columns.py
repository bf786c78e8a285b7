"""The column reader: text to sequences of rows of fields."""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import starts_of
from wapyti.errors import DataError
from wapyti.features.strings import SLACK, Strings, is_space, to_text
from wapyti.limits import LINE_BYTES

TAB, NEWLINE, RETURN = b"\t\n\r"
APART, BEFORE, AFTER = range(3)  # a skipped row: in a sequence of such rows, or beside a kept one
POSITION_BITS = 32


class Skipped(NamedTuple):
    """Rows that are no tokens, to be printed in their places."""

    lines: list[bytes]  # with their line ends, and the blank line after a sequence that is APART
    places: Array  # ascending: 3 * the kept row that each is beside, or else precedes, + its side


class Batch(NamedTuple):
    """Whole sequences. A row is a line that is not blank."""

    lines: Strings  # each row's text, without its line end
    edges: Array  # int64 [2 * fields]: field k is text[edges[2k]:edges[2k + 1]]
    first_fields: Array  # int64 [rows + 1]: row t is fields first_fields[t]:first_fields[t + 1]
    bounds: Array  # int64 [sequences + 1]: sequence s is rows bounds[s]:bounds[s + 1]
    name: str | None  # the file, or None for sequences given in memory
    origin: Array  # int64 [rows]: the line in the file, or else the sequence's number
    format: str | None = None  # see Reading
    n_bytes: int = -1  # of the text that was split
    first: bool = False  # whether that text starts its file
    tabbed: bool = False  # whether it has tabs, and was split at spaces too
    ragged: bool = False  # whether rows of one sequence may differ in width
    skipped: Skipped | None = None

    @property
    def n_rows(self) -> int:
        return self.lines.size

    @property
    def widths(self) -> Array:
        return self.first_fields[1:] - self.first_fields[:-1]

    def fields(self, chosen: Array | slice) -> Strings:
        return Strings(self.lines.text, self.edges[::2][chosen], self.edges[1::2][chosen])

    def last_column(self, back: int = 1) -> Strings:
        """Each row's last field, or the one `back` from its end."""
        return self.fields(self.first_fields[1:] - back)

    def places(self, rows: Array) -> Array:
        """The rows' lines in a file; in memory, sequence << POSITION_BITS | position."""
        if self.name is not None:
            return self.origin[rows]
        positions = rows - np.searchsorted(self.origin, self.origin[rows])
        return self.origin[rows] << POSITION_BITS | positions

    def error(self, row: int | np.integer, cause: str) -> DataError:
        return error_at(self.name, self.places(np.array([row]))[0], cause)

    def one_row_each(self) -> "Batch":
        """The same rows, each as a sequence."""
        return self._replace(bounds=np.arange(self.n_rows + 1))

    def without(self, dropped: Array) -> "Batch":
        """The other rows, and the sequences that still have any."""
        kept, widths = ~dropped, self.widths
        bounds = starts_of(kept)[self.bounds]
        return self._replace(
            lines=self.lines.take(kept),
            edges=self.edges[np.repeat(kept, 2 * widths)],
            first_fields=starts_of(widths[kept]),
            bounds=bounds[np.diff(bounds, prepend=-1) > 0],
            origin=self.origin[kept],
        )

    def skipping(self, dropped: Array) -> "Batch":
        """`without` these rows, which it keeps aside."""
        if not len(rows := np.flatnonzero(dropped)):
            return self
        n_kept, sequences = starts_of(~dropped), np.searchsorted(self.bounds, rows, "right") - 1
        first, end = self.bounds[sequences], self.bounds[sequences + 1]
        apart, trailing = n_kept[first] == n_kept[end], n_kept[rows] == n_kept[end]
        places = 3 * n_kept[rows] + np.select([apart, trailing], [APART, AFTER - 3], BEFORE)
        ends = (1 + (apart & (rows + 1 == end))).tolist()
        lines = [x + b"\n" * n for x, n in zip(self.lines.take(rows).tolist(), ends, strict=True)]
        return self.without(dropped)._replace(skipped=Skipped(lines, places))


def error_at(name: str | None, place: int, cause: str) -> DataError:
    """See `Batch.places`."""
    if name is not None:
        return DataError(f"{name}:{place}: {cause}")
    sequence, position = divmod(place, 1 << POSITION_BITS)
    return DataError(f"sequence {sequence}, position {position}: {cause}")


def count_lines(data: bytes) -> int:
    """NumPy starts slower than `bytes.count`, and then counts ten times as fast."""
    if len(data) < 4096:
        return data.count(b"\n")
    return int(np.count_nonzero(np.frombuffer(data, np.uint8) == NEWLINE))


def split(data: bytes, name: str | None, first_line: int = 1, format: str | None = None) -> Batch:
    """Cut text at ASCII white space. A line of white space ends a sequence."""
    text = to_text(data)
    text[len(data)] = NEWLINE
    most = count_lines(data) + 3
    starts, ends, first_fields, bounds, origin = [np.empty(most, np.int64) for _ in range(5)]
    edges = np.empty(len(data) + 3, np.int64)
    n, n_sequences, longest, ragged = _split(
        text, edges, starts, ends, first_fields, bounds, origin
    )
    batch = Batch(
        Strings(text, starts[:n], ends[:n]),
        edges[: 2 * first_fields[n]],
        first_fields[: n + 1],
        bounds[: n_sequences + 1],
        name,
        origin[:n] + first_line,
        format,
        len(data),
        first_line == 1,
        format is None and TAB in data,
        ragged > 0,
    )
    if longest > LINE_BYTES and name is not None:
        raise batch.error((ends[:n] - starts[:n]).argmax(), LONG_LINE)
    return batch


LONG_LINE = f"the line is longer than the limit of {LINE_BYTES:,} bytes"


@kernel
def _split(
    text: Array,
    edges: Array,
    starts: Array,
    ends: Array,
    first_fields: Array,
    bounds: Array,
    origin: Array,
) -> tuple[int, int, int, int]:
    """Returns the numbers of rows and sequences, the longest line's length, and Batch.ragged."""
    n_edges = n_rows = n_sequences = line = start = longest = width = ragged = 0
    first_fields[0] = bounds[0] = 0
    was_space = True
    for i in range(len(text) - SLACK + 1):
        space = is_space(text[i])
        edges[n_edges] = i  # written always, kept at a change: no branch to mispredict
        n_edges += space != was_space
        was_space = space
        if text[i] == NEWLINE:
            if n_edges > 2 * first_fields[n_rows]:
                end = i
                while text[end - 1] == RETURN:
                    end -= 1
                starts[n_rows], ends[n_rows], origin[n_rows] = start, end, line
                longest = end - start if end - start > longest else longest
                before, width = width, (n_edges >> 1) - first_fields[n_rows]
                ragged |= (width != before) & (n_rows > bounds[n_sequences])
                n_rows += 1
                first_fields[n_rows] = n_edges >> 1
            elif n_rows > bounds[n_sequences]:
                n_sequences += 1
                bounds[n_sequences] = n_rows
            line += 1
            start = i + 1
    if n_rows > bounds[n_sequences]:
        n_sequences += 1
        bounds[n_sequences] = n_rows
    return n_rows, n_sequences, longest, ragged
