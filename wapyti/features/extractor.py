"""Turns a batch of rows into observation ids, by patterns."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import NO_VALUES, Rows
from wapyti.errors import show
from wapyti.features.columns import Batch
from wapyti.features.expand import (
    PATTERN_BITS,
    PATTERN_MASK,
    SPECIAL_TOKENS,
    Keys,
    Program,
    Tokens,
    crfpp_special_tokens,
    look_up,
    number_readings,
    row_read,
    spell,
)
from wapyti.features.few_rows import FEW_BYTES, Fields, Room, identify_all
from wapyti.features.matcher import make_matcher
from wapyti.features.numbers import parse_numbers
from wapyti.features.patterns import Marker, Patterns
from wapyti.features.strings import SLACK, Strings, to_strings, to_text
from wapyti.features.unicode import make_view
from wapyti.features.vocabulary import Vocabulary
from wapyti.limits import EXPRESSION_ATOMS, VALUE

CACHE_BITS = 15
STRINGS_AT_ONCE = 1 << 13  # their text stays in the processor's cache
BYTES_PER_STRING = 48
_NO_VALUES = np.empty((0, 0))


class Readings(NamedTuple):
    """A batch's distinct readings, as far as they can be had without the vocabulary."""

    numbers: Array  # int32 [patterns, rows]: each place's reading
    order: Array | None  # the readings in the order in which they are spelt, unless that is theirs
    places: Array  # in that order
    texts: Iterable[Strings]  # their observations, spelt as they are asked for
    values: Array  # [rows, patterns], or empty


class Extractor:
    """Compiled patterns. `prefix` is put before every observation."""

    def __init__(self, patterns: Patterns, prefix: bytes = b"") -> None:
        self.patterns = patterns
        self.births = np.zeros(len(patterns.items), np.int64)
        markers = [marker for pattern in patterns.items for marker in pattern.markers]
        self._columns = sorted({marker.column for marker in markers})
        self._offsets = np.array(self._columns, np.int64)
        self._special = SPECIAL_TOKENS
        if patterns.crfpp:
            self._special = crfpp_special_tokens(max([1, *(abs(m.offset) for m in markers)]))
        self._views: dict[tuple[str, bytes, bool], set[int]] = {}  # and the columns they read
        self._text = bytearray()
        self._markers: list[list[int]] = []
        rows = []
        for pattern in patterns.items:
            span, first = self._literal(prefix + pattern.head), len(self._markers)
            for marker in pattern.markers:
                if marker.command == "v":  # its text joins what came before
                    last = self._markers[-1] if len(self._markers) > first else span
                    last[1] = self._literal(marker.after)[1]
                else:
                    self._markers.append(self._compile(marker))
            rows.append([*span, first, len(self._markers)])
        self._most_markers = max(end - first for *_, first, end in rows)
        self._has_values = any(marker.command == "v" for marker in markers)
        self._functions = [make_view(*v, patterns.unicode) for v in self._views if patterns.unicode]
        self._program = Program(
            to_text(bytes(self._text)),
            np.array(rows, np.int64),
            np.array(self._markers, np.int64).reshape(-1, 9),
            make_matcher([] if patterns.unicode else [view[1] for view in self._views]),
        )

    def _literal(self, text: bytes) -> list[int]:
        self._text += text
        return [len(self._text) - len(text), len(self._text)]

    def _compile(self, marker: Marker) -> list[int]:
        """A row of Program.markers."""
        column, view = self._columns.index(marker.column), -1
        lower_as_unicode = marker.lower and self.patterns.unicode > 0
        if marker.command != "x" or lower_as_unicode:
            key = (marker.command, marker.expression, lower_as_unicode)
            self._views.setdefault(key, set()).add(column)
            view = list(self._views).index(key)
        place = [marker.absolute, marker.offset, column]
        how = [view, marker.command == "t", marker.lower, self._special.size // 2 - 1]
        return [*self._literal(marker.after), *place, *how]

    def read(self, batch: Batch, grow: bool) -> Readings:
        """For rows that are wide enough. Threads may run this and `rows`, but not `identify`."""
        n = batch.n_rows
        words = Vocabulary(min(n * len(self._columns) + self._special.size, 1 << 15))
        words.add(*self._special)
        fields = batch.fields(np.add.outer(batch.first_fields[:-1], self._offsets).ravel())
        cells = words.add(*fields).reshape(n, len(self._columns))
        pieces = np.zeros((len(self._views), len(words), 2), np.int64)
        if self.patterns.unicode:
            self._run_unicode_views(batch, words, cells, pieces)
        edges = words.table.edges[: len(words) + 1]
        sequences = np.empty(n, np.int32)
        tokens = Tokens(words.table.text, edges, cells, batch.bounds, sequences, pieces)
        numbers, places = self._number(tokens)
        order = None
        if grow:  # new observations get their ids row by row
            places = np.sort(places)
            order = numbers.ravel()[(places & PATTERN_MASK) * n + (places >> PATTERN_BITS)]
        values = self._values(batch, words, cells) if self._has_values else _NO_VALUES
        return Readings(numbers, order, places, self._spell(batch, tokens, places), values)

    def identify(self, readings: Readings, observations: Vocabulary, grow: bool) -> Array:
        """Each reading's observation."""
        known = len(observations) if grow else 0
        parts = [observations.add(*texts, grow) for texts in readings.texts]
        ids = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if readings.order is None:
            return ids
        born = np.diff(np.maximum.accumulate(np.append(np.int32(known - 1), ids))) > 0
        self.births += np.bincount(readings.places[born] & PATTERN_MASK, minlength=len(self.births))
        found = np.empty_like(ids)
        found[readings.order] = ids
        return found

    def identify_few(self, batch: Batch, known: Vocabulary) -> tuple[Readings, Array] | None:
        """`read` and `identify` in one, or None if the batch is not for `few_rows`."""
        n, text, special = batch.n_rows, batch.lines.text, self._special
        if len(text) > FEW_BYTES or self.patterns.unicode or self._has_values:
            return None
        n_tokens, size = special.size + n * len(self._columns), len(special.text) + len(text)
        tokens = Tokens(
            text=np.empty(size, np.uint8),
            edges=np.empty(n_tokens + 1, np.int64),
            cells=np.empty((n, len(self._columns)), np.int32),
            bounds=batch.bounds,
            sequences=np.empty(n, np.int32),
            pieces=np.zeros((len(self._views), n_tokens, 2), np.int64),
        )
        numbers, longest = np.empty((len(self.births), n), np.int32), self._longest(size)
        places, found = np.empty(numbers.size, np.int64), np.empty(numbers.size, np.int32)
        room = Room(numbers, places, found, _stack(), longest, _to_spell(len(places), longest))
        fields = Fields(text, batch.edges, batch.first_fields, self._offsets, special)
        if not identify_all(self._program, fields, tokens, known.table, room):
            return None
        return Readings(numbers, None, places, (), _NO_VALUES), found

    def rows(self, readings: Readings, found: Array, patterns: Array) -> Rows:
        """The known observations of the patterns with these numbers."""
        n, values = readings.numbers.shape[1], readings.values
        ids = np.empty(n * len(patterns), np.int32)
        out = Rows(np.empty(n + 1, np.int64), ids, np.empty(len(ids)) if len(values) else NO_VALUES)
        size = look_up(readings.numbers, found, values, patterns, out)
        return Rows(out.starts, out.ids[:size], out.values[:size])

    def _number(self, tokens: Tokens) -> tuple[Array, Array]:
        """See `number_readings`."""
        n, n_patterns = len(tokens.cells), len(self.births)
        numbers, places = np.empty((n_patterns, n), np.int32), np.empty(n * n_patterns, np.int64)
        cache = np.zeros((2 << min(n.bit_length(), CACHE_BITS - 1), 2), np.int64)
        bits = 62 - n_patterns.bit_length()
        keys = Keys(bits, bits // len(tokens.edges).bit_length(), cache, np.empty((2, n), np.int64))
        count = number_readings(self._program, tokens, keys, numbers, places)
        return numbers, places[:count]

    def _longest(self, token: int) -> int:
        """A bound on an observation's length, from one on a token's."""
        return len(self._text) + self._most_markers * token + SLACK

    def _spell(self, batch: Batch, tokens: Tokens, places: Array) -> Iterator[Strings]:
        """The observations at these places."""
        edges, n = tokens.edges, min(len(places), STRINGS_AT_ONCE)
        longest, stack, done = self._longest(int(np.diff(edges).max())), _stack(), 0
        while done < len(places):
            out = _to_spell(n, longest)
            count = spell(self._program, tokens, places[done : done + n], stack, longest, out)
            if count < 0:
                row, k = divmod(int(places[done + ~count]), 1 << PATTERN_BITS)
                raise batch.error(row, _too_costly(self.patterns.items[k].source))
            yield out.take(slice(count))
            done += count

    def _run_unicode_views(self, batch: Batch, words: Vocabulary, cells: Array, out: Array) -> None:
        try:
            batch.lines.text.tobytes().decode()
        except UnicodeDecodeError as error:
            row = np.searchsorted(batch.lines.starts, error.start, "right") - 1
            raise batch.error(row, "not UTF-8, which %unicode needs; convert the file") from None
        texts = words.strings.tolist()
        used = np.zeros((cells.shape[1], len(texts)), bool)
        used[:, : self._special.size] = used[np.arange(cells.shape[1]), cells] = True
        for function, (view, columns), pieces in zip(
            self._functions, self._views.items(), out, strict=True
        ):
            ids = np.flatnonzero(used[list(columns)].any(axis=0))
            results: list[bytes] = []
            try:
                results.extend(map(function, map(texts.__getitem__, ids.tolist())))
            except TimeoutError:
                row = (cells == ids[len(results)]).any(axis=1).argmax()
                raise batch.error(row, _too_costly(view[1])) from None
            new = words.add(*to_strings(results))
            pieces[ids, 0], pieces[ids, 1] = words.table.edges[new], words.table.edges[new + 1]

    def _values(self, batch: Batch, words: Vocabulary, cells: Array) -> Array:
        """[rows, patterns]: the product of the numbers that each pattern's %v markers read."""
        lengths = np.diff(batch.bounds)
        low, high = np.repeat(batch.bounds[:-1], lengths), np.repeat(batch.bounds[1:], lengths)
        values, here = np.ones((batch.n_rows, len(self.births))), np.arange(batch.n_rows)
        numbers: dict[int, Array] = {}
        for k, pattern in enumerate(self.patterns.items):
            for marker in (marker for marker in pattern.markers if marker.command == "v"):
                if marker.column not in numbers:
                    tokens = words.strings.take(cells[:, self._columns.index(marker.column)])
                    numbers[marker.column] = parse_numbers(tokens)
                    for row in np.flatnonzero(np.isnan(numbers[marker.column]))[:1]:
                        cause = f"%v needs a finite number in column {marker.column}"
                        raise batch.error(row, f"{cause}, got {show(tokens.at(row))}")
                rows = row_read(marker.absolute, marker.offset, here, low, high)
                read = numbers[marker.column].take(rows, mode="clip")
                with np.errstate(over="ignore"):  # refused just below
                    values[:, k] *= np.where((low <= rows) & (rows < high), read, 0)
                for row in np.flatnonzero(np.abs(values[:, k]) > VALUE)[:1]:
                    raise batch.error(
                        rows[row], f"%v's value is past {VALUE:g}; rescale the column"
                    )
        return values


def _stack() -> Array:
    return np.empty((EXPRESSION_ATOMS, 2), np.int64)


def _to_spell(n: int, longest: int) -> Strings:
    text = np.empty(longest + n * BYTES_PER_STRING, np.uint8)
    return Strings(text, np.empty(n, np.int64), np.empty(n, np.int64))


def _too_costly(source: bytes) -> str:
    return f"the expression in {show(source)} takes too long on a token here; simplify it"
