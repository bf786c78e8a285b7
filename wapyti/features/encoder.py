"""Turns batches of rows into a Corpus: checks them, and numbers labels and observations."""

from collections.abc import Callable, Iterable, Iterator
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import NO_VALUES, Rows, renumber
from wapyti.compiled.threads import Team
from wapyti.errors import show
from wapyti.features.columns import Batch
from wapyti.features.corpus import FOREIGN, UNKNOWN, Corpus, link, uniform_links
from wapyti.features.extractor import Extractor, Readings
from wapyti.features.few_rows import FEW_ROWS
from wapyti.features.patterns import Patterns
from wapyti.features.reading import CONLLU_FIELDS
from wapyti.features.strings import Strings, to_strings
from wapyti.features.vocabulary import Vocabulary
from wapyti.lattice.transitions import Links
from wapyti.limits import LABELS, SEQUENCE_TOKENS

UNIGRAM, PAIR, BOTH = b"ub*"
_KINDS = np.zeros(256, np.uint8)  # by first byte: bit 0 for unigram weights, bit 1 for pair weights
_KINDS[[UNIGRAM, PAIR, BOTH]] = 1, 2, 3
TRANSITIONS = to_strings([b"b"])
_UNKNOWN = np.array([UNKNOWN], np.int32)


class Last(Enum):
    """What the last column holds."""

    DATA = auto()  # no label
    NEW_LABEL = auto()  # a label, added if it is new
    LABEL = auto()  # a label, FOREIGN if it is new
    FORCED = auto()  # a label on some rows


_Read = tuple[Batch, Readings | None]
_Observed = tuple[Rows, Links]  # unigram observations, and pair ones


class _Identified(NamedTuple):
    batch: Batch
    gold: Array
    rows: Callable[[], _Observed]


def kinds_of(observations: Strings) -> Array:
    return _KINDS[observations.text[observations.starts]]


class Encoder:
    """Adds to `labels`, and to `observations` if `grow`. Otherwise threads may share it.

    With `by_line` (--me), every observation is a unigram one. Under %attributes every token is,
    and each row also has `b`. `hidden` is the label that stands for an unknown one.
    """

    def __init__(
        self,
        patterns: Patterns,
        by_line: bool,
        labels: Vocabulary,
        observations: Vocabulary,
        grow: bool = False,
        hidden: bytes | None = None,
    ) -> None:
        self.labels, self.observations = labels, observations
        self.by_line, self.grow = by_line, grow
        self.extractor = Extractor(patterns, b"u" * by_line) if patterns.items else None
        self._n_columns = patterns.n_columns
        self._hidden = None if hidden is None else Vocabulary.of(to_strings([hidden]))
        self._unpaired = np.flatnonzero([p.head[0] != PAIR for p in patterns.items])
        self._paired = np.flatnonzero(
            [not by_line and p.head[0] != UNIGRAM for p in patterns.items]
        )
        varying = any(patterns.items[k].markers for k in self._paired)
        self._uniform = (self.extractor is not None or patterns.attributes) and not varying
        self._prefixed, self._shared = by_line or patterns.attributes, _UNKNOWN[:0]
        if patterns.attributes and not by_line:
            self._shared = observations.add(*TRANSITIONS, grow)
        self._ids = np.empty((2, 0), np.int32)

    def encode(self, batch: Batch, last: Last) -> Corpus:
        part = self._encode_few(batch, last)
        part = part or self._finish(self._identify(self._read(batch, last), last))
        return part if self._uniform else part._replace(links=link(part.links.rows))

    def encode_parts(
        self, batches: Iterable[Batch], last: Last, team: Team
    ) -> Iterator[tuple[Batch, Corpus]]:
        """For `concatenate`: pairs that may vary are not yet numbered.

        Only the middle step adds to the vocabularies. It takes the batches in order, so the ids do
        not depend on the team.
        """

        def read(batch: Batch) -> _Read:
            batch, readings = self._read(batch, last)
            if readings and team.size > 1:
                readings = readings._replace(texts=list(readings.texts))
            return batch, readings

        identified = (self._identify(part, last) for part in team.map(read, batches))
        return team.map(lambda part: (part.batch, self._finish(part)), identified)

    def _encode_few(self, batch: Batch, last: Last) -> Corpus | None:
        if self.grow or self.by_line or not self.extractor or batch.n_rows > FEW_ROWS:
            return None
        self._check(batch, last)
        if not (few := self.extractor.identify_few(batch, self.observations)):
            return None
        return Corpus(batch.bounds, *self._expanded(self.extractor, *few), self._gold(batch, last))

    def _read(self, batch: Batch, last: Last) -> _Read:
        self._check(batch, last)
        if not self.extractor:
            return batch, None
        return batch, self.extractor.read(
            batch.one_row_each() if self.by_line else batch, self.grow
        )

    def _identify(self, part: _Read, last: Last) -> _Identified:
        batch, readings = part
        gold = self._gold(batch, last)
        if self.extractor and readings:
            found = self.extractor.identify(readings, self.observations, self.grow)
            rows = partial(self._expanded, self.extractor, readings._replace(texts=()), found)
        else:
            rows = partial(self._by_kind, self._raw(batch, last, gold), *self._split_ids())
        return _Identified(batch, gold, rows)

    def _finish(self, part: _Identified) -> Corpus:
        bounds = np.arange(len(part.gold) + 1) if self.by_line else part.batch.bounds
        return Corpus(bounds, *part.rows(), part.gold)

    def _expanded(self, extractor: Extractor, readings: Readings, found: Array) -> _Observed:
        unigrams = extractor.rows(readings, found, self._unpaired)
        if not self._uniform:
            return unigrams, _unnumbered(extractor.rows(readings, found, self._paired))
        shared = found[readings.numbers[self._paired, 0]]
        return unigrams, uniform_links(shared[shared >= 0], len(unigrams.starts) - 1)

    def _by_kind(self, rows: Rows, unigram_ids: Array, pair_ids: Array) -> _Observed:
        unigrams, shared = renumber(rows, unigram_ids), self._shared
        if not self._uniform:
            return unigrams, _unnumbered(renumber(rows, pair_ids))
        return unigrams, uniform_links(shared[shared >= 0], len(rows.starts) - 1)

    def _split_ids(self) -> tuple[Array, Array]:
        """Each observation's id if it has unigram weights, else -1; the same for pair weights."""
        ids = self._ids
        if (known := ids.shape[1]) < len(self.observations):
            kinds = kinds_of(self.observations.strings.take(slice(known, None)))
            new = np.arange(known, len(self.observations), dtype=np.int32)
            more = np.where([kinds & 1, kinds & 2], new, np.int32(-1))
            ids = self._ids = np.concatenate([ids, more], axis=1)
        return ids[0], ids[1]

    def _check(self, batch: Batch, last: Last) -> None:
        labelled = last in (Last.NEW_LABEL, Last.LABEL)
        if batch.format == "conllu" and not (
            self.extractor and self._n_columns < len(CONLLU_FIELDS)
        ):
            raise batch.error(0, "CoNLL-U needs patterns, which read columns 0 (FORM) to 8 (MISC)")
        widths, needed = batch.widths, self._n_columns + labelled
        if labelled and not self.extractor and widths.max() == 1:
            needed = 2 if _separator(batch.lines.at(0)) else 1
        if widths[widths.argmin()] < needed:
            row = (widths < needed).argmax()
            line = batch.lines.at(row)
            cause = f"{show(line)} has {widths[row]} of the {needed} columns needed"
            cause += f" ({needed - 1} for features, then the label)" if labelled else ""
            raise batch.error(row, cause + _remedy(batch, row, needed, labelled))
        if batch.n_rows > SEQUENCE_TOKENS and not self.by_line:
            for s in np.flatnonzero(np.diff(batch.bounds) > SEQUENCE_TOKENS)[:1]:
                cause = f"the sequence is longer than the limit of {SEQUENCE_TOKENS:,} tokens"
                raise batch.error(batch.bounds[s], f"{cause}; put a blank line after each")

    def _gold(self, batch: Batch, last: Last) -> Array:
        gold = _UNKNOWN.repeat(batch.n_rows)
        if last is Last.DATA:
            return gold
        column = batch.last_column()
        given: Array | slice = slice(None)
        if last is Last.FORCED:
            given = batch.widths > self._n_columns
        elif self._hidden:
            given = self._hidden.find(*column) < 0
        ids = self.labels.add(*column.take(given), grow=last is Last.NEW_LABEL)
        gold[given] = np.where(ids < 0, FOREIGN, ids) if last is Last.LABEL else ids
        if len(self.labels) > LABELS:
            cause = f"more than the limit of {LABELS:,} labels; is the last column the label?"
            raise batch.error((gold >= LABELS).argmax(), cause)
        return gold

    def _raw(self, batch: Batch, last: Last, gold: Array) -> Rows:
        """Without patterns, each token but the label is an observation."""
        text = batch.lines.text
        firsts = text[batch.edges[::2]]
        firsts[(firsts == UNIGRAM - 32) | (firsts == PAIR - 32)] += 32
        valid = (_KINDS[firsts] > 0) | self._prefixed
        used = np.ones(len(firsts), bool)
        lasts = batch.first_fields[1:] - 1
        if last is not Last.DATA:
            used[lasts] = (gold < 0) & valid[lasts] & (last is Last.FORCED)
        if batch.format or batch.name is None:  # an empty cell is no observation
            used &= batch.edges[::2] < batch.edges[1::2]
        for field in np.flatnonzero(used & ~valid)[:1]:
            token = show(batch.fields(np.array([field])).at(0))
            row = np.searchsorted(batch.first_fields, field, "right") - 1
            raise batch.error(
                row,
                f"without patterns each token is an observation that starts with u, b or *, "
                f"but this one is {token}{_remedy(batch, row, 0, False)}",
            )
        starts, ends = batch.edges[::2] + 1, batch.edges[1::2] + 1
        text = np.concatenate([text[:1], text])  # a copy, with room before the first token
        starts -= self._prefixed
        text[starts] = UNIGRAM if self._prefixed else firsts
        ids = np.full(len(used), -1, np.int32)
        ids[used] = self.observations.add(text, starts[used], ends[used], self.grow)
        return Rows(batch.first_fields, ids, NO_VALUES)


def _unnumbered(pairs: Rows) -> Links:
    return Links(pairs, _UNKNOWN[:0], 0)


def _remedy(batch: Batch, row: int | np.integer, needed: int, labelled: bool) -> str:
    """The likely way out for a row that cannot be used as it was split."""
    line = batch.lines.at(row)
    cells = line.split(b"\t")
    if batch.name is None:
        return ""
    if needed and batch.widths[row] == 1 and len(cells) == 1 and (name := _separator(line)):
        return f"; separate columns with spaces or tabs, not {name}"
    uneven = len(cells) >= max(needed, 2) and len(cells) != batch.widths[row]
    if batch.tabbed and uneven and (cells[-1].strip() or not labelled):
        return "; if a cell between tabs is empty or holds a space, give --format tsv"
    if line.startswith((b"#", b"-DOCSTART-")) or batch.origin[row] == 1:
        return "; if it is a title or a comment, give --skip REGEX"
    if batch.format == "tsv" and b" " in line:
        return "; under --format tsv only tabs part columns"
    return "; for a token that is a space, use tabs and --format tsv" * line.startswith(b" ")


def _separator(line: bytes) -> str | None:
    """What seems to part the columns of a line that has no white space."""
    names = {b",": "commas", b";": "semicolons"}
    return next((name for sign, name in names.items() if sign in line[1:-1]), None)
