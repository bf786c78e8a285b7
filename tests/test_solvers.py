"""Training: each solver's optimum, the stopping rules, resuming, and refusals."""

import logging
import resource
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import naive
import numpy as np
import pytest

import wapyti
from wapyti.compiled.threads import Team
from wapyti.lattice.weights import Weights, no_weights
from wapyti.monitor import Monitor
from wapyti.objectives.likelihood.objective import Likelihood
from wapyti.options import Options
from wapyti.solvers.base import measure
from wapyti.solvers.stopping import Stopping
from wapyti.training.fit import fit

SAMPLE = Path(__file__).parent.parent / "data"
WORDS = ["u:w=%x[0,0]", "u:p=%x[-1,0]", 'u:s=%m[0,0,".?.$"]', "b"]
PAIRS = [*WORDS, '*:c=%t[0,0,"^\\u"]']


def read(name):
    blocks = (SAMPLE / name).read_text("utf-8").strip().split("\n\n")
    return [[line.split() for line in block.split("\n")] for block in blocks]


TRAIN, TEST = read("train.txt"), read("test.txt")


def accuracy(model, data=TEST):
    predicted = model.label_batch([[row[:-1] for row in rows] for rows in data])
    return wapyti.evaluate([[row[-1] for row in rows] for rows in data], predicted).accuracy


@pytest.mark.parametrize("algo", ["l-bfgs", "rprop", "rprop-", "bcd"])
@pytest.mark.parametrize("rho1", [0, 0.3])
@pytest.mark.parametrize("form", ["varying", "constant", "weighted"])
def test_solvers_meet_the_optimality_conditions(algo, rho1, form):
    pairs = "constant" if form == "constant" else "varying"
    problem = naive.generate(0, 3, 4, n=25, pairs=pairs, real=form == "weighted")
    if form == "weighted":
        problem.importance = np.linspace(0.5, 2, 25)
    options = Options(algo=algo, rho1=rho1, rho2=0.5, stopwin=0, stopeps=0, maxiter=300)
    objective = Likelihood(problem.corpus(), 5, 3, Team(1))
    w = problem.dense(*fit(objective, problem.weights(), options, Team(1), Monitor()).weights)
    problem.unigram, problem.pair = w[:, 0], w[:, 1:]
    g = naive.gradient(problem) + 0.5 * w
    assert np.abs(g + rho1 * np.sign(w))[w != 0].max() < 0.02
    assert np.abs(g)[w == 0].max(initial=0) < rho1 + 0.02


@pytest.mark.parametrize("n", [0, 1, 8, 13, 4096, 10_001])
def test_weights_are_measured_to_their_last(n):
    values = np.random.default_rng(n).integers(-3, 4, n + 8).astype(np.float32)[:n]
    expected = np.count_nonzero(values), np.abs(values).sum(), values @ values
    assert measure(Weights(np.arange(n), values), Team(2)) == expected


def test_rprop_brakes_within_its_range_of_steps():
    def first_moves(**options):
        model = wapyti.train(TRAIN, pattern=WORDS, algo="rprop", maxiter=1, **options)
        return np.abs(list(model.weights().values()))

    assert first_moves().min() < 0.05 < first_moves().max() <= 0.1 + 1e-7
    assert first_moves(stpmax=0.01).max() == pytest.approx(0.01)
    assert first_moves(stpmin=0.07).min() == pytest.approx(0.07)


@pytest.mark.parametrize("pairs", ["varying", "constant"])
def test_sgd_follows_the_cumulative_penalty(pairs):
    problem = naive.generate(1, 3, 4, n=6, n_observations=9, pairs=pairs, real=True)
    options = Options(algo="sgd-l1", rho1=0.8, eta0=0.5, alpha=0.8, maxiter=4, stopwin=0)
    got = fit(
        Likelihood(problem.corpus(), 9, 3, Team(1)), problem.weights(), options, Team(1), Monitor()
    )
    w, random = problem.dense(*problem.weights()), np.random.RandomState(0)
    paid, owed, largest = np.zeros(w.shape), 0, np.zeros(9)
    for o, x in (e for s in problem.sequences for kinds in s for kind in kinds for e in kind):
        largest[o] = max(largest[o], abs(x))
    pace = np.where(largest, largest, 1)[:, None, None] ** -2
    for step, s in enumerate(np.concatenate([random.permutation(6) for _ in range(4)])):
        one = naive.Problem(w[:, 0], w[:, 1:], [problem.sequences[s]], [problem.gold[s]], [1])
        touched, rate = np.zeros(w.shape, bool), 0.5 * 0.8 ** (step / 6)
        for t, (unigrams, pair_entries) in enumerate(one.sequences[0]):
            touched[[o for o, _ in unigrams], 0] = True
            touched[[o for o, _ in pair_entries if t], 1:] = True
        x, owed = w - pace * rate * naive.gradient(one), owed + pace * rate * 0.8 / 6
        cut = np.where(x > 0, np.maximum(0, x - owed - paid), np.minimum(0, x + owed - paid))
        w = np.where(touched & (x != 0), cut, x)
        paid += w - x
    assert (w == 0).sum() > (problem.dense(*problem.weights()) == 0).sum()
    assert problem.dense(*got.weights) == pytest.approx(w, abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"type": "memm"},
        {"algo": "sgd-l1"},
        {"algo": "sgd-l1", "type": "memm"},
        {"algo": "bcd"},
        {"algo": "rprop"},
        {"algo": "rprop", "cutoff": True},
        {"algo": "rprop-"},
        {"rho1": 0, "rho2": 1},
        {"objwin": 0, "histsz": 1},
    ],
    ids=str,
)
def test_default_runs_end_and_learn(options):
    least = 0.72 if "type" in options else 0.88  # a MEMM cannot undo a wrong field boundary
    assert accuracy(wapyti.train(TRAIN, pattern=PAIRS, **options)) > least


def test_maxent_has_no_pair_weights():
    model = wapyti.train(TRAIN, pattern=PAIRS, type="maxent")
    assert model.type == "maxent" and {previous for _, previous, _ in model.weights()} == {None}


@pytest.mark.parametrize("algo", ["l-bfgs", "rprop", "sgd-l1"])
def test_threads_do_not_change_the_model(algo):
    models = [
        wapyti.train(TRAIN, pattern=PAIRS, algo=algo, maxiter=8, nthread=n) for n in (1, 2, 5)
    ]
    assert models[0].weights() == models[1].weights() == models[2].weights()


def rare_entities(common_labels):
    random = np.random.default_rng(0)
    words = [(f"w{i}", common_labels[i % len(common_labels)]) for i in range(8)]
    data = [[list(words[i]) for i in random.integers(8, size=300)] for _ in range(40)]
    for rows in data:
        rows[random.integers(300)] = ["name", "RARE"]
    return data


@pytest.mark.parametrize("algo", ["l-bfgs", "rprop", "rprop-", "sgd-l1", "bcd"])
@pytest.mark.parametrize("common_labels", ["O", "OP"])
def test_training_leaves_its_opening_plateau(algo, common_labels):
    data = rare_entities(common_labels)
    assert accuracy(wapyti.train(data, pattern=["u:%x[0,0]", "b"], algo=algo), data) == 1


@pytest.mark.parametrize("algo", ["l-bfgs", "rprop", "rprop-", "sgd-l1", "bcd"])
def test_training_ends_where_one_label_is_the_optimum(algo, caplog):
    with caplog.at_level(logging.INFO, "wapyti"):
        model = wapyti.train(rare_entities("O"), pattern=["u", "b"], algo=algo, maxiter=1000)
    assert len(model.history) < 1000 and "stopped: " in caplog.text
    assert set(model.label([["name"]] * 3)) == {"O"}


def test_the_windows_stop_training():
    assert len(wapyti.train(TRAIN, pattern=WORDS, stopwin=3, stopeps=100, objwin=0).history) == 3
    assert len(wapyti.train(TRAIN, pattern=WORDS, stopwin=0, stopeps=100, objwin=4).history) == 4
    assert len(wapyti.train(TRAIN, pattern=WORDS, callback=lambda p: p.iteration == 2).history) == 2


def test_a_flickering_error_does_not_keep_training_going():
    stopping = Stopping(Options(algo="rprop"), [], held_out=False)
    reasons = [stopping.reason(7.0, 10.0 + i % 2, None) for i in range(50)]
    assert reasons == [None] * 49 + ["the objective no longer falls"]


def test_an_early_interruption_still_finishes_one_iteration():
    problem, monitor = naive.generate(0, 3, 4, n=25), Monitor()
    monitor.interrupted = True
    objective = Likelihood(problem.corpus(), 5, 3, Team(1))
    result = fit(objective, no_weights(), Options(algo="sgd-l1"), Team(1), monitor)
    assert len(result.history) == 1 and len(result.weights.keys) > 0


def test_errors_are_measured_on_the_development_set():
    devel = [*TEST, [["x", "UNSEEN"]]]
    model = wapyti.train(TRAIN, pattern=WORDS, devel=devel, maxiter=12)
    assert model.history[-1].token_error == pytest.approx(
        100 * (1 - accuracy(model, devel)), abs=0.1
    )


@pytest.mark.parametrize("algo", ["l-bfgs", "rprop", "rprop-"])
@pytest.mark.parametrize("done", [7, 12, 22, 29])
def test_a_resumed_run_equals_an_unbroken_one(algo, done, tmp_path):
    common, rest = {"algo": algo, "stopwin": 0, "stopeps": 0}, 40 - done
    whole = wapyti.train(TRAIN, pattern=PAIRS, maxiter=40, **common)
    half = wapyti.train(TRAIN, pattern=PAIRS, maxiter=done, sstate=tmp_path / "s", **common)
    resumed = wapyti.train(TRAIN, model=half, maxiter=rest, rstate=tmp_path / "s", **common)
    assert resumed.weights() == whole.weights()
    alone = wapyti.train(TRAIN, pattern=PAIRS, maxiter=rest, rstate=tmp_path / "s", **common)
    assert alone.weights() == whole.weights()


@pytest.mark.parametrize("scale", [1e4, 1e6])
def test_huge_values_still_give_a_model_that_loads(scale, tmp_path):
    random = np.random.default_rng(0)
    data = [
        [[str(x * scale), "ABC"[int(x * 999) % 3]] for x in xs] for xs in random.random((20, 8))
    ]
    model = wapyti.train(data, pattern=["*:%v[0,0]", "b"], algo="sgd-l1", maxiter=20)
    model.save(tmp_path / "m")
    assert max(map(abs, wapyti.load(tmp_path / "m").weights().values())) < 100 * scale


def test_weights_that_no_file_could_hold_are_refused(monkeypatch):
    monkeypatch.setattr("wapyti.training.fit.HUGE", np.inf)
    problem, options = naive.generate(0, 3, 3, scale=1e32), Options(algo="sgd-l1", rho1=0)
    objective = Likelihood(problem.corpus(), 5, 3, Team(1))
    with pytest.raises(wapyti.OptionError, match="diverged"):
        fit(objective, problem.weights(), options, Team(1), Monitor())


@pytest.mark.parametrize("histsz", [2, 5, 9])
def test_a_compact_memm_and_its_state_start_a_crf(histsz, tmp_path):
    memm = wapyti.train(TRAIN, pattern=WORDS, type="memm", compact=True, sstate=tmp_path / "s")
    crf = wapyti.train(TRAIN, model=memm, type="crf", rstate=tmp_path / "s", histsz=histsz)
    cold = wapyti.train(TRAIN, pattern=WORDS)
    assert crf.type == "crf" and crf.history[0].objective < cold.history[0].objective / 3
    assert crf.history[-1].objective < 1.1 * cold.history[-1].objective


def test_retraining_keeps_old_weights_and_adds_labels_and_patterns():
    old = wapyti.train(TRAIN, pattern=WORDS)
    data = TRAIN + [[["zzz", "NEW"]]] * 20
    new = wapyti.train(data, model=old, pattern=PAIRS)
    assert new.labels == [*old.labels, "NEW"] and new.patterns == PAIRS
    assert new.label([["zzz"]]) == ["NEW"] and new.history[0].token_error < 5


def test_retraining_from_huge_weights_recovers():
    model = wapyti.train(TRAIN, pattern=WORDS)
    a, b = model.labels[:2]
    again = wapyti.train(
        TRAIN, model=model.updated({("b", a, b): -100, ("b", b, a): 45}), stopeps=1e-4
    )
    assert again.history[-1].objective < 1.05 * model.history[-1].objective


def test_clip_keeps_zero_weights_at_zero():
    sparse = wapyti.train(TRAIN, pattern=WORDS, rho1=2)
    refined = wapyti.train(TRAIN, model=sparse, clip=True, rho1=0, rho2=0.1)
    assert (
        refined.weights().keys() == sparse.weights().keys()
        and refined.weights() != sparse.weights()
    )


@pytest.mark.parametrize("algo", ["l-bfgs", "rprop", "sgd-l1"])
def test_half_the_labels_teach_nearly_as_much(algo):
    random = np.random.default_rng(0)
    hidden = [[[word, "?" if random.random() < 0.5 else y] for word, y in rows] for rows in TRAIN]
    model = wapyti.train(hidden, pattern=PAIRS, partial="?", algo=algo)
    assert "?" not in model.labels
    assert accuracy(model) > accuracy(wapyti.train(TRAIN, pattern=PAIRS, algo=algo)) - 0.03


def test_min_count_drops_rare_observations():
    data = [[["a", "X"], ["a", "X"], ["b", "Y"], ["a", "X"], ["c", "Y"], ["c", "Y"]]]
    model = wapyti.train(data, pattern=["*:%x[0,0]"], min_count=2, rho1=0)
    assert model.parameters.observations.tolist() == [b"*:a", b"*:c"]
    assert model.label([["a"], ["c"]]) == ["X", "Y"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"algo": "bcd", "type": "memm"}, "bcd"),
        ({"algo": "bcd", "me": True}, "bcd"),
        ({"algo": "sgd-l1", "sstate": "s"}, "sstate"),
        ({"algo": "adam"}, "unknown algo"),
        ({"rho1": -1}, "rho1"),
        ({"rho2": float("nan")}, "rho2"),
        ({"stpdec": 1}, "stpdec"),
        ({"maxiter": 1.5}, "maxiter"),
        ({"rho": 1}, "unknown option"),
        ({"partial": "?", "type": "memm"}, "partial"),
    ],
    ids=str,
)
def test_bad_options_are_refused(options, cause):
    with pytest.raises(wapyti.OptionError, match=cause):
        wapyti.train(TRAIN, pattern=WORDS, **options)


def test_a_job_that_cannot_fit_names_the_costliest_pattern(monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda which: (10**9, 10**9))
    data = [[[f"w{i}", f"L{i % 150}"] for i in range(3000)]]
    with pytest.raises(wapyti.ResourceError, match=r"about \d+\.\d GB.*'\*:%x\[0,0\]'"):
        wapyti.train(data, pattern=["u:%x[0,0]", "*:%x[0,0]"], rho1=0)
    assert wapyti.train(data, pattern=["u:%x[0,0]", "*:%x[0,0]"], maxiter=1).weights()


def test_a_last_column_that_is_no_label_is_pointed_out():
    with pytest.raises(wapyti.DataError, match="does not look like a label"):
        wapyti.train([[["a", str(i)] for i in range(1000)]], pattern=WORDS)


def test_the_time_of_an_iteration_leaves_out_compiling(monkeypatch):
    clock = count(0, 10)  # each reading finds 10 seconds gone, of which 7 went on compiling
    monkeypatch.setattr("wapyti.training.fit.time", SimpleNamespace(perf_counter=clock.__next__))
    monkeypatch.setattr("wapyti.training.fit.seconds_compiling", count(0, 7).__next__)
    history = wapyti.train(TRAIN[:5], pattern=WORDS, maxiter=2).history
    assert [(step.seconds, step.total_seconds) for step in history] == [(3, 3), (3, 6)]
