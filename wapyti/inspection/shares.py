"""Splitting the margin between a token's label and a rival among the observations."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import Rows, ranges
from wapyti.evaluation.tables import shown
from wapyti.features.corpus import Corpus
from wapyti.features.encoder import PAIR, UNIGRAM
from wapyti.features.strings import to_str
from wapyti.features.vocabulary import Vocabulary, number_rows
from wapyti.lattice.weights import observation_of, pack
from wapyti.lazy import cached_property
from wapyti.model.parameters import Parameters

NORMALISER = "(normaliser)"
NONE = -1
to_json = json.JSONEncoder(ensure_ascii=False).encode


@dataclass(frozen=True)
class Share:
    """Many tokens have the same one, so it keeps its printed forms."""

    observation: str  #: or NORMALISER: how a MEMM's next step is normalised after each label
    weight: float  #: its weight for the label less that for the rival, times its value
    pattern: str | None  #: that made the observation, if the model has patterns
    previous: str | None  #: for the transition into the token, the label that it comes from
    next: str | None  #: for the transition out of it, the label that it goes to

    def as_dict(self) -> dict[str, Any]:
        return json.loads(self.json)

    @cached_property
    def json(self) -> str:
        text = f'{{"observation": {to_json(self.observation)}, "weight": {self.weight!r}'
        for name in "pattern", "previous", "next":
            if (value := getattr(self, name)) is not None:
                text += f', "{name}": {to_json(value)}'
        return text + "}"

    @cached_property
    def text(self) -> str:
        name = shown(self.observation)
        for word, label in ("after", self.previous), ("before", self.next):
            name += "" if label is None else f" ({word} {shown(label)})"
        return f"{self.weight:+10.3f}  {name:36}  {shown(self.pattern or '')}".rstrip()


class _Entries(NamedTuple):
    """Arrays with an item for each observation of some chosen tokens. NONE stands for none."""

    owners: Array  # which of those tokens
    ids: Array  # in the batch's vocabulary
    patterns: Array
    previous: Array
    following: Array
    weights: Array


class Splitter:
    def __init__(self, model: Parameters) -> None:
        self.model, self.vocabulary = model, model.observation_ids()
        self.weighted = np.zeros(model.observations.size + 1, bool)  # the last is for unseen ones
        self.weighted[observation_of(model.weights.keys)] = True
        items = model.patterns.items
        self.labels = [*map(to_str, model.labels.tolist()), None]
        self.sources = [*(to_str(pattern.source) for pattern in items), None]
        # The pattern behind each entry of a token's unigram row, and of its pair row.
        self.layouts = [
            np.flatnonzero([pattern.head[0] != other for pattern in items])
            for other in (PAIR, UNIGRAM)
        ]


class BatchSplitter:
    """Takes a corpus in a vocabulary of its `own`, which so holds what the model lacks too."""

    def __init__(self, splitter: Splitter, corpus: Corpus, own: Vocabulary) -> None:
        self.splitter, self.corpus = splitter, corpus
        self.in_model = splitter.vocabulary.find(*own.strings)
        self.spellings = own.strings
        self.linked = np.ones(
            corpus.bounds[-1] + 1, bool
        )  # whether a transition leads into a token
        self.linked[self.corpus.bounds] = False

    def shares(self, path: Array, tokens: Array, rivals: Array, margins: Array) -> Iterator[list]:
        """For each of these tokens of the path: the Shares that are not 0, largest first."""
        parts = [self._step(step, path, tokens, rivals) for step in (None, 0, 1)]
        if self.splitter.model.type == "memm":
            parts.append(self._normalisers(parts, tokens, margins))
        entries = _Entries(*map(np.concatenate, zip(*parts, strict=True)))
        kept = np.flatnonzero(entries.weights)
        kept = kept[np.lexsort((-np.abs(entries.weights[kept]), entries.owners[kept]))]
        halves = entries.weights[kept].view(np.int32).reshape(-1, 2)
        matrix = np.column_stack([*(column[kept] for column in entries[1:-1]), halves])
        which, distinct = number_rows(matrix.astype(np.int32))
        labels, sources = self.splitter.labels, self.splitter.sources
        weights = distinct[:, -2:].copy().view(np.float64).ravel().tolist()
        made = [
            Share(name, weight, sources[pattern], labels[previous], labels[following])
            for name, (pattern, previous, following), weight in zip(
                self._names(distinct[:, 0]), distinct[:, 1:-2].tolist(), weights, strict=True
            )
        ]
        return _by_owner(np.array(made, object)[which], entries.owners[kept], len(tokens))

    def unseen(self, tokens: Array) -> Iterator[list]:
        """For each token, those of its observations that the model lacks."""
        keys, n = [], self.spellings.size + 1
        for rows in self.corpus.unigrams, self.corpus.links.rows:
            owners, entries = _entries_of(rows, tokens)
            keys.append((owners * n + rows.ids[entries])[self.in_model[rows.ids[entries]] < 0])
        owners, ids = np.divmod(np.unique(np.concatenate(keys)), n)  # a * observation is in both
        return _by_owner(self._names(ids), owners, len(tokens))

    def _names(self, ids: Array) -> Array:
        """As str objects, of which equal ones are made once."""
        distinct, which = np.unique(ids, return_inverse=True)
        spelt = self.spellings.take(distinct[distinct != NONE]).packed().tolist()
        return np.array([NORMALISER] * (NONE in distinct) + list(map(to_str, spelt)), object)[which]

    def _step(self, step: int | None, path: Array, tokens: Array, rivals: Array) -> _Entries:
        """The unigram weights, or with a step the transitions into the token so far ahead."""
        rows = self.corpus.unigrams if step is None else self.corpus.links.rows
        having = np.arange(len(tokens)) if step is None else self.linked[tokens + step].nonzero()[0]
        owners, entries = _entries_of(rows, tokens[having] + (step or 0))
        active = self.splitter.weighted[self.in_model[rows.ids[entries]]]
        owners, entries = having[owners[active]], entries[active]
        ids, t, none = rows.ids[entries], tokens[owners], np.full(len(owners), NONE)
        previous, following = path[t - 1] if step == 0 else none, path[t + 1] if step == 1 else none
        mine, theirs = (
            self._look_up(ids, *((label, following) if step == 1 else (previous, label)))
            for label in (path[t], rivals[owners])
        )
        weights = (mine - theirs) * (rows.values[entries] if len(rows.values) else 1)
        layout = self.splitter.layouts[step is not None]
        patterns = layout[entries - rows.starts[t + (step or 0)]] if len(layout) else none
        return _Entries(owners, ids, patterns, previous, following, weights)

    def _look_up(self, ids: Array, previous: Array, labels: Array) -> Array:
        keys, values = self.splitter.model.weights
        wanted = pack(self.in_model[ids], previous.astype(np.int64), labels)
        at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
        return np.where(keys[at] == wanted, values[at], 0)

    def _normalisers(self, parts: list[_Entries], tokens: Array, margins: Array) -> _Entries:
        """What the weights leave of the margins. Without a transition, that is only rounding."""
        rest = margins - sum(np.bincount(p.owners, p.weights, len(tokens)) for p in parts)
        owners = np.flatnonzero(self.linked[tokens + 1] & (np.abs(rest) > 1e-9))
        none = np.full(len(owners), NONE)
        return _Entries(owners, none, none, none, none, rest[owners])


def _entries_of(rows: Rows, tokens: Array) -> tuple[Array, Array]:
    """For every entry of these tokens: which of them it belongs to, and its index."""
    starts, entries = ranges(rows.starts, tokens)
    return np.repeat(np.arange(len(tokens)), np.diff(starts)), entries


def _by_owner(items: Array, owners: Array, n: int) -> Iterator[list]:
    flat = items.tolist()
    return (flat[a:b] for a, b in pairwise(np.searchsorted(owners, np.arange(n + 1)).tolist()))
