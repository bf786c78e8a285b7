"""Files as people save them give the clean file's result, or a message with the remedy."""

import bz2
import codecs
import gzip
import lzma

import pytest
from commands import PATTERNS, TRAIN, call

from wapyti.errors import DataError, FileError, ModelError, PatternError, WapytiError

PATCH = b"u:w=ada # O 4\nb O B-who -1\n"
FORMS = {
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "crlf twice": lambda text: text.replace(b"\n", b"\r\r\n"),
    "bom": lambda text: codecs.BOM_UTF8 + text,
    "tabs": lambda text: text.replace(b" ", b"\t"),
    "aligned": lambda text: text.replace(b" ", b"    "),
    "trailing space": lambda text: text.replace(b"\n", b" \t\n"),
    "no final newline": bytes.rstrip,
    "blank lines": lambda text: b"\n\n" + text.replace(b"\n\n", b"\n\n \n\n") + b"\n\n",
}
NOT_TEXT = {
    "utf-16": (lambda text: text.decode().encode("utf-16"), "UTF-16; save it as UTF-8"),
    "utf-16-le": (lambda text: text.decode().encode("utf-16-le"), "UTF-16"),
    "utf-16-be": (lambda text: text.decode().encode("utf-16-be"), "UTF-16"),
    "utf-32": (lambda text: text.decode().encode("utf-32"), "UTF-32"),
    "gzip": (gzip.compress, "compressed; unpack it"),
    "bzip2": (bz2.compress, "compressed"),
    "xz": (lzma.compress, "compressed"),
    "office": (lambda text: b"PK\x03\x04" + text, "save it as plain text"),
    "binary": (lambda text: b"\x80\x04\x95\0\0\0" + text, "binary"),
}


def train(put, patterns=PATTERNS, data=TRAIN):
    return call("train", "-1", 0.05, "-p", put("patterns", patterns), put("data", data)).out


@pytest.mark.parametrize("form", FORMS)
def test_the_result_is_that_of_clean_files(form, small_model, put):
    saved, model = FORMS[form], small_model.read_bytes()
    assert train(put, saved(PATTERNS), saved(TRAIN)) == model
    stored = put("model", model if form == "no final newline" else saved(model))  # it may be cut
    for args, clean in [(("label", "-lm"), TRAIN), (("update", "-m"), PATCH)]:
        expected = call(*args, small_model, stdin=clean).out
        assert call(*args, stored, stdin=saved(clean)).out == expected


def test_lines_are_echoed_without_their_bom_and_cr(small_model):
    out = call("label", "-m", small_model, stdin=codecs.BOM_UTF8 + b"we  x \r\nmet\r\n").out
    assert out == b"we  x \tO\nmet\tO\n\n"


@pytest.mark.parametrize(
    ("encoding", "word"), [("latin-1", "à\xa0\x85é"), ("shift_jis", "表示"), ("koi8-r", "мир")]
)
def test_other_encodings_pass_through(encoding, word, put):
    word = word.encode(encoding)
    model = put("m", train(put, data=b"%s %s\n\nx O\n\n" % (word, word) * 5))
    done = call("label", "-cm", model, stdin=b"%s %s\n" % (word, word))
    assert done.out == b"%s %s\t%s\n\n" % (word, word, word)
    assert done.log.encode()


@pytest.mark.parametrize("form", NOT_TEXT)
def test_what_is_not_plain_text_is_named(form, small_model, put):
    saved, cause = NOT_TEXT[form]
    for args, clean in [
        (["label", "-m", small_model], TRAIN),
        (["train", put("data", TRAIN), "-p"], PATTERNS),
        (["update", "-m", small_model], PATCH),
        (["dump"], small_model.read_bytes()),
    ]:
        with pytest.raises(WapytiError, match=f"saved:1: .*{cause}"):
            call(*args, put("saved", saved(clean)))


@pytest.mark.parametrize("name", ["patterns", "data"])
def test_cr_only_line_ends_are_named(name, put):
    clean = {"patterns": PATTERNS, "data": TRAIN}[name]
    with pytest.raises(WapytiError, match=f"{name}:1: .*CR-only line ends; save it with LF"):
        train(put, **{name: clean.replace(b"\n", b"\r")})


@pytest.mark.parametrize("separator", [b",", b";", b", "])
def test_separated_values_are_named(separator, small_model, put):
    data = TRAIN.replace(b" ", separator).replace(b"\n\n", b"\n%s\n" % separator.strip())
    with pytest.raises(DataError, match=r"data:1: .*with spaces or tabs"):
        train(put, data=data)
    with pytest.raises(DataError, match="with spaces or tabs"):
        call("label", "-m", small_model, stdin=data)


def test_a_few_separated_values_are_named_too(put):
    with pytest.raises(DataError, match=r"data:1: .*not commas"):
        train(put, data=b"Ada,who\nleft,O\n")


@pytest.mark.parametrize("comments", [b"", b"# sent_id = 1\n# text = Cats nap\n"])
def test_conllu_is_named(comments, put):
    row = b"1\tCats\tcat\tNOUN\tNNS\tNumber=Plur\t2\tnsubj\t_\t_\n"
    with pytest.raises(DataError, match="CoNLL-U; name the field"):
        train(put, data=comments + row)


def test_swapped_arguments_are_named_and_destroy_nothing(small_model, put):
    data, patterns = put("data", TRAIN), put("patterns", PATTERNS)
    model = put("model", small_model.read_bytes())
    for args, error, remedy in [
        (["label", "-m", data, model], ModelError, "swapped"),
        (["dump", data], ModelError, "swapped"),
        (["dump", data, model], FileError, "not a dump"),
        (["train", "-p", patterns, model], DataError, "swapped"),
        (["train", "-p", patterns, model, data], FileError, "not a model"),
        (["train", "-p", data, patterns, model], PatternError, "is this the pattern file"),
        (["train", "-p", model, data], PatternError, "give it to -m"),
        (["train", patterns], DataError, "give it to -p"),
        (["train", patterns, data], FileError, "not a model"),
        (["train", "-p", patterns, data, data], FileError, "would destroy"),
        (["label", "-m", model, data, model], FileError, "would destroy"),
    ]:
        with pytest.raises(error, match=remedy):
            call(*args)
    assert (data.read_bytes(), model.read_bytes()) == (TRAIN, small_model.read_bytes())


def test_a_last_column_of_words_is_pointed_out(put):
    with pytest.raises(DataError, match="does not look like a label"):
        train(put, data=b"".join(b"O word%d\n" % i for i in range(500)))


@pytest.mark.parametrize(
    "data",
    [
        b"# O\n#tag O\n",
        b", O\n; O\n1,000 O\n" * 5,
        b"1,5\n2,25\n" * 30,
        b"a,b\nc\n" * 30,
        b"word noun,common,* O\n" * 30,
        b"u:a,b\n" * 30,
        b"use O\n%x[0,0] O\n",
        b"u:w[0]=a u:%x[0,0]=a O\n",
        b"1\tCats\tcat\tNOUN\tNNS\t_\t2\tnsubj\t_\tB-who\n",
        b"PK O\nBZh O\n",
        b"a\rb O\nc O\n",
    ],
)
def test_honest_data_raises_no_alarm(data, small_model):
    labels = call("label", "-lm", small_model, stdin=data).out.split()
    assert len(labels) == data.count(b"\n")
