"""CRF++'s models, binary and as text. No count in a file is trusted.

Both hold the labels, the templates, each observation with the index of its first weight, and the
weights. Both also hold a cost factor, which `crf_test` does not use, so neither do we.
"""

import codecs
import re
import struct

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.errors import ModelError, show
from wapyti.features.columns import split
from wapyti.features.encoder import kinds_of
from wapyti.features.numbers import parse_numbers
from wapyti.features.patterns import CRFPP, parse_patterns
from wapyti.features.strings import Strings, to_strings
from wapyti.features.vocabulary import Vocabulary
from wapyti.lattice.weights import no_weights, pack, sorted_weights
from wapyti.limits import LABELS, WEIGHT
from wapyti.model.formats.darts import read_keys
from wapyti.model.parameters import Parameters

# Version, type, cost factor, the numbers of weights and of columns, and the trie's bytes.
HEADER = struct.Struct("<Iid3I")
_TEXT_HEADER = rb"version: 100\s+cost-factor: \S+\s+maxid: (\d{1,18})\s+xsize: \d+\s"
_SECTIONS = "header", "labels", "templates", "observations", "weights"


def parse_binary(data: bytes, name: str) -> Parameters:
    rest = memoryview(data)

    def take(size: int, what: str) -> memoryview:
        nonlocal rest
        if size > len(rest):
            raise ValueError(f"it ends within its {what}; is it cut short?")
        taken, rest = rest[:size], rest[size:]
        return taken

    def listed(what: str) -> list[bytes]:
        size = int.from_bytes(take(4, what), "little")
        return list(filter(None, bytes(take(size, what)).split(b"\0")))

    try:
        *_, n_weights, _, trie_size = HEADER.unpack(take(HEADER.size, "header"))
        labels, templates = to_strings(listed("labels")), listed("templates")
        trie, weights = take(trie_size, "observations"), take(4 * n_weights, "weights")
        if len(rest) or trie_size % 8:
            raise ValueError("its size is not what its header says; was it copied as text?")
        values = np.frombuffer(weights, "<f4")
        return _model(labels, list(enumerate(templates, 1)), *read_keys(trie), values)
    except ValueError as error:
        raise _damaged(name, error) from None


def parse_text(data: bytes, name: str) -> Parameters:
    data = data.removeprefix(codecs.BOM_UTF8)
    if not (header := re.match(_TEXT_HEADER, data)):
        raise _damaged(f"{name}:1", "expected version: 100, cost-factor, maxid and xsize")
    batch = split(data, name)
    lines, bounds = batch.lines, batch.bounds.tolist()
    last = f"{name}:{batch.origin[-1]}"
    if len(bounds) <= len(_SECTIONS):
        raise _damaged(last, f"it ends before its {_SECTIONS[len(bounds) - 1]}; is it cut short?")
    labels, templates, keys = (slice(*bounds[i : i + 2]) for i in (1, 2, 3))
    if (n := bounds[-1] - bounds[4]) != int(header[1]):
        raise _damaged(last, f"it has {n:,} weights, and its header says {int(header[1]):,}")
    if not re.search(rb"(\n\s*|\.\d{16})\Z", data[-64:]):
        raise _damaged(last, "the last weight is cut short")
    fields = batch.fields(batch.first_fields[keys.start : -1])
    numbers, n_keys = parse_numbers(fields), keys.stop - keys.start
    wrong = np.isnan(numbers) | (batch.widths[keys.start :] > 1) ^ (np.arange(n_keys + n) < n_keys)
    for row in keys.start + np.flatnonzero(wrong)[:1]:
        expected = "an index and an observation" if row < keys.stop else "a weight"
        cause = f"expected {expected}, found {show(lines.at(row))}"
        raise _damaged(f"{name}:{batch.origin[row]}", cause)
    observations = Strings(lines.text, fields.ends[:n_keys] + 1, lines.ends[keys])
    numbered = list(zip(batch.origin[templates], lines.take(templates).tolist(), strict=True))
    names = batch.fields(batch.first_fields[labels]).packed()
    try:
        return _model(names, numbered, observations, numbers[:n_keys], numbers[n_keys:])
    except ValueError as error:
        raise _damaged(name, error) from None


def _damaged(place: str, cause: object) -> ModelError:
    return ModelError(f"{place}: damaged CRF++ model: {cause}")


def _model(
    labels: Strings,
    templates: list[tuple[int, bytes]],
    observations: Strings,
    firsts: Array,
    values: Array,
) -> Parameters:
    """The weights are laid out as in Wapiti's files. Raises ValueError with the cause."""
    if not 1 <= labels.size <= LABELS or len(Vocabulary.of(labels)) < labels.size:
        raise ValueError(f"a model has from 1 to {LABELS:,} labels, all different")
    if not templates or not all(source.startswith((b"U", b"B")) for _, source in templates):
        raise ValueError("it needs templates, each starting with U or B")
    lowered = [(number, source[:1].lower() + source[1:]) for number, source in templates]
    patterns = parse_patterns([(0, CRFPP), *lowered], "template")
    order = np.argsort(firsts)
    text, starts, ends = observations = observations.take(order).packed()
    for i in np.flatnonzero((starts == ends) | ~np.isin(text[starts], list(b"UB")))[:1]:
        raise ValueError(f"the observation {show(observations.at(i))} does not start with U or B")
    text[starts] += ord("a") - ord("A")
    model = Parameters("crf", False, patterns, labels, observations, no_weights())
    blocks = model.block_starts()
    if not np.array_equal(blocks, np.append(firsts[order], len(values))):
        raise ValueError(f"its observations do not share out its {len(values):,} weights")
    for i in np.flatnonzero(~(np.abs(values) <= WEIGHT))[:1]:
        raise ValueError(f"weight {i} is not a number, or is too large")
    indices = np.flatnonzero(values)
    owners = np.repeat(np.arange(observations.size), np.diff(np.searchsorted(indices, blocks)))
    previous, current = np.divmod(indices - blocks[owners], labels.size)
    previous[(kinds_of(observations) == 1)[owners]] = -1
    weights = sorted_weights(pack(owners, previous, current), values[indices].astype(float))
    return model._replace(weights=weights)
