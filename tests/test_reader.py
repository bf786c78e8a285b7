"""Cutting text into sequences, rows and fields, however it arrives."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive_patterns import read_columns

from wapyti.errors import DataError
from wapyti.features.columns import split
from wapyti.features.memory import batches_of
from wapyti.features.stream import Reader
from wapyti.features.strings import to_strings
from wapyti.features.vocabulary import MISSING, Vocabulary

PIECES = [b"a", b"#", b"\xe9", b"\x85", b"\xa0", b"\x1c", b" ", b"\t", b"\v", b"\f", b"\n", b"\r\n"]
TEXTS = st.lists(st.sampled_from([*PIECES, b"\n", b"\n\n"]), max_size=60).map(b"".join)


def sequences_of(batch):
    fields = batch.fields(np.arange(batch.first_fields[-1])).tolist()
    rows = [fields[a:b] for a, b in pairwise(batch.first_fields)]
    return [rows[a:b] for a, b in pairwise(batch.bounds)]


@given(TEXTS | st.binary())
def test_split_agrees_with_python(data):
    batch = split(data, "f", 7)
    assert sequences_of(batch) == read_columns(data)
    lines = [(n, line.rstrip(b"\r")) for n, line in enumerate(data.split(b"\n"), 7) if line.split()]
    assert list(zip(batch.origin, batch.lines.tolist(), strict=True)) == lines


@given(TEXTS, st.integers(1, 9), st.booleans())
def test_chunks_of_any_size_give_the_same_rows(data, size, by_line):
    reader = Reader("f", by_line)
    pieces = list(reader.cut(data[at : at + size] for at in range(0, len(data), size)))
    assert b"".join(text for text, _ in pieces) == data
    batches = [reader.batch(*piece) for piece in pieces]
    assert [n for batch in batches for n in batch.origin] == split(data, "f").origin.tolist()
    if not by_line:
        assert [rows for batch in batches for rows in sequences_of(batch)] == read_columns(data)


@pytest.mark.parametrize("end", [b"\n\n", b"\r\n\r\n", b"\n \t\n"])
def test_a_sequence_is_given_before_more_is_read(end):
    data = b"a b" + end
    chunks = iter([*(bytes([byte]) for byte in data), b"later"])
    assert next(Reader("f").cut(chunks)) == (data, 1)
    assert list(chunks) == [b"later"]


def test_a_large_file_comes_in_batches_that_know_their_lines(put):
    read = []
    reader = Reader(put("f", b"word label\n\n" * 200_000), progress=read.append)
    batches = list(reader.batches())
    assert len(batches) > 1 and sum(read) == 2_400_000
    assert np.array_equal(np.concatenate([b.origin for b in batches]), np.arange(1, 400_000, 2))


@given(st.lists(st.binary(max_size=20) | st.sampled_from([b"", b"\0", b"a" * 8, b"a" * 9])))
def test_a_vocabulary_numbers_strings_as_a_dict_does(items):
    vocabulary, ids = Vocabulary(1), {}
    expected = [ids.setdefault(item, len(ids)) for item in items]
    assert vocabulary.add(*to_strings(items)).tolist() == expected
    assert vocabulary.strings.tolist() == list(ids)
    assert vocabulary.find(*to_strings([b"x" * 21, *items])).tolist() == [MISSING, *expected]


def test_lists_are_read_as_files_are():
    (batch,) = batches_of([[["é", "x"], ["\udce9"]], [], [["a"]]])
    assert sequences_of(batch) == [[["é".encode(), b"x"], [b"\xe9"]], [[b"a"]]]
    assert str(batch.error(2, "why")) == "sequence 2, position 0: why"


@pytest.mark.parametrize(
    "row", ["ab", [], ["a\tb"], ["a\r"], ["a\n"], [1], [b"a"], None, ["\ud800"]]
)
def test_a_bad_row_in_a_list_is_located(row):
    with pytest.raises(DataError, match="sequence 1, position 1"):
        list(batches_of([[["a"]], [["a"], row]]))
