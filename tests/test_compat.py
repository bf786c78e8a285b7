"""The adapters for other libraries' programs. python-crfsuite is the oracle for its own."""

import subprocess
import sys

import pycrfsuite as theirs
import pytest
from commands import PATTERNS, TRAIN, call
from test_crf import X, Y

import wapyti
from wapyti.compat import pycrfsuite as ours
from wapyti.compat import wapiti

ALGORITHMS = "lbfgs", "l2sgd", "ap", "pa", "arow"


def filled(trainer):
    for number, (tokens, labels) in enumerate(zip(X, Y, strict=True)):
        trainer.append(tokens if number % 2 else [[t["word"]] for t in tokens], labels, number % 3)
    return trainer


def opened(module, path):
    (tagger := module.Tagger()).open(str(path))
    return tagger


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("compat") / "model"
    filled(theirs.Trainer(params={"c1": 0.1}, verbose=False)).train(str(path))
    return path


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_parameters_are_the_same(algorithm):
    a, b = ours.Trainer(algorithm), theirs.Trainer(algorithm)
    for trainer in a, b:
        trainer.set_params({"max_iterations": "7", "feature.possible_states": True})
    assert repr(a.get_params()) == repr(b.get_params()) and a.params() == b.params()
    assert all(map(a.help, a.params()))


def test_a_held_out_group_is_scored_and_not_learnt(tmp_path):
    logs, weights = [], []
    for module in ours, theirs:
        trainer = filled(module.Trainer(params={"delta": 1e-9}, verbose=False))
        trainer.train(str(tmp_path / "m"), holdout=1)
        logs.append(trainer.logparser)
        weights.append(opened(theirs, tmp_path / "m").info().state_features)
    assert weights[0] == pytest.approx(weights[1], abs=0.01)
    assert logs[0].featgen_num_features == logs[1].featgen_num_features
    a, b = (log.last_iteration for log in logs)
    assert {y: row[:3] for y, row in a.pop("scores").items()} == {
        y: row[:3] for y, row in b["scores"].items()
    }
    for name in a.keys() - {"num", "time"}:
        assert a[name] == pytest.approx(b[name], rel=1e-3)


def test_hooks_hear_of_each_stage(capsys):
    heard = []

    class Listener(ours.Trainer):
        def on_iteration(self, log, info):
            heard.append(info["num"])

        def on_end(self, log):
            heard.append("end")

    filled(Listener("ap", {"max_iterations": 2}, verbose=False)).train("")
    assert not heard and not capsys.readouterr().out
    filled(Listener("ap", {"max_iterations": 2})).train("")
    assert heard == [1, 2, "end"] and "Number of features" in capsys.readouterr().out
    crf = wapyti.CRF("pa", pa_type=2, max_iterations=1, trainer_cls=Listener, verbose=True)
    assert crf.fit(X, Y, X, Y).training_log_.last_iteration["scores"] and heard[3:] == [1, "end"]
    assert crf.state_features_ == crf.set_params(trainer_cls=None).fit(X, Y).state_features_


def test_the_tagger_answers_and_dumps_the_same(model, tmp_path, capsys):
    a, b = ours.Tagger(), opened(theirs, model)
    with a.open_inmemory(model.read_bytes()) as same:
        assert same is a and a.labels() == b.labels() and a.info()._asdict() == vars(b.info())
        for tokens, labels in zip([*X, []], [*Y, []], strict=True):
            a.set(ours.ItemSequence(iter(tokens)))
            assert b.tag(tokens) == a.tag()
            assert a.probability(labels) == pytest.approx(b.probability(labels))
            assert a.tag() == a.tag(tokens) == b.tag(tokens)
            for t, label in enumerate(labels):
                assert a.marginal(label, t) == pytest.approx(b.marginal(label, t))
        a.dump(), a.dump(tmp_path / "a"), b.dump(str(tmp_path / "b"))
    text = (tmp_path / "b").read_text("utf-8")
    assert (tmp_path / "a").read_text("utf-8") == text == capsys.readouterr().out
    with pytest.raises(ValueError, match="not opened"):
        a.tag(X[0])


def test_an_item_sequence_shows_the_same_items():
    tokens = [{"a": "b", "c": {"d": {"e"}, "f": 2.5}, "g": False}, ["h", "h"], {}]
    a, b = ours.ItemSequence(tokens), theirs.ItemSequence(tokens)
    tokens[0].clear()
    assert (a.items(), len(a), repr(a)) == (b.items(), len(b), repr(b))


@pytest.mark.parametrize(
    "mistake",
    [
        "module.Trainer('other')",
        "trainer.select('ap', 'other')",
        "trainer.set('c', 1)",
        "trainer.append([['a']], [])",
        "trainer.append([['a']], [1])",
        "trainer.append([{'a': None}], ['A'])",
        "trainer.clear(), trainer.train('')",
        "module.Tagger().labels()",
        "module.Tagger().info()",
        "tagger.open('no such file')",
        "tagger.open(__file__)",
        "tagger.open_inmemory(b'')",
        "tagger.marginal('no such label', 0)",
        "tagger.marginal(Y[0][0], 1)",
        "tagger.probability([])",
    ],
)
def test_a_mistake_raises_the_same_class(mistake, model):
    expected = Exception
    for module in theirs, ours:
        trainer, tagger = module.Trainer(verbose=False), opened(module, model)
        tagger.set([["a"]])
        with pytest.raises(expected) as raised:
            eval(mistake, globals(), {"module": module, "trainer": trainer, "tagger": tagger})
        expected = raised.type


def test_the_adapter_needs_no_scikit_learn():
    program = (
        "import sys; sys.modules['sklearn'] = None; from wapyti.compat.pycrfsuite import Trainer; "
        "t = Trainer(); t.append([['a'], ['b']], ['A', 'B']); t.train('')"
    )
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


def test_a_python_wapiti_program_gets_the_command_lines_results(small_model, tmp_path):
    first, *others = TRAIN.strip().split(b"\n\n")
    model = wapiti.Model(patterns=PATTERNS.decode(), rho1=0.05)
    with pytest.raises(wapyti.ModelError, match="not trained"):
        model.label_sequence("Ada")
    model.add_training_sequence(first.decode())
    model.train(others)
    model.save(tmp_path / "m")
    assert (tmp_path / "m").read_bytes() == small_model.read_bytes()
    assert model.label_sequence("\n") == b""
    for options, flags in ({}, []), ({"lblpost": True, "outsc": True, "nbest": 2}, ["-psn2"]):
        model = wapiti.Model(model=bytes(small_model), encoding="latin-1", **options)
        for echo in False, True:
            command = "label", "-m", small_model, *flags, *["-l"] * (not echo)
            expected = call(*command, stdin=b"Ada\n\xe9\nYork").out
            assert model.label_sequence("Ada\n\né\nYork\n", echo) == expected[:-1]
    with pytest.raises(wapyti.OptionError, match="unknown option 'other'"):
        wapiti.Model(other=1)


def test_a_tagger_opens_a_compressed_model(tmp_path):
    wapyti.CRF().fit([[["a"], ["b"]]], [["A", "B"]]).save(path := tmp_path / "m.crfsuite.gz")
    with (tagger := ours.Tagger()).open(path):
        assert tagger.tag([["a"], ["b"]]) == ["A", "B"]
