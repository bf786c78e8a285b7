"""One sequence of attributes: its labels in two kernel calls, and its marginals in a third."""

from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array, kernel
from wapyti.compiled.rows import Rows, empty_rows
from wapyti.features.attributes import AttributeReader, drop_unused, unlabelled
from wapyti.features.strings import to_str
from wapyti.features.vocabulary import HashTable, Vocabulary, intern_all
from wapyti.features.walker import Items
from wapyti.lattice.forward_backward import Posterior, forward_backward
from wapyti.lattice.scores import score_unigrams
from wapyti.lattice.table import Table
from wapyti.lattice.transitions import Transitions, make_transitions, sparse_steps_of
from wapyti.lattice.viterbi import viterbi
from wapyti.lazy import cached_property
from wapyti.tagging.decoding import Decoding, Scorer

MOST_TOKENS = 256  # beyond these, the fixed costs of a Decoding do not show


class _Room(NamedTuple):
    observations: HashTable
    weights: Table
    blank: Array
    transitions: Transitions
    scores: Array  # [tokens, stride]
    best: Array  # the same
    path: Array  # int32 [tokens]


class SentenceTagger:
    """For one thread."""

    def __init__(self, scorer: Scorer, observations: Vocabulary, labels: list[bytes]) -> None:
        self._scorer, self._observations = scorer, observations
        self._names, self._reader = list(map(to_str, labels)), AttributeReader()
        n = 0 if scorer.local else MOST_TOKENS  # a MEMM's scores need a Decoding
        links = unlabelled(np.array([0, n]), empty_rows(n), observations, False).links
        self._room = _Room(
            observations=observations.table,
            weights=scorer.tables.unigrams,
            blank=scorer.blank,
            transitions=make_transitions(links, scorer.tables.pairs, scorer.n_labels, n, False),
            scores=np.empty((n, len(scorer.blank))),
            best=np.empty((n, len(scorer.blank))),
            path=np.empty(n, np.int32),
        )

    def tag(self, tokens: Any) -> list[str]:
        self._reader.read([tokens], 0, 0)
        names, room = self._names, self._room
        n = _tag(self._reader.items, room)
        path = room.path[:n] if n <= len(room.path) else self.decoding().paths[0]
        return [names[y] for y in path.tolist()]

    def marginals(self, tokens: Any) -> Array:
        """[tokens, labels], valid until the next call."""
        n, room = len(self.tag(tokens)), self._room
        if n > len(room.path):
            return self.decoding().marginals
        transitions, out = self._for_marginals
        if n:
            _find_marginals(room.scores[:n], transitions, out)
        return out.marginals[:n, : len(self._names)]

    @cached_property
    def _for_marginals(self) -> tuple[Transitions, Posterior]:
        (links, table, *_), scores = self._room.transitions, self._room.scores
        transitions = make_transitions(links, table, len(self._names), len(scores), True)
        transitions = transitions._replace(sparse=sparse_steps_of(transitions))
        return transitions, Posterior(*np.empty((3, *scores.shape)))

    def decoding(self) -> Decoding:
        """Of the sequence last tagged, which had tokens. It is valid until the next."""
        items = self._reader.items
        starts = items.starts[: items.bounds[1] + 1]
        rows = Rows(starts, items.ids[: starts[-1]], items.values[: starts[-1]])
        corpus = unlabelled(items.bounds[:2], rows, self._observations, False)
        decoding = Decoding(self._scorer, corpus, corpus.bounds, False, None)
        decoding.search(False, 1)
        return decoding


@kernel
def _tag(items: Items, room: _Room) -> int:
    """Number the items, and fill the path if it has room. Returns the number of tokens."""
    n = items.bounds[1]
    starts = items.starts[: n + 1]
    intern_all(room.observations, items.names, False, items.ids[: starts[n]], 0)
    n_used, real = drop_unused(Rows(starts, items.ids, items.values))
    if n <= len(room.path):
        rows = Rows(starts, items.ids[:n_used], items.values[: n_used if real else 0])
        score_unigrams(room.scores[:n], room.blank, room.weights, rows, 0)
        viterbi(room.scores[:n], room.transitions, 0, room.best, room.path)
    return n


@kernel
def _find_marginals(scores: Array, transitions: Transitions, room: Posterior) -> None:
    n, no_path = len(scores), transitions.links.sets[:0]
    out = Posterior(room.marginals[:n], room.alpha[:n], room.ahead[:n])
    forward_backward(scores, transitions, 0, no_path, out, transitions.linked)
