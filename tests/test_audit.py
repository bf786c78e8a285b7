"""audit, on mistakes that are planted in generated data."""

import json
import random
from pathlib import Path

import pytest
from commands import call

import wapyti

SAMPLE = Path(__file__).parent.parent / "data"
PHRASES = [[("a", "B-LOC"), ("b", "I-LOC")], [("c", "O")], [("d", "B-PER")], [("e", "O")]]


def corpus(n=60):
    rng = random.Random(0)
    return [
        [[f"w{i}", "O"], *([w, y] for phrase in rng.choices(PHRASES, k=5) for w, y in phrase)]
        for i in range(n)
    ]


def rows_of(labels):
    return [[f"t{t}", label] for t, label in enumerate(labels.split())]


def found(data, kind, **options):
    return [f for f in wapyti.audit(data, **options) if f.kind == kind]


def test_sound_data_has_no_findings():
    assert wapyti.audit(corpus()) == []
    assert [f for f in wapyti.audit(SAMPLE / "train.txt") if f.kind != "conflict"] == []


@pytest.mark.parametrize(
    "options",
    [
        {"pattern": ["u:%x[0,0]", "b"]},
        {"pattern": ["*:%x[0,0]"], "type": "memm"},
        {"pattern": ["u:%x[0,0]", "b"], "type": "maxent", "min_count": 2},
        {"pattern": ["u:%x[0,0]"], "me": True, "partial": "?"},
        {"raw": True},
    ],
)
def test_planted_mistakes_come_first(options):
    data, planted = corpus(), {}
    for s in 3, 20, 41:
        t = next(t for t, row in enumerate(data[s]) if row[0] in "ce")
        planted[s, t], data[s][t][1] = "O", "B-PER"
    data[7][0][1] = options.get("partial", "O")
    data = [[[f"u{word}", label] for word, label in rows] for rows in data]
    first = found(data, "label", **options)[:3]
    assert {(f.place.sequence, f.place.position): f.suggestion for f in first} == planted
    assert all(f.label == "B-PER" and 0.5 < f.probability <= 1 for f in first)


def test_a_probability_is_the_other_folds_given_the_neighbours():
    data, patterns = corpus(20), ["*:%x[0,0]", "b"]
    data[4][2][1] = "B-PER" if data[4][2][1] != "B-PER" else "O"
    model = wapyti.train([rows for i, rows in enumerate(data) if i % 5 != 4], pattern=patterns)
    finding = next(f for f in found(data, "label", pattern=patterns) if f.place[2:4] == (4, 2))
    marginals = model.marginals(
        data[4], force=[None if t == 2 else r[1] for t, r in enumerate(data[4])]
    )
    assert finding.suggestion == model.labels[marginals[2].argmax()]
    assert finding.probability == pytest.approx(marginals[2].max(), abs=0.01)


@pytest.mark.parametrize(
    ("label", "meant"),
    [
        *[(typo, "B-LOC") for typo in ("B-LCO", "B-LO", "B-LOCC", "b-loc", "B_LOC", "BLOC")],
        ("0", "O"),
        ("L-PER", "B-PER"),
        ("Paris", None),
    ],
)
def test_typos(label, meant):
    (finding,) = found([*corpus(), rows_of(f"O {label}")], "rare")
    assert (finding.place[2:4], finding.label, finding.suggestion) == ((60, 1), label, meant)


def test_labels_that_are_merely_rare_are_no_typos():
    assert wapyti.audit([*corpus(), rows_of("B-PER I-PER B-DATE")]) == []
    tags = [f"N{a}{b}" for a in "FMN" for b in "1234567"]
    data = [rows_of(" ".join(tags + tags[:2] * 20))]
    assert wapyti.audit(data) == []
    assert [f.label for f in wapyti.audit([*data, rows_of("NF11 nf2")])] == ["NF11", "nf2"]


@pytest.mark.parametrize(
    ("sound", "odd", "wanted"),
    [
        ("B-a I-a O B-b I-b", "I-a O I-a I-b", [0, 2, 3]),
        ("B-a E-a S-a O", "B-a O E-a B-a", [0, 2, 3]),
        ("I-<a> <a> I-<other> <other>", "I-<a> <other> <a>", [1, 2]),
        ("I-a I-a O I-a B-a", "O I-a", []),  # IOB1
        ("B-a I-a O", "? I-a O ? I-a", []),
        ("NN VB", "VB VB", []),
    ],
)
def test_illegal_tags(sound, odd, wanted):
    findings = found([*[rows_of(sound)] * 9, rows_of(odd)], "illegal", partial="?")
    assert [f.place[2:4] for f in findings] == [(9, t) for t in wanted]


def test_the_odd_copy_is_the_conflict():
    odd, usual = rows_of("O B-PER B-PER"), rows_of("O B-LOC O")
    (finding,) = wapyti.audit([odd, *corpus(), usual, usual])
    assert (finding.kind, finding.suggestion) == ("conflict", "B-LOC")
    assert (finding.place[2:4], finding.other[2:4]) == ((0, 1), (61, 1))


@pytest.mark.parametrize("columns", [1, 2])
def test_overlap_with_test_data_that_has_labels_or_none(columns):
    data = corpus()
    test = [[row[:columns] for row in rows] for rows in (rows_of("O O"), data[5], data[9][:-1])]
    (finding,) = wapyti.audit(data, test=test)
    assert (finding.kind, finding.place.sequence, finding.other.sequence) == ("overlap", 5, 1)


def test_the_command_names_file_and_line_across_batches(put, monkeypatch):
    sequences = [*corpus(), rows_of("O I-LOC"), rows_of("O B-LCO")]
    lines = [line for rows in sequences for line in ("# id", *map("\t".join, rows), "")]
    data, flags = put("data", "\n".join(lines).encode()), ["--skip", "^# ", "--format", "tsv"]
    wanted = [f.as_dict() for f in wapyti.audit(data, skip="^# ", format="tsv")]
    monkeypatch.setattr("wapyti.features.stream.BATCH_BYTES", 300)
    assert list(map(json.loads, call("audit", "--json", *flags, data).out.splitlines())) == wanted
    count = lines.count("a\tB-LOC")
    done, n = call("audit", *flags, "-1", 2, data), len(lines)
    assert done.out.decode().splitlines()[:2] == [
        f"{data}:{n - 1}: rare: B-LCO has 1 token, and looks like B-LOC, with {count} tokens",
        f"{data}:{n - 5}: illegal: I-LOC cannot begin an entity after O",
    ]
    assert "--rho1 has no effect" in done.log


def test_a_rare_tag_with_words_of_its_own_is_no_typo_among_similar_tags():
    words = "dog/NN dogs/NNS go/VB went/VBD who/WP"
    data = [[[f"w{i}", "NN"], *(word.split("/") for word in words.split())] for i in range(120)]
    data += [[["whose", "WP$"]], [["went", "VBF"]], [["cat", "NNN"]], [["ran", "vbd"]]]
    assert [f.label for f in found(data, "rare")] == ["VBF", "NNN", "vbd"]
