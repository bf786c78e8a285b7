"""The scale of real values, sample weights and starting weights harms no solver."""

import naive
import numpy as np
import pytest
from test_solvers import TEST, TRAIN, WORDS, accuracy

import wapyti
from wapyti.compiled.threads import Team
from wapyti.lattice.weights import no_weights
from wapyti.monitor import Monitor
from wapyti.objectives.likelihood.objective import Likelihood
from wapyti.options import Options
from wapyti.solvers import frank_wolfe
from wapyti.training.assembly import assemble
from wapyti.training.data import Dataset

LIKELIHOOD = ["l-bfgs", "rprop", "sgd-l1", "bcd"]


def rescaled(problem, factors):
    """Observation o's values are multiplied by factors[o]."""
    problem.sequences = [
        [[[(o, x * factors[o]) for o, x in kind] for kind in position] for position in sequence]
        for sequence in problem.sequences
    ]
    return problem


def trained(problem, **options):
    options = Options(stopwin=0, stopeps=0, nthread=1, **options)
    run = assemble(Dataset(problem.model(), problem.corpus()), options)
    result = run.train(Monitor(), no_weights())
    return problem.dense(*result.model.weights), result.history


@pytest.mark.parametrize("algo", LIKELIHOOD)
def test_without_penalties_the_scale_of_values_only_rescales_the_weights(algo):
    factors, settings = 2.0 ** np.array([-30, 28, 11, 0, -8]), {"rho1": 0, "rho2": 0, "maxiter": 6}
    plain, scaled = (
        trained(rescaled(naive.generate(0, 3, 4, n=40, real=True), f), algo=algo, **settings)[0]
        for f in (np.ones(5), factors)
    )
    assert plain.any() and scaled * factors[:, None, None] == pytest.approx(plain, abs=1e-4)


@pytest.mark.parametrize("algo", ["l-bfgs", "rprop", "bcd"])
def test_the_optimum_is_that_of_the_values_as_given(algo):
    factors = np.array([1e-3, 1e6, 2000, 1, 30])
    problem = rescaled(naive.generate(0, 3, 4, n=60, real=True), factors)
    w = trained(problem, algo=algo, rho1=0.3, rho2=0.5, maxiter=300)[0]
    problem.unigram, problem.pair = w[:, 0], w[:, 1:]
    g = naive.gradient(problem) + 0.5 * w
    excess = np.where(w != 0, np.abs(g + 0.3 * np.sign(w)), np.abs(g) - 0.3)
    assert (excess / np.maximum(factors, 1)[:, None, None]).max() < 0.05


def test_the_curvature_of_pairs_goes_with_the_square_of_values():
    def curvature(factor):
        problem = rescaled(naive.generate(0, 3, 4, n=20, real=True), np.full(5, factor))
        nothing = no_weights().astype(np.float32)
        at = Likelihood(problem.corpus(), 5, 3, Team(1)).evaluate(nothing)
        return at.gradient(nothing, 0.0).curvature

    assert curvature(-64) == pytest.approx(64**2 * curvature(1))


@pytest.mark.parametrize("algo", [*LIKELIHOOD, "svm", "ap", "pa", "arow"])
def test_a_column_of_years_does_no_harm(algo):
    random = np.random.default_rng(0)
    train, test = (
        [[[word, str(random.integers(1990, 2025)), y] for word, y in rows] for rows in part]
        for part in (TRAIN[:100], TEST)
    )
    without, with_years = (
        accuracy(wapyti.train(train, pattern=pattern, algo=algo, maxiter=60), test)
        for pattern in (WORDS, [*WORDS, "*:%v[0,1]"])
    )
    assert with_years > without - 0.03


@pytest.mark.parametrize("signed", [False, True])
def test_anchors_leave_the_optimum_of_an_svm_where_it_is(signed, monkeypatch):
    random = np.random.default_rng(0)
    X = random.normal(size=(12, 6, 3)) * [1, 1, 12]
    spans = [[(t, t + 1) for t in range(6) if x[t, 0] + x[t, 2] / 12 > 0.5] for x in X]
    settings = {"C": 2, "epsilon": 1e-4, "window_size": 1, "allow_negative_weights": signed}
    anchored = wapyti.SequenceSegmenter(**settings).fit(X, spans)
    monkeypatch.setattr(frank_wolfe, "LARGE", np.inf)
    plain = wapyti.SequenceSegmenter(**settings).fit(X, spans)
    assert anchored.objective_ == pytest.approx(plain.objective_, abs=4e-4)
    assert not np.array_equal(anchored.weights_, plain.weights_)


@pytest.mark.parametrize("algo", LIKELIHOOD)
@pytest.mark.parametrize("factor", [2.0**-40, 2.0**28])
def test_sample_weights_and_penalties_scale_together(algo, factor):
    def train(f):
        problem = naive.generate(0, 3, 4, n=25)
        problem.importance = f * np.linspace(0.5, 2, 25)
        return trained(problem, algo=algo, rho1=0.3 * f, rho2=0.5 * f, maxiter=8)

    (plain, log), (scaled, scaled_log) = train(1), train(factor)
    assert plain.any() and np.array_equal(plain, scaled)
    if log[-1].objective is not None:
        assert scaled_log[-1].objective == pytest.approx(factor * log[-1].objective)


@pytest.mark.parametrize("algo", LIKELIHOOD)
def test_a_few_heavy_sequences_reach_their_optimum(algo):
    problem = naive.generate(0, 3, 4, n=60)
    problem.importance = np.where(np.arange(60) % 12, 1.0, 1000.0)

    def objective(algo):
        w = trained(problem, algo=algo, rho1=100, rho2=0, maxiter=60)[0]
        problem.unigram, problem.pair = w[:, 0], w[:, 1:]
        return naive.loss(problem) + 100 * np.abs(w).sum()

    assert objective(algo) < 1.03 * objective("l-bfgs")


@pytest.mark.parametrize("algo", LIKELIHOOD)
@pytest.mark.parametrize("huge", [-1e7, 1e7, -1e29])
def test_huge_patched_weights_do_not_end_a_warm_start(algo, huge):
    data = TRAIN[:60]
    early = wapyti.train(data, pattern=WORDS, maxiter=2)
    a, b = early.labels[:2]
    patched = early.updated({("b", a, b): huge, ("b", b, a): huge})
    again = wapyti.train(data, model=patched, algo=algo)
    assert (
        accuracy(again, data) > accuracy(wapyti.train(data, pattern=WORDS, algo=algo), data) - 0.02
    )


@pytest.mark.parametrize("algorithm", ["lbfgs", "rprop", "sgd-l1"])
@pytest.mark.parametrize("factor", [1e-9, 1e8])
def test_a_crf_learns_from_values_of_any_scale(algorithm, factor):
    values = np.random.default_rng(0).uniform(1, 3, (40, 5))
    X = [[{"bias": 1, "x": x * factor} for x in row] for row in values.tolist()]
    y = np.where(values > 2, "HIGH", "LOW").tolist()
    crf = wapyti.CRF(algorithm, c2=0, max_iterations=60).fit(X, y, sample_weight=[1e9] * 40)
    assert crf.score(X, y) > 0.95
