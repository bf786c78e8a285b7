"""Reading dicts and lists in place, against a plain Python reading of them."""

import sys
from collections import OrderedDict, UserDict, defaultdict, deque
from collections.abc import Mapping
from decimal import Decimal
from enum import Enum
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import wapyti
from wapyti import limits
from wapyti.errors import DataError
from wapyti.features import attributes
from wapyti.features.vocabulary import Vocabulary


class Text(str):
    pass


class Colour(str, Enum):
    RED = "red"


def raw(text):
    return text if isinstance(text, bytes) else str.encode(text, "utf-8", "surrogateescape")


def flatten(token, prefix=b"u"):
    if isinstance(token, Mapping):
        for key, value in token.items():
            if isinstance(value, str | bytes):
                yield prefix + raw(key) + b":" + raw(value), 1.0
            elif isinstance(value, int | float | Fraction | np.number | np.bool_):
                yield prefix + raw(key), float(value)
            else:
                yield from flatten(value, prefix + raw(key) + b":")
    elif isinstance(token, np.ndarray) and token.dtype.kind != "U":
        yield from ((prefix + b"%d" % i, float(x)) for i, x in enumerate(token))
    else:
        yield from ((prefix + raw(name), 1.0) for name in token)


def listed(rows, names):
    values = rows.values.tolist() or [1.0] * len(rows.ids)
    items = [(names[i], value) for i, value in zip(rows.ids, values, strict=True)]
    return [sorted(items[a:b]) for a, b in zip(rows.starts, rows.starts[1:], strict=False)]


def read(sequences):
    observations = Vocabulary()
    corpus, mentions = attributes.encode(sequences, observations, grow=True)
    names = observations.strings.tolist()
    return np.diff(corpus.bounds).tolist(), listed(corpus.unigrams, names), listed(mentions, names)


def expected(sequences):
    items = [list(flatten(token)) for tokens in sequences for token in tokens]
    used = [sorted(item for item in own if item[1]) for own in items]
    named = [sorted((name, 1.0) for name, _ in own) for own in items]
    return [len(tokens) for tokens in sequences if len(tokens)], used, named


words = st.text("ab:é日\udcff\0", max_size=12)
texts = words | words.map(Text) | words.map(raw) | st.just(np.str_("x")) | st.just(Colour.RED)
numbers = st.booleans() | st.builds(
    lambda kind, n: kind(n),
    st.sampled_from([int, float, Fraction, np.float16, np.float32, np.float64, np.int8, np.bool_]),
    st.integers(-2, 2),
)
vectors = st.builds(
    lambda n, dtype, step: (np.arange(n * step) - 1).astype(dtype)[::step],
    st.integers(0, 12),
    st.sampled_from([np.float32, np.float64, np.int64, ">f8"]),
    st.integers(1, 2),
)
names = st.builds(
    lambda kind, x: kind(x), st.sampled_from([list, tuple, set, deque]), st.lists(texts)
)
mappings = st.sampled_from([dict, dict, OrderedDict, UserDict, lambda x: defaultdict(int, x)])
tokens = st.recursive(
    names | vectors,
    lambda inner: st.builds(
        lambda kind, x: kind(x), mappings, st.dictionaries(words, texts | numbers | inner)
    ),
    max_leaves=6,
)


@given(st.lists(st.lists(tokens, max_size=4), max_size=4))
def test_tokens_are_read_as_python_would(sequences):
    assert read(sequences) == expected(sequences)


def test_room_is_made_for_whatever_comes(monkeypatch):
    monkeypatch.setattr(attributes, "ROOM", 1)
    monkeypatch.setattr(attributes, "SEQUENCES_AT_ONCE", 7)
    sequences = [
        [{"k" * (9 * n): {"x": "y" * 40 * n, "e": np.ones(n)}, "n": n}] * n for n in range(20)
    ]
    assert read(iter(sequences)) == expected(sequences)


def test_a_matrix_is_a_sequence():
    matrix = np.arange(6).reshape(2, 3) / 2
    dicts = [{str(j): x for j, x in enumerate(row)} for row in matrix]
    assert read([matrix]) == read([matrix.T.copy().T]) == read([dicts])


def nested(depth):
    return {"k": nested(depth - 1)} if depth else 1


def cycle():
    token = {}
    token["me"] = token
    return token


@pytest.mark.parametrize(
    ("token", "cause"),
    [
        (cycle(), "nested"),
        (nested(limits.NESTING + 1), "nested"),
        ({"w": "\ud800"}, "expected"),
        ({"w": None}, "'w': None"),
        ({"w": Decimal(1)}, "expected"),
        ({1: "a"}, "{1: 'a'}"),
        (["a", 1], "expected"),
        ([["a"]], "expected"),
        ("word", "expected"),
        ({"n": 10**400}, "n is"),
        ({"a": {"n": float("nan")}}, "a:n is nan"),
        ({"e": np.array([0, np.inf])}, "e:1 is inf"),
        ({"e": np.ones((2, 2))}, "expected"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_token_is_refused_with_its_place(token, cause):
    with pytest.raises(DataError, match=f"sequence 70, position 1: .*{cause}"):
        read([[["a"]]] * 70 + [[["a"], token]])


def test_any_subclass_of_bytes_is_read_as_bytes():
    class Stubborn(bytes):
        def __bytes__(self):
            return self

    assert read([[[Stubborn(b"a"), np.bytes_(b"b"), np.bytes_(b"")]]]) == read([[["a", "b", ""]]])


def test_a_duration_is_not_a_number():
    with pytest.raises(DataError, match="sequence 0, position 0: expected"):
        read([[{"a": np.timedelta64(1, "D")}]])


def test_the_deepest_nesting_and_minus_one_are_taken():
    sequences = [[nested(limits.NESTING), {"n": -1, "x": -1.0}]]
    assert read(sequences) == expected(sequences)


def test_the_callers_objects_are_left_as_they_were():
    word, number, inner = "".join(["é", "a"]), float("2.5"), {"set": {"x"}}
    token = {"w": word, "n": number, "l": [word]}
    sequences = [[token], [token, inner]]
    before = [sys.getrefcount(x) for x in (word, number, inner, token, *sequences)]
    for _ in range(3):
        read(sequences)
    assert [sys.getrefcount(x) for x in (word, number, inner, token, *sequences)] == before
    assert sequences[1][1] is inner


@pytest.mark.parametrize("length", [0, 1, 9, 256, 257, 2000])
def test_one_sequence_is_tagged_as_in_a_batch(length):
    random = np.random.default_rng(length)

    def sequence(n):
        return [{"w": f"{x:.1f}", "x": x, "big": x > 1} for x in random.normal(size=n).tolist()]

    X = [sequence(8) for _ in range(30)]
    crf = wapyti.CRF().fit(X, [["AB"[t["x"] + s[0]["x"] > 0] for t in s] for s in X])
    tokens = sequence(length)
    (wanted,) = crf.predict([tokens])
    assert crf.predict_single(tokens) == crf.model_.label(iter(tokens)) == wanted
    assert crf.tagger_.tag(tokens) == wanted and len(wanted) == length
    if length:
        chance = crf.predict_marginals_single(tokens)[-1]["A"]
        tokens[-1].clear()  # the tagger has its own copy
        assert crf.tagger_.marginal("A", length - 1) == pytest.approx(chance)
