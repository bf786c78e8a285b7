"""The JSON of `label`, against Python's encoder."""

import json

import numpy as np
from commands import call, model_text
from hypothesis import given
from hypothesis import strategies as st

import wapyti
from wapyti.features.strings import to_str, to_strings
from wapyti.tagging.json_lines import escaped, fractions

PIECES = [b'"', b"\\", b"\x01", b"a", b"\xc3", b"\xa9", "é名".encode(), b"\x7f"]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=4).map(b"".join), max_size=5))
def test_strings_read_back(items):
    texts = escaped(to_strings(items)).tolist()
    assert [json.loads(f'"{text.decode()}"') for text in texts] == list(map(to_str, items))


def test_numbers_read_back_exactly():
    edges = [
        0,
        5e-324,
        1 / 16,
        np.nextafter(1 / 16, 0),
        np.nextafter(1 / 16, 1),
        0.5,
        1 - 2**-53,
        1,
    ]
    values = np.concatenate([edges, np.random.default_rng(0).random(20_000) ** 3])
    assert list(map(json.loads, fractions(values).tolist())) == values.tolist()


def test_lines_hold_the_records(put):
    labels, weights = [b"O", b'B-"\xe9', b'I-"\xe9', b"B-\\"], {1: 2, 6: 2, 11: 9}
    path = put("m", model_text([b"u%x[0,0]"], labels, [b"ua", b"ub", b'u"'], weights))
    sequences = [["a", "b", "z", '"', "a"], ["z"], ["z"] * 40, ['"']]
    out = call("label", "--json", "-m", path, stdin="\n\n".join(map("\n".join, sequences)).encode())
    assert list(map(json.loads, out.out.splitlines())) == [
        {**wapyti.load(path).describe([[word] for word in words]), "line": line}
        for words, line in zip(sequences, [1, 7, 9, 50], strict=True)
    ]
