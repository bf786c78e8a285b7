"""explain, against path scores that are summed from the model's weights in plain Python."""

import json
import math
import random
from itertools import product

import pytest
from commands import call, model_text

import wapyti
from wapyti.errors import DataError, OptionError

LABELS = ["A", "B", "C"]
PATTERNS = [b"u%x[0,0]", b"*%x[-1,0]%v[0,1]", b"b", b"u%x[0,0]", b"b:%x[0,0]"]
NAMES = ["ua", "ub", "*a", "*b", "*_x-1", "b", "b:a"]
SEQUENCES = [[["a", "2"], ["b", "-1"], ["z", "0.5"], ["a", "3"]], [["b", "1"]], [["a", "0"]] * 2]
TEXT = "".join("".join(" ".join(row) + "\n" for row in rows) + "\n" for rows in SEQUENCES).encode()


def made(kind, patterns=PATTERNS, names=NAMES, me=0):
    rng, sizes = random.Random(kind), {"u": 3, "b": 9, "*": 12}
    n = sum(sizes[name[0]] for name in names)
    weights = {i: rng.gauss(0, 1) for i in range(n) if rng.random() < 0.8}
    listed = ([name.encode() for name in some] for some in (LABELS, names))
    return model_text(patterns, *listed, weights, kind, me, int(bool(patterns)))


def observed(rows, t):
    word, value = rows[t]
    before = rows[t - 1][0] if t else "_x-1"
    return [
        (f"u{word}", 1),
        (f"*{before}", float(value)),
        ("b", 1),
        (f"u{word}", 1),
        (f"b:{word}", 1),
    ]


def score(model, rows, path, observe=observed):
    weights, total = model.weights(), 0
    for t, label in enumerate(path):
        steps = {
            y: sum(
                value * weights.get((name, previous, y), 0)
                for name, value in observe(rows, t)
                for previous in [None, *path[t - 1 : t]][: 1 + (t > 0)]
            )
            for y in LABELS
        }
        local = math.log(sum(map(math.exp, steps.values()))) if model.type == "memm" else 0
        total += steps[label] - local
    return total


def check(model, sequences, tokens, observe=observed):
    assert len(tokens) == sum(map(len, sequences))
    for token in tokens:
        rows, t = sequences[token.place.sequence], token.place.position
        path = list(
            max(product(LABELS, repeat=len(rows)), key=lambda p: score(model, rows, p, observe))
        )
        margins = {
            y: score(model, rows, path, observe)
            - score(model, rows, [*path[:t], y, *path[t + 1 :]], observe)
            for y in LABELS
            if y != path[t]
        }
        assert token.label == path[t]
        assert token.margin == pytest.approx(margins[token.rival]) == min(margins.values())
        sizes = [abs(share.weight) for share in token.shares]
        assert sum(share.weight for share in token.shares) == pytest.approx(token.margin)
        assert sizes == sorted(sizes, reverse=True) and all(sizes)


@pytest.mark.parametrize("kind", [0, 1, 2])
def test_shares_are_the_weights_that_make_the_margin(kind, put):
    model = wapyti.load(put("m", made(kind)))
    tokens, weights = wapyti.explain(model, SEQUENCES), model.weights()
    check(model, SEQUENCES, tokens)
    for token in tokens:
        rows, t = SEQUENCES[token.place.sequence], token.place.position
        for share in token.shares:
            if share.observation == "(normaliser)":
                assert model.type == "memm" and t + 1 < len(rows)
                continue
            k = PATTERNS.index(share.pattern.encode())
            name, value = observed(rows, t + (share.next is not None))[k]
            mine, theirs = (
                weights.get((name, y, share.next) if share.next else (name, share.previous, y), 0)
                for y in (token.label, token.rival)
            )
            assert (share.observation, share.weight) == (
                name,
                pytest.approx(value * (mine - theirs)),
            )
    assert [sorted(token.unseen) for token in tokens[:4]] == [[], ["b:b"], ["b:z", "uz"], ["*z"]]


def test_a_model_without_patterns(put):
    model = wapyti.load(put("m", made(2, [])))
    sequences = [[["ua", "b"], ["*a", "ub", "unew"], ["b:a"]]]
    tokens = wapyti.explain(model, sequences)
    check(model, sequences, tokens, lambda rows, t: [(name, 1) for name in rows[t]])
    assert tokens[1].unseen == ["unew"] and tokens[1].shares[0].pattern is None


def test_a_model_that_takes_each_line_alone(put):
    model = wapyti.load(put("m", made(0, [b"b", b"*%x[0,0]"], ["ub", "u*a", "u*b"], me=1)))
    tokens = wapyti.explain(model, put("data", b"a\nb\n"))
    check(model, [[["a"]], [["b"]]], tokens, lambda rows, t: [(f"u*{rows[t][0]}", 1)])
    assert {share.pattern for token in tokens for share in token.shares} == {"*%x[0,0]"}


def test_a_model_without_weights(put):
    (token,) = wapyti.explain(put("m", model_text([b"b"], [b"A", b"B"], [], {})), [[["a"]]])
    assert (token.label, token.rival, token.margin, token.shares) == ("A", "B", 0, [])


def test_the_command_prints_what_the_function_gives(put, monkeypatch):
    model, data = put("m", made(1)), put("data", TEXT.replace(b"z", b'\xe9"\x1b'))
    tokens = wapyti.explain(model, data)
    monkeypatch.setattr("wapyti.features.stream.BATCH_BYTES", 8)
    monkeypatch.setattr("wapyti.inspection.explain.TOKENS_AT_ONCE", 3)
    records = map(json.loads, call("explain", "--json", "-m", model, data).out.splitlines())
    assert list(records) == [token.as_dict() for token in tokens]
    assert [token.line for token in tokens] == [1, 2, 3, 4, 6, 8, 9]
    text = call("explain", "-m", model, "--lines", "3", "--top", 1, data).out.decode()
    first, share, rest, unseen = text.splitlines()
    assert first.startswith(f'{data}:3: \\xe9"\\x1b is {tokens[2].label}, not {tokens[2].rival}')
    assert share.endswith(tokens[2].shares[0].pattern or "(normaliser)") and rest.endswith(" more)")
    assert unseen.startswith("    unseen  u")


def test_choosing_lines_errors_and_the_rival(small_model, put):
    data = put("data", b"Ada B-who\nleft B-where\n\n# note\nBath new-label\nmet O\n")

    def chosen(*flags):
        out = call("explain", "--json", "--skip", "^# ", "-m", small_model, *flags, data).out
        return {r["line"]: (r["label"], r["rival"]) for r in map(json.loads, out.splitlines())}

    assert list(chosen("--lines", "6,2-4", "--lines", "2")) == [2, 6]
    assert list(errors := chosen("--errors")) == [2, 5] and errors[2] == ("O", "B-where")
    assert {rival for label, rival in chosen("--rival", "O").values() if label != "O"} == {"O"}
    assert [t.gold for t in wapyti.explain(small_model, data, lines=[5], check=True)] == [
        "new-label"
    ]
    with pytest.raises(DataError, match="data:3: there is no token"):
        chosen("--lines", 3)
    with pytest.raises(OptionError, match="no label 'X'"):
        chosen("--rival", "X")


def test_a_crf_is_explained_on_its_dicts():
    X = [[{"w": "a", "n": 2.5}, {"w": "b", "n": -1.0}], [], [{"w": "b", "up": True}]]
    model = wapyti.CRF(c2=0.1).fit(X, [["A", "B"], [], ["B"]]).model_
    weights, X[0][0]["new"] = model.weights(), "x"
    first, _, last = wapyti.explain(model, X)
    assert (first.label, first.rival, first.unseen) == ("A", "B", ["unew:x"])
    shares = {share.observation: share.weight for share in first.shares}
    wanted = weights.get(("un", None, "A"), 0) - weights.get(("un", None, "B"), 0)
    assert shares["un"] == pytest.approx(2.5 * wanted)
    assert sum(shares.values()) == pytest.approx(first.margin)
    assert last.place[2:4] == (2, 0)
    (wrong,) = wapyti.explain(model, X, [["A", "B"], [], ["A"]], errors=True)
    assert wrong == last._replace(gold="A")
    with pytest.raises(OptionError, match="no gold labels"):
        wapyti.explain(model, X, errors=True)
    with pytest.raises(OptionError, match="model_"):
        wapyti.explain(wapyti.CRF(), X)
