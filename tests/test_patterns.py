"""The pattern language against its slow oracle, and our additions %v and %unicode."""

import random
from pathlib import Path
from unicodedata import normalize

import naive_patterns as naive
import numpy as np
import pytest
from commands import call, model_text
from hypothesis import given
from hypothesis import strategies as st

from wapyti.errors import DataError, PatternError
from wapyti.features.columns import split
from wapyti.features.extractor import Extractor
from wapyti.features.patterns import read_patterns
from wapyti.features.vocabulary import Vocabulary

SHIPPED = sorted(Path(__file__).parent.parent.glob("patterns/*.txt"))


def expand(extractor, data, vocabulary, grow=True):
    readings = extractor.read(split(data, "d"), grow)
    found = extractor.identify(readings, vocabulary, grow)
    return extractor.rows(readings, found, np.arange(len(extractor.births)))


def extract(patterns, data):
    """Every token's observations, and their values."""
    vocabulary = Vocabulary(1)
    rows = expand(Extractor(read_patterns(patterns, "p")), data, vocabulary)
    names = vocabulary.strings.tolist()
    return [names[i] for i in rows.ids], rows.values.tolist()


@pytest.mark.parametrize("seed", range(10))
def test_observations_are_those_of_the_oracle(seed):
    rng = random.Random(seed)
    patterns = [naive.random_pattern(rng, 3) for _ in range(40)]
    sequences = naive.random_sequences(rng, 20, 3)
    found, _ = extract(b"\n".join(map(naive.spell, patterns)), naive.write_columns(sequences))
    assert found == [
        naive.expand(parts, rows, t)
        for rows in sequences
        for t in range(len(rows))
        for parts in patterns
    ]


@pytest.mark.parametrize("seed", range(10))
def test_few_rows_find_the_same_observations_in_one_call(seed, monkeypatch):
    monkeypatch.setattr("wapyti.features.extractor.BYTES_PER_STRING", seed % 2 * 48)
    rng = random.Random(seed)
    patterns = b"\n".join(naive.spell(naive.random_pattern(rng, 3)) for _ in range(40))
    extractor, vocabulary = Extractor(read_patterns(patterns, "p")), Vocabulary(1)
    seen, new = (naive.write_columns(naive.random_sequences(rng, 5, 3)) for _ in range(2))
    expand(extractor, seen, vocabulary)
    rows = extractor.rows(*extractor.identify_few(split(new, "d"), vocabulary), np.arange(40))
    expected = expand(extractor, new, vocabulary, False)
    assert [x.tolist() for x in rows] == [x.tolist() for x in expected]


@pytest.mark.parametrize("cramped", [False, True])
def test_observations_are_numbered_row_by_row(cramped, monkeypatch):
    if cramped:
        for name, value in {"CACHE_BITS": 1, "STRINGS_AT_ONCE": 7, "BYTES_PER_STRING": 0}.items():
            monkeypatch.setattr(f"wapyti.features.extractor.{name}", value)
    rng = random.Random(0)
    wide = b"u" + b"".join(b"%%x[%d,0]" % i for i in range(-9, 9))  # too many tokens for one key
    patterns = b"\n".join([b"u%x[0,0]", b"u%x[1,0]", b"b", b"u%x[@-2,1]/%x[-7,0]", wide])
    extractor, vocabulary = Extractor(read_patterns(patterns, "p")), Vocabulary(1)
    first_patterns = {}
    for _ in range(3):
        data = naive.write_columns(naive.random_sequences(rng, 20, 2))
        ids = expand(extractor, data, vocabulary).ids.tolist()
        names = extract(patterns, data)[0]
        for i, name in enumerate(names):
            first_patterns.setdefault(name, i % 5)
        assert [vocabulary.strings.at(i) for i in ids] == names
        assert expand(extractor, data, vocabulary, False).ids.tolist() == ids
    assert vocabulary.strings.tolist() == list(first_patterns)
    assert extractor.births.tolist() == [list(first_patterns.values()).count(k) for k in range(5)]


def test_a_pattern_may_read_more_tokens_than_fit_a_key():
    words = [b"a"] * 30 + [b"b"] + [b"a"] * 30
    found, _ = extract(b"u" + b"".join(b"%%x[%d,0]" % i for i in range(25)), b"\n".join(words))
    assert found[:37] == [b"u" + b"".join(words[t : t + 25]) for t in range(37)]


@pytest.mark.parametrize(
    ("marker", "token", "expected"),
    [
        (rb'%m[0,0,"a*"]', b"aaa", b"|"),
        (rb'%m[0,0,"a*$"]', b"baa", b"aa|"),
        (rb'%m[0,0,"a+"]', b"aa+", b"a+|"),
        (rb'%m[0,0,"z"]', b"a", b"|"),
        (rb'%m[0,0,"^\d?\d"]', b"4th", b"4t|"),
        (rb'%m[0,0,"^\d?\d"]', b"4", b"4"),
        (rb'%M[0,0,"^\u."]', "AÉ".encode(), b"a\xc3|"),
        (rb'%t[0,0,"\""]', b'a"', b"true|"),
        (b"%x[-4,0]%x[-5,0]%x[4,0]%x[5,0]", b"a", b"_x-4_x-#_x+4_x+#|"),
        (b"%x[@0,0]%x[@1,0]%x[@-1,0]", b"a", b"_x-1aa|"),
    ],
)
def test_wapitis_oddities_are_kept(marker, token, expected):
    assert extract(b"u" + marker + b"|", token)[0] == [b"u" + expected]


def test_comments_and_capitals_are_not_stored():
    patterns = read_patterns(b"# all\n\nU1 a:%x[ +1, 2]  # why\nB\n*#\n", "p")
    assert patterns.sources == [b"u1 a:%x[ +1, 2]", b"b", b"*"]
    assert patterns.n_columns == 3


@pytest.mark.parametrize(
    "line",
    [
        *(b"w:%x[0,0]", b"u%", b"u%x[1]", b"u%y[0,0]", b"u%x[0,-2]", b"u%x[0,0", b"u%V[0,0]"),
        *(b"u%t[0,0]", b'u%x[0,0,"a"]', b'u%m[0,0,"*a"]', b'u%m[0,0,"a??"]', b'u%m[0,0,"a\\"]'),
        b"u%x[99999999999,0]",
        b'u%t[0,0,"' + b"a" * 1001 + b'"]',
        *(b'u%%t[0,0,"%s"]\n%%unicode' % e for e in (b"(", b"\xe9", b"(?au)", b"(a{999}){999}")),
    ],
    ids=lambda line: repr(line[:30]),
)
def test_a_bad_pattern_is_refused_with_its_line(line):
    with pytest.raises(PatternError, match=r"^p:3: "):
        read_patterns(b"b\n\n" + line, "p")


SCRAPS = [bytes([c]) for c in b'ub%xtmv[]@-019,"\\^$*?.(){}|+#\n \xe9'] + [b"(?", b"\\p", b"(?i)"]


@given(
    st.sampled_from([b"%s", b"u%%x[0,%s", b'u%%m[0,0,"%s"]', b'%%unicode\nu%%M[0,0,"%s"]']),
    st.lists(st.sampled_from(SCRAPS), max_size=8).map(b"".join),
)
def test_any_text_is_run_or_refused(frame, scraps):
    try:
        n_columns = read_patterns(frame % scraps, "p").n_columns
    except PatternError as error:
        assert str(error).startswith("p:") and "\n" not in str(error)
    else:
        found, _ = extract(frame % scraps, b"1 " * min(n_columns + 1, 1 << 22))
        assert found and all(name[:1] in b"ub*" for name in found)


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.name)
def test_shipped_patterns_mean_the_same_on_ascii_without_unicode(path):
    text, data = path.read_bytes(), b"Ada NNP x\nre-read VBD y\n1984a CD z\n. . .\nNATO NNP x\n"
    assert extract(text, data) == extract(text.replace(b"\n%unicode", b"\n"), data)


def test_values_multiply_and_leave_no_trace_in_names():
    names, values = extract(b"u:a%v[0,1]b%x[0,0]%v[1,1]c\nu:%v[@1,1]\nu\n", b"p 2\nq -1.5e1\n")
    assert names == [b"u:abpc", b"u:", b"u", b"u:abqc", b"u:", b"u"]
    assert values == [-30, 2, 1, 0, 2, 1]


@pytest.mark.parametrize("token", [b"nan", b"inf", b"1e999", b"1,5", b"x", b"1_0", b"1e10"])
def test_a_bad_value_is_located(token):
    with pytest.raises(DataError, match=r"^d:3: %v"):
        extract(b"u%v[0,0]", b"1\n\n" + token)


@pytest.mark.filterwarnings("error")
def test_a_product_of_values_that_overflows_is_refused():
    with pytest.raises(DataError, match=r"^d:1: %v.*rescale"):
        extract(b"u%v[0,0]%v[0,1]", b"1e9 1e308")


@pytest.mark.parametrize("kind", [b"u", b"b", b"*"])
def test_values_are_learnt_from_and_stored(kind, put):
    data = b"".join(b"0 low\n%d %s\n\n" % (x, b"high" if x > 0 else b"low") for x in range(-9, 9))
    model = put("m", call("train", "-p", put("p", b"u\n%s:%%v[0,0]" % kind), stdin=data).out)
    labels = call("label", "-lm", model, stdin=b"0\n70.5\n\n0\n-33\n").out.split()
    assert labels[1::2] == [b"high", b"low"]


@pytest.mark.parametrize(
    ("marker", "token", "expected"),
    [
        ("%X[0,0]", "ŽLUŤ", "žluť"),
        ('%m[0,0,".?.?$"]', "kůň", "ůň"),
        ('%M[0,0,"^\\u\\l*"]', "Čížek7", "čížek"),
        ('%t[0,0,"^\\p$"]', "«", "true"),
        ('%t[0,0,"^\\p$"]', "$", "true"),
        ('%m[0,0,"\\d+"]', "x٣4y", "٣4"),
        ('%m[0,0,"\\A+"]', "é12ß", "12"),
        ('%m[0,0,"[\\u\\d]{2}"]', "aÉ1b", "É1"),
        ('%m[0,0,"\\p{2}"]', "a?!.", "?!"),
        ('%m[0,0,"\\p{Han}+|z"]', "a漢字", "漢字"),
        ('%m[0,0,"\\w"]', "_é", "é"),
        ('%t[0,0,"\\d{20}-\\d{20}-\\d{20}-\\d{20}"]', "1", "false"),
        ('%m[1,0,"x.*"]', "é", "x+1"),
        ('%m[0,0,"\\pL+"]', "1été2", "été"),
        ('%m[0,0,"[\\PL]\\pN"]', "a1-2", "-2"),
        ('%m[0,0,"\\pA"]', "A-A", "-A"),
        ('%m[0,0,".$"]', "हिंदी", "दी"),
        ('%t[0,0,"^\\a+$"]', "नमस्ते", "true"),
        ('%m[0,0,"^\\pL{2}"]', "ที่นี่คือ", "ที่นี่"),
        ('%t[0,0,"\\p{Thai}{2}"]', "ที่", "false"),
        ('%M[0,0,"^\\u\\l\\l"]', "Vie\u0323\u0302t", "vie\u0323\u0302"),
        ('%t[0,0,"\\A|[^\\l]|..|^e"]', "e\u0301", "false"),
        ('%m[0,0,".ों$"]', "लड़कों", "कों"),
        ('%m[0,0,"[ािी]$"]', "हिंदी", "ी"),
        ('%t[0,0,"\\pM"]', "e\u0301", "true"),
        ('%m[0,0,"^."]', "\u0301\u0302a", "\u0301\u0302"),
        ('%m[0,0,"(?V1)[[a-z]--[a]]\\."]', "a.e\u0301.", "e\u0301."),
        ('%m[0,0,"(?i)[].[:upper:]]$"]', "ae\u0301", "e\u0301"),
    ],
)
def test_unicode_works_on_characters(marker, token, expected):
    assert extract(f"u{marker}\n%unicode".encode(), token.encode())[0] == [f"u{expected}".encode()]


ITEMS = [".", r"\a", r"\A", r"\u", r"\L", r"\w", r"\pL", r"[^\u]", "e", "(.|1)", r"(?=\l)."]


@given(
    st.lists(st.tuples(st.sampled_from(ITEMS), st.sampled_from(["", "?", "*", "+?", "{2}"]))),
    st.sampled_from(["%s", "^%s", "%s$"]),
    st.text("eệÉ1-", min_size=1, max_size=6),
)
def test_decomposed_text_matches_as_composed_text_does(items, frame, token):
    patterns = '%%unicode\nu%%m[0,0,"%s"]' % (frame % "".join(map("".join, items[:4])))
    (composed,), (decomposed,) = (
        extract(patterns.encode(), text.encode())[0] for text in (token, normalize("NFD", token))
    )
    assert decomposed.decode() == normalize("NFD", composed.decode())


def test_a_model_keeps_its_edition_of_unicode(put):
    lines, data = [b"%unicode", b'u%m[0,0,"\\pL|.$"]'], "e\u0301 A\n\nx-L B\n".encode()
    old = put("old", model_text(lines, [b"A", b"B"], ["u\u0301".encode(), b"u-L"], {0: 1, 3: 1}))
    patterns, more = put("p", b"\n".join(lines)), put("q", b'%unicode\nu:%m[0,0,"^."]')
    trained = call("train", "-1", 0, "-m", old, "-p", patterns, stdin=data)
    extended = call("train", "-m", old, "-p", more, stdin=data)
    assert "from 0.1" in extended.log and "from 0.1" not in trained.log
    assert b"3:u:e,\n" in extended.out and b"#qrk#2\n3:u\xcc\x81,\n3:u-L,\n" in trained.out
    updated = call("update", "-m", old, stdin=b"u-L\t#\tB\t2\n").out
    for model in (old.read_bytes(), trained.out, updated):
        assert b"\n8:%unicode,\n" in model
        assert call("label", "-lm", put("m", model), stdin=data).out.split() == [b"A", b"B"]
    new = call("train", "-p", patterns, stdin=data).out
    assert b"\n10:%unicode 2,\n" in new and "4:ue\u0301,\n2:ux,\n".encode() in new
    assert b"%unicode 2," in call("train", "-m", put("new", new), "-p", more, stdin=data).out


def test_unicode_is_stored_and_then_refuses_other_encodings(put):
    data = "Ét A\n\nét B\n\n".encode() * 5
    model = put("m", call("train", "-p", put("p", b'%unicode\nu%t[0,0,"\\u"]'), stdin=data).out)
    assert call("label", "-lm", model, stdin="Ž\nž\n".encode()).out.split() == [b"A", b"B"]
    with pytest.raises(DataError, match=r"<stdin>:3: not UTF-8"):
        call("label", "-m", model, stdin=b"a\n\n\xe9t\n")
    with pytest.raises(PatternError, match="agree on %unicode"):
        call("train", "-m", model, "-p", put("p", b"u%x[0,0]"), stdin=data)
