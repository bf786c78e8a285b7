import pickle
from itertools import product

import numpy as np
import pytest

from wapyti.errors import DataError, ModelError, OptionError
from wapyti.estimators.labeler import SequenceLabeler

MOVES = np.roll(np.eye(3), 1, axis=1) * 0.85 + 0.05
EMITS = (np.eye(3) + np.roll(np.eye(3), 1, axis=1)) / 2


def hmm_features(x, labels, t):
    yield 9 + 3 * labels[0] + x[t]
    if len(labels) > 1:
        yield 3 * labels[1] + labels[0]


def hmm_sample(n):
    random, X, y = np.random.default_rng(0), [], []
    for length in random.integers(3, 23, n):
        steps = random.choice(3, length, p=MOVES[0])
        y.append((random.integers(3) + steps.cumsum()) % 3)
        X.append((y[-1] + random.integers(2, size=length)) % 3)
    return X, y


def hmm(**options):
    return SequenceLabeler(hmm_features, n_features=18, n_labels=3, **options)


def tied(x, labels, t):
    return [(hash((x[t], *labels)) % 11, 0.5 + x[t]), (sum(labels) % 11, -1.5), labels[0]]


def no_rise(x, labels, t):
    return x[t] == 1 and labels[0] == 2 and labels[-1] != 1


def totals(x, order):
    """Every legal labelling, with its feature vector."""
    found = {}
    for y in product(range(3), repeat=len(x)):
        histories = [y[max(0, t - order) : t + 1][::-1] for t in range(len(x))]
        if not any(no_rise(x, labels, t) for t, labels in enumerate(histories)):
            found[y] = np.zeros(11)
            for t, labels in enumerate(histories):
                *pairs, bare = tied(x, labels, t)
                for index, value in [*pairs, (bare, 1)]:
                    found[y][index] += value
    return found


@pytest.mark.parametrize("order", range(4))
def test_prediction_matches_enumeration(order):
    random = np.random.default_rng(order)
    w = random.normal(size=11)
    model = SequenceLabeler(tied, n_features=11, n_labels=3, order=order, reject=no_rise, weights=w)
    X = [random.integers(3, size=n).tolist() for n in (0, 1, 2, 3, 4, 5, 6, 0)]
    for x, y in zip(X, model.predict(X), strict=True):
        vectors = totals(x, order)
        assert vectors[tuple(y)] @ w == pytest.approx(max(v @ w for v in vectors.values()))


@pytest.mark.parametrize("n_nonnegative", [0, 7])
@pytest.mark.parametrize("order", range(4))
def test_training_matches_an_explicit_program(order, n_nonnegative):
    optimize = pytest.importorskip("scipy.optimize")
    random, loss = np.random.default_rng(order), [1, 0.5, 2]
    X = [random.integers(3, size=n).tolist() for n in (1, 3, 4, 4)]
    y, rows, costs = [], [], []
    for s, x in enumerate(X):
        vectors = totals(x, order)
        y.append(list(vectors)[random.integers(len(vectors))])
        for other, vector in vectors.items():
            rows.append(np.append(vectors[y[-1]] - vector, np.eye(4)[s]))
            costs.append(sum(loss[a] for a, b in zip(y[-1], other, strict=True) if a != b))
    best = optimize.minimize(
        lambda z: z[:11] @ z[:11] / 2 + 2 * z[11:].mean(),
        np.append(np.zeros(11), np.full(4, 10.0)),
        bounds=[(0 if j < n_nonnegative else None, None) for j in range(15)],
        constraints=optimize.LinearConstraint(np.array(rows), costs),
        method="SLSQP",
        options={"ftol": 1e-11, "maxiter": 500},
    )
    model = SequenceLabeler(tied, n_features=11, n_labels=3, order=order, reject=no_rise, loss=loss)
    model.n_nonnegative, model.C, model.epsilon = n_nonnegative, 2, 1e-9
    assert model.fit(X, y).objective_ == pytest.approx(best.fun, abs=1e-6)
    assert model.weights_ == pytest.approx(best.x[:11], abs=1e-3)


def test_cross_validation_is_as_accurate_as_the_true_hmm():
    X, y = hmm_sample(1000)
    with np.errstate(divide="ignore"):
        truth = hmm(weights=np.log(np.append(MOVES, EMITS))).score(X, y)
    counts = hmm(C=4).cross_validate(X, y, 4)
    assert counts.sum() == sum(map(len, y))
    assert truth == pytest.approx(0.88, abs=0.015)
    assert counts.trace() / counts.sum() == pytest.approx(truth, abs=0.01)


def test_folds_leave_the_remainder_untested():
    X, y = hmm_sample(11)
    assert hmm().cross_validate(X, y, 3).sum() == sum(map(len, y[:9]))


def test_a_feature_may_come_in_parts():
    def split(x, labels, t):
        return [(j, part) for j in hmm_features(x, labels, t) for part in (0.25, 1.5, -0.75)]

    X, y = hmm_sample(30)
    parts = SequenceLabeler(split, n_features=18, n_labels=3, C=4, epsilon=1e-8).fit(X, y)
    assert parts.weights_ == pytest.approx(hmm(C=4, epsilon=1e-8).fit(X, y).weights_, abs=1e-6)


def test_ties_go_low_and_the_confusion_matrix_has_gold_rows():
    counts = hmm(weights=np.zeros(18)).confusion_matrix([[0, 1, 2]], [[1, 2, 7]])
    assert counts.tolist() == [[0, 0, 0], [1, 0, 0], [1, 0, 0]]


def test_saving_and_pickling(tmp_path):
    X, y = hmm_sample(20)
    model = hmm(loss=np.array([1.0, 2, 3])).fit(X, y)
    model.save(tmp_path / "m")
    loaded = SequenceLabeler.load(tmp_path / "m", hmm_features)
    assert loaded.loss == [1, 2, 3]
    assert loaded.predict(X) == pickle.loads(pickle.dumps(model)).predict(X) == model.predict(X)
    hmm(reject=no_rise, weights=np.zeros(18)).save(tmp_path / "m")
    with pytest.raises(ModelError, match="reject function"):
        SequenceLabeler.load(tmp_path / "m", hmm_features)


def test_errors_name_the_place():
    with pytest.raises(DataError, match="sequence 1, position 1: index"):
        hmm().fit([[0], [0, 9]], [[0], [0, 0]])
    with pytest.raises(DataError, match="sequence 0, position 1: the label"):
        hmm().fit([[0, 0]], [[0, 3]])
    with pytest.raises(DataError, match="sequence 0, position 1: the gold labels are rejected"):
        hmm(reject=no_rise).fit([[0, 1]], [[0, 2]])
    with pytest.raises(DataError, match="sequence 1, position 2: every labelling"):
        hmm(reject=lambda x, labels, t: t == 2, weights=np.zeros(18)).predict([[0], [0] * 4])
    with pytest.raises(OptionError, match="shape"):
        hmm(weights=[1])
    with pytest.raises(ModelError, match="no weights"):
        hmm().predict([[0]])


def mixed(x, labels, t):
    """It takes numbers or arrays."""
    return [(x[t] + 3 * labels[-1], 0.5 * x[t]), (sum(labels) % 11, -1.5), labels[0], 10]


def no_rises(x, labels, t):
    return (x[t] == 1) & (labels[0] == 2) & (labels[-1] != 1)


@pytest.mark.parametrize("reject", [None, no_rises])
@pytest.mark.parametrize("order", range(4))
def test_vectorized_functions_give_the_same_model(order, reject, monkeypatch):
    monkeypatch.setattr("wapyti.estimators.listing.CELLS_AT_ONCE", 40)
    random = np.random.default_rng(order)
    X = [random.integers(3, size=n) for n in (0, 1, 2, 9, 30)]
    y = [random.integers(2, size=len(x)) for x in X]
    options = {"n_features": 11, "n_labels": 3, "order": order, "reject": reject, "C": 1}
    one, many = (SequenceLabeler(mixed, vectorized=v, **options).fit(X, y) for v in (False, True))
    assert many.weights_ == pytest.approx(one.weights_)
    assert many.predict(X) == one.predict(X) == pickle.loads(pickle.dumps(many)).predict(X)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (lambda x, labels, t: [t * 0.5], "position 0: expected integer"),
        (lambda x, labels, t: [np.arange(7)], "position 0: expected integer"),
        (lambda x, labels, t: t + labels[0], "position 0: .* not a list"),
        (lambda x, labels, t: [t + labels[0]], "position 2: index 4"),
    ],
)
def test_faults_of_vectorized_functions(features, message):
    model = SequenceLabeler(features, n_features=4, n_labels=3, vectorized=True, weights=[0] * 4)
    with pytest.raises(DataError, match=f"sequence 1, {message}"):
        model.predict([[], [0, 0, 0]])


@pytest.mark.parametrize("order", range(4))
def test_only_histories_of_legal_labellings_are_asked_for(order):
    x, asked = [1, 0, 1, 1, 2], []

    def features(x, labels, t):
        asked.append((t, labels))
        return ()

    model = SequenceLabeler(
        features, n_features=1, n_labels=3, order=order, reject=no_rise, weights=[0]
    )
    model.predict_single(x)
    legal = {(t, y[max(0, t - order) : t + 1][::-1]) for y in totals(x, order) for t in range(5)}
    assert sorted(asked) == sorted(legal)
