"""Patched matrices and the gradient by rows, against enumeration and the layout for few labels."""

import naive
import numpy as np
import pytest
from test_gradient import NOTHING, evaluate, full_gradient, hide_labels

from wapyti.lattice import patches, table, transitions
from wapyti.objectives.gradient import pair_rows

FORMS = ["plain", "real", "weighted", "partial", "memm"]


@pytest.fixture
def patched(monkeypatch):
    monkeypatch.setattr(transitions, "PATCHED_LABELS", 1)
    monkeypatch.setattr(transitions, "FEWEST_SLOTS", 2)
    monkeypatch.setattr(pair_rows, "BYTES_PER_THREAD", 1 << 12)


def make_problem(form, scale=1, n=30):
    """Observation 0 is at every token, and only it and observation 1 have dense blocks."""
    real = form not in ("plain", "memm")
    problem = naive.generate(1, 17, 3, n=n, n_observations=30, scale=scale, real=real)
    random = np.random.default_rng(0)
    problem.pair[2:] *= random.random(problem.pair[2:].shape) < 0.05
    assert 0 < np.count_nonzero(problem.pair[2]) * table.FILL < 17 * 24
    for sequence in problem.sequences:
        for _, pairs in sequence:
            pairs[:] = [(0, 1.0), *(entry for entry in pairs if entry[0])]
    if form in ("weighted", "partial"):
        problem.importance = random.choice([0.5, 1, 3], n)
    if form == "partial":
        hide_labels(problem)
    return problem


@pytest.mark.parametrize("scale", [1, 12, 60])
@pytest.mark.parametrize("form", FORMS[:4])
def test_loss_and_gradient_equal_enumeration(patched, form, scale):
    problem = make_problem(form, scale)
    objective, at = evaluate(problem)
    assert objective._scratch[0].transitions.patches.split.shared.ids.tolist() == [0]
    assert at.loss == pytest.approx(naive.loss(problem), rel=1e-5)
    assert np.abs(full_gradient(problem, at) - naive.gradient(problem)).max() < 5e-5 * scale


@pytest.mark.parametrize("threshold", [0.0, 0.05, 0.5, 2.0, np.inf])
@pytest.mark.parametrize("form", FORMS)
def test_both_layouts_give_one_gradient(patched, monkeypatch, form, threshold):
    problem = make_problem(form)
    weights = problem.weights(np.float32)
    objective, at = evaluate(problem, form == "memm")
    got = at.gradient(weights, threshold)
    monkeypatch.setattr(transitions, "PATCHED_LABELS", 100)
    other, plain = evaluate(problem, form == "memm")
    wanted = plain.gradient(weights, threshold)
    assert objective._patched and not other._patched and at.errors == plain.errors
    if threshold:  # without one, a sum that cancels may be 0 in one order alone
        assert np.array_equal(got.keys, wanted.keys)
    for ours, theirs in zip(got[1:], wanted[1:], strict=True):
        difference = problem.dense(got.keys, ours) - problem.dense(wanted.keys, theirs)
        assert np.abs(difference).max() < 1e-4


@pytest.mark.parametrize("share", [patches.SHARE, 40])
def test_threads_and_earlier_weights_change_no_bit(patched, monkeypatch, share):
    monkeypatch.setattr(patches, "SHARE", share)
    problem, results = make_problem("real", n=800), []
    for sequence in problem.sequences:
        for t, (_, pairs) in enumerate(sequence):
            pairs.append((5 + t, 0.5))
    weights = problem.weights(np.float32)
    for threads in 1, 3:
        objective, at = evaluate(problem, threads=threads)
        if threads > 1:
            objective.evaluate(weights._replace(values=-weights.values))
            at = objective.evaluate(weights)
        assert objective._patched
        results.append([at.loss, *(array.tobytes() for array in at.gradient(weights, 0.5))])
    assert results[0] == results[1]


def test_no_row_may_be_needed(patched):
    assert len(evaluate(make_problem("plain"))[1].gradient(NOTHING, 1e6).keys) == 0
