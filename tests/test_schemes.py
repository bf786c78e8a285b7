import itertools
import re

import numpy as np
import pytest

from wapyti.errors import DataError, OptionError
from wapyti.evaluation.schemes import legal_moves, read_scheme, spans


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
        ("A B O", "plain"),
        ("S M L", "plain"),
        ("b m e s [CLS] PAD", "bilou"),
        ("B I O X [SEP]", "bio"),
        ("B-NN E-NN S--LRB- M-NN", "bilou"),
        ("B-a O [CLS] [SEP] PAD X MISC -DOCSTART-", "bio"),
        ("B-a I-a <s> </s> <pad> <unk>", "bio"),
        ("I-<a> <a> <PAD> X OTHER", "grobid"),
        ("<title> <other>", "grobid"),
        ("I-<a> I-b I-c O", "bio"),
        ("ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SYM VERB X _", "plain"),
        ("N O ^ S Z V L M A R ! D P & T X Y # @ ~ U E $ , G", "plain"),  # parts of speech in tweets
        ("a b c d e i l m o s u", "plain"),
        ("author title container-title citation-number isbn", "plain"),
        ("B------- I------- S------- M------- Z:------", "plain"),
        ("n-s---mn- a-s---mn- l-s---mn- m-s---mn- b-------- i-------- u--------", "plain"),
        ("N-S1 V-S1 B-S1 I-S1 S-S1 E-S1", "plain"),
        ("S-NOM S-TPC NP", "plain"),
        ("B------- I------- N-------", "plain"),
        ("O grade-A grade-B grade-C grade-E", "plain"),
        ("O name vitamin_B dose", "plain"),
        ("O e-mail m-dash author", "plain"),
        ("o b_a", "bio"),
        ("I-a I-b", "bio"),
        ("S-NOM NP-SBJ VP PP-LOC", "plain"),
        ("Ncms-s Ncfs-i Vmip3s Afp-b Rgp Sl", "plain"),
    ],
)
def test_scheme_is_told_from_the_labels(labels, name):
    assert read_scheme(labels.encode().split()).name == name


@pytest.mark.parametrize("form", ["{0}-{1}", "{0}_{1}", "{1}-{0}", "{1}_{0}"])
@pytest.mark.parametrize("case", [str.upper, str.lower])
@pytest.mark.parametrize(("letters", "name"), [("BIIB", "bio"), ("BMES", "bilou")])
@pytest.mark.parametrize("strays", ["", "[CLS] PAD X MISC"])
def test_every_spelling_reads_alike(form, case, letters, name, strays):
    types = ["P-E_R"] * 3 + ["LOC"]
    text = case(" ".join(map(form.format, letters, types)) + " O ") + strays
    wanted = [(0, 3, case("P-E_R")), (3, 4, case("LOC"))]
    assert entities(text) == entities(text, name) == wanted
    assert read_scheme(text.encode().split()).strays == strays.encode().split()


@pytest.mark.parametrize(
    "labels",
    [
        "B:PER I:PER O",
        "BPER IPER BLOC",
        "PER.B PER.I LOC.B O",
        "person-start person-cont other",
        "BEGIN-a INSIDE-a O",
        "B-PER I_PER O",
        "B-PER I-PER LOC-B",
        "B-PER I-PER Z-PER O",
        "B-PER PER O",
        "B-PER I O",
        "B B2 B3 M E S",
        "B-PER C-PER O",
        "B-a I-a O " + " ".join(f"word{i}" for i in range(20)),
    ],
)
def test_what_looks_like_a_scheme_but_fits_none_is_refused(labels):
    with pytest.raises(DataError, match="name the scheme"):
        read_scheme(labels.encode().split())
    assert read_scheme(labels.encode().split(), guess=True).types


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
    many = " ".join(f"t{i}" for i in range(30))
    assert entities(f"B-a I-a S-curve {many}", "bio") == [(0, 2, "a")]
    assert entities("B-a I_a Z-a", "bio") == [(0, 2, "a")]
    assert entities(f"I-<a> <a> {many}", "grobid") == [(0, 2, "<a>")]


@pytest.mark.parametrize(
    ("name", "labels", "grammar"),
    [
        ("bio", "O B-a I-a B-b I-b", r"(O|B-a(I-a)*|B-b(I-b)*)*"),
        ("bilou", "O B-a I-a L-a U-a B-b L-b", r"(O|U-a|B-a(I-a)*L-a|B-bL-b)*"),
        ("bilou", "B M E S", r"(S|BM*E)*"),
        ("bio", "o a_b a_i PAD", r"(o|PAD|a_b(a_i)*)*"),
        (
            "grobid",
            "I-<a> <a> I-<b> I-<other> <other>",
            r"(I-<a>(<a>)*|I-<b>|I-<other>(<other>)*)*",
        ),
        ("grobid", "I-<a> <a> <other>", r"(I-<a>(<a>)*|<other>)*"),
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
