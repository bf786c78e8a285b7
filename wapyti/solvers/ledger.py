"""Weights that change a few at a time, as the online solvers' do.

Scoring reads dense blocks, but an observation gets its block only when one of its weights is first
touched, and a weight its entry likewise. So memory, and the work after an epoch, follow the
mistakes made and not the size of the model.
"""

from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, by_type, helper, inline, kernel
from wapyti.compiled.rows import NO_VALUES, Rows, value_of
from wapyti.compiled.simd import aligned, padded
from wapyti.features.corpus import Corpus
from wapyti.lattice.dense_rows import DenseRows
from wapyti.lattice.table import Table
from wapyti.lattice.weights import (
    BLOCK_BITS,
    LABEL_BITS,
    PAIR,
    Weights,
    first_at_least,
    observation_of,
    offset_of,
)
from wapyti.objectives.likelihood.restricted import Allowed

WEIGHT, MOVES, VARIANCE, DELTA = range(4)  # the columns of an entry
UNTOUCHED, FORBIDDEN = 0, -1  # in place of an entry's number
NEVER = 2 * PAIR  # above every key


class Book(NamedTuple):
    unigrams: Table
    pairs: Table
    unigram_entries: Array  # int32, like the table's blocks: each weight's entry
    pair_entries: Array
    entries: Array  # float64 [capacity, 4]; the first is not used
    keys: Array  # int64 [capacity]
    is_noted: Array  # bool [capacity]
    noted: Array  # int32: the entries that the sequence at hand has touched
    used: Array  # int64 [3]: entries, unigram blocks and pair blocks
    limit: int  # with no more entries in use, any sequence's fit
    allowed: Array  # int64, ascending and ending in NEVER: the keys that may have an entry
    free_below: int  # as may all keys below this
    variances: Array  # float64 [observations]: of a new entry


class Ledger:
    def __init__(
        self,
        corpus: Corpus,
        n_labels: int,
        start: Weights,
        allowed: Allowed | None,
        variances: Array,
    ) -> None:
        n_observations = len(variances)
        stride, cut, tables = padded(n_labels), np.searchsorted(start.keys, PAIR), []
        for rows, keys, width in (
            (corpus.unigrams, start.keys[:cut], stride),
            (corpus.links.rows, start.keys[cut:], n_labels * stride),
        ):
            present = np.zeros(n_observations, bool)
            present[rows.ids] = present[observation_of(keys)] = True
            if isinstance(rows, DenseRows):
                present[rows.columns] = True
            n = int(np.count_nonzero(present))
            blocks = aligned(n + 1, width if n else 0, np.float32, np.zeros)  # no memory until used
            slots = np.zeros(n_observations, np.int32)
            tables.append(Table(slots, blocks, keys[:0], NO_VALUES.astype(np.float32), stride))
        ends = corpus.unigrams.starts[corpus.bounds] + corpus.links.rows.starts[corpus.bounds]
        self._most = 2 * int(np.diff(ends).max())  # entries that one sequence can touch
        if isinstance(corpus.unigrams, DenseRows):
            self._most += len(corpus.unigrams.columns) * n_labels
        self.book = Book(
            unigrams=tables[0],
            pairs=tables[1],
            unigram_entries=np.zeros(tables[0].blocks.shape, np.int32),
            pair_entries=np.zeros(tables[1].blocks.shape, np.int32),
            entries=np.zeros((1, 4)),
            keys=np.zeros(1, np.int64),
            is_noted=np.zeros(1, bool),
            noted=np.empty(self._most, np.int32),
            used=np.ones(3, np.int64),
            limit=0,
            allowed=np.append(allowed.keys if allowed else start.keys[:0], NEVER),
            free_below=PAIR * allowed.any_unigram if allowed else NEVER,
            variances=variances,
        )
        self._order, self._keys = np.empty((2, 0), np.int64)  # the entries, by key
        self._enlarge(max(2 * len(start.keys), 1 << 12))
        _enter(self.book, start)

    def make_room(self) -> None:
        if self.book.used[0] > self.book.limit:
            self._enlarge(2 * int(self.book.used[0]))

    def _enlarge(self, limit: int) -> None:
        book, grown = self.book, {}
        for name in "entries", "keys", "is_noted":
            old = getattr(book, name)[: book.used[0]]
            grown[name] = np.zeros((limit + self._most, *old.shape[1:]), old.dtype)
            grown[name][: len(old)] = old
        self.book = book._replace(limit=limit, **grown)  # type: ignore[arg-type]

    def weights(self, per_move: float) -> Weights:
        """A float32 copy of WEIGHT - per_move * MOVES."""
        known, used, keys = len(self._order) + 1, self.book.used[0], self.book.keys
        if known < used:
            new = known + np.argsort(keys[known:used])
            places = np.searchsorted(self._keys, keys[new])
            self._order = np.insert(self._order, places, new)
            self._keys = np.insert(self._keys, places, keys[new])
        entries = self.book.entries[:used]
        values = (entries[:, WEIGHT] - per_move * entries[:, MOVES]).astype(np.float32)
        return Weights(self._keys, values[self._order])


@kernel
def _enter(book: Book, start: Weights) -> None:
    for i in range(len(start.keys)):
        e = _entry(book, start.keys[i])
        if e != FORBIDDEN:
            book.entries[e, WEIGHT] = start.values[i]
            publish(book, e)


@helper
def note_row(book: Book, rows: Rows, t: int, one: int, other: int, n: int) -> int:
    """DELTA += the features of row t with one labelling, less those with the other.

    Each is a label, or a `pair_of` labels. Returns the new number of noted entries.
    """
    for k in range(rows.starts[t], rows.starts[t + 1]):
        block, value = rows.ids[k] << BLOCK_BITS, value_of(rows, k)
        n = _note(book, block | one, value, n)
        n = _note(book, block | other, -value, n)
    return n


@helper
def _note_columns(rows: DenseRows, book: Book, t: int, label: int, other: int, n: int) -> int:
    for j in range(len(rows.columns)):
        block, value = rows.columns[j] << BLOCK_BITS, rows.matrix[t, j]
        if value != 0:
            n = _note(book, block | other, -value, _note(book, block | label, value, n))
    return n


@inline
def _note_nothing(rows: Rows, book: Book, t: int, label: int, other: int, n: int) -> int:
    return n


note_columns = by_type({Rows: _note_nothing, DenseRows: _note_columns})  # `note_row`, for those


@inline
def publish(book: Book, e: int) -> None:
    """Show an entry's weight to scoring, and clear what was noted for it."""
    key = book.keys[e]
    table = book.pairs if key >= PAIR else book.unigrams
    slot = table.slots[observation_of(key)]
    table.blocks[slot, offset_of(key, table.stride)] = book.entries[e, WEIGHT]
    book.entries[e, DELTA], book.is_noted[e] = 0.0, False


@inline
def pair_of(before: int, label: int) -> int:
    """A pair weight's key, without its observation."""
    return PAIR | before << LABEL_BITS | label


@inline
def _note(book: Book, key: int, amount: float, n: int) -> int:
    e = _entry(book, key)
    if e == FORBIDDEN:
        return n
    book.entries[e, DELTA] += amount
    if book.is_noted[e]:
        return n
    book.is_noted[e], book.noted[n] = True, e
    return n + 1


@inline
def _entry(book: Book, key: int) -> int:
    """The key's entry, made if need be, or FORBIDDEN."""
    is_pair = key >= PAIR
    slots = book.pairs.slots if is_pair else book.unigrams.slots
    numbers = book.pair_entries if is_pair else book.unigram_entries
    if slots[observation_of(key)] == 0:
        slots[observation_of(key)] = book.used[1 + is_pair]
        book.used[1 + is_pair] += 1
    at = slots[observation_of(key)], offset_of(key, book.unigrams.stride)
    if numbers[at] == UNTOUCHED:
        numbers[at] = FORBIDDEN
        if key < book.free_below or book.allowed[first_at_least(book.allowed, key)] == key:
            numbers[at] = e = book.used[0]
            book.keys[e], book.entries[e, VARIANCE] = key, book.variances[observation_of(key)]
            book.used[0] += 1
    return numbers[at]
