import itertools
import re

import numpy as np
import pytest

from wapyti.errors import OptionError
from wapyti.evaluation.schemes import detect_scheme, legal_moves, read_scheme, spans


def entities(text, name="auto"):
    """Labels are separated by spaces, and sequences by bars."""
    sequences = [part.encode().split() for part in text.split("|")]
    flat = list(itertools.chain(*sequences))
    labels = list(dict.fromkeys(flat))
    scheme = read_scheme(labels, name)
    ids = np.array([labels.index(label) for label in flat], np.int32)
    found = spans(scheme, ids, np.cumsum([0, *map(len, sequences)]))
    return [(b, e, scheme.types[t].decode()) for b, e, t in zip(*found, strict=True)]


@pytest.mark.parametrize(
    ("labels", "name"),
    [
        ("O B-a I-a", "bio"),
        ("I-a O", "bio"),
        ("B I", "bio"),
        ("B-a I-a OTHER", "bio"),
        ("B-<a> I-<a>", "bio"),
        ("O B-a L-a U-a", "bilou"),
        ("B M E S", "bilou"),
        ("I-<a> <a> <other>", "grobid"),
        ("I-<day> I-<month>", "grobid"),
        ("NN VB -LRB- S", "plain"),
        ("A B", "plain"),
    ],
)
def test_scheme_is_told_from_the_labels(labels, name):
    assert detect_scheme(labels.encode().split()) == name


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("B-a I-a B-a O I-a I-b", [(0, 2, "a"), (2, 3, "a"), (4, 5, "a"), (5, 6, "b")]),
        ("B-a I-a | | I-a", [(0, 2, "a"), (2, 3, "a")]),
        ("B-a-b I-a-b I-a", [(0, 2, "a-b"), (2, 3, "a")]),
        ("B-a I-a L-a U-a E-a O S-b", [(0, 3, "a"), (3, 4, "a"), (4, 5, "a"), (6, 7, "b")]),
        ("I-<a> <a> I-<a> I-<other> <other> <b>", [(0, 2, "<a>"), (2, 3, "<a>"), (5, 6, "<b>")]),
        ("x x O y x", [(0, 2, "x"), (3, 4, "y"), (4, 5, "x")]),
        ("B I B", [(0, 2, ""), (2, 3, "")]),
        ("O O", []),
        ("", []),
    ],
)
def test_spans(text, expected):
    assert entities(text) == expected


def test_a_named_scheme_wins():
    assert entities("B-a B-a I-a", "plain") == [(0, 2, "B-a"), (2, 3, "I-a")]


@pytest.mark.parametrize(
    ("name", "labels", "grammar"),
    [
        ("bio", "O B-a I-a B-b I-b", r"(O|B-a(I-a)*|B-b(I-b)*)*"),
        ("bilou", "O B-a I-a L-a U-a B-b L-b", r"(O|U-a|B-a(I-a)*L-a|B-bL-b)*"),
        ("bilou", "B M E S", r"(S|BM*E)*"),
    ],
)
def test_legal_moves_accept_exactly_the_grammar(name, labels, grammar):
    start, follow, end = legal_moves(labels.encode().split(), name)
    names = labels.split()
    for length in range(1, 5):
        for path in itertools.product(range(len(names)), repeat=length):
            legal = start[path[0]] and end[path[-1]]
            legal = legal and all(follow[move] for move in itertools.pairwise(path))
            assert legal == bool(re.fullmatch(grammar, "".join(names[y] for y in path)))


@pytest.mark.parametrize(
    ("name", "labels", "cause"),
    [
        ("bio", "NN VB", "'NN' does not fit"),
        ("bio", "O B-a L-a", "these are bilou labels"),
        ("bio", "I-<a> <a>", "these are grobid labels"),
        ("bio", "O I-a B-b", "no label opens the entities of 'I-a'"),
        ("bilou", "O B-a I-a", "no label closes"),
        ("bilou", "B-a L-a", "none may stand alone"),
        ("iob", "O", "unknown constraint"),
    ],
)
def test_labels_that_do_not_fit_are_refused(name, labels, cause):
    with pytest.raises(OptionError, match=cause):
        legal_moves(labels.encode().split(), name)


@pytest.mark.parametrize("name", ["grobid", "nonsense"])
def test_a_wrong_scheme_is_refused(name):
    with pytest.raises(OptionError, match=name):
        read_scheme([b"B-a", b"O"], name)
