import subprocess
import sys

import numpy as np
import pytest

from wapyti.estimators.segmenter import SequenceSegmenter


def noisy(n):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 8, 3))
    return X, [[(t, t + 1) for t in range(8) if x[t, 0] + random.normal() > 1] for x in X]


def test_the_gap_bounds_the_distance_to_the_optimum():
    rough = SequenceSegmenter(C=20, epsilon=0.5).fit(*noisy(300))
    exact = SequenceSegmenter(C=20, epsilon=1e-3).fit(*noisy(300))
    assert rough.objective_ - rough.gap_ <= exact.objective_ <= rough.objective_
    assert rough.gap_ < 20 * 0.5 and exact.gap_ < 20 * 1e-3


def test_c_multiplies_the_mean_loss():
    X, spans = noisy(6)
    once = SequenceSegmenter(C=2, epsilon=1e-9).fit(X, spans)
    thrice = SequenceSegmenter(C=2, epsilon=1e-9).fit([*X] * 3, spans * 3)
    assert thrice.weights_ == pytest.approx(once.weights_, abs=2e-4)


def test_the_thread_count_changes_no_bit():
    one, three = (SequenceSegmenter(C=5, n_threads=n).fit(*noisy(2000)) for n in (1, 3))
    assert np.array_equal(one.weights_, three.weights_)
    assert one.objective_ == three.objective_


def test_the_iteration_limit_warns():
    with pytest.warns(RuntimeWarning, match="max_iterations=2"):
        assert SequenceSegmenter(epsilon=1e-12, max_iterations=2).fit(*noisy(50)).n_iterations_ == 2


def test_the_command_line_trains_a_pattern_model(tmp_path):
    def run(*args):
        command = [sys.executable, "-m", "wapyti", *args]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)

    # Only the transitions tell the labels of "x" apart.
    (tmp_path / "data").write_text("a A\nx C\nx A\n\nb B\nx D\nx B\n\n")
    (tmp_path / "pattern").write_text("u:%x[0,0]\nb\n")
    assert "duality gap" in run("train", "-a", "svm", "-p", "pattern", "data", "model").stderr
    rows = [line.split() for line in run("label", "-m", "model", "data").stdout.splitlines()]
    assert [row[2] for row in rows if row] == list("ACABDB")
