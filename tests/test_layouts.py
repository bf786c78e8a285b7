"""Sequences abreast, sparse steps and listed pairs, against the enumeration of all paths."""

import os
import subprocess
import sys

import naive
import numpy as np
import pytest

from wapyti.compiled.abreast import WIDE
from wapyti.compiled.threads import Team
from wapyti.evaluation.schemes import legal_moves
from wapyti.lattice import abreast as steps
from wapyti.lattice import sparse, transitions
from wapyti.lattice.sparse import SparseSteps
from wapyti.lattice.weights import no_weights
from wapyti.objectives.likelihood import abreast
from wapyti.objectives.likelihood.objective import Likelihood
from wapyti.tagging.decoder import Decoder, Settings

NOTHING = no_weights().astype(np.float32)
SIZES = [(1, 3), (2, 7), (3, 5), (8, 3), (9, 3), (17, 2), (41, 2)]


@pytest.fixture(params=["dense", "sparse", "listed"])
def layout(request, monkeypatch):
    monkeypatch.setattr(abreast, "LEAST_FILL", 0)
    if request.param != "dense":
        always_sparse(monkeypatch)
    if request.param == "listed":
        monkeypatch.setattr(abreast, "MANY_LABELS", 1)
    return request.param


def always_sparse(monkeypatch):
    monkeypatch.setattr(sparse, "FEWEST_LABELS", 1)
    monkeypatch.setattr(steps, "SPARSE_COST", 0)
    monkeypatch.setattr(transitions, "SPARSE_COST", 0)


def generate(n_labels, longest, n=WIDE + 5, pair_scale=1, **options):
    problem = naive.generate(n_labels, n_labels, longest, n=n, pairs="constant", **options)
    problem.pair *= pair_scale / options.get("scale", 1)
    problem.pair = problem.pair.astype(np.float32).astype(float)
    return problem


def objective_of(problem, threads=1):
    return Likelihood(problem.corpus(), len(problem.unigram), problem.n_labels, Team(threads))


@pytest.mark.parametrize(("n_labels", "longest"), SIZES)
@pytest.mark.parametrize(("scale", "pair_scale"), [(1, 1), (60, 3)])
@pytest.mark.parametrize("weighted", [False, True])
def test_abreast_equals_enumeration(n_labels, longest, scale, pair_scale, weighted, layout):
    problem = generate(n_labels, longest, scale=scale, pair_scale=pair_scale, real=weighted)
    if weighted:
        problem.importance = np.random.default_rng(0).choice([0.5, 1, 3], len(problem.gold))
    objective = objective_of(problem)
    found = objective.evaluate(problem.weights(np.float32))
    assert isinstance(objective._passes._used[0].group.steps, SparseSteps) == (layout != "dense")
    assert found.loss == pytest.approx(naive.loss(problem), rel=1e-5, abs=1e-5 * scale)
    got = problem.dense(*found.gradient(NOTHING, 0.0)[:2])
    assert got == pytest.approx(naive.gradient(problem), abs=1e-4 * scale)


@pytest.mark.parametrize("n_labels", [2, 4, 8, 9, 40])
def test_abreast_is_as_one_at_a_time_on_long_sequences(n_labels, layout, monkeypatch):
    problem = generate(n_labels, 150, n=2 * WIDE + 1, scale=3, real=True, fill=1)
    random = np.random.default_rng(0)
    for unigrams, _ in (position for sequence in problem.sequences for position in sequence):
        unigrams.append((0, random.random()))  # no ties
    weights = problem.weights(np.float32)
    best = objective_of(problem).predict(weights).labels
    edges = problem.corpus().bounds
    problem.gold[::2] = [best[a:b].tolist() for a, b in zip(edges[:-1:2], edges[1::2], strict=True)]
    got = objective_of(problem, 2).evaluate(weights)
    monkeypatch.setattr(abreast, "LEAST_FILL", 9)
    wanted = objective_of(problem).evaluate(weights)
    assert got.errors == wanted.errors and got.loss == pytest.approx(wanted.loss, rel=1e-6)
    assert np.array_equal(got.recall(), wanted.recall())
    pairs = zip(got.gradient(weights, np.inf), wanted.gradient(weights, np.inf), strict=True)
    assert all(np.allclose(ours, theirs, rtol=1e-3, atol=2e-3) for ours, theirs in pairs)


def test_ties_go_to_the_lowest_label(layout):
    problem = generate(4, 9)
    problem.unigram[:], problem.pair[:] = 1, 1
    tokens, found = objective_of(problem).evaluate(problem.weights(np.float32)).recall()
    assert found.tolist() == [tokens[0], 0, 0, 0]


@pytest.mark.parametrize("threshold", [0.02, 0.3, 1.5, np.inf])
@pytest.mark.parametrize("scale", [0.1, 2, 8])
@pytest.mark.parametrize("times", [1, 2])
def test_the_bound_loses_no_pair(threshold, scale, times, monkeypatch):
    monkeypatch.setattr(abreast, "MANY_LABELS", 1)
    problem = generate(150, 2, n=3 * WIDE, scale=scale, fill=0.02)
    problem.importance = np.random.default_rng(0).choice([0.5, 4], len(problem.gold))
    for _, pairs in (position for sequence in problem.sequences for position in sequence):
        pairs *= times
    problem.unigram += np.random.default_rng(1).normal(size=(5, 150)).astype(np.float32) * scale
    problem.unigram = problem.unigram.astype(np.float32).astype(float)
    problem.pair[1:] = 0
    weights, wanted = problem.weights(np.float32), naive.gradient(problem)
    objective = objective_of(problem)
    got = objective.evaluate(weights).gradient(weights, threshold)
    chosen, kept = problem.dense(got.keys, 1) > 0, problem.dense(*weights) != 0
    assert chosen[kept | (np.abs(wanted) > threshold + 1e-4)].all()
    assert not chosen[~kept & (np.abs(wanted) < threshold - 1e-4)].any()
    assert np.allclose(problem.dense(*got[:2])[chosen], wanted[chosen], atol=1e-4)
    listed = objective._passes._worth_listing(weights, threshold).current.size
    assert threshold < 1 or listed < 150 * 150 / 4


def test_threads_change_no_bit(layout, monkeypatch):
    monkeypatch.setattr(abreast, "TASK_COST", 64)
    problem = generate(12, 9, n=40 * WIDE, fill=0.2)
    weights = problem.weights(np.float32)
    one, three = (objective_of(problem, n).evaluate(weights) for n in (1, 3))
    assert (one.loss, one.errors) == (three.loss, three.errors)
    assert all(map(np.array_equal, one.gradient(weights, 0.5), three.gradient(weights, 0.5)))


def test_extreme_transitions_go_one_sequence_at_a_time(layout):
    problem = generate(5, 4, pair_scale=60)
    objective = objective_of(problem)
    found = objective.evaluate(problem.weights(np.float32))
    assert objective._passes is None and found.loss == pytest.approx(naive.loss(problem), rel=1e-5)


@pytest.mark.parametrize("pair_scale", [1, 5, 12])
def test_sparse_steps_with_partial_labels(pair_scale, monkeypatch):
    always_sparse(monkeypatch)
    problem = generate(9, 4, n=6, scale=5, pair_scale=pair_scale, fill=0.3)
    problem.gold = [[y if t % 2 else -1 for t, y in enumerate(g)] for g in problem.gold]
    found = objective_of(problem).evaluate(problem.weights(np.float32))
    assert found.loss == pytest.approx(naive.loss(problem), rel=1e-5)
    got = problem.dense(*found.gradient(NOTHING, 0.0)[:2])
    assert got == pytest.approx(naive.gradient(problem), abs=2e-4)


@pytest.mark.parametrize("pair_scale", [1, 15, 500])
@pytest.mark.parametrize("scheme", [None, "bio"])
def test_sparse_steps_in_labelling(pair_scale, scheme, monkeypatch):
    always_sparse(monkeypatch)
    labels = [b"O", *(b"%s-%d" % (role, i) for i in range(4) for role in (b"B", b"I"))]
    problem = generate(9, 4, n=6, scale=20, pair_scale=pair_scale, fill=0.3)
    decoder = Decoder(problem.model("crf", labels))
    (decoding,) = decoder.decode(problem.corpus(), Settings(constrain=scheme))
    assert pair_scale > 15 or decoding._posterior[1].sparse
    first, follows, _ = legal_moves(labels, "bio")
    for s, sequence in enumerate(problem.sequences):
        paths, scores = naive.all_paths(problem, sequence)
        legal = first[paths[:, 0]] & follows[paths[:, :-1], paths[:, 1:]].all(1) | (not scheme)
        wanted = naive.marginals(paths, np.where(legal, scores.sum(1), -np.inf), 9)
        rows = slice(decoding.edges[s], decoding.edges[s + 1])
        assert decoding.marginals[rows] == pytest.approx(wanted, abs=1e-9)


@pytest.mark.parametrize("width", sorted({4, 8, 16} - {WIDE}))
def test_the_widths_of_other_processors(width):
    chosen = "long_sequences and dense"
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        __file__,
        "-k",
        chosen,
    ]
    env = os.environ | {"WAPYTI_VECTOR_WIDTH": str(width)}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
