"""No option is silently ignored, and no result shares state with what made it."""

import warnings

import commands
import pytest
from test_solvers import TRAIN, WORDS

import wapyti

DATA = TRAIN[:10]
X = [[{"w": word} for word in text.split()] for text in ["Ada saw Oslo", "in Oslo saw Ada"]]
Y = [["PER", "O", "LOC"], ["O", "LOC", "O", "PER"]]


@pytest.fixture
def run(tmp_path):
    (tmp_path / "p").write_bytes(commands.PATTERNS)

    def call(mode, flags):
        args = mode, "-q", "-i", 1, "-p", tmp_path / "p", *flags.split()
        return commands.call(*args, stdin=commands.TRAIN)

    return call


@pytest.mark.parametrize(
    ("mode", "flags", "unread"),
    [
        ("train", "--eta0 0.8", "--eta0"),  # though it is the default
        ("train", "-a sgd-l1 -2 1", "--rho2"),
        ("train", "-a svm -1 5", "--rho1"),
        ("train", "-a rprop -o 9", "--objwin"),
        ("train", "-a bcd --cutoff", "--cutoff"),
        ("train", "-a rprop -w 0 -e 0.1", "--stopeps"),
        ("train", "--svm-c 3", "--svm-c"),
        ("cv", "-k 2 --grid rho1=1,2 -1 3", "--rho1"),
        ("cv", "-k 2 --grid algo=bcd,rprop --eta0 1", "--eta0"),
        ("cv", "-k 2 -c", "--compact"),
        ("train", "-e 0.00001 -w 20 -j 9 -s", None),
        ("train", "-a sgd-l1 -2 0 -o 0 --eta0 0.1", None),
        ("cv", "-k 2 --grid algo=bcd,svm --svm-c 3 --grid rho1=1,2", None),
    ],
)
def test_a_flag_that_is_not_read_gets_a_warning(run, mode, flags, unread):
    lines = run(mode, flags).log.splitlines()
    assert [line.split()[1] for line in lines] == [unread] * bool(unread)


@pytest.mark.parametrize(
    ("mode", "flags", "cause"),
    [
        ("train", "--clip", "--clip .* needs a model"),
        ("cv", "--clip", "--clip"),
        ("cv", "--grid eta0=1,2", "cannot vary eta0: it is for sgd-l1, not l-bfgs"),
        ("cv", "-a svm --grid rho1=0,1", "cannot vary rho1"),
    ],
)
def test_what_would_give_no_result_is_refused(run, mode, flags, cause):
    with pytest.raises(wapyti.OptionError, match=cause):
        run(mode, flags)


def test_the_library_warns_too(caplog, monkeypatch):
    with pytest.warns(UserWarning, match="kappa has no effect: it is for bcd, not l-bfgs"):
        model = wapyti.train(DATA, pattern=WORDS, maxiter=1, kappa=2)
    with pytest.warns(UserWarning, match="rho2 has no effect"):
        wapyti.cross_validate(DATA, pattern=WORDS, folds=2, maxiter=1, algo="sgd-l1", rho2=1)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        wapyti.train(DATA, model=model, maxiter=1, min_count=2, histsz=2)
    assert "--min-count has no effect" in caplog.text


@pytest.mark.parametrize(
    ("algorithm", "name", "value"),
    [
        ("svm", "c1", 50),
        ("svm", "c2", 1),
        ("l2sgd", "c1", 1),
        ("sgd-l1", "c2", 1),
        (None, "C", 1),
        ("rprop", "num_memories", 3),
        ("rprop", "delta", 0.1),
        ("bcd", "period", 3),
        ("bcd", "min_freq", 2),
        ("sgd-l1", "all_possible_states", False),
    ],
)
def test_a_crf_refuses_what_its_algorithm_does_not_read(algorithm, name, value):
    with pytest.raises(wapyti.OptionError, match=name):
        wapyti.CRF(algorithm, **{name: value}).fit(X, Y)


def test_c_reaches_the_svm():
    small, large = (wapyti.CRF("svm", C=c).fit(X, Y).state_features_ for c in (0.01, 100))
    assert max(small.values()) < 0.02 < max(large.values())


def test_errors_that_were_not_counted_are_none(tmp_path):
    quiet, verbose = (wapyti.CRF(verbose=v).fit(X, Y).model_.history for v in (False, True))
    assert quiet[0][3:5] == (None, None) and "err=NA" in str(quiet[0])
    assert verbose[-1].token_error == 0
    wapyti.plot_training(quiet, tmp_path / "plot.png")


def spoil(value):
    """Empty or overwrite every container within, as far as it lets itself be."""
    if isinstance(value, list | dict | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            spoil(item)
        if not isinstance(value, tuple):
            value.clear()
    elif hasattr(value, "fill") and value.flags.writeable:
        value.fill(0)


def test_results_are_the_callers_own():
    crf, model = wapyti.CRF(c2=0.01).fit(X, Y), wapyti.train(DATA, pattern=WORDS, maxiter=3)
    report = wapyti.evaluate([["B-x", "O", "PAD"]], [["B-x", "B-y", "PAD"]])
    vectors, spans, rows = [[[1.0], [0.0]]], [[(0, 1, "x")]], [["a"], ["b"]]
    segmenter = wapyti.SequenceSegmenter().fit(vectors, spans)
    labeler = wapyti.SequenceLabeler(lambda x, y, t: [y[0]], n_features=2, n_labels=2)
    labeler.fit([[0]], [[1]])

    def results():
        return [
            [crf.classes_, crf.attributes_, crf.state_features_, crf.model_.labels],
            [crf.predict(X), crf.predict_marginals(X), crf.transition_features_],
            [model.labels, model.history, model.patterns, model.weights()],
            [model.label(rows), model.marginals(rows), model.nbest(rows, 2), model.describe(rows)],
            [report.labels, report.entities, report.strays, report.confusion, report.as_dict()],
            [segmenter.weights_, segmenter.types_, segmenter.predict(vectors)],
            [labeler.weights_, labeler.predict([[0]])],
        ]

    before = repr(results())
    spoil(results())
    assert repr(results()) == before and crf.state_features_ is crf.state_features_
