"""The paths that only large inputs reach, with their limits shrunk, against enumeration."""

import naive
import numpy as np
import pytest
from test_gradient import NOTHING, evaluate, full_gradient, hide_labels
from test_lattice import BILOU, BIO, decode, each_sequence, index_of

from wapyti.compiled.threads import Team
from wapyti.evaluation.schemes import legal_moves
from wapyti.lattice import transitions
from wapyti.monitor import Monitor
from wapyti.objectives.gradient import uniform_pairs
from wapyti.objectives.likelihood import objective as likelihood
from wapyti.options import Options
from wapyti.training.fit import fit


@pytest.fixture(params=[1, 2, 3])
def cramp(request, monkeypatch):
    """Leaves the transition cache room for so many matrices of 8 x 8 floats of that size."""
    return lambda size: monkeypatch.setattr(transitions, "CACHE_BYTES", request.param * 64 * size)


@pytest.mark.parametrize("kind", ["crf", "memm"])
@pytest.mark.parametrize("scale", [1, 500])
def test_decoding_with_a_cramped_transition_cache(cramp, kind, scale):
    cramp(8)
    problem = naive.generate(0, 3, 7, scale=scale, real=True, fill=1, n=6)
    decoding = decode(problem, kind, nbest=3)
    for s, sequence, rows in each_sequence(problem, decoding):
        paths, steps = naive.all_paths(problem, sequence, kind == "memm")
        scores = steps.sum(axis=1)
        assert decoding.marginals[rows] == pytest.approx(
            naive.marginals(paths, scores, 3), abs=1e-9
        )
        found = [index_of(path, 3) for path in decoding.paths[: decoding.found[s], rows]]
        assert scores[found] == pytest.approx(np.sort(scores)[:-4:-1], abs=1e-9)


@pytest.mark.parametrize("by_position", [False, True])
@pytest.mark.parametrize("partial", [False, True])
def test_the_gradient_with_a_cramped_transition_cache(cramp, by_position, partial):
    cramp(4)
    problem = naive.generate(1, 3, 6, n=40, real=by_position)
    if partial:
        hide_labels(problem)
    objective, at = evaluate(problem, threads=2)
    cache = objective._scratch[0].transitions
    assert len(cache.held) <= 3 and bool(len(cache.links.positions)) == by_position
    assert at.loss == pytest.approx(naive.loss(problem), rel=1e-5)
    assert full_gradient(problem, at) == pytest.approx(naive.gradient(problem), abs=2e-4)


@pytest.mark.parametrize("algo", ["sgd-l1", "bcd", "svm"])
def test_a_cramped_transition_cache_changes_no_step(cramp, algo):
    def train():
        problem, options = naive.generate(2, 3, 6, n=20), Options(algo=algo, maxiter=3)
        objective = likelihood.Likelihood(problem.corpus(), 5, 3, Team(1))
        return problem.dense(*fit(objective, NOTHING, options, Team(1), Monitor()).weights)

    roomy = train()
    cramp(4)
    assert roomy.any() and np.array_equal(train(), roomy)


@pytest.mark.parametrize(("scheme", "labels"), [("bio", BIO), ("bilou", BILOU)])
@pytest.mark.parametrize("pairs", ["constant", "none"])
@pytest.mark.parametrize("force", [False, True])
def test_pruning_labels_under_constraints(scheme, labels, pairs, force, monkeypatch):
    monkeypatch.setattr(transitions, "MANY_LABELS", 1)
    problem = naive.generate(4, len(labels), 5, pairs=pairs, n=12, real=True, fill=1)
    problem.unigram *= 8  # the best label is then often one that is not legal
    outside = labels.index(b"O") if force else -1
    problem.gold = [[outside if t == 2 else -1 for t in range(len(y))] for y in problem.gold]
    decoding = decode(problem, labels=labels, constrain=scheme, force=force, nbest=3)
    first, follows, last = legal_moves(labels, scheme)
    for s, sequence, rows in each_sequence(problem, decoding):
        paths, steps = naive.all_paths(problem, sequence)
        legal = first[paths[:, 0]] & last[paths[:, -1]] & naive.agrees(paths, problem.gold[s])
        legal &= follows[paths[:, :-1], paths[:, 1:]].all(1)
        scores, n = np.where(legal, steps.sum(1), -np.inf), min(3, legal.sum())
        found = [index_of(path, len(labels)) for path in decoding.paths[:n, rows]]
        assert scores[found] == pytest.approx(np.sort(scores)[::-1][:n])


@pytest.mark.parametrize("n_labels", [71, 129, 260])
@pytest.mark.parametrize("pairs", ["varying", "constant"])
@pytest.mark.parametrize("fill", [0.02, 1])
def test_many_labels(n_labels, pairs, fill):
    problem = naive.generate(0, n_labels, 2, scale=3, pairs=pairs, fill=fill, real=True)
    at, decoding = evaluate(problem)[1], decode(problem)
    assert at.loss == pytest.approx(naive.loss(problem), rel=1e-5)
    assert np.abs(full_gradient(problem, at) - naive.gradient(problem)).max() < 1e-4
    for _, sequence, rows in each_sequence(problem, decoding):
        paths, steps = naive.all_paths(problem, sequence)
        scores = steps.sum(axis=1)
        assert np.allclose(decoding.marginals[rows], naive.marginals(paths, scores, n_labels))
        assert scores[index_of(decoding.paths[0, rows], n_labels)] == pytest.approx(scores.max())


def test_uniform_pairs_with_little_memory(monkeypatch):
    monkeypatch.setattr(likelihood, "PAIR_SUM_BYTES", 1)
    monkeypatch.setattr(uniform_pairs, "BYTES_AT_ONCE", 1)
    problem = naive.generate(0, 3, 4, n=5, pairs="constant")
    problem.sequences = [[(u, [(0, 1.0), (3, 1.0)]) for u, _ in s] for s in problem.sequences]
    wanted = 1000 * naive.gradient(problem)
    problem.sequences, problem.gold = problem.sequences * 1000, problem.gold * 1000
    objective, at = evaluate(problem, threads=2)
    assert len(objective._tasks) == 5
    assert full_gradient(problem, at) == pytest.approx(wanted, rel=1e-3, abs=0.05)
