"""A trained model, as Python programs use it."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wapyti.choices import checked
from wapyti.errors import DataError
from wapyti.features.columns import Batch, split
from wapyti.features.corpus import Corpus
from wapyti.features.encoder import Last
from wapyti.features.memory import batches_of
from wapyti.features.sequences import tokens_of
from wapyti.features.strings import Strings, to_bytes, to_str, to_text
from wapyti.files import Path, open_output
from wapyti.lattice.weights import unpack
from wapyti.lazy import cached_property
from wapyti.limits import PRECISION
from wapyti.model.formats.dump import write_dump
from wapyti.model.formats.patch import apply_patch
from wapyti.model.formats.wapiti_reader import parse_model
from wapyti.model.formats.wapiti_writer import write_model
from wapyti.model.parameters import Parameters
from wapyti.model.storage import save_model
from wapyti.monitor import Progress
from wapyti.tagging.decoder import Decoder, Settings
from wapyti.tagging.decoding import Decoding
from wapyti.tagging.records import Describer, Record

Sentence = Any  # a sequence, in either form that `Model` describes
Known = Sequence[str | None]  # a label for each position, or None where the model chooses
Feature = tuple[str, str | None, str]  # observation, previous label or None, label


class Model:
    """Comes from `wapyti.train` or `wapyti.load`. It never changes, so threads may share it.

    A sequence is a list of rows, and a row a list of tokens, one per column. A model of CRFsuite's
    or of `wapyti.CRF` takes what `CRF` takes: a row is a dict of features, or a list of attributes.

    The labelling methods take `post` (choose labels by their marginals), `constrain` ("bio",
    "bilou" or "grobid") and `force` (a label or None for each row). Probabilities are conditioned
    on the last two.
    """

    def __init__(self, parameters: Parameters, history: Sequence[Progress] = ()) -> None:
        self.parameters = parameters
        self._history = tuple(history)
        self._labels = tuple(to_str(label) for label in parameters.labels.tolist())

    @property
    def labels(self) -> list[str]:
        return list(self._labels)

    @property
    def history(self) -> list[Progress]:
        """The training iterations; a loaded model has none."""
        return list(self._history)

    @property
    def type(self) -> str:
        """crf, memm or maxent."""
        return self.parameters.type

    @property
    def patterns(self) -> list[str]:
        return [to_str(line) for line in self.parameters.patterns.lines]

    def label(
        self,
        rows: Sentence,
        *,
        post: bool = False,
        constrain: str | None = None,
        force: Known | None = None,
    ) -> list[str]:
        """The label of each row."""
        if self.parameters.patterns.attributes and not (post or constrain) and force is None:
            return self.decoder.sentences.tag(tokens_of(rows))
        forced = None if force is None else [force]
        return self.label_batch([rows], post=post, constrain=constrain, force=forced)[0]

    def label_batch(
        self,
        sequences: Iterable[Sentence],
        *,
        post: bool = False,
        constrain: str | None = None,
        force: Sequence[Known] | None = None,
    ) -> list[list[str]]:
        """`label` for many sequences, which is much faster than a call for each."""
        sequences = list(map(tokens_of, sequences))
        results: list[list[str]] = [[] for _ in sequences]
        for batch, decoding in self._decode(sequences, force, post=post, constrain=constrain):
            labels = self._names[decoding.paths[0]].tolist()
            numbers = batch.origin[decoding.bounds[:-1]].tolist()
            for number, (a, b) in zip(numbers, pairwise(decoding.edges.tolist()), strict=True):
                results[number] = labels[a:b]
        return results

    def marginals(
        self, rows: Sentence, *, constrain: str | None = None, force: Known | None = None
    ) -> NDArray[np.float64]:
        """[rows, labels]: the probability of each label, in the order of `labels`."""
        if self.parameters.patterns.attributes and not constrain and force is None:
            return self.decoder.sentences.marginals(tokens_of(rows)).copy()
        for _, decoding in self._decode_one(rows, force, constrain=constrain):
            return decoding.marginals.copy()
        return np.empty((0, len(self.labels)))

    def nbest(
        self,
        rows: Sentence,
        n: int,
        *,
        post: bool = False,
        constrain: str | None = None,
        force: Known | None = None,
    ) -> list[tuple[list[str], float]]:
        """The n best labellings, or all if there are fewer, each with its probability."""
        for _, decoding in self._decode_one(rows, force, post=post, constrain=constrain, nbest=n):
            paths, chances = self._names[decoding.paths].tolist(), decoding.probabilities()[:, 0]
            return list(zip(paths, chances.tolist(), strict=True))[: decoding.found[0]]
        return [([], 1.0)]

    def describe(
        self,
        rows: Sentence,
        *,
        post: bool = False,
        constrain: str | None = None,
        force: Known | None = None,
    ) -> Record:
        """What `label --json` prints: tokens, labels, their probabilities, and spans."""
        rows = tokens_of(rows)
        for batch, decoding in self._decode_one(rows, force, post=post, constrain=constrain):
            record = next(self._describer.records(decoding, batch))
            if self._are_attributes([rows]):
                record["tokens"] = [r[0] if isinstance(r, list | tuple) and r else r for r in rows]
            return record
        empty: Record = {name: [] for name in ("tokens", "labels", "marginals", "spans")}
        return empty | {"probability": 1.0, "uncertainty": 0.0}

    def weights(self) -> dict[Feature, float]:
        """The weights that are not zero, by (observation, previous label or None, label)."""
        model = self.parameters.compacted()
        names = np.array([to_str(name) for name in model.observations.tolist()], object)
        owners, previous, labels = unpack(model.weights.keys)
        before = np.array([*self.labels, None], object)[previous]
        features = zip(names[owners], before, self._names[labels], strict=True)
        return dict(zip(features, model.weights.values.tolist(), strict=True))

    def updated(self, weights: Mapping[Feature, float], *, add: bool = False) -> "Model":
        """A model with these weights set, as `wapyti update` makes. `add` is its --add."""
        for feature in weights:
            if not isinstance(feature, tuple) or len(feature) != 3:
                raise DataError(f"expected (observation, previous or None, label), got {feature!r}")
        lines = (
            f"{name}\t{'#' if previous is None else previous}\t{label}\t{weight}"
            for (name, previous, label), weight in weights.items()
        )
        patch = split(to_bytes("\n".join(lines)), "weights")
        return Model(apply_patch(self.parameters, [patch], add))

    def compacted(self) -> "Model":
        """A model without the observations that have no weight. It labels the same."""
        return Model(self.parameters.compacted(), self.history)

    def save(self, path: Path) -> None:
        """Write Wapiti's model format, or CRFsuite's if the name ends in .crfsuite.

        An existing file is replaced only once all is written.
        """
        save_model(self.parameters, path)

    def dump(self, path: Path, *, prec: int = 5, all: bool = False) -> None:
        """Write the weights as text, as `wapyti dump` does."""
        with open_output(path) as file:
            write_dump(
                self.parameters, file, checked("prec", prec, int, f"[0, {PRECISION}]"), bool(all)
            )

    def __repr__(self) -> str:
        n_weights = len(self.parameters.weights.keys)
        return f"<wapyti.Model: {self.type}, {len(self.labels)} labels, {n_weights:,} weights>"

    # A pickle holds the model file, so it opens in every later release.
    def __getstate__(self) -> dict[str, Any]:
        write_model(self.parameters, file := io.BytesIO())
        return {"file": file.getvalue(), "history": [tuple(step) for step in self.history]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        history = [Progress(*step) for step in state["history"]]
        Model.__init__(self, parse_model(state["file"], "pickled model"), history)

    @cached_property
    def decoder(self) -> Decoder:
        return Decoder(self.parameters)

    @cached_property
    def _names(self) -> NDArray[np.object_]:
        return np.array(self.labels, object)

    @cached_property
    def _describer(self) -> Describer:
        return Describer(self.decoder.labels)

    def _decode_one(
        self, rows: Sentence, force: Known | None, **how: Any
    ) -> Iterator[tuple[Batch, Decoding]]:
        return self._decode([tokens_of(rows)], None if force is None else [force], **how)

    def _decode(
        self, sequences: list[Sentence], force: Sequence[Known] | None, **how: Any
    ) -> Iterator[tuple[Batch, Decoding]]:
        settings = Settings(force=force is not None, **how)
        if force is not None and len(force) != len(sequences):
            raise DataError(f"force has {len(force)} sequences, and the data {len(sequences)}")
        for batch, corpus in self._encode(sequences):
            if force is not None:
                for first, end in pairwise(batch.bounds.tolist()):
                    corpus.gold[first:end] = self._forced(force, batch.origin[first], end - first)
            for decoding in self.decoder.decode_rows(batch, corpus, settings):
                yield batch, decoding

    def _encode(self, sequences: list[Sentence]) -> Iterator[tuple[Batch, Corpus]]:
        encoder = self.decoder.encoder
        if self._are_attributes(sequences):
            from wapyti.features.attributes import encode

            corpus = encode(sequences, encoder.observations, grow=False).corpus
            if corpus.n_sequences:
                yield _blank_batch(sequences, corpus.bounds), corpus
            return
        for batch in batches_of(sequences):
            # Under --me every row is a sequence; results here are still by the caller's.
            yield batch, encoder.encode(batch, Last.DATA)._replace(bounds=batch.bounds)

    def _are_attributes(self, sequences: list[Sentence]) -> bool:
        """A CRF's model saved by 0.1.1 is not marked as one, but dicts can mean nothing else."""
        patterns = self.parameters.patterns
        if patterns.items or patterns.attributes:
            return patterns.attributes
        first = next((row for rows in sequences if np.iterable(rows) for row in rows), None)
        return isinstance(first, Mapping)

    def _forced(self, force: Sequence[Known], number: int, n_rows: int) -> list[int]:
        ids = {label: y for y, label in enumerate([None, *self.labels], -1)}
        if len(force[number]) != n_rows:
            raise DataError(
                f"sequence {number}: {len(force[number])} forced labels for {n_rows} rows"
            )
        for position, label in enumerate(force[number]):
            if not isinstance(label, str | None) or label not in ids:
                raise DataError(
                    f"sequence {number}, position {position}: the model has no label {label!r}"
                )
        return [ids[label] for label in force[number]]


def _blank_batch(sequences: list[Sentence], bounds: NDArray[np.int64]) -> Batch:
    """Rows without text, which still tell each token's place."""
    origin = np.repeat(np.arange(len(sequences)), list(map(len, sequences)))
    zeros = np.zeros(len(origin) + 2, np.int64)
    lines = Strings(to_text(b""), zeros[2:], zeros[2:])
    return Batch(lines, zeros[:2], zeros[1:], bounds, None, origin)
