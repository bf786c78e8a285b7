"""update --add."""

import pytest
from commands import call, model_text

import wapyti
from wapyti.errors import ModelError


def test_observations_are_added_only_when_asked(small_model, put):
    patch = b"u:w=oslo # B-where 30\n*:cap=false O B-who 1\nu:w=oslo # O -2\n"
    with pytest.raises(ModelError, match="no observation 'u:w=oslo'; --add"):
        call("update", "-m", small_model, stdin=patch)
    old = wapyti.load(small_model)
    new = wapyti.load(put("new", call("update", "--add", "-m", small_model, stdin=patch).out))
    changes = {
        ("u:w=oslo", None, "B-where"): 30,
        ("*:cap=false", "O", "B-who"): 1,
        ("u:w=oslo", None, "O"): -2,
    }
    assert new.weights() == old.updated(changes, add=True).weights() == old.weights() | changes
    assert (old.label([["oslo"]]), new.label([["oslo"]])) == (["O"], ["B-where"])


def test_a_dump_fills_an_empty_model(put):
    patterns, labels = [b"u%x[0,0]", b"b%x[0,0]"], [b"A", b"B"]
    full = put("full", model_text(patterns, labels, [b"ua b ", b"bc"], {1: 0.5, 4: -2}))
    empty = put("empty", model_text(patterns, labels, [], {}))
    filled = call("update", "--add", "-m", empty, stdin=call("dump", full).out).out
    assert wapyti.load(put("filled", filled)).weights() == wapyti.load(full).weights()


@pytest.mark.parametrize("name", ["u:word=oslo", "w=oslo", "bx"])
def test_an_observation_that_no_pattern_makes_is_refused(name, small_model):
    with pytest.raises(ModelError, match="can never meet"):
        wapyti.load(small_model).updated({(name, None, "O"): 1}, add=True)
