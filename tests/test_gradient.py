"""The loss and its gradient against enumeration and finite differences."""

import naive
import numpy as np
import pytest

from wapyti.compiled.rows import NO_VALUES, Rows
from wapyti.compiled.threads import Team
from wapyti.lattice.weights import BLOCK_BITS, Weights, no_weights
from wapyti.objectives.gradient import pairs as pair_gradient
from wapyti.objectives.gradient import unigrams as unigram_gradient
from wapyti.objectives.index import sublists
from wapyti.objectives.index.bundles import bundle
from wapyti.objectives.index.grouping import group_places
from wapyti.objectives.likelihood.objective import Likelihood
from wapyti.tagging.decoder import Decoder, Settings

SIZES = [(2, 6), (7, 4), (8, 4), (9, 4), (17, 3), (33, 3), (70, 2)]
NOTHING = no_weights().astype(np.float32)


def evaluate(problem, local=False, threads=1):
    objective = Likelihood(
        problem.corpus(), len(problem.unigram), problem.n_labels, Team(threads), local
    )
    return objective, objective.evaluate(problem.weights(np.float32))


def full_gradient(problem, at):
    return problem.dense(*at.gradient(NOTHING, 0.0)[:2])


def hide_labels(problem):
    problem.gold = [
        [y if (s + t) % 2 else -1 for t, y in enumerate(g)] for s, g in enumerate(problem.gold)
    ]


@pytest.mark.parametrize(("n_labels", "longest"), SIZES)
@pytest.mark.parametrize("pairs", ["varying", "constant", "none"])
@pytest.mark.parametrize("scale", [1, 60])
@pytest.mark.parametrize("form", ["plain", "weighted", "partial"])
def test_loss_and_gradient_equal_enumeration(n_labels, longest, pairs, scale, form):
    problem = naive.generate(
        n_labels, n_labels, longest, scale=scale, pairs=pairs, real=form != "plain"
    )
    if form != "plain":
        problem.importance = np.array([0.5, 1, 3, 2])
    if form == "partial":
        hide_labels(problem)
    at = evaluate(problem)[1]
    assert at.loss == pytest.approx(naive.loss(problem), rel=1e-5, abs=1e-5 * scale)
    assert full_gradient(problem, at) == pytest.approx(naive.gradient(problem), abs=3e-5 * scale)


@pytest.mark.parametrize("n_labels", [3, 8, 9, 17])
@pytest.mark.parametrize("pairs", ["varying", "constant"])
@pytest.mark.parametrize("form", ["crf", "memm", "partial"])
def test_gradient_equals_finite_differences(n_labels, pairs, form):
    problem, local = naive.generate(1, n_labels, 3, pairs=pairs, real=True), form == "memm"
    if form == "partial":
        hide_labels(problem)
    at = evaluate(problem, local)[1]
    assert at.loss == pytest.approx(naive.loss(problem, local), rel=1e-5)
    got = full_gradient(problem, at)
    largest = np.argsort(-np.abs(got), axis=None)[:8]
    for flat in [*largest, *np.random.default_rng(0).integers(got.size, size=8)]:
        at = np.unravel_index(flat, got.shape)
        assert got[at] == pytest.approx(naive.finite_difference(problem, *at, local), abs=1e-4)


@pytest.mark.parametrize("local", [False, True])
def test_errors_are_those_of_the_best_path(local):
    problem = naive.generate(2, 4, 4, n=60, scale=2, real=True, fill=1)
    wrong = []
    for s, sequence in enumerate(problem.sequences):
        for position in sequence:
            position[0].append((0, 0.75))  # no ties
        paths, steps = naive.all_paths(problem, sequence, local)
        best = paths[steps.sum(1).argmax()]
        problem.gold[s] = best.tolist() if s % 2 else problem.gold[s]
        wrong.append((best != problem.gold[s]).sum())
    assert evaluate(problem, local)[1].errors[:2] == (sum(wrong), np.count_nonzero(wrong))


@pytest.mark.parametrize("kind", ["crf", "memm"])
@pytest.mark.parametrize("pairs", ["varying", "constant", "none"])
def test_a_search_of_the_doubtful_stretches_finds_the_best_path(kind, pairs):
    problem = naive.generate(3, 4, 30, n=200, scale=8, pairs=pairs, real=True, fill=1)
    random = np.random.default_rng(0)
    problem.importance = random.choice([0.1, 1, 7], 200)
    for sequence in problem.sequences:
        for unigrams, _ in sequence:
            unigrams.append((0, random.random()))  # no ties
    decodings = Decoder(problem.model(kind)).decode(problem.corpus(), Settings(nbest=3))
    (paths,) = [decoding.paths for decoding in decodings]
    edges = problem.corpus().bounds
    # Gold paths that are likely, but mostly not the best, leave a few tokens in doubt.
    problem.gold = [paths[s % 3, edges[s] : edges[s + 1]].tolist() for s in range(200)]
    objective, at = evaluate(problem, kind == "memm")
    assert (
        at.errors.sequences == 133 and at.errors.tokens == (paths[0] != problem.corpus().gold).sum()
    )
    labels, errors = objective.predict(problem.weights(np.float32))
    assert np.array_equal(labels, paths[0]) and errors == at.errors


@pytest.mark.parametrize("threshold", [0.05, 0.5, 2.0, np.inf])
@pytest.mark.parametrize("form", ["plain", "real", "partial"])
def test_screening_loses_no_coordinate(threshold, form):
    problem = naive.generate(4, 5, 4, n=30, n_observations=40, fill=0.1, real=form == "real")
    if form == "partial":
        hide_labels(problem)
    weights, wanted = problem.weights(np.float32), naive.gradient(problem)
    got = evaluate(problem)[1].gradient(weights, threshold)
    chosen, kept = problem.dense(got.keys, 1) > 0, problem.dense(*weights) != 0
    assert (np.diff(got.keys) > 0).all()
    assert chosen[kept | (np.abs(wanted) > threshold + 1e-4)].all()
    assert not chosen[~kept & (np.abs(wanted) < threshold - 1e-4)].any()
    assert problem.dense(*got[:2])[chosen] == pytest.approx(wanted[chosen], abs=1e-4)


def bundled_problem():
    problem = naive.generate(0, 9, 3, n=400, n_observations=30, scale=0.3)
    random = np.random.default_rng(0)
    for sequence in problem.sequences:
        for t, (unigrams, _) in enumerate(sequence):
            word = random.integers(6)
            family = [(word, 1.0), (6 + word % 3, 1.0), (9 + word % 2, 1.0), (0, 1.0)]
            sequence[t] = (family[: random.integers(2, 5)] + unigrams, family)
    return problem


def test_bundles_change_nothing():
    problem = bundled_problem()
    corpus = problem.corpus()
    for rows in (corpus.unigrams, corpus.links.rows):
        assert len(bundle(rows, 30, 1000, Team(2)).rows.ids) < 0.8 * len(rows.ids)
    at = evaluate(problem)[1]
    assert at.loss == pytest.approx(naive.loss(problem), rel=1e-6)
    assert full_gradient(problem, at) == pytest.approx(naive.gradient(problem), abs=5e-4)


@pytest.mark.parametrize("threshold", [0.0, 0.5, np.inf])
@pytest.mark.parametrize("form", ["bundled", "real"])
@pytest.mark.parametrize("limit", ["TASK_COST", "STRETCH_BYTES"])
def test_long_lists_are_summed_in_sublists(threshold, form, limit, monkeypatch):
    monkeypatch.setattr(sublists, limit, 2000 if limit == "STRETCH_BYTES" else 1)
    monkeypatch.setattr(sublists, "FEWEST_TOKENS", 5)
    problem = bundled_problem() if form == "bundled" else naive.generate(0, 3, 3, n=400, real=True)
    (objective, at), weights = evaluate(problem, threads=2), problem.weights(np.float32)
    got, wanted = at.gradient(weights, threshold), naive.gradient(problem)
    chosen = problem.dense(got.keys, 1) > 0
    assert len(objective._gradients[0].sublists.members.starts) > 50
    assert chosen[(problem.dense(*weights) != 0) | (np.abs(wanted) > threshold + 1e-3)].all()
    assert problem.dense(*got[:2])[chosen] == pytest.approx(wanted[chosen], abs=5e-4)


@pytest.mark.parametrize("n_labels", [3, 8, 22])
@pytest.mark.parametrize("pairs", ["varying", "constant"])
def test_without_l1_the_keys_are_shared_only_if_they_are_right(n_labels, pairs):
    at = evaluate(naive.generate(2, n_labels, 4, n=20, pairs=pairs))[1]
    wanted = at.gradient(NOTHING, 0.0)
    again = at.gradient(Weights(wanted.keys, wanted.curvature), 0.0)
    assert again.keys is wanted.keys and all(map(np.array_equal, again, wanted))
    stranger = wanted.keys[-1] + (1 << BLOCK_BITS)
    for gone in (0, 1, n_labels - 1, len(wanted.keys) // 2, len(wanted.keys) - 1):
        keys = np.append(np.delete(wanted.keys, gone), stranger)  # as many, but not the same
        kept = Weights(keys.copy(), (keys != stranger).astype(np.float32))
        assert all(map(np.array_equal, at.gradient(kept, 0.0), wanted))
        assert np.array_equal(kept.keys, keys)


def test_sets_that_seldom_recur_are_cached_by_position():
    problem = naive.generate(5, 3, 4, n=100, n_observations=60)
    objective, at = evaluate(problem)
    assert len(objective._bundled[0].links.positions) == len(objective.corpus.gold)
    assert at.loss == pytest.approx(naive.loss(problem), rel=1e-6)
    assert full_gradient(problem, at) == pytest.approx(naive.gradient(problem), abs=1e-4)


def test_flags_are_bundled_apart_from_words():
    random = np.random.default_rng(0)
    words, flags = random.zipf(1.2, (20000, 2)) % 5000, random.integers(2, size=(20000, 6))
    ids = np.column_stack([words[:, 0], flags[:, :3], words[:, 1], flags[:, 3:]]) * 8 + range(8)
    rows = Rows(np.arange(0, ids.size + 1, 8), ids.astype(np.int32).ravel(), NO_VALUES)
    assert [group.tolist() for group in group_places(rows, 8)] == [[1, 2, 3, 5, 6, 7]]


def test_threads_and_memory_bands_change_no_bit(monkeypatch):
    problem = bundled_problem()
    problem.sequences, problem.gold, problem.importance = (
        problem.sequences * 30,
        problem.gold * 30,
        np.ones(12000),
    )
    at = evaluate(problem)[1]
    wanted = at.gradient(NOTHING, 0.1)
    monkeypatch.setattr(pair_gradient, "BYTES_PER_THREAD", 1000)
    monkeypatch.setattr(pair_gradient, "STAGE_BYTES", 1000)
    monkeypatch.setattr(unigram_gradient, "BYTES_PER_THREAD", 100)
    again = evaluate(problem, threads=3)[1]
    assert (again.loss, again.errors) == (at.loss, at.errors)
    for got, array in zip(again.gradient(NOTHING, 0.1), wanted, strict=True):
        assert np.array_equal(got, array)


@pytest.mark.parametrize("pairs", ["varying", "constant"])
@pytest.mark.parametrize("for_gradient", [False, True])
def test_an_evaluation_holds_whatever_is_evaluated_next(pairs, for_gradient):
    problem = naive.generate(0, 3, 4, n=20, pairs=pairs)
    objective, fresh = evaluate(problem)
    wanted, recall = full_gradient(problem, fresh), fresh.recall()
    for disturb in objective.evaluate, objective.predict:
        at = objective.evaluate(problem.weights(np.float32), for_gradient)
        disturb(NOTHING)
        assert np.array_equal(full_gradient(problem, at), wanted)
        assert np.array_equal(at.recall(), recall) and at.errors == fresh.errors


def test_errors_that_were_not_counted_are_absent():
    problem = naive.generate(0, 3, 4)
    at = Likelihood(problem.corpus(), 5, 3, Team(1), counts_errors=False).evaluate(NOTHING)
    assert at.errors is None and at.recall is None and at.loss > 0
