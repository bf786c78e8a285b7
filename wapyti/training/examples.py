"""Training on CRFsuite's kind of input: tokens that are dicts of features, or lists of them."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import empty_rows
from wapyti.errors import DataError
from wapyti.features.attributes import Encoded, encode
from wapyti.features.corpus import FOREIGN, concatenate
from wapyti.features.dense_columns import RowStore
from wapyti.features.encoder import TRANSITIONS
from wapyti.features.memory import check_labels, is_list
from wapyti.features.patterns import Patterns
from wapyti.features.sequences import tokens_of
from wapyti.features.strings import to_bytes, to_str, to_strings
from wapyti.lattice.weights import no_weights, pack
from wapyti.limits import LABELS
from wapyti.model.parameters import Parameters
from wapyti.objectives.likelihood.restricted import Allowed, seen_keys
from wapyti.recipes import Recipe
from wapyti.training.assembly import Run, assemble
from wapyti.training.data import Dataset

Sequences = Iterable[Any]
Labels = Iterable[Iterable[str]]
NEGLIGIBLE = 1e-20  # a sequence that weighs less is as if absent
_END = object()


class Examples:
    """Numbers the attributes and the labels of sequences, after those of a starting model."""

    def __init__(self, start: Parameters | None = None) -> None:
        nothing, patterns = to_strings([]), Patterns(attributes=True)
        self._start = start or Parameters("crf", False, patterns, nothing, nothing, no_weights())
        self._observations = self._start.observation_ids()
        self._labels = {to_str(name): y for y, name in enumerate(self._start.labels.tolist())}

    @property
    def model(self) -> Parameters:
        labels = to_strings(list(map(to_bytes, self._labels)))
        return self._start._replace(labels=labels, observations=self._observations.strings)

    def encode(
        self,
        X: Sequences,
        y: Labels,
        weights: Sequence[float] | None = None,
        grow: bool = True,
        dense: bool = False,
    ) -> Encoded:
        """X and y are read once, in step. Without `grow` nothing new is numbered.

        `dense` keeps dense columns dense, which only a solver that `restricts` can take.
        """
        shares = None if weights is None else sample_weights(weights)
        ids, gold = self._labels if grow else self._labels.copy(), array("i")
        kept: list[bool] = []

        def sequences() -> Iterator[Any]:
            for number, (tokens, labels) in enumerate(aligned(X, y)):
                absent = shares is not None and shares[number : number + 1].sum() < NEGLIGIBLE
                kept.append(bool(labels) and not absent)
                if not absent:
                    for name in () if ids.keys() >= set(labels) else labels:
                        ids.setdefault(name, len(ids) if grow else FOREIGN)
                    gold.extend(map(ids.__getitem__, labels))
                yield () if absent else tokens  # later ones keep their numbers

        corpus, mentions = encode(sequences(), self._observations, grow, dense)
        if shares is not None:
            corpus = corpus._replace(importance=sample_weights(shares, len(kept))[kept])
        return Encoded(corpus._replace(gold=np.array(gold, np.int32)), mentions)

    def prepare(self, data: Encoded, recipe: Recipe, errors: bool) -> tuple[Run, int]:
        """The run, and how many weights it may set. See `assemble` for `errors`."""
        if data.corpus.n_sequences == 0:
            raise DataError(f"training needs some tokens whose weight is at least {NEGLIGIBLE:g}")
        if len(self._labels) > LABELS:
            raise DataError(f"training takes at most {LABELS:,} labels, not {len(self._labels):,}")
        model = self.model
        allowed = self._allowed(data, recipe)
        n_features = int(model.block_starts()[-1])
        if allowed and not allowed.any_unigram:
            n_features = len(allowed.keys)
        return assemble(Dataset(model, data.corpus), recipe.options, allowed, errors), n_features

    def _allowed(self, data: Encoded, recipe: Recipe) -> Allowed | None:
        least, n_labels = recipe.min_freq, len(self._labels)
        any_state, any_transition = (every and least <= 0 for every in recipe[2:])
        if any_state and any_transition:
            return None
        seen = data.corpus if least > 0 else data.corpus._replace(unigrams=data.mentions)
        keys = [seen_keys(seen, least), self._start.weights.keys]
        if any_transition:
            previous, label = np.divmod(np.arange(n_labels**2), n_labels)
            keys.append(pack(self._observations.find(*TRANSITIONS), previous, label))
        merged = np.sort(np.concatenate(keys), kind="stable")
        return Allowed(merged[np.diff(merged, prepend=-1) > 0], bool(any_state))


def joined(parts: Sequence[Encoded], dense: bool = False) -> Encoded:
    """Of parts without dense columns. `dense` is as in `Examples.encode`."""
    store, rest = RowStore(dense), []
    for corpus, mentions in parts:
        store.add(corpus.unigrams, mentions)
        rest.append(corpus._replace(unigrams=empty_rows(len(corpus.gold))))
    rows, mentions = store.finish()
    return Encoded(concatenate(rest)._replace(unigrams=rows), mentions)


def aligned(X: Sequences, y: Labels) -> Iterator[tuple[Any, list[str]]]:
    """Each sequence's tokens and its labels, which are as many, and plain str."""
    for number, (tokens, names) in enumerate(zip_longest(X, y, fillvalue=_END)):
        if tokens is _END or names is _END:
            short, long = "Xy" if tokens is _END else "yX"
            raise DataError(f"{short} has {number} sequences, and {long} has more")
        tokens, names = tokens_of(tokens), tokens_of(names)
        if not is_list(tokens):
            raise DataError(f"sequence {number}: expected a list of tokens, got {tokens!r:.60}")
        check_labels(names, len(tokens), number)
        if set(map(type, names)) <= {str}:
            yield tokens, list(names)
        else:
            yield tokens, [_label(name, number, t) for t, name in enumerate(names)]


def _label(name: object, number: int, position: int) -> str:
    if not isinstance(name, str | bytes):
        raise DataError(f"sequence {number}, position {position}: a label is a str, got {name!r}")
    return to_str(name if isinstance(name, bytes) else to_bytes(name))


def sample_weights(given: Sequence[float] | Array, n: int | None = None) -> Array:
    weights = np.array(given, float)
    if weights.ndim != 1 or n not in (None, len(weights)):
        raise DataError("sample_weight needs one number for each sequence")
    for number in np.flatnonzero(~((weights >= 0) & (weights <= 1e9)))[:1]:
        raise DataError(f"sequence {number}: its weight, {weights[number]}, is not in [0, 1e9]")
    return weights
