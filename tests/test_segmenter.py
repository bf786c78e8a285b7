import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
import pytest

from wapyti.errors import DataError, ModelError, OptionError
from wapyti.estimators.segmenter import SequenceSegmenter

MODES = list(product(["bio", "bilou"], [False, True], [False, True]))


def sample(n, noise, types=()):
    """Ten tokens of ten features: 0 marks a span's start, 1 its rest, 2 the outside, 3+ a type."""
    random, X, spans = np.random.default_rng(1), [], []
    for _ in range(n):
        x, own, t = noise * random.normal(size=(10, 10)), [], 0
        while t < 10:
            end = min(10, t + int(random.integers(1, 4)))
            if random.random() < 0.5:
                kind = random.integers(len(types) or 1)
                own.append((t, end, *types[kind : kind + 1]))
                x[t, 0] += 1
                x[t + 1 : end, 1] += 1
                x[t:end, 3 + kind] += 1
            else:
                x[t:end, 2] += 1
            t = end
        X.append(x)
        spans.append(own)
    return X, spans


def segmenter(mode, **options):
    scheme, high, negative = mode
    return SequenceSegmenter(
        scheme=scheme, high_order=high, allow_negative_weights=negative, C=5, **options
    )


@pytest.mark.parametrize("mode", MODES)
def test_reaches_the_optimum_of_dlib(mode):
    dlib = pytest.importorskip("dlib")
    X, spans = sample(12, 0.6)
    X = [x[:, :4] for x in X]
    samples, segments, params = dlib.vectorss(), dlib.rangess(), dlib.segmenter_params()
    for x, own in zip(X, spans, strict=True):
        samples.append(dlib.vectors([dlib.vector(row.tolist()) for row in x]))
        segments.append(dlib.ranges())
        for span in own:
            segments[len(segments) - 1].append(dlib.range(*span))
    params.use_BIO_model = mode[0] == "bio"
    params.use_high_order_features, params.allow_negative_weights = mode[1:]
    params.window_size, params.C, params.epsilon, params.num_threads = 2 + mode[1], 5, 1e-7, 1
    theirs = dlib.train_sequence_segmenter(samples, segments, params)
    ours = segmenter(mode, window_size=params.window_size, epsilon=1e-7).fit(X, spans)
    # Each is within sqrt(2 C epsilon) of the optimum.
    assert np.linalg.norm(ours.weights_ - np.array(theirs.weights)) < 2e-3
    given = segmenter(mode, window_size=params.window_size, n_features=4, weights=theirs.weights)
    assert given.predict(X) == [[(r.begin, r.end) for r in theirs(x)] for x in samples]


@pytest.mark.parametrize("mode", MODES)
def test_learns_and_survives_saving(mode, tmp_path):
    X, spans = sample(100, 0.05)
    model = segmenter(mode, window_size=3)
    assert min(model.cross_validate(X, spans, 3)) > 0.98
    model.fit(X, spans).save(tmp_path / "m")
    loaded = SequenceSegmenter.load(tmp_path / "m")
    assert min(loaded.evaluate(X, spans)) > 0.98
    assert np.array_equal(loaded.weights_, model.weights_)
    if not model.allow_negative_weights:
        tail = 12 if model.scheme == "bio" else 30
        assert model.weights_[:-tail].min() == 0 > model.weights_[-tail:].min()


def test_finds_names_by_their_capitals():
    texts = {
        "Yesterday we met Ada Byron at noon": [(3, 5)],
        "Grace Hopper wrote the first draft": [(0, 2)],
        "The prize went to Alan Turing": [(4, 6)],
        "Nobody told Emmy Noether that I left": [(2, 4)],
        "It rains in Paris on most days": [],
        "Ask Kurt Godel about it on Monday": [(1, 3)],
    }

    def vectors(text):
        return [[float(word[0].isupper())] for word in text.split()]

    X, spans = [vectors(text) for text in list(texts)[:5]], list(texts.values())[:5]
    model = SequenceSegmenter(window_size=3, C=10).fit(X, spans)
    assert len(model.weights_) == 48
    assert model.evaluate(X, spans) == (1, 1, 1)
    assert model.predict_single(vectors("Then in Rome we saw Mary Shelley go")) == [(5, 7)]


@pytest.mark.parametrize("scheme", ["bio", "bilou"])
def test_typed_spans(scheme, tmp_path):
    X, spans = sample(60, 0.05, ("who", "where", "when"))
    SequenceSegmenter(scheme=scheme, window_size=3).fit(X[:50], spans[:50]).save(tmp_path / "m")
    model = SequenceSegmenter.load(tmp_path / "m")
    assert model.types_ == ("when", "where", "who")
    assert model.score(X[50:], spans[50:]) > 0.95


def test_every_form_of_input_gives_the_same_weights():
    sparse = pytest.importorskip("scipy.sparse")
    X, spans = sample(8, 0.3)
    X, spans = [*X, np.empty((0, 10))], [*spans, []]
    expected = SequenceSegmenter().fit(X, spans).weights_
    for form in (
        np.ndarray.tolist,
        sparse.csr_array,
        lambda x: [dict(enumerate(row)) for row in x],
        lambda x: [list(enumerate(row)) for row in x],
    ):
        assert np.array_equal(SequenceSegmenter().fit(list(map(form, X)), spans).weights_, expected)


def test_losses_trade_precision_for_recall():
    X, spans = sample(80, 1.0)

    def covered(**losses):
        found = SequenceSegmenter(window_size=1, C=5, **losses).fit(X, spans).predict(X)
        return sum(end - begin for own in found for begin, end in own)

    assert covered(miss_loss=5) > covered() > covered(false_alarm_loss=5)


def test_scores_of_nothing():
    model = SequenceSegmenter(window_size=1).fit([[[1.0]]], [[]])
    assert model.evaluate([[[1.0]], []], [[], []]) == (1, 1, 1)
    assert model.evaluate([[[1.0]]], [[(0, 1)]]) == (1, 0, 0)


def test_pickles_and_predicts_on_several_threads():
    X, spans = sample(40, 0.3)
    model = SequenceSegmenter(C=5).fit(X, spans)
    with ThreadPoolExecutor(3) as pool:
        found = list(pool.map(pickle.loads(pickle.dumps(model)).predict_single, X))
    assert found == model.predict(X)


def test_damaged_files_are_refused(tmp_path):
    path = tmp_path / "m"
    SequenceSegmenter(window_size=1).fit(*sample(5, 0.3)).save(path)
    data = path.read_bytes()
    flipped = data[:600] + bytes([data[600] ^ 1]) + data[601:]
    for damaged in (b"", b"text", data[:-30], flipped):
        path.write_bytes(damaged)
        with pytest.raises(ModelError, match="not a usable"):
            SequenceSegmenter.load(path)


@pytest.mark.parametrize(
    ("x", "own", "message"),
    [
        ([[1.0], [1.0]], [(1, 1)], "position 1: .* empty"),
        ([[1.0], [1.0]], [(1, 3)], "position 1: .* not within"),
        ([[1.0], [1.0]], [(1, 2), (0, 2)], "position 1: .* overlaps"),
        ([[1.0], [1.0]], [(0, 1), (1, 2, "a")], "position 1: .* mixes"),
        ([[1.0], [1.0, 2.0]], [], "position 1: expected 1 numbers"),
        ([[1.0, 2.0]], [], "position 0: got 2 features"),
        ([[1.0], [np.nan]], [], "position 1: feature 0 is nan"),
        ([{0: 1}, {1: 1}], [], "position 1: index 1 is out of range"),
        ([{0: 1}, {"a": 1}], [], "position 1: expected integer"),
    ],
)
def test_errors_name_the_place(x, own, message):
    with pytest.raises(DataError, match=f"sequence 1, {message}"):
        SequenceSegmenter().fit([[[1.0]], x], [[], own])


@pytest.mark.parametrize(
    "options", [{"C": 0}, {"epsilon": np.nan}, {"window_size": 0}, {"scheme": "io"}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(OptionError, match=next(iter(options))):
        SequenceSegmenter(**options)


def test_dlibs_ranges_are_spans():
    dlib = pytest.importorskip("dlib")
    X = [np.array([[1.0, 0], [1, 0], [0, 1], [0, 1]])]
    assert SequenceSegmenter().fit(iter(X), [[dlib.range(0, 2)]]).predict(X) == [[(0, 2)]]
