"""`wapyti label`: every combination of flags against an enumeration of all paths; and pipes."""

import json
import math
import os
import random
import re
import select
from itertools import product

import pytest
from commands import TRAIN, call, model_text, start

from wapyti.errors import DataError, OptionError

LABELS = ["O", "B-x", "I-x"]
SEQUENCES = [[("a", None), ("b", "I-x"), ("?", None), ("a", None)], [("b", None)]]
SEQUENCES += [[("b", "O"), ("a", None)]]


class Oracle:
    """A model with random weights for the words a and b and for label pairs."""

    def __init__(self, kind):
        rng = random.Random(kind)
        keys = [*product("ab", LABELS), *product(LABELS, LABELS)]
        self.kind, self.weights = kind, {key: rng.gauss(0, 1) for key in keys}
        names = [b"u%x[0,0]", b"b"], list(map(str.encode, LABELS)), [b"ua", b"ub", b"b"]
        self.text = model_text(*names, dict(enumerate(self.weights.values())), kind)

    def step(self, word, previous, label):
        def raw(y):
            return self.weights.get((word, y), 0) + self.weights.get((previous, y), 0)

        norm = math.log(sum(math.exp(raw(y)) for y in LABELS)) if self.kind == 1 else 0
        return raw(label) - norm

    def paths(self, rows, force, constrain):
        """The scores of each allowed path's labels."""
        choices = [[given] if force and given else LABELS for _, given in rows]
        return {
            path: list(map(self.step, [word for word, _ in rows], (None, *path), path))
            for path in product(*choices)
            if not (constrain and ("O", "I-x") in zip(("O", *path), path, strict=False))
        }


def probabilities(paths):
    total = sum(math.exp(sum(steps)) for steps in paths.values())
    return {path: math.exp(sum(steps)) / total for path, steps in paths.items()}


def marginals(paths, path):
    chances = probabilities(paths).items()
    return [sum(p for other, p in chances if other[t] == y) for t, y in enumerate(path)]


def text(force):
    return "".join(
        "".join(f"{word} {(force and given) or ''}\n" for word, given in rows) + "\n"
        for rows in SEQUENCES
    ).encode()


def flags_of(**given):
    extra = {"constrain": ["bio"]}
    return [x for name, on in given.items() if on for x in (f"--{name}", *extra.get(name, []))]


@pytest.mark.parametrize(("post", "force", "constrain"), list(product([0, 1], repeat=3)))
@pytest.mark.parametrize("n", [1, 5])
@pytest.mark.parametrize("kind", [1, 2])
def test_paths_and_scores(kind, n, post, force, constrain, put):
    oracle = Oracle(kind)
    args = ["label", "-m", put("m", oracle.text), "-n", n]
    args += flags_of(post=post, force=force, constrain=constrain)
    scored = call(*args, "-ls", stdin=text(force)).out.decode()
    blocks = iter(scored.split("\n\n"))
    as_product = post or kind == 1
    for rows in SEQUENCES:
        paths = oracle.paths(rows, force, constrain)
        if kind == 1:
            paths = {path: list(map(math.exp, steps)) for path, steps in paths.items()}
        elif post:
            paths = {path: marginals(paths, path) for path in paths}
        total = math.prod if as_product else sum
        best = sorted(map(total, paths.values()), reverse=True)
        best += [0 if as_product else -math.inf] * n
        seen = []
        for rank in range(n):
            head, *lines = next(blocks).split("\n")
            seen.append(tuple(line.split("\t")[0] for line in lines))
            assert head.startswith(f"# {rank} ")
            assert float(head.split()[2]) == pytest.approx(best[rank], abs=1e-6)
            steps = [float(line.split("/")[1]) for line in lines]
            assert steps == pytest.approx(paths[seen[-1]], abs=1e-6)
        assert len(set(seen)) == min(n, len(paths))
    bare = call(*args, "-l", stdin=text(force)).out.decode()
    assert bare == re.sub(r"#.*\n|\t.*", "", scored)
    for flags, short in (([], bare), (["-s"], scored)):
        full = call(*args, *flags, stdin=text(force)).out.decode()
        assert re.sub(r"(?m)^[ab?] \S*\t", "", full) == short != full


@pytest.mark.parametrize(("post", "force", "constrain"), list(product([0, 1], repeat=3)))
@pytest.mark.parametrize("kind", [1, 2])
def test_json_gives_true_probabilities(kind, post, force, constrain, put):
    oracle = Oracle(kind)
    args = ["label", "-m", put("m", oracle.text), "-n", 4]
    args += flags_of(post=post, force=force, constrain=constrain)
    records = map(json.loads, call(*args, "--json", stdin=text(force)).out.splitlines())
    plain = call(*args, "-l", stdin=text(force)).out.decode().split("\n\n")[:-1:4]
    for rows, record, labels in zip(SEQUENCES, records, plain, strict=True):
        paths = oracle.paths(rows, force, constrain)
        chances = probabilities(paths)
        assert record["tokens"] == [word for word, _ in rows]
        assert record["labels"] == labels.split()
        assert record["marginals"] == pytest.approx(marginals(paths, record["labels"]))
        assert record["uncertainty"] == pytest.approx(1 - sum(record["marginals"]) / len(rows))
        assert len(record["alternatives"]) == min(len(paths), 4) - 1
        for item in (record, *record["alternatives"]):
            assert item["probability"] == pytest.approx(chances[tuple(item["labels"])])
        assert record["spans"] == [
            {"type": "x", "begin": span[0], "end": span[1], "probability": pytest.approx(chance)}
            for span in spans_of(record["labels"])
            for chance in [sum(p for path, p in chances.items() if span in spans_of(path))]
        ]


def spans_of(path):
    return [found.span() for found in re.finditer("[BI]I*", "".join(y[0] for y in path))]


def test_json_gives_lines_and_an_uncertainty_that_ignores_length(put):
    model = put("m", model_text([b"u%x[0,0]"], [b"B:x", b"I:x"], [b"ua"], {0: 1}))
    out = call("label", "--json", "-m", model, stdin=b"\na\n\n\n" + b"a\n" * 50).out
    short, long = map(json.loads, out.splitlines())
    assert (short["line"], long["line"]) == (2, 5)
    assert short["uncertainty"] == pytest.approx(1 / (1 + math.e)) == long["uncertainty"]


def test_grobids_tags_can_be_constrained(put):
    model = put("m", model_text([b"u"], [b"<a>", b"I-<a>"], [b"u"], {0: 1}))
    out = call("label", "-l", "--constrain", "grobid", "-m", model, stdin=b"w\nw\n").out
    assert out.split() == [b"I-<a>", b"<a>"]


def test_json_is_utf8_whatever_the_data(small_model):
    out = call("label", "--json", "-m", small_model, stdin=b'\xe9"\n\xc3\xa9\x1c\n').out
    assert json.loads(out.decode())["tokens"] == ['\udce9"', "é\x1c"]


def test_check_counts_labels_that_the_model_lacks(put):
    model = put("m", model_text([b"u%x[0,0]"], [b"A", b"B", b"C"], [b"ua", b"ub"], {0: 1, 4: 1}))
    done = call("label", "-qc", "-m", model, stdin=b"a A\nb B\n\na NEW\n\nb A\n")
    assert done.out == b"a A\tA\nb B\tB\n\na NEW\tA\n\nb A\tB\n\n"
    assert done.log.splitlines() == [
        "    Nb sequences  : 3",
        "    Token error   : 50.00%",
        "    Sequence error: 66.67%",
        "* Per label statistics",
        "    A       Pr=0.50  Rc=0.50  F1=0.50",
        "    B       Pr=0.50  Rc=1.00  F1=0.67",
        "    C       Pr=0.00  Rc=0.00  F1=0.00",
    ]


@pytest.mark.parametrize("data", [b"", b"\n \n\n"])
def test_no_input_gives_no_output(small_model, data):
    done = call("label", "-c", "-m", small_model, stdin=data)
    assert done.out == b"" and "Token error   :  0.00%" in done.log


@pytest.mark.parametrize("flags", [[], ["-p"], ["-n", 2]])
def test_ties_go_to_the_first_label(flags, put):
    model = put("m", model_text([b"b"], [b"Z", b"A"], [b"b"], {}))
    assert call("label", "-lm", model, *flags, stdin=b"a\nb\n").out.startswith(b"Z\nZ\n\n")


def test_force_never_takes_a_column_that_patterns_read(put):
    model = put("m", model_text([b"u%x[0,0]"], [b"A", b"B"], [b"uB"], {0: 1}))
    assert call("label", "--force", "-lm", model, stdin=b"B\nB B\nB ?\n").out == b"A\nB\nA\n\n"


def test_force_without_patterns_keeps_a_last_observation(put):
    model = put("m", model_text([], [b"A", b"B"], [b"ub"], {1: 1}))
    out = call("label", "--force", "-lm", model, stdin=b"ub\nub A\nub ?\nUb\nB\n").out
    assert out.split() == [b"B", b"A", b"B", b"B", b"B"]
    with pytest.raises(DataError, match=r"<stdin>:2: .*starts with u, b or"):
        call("label", "-m", model, stdin=b"ub\nub A\n")


def test_me_makes_each_line_a_sequence(put):
    model = put("m", call("train", "--me", stdin=b"red warm\nblue cold\n" * 9).out)
    assert call("label", "-m", model, stdin=b"blue\nred\n").out == b"blue\tcold\n\nred\twarm\n\n"


@pytest.mark.parametrize("flags", [[], ["-p"], ["--json"]])
def test_forced_labels_that_break_the_constraint_are_located(flags, put):
    args = "label", "--force", "--constrain", "bio", "-m", put("m", Oracle(2).text), *flags
    with pytest.raises(DataError, match="<stdin>:3: no bio labelling"):
        call(*args, stdin=b"a\n\na O\nb I-x\n")


@pytest.mark.parametrize("kind", [1, 2])
@pytest.mark.parametrize("weight", [2, 2000, 1e30])
def test_probabilities_hold_at_any_length_and_weight(kind, weight, put):
    weights = {1: weight, 4: -weight}
    model = put("m", model_text([b"u", b"b"], [b"A", b"B"], [b"u", b"b"], weights, kind))
    out = call("label", "-plsm", model, stdin=b"w\n" * 20_000).out
    chances = list(map(float, re.findall(rb"B\tB/(.*)", out)))
    assert len(chances) == 20_000 and all(0.85 < p <= 1 for p in chances)


@pytest.mark.parametrize("flags", ["-c --force", "--json -s", "--json -l", "-n 0", "-n 10001"])
def test_flags_that_clash_are_refused(small_model, flags):
    with pytest.raises(OptionError):
        call("label", "-m", small_model, *flags.split())


def test_threads_and_batches_change_nothing(small_model, monkeypatch):
    args = "label", "-cs", "-m", small_model
    whole = call(*args, "-t", 1, stdin=TRAIN * 500)
    assert whole.out == 500 * call(*args, stdin=TRAIN).out
    monkeypatch.setattr("wapyti.features.stream.BATCH_BYTES", 1000)
    assert call(*args, "-t", 3, stdin=TRAIN * 500) == whole


@pytest.mark.parametrize(("flags", "blocking"), [(["-l"], True), (["--json"], False)])
def test_each_sequence_on_a_pipe_is_answered_at_once(small_model, flags, blocking):
    args = "label", "-qt", 2, "-m", small_model, *flags
    first, second = (call(*args, stdin=data).out for data in (b"Ada\nleft\n", b"\n\n\nBath\n"))
    source, sink = os.pipe()
    os.set_blocking(source, blocking)
    with start(*args, stdin=source, bufsize=0) as process, open(sink, "wb", 0) as pipe:
        os.close(source)
        for question, answer in [(b"Ada\nleft\n\nBa", first), (b"th\r\n\r\n", second)]:
            pipe.write(question)
            assert select.select([process.stdout], [], [], 200)[0]
            assert process.stdout.read(1 << 16) == answer
    assert process.returncode == 0
