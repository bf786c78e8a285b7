"""Slow, obvious oracles: every path is listed and scored."""

import itertools
from dataclasses import dataclass

import numpy as np

from wapyti.compiled.rows import NO_VALUES, Rows, starts_of
from wapyti.features.corpus import Corpus, link
from wapyti.features.patterns import Patterns
from wapyti.features.strings import to_strings
from wapyti.lattice.weights import Weights, pack, unpack
from wapyti.model.parameters import Parameters


@dataclass
class Problem:
    """A sequence is a list of positions, each with (observation, value) lists by kind."""

    unigram: np.ndarray  # [observations, labels]
    pair: np.ndarray  # [observations, labels, labels]
    sequences: list
    gold: list
    importance: np.ndarray

    @property
    def n_labels(self):
        return self.unigram.shape[1]

    def weights(self, dtype=np.float64):
        both = np.concatenate([self.unigram[:, None], self.pair], axis=1)
        owner, row, label = np.nonzero(both)
        keys = pack(owner, row - 1, label)
        order = np.argsort(keys)
        return Weights(keys[order], both[owner, row, label][order].astype(dtype))

    def dense(self, keys, values):
        """[observations, 1 + previous label, label]"""
        out = np.zeros((len(self.unigram), 1 + self.n_labels, self.n_labels))
        owner, previous, label = unpack(keys)
        out[owner, previous + 1, label] = values
        return out

    def corpus(self):
        positions = [position for sequence in self.sequences for position in sequence]
        kinds = []
        for kind in (0, 1):
            entries = [entry for position in positions for entry in position[kind]]
            values = np.array([value for _, value in entries], float)
            starts = starts_of([len(position[kind]) for position in positions])
            ids = np.array([owner for owner, _ in entries], np.int32)
            kinds.append(Rows(starts, ids, values if (values != 1).any() else NO_VALUES))
        gold = np.array([y for labels in self.gold for y in labels], np.int32)
        bounds = starts_of([len(sequence) for sequence in self.sequences])
        importance = self.importance if (self.importance != 1).any() else NO_VALUES
        return Corpus(bounds, kinds[0], link(kinds[1]), gold, importance)

    def model(self, kind="crf", labels=None):
        labels = labels or [b"L%d" % y for y in range(self.n_labels)]
        names = to_strings([b"*%d" % i for i in range(len(self.unigram))])
        return Parameters(kind, False, Patterns(), to_strings(labels), names, self.weights())


def generate(
    seed,
    n_labels,
    longest,
    *,
    scale=1.0,
    pairs="varying",
    real=False,
    n=4,
    n_observations=5,
    fill=0.7,
):
    """`pairs` is "varying", "constant" or "none". Weights are exact in float32."""
    random = np.random.default_rng(seed)

    def draw(*shape):
        values = random.normal(size=shape) * scale * (random.random(shape) < fill)
        return values.astype(np.float32).astype(float)

    def entries(most):
        owners = random.integers(n_observations, size=random.integers(most + 1))
        return [(int(o), round(random.normal() * 4) / 4 if real else 1.0) for o in owners]

    def position():
        return entries(4), {"varying": entries(2), "constant": [(0, 1.0)], "none": []}[pairs]

    lengths = [longest, *random.integers(1, longest + 1, size=n - 1)]
    return Problem(
        draw(n_observations, n_labels),
        draw(n_observations, n_labels, n_labels),
        [[position() for _ in range(length)] for length in lengths],
        [random.integers(n_labels, size=length).tolist() for length in lengths],
        np.ones(n),
    )


def log_sum(x, axis=None):
    return np.logaddexp.reduce(x, axis=axis)


def all_paths(problem, sequence, local=False):
    """Every path [paths, n], and what each of its labels adds to its score."""
    y = problem.n_labels
    paths = np.array(list(itertools.product(range(y), repeat=len(sequence))))
    steps = np.zeros(paths.shape)
    for t, (unigrams, pairs) in enumerate(sequence):
        table = np.zeros((y, y)) + sum(x * problem.unigram[o] for o, x in unigrams)
        table += sum(x * problem.pair[o] for o, x in pairs if t > 0)
        if local:
            table -= log_sum(table, axis=1)[:, None]
        steps[:, t] = table[paths[:, t - 1], paths[:, t]]
    return paths, steps


def agrees(paths, labels):
    labels = np.array(labels)
    return ((paths == labels) | (labels < 0)).all(axis=1)


def marginals(paths, scores, n_labels):
    chances = np.exp(scores - log_sum(scores))
    return np.array([np.bincount(column, chances, n_labels) for column in paths.T])


def loss(problem, local=False):
    total = 0.0
    for sequence, gold, weight in zip(
        problem.sequences, problem.gold, problem.importance, strict=True
    ):
        paths, steps = all_paths(problem, sequence, local)
        scores = steps.sum(axis=1)
        total += weight * (log_sum(scores) - log_sum(scores[agrees(paths, gold)]))
    return total


def gradient(problem):
    """A CRF's, as expected counts less observed ones, laid out like `Problem.dense`."""
    out = problem.dense(np.empty(0, np.int64), [])
    for sequence, gold, weight in zip(
        problem.sequences, problem.gold, problem.importance, strict=True
    ):
        paths, steps = all_paths(problem, sequence)
        free = steps.sum(axis=1)
        held = np.where(agrees(paths, gold), free, -np.inf)
        excess = weight * (np.exp(free - log_sum(free)) - np.exp(held - log_sum(held)))
        for t, (unigrams, pairs) in enumerate(sequence):
            for o, x in unigrams:
                np.add.at(out[o, 0], paths[:, t], x * excess)
            for o, x in pairs if t > 0 else []:
                np.add.at(out[o], (1 + paths[:, t - 1], paths[:, t]), x * excess)
    return out


def finite_difference(problem, owner, row, label, local=False):
    array, at = (
        (problem.pair, (owner, row - 1, label)) if row else (problem.unigram, (owner, label))
    )
    middle, values = array[at], []
    for x in (middle + 1e-5, middle - 1e-5, middle):
        array[at] = x
        values.append(loss(problem, local))
    return (values[0] - values[1]) / 2e-5
