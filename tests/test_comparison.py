"""eval --against, and its paired tests."""

import itertools
import json
import random

import numpy as np
import pytest
from commands import call

import wapyti
from wapyti.errors import DataError

NEW = b"a B-x B-x\nb I-x I-x\n\n\nc O B-x\nd B-y B-y\n"
OLD = b"a B-x B-x\nb I-x O\n\nc O O\nd B-y B-z\n"


def test_what_was_fixed_and_what_broke(put):
    new, old = put("new", NEW), put("old", OLD)
    scores = json.loads(call("eval", "--json", new, "--against", old).out)
    assert scores == wapyti.compare_files(new, old).as_dict()
    assert (scores["fixed"], scores["broken"]) == (2, 1)
    assert (scores["accuracy"], scores["old"]["accuracy"]) == (0.75, 0.5)
    assert scores["changes"]["O"] == {"fixed": 0, "broken": 1, "old_f1": 2 / 3, "new_f1": 0}
    assert scores["broken_tokens"] == [
        {"line": 5, "sequence": 1, "position": 0, "token": "c", "gold": "O", "predicted": "B-x"}
    ]
    text = call("eval", "--against", old, stdin=NEW).out.decode()
    assert "<stdin>:5: c: O became B-x" in text and "2 fixed and 1 broken" in text


@pytest.mark.parametrize("seed", range(4))
def test_p_values_agree_with_trying_every_swap(seed):
    rng, labels = random.Random(seed), ["O", "B-a", "I-a"]
    gold = [rng.choices(labels, k=6) for _ in range(7)]
    sides = [
        [[y if rng.random() < skill else rng.choice(labels) for y in ys] for ys in gold]
        for skill in (0.8, 0.5)
    ]
    gaps = []
    for swaps in itertools.product((0, 1), repeat=len(gold)):
        a, b = (
            wapyti.evaluate(gold, [sides[swap ^ k][s] for s, swap in enumerate(swaps)])
            for k in (0, 1)
        )
        gaps.append([abs(a.accuracy - b.accuracy), abs(a.f1 - b.f1)])
    exact = (np.array(gaps) >= np.array(gaps[0]) - 1e-9).mean(axis=0)
    found = wapyti.compare(gold, *sides)
    assert [found.p_value, found.f1_p_value] == pytest.approx(exact, abs=0.02)
    assert found.as_dict() == wapyti.compare(gold, *sides).as_dict()


def test_the_test_is_over_sequences():
    gold = [["A"] * 200, ["B"]]
    assert wapyti.compare(gold, gold, [["B"] * 200, ["B"]]).p_value == 1
    assert wapyti.compare(gold, gold, gold).p_value == 1


@pytest.mark.parametrize(
    ("old", "cause"),
    [
        (OLD.replace(b"c O", b"e O"), r"new:5: the token differs from \S*old:4"),
        (OLD.replace(b"c O", b"c B-y"), "new:5: the gold label, 'O', differs"),
        (OLD.replace(b"\n\n", b"\n"), "new:5: the sequence break differs"),
        (OLD + b"e O O\n", r"old:6: \S*new ends before"),
    ],
)
def test_outputs_for_other_data_are_refused(old, cause, put):
    with pytest.raises(DataError, match=cause):
        wapyti.compare_files(put("new", NEW), put("old", old))
