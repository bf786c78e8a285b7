"""wapyti.CRF, beside sklearn-crfsuite and inside scikit-learn."""

import pickle

import numpy as np
import pytest
import sklearn_crfsuite
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from test_solvers import TRAIN

import wapyti


def features(sequences):
    def token(word):
        nested = {"ends": [word[-1], word[-2:]], "shape": {"digit": word.isdigit()}}
        return {
            "bias": 1.0,
            "word": word.lower(),
            "title": word.istitle(),
            "size": len(word) / 8,
            **nested,
        }

    return [[token(word) for word in words] for words in sequences]


WORDS = [[word for word, _ in rows] for rows in TRAIN[:40]]
X, Y = features(WORDS), [[label for _, label in rows] for rows in TRAIN[:40]]


def assert_same_weights(a, b, tolerance):
    for name in ("state_features_", "transition_features_"):
        ours, theirs = getattr(a, name), getattr(b, name)
        assert max(abs(ours.get(k, 0) - theirs.get(k, 0)) for k in {*ours, *theirs}) < tolerance


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"c1": 0.2, "c2": 0.3},
        {"c1": 0.2, "c2": 0.3, "all_possible_transitions": True},
        {"all_possible_states": True},
        {"all_possible_states": True, "all_possible_transitions": True},
        {"min_freq": 3},
    ],
    ids=str,
)
def test_the_optimum_is_crfsuites(settings):
    ours = wapyti.CRF(delta=1e-8, **settings).fit(X, Y)
    theirs = sklearn_crfsuite.CRF(delta=1e-8, **settings).fit(X, Y)
    assert_same_weights(ours, theirs, 0.02)
    assert ours.classes_ == theirs.classes_
    assert ours.score(X, Y) == pytest.approx(theirs.score(X, Y), abs=0.003)
    assert ours.predict_marginals(X)[3][2] == pytest.approx(
        theirs.predict_marginals_single(X[3])[2], abs=0.005
    )


def test_lists_flat_dicts_and_nested_dicts_mean_the_same():
    forms = [
        lambda w: [f"w:{w}"],
        lambda w: {"w": w, "off": False},
        lambda w: {"w": {w: True}},
        lambda w: {"w": (w,)},
    ]
    models = [
        wapyti.CRF(max_iterations=5).fit([list(map(form, ws)) for ws in WORDS], Y) for form in forms
    ]
    for model in models[1:]:
        assert_same_weights(model, models[0], 1e-3)


def test_a_sample_weight_counts_like_copies():
    weights = np.arange(40) % 3
    copies = np.repeat(np.arange(40), weights)
    weighted = wapyti.CRF(delta=1e-8).fit([[], *X], [[], *Y], sample_weight=[5, *weights])
    assert_same_weights(
        weighted, wapyti.CRF(delta=1e-8).fit([X[i] for i in copies], [Y[i] for i in copies]), 0.02
    )


def test_a_warm_start_goes_on():
    crf = wapyti.CRF(c1=0.1, max_iterations=10, warm_start=True).fit(X, Y)
    reached = crf.model_.history[-1].objective
    assert crf.fit(X, Y).model_.history[0].objective < reached
    assert "NEW" in crf.fit([*X, [["z"]]], [*Y, ["NEW"]]).classes_


@pytest.mark.parametrize("algorithm", ["l2sgd", "rprop", "sgd-l1", "bcd", "svm"])
def test_other_algorithms_learn(algorithm):
    assert wapyti.CRF(algorithm, max_iterations=30).fit(X, Y, X, Y).score(X, Y) > 0.8


def test_it_works_inside_scikit_learn():
    pipeline = make_pipeline(FunctionTransformer(features), wapyti.CRF(max_iterations=20))
    search = GridSearchCV(clone(pipeline), {"crf__c1": [0.01, 1000]}, cv=2).fit(WORDS, Y)
    assert search.best_params_ == {"crf__c1": 0.01}
    copy = pickle.loads(pickle.dumps(search.best_estimator_))
    assert copy.predict([[], *WORDS]) == [[], *search.predict(WORDS)]
    with pytest.raises(NotFittedError):
        wapyti.CRF().predict(X)


def test_predictions_can_be_cross_validated():
    predicted = cross_val_predict(wapyti.CRF(max_iterations=5), X, Y, cv=2)
    assert list(map(len, predicted)) == list(map(len, Y))


def test_size_is_that_of_the_saved_model(tmp_path):
    crf = wapyti.CRF(max_iterations=5).fit(X, Y)
    crf.save(tmp_path / "m.crfsuite")
    assert crf.size_ == (tmp_path / "m.crfsuite").stat().st_size


def test_an_error_names_the_bad_item():
    with pytest.raises(wapyti.DataError, match=r"got \{'lemma': None\}"):
        wapyti.CRF().fit([[{"word": "a" * 99, "lemma": None}]], [["A"]])


@pytest.mark.parametrize(
    "token", ["word", {"a": None}, {"a": float("nan")}, [1], {1: 2.0}, {"a": [None]}]
)
def test_bad_tokens_are_located(token):
    with pytest.raises(wapyti.DataError, match="sequence 1, position 1"):
        wapyti.CRF().fit([[{"a": 1}], [{"a": 1}, token]], [["A"], ["A", "B"]])


@pytest.mark.parametrize("y", [[["A"]], [["A"], []], [["A"], [1]]])
def test_bad_labels_are_refused(y):
    with pytest.raises(wapyti.DataError):
        wapyti.CRF().fit([[["a"]], [["b"]]], y)
