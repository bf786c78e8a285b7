"""Why each token got its label."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.errors import DataError, OptionError
from wapyti.evaluation.tables import shown, some_of
from wapyti.features.columns import Batch
from wapyti.features.corpus import Corpus
from wapyti.features.encoder import Encoder, Last
from wapyti.features.glance import Glance
from wapyti.features.strings import to_str
from wapyti.features.vocabulary import Vocabulary
from wapyti.inspection.places import Place, places_of
from wapyti.inspection.shares import BatchSplitter, Share, Splitter, to_json
from wapyti.model.parameters import Parameters
from wapyti.tagging.decoder import Decoder, Settings

TOP = 5  # shares in the text
TOKENS_AT_ONCE = 1 << 13


class Explanation(NamedTuple):
    """Of one token. `str` gives the text of `wapyti explain`."""

    place: Place
    label: str
    rival: str
    margin: float  #: the best path's score, less that of the same path with the rival here
    shares: list[Share]  #: that add up to the margin, largest first
    unseen: list[str]  #: observations that the model lacks
    gold: str | None  #: if the data has labels

    @property
    def line(self) -> int | None:
        return self.place.line

    def as_dict(self) -> dict[str, Any]:
        """What `wapyti explain --json` prints."""
        return {**self._head(), "shares": [share.as_dict() for share in self.shares]}

    def json(self) -> str:
        """`as_dict` as JSON, several times as fast."""
        shares = ", ".join([share.json for share in self.shares])
        return f'{to_json(self._head())[:-1]}, "shares": [{shares}]}}'

    def text(self, top: int = TOP) -> str:
        """With the `top` largest shares."""
        place, label, rival, margin, shares, unseen, gold = self
        verdict = f"is {shown(label)}, not {shown(rival)}, by {margin:.3f}"
        wrong = "" if gold in (None, label) else f"; the gold label is {shown(gold or '')}"
        lines = [f"{place}: {shown(place.token) or 'it'} {verdict}{wrong}"]
        lines += [share.text for share in shares[:top]]
        if rest := shares[top:]:
            lines.append(f"{sum([share.weight for share in rest]):+10.3f}  ({len(rest)} more)")
        if unseen:
            lines.append(f"    unseen  {some_of(unseen)}")
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.text()

    def _head(self) -> dict[str, Any]:
        head = self.place._asdict()
        head.update(label=self.label, rival=self.rival, margin=self.margin, unseen=self.unseen)
        return head if self.gold is None else {**head, "gold": self.gold}


class Explainer:
    """Explains the tokens on `lines`, or all; with `errors`, only those that it labels wrongly.

    The rival is the best other label, unless one is named. For errors it is the gold label.
    """

    def __init__(
        self,
        model: Parameters,
        lines: Sequence[range] | None = None,
        errors: bool = False,
        check: bool = False,
        rival: str | None = None,
    ) -> None:
        self.decoder, self.splitter = Decoder(model), Splitter(model)
        self.labels = list(map(to_str, self.decoder.labels))
        if len(self.labels) < 2:
            raise OptionError("the model has only one label, so there is no choice to explain")
        if rival is not None and rival not in self.labels:
            raise OptionError(f"the model has no label {rival!r}, only {some_of(self.labels)}")
        self.lines, self.errors = lines, errors
        self.last = Last.LABEL if check or errors else Last.DATA
        self.check = None
        if self.last is Last.LABEL and lines is None:  # it needs all rows to judge by
            from wapyti.features.misread import Check

            self.check = Check(model.patterns, model.by_line, self.decoder.labels)
        self.glance = Glance(model.patterns, model.by_line, self.decoder.labels, False)
        self.rival = None if rival is None else self.labels.index(rival)

    def run(self, batches: Iterable[Batch], name: str) -> Iterator[Explanation]:
        n_sequences, spans = 0, np.array([[r.start, r.stop] for r in self.lines or ()], np.int64)
        met = np.zeros(len(spans), bool)
        for batch in batches:
            if not self.check:
                self.glance.check(batch)
            if self.decoder.model.by_line and batch.name is not None:
                batch = batch.one_row_each()
            wanted = np.ones(batch.n_rows, bool)
            if self.lines is not None:
                if not len(spans) or batch.origin[0] >= spans.max():
                    break
                firsts, ends = np.searchsorted(batch.origin, spans.T)
                met |= firsts < ends
                opened, closed = (np.bincount(x, minlength=len(wanted) + 1) for x in (firsts, ends))
                wanted = np.cumsum(opened - closed)[:-1] > 0
            if wanted.any():
                yield from self._explain(batch, wanted, n_sequences)
            n_sequences += len(batch.bounds) - 1
        if self.check:
            self.check.finish()
        for first, end in spans[~met].tolist():
            more = f", nor up to line {end - 1}" * (end > first + 1)
            raise DataError(f"{name}:{first}: there is no token on this line{more}")

    def run_attributes(
        self, sequences: list[Any], labels: list[Sequence[str]] | None
    ) -> Iterator[Explanation]:
        """For what `CRF` takes. Its tokens have no text, and their gold labels come apart."""
        from wapyti.features.attributes import encode

        corpus = encode(sequences, self.decoder.encoder.observations, grow=False).corpus
        places = [
            Place(None, None, i, t, "") for i, s in enumerate(sequences) for t in range(len(s))
        ]
        gold: list[str | None] = [None] * len(places)
        if labels is not None:
            if list(map(len, labels)) != list(map(len, sequences)):
                raise DataError("labels must have a label for each token of each sequence")
            gold, ids = list(chain(*labels)), {name: y for y, name in enumerate(self.labels)}
            corpus.gold[:] = [ids.get(name or "", -1) for name in gold]
        if places:
            own = Vocabulary()
            yield from self._split(
                self._decide(corpus, np.ones(len(places), bool)),
                BatchSplitter(self.splitter, encode(sequences, own, grow=True).corpus, own),
                lambda some: map(places.__getitem__, some),
                lambda some: map(gold.__getitem__, some),
            )

    def _explain(self, batch: Batch, wanted: Array, n_earlier: int) -> Iterator[Explanation]:
        def gold(some: Array) -> Iterable[str | None]:
            if self.last is not Last.LABEL:
                return [None] * len(some)
            return map(to_str, batch.fields(batch.first_fields[some + 1] - 1).tolist())

        corpus, model = self.decoder.encoder.encode(batch, self.last), self.splitter.model
        if self.check:
            self.check.add(self.check.tally(batch, corpus.gold))
        decided = self._decide(corpus, wanted)
        if len(decided[1]):
            labels, own = Vocabulary.of(model.labels), Vocabulary()
            encoder = Encoder(model.patterns, model.by_line, labels, own, True)
            splitter = BatchSplitter(self.splitter, encoder.encode(batch, self.last), own)
            yield from self._split(
                decided, splitter, lambda some: places_of(batch, some, n_earlier), gold
            )

    def _split(
        self,
        decided: list[Array],
        splitter: BatchSplitter,
        places: Callable[[Array], Iterable[Place]],
        gold: Callable[[Array], Iterable[str | None]],
    ) -> Iterator[Explanation]:
        (path, tokens, rivals, margins), name = decided, self.labels.__getitem__
        for first in range(0, len(tokens), TOKENS_AT_ONCE):
            part = slice(first, first + TOKENS_AT_ONCE)
            some = tokens[part]
            yield from map(
                Explanation,
                places(some),
                map(name, path[some].tolist()),
                map(name, rivals[part].tolist()),
                margins[part].tolist(),
                splitter.shares(path, some, rivals[part], margins[part]),
                splitter.unseen(some),
                gold(some),
            )

    def _decide(self, corpus: Corpus, wanted: Array) -> list[Array]:
        """The best path, the tokens to explain, and their rivals and margins."""
        parts = []
        for decoding in self.decoder.decode(corpus, Settings()):
            path, gold = decoding.paths[0].copy(), corpus.gold[decoding.rows]
            chosen = np.flatnonzero(wanted[decoding.rows] & ((gold != path) | (not self.errors)))
            held, labels, each = (
                decoding.held_scores(path)[chosen],
                path[chosen],
                range(len(chosen)),
            )
            own = held[each, labels]
            held[each, labels] = -np.inf
            rivals = held.argmax(axis=1)
            if self.rival is not None or self.errors:
                asked = gold[chosen] if self.rival is None else self.rival
                rivals = np.where((asked >= 0) & (asked != labels), asked, rivals)
            parts.append((path, chosen + decoding.rows.start, rivals, own - held[each, rivals]))
        return list(map(np.concatenate, zip(*parts, strict=True)))
