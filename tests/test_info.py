"""info, against counts from training each pattern alone."""

import json

import pytest
from commands import TRAIN, call, model_text

import wapyti

ROWS = [
    [line.split() for line in rows.split("\n")] for rows in TRAIN.decode().strip().split("\n\n")
]
ALIKE = ["u", "u:%x[0,0]", "u:%x[0,0]/%x[1,0]", "u:w=%X[0,0]", 'u:%t[0,0,"^\\u"]', "u:%x[0,0]!"]


@pytest.mark.parametrize("me", [False, True])
def test_each_observation_counts_for_the_pattern_that_made_it(me):
    patterns = [*ALIKE, "b", "b:%x[-1,0]", "*%x[0,0]+%x[1,0]+%x[2,0]", "*%x[0,0]"]
    model = wapyti.train(ROWS, pattern=patterns, rho1=0.01, maxiter=5, me=me)
    about, weights = wapyti.info(model), model.weights()
    for pattern, found in zip(patterns, about.patterns, strict=True):
        alone = wapyti.train(ROWS, pattern=[pattern], maxiter=1, me=me).parameters
        names = {name.decode() for name in alone.observations.tolist()}
        assert found == (pattern, len(names), sum(key[0] in names for key in weights), False)
    assert (about.weights, about.me, about.columns) == (len(weights), me, [0])


def test_dead_and_shared_patterns_show(put):
    patterns = [b"%unicode", b"u%x[0,0]", b"u%x[-1,3]", b"b"]
    model = put("m", model_text(patterns, [b"B-x", b"O"], [b"ua", b"b"], {1: 2}, 1, last_column=3))
    assert json.loads(call("info", "--json", model).out) == {
        "type": "memm",
        "me": False,
        "labels": ["B-x", "O"],
        "scheme": "bio",
        "observations": 2,
        "features": 6,
        "weights": 1,
        "columns": [0, 3],
        "switches": ["%unicode"],
        "patterns": [
            {"pattern": "u%x[0,0]", "observations": 1, "weights": 1, "shared": True},
            {"pattern": "u%x[-1,3]", "observations": 1, "weights": 1, "shared": True},
            {"pattern": "b", "observations": 1, "weights": 0, "shared": False},
        ],
    }
    assert call("info", model).out.split()[-4:] == [b"b", b"1", b"0", b"dead"]


def test_a_model_without_patterns_reads_every_column():
    about = wapyti.info(wapyti.train([[["ua", "A"], ["ub", "B"]]], rho1=0))
    assert (about.columns, about.patterns, about.observations) == (None, [], 2)
    assert "Columns       all" in str(about)
