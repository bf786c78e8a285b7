"""The kinds of finding in a labelled corpus, each with its place and its message."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import ranges
from wapyti.evaluation.schemes import Scheme, read_grammar
from wapyti.evaluation.tables import shown
from wapyti.features.columns import Batch
from wapyti.features.copies import Copies
from wapyti.features.strings import to_str, to_strings
from wapyti.features.vocabulary import Vocabulary, number_runs
from wapyti.inspection.places import Place, places_of
from wapyti.inspection.typos import (
    COMMONER,
    FAR_COMMONER,
    find_typos,
    is_crowded,
    is_respelt,
    rare_limit,
    similar,
)
from wapyti.training.sample import Sample


class Finding(NamedTuple):
    """`str` gives a line of `wapyti audit`."""

    kind: str  #: rare, illegal, conflict, label or overlap
    place: Place
    label: str
    message: str
    suggestion: str | None = None
    probability: float | None = None  #: of the suggestion, under the out-of-fold model
    other: Place | None = None  #: the copy, for a conflict or an overlap

    @property
    def line(self) -> int | None:
        return self.place.line

    def as_dict(self) -> dict[str, Any]:
        """What `wapyti audit --json` prints."""
        fields = {"kind": self.kind, **self.place._asdict(), **self._asdict()}
        del fields["place"]
        return fields | {"other": self.other and self.other._asdict()}

    def __str__(self) -> str:
        return f"{self.place}: {self.kind}: {self.message}"


class Checks:
    """Each check gives its likeliest findings first."""

    def __init__(self, sample: Sample, labels: list[bytes], gold: Array, scheme: str) -> None:
        self.sample, self.labels, self.gold = sample, labels, gold
        self.names = list(map(to_str, labels))
        self.counts = np.bincount(gold[gold >= 0], minlength=len(labels))
        self.scheme = _grammar(labels, self.counts, scheme)
        self.copies = Copies()
        self.groups = sample.copies(self.copies)

    def rare(self) -> Iterator[Finding]:
        typos = find_typos(self.labels, self.counts.tolist(), self.scheme)
        if self.scheme.name == "plain" and is_crowded(self.labels, self.counts.tolist()):
            typos = dict(self._confirmed(typos))
        tokens = np.flatnonzero(np.isin(self.gold, list(typos)))
        tokens = tokens[np.argsort(self.counts[self.gold[tokens]], kind="stable")]
        for place, y in self._at(tokens):
            meant, message = typos[y], f"{shown(self.names[y])} has {self._tokens(y)}"
            if meant is None:
                yield self._finding(
                    "rare", place, y, f"{message}, and is no {self.scheme.name} tag"
                )
            else:
                message += (
                    f", and looks like {shown(self.names[meant])}, with {self._tokens(meant)}"
                )
                yield self._finding("rare", place, y, message, meant)

    def _confirmed(self, typos: dict[int, int | None]) -> Iterator[tuple[int, int | None]]:
        """Where sound tags are a letter apart, as WP$ and WP are, the spelling proves nothing."""

        @cache
        def words(y: int) -> set[str]:
            return {place.token for place, _ in self._at(np.flatnonzero(self.gold == y))}

        for y, meant in typos.items():
            if meant is None or is_respelt(self.labels[y], self.labels[meant]):
                yield y, meant
            elif fitting := [
                z
                for z in similar(self.labels[y], self.labels)
                if self.counts[z] >= COMMONER * self.counts[y] and words(y) <= words(z)
            ]:
                yield y, max(fitting, key=self.counts.__getitem__)
            elif self.counts[y] == 1 and self.counts[meant] >= FAR_COMMONER:
                yield y, meant

    def illegal(self) -> Iterator[Finding]:
        if self.sample.options.me:
            return
        gold, bounds, scheme = self.gold, self.sample.bounds, self.scheme
        joined = np.zeros(len(gold) + 1, bool)  # to the token before. A hidden label may be any
        joined[1:-1] = scheme.joined(gold[:-1], gold[1:]) | (gold[:-1] < 0) | (gold[1:] < 0)
        joined[bounds] = False
        inside, found = (gold >= 0) & (scheme.type_of[gold] >= 0), {}
        for edge, allowed, verb, step in zip(
            (~joined[:-1], ~joined[1:]), scheme.edges(), ("begin", "end"), (-1, 1), strict=True
        ):
            wrong = np.flatnonzero(inside & edge & ~allowed[gold])
            # Where most entities do so, it is the corpus's convention, as in IOB1.
            if len(wrong) > max(np.count_nonzero(inside & edge) / 2, 2):
                continue
            outermost = np.isin(wrong + (step > 0), bounds).tolist()
            for t, alone in zip(wrong.tolist(), outermost, strict=True):
                neighbour = "" if alone else shown(self.names[gold[t + step]])
                where = f"an entity {'after' if step < 0 else 'before'} {neighbour}"
                found[t] = f"cannot {verb} {'a sequence' if alone else where}"
        tokens = np.array(sorted(found), np.int64)
        for t, (place, y) in zip(tokens.tolist(), self._at(tokens), strict=True):
            yield self._finding("illegal", place, y, f"{shown(self.names[y])} {found[t]}")

    def conflicts(self) -> Iterator[Finding]:
        """Where each copy first differs from its sequence's commonest labelling."""
        bounds, gold, groups = self.sample.bounds, self.gold, self.groups.astype(np.int64)
        ways = groups * len(groups) + number_runs(Vocabulary(), gold, bounds)
        _, which, counts = np.unique(ways, return_inverse=True, return_counts=True)
        order = np.lexsort((-counts[which], groups))
        usual = order[np.searchsorted(groups[order], groups)]
        odd = np.flatnonzero(ways != ways[usual])
        odd = odd[np.argsort(counts[which[odd]] / counts[which[usual[odd]]], kind="stable")]
        (starts, mine), (_, theirs) = ranges(bounds, odd), ranges(bounds, usual[odd])
        both_known = np.minimum(gold[mine], gold[theirs]) >= 0
        differing = np.flatnonzero((gold[mine] != gold[theirs]) & both_known)
        firsts = differing[np.diff(np.searchsorted(starts, differing, "right"), prepend=0) > 0]
        for (place, y), (other, z) in zip(
            self._at(mine[firsts]), self._at(theirs[firsts]), strict=True
        ):
            message = f"{self._is(place, y)}, but {shown(self.names[z])} in the copy at {other}"
            yield self._finding("conflict", place, y, message, z)._replace(other=other)

    def overlaps(self, test: Iterator[Batch]) -> Iterator[Finding]:
        """The sequences that the test data has too, with labels or without; longest first."""
        copies: dict[int, Place] = {}
        known = Vocabulary.of(to_strings(self.labels))
        n_groups, n_sequences = self.groups.max() + 1, 0
        for batch in test:
            batch = batch.one_row_each() if self.sample.by_line else batch
            labelled = bool((known.find(*batch.last_column()) >= 0).mean() > 0.5)
            groups, firsts = np.unique(self.copies.number(batch, labelled), return_index=True)
            groups, firsts = groups[groups < n_groups], firsts[groups < n_groups]
            places = places_of(batch, batch.bounds[firsts], n_sequences)
            for group, place in zip(groups.tolist(), places, strict=True):
                copies.setdefault(group, place)
            n_sequences += len(batch.bounds) - 1
        bounds, units = self.sample.bounds, np.flatnonzero(np.isin(self.groups, list(copies)))
        units = units[np.argsort(bounds[units] - bounds[units + 1], kind="stable")]
        for (place, y), group in zip(
            self._at(bounds[units]), self.groups[units].tolist(), strict=True
        ):
            message = f"this sequence is also in the test data, at {copies[group]}"
            yield self._finding("overlap", place, y, message)._replace(other=copies[group])

    def doubted(self, tokens: Array, suggestions: Array, chances: Array) -> Iterator[Finding]:
        for (place, y), z, chance in zip(
            self._at(tokens), suggestions.tolist(), chances.tolist(), strict=True
        ):
            message = (
                f"{self._is(place, y)}, but the model says {shown(self.names[z])} ({chance:.1%})"
            )
            yield self._finding("label", place, y, message, z)._replace(probability=chance)

    def _finding(
        self, kind: str, place: Place, y: int, message: str, meant: int | None = None
    ) -> Finding:
        label = self.names[y] if y >= 0 else self.sample.options.partial or ""
        return Finding(kind, place, label, message, None if meant is None else self.names[meant])

    def _is(self, place: Place, y: int) -> str:
        return f"{shown(place.token)} is {shown(self.names[y])}"

    def _tokens(self, y: int) -> str:
        return f"{self.counts[y]} token{'s' * int(self.counts[y] != 1)}"

    def _at(self, tokens: Array) -> Iterator[tuple[Place, int]]:
        """The places and gold labels of these tokens, which are counted through all batches."""
        order = np.argsort(tokens, kind="stable")
        places: list[Place] = []
        ascending, first, n_sequences = tokens[order], 0, 0
        for batch in self.sample.units:
            low, high = np.searchsorted(ascending, [first, first + batch.n_rows])
            places += (
                places_of(batch, ascending[low:high] - first, n_sequences) if low < high else ()
            )
            first, n_sequences = first + batch.n_rows, n_sequences + len(batch.bounds) - 1
        in_order = map(places.__getitem__, np.argsort(order).tolist())
        return zip(in_order, self.gold[tokens].tolist(), strict=True)


def _grammar(labels: list[bytes], counts: Array, name: str) -> Scheme:
    """An L-x among thousands of B-x and I-x is a mistake, and does not make the scheme BILOU."""
    scheme = read_grammar(labels, name)
    closing = (scheme.type_of >= 0) & ~scheme.leads
    limit = min(rare_limit(counts.tolist()), counts[scheme.leads].sum() / 10)
    if name != "auto" or scheme.name != "bilou" or counts[closing].sum() > limit:
        return scheme
    scheme = read_grammar([b"O" if c else label for label, c in zip(labels, closing, strict=True)])
    return scheme._replace(strays=scheme.strays + [labels[y] for y in np.flatnonzero(closing)])
