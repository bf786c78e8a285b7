"""Dense columns against the same values as sparse entries."""

import weakref

import numpy as np
import pytest

from wapyti import CRF, DataError
from wapyti.compiled.threads import Team
from wapyti.features import attributes, dense_columns
from wapyti.lattice.dense_rows import DenseRows
from wapyti.lattice.weights import Weights, pack
from wapyti.objectives.base import ALL_OTHERS, NO_OTHERS
from wapyti.objectives.likelihood import restricted
from wapyti.objectives.likelihood.objective import Likelihood
from wapyti.training.examples import Examples, joined

FORMS = {
    "array": lambda x, words: x,
    "singles": lambda x, words: x.astype(np.float32),
    "value": lambda x, words: [
        {"w": w, "a": w[0], "b": w[-1], "bias": 1.0, "e": row}
        for w, row in zip(words, x, strict=True)
    ],
    "keys": lambda x, words: [
        {"w": w, **{f"e{j}": v for j, v in enumerate(row.tolist()) if v or j % 2}}
        for w, row in zip(words, x, strict=True)
    ],
}


@pytest.fixture(autouse=True)
def small_limits(monkeypatch):
    monkeypatch.setattr(dense_columns, "LOT", 500)
    monkeypatch.setattr(attributes, "PIECE", 16)
    monkeypatch.setattr(attributes, "SEQUENCES_AT_ONCE", 4)
    monkeypatch.setattr(restricted, "AT_ONCE", 300)


def sample(form, width=7, n_labels=3, n=60):
    """Column 1 is large, and column 2 is 0 wherever the label is 0."""
    random, X, y = np.random.default_rng(0), [], []
    for length in random.integers(0, 40, n):
        x, labels = random.normal(size=(length, width)), random.integers(n_labels, size=length)
        x[:, 0] += labels % 3
        x[:, 1] *= 300
        x[:, 2:4] *= labels[:, None] > 0
        X.append(FORMS[form](x, [f"{k}x{k % 2}" for k in random.integers(6, size=length)]))
        y.append(list(map(str, labels)))
    return X, y


def encoded(X, y, dense, shares=None):
    data = (examples := Examples()).encode(X, y, shares, dense=dense)
    assert isinstance(data.corpus.unigrams, DenseRows) == dense
    return data, examples.model


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("width", "n_labels", "active"), [(7, 3, 1), (70, 11, 0.5), (5, 70, 0.04)])
def test_loss_and_gradient(form, width, n_labels, active):
    X, y = sample(form, width, n_labels, 120)
    X[:0], y[:0] = [[["early"]] * 600], [["0"] * 600]
    found, shares = [], np.linspace(0, 2, len(X))[::-1]
    for dense, threads in (False, 1), (True, 1), (True, 2):
        (corpus, _), model = encoded(X, y, dense, shares)
        n, random = model.observations.size, np.random.default_rng(1)
        objective = Likelihood(corpus, n, n_labels, Team(threads))
        owners, labels = np.divmod(np.flatnonzero(random.random(n * n_labels) < active), n_labels)
        values = random.normal(size=len(owners)) / 3 / objective.scales[owners]
        weights = Weights(pack(owners, labels * 0 - 1, labels), values.astype(np.float32))
        at = objective.evaluate(weights)
        gradients = [at.gradient(weights, bar) for bar in (ALL_OTHERS, NO_OTHERS, 2.0)]
        found.append([at.loss, objective.scales, *(array for g in gradients for array in g)])
    for sparse, dense, shared in zip(*found, strict=True):
        assert np.array_equal(dense, shared)
        exact = np.asarray(sparse).dtype.kind == "i"
        assert np.array_equal(dense, sparse) if exact else np.allclose(dense, sparse, 2e-3, 2e-2)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("least", [0, 0.7, 20])
def test_the_same_features_are_seen(form, least):
    keys = []
    for dense in False, True:
        (corpus, mentions), _ = encoded(*sample(form), dense)
        keys.append(
            restricted.seen_keys(corpus if least else corpus._replace(unigrams=mentions), least)
        )
    assert np.array_equal(*keys)


def test_rounding_drops_no_feature():
    X, y = [np.full((201, 4), 0.7)], [["a"] * 200 + ["b"]]
    assert ("0", "b") in CRF(min_freq=0.7).fit(X, y).state_features_


def test_sparse_attributes_keep_their_bundles():
    (corpus, _), model = encoded(*sample("value"), dense=True)
    assert len(corpus.unigrams.columns) == 7 and len(corpus.unigrams.values) == 0
    bundled, _ = Likelihood(corpus, model.observations.size, 3, Team(1))._bundled
    assert len(bundled.unigrams.ids) < len(corpus.unigrams.ids)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"c1": 0.5, "all_possible_states": True},
        {"min_freq": 3},
        {"algorithm": "rprop"},
        {"algorithm": "svm", "C": 1},
    ],
)
def test_fit(options, monkeypatch):
    X, y = sample("value")
    dense = CRF(**options).fit(X, y, X[:9], y[:9])
    monkeypatch.setattr(dense_columns, "FEWEST_COLUMNS", 1000)
    sparse = CRF(**options).fit(X, y, X[:9], y[:9])
    losses = [crf.training_log_.last_iteration["loss"] for crf in (dense, sparse)]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)
    assert dense.score(X, sparse.predict(X)) > 0.98


@pytest.mark.parametrize("algorithm", ["ap", "pa", "arow"])
def test_online_solvers_take_the_same_steps(algorithm, monkeypatch):
    X, y = sample("singles", n=20)
    encoded(X, y, dense=True)
    dense = CRF(algorithm, max_iterations=2, min_freq=1).fit(X, y).state_features_
    monkeypatch.setattr(dense_columns, "FEWEST_COLUMNS", 1000)
    sparse = CRF(algorithm, max_iterations=2, min_freq=1).fit(X, y).state_features_
    assert dict(dense) == pytest.approx(dict(sparse), rel=1e-3, abs=1e-6)


def test_sequences_that_come_one_by_one_are_joined():
    X, y = sample("keys")
    examples = Examples()
    parts = [examples.encode([x], [labels]) for x, labels in zip(X, y, strict=True) if len(x) < 30]
    dense, sparse = joined(parts, dense=True), joined(parts)
    assert len(dense.corpus.unigrams.columns) == 7
    for least, field in (0, "mentions"), (5, None):
        corpora = [
            d.corpus._replace(unigrams=d.mentions) if field else d.corpus for d in (dense, sparse)
        ]
        assert np.array_equal(*(restricted.seen_keys(corpus, least) for corpus in corpora))


def test_prediction_goes_in_batches():
    crf, X = CRF().fit([np.eye(2)], [["a", "b"]]), [np.eye(2)] * 9000
    assert crf.predict(X) == [["a", "b"]] * 9000
    with pytest.raises(DataError, match="sequence 9000: expected a list"):
        crf.predict([*X, 7])


def test_a_long_sequence_is_read_in_pieces():
    X, y = sample("array")
    crf = CRF(max_iterations=5).fit(X, y)
    assert crf.predict(X) == [crf.predict_single(x) for x in X]
    bad = np.ones((50, 7))
    bad[37, 2] = np.nan
    with pytest.raises(DataError, match="sequence 60, position 37: 2 is nan"):
        crf.fit([*X, bad], [*y, ["0"] * 50])


def test_a_generator_is_consumed_as_it_comes():
    class Tokens(list):
        __hash__ = object.__hash__

    alive, counts = weakref.WeakSet(), []

    def sequences():
        for i in range(50):
            alive.add(tokens := Tokens([{"w": str(i)}]))
            counts.append(len(alive))
            yield tokens

    CRF(max_iterations=1).fit(sequences(), (["a"] for _ in range(50)))
    assert max(counts) <= attributes.SEQUENCES_AT_ONCE + 2
