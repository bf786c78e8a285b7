"""The functions on arrays of scores, against a sum over every path."""

import itertools

import numpy as np
import pytest

import wapyti

NAMES = ["O", "B-x", "I-x"]


def every_path(scores, transitions, start, end):
    totals = {}
    for y in itertools.product(range(scores.shape[1]), repeat=len(scores)):
        total = scores[range(len(y)), y].sum() + transitions[y[:-1], y[1:]].sum()
        totals[y] = total + start[y[0]] + end[y[-1]]
    return {y: total for y, total in totals.items() if total > -np.inf}


@pytest.mark.parametrize("scale", [1, 1000])
@pytest.mark.parametrize("seed", range(12))
def test_all_four_agree_with_enumeration(seed, scale):
    random, n = np.random.default_rng(seed), 1 + seed % 4
    scores, transitions, start, end = (
        scale * random.normal(size=s) for s in [(n, 3), (3, 3), 3, 3]
    )
    scores[0, 0], transitions[1, 0] = -np.inf, -np.inf
    how, totals = {"start": start, "end": end}, every_path(scores, transitions, start, end)
    if seed % 3:
        how |= {"labels": NAMES, "constrain": "bio", "force": [None] * (n - 1) + ["B-x"]}
        legal = [y for y in totals if y[-1] == 1 and (0, 2) not in itertools.pairwise((0, *y))]
        totals = {y: totals[y] for y in legal}
    log_z, expected = np.logaddexp.reduce(list(totals.values())), np.zeros((n, 3))
    for y, total in totals.items():
        expected[range(n), y] += np.exp(total - log_z)
    ranked = sorted(totals, key=totals.get, reverse=True)
    spelt = [[NAMES[i] if seed % 3 else i for i in y] for y in ranked]
    assert wapyti.best_path(scores, transitions, **how) == spelt[0]
    assert wapyti.log_partition(scores, transitions, **how) == pytest.approx(log_z)
    assert wapyti.marginals(scores, transitions, **how) == pytest.approx(expected, abs=1e-9)
    paths, chances = zip(*wapyti.nbest_paths(scores, transitions, 99, **how), strict=True)
    assert list(paths) == spelt
    assert chances == pytest.approx([np.exp(totals[y] - log_z) for y in ranked])


def test_a_batch_is_its_sequences_and_the_input_is_left_alone():
    random, lengths = np.random.default_rng(0), [5, 0, 2]
    batch, transitions = random.normal(size=(3, 5, 40)).astype("f"), random.normal(size=(40, 40))
    batch[2, 2:], transitions[3] = np.nan, np.finfo("f").min
    parts, before = [x[:n] for x, n in zip(batch, lengths, strict=True)], transitions.copy()
    for function, more in [
        (wapyti.best_path, ()),
        (wapyti.nbest_paths, (3,)),
        (wapyti.marginals, ()),
        (wapyti.log_partition, ()),
    ]:
        alone = [function(part, transitions, *more) for part in parts]
        np.testing.assert_equal(function(batch, transitions, *more, lengths=lengths), alone)
        np.testing.assert_equal(function(parts, transitions, *more), alone)
    assert (transitions == before).all()
    assert wapyti.nbest_paths(parts[1], None, 2) == [([], 1.0)]
    assert wapyti.best_path(parts[0].tolist()) == parts[0].argmax(axis=1).tolist()


@pytest.mark.parametrize("function", ["best_path", "marginals"])
@pytest.mark.parametrize(
    ("scores", "how", "cause"),
    [
        ([1.0, 2.0], {}, "shape"),
        ([[1.0], [1.0, 2.0]], {}, "scores"),
        ([["a"]], {}, "numbers"),
        ([[[0, 0]], [[0, 0], [0, np.nan]]], {}, "sequence 1, position 1: .*nan"),
        ([[0, 0]], {"transitions": np.zeros((3, 3))}, r"shape \(2, 2\)"),
        ([[0, 0]], {"end": [0, np.inf]}, "end: .*inf"),
        ([[0, 0]] * 2, {"transitions": np.full((2, 2), -np.inf)}, "every path is forbidden"),
        ([[0, -np.inf]], {"force": [1]}, "every path is forbidden"),
        ([[0, 0]], {"force": [2]}, "no label 2"),
        ([[0, 0]], {"constrain": "bio"}, "needs the names"),
        ([[[0, 0]]], {"lengths": [2]}, "its length, 2"),
    ],
)
def test_bad_input_is_refused(function, scores, how, cause):
    with pytest.raises(wapyti.WapytiError, match=cause):
        getattr(wapyti, function)(scores, **how)
