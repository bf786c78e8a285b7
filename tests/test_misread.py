"""Files that Wapiti would misread are refused at their line; sound ones like them are not."""

import codecs
import random
import re

import pytest
from commands import call, model_text
from hypothesis import given
from hypothesis import strategies as st

import wapyti
from wapyti.cluster.ranges import check_shares, read_share, share_out
from wapyti.errors import DataError
from wapyti.features.patterns import read_patterns
from wapyti.features.reading import Reading
from wapyti.monitor import Monitor
from wapyti.options import Options
from wapyti.training.data import encode_dataset, make_plan, read_dataset

CLEAN = 12 * b"Ada cap B-PER\nByron cap I-PER\nleft low O\n\nin low O\nBath cap B-LOC\n. sym O\n\n"
TABS = CLEAN.replace(b" ", b"\t")
PAIRS = 12 * b"Ada\tB-PER\nleft\tO\nBath\tB-LOC\n\n"
RAW = 12 * b"uw=Ada ucap b PER\nuw=left b O\nuw=in ushort ulow uprep b O\nuw=Bath LOC\n\n"
ONE, TWO = b"u:%x[0,0]\nb\n", b"u:%x[0,0]\nu:%x[0,1]\nb\n"
END = CLEAN.count(b"\n") + 1


def with_row(text, row, line=3):
    lines = text.split(b"\n")
    return b"\n".join([*lines[: line - 1], row, *lines[line - 1 :]])


def opened(text, row):
    """With a numbered row before each sequence."""
    return b"".join(
        row % n + b"\n" + s + b"\n\n" for n, s in enumerate(text.strip().split(b"\n\n"))
    )


def plan_of(patterns, **options):
    settings = Options(**options)
    return make_plan(patterns and read_patterns(patterns, "p"), None, settings), settings


def read(path, patterns, **options):
    return read_dataset(path, *plan_of(patterns, **options), Monitor())


def many_tags(extra):
    """Most labels occur once, as in a morphological tag set."""
    rng = random.Random(0)
    tags = [b"N%d" % int(rng.paretovariate(0.4)) for _ in range(2000)]
    return b"".join(
        b"w%d %s%s\n" % (i, extra(i), tag) + b"\n" * (i % 9 == 8) for i, tag in enumerate(tags)
    )


MISREAD = {
    "no label": (with_row(CLEAN, b"Oslo cap"), ONE, "3: the label 'cap'"),
    "no label, far down": (CLEAN + b"Oslo cap\n\n" + CLEAN, ONE, f"{END}: the label 'cap'"),
    "no label after a tab": (with_row(TABS, b"Oslo\tcap\t"), ONE, "3: the label 'cap'"),
    "no label, mixed separators": (
        with_row(
            CLEAN.replace(b" cap ", b"\tcap ")
            .replace(b" low ", b"\tlow ")
            .replace(b" sym ", b"\tsym "),
            b"Oslo\tcap",
        ),
        ONE,
        "3: the label 'cap'",
    ),
    "no label among two widths": (
        CLEAN + CLEAN.replace(b" ", b" x ", 60) + b"a cap\n",
        ONE,
        "'cap'",
    ),
    "no label on a wide row": (CLEAN + 30 * b"a x y O\n" + b"a x y\n", ONE, f"{END + 30}: .*'y'"),
    "an unlabelled part": (CLEAN + 9 * b"Ada cap\nleft low\n\n", ONE, f"{END}: the label 'cap'"),
    "a mostly unlabelled file": (CLEAN + 99 * b"Ada cap\nleft low\n\n", ONE, f"{END}: the label"),
    "no label, no patterns": (with_row(RAW, b"uw=a uw-1=the"), None, "3: .*an observation"),
    "a note": (with_row(CLEAN, b"Oslo cap B-LOC check this"), ONE, "3: the label 'this'"),
    "headings": (b"word shape tag\n" + CLEAN, TWO, "1: .*--skip"),
    "capital headings": (b"TOKEN\tNER\n" + PAIRS, ONE, "1: .*--skip"),
    "headings in joined files": (2 * (b"word shape tag\n" + CLEAN), TWO, "1: .*--skip"),
    "German headings": (b"Wort Gestalt Etikett\n" + CLEAN, TWO, "1: .*--skip"),
    "a title": (b"Our corpus as of March\n\n" + CLEAN, TWO, "1: .*--skip"),
    "a title in one cell": (b"TEST SET\t\n\t\n" + PAIRS, ONE, "1: .*--skip"),
    "a last heading like a label": (b"TOKEN\tNE-LIT\tMISC\n" + TABS, TWO, "1: .*--skip"),
    "a short title": (b"Corpus\n" + CLEAN, TWO, "1: .*--skip"),
    "comments": (opened(CLEAN, b"# sent_id = %d"), TWO, "1: .*--skip"),
    "comments as wide as rows": (opened(CLEAN, b"# sentence %d"), TWO, "1: .*--skip"),
    "comments that end alike": (opened(CLEAN, b"# %d\tdomain=en"), TWO, "1: .*--skip"),
    "one comment": (CLEAN + b"# new document\n" + CLEAN, TWO, f"{END}: .*--skip"),
    "sources between tabs": (opened(TABS, b"#\t[2009-10-%d]"), ONE, "1: .*--skip"),
    "comments, no patterns": (opened(RAW, b"# id = %d"), None, "1: .*--skip"),
    "cut": (CLEAN + b"Oslo cap B-L", TWO, f"{END}: .*ends inside"),
    "a space in a cell": (with_row(TABS, b"San Remo\tcap\tB-LOC"), ONE, "3: .*--format tsv"),
    "a space in a word": (with_row(PAIRS, b"San Remo\tB-LOC"), ONE, "3: .*--format tsv"),
    "an empty cell": (with_row(TABS, b"and\t\tO"), TWO, "3: .*--format tsv"),
    "one of each": (with_row(TABS, b"San Remo\t\tO"), TWO, "3: .*--format tsv"),
    "a space for a token": (with_row(TABS, b" \tsym\tO"), ONE, "3: .*--format tsv"),
    "a space for a word": (with_row(PAIRS, b" \tO"), ONE, "3: .*--format tsv"),
    "a space among spaces": (with_row(CLEAN, b"  sym O"), ONE, "3: .*--format tsv"),
    "spaces in labels": (PAIRS.replace(b"B-PER", b"first name"), ONE, "1: .*--format tsv"),
    "spaces in all labels": (20 * b"Ada\tfirst name\nByron\tlast name\n\n", ONE, "1: .*tsv"),
    "a quoted quote": (with_row(PAIRS, b'""""\tO'), ONE, "3: .*--format tsv"),
    "all quoted": (9 * b'"Ada"\t"PER"\n"left"\t"O"\n\n', ONE, "1: .*--format tsv"),
    "words, then tags": (b"Ada left\tPER O\nwe met Ada\tO O PER\n", ONE, "1: .*sentence per line"),
    "word/tag": (b"a/D b/N c/V\na/D b/N c/V ./.\n", ONE, "1: .*sentence per line"),
    "prose": (b"Ada left Bath today .\nWe met her in York .\n", ONE, "1: .*sentence per line"),
}
SOUND = {
    "documents": (b"-DOCSTART- -X- O\n\n" + CLEAN + b"-DOCSTART- O\n\n" + CLEAN, ONE),
    "documents, mixed separators": (b"-DOCSTART-\tO\n\n" + 30 * b"a\tx O\nb\ty B\n\n", ONE),
    "hashtags": (opened(PAIRS, b"#fun%d\tO"), ONE),
    "hashtags with a label": (opened(PAIRS, b"#fun%d\tHT"), ONE),
    "pound signs": (CLEAN + b"# sym #\n200 num O\n\n" * 3, TWO),
    "a first label that occurs once": (b"Hello cap B-MISC\n" + CLEAN, TWO),
    "a first word like a heading": (b"Word cap UH\n" + CLEAN, TWO),
    "many tags": (many_tags(lambda i: b""), ONE),
    "many tags, some rows wider": (many_tags(lambda i: b"x " * (i % 40 == 7)), ONE),
    "two widths": (CLEAN + 20 * b"a x y TABLE\nb x y CELL\n\n", TWO),
    "any width": (many_tags(lambda i: b"x " * (i * i % 11)), ONE),
    "no patterns": (RAW + b"uw=1999 unum uyear ulong uodd ubig b DATE\n", None),
    "no patterns, a tab": (
        RAW.replace(b" O", b"\tO").replace(b" L", b"\tL").replace(b" P", b"\tP"),
        None,
    ),
    "a tab before the label": (
        CLEAN.replace(b" B", b"\tB").replace(b" I", b"\tI").replace(b" O", b"\tO"),
        TWO,
    ),
    "aligned by tabs": (TABS.replace(b"in\t", b"in\t\t").replace(b".\t", b".\t\t\t"), TWO),
    "aligned by spaces": (CLEAN.replace(b"in ", b"   in ").replace(b" O", b"     O"), TWO),
    "an empty cell that nothing reads": (with_row(TABS, b"and\t\tO"), ONE),
    "Excel's padding": (TABS.replace(b"\n", b"\t\t\r\n"), TWO),
    "quotes for tokens": (PAIRS + b'"\tO\n""""\tO\n', ONE),
    "wide spaces": (PAIRS + "\u3000\tO\n\u00a0\tO\n".encode(), ONE),
    "a mark for a token": (PAIRS + codecs.BOM_UTF8 + b"\tO\nend\tO\n", ONE),
    "no last newline": (CLEAN + b"Oslo cap B-LOC", TWO),
    "a new label last": (CLEAN + b"Oslo cap B-CITY", TWO),
    "tiny": (b"a x A\nb x y B\n", ONE),
}


@pytest.mark.parametrize("case", MISREAD)
@pytest.mark.parametrize("size", [50, 1 << 20])
def test_a_misread_file_is_refused(case, size, put, monkeypatch):
    monkeypatch.setattr("wapyti.features.stream.BATCH_BYTES", size)
    monkeypatch.setattr("wapyti.features.misread.MOST_PENDING", 3)
    text, patterns, message = MISREAD[case]
    with pytest.raises(DataError, match=message if message[0] == "'" else f"d:{message}"):
        read(put("d", text), patterns)


@pytest.mark.parametrize("case", SOUND)
def test_a_sound_file_is_read_as_wapiti_reads_it(case, put):
    text, patterns = SOUND[case]
    labels = [line.split()[-1] for line in text.split(b"\n") if line.strip()]
    data = read(put("d", text), patterns)
    assert data.model.labels.take(data.corpus.gold).tolist() == labels


def test_texts_to_classify_are_sound(put):
    text = (
        9 * b"#great film\tpos\nbad\tneg\nnot my kind of film\tneg\nso so\tmeh\n" + b"#x y z\todd\n"
    )
    assert read(put("d", text), None, me=True).model.labels.size == 4


@pytest.mark.parametrize("case", ["no label, far down", "one comment", "cut", "headings"])
@pytest.mark.parametrize("n", [2, 40])
def test_the_parts_of_a_cluster_are_checked_as_one(case, n, put):
    def check(text):
        shares = share_out(put("d", text), False, n)
        parts = [
            encode_dataset(read_share(s, False), *plan_of(patterns), part=True) for s in shares
        ]
        check_shares(shares, [part.check for part in parts])

    text, patterns, message = MISREAD[case]
    check(SOUND["many tags, some rows wider"][0] if patterns == ONE else CLEAN)
    with pytest.raises(DataError, match=f"d:{message}"):
        check(text)


@pytest.mark.parametrize("way", ["train", "devel", "cv", "check"])
def test_every_way_in_is_checked_unless_told_not_to(way, put):
    bad, good, patterns = put("bad", MISREAD["no label"][0]), put("good", CLEAN), put("p", ONE)
    train = "train", "-i", 1, "-p", patterns
    args = {
        "train": (*train, bad),
        "devel": (*train, "-d", bad, good),
        "cv": ("cv", "-k", 2, "-i", 1, "-p", patterns, bad),
        "check": ("label", "-c", "-m", put("m", call(*train, good).out), bad),
    }[way]
    with pytest.raises(DataError, match="bad:3: the label 'cap'"):
        call(*args)
    assert "Done" in call(*args, "--format", "wapiti").log


def test_rows_in_memory_are_checked_too():
    data = [
        [row.split() for row in rows.split("\n")] for rows in CLEAN.decode().strip().split("\n\n")
    ]
    data[5].insert(1, ["Oslo", "cap"])
    given = {"pattern": ONE.decode(), "maxiter": 1}
    with pytest.raises(DataError, match="sequence 5, position 1: the label 'cap'"):
        wapyti.train(data, **given)
    assert "cap" in wapyti.train(data, format="wapiti", **given).labels
    assert "cap" not in wapyti.train(data, skip="^Oslo cap$", **given).labels
    rows, labels = [[["a", "b"]] * 30 + [["a"]]], [["A"] * 30 + ["B"]]
    assert wapyti.train(rows, labels, **given).labels == ["A", "B"]
    with pytest.raises(DataError, match="sequence 0, position 1: the label '' is empty"):
        wapyti.train([[["a"], ["b"]]], [["A", ""]], **given)


def test_a_hidden_label_is_no_evidence(put):
    assert read(put("d", with_row(CLEAN, b"Oslo ?")), ONE, partial="?").model.labels.size == 4


@pytest.mark.parametrize("devel", [b"Ada cap\nleft low\n", b"a O\n" + 99 * b"Ada cap\n"])
def test_a_development_set_needs_labels(devel, put):
    with pytest.raises(DataError, match=r"dev: .*needs its labels"):
        call("train", "-p", put("p", ONE), "-d", put("dev", devel), stdin=CLEAN)


@pytest.fixture
def tagger(put):
    def label(text, *flags, columns=1):
        patterns = [b"u%%x[0,%d]" % k for k in range(columns)]
        model = model_text(patterns, [b"O", b"X", b"."], [b"ua"], {1: 1}, last_column=columns - 1)
        return call("label", "-m", put("m", model), *flags, stdin=text).out

    return label


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        (b"a\tb\n\nin\tlow\nSan Remo\tcap\n", 2, "4: .*--format tsv"),
        (b"in\tlow\tO\nand\t\tO\n", 2, "2: .*--format tsv"),
        (b"in\tprep\nBath\tproper noun\n", 2, "2: .*--format tsv"),
        (b"Ada,cap\nleft,low\n,,sym\n\n", 1, "1: commas"),
        (b"Ada;cap\nleft;low\n", 1, "1: commas"),
        (b"Ada left Bath today.\n", 1, "1: .*sentence per line"),
        (b"we met Ada in Bath\nshe left the town\nand then we all went home\n", 2, "1: .*sentence"),
    ],
)
def test_label_names_what_one_sequence_shows(text, columns, message, tagger, tmp_path):
    with pytest.raises(DataError, match=f"<stdin>:{message}"):
        tagger(text, columns=columns)
    assert tagger(text, "--format", "wapiti", columns=columns)
    with pytest.raises(DataError, match=f"<stdin>:{message}"):
        call("explain", "-m", tmp_path / "m", stdin=text)


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (b"1,000 n\n2,500 n\n", []),
        (b"Smith, name\nJ., name\n", []),
        (b"Dr. dr. Dr r. .\n", []),
        (b"a b c\tO\na b\tO\na b c d\tX\n", []),
        (b"in\tlow\nBath\tcap X\n", []),
        (b"in\tlow\nBath\tcap ?\nYork\tcap\tX\n", ["--force"]),
        (b"we one two three O\nmet one two three four X\nher one two three four five O\n", []),
    ],
)
def test_label_takes_sound_rows(text, flags, tagger):
    assert tagger(text, "-l", *flags, columns=2).count(b"\n") == text.count(b"\n") + 1


@pytest.mark.parametrize("case", ["no label", "headings", "comments"])
def test_eval_takes_no_stray_row_for_gold(case, put):
    model = put("m", call("train", "-p", put("p", ONE), stdin=CLEAN).out)
    text, _, message = MISREAD[case]
    with pytest.raises(DataError, match=f"<stdin>:{message}"):
        call("eval", stdin=call("label", "-m", model, stdin=text).out)


PIECES = [
    b"a",
    b"ua",
    b"O",
    b"#",
    b"=",
    b'"',
    b",",
    b" ",
    b" ",
    b"\t",
    b"\t",
    b"\n",
    b"\r\n",
    codecs.BOM_UTF8,
]


@given(
    st.lists(st.sampled_from(PIECES), max_size=40).map(b"".join),
    st.sampled_from([None, ONE, TWO]),
    st.sampled_from([None, "tsv"]),
    st.sampled_from([None, "#"]),
    st.booleans(),
)
def test_any_text_is_read_or_refused_at_a_line(tmp_path_factory, text, patterns, format, skip, me):
    (path := tmp_path_factory.getbasetemp() / "any").write_bytes(text)
    try:
        data = read(Reading(format, skip).of(path), patterns, me=me)
    except DataError as error:
        assert re.search(r"any:(\d+:| no labelled)", str(error))
    else:
        assert all(label == label.strip() != b"" for label in data.model.labels.tolist())
