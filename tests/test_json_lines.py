"""The JSON of `label`, against Python's encoder."""

import json
from itertools import product

import numpy as np
import pytest
from commands import call, model_text
from hypothesis import given
from hypothesis import strategies as st

import wapyti
from wapyti.compiled.jit import kernel
from wapyti.features.strings import to_str, to_strings
from wapyti.tagging.json_lines import put_fraction, quoted

BYTES = b'"\\\0\n\x1f a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5\xff'


def assert_read_back(items):
    texts = quoted(to_strings(items)).tolist()
    assert json.loads(b"[%s]" % b",".join(texts)) == list(map(to_str, items))
    b"".join(texts).decode()  # json.loads lets encoded surrogates pass


@given(st.lists(st.text().map(str.encode) | st.binary(), max_size=5))
def test_strings_read_back(items):
    assert_read_back(items)


def test_every_edge_of_utf8_reads_back():
    assert_read_back([bytes(x) for n in (1, 2, 3, 4) for x in product(BYTES, repeat=n)])


@kernel
def put_one(out, x):
    return put_fraction(out, 0, x)


def test_numbers_read_back():
    def text(x):
        out = np.empty(20, np.uint8)
        return out[: put_one(out, x)].tobytes().decode()

    for x in 0.0, 1.0, 0.5, 0.1, 0.0625, 0.0001, 1.5e-10, 2.25e-300:
        assert text(x) == repr(x)
    tens, random = 10.0 ** -np.arange(324), np.random.default_rng(0).random(3000)
    values = np.concatenate([[5e-324], tens, tens * (1 - 1e-14), random, random**90]).tolist()
    assert [json.loads(text(x)) for x in values] == pytest.approx(values, rel=6e-12, abs=0)


def rounded(value):
    return json.loads(value, parse_float=lambda text: pytest.approx(float(text), rel=1e-11))


@pytest.mark.parametrize("n", [1, 5])
def test_lines_hold_the_records(put, n):
    labels, weights = [b"O", b'B-"\xe9', b'I-"\xe9', b"B-\\"], {1: 2, 6: 2, 11: 9}
    path = put("m", model_text([b"u%x[0,0]"], labels, [b"ua", b"ub", b'u"'], weights))
    sequences = [["a", "b", "z", '"', "a"], ["z"], ["z"] * 40, ['"']]
    text = "\n\n".join(map("\n".join, sequences)).encode()
    out = call("label", "--json", "-n", str(n), "-m", path, stdin=text)
    model, wanted = wapyti.load(path), []
    for words, line in zip(sequences, [1, 7, 9, 50], strict=True):
        rows = [[word] for word in words]
        others = [{"labels": path, "probability": p} for path, p in model.nbest(rows, n)[1:]]
        wanted.append(model.describe(rows) | {"line": line})
        wanted[-1] |= {"alternatives": others} if n > 1 else {}
    assert list(map(rounded, out.out.splitlines())) == wanted
