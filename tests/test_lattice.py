"""Decoding against the enumeration of all paths."""

import naive
import numpy as np
import pytest

from wapyti.evaluation.schemes import legal_moves, read_scheme, spans
from wapyti.tagging.decoder import Decoder, Settings

# Label counts on both sides of the vector width and of each tile size, with a length to suit.
SIZES = [(1, 3), (2, 7), (7, 4), (8, 4), (9, 4), (17, 3), (24, 3), (33, 3), (70, 2)]
BIO = [b"O", b"B-x", b"I-x", b"B-y", b"I-y"]
BILOU = [b"I-x", b"O", b"B-x", b"L-x", b"U-x", b"U-y"]


def decode(problem, kind="crf", labels=None, **settings):
    decoder = Decoder(problem.model(kind, labels))
    assert decoder.model.observations.size == len(problem.unigram)
    (decoding,) = decoder.decode(problem.corpus(), Settings(**settings))
    return decoding


def each_sequence(problem, decoding):
    for s, sequence in enumerate(problem.sequences):
        yield s, sequence, slice(decoding.edges[s], decoding.edges[s + 1])


def index_of(path, n_labels):
    return np.ravel_multi_index(tuple(path), (n_labels,) * len(path))


@pytest.mark.parametrize(("n_labels", "longest"), SIZES)
@pytest.mark.parametrize("pairs", ["varying", "constant", "none"])
@pytest.mark.parametrize("scale", [1, 500])
@pytest.mark.parametrize("kind", ["crf", "memm"])
def test_marginals_best_paths_and_probabilities(n_labels, longest, pairs, scale, kind):
    problem = naive.generate(
        n_labels, n_labels, longest, scale=scale, pairs=pairs, real=True, fill=1
    )
    decoding = decode(problem, kind, nbest=6)
    (label_scores, path_scores), probabilities = decoding.scores(), decoding.probabilities()
    shown = np.exp if kind == "memm" else np.asarray
    for s, sequence, rows in each_sequence(problem, decoding):
        paths, steps = naive.all_paths(problem, sequence, kind == "memm")
        scores, n = steps.sum(axis=1), min(6, len(paths))
        assert decoding.marginals[rows] == pytest.approx(
            naive.marginals(paths, scores, n_labels), abs=1e-9
        )
        found = [index_of(path, n_labels) for path in decoding.paths[:n, rows]]
        assert decoding.found[s] == len(set(found)) == n
        assert scores[found] == pytest.approx(np.sort(scores)[::-1][:n], abs=1e-9)
        assert path_scores[:n, s] == pytest.approx(shown(scores[found]), abs=1e-9)
        assert label_scores[:n, rows] == pytest.approx(shown(steps[found]), abs=1e-9)
        log_z = naive.log_sum(scores)
        assert probabilities[:n, s] == pytest.approx(np.exp(scores[found] - log_z), abs=1e-9)
        assert (decoding.paths[n:, rows] == decoding.paths[n - 1, rows]).all()
        assert (path_scores[n:, s] == shown(-np.inf)).all()


@pytest.mark.parametrize("seed", range(3))
def test_sparse_blocks_score_like_dense_ones(seed):
    problem = naive.generate(seed, 70, 2, fill=0.03, real=True)
    decoding = decode(problem)
    for _, sequence, rows in each_sequence(problem, decoding):
        paths, steps = naive.all_paths(problem, sequence)
        assert decoding.marginals[rows] == pytest.approx(naive.marginals(paths, steps.sum(1), 70))


@pytest.mark.parametrize("seed", range(4))
def test_posterior_lists_rank_products_of_marginals(seed):
    problem = naive.generate(seed, 9, 3)
    decoding = decode(problem, post=True, nbest=5)
    for s, sequence, rows in each_sequence(problem, decoding):
        paths, steps = naive.all_paths(problem, sequence)
        products = naive.marginals(paths, steps.sum(1), 9)[np.arange(len(sequence)), paths].prod(1)
        found = [index_of(path, 9) for path in decoding.paths[:, rows]]
        assert products[found] == pytest.approx(np.sort(products)[::-1][:5])
        assert decoding.scores()[1][:, s] == pytest.approx(products[found])


def test_ties_go_to_the_lowest_label():
    problem = naive.generate(0, 9, 5, fill=1)
    problem.unigram[:], problem.pair[:] = 1, 1
    assert not decode(problem).paths.any()


@pytest.mark.parametrize(("scheme", "labels"), [("bio", BIO), ("bilou", BILOU)])
@pytest.mark.parametrize("pairs", ["varying", "none"])
@pytest.mark.parametrize("post", [False, True])
@pytest.mark.parametrize("kind", ["crf", "memm"])
def test_constraints_and_forced_labels_condition_everything(scheme, labels, pairs, post, kind):
    problem = naive.generate(3, len(labels), 4, scale=2, pairs=pairs, n=8)
    problem.gold = [
        [-1] * (len(gold) - 1) + [labels.index(b"O") if len(gold) % 2 else -1]
        for gold in problem.gold
    ]
    decoding = decode(problem, kind, labels, constrain=scheme, force=True, post=post, nbest=4)
    first, follows, last = legal_moves(labels, scheme)
    for s, sequence, rows in each_sequence(problem, decoding):
        paths, steps = naive.all_paths(problem, sequence, kind == "memm")
        legal = (
            first[paths[:, 0]] & last[paths[:, -1]] & follows[paths[:, :-1], paths[:, 1:]].all(1)
        )
        legal &= naive.agrees(paths, problem.gold[s])
        scores = np.where(legal, steps.sum(1), -np.inf)
        marginals = naive.marginals(paths, scores, len(labels))
        assert decoding.marginals[rows] == pytest.approx(marginals, abs=1e-9)
        if post and kind == "crf":
            scores = np.where(legal, marginals[np.arange(len(sequence)), paths].prod(1), -np.inf)
        found = [index_of(path, len(labels)) for path in decoding.paths[:, rows]]
        n = min(4, legal.sum())
        assert legal[found].all() and decoding.found[s] == n
        assert scores[found[:n]] == pytest.approx(np.sort(scores)[::-1][:n])


@pytest.mark.parametrize(
    "labels", [BIO, BILOU, [b"I-<a>", b"<a>", b"I-<b>", b"<b>"], [b"N", b"V", b"O"]]
)
@pytest.mark.parametrize(("pairs", "scale"), [("varying", 1), ("none", 1), ("constant", 400)])
def test_span_probabilities_sum_every_path_that_holds_the_span(labels, pairs, scale):
    problem, scheme = (
        naive.generate(5, len(labels), 4, pairs=pairs, scale=scale),
        read_scheme(labels),
    )
    decoding = decode(problem, labels=labels)
    for _, sequence, rows in each_sequence(problem, decoding):
        paths, steps = naive.all_paths(problem, sequence)
        chances, n, wanted = np.exp(steps.sum(1) - naive.log_sum(steps.sum(1))), len(sequence), {}
        for begin, end, kind in zip(
            *spans(scheme, paths.ravel(), np.arange(0, paths.size + 1, n)), strict=True
        ):
            span = (rows.start + begin % n, rows.start + begin % n + end - begin, kind)
            wanted[span] = wanted.get(span, 0) + chances[begin // n]
        got = decoding.span_probabilities(scheme, np.array(sorted(wanted), np.int64))
        assert got == pytest.approx([wanted[span] for span in sorted(wanted)], abs=1e-9)


@pytest.mark.parametrize("scale", [1, 500])
def test_a_long_sequence_keeps_its_precision(scale):
    problem = naive.generate(1, 3, 5000, scale=scale, n=1)
    decoding = decode(problem)
    assert decoding.marginals.sum(axis=1) == pytest.approx(1, abs=1e-9)
    assert 0 <= decoding.probabilities()[0, 0] <= decoding.marginals.max(axis=1).min() + 1e-9


@pytest.mark.parametrize(("n_labels", "longest"), [(33, 3), (40, 3), (70, 2)])
@pytest.mark.parametrize("whole", [False, True])
def test_leaving_out_hopeless_labels_changes_no_path(n_labels, longest, whole):
    problem = naive.generate(5, n_labels, longest, n=12, pairs="constant", real=not whole, fill=1)
    problem.unigram *= 5  # most labels are then out of reach of any transition
    if whole:  # and many tie
        problem.unigram, problem.pair = problem.unigram.round(), problem.pair.round()
    decoding = decode(problem, nbest=4)
    for s, sequence, rows in each_sequence(problem, decoding):
        paths, steps = naive.all_paths(problem, sequence)
        scores = steps.sum(axis=1)
        assert decoding.scores()[1][:, s] == pytest.approx(np.sort(scores)[:-5:-1])
        tied = paths[scores > scores.max() - 1e-9]
        assert decoding.paths[0, rows].tolist()[::-1] == min(tied[:, ::-1].tolist())
