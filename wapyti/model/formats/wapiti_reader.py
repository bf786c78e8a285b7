"""Reading Wapiti's model files. No count in a file is trusted before its items are read."""

import re

import numpy as np

from wapyti.compiled.jit import Array, inline, kernel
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
    no_weights,
    sorted_weights,
)
from wapyti.limits import LABELS, WEIGHT
from wapyti.model.parameters import Parameters
from wapyti.options import TYPES

COLON, COMMA, EQUALS = b":,="
WEIGHTS_AT_ONCE = 1 << 16


def parse_model(data: bytes, name: str, me: bool = False) -> Parameters:
    """`me` stands in for the --me flag that the oldest files do not record."""
    # A model's strings may hold any byte, so only what is no model is checked for being text.
    file = _Cursor(data if data.startswith(b"#mdl#") else opening(data, name, ModelError), name)
    if not re.match(rb"\s*(#mdl#|\Z)", file.data):
        raise file.error(0, "not a model, which starts with #mdl#; are the arguments swapped?")
    kind, n_weights = file.header(rb"#mdl#(?:(-?\d{1,18})#)?(\d{1,18})", "a model's #mdl# line")
    n_patterns, by_line = file.header(rb"#rdr#(\d{1,18})/\d+(?:/(\d{1,9}))?", "a #rdr# line")
    sources = file.strings(n_patterns, "pattern").tolist()
    patterns = parse_patterns(list(enumerate(sources, 3)), name)
    labels = file.names("label")
    if not 1 <= labels.size <= LABELS or len(Vocabulary.of(labels)) < labels.size:
        raise file.error(labels.starts[0] if labels.size else file.at, _BAD_LABELS)
    observations = file.names("observation")
    for i in np.flatnonzero(
        (kinds_of(observations) == 0) | (observations.starts == observations.ends)
    )[:1]:
        cause = f"the observation {show(observations.at(i))} does not start with u, b or *"
        raise file.error(observations.starts[i], cause)
    model = Parameters(
        TYPES[kind] if kind in range(len(TYPES)) else "crf",
        me if by_line < 0 else by_line > 0,
        patterns,
        labels.packed(),
        observations.packed(),
        no_weights(),
    )
    weights = file.weights(n_weights, model)
    del data, file, labels, observations  # sorting needs the room
    return model._replace(weights=sorted_weights(*weights).nonzero())


_BAD_LABELS = f"a model has from 1 to {LABELS:,} labels, all different"
_UNTERMINATED = (
    "the model lacks its final newline, so its last weight may be cut short; "
    "copy it again or, if it is whole, add the newline: echo >> MODEL"
)


class _Cursor:
    def __init__(self, data: bytes, name: str) -> None:
        self.data, self.text, self.name, self.at = data, to_text(data), name, 0

    def error(self, at: int | np.integer, cause: str) -> ModelError:
        line = self.data.count(b"\n", 0, at) + 1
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
        if not (found := re.compile(rb"\s*" + form + rb"(?=\s|\Z)").match(self.data, self.at)):
            raise self.expected(what)
        self.at = found.end()
        return [int(number or -1) for number in found.groups()]

    def strings(self, count: int, what: str) -> Strings:
        starts, ends = np.empty((2, min(count, len(self.data) // 3)), np.int64)
        n, self.at = _scan_strings(self.text, self.at, starts, ends)
        if n < count:
            raise self.expected(f"{what} {n + 1} of {count} as LENGTH:text,")
        return Strings(self.text, starts, ends)

    def names(self, what: str) -> Strings:
        (count,) = self.header(rb"#qrk#(\d{1,18})", f"the #qrk# line of the {what}s")
        return self.strings(count, what)

    def weights(self, count: int, model: Parameters) -> Weights:
        """In the order of the file, not yet of their keys."""
        blocks, kinds = model.block_starts(), kinds_of(model.observations)
        room = min(count, len(self.data) // 3)
        keys, values = np.empty(room, np.int64), np.empty(room)
        for done in range(0, count, WEIGHTS_AT_ONCE):
            wanted = min(WEIGHTS_AT_ONCE, count - done)
            indices, starts, ends = np.empty((3, wanted), np.int64)
            n, self.at = _scan_weights(self.text, self.at, indices, starts, ends)
            if n < wanted:
                raise self.expected(f"weight {done + n + 1} of {count} as INDEX=NUMBER")
            texts = Strings(self.text, starts, ends)
            values[done : done + n] = numbers = parse_numbers(texts)
            for i in np.flatnonzero(~(np.abs(numbers) <= WEIGHT))[:1]:
                cause = f"the weight {show(texts.at(i))} is cut short, not a number or too large"
                raise self.error(starts[i], cause)
            for i in np.flatnonzero(indices >= blocks[-1])[:1]:
                cause = f"index {indices[i]} is past the model's {blocks[-1]} features"
                raise self.error(starts[i], cause)
            _to_keys(indices, blocks, kinds, model.labels.size, keys[done : done + n])
        if self.data[self.at :].strip():
            raise self.expected(f"the end of the file after its {count} weights")
        if count and self.at == len(self.data):
            raise self.error(self.at, _UNTERMINATED)
        return Weights(keys, values)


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
