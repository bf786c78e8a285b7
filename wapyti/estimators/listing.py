"""Asking the labeler's functions about the histories of labels, as seldom as will do.

Histories come in the order of their cells, as `objectives/margin/histories.py` numbers them.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from wapyti.compiled.jit import Array
from wapyti.compiled.rows import starts_of
from wapyti.features.vectors import Collector

Features = Callable[[Any, Any, Any], Any]  # of a sequence, labels and a position
Reject = Callable[[Any, Any, Any], Any]
CELLS_AT_ONCE = 1 << 16


class Lister:
    """Calls the functions for one history at a time."""

    def __init__(
        self, features: Features, reject: Reject | None, n_labels: int, order: int, out: Collector
    ) -> None:
        self.features, self.reject, self.out = features, reject, out
        self.n_labels, self.order, self.rejected = n_labels, order, bytearray()

    def run(self, X: Sequence[Any]) -> Array:
        """Give each cell's features to the collector. Returns bool [cells]: which are ruled out."""
        self._histories = [
            [labels[::-1] for labels in product(range(self.n_labels), repeat=size + 1)]
            for size in range(min(self.order + 1, max(map(len, X))))
        ]
        self.out.extend(self._vectors(X))
        return np.frombuffer(self.rejected, bool)

    def _vectors(self, X: Sequence[Any]) -> Iterator[Any]:
        features = self.features
        for sequence in X:
            histories = [self._histories[min(t, self.order)] for t in range(len(sequence))]
            if self.reject is None:
                self.rejected += bytes(sum(map(len, histories)))
                for t, own in enumerate(histories):
                    for labels in own:
                        yield features(sequence, labels, t)
            else:
                for t, wanted in enumerate(self._usable(self.reject, sequence, histories)):
                    for labels in histories[t]:
                        yield features(sequence, labels, t) if labels in wanted else ()

    def _usable(self, reject: Reject, sequence: Any, histories: list[list[Any]]) -> list[set[Any]]:
        """For each position, the histories that are part of some legal labelling."""
        order, usable = self.order, []
        reached: set[Any] = {()}
        for t, own in enumerate(histories):
            legal = {h for h in own if h[1:] in reached and not reject(sequence, h, t)}
            self.rejected += bytes([h not in legal for h in own])
            reached = {h[:order] for h in legal}
            usable.append(legal)
        for t in range(len(usable) - 1, 0, -1):
            continued = {h[1:] for h in usable[t]}
            usable[t - 1] = {h for h in usable[t - 1] if h[:order] in continued}
        return usable


class ArrayLister(Lister):
    """Calls the functions for many positions at once, whose histories are of one length."""

    def run(self, X: Sequence[Any]) -> Array:
        order, step = self.order, max(1, CELLS_AT_ONCE // self.n_labels ** (self.order + 1))
        for sequence in X:
            for t in range(min(order, len(sequence))):
                self._list(sequence, np.array([t]), t + 1)
            for t in range(order, len(sequence), step):
                self._list(sequence, np.arange(t, min(t + step, len(sequence))), order + 1)
        return np.frombuffer(self.rejected, bool)

    def _list(self, sequence: Any, positions: Array, size: int) -> None:
        """The axes are the position, and then the labels from the oldest on."""
        shape, every = (len(positions), *[self.n_labels] * size), np.arange(self.n_labels)
        labels = tuple(every.reshape(-1, *[1] * back).copy() for back in range(size))
        t = positions.reshape(-1, *[1] * size)
        verdicts = self.reject(sequence, labels, t) if self.reject else False
        given = self.features(sequence, labels, t)
        try:
            rejected = np.empty(shape, bool)
            rejected[...] = verdicts
            ids, values = _spread(given.items() if hasattr(given, "items") else given, shape)
        except (TypeError, ValueError, OverflowError) as error:
            raise self.out.malformed(error) from error
        self.rejected += rejected.tobytes()
        values[rejected] = 0
        if values.all():
            self.out.add_rows(np.arange(rejected.size + 1) * ids.shape[-1], ids, values)
        else:
            kept = values != 0
            self.out.add_rows(starts_of(kept.sum(axis=-1).ravel()), ids[kept], values[kept])


def _spread(given: Iterable[Any], shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The indices and the values, each [*shape, entries]."""
    if isinstance(given, np.ndarray):
        raise TypeError("got one array, not a list of them")
    entries = [entry if isinstance(entry, tuple | list) else (entry, 1.0) for entry in given]
    ids, values = np.empty((*shape, len(entries)), np.int64), np.empty((*shape, len(entries)))
    for k, (index, value) in enumerate(entries):
        np.copyto(ids[..., k], index, "same_kind")
        np.copyto(values[..., k], value, "same_kind")
    return ids, values
