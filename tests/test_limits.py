"""Past a limit the refusal is clear, and comes within a cap on memory and processor time."""

import resource

import pytest
from commands import call, model_text, spawn

from wapyti import limits
from wapyti.errors import DataError


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (60, 60))  # with room to compile kernels


def refusal(*args, stdin=b""):
    done = spawn(*args, "-q", stdin=stdin, preexec_fn=capped)
    assert (done.returncode, done.stdout, done.stderr.count(b"\n")) == (1, b"", 1), done.stderr
    return done.stderr.decode()


def test_a_line_that_never_ends(small_model):
    data = b"a\n" + b"x" * (limits.LINE_BYTES + (4 << 20))
    assert "<stdin>:2: the line is longer" in refusal("label", "-m", small_model, stdin=data)


def test_a_line_at_the_limit_is_read(small_model):
    line = b"x" * limits.LINE_BYTES
    assert len(call("label", "-lm", small_model, stdin=line + b"\r\n").out.split()) == 1
    with pytest.raises(DataError, match="<stdin>:1: the line is longer"):
        call("label", "-m", small_model, stdin=line + b"x\n")


def test_a_sequence_of_too_many_tokens(small_model, put):
    data = put("d", b"x\n" * (limits.SEQUENCE_TOKENS + 1))
    assert "d:1: the sequence is longer" in refusal("label", "-m", small_model, data)


def test_a_sequence_of_too_many_bytes(small_model, monkeypatch):
    monkeypatch.setattr("wapyti.features.stream.SEQUENCE_BYTES", 1000)
    with pytest.raises(DataError, match=r"<stdin>:3: .*put a blank line"):
        call("label", "-m", small_model, stdin=b"a\n\n" + b"x\n" * 1000)


def test_too_many_labels(put):
    data = b"".join(b"a L%d\n" % i * 2 for i in range(limits.LABELS + 1))
    assert "limit of 30,000 labels" in refusal("train", "-p", put("p", b"u"), stdin=data)


def test_more_paths_than_memory_holds(small_model):
    message = refusal("label", "-n", limits.NBEST, "-m", small_model, stdin=b"x\n" * 100_000)
    assert "GB of memory" in message and "lower -n" in message


def test_more_label_pairs_than_memory_holds(put):
    labels = [b"%d" % i for i in range(limits.LABELS)]
    model = put("m", model_text([b"b"], labels, [b"b"], {1: 1}))
    assert "memory" in refusal("label", "-m", model, stdin=b"x\ny\n")


def test_counts_in_a_model_reserve_nothing(small_model):
    head, rest = small_model.read_bytes().split(b"\n", 1)
    assert "cut short" in refusal("dump", stdin=head + b"0" * 9 + b"\n" + rest)


@pytest.mark.parametrize(
    "patterns", [[b'u%t[0,0,"' + b"a*" * 20 + b'b"]'], [b"%unicode", b'u%t[0,0,"(a|aa)+$"]']]
)
def test_an_expression_that_backtracks_without_end(patterns, put):
    model = put("m", model_text(patterns, [b"A"], [], {}))
    message = refusal("label", "-m", model, stdin=b"x\n" + b"a" * 80 + b"!\n")
    assert "<stdin>:2: " in message and "takes too long" in message
