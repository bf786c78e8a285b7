"""ap, pa and arow, against their update rules written out with dicts."""

import itertools
import math
import random
from collections import Counter

import numpy as np
import pytest
from commands import PATTERNS, TRAIN, call

import wapyti

LABELS = "ABC"
TEMPLATES = ["u:%x[0,0]", "u:v%v[0,1]", "b", "b:%x[0,0]"]


def sample(seed, n=12):
    """Real values keep paths from tying, once any weight has moved."""
    chance = random.Random(seed)
    row = lambda: [chance.choice("pqrs"), f"{chance.gauss(0, 1):.3f}", chance.choice(LABELS)]  # noqa: E731
    first = [[*row()[:2], label] for label in LABELS]  # so that they are numbered in this order
    return [first, *([row() for _ in range(chance.randint(1, 4))] for _ in range(n))]


def features(rows, path):
    found = Counter()
    for t, ((word, value, _), label) in enumerate(zip(rows, path, strict=True)):
        found[f"u:{word}", None, label] += 1
        found["u:v", None, label] += float(value)
        for name in ("b", f"b:{word}") if t else ():
            found[name, path[t - 1], label] += 1
    return found


def slowly(data, start, algo, maxiter, pa_type=1, pa_c=1, unit_margin=False, **more):
    weights, total, shuffler = Counter(start), Counter(), np.random.RandomState(0)
    variances, first, gamma = {}, more.get("variance", 1), more.get("gamma", 1)

    def dot(vector):
        return sum(weights[key] * x for key, x in vector.items())

    for s in np.concatenate([shuffler.permutation(len(data)) for _ in range(maxiter)]):
        rows, gold = data[s], [row[-1] for row in data[s]]
        paths = itertools.product(LABELS, repeat=len(rows))
        found = max(paths, key=lambda path: dot(features(rows, path)))
        if wrong := sum(map(str.__ne__, found, gold)):
            (delta := features(rows, gold)).subtract(features(rows, found))
            norm = sum(variances.get(key, first) * x * x for key, x in delta.items())
            loss = (1 if unit_margin else math.sqrt(wrong)) - dot(delta)
            steps = loss / norm, min(pa_c, loss / norm), loss / (norm + 0.5 / pa_c)
            step = {"ap": 1, "pa": steps[pa_type], "arow": (wrong - dot(delta)) / (gamma + norm)}
            for key, x in delta.items():
                weights[key] += step[algo] * variances.get(key, first) * x
                if algo == "arow":
                    variances[key] = 1 / (1 / variances.get(key, first) + x * x / gamma)
        total.update(weights)
    mean = {key: x / (maxiter * len(data)) for key, x in total.items()}
    return weights if algo == "arow" or more.get("no_average") else mean


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    "options",
    [
        {"algo": "ap"},
        {"algo": "pa", "pa_c": 0.1},
        {"algo": "pa", "pa_type": 0, "no_average": True},
        {"algo": "pa", "pa_type": 2, "pa_c": 0.3, "unit_margin": True},
        {"algo": "arow", "variance": 0.5, "gamma": 2},
    ],
    ids=str,
)
def test_the_steps_are_the_published_ones(options, seed):
    data = sample(seed)
    start = wapyti.train(data, pattern=TEMPLATES, rho1=0, maxiter=1)
    noise = np.random.default_rng(seed)  # no ties, which rounding would break either way
    start = start.updated({key: noise.normal() for key in start.weights()})
    found = wapyti.train(data, model=start, maxiter=3, **options).weights()
    expected = slowly(data, start.weights(), maxiter=3, **options)
    assert max(abs(found.get(key, 0) - expected.get(key, 0)) for key in {*found, *expected}) < 1e-5


@pytest.mark.parametrize("algo", ["ap", "pa", "arow"])
def test_the_command_line_learns_the_same_on_any_threads(algo, put, tmp_path):
    models = [
        call("train", "-a", algo, "-t", n, "-p", put("p", PATTERNS), stdin=TRAIN) for n in "12"
    ]
    assert models[0].out == models[1].out and "stopped: the error varied" in models[0].log
    lines = call("label", "-m", put("m", models[0].out), stdin=TRAIN).out.splitlines()
    assert all(line.split()[1] == line.split()[2] for line in lines if line)


@pytest.mark.parametrize("how", [{"me": True}, {"type": "maxent"}])
def test_tokens_may_be_independent(how):
    data = [[["a", "A"], ["b", "B"]], [["c", "C"]]]
    model = wapyti.train(data, pattern=["u:%x[0,0]", "b"], algo="pa", **how)
    assert model.label([["c"], ["b"], ["a"]]) == ["C", "B", "A"]


def test_training_ends_at_the_limit_or_the_loss():
    def history(**options):
        return wapyti.train(sample(0, 60), pattern=TEMPLATES, algo="ap", **options).history

    assert len(history(stopwin=0)) == 100 and len(history(stopwin=0, maxiter=101)) == 101
    assert len(history(stoploss=1)) == 1


def test_only_seen_features_move_while_the_ledger_grows():
    chance = random.Random(0)
    X = [[[str(chance.randrange(4000)) for _ in range(20)] for _ in range(5)] for _ in range(200)]
    y = [[chance.choice(LABELS) for _ in tokens] for tokens in X]
    tokens = zip(itertools.chain(*X), itertools.chain(*y), strict=True)
    seen = {(name, label) for names, label in tokens for name in names}
    crf = wapyti.CRF("ap").fit(X, y)
    assert len(crf.state_features_) > 5000 and set(crf.state_features_) <= seen
    assert crf.predict(X) == y
    assert set(crf.set_params(all_possible_states=True).fit(X, y).state_features_) - seen


@pytest.mark.parametrize("algo", ["ap", "pa", "arow"])
def test_the_heavier_of_two_conflicting_sequences_wins(algo):
    for weights, winner in ([9, 1], "A"), ([1, 9], "B"):
        crf = wapyti.CRF(algo).fit([[["x"]]] * 2, [["A"], ["B"]], sample_weight=weights)
        assert crf.predict_single([["x"]]) == [winner]
