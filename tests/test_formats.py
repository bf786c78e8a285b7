"""Other ways to read data: cells between tabs, skipped rows, CoNLL-U, and compressed files."""

import bz2
import codecs
import csv
import gzip
import io
import json
import lzma
import re

import pytest
from commands import PATTERNS, TRAIN, call
from hypothesis import given
from hypothesis import strategies as st
from test_reader import sequences_of

import wapyti
from wapyti.cluster.ranges import read_share, share_out
from wapyti.errors import DataError, FileError, ModelError, OptionError
from wapyti.features.reading import Reading
from wapyti.features.stream import Reader

BOM = codecs.BOM_UTF8
TSV = "--format", "tsv"
NAMES = 4 * (
    b"Ada Mary\tcap\tfirst name\nByron\tcap\tlast name\n \tsym\tO\nleft\t\tO\n\n"
    b"in\tlow\tO\nSan Remo\ttwo words\tplace\n\n"
)
COLUMNS = b'u:w=%x[0,0]\nu:s=%X[0,1]\nu:t=%m[0,1,"^.?"]\nb\n'


def read(data, **how):
    return Reader(Reading(**how).of("f")).batch(data, 1)


CELLS = st.text('a "é,', max_size=4)


@given(st.lists(st.lists(CELLS, max_size=3), min_size=1), st.booleans())
def test_tsv_reads_what_the_csv_module_writes(rows, quote_all):
    rows = [[*row, "O"] for row in rows]
    quoting = csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL
    csv.writer(text := io.StringIO(), "excel-tab", quoting=quoting).writerows(rows)
    batch = read(text.getvalue().encode(), format="tsv")
    assert sequences_of(batch) == [[[cell.encode() for cell in row] for row in rows]]
    assert batch.lines.tolist() == text.getvalue().encode().splitlines()


def test_tsv_keeps_quotes_that_enclose_nothing():
    batch = read(b'"\t"\tO \n"a\tb"\t"a"b"\n\t\t\r\na\t \n', format="tsv")
    assert sequences_of(batch) == [[[b'"', b'"', b"O"], [b'"a', b'b"', b'"a"b"']], [[b"a", b" "]]]
    with pytest.raises(DataError, match="f:3: a quoted cell holds a tab"):
        read(b'a\tO\nb\tO\n"c\td"\tO\n', format="tsv")


def test_tsv_refuses_an_empty_label(put):
    with pytest.raises(DataError, match="<stdin>:2: the label '' is empty"):
        call("train", *TSV, "-p", put("p", COLUMNS), stdin=b"a\tb\tO\nc\td\t\n")


def test_without_patterns_an_empty_cell_is_no_observation():
    padded, bare = b"ua b\t\tA\nuc\tud\tB\n", b"ua b\tA\nuc\tud\tB\n"
    assert call("train", *TSV, stdin=padded).out == call("train", *TSV, stdin=bare).out


def test_spaces_go_through_every_command(put):
    model = put("m", call("train", *TSV, "-1", 0.01, "-p", put("p", COLUMNS), stdin=NAMES).out)
    out = call("label", *TSV, "-m", model, stdin=NAMES).out
    assert out == re.sub(rb"(\t[^\t\n]+)\n", rb"\1\1\n", NAMES)
    assert "Token error   :  0.00%" in call("label", "-c", *TSV, "-m", model, stdin=NAMES).log
    for text in (out, call("label", *TSV, "-sn", 2, "-m", model, stdin=NAMES).out):
        report = wapyti.evaluate_file(put("out", text), format="tsv", skip="^#")
        assert report.accuracy == 1 and {"first name", "last name"} < set(report.labels)
        with pytest.raises(DataError, match=r"out:\d: .*--format tsv"):
            wapyti.evaluate_file(put("out", text))
    dump = call("dump", "-p", 30, model).out
    assert b"u:w= \t#\tO\t" in dump and b"b\tfirst name\tlast name\t" in dump
    zeroed = put("zeroed", call("update", "-m", model, stdin=re.sub(rb"\S+\n", b"0\n", dump)).out)
    assert call("dump", zeroed).out == b""
    assert call("update", "-m", zeroed, stdin=dump).out == model.read_bytes()
    assert (
        b"b\tO\tO\t7.0" in call("dump", stdin=call("update", "-m", model, stdin=b"b O O 7").out).out
    )


def test_tokens_in_memory_may_hold_spaces(put):
    data = [
        [row.split("\t") for row in rows.split("\n")] for rows in NAMES.decode()[:-2].split("\n\n")
    ]
    given = {"pattern": COLUMNS.decode(), "rho1": 0.01}
    model = wapyti.train(data, **given)
    assert model.weights() == wapyti.train(put("d", NAMES), format="tsv", **given).weights()
    assert model.label([row[:2] for row in data[0]]) == ["first name", "last name", "O", "O"]
    feature = "u:w=Ada Mary", None, "last name"
    assert model.updated({feature: 9.0}).weights()[feature] == 9


@pytest.mark.parametrize("flags", [[], ["-s", "-n", 3]])
@given(st.lists(st.lists(st.sampled_from([b"Ada", b"met", b"% x"]), min_size=1), max_size=4))
def test_label_prints_skipped_rows_in_their_places(small_model, flags, sequences):
    args, expected = ("label", "-m", small_model, *flags), b""
    for rows in sequences:
        kept = b"".join(row + b"\n" for row in rows if row[:1] != b"%")
        paths = call(*args, stdin=kept).out.split(b"\n\n")[:-1] or [None]
        for path in paths:
            lines = path.split(b"\n") if path else []
            head = [lines.pop(0)] if path and flags else []
            body = [row if row[:1] == b"%" else lines.pop(0) for row in rows]
            expected += b"\n".join(head + body) + b"\n\n"
    text = b"\r\n".join(b"".join(row + b"\r\n" for row in rows) for rows in sequences)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("wapyti.tagging.decoder.CELLS_AT_ONCE", 1)
        assert call(*args, "--skip", "^% x$", stdin=text).out == expected


def test_skipped_rows_are_no_tokens(small_model, put):
    noted = TRAIN.replace(b"we O\n", "# é\nwe O\n# é\n".encode()) + "# é\n".encode()
    for args in (["train", "-p", put("p", PATTERNS)], ["label", "-lc", "-m", small_model]):
        assert call(*args, "--skip", "^# .$", stdin=noted).out == call(*args, stdin=TRAIN).out


@pytest.mark.parametrize(
    "how", [{"skip": "("}, {"skip": b"a"}, {"format": "csv"}, {"target": "upos"}]
)
def test_a_wrong_way_to_read_is_refused(how):
    with pytest.raises(OptionError):
        wapyti.train([[["ua", "A"]]], **how)


@pytest.mark.parametrize("start", [b"", b"\n", b"  "])
def test_files_joined_with_their_marks(start, small_model):
    joined = call("label", "-m", small_model, stdin=(BOM + start + TRAIN) * 3).out
    assert joined == call("label", "-m", small_model, stdin=(start + TRAIN) * 3).out


def test_a_mark_that_is_a_token_stays():
    assert sequences_of(read(b"a\n" + BOM + b"\nb" + BOM + b"\n")) == [
        [[b"a"], [BOM], [b"b" + BOM]]
    ]


def test_a_model_needs_its_last_newline(small_model, put):
    with pytest.raises(ModelError, match=r"cut.*echo >>"):
        call("dump", put("m", small_model.read_bytes()[:-1]))


TREEBANK = (
    b"# text = Vino del 10 000.\n"
    b"1\tVino\tvenir\tVERB\tv\tMood=Ind\t0\troot\t_\t_\n"
    b"2-3\tdel\t_\t_\t_\t_\t_\t_\t_\t_\n"
    b"2\tde\tde\tADP\tp\t_\t4\tcase\t_\t_\n"
    b"3\tel\tel\tDET\td\t_\t4\tdet\t_\t_\n"
    b"3.1\tlugar\tlugar\tNOUN\tn\t_\t_\t_\t1:obl\t_\n"
    b"4\t10 000\t10 000\tNUM\tz\t_\t1\tobl\t_\tSpaceAfter=No\n"
    b'5\t"#"\t#\tPUNCT\tf\t_\t1\tpunct\t_\t_\n\n'
)
UNTAGGED = re.sub(rb"VERB|ADP|DET|NUM|PUNCT", b"_", TREEBANK)
UPOS = "--target", "upos"


@pytest.fixture
def tagger(put):
    patterns = put("p", b"".join(b"u%d:%%x[0,%d]\n" % (k, k) for k in range(9)))
    return put("m", call("train", *UPOS, "-p", patterns, put("t.conllu", TREEBANK * 9)).out)


def test_a_treebank_gives_words_and_hides_its_target():
    (rows,) = sequences_of(read(TREEBANK, target="xpos"))
    assert [row[0] for row in rows] == [b"Vino", b"de", b"el", b"10 000", b'"#"']
    assert rows[0] == b"Vino,venir,VERB,,Mood=Ind,0,root,_,_,v".split(b",")


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_a_treebank_comes_back_with_one_field_changed(end, tagger):
    def saved(text):
        return (text + b"\n# none\n\n" + text + b"# end").replace(b"\n", end)

    assert call("label", *UPOS, "-m", tagger, stdin=saved(UNTAGGED)).out == saved(TREEBANK)
    forced = UNTAGGED.replace(b"venir\t_", b"venir\tNUM")
    assert b"venir\tNUM" in call("label", *UPOS, "--force", "-m", tagger, stdin=forced).out


def test_a_treebank_is_scored(tagger, put):
    done = call("label", *UPOS, "-c", "-m", tagger, stdin=TREEBANK.replace(b"DET", b"ADP"))
    assert done.out == TREEBANK and "Token error   : 20.00%" in done.log
    record = json.loads(call("label", *UPOS, "--json", "-m", tagger, stdin=UNTAGGED).out)
    assert record["tokens"][3] == "10 000" and record["labels"][3] == "NUM"
    data = put(
        "t.conllu.gz",
        gzip.compress(b"".join(TREEBANK.replace(b"el", b"e%d" % i) for i in range(9))),
    )
    table, _ = wapyti.cross_validate(data, pattern="u:%x[0,3]\n", target="upos", folds=3)
    assert table.best.report.accuracy == 1


@pytest.mark.parametrize(
    ("text", "patterns", "message"),
    [
        (TREEBANK + b"1\tcut\tshort", b"u%x[0,0]", "10: CoNLL-U has 10 fields"),
        (TREEBANK.replace(b"3.1", b"x"), b"u%x[0,0]", "6: expected an ID"),
        (TREEBANK, b"u%x[0,9]", "2: CoNLL-U needs patterns, which read columns 0"),
        (UNTAGGED, b"u%x[0,0]", "2: .* is _ for every word"),
    ],
)
def test_a_treebank_that_cannot_be_used(text, patterns, message, put):
    with pytest.raises(DataError, match=message):
        call("train", *UPOS, "-p", put("p", patterns), stdin=text)


def test_a_treebank_needs_its_target_and_has_no_place_for_scores(tagger, put):
    with pytest.raises(OptionError, match="--target"):
        call("label", "-m", tagger, put("t.conllu.xz", lzma.compress(TREEBANK)))
    with pytest.raises(DataError, match="--target"):
        call("label", "-m", tagger, stdin=TREEBANK)
    with pytest.raises(DataError, match="label -c"):
        call("eval", *UPOS, stdin=TREEBANK)
    with pytest.raises(OptionError, match="no place"):
        call("label", *UPOS, "-s", "-m", tagger, stdin=TREEBANK)


def test_label_keeps_a_treebanks_gold(tagger, put):
    args, new, gold = ("label", *UPOS, "-m", tagger), put("new", UNTAGGED), put("gold", TREEBANK)
    for data in (gold, put("other", UNTAGGED.replace(b"Vino", b"Fue"))):
        with pytest.raises(FileError, match="gold"):
            call(*args, data, gold)
    for output in (*2 * [put("out", b"")], new):
        call(*args, new, output)
        assert output.read_bytes() == TREEBANK


PACKERS = {"gz": gzip, "xz": lzma, "bz2": bz2}


@pytest.mark.parametrize("ending", PACKERS)
def test_compressed_files(ending, small_model, put, tmp_path):
    packer = PACKERS[ending]
    data = put(f"d.{ending}", packer.compress(TRAIN[:50]) + packer.compress(TRAIN[50:]))
    model, state, out = (tmp_path / f"{name}.{ending}" for name in "mso")
    written = set()
    for _ in range(2):
        call("train", "-1", 0.05, "-p", put("p", PATTERNS), "--sstate", state, data, model)
        call("label", "-m", model, data, out)
        written.add(model.read_bytes())
    assert [packer.decompress(text) for text in written] == [small_model.read_bytes()]
    assert packer.decompress(out.read_bytes()) == call("label", "-m", small_model, stdin=TRAIN).out
    call("train", "-i", 1, "-m", model, "--rstate", state, data)
    whole = packer.compress(TRAIN)
    for damaged in (whole[:-5], whole[:30] + bytes(9) + whole[39:], TRAIN):
        with pytest.raises(FileError, match=f"bad.{ending}: cannot read"):
            call("label", "-m", model, put(f"bad.{ending}", damaged))


def test_a_cluster_shares_out_a_compressed_file(put, monkeypatch):
    monkeypatch.setattr("wapyti.features.stream.BATCH_BYTES", 100)
    path = Reading(skip="^we").of(put("d.gz", gzip.compress(TRAIN * 9)))
    parts = [[n for b in read_share(s, False) for n in b.origin] for s in share_out(path, False, 3)]
    lines = enumerate((TRAIN * 9).split(b"\n"), 1)
    assert all(parts) and [n for part in parts for n in part] == [
        n for n, line in lines if line not in (b"", b"we O")
    ]


@pytest.mark.parametrize(
    "row", ['"b\nc"\tx\tO', 'b\t"x\r\n\r\n""y"""\tO', 'b\tx\t"O\nP"', '"\nb"\tx\tO']
)
def test_tsv_refuses_a_line_end_in_a_cell(row):
    with pytest.raises(DataError, match="f:2: a quoted cell holds a line end"):
        read(f"a\tx\tO\n{row}\nd\tx\tO\n".encode(), format="tsv")


def test_quotes_on_neighbouring_rows_are_tokens():
    assert read(b'"a\nb"\n', format="tsv").n_rows == 2
    assert read(b'a\tx\tO\n"\nb\n"\n"\tx\n', format="tsv").n_rows == 5


def test_force_does_not_overlook_labels_with_spaces(put):
    rows = b"Ada\tfirst name\nByron\tlast name\n"
    model = put("m", call("train", *TSV, "-p", put("p", b"u:%x[0,0]\n"), stdin=rows).out)
    with pytest.raises(DataError, match=r"<stdin>:1: .*--format tsv"):
        call("label", "--force", "-m", model, stdin=rows)
