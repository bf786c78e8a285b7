"""Numbers to and from text, against Python's own."""

import io
import math
import re

import numpy as np
from commands import model_text
from hypothesis import example, given
from hypothesis import strategies as st

from wapyti.features.numbers import parse_numbers
from wapyti.features.strings import to_strings
from wapyti.model.formats.dump import write_dump
from wapyti.model.formats.wapiti_reader import parse_model
from wapyti.model.formats.wapiti_writer import write_model

FINITE = st.floats(allow_nan=False, allow_infinity=False)
WEIGHTS = st.lists(st.floats(-1e30, 1e30) | st.integers(-9999, 9999).map(lambda n: n / 1000))


def parse(*texts):
    return parse_numbers(to_strings([text.encode() for text in texts])).tolist()


def written(writer, values, *args):
    """What a writer makes of a model with these weights."""
    names = [b"u%d" % i for i in range(len(values))]
    out = io.BytesIO()
    writer(parse_model(model_text([], [b"A"], names, dict(enumerate(values))), "m"), out, *args)
    return out.getvalue().decode()


@given(FINITE, st.integers(0, 20))
def test_numbers_are_read_exactly(x, digits):
    decimals = repr(x), f"{x:.{digits}f}", f"{x / 2:+.{digits}e}", f"{x / 2:.{digits}G}"
    assert parse(*decimals) == list(map(float, decimals))
    assert parse(x.hex(), x.hex().upper()) == [x, x]


@given(st.lists(st.text("0123456789+-.eEpxaf", max_size=7), max_size=50))
@example(["", "-", ".", "1e", "1e+", "0x", "0x1", "0x1.8", "0x1p", "1e999", "0x1p9999", "0x.p0"])
@example(["0x18p-3", "0x.8p1", "0x1p-1074", "9007199254740993", "1e23", "1.", ".5", "0e999"])
def test_anything_else_is_nan(texts):
    def expected(text):
        try:
            value = float.fromhex(text) if "x" in text and "p" in text else float(text)
        except (ValueError, OverflowError):
            return math.nan
        return value if math.isfinite(value) else math.nan

    np.testing.assert_array_equal(parse(*texts), list(map(expected, texts)))


@given(WEIGHTS, st.integers(0, 25))
@example([0.5, 1.5, 2.5, -0.5, 1e15, 999999999999999.9], 0)
@example([0.125, 0.375, 2.675, 1.005, -1e-9, 9.995], 2)
@example([1e30, 5e-324], 1000)
def test_decimals_are_rounded_as_printf_does(values, decimals):
    printed = written(write_dump, values, decimals).split()[3::4]
    assert printed == [f"{x:.{decimals}f}" for x in values if x]


@given(WEIGHTS)
@example([1.0, -3.0, 5e-324, 2.2250738585072014e-308])
def test_weights_are_written_as_printf_does(values):
    printed = re.findall(r"=(\S+)", written(write_model, values))
    assert printed == [re.sub(r"\.?0*p", "p", x.hex()) for x in values if x]
