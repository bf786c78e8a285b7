"""CRFsuite's and CRF++'s model files. The oracles: python-crfsuite, and summing every path."""

import itertools
import json
import pickle
import random
import re
import struct

import numpy as np
import pycrfsuite
import pytest
from commands import PATTERNS, TRAIN, call

import wapyti
from wapyti.model.formats.darts import read_keys
from wapyti.model.storage import parse_any

WORDS = ["", "é", "two words", *("x" * n for n in range(1, 40)), *map(str, range(600))]


def sample(seed, n):
    chance = random.Random(seed)
    X = [
        [{"w": chance.choice(WORDS), "v": chance.gauss(0, 1)} for _ in range(chance.randint(1, 6))]
        for _ in range(n)
    ]
    return X, [[chance.choice(["O", "B-x", "I-x"]) for _ in tokens] for tokens in X]


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    path = tmp_path_factory.mktemp("crfsuite") / "model"
    trainer = pycrfsuite.Trainer("lbfgs", {"c1": 0.01, "max_iterations": 10}, verbose=False)
    for pair in zip(*sample(0, 400), strict=True):
        trainer.append(*pair)
    trainer.train(str(path))
    return path


def opened(path):
    (tagger := pycrfsuite.Tagger()).open(str(path))
    return tagger


def test_a_crfsuite_model_labels_the_same_after_every_round_trip(theirs, tmp_path):
    call("convert", theirs, tmp_path / "ours")
    tagger, first = opened(theirs), wapyti.load(theirs)
    for model in first, wapyti.load(tmp_path / "ours"), pickle.loads(pickle.dumps(first)):
        for tokens in sample(1, 30)[0]:
            path, record = tagger.tag(tokens), model.describe(iter(tokens))
            assert record["labels"] == model.label(tokens) == path and record["tokens"] == tokens
            assert record["probability"] == pytest.approx(tagger.probability(path))
            assert record["marginals"] == pytest.approx(
                [tagger.marginal(label, t) for t, label in enumerate(path)]
            )


def test_we_write_the_bytes_that_crfsuite_writes(theirs, tmp_path):
    call("convert", theirs, tmp_path / "ours")
    call("convert", tmp_path / "ours", tmp_path / "back.crfsuite")
    assert (tmp_path / "back.crfsuite").read_bytes() == theirs.read_bytes()


def test_a_rows_tokens_are_its_attributes(theirs):
    rows = [["w:é", "v"], ["Unknown"], ["w:7", "w:7", "b"]]
    out = call("label", "--json", "-m", theirs, stdin="\n".join(map(" ".join, rows)).encode()).out
    tagger = opened(theirs)
    exact = json.dumps(wapyti.load(theirs).describe(rows) | {"line": 1})
    assert json.loads(out) == json.loads(
        exact, parse_float=lambda x: pytest.approx(float(x), 1e-11)
    )
    assert json.loads(out)["probability"] == pytest.approx(tagger.probability(tagger.tag(rows)))
    assert "uw:é\t#\t".encode() in call("dump", theirs).out


def test_dicts_can_be_forced_and_constrained(theirs):
    model, tokens = wapyti.load(theirs), [{"w": "1"}, {}, {"v": 2}]
    found = model.label_batch([[], tokens], constrain="bio", force=[[], [None, "I-x", None]])
    assert found[0] == [] and found[1][:2] == ["B-x", "I-x"]
    assert sum(chance for _, chance in model.nbest(tokens, 27)) == pytest.approx(1)
    with pytest.raises(wapyti.DataError, match="sequence 1, position 0: no bio labelling"):
        model.label_batch([[], tokens], constrain="bio", force=[[], ["O", "I-x", None]])


@pytest.mark.parametrize("flags", [(), ("-T", "maxent"), ("-1", 1e6)])
def test_the_command_line_trains_for_crfsuite(flags, put, tmp_path):
    model = tmp_path / "m.crfsuite"
    for path in model, tmp_path / "m":
        call("train", "-1", 0, *flags, "-p", put("p", b"%attributes\n"), "-", path, stdin=TRAIN)
    rows, tagger = [["New"], ["Ada"], ["other"]], opened(model)
    labels, chance = wapyti.load(tmp_path / "m").nbest(rows, 1)[0]
    assert labels == tagger.tag(rows) and chance == pytest.approx(tagger.probability(labels))


@pytest.mark.parametrize(
    ("patterns", "flags", "cause"),
    [(PATTERNS, (), "patterns"), (None, (), "observations"), (b"%attributes", ("-Tmemm",), "memm")],
)
def test_what_crfsuite_cannot_hold_is_refused_before_training(
    patterns, flags, cause, put, tmp_path
):
    flags += ("-p", put("p", patterns)) if patterns else ()
    with pytest.raises(wapyti.ModelError, match=f"cannot be written for CRFsuite.*{cause}"):
        call("train", *flags, "-", tmp_path / "m.crfsuite", stdin=b"")
    assert not (tmp_path / "m.crfsuite").exists()


def test_a_name_with_a_nul_is_refused(tmp_path):
    model = wapyti.train([[["a\0b", "X"], ["c", "Y"]]], pattern="%attributes", rho1=0)
    with pytest.raises(wapyti.ModelError, match="NUL"):
        model.save(tmp_path / "m.crfsuite")


LABELS, TEMPLATES = ["A", "B"], ["U#0:%x[-7,0]/%x[0,1]", "U1: %x[6,0]", "B", "B2:%x[-1,0]"]
ROWS = [["a", "é"], ["_x-1", "d"], ["a", "d"]]


def expanded(template, t):
    def token(marker):
        at = t + int(marker[1])
        off = at if at < 0 else at - len(ROWS) + 1
        return ROWS[at][int(marker[2])] if 0 <= at < len(ROWS) else f"_B{off:+}"

    return re.sub(r"%x\[(-?\d+),(\d+)\]", token, template)


def crfpp_parts():
    """Each observation's first index, and the weights."""
    firsts, n = {}, 0
    for t, template in itertools.product(range(len(ROWS)), TEMPLATES):
        if firsts.setdefault(expanded(template, t), n) == n:
            n += 2 if template[0] == "U" else 4
    return firsts, np.random.default_rng(0).normal(size=n).astype("<f4")


def crfpp_text():
    firsts, weights = crfpp_parts()
    sections = [
        ["version: 100", "cost-factor: 1", f"maxid: {len(weights)}", "xsize: 2"],
        LABELS,
        TEMPLATES,
        [f"{firsts[key]} {key}" for key in sorted(firsts)],
        [f"{weight:.16f}" for weight in weights],
    ]
    return ("\n\n".join(map("\n".join, sections)) + "\n").encode()


def crfpp_binary():
    """With a wasteful trie, in which each node has 257 units to itself."""
    (firsts, weights), units, bases = crfpp_parts(), {0: (1, 0)}, {b"": 1}
    for key, first in firsts.items():
        key = key.encode()
        for i, byte in enumerate(key):
            child = bases.setdefault(key[: i + 1], 1 + 257 * len(bases))
            units[bases[key[:i]] + byte + 1] = child, bases[key[:i]]
        units[bases[key]] = -1 - first, bases[key]
    trie = np.zeros((max(units) + 1, 2), "<i4")
    trie[list(units)] = list(units.values())
    lists = ["\0".join([*names, ""]).encode() for names in (LABELS, TEMPLATES)]
    head = struct.pack("<Iid3I", 100, 0, 3.0, len(weights), 2, trie.nbytes)
    sized = [struct.pack("<I", len(text)) + text for text in lists]
    return b"".join([head, *sized, trie.tobytes(), weights.tobytes()])


@pytest.mark.parametrize(
    "data",
    [crfpp_binary(), crfpp_text(), b"\xef\xbb\xbf" + crfpp_text().replace(b"\n", b"\r\n")[:-2]],
    ids=["binary", "text", "resaved"],
)
def test_a_crfpp_model_gives_each_path_its_probability(data, put, tmp_path):
    (firsts, weights), masses = crfpp_parts(), {}
    for path in itertools.product(range(2), repeat=len(ROWS)):
        fired = [
            firsts[expanded(template, t)] + path[t] + 2 * path[t - 1] * (template[0] == "B")
            for t, template in itertools.product(range(len(ROWS)), TEMPLATES)
            if t or template[0] == "U"
        ]
        masses["".join(LABELS[y] for y in path)] = np.exp(weights[fired].sum(dtype=float))
    call("convert", put("theirs", data), tmp_path / "ours")
    for name in "theirs", "ours":
        found = {"".join(path): p for path, p in wapyti.load(tmp_path / name).nbest(ROWS, 8)}
        assert found == pytest.approx(
            {k: mass / sum(masses.values()) for k, mass in masses.items()}
        )


@pytest.fixture(params=["crfsuite", "crfpp", "crfpp-text"])
def whole(request, theirs):
    make = {"crfsuite": theirs.read_bytes, "crfpp": crfpp_binary, "crfpp-text": crfpp_text}
    return make[request.param]()


def test_a_model_cut_short_is_refused(whole):
    for size in [*range(9, 60), *range(60, len(whole), len(whole) // 90), len(whole) - 2]:
        with pytest.raises(wapyti.ModelError, match=r"^name(:\d+)?: damaged CRF"):
            parse_any(whole[:size], "name")


def test_damage_is_refused_or_harmless(whole):
    chance, refused = random.Random(0), 0
    places = [at for at in range(4, len(whole) - 4) if whole[at]]
    for at in places[:60] + chance.sample(places, 200):
        for bad in b"\xff\xff\xff\x7f", b"\0", chance.randbytes(1):
            try:
                model = wapyti.Model(parse_any(whole[:at] + bad + whole[at + len(bad) :], "name"))
                assert len(model.label([[*row, *"abcdefgh"] for row in ROWS])) == len(ROWS)
            except wapyti.ModelError:
                refused += 1
    assert refused > 100


def test_a_trie_with_a_loop_is_refused():
    units = np.array([[1, 0], [0, 0], [-1, 2], [4, 2], [0, 0], [2, 4]], "<i4")
    with pytest.raises(ValueError, match="loop"):
        read_keys(units.tobytes())


def test_a_crfsuite_model_grows_under_its_own_pattern_file(put, tmp_path):
    patterns, path = put("p", b"%attributes\n"), tmp_path / "m.crfsuite"
    call("train", "-1", 0, "-p", patterns, "-", path, stdin=b"a A\nb B\n")
    call("train", "-1", 0, "-p", patterns, "-m", path, "-", path, stdin=b"c C\nb B\n")
    assert b"uc\t#\tC" in call("dump", path).out
