"""python-crfsuite's Tagger over a Model: `compat.pycrfsuite.Tagger` and `CRF.tagger_`."""

import copy
import os
from collections.abc import Iterable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np

from wapyti.api.model import Model
from wapyti.errors import DataError, ModelError
from wapyti.features.sequences import tokens_of
from wapyti.features.strings import to_bytes, to_str
from wapyti.files import Path, compressor_of, read_bytes
from wapyti.model.formats.crfsuite import crfsuite_bytes, read_header, varying_pairs
from wapyti.model.parameters import Parameters
from wapyti.model.storage import parse_any
from wapyti.tagging.decoding import Decoding
from wapyti.tagging.sentence import SentenceTagger

PairWeights = dict[tuple[str, str], float]


class BadInput(DataError, TypeError):
    """Features or labels that cannot be used. python-crfsuite raises TypeError for them."""


class Info(NamedTuple):
    """What a dump says. As there, numbers are text and weights have six decimals."""

    header: dict[str, str]
    labels: dict[str, str]
    attributes: dict[str, str]
    transitions: PairWeights
    state_features: PairWeights


def for_attributes(model: Parameters, name: str) -> Parameters:
    """The model, marked as one that takes attributes, which 0.1.1 did not do for a CRF's."""
    if model.patterns.items or varying_pairs(model):
        kind = "patterns" if model.patterns.items else "observations of label pairs"
        raise ModelError(f"{name}: this model has {kind}, so it labels columns; use wapyti.load")
    return model._replace(patterns=model.patterns._replace(attributes=True))


def split_weights(model: Model) -> tuple[PairWeights, PairWeights]:
    """Those that are not zero: by (attribute, label), and by (previous label, label)."""
    states, transitions = {}, {}
    for (name, before, label), weight in model.weights().items():
        if before is None:
            states[name[1:], label] = weight
        else:
            transitions[before, label] = weight
    return states, transitions


class Tagger:
    """It remembers the last sequence that was set or tagged, so each thread needs its own."""

    def __init__(self, model: Model | None = None) -> None:
        self._use(model)

    def _use(self, model: Model | None) -> None:
        self._model = model
        names = model.labels if model else []
        self._ids = {key: y for y, name in enumerate(names) for key in (name, to_bytes(name))}
        self._names = list(names)
        self._sentences: SentenceTagger | None = None
        self._best: list[str] = []  # the current sequence's labels
        self._decoding: Decoding | None = None  # its lattice, once that is asked for
        self._marginals: list[list[float]] | None = None

    def open(self, name: Path) -> closing["Tagger"]:
        """Open a model file, CRFsuite's or one that `wapyti.CRF` saved."""
        if compressor_of(name):
            return self._open(read_bytes(name), os.fspath(name))
        with open(name, "rb") as file:  # its OSError is python-crfsuite's
            return self._open(file.read(), os.fsdecode(name))

    def open_inmemory(self, value: bytes) -> closing["Tagger"]:
        """Open the content of a model file."""
        return self._open(bytes(value), "the model")

    def _open(self, data: bytes, name: str) -> closing["Tagger"]:
        self._use(Model(for_attributes(parse_any(data, name), name)))
        return closing(self)

    def close(self) -> None:
        self._use(None)

    def labels(self) -> list[str]:
        self._opened()
        return list(self._names)

    def set(self, xseq: Any) -> None:
        """Make this the current sequence."""
        self._sentences = self._sentences or self._opened().decoder.sentence_tagger()
        self._best, self._decoding, self._marginals = [], None, None
        try:
            self._best = self._sentences.tag(tokens_of(xseq))
        except DataError as error:
            raise BadInput(*error.args) from None

    def tag(self, xseq: Any = None) -> list[str]:
        """The best labels of this sequence, or of the current one."""
        if xseq is None:
            self._opened()
        else:
            self.set(xseq)
        return self._best.copy()

    def marginal(self, y: str, pos: int) -> float:
        """The probability of a label at a position of the current sequence."""
        rows = self._marginals or self._find_marginals()
        if not 0 <= pos < len(rows):
            raise DataError(f"the position {pos} is outside the sequence of {len(rows)} tokens")
        return rows[pos][self._id(y)]

    def probability(self, yseq: Iterable[str]) -> float:
        """The probability of a labelling of the current sequence."""
        n, path = len(self._marginals or self._find_marginals()), list(yseq)
        if len(path) != n:
            raise DataError(lengths_differ(n, len(path)))
        if not (decoding := copy.copy(self._current())):
            return 0.0  # as CRFsuite has it
        decoding.paths = np.array([list(map(self._id, path))], np.int32)
        return float(decoding.probabilities()[0, 0])

    def info(self) -> Info:
        if not self._model:
            raise RuntimeError("Tagger is closed")
        header = read_header(crfsuite_bytes(self._model.parameters))._asdict()
        for key, value in header.items():
            spelt = to_str(value) if isinstance(value, bytes) else str(value)
            header[key] = f"0x{value:X}" if key.startswith("off_") else spelt
        states, transitions = (
            {pair: round(weight, 6) for pair, weight in part.items()}
            for part in split_weights(self._model)
        )
        names = self._names, dict.fromkeys(name for name, _ in states)
        labels, attributes = ({name: str(i) for i, name in enumerate(part)} for part in names)
        return Info(header, labels, attributes, transitions, states)

    def dump(self, filename: Path | None = None) -> None:
        """Write the model as text, to stdout by default."""
        info = self.info()
        sections = {
            "FILEHEADER": [f"{key}: {value}" for key, value in info.header.items()],
            "LABELS": [f"{i:>5}: {name}" for name, i in info.labels.items()],
            "ATTRIBUTES": [f"{i:>5}: {name}" for name, i in info.attributes.items()],
            "TRANSITIONS": [f"(1) {a} --> {b}: {w:f}" for (a, b), w in info.transitions.items()],
            "STATE_FEATURES": [
                f"(0) {a} --> {b}: {w:f}" for (a, b), w in info.state_features.items()
            ],
        }
        text = "".join(
            "\n  ".join([f"{title} = {{", *lines]) + "\n}\n\n" for title, lines in sections.items()
        )
        if filename is None:
            print(text, end="")
        else:
            with open(filename, "wb") as file:
                file.write(to_bytes(text))

    def _opened(self) -> Model:
        if not self._model:
            raise ModelError("The tagger is not opened")
        return self._model

    def _current(self) -> Decoding | None:
        self._opened()
        if self._best and self._sentences and not self._decoding:
            self._decoding = self._sentences.decoding()
        return self._decoding

    def _find_marginals(self) -> list[list[float]]:
        self._marginals = decoding.marginals.tolist() if (decoding := self._current()) else []
        return self._marginals

    def _id(self, label: str) -> int:
        if label not in self._ids:
            raise RuntimeError(f"the model has no label {label!r}")
        return self._ids[label]


def lengths_differ(n_items: int, n_labels: int) -> str:
    return f"The numbers of items and labels differ: |x| = {n_items}, |y| = {n_labels}"
