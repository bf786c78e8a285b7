"""wapyti.train, wapyti.load, Model and cross_validate."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from test_solvers import SAMPLE, TEST, TRAIN, WORDS

import wapyti

ROWS = [[row[:1] for row in rows] for rows in TEST]


@pytest.fixture(scope="module")
def model():
    return wapyti.train(TRAIN, pattern=WORDS)


@pytest.fixture
def pattern(tmp_path):
    (tmp_path / "p").write_text("\n".join(WORDS))
    return tmp_path / "p"


def command(*args):
    done = subprocess.run([sys.executable, "-m", "wapyti", *map(str, args)], capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_files_lists_and_the_command_line_give_one_model(model, pattern, tmp_path):
    model.save(tmp_path / "m")
    assert command("train", "-p", pattern, SAMPLE / "train.txt") == (tmp_path / "m").read_bytes()
    rows, labels = ([[row[part] for row in rows] for rows in TRAIN] for part in (slice(1), 1))
    for other in (
        wapyti.train(SAMPLE / "train.txt", pattern=pattern),
        wapyti.train(iter(rows), labels, pattern="\n".join(WORDS)),
        wapyti.load(tmp_path / "m"),
        pickle.loads(pickle.dumps(model)),
    ):
        assert other.weights() == model.weights() and other.labels == model.labels
    printed = command("label", "-l", "-m", tmp_path / "m", SAMPLE / "test.txt").decode()
    assert printed.split() == [label for labels in model.label_batch(ROWS) for label in labels]
    model.dump(tmp_path / "dump", prec=3)
    assert command("dump", "-p", 3, tmp_path / "m") == (tmp_path / "dump").read_bytes()


def test_batches_keep_their_order_and_their_empty_sequences(model):
    sequences = [[], *ROWS[:3], [], *ROWS * 30]
    assert (
        model.label_batch(sequences)
        == [model.label(rows) for rows in sequences[:5]] + model.label_batch(ROWS) * 30
    )
    assert model.marginals([]).shape == (0, len(model.labels))


def test_threads_share_a_model(model):
    fresh = pickle.loads(pickle.dumps(model))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fresh.label, ROWS * 3)) == model.label_batch(ROWS) * 3


def test_probabilities_agree_with_each_other(model):
    rows = ROWS[0][:2]
    paths, marginals = model.nbest(rows, 10_000), model.marginals(rows)
    assert len(paths) == len(model.labels) ** 2 and sum(p for _, p in paths) == pytest.approx(1)
    best, chance = paths[0]
    share = sum(p for labels, p in paths if labels[0] == best[0])
    assert best == model.label(rows) and marginals[0, model.labels.index(best[0])] == pytest.approx(
        share
    )
    described = model.describe(rows)
    assert described["probability"] == pytest.approx(chance) and described["marginals"][
        0
    ] == pytest.approx(share)
    assert model.label(rows, post=True) == [model.labels[y] for y in marginals.argmax(axis=1)]


def test_forced_labels_and_constraints_hold(model):
    rows, force = ROWS[0][:3], [None, "I-title", None]
    assert model.label(rows, force=force, constrain="bio")[:2] == ["B-title", "I-title"]
    assert model.marginals(rows, force=force)[1, model.labels.index("I-title")] == pytest.approx(1)
    with pytest.raises(wapyti.DataError, match="sequence 0, position 0: no bio labelling"):
        model.label(rows, force=["I-title", None, None], constrain="bio")
    with pytest.raises(wapyti.DataError, match="sequence 0, position 2: the model has no label"):
        model.label(rows, force=[None, None, "nope"])


def test_updated_sets_weights(model):
    feature = ("b", model.labels[0], model.labels[1])
    assert model.updated({feature: 7.25}).weights() == {**model.weights(), feature: 7.25}
    assert model.updated({}).weights() == model.compacted().weights()


def test_pure_maxent_labels_each_row_alone():
    model = wapyti.train([[["red", "A"], ["blue", "B"]] * 5], me=True)
    assert model.label_batch([[["blue"], ["red"]], [["red"]]]) == [["B", "A"], ["A"]]


@pytest.mark.parametrize("row", ["word", [], ["two\tcells"], [3], None, ["a\n"], {"w": "a"}])
def test_bad_rows_are_located(model, row):
    with pytest.raises(wapyti.DataError, match="sequence 2, position 1"):
        model.label_batch([[["a"]], [], [["b"], row]])


@pytest.mark.parametrize(
    ("data", "labels", "cause"),
    [
        ([[{"bias": 1}]], [["A"]], "position 0: .*wapyti.CRF"),
        ([[["a"]]], [0], "sequence 0: expected a list"),
        ([[1]], [["A"]], "position 0: expected a list"),
        ([[["a"]]], [[0]], "position 0: a token or label"),
    ],
)
def test_data_of_another_shape_is_refused(data, labels, cause):
    with pytest.raises(wapyti.DataError, match=cause):
        wapyti.train(data, labels, pattern="u:%x[0,0]")


def test_help_needs_no_extra():
    code = "import sys; sys.modules['sklearn'] = None; import inspect, wapyti\n"
    code += "sys.exit('train' not in dict(inspect.getmembers(wapyti)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_cross_validation_equals_training_each_fold_apart():
    data = [*TRAIN[:90], [["odd", "B-only-once"]]]
    table = wapyti.cross_validate(data, pattern=WORDS, folds=3, maxiter=15, min_count=2).table
    gold, predicted = [], []
    for fold in range(3):
        rest = [rows for i, rows in enumerate(data) if i % 3 != fold]
        model = wapyti.train(rest, pattern=WORDS, maxiter=15, min_count=2)
        gold += [[y for _, y in rows] for rows in data[fold::3]]
        predicted += model.label_batch(data[fold::3])
    assert table.best.report.accuracy == pytest.approx(
        wapyti.evaluate(gold, predicted).accuracy, abs=0.004
    )
    assert table.best.report.labels["B-only-once"].predicted == 0


def test_no_fold_learns_from_its_test_labels():
    random = np.random.default_rng(0)
    data = [[[f"w{i}", "AB"[random.integers(2)]]] * 3 for i in range(400)]
    table = wapyti.cross_validate(
        data, pattern=["u:%x[0,0]"], grid={"rho1": [0.01, 0.1, 0.3]}
    ).table
    assert max(row.report.accuracy for row in table.rows) < 0.6


def test_cv_prints_a_table_and_saves_the_best_model(pattern, tmp_path):
    grid = ["--grid", "rho1=0.1,500", "--grid", "min-count=1,2"]
    lines = (
        command("cv", "-k", 3, "-p", pattern, *grid, SAMPLE / "train.txt", tmp_path / "m")
        .decode()
        .splitlines()
    )
    (best,) = [line.split() for line in lines if line.endswith("best")]
    assert (
        len(lines) == 5
        and lines[0].split()[:3] == ["rho1", "min_count", "accuracy"]
        and best[0] == "0.1"
    )
    wanted = wapyti.train(TRAIN, pattern=WORDS, rho1=0.1, min_count=int(best[1]))
    assert wapyti.load(tmp_path / "m").weights() == wanted.weights()


@pytest.mark.parametrize(
    "bad", [{"folds": 1}, {"folds": 10**6}, {"grid": {"me": [True]}}, {"grid": {"rho1": []}}]
)
def test_bad_searches_are_refused(bad):
    with pytest.raises(wapyti.WapytiError):
        wapyti.cross_validate(TRAIN, pattern=WORDS, **bad)
