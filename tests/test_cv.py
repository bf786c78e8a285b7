"""cv: folds that copies share, pattern files in the grid, the ablation, and its outputs."""

import json
import random

import pytest
from commands import call

import wapyti
from wapyti.errors import DataError, FileError, OptionError

RANDOM = random.Random(0)
NOISE = [[[f"w{i}.{t}", RANDOM.choice("AB")] for t in range(5)] for i in range(61)]
TAGS = {"a": "B_x", "b": "O", "c": "O", "d": "B_y"}
WORDS = [RANDOM.choices("abcd", k=6) for _ in range(40)]
DATA = [[[word, RANDOM.choice("pq"), TAGS[word]] for word in words] for words in WORDS]
GOOD, IDLE = "u:w=%x[0,0]", "u:n=%x[0,1]"


def text_of(sequences):
    return "".join("".join(" ".join(row) + "\n" for row in rows) + "\n" for rows in sequences)


def accuracy(data, pattern="u:%x[0,0]", **options):
    return wapyti.cross_validate(
        data, pattern=[pattern], rho1=0.1, **options
    ).table.best.report.accuracy


def test_copies_share_a_fold():
    assert accuracy(NOISE * 5) < 0.65  # the labels are random
    numbered = [[[w, str(i), y] for w, y in rows] for i, rows in enumerate(NOISE * 5)]
    assert accuracy(numbered) == accuracy(NOISE * 5)  # they differ only where no pattern looks
    assert accuracy([[[f"u{w}", y] for w, y in rows] for rows in NOISE * 5], "%attributes") < 0.65
    with pytest.raises(DataError, match="3 distinct sequences are too few for 5 folds"):
        accuracy(NOISE[:3] * 5)


def test_lines_are_copies_under_me_unless_they_form_sentences(put):
    lines = put("lines", text_of([[row for rows in NOISE * 4 for row in rows]]).encode())
    assert accuracy(lines, me=True) < 0.65
    assert accuracy(put("sentences", text_of(DATA).encode()), me=True) == 1


def test_pattern_files_in_the_grid(put, tmp_path):
    good, idle, data = (
        put("good", GOOD.encode()),
        put("idle", IDLE.encode()),
        text_of(DATA).encode(),
    )
    grid = ["-p", idle, "--grid", f"pattern={good}", "--grid", "rho1=0.1,0.2"]
    scores = json.loads(call("cv", "--json", *grid, "-", tmp_path / "m", stdin=data).out)
    settings = [{"pattern": str(p), "rho1": rho1} for p in (idle, good) for rho1 in (0.1, 0.2)]
    assert [row["setting"] for row in scores["rows"]] == settings
    assert scores["best"] == scores["rows"][2] and scores["best"]["f1"] == 1
    assert scores["rows"][1]["accuracy"] == accuracy(DATA, IDLE) < 0.7
    wanted = wapyti.train(DATA, **scores["best"]["setting"])
    assert wapyti.load(tmp_path / "m").weights() == wanted.weights()


def test_the_ablation_equals_leaving_each_pattern_out():
    table, _ = wapyti.cross_validate(DATA, pattern=[IDLE, GOOD], rho1=0.1, ablate=True)
    good, idle = table.ablation
    assert (good.pattern, good.worth) == (GOOD, 1 - accuracy(DATA, IDLE))
    assert good.p_value < 0.01 and (idle.pattern, idle.worth, idle.p_value) == (IDLE, 0, 1)
    assert str(table).splitlines()[-1].split()[:4] == [IDLE, "100.00", "+0.00", "1.0000"]
    assert json.dumps(table.as_dict()["ablation"][0]["without"]["accuracy"])
    with pytest.raises(OptionError, match="two patterns"):
        wapyti.cross_validate(DATA, pattern=[GOOD], ablate=True)


@pytest.mark.parametrize("flags", [[], ["--format", "tsv"], ["--me"]])
def test_predictions_are_written_as_label_writes_them(flags, put, tmp_path):
    data = put("data", ("# a note\n" + text_of(DATA).replace(" ", "\t")).encode())
    reading = ["--skip", "^# ", *flags]
    job = ["cv", "--json", *reading, data, "--predictions", out := tmp_path / "out"]
    call(*job, "-p", put("p", GOOD.encode()), tmp_path / "m")
    assert out.read_bytes() == call("label", "-m", tmp_path / "m", *reading, data).out
    best = json.loads(call(*job, "-p", put("p", IDLE.encode())).out)["best"]
    assert wapyti.evaluate_file(out, skip="^# ").accuracy == best["accuracy"] < 1
    with pytest.raises(FileError, match="not an earlier output"):
        call(*job[:-1], put("gold", data.read_bytes()), "-p", tmp_path / "p")


def test_predictions_in_python_line_up_with_the_data():
    data = [DATA[0], [], *DATA[1:]]
    table, _ = wapyti.cross_validate(data, pattern=[GOOD])
    assert table.predictions == [[row[-1] for row in rows] for rows in data]


def test_a_treebank_is_scored_and_written_back(put):
    row = "{0}\t{1}\t_\t{2}\t_\t_\t0\tdep\t_\t_\n".format
    sentences = ("".join(row(i + 1, w, TAGS[w]) for i, w in enumerate(ws)) for ws in WORDS)
    text = "".join(f"# sent_id = {i}\n{rows}\n" for i, rows in enumerate(sentences)).encode()
    flags = ["--target", "upos", "--predictions", "-", "-p", put("p", GOOD.encode())]
    done = call("cv", *flags, put("t.conllu", text))
    assert done.out == text and "100.00" in done.log


def test_the_scheme_is_read_as_eval_reads_it():
    table = wapyti.cross_validate(NOISE, pattern=[GOOD]).table
    assert "f1" not in str(table)
    assert "f1" in str(wapyti.cross_validate(NOISE, pattern=[GOOD], scheme="plain").table)
    mixed = [*DATA, [["a", "p", "I-x"]]]
    with pytest.raises(DataError, match="name the scheme"):
        wapyti.cross_validate(mixed, pattern=[GOOD])
    assert wapyti.cross_validate(mixed, pattern=[GOOD], scheme="bio").table.best.report.f1 > 0.9
