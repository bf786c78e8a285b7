"""CRFsuite's binary models. No count or offset in a file is trusted.

After the header come five chunks, each starting with its name and size: the features, the labels,
the attributes, and the features that each label and each attribute leads to. The last two repeat
what the first says, so they are not read.
"""

import struct
from typing import NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import starts_of
from wapyti.errors import ModelError, show
from wapyti.features.patterns import Patterns
from wapyti.features.strings import SLACK, Strings
from wapyti.features.vocabulary import Vocabulary
from wapyti.files import Path, open_output
from wapyti.lattice.weights import PAIR, observation_of, pack, sorted_weights, unpack
from wapyti.limits import LABELS, WEIGHT
from wapyti.model.formats.cqdb import read_names, write_names
from wapyti.model.parameters import Parameters

HEADER, CHUNK = struct.Struct("<4sI4s9I"), struct.Struct("<4s2I")
# A state feature leads from an attribute to a label, and a transition from a label.
FEATURE = np.dtype([("transition", "<u4"), ("source", "<u4"), ("label", "<u4"), ("weight", "<f8")])
VERSION = 100
_CHUNKS = [
    (b"FEAT", "features"),
    (b"CQDB", "labels"),
    (b"CQDB", "attributes"),
    (b"LFRF", "labels' features"),
    (b"AFRF", "attributes' features"),
]


class Header(NamedTuple):
    """With CRFsuite's own names."""

    magic: bytes
    size: int
    type: bytes
    version: int
    num_features: int  # always 0
    num_labels: int
    num_attrs: int
    off_features: int
    off_labels: int
    off_attrs: int
    off_labelrefs: int
    off_attrrefs: int


def parse_crfsuite(data: bytes, name: str) -> Parameters:
    """Attribute `a` becomes the observation `ua`, and the transitions belong to `b`."""
    try:
        return _parse(data)
    except ValueError as error:
        raise ModelError(f"{name}: damaged CRFsuite model: {error}") from None


def read_header(data: bytes) -> Header:
    return Header(*HEADER.unpack_from(data))


def _parse(data: bytes) -> Parameters:
    if len(data) < HEADER.size:
        raise ValueError("it is cut short within its header")
    header = read_header(data)
    if (header.type, header.version) != (b"FOMC", VERSION):
        raise ValueError(f"its type is {show(header.type)} {header.version}, not 'FOMC' {VERSION}")
    if header.size != len(data):
        hint = "is it cut short?" if header.size > len(data) else "was it copied as text?"
        raise ValueError(f"it has {len(data):,} bytes, and its header says {header.size:,}; {hint}")
    if not 1 <= header.num_labels <= LABELS:
        raise ValueError(f"it has {header.num_labels:,} labels; a model has from 1 to {LABELS:,}")
    chunks = [_chunk(data, at, *what) for at, what in zip(header[-5:], _CHUNKS, strict=True)]
    labels = _names(chunks[1], header.num_labels, "labels").packed()
    observations = _observations(_names(chunks[2], header.num_attrs, "attributes"))
    if len(Vocabulary.of(labels)) < labels.size:
        raise ValueError("it lists a label twice")

    if CHUNK.unpack_from(chunks[0])[2] * FEATURE.itemsize + CHUNK.size != len(chunks[0]):
        raise ValueError("the number of its features does not fit their size")
    features = np.frombuffer(chunks[0], FEATURE, offset=CHUNK.size)
    kinds, sources, targets = (features[field].astype(np.int64) for field in FEATURE.names[:3])  # type: ignore[index]
    values, n_sources = features["weight"].copy(), np.where(kinds, labels.size, header.num_attrs)
    for i in np.flatnonzero((kinds > 1) | (sources >= n_sources) | (targets >= labels.size))[:1]:
        raise ValueError(f"feature {i} names a type, attribute or label that does not exist")
    for i in np.flatnonzero(~(np.abs(values) <= WEIGHT))[:1]:
        raise ValueError(f"the weight of feature {i} is not a number, or is too large")
    keys = pack(np.where(kinds, header.num_attrs, sources), np.where(kinds, sources, -1), targets)
    weights = sorted_weights(keys, values)
    if len(weights.keys) < len(keys):
        raise ValueError("it lists a feature twice")
    patterns = Patterns(attributes=True)
    return Parameters("crf", False, patterns, labels, observations, weights.nonzero())


def _chunk(data: bytes, at: int, sign: bytes, what: str) -> bytes:
    found, size, _ = CHUNK.unpack_from(data, at) if at + CHUNK.size <= len(data) else (b"", 0, 0)
    if found != sign or not CHUNK.size <= size <= len(data) - at:
        raise ValueError(f"the table of its {what} is not whole at byte {at:,}")
    return data[at : at + size]


def _names(chunk: bytes, count: int, what: str) -> Strings:
    try:
        return read_names(chunk, count)
    except ValueError as error:
        raise ValueError(f"the table of its {what} {error}") from None


def _observations(attributes: Strings) -> Strings:
    text, starts, ends = attributes
    text[starts - 1], text[0] = b"ub"  # over the spare bytes
    return Strings(text, np.append(starts - 1, 0), np.append(ends, 1)).packed()


def check_exact(model: Parameters, name: str) -> None:
    """Refuse a model with which CRFsuite would label otherwise than we do."""
    if model.patterns.items:
        cause = "its features come from patterns, and CRFsuite has none"
    elif not (model.patterns.attributes or model.by_line):
        cause = (
            "its tokens are Wapiti's observations, whose first letter says what they do; "
            "train with the pattern file %attributes to use CRFsuite's"
        )
    elif others := varying_pairs(model):
        cause = f"{show(others[0])} has weights for pairs of labels, which no attribute can"
    elif model.type == "memm" and not model.by_line:
        cause = "it is a memm, and CRFsuite's models are CRFs"
    elif with_nul := [*_with_nul(model.labels), *_with_nul(model.compacted().observations)]:
        cause = f"CRFsuite ends a name at a NUL byte, as {show(with_nul[0])} holds"
    else:
        return
    raise ModelError(f"{name}: this model cannot be written for CRFsuite: {cause}")


def varying_pairs(model: Parameters) -> list[bytes]:
    """The observations other than `b` that have pair weights."""
    keys = model.weights.keys
    owners = np.unique(observation_of(keys[np.searchsorted(keys, PAIR) :]))
    return [name for name in model.observations.take(owners).tolist() if name != b"b"]


def _with_nul(names: Strings) -> list[bytes]:
    text, _, ends = names = names.packed()
    nuls = np.flatnonzero(text[:-SLACK] == 0)
    return [names.at(i) for i in np.searchsorted(ends, nuls[:1], "right")]


def save_crfsuite(model: Parameters, path: Path) -> None:
    with open_output(path) as file:
        file.write(crfsuite_bytes(model))


def crfsuite_bytes(model: Parameters) -> bytes:
    """The file of a model whose observations are attributes after a `u`, and `b`."""
    keys, values = model.weights
    n_states = int(np.searchsorted(keys, PAIR))
    n = n_states if model.type == "maxent" or model.by_line else len(keys)  # they ignore pairs
    owners, previous, labels = unpack(keys[:n])
    is_first = np.diff(owners[:n_states], prepend=-1) > 0
    text, starts, ends = model.observations.take(owners[:n_states][is_first])
    attributes = Strings(text, starts + 1, ends)
    features = np.empty(n, FEATURE)
    features["transition"], features["label"], features["weight"] = (
        previous >= 0,
        labels,
        values[:n],
    )
    features["source"] = sources = np.append(np.cumsum(is_first) - 1, previous[n_states:])

    parts = [CHUNK.pack(b"FEAT", CHUNK.size + features.nbytes, n) + features.tobytes()]
    parts += [write_names(model.labels), write_names(attributes)]
    parts[-1] += bytes(-sum(map(len, parts)) % 4)
    for sign, first, end, n_owners, n_spare in (
        (b"LFRF", n_states, n, model.labels.size, 2),  # for the start and the end, never used
        (b"AFRF", 0, n_states, attributes.size, 0),
    ):
        counts = np.bincount(sources[first:end], minlength=n_owners)
        parts.append(_references(sign, HEADER.size + sum(map(len, parts)), counts, first, n_spare))
    *offsets, size = HEADER.size + starts_of(list(map(len, parts)))
    if size >> 32:
        raise ModelError("this model cannot be written for CRFsuite, whose files end at 4 GiB")
    sizes = model.labels.size, attributes.size
    return b"".join([HEADER.pack(b"lCRF", size, b"FOMC", VERSION, 0, *sizes, *offsets), *parts])


def _references(sign: bytes, at: int, counts: Array, first: int, n_spare: int) -> bytes:
    """A chunk for byte `at`: each owner's offset, and there its count and its features' numbers."""
    places, n = starts_of(counts + 1), len(counts) + n_spare
    offsets = np.append(at + CHUNK.size + 4 * (n + places[:-1]), np.zeros(n_spare, np.int64))
    lists = np.insert(first + np.arange(counts.sum()), starts_of(counts)[:-1], counts)
    body = np.append(offsets, lists).astype("<u4").tobytes()
    return CHUNK.pack(sign, CHUNK.size + len(body), n) + body
