"""A linear chain over scores from elsewhere, such as a neural network's.

    score(y) = start[y[0]] + sum of scores[t, y[t]] + sum of transitions[y[t-1], y[t]] + end[y[-1]]

Every function takes:

scores: [tokens, labels]. Or a batch, which gives a result for each sequence: a list of such arrays,
    or one array [sequences, tokens, labels], padded if `lengths` [sequences] is given.
transitions: [previous label, label]. Without it, tokens are independent.
start, end: [labels], for the first and the last token.
labels: the labels' names. With them, paths are lists of names, not numbers.
constrain: a scheme such as "bio", which needs `labels`.
force: for each token a label, or None (or -1) where any will do.

A score of -inf forbids. Probabilities are conditioned on all that is forbidden or forced.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wapyti.capacity import require
from wapyti.choices import checked
from wapyti.compiled.jit import Array
from wapyti.compiled.rows import NO_VALUES, empty_rows, starts_of
from wapyti.compiled.simd import aligned, padded
from wapyti.errors import DataError, OptionError
from wapyti.evaluation.schemes import legal_moves
from wapyti.features.strings import to_bytes
from wapyti.lattice.batch import posterior_all, score_steps, search_all
from wapyti.lattice.forward_backward import Posterior
from wapyti.lattice.nbest import make_detours
from wapyti.lattice.table import Table
from wapyti.lattice.transitions import Links, Transitions, make_transitions
from wapyti.limits import LABELS, NBEST, WEIGHT


def best_path(scores: Any, transitions: ArrayLike | None = None, **how: Any) -> Any:
    """The label of each token on the path that scores highest. See `wapyti.api.arrays`."""
    chains = _Chains(scores, transitions, **how)
    path = chains.named(chains.search(1)[0][0])
    return chains.answer([path[a:b] for a, b in chains.spans])


def nbest_paths(scores: Any, transitions: ArrayLike | None, n: int, **how: Any) -> Any:
    """The n best (path, probability), or all if there are fewer. See `wapyti.api.arrays`."""
    chains = _Chains(scores, transitions, **how)
    paths, found = chains.search(checked("n", n, int, f"[1, {NBEST}]"))
    steps, log_z = np.empty(paths.shape), chains.posterior()[1]
    score_steps(chains.bounds, chains.scores, chains.transitions(False), paths, steps)
    results = []
    for (a, b), count, total in zip(chains.spans, found, log_z, strict=True):
        chances = np.exp(np.minimum(steps[:count, a:b].sum(axis=1) - total, 0)).tolist()
        results.append(list(zip(chains.named(paths[:count, a:b]), chances, strict=True)))
    return chains.answer(results)


def marginals(scores: Any, transitions: ArrayLike | None = None, **how: Any) -> Any:
    """[tokens, labels]: the probability of each label. See `wapyti.api.arrays`."""
    chains = _Chains(scores, transitions, **how)
    chances = np.ascontiguousarray(chains.posterior()[0])
    return chains.answer([chances[a:b] for a, b in chains.spans])


def log_partition(scores: Any, transitions: ArrayLike | None = None, **how: Any) -> Any:
    """The log of the sum of exp(score) over all paths. See `wapyti.api.arrays`."""
    chains = _Chains(scores, transitions, **how)
    return chains.answer(chains.posterior()[1].tolist())


class _Chains:
    """The checked input, laid out for the lattice, which never sees an empty sequence."""

    def __init__(
        self,
        scores: Any,
        transitions: ArrayLike | None,
        *,
        start: ArrayLike | None = None,
        end: ArrayLike | None = None,
        lengths: Sequence[int] | None = None,
        labels: Sequence[str] | None = None,
        constrain: str | None = None,
        force: Any = None,
    ) -> None:
        parts, self.single = _sequences(scores, lengths)
        edges = starts_of(list(map(len, parts)))
        self.spans, self.filled = list(pairwise(edges.tolist())), np.flatnonzero(np.diff(edges))
        self.bounds, self.labels = np.append(edges[self.filled], edges[-1]), labels
        self.n_labels = y = parts[0].shape[1]
        if labels is not None and not len(labels) == len(set(labels)) == y:
            raise DataError(f"labels needs a different name for each of the {y} columns of scores")
        require(40 * padded(y) * (int(edges[-1]) + y), "this batch", "give fewer tokens at once")
        self.scores = self._array(edges[-1])
        self.scores[:, y:] = -np.inf
        np.concatenate(parts, out=self.scores[:, :y])
        self._vet(self.scores, "scores")
        opening, closing = self._given(start, "start", (y,)), self._given(end, "end", (y,))
        following = self._given(transitions, "transitions", (y, y))
        if constrain is not None:
            if labels is None:
                raise OptionError("constrain needs the names of the labels: give `labels`")
            moves = legal_moves([to_bytes(label) for label in labels], constrain)
            for array, legal in zip((opening, following, closing), moves, strict=True):
                array[~legal] = -np.inf
        self.scores[self.bounds[:-1], :y] += opening
        self.scores[self.bounds[1:] - 1, :y] += closing
        self.base = np.zeros((y, padded(y)))
        self.base[:, :y] = following
        if force is not None:
            self._force([force] if self.single else force, lengths is not None)

    def _array(self, n: int) -> Array:
        return aligned(n, padded(self.n_labels), float)

    def _given(self, given: ArrayLike | None, name: str, shape: tuple[int, ...]) -> Array:
        array = np.zeros(shape) if given is None else _numbers(given, name).astype(float)
        if array.shape != shape:
            raise DataError(f"{name} needs the shape {shape}, got {array.shape}")
        self._vet(array, name)
        return array

    def _vet(self, array: Array, name: str) -> None:
        """A type's least number is a common stand-in for -inf, and would overflow in sums."""
        if not array.max(initial=0) <= WEIGHT:
            row, *_ = place = np.argwhere(~(array <= WEIGHT))[0]
            if name == "scores":
                s = next(s for s, (_, end) in enumerate(self.spans) if row < end)
                name = f"sequence {s}, position {row - self.spans[s][0]}"
            raise DataError(f"{name}: a score is at most {WEIGHT:g}, got {array[tuple(place)]}")
        array[array < -WEIGHT] = -np.inf

    def _force(self, force: Any, is_padded: bool) -> None:
        if len(force) != len(self.spans):
            raise DataError(f"force has {len(force)} sequences, and the scores {len(self.spans)}")
        ids: dict[Any, int] = {None: -1, **{y: y for y in range(-1, self.n_labels)}}
        ids.update({label: y for y, label in enumerate(() if self.labels is None else self.labels)})
        for s, ((a, b), known) in enumerate(zip(self.spans, force, strict=True)):
            known = known.tolist() if hasattr(known, "tolist") else known
            if len(known := known[: b - a] if is_padded else known) != b - a:
                raise DataError(f"sequence {s}: {len(known)} forced labels for {b - a} tokens")
            for t, label in enumerate(known):
                if label not in ids:
                    raise DataError(f"sequence {s}, position {t}: there is no label {label!r}")
                if (y := ids[label]) >= 0:
                    self.scores[a + t, :y] = self.scores[a + t, y + 1 :] = -np.inf

    def transitions(self, exps: bool) -> Transitions:
        """One matrix for all tokens, which is all base: there are no pair observations."""
        n, stride = self.scores.shape
        links = Links(empty_rows(n), np.zeros(n, np.int32), 1)
        table = Table(links.sets[:0], np.empty((1, 0)), self.bounds[:0], NO_VALUES, stride)
        return make_transitions(links, table, self.n_labels, 1, exps, self.base.ravel())

    def search(self, n_best: int) -> tuple[Array, Array]:
        """Paths [n_best, tokens], and how many of them each sequence has."""
        require(60 * n_best * len(self.scores), "this batch", "ask for fewer paths")
        paths = np.zeros((n_best, len(self.scores)), np.int32)
        found, detours = np.empty(len(self.filled), np.int64), make_detours(n_best)
        best = self._array(np.diff(self.bounds).max(initial=0))
        search_all(self.bounds, self.scores, self.transitions(False), best, detours, paths, found)
        return paths, self._by_sequence(found, found > 0, 1)

    def posterior(self) -> tuple[Array, Array]:
        """The marginals [tokens, labels], and each sequence's log Z."""
        out = Posterior(*(self._array(len(self.scores)) for _ in range(3)))
        log_z, in_logs = np.empty(len(self.filled)), np.empty(len(self.filled), bool)
        posterior_all(self.bounds, self.scores, self.transitions(True), out, log_z, in_logs)
        return out.marginals[:, : self.n_labels], self._by_sequence(log_z, np.isfinite(log_z), 0)

    def _by_sequence(self, values: Array, possible: Array, if_empty: int) -> Array:
        for s in self.filled[~possible][:1]:
            raise DataError(f"sequence {s}: every path is forbidden")
        spread = np.full(len(self.spans), if_empty, values.dtype)
        spread[self.filled] = values
        return spread

    def named(self, paths: Array) -> Any:
        return (paths if self.labels is None else np.array(self.labels, object)[paths]).tolist()

    def answer(self, results: list[Any]) -> Any:
        return results[0] if self.single else results


def _sequences(scores: Any, lengths: Sequence[int] | None) -> tuple[list[Array], bool]:
    """Each sequence's scores, and whether one came alone."""
    if isinstance(scores, list | tuple) and scores and _numbers(scores[0], "scores").ndim == 2:
        parts, single = [_numbers(part, "scores") for part in scores], False
    else:
        single = (whole := _numbers(scores, "scores")).ndim != 3
        parts = [whole] if single else list(whole)
    shapes = {part.shape[1:] for part in parts}
    if len(shapes) != 1 or parts[0].ndim != 2 or not 1 <= parts[0].shape[1] <= LABELS:
        expected = f"[tokens, labels] for each sequence, with the same 1 to {LABELS:,} labels"
        raise DataError(f"scores need the shape {expected}")
    if lengths is not None:
        counts, most = _numbers(lengths, "lengths"), list(map(len, parts))
        if counts.dtype.kind not in "iu" or counts.shape != (len(parts),):
            raise DataError(f"lengths needs an integer for each of the {len(parts)} sequences")
        for s in np.flatnonzero((counts < 0) | (counts > most))[:1]:
            raise DataError(f"sequence {s}: its length, {counts[s]}, is not in [0, {most[s]}]")
        parts = [part[:count] for part, count in zip(parts, counts, strict=True)]
    return parts, single


def _numbers(given: Any, name: str) -> Array:
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise DataError(f"{name}: {error}") from None
    if array.dtype.kind not in "fiu":
        raise DataError(f"{name} must be an array of numbers, got {given!r:.60}")
    return array
