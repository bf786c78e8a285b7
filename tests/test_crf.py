"""wapyti.CRF, beside sklearn-crfsuite and inside scikit-learn."""

import functools
import inspect
import pickle
import sys
from types import SimpleNamespace

import numpy as np
import pycrfsuite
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


@pytest.mark.parametrize("weight", [0, 1e-30])
def test_data_without_weight_is_refused_for_that(weight):
    with pytest.raises(wapyti.DataError, match="whose weight is at least"):
        wapyti.CRF().fit(X, Y, sample_weight=[weight] * len(X))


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


def test_the_parameters_are_sklearn_crfsuites_in_their_order():
    ours, theirs = (
        inspect.signature(m.CRF).parameters.values() for m in (wapyti, sklearn_crfsuite)
    )
    assert [(p.name, p.default) for p in ours if p.kind != p.KEYWORD_ONLY] == [
        (p.name, p.default) for p in theirs
    ]


@pytest.mark.parametrize(
    ("algorithm", "name"),
    [("ap", "c2"), ("l2sgd", "c1"), ("lbfgs", "C"), ("arow", "averaging"), ("bcd", "min_freq")],
)
def test_a_parameter_of_another_algorithm_is_refused(algorithm, name):
    with pytest.raises(wapyti.OptionError, match=f"{name} works with .*, not {algorithm}"):
        wapyti.CRF(algorithm, **{name: 1}).fit(X, Y)


def test_a_loose_epsilon_stops_early_and_a_line_search_only_warns():
    with pytest.warns(UserWarning, match="linesearch has no effect"):
        loose = wapyti.CRF(epsilon=0.5, linesearch="Backtracking").fit(X, Y)
    assert len(loose.training_log_.iterations) < len(wapyti.CRF().fit(X, Y).model_.history)


def test_generators_and_item_sequences_are_sequences():
    plain = wapyti.CRF(max_iterations=3).fit(X, Y)
    labels = (iter([label.encode() for label in labels]) for labels in Y)
    lazy = wapyti.CRF(max_iterations=3).fit(map(iter, X), labels)
    assert lazy.state_features_ == plain.state_features_
    flat = [[{"word": token["word"]} for token in tokens] for tokens in X]
    assert lazy.predict(map(pycrfsuite.ItemSequence, flat)) == plain.predict(flat)
    assert b"wapyti" not in pickle.dumps([plain.predict(X), plain.predict_marginals(X)])


def test_every_way_of_storing_keeps_the_estimator(tmp_path):
    crf = wapyti.CRF(c1=np.float64(0.1), max_iterations=9).fit(X, Y, X, Y)
    crf.save(tmp_path / "m"), crf.save(tmp_path / "m.crfsuite")
    stored = pickle.dumps(crf)
    assert stored.count(b"wapyti") == 1 and pickle.loads(stored).training_log_ == crf.training_log_
    whole = [pickle.loads(stored), wapyti.CRF.load(tmp_path / "m")]
    assert all(copy.get_params() == crf.get_params() for copy in whole)
    written = clone(crf).set_params(model_filename=tmp_path / "written").fit(X, Y)
    for path in tmp_path / "m.crfsuite", written.modelfile.name, crf.modelfile.name:
        whole += [wapyti.CRF.load(path), wapyti.CRF(model_filename=path)]
        assert sklearn_crfsuite.CRF(model_filename=str(path)).predict(X).tolist() == crf.predict(X)
    for copy in whole:
        assert copy.state_features_ == crf.state_features_ and copy.predict(X) == crf.predict(X)
    assert wapyti.load(tmp_path / "m").label_batch(X) == crf.predict(X)


def test_a_model_with_patterns_is_no_estimator(small_model, tmp_path):
    with pytest.raises(wapyti.ModelError, match="has patterns"):
        wapyti.CRF.load(small_model)
    wapyti.train([[["ua", "b1", "A"], ["ub", "b2", "B"]]], rho1=0).save(tmp_path / "m")
    with pytest.raises(wapyti.ModelError, match="label pairs"):
        wapyti.CRF.load(tmp_path / "m")


def test_attributes_follow_the_fit_and_cannot_spoil_it():
    crf = wapyti.CRF(max_iterations=3)
    assert crf.tagger_ is crf.classes_ is crf.state_features_ is crf.training_log_ is None
    before, states = crf.fit(X, Y).predict(X), crf.state_features_
    assert crf.state_features_ is states and crf.tagger_.tag(X[0]) == before[0]
    assert crf.attributes_ == list(crf.tagger_.info().attributes)
    crf.classes_.clear(), crf.attributes_.clear(), states.clear(), crf.tagger_.close()
    assert crf.predict(X) == before and crf.classes_ and crf.num_attributes_
    assert crf.fit(X, Y).state_features_ and crf.tagger_.labels() == crf.classes_


def test_eli5_is_told_of_the_class_whenever_it_was_imported(monkeypatch):
    crf, explain = wapyti.CRF(), functools.singledispatch(lambda estimator: "unknown")
    eli5 = SimpleNamespace(
        explain_weights=explain, explain_weights_sklearn_crfsuite=lambda _: "CRF"
    )
    monkeypatch.setitem(sys.modules, "eli5", eli5)
    assert explain(crf) == "CRF"


def test_the_segmenter_and_the_labeler_can_be_searched():
    vectors = [np.eye(2)[[0, 1, 1, 0][: 3 + n % 2]] for n in range(6)]
    search = GridSearchCV(wapyti.SequenceSegmenter(), {"window_size": [1, 3]}, cv=2)
    search.fit(vectors, [[(1, 2), (2, 3)], [(1, 3)]] * 3)
    assert search.best_estimator_.window_size == search.best_params_["window_size"]
    assert search.predict(vectors[:2]) == [[(1, 2), (2, 3)], [(1, 3)]] and search.best_score_ == 1
    labeler = wapyti.SequenceLabeler(lambda x, y, t: [2 * x[t] + y[0]], n_features=4, n_labels=2)
    sequences = [[0, 1, 1], [1, 0]] * 2
    search = GridSearchCV(labeler, {"loss": [[0, 0], [1, 1]]}, cv=2).fit(sequences, sequences)
    assert search.best_score_ == 1 and search.predict([[1, 0, 1]]) == [[1, 0, 1]]
    with pytest.raises(wapyti.ModelError, match="no weights"):
        clone(search.best_estimator_).predict(sequences)


def test_one_sequence_has_the_marginals_that_it_has_among_many():
    crf = wapyti.CRF(max_iterations=10).fit(X, Y)
    for tokens in X[0], [], X[1][:1], X[2] * 300, X[3]:
        rows = crf.predict_marginals([X[4], tokens])[1]
        assert crf.predict_marginals_single(tokens) == [pytest.approx(row) for row in rows]
        assert crf.model_.marginals(tokens).shape == (len(tokens), len(crf.classes_))
