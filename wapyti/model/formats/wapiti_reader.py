"""Reading Wapiti's model files. No count in a file is trusted before its items are read.

A large file is read a window at a time. A window ends with a line.
"""

import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from wapyti.choices import TYPES
from wapyti.compiled.jit import Array, inline, kernel
from wapyti.compiled.rows import starts_of
from wapyti.errors import ModelError, show
from wapyti.features.encoder import kinds_of
from wapyti.features.numbers import parse_numbers, read_integer
from wapyti.features.patterns import parse_patterns
from wapyti.features.strings import SLACK, Strings, is_space, opening, to_text
from wapyti.features.vocabulary import Vocabulary
from wapyti.lattice.weights import (
    BLOCK_BITS,
    LABEL_BITS,
    PAIR,
    Weights,
    first_at_least,
    joined,
    no_weights,
)
from wapyti.limits import LABELS, WEIGHT
from wapyti.model.parameters import Parameters

COLON, COMMA, EQUALS, NEWLINE = b":,=\n"
AT_ONCE = 1 << 15  # observations or weights
WINDOW_BYTES = 1 << 20


def parse_model(data: bytes, name: str, me: bool = False) -> Parameters:
    """`me` stands in for the --me flag that the oldest files do not record."""
    model, pieces = read_model(data, None, name, me)
    return model._replace(weights=joined(pieces))


def read_window(source: BinaryIO, size: int = 0) -> tuple[bytes, BinaryIO | None]:
    """Whole lines from a buffered file, and the file unless it has ended."""
    size = max(size, WINDOW_BYTES)
    data = source.read(size)
    return (data, None) if len(data) < size else (data + source.readline(), source)


def read_model(
    data: bytes, rest: BinaryIO | None, name: str, me: bool
) -> tuple[Parameters, Iterator[Weights]]:
    """From its first window on: a model without weights, and those in the order of the file."""
    # A model's strings may hold any byte, so only what is no model is checked for being text.
    data = data if data.startswith(b"#mdl#") else opening(data, name, ModelError)
    file = _Cursor(data, rest, name)
    if not re.match(rb"\s*(#mdl#|\Z)", file.data):
        raise file.error(0, "not a model, which starts with #mdl#; are the arguments swapped?")
    kind, n_weights = file.header(rb"#mdl#(?:(-?\d{1,18})#)?(\d{1,18})", "a model's #mdl# line")
    n_patterns, by_line = file.header(rb"#rdr#(\d{1,18})/\d+(?:/(\d{1,9}))?", "a #rdr# line")
    sources = file.strings(n_patterns, "pattern").tolist()
    patterns = parse_patterns(list(enumerate(sources, 3)), name)
    labels = file.strings(file.count("label"), "label")
    if not 1 <= labels.size <= LABELS or len(Vocabulary.of(labels)) < labels.size:
        raise file.error(labels.starts[0] if labels.size else file.at, _BAD_LABELS)
    model = Parameters(
        TYPES[kind] if kind in range(len(TYPES)) else "crf",
        me if by_line < 0 else by_line > 0,
        patterns,
        labels.packed(),
        file.observations(),
        no_weights(),
    )
    return model, file.weights(n_weights, model)


_BAD_LABELS = f"a model has from 1 to {LABELS:,} labels, all different"
_UNTERMINATED = (
    "the model lacks its final newline, so its last weight may be cut short; "
    "copy it again or, if it is whole, add the newline: echo >> MODEL"
)


class _Cursor:
    def __init__(self, data: bytes, rest: BinaryIO | None, name: str) -> None:
        self.data, self.text, self.rest, self.name = data, to_text(data), rest, name
        self.at = self.lines_before = 0

    def widen(self) -> bool:
        """Double the window, if the file goes on. Places in it stay as they are."""
        if self.rest is None:
            return False
        more, self.rest = read_window(self.rest, len(self.data))
        self.data += more
        self.text = to_text(self.data)
        return True

    def narrow(self) -> None:
        """Drop what has been read."""
        self.lines_before += int(np.count_nonzero(self.text[: self.at] == NEWLINE))
        self.data, self.text, self.at = self.data[self.at :], self.text[self.at :], 0

    def slide(self) -> bool:
        """Move to the next window, if there is one and only space is left of this."""
        if self.rest is None or self.data[self.at :].strip():
            return False
        self.at = len(self.data)
        self.narrow()
        return self.widen()

    def error(self, at: int | np.integer, cause: str) -> ModelError:
        line = self.lines_before + self.data.count(b"\n", 0, at) + 1
        return ModelError(f"{self.name}:{line}: {cause}")

    def expected(self, what: str) -> ModelError:
        rest = self.data[self.at : self.at + 4096]
        line = rest.lstrip().partition(b"\n")[0]
        found = show(line) if line else "the end of the file; is it cut short?"
        return self.error(
            self.at + len(rest) - len(rest.lstrip()), f"expected {what}, found {found}"
        )

    def header(self, form: bytes, what: str) -> list[int]:
        """The numbers of a header line; -1 for those left out."""
        line = re.compile(rb"\s*" + form + rb"(?=\s|\Z)")
        while not (found := line.match(self.data, self.at)):
            if self.data[self.at :].strip() or not self.widen():
                raise self.expected(what)
        self.at = found.end()
        return [int(number or -1) for number in found.groups()]

    def count(self, what: str) -> int:
        return self.header(rb"#qrk#(\d{1,18})", f"the #qrk# line of the {what}s")[0]

    def strings(self, count: int, what: str, done: int = 0, most: int | None = None) -> Strings:
        """The next `most` of `count` strings, or all."""
        first, wanted = self.at, min(count - done, most or count)
        while True:
            starts, ends = np.empty((2, min(wanted, len(self.data) // 3)), np.int64)
            n, self.at = _scan_strings(self.text, first, starts, ends)
            if n == wanted:
                return Strings(self.text, starts, ends)
            if not self.widen():
                raise self.expected(f"{what} {done + n + 1} of {count} as LENGTH:text,")

    def observations(self) -> Strings:
        count, text, lengths = self.count("observation"), bytearray(), []
        for done in range(0, max(count, 1), AT_ONCE):
            names = self.strings(count, "observation", done, AT_ONCE)
            for i in np.flatnonzero((kinds_of(names) == 0) | (names.starts == names.ends))[:1]:
                cause = f"the observation {show(names.at(i))} does not start with u, b or *"
                raise self.error(names.starts[i], cause)
            if count <= AT_ONCE:
                return names.packed()
            text += names.packed().text[:-SLACK].data
            lengths.append(names.ends - names.starts)
            if self.at > len(self.data) // 2:
                self.narrow()
        text += bytes(SLACK)
        edges = starts_of(np.concatenate(lengths))
        return Strings(np.frombuffer(text, np.uint8), edges[:-1], edges[1:])

    def weights(self, count: int, model: Parameters) -> Iterator[Weights]:
        blocks, kinds, done = model.block_starts(), kinds_of(model.observations), 0
        while done < count:
            wanted = min(AT_ONCE, count - done, len(self.data) + 1)
            indices, starts, ends = np.empty((3, wanted), np.int64)
            n, self.at = _scan_weights(self.text, self.at, indices, starts, ends)
            if n == 0:
                if not self.slide():
                    raise self.expected(f"weight {done + 1} of {count} as INDEX=NUMBER")
                continue
            indices, texts = indices[:n], Strings(self.text, starts[:n], ends[:n])
            keys, numbers = np.empty(n, np.int64), parse_numbers(texts)
            for i in np.flatnonzero(~(np.abs(numbers) <= WEIGHT))[:1]:
                cause = f"the weight {show(texts.at(i))} is cut short, not a number or too large"
                raise self.error(starts[i], cause)
            for i in np.flatnonzero(indices >= blocks[-1])[:1]:
                cause = f"index {indices[i]} is past the model's {blocks[-1]} features"
                raise self.error(starts[i], cause)
            _to_keys(indices, blocks, kinds, model.labels.size, keys)
            done += n
            yield Weights(keys, numbers)
        if count and self.at == len(self.data):
            raise self.error(self.at, _UNTERMINATED)
        while self.slide():
            pass
        if self.data[self.at :].strip():
            raise self.expected(f"the end of the file after its {count} weights")


@inline
def _skip_space(text: Array, at: int) -> int:
    while is_space(text[at]):  # the slack is not space
        at += 1
    return at


@kernel
def _scan_strings(text: Array, at: int, starts: Array, ends: Array) -> tuple[int, int]:
    """Read LENGTH:text, items. Returns how many are sound, and where they end."""
    size = len(text) - SLACK
    for i in range(len(starts)):
        first = _skip_space(text, at)
        length, colon = read_integer(text, first, size)
        end = colon + 1 + length
        if colon == first or text[colon] != COLON or end >= size or text[end] != COMMA:
            return i, at
        starts[i], ends[i], at = colon + 1, end, end + 1
    return len(starts), at


@kernel
def _scan_weights(
    text: Array, at: int, indices: Array, starts: Array, ends: Array
) -> tuple[int, int]:
    """Read INDEX=NUMBER items. Returns how many are sound, and where they end."""
    size = len(text) - SLACK
    for i in range(len(starts)):
        first = _skip_space(text, at)
        indices[i], sign = read_integer(text, first, size)
        if sign == first or text[sign] != EQUALS:
            return i, at
        at = sign + 1
        while at < size and text[at] > 32:
            at += 1
        starts[i], ends[i] = sign + 1, at
    return len(starts), at


@kernel
def _to_keys(indices: Array, blocks: Array, kinds: Array, n_labels: int, keys: Array) -> None:
    owner = 0
    for i in range(len(indices)):
        owner += indices[i] >= blocks[owner + 1]
        if not blocks[owner] <= indices[i] < blocks[owner + 1]:
            owner = first_at_least(blocks, indices[i] + 1) - 1
        offset = indices[i] - blocks[owner] - (n_labels if kinds[owner] & 1 else 0)
        if offset < 0:
            keys[i] = owner << BLOCK_BITS | offset + n_labels
        else:
            previous = offset // n_labels
            label = offset - previous * n_labels
            keys[i] = PAIR | owner << BLOCK_BITS | previous << LABEL_BITS | label
